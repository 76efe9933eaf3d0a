"""Tables for a page, plain or shaded as a heat map."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.report.formats import fitting_format, label, show

Formats = str | Mapping[Any, str] | None


class Cell(NamedTuple):
    text: str
    order: float | str = ""
    shade: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    """A DataFrame on a page. Its index is the first column, unless `index` is false.

    `formats` is one spec, or specs by column label or row label; other numbers get a fitting one.
    `centre` makes it a heat map: cells above that value are blue, and those below it red.
    Rows labelled in `totals` are set in bold.
    """

    title: str
    frame: pd.DataFrame
    formats: Formats = None
    note: str = ""
    sortable: bool = False
    index: bool = True
    centre: float | None = None
    totals: Sequence[Hashable] = ()

    @property
    def header(self) -> list[tuple[str, bool]]:
        """Each column's label, and whether it holds words, which are set flush left."""
        columns = [
            (label(key), pd.api.types.infer_dtype(column) in ("string", "datetime64"))
            for key, column in self.frame.items()
        ]
        names = (self.frame.index.names, self.frame.columns.names)
        corner = " \\ ".join(label(tuple(name)) for name in names if all(name))
        return [(corner, True), *columns] if self.index else columns

    @property
    def rows(self) -> list[tuple[list[Cell], bool]]:
        """Each row's cells, and whether it is a total."""
        one = self.formats if isinstance(self.formats, str) else None
        named = self.formats if isinstance(self.formats, Mapping) else {}
        fitting = [fitting_format(column) for _, column in self.frame.items()]
        reach = self._reach()
        rows = []
        for row, *values in self.frame.itertuples(name=None):
            cells = [Cell(label(row), _order(row))] if self.index else []
            for column, value, fallback in zip(self.frame.columns, values, fitting, strict=True):
                spec = one or named.get(column) or named.get(row) or fallback
                cells.append(Cell(show(value, spec), _order(value), self._shade(value, reach)))
            rows.append((cells, row in self.totals))
        return rows

    def _reach(self) -> float:
        """The distance from the centre that gets the full colour. One extreme cell should not pale the rest."""
        if self.centre is None:
            return 0.0
        distances = np.abs(self.frame.select_dtypes("number").to_numpy(dtype=float) - self.centre)
        distances = distances[np.isfinite(distances) & (distances > 0)]
        return float(np.quantile(distances, 0.95)) if distances.size else 0.0

    def _shade(self, value: Any, reach: float) -> str:
        if self.centre is None or not reach or not _is_number(value):
            return ""
        colour = "47,111,176" if value > self.centre else "200,80,60"
        return f"rgba({colour},{0.55 * min(abs(value - self.centre) / reach, 1):.2f})"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _order(value: Any) -> float | str:
    return float(value) if _is_number(value) else ""
