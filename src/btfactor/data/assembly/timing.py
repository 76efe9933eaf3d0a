"""When each row of a table became known, so that none is traded too early."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from btfactor.data.assembly.columns import availability_column
from btfactor.data.clock import (
    BARS_PER_YEAR,
    DAY,
    MONTH,
    Clock,
    Stamps,
    as_dates,
    days,
    month_ends,
    period_stamps,
    typical_gap_days,
    usual_weekday,
    weekdays,
)
from btfactor.data.exchanges import exchange
from btfactor.data.notes import note
from btfactor.data.panels import as_names, refuse_oversized, tidy_panel, with_keys
from btfactor.data.stamps import local_times, read_stamps
from btfactor.errors import InputError

Stamped = Literal["start", "end"]
# Where nothing says when the exchange closes, the earliest close of a large one stands in: Taipei's.
_EARLIEST_CLOSE = np.timedelta64(13 * 60 + 30, "m")
_EARLIEST_CLOSE_UTC = np.timedelta64(5 * 60 + 30, "m")
_FARTHEST_EAST = np.timedelta64(14, "h")
# A vendor's last, unfinished row, or a holiday that is not known here, must not hide the pattern.
_SHARE_OF_STARTS = 0.75
_DAYS_PER_MONTH = 30.4


def known_panel(
    table: Any,
    clock: Clock,
    source: str,
    stamped: Stamped | None = None,
    *,
    bar_data: bool = False,
) -> pd.DataFrame:
    """A wide or long table as a tidy panel whose rows are dated when they can first be used.

    A row waits for its `available_at`, and for the next session if it is stamped after the close. Rows dated
    on the first days of months, quarters or years wait for their period's end, unless `stamped` is "end".
    With `bar_data`, so do all rows that are sparser than the bars.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        return tidy_panel(table, source)
    table = with_keys(table)
    if "asset" in table and "date" not in table and "available_at" in table:
        table = table.rename(columns={"available_at": "date"})
        stamped = "end"
    codes, written = pd.factorize(table.get("date", table.index), use_na_sentinel=False)
    stamps = read_stamps(written, source)
    own, known = _days_known(stamps, clock)
    if (known > own).any() and not stamps.in_utc:
        note(
            f"{source}: rows stamped after the close count from the next session."
            + (" Set `calendar` if the exchange closes later than 13:30." if clock.exchange is None else "")
        )
    if (column := availability_column(table)) is not None:
        published = _published(table[column], own[codes], clock, source)
        table = table.drop(columns=column)
        return _as_known(table, stamps.wall[codes], np.maximum(known[codes], published), source)
    if stamped != "end":
        ends = _period_ends(own, clock, stamped, bar_data, source)
        if stamps.in_utc and (known > own).any() and not _closes(clock, stamps)[0]:
            # In UTC, midnight on the first of a month east of Greenwich is on the day before.
            eastern = days(stamps.wall + _FARTHEST_EAST)
            held = _period_ends(eastern, clock, None, False, source)
            ends = np.where(held > eastern, held, ends)
        known = np.maximum(known, ends)
    if not stamps.have_times and not (known > own).any():
        return tidy_panel(table, source)
    return _as_known(table, stamps.wall[codes], known[codes], source)


def decided(weights: Any, clock: Clock, source: str) -> Any:
    """A table of decisions with plain dates: its own, or the next session's for a row after the close."""
    if not isinstance(weights, pd.DataFrame):
        return weights
    table = with_keys(weights)
    stamps = read_stamps(table.get("date", table.index), source)
    if not stamps.have_times:
        return table
    known = as_dates(_days_known(stamps, clock)[1])
    # A decision of the evening gives way to one of the next morning.
    when = pd.Series(days(stamps.wall) if "asset" in table else stamps.wall)
    current = ~(when < when.groupby(known).transform("max")).to_numpy()
    return (table.assign(date=known) if "date" in table else table.set_axis(known))[current]


def _days_known(stamps: Stamps, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """Each stamp's day at the exchange, and the day of the first close that has seen it."""
    if not stamps.have_times:
        return days(stamps.wall), days(stamps.wall)
    zone, closes = _closes(clock, stamps)
    local = local_times(stamps.wall, stamps.offsets, zone) if zone else stamps.wall
    assert local is not None
    own = days(local)
    earliest = _EARLIEST_CLOSE_UTC if stamps.in_utc and not zone else _EARLIEST_CLOSE
    close = pd.Series(closes, days(closes)).groupby(level=0).max().reindex(own).to_numpy()
    close = np.where(np.isnat(close), own + earliest, close)
    if clock.exchange is None:
        # Some vendors stamp a bar at its open.
        close = np.maximum(close, own + earliest)
    late = (local > close) | (local > own) & (_session_from(own, clock) > own)
    return own, np.where(late, _session_from(own + DAY, clock), own)


def _closes(clock: Clock, stamps: Stamps) -> tuple[Any, np.ndarray]:
    """The exchange's zone if it is known, and the closes that `stamps` can be compared with in it."""
    if clock.exchange is not None:
        closes = exchange(clock.exchange, clock.calendar[0], clock.calendar[-1]).closes
        return closes.tz, closes.tz_localize(None).to_numpy("datetime64[us]")
    bars = clock.stamps
    if bars is None or (bars.zone is None and bars.in_utc != stamps.in_utc):
        return None, np.empty(0, "datetime64[us]")
    # A bar stamped 15:00 UTC may be Tokyo's next midnight, which is no close.
    sessions = local_times(bars.wall, bars.offsets)
    return bars.zone, bars.wall if sessions is None else bars.wall[days(bars.wall) == days(sessions)]


def _session_from(dates: np.ndarray, clock: Clock) -> np.ndarray:
    """The first session on or after each date. Beyond a daily clock's calendar, the first weekday."""
    rolled = np.busday_offset(dates, 0, "forward")
    if clock.frequency != "daily":
        return rolled
    sessions = clock.calendar
    inside = (dates >= sessions[0]) & (dates <= sessions[-1])
    return np.where(inside, sessions[np.searchsorted(sessions, dates).clip(max=len(sessions) - 1)], rolled)


def _published(column: pd.Series, own: np.ndarray, clock: Clock, source: str) -> np.ndarray:
    """Per row: the first session that has seen `available_at`. A blank waits as long as the slowest row."""
    known = _days_known(read_stamps(column, source), clock)[1]
    blank = np.isnat(known)
    if blank.all():
        raise InputError(f"{source}: its column {column.name} is empty. Fill it in, or drop it.")
    known = np.where(blank, own + np.nanmax(known - own), known)
    return _session_from(known, clock)


def _period_ends(
    dates: np.ndarray, clock: Clock, stamped: Stamped | None, bar_data: bool, source: str
) -> np.ndarray:
    """For dates that label a period, the end of each one's period. Other dates stay."""
    distinct = np.unique(dates[~np.isnat(dates)])
    gap = typical_gap_days(distinct)
    sparse = bar_data and gap > 2 * 365 / BARS_PER_YEAR[clock.frequency]
    if stamped == "start" and 5 <= gap <= 370:
        ends = np.append(ends_of_periods(distinct), np.datetime64("NaT", "D"))
        return ends[np.searchsorted(distinct, dates)]
    if 25 <= gap <= 370:
        months = round(gap / _DAYS_PER_MONTH)
        ends = month_ends(dates.astype("datetime64[M]") + (months - 1) * MONTH)
        if sparse and months == 1:
            return ends
        if _are_starts(distinct, clock).mean() >= _SHARE_OF_STARTS:
            if months > 1 or clock.frequency != "monthly":
                note(
                    f"{source} is dated on the first of a month, and each row is held back until its "
                    "period's end. Set `stamped` to end if each row was known on its date."
                )
            return np.where(_are_starts(dates, clock), ends, dates)
    elif sparse and gap < 25:
        return period_stamps(dates, "weekly")
    return dates


def ends_of_periods(starts: np.ndarray) -> np.ndarray:
    """The day by which each period is over, from sorted, distinct starts that are a week to a year apart."""
    gap = typical_gap_days(starts)
    if gap <= 10:
        # A holiday delays a start, and not its week.
        late = (weekdays(starts) - usual_weekday(starts)) % 7
        return np.busday_offset(starts + (6 - late) * DAY, 0, roll="backward")
    if gap < 25:
        return starts + round(gap) * DAY
    # A period that starts mid-month closes a month later.
    months = round(gap / _DAYS_PER_MONTH) - start_months(starts)
    return month_ends(starts.astype("datetime64[M]") + months * MONTH)


def start_months(dates: np.ndarray) -> bool:
    """Whether the dates typically fall in a month's first week."""
    return bool(np.median(as_dates(dates).day) <= 7)


def _are_starts(dates: np.ndarray, clock: Clock) -> np.ndarray:
    """Whether each date is no later than its month's first business day, or first session."""
    firsts = days(dates.astype("datetime64[M]"))
    new_year = firsts == days(dates.astype("datetime64[Y]"))
    latest = np.busday_offset(firsts + new_year * DAY, 0, "forward")
    # Some exchanges open the year as late as 4 January.
    latest = np.where(new_year, np.maximum(latest, firsts + 3 * DAY), latest)
    return dates <= np.maximum(latest, _session_from(firsts, clock))


def _as_known(table: pd.DataFrame, written: np.ndarray, known: np.ndarray, source: str) -> pd.DataFrame:
    """A tidy panel on the days in `known`. Each cell is its asset's latest row by `written` known by then."""
    if (undated := np.isnat(written)).any():
        # This refuses a row that has values but no date.
        tidy_panel(table[undated].assign(date=pd.NaT), source)
        return _as_known(table[~undated], written[~undated], known[~undated], source)
    if "asset" not in table or "date" not in table:
        wide = table.drop(columns="date", errors="ignore")
        order = np.lexsort((written, known))
        current = written[order] == pd.Series(written[order]).cummax().groupby(known[order]).transform("max")
        rows = order[current]
        return tidy_panel(wide.iloc[rows].set_axis(as_dates(known[rows])), source)
    if table.shape[1] != 3:
        return tidy_panel(table, source)
    rows = table.assign(date=written, known=known).dropna(subset="asset").drop_duplicates()
    if (repeated := rows.duplicated(["date", "known", "asset"])).any():
        first = rows[repeated].iloc[0]
        raise InputError(f"{source}: {first['asset']} has two values on {first['date']}. Keep one.")
    rows = rows.sort_values(["date", "known"])
    dates, date_codes = np.unique(days(rows["known"]), return_inverse=True)
    asset_codes, assets = pd.factorize(as_names(rows["asset"]), sort=True)
    refuse_oversized(len(dates), len(assets), source)
    # Row r ranks as 2r + 1. An even rank is the blank of an asset that a day's rows leave out.
    ranks = np.zeros((len(dates), len(assets)), np.int64)
    _, starts = np.unique(days(rows["date"]), return_index=True)
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
        left_out = np.ones(len(assets), bool)
        left_out[asset_codes[start:stop]] = False
        ranks[date_codes[start:stop].min(), left_out] = 2 * start
    np.maximum.at(ranks, (date_codes, asset_codes), 2 * np.arange(len(rows)) + 1)
    ranks = np.maximum.accumulate(ranks)
    column = rows.drop(columns=["date", "asset", "known"]).iloc[:, 0]
    kind = np.float64 if pd.api.types.is_numeric_dtype(column) else object
    values = np.where(ranks % 2 == 1, column.to_numpy(kind, na_value=np.nan)[ranks // 2], np.nan)
    return pd.DataFrame(values, as_dates(dates), as_names(assets), dtype=kind)
