"""A file's content, once it has our names and units."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from btfactor.data.files.parsing.dates import STAMPS
from btfactor.data.files.spec import Source
from btfactor.data.panels import pivot
from btfactor.data.vendors.layouts import Layout
from btfactor.errors import InputError

_MAXIMUM_FIELD_CELLS = 1_000_000_000
TIMING = ("available_at", *STAMPS.values())


@dataclass
class FileTable:
    """What was read. A panel has `date`, `asset`, its main column as `value`, and any further columns."""

    role: str
    source: Source
    frame: pd.DataFrame
    layouts: list[Layout]
    facts: list[str] = field(default_factory=list)
    """How it was read."""
    kind: str | None = None
    """What `value` is: `return`, `adj_close`, `price` or `close`."""
    unit: str | None = None
    """`decimal` once the file or a setting has settled it."""
    adjusted: list[str] = field(default_factory=list)
    """The assets whose `value` is an adjusted close. In a folder, `kind` is only the first file's."""
    delistings: pd.DataFrame | None = None
    instruments: pd.DataFrame | None = None
    """`asset`, with the `currency` and `calendar` that were set on its file."""
    written: dict[str, str] = field(default_factory=dict)
    """The file's own name for each column of dates."""
    stamped: str | None = None
    """`end` once a setting or the vendor has settled that each row is dated when it was complete."""

    @property
    def label(self) -> str:
        return self.source.label

    @property
    def layout(self) -> Layout:
        """The first file's."""
        return self.layouts[0]

    @property
    def assets(self) -> pd.Index:
        return self.frame["asset"].cat.categories

    def rename_assets(self, rename: Callable[[pd.Index], pd.Index]) -> None:
        names = dict(zip(self.assets, rename(self.assets), strict=True))
        self.frame["asset"] = self.frame["asset"].cat.rename_categories(names)
        self.adjusted = [names[name] for name in self.adjusted]
        if self.delistings is not None:
            self.delistings["asset"] = self.delistings["asset"].astype(str).map(names).astype(str)


def _refuse_large(table: FileTable) -> None:
    dates, assets = table.frame[["date", "asset"]].nunique()
    count = len(_value_columns(table.frame))
    if count > 1 and dates * assets * count > _MAXIMUM_FIELD_CELLS:
        raise InputError(
            f"{table.label}: {count} columns of {dates:,} dates by {assets:,} assets are over the limit of "
            f"{_MAXIMUM_FIELD_CELLS:,} cells. Keep fewer with `fields:` or `assets:`."
        )


def _value_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if name not in ("date", "asset", *TIMING)]


def panels(table: FileTable, hint: str = "") -> dict[str, pd.DataFrame]:
    """Each column of a long table as a tidy panel. `hint` is for rows that disagree, as in `pivot`."""
    _refuse_large(table)
    # The main column goes by its meaning while duplicates are checked, for the message's sake.
    name = "the " + (table.kind or table.role.removesuffix("s"))
    frame = table.frame.drop(columns=list(TIMING), errors="ignore")
    found = pivot(frame.rename(columns={"value": name}), table.label, hint)
    return {"value" if column == name else column: panel for column, panel in found.items()}


def is_timed(table: FileTable) -> bool:
    """Whether its rows have times of day or an `available_at`, which a panel cannot hold."""
    return bool(table.frame.columns.isin(TIMING).any())


def timed_columns(table: FileTable) -> dict[str, pd.DataFrame]:
    """Each column as a long table of `date, asset, [available_at,] value`, for the market to date."""
    _refuse_large(table)
    frame = table.frame
    keys = frame[frame.columns.intersection(["date", "asset", "available_at"])].astype({"asset": str})
    for name, stamp in STAMPS.items():
        if stamp in frame:
            # Some files of a folder may have no times.
            keys[name] = frame[stamp].fillna(frame[name].dt.strftime("%Y-%m-%dT00:00:00"))
    return {name: keys.assign(value=frame[name]) for name in _value_columns(frame)}


def dated_columns(table: FileTable) -> dict[str, pd.DataFrame]:
    """Each column as a panel, or as a long table where a panel would lose when its rows became known."""
    return timed_columns(table) if is_timed(table) else panels(table)
