"""How large each name is beside the others on its side. NaN is a name that cannot be sized."""

import numpy as np
from numpy.typing import ArrayLike

from btfactor.api import memory
from btfactor.api.view import View
from btfactor.errors import InputError

# A price that hardly moves is more often stale than safe, and would take the whole side.
_LOWEST_SHARE_OF_MEDIAN = 0.25


def inverse_volatility(view: View, bars: int | None) -> np.ndarray:
    """One over the standard deviation of the last `bars` returns, of which a name needs half."""
    bars = bars or max(view.bars_per_year // 4, 12)
    returns = view.window("return", bars)
    known = view.universe & (np.isfinite(returns).sum(axis=0) >= max(bars / 2, 2))
    sizes = np.full(len(known), np.nan)
    if known.any():
        volatility = np.nanstd(returns[:, known], axis=0, ddof=1)
        volatility = np.maximum(volatility, _LOWEST_SHARE_OF_MEDIAN * np.median(volatility))
        sizes[known] = 1 / np.where(volatility > 0, volatility, np.nan)
    return sizes


def capitalisation(view: View) -> np.ndarray:
    if "market_cap" not in view.fields:
        raise InputError("weighting is 'cap', and the data has no market_cap. Add it under data.fields.")
    return memory.caps(view)


def padded(values: ArrayLike, count: int) -> np.ndarray:
    """Values from an earlier bar, with 0 for the assets that have entered since, up to `count`."""
    earlier = np.asarray(values, float)
    return np.concatenate([earlier, np.zeros(count - len(earlier))])
