"""Markets, weights and holdings from files. The keywords are the YAML's keys, and are checked alike."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from btfactor.data.assembly.records import listed_names
from btfactor.data.clock import Frequency
from btfactor.data.files.loader import Loader
from btfactor.data.files.reader import read_table
from btfactor.data.files.spec import DataSpec, Source
from btfactor.data.files.table import is_timed, panels, timed_columns
from btfactor.data.files.universe import universe_table
from btfactor.data.health.findings import flaws
from btfactor.data.market import Market
from btfactor.data.screens import Screens
from btfactor.errors import InputError
from btfactor.signatures import suggesting
from btfactor.validation import validated

FilePath = str | os.PathLike[str]
Files = FilePath | Sequence[FilePath] | Mapping[str, Any]
Names = Sequence[str]


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None and name != "folder"}


@suggesting
def read_market(
    folder: FilePath = ".",
    /,
    *,
    prices: Files | None = None,
    returns: Files | None = None,
    synthetic: Mapping[str, Any] | bool | None = None,
    actions: Files | None = None,
    universe: Files | None = None,
    benchmark: Files | None = None,
    risk_free: Files | float | None = None,
    factors: Files | None = None,
    groups: Files | None = None,
    delistings: Files | None = None,
    fundamentals: Files | None = None,
    fields: Files | Sequence[Files] = (),
    signals: Files | Sequence[Files] = (),
    series: Files | Sequence[Files] = (),
    self_financing: bool | None = None,
    frequency: Frequency | None = None,
    resample: Frequency | None = None,
    bars_per_year: int | None = None,
    calendar: str | None = None,
    screens: Screens | Mapping[str, Any] | None = None,
) -> Market:
    """A market from files, as the YAML's `data:` block gives it. Give one of prices, returns and synthetic.

        read_market(prices="prices/", benchmark={"path": "indices.csv", "column": "JKSE"}, risk_free=0.03)

    `Files` is a file, a folder or a glob under `folder`, a list of them, or a mapping of `path` and the
    file's settings: those of `read_weights`, and those for prices, rates and spells in docs/formats.md.

    prices, returns: adjusted prices, or simple total returns. Other numeric columns become fields.
    synthetic: the arguments of `synthetic_market`, or True for its defaults.
    actions: `date, asset, dividend, split_ratio` for raw prices: cash a share, and new shares per old share.
    universe: `asset, start, end` spells, dated lists, or a dates x assets mask. Default: every asset.
    benchmark: levels or returns, "equal_weight", "cap_weight", or `{"weights": file}`.
    risk_free: a file of rates, or one annual decimal rate. Default: 0.
    factors, groups, delistings: hedges' self-financing returns; `asset, sector, ...`; `asset, date, return`.
    fundamentals: company accounts. The mapping also takes the keywords of `Fundamentals`.
    fields, signals: long files, or `{name: file}`. A signal's row holds from when it is known until the next.
    series: one value a date for the whole market, as `{name: file}`. Its rows count as a signal's do.
    self_financing: whether the returns need no cash. Default: what the file's vendor or title says.
    frequency, bars_per_year: "daily", "weekly" or "monthly", and their count. Default: what the dates say.
    resample: run daily data as "weekly" or "monthly" bars, which `bars_per_year` then counts.
    calendar: an exchange-calendars code, such as "XNYS", for the sessions and their closing times.
    screens: rules that narrow the universe.
    """
    return load_market(validated(DataSpec, _given(locals())), Path(folder))


@suggesting
def read_weights(
    path: FilePath,
    *,
    shape: Literal["wide", "long", "single", "transposed"] | None = None,
    header: int | Names | None = None,
    table: int | None = None,
    column: str | None = None,
    columns: Mapping[str, str] | None = None,
    assets: Names | None = None,
    ignore: Names | None = None,
    where: Mapping[str, Any] | None = None,
    missing: Sequence[str | float] = (),
    decimal: str | None = None,
    day_first: bool | None = None,
    date_format: str | None = None,
    timezone: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    fields: Names | None = None,
    unit: Literal["decimal", "percent"] | None = None,
    name: str | None = None,
    stamped: Literal["start", "end"] | None = None,
    as_of: str | datetime.date | None = None,
) -> pd.DataFrame:
    """Decimal target weights as dates x assets; NaN where none is given. None leaves a setting to the file.

    shape: a column for each asset; a row for each date and asset; a file for each; dates across the top.
    header: the header's line from 1, or the names of the columns of a file that has none.
    table, sheet: which of several tables to read, from 1 downwards; and which sheet of a workbook.
    column, columns: the column of the values; and our name for a column, then the file's: {"date": "Tgl"}.
    assets, fields, ignore: the only assets and further columns to keep; and columns to treat as absent.
    where: by column, the values of the rows to keep.
    missing, decimal: further ways in which a missing number is written; and the decimal mark, "." or ",".
    day_first, date_format: whether 01/02/2024 is in February; or a format, such as "%y%m%d".
    timezone: the exchange's, such as "Asia/Jakarta", for times that are stamped in another.
    encoding: that of a text file, such as "cp1252".
    unit: whether a tenth of capital is written 0.1 or 10.
    name: what to call a file's only asset. Default: the file's name.
    stamped: whether a weekly or monthly row is dated at its period's start or end.
    as_of: the date of weights that have none. Default: the one in the file's title.
    """
    content = read_table(validated(Source, _given(locals())), "weights")
    weights = panels(content)["value"]
    if not is_timed(content):
        return weights
    # The time says whether a decision came after the close.
    stamps = timed_columns(content)["value"]["date"].groupby(content.frame["date"]).max()
    dates = [pd.Timestamp(stamp) for stamp in stamps]
    mixed = len({date.utcoffset() for date in dates}) > 1
    return weights.set_axis(pd.DatetimeIndex(pd.to_datetime(dates, utc=mixed), name="date"))


@suggesting
def read_holdings(
    path: FilePath,
    *,
    header: int | Names | None = None,
    table: int | None = None,
    column: str | None = None,
    columns: Mapping[str, str] | None = None,
    assets: Names | None = None,
    ignore: Names | None = None,
    where: Mapping[str, Any] | None = None,
    missing: Sequence[str | float] = (),
    decimal: str | None = None,
    day_first: bool | None = None,
    date_format: str | None = None,
    timezone: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    fields: Names | None = None,
    unit: Literal["decimal", "percent"] | None = None,
) -> pd.DataFrame:
    """A file's numeric columns by asset, in the file's units. `read_weights` describes each setting.

    Known columns are named `shares`, `amount`, `weight` and `price`.
    """
    content = read_table(validated(Source, _given(locals())), "holdings")
    frame = content.frame.astype({"asset": str}).set_index("asset")
    if len(repeated := frame.index[frame.index.duplicated()]):
        raise InputError(f"{content.label}: {repeated[0]} has two rows. Add them up.")
    if frame.index[-1].lower() in ("total", "sum"):
        raise InputError(f"{content.label}: its last row, {frame.index[-1]}, is not a holding. Remove it.")
    return frame.select_dtypes("number")


def read_members(path: FilePath) -> list[str]:
    """Every asset that a universe file ever lists."""
    return list(listed_names(universe_table(read_table(validated(Source, {"path": path}), "universe"))))


def load_market(spec: DataSpec, folder: Path) -> Market:
    """The market that `spec` describes. Its notes include the flaws in the data that bear on a run."""
    market = Loader(spec, folder).market()
    # Arrow keeps what it has freed, which is more than the market itself, and numpy cannot reuse it.
    pa.default_memory_pool().release_unused()
    market = market.replace(notes=(*market.notes, *flaws(market)), examined=True, listed=None)
    if spec.screens:
        market = spec.screens.apply(market)
    if spec.resample:
        market = market.resample(spec.resample)
        if spec.bars_per_year:
            market = market.replace(clock=replace(market.clock, year=spec.bars_per_year))
    return market
