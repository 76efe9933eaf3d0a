"""Dates as people and vendors write them, as session dates."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from btfactor.data.clock import DAY, days
from btfactor.data.files.cells import BLANKS, Column
from btfactor.errors import InputError

_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_MONTHS = ("%Y%m", "%Y %m", "%m %Y", "%b %Y", "%Y %b")
# Formats apply once every run of separators is one space. The patterns keep 202011 from being 1 January.
_FORMATS = {
    "%Y %m %d": r"\d{4} \d\d? \d\d?",
    "%Y%m%d": r"\d{8}",
    **dict.fromkeys((*_DAY_FIRST, *_MONTH_FIRST), r"\d\d? \d\d? \d+"),
    **dict.fromkeys(("%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d"), r"(?=.*[a-z])\w+ \w+ \w+"),
    **dict.fromkeys(_MONTHS, r"\d{6}|\w+ \w+"),
    "spreadsheet serial": r"[1-6]\d{4}(?: \d+)?",
    "epoch seconds": r"\d{9,10}",
    "epoch milliseconds": r"\d{12,13}",
}
_TIME = re.compile(
    r"[ T](\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?"
    r"(?:(Z|UTC|GMT)|(?:UTC|GMT)?([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
_OPEN_END = re.compile(r"^9999|\D9999$|^(?:present|current)$")
_HOUR = np.timedelta64(1, "h")


class DateSettings(NamedTuple):
    day_first: bool | None = None
    date_format: str | None = None
    timezone: str | None = None


class _Stamps(NamedTuple):
    wall: np.ndarray
    """`datetime64[s]` as written."""
    offsets: np.ndarray
    """Seconds ahead of UTC; NaN without a zone."""


def _split_time(text: str) -> tuple[str, int, float]:
    """A cell's date in words and spaces, its seconds since midnight and its offset."""
    seconds, offset = 0, np.nan
    if time := _TIME.search(text):
        hour, minute, second, half, utc, sign, offset_hours, offset_minutes = time.groups("")
        hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
        seconds = 3600 * hours + 60 * int(minute) + int(second or 0)
        if utc or sign:
            offset = float(f"{sign}1") * (3600 * int(offset_hours or 0) + 60 * int(offset_minutes or 0))
        text = text[: time.start()]
    return (
        " ".join(word[:3] if word.isalpha() else word for word in re.findall(r"[0-9]+|[a-z]+", text.lower())),
        seconds,
        offset,
    )


def _read_as(words: pd.Series, form: str) -> np.ndarray:
    words = words.where(words.str.fullmatch(_FORMATS[form]))
    if words.isna().all():
        return np.full(len(words), "NaT", "datetime64[s]")
    if form == "spreadsheet serial":
        dates = pd.to_datetime(words.str[:5].astype(float), unit="D", origin="1899-12-30")
    elif form.startswith("epoch"):
        dates = pd.to_datetime(
            words.astype(float), unit="s" if form == "epoch seconds" else "ms", errors="coerce"
        )
    else:
        dates = pd.to_datetime(words, format=form, errors="coerce")
    if form in _MONTHS:
        dates = dates + pd.offsets.MonthEnd(0)
    if "%y" in form:
        dates = dates.mask(dates.dt.year > pd.Timestamp.today().year + 1, dates - pd.DateOffset(years=100))
    return dates.where(dates.dt.year.between(1800, 2200)).to_numpy("datetime64[s]")


def _every_month(dates: np.ndarray) -> bool:
    """Whether there is one date a month, across a new year. Read the other way, such dates leap 11 months."""
    months = np.unique(dates).astype("datetime64[M]").astype(int)
    return bool((np.diff(months) == 1).all() and months[0] // 12 != months[-1] // 12)


def _year_may_lead(words: pd.Series, dates: np.ndarray) -> bool:
    """Whether dates such as 24-01-15 are in better order when the first number is taken for the year."""
    rival = pd.to_datetime(words, format="%y %m %d", errors="coerce")
    ours, theirs = (abs(np.sign(np.diff(days(reading)).astype(int)).sum()) for reading in (dates, rival))
    return bool(rival.notna().all() and theirs > ours)


def _read_text(columns: list[Column], settings: DateSettings) -> tuple[_Stamps, str]:
    """The distinct cells of all the columns, end to end, in the one format that reads them all."""
    texts = [text for column in columns for text in column.texts()]
    given = np.array(
        [text.lower() not in BLANKS and not _OPEN_END.search(text.lower()) for text in texts], bool
    )

    def refuse(bad: np.ndarray, fault: str) -> None:
        for column, own in zip(columns, _divide(bad & given, columns), strict=True):
            column.refuse_distinct(own, fault)

    if form := settings.date_format:
        try:
            dates = pd.to_datetime(pd.Series(texts), format=form, errors="coerce").dt.tz_localize(None)
        except (ValueError, re.error) as error:
            raise InputError(f"date_format: '{form}' cannot be used ({error}).") from None
        refuse(dates.isna().to_numpy(), f", which is not a date of the form {form}. Correct one of the two.")
        if not re.search("%[dj]", form):
            dates = dates + pd.offsets.MonthEnd(0)
        return _Stamps(dates.to_numpy("datetime64[s]"), np.full(len(texts), np.nan)), form

    split = pd.DataFrame(map(_split_time, texts), columns=["words", "seconds", "offset"])
    barred = {None: (), True: _MONTH_FIRST, False: _DAY_FIRST}[settings.day_first]
    readings = {}
    for form in (form for form in _FORMATS if form not in barred):
        readings[form] = _read_as(split["words"].astype(object).where(given), form)
        if not np.isnat(readings[form][given]).any() and form not in _DAY_FIRST:
            break
    faults = {form: np.isnat(dates) & given for form, dates in readings.items()}
    form = min(faults, key=lambda form: faults[form].sum())
    like = f" like '{texts[int((given & ~faults[form]).argmax())]}'" if (given & ~faults[form]).any() else ""
    refuse(faults[form], f", which is not a date{like}. Correct or remove it, or set `date_format`.")
    rivals = [form for form in faults if not faults[form].any()]
    if len(rivals) > 1 and (differ := readings[rivals[0]] != readings[rivals[1]])[given].any():
        rivals = [form for form in rivals if _every_month(readings[form][given])]
        if len(rivals) != 1:
            refuse(differ, ", and no date in the file says whether the day or the month comes first. "
                   "Set `day_first: true` or `day_first: false`.")  # fmt: skip
        form = rivals[0] if rivals else form
    if settings.day_first is None and "%y" in form:
        doubt = given & _year_may_lead(split["words"][given], readings[form][given])
        refuse(doubt, ', and the year may come first. Set `date_format`, such as "%y-%m-%d", or `day_first`.')
    offsets = np.zeros(len(texts)) if form.startswith("epoch") else split["offset"].to_numpy(float)
    return _Stamps(readings[form] + split["seconds"].to_numpy("timedelta64[s]"), offsets), form


def _read_typed(column: Column) -> _Stamps:
    kind = column.distinct.type
    instants = column.distinct.to_numpy(zero_copy_only=False).astype("datetime64[s]")
    if not getattr(kind, "tz", None):
        return _Stamps(instants, np.full(len(instants), np.nan))
    wall = column.distinct.to_pandas().dt.tz_localize(None).to_numpy("datetime64[s]")
    return _Stamps(wall, (wall - instants) / np.timedelta64(1, "s"))


def _divide(values: np.ndarray, columns: list[Column]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(column.distinct) for column in columns])[:-1])


def _local(stamps: _Stamps, column: Column, timezone: str | None) -> np.ndarray:
    """Wall times at the exchange."""
    wall, offsets = stamps
    zoned = ~np.isnan(offsets) & ~np.isnat(wall)
    clock = (wall - days(wall))[zoned]
    # Midnight is a date with a zone attached, whichever zone that is.
    if not clock.any():
        return wall
    instants = wall - np.nan_to_num(offsets).astype("timedelta64[s]")
    if timezone:
        try:
            there = pd.DatetimeIndex(instants, tz="UTC").tz_convert(timezone).tz_localize(None)
            return np.where(zoned, there.to_numpy("datetime64[s]"), wall)
        except (KeyError, ValueError, OSError):
            raise InputError(f"timezone: '{timezone}' is unknown. Write it like America/New_York.") from None
    dates = days(wall[zoned])
    office_hours = offsets[zoned].any() and ((clock >= 8 * _HOUR) & (clock <= 18 * _HOUR)).all()
    if office_hours and np.is_busday(dates).all():
        return wall
    # Sessions are on weekdays, so a week of stamps shows which side of midnight the exchange was on.
    readings = (days(instants[zoned] + hours * _HOUR) for hours in range(-12, 15))
    sessions = {reading.tobytes(): reading for reading in readings if np.is_busday(reading).all()}
    sunday_market = office_hours and not np.is_busday(dates, weekmask="Sat").any()
    if len(sessions) != 1 or sunday_market:
        column.refuse_distinct(
            zoned,
            ", and the file does not say which session that is. Name the exchange's zone, such as "
            "`timezone: America/New_York`.",
        )
    local = wall.copy()
    local[zoned] = sessions.popitem()[1]
    return local


def _is_typed(column: Column) -> bool:
    return pa.types.is_timestamp(column.distinct.type) or pa.types.is_date(column.distinct.type)


def parse_dates(
    columns: Mapping[str, Column], settings: DateSettings
) -> tuple[dict[str, np.ndarray], str | None]:
    """Each column as `datetime64[us]` days, NaT where blank, and the format that its text was in."""
    stamps = {name: _read_typed(column) for name, column in columns.items() if _is_typed(column)}
    written = {name: column for name, column in columns.items() if name not in stamps}
    form = None
    if written:
        joined, form = _read_text(list(written.values()), settings)
        parts = (_divide(values, list(written.values())) for values in joined)
        stamps |= dict(zip(written, map(_Stamps, *parts), strict=True))
    dates = {}
    for name, column in columns.items():
        if name == "available_at":
            # A time of day may be after the close, so the figure counts from the next day.
            local = stamps[name].wall + (DAY - np.timedelta64(1, "s"))
        else:
            local = _local(stamps[name], column, settings.timezone)
        dates[name] = np.append(days(local), np.datetime64("NaT", "D")).astype("datetime64[us]")[column.codes]
    return dates, form
