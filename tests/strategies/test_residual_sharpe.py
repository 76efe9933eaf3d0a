"""The residual strategies, end to end."""

import numpy as np
import pytest

import btfactor as bf
from btfactor.strategies.residual_sharpe import ResidualSharpe, ResidualThreshold
from btfactor.strategies.residual_sharpe.intercept_study import measure

SMALL = {"factors": 3, "correlation_bars": 100, "epochs": 8, "learning_rate": 0.01}
# The sizes that test_residual_networks.py compiles a kernel with a previous weight for.
ODD = {"lookback": 11, "filters": 6, "kernel_size": 3, "heads": 2, "hidden": 5}


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """One cache for the file, so that its tests share their residuals."""
    monkeypatch.setenv("BTFACTOR_CACHE", str(tmp_path_factory.getbasetemp() / "residual_cache"))


def make_market(reversal, years, stocks=40):
    return bf.synthetic_market(stocks, years, momentum=0, reversal=reversal, premium=0, factors=True)


@pytest.fixture(scope="module")
def reverting():
    return make_market(reversal=8, years=3)


def run(strategy, market, first=420, every=250, **terms):
    terms = {
        "rebalance": "daily",
        "delay": 0,
        "walk_forward": bf.WalkForward(train=250, every=every),
        **terms,
    }
    return bf.backtest(strategy, market, start=market.dates[first], jobs=1, **terms)


def table(result, title):
    return next(each.table for each in result.diagnostics if each.title == title)


@pytest.mark.parametrize(
    "strategy",
    [
        ResidualSharpe(**SMALL),
        ResidualSharpe(**SMALL, objective="mean_variance", factor_model="fama_french"),
        ResidualSharpe(**SMALL | {"epochs": 40}, network="fourier"),
        ResidualThreshold(factor_model="fama_french", leverage=2),
    ],
    ids=["sharpe", "mean_variance", "fourier", "threshold"],
)
def test_it_finds_planted_mean_reversion(reverting, strategy):
    result = run(strategy, reverting)
    assert result.metrics["sharpe"] > 3  # the standard error is 0.9
    gross = result.requested.abs().sum(axis=1)
    assert gross[gross > 0].to_numpy() == pytest.approx(strategy.leverage)
    if strategy.learns:
        importance = result.tables["importance"]["importance"]
        assert importance.filter(["lag 1", "lag 2", "lags 3 to 4"]).sum() > 0.02 > abs(importance.iloc[-1])
        losses = table(result, "Mean loss of the networks")["training"]
        assert losses.iloc[strategy.epochs - 1] < losses.iloc[0]


@pytest.mark.parametrize("factor_model", ["fama_french", "pca", "ipca"])
def test_it_earns_nothing_on_a_market_without_a_signal(factor_model):
    market = make_market(reversal=0, years=5)
    result = run(ResidualSharpe(**SMALL, factor_model=factor_model), market, first=700, every=300)
    assert result.metrics["turnover"] > 10
    assert abs(result.metrics["sharpe"]) < 1.7  # the standard error is 0.67


@pytest.mark.parametrize("factor_model", ["fama_french", "pca", "ipca"])
def test_it_passes_the_audit(factor_model):
    market = make_market(reversal=0, years=3, stocks=12)
    strategy = ResidualSharpe(**SMALL | {"epochs": 2}, factor_model=factor_model)
    terms = {"rebalance": "daily", "walk_forward": bf.WalkForward(train=80, every=35)}
    findings = bf.audit(strategy, market, start=market.dates[620], end=market.dates[690], cuts=1, **terms)
    assert findings.passed, findings


def test_a_rolling_intercept_earns_on_paper_only():
    market = make_market(reversal=0, years=2, stocks=300)
    flattered, honest = measure(market, intercept=True), measure(market, intercept=False)
    assert flattered["on paper"] > 4
    assert abs(flattered["in the ledger"]) < 2  # the standard error is 0.8
    assert honest["on paper"] == pytest.approx(honest["in the ledger"], abs=0.3)


def test_cost_aware_training_trades_less_and_keeps_more(reverting):
    settings = SMALL | ODD | {"epochs": 60, "cost_aware": True}
    costs = bf.Costs(trade_bps=30)
    aware = run(ResidualSharpe(**settings), reverting, every=None, costs=costs).metrics
    careless = run(ResidualSharpe(**settings), reverting, every=None, costs=bf.Costs(trade_bps=1e-3))
    blind = bf.replay(careless.requested, reverting, delay=0, costs=costs).metrics
    assert aware["turnover"] < 0.7 * blind["turnover"]
    assert aware["sharpe"] > blind["sharpe"] + 1


def test_a_learned_trading_rate_and_a_cost_free_start_each_change_the_trading(reverting):
    terms = {"every": None, "costs": bf.Costs(trade_bps=60)}
    blind = run(ResidualSharpe(**SMALL), reverting, **terms).metrics
    slowed = run(ResidualSharpe(**SMALL, cost_aware=True, trading_rate=0.3), reverting, **terms).metrics
    assert slowed["turnover"] < 0.5 * blind["turnover"]
    assert slowed["sharpe"] > blind["sharpe"] + 1
    cold, started = (
        run(
            ResidualSharpe(**SMALL | ODD | {"epochs": 1}, cost_aware=True, cost_free_epochs=each),
            reverting,
            **terms,
        )
        for each in (0, 20)
    )
    assert started.metrics["gross_sharpe"] > cold.metrics["gross_sharpe"] + 1


def test_members_hold_the_mean_of_their_books(reverting, monkeypatch):
    def requested(members, seed):
        monkeypatch.setattr(bf.View, "seed", seed)
        return run(ResidualSharpe(**SMALL, members=members), reverting, every=None, cache=False).requested

    total = requested(1, seed=5) + requested(1, seed=6)
    expected = total.div(total.abs().sum(axis=1), axis=0)
    assert requested(2, seed=5).to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-6)


def test_its_scores_feed_the_optimiser(reverting):
    strategy = ResidualSharpe(**SMALL, portfolio=bf.Optimal(volatility=0.05))
    result = run(strategy, reverting, every=None, costs=bf.Costs(trade_bps=5))
    assert result.metrics["annual_volatility"] == pytest.approx(0.05, rel=0.3)
    assert result.metrics["sharpe"] > 2


def test_limits_hold_in_the_ledger_and_change_what_is_learnt(reverting):
    limits = bf.Limits(gross=0.8, turnover=0.2, long_only=True)
    limited, free = (
        run(ResidualSharpe(**SMALL), reverting, every=None, limits=each) for each in (limits, None)
    )
    assert limited.achieved.min().min() >= 0
    assert limited.measured["turnover"].iloc[1:].max() < 0.2 + 1e-6
    assert not np.allclose(limited.requested, free.requested, atol=1e-3)


def test_a_warm_start_goes_on_learning(reverting):
    settings = SMALL | {"epochs": 1, "learning_rate": 0.002}
    warm, cold = (
        table(
            run(ResidualSharpe(**settings, warm_start=flag), reverting, every=40),
            "Training against test Sharpe",
        )
        for flag in (True, False)
    )
    assert warm["training Sharpe"].iloc[0] == cold["training Sharpe"].iloc[0]
    assert warm["training Sharpe"].iloc[-3:].mean() > cold["training Sharpe"].iloc[-3:].mean() + 2


def test_a_run_repeats_from_the_cache_and_follows_its_seed(reverting, monkeypatch):
    first, other = (run(ResidualSharpe(**SMALL), reverting, seed=seed) for seed in (0, 1))
    monkeypatch.setattr("btfactor.strategies.residual_sharpe.strategy.train", None)
    assert run(ResidualSharpe(**SMALL), reverting).equity.equals(first.equity)
    assert not other.equity.equals(first.equity)


def test_the_window_table_is_made_of_the_ledgers_returns(reverting):
    result = run(ResidualSharpe(**SMALL), reverting, every=125, costs=bf.Costs(trade_bps=10))
    windows, second = table(result, "Sharpe of each test window"), result.measured.iloc[125:250]
    assert windows["bars"].tolist() == [125, 125, 85]
    for column, returns in ("gross Sharpe", "gross_return"), ("net Sharpe", "return"):
        excess = second[returns] - second["risk_free"]
        assert windows[column].iloc[1] == pytest.approx(
            excess.mean() / excess.std() * np.sqrt(252), abs=0.005
        )
    assert windows["standard error"].iloc[1] == pytest.approx(np.sqrt(252 / 125), rel=0.35)
    assert {"Mkt-RF", "CMA"} < set(table(result, "Factor exposures").index)


def test_exposures_show_the_market_in_a_long_only_book_without_factor_data():
    market = bf.synthetic_market(20, 2)
    result = run(ResidualThreshold(factors=1), market, first=300, limits=bf.Limits(long_only=True))
    assert table(result, "Factor exposures").loc["universe", "estimate"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("settings", "first", "message"),
    [
        ({"heads": 3}, 420, "3 heads cannot share 8 filters"),
        ({"cost_aware": True}, 420, "the run has no costs"),
        ({"cost_free_epochs": 5}, 420, "Set cost_aware"),
        ({"correlation_bars": 400}, 300, "Set a later start"),
        ({"epochs": 0}, 420, "epochs is 0"),
        ({"lookback": 10**6}, 420, "a number of at most 500"),
    ],
)
def test_settings_that_cannot_work_are_refused(reverting, settings, first, message):
    with pytest.raises(bf.BtfactorError, match=message):
        run(ResidualSharpe(**SMALL | settings), reverting, first)


def test_a_leverage_that_another_rule_would_ignore_is_refused(reverting):
    with pytest.raises(bf.InputError, match=r"leverage is 3.*would ignore that"):
        run(ResidualThreshold(leverage=3, portfolio=bf.Quantiles()), reverting)
