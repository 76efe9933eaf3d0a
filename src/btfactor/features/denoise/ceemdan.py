"""CEEMDAN denoising: a price series less its fastest mode."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pandas as pd

from btfactor.api.feature import Feature
from btfactor.api.view import View
from btfactor.errors import InputError
from btfactor.features.denoise.sift import first_modes
from btfactor.features.library import monthly_index

FEWEST_POINTS = 5  # three turns and two ends
MOST_NOISE_VALUES = 20_000_000
MOMENTUM_LEVELS = 13


def denoised(prices: np.ndarray, *, trials: int = 100, epsilon: float = 0.005, seed: int = 0) -> np.ndarray:
    """`prices` (points, or points x assets) less their first CEEMDAN mode, as PyEMD finds it from this seed.

    Every value of the result depends on the whole series, later points included, so a strategy may only
    denoise a window that ends now. Missing points are passed over and stay NaN. A series with no mode,
    such as a steady rise, comes back as it is.
    """
    result = np.array(prices, dtype=float)
    if result.ndim not in (1, 2):
        raise InputError(f"denoised: prices have shape {result.shape}. Give points, or points x assets.")
    points = len(result)
    if not 0 <= epsilon < np.inf:
        raise InputError(f"Denoising: epsilon is {epsilon}. Give a small share of the deviation, like 0.005.")
    if trials < 1 or trials * points > MOST_NOISE_VALUES:
        raise InputError(
            f"Denoising: {trials:,} trials of {points:,} points. Give at least one trial, and at most "
            f"{MOST_NOISE_VALUES:,} trials x points."
        )
    for series in np.atleast_2d(result.T):
        present = np.isfinite(series)
        values = series[present]
        if len(values) >= FEWEST_POINTS and np.ptp(values) > 0:
            scale = values.std()
            noisy = values / scale + epsilon * _noise_modes(len(values), trials, seed)
            series[present] -= scale * first_modes(noisy).mean(axis=0)
    return result


def modes(prices: pd.Series, *, trials: int = 100, epsilon: float = 0.005, seed: int = 0) -> pd.DataFrame:
    """One series' whole CEEMDAN decomposition by PyEMD, for a chart: `mode 1`, `mode 2`, ... and `trend`.

    The columns add up to the prices, and the first is the one that `denoised` removes.
    """
    from PyEMD import CEEMDAN

    prices = prices.dropna()
    values = prices.to_numpy(float)
    if np.array_equal(denoised(values, trials=trials, epsilon=epsilon, seed=seed), values):
        return prices.to_frame("trend")  # PyEMD would call the whole series a mode
    parts = CEEMDAN(trials, epsilon, parallel=False, seed=seed).ceemdan(values)
    names = [*(f"mode {number}" for number in range(1, len(parts))), "trend"]
    return pd.DataFrame(parts.T, prices.index, names)


class Denoised(Feature):
    """The field `denoised_index`, assets x 13: the last 13 monthly levels, oldest first, without their noise.

    Each month, the trailing `months` of every stock in the universe are decomposed afresh. Give the field's
    transpose to `characteristics` as its `levels`. A level that denoising takes to zero or below is NaN.
    """

    months: int = 60
    """Months in the trailing window."""
    trials: int = 100
    """Noise series in each decomposition."""
    epsilon: float = 0.005
    """The size of the noise, as a share of the prices' standard deviation."""
    seed: int = 0
    """Fixes the noise."""

    inputs = ("index",)
    schedule = "monthly"

    def compute(self, view: View) -> Mapping[str, np.ndarray]:
        if not MOMENTUM_LEVELS <= self.months <= 1200:
            raise InputError(f"Denoised.months is {self.months}. Give {MOMENTUM_LEVELS} to 1,200.")
        prices = np.where(view.universe, monthly_index(view, self.months - 1), np.nan)
        levels = denoised(prices, trials=self.trials, epsilon=self.epsilon, seed=self.seed)[-MOMENTUM_LEVELS:]
        return {"denoised_index": np.where(levels > 0, levels, np.nan).T}


@lru_cache(maxsize=128)
def _noise_modes(points: int, trials: int, seed: int) -> np.ndarray:
    """Trials x points of white noise, each row sifted to its first mode and scaled to unit deviation."""
    # The legacy generator, because it is the one that PyEMD draws from.
    noise = np.random.RandomState(seed).normal(size=(trials, points))
    sifted = first_modes(noise)
    sifted = np.where(sifted.any(axis=1, keepdims=True), sifted, noise)
    return sifted / sifted.std(axis=1, keepdims=True)
