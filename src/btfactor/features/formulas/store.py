"""Formulas as a run's fields: computed for a stretch of bars when one of them is read, and kept a while."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from btfactor.api.feed import Computed, Fields
from btfactor.features.formulas import across
from btfactor.features.formulas.evaluation import Values, compute
from btfactor.features.formulas.graph import BAR, Graph, Value
from btfactor.features.formulas.operators import step
from btfactor.features.formulas.source import SERIES, PanelSource
from btfactor.features.formulas.translation import translate

STRETCH_VALUES = 48_000_000
"""About how many values are computed at a time, at 4 bytes each."""
STRETCHES_KEPT = 2
# A few formulas that are read between decisions are computed alone. Many gain from sharing their terms.
_MOST_ALONE = 8
SCALINGS = {"rank": across.scaled_by_rank, "zscore": across.zscore, "raw": None}


def _market_wide(graph: Graph) -> list[bool]:
    """Per term: whether it gives all assets of a date one value, which scaling among them would wipe out."""
    shared: list[bool] = []
    for operation, operands, _, _ in graph.terms:
        if isinstance(operation, str):
            shared.append(operation == BAR or operation.startswith(SERIES))
        else:
            shared.append(operation is across.mean or all(shared[each.node] for each in operands))
    return shared


class _Tiling(NamedTuple):
    """Some formulas on some bars, cut into stretches."""

    names: tuple[str, ...]
    bars: np.ndarray
    stretches: np.ndarray
    """Per bar, the number of its stretch."""


class Store:
    """The `Computed` fields of some formulas. No value depends on the order in which they are read."""

    dtype: type = np.float32

    def __init__(
        self, texts: Mapping[str, str], fields: Fields, due: np.ndarray, scaling: str = "raw"
    ) -> None:
        """`due` are the bars that are likeliest to be read. Others cost a pass over all bars near them."""
        self._arguments = texts, fields, due, scaling
        self._market = fields.market
        self._scaling = scaling
        fields = replace(fields, computed={name: _unscaled(each) for name, each in fields.computed.items()})
        self._source = PanelSource.of(fields)
        self._graph, self._results = self._translate(texts)
        if scale := SCALINGS[scaling]:
            shared = _market_wide(self._graph)
            for name, value in self._results.items():
                self._results[name] = value if shared[value.node] else step(scale, value)
        self.names = tuple(self._results)
        direct = self._source.fields_behind(self._graph, self._results.values())
        self.inputs = fields.only(direct)
        earlier = {name for each in self.inputs.computed.values() for name in each.series}
        self.series = tuple(sorted(earlier | (self._source.series.keys() & set(direct))))
        self.reads = frozenset(direct).union(*(each.reads for each in self.inputs.computed.values()))
        # What a name stands for depends on which others there are.
        self.definition = repr((dict(texts), sorted(fields.names), sorted(self._source.series), scaling))
        self._due = self._tiling(self.names, due)
        self._every_bar: dict[str | None, _Tiling] = {}
        self._kept: dict[tuple[int, int], Values] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Values are quicker to compute in a worker than to send to it.
        return type(self), self._arguments

    @cached_property
    def _raw(self) -> "Store":
        return Store(*self._arguments[:3])

    def rows(self, name: str, bars: np.ndarray, count: int) -> np.ndarray:
        """One formula on increasing `bars`, for the first `count` assets; NaN outside the universe."""
        values: np.ndarray = np.empty((len(bars), count), self.dtype)
        with self._lock:
            # A window is read again on the next bar, so all of its stretches are kept.
            for part, stretch, rows in self._stretches([name], bars, together=True):
                values[part] = stretch.rows(name, rows)[:, :count]
        return values

    def fill(self, x: np.ndarray, columns: Mapping[int, str], bars: np.ndarray, mask: np.ndarray) -> None:
        """Write the members' cells that `mask` (bars x assets) marks into the `columns` of `x`."""
        starts = np.concatenate([[0], np.cumsum(mask.sum(axis=1))])
        targets = np.array(list(columns))
        with self._lock:
            for part, stretch, rows in self._stretches(list(columns.values()), bars, together=False):
                formulas = np.array([stretch.names[name] for name in columns.values()])
                for place, row in enumerate(rows, part.start):
                    cells = (np.cumsum(stretch.kept[row, : mask.shape[1]]) - 1)[mask[place]]
                    of_bar = stretch.packed[formulas, stretch.starts[row] : stretch.starts[row + 1]]
                    x[starts[place] : starts[place + 1], targets] = of_bar.take(cells, axis=1).T
                # The next stretch may need the room.
                del stretch

    def values(self, names: Sequence[str], bars: np.ndarray) -> Values:
        """These formulas on `bars`, computed now and not kept."""
        results = {name: self._results[name] for name in names}
        universe = self._market.universe
        return compute(self._graph, results, self._source, universe, bars, universe[bars], self.dtype)

    def _translate(self, texts: Mapping[str, str]) -> tuple[Graph, dict[str, Value]]:
        return translate(texts, self._source)

    def _tiling(self, names: tuple[str, ...], bars: np.ndarray) -> _Tiling:
        return _Tiling(names, bars, self._stretch_numbers(bars, len(names)))

    def _stretch_numbers(self, bars: np.ndarray, formulas: int) -> np.ndarray:
        sizes = self._market.universe[bars].sum(axis=1) * formulas
        return (np.cumsum(sizes) - sizes) // STRETCH_VALUES

    def _tiling_for(self, names: Sequence[str], bars: np.ndarray) -> _Tiling:
        due = self._due.bars
        if len(due) and (due.take(due.searchsorted(bars), mode="clip") == bars).all():
            return self._due
        alone = len(names) == 1 and (names[0] in self._every_bar or len(self._every_bar) < _MOST_ALONE)
        key = names[0] if alone else None
        if key not in self._every_bar:
            every_bar = np.arange(len(self._market.dates))
            self._every_bar[key] = self._tiling(tuple(names) if alone else self.names, every_bar)
        return self._every_bar[key]

    def _stretches(
        self, names: Sequence[str], bars: np.ndarray, together: bool
    ) -> Iterator[tuple[slice, Values, np.ndarray]]:
        """For each stretch that `bars` touch: their part, its values, and their rows in those."""
        if not len(bars):
            return
        tiling = self._tiling_for(names, bars)
        places = tiling.bars.searchsorted(bars)
        if tiling.stretches[-1] == 0:  # the only one, as in most runs, which read it on every bar
            yield slice(0, len(bars)), self._stretch(tiling, 0, STRETCHES_KEPT), places
            return
        numbers = tiling.stretches[places]
        room = max(STRETCHES_KEPT, numbers[-1] - numbers[0] + 1 if together else 0)
        # A fit's pass over more than can be kept leaves nothing for the next, and needs the memory itself.
        passing = numbers[-1] - numbers[0] >= room
        if passing:
            self._kept.clear()
        first = 0
        while first < len(bars):
            stop = int(np.searchsorted(numbers, numbers[first], side="right"))
            if passing:
                stretch = self.values(names, bars[first:stop])
            else:
                stretch = self._stretch(tiling, int(numbers[first]), room)
            yield slice(first, stop), stretch, np.searchsorted(stretch.bars, bars[first:stop])
            del stretch
            first = stop

    def _stretch(self, tiling: _Tiling, number: int, room: int) -> Values:
        """At most `room` stretches of the tiling stay: the most recently read."""
        key = id(tiling), number
        stretch = self._kept.pop(key, None)
        if stretch is None:
            others = [other for other in self._kept if other[0] == key[0]]
            for other in others[: max(len(others) + 1 - room, 0)]:
                del self._kept[other]
            stretch = self.values(tiling.names, tiling.bars[tiling.stretches == number])
        self._kept[key] = stretch
        return stretch


def _unscaled(computed: Computed) -> Computed:
    """A formula reads an earlier one as it was written, from another set as from its own."""
    return computed._raw if isinstance(computed, Store) and computed._scaling != "raw" else computed
