"""When a strategy decides."""

import datetime
import re
from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import PlainValidator, WithJsonSchema

from btfactor.data.clock import DAYS_PER_YEAR, PERIODS_PER_YEAR, SCHEDULES, Clock, as_date, period_numbers
from btfactor.errors import InputError, did_you_mean
from btfactor.words import counted, day

Rebalance = str | int | Sequence[datetime.date | str]
"""A period such as "monthly", "2 weeks" or "month start"; a number of bars; or a list of dates."""

_UNITS = dict(zip(("day", "week", "month", "quarter", "year"), SCHEDULES, strict=True))
_PERIOD = re.compile(rf"(?:([1-9]\d{{0,3}}) ?)?({'|'.join(_UNITS)})s?([ _]start)?")
_MOST_BARS = 10**6


class _Periods(NamedTuple):
    unit: str
    length: int = 1
    at_start: bool = False


def _periods(text: str, setting: str = "rebalance") -> _Periods:
    if text in SCHEDULES:
        return _Periods(text)
    match = _PERIOD.fullmatch(text)
    if match is None or match[2] == "day":
        choices = [*SCHEDULES, "2 weeks", "3 months", *(f"{unit} start" for unit in list(_UNITS)[1:])]
        remedy = f"{did_you_mean(text, choices)} A number counts bars, and dates go in a list."
        if count := re.fullmatch(r"(\d+) ?(?:days?|bars?|sessions?)?", text):
            remedy = f"For every {count[1]} bars, give the plain number {count[1]}."
        raise InputError(f"{setting} is {text!r}. {remedy}")
    return _Periods(_UNITS[match[2]], int(match[1] or 1), bool(match[3]))


def checked_schedule(rebalance: Any, setting: str = "rebalance") -> Rebalance:
    """`rebalance` as a text, a whole number, or sorted dates as texts."""
    if isinstance(rebalance, str):
        _periods(rebalance, setting)
        return rebalance
    if (
        isinstance(rebalance, Integral)
        and not isinstance(rebalance, bool)
        and 0 < int(rebalance) <= _MOST_BARS
    ):
        return int(rebalance)
    if isinstance(rebalance, list | tuple | pd.Index | pd.Series | np.ndarray) and len(rebalance):
        return tuple(sorted({day(as_date(date, setting)) for date in rebalance}))
    raise InputError(
        f"{setting} is {rebalance!r}. Give a period such as monthly, a number of bars from 1 to "
        f"{_MOST_BARS:,}, or a list of dates."
    )


_SCHEDULE_FORMS = [
    {"type": "string", "examples": [*SCHEDULES, "2 weeks", "month start"]},
    {"type": "integer", "minimum": 1},
    {"type": "array", "items": {"type": "string"}, "minItems": 1},
]
# pydantic would read `true` and 2.5 as some branch of the union, and complain once for each of the others.
CheckedSchedule = Annotated[
    Rebalance,
    PlainValidator(lambda given: checked_schedule(given)),
    WithJsonSchema({"anyOf": _SCHEDULE_FORMS}),
]


def scheduled(rebalance: Rebalance, clock: Clock, opening: int) -> np.ndarray:
    """A mask of the bars of `clock` that are due. A number of bars counts both ways from `opening`."""
    if isinstance(rebalance, int):
        return (np.arange(len(clock)) - opening) % rebalance == 0
    if not isinstance(rebalance, str):
        dates = pd.DatetimeIndex(rebalance)
        return np.isin(np.arange(len(clock)), clock.locate(dates[dates >= clock.dates[0]]))
    unit, length, at_start = _periods(rebalance)
    due = clock.period_ends(unit)
    if length > 1:
        # Counting periods from a fixed date makes "3 months" the calendar's quarters, whatever the start.
        due = np.diff(period_numbers(clock.calendar[: len(clock) + 1], unit) // length) != 0
    if at_start and unit == clock.frequency and length == 1:
        raise InputError(f"rebalance: {rebalance} needs bars shorter than {unit} ones. Choose {unit}.")
    return np.concatenate([[False], due[:-1]]) if at_start else due


def decisions_per_year(rebalance: Rebalance, clock: Clock) -> float:
    if isinstance(rebalance, int):
        return clock.bars_per_year / rebalance
    if not isinstance(rebalance, str):
        gaps = np.diff(pd.DatetimeIndex(rebalance)) / np.timedelta64(1, "D")
        return min(DAYS_PER_YEAR / float(np.median(gaps)), clock.bars_per_year) if len(gaps) else 1
    unit, length, _ = _periods(rebalance)
    per_year = clock.bars_per_year if unit == clock.frequency else PERIODS_PER_YEAR[unit]
    return per_year if length == 1 else per_year / length


def in_words(rebalance: Rebalance) -> str:
    """What follows "Decided"."""
    if isinstance(rebalance, int):
        return f"every {counted(rebalance, 'bar')}"
    if not isinstance(rebalance, str):
        return f"on {counted(len(rebalance), 'listed date')}"
    unit, length, at_start = _periods(rebalance)
    noun = next(noun for noun, own in _UNITS.items() if own == unit)
    every = f"every {noun if length == 1 else counted(length, noun)}"
    return f"on the first session of {every}" if at_start else every if length > 1 else unit
