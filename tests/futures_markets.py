"""Seeded tables of futures, and a plain ledger in contracts, shares and currencies to check ours."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

import btfactor as bf

RATES = {"USD": 1.0, "EUR": 1.1, "JPY": 0.008}


def contract_tables(returns, random, holidays=0.0):
    """`contracts` and `rolls` for a dates x roots table of moves. Three months are quoted, on a sloping
    curve, and each root rolls on a day of its own in every month."""
    dates = returns.index
    months = dates.to_period("M")
    contracts = []
    rolls = []
    for root in returns:
        spot = random.uniform(20, 200) * np.cumprod(1 + returns[root].fillna(0.0).to_numpy())
        slope = random.uniform(-0.03, 0.03) + random.normal(0, 0.001, len(dates)).cumsum()
        is_open = returns[root].notna().to_numpy() & (random.random(len(dates)) >= holidays)
        is_open[0] = True
        for ahead in 1, 2, 3:
            names = months + ahead
            years = (names.to_timestamp() - dates).days.to_numpy() / 365
            table = {"date": dates, "asset": root, "contract": names.astype(str)}
            contracts.append(pd.DataFrame(table | {"close": spot * np.exp(12 * slope * years)})[is_open])
        held = months + 1 + (dates.day >= random.integers(3, 20)).astype(int)
        table = pd.DataFrame({"date": dates, "asset": root, "contract": held.astype(str)})[is_open]
        rolls.append(table.drop_duplicates("contract"))
    return pd.concat(contracts, ignore_index=True), pd.concat(rolls, ignore_index=True)


@dataclass
class Tables:
    """Futures in three currencies, and perhaps stocks, as a user would have them."""

    contracts: pd.DataFrame
    rolls: pd.DataFrame
    instruments: pd.DataFrame
    fx: pd.DataFrame
    interest: pd.Series
    stocks: pd.DataFrame

    def market(self, **options):
        options = {
            "instruments": self.instruments,
            "currency": "USD",
            "fx": self.fx,
            "risk_free": self.interest,
        } | options
        if self.stocks.empty:
            return bf.Market.from_futures(self.contracts, self.rolls, **options)
        futures = {"contracts": self.contracts, "rolls": self.rolls}
        return bf.Market.from_prices(self.stocks, futures=futures, **options)


def draw_tables(seed, roots=4, stocks=0, bars=120, holidays=0.04):
    random = np.random.default_rng(seed)
    dates = pd.bdate_range("2018-12-03", periods=bars)
    names = [f"F{number}" for number in range(roots)]
    moves = pd.DataFrame(random.normal(0, 0.015, (bars, roots)), dates, names)
    contracts, rolls = contract_tables(moves, random, holidays)
    prices = 40 * np.cumprod(1 + random.normal(0, 0.02, (bars, stocks)), axis=0)
    prices = pd.DataFrame(prices, dates, [f"S{number}" for number in range(stocks)])
    currencies = np.resize(list(RATES), roots + stocks)
    sizes = 1 / np.array([RATES[code] for code in currencies[:roots]])
    terms = {
        "multiplier": (sizes * random.uniform(50, 200, roots)).round(),
        "commission_per_contract": sizes * random.uniform(1, 3, roots),
        "half_spread_points": random.uniform(0.01, 0.05, roots),
        "margin": sizes * random.uniform(500, 2000, roots),
    }
    instruments = pd.DataFrame(terms, names).reindex([*names, *prices]).assign(currency=currencies)
    paths = np.exp(random.normal(0, 0.006, (bars, 2)).cumsum(axis=0))
    fx = pd.DataFrame(paths * [RATES["EUR"], RATES["JPY"]], dates, ["EURUSD", "JPYUSD"])
    interest = pd.Series(random.uniform(0, 2e-4, bars), dates)
    return Tables(contracts, rolls, instruments.rename_axis("asset"), fx, interest, prices)


class PlainLedger:
    """Counts each contract and share, day by day, from the user's tables. It shares no code with ours.

    Stocks pay `stock_bps`. Futures pay the commission and spread in their instruments, and `future_bps`.
    """

    def __init__(self, tables, capital, stock_bps=0.0, future_bps=0.0, whole=True):
        self.tables = tables
        self.terms = tables.instruments.to_dict("index")
        self.quotes = {
            (row.date, row.asset, row.contract): row.close for row in tables.contracts.itertuples()
        }
        self.quotes |= {(date, asset, ""): price for (date, asset), price in tables.stocks.stack().items()}
        self.named = {(row.date, row.asset): row.contract for row in tables.rolls.itertuples()}
        self.bps = {False: stock_bps, True: future_bps}
        self.whole = whole
        self.cash = capital
        self.current = dict.fromkeys(tables.stocks, "")
        self.held = defaultdict(float)
        self.last_price = {}
        self.waiting = {}
        self.trades = []

    def rate(self, date, asset):
        currency = self.terms[asset]["currency"]
        return 1.0 if currency == "USD" else self.tables.fx.at[date, f"{currency}USD"]

    def unit_value(self, date, asset, contract):
        multiplier = self.terms[asset]["multiplier"] if contract else 1.0
        return self.last_price[asset, contract] * multiplier * self.rate(date, asset)

    def equity(self, date):
        stocks = [(asset, count) for (asset, contract), count in self.held.items() if contract == ""]
        return self.cash + sum(count * self.unit_value(date, asset, "") for asset, count in stocks)

    def mark(self, date):
        for (asset, contract), count in self.held.items():
            if contract and count and (date, asset, contract) in self.quotes:
                points = self.quotes[date, asset, contract] - self.last_price[asset, contract]
                self.cash += count * points * self.terms[asset]["multiplier"] * self.rate(date, asset)
        self.last_price |= {key[1:]: price for key, price in self.quotes.items() if key[0] == date}

    def trade_to(self, date, asset, contract, count):
        traded = count - self.held[asset, contract]
        if not traded:
            return
        terms = self.terms[asset]
        amount = traded * self.unit_value(date, asset, contract)
        cost = abs(amount) * self.bps[bool(contract)] / 1e4
        if contract:
            each = terms["commission_per_contract"] + terms["half_spread_points"] * terms["multiplier"]
            cost += abs(traded) * each * self.rate(date, asset)
        self.cash -= cost if contract else cost + amount
        self.held[asset, contract] = count
        self.trades.append((date, asset, contract, traded, amount, cost))

    def run(self, targets, dates):
        """The equity at each of `dates`. `targets` are weights by the date on which they are due."""
        equities = {}
        for date in dates:
            self.cash *= 1 + self.tables.interest[date] if equities else 1
            prices = dict(self.last_price)
            self.mark(date)
            if date in targets.index:
                self.waiting = targets.loc[date].to_dict()
            for asset in self.terms:
                old = self.current.get(asset)
                new = self.current[asset] = self.named.get((date, asset), old)
                if (date, asset, new) not in self.quotes:
                    continue
                count = self.held[asset, old]
                if asset in self.waiting:
                    # At the close before. A new contract is taken to have moved since as the old one has.
                    before, equity = next(reversed(equities.items()))
                    move = self.last_price[asset, old] / prices[asset, old]
                    count = self.waiting.pop(asset) * equity * move / self.unit_value(before, asset, new)
                    count = round(count) if new and self.whole else count
                if new != old and old is not None:
                    self.trade_to(date, asset, old, 0)
                self.trade_to(date, asset, new, count)
            equities[date] = self.equity(date)
        return pd.Series(equities)
