"""A table of company accounts, checked, with each row's span and the date it became public."""

import numpy as np
import pandas as pd

from btfactor.data.fundamentals import splits
from btfactor.data.fundamentals.trailing import DAYS_PER_MONTH
from btfactor.data.notes import note
from btfactor.data.panels import as_names, with_keys
from btfactor.data.vendors.layouts import is_header_column
from btfactor.errors import InputError

KEYS = ["asset", "period_end", "period_months", "available_at"]
PERIOD_MONTHS = (3, 6, 9, 12)
# Later than the deadline for annual reports in the US (90 days), and as late as the EU's.
CONSERVATIVE_LAG_MONTHS = 4
UNKNOWN_MONTHS = 0


def checked_accounts(
    table: pd.DataFrame, lag_months: int | None, period_months: int | None, source: str
) -> pd.DataFrame:
    """The `KEYS` and then the items, sorted by asset and publication."""
    rows = _read(table, source)
    # Sorting and grouping millions of rows is several times quicker by code than by text.
    rows["asset"] = rows["asset"].astype("category")
    rows["period_months"] = _lengths(rows, period_months, source)
    stated = rows.get("available_at")
    rows["available_at"] = _publication_dates(rows, lag_months, source)
    rows = rows.sort_values(["asset", "available_at", "period_end", "period_months"])
    _refuse_conflicts(rows, rows["available_at"].eq(stated), source)
    if splits.ADJUSTMENT_FACTOR in rows and "shares" in rows and splits.SPLIT_INDEX not in rows:
        rows[splits.SPLIT_INDEX] = splits.from_factors(rows)
    items = rows.columns.drop([*KEYS, splits.ADJUSTMENT_FACTOR], errors="ignore")
    rows = rows[[*KEYS, *items]].reset_index(drop=True)
    return rows.assign(asset=as_names(rows["asset"].cat.categories)[rows["asset"].cat.codes])


def _read(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """The key columns and the numeric items, typed and checked."""
    table = with_keys(table.reset_index(drop=not set(table.index.names) & set(KEYS))).rename(columns=str)
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise InputError(f"{source} has two columns named '{repeated[0]}'. Keep one.")
    for column in ("asset", "period_end"):
        if column not in table:
            raise InputError(f"{source} needs a column '{column}'. It has: {', '.join(table)}.")
        _refuse(table, table[column].isna(), column, "Fill it in, or remove the row.", source)
    rows = pd.DataFrame({"asset": as_names(table["asset"])})
    factor = next((name for name in table if name.lower() in splits.VENDORS_FACTORS), None)
    if factor and splits.ADJUSTMENT_FACTOR not in table:
        table = table.rename(columns={factor: splits.ADJUSTMENT_FACTOR})
    for column in table.columns.drop("asset"):
        if column != splits.ADJUSTMENT_FACTOR and is_header_column(column):
            note(f"{source}: '{column}' is a header column, and is not used.")
            continue
        cells = table[column]
        if column in ("period_end", "available_at"):
            # Bars are in local time, and offsets that change with the season cannot share a column.
            dates = cells
            if not (isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "M"):
                local = cells.astype("string").str.replace(r"(Z|[+-]\d\d:\d\d)$", "", regex=True)
                dates = pd.to_datetime(local, format="ISO8601", errors="coerce")
            _refuse(table, dates.isna() & cells.notna(), column, "Write dates as 2020-12-31.", source)
            dates = dates.dt.tz_localize(None).astype("datetime64[us]")
            # A time of day may be after the close, so such a row counts from the next day.
            rows[column] = dates.dt.ceil("D") if column == "available_at" else dates.dt.normalize()
            continue
        numbers = pd.to_numeric(cells, errors="coerce").astype(float)
        if cells.dtype.kind == "M" or (numbers.isna().all() and column != "period_months"):
            note(f"{source}: the column '{column}' holds no numbers and is not used.")
            continue
        remedy = "Give a number or a blank, or remove the column."
        _refuse(table, ~np.isfinite(numbers) & cells.notna(), column, remedy, source)
        rows[column] = numbers
    if rows.columns.difference([*KEYS, splits.ADJUSTMENT_FACTOR]).empty:
        raise InputError(f"{source} has no figures. Add a numeric column, such as net_income.")
    return rows


def _refuse(table: pd.DataFrame, wrong: pd.Series, column: str, remedy: str, source: str) -> None:
    if wrong.any():
        row = wrong.idxmax()
        cell = table.at[row, column]
        shown = "blank" if pd.isna(cell) else f"'{cell}'"
        place = f"{source}, row {row + 1} ({table.at[row, 'asset']})"
        raise InputError(f"{place}: {column} is {shown}. {remedy}")


def _lengths(rows: pd.DataFrame, declared: int | None, source: str) -> pd.Series | np.ndarray | int:
    """Months that each row's flows span. One length is inferred for the whole table, as a length
    inferred for each row would take a quarter that follows a missing one for a half-year."""
    if declared not in (None, *PERIOD_MONTHS):
        raise InputError(f"{source}: period_months is {declared!r}. Use 3, 6, 9 or 12.")
    if "period_months" in rows:
        months = rows["period_months"].fillna(declared or np.nan)
        _refuse(rows, ~months.isin(PERIOD_MONTHS), "period_months", "Use 3, 6, 9 or 12.", source)
        return months.astype(int)
    if declared:
        return int(declared)
    periods = rows[["asset", "period_end"]].drop_duplicates().sort_values(["asset", "period_end"])
    gaps = (periods.groupby("asset")["period_end"].diff().dt.days / DAYS_PER_MONTH).round().dropna()
    usual = gaps.mode().min()
    by_asset = gaps.groupby(periods["asset"])
    if usual not in (3, 6, 12):
        return UNKNOWN_MONTHS
    note(f"{source}: going by their spacing, each row's flows span {usual:.0f} months.")
    # A change of fiscal year leaves one short gap. Several mean that the firm reports more often.
    more_often = (by_asset.median() <= usual / 2) & (by_asset.size() > 1)
    if unusual := int((more_often | (by_asset.min() >= 2 * usual) & (usual < 12)).sum()):
        note(
            f"{source}: {unusual:,} asset(s) report at other intervals, and have no trailing "
            "twelve months. A period_months column would give each row its own span."
        )
    return np.where(rows["asset"].isin(more_often.index[more_often]), UNKNOWN_MONTHS, int(usual))


def _publication_dates(rows: pd.DataFrame, lag_months: int | None, source: str) -> pd.Series:
    ends = rows["period_end"]
    stated = rows.get("available_at", pd.Series(pd.NaT, index=rows.index, dtype=ends.dtype))
    blank = stated.isna()
    early = stated <= ends
    if lag_months is None and blank.all():
        raise InputError(
            f"{source} does not say when its figures became public. Add an available_at column, "
            f"or declare a lag such as lag_months: {CONSERVATIVE_LAG_MONTHS}."
        )
    conservative = max(lag_months or 0, CONSERVATIVE_LAG_MONTHS)
    for affected, lag, fault in (
        (blank, lag_months or conservative, "have no publication date"),
        (early, conservative, "are stamped on or before their own period end"),
    ):
        if affected.any():
            stated = stated.mask(affected, months_after(ends, lag))
            note(
                f"{source}: {affected.sum():,} of {len(rows):,} rows {fault}, "
                f"and are held back until {lag} months after the period's end."
            )
    return stated


def _refuse_conflicts(rows: pd.DataFrame, dated: pd.Series, source: str) -> None:
    """A figure may only be changed by a row with a later publication date of its own."""
    rows = rows[rows.duplicated(KEYS[:3], keep=False)]
    for item in rows.columns.drop(KEYS):
        given = rows[rows[item].notna()]
        before = given.groupby(KEYS[:3])[[item, "available_at"]].shift()
        later = dated[given.index] & (given["available_at"] > before["available_at"])
        clash = before[item].notna() & (given[item] != before[item]) & ~later
        if clash.any():
            row = given.loc[clash.idxmax()]
            raise InputError(
                f"{source}, row {row.name + 1}: {row['asset']} has two values of {item} for the "
                f"period ending {row['period_end']:%Y-%m-%d} ({before.at[row.name, item]:.12g} and "
                f"{row[item]:.12g}). Keep one, give the restatement its own later available_at, or tell "
                "a quarter from a year with a period_months column."
            )


def months_after(dates: pd.Series, months: int) -> pd.Series:
    """The same day `months` later; a month's end goes to a month's end."""
    day = pd.Timedelta(days=1)
    return (dates + pd.DateOffset(months=months)).mask(
        dates.dt.is_month_end, dates + day + pd.DateOffset(months=months) - day
    )
