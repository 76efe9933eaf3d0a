"""Hedges, against an account that counts each share, contract and unit of currency."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from futures_markets import PlainLedger, draw_tables
from global_markets import staggered_market

import btfactor as bf
from btfactor.errors import InputError

START = 80
STOCKS = [f"S{number}" for number in range(6)]
HEDGE = {"beta": "F1", "currencies": {"EUR": 1, "JPY": 0.5}, "rates": {"JPY": -0.001}}
COSTS = {
    "trade_bps": 7,
    "per_contract": "commission_per_contract",
    "half_spread_points": "half_spread_points",
    "forward_bps": 3,
}


@cache
def world():
    """F1 is a future in euros with holidays, and each stock follows it."""
    tables = draw_tables(3, roots=2, stocks=6, bars=150, holidays=0.08)
    moves = tables.market(calendar="24/5").frame("local_return")["F1"].fillna(0.0)
    stocks = tables.stocks.mul((1 + 1.2 * moves).cumprod(), axis=0)
    random = np.random.default_rng(0)
    rates = pd.DataFrame(random.uniform(0, 0.08, (150, 2)), stocks.index, ["USD", "EUR"])
    tables = replace(tables, stocks=stocks)
    market = tables.market(calendar="24/5", series=rates)
    return tables, market.replace(clock=replace(market.clock, staggered=False))


class Stocks(bf.Strategy):
    def decide(self, view):
        chosen = view.universe & (view.assets != "F0")
        return chosen / chosen.sum()


def run(market=None, strategy=None, **terms):
    market = market or world()[1]
    terms = {"start": market.dates[START], "hedge": HEDGE, "costs": COSTS, "rebalance": 15} | terms
    return bf.backtest(strategy or Stocks(), market, cache=False, jobs=1, **terms)


class PlainHedged(PlainLedger):
    """It sells `HEDGE`, from the user's tables and with a regression of its own."""

    def __init__(self, tables, short_rates):
        super().__init__(tables, 1e6, stock_bps=7)
        self.short_rates = short_rates.assign(JPY=-0.001)
        self.units = {"EUR": 0.0, "JPY": 0.0}
        self.future_returns = {}
        self.contract = None
        self.is_due = False

    def beta(self, levels, date):
        pairs = pd.concat([levels.pct_change(), pd.Series(self.future_returns)], axis=1, sort=True)
        pairs = pairs[pairs.index < date].dropna().to_numpy()
        return np.polyfit(pairs[:, 1], pairs[:, 0], 1)[0]

    def earn(self, before, date):
        fx = self.tables.fx
        if (date, "F1", self.contract) in self.quotes:
            move = self.quotes[date, "F1", self.contract] / self.last_price["F1", self.contract] - 1
            self.future_returns[date] = move * fx.at[date, "EURUSD"] / fx.at[before, "EURUSD"]
        for code, units in self.units.items():
            was, now = fx.loc[[before, date], f"{code}USD"]
            gap = self.short_rates.at[before, code] - self.short_rates.at[before, "USD"]
            self.cash += units * (now - was + was * gap * (date - before).days / 365.25)

    def reset(self, date, opens_month):
        for code, share in HEDGE["currencies"].items():
            own = [name for name in STOCKS if self.terms[name]["currency"] == code]
            units = -share * sum(self.held[name, ""] * self.last_price[name, ""] for name in own)
            dealt = units if opens_month else units - self.units[code]
            self.cash -= 3e-4 * abs(dealt) * self.tables.fx.at[date, f"{code}USD"]
            self.units[code] = units

    def contracts(self, date, contract):
        fx = self.tables.fx.assign(USDUSD=1.0)
        exposure = 0.0
        for name in STOCKS:
            dollars = self.tables.stocks[name] * fx[self.terms[name]["currency"] + "USD"]
            exposure += self.held[name, ""] * dollars[date] * self.beta(dollars, date)
        for code, units in self.units.items():
            exposure += units * fx.at[date, f"{code}USD"] * self.beta(fx[f"{code}USD"], date)
        return -round(exposure / self.unit_value(date, "F1", contract))

    def run(self, fills):
        dates = self.tables.stocks.index
        equities = {}
        for bar, date in enumerate(dates):
            self.cash *= 1 + self.tables.interest[date] if bar > START else 1
            if bar:
                self.earn(dates[bar - 1], date)
            self.mark(date)
            equity = self.equity(date)
            for name in STOCKS if date in fills else ():
                self.trade_to(date, name, "", equity / len(STOCKS) / self.unit_value(date, name, ""))
            opens_month = date.month != dates[bar - 1].month
            if date in fills or opens_month:
                self.reset(date, opens_month)
                self.is_due = bar > START
            contract = self.named.get((date, "F1"), self.contract)
            if (date, "F1", contract) in self.quotes:
                count = self.contracts(date, contract) if self.is_due else self.held["F1", self.contract]
                if self.contract not in (None, contract):
                    self.trade_to(date, "F1", self.contract, 0)
                self.trade_to(date, "F1", contract, count)
                self.contract = contract
                self.is_due = False
            equities[date] = self.equity(date)
        return pd.Series(equities).iloc[START:]


@pytest.mark.parametrize("rebalance", [4, 1000])
def test_it_agrees_with_a_plain_account(rebalance):
    tables, market = world()
    result = run(rebalance=rebalance)
    plain = PlainHedged(tables, market.series)
    np.testing.assert_allclose(result.equity, plain.run(market.dates[START + 1 :: rebalance]), rtol=1e-10)
    ours = result.trades.query("asset == 'F1'")
    theirs = [trade[2:4] for trade in plain.trades if trade[1] == "F1"]
    assert list(zip(ours["contract"], ours["shares"], strict=True)) == theirs
    assert ours["roll"].sum() >= 4
    assert ours["shares"].iloc[0] < -20


@pytest.mark.parametrize("fill", ["close", "open"])
def test_the_tables_add_up(fill):
    tables, market = world()
    opens = tables.stocks * np.random.default_rng(1).lognormal(0, 0.003, tables.stocks.shape)
    market = tables.market(calendar="24/5", series=market.series, fields={"open": opens})
    initial = {"S0": {"weight": 0.5}, "S2": {"weight": 0.4}}
    result = run(market, fill=fill, initial=initial, flows={market.dates[100]: 3e5})
    bars = result.tables["bars"]
    net = result.measured["return"]
    assert result.weights.iloc[0]["EUR forward"] == pytest.approx(-0.4, abs=1e-3)
    np.testing.assert_allclose(result.tables["profit"].sum(axis=1), bars["profit"], atol=1e-7)
    assert result.trades["cost"].sum() == pytest.approx(bars[["cost_trading", "cost_spread"]].sum().sum())
    np.testing.assert_allclose(result.tables["currency_returns"].sum(axis=1), net, atol=1e-13)
    np.testing.assert_allclose(result.tables["bridge_returns"]["net"], net, atol=1e-13)
    assert result.tables["margin"]["margin"].iloc[-1] > 0


def test_limits_for_the_stocks_leave_the_hedges_alone():
    limits = {"net": (1, 1), "long_only": True, "gross": 1, "position": 0.2}
    limited = run(limits=limits)
    np.testing.assert_allclose(limited.equity, run().equity, rtol=1e-9)
    assert limited.weights.iloc[1][STOCKS].sum() == pytest.approx(1, abs=2e-3)
    assert limited.weights["F1"].iloc[5:].max() < -0.7
    assert not limited.requested["F1"].any()
    assert "long_only" not in set(limited.tables["drift"]["limit"])


def test_a_hedge_is_sized_on_what_the_limits_left():
    whole, half = (run(limits={"gross": gross}).weights.iloc[5] for gross in (1, 0.5))
    for name in "F1", "EUR forward", "JPY forward":
        assert half[name] == pytest.approx(whole[name] / 2, rel=0.08)


def test_a_stop_takes_the_hedges_off_with_the_stocks():
    class Stopped(Stocks):
        def watch(self, view):
            return np.zeros(len(view.assets)) if view.bar == START + 10 else None

    weights = run(strategy=Stopped(), rebalance=1000).weights
    assert weights.iloc[10][["F1", "EUR forward", "JPY forward"]].max() < -0.1
    assert not weights.iloc[13:].any(axis=None)


def test_a_factor_takes_out_a_planted_beta_and_leaves_the_alpha():
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2020-01-01", periods=200)
    factor = pd.DataFrame({"MKT": random.normal(0, 0.01, 200)}, dates)
    returns = pd.DataFrame(1e-4 + factor.to_numpy() * [0.5, 1.0, 2.1], dates, STOCKS[:3])
    market = bf.Market.from_returns(returns, factors=factor)
    result = run(market, hedge=bf.Hedge(beta="MKT"), costs=None, rebalance="daily")
    np.testing.assert_allclose(result.measured["return"], 1e-4, atol=1e-12)
    np.testing.assert_allclose(result.weights["MKT"].iloc[1:], -1.2)


def test_tokyo_is_hedged_in_full_with_a_series_that_closes_in_new_york():
    index = staggered_market(bars=700, each=3, own=0.0).frame("return")[["US0"]].set_axis(["MKT"], axis=1)
    market = staggered_market(bars=700, each=3, own=0.0, factors=index)
    weights = pd.DataFrame({"JP0": [1.0]}, market.dates[[600]])
    hedged = bf.replay(weights, market, start=market.dates[600], hedge={"beta": "MKT"}).weights.iloc[-1]
    # Same-day returns have only 9 of their 24 hours in common.
    assert hedged["MKT"] / hedged["JP0"] == pytest.approx(-1, abs=0.15)


def test_a_hedge_pays_what_a_strategy_would_for_the_same_fill():
    market = world()[1]
    market = market.replace(panels=market.panels | {"traded_value": np.full(market.returns.shape, 1e7)})
    own = {"F1": 1, "*": 0}
    costs = COSTS | {"impact": own, "sales_tax_bps": own, "minimum_commission": {"F1": 5000, "*": 0}}
    sold = run(market, costs=costs).trades.query("asset == 'F1'").iloc[0]
    weights = pd.DataFrame({"F1": [sold["amount"] / 1e6]}, [sold["date"]])
    same = bf.replay(weights, market, costs=costs, start=sold["date"], delay=0).trades.iloc[0]
    kinds = ["shares", "commission", "spread", "tax", "impact"]
    assert sold[kinds].all()
    np.testing.assert_allclose(sold[kinds].astype(float), same[kinds].astype(float), rtol=1e-12)


def test_free_hedges_are_named():
    cautions = {each.title: each.text for each in run(costs={"trade_bps": 7}).cautions}
    assert "F1, EUR forward and JPY forward" in cautions["Traded free"].replace(", JPY", " and JPY")
    assert "Traded free" not in {each.title for each in run().cautions}


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"hedge": {"currencies": 1}}, r"short rate of JPY on 2019-03-26.*hedge.rates: \{JPY: 0.02\}"),
        ({"hedge": {"beta": "S0"}}, "neither a future nor a series under `factors`"),
        ({"hedge": {"currencies": {"CHF": 1}}}, "'CHF' is no asset's"),
        ({"hedge": {"currencies": 100}}, "share from 0 to 1"),
        ({"hedge": {"currencies": 1, "rates": {"JPY": 2}}}, "0.02 for 2%"),
        ({"hedge": {}}, "hedges nothing"),
        ({"start": "2018-12-20"}, "needs more data on F1.*Set start to 2019-03"),
        ({"limits": {"margin": 0.5}}, "limits.margin would cut the hedge"),
    ],
)
def test_what_cannot_be_hedged_is_refused(terms, message):
    with pytest.raises(InputError, match=message):
        run(**terms)


def test_faults_in_the_data_are_refused():
    tables, market = world()
    with pytest.raises(InputError, match="short rate of USD"):
        run(market.replace(series=market.series[["EUR"]]))
    with pytest.raises(InputError, match="Set `unit: percent`"):
        run(market.replace(series=market.series * 100))
    with pytest.raises(InputError, match="Set `unit: percent`"):
        run(market.replace(series=market.series.assign(USD=0.125, EUR=0.05)))
    ended = replace(tables, contracts=tables.contracts.query("asset == 'F0' or date < '2019-05-01'"))
    with pytest.raises(InputError, match="F1 has no price in the two weeks to 2019-05-1"):
        run(ended.market(calendar="24/5", series=market.series))


@pytest.mark.parametrize(("rate", "is_ruined"), [(0.4, False), (1.0, True)])
def test_a_hedges_profit_counts_toward_ruin(rate, is_ruined):
    """Twice the equity is in a stock that loses 60% in dollars: by its currency, or by itself."""
    dates = pd.bdate_range("2021-03-01", periods=5)
    prices = pd.DataFrame({"A": [100, 100, 100, 40 / rate, 40 / rate]}, dates)
    fx = pd.DataFrame({"EURUSD": [1, 1, 1, rate, rate]}, dates)
    terms = pd.DataFrame({"currency": "EUR"}, ["A"])
    market = bf.Market.from_prices(prices, instruments=terms, currency="USD", fx=fx)
    hedge = {"currencies": 1, "rates": {"USD": 0.0, "EUR": 0.0}}
    result = bf.replay(pd.DataFrame({"A": 2.0}, dates[:1]), market, capital=100, hedge=hedge)
    assert result.about["ruined"] == is_ruined
    assert result.equity.iloc[-1] == pytest.approx(-20 if is_ruined else 100)


def test_short_rates_are_refused_without_forwards():
    with pytest.raises(bf.InputError, match=r"Set hedge\.currencies"):
        bf.Hedge(beta="ES", rates={"EUR": 0.02})
