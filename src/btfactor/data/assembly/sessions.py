"""Which of a table's dates are sessions."""

from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.assembly.instruments import Venues
from btfactor.data.assembly.tables import Kind, Tables
from btfactor.data.clock import DAY, days, period_stamps, typical_gap_days
from btfactor.data.exchanges import exchange
from btfactor.data.notes import note
from btfactor.words import counted, first_few

# A date with no more than this share of the usual quotes is no session.
_STRAY_SHARE = 0.1
# On a Saturday or Sunday, anything under this share is none.
_WEEKEND_SHARE = 0.5
# The usual number is that of the sessions in this many days. After them, a market that shrank is believed.
_RECENT_DAYS = 12
_DAYS_THAT_SHOW_FILLING = 21
# Fewer names than this may all stand still on an open day.
_NAMES_THAT_SHOW_A_HOLIDAY = 5


class Sessions(NamedTuple):
    """The `rows` of a table on which its `columns` trade."""

    rows: np.ndarray
    columns: np.ndarray


def by_venue(
    tables: Tables, quoted: np.ndarray, volume: pd.DataFrame | None, venues: Venues
) -> list[Sessions]:
    """`_session_rows` for each exchange by itself. In place, a quote on another row stops being `quoted`."""
    panel = tables.panel
    if len(venues.columns) == 1 or typical_gap_days(panel.index) >= 5:
        rows = _session_rows(panel, quoted, volume, tables.kind, venues.calendar, tables.source)
        return [Sessions(rows, np.arange(panel.shape[1]))]
    found = []
    for calendar, name, columns in venues.columns:
        own = panel.iloc[:, columns]
        traded = None if volume is None else volume.reindex(columns=own.columns)
        label = tables.source if calendar else f"{tables.source}, for the assets in {name}"
        rows = _session_rows(own, quoted.take(columns, 1), traded, tables.kind, calendar, label)
        quoted[np.ix_(np.setdiff1d(np.arange(len(panel)), rows), columns)] = False
        found.append(Sessions(rows, columns))
    return found


def _session_rows(
    panel: pd.DataFrame,
    quoted: np.ndarray,
    volume: pd.DataFrame | None,
    kind: Kind,
    calendar: str | None,
    source: str,
) -> np.ndarray:
    """The rows of a tidy `panel` that are sessions. It has numbers where it is `quoted`."""
    # Summing bytes into a narrow integer is several times faster than count_nonzero.
    counts = quoted.view(np.uint8).sum(axis=1, dtype=np.uint32).astype(np.int64)
    rows = np.flatnonzero(counts)
    if (filled := _filled_days(panel, kind)[rows]).any():
        note(f"{source}: {filled.sum():,} weekend days and holidays, filled forward, are left out.")
        rows = rows[~filled]
    if len(rows) < 3:
        return rows
    dates = days(panel.index)[rows]
    gap = typical_gap_days(dates)
    if gap >= 5:
        stray = _stray_in_period(dates, quoted[rows], gap)
    else:
        stray = _stray_days(dates, (counts - _untraded(panel, quoted, counts, volume))[rows])
    closed = np.zeros(len(rows), bool)
    if calendar is not None and gap < 5:
        known = exchange(calendar, dates[0], dates[-1])
        stray &= ~known.covers(dates)
        closed = known.closed_on(dates)
        if closed.any():
            note(
                f"{source}: {calendar} was closed on {counted(closed.sum(), 'date')} with quotes "
                f"({first_few(dates[closed])}). Those are no bars, and their moves count in the next session."
            )
        if len(missing := known.missing_from(dates)):
            note(
                f"{source}: there is no quote on {counted(len(missing), 'session')} of {calendar} "
                f"({first_few(missing)}). Their moves count in the next bar."
            )
        if known.last < dates[-1] + _RECENT_DAYS * DAY:
            note(f"The holidays of {calendar} are known up to {known.last}. Later ones are guessed.")
    if stray.any():
        note(
            f"{source}: almost no name trades on {counted(stray.sum(), 'date')} ({first_few(dates[stray])}). "
            "Those are taken for holidays, and their moves count in the next session."
        )
    return rows[~(stray | closed)]


def _filled_days(panel: pd.DataFrame, kind: Kind) -> np.ndarray:
    """A mask of the closed days in a table that was filled forward over every calendar day.

    Kept as bars, they would let Friday's decision fill on Saturday at Friday's price, and stretch the year.
    """
    weekend = ~np.is_busday(days(panel.index))
    none = np.zeros(len(panel), bool)
    if len(panel) < _DAYS_THAT_SHOW_FILLING or not 0.2 < weekend.mean() < 0.4:
        return none
    changes = panel if kind == "returns" else panel.ffill().diff().where(panel.notna())
    still = (changes.fillna(0) == 0).all(axis=1).to_numpy()
    # Made-up prices that hardly ever move say nothing about which days were open.
    if not still[weekend].all() or still[~weekend].mean() > 0.5:
        return none
    return weekend | (still & (changes.count(axis=1).to_numpy() >= _NAMES_THAT_SHOW_A_HOLIDAY))


def _untraded(
    panel: pd.DataFrame, quoted: np.ndarray, counts: np.ndarray, volume: pd.DataFrame | None
) -> np.ndarray:
    """Per row: the quotes with no volume, where those are most. Some vendors write such rows on holidays."""
    untraded = np.zeros(len(panel), np.int64)
    if volume is None:
        return untraded
    zero = volume.to_numpy() == 0
    if not zero.any():
        return untraded
    rows = panel.index.get_indexer(volume.index)
    suspects = np.flatnonzero((rows >= 0) & (2 * np.count_nonzero(zero, axis=1) > counts[rows]))
    columns = panel.columns.get_indexer(volume.columns)
    both = zero[suspects] & quoted[rows[suspects]][:, columns] & (columns >= 0)
    untraded[rows[suspects]] = both.sum(axis=1)
    return np.where(counts >= _NAMES_THAT_SHOW_A_HOLIDAY, untraded, 0)


def _stray_days(dates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A mask of the days with far fewer trades than the sessions just before. Later days play no part."""
    stray = np.zeros(len(dates), bool)
    weekend = ~np.is_busday(dates)
    # The first day has nothing before it, and would hand the opening book to its few names.
    stray[0] = _is_thin(counts[0], counts[1], weekend[0])
    firsts = np.searchsorted(dates, dates - _RECENT_DAYS * DAY)
    padded = np.concatenate([np.zeros(_RECENT_DAYS, counts.dtype), counts])
    most = np.lib.stride_tricks.sliding_window_view(padded, _RECENT_DAYS + 1).max(axis=1)
    for row in np.flatnonzero(counts < _WEEKEND_SHARE * most):
        recent = slice(firsts[row], row)
        if usual := counts[recent][~stray[recent]].tolist():
            stray[row] = _is_thin(counts[row], median(usual), weekend[row])
    return stray


def _is_thin(count: int, usual: float, weekend: bool) -> bool:
    if count == 0:
        return usual >= _NAMES_THAT_SHOW_A_HOLIDAY
    return count < _WEEKEND_SHARE * usual if weekend else count <= _STRAY_SHARE * usual


def _stray_in_period(dates: np.ndarray, quoted: np.ndarray, gap: float) -> np.ndarray:
    """Among weekly or monthly dates: a few extra quotes of names that also have their period's own."""
    stray = np.zeros(len(dates), bool)
    stamps = period_stamps(dates, "weekly" if gap <= 10 else "monthly")
    counts = np.count_nonzero(quoted, axis=1)
    for stamp in np.unique(stamps[1:][stamps[1:] == stamps[:-1]]):
        rows = np.flatnonzero(stamps == stamp)
        fullest = rows[counts[rows].argmax()]
        extra = ~(quoted[rows] & ~quoted[fullest]).any(axis=1)
        stray[rows] = extra & (counts[rows] <= _STRAY_SHARE * counts[fullest])
    return stray
