"""Names that cannot be traded: long halts, frozen holdings and locked prices."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import btfactor as bf
from small_markets import random_prices, table, watch

NAN = np.nan


def trade(prices, weights, options=None, **terms):
    market = bf.Market.from_prices(prices, **(options or {}))
    return bf.replay(weights, market, **{"delay": 0, "capital": 1000, **terms})


def halted(reopening):
    return table(A=[10, 10, *[NAN] * 80, reopening, reopening], B=[1] * 84)


@pytest.mark.parametrize("assumed", [0, -0.3, -1])
@pytest.mark.parametrize("weight", [0.5, -0.5])
def test_a_write_off_is_settled_at_the_reopening_price(weight, assumed):
    result = trade(halted(4), table(A=[weight]), stale_exit_return=assumed)
    assert result.equity.iloc[-3:].tolist() == pytest.approx(
        [1000 * (1 + weight * assumed), *[1000 * (1 - 0.6 * weight)] * 2]
    )
    assert result.events["kind"].tolist() == ["stale_exit", "reopening"]
    assert result.tables["profit"]["A"].sum() == pytest.approx(-600 * weight)
    assert not result.tables["legs"]["short" if weight > 0 else "long"].any()


@pytest.mark.parametrize(("reopening", "left"), [(NAN, 200), (5, 100)])
def test_a_write_off_is_settled_at_a_later_delisting_return(reopening, left):
    prices = halted(reopening)
    gone = pd.DataFrame({"asset": ["A"], "date": [prices.index[82]], "return": [-0.8]})
    result = trade(prices, table(A=[1]), {"delistings": gone}, stale_exit_return=-0.3)
    assert result.equity.iloc[-3:].tolist() == pytest.approx([700, left, left])


def test_a_name_quoted_without_volume_stays_held():
    prices = table(A=[*[10] * 82, 4], B=[1] * 83)
    volume = table(A=[5, *[0] * 81, 5], B=[5] * 83)
    result = trade(prices, table(A=[1]), {"fields": {"volume": volume}})
    assert result.events.empty
    assert result.positions["A"].iloc[-1] == pytest.approx(400)


@given(st.integers(0, 10_000), st.floats(-1, 0), st.integers(0, 2))
def test_no_halt_changes_what_holding_a_name_to_its_next_price_earns(seed, assumed, delay):
    random = np.random.default_rng(seed)
    prices = random_prices(seed, bars=200, assets=8)
    weights = random.uniform(-0.05, 0.1, 3)
    expected = 0.0
    for column, weight in enumerate(weights):
        start = random.integers(5, 60)
        stop = start + random.integers(70, 130)
        prices.iloc[start:stop, column] = NAN
        expected += weight * (prices.iloc[stop, column] / prices.iloc[delay, column] - 1)
    orders = pd.DataFrame([weights], prices.index[:1], prices.columns[:3])
    result = trade(prices, orders, delay=delay, stale_exit_return=assumed)
    assert result.equity.iloc[-1] == pytest.approx(1000 * (1 + expected))


def test_a_label_is_settled_like_the_position():
    market = bf.Market.from_prices(halted(4))
    labels = watch(market, lambda view: view.labels()["A"].iloc[:1].tolist(), rebalance="daily", delay=0)
    seen = watch(market, lambda view: view.labels()["A"].iloc[1:2].tolist(), rebalance="daily", delay=0)
    assert labels[market.dates[-1]] == [0]
    assert (seen[market.dates[81]], seen[market.dates[82]]) == ([0], [pytest.approx(-0.6)])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([0.4, 0.3, 0.3], [0, 0.5, 0.5], [0.4, 0.3, 0.3]),
        ([0.4, 0.3, 0.3], [0, 0.6, 0], [0.4, 0.2, 0]),
        ([0.2, 0.3, -0.5], [0, 0.5, -0.5], [0.2, 0.3, -0.5]),
        ([-0.2, 0.5, -0.3], [0, 1, 0], [-0.2, 0.8, 0]),
        ([0.2, 0.4, 0.4], [0.4, 0.3, 0.3], [0.2, 0.3, 0.3]),
    ],
)
def test_a_frozen_holding_uses_up_its_side_of_the_gross_weight_asked_for(first, second, expected):
    prices = table(A=[1, NAN, NAN], B=[1] * 3, C=[1] * 3)
    weights = pd.DataFrame([first, second], prices.index[:2], prices.columns)
    assert trade(prices, weights).achieved.iloc[-1].tolist() == pytest.approx(expected)


@given(st.integers(0, 10_000), st.integers(0, 2), st.sampled_from([None, 0.02]))
def test_a_fully_invested_book_hardly_borrows_whatever_is_frozen(seed, delay, participation):
    random = np.random.default_rng(seed)
    prices = random_prices(seed, assets=10) * 0 + 10
    spells = pd.DataFrame(random.random(prices.shape) < 0.02, prices.index, prices.columns)
    volume = 1000 * (1 - spells.rolling(15, min_periods=1).max())
    volume.iloc[:5] = 1000
    weights = pd.DataFrame(random.dirichlet([0.3] * 10, 24), prices.index[::5], prices.columns)
    limits = bf.Limits(participation=participation)
    result = trade(prices, weights, {"fields": {"volume": volume}}, delay=delay, limits=limits)
    assert result.weights.sum(axis=1).max() < 1 + 1e-9


def test_a_fill_at_the_open_takes_only_its_share_of_that_day():
    prices = table(A=[10] * 4, B=[10] * 4)
    fields = {"open": prices, "volume": table(A=[1e6, 1e6, 100, 1e6], B=[1e6] * 4)}
    terms = {"fill": "open", "delay": 1, "limits": bf.Limits(participation=0.1)}
    result = trade(prices, table(A=[0, 1]), {"fields": fields}, **terms)
    assert result.trades["amount"].tolist() == pytest.approx([100, 900])


@pytest.mark.parametrize("limits", [{"gross": 1}, {"net": (1, 1)}, {"position": 0.5}])
def test_paying_a_commission_breaches_no_limit(limits):
    prices = table(A=[1, 1, NAN, 1, 1], B=[1] * 5)
    weights = table(A=[0.5] * 3, B=[0.5] * 3).iloc[[0, 2]]
    result = trade(prices, weights, costs=bf.Costs(trade_bps=20), limits=bf.Limits(**limits))
    assert "blocked" in set(result.events["kind"])
    assert "limit_breach" not in set(result.events["kind"])


def locked_market(move, ranged=True):
    """A jumps on bar 20, and has no range there."""
    prices = table(A=[10] * 20 + [10 * (1 + move)] * 3, B=[10] * 23)
    highs = prices * (1.01 if ranged else 1)
    highs.iloc[20, 0] = prices.iloc[20, 0]
    return prices, {"fields": {"open": prices, "high": highs, "low": prices}}


@pytest.mark.parametrize(
    ("move", "weight", "ranged", "bar"),
    [
        (0.1, 0.5, True, 21),
        (-0.05, -0.5, True, 21),
        (0.1, -0.5, True, 20),
        (-0.1, 0.5, True, 20),
        (0.01, 0.5, True, 20),
        (0.1, 0.5, False, 20),
    ],
)
@pytest.mark.parametrize("fill", ["close", "open"])
def test_a_locked_bar_fills_nothing_in_its_direction(move, weight, ranged, bar, fill):
    prices, options = locked_market(move, ranged)
    result = trade(prices, pd.DataFrame({"A": [weight]}, prices.index[[19]]), options, delay=1, fill=fill)
    assert result.trades["date"].tolist() == [prices.index[bar]]


@pytest.mark.parametrize(("limit", "bar"), [(0.095, 2), (0.1, 2), (0.11, 1), ("limit", 2)])
def test_daily_move_states_an_exchange_s_rule(limit, bar):
    prices = table(A=[10, 11, 11], B=[10, 9, 9])
    options = {"fields": {"limit": prices * 0 + 0.1}}
    result = trade(prices, table(A=[0.5], B=[-0.5]), options, delay=1, limits=bf.Limits(daily_move=limit))
    assert result.trades["date"].tolist() == [prices.index[bar]] * 2


def test_no_limit_turns_a_sale_into_a_purchase_of_a_locked_name():
    prices = table(A=[10, 11, 11], B=[10] * 3, C=[10] * 3)
    weights = table(A=[0.2, 0.2], B=[0.4, 0.1], C=[0.4, 0.1])
    result = trade(prices, weights, limits=bf.Limits(net=(1, 1), daily_move=0.095))
    assert result.positions.iloc[-1].tolist() == pytest.approx([220, 400, 400])


def test_daily_move_takes_no_month_s_move_for_a_day_s():
    closes = table("2020-01-31", "ME", A=[10, 12, 12], B=[10, 12, 12], C=[10, 12, 12])
    opens = table("2020-01-31", "ME", A=[10, 10, 12], B=[10, 11, 12])
    market = bf.Market.from_prices(closes, fields={"close": closes, "open": opens})
    targets = pd.DataFrame(0.3, closes.index[:1], closes.columns)
    with pytest.raises(bf.InputError, match="one day's move, and the bars are monthly"):
        bf.replay(targets, market, limits={"daily_move": 0.095})
    events = bf.replay(targets, market, fill="open", limits={"daily_move": 0.095}).events
    assert events[["kind", "asset"]].to_numpy().tolist() == [["blocked", "B"]]


def test_a_factor_whose_series_ends_takes_no_assumed_loss():
    prices = table(A=[10] * 120)
    market = bf.Market.from_prices(prices, factors=table(F=[0.0] * 20))
    result = bf.replay(pd.DataFrame({"F": -1.0}, prices.index[[5]]), market, stale_exit_return=-0.3)
    assert result.events["kind"].tolist() == ["stale_exit"]
    assert (result.equity == 1e6).all()


@pytest.mark.parametrize("obstacle", ["holiday", "halt"])
@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("multiple", [0.4, 3.0])
def test_an_order_that_waits_is_scaled_to_the_volatility_target_with_the_others(obstacle, is_held, multiple):
    # Both move by 1% a day, together, so a book's volatility is in proportion to its size.
    dates = pd.bdate_range("2021-06-01", "2021-08-13")
    returns = pd.DataFrame({name: np.resize([0.01, -0.01], len(dates)) for name in ("US", "JP")}, dates)
    shut, next_day = pd.to_datetime(["2021-08-09", "2021-08-10"])
    returns.loc[shut, "JP"] = np.nan
    calendars = pd.DataFrame({"calendar": ["XNYS", "XTKS"]}, ["US", "JP"]) if obstacle == "holiday" else None
    market = bf.Market.from_returns(returns, instruments=calendars)
    limits = {"volatility_target": multiple * 0.5 * 0.01 * np.sqrt(252), "gross": 3}
    calm = bf.replay(pd.DataFrame(0.25, [next_day], returns.columns), market, limits=limits).achieved.iloc[0]
    decisions = pd.to_datetime(["2021-08-02", "2021-08-06"][1 - is_held :])
    result = bf.replay(pd.DataFrame(0.25, decisions, returns.columns), market, limits=limits)
    assert calm.tolist() == pytest.approx([0.25 * multiple] * 2, rel=0.3)
    assert result.weights.loc[next_day].tolist() == pytest.approx(calm.tolist(), rel=0.06)
