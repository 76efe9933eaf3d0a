"""Small markets and strategies that many tests share."""

import numpy as np
import pandas as pd

import btfactor as bf


def table(start="2020-01-06", freq="B", **columns):
    """Dates x assets from one list per asset."""
    length = len(next(iter(columns.values())))
    return pd.DataFrame(columns, pd.date_range(start, periods=length, freq=freq), dtype=float)


def random_prices(seed, bars=120, assets=6, start="2020-01-01"):
    steps = np.random.default_rng(seed).normal(0.0003, 0.02, (bars, assets))
    names = [f"A{number}" for number in range(assets)]
    return pd.DataFrame(50 * np.exp(steps.cumsum(axis=0)), pd.bdate_range(start, periods=bars), names)


def random_weights(seed, prices, every=1, gross=1.0):
    rows = prices.iloc[::every]
    weights = pd.DataFrame(np.random.default_rng(seed).normal(size=rows.shape), rows.index, rows.columns)
    return gross * weights.div(weights.abs().sum(axis=1), axis=0)


def rough_tables(seed, bars=160, assets=8):
    """Prices and `Market` options with late listings, halts, zero volume, leavers and delistings."""
    random, prices = np.random.default_rng(seed), random_prices(seed, bars, assets)
    dates, names = prices.index, prices.columns
    prices.iloc[: random.integers(1, 60), 1] = np.nan
    prices.iloc[random.integers(20, 80) :, 2] = np.nan
    prices.iloc[:, 1:] = prices.iloc[:, 1:].mask(random.random((bars, assets - 1)) < 0.08)
    volume = pd.DataFrame(random.choice([0, 1e6, np.nan], prices.shape, p=[0.05, 0.9, 0.05]), dates, names)
    universe = pd.DataFrame({"asset": names, "start": dates[0], "end": pd.NaT})
    universe.loc[3, "end"], universe.loc[4, "start"] = dates[random.integers(10, bars, 2)]
    delistings = pd.DataFrame(
        {"asset": [names[5]], "date": [dates[random.integers(30, bars)]], "return": -0.4}
    )
    rates = pd.Series(random.uniform(0, 2e-4, bars), dates)
    return prices, {
        "fields": {"volume": volume},
        "universe": universe,
        "delistings": delistings,
        "risk_free": rates,
    }


def rough_market(seed, **sizes):
    prices, options = rough_tables(seed, **sizes)
    return bf.Market.from_prices(prices, **options)


class Trend(bf.Strategy):
    lookback: int = 5

    def decide(self, view):
        index = view.window("index", self.lookback + 1)
        return bf.long_short(index[-1] / index[0], 0.3, where=view.universe)


def watch(market, look, answer=None, **terms):
    """`look(view)` at each decision, by date."""
    seen = {}

    class Watcher(bf.Strategy):
        def decide(self, view):
            seen[view.date] = look(view)
            return answer

    bf.backtest(Watcher(), market, **terms)
    return seen
