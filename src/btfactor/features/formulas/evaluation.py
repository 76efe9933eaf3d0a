"""Computes formulas in blocks of bars. A block starts afresh from the history it needs, on any thread."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from btfactor.compute.parallel import in_threads
from btfactor.errors import InputError
from btfactor.features.formulas.across import Rows
from btfactor.features.formulas.graph import Graph, Value
from btfactor.features.formulas.kernels.codes import LANES
from btfactor.features.formulas.kernels.scans import scratch_cells
from btfactor.features.formulas.kernels.tape import run_tape
from btfactor.features.formulas.plan import Batch, batches
from btfactor.features.formulas.source import PanelSource
from btfactor.features.formulas.translation import translate

MOST_VALUES = 4_000_000_000
_BLOCK_BARS = 256
_PANEL_CELLS = 50_000_000


class Values(Mapping[str, np.ndarray]):
    """By name, the values on `bars`: len(bars) x assets, and NaN where a cell was not kept.

    Only the kept cells are stored, so each look-up makes a new array. `rows` makes a part of one.
    """

    def __init__(self, names: Sequence[str], bars: np.ndarray, kept: np.ndarray, dtype: type) -> None:
        self.names = {name: row for row, name in enumerate(names)}
        self.bars = bars
        self.kept = kept
        """len(bars) x assets."""
        self.starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
        """Where each bar's cells begin in `packed`, and where the last bar's end."""
        self.packed: np.ndarray = np.empty((len(names), self.starts[-1]), dtype)
        """Formulas x cells, bar after bar and in the order of the assets."""

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.rows(name, np.arange(len(self.bars)))

    def rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        """One formula on some of its rows, which are places in `bars`."""
        packed = self.packed[self.names[name]]
        values = np.full((len(rows), self.kept.shape[1]), np.nan, self.packed.dtype)
        if len(rows) == 1 or (len(rows) and (rows[1:] == rows[:-1] + 1).all()):
            first = rows[0]
            stop = rows[-1] + 1
            values[self.kept[first:stop]] = packed[self.starts[first] : self.starts[stop]]
            return values
        for target, row in zip(values, rows, strict=True):
            target[self.kept[row]] = packed[self.starts[row] : self.starts[row + 1]]
        return values


def evaluate(
    formulas: Mapping[str, str] | str,
    source: PanelSource,
    universe: np.ndarray,
    bars: np.ndarray | None = None,
    *,
    keep: np.ndarray | None = None,
) -> Values:
    """The values of `formulas`, {name: text} or a built-in set, as known at the close of each of `bars`.

    `universe` (bars x assets) marks the assets that are compared with each other. Values are stored where
    `keep` is true, which by default is the universe. `bars` are increasing row numbers, by default all.
    """
    graph, results = translate(formulas, source)
    keep = universe if keep is None else keep
    bars = np.arange(source.shape[0]) if bars is None else np.asarray(bars, np.int64)
    return compute(graph, results, source, universe, bars, keep[bars])


def compute(
    graph: Graph,
    results: Mapping[str, Value],
    source: PanelSource,
    universe: np.ndarray,
    bars: np.ndarray,
    kept: np.ndarray,
    dtype: type = np.float32,
) -> Values:
    """`evaluate` for formulas that are translated already. `kept` is len(bars) x assets."""
    if (size := len(results) * np.count_nonzero(kept)) > MOST_VALUES:
        raise InputError(
            f"{len(results):,} formulas on {len(bars):,} bars are {size:,} values, over the limit of "
            f"{MOST_VALUES:,}. Compute them on fewer bars, such as weekly, or for a smaller universe."
        )
    values = Values(list(results), bars, kept, dtype)
    if not size:
        return values
    tasks = []
    for batch in batches(graph, list(results.values())):
        for node in batch.inputs:
            # What a source derives on first use is derived here, and not once by each thread.
            source.read(str(graph.terms[node].operation), bars[:1], np.arange(1))
        tasks += [(batch, rows) for rows in _blocks(batch, bars, source.shape[1])]
    for _ in in_threads(partial(_compute, source, universe, values), *zip(*tasks, strict=True)):
        pass
    return values


def _blocks(batch: Batch, bars: np.ndarray, assets: int) -> Iterator[slice]:
    """Slices of `bars`: short enough for the cache, and long enough to be worth their history."""
    affordable = _PANEL_CELLS // max(len(batch.panels) * assets, 1) - batch.earlier
    length = min(max(_BLOCK_BARS, 2 * batch.earlier), max(affordable, _BLOCK_BARS // 4, batch.earlier))
    first = 0
    while first < len(bars):
        stop = int(np.searchsorted(bars, bars[first] + length))
        yield slice(first, stop)
        first = stop


def _compute(source: PanelSource, universe: np.ndarray, values: Values, batch: Batch, rows: slice) -> None:
    """Fill `rows` of the batch's formulas in `values`, from only the assets that bear on them."""
    wanted = values.bars[rows]
    kept = values.kept[rows]
    if not kept.any():
        return
    first = max(int(wanted[0]) - batch.earlier, 0)
    stop = int(wanted[-1]) + 1
    needed = kept.any(axis=0)
    if batch.steps:
        needed |= universe[first:stop].any(axis=0)
    # The last tile is filled with copies of an asset, which are never members and are never kept.
    count = int(needed.sum())
    columns = np.pad(np.flatnonzero(needed), (0, -count % LANES), "edge")
    real = np.arange(len(columns)) < count

    def bars_of(node: int) -> np.ndarray:
        reach = batch.reach[node]
        return np.arange(max(wanted[0] - reach, 0), stop) if reach else wanted

    panels = np.empty((len(batch.panels), stop - first, len(columns)))
    for node in batch.inputs:
        bars = bars_of(node)
        name = str(batch.terms[node].operation)
        panels[batch.loaded[node], bars - first] = source.read(name, bars, columns)

    height = batch.earlier + stop - int(wanted[0])
    runs, ends = _runs(kept[:, columns] & real, wanted - wanted[0], values.starts[rows.start])
    scratch = _aligned(scratch_cells(batch.earlier + 1))
    for tape in batch.tapes:
        registers = _aligned(tape.registers * height * LANES)
        instructions = tape.laid_out(batch.earlier, height)
        run_tape(instructions, tape.numbers, registers, scratch, panels, height, runs, ends, values.packed)
        for node in tape.steps:
            function, operands, numbers, _ = batch.terms[node]
            assert callable(function)
            bars = bars_of(node)
            dates = Rows(source.clock, bars, first, universe[bars].take(columns, axis=1) & real)
            with np.errstate(all="ignore"):
                found = function(dates, *(panels[batch.panels[each]] for each in operands), *numbers)
            panels[batch.loaded[node], bars - first] = found


def _runs(kept: np.ndarray, rows: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    """The runs of kept cells, tile after tile, as `run_tape` takes them; and where each tile's runs end."""
    tiles = kept.reshape(len(kept), -1, LANES).swapaxes(0, 1)
    edges = np.flatnonzero(np.diff(tiles, prepend=False, append=False))
    tile, row, lane = np.unravel_index(edges[::2], (*tiles.shape[:2], LANES + 1))
    targets = np.cumsum(kept).reshape(kept.shape)[row, tile * LANES + lane] + (start - 1)
    runs = np.column_stack([rows[row] * LANES + lane, targets, edges[1::2] - edges[::2]])
    return runs, np.searchsorted(tile, np.arange(len(tiles) + 1))


def _aligned(cells: int) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(cells + 8)
    skipped = -memory.ctypes.data % 64 // 8
    return memory[skipped : skipped + cells]
