"""Short silences: the bars that a name misses without losing its place in the book or in windows."""

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.data.clock import DAY, Clock, days
from btfactor.data.exchanges import exchange

Holidays = list[tuple[np.ndarray, np.ndarray]]
"""Per exchange: its assets' columns, and a mask of the bars on which it is open."""

# A name silent for a whole month has more often left the market than missed a print, so it gets one bar.
_MISSED_BARS = {"daily": 2, "weekly": 2, "monthly": 1}
# From the last session before the longest regular holidays, in China and Japan, to their last day.
_LONGEST_CLOSURE = 11 * DAY
# Names that fall silent on one bar are an exchange on holiday if they are this share of those trading.
_CLOSED_SHARE = 0.1
_ZERO_WHEN_MISSED = ("return", "local_return", "synchronised_return", "volume", "traded_value")
# Yesterday's would pass for a price at which the name traded today.
_BLANK_WHEN_MISSED = ("open", "high", "low")


@kernel
def _mark(tradable: np.ndarray, known: np.ndarray, reach: np.ndarray, bars: int, missed: np.ndarray) -> None:
    """Fill `missed`. `reach` is, per bar, the earliest last trade that a closure can explain."""
    last = np.full(tradable.shape[1], -1)
    trading = np.zeros(len(tradable), np.int64)
    silent_since = np.zeros(len(tradable), np.int64)
    for t in range(len(tradable)):
        silent_since[reach[t] : t] = 0
        for i in range(tradable.shape[1]):
            if tradable[t, i]:
                last[i] = t
                trading[t] += i < known[t]
            elif last[i] >= reach[t] and i < known[last[i]]:
                silent_since[last[i]] += 1
        # Names that have yet to enter are left out of the counts, since a cut market does not have them.
        for i in range(tradable.shape[1]):
            since = last[i]
            if 0 <= since < t:
                closed = since >= reach[t] and silent_since[since] >= max(2, _CLOSED_SHARE * trading[since])
                missed[t, i] = closed or t - since <= bars


def missed_bars(clock: Clock, tradable: np.ndarray, known: np.ndarray, holidays: Holidays) -> np.ndarray:
    """Bars x assets: the first bar or two without a trade, and a holiday that part of the market shares.

    It never reads a later bar, so a name that has left for good also keeps its place that long. Over its
    exchange's `holidays`, a name stays as it was on the session before, and they do not count.
    """
    dates = days(clock.dates)
    missed = _missed(dates, clock.frequency, tradable, known)
    for columns, is_open in holidays:
        own = tradable[np.ix_(is_open, columns)]
        silent = _missed(dates[is_open], clock.frequency, own, np.searchsorted(columns, known[is_open]))
        in_place = np.vstack([np.zeros(len(columns), bool), own | silent])[np.cumsum(is_open)]
        missed[:, columns] = in_place & ~tradable[:, columns]
    return missed


def _missed(dates: np.ndarray, frequency: str, tradable: np.ndarray, known: np.ndarray) -> np.ndarray:
    missed = np.zeros(tradable.shape, bool)
    if not tradable.all():
        reach = np.searchsorted(dates, dates - _LONGEST_CLOSURE)
        _mark(tradable, known, reach, _MISSED_BARS[frequency], missed)
    return missed


def holidays_of(clock: Clock, calendars: pd.Series) -> Holidays:
    """Of the exchanges among the assets' `calendars` that are shut on a daily bar."""
    if clock.frequency != "daily":
        return []
    dates = days(clock.dates)
    holidays = []
    for code in calendars.dropna().unique():
        closed = exchange(code, dates[0], clock.calendar[-1]).closed_on(dates)
        if closed.any():
            holidays.append((np.flatnonzero(calendars == code), ~closed))
    return holidays


def bridged(
    name: str, values: np.ndarray, bars: np.ndarray, columns: np.ndarray, *, copy: bool = True
) -> np.ndarray:
    """The field `name` with its blanks at (`bars`, `columns`) filled in. Without `copy`, in place."""
    if values.dtype.kind != "f" or name in _BLANK_WHEN_MISSED:
        return values
    blank = np.isnan(values[bars, columns])
    if not blank.any():
        return values
    values = values.copy() if copy else values
    _fill(values, bars[blank], columns[blank], name in _ZERO_WHEN_MISSED)
    return values


@kernel
def _fill(values: np.ndarray, bars: np.ndarray, columns: np.ndarray, zero: bool) -> None:
    for cell in range(len(bars)):
        t = bars[cell]
        i = columns[cell]
        # What was unknown before the silence stays unknown.
        values[t, i] = 0.0 if zero and not np.isnan(values[t - 1, i]) else values[t - 1, i]
