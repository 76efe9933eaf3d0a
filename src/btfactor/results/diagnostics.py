"""What a strategy records about itself, as tables that any report can show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from btfactor.errors import InputError

if TYPE_CHECKING:
    from btfactor.data.market import Market


Unit = str | Mapping[str, str]
# What `view.record` keeps: bar, name, value, unit and description. A plain tuple, so that it can be cached.
Record = tuple[int, str, Any, Unit, str]


def checked_unit(unit: Unit, title: str) -> Unit:
    """A copy that JSON can hold."""
    if isinstance(unit, str):
        return str(unit)
    if isinstance(unit, Mapping) and all(isinstance(each, str) for each in unit.values()):
        return {str(name): str(each) for name, each in unit.items()}
    raise InputError(
        f"The unit of '{title}' is {unit!r}. Give text, such as '%' or 'days', or a dict of text by column."
    )


@dataclass(frozen=True, eq=False)
class Diagnostic:
    """A titled table for the tear sheet, which `summarize` may return."""

    title: str
    """Its heading on the page."""
    table: pd.DataFrame
    """The numbers, in full."""
    kind: Literal["series", "table", "panel", "losses"] = "table"
    """Lines over its index ("series"), dates x assets ("panel"), a plain "table", or recorded "losses"."""
    note: str = ""
    """Printed under it."""
    unit: Unit = ""
    """One text for all its numbers, or a dict by column or row name.

    A unit that starts with "%", such as "% a year", marks decimals, so 0.05 is shown as 5%.
    """
    labels: Mapping[str, str] = field(default_factory=dict)
    """The names that a page shows for columns or rows, as in {"rank_ic": "Rank IC"}."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "unit", checked_unit(self.unit, self.title))
        object.__setattr__(self, "labels", {str(key): str(name) for key, name in self.labels.items()})


@dataclass(eq=False)
class Losses:
    """One fit's loss after each epoch or boosting round. `view.record` charts those of all fits."""

    training: list[float] = field(default_factory=list)
    """On the rows that it learned from."""
    validation: list[float] = field(default_factory=list)
    """On those that it held out, if any."""
    kept: int | None = None
    """The round whose model is used, counted from 1; by default the last."""


def _by_round(losses: Losses) -> pd.DataFrame:
    curves = {"training": list(losses.training), "validation": list(losses.validation)}
    table = pd.DataFrame({name: pd.Series(curve, dtype=float) for name, curve in curves.items()})
    table.index = pd.RangeIndex(1, len(table) + 1, name="round")
    return table.assign(kept=table.index == (len(table) if losses.kept is None else losses.kept))


def as_diagnostic(title: str, value: Any) -> Diagnostic:
    """A few numeric columns by date become lines; anything else, a table."""
    if isinstance(value, Diagnostic):
        return value
    if isinstance(value, Mapping):
        value = pd.Series(value, name="value")
    if not isinstance(value, pd.Series | pd.DataFrame):
        raise InputError(
            f"The summary '{title}' is a {type(value).__name__}. Give a DataFrame, Series or dict."
        )
    table = (
        value.to_frame(title if value.name is None else value.name) if isinstance(value, pd.Series) else value
    )
    by_date = isinstance(table.index, pd.DatetimeIndex) and table.index.is_unique and len(table) > 1
    lines = by_date and table.shape[1] <= 8 and all(map(pd.api.types.is_numeric_dtype, table.dtypes))
    return Diagnostic(title, table, "series" if lines else "table")


def _collate(name: str, bars: list[int], values: list[Any], market: Market) -> Diagnostic:
    dates = market.dates[bars]
    if all(isinstance(value, np.ndarray) and value.ndim for value in values):
        panel = np.full((len(values), max(map(len, values))), np.nan)
        for row, value in zip(panel, values, strict=True):
            row[: len(value)] = value
        return Diagnostic(name, pd.DataFrame(panel, dates, market.assets[: panel.shape[1]]), "panel")
    if all(isinstance(value, Losses) for value in values):
        return Diagnostic(name, pd.concat(map(_by_round, values), keys=dates, names=["date"]), "losses")
    if all(isinstance(value, pd.DataFrame) for value in values):
        return Diagnostic(name, pd.concat(values, keys=dates, names=["date"]))
    rows = [value if isinstance(value, Mapping | pd.Series) else {name: value} for value in values]
    table = pd.DataFrame([dict(row.items()) for row in rows], dates)
    if table.shape[1] > 8 and table.columns.isin(market.assets).all():
        return Diagnostic(name, table, "panel")
    return as_diagnostic(name, table)


def collate(records: Iterable[Record], market: Market) -> list[Diagnostic]:
    """One diagnostic per recorded name, with a row (or a block of rows) per date.

    It has the last unit and description that were given.
    """
    bars = defaultdict(list)
    values = defaultdict(list)
    units: dict[str, Unit] = defaultdict(str)
    notes: dict[str, str] = defaultdict(str)
    for bar, name, value, unit, description in sorted(records, key=lambda record: record[0]):
        bars[name].append(bar)
        values[name].append(value)
        units[name] = unit or units[name]
        notes[name] = description or notes[name]
    return [
        replace(_collate(name, bars[name], values[name], market), note=notes[name], unit=units[name])
        for name in bars
    ]
