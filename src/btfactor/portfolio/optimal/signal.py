"""What a rule's own past scores say about how long a score lasts, and what it is worth."""

import math
from collections import deque

import numpy as np
from scipy.special import erfcx, ndtri

from btfactor.api.view import View
from btfactor.portfolio.sizing import padded

# Before any evidence: a signal lasts a month, and has an IC of about 0.04 over as long as it lasts.
_ASSUMED_LIFE_YEARS = 1 / 12
_PRIOR_IC = 0.05
_LONGEST_LIFE_YEARS = 1.0
_LIFE_HALF_LIFE_YEARS = 1.0
_IC_HALF_LIFE_YEARS = 3.0
# In standard deviations of a name's specific return.
_OUTLIER = 5.0
# That the names move on their own counts for as much as this many bars of evidence.
_PRIOR_BARS = 5.0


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


class Skill:
    """The information coefficient over one bar, of the scores that were filled by then."""

    def __init__(self) -> None:
        self._pending = deque[tuple[int, np.ndarray, np.ndarray]]()
        """The first bar on which each decision earns, its normal scores, and the names' volatilities."""
        self._bar = 0
        self._sums = np.zeros(3)
        """The weighted count, sum and sum of squares of the bars' ICs."""

    def record(self, view: View, normal: np.ndarray, volatilities: np.ndarray) -> None:
        """Judge the earlier scores on the returns up to this close, and keep these for later."""
        pending = self._pending
        bars = view.bar - self._bar
        keep = 0.5 ** (1 / (_IC_HALF_LIFE_YEARS * view.bars_per_year))
        for bar, returns in enumerate(view.window("return", bars) if pending and bars else (), self._bar + 1):
            while len(pending) > 1 and pending[1][0] <= bar:
                pending.popleft()
            if pending[0][0] <= bar and (ic := _ic(returns, *pending[0][1:])) is not None:
                self._sums = keep * self._sums + (1.0, ic, ic * ic)
        self._bar = view.bar
        pending.append((view.bar + view.delay + 1, normal, volatilities))

    def ic(self, life: float, names: int) -> float:
        """The expected IC, given the evidence and that it is positive: a rule never bets against its
        scores."""
        count, total, squares = self._sums
        scatter = squares - total * total / count if count else 0.0
        noise = (scatter + _PRIOR_BARS / max(names, 1)) / (count + _PRIOR_BARS)
        precision = life / _PRIOR_IC**2 + count / noise
        deviation = precision**-0.5
        mean = total / noise / precision
        return float(mean + deviation * math.sqrt(2 / math.pi) / erfcx(-mean / deviation / math.sqrt(2)))


def _ic(returns: np.ndarray, normal: np.ndarray, volatilities: np.ndarray) -> float | None:
    """The slope of returns over volatility on the scores, or None if too few names have both."""
    returns = returns[: len(normal)]
    known = (normal != 0) & ~np.isnan(returns)
    if known.sum() < 2:
        return None
    returns = returns[known]
    normal = normal[known]
    # A bill, or one of two share classes, has next to no risk of its own, and would always be an outlier.
    scales = np.maximum(volatilities[known], 0.25 * np.median(volatilities[known]))
    moves = np.clip((returns - returns.mean()) / scales, -_OUTLIER, _OUTLIER)
    return float(moves @ normal / (normal @ normal))
