"""Costs and limits as the kernel's arguments. Only what is set is worked out."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.market import Market
from btfactor.data.panels import labels, positive, row_blocks
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger import codes
from btfactor.ledger.estimates import Estimate, Estimates, Kept
from btfactor.ledger.frictions import LOT_ROUNDING, Frictions
from btfactor.ledger.kernel import Rates
from btfactor.ledger.projection import Exposures
from btfactor.ledger.risk import RiskLimits
from btfactor.ledger.rules import Costs, Limits, as_range
from btfactor.ledger.shaping import Bounds

MOST_GROUPS = 200
_UNUSED = np.empty((0, 0))


def _or_infinite(value: float | None) -> float:
    return math.inf if value is None else float(value)


def _group_ranges(market: Market, name: str, bounds: Any) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Each asset's group under one grouping, and each group's range. The unlabelled form a last group."""
    place, groupings = f"limits.groups.{name}", () if market.groups is None else market.groups.columns
    if market.groups is None or name not in groupings:
        raise InputError(f"{place}: the data's `groups` have no such column. {did_you_mean(name, groupings)}")
    numbers, found = pd.factorize(market.groups[name])
    names = list(labels(found))
    if len(names) > MOST_GROUPS:
        raise InputError(f"{place} has {len(names):,} groups. Use a grouping with {MOST_GROUPS} at most.")
    groups = [*names, None] if (numbers[~market.is_factor] < 0).any() else names
    own = dict.fromkeys(groups, bounds)
    if isinstance(bounds, Mapping):
        own = dict(zip(labels(list(bounds)), bounds.values(), strict=True))
    for label in own:
        if label not in groups and not market.truncated:
            raise InputError(f"{place}: no asset is in '{label}'. {did_you_mean(label, names)}")
    return numbers % len(groups), [as_range(own.get(label), place) for label in groups]


class Terms:
    """`rates`, then `bounds`, `risks` and `frictions`, each of which is None if the kernel can do without."""

    def __init__(self, estimates: Estimates, costs: Costs, limits: Limits, at_open: bool) -> None:
        self._estimates, self._market, self._at_open = estimates, estimates.market, at_open
        self._year = self._market.clock.bars_per_year
        self.ready, self.awaited = 0, ""
        """The first bar on which a fill has all that it needs, and the setting that waits longest."""
        self._guesses: list[tuple[int, np.ndarray]] = []
        self.rates = Rates(
            buy=costs.commission_bps[0] / 1e4,
            sell=costs.commission_bps[1] / 1e4,
            borrow=0.0 if costs.quoted_borrow else costs.borrow_bps_per_year / 1e4 / self._year,
            financing=costs.financing_bps_per_year / 1e4 / self._year,
        )
        self.returns = self._shared("returns", self._returns)
        """Each bar's move up to its fills."""
        self._prices = self._fill_prices() if limits.lot_size or costs.per_share else _UNUSED
        self.bounds = None if limits.unrounded() == Limits() else self._bounds(limits)
        self.risks = self._risks(limits)
        self.frictions = self._frictions(costs, limits)

    def _at_fill(self, values: np.ndarray) -> np.ndarray:
        """What is known when each bar's orders fill: at the open, that is the close before."""
        return np.concatenate([np.zeros_like(values[:1]), values[:-1]]) if self._at_open else values

    def _shared(self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """A panel is built once for a ledger and its reruns. `key` holds the settings that it depends on."""
        return self._estimates.kept((key, self._at_open), build)

    def _wait(self, ready: int, setting: str) -> None:
        if ready > self.ready:
            self.ready, self.awaited = ready, setting

    def _use(self, estimate: Estimate, setting: str) -> np.ndarray:
        self._wait(estimate.ready + self._at_open, setting)
        self._guesses.append((codes.ESTIMATED_COST, self._at_fill(estimate.guessed)))
        return self._shared(setting, lambda: self._at_fill(estimate.values))

    def _returns(self) -> np.ndarray:
        returns = self._market.returns
        return (1 + returns) / (1 + self._estimates.session_returns) - 1 if self._at_open else returns

    def _fill_prices(self) -> np.ndarray:
        prices, guessed, ready = self._estimates.prices
        unfunded = self._market.self_financing
        self._wait(ready, "Counting shares")
        self._guesses.append((codes.ESTIMATED_COST, guessed & ~unfunded))

        def build() -> np.ndarray:
            shares = np.where(unfunded, np.nan, prices) if unfunded.any() else prices
            return shares / (1 + self._estimates.session_returns) if self._at_open else shares

        return self._shared("prices", build)

    def _borrow_fees(self, costs: Costs) -> np.ndarray:
        fees, guessed, ready = self._estimates.borrow_bps_per_year
        funded, least = ~self._market.self_financing, costs.borrow_bps_per_year
        self._wait(ready, "costs.quoted_borrow")
        self._guesses.append((codes.ESTIMATED_FEE, guessed & funded))
        return self._shared(("fees", least), lambda: np.maximum(fees, least) * (funded / 1e4 / self._year))

    def _frictions(self, costs: Costs, limits: Limits) -> Frictions | None:
        estimates = self._estimates
        numbers = (
            float(limits.lot_size or 0),
            float(limits.minimum_trade or 0),
            float(costs.per_share),
            float(costs.minimum_commission),
            costs.sales_tax_bps / 1e4,
            costs.half_spread_bps / 1e4,
            float(costs.impact),
        )
        spreads = (
            self._use(estimates.half_spreads, "costs.quoted_spreads") if costs.quoted_spreads else _UNUSED
        )
        impacts = self._use(estimates.impacts, "costs.impact") if costs.impact else _UNUSED
        fees = self._borrow_fees(costs) if costs.quoted_borrow else _UNUSED
        # The kernel with risk limits is the slowest to compile, so it comes in one form only.
        if not (any(numbers) or self._guesses or self._at_open or self.risks):
            return None
        estimated = np.zeros(self._market.returns.shape if self._guesses else (0, 0), np.uint8)
        for code, guessed in self._guesses:
            estimated |= guessed * np.uint8(code)
        sessions = estimates.session_returns if self._at_open else _UNUSED
        panels = self._prices, spreads, impacts, fees, estimated, sessions
        return Frictions(*numbers, *map(np.ascontiguousarray, panels))

    def _largest_fills(self, limits: Limits) -> np.ndarray:
        average = self._use(self._estimates.average_traded_values, "limits.participation")

        def build() -> np.ndarray:
            largest = np.empty(average.shape)
            for rows in row_blocks(largest.shape):
                today = np.nan if self._at_open else self._estimates.traded_values(rows)
                largest[rows] = np.fmin(average[rows], today) * limits.participation
                if limits.lot_size:
                    lots = positive(self._prices[rows]) * limits.lot_size
                    np.copyto(
                        largest[rows], np.floor(largest[rows] / lots + LOT_ROUNDING) * lots, where=lots > 0
                    )
            # A hedge stands for a whole market, and has no volume of its own.
            largest[:, self._market.is_factor] = np.inf
            return largest

        return self._shared((limits.participation, limits.lot_size), build)

    def _shortable(self, limits: Limits) -> np.ndarray:
        market, banned = self._market, labels(list(limits.no_short))
        if len(unknown := banned.difference(market.assets)) and not market.truncated:
            name = unknown[0]
            raise InputError(f"limits.no_short: '{name}' is no asset. {did_you_mean(name, market.assets)}")
        allowed = np.ones(market.returns.shape, bool)
        if limits.shortable_only:
            allowed = self._at_fill(self._estimates.shortable) | market.self_financing
        return allowed & ~market.assets.isin(banned)

    def _exposure_limits(self, limits: Limits) -> Iterator[tuple[Any, Any, list[tuple[float, float]], int]]:
        """Per limit: each asset's row among its own and its loading, the rows' ranges, and its code."""
        bits = iter(codes.EXPOSURE_BITS)
        if limits.net is not None:
            yield 0, 1.0, [limits.net_range], codes.NET_BOUND
        for name, bounds in (limits.groups or {}).items():
            rows, ranges = _group_ranges(self._market, name, bounds)
            yield rows, ~self._market.is_factor, ranges, next(bits)
        for factor, bound in _factor_bounds(limits).items():
            yield 0, 0.0, [as_range(bound, f"limits.factors.{factor}")], next(bits)

    def _exposures(self, limits: Limits) -> Exposures:
        parts = list(self._exposure_limits(limits))
        shape = len(parts), len(self._market.assets)
        rows, loadings, ranges, bits = np.zeros(shape, np.uint32), np.zeros(shape), [], list[int]()
        for m, (own_rows, own_loadings, own_ranges, bit) in enumerate(parts):
            rows[m], loadings[m] = len(bits) + own_rows, own_loadings
            ranges += own_ranges
            bits += [bit] * len(own_ranges)
        lowest, highest = (np.array([pair[side] for pair in ranges], float) for side in (0, 1))
        return Exposures(rows, loadings, lowest, highest, np.array(bits, np.int64))

    def _risks(self, limits: Limits) -> RiskLimits | None:
        if limits.net is None and not limits.exposure_names and not limits.volatility_target:
            return None
        history, window, factors = _UNUSED, max(self._year // 4, 24), tuple(_factor_bounds(limits))
        if limits.volatility_target:
            self._wait(window // 3 + self._at_open, "limits.volatility_target")
            history = self._shared("history", lambda: self._at_fill(self._estimates.history()).T.copy())
        loadings, first_bars = self._shared(("loadings", factors), lambda: self._loadings(factors))
        for name, ready in zip(factors, first_bars, strict=True):
            self._wait(ready + self._at_open, "limits.beta" if name is None else f"limits.factors.{name}")
        return RiskLimits(
            exposures=self._exposures(limits),
            loadings=loadings,
            volatility=_or_infinite(limits.volatility_target) / math.sqrt(self._year),
            history=history,
            window=window,
        )

    def _loadings(self, factors: tuple[str | None, ...]) -> tuple[np.ndarray, list[int]]:
        """Factors x bars x assets, and the first bar of each."""
        loadings, first_bars = np.empty((len(factors), *self._market.returns.shape)), []
        for panel, name in zip(loadings, factors, strict=True):
            values, _, ready = self._estimates.loadings(name)
            panel[:] = self._at_fill(values)
            first_bars.append(ready)
        return loadings, first_bars

    def _bounds(self, limits: Limits) -> Bounds:
        shortable = self._shortable(limits) if limits.no_short or limits.shortable_only else _UNUSED
        largest_fills = self._largest_fills(limits) if limits.participation else _UNUSED
        return Bounds(
            gross=_or_infinite(limits.gross),
            position=_or_infinite(limits.position),
            turnover=_or_infinite(limits.turnover),
            long_only=bool(limits.long_only),
            shortable=np.ascontiguousarray(shortable, bool),
            largest_fills=np.ascontiguousarray(largest_fills),
        )


def _factor_bounds(limits: Limits) -> dict[str | None, Any]:
    """By factor, with None for the benchmark."""
    benchmark = [] if limits.beta is None else [(None, limits.beta)]
    return dict([*benchmark, *(limits.factors or {}).items()])
