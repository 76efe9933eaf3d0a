import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import btfactor as bf
from small_markets import random_prices, random_weights, rough_market, table

NAN = np.nan


def trade(prices, weights, market_options=None, **terms):
    market = bf.Market.from_prices(prices, **(market_options or {}))
    return bf.replay(weights, market, **{"delay": 0, "capital": 1000, **terms})


def events(result, kind):
    rows = result.events[result.events["kind"] == kind]
    return list(zip(result.equity.index.get_indexer(rows["date"]), rows["asset"], strict=True))


def share_ledger(prices, weights, delay, rates, buy, sell, borrow, financing):
    """The slow, obvious way: counts of shares and a cash account."""
    shares, cash, equity = dict.fromkeys(prices, 0.0), 1000.0, []
    for t in range(len(prices)):
        price = prices.iloc[t]
        if t:
            shorts = sum(-count * prices[name].iloc[t - 1] for name, count in shares.items() if count < 0)
            years = (prices.index[t] - prices.index[t - 1]).days / 365.25
            cash += cash * rates.iloc[t] - (shorts * borrow + max(-cash, 0) * financing) * years
        if t >= delay and prices.index[t - delay] in weights.index:
            value = cash + sum(count * price[name] for name, count in shares.items())
            for name, weight in weights.loc[prices.index[t - delay]].items():
                bought = weight * value / price[name] - shares[name]
                cash -= bought * price[name] + abs(bought) * price[name] * (buy if bought > 0 else sell)
                shares[name] += bought
        equity.append(cash + sum(count * price[name] for name, count in shares.items()))
    return equity


@pytest.mark.parametrize(("delay", "every"), [(0, 1), (1, 7), (3, 2)])
def test_equity_matches_a_ledger_of_shares(delay, every):
    prices = random_prices(delay)
    weights = random_weights(every, prices, every, gross=3)
    rates = pd.Series(np.linspace(0, 3e-4, len(prices)), prices.index)
    costs = bf.Costs(buy_bps=15, sell_bps=25, borrow_bps_per_year=200, financing_bps_per_year=100)
    result = trade(prices, weights, {"risk_free": rates}, delay=delay, costs=costs)
    assert result.tables["bars"]["cost_financing"].sum() > 0
    expected = share_ledger(prices, weights, delay, rates, 0.0015, 0.0025, 0.02, 0.01)
    np.testing.assert_allclose(result.equity, expected, rtol=1e-10)


def test_equity_matches_vectorbt(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("numba.config.DISABLE_JIT", True)  # it runs in a second, and compiles for twenty
        import vectorbt

    prices = random_prices(1, bars=500, assets=30)
    weights = random_weights(2, prices, gross=0.9)
    theirs = vectorbt.Portfolio.from_orders(
        prices,
        weights,
        size_type="targetpercent",
        group_by=True,
        cash_sharing=True,
        call_seq="auto",
        fees=0.0005,
        init_cash=1000,
    )
    np.testing.assert_allclose(
        trade(prices, weights, costs=bf.Costs(trade_bps=5)).equity, theirs.value(), rtol=1e-10
    )


@given(st.integers(0, 10_000), st.integers(0, 2), st.integers(1, 9))
def test_profit_interest_and_costs_add_up_on_every_bar(seed, delay, every):
    market = rough_market(seed)
    costs = bf.Costs(trade_bps=10, borrow_bps_per_year=300, financing_bps_per_year=80)
    weights = random_weights(seed, market.frame("index"), every, gross=2.5)
    result = bf.replay(weights, market, delay=delay, costs=costs, capital=1, stale_exit_return=-0.2)
    bars = result.tables["bars"]
    explained = result.tables["profit"].sum(axis=1) + bars["interest"] - bars.filter(like="cost_").sum(axis=1)
    np.testing.assert_allclose(np.diff(result.equity, prepend=1), explained, atol=1e-13)
    np.testing.assert_allclose(result.positions.sum(axis=1) + bars["cash"], result.equity, atol=1e-13)
    np.testing.assert_allclose((1 + result.returns).cumprod(), result.equity.iloc[1:], rtol=1e-12)
    traded = result.trades["weight"].abs().groupby(result.trades["date"]).sum()
    np.testing.assert_allclose(traded.reindex(bars.index, fill_value=0), bars["turnover"], atol=1e-13)


def test_weights_drift_and_opening_costs_count_in_the_first_return():
    result = trade(
        table(A=[10, 20, 20], B=[10, 10, 5]), table(A=[0.5], B=[0.5]), costs=bf.Costs(trade_bps=100)
    )
    assert result.equity.tolist() == pytest.approx([990, 1490, 1240])
    assert result.returns.iloc[0] == pytest.approx(0.49)
    assert result.periods["gross_return"].iloc[0] == pytest.approx(0.5)
    assert result.weights["A"].iloc[1] == pytest.approx(1000 / 1490)


def test_the_default_delay_is_one_daily_bar_and_no_monthly_one():
    for freq, equity in (("B", [1000, 1000, 1500]), ("ME", [1000, 2000, 3000])):
        result = trade(table(freq=freq, A=[10, 20, 30]), table(freq=freq, A=[1]), delay=None)
        assert result.equity.tolist() == pytest.approx(equity)


def test_the_move_across_a_halt_is_booked_when_quotes_resume():
    result = trade(table(A=[10, NAN, NAN, 5], B=[1, 1, 1, 1]), table(A=[1]))
    assert result.equity.tolist() == pytest.approx([1000, 1000, 1000, 500])


def test_a_blocked_order_stands_until_it_fills():
    result = trade(table(A=[10, NAN, NAN, 5, 10], B=[1] * 5), table(A=[1, 0]))
    assert result.equity.tolist() == pytest.approx([1000, 1000, 1000, 500, 500])
    assert events(result, "blocked") == [(1, "A")]


def test_the_next_decision_replaces_a_blocked_order():
    result = trade(table(A=[10, NAN, NAN, 5, 10], B=[1] * 5), table(A=[0, 1, 0]))
    assert result.trades.empty


def test_zero_volume_blocks_a_fill_and_unknown_volume_does_not():
    volume = table(A=[0, 5, 5], B=[NAN, 5, 5])
    result = trade(
        table(A=[10, 20, 20], B=[10, 20, 20]), table(A=[0.5], B=[0.5]), {"fields": {"volume": volume}}
    )
    # Half of the equity is 750 by then, but only 500 in cash was left for it.
    assert result.trades[["asset", "amount"]].to_numpy().tolist() == [["B", 500], ["A", 500]]


def test_a_delisting_return_comes_on_top_of_the_last_return():
    prices = table(A=[10, 8, 8, 16], B=[1] * 4)
    gone = pd.DataFrame({"asset": ["A"], "date": [prices.index[1]], "return": [-0.5]})
    for weight, left in ((1, 400), (-1, 1600)):
        result = trade(prices, table(A=[weight] * 4), {"delistings": gone})
        assert result.equity.tolist() == pytest.approx([1000, left, left, left])
        assert events(result, "delisting") == [(1, "A")]


@pytest.mark.parametrize(("freq", "closed"), [("B", "2020-04-07"), ("ME", "2020-05-31")])
def test_three_months_without_a_quote_close_a_name(freq, closed):
    prices = table(freq=freq, A=[10, 10, *[NAN] * 81], B=[1] * 83)
    result = trade(prices, table(freq=freq, A=[1]), stale_exit_return=-0.3)
    assert result.events[["date", "kind", "value"]].to_numpy().tolist() == [
        [pd.Timestamp(closed), "stale_exit", 1000]
    ]
    assert result.equity.iloc[-1] == pytest.approx(700)


def test_only_members_are_opened_and_a_leaver_is_sold_at_the_next_rebalance():
    prices = table(A=[10, 10, 20, 40, 80], B=[10, 20, 20, 20, 20], C=[1] * 5)
    dates = prices.index
    universe = pd.DataFrame(
        {"asset": ["A", "B", "C"], "start": dates[[0, 1, 0]], "end": [dates[1], None, None]}
    )
    result = trade(prices, table(A=[0.5] * 4, B=[0.5, 0, 0, 0]).iloc[[0, 3]], {"universe": universe})
    assert result.equity.tolist() == pytest.approx([1000, 1000, 1500, 2500, 2500])
    assert (events(result, "not_member"), events(result, "left_universe")) == ([(0, "B")], [(3, "A")])


def test_ruin_ends_the_run_at_the_true_loss():
    result = trade(table(A=[10, 12, 25, 1]), table(A=[-1]))
    assert result.equity.tolist() == pytest.approx([1000, 800, -500])
    assert events(result, "ruin") == [(2, "")]
    assert (result.metrics["annual_return"], result.metrics["max_drawdown"]) == pytest.approx((-1, -1.5))
    assert not result.weights.iloc[-1].any()


def test_self_financing_returns_use_no_cash_and_settle_into_it():
    returns = table(freq="ME", HML=[0, 0.1, 0.1])
    market = bf.Market.from_returns(returns, self_financing=True, risk_free=pd.Series(0.01, returns.index))
    result = bf.replay(table(freq="ME", HML=[1]), market, capital=1000)
    assert result.equity.tolist() == pytest.approx([1000, 1110, 1110 * 1.01 + 100])


def test_factors_can_be_held_but_stay_outside_the_universe_and_the_clock():
    prices = table(A=[10, 11, 11]).iloc[[0, 2]]
    market = bf.Market.from_prices(prices, factors=table(MKT=[0, 0.1, 0.1], RF=[0, 0, 0]))
    assert (market.assets.tolist(), market.universe.tolist()) == (["A", "MKT"], [[True, False]] * 2)
    result = bf.replay(table(A=[1], MKT=[-1]), market, delay=0, capital=1000)
    assert result.equity.iloc[-1] == pytest.approx(1000 + 100 - 210)
