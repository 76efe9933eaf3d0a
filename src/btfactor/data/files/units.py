"""Percent or decimal, annual or per period, start or end: settled by the file, or refused."""

from typing import NoReturn

import numpy as np
import pandas as pd

from btfactor.data.clock import DAY, as_dates, days, period_stamps, typical_gap_days
from btfactor.errors import InputError

# A rate that has not been quoted for longer than this is missing, not unchanged.
_RATE_HOLDS_DAYS = 45


def _refuse_percent_header(what: str, file: str) -> NoReturn:
    raise InputError(
        f"{file}: its header says percent, but {what}, as a decimal would. A spreadsheet keeps 1% as 0.01. "
        "Set `unit: percent` or `unit: decimal`."
    )


def check_returns(values: np.ndarray, gap_days: float, percent: bool, file: str) -> None:
    """Stop at returns whose size, as a whole, is not that of decimals, or of the header's `percent`."""
    sample = np.abs(values[:: max(len(values) // 100_000, 1) | 1])
    sample = sample[sample > 0]
    # A short table may be a worked example with round, large moves.
    limit = 0.6 if len(sample) < 20 else 0.08 if gap_days < 5 else 0.15 if gap_days < 20 else 0.3
    if not len(sample):
        return
    typical = np.median(sample)
    if percent and typical < min(limit, 0.3):
        _refuse_percent_header(f"the typical return reads {typical:.3g}", file)
    if not percent and typical > limit:
        raise InputError(
            f"{file}: the typical return is {typical:.3g}, which as a decimal is {typical:.0%} a bar. Set "
            "`unit: percent`, or `unit: decimal` if that is right. If these are prices, give them as "
            "`prices:`."
        )


def check_weights(frame: pd.DataFrame, percent: bool, file: str) -> None:
    gross = frame["value"].abs().groupby(frame["date"]).sum().median()
    if percent and 0 < gross <= 20:
        _refuse_percent_header(f"a date's sum of weights reads {gross:.4g}", file)
    if not percent and gross > 20:
        raise InputError(
            f"{file}: a date's weights add up to {gross:.4g} times capital. Set `unit: percent`, or "
            "`unit: decimal` if that is right."
        )


def _settle_rate(rates: pd.Series, unit: str | None, rate: str | None, file: str) -> tuple[str, str]:
    """The one reading of a risk-free series that is believable."""
    per_year = min(365.25 / typical_gap_days(rates.index), 252)
    peak = rates.abs().quantile(0.9)
    annual = {
        (units, period): peak
        / (100 if units == "percent" else 1)
        * (per_year if period == "per_period" else 1)
        for units in ("decimal", "percent")
        for period in ("per_period", "annual")
        if unit in (None, units) and rate in (None, period)
    }
    # Rates have been near zero for years, and in some countries far above 25%. So a reading is ruled out
    # only when it is extreme, and ruled in only when it is ordinary.
    possible = [reading for reading, size in annual.items() if 0.0003 <= size <= 1]
    if len(annual) == 1 or peak == 0:
        return next(iter(annual))
    if len(possible) == 1 and annual[possible[0]] <= 0.25:
        return possible[0]
    rival = ("decimal", "annual") in possible
    if annual.get(("decimal", "per_period"), 1) <= 0.25 and peak < 0.005 and not rival:
        return "decimal", "per_period"
    readings = ", ".join(f"{size:.2%} as {units} {period}" for (units, period), size in annual.items())
    raise InputError(
        f"{file}: a risk-free value of {peak:.4g} is, a year, {readings}. Say which with "
        "`unit: decimal` or `unit: percent`, and `rate: per_period` or `rate: annual`."
    )


def risk_free_returns(
    rates: pd.Series, unit: str | None, rate: str | None, file: str, actual_360: bool
) -> tuple[pd.Series, list[str]]:
    """Decimal returns per period from a sorted series of rates, and a note if its unit had to be inferred."""
    notes = []
    if len(rates) < 2:
        raise InputError(
            f"{file}: there are {len(rates)} risk-free values. For a fixed rate, write `risk_free: 0.04`."
        )
    if None in (unit, rate):
        unit, rate = _settle_rate(rates, unit, rate, file)
        notes.append(f"{file}: going by its size, the risk-free rate is {rate.replace('_', ' ')} and {unit}.")
    rates = rates / 100 if unit == "percent" else rates
    if rate == "per_period":
        return rates, notes
    # Each day earns the rate quoted before it began.
    quoted = days(rates.index)
    reach = int(max(typical_gap_days(quoted) + 1, 4))
    every_day = as_dates(np.arange(quoted[0], quoted[-1] + (reach + 1) * DAY, DAY))
    held = rates.reindex(every_day).ffill(limit=max(_RATE_HOLDS_DAYS, reach)).shift().dropna()
    return held / 360 if actual_360 else (1 + held) ** (1 / 365) - 1, notes


def restamp(frame: pd.DataFrame, stamped: str | None, role: str, file: str) -> list[str]:
    """In place: move the stamps of weeks and longer periods to where the market's clock expects them."""
    dates = days(np.sort(frame["date"].unique()))
    gap = typical_gap_days(dates)
    if 5 <= gap <= 10 and np.is_busday(dates, weekmask="Sun").all():
        if stamped is None and role not in ("signals", "weights", "universe"):
            raise InputError(
                f"{file}: its weekly bars are dated on Sundays, which some vendors use for the week before "
                "and others for the week after. Set `stamped: start` or `stamped: end`."
            )
        if stamped is not None:
            frame["date"] += pd.Timedelta(days=5 if stamped == "start" else -2)
            return [_unfinished(file)] * (stamped == "start" and role in ("prices", "returns"))
    first_days = 25 <= gap <= 366 and (dates == dates.astype("datetime64[M]")).all()
    if role in ("prices", "returns"):
        return [_unfinished(file)] if first_days or (stamped == "start" and gap >= 5) else []
    if 5 <= gap <= 366 and (
        stamped == "start" or (first_days and stamped is None and role in ("signals", "fields"))
    ):
        ends = as_dates(period_stamps(frame["date"], "monthly" if gap > 10 else "weekly"))
        frame["date"] = ends + pd.offsets.MonthEnd(round(gap / 30.4) - 1) if gap > 35 else ends
        if stamped is None:
            return [
                f"{file} is dated on the first of a month, and each row is held back until its period's end. "
                "Set `stamped: end` if each row was known on its date."
            ]
    return []


def _unfinished(file: str) -> str:
    return f"{file}: bars are dated at their period's start and moved to its end. The last may be unfinished."
