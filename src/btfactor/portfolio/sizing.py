"""How large each name is beside the others on its side. NaN is a name that cannot be sized."""

import numpy as np
from numpy.typing import ArrayLike

from btfactor.api import memory
from btfactor.api.view import View
from btfactor.errors import InputError
from btfactor.portfolio.risk.history import clean_returns

# A bill's price is often unchanged, but one that is fresh on a smaller share of bars says too little.
_LEAST_FRESH_SHARE = 0.15


def inverse_volatility(view: View, bars: int | None) -> np.ndarray:
    """One over the standard deviation of the last `bars` returns, of which a name needs half.

    Stale quotes are left out, as they are from the risk model, so a halt does not pass for safety.
    """
    bars = bars or max(view.bars_per_year // 4, 12)
    returns, fresh = clean_returns(view, bars, float)
    sized = view.universe & (np.isfinite(view.window("return", bars)).sum(axis=0) >= bars / 2)
    sized &= fresh.sum(axis=0) >= max(_LEAST_FRESH_SHARE * bars, min(bars / 2, 6), 2)
    sizes = np.full(len(sized), np.nan)
    volatility = np.std(returns[:, sized], axis=0, ddof=1, where=fresh[:, sized] > 0)
    sizes[sized] = 1 / np.where(volatility > 0, volatility, np.nan)
    return sizes


def capitalisation(view: View) -> np.ndarray:
    if "market_cap" not in view.fields:
        raise InputError("weighting is 'cap', and the data has no market_cap. Add it under data.fields.")
    return memory.caps(view)


def padded(values: ArrayLike, count: int) -> np.ndarray:
    """Values from an earlier bar, with 0 for the assets that have entered since, up to `count`."""
    earlier = np.asarray(values, float)
    return np.concatenate([earlier, np.zeros(count - len(earlier))])
