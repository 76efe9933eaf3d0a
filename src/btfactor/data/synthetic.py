"""Seeded artificial markets. With every effect at 0, no excess return can be predicted."""

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from btfactor.data.clock import BARS_PER_YEAR, Frequency
from btfactor.data.market import Market
from btfactor.data.panels import refuse_oversized
from btfactor.errors import InputError

_LAST_DATE = pd.Timestamp("2024-12-31")
_ALIASES = {"daily": "B", "weekly": "W-FRI", "monthly": "ME"}
_FACTOR_VOLATILITY = {"Mkt-RF": 0.16, "SMB": 0.08, "HML": 0.08, "RMW": 0.05, "CMA": 0.05}
_CLASS_VOLATILITY = {"Equities": 0.18, "Bonds": 0.06, "Currencies": 0.1, "Commodities": 0.28}
_RISK_FREE = 0.02
_NOTE = "The data is synthetic. Its planted effects say nothing about real markets."


def _dates(years: int, frequency: Frequency, assets: int) -> pd.DatetimeIndex:
    if not 1 <= years <= 200 or assets < 2:
        raise InputError(f"synthetic: {assets} assets over {years} years. Ask for 2 or more over 1 to 200.")
    if frequency not in _ALIASES:
        raise InputError(f"synthetic: frequency is {frequency!r}. Give daily, weekly or monthly.")
    refuse_oversized(years * BARS_PER_YEAR[frequency], assets, "synthetic")
    step = to_offset(_ALIASES[frequency])
    # pandas 3.0 gives one date too few if the end is not itself a step.
    return pd.date_range(end=step.rollback(_LAST_DATE), periods=years * BARS_PER_YEAR[frequency], freq=step)


def _persistent(shocks: np.ndarray, half_life_bars: float) -> np.ndarray:
    """A unit-variance AR(1) of standard `shocks`, whose row t uses shocks before t only."""
    decay = 0.5 ** (1 / half_life_bars)
    state = np.zeros(shocks.shape)
    for t in range(1, len(shocks)):
        state[t] = decay * state[t - 1] + np.sqrt(1 - decay**2) * shocks[t - 1]
    return state


def _spells(random: np.random.Generator, shape: tuple[int, int], chance: float, bars: int) -> np.ndarray:
    """A mask of spells that begin with `chance` on each bar and last `bars`."""
    begun = np.cumsum(random.random(shape) < chance, axis=0)
    return begun > np.vstack([np.zeros((bars, shape[1])), begun])[: shape[0]]


def synthetic_market(
    assets: int = 200,
    years: int = 10,
    frequency: Frequency = "daily",
    seed: int = 0,
    momentum: float = 1.0,
    reversal: float = 1.0,
    premium: float = 0.05,
    gaps: bool = True,
    factors: bool = False,
) -> Market:
    """Stocks driven by five factors, with volumes, sectors and an equal-weight benchmark.

    assets, years, frequency, seed: its size and its bars, which end with 2024. One seed gives one market.
    momentum: scales a drift of each stock that lasts about a year. At 1, its deviation is 10% a year.
    reversal: scales a pull against a stock's own recent shocks. At 1, it is 2% of a shock.
    premium: the market's decimal excess return a year.
    gaps: add listings, halts, delistings and membership changes, all independent of returns.
    factors: make the five factors holdable.
    """
    dates = _dates(years, frequency, assets)
    year = BARS_PER_YEAR[frequency]
    names = pd.Index([f"S{number:04d}" for number in range(assets)])
    shape = (len(dates), assets)
    random = np.random.default_rng(seed)

    common = random.standard_normal((len(dates), 5)) * list(_FACTOR_VOLATILITY.values()) / np.sqrt(year)
    common[:, 0] += premium / year
    loadings = random.normal([1, 0, 0, 0, 0], [0.25, 0.5, 0.5, 0.5, 0.5], (assets, 5))
    shocks = random.standard_normal(shape)
    own = shocks - 0.02 * reversal * _persistent(shocks, max(year / 84, 0.3))
    drift = 0.10 * momentum / year * _persistent(random.standard_normal(shape), year)
    excess = common @ loadings.T + own * random.uniform(0.18, 0.40, assets) / np.sqrt(year) + drift
    returns = np.maximum((1 + _RISK_FREE) ** (1 / year) - 1 + excess, -0.95)
    prices = random.lognormal(3.5, 0.6, assets) * np.cumprod(1 + returns, axis=0)
    shares = random.lognormal(18.5, 0.8, assets)
    volume = np.round(shares * random.lognormal(0, 0.4, shape) * 1.5 / year)

    universe = delistings = None
    if gaps:
        bars = np.arange(len(dates))[:, None]
        first = np.where(random.random(assets) < 0.2, random.integers(0, len(dates), assets), 0)
        last = first + random.geometric(0.025 / year, assets)
        halted = _spells(random, shape, 0.1 / year, max(year // 50, 1))
        prices[(bars < first) | (bars >= last) | halted] = np.nan
        volume[random.random(shape) < 0.002] = 0
        universe = pd.DataFrame(~_spells(random, shape, 0.04 / year, 2 * year), dates, names)
        # Takeovers offset failures, so leaving the market is no effect in itself. Some go unannounced.
        declared = (last < len(dates)) & (random.random(assets) < 0.8)
        outcome = random.choice([-0.3, 0.3], assets)
        delistings = pd.DataFrame(
            {"asset": names[declared], "date": dates[last[declared]], "return": outcome[declared]}
        )

    fields = {
        "close": prices,
        "volume": volume,
        "traded_value": volume * prices,
        "market_cap": shares * prices,
    }
    return Market.from_prices(
        pd.DataFrame(prices, dates, names),
        universe=universe,
        delistings=delistings,
        benchmark="equal_weight",
        risk_free=_RISK_FREE,
        fields={
            name: pd.DataFrame(np.where(np.isnan(prices), np.nan, values), dates, names)
            for name, values in fields.items()
        },
        groups=pd.Series([f"Sector {letter}" for letter in random.choice(list("ABCDEFGH"), assets)], names),
        factors=pd.DataFrame(common, dates, list(_FACTOR_VOLATILITY)) if factors else None,
        bars_per_year=year,
        notes=[_NOTE],
    ).replace(synthetic=True, listed=None)


def synthetic_factors(factors: int = 30, years: int = 40, seed: int = 0, lead_lag: float = 0.3) -> Market:
    """Monthly self-financing factors `F000`, `F001`, ..., each with a volatility of 10% a year.

    factors, years, seed: how many, over how long up to the end of 2024. One seed gives one market.
    lead_lag: factor j follows last month's return of factor j + 1 and opposes that of factor j + 2. This is
        the correlation, from 0 to below 0.7, of a return with the part of it that those two predict.
    """
    if not 0 <= lead_lag < 0.7:
        raise InputError(f"synthetic: lead_lag is {lead_lag}. Choose a value from 0 to below 0.7.")
    dates = _dates(years, "monthly", factors)
    returns = np.random.default_rng(seed).standard_normal((len(dates), factors)) * np.sqrt(1 - lead_lag**2)
    for t in range(1, len(dates)):
        returns[t] += lead_lag * (np.roll(returns[t - 1], -1) - np.roll(returns[t - 1], -2)) / np.sqrt(2)
    table = pd.DataFrame(returns * 0.10 / np.sqrt(12), dates, [f"F{number:03d}" for number in range(factors)])
    return Market.from_returns(
        table, self_financing=True, benchmark="equal_weight", risk_free=_RISK_FREE, notes=[_NOTE]
    ).replace(synthetic=True)


def synthetic_futures(
    assets: int = 12, years: int = 10, seed: int = 0, momentum: float = 1.0, carry: float = 1.0
) -> Market:
    """Daily futures `F00`, `F01`, ... in four `asset_class`es, with quarterly contracts and their costs.

    assets, years, seed: how many, over how long up to the end of 2024. One seed gives one market.
    momentum: scales a drift of each future that lasts about a year. At 1, its deviation is a Sharpe ratio
        of 0.5.
    carry: the share of its `carry` that a future earns. The rest is lost in the price of the underlying.
    """
    dates = _dates(years, "daily", assets)
    year = BARS_PER_YEAR["daily"]
    names = pd.Index([f"F{number:02d}" for number in range(assets)], name="asset")
    shape = (len(dates), assets)
    random = np.random.default_rng(seed)

    classes = np.arange(assets) % len(_CLASS_VOLATILITY)
    volatility = np.array(list(_CLASS_VOLATILITY.values()))[classes]
    common = random.standard_normal((len(dates), len(_CLASS_VOLATILITY)))
    shocks = (common[:, classes] + random.standard_normal(shape)) / np.sqrt(2 * year)
    drift = 0.5 * momentum * _persistent(random.standard_normal(shape), year)
    slopes = 0.3 * _persistent(random.standard_normal(shape), year)
    returns = volatility * (shocks + (drift + carry * slopes) / year)

    # Each day quotes three quarters' contracts. All have the same return, but for the slope's change, which
    # turns the curve about the contract that is held overnight.
    quarters = dates.to_period("Q")
    held = quarters + 1
    rolled = np.diff(held.asi8, prepend=held.asi8[0]).astype(bool)[:, None]
    step = np.exp(-volatility * slopes / 4)
    prices = 100 * np.cumprod((1 + returns) * np.where(rolled, step, 1), axis=0)
    contracts = [
        pd.DataFrame(prices * step**ahead, dates.rename("date"), names)
        .set_index((held + ahead).asfreq("M").astype(str).rename("contract"), append=True)
        .stack()
        for ahead in (-1, 0, 1)
    ]
    rolls = contracts[1].index.to_frame(index=False).drop_duplicates(["asset", "contract"])
    instruments = {
        "multiplier": 1000,
        "asset_class": np.array(list(_CLASS_VOLATILITY))[classes],
        "commission_per_contract": 2.0,
        "half_spread_points": 0.01,
    }
    return Market.from_futures(
        pd.concat(contracts).rename("close").reset_index(),
        rolls,
        instruments=pd.DataFrame(instruments, names),
        risk_free=_RISK_FREE,
        bars_per_year=year,
        notes=[_NOTE],
    ).replace(synthetic=True)
