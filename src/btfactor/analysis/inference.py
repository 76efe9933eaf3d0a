"""Standard errors that allow for autocorrelation and fat tails: means, regressions and Sharpe ratios."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from btfactor.results.metrics import sharpe_ratio, spill_multiple

NORMAL = NormalDist()
# A spread this small beside the values themselves is rounding error, and a ratio over it means nothing.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A value and its standard error, in the same unit. What is undefined is NaN.

    `degrees_of_freedom` is that of Student's t: an error taken from few periods is itself noisy.
    """

    value: float = math.nan
    standard_error: float = math.nan
    degrees_of_freedom: float = math.inf

    @property
    def t(self) -> float:
        """The value over its standard error."""
        return self.value / self.standard_error if self.standard_error > 0 else math.nan

    @property
    def p_value(self) -> float:
        """Two-sided, against zero."""
        return 2 * self._below(-abs(self.t))

    @property
    def p_value_positive(self) -> float:
        """One-sided: small when the value is convincingly above zero."""
        return self._below(-self.t)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        from scipy.special import stdtrit

        reach = float(stdtrit(self.degrees_of_freedom, 0.5 + level / 2)) * self.standard_error
        return self.value - reach, self.value + reach

    def _below(self, t: float) -> float:
        from scipy.special import stdtr

        return float(stdtr(self.degrees_of_freedom, t))


@dataclass(frozen=True)
class Regression:
    """A least-squares fit with Newey-West errors. The intercept and `residual_sd` are per period."""

    intercept: Estimate
    slopes: tuple[Estimate, ...]
    r_squared: float
    residual_sd: float
    observations: int


def newey_west_lags(observations: int) -> int:
    """The usual rule of thumb. Series that overlap by h periods need at least h - 1 lags instead."""
    return int(4 * (observations / 100) ** (2 / 9))


def newey_west_regression(y: ArrayLike, x: ArrayLike, lags: int | None = None) -> Regression:
    """Regress `y` (periods) on a constant and `x` (periods, or periods x K), both in time order.

    Periods with a missing value are left out. With too few periods or collinear columns, all is NaN.
    With `lags` given, p-values and intervals are the textbook's normal ones, and otherwise Student's.
    """
    target = np.asarray(y, dtype=float)
    design = np.column_stack([np.ones(len(target)), np.asarray(x, dtype=float)])
    known = np.isfinite(target) & np.isfinite(design).all(axis=1)
    target = target[known]
    design = design[known]
    periods, terms = design.shape
    if periods <= terms or np.linalg.matrix_rank(design) < terms:
        return Regression(Estimate(), (Estimate(),) * (terms - 1), math.nan, math.nan, periods)

    projection = np.linalg.pinv(design)
    coefficients = projection @ target
    residuals = target - design @ coefficients
    if _is_rounding(residuals, target):
        residuals = np.zeros(periods)
    influence = projection * residuals
    degrees = math.inf
    if lags is None:
        lags = newey_west_lags(periods)
        degrees = max((periods - terms) / (lags + 1), 1)
    variances = (influence**2).sum(axis=1)
    for lag in range(1, min(lags, periods - 1) + 1):
        variances += 2 * (1 - lag / (lags + 1)) * (influence[:, lag:] * influence[:, :-lag]).sum(axis=1)
    errors = np.sqrt(np.maximum(variances, 0) * periods / (periods - terms))

    intercept, *slopes = map(Estimate, coefficients.tolist(), errors.tolist(), [degrees] * terms)
    centred = target - target.mean()
    unexplained = float(residuals @ residuals)
    r_squared = math.nan if _is_rounding(centred, target) else 1 - unexplained / float(centred @ centred)
    return Regression(
        intercept, tuple(slopes), r_squared, math.sqrt(unexplained / (periods - terms)), periods
    )


def newey_west_mean(values: ArrayLike, lags: int | None = None) -> Estimate:
    """The mean of a series in time order, missing values left out."""
    series = np.asarray(values, dtype=float)
    return newey_west_regression(series, np.empty((len(series), 0)), lags).intercept


def sharpe_estimate(
    excess_returns: ArrayLike, periods_per_year: float, spills_over: bool = False
) -> Estimate:
    """The annualised mean over sample standard deviation of per-period excess returns.

    Returns over the benchmark give the information ratio. The error allows for skew, fat tails and clustered
    volatility. Autocorrelation can widen it but never narrows it. `spills_over` is as in a Result.
    """
    returns = np.asarray(excess_returns, dtype=float)
    returns = returns[np.isfinite(returns)]
    ratio = sharpe_ratio(returns, periods_per_year, spills_over)
    if math.isnan(ratio):
        return Estimate()
    scores = standardised(returns[:, None])
    through_risk = risk_effects(returns[:, None])
    error = math.sqrt(ratio_variance(scores, through_risk).item() * periods_per_year)
    if spills_over:
        error /= spill_multiple(returns)
    # Satterthwaite's rule: the more of an error that comes from a few periods, the noisier it is.
    squares = (scores + through_risk) ** 2
    degrees = 2 * len(returns) * squares.mean() ** 2 / max(squares.var(), ROUNDING)
    return Estimate(ratio, error, float(np.clip(degrees, 1, len(returns) - 1)))


def standardised(returns: np.ndarray) -> np.ndarray:
    """Periods x columns, each with mean 0 and variance 1."""
    return (returns - returns.mean(axis=0)) / returns.std(axis=0)


def risk_effects(returns: np.ndarray) -> np.ndarray:
    """Periods x columns: each period's effect on the per-period Sharpe ratio through its standard deviation.

    Its effect through the mean is its standardised return. The whole effect is found by leaving the period
    out (the jackknife), since an outlier inflates the deviation by which a first-order effect is measured.
    """
    others = len(returns) - 1
    scores = standardised(returns)
    variances = (1 - scores**2 / others) * len(returns) / others
    # What is left may never move, and then has no ratio to differ by.
    deviations = np.sqrt(np.where(variances > ROUNDING, variances, 1))
    ratios = (returns.mean(axis=0) / returns.std(axis=0) - scores / others) / deviations
    return others * (ratios.mean(axis=0) - ratios) - scores


def ratio_variance(through_mean: np.ndarray, through_risk: np.ndarray) -> np.ndarray:
    """By column: the variance of a per-period Sharpe ratio, or of a difference of two.

    The arguments are periods x columns: each period's effects on it. Long blocks measure a variance with so
    much noise that a test loses its power. So they serve only for the smaller effect, where clustered
    volatility makes them necessary, and for the whole where they find clearly more than single periods do.
    """
    periods = len(through_mean)
    whole = through_mean + through_risk
    plain = (whole**2).mean(axis=0)
    size = round(math.sqrt(periods))
    clustering = _block_variance(through_risk, size) - _block_variance(through_risk, 1)
    variance = plain * autocorrelation_factor(whole) + np.maximum(clustering, 0)
    blocked = _block_variance(whole, size)
    by_chance = plain * (1 + 3 * math.sqrt(4 * size / (3 * periods)))  # three standard errors of `blocked`
    return np.where(blocked > by_chance, np.maximum(blocked, variance), variance) / periods


def autocorrelation_factor(centred: np.ndarray) -> np.ndarray:
    """By column: how many times first-order autocorrelation multiplies the variance of a mean. At least 1.

    The autocorrelation is shrunk by its own sampling variance, so that chance alone adds little.
    """
    periods = len(centred)
    squares = (centred**2).sum(axis=0)
    # Taking out the mean lowers an autocorrelation by 1 / periods.
    found = (centred[1:] * centred[:-1]).sum(axis=0) / np.where(squares > 0, squares, 1) + 1 / periods
    found = np.clip(found, 1 / math.sqrt(periods), 1)
    shrunk = found - 1 / (periods * found)
    return (1 + shrunk) / (1 - shrunk)


def _block_variance(centred: np.ndarray, size: int) -> np.ndarray:
    """By column: the variance per period of the sums of `size` consecutive periods, wrapping at the end."""
    running = np.concatenate([centred, centred[:size]]).cumsum(axis=0)
    return ((running[size:] - running[:-size]) ** 2).sum(axis=0) / (size * (len(centred) - size))


def _is_rounding(differences: np.ndarray, values: np.ndarray) -> bool:
    """Whether `differences` are no more than the rounding error of `values`."""
    return bool(np.abs(differences).max() <= ROUNDING * np.abs(values).max())
