"""Benchmarks, risk-free rates and factor returns, compounded between the bars of a clock."""

import numpy as np
import pandas as pd

from btfactor.data.clock import (
    BARS_PER_YEAR,
    DAY,
    Clock,
    as_dates,
    days,
    finished_bars,
    infer_frequency,
    period_numbers,
    period_stamps,
    typical_gap_days,
)
from btfactor.data.notes import note
from btfactor.data.panels import checked_prices, first_bars, last_bars, numbers, refuse, tidy_panel
from btfactor.data.vendors.layouts import MISSING_CODES
from btfactor.errors import InputError

# Longer than any run of holidays; a longer silence is missing data, not a zero return.
_LONGEST_CLOSURE = 14 * DAY
_LONG_WEEKEND = 4 * DAY
# Kenneth French's -999 is often divided by 100 with the returns.
_MISSING_CODES = (*MISSING_CODES, -9.99)


def checked_returns(panel: pd.DataFrame, source: str) -> np.ndarray:
    """A tidy panel's values, with NaN in place of the codes for a missing return."""
    values = numbers(panel, source)
    if not ((values < -0.9998) | (values == np.inf)).any():
        return values
    coded = values < -1
    coded[coded] = np.isin(values[coded].round(4), _MISSING_CODES)
    # -99.99 divided by 100 could be a true loss, but only as an asset's last return.
    near_total = (values > -0.9999001) & (values < -0.9998999)
    if (first_bars(near_total) < last_bars(~np.isnan(values))).any():
        coded |= near_total
    if coded.any():
        note(f"{source}: {coded.sum():,} returns of {values[coded][0]:g} are read as missing.")
    values = np.where(coded, np.nan, values)
    remedy = "A return is finite and no lower than -1. If these are percentages, divide them by 100."
    refuse((values < -1) | (values == np.inf), panel, source, "return", remedy)
    return values


def refuse_levels(returns: np.ndarray, source: str) -> None:
    """Stop at a table of returns that holds prices, or returns plus 1."""
    sample = returns[:: max(len(returns) // 30, 1), :: max(returns.shape[1] // 30, 1)]
    sample = sample[~np.isnan(sample)]
    # A short table may be a worked example with round, large moves.
    if len(sample) >= 20 and are_levels(sample):
        raise InputError(
            f"{source}: the typical return is {np.median(sample):.3g}, and hardly any is negative. Subtract "
            "1 from gross returns, or give prices as prices, with Market.from_prices."
        )


def are_levels(values: np.ndarray) -> bool:
    """Whether values, none of them missing, are too large and too seldom negative for returns."""
    return len(values) > 0 and bool(np.median(values) > 0.5 and (values < 0).mean() < 0.05)


def _one_column(series: pd.Series | pd.DataFrame, source: str) -> pd.DataFrame:
    panel = tidy_panel(series, source)
    if panel.shape[1] != 1:
        raise InputError(f"{source}: it has {panel.shape[1]} columns. Choose one.")
    return panel.dropna()


def _restamped(
    panel: pd.DataFrame, values: np.ndarray, clock: Clock, source: str
) -> tuple[np.ndarray, np.ndarray, str]:
    """Dates at their periods' ends, values and frequency, without an unfinished last bar."""
    frequency = infer_frequency(panel.index, source)
    count = finished_bars(panel.index, frequency, mondays_close=clock.mondays_close)
    return period_stamps(panel.index, frequency, clock.mondays_close)[:count], values[:count], frequency


def _compound(dates: np.ndarray, returns: np.ndarray, frequency: str, clock: Clock) -> np.ndarray:
    """Each bar's return since the bar before it, NaN where the series does not span that time."""
    stamps = days(clock.dates)
    bars = np.searchsorted(stamps, dates)
    growth = np.ones(len(stamps) + 1)
    np.multiply.at(growth, bars, 1 + returns)
    count = np.bincount(bars, minlength=len(stamps) + 1)[:-1]
    compounded = growth[:-1] - 1
    single = np.flatnonzero(count == 1)
    compounded[single] = returns[np.searchsorted(bars, single)]
    latest = np.searchsorted(dates, stamps, side="right") - 1
    if frequency != "daily":
        covered = count > 0
    elif clock.frequency == "daily":
        gaps = np.append(np.diff(dates), 9999 * DAY)
        covered = (count > 0) | (latest >= 0) & (gaps[latest] <= _LONGEST_CLOSURE)
    else:
        covered = (
            (count > 0) & (stamps - dates[latest] <= _LONGEST_CLOSURE) & (stamps - dates[-1] <= _LONG_WEEKEND)
        )
        covered[1:] &= dates[0] - stamps[:-1] <= _LONG_WEEKEND + DAY
    # Nothing says when the first bar began, so it keeps only a return that is its own.
    covered[0] &= frequency == clock.frequency
    if covered[0]:
        compounded[0] = returns[latest[0]]
    return np.where(covered, compounded, np.nan)


def _refuse_coarse(frequency: str, clock: Clock, source: str) -> None:
    if frequency not in ("daily", clock.frequency):
        raise InputError(
            f"{source}: it is {frequency}, the market {clock.frequency}. Give a {clock.frequency} series."
        )


def benchmark_returns(series: pd.Series | pd.DataFrame, clock: Clock, source: str) -> np.ndarray:
    """Per-bar returns of a series of levels (all positive, typically above 0.5) or of decimal returns."""
    panel = _one_column(series, source)
    values = numbers(panel, source)
    levels = len(values) > 0 and values.min() >= 0 and np.median(values) > 0.5
    values = (checked_prices if levels else checked_returns)(panel, source)[:, 0]
    dates, values, frequency = _restamped(panel, values, clock, source)
    _refuse_coarse(frequency, clock, source)
    if levels:
        dates = dates[1:]
        values = values[1:] / values[:-1] - 1
    return _compound(dates, values, frequency, clock) if len(dates) else np.full(len(clock), np.nan)


def monthly_factors(panel: pd.DataFrame, clock: Clock, source: str) -> pd.DataFrame | None:
    """Month ends x those factors of a tidy panel that are monthly, on a market with shorter bars."""
    names = [name for name in panel if 25 <= typical_gap_days(panel[name].dropna().index) <= 35]
    if clock.frequency == "monthly" or not names:
        return None
    panel = panel[names].dropna(how="all")
    dates, values, _ = _restamped(panel, checked_returns(panel, source), clock, source)
    # Files may write the same month on different days.
    return pd.DataFrame(values, as_dates(dates), names).groupby(level=0).last()


def factor_returns(panel: pd.DataFrame, clock: Clock, source: str) -> np.ndarray:
    """Bars x factors returns of a tidy panel, NaN where a factor has none."""
    dates, values, frequency = _restamped(panel, checked_returns(panel, source), clock, source)
    _refuse_coarse(frequency, clock, source)
    returns = np.full((len(clock), values.shape[1]), np.nan)
    for column, series in enumerate(values.T):
        if (given := ~np.isnan(series)).any():
            quoted = np.isin(np.arange(len(clock)), np.searchsorted(days(clock.dates), dates[given]))
            returns[quoted, column] = _compound(dates[given], series[given], frequency, clock)[quoted]
    return returns


def risk_free_returns(rate: pd.Series | pd.DataFrame | float | None, clock: Clock, source: str) -> np.ndarray:
    """Per-bar interest from one annual rate, or from a series of per-period decimal returns."""
    if rate is None:
        note("No risk-free rate was given: cash earns nothing, and the Sharpe ratio is over zero.")
        return np.zeros(len(clock))
    if isinstance(rate, int | float):
        if not -0.2 < rate < 1:
            raise InputError(f"{source}: {rate} is not an annual rate. Write 4% as 0.04.")
        return (1 + rate) ** clock.bar_years - 1
    panel = _one_column(rate, source)
    dates, values, frequency = _restamped(panel, checked_returns(panel, source)[:, 0], clock, source)
    # Years of rates near zero must not hide the others, nor a weekend's accrual raise an alarm.
    highest = pd.Series(values).rolling(min(len(values), 5)).median().max()
    if (annual := highest * BARS_PER_YEAR[frequency]) > 0.5:
        raise InputError(
            f"{source}: a {frequency} return of {highest:g} is {annual:.0%} a year. "
            "Give decimal returns per period, not percentages or annual rates."
        )
    if BARS_PER_YEAR[frequency] >= BARS_PER_YEAR[clock.frequency]:
        return _compound(dates, values, frequency, clock)
    # A bill's yield is known when its period starts, so spreading it over the period reveals nothing.
    calendar = clock.calendar
    if clock.frequency == "weekly":
        # It has one week to come, and the last month's rate is shared with all that are left.
        calendar = np.append(calendar, calendar[-1] + np.arange(1, 4) * 7 * DAY)
    periods = period_numbers(calendar, frequency)
    shares = np.bincount(periods - periods[0]).astype(float)
    shares[0] = max(shares[0], clock.bars_per_year / BARS_PER_YEAR[frequency])
    periods = periods[: len(clock)]
    own = pd.Series(values).groupby(period_numbers(dates, frequency)).last().reindex(periods).to_numpy()
    return (1 + own) ** (1 / shares[periods - periods[0]]) - 1
