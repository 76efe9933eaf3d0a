"""Percent or decimal, annual or per period, missing or not: settled by the file, or refused."""

from typing import NoReturn

import numpy as np
import pandas as pd

from btfactor.data.assembly.series import are_levels
from btfactor.data.clock import DAY, as_dates, days, typical_gap_days
from btfactor.data.files.table import FileTable
from btfactor.data.notes import note
from btfactor.data.vendors.layouts import MISSING_CODES, rate_basis
from btfactor.errors import InputError

# A rate that has not been quoted for longer than this is missing, not unchanged.
_RATE_HOLDS_DAYS = 45


class PercentError(InputError):
    """Returns that are too large for decimals, and too often negative for prices."""


def _refuse_percent_header(what: str, file: str) -> NoReturn:
    raise InputError(
        f"{file}: its header says percent, but {what}, as a decimal would. A spreadsheet keeps 1% as 0.01. "
        "Set `unit: percent` or `unit: decimal`."
    )


def blank_codes(frame: pd.DataFrame, file: str) -> None:
    """In place: blank the values that stand for a missing return, and give a note if there are any."""
    low = frame.loc[frame["value"].to_numpy() <= -99, ["asset", "value"]]
    if low.empty:
        return
    # Stata and SAS keep the codes in single precision.
    written = low["value"].round(3)
    # A total loss may be a fact, and no asset loses exactly 99% twice.
    repeated = low.duplicated(keep=False) & written.isin([-99, -99.9])
    codes = written[written.isin(MISSING_CODES) | repeated]
    if codes.empty:
        return
    frame["value"] = frame["value"].mask(frame.index.isin(codes.index))
    note(f"{file}: {len(codes):,} values such as {codes.iloc[0]:g} are taken as missing.")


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
        kind = InputError if are_levels(values[~np.isnan(values)]) else PercentError
        raise kind(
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
        (units, period): peak / divisor * periods
        for units, divisor in (("decimal", 1), ("percent", 100))
        for period, periods in (("per_period", per_year), ("annual", 1))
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


def risk_free_returns(rates: pd.Series, table: FileTable) -> pd.Series:
    """Decimal returns per period from a table's sorted rates."""
    file = table.label
    unit = table.unit
    rate = table.source.rate or table.layout.rate
    if len(rates) < 2:
        raise InputError(
            f"{file}: there are {len(rates)} risk-free values. For a fixed rate, write `risk_free: 0.04`."
        )
    if None in (unit, rate):
        unit, rate = _settle_rate(rates, unit, rate, file)
        note(f"{file}: going by its size, the risk-free rate is {rate.replace('_', ' ')} and {unit}.")
    rates = rates / 100 if unit == "percent" else rates
    if rate == "per_period":
        return rates
    # Each day earns the rate quoted before it began.
    quoted = days(rates.index)
    reach = int(max(typical_gap_days(quoted) + 1, 4))
    every_day = as_dates(np.arange(quoted[0], quoted[-1] + (reach + 1) * DAY, DAY))
    held = rates.reindex(every_day).ffill(limit=max(_RATE_HOLDS_DAYS, reach)).shift().dropna()
    return _daily_interest(held, *rate_basis(str(rates.name)) or ("effective", 365))


def _daily_interest(rates: pd.Series, basis: str, term_days: float) -> pd.Series:
    """What a calendar day earns, when a bill of this term is bought at the quoted rate and rolled."""
    if basis == "discount":
        growth = 1 / (1 - rates * term_days / 360)
    else:
        growth = 1 + rates * term_days / (360 if basis == "money_market" else 365)
    return growth ** (1 / term_days) - 1
