"""What frictions and limits need to know about each name, from the data up to each close.

A gap takes the name's last value. A name without any takes that of a costly member on that bar, so that
missing data never makes a trade free.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd

from btfactor.data.market import Market
from btfactor.data.panels import refuse
from btfactor.errors import InputError, did_you_mean

# The share of members that are cheaper to trade than a name about which nothing is known.
COSTLY = 0.9
# Per year, on the first bars of the data, when no name has enough returns yet.
ASSUMED_VOLATILITY = 0.5


class Estimate(NamedTuple):
    """Bars x assets `values`, which are 0 before bar `ready`, and a mask of those that stand in for a gap."""

    values: np.ndarray
    guessed: np.ndarray
    ready: int


@numba.njit(cache=True)
def _carry_forward(values: np.ndarray) -> None:
    for t in range(1, len(values)):
        for i in range(values.shape[1]):
            values[t, i] = values[t - 1, i] if np.isnan(values[t, i]) else values[t, i]


def _carried(values: np.ndarray) -> np.ndarray:
    carried = np.array(values, float, order="C")
    _carry_forward(carried)
    return carried


@numba.njit(cache=True)
def _sum_windows(values: np.ndarray, window: int) -> None:
    """In place. Differences of a running sum are exactly 0 over a window of zeros."""
    for t in range(1, len(values)):
        for i in range(values.shape[1]):
            values[t, i] += values[t - 1, i]
    for t in range(len(values) - 1, window - 1, -1):
        for i in range(values.shape[1]):
            values[t, i] -= values[t - window, i]


def _trailing_sum(values: np.ndarray, window: int) -> np.ndarray:
    sums = np.array(values, float, order="C")
    _sum_windows(sums, window)
    return sums


def _trailing_mean(values: np.ndarray, window: int, fewest: int) -> np.ndarray:
    """Over the known values of the last `window` bars; NaN with fewer than `fewest`."""
    known = ~np.isnan(values)
    counts = _trailing_sum(known, window)
    return _trailing_sum(np.where(known, values, 0.0), window) / np.where(counts >= fewest, counts, np.nan)


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)


def has_volume(market: Market) -> bool:
    """Whether the value traded on each bar can be known."""
    return "traded_value" in market.panels or ("volume" in market.panels and has_prices(market))


def has_prices(market: Market) -> bool:
    return "close" in market.panels or market.first_prices is not None


@dataclass(eq=False)
class Estimates:
    """Each is worked out when first read, and shared by the reruns of a ledger."""

    market: Market
    benchmark: Callable[[Market], np.ndarray] | None = None
    """Gives the benchmark's return on every bar. The engine builds some benchmarks, with a ledger."""
    _loadings: dict[str | None, Estimate] = field(default_factory=dict)

    def _field(self, name: str, setting: str) -> np.ndarray:
        if name not in self.market.fields:
            raise InputError(
                f"{setting} needs the field '{name}', and the data has none. Add a column of that name, or a "
                "file under `fields`."
            )
        values = self.market.field(name)
        if values.dtype == object:
            raise InputError(f"{setting} needs numbers, and the '{name}' field holds text. Convert it.")
        return np.where(np.isfinite(values), values, np.nan).astype(float, copy=False)

    def _completed(self, values: np.ndarray, quantile: float) -> Estimate:
        """Fill each gap with the name's last value, or else with a quantile of the members' on that bar."""
        filled = _carried(values)
        ranked = np.where(self.market.member, filled, np.nan)
        ranked.sort(axis=1)
        counts = (~np.isnan(ranked)).sum(axis=1)
        ranks = (np.ceil if quantile > 0.5 else np.floor)(quantile * np.maximum(counts - 1, 0)).astype(int)
        typical = _carried(ranked[np.arange(len(ranked)), ranks, None])
        np.copyto(filled, np.nan_to_num(typical), where=np.isnan(filled))
        return Estimate(filled, np.isnan(values), int(np.isnan(typical).sum()))

    @property
    def window(self) -> int:
        """Bars behind traded value and volatility: three months of daily or weekly bars, or 12 months."""
        return max(self.market.clock.bars_per_year // 4, 12)

    @cached_property
    def closes(self) -> np.ndarray:
        """Prices per share: the `close` field, or else those that the market was made from."""
        market = self.market
        if not has_prices(market):
            raise InputError(
                "Shares, lots and fills at the open need prices, and the data has only returns. Add a "
                "'close' field of unadjusted prices."
            )
        if "close" in market.panels:
            return _positive(self._field("close", "Counting shares"))
        return _positive(market.first_prices * market.field("index"))

    @cached_property
    def prices(self) -> Estimate:
        return self._completed(self.closes, 0.5)

    @cached_property
    def session_returns(self) -> np.ndarray:
        """From open to close. It is 0, so that a fill is at the close, where either price is missing."""
        market = self.market
        ratios = pd.DataFrame(self.closes / _positive(self._field("open", "fill: open")))
        usual = ratios.median().where(ratios.count() >= 60).to_numpy()
        if (apart := np.abs(np.log(usual)) > 0.5 / np.sqrt(market.clock.bars_per_year)).any():
            raise InputError(
                f"fill: open finds that {market.assets[apart.argmax()]} usually closes at "
                f"{usual[apart.argmax()]:.2f} times its open, so only one of the two is adjusted. Give "
                "'open' and 'close' fields on the same basis."
            )
        moves = np.where(market.quoted & ~market.self_financing, np.nan_to_num(ratios.to_numpy() - 1), 0.0)
        # A delisting is settled before the bar's fills, so that no sale at the open escapes it.
        moves[market.exits.bars, market.exits.assets] = 0.0
        return np.ascontiguousarray(moves)

    @cached_property
    def half_spreads(self) -> Estimate:
        """A quote of zero or less is locked or crossed, and counts as missing."""
        market, values = self.market, self._field("half_spread", "costs.quoted_spreads")
        if (values > 1).any():
            remedy = "Give a fraction of the price: 0.0005 for 5 bps."
            refuse(values > 1, market.frame("half_spread"), "costs.quoted_spreads", "half spread", remedy)
        return self._completed(_positive(values), COSTLY)

    @cached_property
    def borrow_bps_per_year(self) -> Estimate:
        values = self._field("borrow_bps_per_year", "costs.quoted_borrow")
        return self._completed(np.where(values >= 0, values, np.nan), COSTLY)

    @cached_property
    def shortable(self) -> np.ndarray:
        """The last word on each name; False before the first."""
        return _carried(self._field("shortable", "limits.shortable_only")) > 0

    @cached_property
    def traded_values(self) -> np.ndarray:
        """In currency on each bar, NaN where it is unknown."""
        panels, setting = self.market.panels, "costs.impact or limits.participation"
        values = np.full(self.market.returns.shape, np.nan)
        if "traded_value" in panels or not has_volume(self.market):
            values = self._field("traded_value", setting)
        if "volume" in panels and has_prices(self.market):
            values = np.where(np.isnan(values), self._field("volume", setting) * self.closes, values)
        return np.where(values >= 0, values, np.nan)

    @cached_property
    def average_traded_values(self) -> Estimate:
        return self._completed(_positive(_trailing_mean(self.traded_values, self.window, 1)), 1 - COSTLY)

    @cached_property
    def volatilities(self) -> Estimate:
        """The root mean square of returns, per bar. A price that never moved counts as missing."""
        squares = _positive(_trailing_mean(self.market.returns**2, self.window, self.window // 3))
        values, guessed, ready = self._completed(np.sqrt(squares), COSTLY)
        values[:ready] = ASSUMED_VOLATILITY / np.sqrt(self.market.clock.bars_per_year)
        return Estimate(values, guessed, 0)

    @cached_property
    def impacts(self) -> Estimate:
        """Volatility over the root of traded value, which is the same for bars of any length."""
        traded, volatilities = self.average_traded_values, self.volatilities
        values = volatilities.values / np.sqrt(np.where(traded.values > 0, traded.values, np.inf))
        return Estimate(values, traded.guessed | volatilities.guessed, traded.ready)

    @cached_property
    def history(self) -> np.ndarray:
        """Returns, with the members' average where one is missing, so that a new name is not riskless."""
        returns = self.market.returns
        known = self.market.member & ~np.isnan(returns)
        # A running sum gives the same bits however many later entrants follow.
        average = np.cumsum(np.where(known, returns, 0.0), axis=1)[:, -1] / np.maximum(known.sum(axis=1), 1)
        return np.where(np.isnan(returns), average[:, None], returns)

    def _betas(self, factor: np.ndarray) -> Estimate:
        """Each name's slope on one series, over a year of daily or weekly bars, or 36 months."""
        window = max(self.market.clock.bars_per_year, 36)
        known = ~np.isnan(self.market.returns + factor[:, None])
        x, y = np.where(known, factor[:, None], 0.0), np.where(known, self.market.returns, 0.0)
        count, sum_x, sum_y, sum_xx, sum_xy = (
            _trailing_sum(values, window) for values in (known, x, y, x * x, x * y)
        )
        variation = np.where(count >= window // 4, _positive(count * sum_xx - sum_x * sum_x), np.nan)
        return self._completed((count * sum_xy - sum_x * sum_y) / variation, 0.5)

    def loadings(self, name: str | None) -> Estimate:
        """Betas to a series under `factors`, or to the benchmark for None; or else the values of a field."""
        if name in self._loadings:
            return self._loadings[name]
        market = self.market
        hedges = market.assets[market.is_factor]
        if name is None:
            if market.benchmark is None or self.benchmark is None:
                raise InputError("limits.beta needs a benchmark. Give the data one; equal_weight will do.")
            estimate = self._betas(self.benchmark(market))
        elif name in hedges:
            estimate = self._betas(market.returns[:, market.assets.get_loc(name)])
        elif name in market.fields:
            estimate = self._completed(self._field(name, f"limits.factors.{name}"), 0.5)
            estimate.values[:, market.is_factor] = 0.0
        else:
            raise InputError(
                f"limits.factors names '{name}', which is neither a series under `factors` nor a field of "
                f"the data. {did_you_mean(name, [*hedges, *market.fields])}"
            )
        return self._loadings.setdefault(name, estimate)
