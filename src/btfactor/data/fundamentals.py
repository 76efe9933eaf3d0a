"""Company accounts as they were known on each date."""

from collections.abc import Hashable, Iterable
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.data.clock import days
from btfactor.data.panels import labels, with_keys
from btfactor.data.trailing import DAYS_PER_MONTH, replay
from btfactor.errors import InputError, did_you_mean

KEYS = ["asset", "period_end", "period_months", "available_at"]
# Levels at a period's end. A sum of these over twelve months means nothing, so none is offered.
BALANCES = {
    "book_equity", "cash", "current_assets", "current_liabilities", "current_ratio", "debt",
    "fixed_assets", "shares", "total_assets", "total_liabilities", "working_capital",
}  # fmt: skip
PERIOD_MONTHS = (3, 6, 9, 12)
# Later than the deadline for annual reports in the US (90 days), and as late as the EU's.
CONSERVATIVE_LAG_MONTHS = 4
UNKNOWN_MONTHS = 0
# One integer sorts by asset and then by day. Its stride is far more days than any two dates are apart.
STRIDE = 1 << 32


class _Steps(NamedTuple):
    """One field of every asset: each value holds from the day `since` to the day `until`, inclusive."""

    since: np.ndarray
    until: np.ndarray
    value: np.ndarray
    starts: np.ndarray
    """The steps of asset i are `starts[i]:starts[i + 1]`."""
    latest: np.ndarray
    """Per asset: the step that was last looked up, where the next search begins."""


@kernel
def _look_up(steps: _Steps, dates: np.ndarray, codes: np.ndarray, panel: np.ndarray) -> None:
    since, until, value, starts, latest = steps
    for t in range(len(dates)):
        for i in range(len(codes)):
            code, panel[t, i] = codes[i], np.nan
            if code >= 0 and starts[code] < starts[code + 1]:
                step = latest[code]
                while step + 1 < starts[code + 1] and since[step + 1] <= dates[t]:
                    step += 1
                while step > starts[code] and since[step] > dates[t]:
                    step -= 1
                latest[code] = step
                if since[step] <= dates[t] <= until[step]:
                    panel[t, i] = value[step]


class Fundamentals:
    """Reported figures, each with the period it covers and the date it became public.

    `table` has the columns `asset`, `period_end`, optionally `available_at` and `period_months`, and one
    numeric column per item. A restatement is a later row for the same period; a blank cell changes nothing.
    An item `x` gives the fields `x` (the latest period), `x_ttm` (trailing twelve months), `x_year_ago` and
    `x_ttm_year_ago` (the same, one fiscal year earlier, with the restatements known by the date).

    `lag_months` dates the rows that have no `available_at`. A value is dropped `max_age_months` after its
    period's end. `period_months` is the span of each row's flows; by default it is read off their spacing.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        lag_months: int | None = None,
        max_age_months: int = 18,
        period_months: int | None = None,
        source: str = "fundamentals",
    ) -> None:
        _check_months(source, lag_months, max_age_months)
        self.source, self.max_age_months = source, max_age_months
        self.notes: list[str] = []
        rows = self._read(table)
        self.items: tuple[str, ...] = tuple(name for name in rows if name not in KEYS)
        rows["period_months"] = self._lengths(rows, period_months)
        self._spans_known = bool((rows["period_months"] != UNKNOWN_MONTHS).any())
        stated = rows.get("available_at")
        rows["available_at"] = self._publication_dates(rows, lag_months)
        rows = rows.sort_values(["asset", "available_at", "period_end", "period_months"])
        self._refuse_conflicts(rows, rows["available_at"].eq(stated))
        self.table: pd.DataFrame = rows[[*KEYS, *self.items]].reset_index(drop=True)
        self._fields = {
            item + "_ttm" * trailing + "_year_ago" * year_ago: (item, trailing, year_ago)
            for item in self.items
            for trailing in ([False] if item in BALANCES or item.endswith("_ttm") else [False, True])
            for year_ago in (False, True)
        } | {item: (item, False, False) for item in self.items}
        self._index()

    def __repr__(self) -> str:
        return f"Fundamentals({len(self.table):,} rows, {len(self.assets):,} assets, {len(self.items)} items)"

    @property
    def names(self) -> tuple[str, ...]:
        """Every field that `panel` can give."""
        return tuple(self._fields)

    def panel(self, name: str, dates: Iterable[object], assets: Iterable[Hashable]) -> np.ndarray:
        """The field as known at each date's close: dates x assets, NaN where unknown or too old."""
        return self.by_code(name, dates, self.codes(assets))

    def codes(self, assets: Iterable[Hashable]) -> np.ndarray:
        """Each asset's number here, or -1."""
        return self.assets.get_indexer(labels(assets))

    def by_code(self, name: str, dates: Iterable[object], codes: np.ndarray) -> np.ndarray:
        """`panel` for assets that were looked up once with `codes`."""
        if name not in self._fields:
            raise InputError(f"{self.source} has no field '{name}'. {did_you_mean(name, self.names)}")
        if name not in self._steps:
            self._steps[name] = self._replay(*self._fields[name])
        steps, numbers = self._steps[name], _days(pd.DatetimeIndex(dates))
        _look_up(steps, numbers, codes, panel := np.empty((len(numbers), len(codes))))
        return panel

    def covered(self, dates: Iterable[object], assets: Iterable[Hashable]) -> np.ndarray:
        """Dates x assets: whether any item is known and not too old."""
        known = np.isfinite(self.panel(self.items[0], dates, assets))
        for item in self.items[1:]:
            known |= np.isfinite(self.panel(item, dates, assets))
        return known

    def until(self, date: object) -> "Fundamentals":
        """The rows that were public at the close of `date`."""
        return self.with_table(self.table[self.table["available_at"] <= pd.Timestamp(date)])

    def with_table(self, table: pd.DataFrame) -> "Fundamentals":
        """A copy holding `table`: rows of `self.table` in their order, whose figures may differ."""
        other = copy(self)
        other.table = table.reset_index(drop=True)
        other._index()
        return other

    def _index(self) -> None:
        self._codes, self.assets = pd.factorize(self.table["asset"], sort=True)
        self._steps: dict[str, _Steps] = {}
        vars(self).pop("_days", None)

    @cached_property
    def _days(self) -> np.ndarray:
        """Each row's period end, publication and expiry, as day numbers."""
        ends = self.table["period_end"]
        return np.stack(
            [_days(ends), _days(self.table["available_at"]), _days(_months_after(ends, self.max_age_months))]
        )

    def _replay(self, item: str, trailing: bool, year_ago: bool) -> _Steps:
        given = self.table[item].notna().to_numpy()
        if trailing:
            if not self._spans_known:
                raise InputError(
                    f"{self.source}: the spacing of period_end does not show how long a period is, so {item} "
                    "has no trailing twelve months. Set period_months (3 for quarters, 12 for years), or add "
                    "a period_months column if it differs by row."
                )
            given = given & (self.table["period_months"].to_numpy() != UNKNOWN_MONTHS)
        codes, (ends, since, expiry) = self._codes[given], self._days[:, given]
        months, offset = self.table["period_months"].to_numpy()[given], codes * STRIDE
        keys = offset + ends
        _, first, period = np.unique(keys * 16 + (12 - months), return_index=True, return_inverse=True)
        oldest = offset + since - 31 * (self.max_age_months + 1)
        figures = self.table[item].to_numpy()[given]
        value, anchor = replay(keys[first], months[first], period, figures, oldest, trailing, year_ago)
        until = np.where(anchor < 0, since, expiry[first][anchor])
        starts = np.searchsorted(codes, np.arange(len(self.assets) + 1))
        return _Steps(since.astype(np.int32), until.astype(np.int32), value, starts, starts[:-1].copy())

    def _read(self, table: pd.DataFrame) -> pd.DataFrame:
        """The key columns and the numeric items, typed and checked."""
        table = with_keys(table.reset_index(drop=not set(table.index.names) & set(KEYS))).rename(columns=str)
        if len(repeated := table.columns[table.columns.duplicated()]):
            raise InputError(f"{self.source} has two columns named '{repeated[0]}'. Keep one.")
        for column in ("asset", "period_end"):
            if column not in table:
                raise InputError(f"{self.source} needs a column '{column}'. It has: {', '.join(table)}.")
            self._refuse(table, table[column].isna(), column, "Fill it in, or remove the row.")
        rows = pd.DataFrame({"asset": labels(table["asset"])})
        for column in table.columns.drop("asset"):
            cells = table[column]
            if column in ("period_end", "available_at"):
                # Bars are in local time, and offsets that change with the season cannot share a column.
                dates = cells
                if cells.dtype.kind != "M":
                    local = cells.astype("string").str.replace(r"(Z|[+-]\d\d:\d\d)$", "", regex=True)
                    dates = pd.to_datetime(local, format="ISO8601", errors="coerce")
                self._refuse(table, dates.isna() & cells.notna(), column, "Write dates as 2020-12-31.")
                dates = dates.dt.tz_localize(None).astype("datetime64[us]")
                # A time of day may be after the close, so such a row counts from the next day.
                rows[column] = dates.dt.ceil("D") if column == "available_at" else dates.dt.normalize()
                continue
            numbers = pd.to_numeric(cells, errors="coerce").astype(float)
            if cells.dtype.kind == "M" or (numbers.isna().all() and column != "period_months"):
                self.notes.append(f"{self.source}: the column '{column}' holds no numbers and is not used.")
                continue
            remedy = "Give a number or a blank, or remove the column."
            self._refuse(table, ~np.isfinite(numbers) & cells.notna(), column, remedy)
            rows[column] = numbers
        if rows.columns.difference(KEYS).empty:
            raise InputError(f"{self.source} has no figures. Add a numeric column, such as net_income.")
        return rows

    def _refuse(self, table: pd.DataFrame, wrong: pd.Series, column: str, remedy: str) -> None:
        if wrong.any():
            row = wrong.idxmax()
            cell = table.at[row, column]
            shown = "blank" if pd.isna(cell) else f"'{cell}'"
            place = f"{self.source}, row {row + 1} ({table.at[row, 'asset']})"
            raise InputError(f"{place}: {column} is {shown}. {remedy}")

    def _lengths(self, rows: pd.DataFrame, declared: int | None) -> pd.Series | np.ndarray | int:
        """Months that each row's flows span. One length is inferred for the whole table, as a length
        inferred for each row would take a quarter that follows a missing one for a half-year."""
        if declared not in (None, *PERIOD_MONTHS):
            raise InputError(f"{self.source}: period_months is {declared!r}. Use 3, 6, 9 or 12.")
        if "period_months" in rows:
            months = rows["period_months"].fillna(declared or np.nan)
            self._refuse(rows, ~months.isin(PERIOD_MONTHS), "period_months", "Use 3, 6, 9 or 12.")
            return months.astype(int)
        if declared:
            return int(declared)
        periods = rows[["asset", "period_end"]].drop_duplicates().sort_values(["asset", "period_end"])
        gaps = (periods.groupby("asset")["period_end"].diff().dt.days / DAYS_PER_MONTH).round().dropna()
        usual, by_asset = gaps.mode().min(), gaps.groupby(periods["asset"])
        if usual not in (3, 6, 12):
            return UNKNOWN_MONTHS
        self.notes.append(f"{self.source}: going by their spacing, each row's flows span {usual:.0f} months.")
        # A change of fiscal year leaves one short gap. Several mean that the firm reports more often.
        more_often = (by_asset.median() <= usual / 2) & (by_asset.size() > 1)
        if unusual := int((more_often | (by_asset.min() >= 2 * usual) & (usual < 12)).sum()):
            self.notes.append(
                f"{self.source}: {unusual:,} asset(s) report at other intervals, and have no trailing "
                "twelve months. A period_months column would give each row its own span."
            )
        return np.where(rows["asset"].isin(more_often.index[more_often]), UNKNOWN_MONTHS, int(usual))

    def _publication_dates(self, rows: pd.DataFrame, lag_months: int | None) -> pd.Series:
        ends = rows["period_end"]
        stated = rows.get("available_at", pd.Series(pd.NaT, index=rows.index, dtype=ends.dtype))
        blank, early = stated.isna(), stated <= ends
        if lag_months is None and blank.all():
            raise InputError(
                f"{self.source} does not say when its figures became public. Add an available_at column, "
                f"or declare a lag such as lag_months: {CONSERVATIVE_LAG_MONTHS}."
            )
        conservative = max(lag_months or 0, CONSERVATIVE_LAG_MONTHS)
        for affected, lag, fault in (
            (blank, lag_months or conservative, "have no publication date"),
            (early, conservative, "are stamped on or before their own period end"),
        ):
            if affected.any():
                stated = stated.mask(affected, _months_after(ends, lag))
                self.notes.append(
                    f"{self.source}: {affected.sum():,} of {len(rows):,} rows {fault}, "
                    f"and are held back until {lag} months after the period's end."
                )
        return stated

    def _refuse_conflicts(self, rows: pd.DataFrame, dated: pd.Series) -> None:
        """A figure may only be changed by a row with a later publication date of its own."""
        rows = rows[rows.duplicated(KEYS[:3], keep=False)]
        for item in self.items:
            given = rows[rows[item].notna()]
            before = given.groupby(KEYS[:3])[[item, "available_at"]].shift()
            later = dated[given.index] & (given["available_at"] > before["available_at"])
            clash = before[item].notna() & (given[item] != before[item]) & ~later
            if clash.any():
                row = given.loc[clash.idxmax()]
                raise InputError(
                    f"{self.source}, row {row.name + 1}: {row['asset']} has two values of {item} for the "
                    f"period ending {row['period_end']:%Y-%m-%d} ({before.at[row.name, item]:.12g} and "
                    f"{row[item]:.12g}). Keep one, give the restatement its own later available_at, or tell "
                    "a quarter from a year with a period_months column."
                )


def _check_months(source: str, lag_months: int | None, max_age_months: int) -> None:
    lag = 1 if lag_months is None else lag_months
    for name, months in (("lag_months", lag), ("max_age_months", max_age_months)):
        if isinstance(months, bool) or not isinstance(months, int | np.integer) or not 1 <= months <= 1200:
            raise InputError(f"{source}: {name} is {months!r}. Give a whole number from 1 to 1200.")
    if lag_months is not None and lag_months >= max_age_months:
        raise InputError(
            f"{source}: with lag_months {lag_months} and max_age_months {max_age_months}, a figure is too "
            "old by the time it is known. Raise max_age_months."
        )


def _days(dates: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    return days(dates).astype(np.int64)


def _months_after(dates: pd.Series, months: int) -> pd.Series:
    """The same day `months` later; a month's end goes to a month's end."""
    day = pd.Timedelta(days=1)
    return (dates + pd.DateOffset(months=months)).mask(
        dates.dt.is_month_end, dates + day + pd.DateOffset(months=months) - day
    )
