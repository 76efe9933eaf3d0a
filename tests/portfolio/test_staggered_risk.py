"""One global factor, seen at three closing hours. Every stock's beta is 1, so the true risks are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from global_markets import staggered_market, world

import btfactor as bf
from btfactor.analysis.performance import rolling_ratios
from btfactor.ledger.estimates import Estimates

START = "2013-01-01"
# A day's risk of all 24 stocks at equal weights, and of Tokyo's 8 against New York's.
WHOLE = 0.01 * np.sqrt(1 + 1 / 24)
SPREAD = 0.01 * np.sqrt(2 / 8)


class Everything(bf.Strategy):
    def features(self):
        return [bf.RiskModel()]

    def decide(self, view):
        weights = view.universe / view.universe.sum()
        spread = view.assets.str.startswith("JP") / 8 - view.assets.str.startswith("US") / 8
        risks = bf.RiskModel().forecast(view).volatility(np.array([weights, spread]))
        view.record("risk", dict(zip(["whole", "spread"], risks, strict=True)))
        view.record("beta", view.latest("slope"))
        return weights


@cache
def market(allowed_for=True):
    staggered = staggered_market(bars=2000, benchmark="equal_weight")
    return staggered.replace(clock=replace(staggered.clock, staggered=allowed_for))


@cache
def run(allowed_for=True):
    terms = {"start": START, "formulas": {"slope": "beta"}, "cache": False, "jobs": 1}
    return bf.backtest(Everything(), market(allowed_for), **terms)


def test_the_risk_model_sees_the_exchanges_move_together():
    allowed, naive = (np.sqrt((run(each).diagnostic("risk") ** 2).mean()) for each in (True, False))
    assert allowed["whole"] == pytest.approx(WHOLE, rel=0.07)
    assert naive["whole"] < 0.88 * WHOLE
    assert SPREAD < allowed["spread"] < 1.25 * SPREAD < naive["spread"] / 1.8


def test_the_reported_volatility_and_ratios_count_the_next_day():
    result = run()
    naive = replace(result, about=result.about | {"staggered": False}).metrics
    true = WHOLE * np.sqrt(result.bars_per_year)
    assert result.metrics["annual_volatility"] == pytest.approx(true, rel=0.07)
    assert naive["annual_volatility"] < 0.88 * true
    ratio = naive["annual_volatility"] / result.metrics["annual_volatility"]
    for name in "sharpe", "sortino":
        assert result.metrics[name] == pytest.approx(naive[name] * ratio)
    assert result.tables["bridge"].at["net", "sharpe"] == pytest.approx(result.metrics["sharpe"])
    assert bf.compare([result, run(False)]).table["sharpe"].iloc[0] == pytest.approx(result.metrics["sharpe"])
    rolling = rolling_ratios(result.measured, len(result.measured), result.bars_per_year, True).iloc[-1]
    assert rolling["sharpe"] == pytest.approx(result.metrics["sharpe"], rel=0.01)


def test_a_volatility_target_is_met_over_months():
    limits = {"volatility_target": 0.08, "gross": 3}
    risks = []
    for allowed_for in True, False:
        returns = bf.replay(run().requested, market(allowed_for), start=START, limits=limits).returns
        risks.append(np.log1p(returns).rolling(10).sum().std() * np.sqrt(261 / 10))
    assert risks[0] == pytest.approx(0.08, rel=0.07)
    assert risks[1] > 0.092


def test_tokyo_has_a_beta_to_new_york():
    new_york = market().frame("return").filter(like="US").mean(axis=1).fillna(0.0).to_numpy()
    tokyo = market().assets.str.startswith("JP")
    # New York's mean has its own stocks' risk too.
    true = 1 / (1 + 1 / 8)
    for allowed_for, expected in (True, true), (False, true * 9 / 24):
        indexed = market(allowed_for).replace(benchmark=new_york)
        limited = Estimates(indexed, lambda data: data.benchmark).loadings(None).values[300:, tokyo].mean()
        book = pd.DataFrame(1 / 8, indexed.dates[:1], indexed.assets[tokyo])
        assert limited == pytest.approx(expected, abs=0.1)
        assert bf.replay(book, indexed).metrics["beta"] == pytest.approx(expected, abs=0.1)
    assert run().diagnostic("beta").filter(like="JP").mean(axis=None) == pytest.approx(1, abs=0.05)


def test_synchronised_returns_know_only_the_past():
    prices = world(each=3, bars=200)
    prices.closes.iloc[:90, 3:6] = np.nan
    prices.closes.iloc[:130, 0] = np.nan
    whole = prices.market()
    for bar in 50, 100, 141:
        cut = whole.until(whole.dates[bar]).field("synchronised_return")
        np.testing.assert_array_equal(cut, whole.field("synchronised_return")[: bar + 1, : cut.shape[1]])


def test_a_halted_foreign_stock_does_not_look_as_calm_as_its_currency():
    prices = world(each=4, bars=200)
    prices.closes.iloc[100:160, 4] = np.nan
    prices.closes.iloc[100:160, 5] = prices.closes.iloc[99, 5]
    halted = prices.market()

    class Risks(bf.Strategy):
        def features(self):
            return [bf.RiskModel(half_life_years=0.1)]

        def decide(self, view):
            view.record("risk", bf.RiskModel(half_life_years=0.1).forecast(view).volatility(np.eye(12)))

    result = bf.backtest(Risks(), halted, rebalance=[halted.dates[155]], cache=False, jobs=1)
    risks = result.diagnostic("risk").iloc[0]
    assert risks[["JP0", "JP1"]].min() > 0.8 * risks[["JP2", "JP3"]].mean()
