import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.engine.loop import Course, loop_until
from btfactor.strategies.momentum import Momentum
from btfactor.strategies.reversal import Reversal
from small_markets import random_prices

DATES = pd.bdate_range("2024-01-01", periods=5)
DOUBLING = pd.DataFrame({"A": [1, 2, 4, 8, 16], "B": 1}, DATES, dtype=float)


class Fixed(bf.Strategy):
    weights: dict[str, float]
    once: bool = False

    def decide(self, view):
        view.record("held", view.weights.sum())
        return None if self.once and view.bar else self.weights


class Trend(bf.Strategy):
    """Two of these give a signal and a model of the same name."""

    bars: int

    def signals(self, history):
        return {"trend": history["return"].rolling(self.bars).mean()}

    def fit(self, view):
        self.sign = np.sign(np.nanmean(view.window("trend", 1)))

    def decide(self, view):
        return bf.long_short(self.sign * view.latest("trend"), where=view.universe)


def daily(blend, prices=DOUBLING, **terms):
    return bf.backtest(
        bf.Blend(blend), bf.Market.from_prices(prices), **{"rebalance": "daily", "delay": 0, **terms}
    )


@pytest.mark.parametrize("pair", [(Momentum(), Reversal()), (Trend(bars=5), Trend(bars=60))])
def test_a_blend_is_the_weighted_sum_of_its_strategies_in_one_ledger(pair):
    market = bf.synthetic_market(40, 3)
    terms = {"start": "2023-03-01", "costs": {"trade_bps": 10}, "limits": {"position": 0.06}}
    blend = bf.backtest(bf.Blend([(pair[0], 0.7), (pair[1], 0.3)]), market, **terms)
    first, second = (bf.backtest(strategy, market, **terms).requested for strategy in pair)
    pd.testing.assert_series_equal(
        blend.equity, bf.replay(0.7 * first + 0.3 * second, market, **terms).equity
    )


def test_opposite_orders_cancel_and_cost_nothing():
    blend = [(Fixed(weights={"B": 1}), 0.5), (Fixed(weights={"B": -1}), 0.5)]
    result = daily(blend, costs={"trade_bps": 100})
    assert result.trades.empty and (result.equity == 1e6).all()


def test_each_strategy_sees_its_own_book_whatever_the_limits():
    result = daily([(Fixed(weights={"B": 1}), 0.5), (Fixed(weights={"B": -0.4}), 0.5)], limits={"gross": 0.1})
    held = {each.title: each.table.iloc[-1, 0] for each in result.diagnostics}
    assert (held["Fixed 1: held"], held["Fixed 2: held"]) == pytest.approx((1, -0.4))
    assert result.weights["B"].iloc[-1] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("delay", "drifted"), [(0, [1 / 2, 2 / 3, 4 / 5]), (2, [1 / 2, 1 / 2, 1 / 2, 2 / 3])]
)
def test_a_strategy_that_holds_keeps_its_drifted_weights_or_its_pending_order(delay, drifted):
    result = daily([(Fixed(weights={"A": 0.5}, once=True), 0.5), (Fixed(weights={"B": 1}), 0.5)], delay=delay)
    assert (2 * result.requested["A"]).tolist()[: len(drifted)] == pytest.approx(drifted)


def test_a_blend_holds_when_all_its_strategies_do():
    result = daily([(Fixed(weights={name: 1}, once=True), 0.5) for name in "AB"])
    assert set(result.trades["date"]) == {DATES[0]}


def test_a_ruined_strategy_is_closed_and_the_blend_goes_on():
    result = daily([(Fixed(weights={"A": -1.5}, once=True), 0.1), (Fixed(weights={"B": 1}, once=True), 0.9)])
    assert result.equity.iloc[-1] == pytest.approx(850_000)
    assert any("Fixed 1 was ruined on 2024-01-02" in note for note in result.about["notes"])


@pytest.mark.parametrize(
    ("sleeves", "message"),
    [
        ([], "Give a list of"),
        ([Momentum()], "Give a list of"),
        ([(Momentum, 1)], "Give a list of"),
        ([(Momentum(), -1)], "weight of Momentum is -1"),
        ([(Momentum(), 60), (Reversal(), 40)], "add up to 100"),
    ],
)
def test_a_malformed_blend_is_refused(sleeves, message):
    with pytest.raises(bf.InputError, match=message):
        bf.Blend(sleeves)


class Counting(Reversal):
    def summarize(self, view, records):
        return {"bars in all": pd.Series(view.bar, view.dates)}


def test_an_honest_blend_passes_the_audit_with_limits_on_names_that_enter_later():
    market = bf.synthetic_market(40, 3)
    late = market.assets[-1]
    market = market.replace(groups=market.groups.assign(own=np.where(market.assets == late, "late", "early")))
    limits = {"no_short": [late], "groups": {"own": {"late": 0.01}}}
    blend = bf.Blend([(Counting(), 0.5), (Momentum(), 0.5)])
    assert late not in market.until("2023-06-30").assets
    assert bf.audit(blend, market, start="2022-06-01", limits=limits).passed


def test_a_volatility_target_holds_when_only_some_strategies_decide():
    market = bf.Market.from_prices(random_prices(0, bars=300))
    first, second = (Fixed(weights={name: 0.1}) for name in market.assets[:2])
    blend = bf.Blend([(first, 0.5), (second, 0.5, {"rebalance": "weekly"})])
    result = bf.backtest(
        blend, market, start=market.dates[200], limits={"volatility_target": 0.15, "gross": 3}
    )
    returns = market.frame("return").reindex(columns=result.achieved.columns).fillna(0.0)
    for date, weights in result.achieved.iterrows():
        fill = market.dates.get_loc(date) + 1
        earned = returns.iloc[fill - 62 : fill + 1] @ weights
        assert np.sqrt((earned**2).mean() * market.clock.bars_per_year) == pytest.approx(0.15)


def test_what_a_strategy_s_own_limit_buys_is_bought_while_another_is_silent():
    market = bf.Market.from_prices(DOUBLING.assign(A=1.0, C=1.0), benchmark="equal_weight")
    own = {"rebalance": [DATES[2]], "limits": {"active": {"position": 0.1}}}
    other = (Fixed(weights={"C": 1}), 0.5, {"rebalance": [DATES[0]]})
    result = bf.backtest(bf.Blend([(Fixed(weights={"A": 0.4}), 0.5, own), other]), market)
    assert result.weights["B"].iloc[-1] == pytest.approx(0.5 * (1 / 3 - 0.1))


def test_a_ruined_strategy_is_sold_off_once_although_the_blend_is_saved_and_taken_up():
    dates = pd.bdate_range("2024-01-01", periods=7)
    market = bf.Market.from_prices(pd.DataFrame({"A": [1, 3, 4, 2, 5, 3, 4], "B": 1}, dates, dtype=float))
    blend = bf.Blend([(Fixed(weights={"A": -1}), 0.1), (Fixed(weights={"A": 0.5}, once=True), 0.9)])
    terms = {"rebalance": "daily", "delay": 0, "costs": {"trade_bps": 10}}
    state = None
    for bar in range(len(dates)):
        loop = loop_until(blend, market, bf.Settings(**terms), Course(bar, cache=False, jobs=1), state)
        loop.advance(bar)
        state = loop.state()
    whole = bf.backtest(blend, market, **terms)
    assert whole.trades["date"].tolist() == list(dates[:2])
    np.testing.assert_array_equal(loop.ledger.finish().equities, whole.equity)
