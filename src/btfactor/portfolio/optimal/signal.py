"""What a rule's own past scores say about how long a score lasts."""

import math

import numpy as np
from scipy.special import ndtri

from btfactor.portfolio.sizing import padded

# Before any evidence: a signal lasts a month.
_ASSUMED_LIFE_YEARS = 1 / 12
_LONGEST_LIFE_YEARS = 1.0
_LIFE_HALF_LIFE_YEARS = 1.0


def normal_scores(scores: np.ndarray) -> np.ndarray:
    """Ranks as standard normal values, so that no outlier takes the book. Ties share one, and NaN gives 0."""
    scored = ~np.isnan(scores)
    normal = np.zeros(len(scores))
    _, places, counts = np.unique(scores[scored], return_inverse=True, return_counts=True)
    if len(counts) > 1:
        values = ndtri((np.cumsum(counts) - counts / 2) / len(places))[places]
        normal[scored] = (values - values.mean()) / values.std()
    return normal


def centred(values: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Less their mean over the `scored` names, and 0 for the others."""
    own = values[scored]
    differ = len(own) > 0 and own.min() < own.max()
    return np.where(scored, values - own.mean(), 0.0) if differ else np.zeros(len(values))


class Persistence:
    """How long a score pays: the sum of its correlations with all later ones, times the bars between them.

    The first correlation alone would give twice that for a moving window, and far less for a noisy signal.
    """

    def __init__(self) -> None:
        self._last = np.zeros(0)
        self._earlier = np.zeros(0)
        """The discounted sum of all earlier scores, each of unit length."""
        self._seen = 0
        self._sums = np.zeros(3)
        """The weighted count, and the sums of first correlations and of lives."""

    def life(self, scores: np.ndarray, gap: float, bars_per_year: int) -> float:
        """In bars, after these `scores`, which come about `gap` bars after the last."""
        discount = math.exp(-gap / (_LONGEST_LIFE_YEARS * bars_per_year))
        if length := float(np.linalg.norm(scores)):
            unit = scores / length
            earlier = discount * padded(self._earlier, len(unit))
            if self._seen:
                self._sums *= 0.5 ** (gap / (_LIFE_HALF_LIFE_YEARS * bars_per_year))
                self._sums[:2] += 1.0, unit[: len(self._last)] @ self._last
                # Lags that the run is too young to show are taken to decay as the first does.
                decay = discount * max(self._sums[1] / self._sums[0], 0.0)
                self._sums[2] += 1 + unit @ earlier + decay ** (self._seen + 1) / (1 - decay)
            self._last = unit
            self._earlier = earlier + unit
            self._seen += 1
        count, _, lives = self._sums
        return gap * lives / count if count else _ASSUMED_LIFE_YEARS * bars_per_year
