"""How far a book is past the limits: after a fill, and at the closes in between."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.benchmark import benchmark_weights
from btfactor.data.panels import row_blocks
from btfactor.ledger import tables
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.open_orders import DUST
from btfactor.ledger.ledger import Ledger


class Excess(NamedTuple):
    """One value past its bound."""

    key: str
    """The setting, under `limits`."""
    name: str
    """Of the asset or group; empty for the whole book."""
    bound: float
    value: float

    def __str__(self) -> str:
        side = "above" if self.value > self.bound else "below"
        return f"limits.{self.key}: {self.name or 'the book'} is at {self.value:.4g}, {side} {self.bound:.4g}"


class _Measure(NamedTuple):
    """What one limit bounds, in several books."""

    key: str
    names: Sequence[str]
    values: np.ndarray
    """Books x names."""
    lowest: np.ndarray | float
    highest: np.ndarray | float

    @property
    def excesses(self) -> np.ndarray:
        """Books x names: the distance past the bounds, or 0 for one that is rounding."""
        past = np.maximum(self.lowest - self.values, self.values - self.highest)
        return np.where(past > DUST * np.maximum(np.abs(self.values), 1), past, 0.0)

    def at(self, book: int, column: int) -> Excess:
        value = self.values[book, column]
        bound = np.clip(self.values[book], self.lowest, self.highest)[column]
        return Excess(self.key, self.names[column], float(bound), float(value))


def _measures(ledger: Ledger, bars: np.ndarray, weights: np.ndarray, at_close: bool) -> Iterator[_Measure]:
    """Of a book on each of `bars`, against the benchmark as it stood `at_close`, or else at the fill."""
    limits = ledger.limits
    coefficients = ledger.coefficients
    assets = ledger.market.assets
    if limits.gross is not None:
        yield _Measure("gross", [""], np.abs(weights).sum(axis=1, keepdims=True), 0.0, limits.gross)
    if limits.long_only:
        yield _Measure("long_only", assets, weights, 0.0, np.inf)
    if limits.position is not None:
        yield _Measure("position", assets, weights, -limits.position, limits.position)
    known = bars - 1 if ledger.sized_ahead and ledger.fill == "close" and not at_close else bars
    active = weights
    if limits.active is not None:
        active = weights - (benchmark_weights(ledger.market) if at_close else coefficients.benchmark())[known]
        if (bound := limits.active.position) is not None:
            yield _Measure("active.position", assets, active, -bound, bound)
    if (risks := coefficients.risks if at_close else ledger.risks) is None:
        return
    if limits.margin:
        used = (np.abs(weights) * risks.margin_rates[bars]).sum(axis=1, keepdims=True)
        yield _Measure("margin", [""], used, 0.0, limits.margin)
    first_factor = len(coefficients.linear_limits) - len(risks.loadings)
    for m, limit in enumerate(coefficients.linear_limits):
        loadings = limit.loadings if m < first_factor else risks.loadings[m - first_factor, known]
        in_row = np.broadcast_to(limit.rows, len(assets))[:, None] == np.arange(len(limit.ranges))
        values = ((active if risks.is_active[m] else weights) * loadings) @ in_row
        lowest, highest = np.transpose(list(limit.ranges.values()))
        if np.isfinite([lowest, highest]).any():
            yield _Measure(limit.key, list(limit.ranges), values, lowest, highest)
    if limits.volatility_target and not at_close:
        earned = weights @ risks.history[:, max(known[0] + 1 - risks.window, 1) : known[0] + 1]
        variances = (earned**2).mean(axis=1, keepdims=True) * ledger.market.clock.bars_per_year
        yield _Measure("volatility_target", [""], np.sqrt(variances), 0.0, limits.volatility_target)


def after_fill(ledger: Ledger, bar: int) -> Iterator[tuple[str, Excess]]:
    """The worst value past each limit that the fill on `bar` left broken, as a "limit_breach" or "drift"."""
    code = ledger.book.book_codes[bar]
    books = ledger.book.past_limits[bar]
    if code & codes.OVERTRADED:
        traded = float(np.abs(books[1] - books[0]).sum())
        yield "limit_breach", Excess("turnover", "", ledger.limits.turnover or 0.0, traded)
    if not code & (codes.PAST_LIMIT ^ codes.OVERTRADED):
        return
    for measure in _measures(ledger, np.array([bar, bar]), books, at_close=False):
        before, after = measure.excesses
        crossed = np.abs(measure.values[1] - measure.values[0]) > before
        caused = (after > before + DUST) | crossed | bool(code & codes.CONFLICT)
        if (after * caused).any():
            yield "limit_breach", measure.at(1, int((after * caused).argmax()))
        elif after.any():
            yield "drift", measure.at(1, int(after.argmax()))


def worst_drift(ledger: Ledger) -> pd.DataFrame:
    """By limit: the close of a detailed ledger that lay furthest past it, and the share of closes past it.

    Closes in cash do not count, and a limit that was never passed has no row.
    """
    equity = tables.equity(ledger)
    positions = tables.closing_positions(ledger)
    totals = ledger.book.totals
    invested = np.flatnonzero((totals[:, codes.LONG] > totals[:, codes.SHORT]) & (equity > 0))
    worst: dict[str, tuple[float, int, Excess]] = {}
    counts = Counter[str]()
    for rows in row_blocks((len(invested), positions.shape[1])):
        bars = invested[rows]
        for measure in _measures(ledger, bars, positions[bars] / equity[bars, None], at_close=True):
            excesses = measure.excesses
            counts[measure.key] += int(excesses.any(axis=1).sum())
            book, column = divmod(int(excesses.argmax()), excesses.shape[1])
            if excesses[book, column] > worst.get(measure.key, (0.0,))[0]:
                worst[measure.key] = excesses[book, column], bars[book], measure.at(book, column)
    table = pd.DataFrame([excess for _, _, excess in worst.values()], columns=Excess._fields)
    return table.rename(columns={"key": "limit", "name": "asset"}).assign(
        date=ledger.market.dates[[bar for _, bar, _ in worst.values()]],
        share_of_bars=[counts[key] / len(invested) for key in worst],
    )
