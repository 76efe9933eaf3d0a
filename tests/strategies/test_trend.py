"""Trend and carry on futures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.strategies import trend
from btfactor.strategies.trend import ClassRisk, Trend

FOLDER = Path(trend.__file__).parent


def run(strategy, market, **terms):
    terms = {"start": market.dates[260], "rebalance": "monthly", "capital": 1e9} | terms
    return bf.backtest(strategy, market, cache=False, **terms)


def sharpe(strategy, **effects):
    """Over 19 years, so its standard error is 0.23."""
    return run(strategy, bf.synthetic_futures(years=20, **effects)).metrics["sharpe"]


@pytest.fixture(scope="module")
def small():
    return bf.synthetic_futures(assets=6, years=3)


def test_a_planted_trend_is_found():
    assert sharpe(Trend(carry_weight=0), momentum=2, carry=0) > 1


def test_planted_carry_is_found():
    assert sharpe(Trend(carry_weight=1), momentum=0, carry=2) > 1


def test_a_market_without_a_signal_earns_nothing_at_the_volatility_asked_for():
    markets = [bf.synthetic_futures(years=20, seed=seed, momentum=0, carry=0) for seed in range(3)]
    metrics = pd.DataFrame([run(Trend(), market).metrics for market in markets])
    assert abs(metrics["sharpe"].mean()) < 0.4
    assert metrics["annual_volatility"].to_numpy() == pytest.approx(0.15, rel=0.1)


def test_the_score_follows_pandas_means_and_has_a_deviation_of_one_on_a_random_walk():
    market = bf.synthetic_futures(years=10, momentum=0, carry=0)
    scores = run(Trend(trend_spans=[8], carry_weight=0), market).tables["forecast"]
    squares = market.frame("return") ** 2
    variance = 0.7 * squares.ewm(span=42).mean() + 0.3 * squares.rolling(1260, min_periods=126).mean()
    logs = np.log(market.frame("index"))
    gap = ((logs.ewm(span=8).mean() - logs.ewm(span=32).mean()) / np.sqrt(variance)).loc[scores.index]
    uncapped = (scores.abs() < 2).to_numpy()
    ratios = (gap / scores).to_numpy()[uncapped]
    assert ratios == pytest.approx(np.median(ratios), rel=0.01)
    assert gap.stack().std() == pytest.approx(np.median(ratios), rel=0.1)


class AllLong(bf.Strategy):
    def forecast(self, view):
        return np.ones(len(view.assets))


def test_a_class_of_one_gets_the_risk_of_a_class_of_three_and_a_newcomer_waits():
    """The same moves at four sizes, so risks simply add up."""
    dates = pd.bdate_range("2019-01-01", periods=400)
    shocks = np.resize([1.0, -1.0], len(dates))
    sizes = np.array([0.002, 0.004, 0.008, 0.016, 0.01])
    moves = pd.DataFrame(np.outer(shocks, sizes), dates, list("ABCDE"))
    moves.iloc[:250, 4] = np.nan
    groups = pd.DataFrame({"asset_class": list("xxxyy")}, moves.columns)
    market = bf.Market.from_returns(moves, self_financing=True, groups=groups)
    result = run(AllLong(portfolio=ClassRisk(buffer=0)), market, start=dates[-20])
    risks = result.requested.iloc[0] * sizes * np.sqrt(result.bars_per_year)
    assert risks.to_numpy() == pytest.approx([0.025, 0.025, 0.025, 0.075, 0], rel=0.01)


def test_the_buffer_saves_trades_and_stays_near_the_targets(small):
    exact, buffered = (run(Trend(portfolio={"buffer": each}), small, rebalance="daily") for each in (0, 0.1))
    orders = [(~result.trades["roll"]).sum() for result in (exact, buffered)]
    assert orders[1] < 0.6 * orders[0]
    assert buffered.returns.corr(exact.returns) > 0.95
    # The holdings that it keeps count as asked for, and nothing but rounding comes between.
    transfer = buffered.tables["forecast_ic"].dropna()
    assert len(transfer) > 300
    np.testing.assert_allclose(transfer["transfer_requested"], transfer["transfer"], atol=0.01)


def test_the_scores_serve_another_rule(small):
    result = run(Trend(portfolio=bf.RiskParity(volatility=0.1)), small)
    assert (np.sign(result.requested) == np.sign(result.tables["forecast"])).all(axis=None)


def test_a_grouping_that_the_data_lacks_is_named(small):
    with pytest.raises(bf.BtfactorError, match=r"classes is 'sector'.*asset_class"):
        run(Trend(portfolio={"classes": "sector"}), small)


def test_the_audit_finds_no_leak_in_the_demo():
    assert bf.audit(
        FOLDER / "demo.yaml", overrides={"data.synthetic.years": 2, "start": None}, cuts=1, jobs=1
    ).passed


@pytest.mark.parametrize(("period", "expected"), [("end", 1.25), ("start", 0.73)])
def test_the_readmes_figures(real_data, period, expected):
    result = bf.run(FOLDER / "futures.yaml", data=real_data, overrides={period: "2009-12-31"})
    assert result.metrics["sharpe"] == pytest.approx(expected, abs=0.01)
