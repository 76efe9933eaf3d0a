"""Where exchanges close at different hours, no order knows a close that comes after its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from global_markets import staggered_market, world

import btfactor as bf

WORLD = world(bars=130, start="2019-03-01")
DATES = WORLD.closes.index
# All three exchanges are open. Tokyo was shut on the day before the second.
USUAL, REOPENING = pd.Timestamp("2019-08-07"), pd.Timestamp("2019-08-13")
START = "2019-07-29"
# A fee per share has the trades counted in shares.
COSTS = {"trade_bps": 10, "per_share": 1e-5}
RATES = {"USD": 0.03, "JPY": 0.0, "GBP": 0.05}
MARGIN = {"margin": 0.1, "whole_contracts": False}


class Shifting(bf.Strategy):
    """Long in everything, with other weights and scores on each bar."""

    def forecast(self, view):
        return np.random.default_rng(view.bar).uniform(0.2, 1, len(view.assets))


class Weighted(Shifting):
    size: float = 1.0

    def decide(self, view):
        scores = self.forecast(view)
        return self.size * scores / scores.sum()


def shocked(date, move):
    """The market in which New York opens and closes on `date` higher by `move`, and stays there."""
    factors = pd.DataFrame(1.0, DATES, WORLD.closes.columns)
    factors.loc[date:, ["US0", "US1"]] = 1 + move, 1 + move / 2
    changed = WORLD._replace(closes=WORLD.closes * factors, opens=WORLD.opens * factors)
    future = changed.closes[["JP0", "JP1"]].mean(axis=1).rename("NIKKEI")
    contracts = pd.DataFrame({"asset": "NIKKEI", "contract": "2020-12", "close": future}).dropna()
    terms = pd.DataFrame({"currency": "JPY", "calendar": "XTKS", "multiplier": 1.0}, ["NIKKEI"])
    return changed.market(
        benchmark="equal_weight",
        futures={"contracts": contracts.rename_axis("date").reset_index()},
        instruments=pd.concat([WORLD.instruments, terms]),
    )


MARKETS = {(date, move): shocked(date, move) for date in (USUAL, REOPENING) for move in (-0.1, 0.1)}
CASES = {
    "targets": (Weighted(size=3), {}),
    "a longer delay": (Weighted(), {"delay": 2}),
    "the open": (Weighted(), {"fill": "open", "limits": {"active": {"position": 0.02}}}),
    "gross": (Weighted(size=3), {"limits": {"gross": 2, "position": 0.35}}),
    "turnover": (Weighted(), {"limits": {"turnover": 0.2}}),
    "volatility": (Weighted(), {"limits": {"volatility_target": 0.05, "gross": 3}}),
    "benchmark": (Weighted(), {"limits": {"active": {"position": 0.02}, "beta": 0.8}}),
    "lots": (Weighted(), {"limits": {"lot_size": 10, "minimum_trade": 5000}}),
    "flows": (Weighted(), {"flows": {USUAL: 3e5, REOPENING: -2e5}, "rebalance": 2}),
    "hedges": (Weighted(), {"hedge": {"beta": "NIKKEI", "currencies": 1, "rates": RATES}}),
    "top k": (Shifting(portfolio=bf.TopK(4, 3)), {"flows": {USUAL: 3e5}}),
    "a blend": (bf.Blend([(Weighted(), 0.5), (Shifting(portfolio=bf.TopK(3, 2)), 0.5)]), {}),
}


@pytest.mark.parametrize("date", [USUAL, REOPENING])
@pytest.mark.parametrize("case", CASES)
def test_new_yorks_close_changes_no_order_of_its_date(case, date):
    strategy, terms = CASES[case]
    terms = {"start": START, "end": date, "rebalance": "daily", "costs": COSTS} | terms
    down, up = (
        bf.backtest(strategy, MARKETS[date, move], cache=False, jobs=1, **terms) for move in (-0.1, 0.1)
    )
    assert down.equity[date] != pytest.approx(up.equity[date], rel=0.005)
    one, other = (each.trades[each.trades["date"] == date].set_index("asset") for each in (down, up))
    assert one.index.str.startswith(("JP", "NIKKEI")).any()
    assert one["shares"].filter(regex="^US[01]$").notna().all()
    pd.testing.assert_series_equal(one["shares"], other["shares"], rtol=1e-9)
    early = ~one.index.str.startswith("US")
    pd.testing.assert_series_equal(one["amount"][early], other["amount"][early], rtol=1e-9)


@pytest.mark.parametrize("case", ["targets", "gross", "volatility", "lots", "top k"])
def test_orders_sent_the_night_before_are_the_backtests_trades(case):
    strategy, terms = CASES[case]
    market = MARKETS[USUAL, 0.1]
    terms = {"start": START, "rebalance": "daily", "costs": COSTS, "limits": terms.get("limits", {})}
    result = bf.backtest(strategy, market, cache=False, jobs=1, **terms)
    eve = USUAL - pd.Timedelta(days=1)
    amounts = result.positions.loc[eve].loc[lambda each: each != 0]
    holdings = amounts.rename_axis("asset").reset_index(name="amount")
    cash = result.tables["bars"].at[eve, "cash"]
    sent = bf.orders(strategy, holdings, market=market.until(eve), cash=cash, date=eve, settings=terms).table
    filled = result.trades[result.trades["date"] == USUAL]
    assert sent["asset"].tolist() == filled["asset"].tolist()
    np.testing.assert_allclose(sent["shares"], filled["shares"], atol=1e-5)


def test_a_target_buys_the_shares_that_it_came_to_at_the_close_before():
    dates = pd.bdate_range("2021-03-01", periods=4)
    prices = pd.DataFrame({"US": [100, 100, 120, 132], "JP": [50, 55, 55, 44]}, dates)
    calendars = pd.DataFrame({"calendar": ["XNYS", "XTKS"]}, ["US", "JP"])
    market = bf.Market.from_prices(prices, instruments=calendars)
    result = bf.replay(pd.DataFrame(0.5, dates[[0, 2]], ["US", "JP"]), market, capital=1000)
    # 5 and 10 shares cost 1,050. At the next close they are worth 1,150, and the equity is 1,100.
    amounts = result.trades.set_index(["asset", "date"])["amount"]
    assert amounts["US"].tolist() == pytest.approx([5 * 100, (550 / 120 - 5) * 132])
    assert amounts["JP"].tolist() == pytest.approx([10 * 55])
    assert result.equity.tolist() == pytest.approx([1000, 1000, 1100, 1050])


def test_rebalancing_between_exchanges_earns_nothing_without_a_signal():
    def t_statistic(market):
        """Of what each trade in Tokyo earns on its next bar."""
        result = bf.replay(pd.DataFrame(1.5, market.dates, ["US0", "JP0"]), market, delay=1)
        bought = result.trades.pivot(index="date", columns="asset", values="weight")["JP0"].iloc[1:]
        gains = (bought * market.frame("return")["JP0"].shift(-1)).dropna()
        return gains.mean() / gains.sem()

    market = staggered_market(each=1, bars=1500, own=0.0)
    assert abs(t_statistic(market)) < 2.5
    assert t_statistic(market.replace(clock=replace(market.clock, staggered=False))) > 8


def margined(date, move=0.0, yen=1.0):
    """Futures in Tokyo and New York. On `date`, New York's rises by `move`, and its margin with it."""
    closes = WORLD.closes[["JP0", "US0"]].set_axis(["NK", "ES"], axis=1).rename_axis("date")
    closes.loc[date:, "ES"] *= 1 + move
    near = closes.reset_index().melt("date", var_name="asset", value_name="close").assign(contract="2019-09")
    contracts = pd.concat([near, near.assign(contract="2019-12", close=0.9 * near["close"])]).dropna()
    rolls = [(DATES[0], "ES", "2019-09"), (DATES[0], "NK", "2019-09"), (USUAL, "NK", "2019-12")]
    fx = WORLD.fx.copy()
    fx.loc[date:, "EURJPY"] *= yen
    return bf.Market.from_futures(
        contracts,
        pd.DataFrame(rolls, columns=["date", "asset", "contract"]),
        instruments=WORLD.instruments.loc[["JP0", "US0"]].set_axis(["NK", "ES"]).assign(multiplier=1.0),
        fields={"margin": 0.1 * closes},
        currency="USD",
        fx=fx,
    )


@pytest.mark.parametrize("changes", [{"move": 0.1}, {"yen": 1.05}])
def test_the_margin_limit_holds_at_the_margins_and_rates_of_the_close_before(changes):
    eve = USUAL - pd.Timedelta(days=1)
    targets = pd.DataFrame(1.0, [eve], ["NK", "ES"])
    result = bf.replay(targets, margined(USUAL, **changes), capital=1e6, limits=MARGIN)
    contracts = result.trades.set_index("asset")["shares"][["NK", "ES"]].to_numpy()
    margins = 0.1 * (WORLD.closes * WORLD.dollars()).loc[eve, ["JP0", "US0"]]
    assert contracts @ margins == pytest.approx(1e5)


def test_a_margin_that_binds_is_no_breach_when_another_limit_has_drifted():
    # Tokyo is shut on the day of the fill, so its future stays past the limit on positions.
    eve, holiday = pd.to_datetime(["2019-08-09", "2019-08-12"])
    targets = pd.DataFrame(0.6, [eve], ["NK", "ES"])
    terms = {"start": eve, "end": holiday, "initial": {"NK": {"weight": 0.7}}}
    events = bf.replay(
        targets, margined(holiday, yen=1.05), limits=MARGIN | {"position": 0.6}, **terms
    ).events
    assert "margin" in events["detail"].tolist()
    assert events["kind"][events["detail"].str.startswith("limits.")].tolist() == ["drift"]
