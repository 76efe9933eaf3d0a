"""Correlations and quantiles along the rows of dates x assets arrays. Values that are not finite are missing.

A panel is sorted once. Its ranks among any subset of assets then take one pass, so a further horizon or
lag needs no further sort.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

FEWEST_ASSETS = 3


class Ordered(NamedTuple):
    values: np.ndarray
    order: np.ndarray
    """Each row's columns from its lowest value to its highest, then the missing ones."""

    def rows(self, rows: slice) -> "Ordered":
        return Ordered(self.values[rows], self.order[rows])


def as_rows(values: np.ndarray) -> np.ndarray:
    """The one layout that the kernels are compiled for."""
    return np.require(values, np.float64, ["C", "W"])


def ordered(values: np.ndarray) -> Ordered:
    # With NaN in a row, numpy leaves its vectorised sort for a slow one.
    values = as_rows(np.where(np.isfinite(values), values, np.inf))
    return Ordered(values, np.argsort(values, axis=1))


@njit(cache=True)
def _spans(
    values: np.ndarray, order: np.ndarray, partner: np.ndarray, low: np.ndarray, high: np.ndarray
) -> int:
    """Counts the assets with a value and a partner, and gives each the places that it shares with its ties.

    Those are from `low` to `high`, exclusive. The entries of other assets are left as they were.
    """
    count, start, previous = 0, 0, np.nan
    for i in order:
        if np.isfinite(values[i]) and np.isfinite(partner[i]):
            start = start if values[i] == previous else count
            low[i], previous = start, values[i]
            count += 1
    stop, previous = count, np.nan
    place = count
    for i in order[::-1]:
        if np.isfinite(values[i]) and np.isfinite(partner[i]):
            stop = stop if values[i] == previous else place
            high[i], previous = stop, values[i]
            place -= 1
    return count


@njit(cache=True)
def _correlate(x: np.ndarray, y: np.ndarray) -> float:
    count, origin_x, origin_y = 0, 0.0, 0.0
    sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    for i in range(len(x)):
        if np.isfinite(x[i]) and np.isfinite(y[i]):
            if count == 0:
                # Sums from the first pair stay small, and are exactly 0 for a constant.
                origin_x, origin_y = x[i], y[i]
            a, b = x[i] - origin_x, y[i] - origin_y
            count, sum_x, sum_y = count + 1, sum_x + a, sum_y + b
            sum_xx, sum_yy, sum_xy = sum_xx + a * a, sum_yy + b * b, sum_xy + a * b
    spread = (count * sum_xx - sum_x**2) * (count * sum_yy - sum_y**2)
    if count < FEWEST_ASSETS or not spread > 0:
        return np.nan
    return (count * sum_xy - sum_x * sum_y) / np.sqrt(spread)


@njit(cache=True)
def pearson(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Per row, over the assets that have both values."""
    return np.array([_correlate(x[t], y[t]) for t in range(len(x))])


@njit(cache=True)
def spearman(x: Ordered, y: Ordered) -> np.ndarray:
    """Per row, ranking only the assets that have both values. Ties share their mean rank."""
    found, spans = np.empty(len(x.values)), np.empty((4, x.values.shape[1]))
    for t in range(len(found)):
        spans[:] = np.nan
        _spans(x.values[t], x.order[t], y.values[t], spans[0], spans[1])
        _spans(y.values[t], y.order[t], x.values[t], spans[2], spans[3])
        found[t] = _correlate(spans[0] + spans[1], spans[2] + spans[3])
    return found


@njit(cache=True)
def quantile_books(score: Ordered, returns: np.ndarray, quantiles: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean return by quantile, lowest first, and weights 0.5 long the top and short the bottom.

    Quantiles are equal in size: assets that straddle a cut, alone or as ties, are shared across it. They are
    formed on the score alone; an asset without a return is then left out of the mean. A row with fewer
    assets than quantiles, or with no two distinct scores, has no means and no weights.
    """
    rows, assets = returns.shape
    means, book = np.full((rows, quantiles), np.nan), np.zeros((rows, assets))
    low, high = np.empty(assets), np.empty(assets)
    for t in range(rows):
        count = _spans(score.values[t], score.order[t], score.values[t], low, high)
        if count < quantiles or high[score.order[t, 0]] == count:
            continue
        earned, held = np.zeros(quantiles), np.zeros(quantiles)
        for i in score.order[t, :count]:
            first, last = float(low[i] * quantiles / count), float(high[i] * quantiles / count)
            for q in range(int(first), int(np.ceil(last))):
                weight = (min(last, q + 1) - max(first, q)) / (high[i] - low[i])
                book[t, i] += 0.5 * weight * ((q == quantiles - 1) - (q == 0))
                if np.isfinite(returns[t, i]):
                    earned[q] += weight * returns[t, i]
                    held[q] += weight
        means[t] = earned / np.where(held > 0, held, np.nan)
    return means, book
