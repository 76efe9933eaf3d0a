import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.strategies import stock_selection
from btfactor.strategies.stock_selection import StockSelection, models

FOLDER = Path(stock_selection.__file__).parent
PAST = {"month": "ts_sum(ret, 1)", "half": "ts_sum(ret, 6)", "year": "ts_sum(ret, 12)"}
MODELS = {
    "ridge": "ridge",
    "lightgbm": {"model": "lightgbm", "num_leaves": 4, "patience": 5},
    "network": {"model": "network", "hidden": [8], "learning_rate": 0.02, "patience": 2},
    "regressor": {"model": "HistGradientBoostingRegressor", "max_depth": 2, "patience": 5},
    "classifier": "LogisticRegression",
    "average": ["ridge", {"model": "lightgbm", "trees": 10, "weight": 0.5}],
}


def market(momentum=3, **more):
    return bf.synthetic_market(100, 16, "monthly", momentum=momentum, reversal=0, **more)


def run(on, cache=False, **parameters):
    strategy = StockSelection(**{"inputs": PAST, **parameters})
    return bf.backtest(strategy, on, walk_forward=bf.WalkForward(train=96), cache=cache)


@pytest.fixture
def seen(monkeypatch):
    """What the model `spy` is given to learn from."""
    calls = []

    class Spy(models.Model):
        def fit(self, training, validation, seed):
            calls.append((training, validation))

        def predict(self, x):
            return x[:, 0]

    monkeypatch.setitem(models.BUILT_IN, "spy", Spy)
    return calls


def counted(bars=40, assets=6):
    """A market whose field `bar` tells a row's date."""
    dates = pd.bdate_range("2020-01-01", periods=bars)
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.02, (bars, assets)), dates).add_prefix("S")
    return bf.Market.from_returns(
        returns, fields={"bar": (0 * returns).add(np.arange(bars), axis=0)}
    ), returns


def fit_on_bar_30(**parameters):
    on, returns = counted()
    bf.backtest(StockSelection(**parameters), on, start=returns.index[30], rebalance="daily", cache=False)
    return returns


@pytest.mark.parametrize("name", MODELS)
def test_each_model_learns_planted_momentum_and_earns_nothing_without_it(name):
    assert run(market(), models=MODELS[name]).metrics["sharpe"] > 2
    assert abs(run(market(0), models=MODELS[name]).metrics["sharpe"]) < 3 / np.sqrt(8)


@pytest.mark.parametrize("name", MODELS)
def test_a_cached_fit_trades_the_same(name, tmp_path, monkeypatch):
    cache = bf.Cache(tmp_path)
    first = run(market(), cache, models=MODELS[name])
    monkeypatch.setattr(bf.View, "samples", None)
    pd.testing.assert_series_equal(run(market(), cache, models=MODELS[name]).returns, first.returns)


@pytest.mark.parametrize("validation", ["2020-01-29", 11, 1 / 3])
def test_no_training_label_runs_into_the_validation_stretch(seen, validation):
    spy = {"model": "spy", "patience": 1}
    fit_on_bar_30(inputs="bar", scaling="raw", horizon=3, label="rank", models=spy, validation=validation)
    ((training, held_out),) = seen
    # A label of bar t is bought on t + 1 and sold on t + 4. The stretch begins on bar 20.
    assert training.x.max() == 16
    assert (held_out.x.min(), held_out.x.max()) == (20, 26)


def test_a_label_that_a_halt_prolongs_is_purged_without_copying_the_other_rows(seen):
    returns = counted()[1]
    returns.iloc[10:22, 0] = np.nan
    keys = pd.DataFrame(np.arange(240.0).reshape(40, 6), returns.index, returns.columns)
    spy = {"model": "spy", "patience": 1}
    strategy = StockSelection(inputs="key", scaling="raw", label="raw", models=[spy, spy], validation=11)
    on = bf.Market.from_returns(returns, fields={"key": keys})
    bf.backtest(strategy, on, start=returns.index[30], rebalance="daily", cache=False)
    (first, _), (second, _) = seen
    assert np.shares_memory(first.x, second.x)
    # S0 is bought on bar 9 by the decision of bar 8, and cannot be sold until bar 22.
    expected = [key for key in range(19 * 6) if key % 6 or key < 8 * 6]
    assert second.x[:, 0].tolist() == expected
    np.testing.assert_allclose(second.y, returns.to_numpy().ravel()[np.array(expected) + 12])


def test_the_label_is_the_mean_of_each_horizons_rank_and_inputs_are_ranked_by_date(seen):
    returns = fit_on_bar_30(inputs="ret", horizon=(4, 1), label="rank", sample_every=5, models="spy")
    ((training, _),) = seen
    index = (1 + returns).cumprod()
    ranks = [(index.shift(-1 - h) / index.shift(-1)).rank(axis=1, pct=True) - 0.5 for h in (1, 4)]
    bars = [5, 10, 15, 20, 25]
    np.testing.assert_allclose(training.y[-30:], (sum(ranks) / 2).iloc[bars].to_numpy().ravel(), atol=1e-12)
    inputs = returns.rank(axis=1, pct=True).iloc[bars] - 0.5
    np.testing.assert_allclose(training.x[-30:, 0], inputs.to_numpy().ravel(), atol=1e-6)


@pytest.mark.parametrize("beyond", [None, ("style",), "risk"])
def test_the_default_label_does_not_teach_the_premium_of_an_exposure(beyond):
    random = np.random.default_rng(0)
    betas = np.linspace(0.2, 1.8, 60)
    moves = random.normal(0.02, 0.02, (120, 1)) * betas + random.normal(0, 0.01, (120, 60))
    returns = pd.DataFrame(moves, pd.date_range("2010-01-31", periods=120, freq="ME")).add_prefix("S")
    on = bf.Market.from_returns(returns, fields={"style": 0 * returns + betas})

    def slope(**label):
        strategy = StockSelection(inputs="style", **label)
        result = bf.backtest(strategy, on, start=returns.index[-3], walk_forward={"train": 60}, cache=False)
        return np.polyfit(betas, result.tables["forecast"][returns.columns].iloc[0], 1)[0]

    assert slope(label="residual", beyond=()) > 0.5
    assert abs(slope(beyond=beyond)) < 0.05


def test_a_market_wide_input_reaches_the_model_unscaled(seen):
    returns = fit_on_bar_30(inputs={"day": "ret", "mean": "universe_mean(day)"}, models="spy")
    ((training, _),) = seen
    means = returns.iloc[19:29].mean(axis=1).repeat(6)
    np.testing.assert_allclose(training.x[-60:, 1], means, atol=1e-8)


def test_smoothed_scores_are_an_exponential_mean_that_goes_on_across_refits_and_shares_fits(
    tmp_path, monkeypatch
):
    on = bf.synthetic_market(20, 8, "monthly", seed=1)
    terms = {"walk_forward": {"train": 48, "every": 12}, "cache": bf.Cache(tmp_path), "importance": False}
    plain = bf.backtest(StockSelection(inputs=PAST), on, **terms).tables["forecast"]
    monkeypatch.setattr(bf.View, "samples", None)
    result = bf.backtest(StockSelection(inputs=PAST, half_life=3), on, **terms)
    assert not any("look-ahead" in note for note in result.about["notes"])
    smoothed = result.tables["forecast"]
    standard = plain.sub(plain.mean(axis=1), axis=0).div(plain.std(axis=1), axis=0)
    assert plain.isna().any(axis=None)
    np.testing.assert_allclose(smoothed, standard.ewm(halflife=3).mean().where(plain.notna()), atol=1e-5)


def test_ridge_matches_scikit_learn():
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import scale

    random = np.random.default_rng(0)
    x = random.uniform(size=(500, 4)) * [1, 10, 100, 1000]
    y = x[:, 0] + random.normal(size=500)
    model = models.build({"model": "ridge", "penalty": 0.3})
    model.fit(models.Rows(x, y), None, 0)
    expected = Ridge(alpha=0.3 * 500).fit(scale(x), y).predict(scale(x)) - y.mean()
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-5)


def test_inputs_that_the_market_lacks_are_left_out_with_a_note_but_a_misspelt_one_is_refused():
    lacking = [PAST, "high / low", "roe", {"_night": "open / delay(close, 1)", "nights": "ts_sum(_night, 5)"}]
    result = run(market(), inputs=lacking)
    pd.testing.assert_series_equal(result.returns, run(market()).returns)
    assert any("high / low" in note and "roe" in note and "nights" in note for note in result.about["notes"])
    with pytest.raises(bf.InputError, match="Did you mean 'volume'"):
        run(market(), inputs=[PAST, "volme"])
    with pytest.raises(bf.BtfactorError, match="none of the inputs"):
        run(market(), inputs="high / low")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"models": "forest"}, "There is no model 'forest'"),
        ({"models": {"trees": 5}}, "names no model"),
        ({"models": {"model": "ridge", "alpha": 1}}, "no setting 'alpha'"),
        ({"models": {"model": "lightgbm", "trees": 0}}, "lightgbm.trees is 0"),
        ({"models": {"model": "lightgbm", "learning_rat": 1}}, "Did you mean 'learning_rate'"),
        ({"models": {"model": "lightgbm", "eta": 1, "learning_rate": 1}}, "'eta' and 'learning_rate'"),
        ({"models": {"model": "lightgbm", "trees": 5, "n_estimators": 9}}, "'trees' and 'n_estimators'"),
        ({"models": {**MODELS["regressor"], "early_stopping": False}}, "Keep only `patience`"),
        ({"models": {"model": "Lasso", "depth": 1}}, "depth"),
        ({"models": {"model": "Lasso", "patience": 1}}, "cannot stop early"),
        ({"inputs": [{"a": "ret"}, {"a": "-ret"}]}, "two formulas called 'a'"),
        ({"inputs": "rank(ret"}, "Formula"),
        ({"models": {"model": "gru", "hidden": 8}}, "no setting 'hidden'"),
        ({"label": "rank", "beyond": ["size"]}, "ignores `beyond`"),
    ],
)
def test_a_mistake_is_refused_before_any_data_is_read(parameters, message):
    with pytest.raises(bf.InputError, match=message):
        StockSelection(**parameters)


def noisy_rows(seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((1500, 4)).astype(np.float32)
    return models.Rows(x, 0.3 * x[:, 0] + random.standard_t(3, len(x)))


def fitted(**settings):
    model = models.build(settings)
    model.fit(noisy_rows(0), noisy_rows(1) if model.patience else None, seed=0)
    return model


@pytest.mark.parametrize(
    ("alias", "main", "value"),
    [
        ("loss", "objective", "huber"),
        ("random_state", "seed", 7),
        ("num_boost_round", "trees", 3),
        ("early_stopping_rounds", "patience", 2),
    ],
)
def test_an_alias_of_lightgbms_does_what_its_main_name_does(alias, main, value):
    by_alias, by_name, without = (
        fitted(model="lightgbm", feature_fraction=0.5, **given).predict(noisy_rows(2).x)
        for given in ({alias: value}, {main: value}, {})
    )
    np.testing.assert_array_equal(by_alias, by_name)
    assert not np.allclose(by_alias, without)


@pytest.mark.parametrize(("platform", "threads"), [("darwin", 1), ("linux", 2)])
def test_lightgbm_keeps_to_one_thread_beside_torch_on_macos(monkeypatch, platform, threads):
    pytest.importorskip("torch")
    monkeypatch.setattr(models, "sys", SimpleNamespace(platform=platform, modules=sys.modules))
    assert fitted(model="lightgbm", n_jobs=2, trees=2).booster.params["num_threads"] == threads


def test_lightgbm_on_every_core_is_not_held_to_the_one_thread_of_a_fit(monkeypatch):
    monkeypatch.setattr(models, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(models.numba.config, "NUMBA_NUM_THREADS", 2)
    assert fitted(model="lightgbm", num_threads=0, trees=2).booster.params["num_threads"] == 2


@pytest.mark.parametrize("options", [{"loss": "hubre"}, {"boosting_type": "dart", "patience": 3}])
def test_what_lightgbm_cannot_do_is_refused(options):
    with pytest.raises(bf.InputError, match="LightGBM"):
        fitted(model="lightgbm", **options)


@pytest.mark.parametrize(
    "name", ["lightgbm", "HistGradientBoostingRegressor", "HistGradientBoostingClassifier"]
)
def test_patience_keeps_no_tree_after_the_best_round(name):
    brief, long = (fitted(model=name, patience=patience) for patience in (15, 60))
    assert 1 < brief.losses.kept == long.losses.kept < 30
    np.testing.assert_array_equal(brief.predict(noisy_rows(2).x), long.predict(noisy_rows(2).x))


@pytest.mark.parametrize("patience", [None, 5])
@pytest.mark.parametrize(("name", "share"), [("lightgbm", 1), ("HistGradientBoostingRegressor", 0.5)])
def test_the_curves_hold_the_squared_errors_of_the_round_that_is_kept(name, share, patience):
    model = fitted(model=name, patience=patience)
    losses = model.losses
    assert len(losses.training) == (losses.kept + patience if patience else 100)
    assert len(losses.validation) == (len(losses.training) if patience else 0)
    for curve, (x, y) in zip(
        filter(None, [losses.training, losses.validation]), map(noisy_rows, (0, 1)), strict=False
    ):
        assert curve[(losses.kept or 100) - 1] == pytest.approx(
            share * np.mean((model.predict(x) - y) ** 2), 1e-4
        )


def test_it_shows_which_input_carries_the_signal_and_each_models_losses():
    inputs = [
        {"past_year": "ts_sum(ret, 12)", "past_parity": "sign(ts_sum(ret, 1)) * sign(delay(ret, 1))"},
        "beta",
        "universe_mean(ret)",
    ]
    result = run(market(), inputs=inputs, models=["ridge", MODELS["network"]], neutral=["volatility"])
    table = result.tables["importance"]
    assert table["family"].to_dict() == {"past_year": "past", "past_parity": "past", "beta": "trading"}
    assert table.loc["past_year", "low"] > table["high"].drop("past_year").max()
    losses = result.diagnostic("Loss of model 2: network")
    assert losses["kept"].idxmax() == losses["validation"].idxmin()


def test_the_round_that_is_kept_is_the_best_on_the_validation_rows():
    x, y = noisy_rows(1)

    def error(**settings):
        return np.mean((fitted(model="HistGradientBoostingRegressor", **settings).predict(x) - y) ** 2)

    assert error(patience=15) == pytest.approx(min(error(max_iter=trees) for trees in range(1, 20)))


def test_a_validation_stretch_outside_the_labels_is_refused():
    with pytest.raises(bf.BtfactorError, match="validation is 2030-01-01, but the labels run from"):
        run(market(), models=MODELS["lightgbm"], validation="2030-01-01")


def test_the_demo_passes_the_audit():
    overrides = ["data.synthetic.assets=30", "data.synthetic.years=4"]
    assert bf.audit(FOLDER / "demo.yaml", overrides=overrides, cuts=1).passed


def test_labels_and_scores_are_uncorrelated_with_what_they_are_neutral_to(seen):
    on, returns = counted()
    strategy = StockSelection(inputs="ts_sum(ret, 2)", neutral=("ret",), horizon=1, models="spy")
    result = bf.backtest(strategy, on, start=returns.index[30], rebalance="daily", cache=False)
    ((training, _),) = seen
    ranks = returns.rank(axis=1)
    labels = pd.DataFrame(training.y[-84:].reshape(14, 6), returns.index[15:29], returns.columns)
    for table in labels, result.tables["forecast"]:
        assert table.std(axis=1).mean() > 0.1
        np.testing.assert_allclose((table * ranks.loc[table.index]).sum(axis=1), 0, atol=1e-5)


def test_a_model_without_a_view_is_given_none_by_rounding(seen):
    on, returns = counted()
    strategy = StockSelection(inputs="bar / 7", scaling="raw", neutral=("ret",), half_life=1, models="spy")
    result = bf.backtest(strategy, on, start=returns.index[30], rebalance="daily", cache=False)
    assert (result.tables["forecast"] == 0).all(axis=None)


@pytest.mark.parametrize("name", ["sp500", "idx"])
def test_the_other_markets_run_the_same_recipe(name):
    fund, other = (bf.load_config(FOLDER / f"{each}.yaml") for each in ("csi300", name))
    for key in "strategy", "rebalance", "walk_forward":
        assert other.document.values[key] == fund.document.values[key]


@pytest.mark.parametrize(("planted", "lowest", "highest"), [(6, 2, np.inf), (0, -3, 3)])
def test_the_fund_beats_its_benchmark_only_where_there_is_a_signal(planted, lowest, highest):
    overrides = {
        "data": {"synthetic": {"assets": 60, "years": 3, "momentum": planted, "reversal": planted}},
        "start": "2023-12-31",
        "end": None,
        "walk_forward": None,
        "strategy.models.1.trees": 10,
    }
    metrics = bf.run(FOLDER / "csi300.yaml", overrides=overrides).metrics
    assert lowest < metrics["information_ratio"] < highest
    assert metrics["tracking_error"] < 0.025
