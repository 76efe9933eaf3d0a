"""What formulas read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.api.feed import Fields
from btfactor.data.benchmark import series_values
from btfactor.data.clock import MONTH, Clock, days, month_ends
from btfactor.data.market import Market
from btfactor.data.panels import first_bars
from btfactor.features.formulas.graph import BAR, Graph, Value, ancestors
from btfactor.features.formulas.kernels.panels import adjust_forward

ADJUSTMENT = "<adjustment>"
"""The input that turns a raw price into one adjusted forward. It is NaN where an asset is halted."""
POINT_VALUE = "<point value>"
"""The input that turns a quoted price into the value of one share or contract in the account's currency."""
TRADED = "<traded>"
"""The input that is 1 on a bar with trading, and otherwise 0."""
AGE = "<age>"
"""The input that counts an asset's bars from 1 at its first quote."""
SERIES = "<series>"
"""Before the name of a market-wide series, which may also be the name of a field."""

Reader = Callable[[np.ndarray], np.ndarray]


class Grouping(NamedTuple):
    labels: pd.Index
    codes: np.ndarray
    """Places in `labels`, or -1: per asset, or bars x assets."""


@dataclass(frozen=True, eq=False)
class PanelSource:
    """Named inputs on one grid of bars x assets."""

    shape: tuple[int, int]
    fields: Mapping[str, np.ndarray | Reader]
    """Each is bars x assets, or a function from bars to those rows. `return` is the total return.
    With it prices and volumes are raw, and without it they are taken as they are."""
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Labels: per asset, or bars x assets."""
    series: Mapping[str, np.ndarray | Reader] = field(default_factory=dict)
    """One value a bar for the whole market."""
    quoted: np.ndarray | None = None
    """Bars x assets. By default every asset is quoted from the first bar."""
    tradable: np.ndarray | None = None
    """Bars x assets. Elsewhere a price is stale, and so missing."""
    missed: np.ndarray | None = None
    """Bars x assets: the first bar or two without trading, over which the close stands still instead."""
    clock: Clock | None = None
    truncated: bool = False
    """Whether later assets were cut away, so that a group which none has may yet be a real one."""
    restated: frozenset[str] = frozenset()
    """As in a Market. These fields start from a common base, and their true levels are unknown."""
    local_returns: np.ndarray | None = None
    """Bars x assets, in the prices' own currencies, if `return` is in another."""
    point_values: np.ndarray | None = None
    """Per asset, or bars x assets. None if all are 1."""
    _groupings: dict[str, Grouping] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, fields: Fields) -> PanelSource:
        """A market's fields, fundamentals, groups and series, with the signals and features."""
        market = fields.market
        shape = len(market.dates), len(market.assets)

        def rows(name: str, bars: np.ndarray) -> np.ndarray:
            # Signals and features stop at the run's end, and have no columns for later entrants.
            last = len(fields.signals.get(name, market.dates)) - 1
            values = fields.rows(name, np.minimum(bars, last), shape[1])
            if not (lacking := shape[1] - values.shape[1]):
                return values
            return np.hstack([values, np.full((len(bars), lacking), np.nan, np.float32)])

        numbers: dict[str, np.ndarray | Reader] = {}
        groups = {} if market.groups is None else {str(k): v.to_numpy() for k, v in market.groups.items()}
        for name in fields.names:
            panel = fields.signals.get(name, market.panels.get(name))
            if panel is not None and panel.dtype == object:
                groups[name] = panel if panel.shape == shape else rows(name, np.arange(shape[0]))
            elif name not in fields.features or fields.features[name].values.ndim == 2:
                numbers[name] = partial(rows, name)
        # Without returns, raw prices would pass for adjusted ones.
        numbers["return"] = market.bridged("return")
        if "close" in numbers and "close" in market.panels:
            numbers["close"] = market.bridged("close")
        masks = market.quoted, market.tradable, market.missed
        names = list(market.series) if market.benchmark is None else [*market.series, "benchmark"]
        series = {name: partial(_series, market, name) for name in names}
        source = cls(shape, numbers, groups, series, *masks, market.clock, market.truncated, market.restated)
        points = market.point_values()
        return replace(
            source,
            local_returns=market.bridged("local_return") if market.is_foreign.any() else None,
            point_values=None if (points == 1).all() else points,
        )

    def read(self, name: str, bars: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """An input on increasing `bars` and `columns`, in a shape that broadcasts to bars x columns."""
        if name == BAR:
            return bars[:, None]
        if name == AGE:
            age = bars[:, None] - self._first_bars[columns] + 1
            return np.where(age > 0, age, np.nan)
        if name == TRADED:
            return np.ones(1) if self.tradable is None else _cells(self.tradable, bars, columns)
        if name == POINT_VALUE:
            assert self.point_values is not None
            return _cells(np.broadcast_to(self.point_values, self.shape), bars, columns)
        if name.startswith(SERIES):
            series = self.series[name.removeprefix(SERIES)]
            return (series(bars) if callable(series) else np.asarray(series)[bars])[:, None]
        if name != ADJUSTMENT and name not in self.fields:
            codes = self.grouping(name).codes
            codes = codes[columns] if codes.ndim == 1 else _cells(codes, bars, columns)
            return np.where(codes >= 0, codes, np.nan)
        values = self._adjustment if name == ADJUSTMENT else self.fields[name]
        return values(bars).take(columns, axis=1) if callable(values) else _cells(values, bars, columns)

    def fields_behind(self, graph: Graph, values: Iterable[Value]) -> tuple[str, ...]:
        """The fields, groupings and series that `values` read. They may also read the masks and the clock."""
        read = {graph.terms[node].operation for node in ancestors(graph.terms, values)}
        if ADJUSTMENT in read:
            read |= {"return", "close"}
        series = [name for name in self.series if SERIES + name in read]
        return (*(name for name in (*self.fields, *self.groups) if name in read), *series)

    def grouping(self, name: str) -> Grouping:
        if name not in self._groupings:
            codes, labels = pd.factorize(np.ravel(self.groups[name]))
            self._groupings[name] = Grouping(pd.Index(labels), codes.reshape(np.shape(self.groups[name])))
        return self._groupings[name]

    @cached_property
    def _first_bars(self) -> np.ndarray:
        return np.zeros(self.shape[1], int) if self.quoted is None else first_bars(self.quoted)

    @cached_property
    def _adjustment(self) -> np.ndarray:
        traded = np.ones(self.shape, bool) if self.tradable is None else self.tradable
        if self.missed is not None:
            traded = traded | self.missed
        if not {"return", "close"} <= self.fields.keys():
            return np.where(traded, np.float32(1), np.float32(np.nan))
        factors = np.empty(self.shape)
        returns = (
            self._whole("return") if self.local_returns is None else _read_only(self.local_returns, float)
        )
        adjust_forward(returns, self._whole("close"), _read_only(traded, bool), factors)
        return factors

    def _whole(self, name: str) -> np.ndarray:
        values = self.fields[name]
        return _read_only(values(np.arange(self.shape[0])) if callable(values) else values, float)


def bars_months_ago(clock: Clock, bars: np.ndarray | int, months: np.ndarray | int) -> np.ndarray:
    """The last bar up to the same day `months` before each of `bars`, or -1. Month ends go to month ends."""
    dates = days(clock.dates)
    this_month = dates[bars].astype("datetime64[M]")
    then = this_month - months * MONTH
    same_day = np.minimum(month_ends(then), days(then) + (dates[bars] - days(this_month)))
    targets = np.where(clock.period_ends("monthly")[bars], month_ends(then), same_day)
    return np.minimum(np.searchsorted(dates, targets, side="right") - 1, bars)


def _series(market: Market, name: str, bars: np.ndarray) -> np.ndarray:
    return series_values(market, name)[bars]


def _read_only(values: np.ndarray, kind: type) -> np.ndarray:
    """One layout, so that the kernel is compiled once."""
    view: np.ndarray = np.ascontiguousarray(values, kind).view()
    view.flags.writeable = False
    return view


def _cells(values: np.ndarray, bars: np.ndarray, columns: np.ndarray) -> np.ndarray:
    unbroken = bars[-1] - bars[0] == len(bars) - 1
    return (values[bars[0] : bars[-1] + 1] if unbroken else values[bars]).take(columns, axis=1)
