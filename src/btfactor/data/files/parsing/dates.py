"""Dates as people and vendors write them, as session dates."""

import datetime
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from btfactor.data.clock import DAY, Stamps, days
from btfactor.data.files.parsing.cells import BLANKS, Column, is_date
from btfactor.data.stamps import local_times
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
    "epoch": r"-?\d{1,19}",
}
_TIME = re.compile(
    r"[ T](\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?"
    r"(?:(Z|UTC|GMT)|(?:UTC|GMT)?([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
_OPEN_END = re.compile(r"^9999(?:\D|$|1231\b|9999$)|\D9999$|^(?:present|current|0)$")
STAMPS = {"date": "date stamp", "available_at": "available_at stamp"}


class DateSettings(NamedTuple):
    day_first: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    keep_times: bool = False
    """Whether a column with times of day is also given whole, under its name in `STAMPS`."""


def _split_time(text: str) -> tuple[str, int, float]:
    """A cell's date in words and spaces, its seconds since midnight and its offset."""
    seconds = 0
    offset = np.nan
    if text[:1] == "-" and text[1:].isdigit():
        return text, seconds, offset
    if time := _TIME.search(text):
        hour, minute, second, half, utc, sign, offset_hours, offset_minutes = time.groups("")
        hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
        seconds = 3600 * hours + 60 * int(minute) + int(second or 0)
        if utc or sign:
            offset = float(f"{sign}1") * (3600 * int(offset_hours or 0) + 60 * int(offset_minutes or 0))
        text = text[: time.start()]
    words = re.findall(r"[0-9]+|[a-z]+", text.lower())
    return " ".join(word[:3] if word.isalpha() else word for word in words), seconds, offset


def _epoch_seconds(counts: pd.Series) -> pd.Series:
    """Seconds, or thousandths and so on, since 1970, as seconds. NaN where they may be any other numbers."""
    size = counts.abs().median()
    per_second = next(unit for unit in (1, 10**3, 10**6, 10**9) if size < 5e9 * unit or unit == 10**9)
    seconds = (counts / per_second).round()
    # Around 1970 the counts are short, and only their spacing tells them from a date such as 20211345.
    spaced = seconds.sort_values().diff().median() > 20 * 3600
    return seconds.where((seconds.abs() < 1e10) & (spaced | (seconds.abs() >= 1e8)))


def _read_as(words: pd.Series, form: str) -> np.ndarray:
    words = words.where(words.str.fullmatch(_FORMATS[form]))
    if words.isna().all():
        return np.full(len(words), "NaT", "datetime64[s]")
    if form == "spreadsheet serial":
        dates = pd.to_datetime(words.str[:5].astype(float), unit="D", origin="1899-12-30")
    elif form == "epoch":
        counts = words.astype(float)
        if words.dropna().map(is_date).mean() > 0.5:
            counts *= np.nan
        dates = pd.to_datetime(_epoch_seconds(counts), unit="s", errors="coerce")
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


def _read_declared(texts: list[str], form: str) -> tuple[np.ndarray, np.ndarray]:
    """Wall times and their offsets, by the user's `date_format`. A month or a year stands for its end."""
    try:
        dates = pd.to_datetime(pd.Series(texts), format=form, errors="coerce").dt
    except (ValueError, re.error) as error:
        raise InputError(f"date_format: '{form}' cannot be used ({error}).") from None
    wall = dates.tz_localize(None)
    offsets = (wall - dates.tz_convert(None)).dt.total_seconds() if dates.tz else np.full(len(texts), np.nan)
    if re.search("%[yY]", form) and not re.search("%[djUWV]", form):
        wall += pd.offsets.MonthEnd(0) if re.search("%[mbB]", form) else pd.offsets.YearEnd(0)
    return wall.to_numpy("datetime64[s]"), np.asarray(offsets)


def _read_text(columns: list[Column], settings: DateSettings) -> tuple[list[Stamps], str]:
    """The distinct cells of each column, in the one format that reads them all."""
    texts = [text for column in columns for text in column.texts()]
    given = np.array([not (text in BLANKS or _OPEN_END.search(text)) for text in map(str.lower, texts)], bool)
    starts = np.cumsum([len(column.distinct) for column in columns])[:-1]

    def by_column(wall: np.ndarray, offsets: np.ndarray) -> list[Stamps]:
        return list(map(Stamps, np.split(wall, starts), np.split(offsets, starts)))

    def refuse(bad: np.ndarray, fault: str) -> None:
        for column, own in zip(columns, np.split(bad & given, starts), strict=True):
            column.refuse_distinct(own, fault)

    if form := settings.date_format:
        wall, offsets = _read_declared(texts, form)
        refuse(np.isnat(wall), f", which is not a date of the form {form}. Correct one of the two.")
        return by_column(wall, offsets), form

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
    offsets = np.zeros(len(texts)) if form == "epoch" else split["offset"].to_numpy(float)
    return by_column(readings[form] + split["seconds"].to_numpy("timedelta64[s]"), offsets), form


def _read_together_or_apart(columns: list[Column], settings: DateSettings) -> tuple[list[Stamps], str]:
    """Columns settle each other's doubts. But users often convert one, and leave another as it came."""
    try:
        return _read_text(columns, settings)
    except InputError as error:
        try:
            stamps, forms = zip(*(_read_text([column], settings) for column in columns), strict=True)
        except InputError:
            raise error from None
        # Only a date that begins with its year is beyond doubt.
        if not set(forms) <= {"%Y %m %d", "%Y%m%d", forms[0]}:
            raise
    return [own for (own,) in stamps], forms[0]


def _read_typed(column: Column) -> Stamps:
    kind = column.distinct.type
    instants = column.distinct.to_numpy(zero_copy_only=False).astype("datetime64[s]")
    if not getattr(kind, "tz", None):
        return Stamps(instants, np.full(len(instants), np.nan))
    wall = column.distinct.to_pandas().dt.tz_localize(None).to_numpy("datetime64[s]")
    return Stamps(wall, (wall - instants) / np.timedelta64(1, "s"))


def _local(stamps: Stamps, column: Column, timezone: str | None) -> np.ndarray:
    """Wall times at the exchange."""
    local = local_times(stamps.wall, stamps.offsets, timezone)
    if local is None:
        column.refuse_distinct(
            ~np.isnan(stamps.offsets),
            ", and the file does not say which session that is. Name the exchange's zone, such as "
            "`timezone: America/New_York`.",
        )
    return stamps.wall if local is None else local


def _iso_stamps(stamps: Stamps, timezone: str | None) -> np.ndarray:
    """The stamps as ISO text, which alone can hold offsets that change with the season. None where blank."""
    if timezone:
        local = local_times(stamps.wall, stamps.offsets, timezone)
        stamps = stamps if local is None else Stamps(local, stamps.offsets * np.nan)
    texts = np.full(len(stamps.wall) + 1, None)
    for number in np.flatnonzero(~np.isnat(stamps.wall)):
        offset = stamps.offsets[number]
        zone = None if np.isnan(offset) else datetime.timezone(datetime.timedelta(seconds=offset))
        texts[number] = stamps.wall[number].item().replace(tzinfo=zone).isoformat()
    return texts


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
        read, form = _read_together_or_apart(list(written.values()), settings)
        stamps |= dict(zip(written, read, strict=True))
    dates = {}
    for name, column in columns.items():
        if name == "available_at":
            # A time of day may be after the close, so the figure counts from the next day.
            local = stamps[name].wall + (DAY - np.timedelta64(1, "s"))
        else:
            local = _local(stamps[name], column, settings.timezone)
        dates[name] = np.append(days(local), np.datetime64("NaT", "D")).astype("datetime64[us]")[column.codes]
        if settings.keep_times and name in STAMPS and (stamps[name].wall > days(stamps[name].wall)).any():
            dates[STAMPS[name]] = _iso_stamps(stamps[name], settings.timezone)[column.codes]
    return dates, form
