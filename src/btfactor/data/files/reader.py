"""The one reader: files of any layout as a long table with our column names."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from btfactor.data.assembly.columns import NOT_FIELDS, refuse_fields_as_assets
from btfactor.data.assembly.instruments import stated_currencies, with_stated
from btfactor.data.assembly.normalise import note_raw_close, simple_returns
from btfactor.data.assembly.series import are_levels
from btfactor.data.assembly.timing import ends_of_periods, start_months
from btfactor.data.clock import as_dates, days, typical_gap_days, usual_weekday
from btfactor.data.files import units, vendor
from btfactor.data.files.batch import FileBatch
from btfactor.data.files.naming import MARKET_FACTOR, pick
from btfactor.data.files.parsing.dates import STAMPS
from btfactor.data.files.parsing.formats import read_sheets
from btfactor.data.files.parsing.sheets import Sheet, refuse_cells
from btfactor.data.files.qlib import qlib_sheet
from btfactor.data.files.roles import KNOWN_ON_THEIR_DATES, ROLES, SNAPSHOTS, WITHOUT_UNIT, guess_role
from btfactor.data.files.shapes import check_unnamed_bar
from btfactor.data.files.spec import SHARED_BY_PARTS, Source
from btfactor.data.files.table import FileTable
from btfactor.data.notes import note
from btfactor.data.vendors.layouts import ACTIONS, PRICES, REFERENCES, is_log_return
from btfactor.errors import InputError
from btfactor.progress import track

# Columns that stay, whichever fields are asked for.
_KEPT = ("asset", "value", "period_months", *ACTIONS, *REFERENCES, *STAMPS.values())
_MANY_COLUMNS = 3
_MONDAY = 0
_ONE_COLUMN_EACH = (
    "Keep one column for each asset, as with `assets:`, or give a row for each date and asset. In one "
    "asset's file, name its price with `columns: {close: ...}`. If each column is an asset, set "
    "`shape: wide`."
)


def read_table(source: Source, role: str | None, folder: Path = Path()) -> FileTable:
    """Every file of `source` as one table. With no `role`, the header and the values decide it."""
    if source.parts:
        return _joined_parts([read_table(part, role, folder) for part in source.parts], source)
    files = source.files(folder)
    batches: dict[object, list[Sheet]] = {}
    empty = []
    rows = 0
    for file in track(files, f"Reading {source.label}", len(files)) if len(files) > 20 else files:
        sheets = [qlib_sheet(file, source, role)] if file.is_dir() else read_sheets(file, source)
        empty += [] if sheets else [file.name]
        for sheet in sheets:
            refuse_cells(rows := rows + sheet.cells.num_rows, len(sheet.header), source.label)
            batches.setdefault((sheet.header, sheet.layout, *sheet.cells.schema.types), []).append(sheet)
    if not batches:
        raise InputError(f"{source.label} has no rows of data. Save or download it again.")
    tables = []
    for sheets in batches.values():
        tables.append(_table(sheets, source, role or _guessed_role(sheets, source)))
        role = tables[0].role
    table = _joined(tables)
    if empty:
        note(f"{source.label}: {len(empty):,} file(s) have no rows, such as {empty[0]}.")
    if "period_kind" in table.frame:
        vendor.take_period_kinds(table.frame, getattr(source, "period_months", None))
    if "asset" in table.frame:
        _choose_assets(table)
    _mark_assets(table)
    return table


def _mark_assets(table: FileTable) -> None:
    """Apply the settings that tell one exchange's assets from another's."""
    source = table.source
    if source.suffix:
        if "asset" not in table.frame:
            raise InputError(f"{table.label} has no asset column for `suffix` to change. Remove it.")
        table.rename_assets(lambda names: names + source.suffix)
    terms = source.model_dump(include={"currency", "calendar"}, exclude_none=True)
    if table.role not in ("prices", "returns"):
        return
    table.instruments = stated_currencies(table.frame, table.label)
    for name in list(table.frame) if source.fields is None else ():
        if name.lower() == "currency" and table.frame[name].dtype.kind != "f":
            del table.frame[name]
    if terms:
        given = pd.DataFrame(terms, table.frame["asset"].unique().astype(str))
        table.instruments = with_stated(given, table.instruments, table.label).reset_index(names="asset")


def _joined_parts(tables: list[FileTable], source: Source) -> FileTable:
    stated = [table.instruments for table in tables if table.instruments is not None]
    instruments = pd.concat(stated).drop_duplicates() if stated else None
    if instruments is not None and len(shared := instruments["asset"][instruments["asset"].duplicated()]):
        raise InputError(
            f"{source.label}: two exchanges have an asset {shared.iloc[0]}. Set `suffix`, such as .JK, on "
            "one exchange's files."
        )
    for name in SHARED_BY_PARTS:
        if len({getattr(part, name) for part in source.parts}) > 1:
            raise InputError(f"{source.label}: its files differ in `{name}`. Set it alike on them all.")
    return replace(_joined(tables), source=source, instruments=instruments)


def _guessed_role(sheets: list[Sheet], source: Source) -> str | None:
    """What the header says the table is for. A wide table's names say nothing, so its values must."""
    role = guess_role(sheets[0])
    if source.columns.keys() & set(PRICES):
        return "prices"
    if role in ("prices", "returns", "signals", "actions", "weights") and not sheets[0].layout.holds:
        # An error here is met again, or not, when the table is read in its role.
        with suppress(InputError):
            return None if FileBatch(sheets[:1], source, "prices").plan.wide else role
    return role


def _table(sheets: list[Sheet], source: Source, role: str | None) -> FileTable:
    batch = FileBatch(sheets, source, role or "prices")
    plan = batch.plan
    layout = batch.layout
    published = plan.dates.get("available_at")
    if published and published is not plan.dates.get("date") and role in KNOWN_ON_THEIR_DATES:
        raise InputError(
            f"{source.label}: {role} count from their date, and would not wait for available_at. To date "
            f"them by it, set `columns: {{date: {published.name}}}`."
        )
    table = FileTable(batch.role, source, batch.parse(), [layout], batch.facts)
    table.written = {name: column.name for name, column in plan.dates.items()}
    if plan.restated:
        table.facts.append(f"left out, as their levels reveal later splits: {', '.join(plan.restated)}")
    if layout.note and "available_at" not in source.columns:
        note(f"{table.label}: {layout.note}")
    table.frame = vendor.apply_layout(table.frame, layout, batch.file)
    if plan.wide:
        _melt(table, batch)
    elif plan.value is not None:
        _choose_value(table, batch, plan.value)
    if table.role == "delistings":
        if source.unit == "percent" and plan.value is None and "return" in set(table.frame) - batch.percent:
            table.frame["return"] /= 100
    elif plan.fields is not None:
        wanted = {*plan.dates, *plan.labels, *plan.fields, *_KEPT}
        wanted |= {"adjustment_factor"} if "shares" in wanted else set()
        table.frame = table.frame[[name for name in table.frame if name in wanted]]
    if "value" in table.frame and (plan.wide or plan.value):
        if role is None and not _are_levels(table):
            table.role = "returns"
        _settle_unit(table, batch)
        _undo_logarithm(table, batch)
    elif source.unit == "percent" and table.role in ("signals", "fields"):
        _undo_percent(table, batch)
    elif source.unit == "percent" and table.role in WITHOUT_UNIT:
        raise InputError(
            f"{table.label}: `unit` does not apply to {table.role}. Give its numbers as decimals."
        )
    if table.role == "delistings":
        table.frame = table.frame.rename(columns={"value": "return"})
    dated = "date" in plan.dates and not plan.dates.keys() & {"start", "end", "period_end", "available_at"}
    if dated and ROLES[table.role].dates_periods:
        _restamp(table, source.stamped or layout.stamped)
    return table


def _melt(table: FileTable, batch: FileBatch) -> None:
    keys = table.frame.columns.intersection([*batch.plan.dates, *STAMPS.values()])
    frame = table.frame.drop(columns=keys)
    file = batch.file
    if frame.columns.empty:
        raise InputError(f"{file} has no column of numbers beside its dates. Check the file.")
    signed = batch.percent
    if signed and (plain := [name for name in frame if name not in signed and frame[name].any()]):
        raise InputError(f"{file}: {min(signed)} has percent signs and {plain[0]} has none. Use one unit.")
    guessed = batch.source.shape is None and batch.source.assets is None
    if guessed and table.role in ("prices", "returns"):
        refuse_fields_as_assets(list(frame), file, _ONE_COLUMN_EACH)
    table.unit = _written_unit(bool(batch.percent), list(frame))
    if guessed and table.role == "prices":
        check_unnamed_bar(frame, file)
    if table.role == "benchmark" and len(frame.columns) == 2 and MARKET_FACTOR in frame:
        frame = frame.sum(axis=1, skipna=False).to_frame("Mkt")
    table.kind = "return" if batch.layout.holds == "returns" else None
    table.facts.append("shape: a column for each series")
    codes = np.tile(np.arange(frame.shape[1], dtype=np.int32), len(frame))
    long = {
        **{name: table.frame[name].to_numpy().repeat(frame.shape[1]) for name in keys},
        "asset": pd.Categorical.from_codes(codes, pd.Index(frame.columns, dtype=str), validate=False),
        "value": frame.to_numpy().ravel(),
    }
    table.frame = pd.DataFrame(long, copy=False)


def _choose_value(table: FileTable, batch: FileBatch, value: str) -> None:
    """Name the main column `value`, and drop those that cannot serve as fields."""
    frame = table.frame
    written = batch.plan.required[value].name
    table.facts.append(f"{table.role}: the column '{written}'")
    table.unit = _written_unit(value in batch.percent, [written])
    if value in ("return", *PRICES):
        adjusted = batch.layout.adjusted if batch.source.adjusted is None else batch.source.adjusted
        table.kind = "adj_close" if value != "return" and adjusted else value
    if table.kind == "adj_close" and table.role == "prices":
        table.adjusted = list(table.assets)
    if table.role in ("prices", "returns"):
        table.delistings = vendor.take_delistings(frame, value)
    if table.role == "prices" and table.kind in ("close", "price"):
        note_raw_close(frame.columns, written, batch.plan.restated, table.label)
    source = batch.source
    declared = source.shape or source.column or source.columns or source.fields is not None
    lone = batch.plan.required.keys() == {value} and len(batch.plan.optional) >= _MANY_COLUMNS
    if lone and not batch.plan.labels and len(batch.sheets) == 1 and not declared:
        note(
            f"{table.label} is read as one asset, '{written}' with {len(batch.plan.optional)} fields. If "
            "each column is an asset, set `shape: wide`."
        )
    unused = {*NOT_FIELDS, "value", value} - {"close"}
    if table.kind in ("adj_close", "return") or table.role not in ("prices", "benchmark"):
        unused |= {*ACTIONS, *REFERENCES}
    table.frame = frame.drop(columns=list(unused), errors="ignore").assign(value=frame[value])


def _written_unit(percent_signs: bool, headers: list[str]) -> str | None:
    if percent_signs:
        return "decimal"
    return "percent" if all("%" in name or "percent" in name.lower().split() for name in headers) else None


def _are_levels(table: FileTable) -> bool:
    return table.unit is None and are_levels(table.frame["value"].dropna().to_numpy())


def _settle_unit(table: FileTable, batch: FileBatch) -> None:
    """Make `value` decimal, or stop where its size says that it is not."""
    frame = table.frame
    setting = batch.source.unit
    if table.role in ("returns", "factors"):
        table.kind = "return"
    elif table.role == "benchmark" and table.kind is None:
        table.kind = "price" if setting is None and _are_levels(table) else "return"
    if table.kind != "return" and table.role not in ("weights", "risk_free") and setting is None:
        return
    if table.kind == "return" or table.role == "risk_free":
        units.blank_codes(frame, table.label)
    unit = "decimal" if table.unit == "decimal" else setting or table.unit or batch.layout.unit
    # A header is only a hint: the size of the values must bear it out.
    if setting is None and (unit is None or table.unit == "percent"):
        percent = unit == "percent"
        if table.role == "weights":
            units.check_weights(frame, percent, batch.file)
        elif table.role != "risk_free":
            units.check_returns(frame["value"].to_numpy(), vendor.gap_days(frame), percent, batch.file)
    table.unit = unit and "decimal"
    if unit == "percent":
        frame["value"] /= 100
        if table.delistings is not None:
            table.delistings["return"] /= 100
        table.facts.append("unit: percent")


def _undo_percent(table: FileTable, batch: FileBatch) -> None:
    """Apply `unit: percent` to a long table with no main column. Those with percent signs are done."""
    names = table.frame.select_dtypes(float).columns.difference(list(batch.percent), sort=False)
    if len(names) > 1:
        raise InputError(
            f"{batch.file}: which of {', '.join(names[:8])} is in percent? Give each column an entry of its "
            "own, with `column:`."
        )
    table.frame[names] /= 100
    table.facts.append("unit: percent")


def _undo_logarithm(table: FileTable, batch: FileBatch) -> None:
    """Make simple returns of a column whose name says that it holds log returns."""
    plan = batch.plan
    names = [plan.required[plan.value].name] if plan.value else list(plan.optional)
    if table.kind == "return" and all(map(is_log_return, names)):
        table.frame["value"] = simple_returns(table.frame["value"], names[0], table.label)


def _restamp(table: FileTable, stamped: str | None) -> None:
    """Move weekly and longer bars that are dated at their start to the day on which they close."""
    frame = table.frame
    dates = days(np.sort(frame["date"].unique()))
    gap = typical_gap_days(dates)
    is_market = table.role in ("prices", "returns")
    weekly = 5 <= gap <= 10
    on_sundays = weekly and np.is_busday(dates, weekmask="Sun").all()
    if on_sundays and stamped is None and table.role not in SNAPSHOTS:
        raise InputError(
            f"{table.label}: its weekly bars are dated on Sundays, which some vendors use for the week "
            "before and others for the week after. Set `stamped: start` or `stamped: end`."
        )
    first_days = 25 <= gap <= 366 and (dates == dates.astype("datetime64[M]")).all()
    at_start = stamped == "start" and 5 <= gap <= 366
    if is_market and (first_days or at_start):
        note(
            f"{table.label}: bars are dated at their period's start and moved to its end. The last may be "
            "unfinished."
        )
    if stamped == "end":
        table.stamped = "end"
        if on_sundays:
            frame["date"] -= pd.Timedelta(days=2)
    if not at_start:
        return
    # The clock itself moves Mondays and a month's first days, and can then tell an unfinished last bar.
    if is_market and (usual_weekday(dates) == _MONDAY if weekly else start_months(dates)):
        return
    ends = ends_of_periods(dates)
    if is_market and len(ends) > 1 and ends[-1] == ends[-2]:
        # Some vendors add the unfinished part of a period as one more row.
        table.frame = frame = frame[frame["date"] < dates[-1]]
    frame["date"] = as_dates(ends)[np.searchsorted(dates, days(frame["date"]))]
    table.stamped = "end"


def _joined(tables: list[FileTable]) -> FileTable:
    first = tables[0]
    if len(tables) == 1:
        return first
    if len({(table.kind == "return", "asset" in table.frame) for table in tables}) > 1:
        raise InputError(f"{first.label}: its files hold different kinds of data. Give files of one kind.")
    frames = [table.frame.drop(columns="asset", errors="ignore") for table in tables]
    frame = pd.concat(frames, ignore_index=True)
    if "asset" in first.frame:
        frame["asset"] = union_categoricals([table.frame["asset"] for table in tables])
    gone = [table.delistings for table in tables if table.delistings is not None]
    return replace(
        first,
        frame=frame,
        layouts=[layout for table in tables for layout in table.layouts],
        facts=list(dict.fromkeys(fact for table in tables for fact in table.facts)),
        adjusted=[name for table in tables for name in table.adjusted],
        delistings=pd.concat(gone) if gone else None,
    )


def _choose_assets(table: FileTable) -> None:
    source = table.source
    assets = table.assets
    if source.name and len(assets) == 1 and table.role not in ("signals", "fields", "risk_free"):
        table.rename_assets(lambda _: pd.Index([source.name]))
    elif source.assets is not None:
        wanted = [pick(name, list(assets), "assets", table.label) for name in source.assets]
        table.frame = table.frame[table.frame["asset"].isin(wanted)]
        if table.delistings is not None:
            table.delistings = table.delistings[table.delistings["asset"].isin(wanted)]
    elif (twins := assets.str.upper().str.rstrip(".").duplicated(keep=False)).any():
        first, second = sorted(assets[twins], key=str.upper)[:2]
        note(f"{table.label}: {first} and {second} are nearly the same, and count as two assets.")
