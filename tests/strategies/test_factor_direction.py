import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.learn import Ensemble
from btfactor.strategies.factor_direction import FactorDirection, diagnostics, random_walks, tables
from btfactor.strategies.factor_direction.classifier import scores

MONTHS = pd.date_range("2010-01-31", periods=72, freq="ME")
SPLIT = "2013-12-31"


def returns(effect=0.0, stocks=100, seed=0):
    """A large move of either sign is followed by a rise, and a small one by a fall: no straight line fits."""
    table = np.random.default_rng(seed).normal(0, 0.05, (len(MONTHS), stocks))
    for month in range(1, len(table)):
        size = np.abs(table[month - 1])
        table[month] += effect * np.sign(size - np.median(size))
    return pd.DataFrame(table, MONTHS, [f"S{number}" for number in range(stocks)])


def run(table, terms=None, **parameters):
    strategy = FactorDirection(**{"factors": ["momentum_1", "momentum_6"], "selection": "all"} | parameters)
    return bf.backtest(strategy, bf.Market.from_returns(table), **{"start": SPLIT, "jobs": 1} | (terms or {}))


def shown(result, title):
    return next(each.table for each in result.diagnostics if each.title == title)


def t_statistic(result):
    earned = result.measured["gross_return"]
    return earned.mean() / earned.sem()


@pytest.mark.parametrize("depth", [3, 5, 7])
def test_every_depth_learns_a_curved_effect_that_the_logistic_baseline_misses(depth):
    result = run(returns(effect=0.02), hidden_layers=depth)
    accuracy = shown(result, diagnostics.CALLS)["accuracy"]
    assert accuracy["network"] > 0.61  # knowing the effect gives 0.655
    assert accuracy["logistic"] < 0.54 and accuracy["majority class"] < 0.54
    assert t_statistic(result) > 6
    importance = result.tables["importance"]
    assert importance.loc["momentum_1", "low"] > 0.2 > 0.03 > abs(importance.loc["momentum_6", "importance"])
    losses = shown(result, "Loss of the network")["training"]
    assert losses.iloc[-1] < np.log(2) - 0.02 < losses.iloc[0]


@pytest.mark.parametrize("denoise", [False, True])
@pytest.mark.parametrize("depth", [3, 5, 7])
def test_no_depth_earns_anything_on_noise(depth, denoise):
    result = run(returns(stocks=60, seed=depth), hidden_layers=depth, denoise=denoise, denoise_trials=3)
    assert result.weights.iloc[-1].abs().sum() == pytest.approx(1)
    assert abs(t_statistic(result)) < 3
    assert abs(shown(result, diagnostics.CALLS).loc["network", "accuracy"] - 0.5) < 0.04


def test_forward_selection_finds_the_curved_factor_among_the_others():
    result = run(returns(effect=0.02), factors=["momentum"], selection="forward", max_factors=1, epochs=1)
    assert shown(result, diagnostics.CHOSEN)["factors"].tolist() == ["momentum_1"]


@pytest.mark.parametrize("selection", ["ic", "forward", "lasso"])
def test_each_fit_selects_on_its_own_window(selection):
    table = returns()
    for month in range(1, len(table)):
        table.iloc[month] += (0.4 if month < 36 else -0.4) * table.iloc[month - 1]
    terms = {"start": None, "walk_forward": bf.WalkForward(train=30, every=36)}
    result = run(table, terms, selection=selection, max_factors=1, model="logistic")
    assert shown(result, diagnostics.CHOSEN)["factors"].tolist() == ["momentum_1"] * 2
    assert shown(result, diagnostics.COEFFICIENTS).loc["momentum_1", "ic"] < -0.3
    assert shown(result, diagnostics.COEFFICIENTS).loc["momentum_1", ["long_side", "short_side"]].max() < 0
    agreement = shown(result, diagnostics.FORECAST).corrwith(table, axis=1).dropna()
    assert (agreement.iloc[:36] > 0.9).all() and (agreement.iloc[36:] < -0.9).all()


@pytest.mark.parametrize("denoise", [False, True])
def test_later_data_changes_no_earlier_decision(denoise):
    table, options = returns(stocks=30), {"selection": "ic", "denoise": denoise, "denoise_trials": 3}
    other = table.copy()
    other.iloc[48:] = returns(stocks=30, seed=1).iloc[48:]
    first, second = (shown(run(each, epochs=20, **options), diagnostics.FORECAST) for each in (table, other))
    pd.testing.assert_series_equal(first.loc[SPLIT], second.loc[SPLIT])
    assert not np.allclose(first.iloc[1], second.iloc[1])


def test_denoising_changes_the_inputs_but_not_the_labels_and_charts_the_modes():
    table = returns(stocks=30)
    raw = run(table, model="logistic")
    smooth = run(table, model="logistic", denoise=True, denoise_trials=3, chart_asset="S7")
    assert not np.allclose(shown(raw, diagnostics.FORECAST), shown(smooth, diagnostics.FORECAST))
    assert shown(raw, diagnostics.CHOSEN)["rose"].equals(shown(smooth, diagnostics.CHOSEN)["rose"])
    np.testing.assert_allclose(
        shown(smooth, "S7, CEEMDAN modes").sum(axis=1), (1 + table["S7"]).cumprod()[-60:]
    )


def test_the_reported_accuracy_is_that_of_the_next_month_and_a_flat_price_is_no_rise():
    table = returns(effect=0.02)
    table.iloc[:, :30] = 1e-8
    result = run(table, epochs=30)
    called_up = shown(result, diagnostics.FORECAST).iloc[:-1][table.columns] > 0.5
    up = table.shift(-1).loc[called_up.index] > 1e-7
    calls = shown(result, diagnostics.CALLS)
    assert calls.loc["logistic", ["ic", "rank_ic", "long_side", "short_side"]].notna().all()
    assert calls.loc["network", "accuracy"] == pytest.approx((called_up == up).mean(axis=None))
    assert calls.loc["majority class", "accuracy"] == pytest.approx(1 - up.mean(axis=None))


def test_scores_on_a_worked_example():
    up, called_up = np.array([[1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [1, 1, 0, 0, 1, 0, 0, 0, 0, 0]], bool)
    assert scores(up, called_up).tolist() == pytest.approx([7 / 10, 2 / 3, 2 / 4, 4 / 7])
    assert np.isnan(scores(up, np.zeros(10, bool))["precision"])


def test_long_only_holds_the_likeliest_risers():
    result = run(returns(effect=0.02), epochs=20, long_only=True, fraction=0.2)
    weights, forecast = result.requested.iloc[0], shown(result, diagnostics.FORECAST).iloc[0]
    assert weights.min() == 0 and weights.sum() == pytest.approx(1)
    assert set(weights[weights > 0].index) == set(forecast.nlargest(20).index)


def test_with_no_factor_chosen_the_book_is_flat():
    result = run(returns(seed=1), selection="lasso")
    assert shown(result, diagnostics.CHOSEN)["factors"].tolist() == ["none"]
    assert result.trades.empty


def test_on_prices_alone_value_and_quality_are_left_out_and_named():
    result = run(returns(), factors=["momentum", "value", "quality"], model="logistic")
    assert len(shown(result, diagnostics.COEFFICIENTS)) == 12
    assert shown(result, diagnostics.LEFT_OUT).loc["roe"].item() == "net_income, book_equity"


def test_a_cached_fit_gives_the_same_run(monkeypatch):
    cold = run(returns(), epochs=5)
    monkeypatch.setattr(Ensemble, "fit", None)
    warm = run(returns(), epochs=5)
    pd.testing.assert_frame_equal(cold.requested, warm.requested)


@pytest.mark.parametrize(
    ("terms", "parameters", "message"),
    [
        ({"start": "2010-08-31"}, {}, "It needs 12 periods"),
        ({}, {"factors": ["value"]}, "lacks net_income"),
        ({}, {"factors": ["momentun"]}, "Did you mean 'momentum'"),
        ({}, {"hidden_layers": 0}, "hidden_layers is 0"),
        ({}, {"denoise": True, "denoise_trials": 1, "chart_asset": "s1"}, "Did you mean 'S1'"),
    ],
)
def test_what_cannot_work_is_refused(terms, parameters, message):
    with pytest.raises(bf.BtfactorError, match=message):
        run(returns(stocks=10), terms, model="logistic", **parameters)


def test_on_random_walks_only_a_leak_beats_a_coin():
    accuracy = random_walks.study(walks=100, months=60, trials=3, epochs=60)["accuracy"]
    honest = accuracy.index.isin([("raw", "next month, raw"), ("point in time", "next month, raw")])
    assert (accuracy[honest] - 0.5).abs().max() < 0.04 and honest.sum() == 2
    assert accuracy[~honest].min() > 0.56


def test_the_tables_have_every_cell_and_each_is_the_run_that_it_names(tmp_path):
    returns(effect=0.02, stocks=20).rename_axis("date").to_csv(tmp_path / "returns.csv")
    config = tmp_path / "small.yaml"
    config.write_text(
        f"data: {{returns: returns.csv}}\nstart: {SPLIT}\n"
        "strategy: {class: factor_direction, factors: [momentum_1, momentum_2], denoise_trials: 1}"
    )
    tables.main([str(config), "--out", str(tmp_path / "out"), "--set", "strategy.epochs=3"])
    cells = pd.read_csv(tmp_path / "out/scores.csv", index_col=[0, 1, 2, 3])
    assert len(cells) == 18 and cells.index.is_unique
    values = {"epochs": 3, "denoise": True, "selection": "ic", "hidden_layers": 5}
    alone = bf.run(config, overrides={f"strategy.{key}": value for key, value in values.items()}, cache=False)
    assert cells.loc[("small", True, "ic", 5), "sharpe"] == pytest.approx(alone.metrics["sharpe"])
    assert pd.read_csv(tmp_path / "out/same_month_mistake.csv")["accuracy"].item() > 0.85


@pytest.mark.parametrize("name", ["issi_long_only", *(path.stem for path in tables.STUDIES)])
def test_the_shipped_studies_trade_on_real_data_and_pay_for_it(name, real_data):
    quick = {"strategy.model": "logistic", "strategy.selection": "ic"}
    result = bf.run(tables.STUDIES[0].with_stem(name), data=real_data, overrides=quick)
    assert result.trades["cost"].sum() > 0
    assert (result.requested.min(axis=None) == 0) == (name == "issi_long_only")
    accuracy = shown(result, diagnostics.CALLS)["accuracy"]
    assert accuracy["logistic"] < accuracy["majority class"] + 0.03  # more would be a leak
