"""Which rows of the main table are a market's bars, and their clock."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly.fields import VOLUME_FIELDS, is_published
from btfactor.data.assembly.inputs import Inputs
from btfactor.data.assembly.instruments import Venues, declared_venues
from btfactor.data.assembly.sessions import by_venue
from btfactor.data.assembly.tables import Tables
from btfactor.data.clock import BARS_PER_YEAR, Clock, Stamps, finished_bars, infer_frequency, period_stamps
from btfactor.data.exchanges import close_apart, is_joint, joint_code
from btfactor.data.notes import note
from btfactor.data.panels import tidy_panel, with_keys
from btfactor.data.stamps import read_stamps
from btfactor.errors import InputError, did_you_mean


class Bars:
    """`table` is the main one, as it was given."""

    def __init__(self, table: pd.DataFrame, tables: Tables, inputs: Inputs) -> None:
        panel = tables.panel
        volume = None
        name = next((name for name in VOLUME_FIELDS if name in tables.fields), "")
        if name and not is_published(tables.fields[name]):
            volume = tables.fields[name] = tidy_panel(tables.fields[name], tables.source)
        quoted = ~np.isnan(panel.to_numpy())
        origin = tables.sources["instruments"]
        venues = declared_venues(tables.instruments, panel.columns, inputs.calendar, origin)
        self.sessions = by_venue(tables, quoted, volume, venues)
        """Of each exchange."""
        rows = np.unique(np.concatenate([each.rows for each in self.sessions]))
        clock = _clock(panel.index[rows], venues.calendar, inputs, tables.source)
        stamps = _timed_stamps(table, tables.source)
        self.clock = replace(clock, stamps=stamps, staggered=_staggered(venues, clock))
        self.rows = rows[: len(clock)]
        """Per bar: its row in the main table."""
        self.dates = panel.index[self.rows]
        """Per bar: its date in the main table."""
        self.quoted = quoted if len(clock) == len(quoted) else quoted[self.rows]
        """Bars x the main table's columns."""


def _clock(dates: pd.DatetimeIndex, calendar: str | None, inputs: Inputs, source: str) -> Clock:
    frequency = inputs.frequency or infer_frequency(dates, source)
    if frequency not in BARS_PER_YEAR:
        raise InputError(f"frequency: '{frequency}' is unknown. {did_you_mean(frequency, BARS_PER_YEAR)}")
    stamped = inputs.stamped or {}
    mondays_close = "end" in (stamped.get("prices"), stamped.get("returns"))
    count = finished_bars(dates, frequency, calendar, mondays_close) if len(dates) else 0
    if count < 2:
        raise InputError(f"{source}: there are {count} finished {frequency} bars. Give at least two.")
    if count < len(dates):
        note(f"The last {frequency} bar, dated {dates[-1]:%Y-%m-%d}, was unfinished and is left out.")
    stamps = period_stamps(dates, frequency, mondays_close)[:count]
    if (repeated := stamps[1:] == stamps[:-1]).any():
        first, second = dates[repeated.argmax() :][:2]
        raise InputError(
            f"{source}: the bars are {frequency}, but {first:%Y-%m-%d} and {second:%Y-%m-%d} fall in one "
            "period. Give every asset the same date for a period."
        )
    year = inputs.bars_per_year
    if year is not None and (isinstance(year, bool) or year not in range(1, 367)):
        raise InputError(f"bars_per_year is {year!r}. Give a whole number from 1 to 366.")
    return Clock.of(stamps, frequency, calendar, year and int(year))


def _staggered(venues: Venues, clock: Clock) -> bool:
    known = joint_code(calendar for calendar, _, _ in venues.columns if calendar)
    return venues.presumed_apart or (is_joint(known) and close_apart(known, *clock.calendar[[0, -1]]))


def _timed_stamps(table: Any, source: str) -> Stamps | None:
    """The distinct stamps of the main table, if they have a zone or times of day."""
    table = with_keys(table)
    dates = pd.Index(table["date"]) if "date" in table else table.index
    if isinstance(dates, pd.RangeIndex) or dates.dtype.kind in "iu":
        return None
    # A long table has millions of rows, and its first few tell.
    first = read_stamps(dates[:50], source)
    if first.zone is None and not first.have_times:
        return None
    return read_stamps(dates.dropna().unique(), source)
