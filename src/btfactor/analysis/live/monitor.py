"""Is the strategy still working? CUSUM tests of a live record against its backtest, for a look every day.

A CUSUM (Page's test) adds up the evidence that a series has shifted, and never falls below zero. Here it is
scaled so that its limit is 1. The limits share one yearly chance of a false alarm, and allow for the error in
the backtest's own mean and variance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.analysis.inference import ROUNDING, autocorrelation_factor

FALSE_ALARMS = 0.02
"""The chance a year that the limits are set for. It is well under 5%, since they rest on approximations."""
RINGS_FOR = pd.Timedelta(days=31)
"""After a test was last at its limit, so that an occasional look does not miss it."""
_FEWEST_PERIODS = 12
_OUTLIER_DEVIATIONS = 4.0


class Scored(NamedTuple):
    """A series in a form with thin tails, which rises when the fault is there."""

    values: np.ndarray
    allowance: float
    """The rise over the backtest's mean that is not yet evidence."""
    least_limit: float


def _fallen(least_ratio: float, values: np.ndarray, known: int, per_year: float) -> Scored:
    """Each value's distance below the backtest's mean, over the volatility that was expected for it.

    The fault is that the mean falls to 0, or by an annual ratio of `least_ratio` if that is more.
    """
    mean = values[:known].mean()
    squares = (values - mean) ** 2
    variance = max(squares[:known].mean(), ROUNDING**2)
    earlier = pd.Series(np.append(variance, squares[:-1]))
    recent = earlier.ewm(halflife=max(per_year / 12, 6), adjust=False).mean().to_numpy()
    deviations = np.sqrt(0.8 * recent + 0.2 * variance)
    scores = np.clip((mean - values) / deviations, -_OUTLIER_DEVIATIONS, _OUTLIER_DEVIATIONS)
    edge = max(np.mean(mean / deviations[:known]), least_ratio / np.sqrt(per_year))
    return Scored(scores, edge / 2, edge / 2)


def _scaled_by(factor: float, values: np.ndarray, known: int, per_year: float) -> Scored:
    """Sizes have calm and wild spells that last for months, and a short backtest may have seen only one.

    So most of the way to `factor` is allowed, and the shorter the backtest, the longer a change must last.
    """
    sizes = np.abs(values) / np.abs(values[:known]).mean()
    shift = np.mean(np.log1p(factor * sizes[:known]) - np.log1p(sizes[:known]))
    years = known / per_year
    return Scored(np.sign(shift) * np.log1p(sizes), 0.7 * abs(shift), abs(shift) * per_year / years**1.5)


@dataclass(frozen=True)
class Check:
    name: str
    measure: str
    """The series that it reads."""
    score: Callable[[np.ndarray, int, float], Scored]
    """Takes the backtest's values and then the live ones, the count of the first, and periods a year."""
    share: float
    """Of the false alarms. The slowest tests get the most."""


CHECKS = (
    # A test for the loss of a ratio below 1 would take decades.
    Check("IC gone", "ic", partial(_fallen, 1), 4),
    Check("Return gone", "return", partial(_fallen, 1), 6),
    Check("Heavy losses", "return", partial(_fallen, 8), 1),
    Check("Risk doubled", "risk", partial(_scaled_by, 2), 1),
    Check("Turnover doubled", "turnover", partial(_scaled_by, 2), 0.5),
    Check("Turnover halved", "turnover", partial(_scaled_by, 0.5), 0.5),
)


class Series(NamedTuple):
    """One measure by date, without gaps or overlapping periods."""

    backtest: pd.Series
    live: pd.Series
    per_year: float


class Health(NamedTuple):
    checks: pd.DataFrame
    """By check: `level`, `first_alarm` and `ringing`. The level is NaN where the backtest is too short."""
    levels: pd.DataFrame
    """Dates x checks, from 0 to the limit of 1."""


def _long_run_deviation(centred: np.ndarray, per_year: float) -> tuple[float, int]:
    """Per period, as it adds up over months; and the degrees of freedom of that estimate.

    Longer batches are noisier, so they count only where they find more than chance would.
    """
    variance = 0.0
    degrees = 1
    for size in sorted({1, max(round(per_year / 12), 1), max(round(per_year / 4), 1)}):
        count = len(centred) // size
        if count < 4:
            break
        batches = centred[-count * size :].reshape(count, size).mean(axis=1, keepdims=True)
        found = size * batches.var(ddof=1) * autocorrelation_factor(batches - batches.mean()).item()
        if found > variance * (1 + np.sqrt(2 / count)):
            variance = found
            degrees = count - 1
    return float(np.sqrt(variance)), degrees


def _limit(allowance: float, periods: int, degrees: int, per_year: float, chance: float) -> float:
    """In deviations: what a healthy CUSUM reaches with `chance` a year, if each step is less `allowance`.

    Siegmund's approximation gives the mean time between alarms. The chance is averaged over the errors that
    a mean of so many `periods`, and a variance with so many `degrees` of freedom, may have.
    """
    from scipy.optimize import brentq
    from scipy.special import chdtri, ndtr

    normal = np.linspace(-4.5, 4.5, 36)
    weights = np.exp(-(normal**2) / 2)
    weights /= weights.sum()
    deviations = np.sqrt(degrees / chdtri(degrees, ndtr(normal)))[:, None]
    drift = allowance / deviations + normal / np.sqrt(periods)

    def excess(limit: float) -> float:
        reach = limit / deviations + 1.166
        exponent = np.minimum(2 * drift * reach, 500)
        between = (np.expm1(exponent) - exponent) / (2 * drift**2)
        return float(weights @ -np.expm1(-per_year / between) @ weights) - chance

    return 0.0 if excess(0.0) <= 0 else float(brentq(excess, 0.0, 1e5, xtol=1e-3))


def _levels(check: Check, series: Series, chance: float) -> pd.Series:
    known = len(series.backtest)
    values = np.concatenate([series.backtest, series.live])
    scores, allowance, least_limit = check.score(values, known, series.per_year)
    centred = scores - scores[:known].mean()
    deviation, degrees = _long_run_deviation(centred[:known], series.per_year)
    deviation = max(deviation, 1e-3 * allowance)
    limit = deviation * _limit(allowance / deviation, known, degrees, series.per_year, chance)
    # No one period rings the alarm, however steady the backtest was.
    steps = np.minimum((centred[known:] - allowance) / max(limit, least_limit), 0.5)
    levels = accumulate(steps, lambda level, step: min(max(level + step, 0.0), 1.0), initial=0.0)
    return pd.Series(list(levels)[1:], series.live.index, float)


def _is_enough(series: Series) -> bool:
    """Whether the backtest has about a year of the measure, and it is not always 0."""
    needed = max(0.9 * series.per_year, _FEWEST_PERIODS)
    return len(series.backtest) >= needed and series.backtest.abs().max() > ROUNDING


def health(measures: dict[str, Series], today: pd.Timestamp) -> Health:
    """Run each check whose measure is given. A level depends on no later date."""
    given = [check for check in CHECKS if check.measure in measures]
    possible = [check for check in given if _is_enough(measures[check.measure])]
    whole = sum(check.share for check in possible)
    levels = {
        check.name: _levels(check, measures[check.measure], FALSE_ALARMS * check.share / whole)
        for check in possible
    }
    rows = dict.fromkeys((check.name for check in given), (np.nan, pd.NaT, False))
    for name, own in levels.items():
        alarms = own.index[own >= 1]
        ringing = len(alarms) > 0 and today - alarms[-1] <= RINGS_FOR
        rows[name] = own.iloc[-1] if len(own) else 0.0, alarms.min(), ringing
    checks = pd.DataFrame.from_dict(rows, "index", columns=["level", "first_alarm", "ringing"])
    return Health(checks.rename_axis("check"), pd.DataFrame(levels).sort_index().ffill())


def ranges(measures: dict[str, Series]) -> pd.DataFrame:
    """By measure: its `live` and `backtest` values, and the `low` and `high` of stretches as long as live's.

    Nine in ten of the backtest's stretches lie between those. All but the IC are annual rates.
    """
    rows = {}
    for name, (backtest, live, per_year) in measures.items():
        power = 2 if name == "risk" else 1
        scale = 1 if name == "ic" else per_year
        length = min(len(live), len(backtest) // 2)
        stretches = (backtest**power).rolling(max(length, 1)).mean()
        low, high = stretches.quantile([0.05, 0.95]) if length else (np.nan, np.nan)
        means = np.array([(live**power).mean(), (backtest**power).mean(), low, high])
        rows[name] = [*(scale * means) ** (1 / power), len(live)]
    columns = ["live", "backtest", "low", "high", "periods"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("measure")
