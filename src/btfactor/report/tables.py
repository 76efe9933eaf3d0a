"""Tables for a page, plain or shaded as a heat map."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.blocks import Listing
from btfactor.report.formats import fitting_format, label, show
from btfactor.words import MINUS, MISSING

Formats = str | Mapping[Any, str] | None


# The first figure of a text such as "-0.34 to 3.00", or "1,250 (2.1)".
_LEADING_NUMBER = re.compile(f"[-+{MINUS}]?[0-9][0-9,]*(\\.[0-9]+)?(?=$|[ %])")


class Detail(NamedTuple):
    """What is shown under a table when one of its cells is chosen. `caption` is printed in the cell."""

    title: str
    listings: Sequence[Listing]
    caption: str = ""
    anchor: str = ""
    """A link to this name opens it."""
    dates: Sequence[str] = ()
    """The first and the last, which a button shows on the page's first chart over time."""
    command: str = ""
    """Text to copy."""


class Cell(NamedTuple):
    text: str
    classes: str
    """A column of "words" is set flush left."""
    order: float | str = ""
    shade: str = ""
    unit: str = ""
    flag: str = ""
    detail: int | None = None
    """Its place among the table's details."""
    caption: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    """A DataFrame on a page. Its index is the first column, unless `index` is false.

    `formats` is one spec, or specs by column label or row label; other numbers get a fitting one.
    `units` are printed in small beside those labels, and `flags` are badges beside row labels.
    `centre` makes it a heat map: cells above that value are blue, and those below it red.
    Rows and columns labelled in `totals` are set in bold.
    `details` are by row label and column label, and the first is open to begin with.
    `row_series` and `column_series` name the run or factor of each row or column, which a legend may hide.
    `row_data` has values for each row that are not shown, for the page's own script.
    A caution leads to the table by its `anchor`.
    `role` is a class by which the page's own script finds it.
    """

    title: str
    frame: pd.DataFrame
    formats: Formats = None
    note: str = ""
    sortable: bool = False
    index: bool = True
    centre: float | None = None
    totals: Sequence[Hashable] = ()
    units: Mapping[Any, str] = field(default_factory=dict)
    flags: Mapping[Any, str] = field(default_factory=dict)
    details: Mapping[tuple[Any, Any], Detail] = field(default_factory=dict)
    row_series: Sequence[str] = ()
    column_series: Sequence[str] = ()
    row_data: Sequence[Mapping[str, str]] = ()
    anchor: str = ""
    role: str = ""

    @property
    def header(self) -> list[Cell]:
        columns = [
            Cell(label(key), "words" if any(map(_is_words, column)) else "", unit=self.units.get(key, ""))
            for key, column in self.frame.items()
        ]
        names = (self.frame.index.names, self.frame.columns.names)
        corner = " \\ ".join(label(tuple(name)) for name in names if all(name))
        return [Cell(corner, "words"), *columns] if self.index else columns

    @property
    def rows(self) -> list[list[Cell]]:
        reach = self._reach()
        columns = [self._cells(key, values, reach) for key, values in self.frame.items()]
        if self.index:
            columns.insert(0, self._names())
        return [list(cells) for cells in zip(*columns, strict=True)]

    def _names(self) -> list[Cell]:
        cells = []
        for row, order in zip(self.frame.index, _orders(self.frame.index), strict=True):
            classes = _classes(label(row), True, row in self.totals)
            cells.append(
                Cell(label(row), classes, order, unit=self.units.get(row, ""), flag=self.flags.get(row, ""))
            )
        return cells

    def _cells(self, column: Hashable, values: pd.Series, reach: float) -> list[Cell]:
        one = self.formats if isinstance(self.formats, str) else None
        named = self.formats if isinstance(self.formats, Mapping) else {}
        fitting = fitting_format(values)
        is_words = any(map(_is_words, values))
        places = {cell: place for place, cell in enumerate(self.details)}
        cells = []
        for (row, value), order in zip(values.items(), _orders(values), strict=True):
            text = show(value, one or named.get(column) or named.get(row) or fitting)
            classes = _classes(text, is_words, row in self.totals or column in self.totals)
            shade = "" if column in self.totals else self._shade(value, reach)
            place = places.get((row, column))
            caption = "" if place is None else self.details[row, column].caption
            cells.append(Cell(text, classes, order, shade, detail=place, caption=caption))
        return cells

    def _reach(self) -> float:
        """The distance from the centre that gets full colour. One extreme cell must not pale the rest."""
        if self.centre is None:
            return 0.0
        shaded = self.frame.loc[:, [column not in self.totals for column in self.frame]]
        distances = np.abs(shaded.select_dtypes("number").to_numpy(dtype=float) - self.centre)
        distances = distances[np.isfinite(distances) & (distances > 0)]
        return float(np.quantile(distances, 0.95)) if distances.size else 0.0

    def _shade(self, value: Any, reach: float) -> str:
        if self.centre is None or not reach or not _is_number(value):
            return ""
        colour = "47,111,176" if value > self.centre else "200,80,60"
        return f"rgba({colour},{0.55 * min(abs(value - self.centre) / reach, 1):.2f})"


def _is_words(value: Any) -> bool:
    """Text that is an already formatted number lines up with the numbers."""
    if isinstance(value, str):
        return not re.fullmatch(f"[-+{MINUS}{MISSING}]?[0-9.,]*%?", value)
    return isinstance(value, date)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _orders(values: Any) -> list[float | str]:
    """What a column sorts by: its numbers, or the first figure of each text if every text starts with one.

    A cell without one is sorted as text, after the others.
    """
    texts = [value for value in values if isinstance(value, str) and value not in ("", MISSING)]
    found = {text: match[0] for text in texts if (match := _LEADING_NUMBER.match(text))}
    figures = {}
    if len(found) == len(set(texts)):
        figures = {text: float(first.replace(",", "").replace(MINUS, "-")) for text, first in found.items()}
    return [float(value) if _is_number(value) else figures.get(str(value), "") for value in values]


def _classes(text: str, words: bool, total: bool) -> str:
    classes = {"words": words, "long": len(text) > 28, "total": total}
    classes["digits"] = words and not re.search(r"[^\W\d]", text)  # A date or a number is never wrapped.
    return " ".join(name for name, holds in classes.items() if holds)
