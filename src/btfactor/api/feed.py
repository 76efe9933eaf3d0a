"""Releases a market's fields bar by bar, so that no array a strategy holds contains the future."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from btfactor.data.benchmark import series_values
from btfactor.data.health.caps import weighting_caps
from btfactor.data.market import Market
from btfactor.data.silences import bridged
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.coverage import require_current

LONGEST_WINDOW = 100_000


def blank(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """What stands for no data: NaN, or False in a mask."""
    return np.full(shape, False if dtype == np.bool_ else np.nan, dtype)


@dataclass(eq=False)
class Reads:
    """What was asked of some views or histories."""

    fields: dict[str, int] = field(default_factory=dict)
    """The last bar on which each was read."""
    series: set[str] = field(default_factory=set)
    """The market-wide series, "benchmark weights" and "fill prices". Keys count only those that were read."""
    settings: set[str] = field(default_factory=set)
    """Likewise."""

    def add_fields(self, names: Iterable[str], bar: int) -> None:
        self.fields.update(dict.fromkeys(names, bar))


class Sampled(NamedTuple):
    """A field computed on some `bars` only: `values` is len(bars) x assets [x K], and each row holds on."""

    bars: np.ndarray
    values: np.ndarray
    maker: str = ""
    """The `described` feature."""


def described(feature: object) -> str:
    """Its `repr` without addresses, which differ in every copy."""
    return re.sub(r" at 0x\w+", "", repr(feature))


class Computed(Protocol):
    """Float32 fields that are worked out when they are read. The attributes fix every value."""

    names: tuple[str, ...]
    definition: str
    inputs: Fields
    series: tuple[str, ...]
    """The market-wide series that they may read."""
    reads: frozenset[str]
    """The fields behind them, also those behind their inputs."""

    def rows(self, name: str, bars: np.ndarray, count: int) -> np.ndarray:
        """As `Fields.rows`."""

    def fill(self, x: np.ndarray, columns: Mapping[int, str], bars: np.ndarray, mask: np.ndarray) -> None:
        """Write these `columns` of `Fields.cells` into `x`."""


@dataclass(frozen=True, eq=False)
class Fields:
    """A market with a strategy's signals and features. It holds the future: only a Feed reads it."""

    market: Market
    signals: Mapping[str, np.ndarray] = field(default_factory=dict)
    features: Mapping[str, Sampled] = field(default_factory=dict)
    allowed: frozenset[str] | None = None
    computed: Mapping[str, Computed] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # Without what is cached, which the event loop adds to while another thread packs a worker's task.
        return Fields, (self.market, self.signals, self.features, self.allowed, self.computed)

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = (*self.market.fields, *self.signals, *self.features, *self.computed)
        return tuple(name for name in names if self.allowed is None or name in self.allowed)

    def only(self, names: Iterable[str] | None) -> Fields:
        """The same with other fields out of reach. The universe is always there."""
        if names is None:
            return self
        allowed = frozenset([names] if isinstance(names, str) else names) | {"universe"}
        signals = {name: values for name, values in self.signals.items() if name in allowed}
        features = {name: values for name, values in self.features.items() if name in allowed}
        computed = {name: values for name, values in self.computed.items() if name in allowed}
        return replace(self, signals=signals, features=features, allowed=allowed, computed=computed)

    def require_new(self, name: str, owner: str) -> None:
        if name in self.names:
            raise InputError(
                f"{owner} gives a field '{name}', and there is one already. Choose another name."
            )

    def dense(self, name: str) -> np.ndarray | None:
        """The bars x assets array of a field that has one. Features and fundamentals are too big that way."""
        if name not in self.names:
            hint = "" if self.allowed is None else " A feature reads only its `inputs`."
            raise InputError(f"There is no field '{name}'. {did_you_mean(name, self.names)}{hint}")
        if name in self.signals:
            return self.signals[name]
        if name in self.market.built_in_fields or name in self.market.panels:
            return self.market.bridged(name)
        return None

    def rows(self, name: str, bars: np.ndarray, count: int) -> np.ndarray:
        """A copy of one field on increasing `bars`, for the first `count` assets."""
        market = self.market
        if (values := self.dense(name)) is not None:
            return values[bars, :count]
        if name in self.computed:
            return self.computed[name].rows(name, bars, count)
        if name in self.features:
            sampled = self.features[name]
            rows = np.searchsorted(sampled.bars, bars, side="right") - 1
            values = sampled.values[np.maximum(rows, 0), :count]
            values[rows < 0] = np.nan
            return values
        assert market.fundamentals is not None
        return market.fundamentals.by_code(name, market.dates[bars], self._firms[:count])

    def cells(self, names: Sequence[str], bars: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Cells x fields, for the members that `mask` (bars x assets) marks, bar after bar.

        It is float32 if all the fields are formulas. A field with K values per asset takes K columns.
        """
        given = dict[int, np.ndarray]()
        wanted = dict[Computed, dict[int, str]]()
        width = 0
        for name in names:
            if name in self.computed:
                wanted.setdefault(self.computed[name], {})[width] = name
                width += 1
            else:
                given[width] = np.column_stack([self.rows(name, bars, mask.shape[1])[mask]])
                width += given[width].shape[1]
        dtype = np.float32 if wanted and not given else np.result_type(float, *given.values())
        x = np.empty((np.count_nonzero(mask), width), dtype)
        for first, values in given.items():
            x[:, first : first + values.shape[1]] = values
        for computed, columns in wanted.items():
            computed.fill(x, columns, bars, mask)
        return x

    @cached_property
    def _firms(self) -> np.ndarray:
        assert self.market.fundamentals is not None
        return self.market.fundamentals.codes(self.market.assets)


class _Released:
    """The recent rows of one field, from bar `first` to `stop`, in a buffer that is blank beyond them.

    A full buffer is left to the windows that still use it, and a new one is begun.
    """

    __slots__ = ("assets", "buffer", "first", "longest", "shown", "source", "stop")

    def __init__(self, source: np.ndarray) -> None:
        self.source = source
        self.first = 0
        self.stop = 0
        self.assets = 0
        self.longest = 0
        self.buffer = self.shown = blank((0, 0), source.dtype)

    def _begin(self, first: int, stop: int, assets: int) -> None:
        self.longest = max(self.longest, stop - first)
        self.first = self.stop = max(stop - self.longest, 0)
        # Growing by a ratio keeps the copying linear, and the width says nothing of later entrants.
        width = self.buffer.shape[1]
        shape = 3 * self.longest + 16, width if assets <= width else max(assets, width * 5 // 4)
        self.buffer = blank(shape, self.source.dtype)
        self.assets = assets
        self.shown = self.buffer.view()
        self.shown.flags.writeable = False

    def window(self, first: int, stop: int, assets: int) -> np.ndarray:
        rows, width = self.buffer.shape
        if not self.first <= first <= self.stop or stop > self.first + rows or assets > width:
            self._begin(first, stop, assets)
        offset = self.first
        done = self.stop
        if assets > self.assets:
            self.buffer[: done - offset, self.assets : assets] = self.source[
                offset:done, self.assets : assets
            ]
            self.assets = assets
        if stop > done:
            self.buffer[done - offset : stop - offset, : self.assets] = self.source[done:stop, : self.assets]
            self.stop = stop
        return self.shown[first - offset : stop - offset, :assets]


class Feed:
    """Windows of `fields` for views whose bars come in order."""

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self.market = fields.market
        self.known: list[int] = fields.market.known.tolist()
        self.stores: dict[tuple[str, ...], Computed] = {}
        """What `features.characteristics` has computed for these views, by the names asked for."""
        self._released: dict[str, _Released] = {}
        self._assets = pd.Index([], dtype=str, name="asset")

    @cached_property
    def caps(self) -> np.ndarray:
        """Fit to be weights. An exchange that is shut keeps its last ones, named in a calendar or not."""
        market = self.market
        waiting = market.missed if market.clock.staggered else market.on_holiday
        return bridged("market_cap", weighting_caps(market), *np.nonzero(waiting))

    def assets(self, count: int) -> pd.Index:
        if len(self._assets) != count:
            self._assets = self.market.assets.take(np.arange(count))
        return self._assets

    def _require_benchmark(self, names: Iterable[str], bar: int) -> None:
        """A formula of the benchmark cannot be read on a bar that the benchmark does not reach."""
        computed = self.fields.computed
        if any(name in computed and "benchmark" in computed[name].series for name in names):
            require_current(series_values(self.market, "benchmark"), self.market, bar, "benchmark")

    def cells(self, names: Sequence[str], bars: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """`Fields.cells`, for a view."""
        if len(bars):
            self._require_benchmark(names, bars[-1])
        return self.fields.cells(names, bars, mask)

    def window(self, name: str, bar: int, length: int) -> np.ndarray:
        if not isinstance(length, int | np.integer) or not 0 < length <= LONGEST_WINDOW:
            raise InputError(f"A window of {length!r} bars was asked for. Ask for 1 to {LONGEST_WINDOW:,}.")
        stop = bar + 1
        count = self.known[bar]
        first = stop - length if length < stop else 0
        released = self._released.get(name)
        if released is None and (source := self.fields.dense(name)) is not None:
            released = self._released[name] = _Released(source)
        if released is None:
            self._require_benchmark([name], bar)
            window = self.fields.rows(name, np.arange(first, stop), count)
        else:
            window = released.window(first, stop, count)
            if length <= stop:
                return window
        if length > stop:
            window = np.concatenate([blank((length - stop, *window.shape[1:]), window.dtype), window])
        window.flags.writeable = False
        return window
