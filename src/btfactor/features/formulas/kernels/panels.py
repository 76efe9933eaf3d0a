"""Kernels on whole bars x assets panels."""

import numpy as np

from btfactor.compiled import kernel

# Prices and returns are rounded in files. A smaller gap between them is not a dividend.
_ROUNDING = 1e-5


@kernel
def adjust_forward(returns: np.ndarray, close: np.ndarray, traded: np.ndarray, factors: np.ndarray) -> None:
    """Fill `factors` with what makes `close` follow `returns`: 1 at first, and NaN where not `traded`.

    A factor moves only at a split or a dividend, so equal prices stay exactly equal between those.
    """
    level = np.empty(close.shape[1])
    factor = np.empty(close.shape[1])
    for i in range(len(level)):
        level[i] = np.nan
        factor[i] = 1.0
    for t in range(len(close)):
        for i in range(len(level)):
            if returns[t, i] == returns[t, i]:
                level[i] *= 1.0 + returns[t, i]
            if traded[t, i] and 0.0 < close[t, i] < np.inf:
                if not level[i] > 0.0:
                    level[i] = close[t, i] * factor[i]
                if abs(close[t, i] * factor[i] - level[i]) > _ROUNDING * level[i]:
                    factor[i] = level[i] / close[t, i]
            factors[t, i] = factor[i] if traded[t, i] else np.nan


@kernel
def group_means(values: np.ndarray, groups: np.ndarray, work: np.ndarray, means: np.ndarray) -> None:
    """Give each cell the mean of its row's values in its group. `work` is groups x 3.

    The sums run in the assets' order, so missing values anywhere in a row change no bit. They start from the
    first value, so equal values are exactly their own mean.
    """
    for t in range(len(values)):
        for i in range(values.shape[1]):
            work[groups[t, i], 0] = 0.0
            work[groups[t, i], 1] = 0.0
        for i in range(values.shape[1]):
            if values[t, i] == values[t, i]:
                group = groups[t, i]
                if work[group, 0] == 0.0:
                    work[group, 2] = values[t, i]
                work[group, 0] += 1.0
                work[group, 1] += values[t, i] - work[group, 2]
        for i in range(values.shape[1]):
            group = groups[t, i]
            means[t, i] = work[group, 2] + work[group, 1] / work[group, 0]


@kernel
def last_values(values: np.ndarray, after: np.ndarray, until: np.ndarray, found: np.ndarray) -> None:
    """Row k of `found` is each asset's last value in the rows from `after[k] + 1` to `until[k]`."""
    for k in range(len(found)):
        for i in range(values.shape[1]):
            t = until[k]
            while t > after[k] and np.isnan(values[t, i]):
                t -= 1
            found[k, i] = values[t, i] if t > after[k] else np.nan
