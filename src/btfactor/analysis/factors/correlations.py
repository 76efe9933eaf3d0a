"""How alike factors are: the mean over dates of the correlation of their ranks across names."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from btfactor.features.ranking import FEWEST_ASSETS, Ordered, percentiles

_MOST_RANKS = 20_000_000
_FEWEST_DATES = 60


def sampled_rows(members: np.ndarray, factors: int) -> np.ndarray:
    """The rows of a dates x assets mask to use: all, or evenly spaced ones in a large study."""
    count = max(_MOST_RANKS // max(factors * members.sum(axis=1).max(), 1), _FEWEST_DATES)
    return np.linspace(0, len(members) - 1, min(count, len(members))).round().astype(int)


def member_ranks(score: Ordered, members: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The centred ranks of the members on `rows`, one row after another. NaN without a score."""
    chosen = Ordered(*(each[rows] for each in score))
    return (percentiles(chosen)[members[rows]] - 0.5).astype(np.float32)


def rank_correlations(ranks: Mapping[str, np.ndarray], members: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
    """Factors x factors, from `member_ranks`. Each pair is correlated over the names that have both."""
    total = np.zeros((len(ranks), len(ranks)))
    dates = np.zeros(total.shape)
    edges = np.cumsum(members[rows].sum(axis=1))[:-1]
    for block in np.split(np.stack(list(ranks.values())), edges, axis=1):
        known = np.isfinite(block).astype(np.float32)
        x = np.nan_to_num(block)
        count = known @ known.T
        sums = x @ known.T
        spread = count * (x**2 @ known.T) - sums**2
        # Ranks that are all the same leave only rounding.
        varies = spread > 1e-5 * count**2
        usable = varies & varies.T & (count >= FEWEST_ASSETS)
        total += (
            usable * (count * (x @ x.T) - sums * sums.T) / np.sqrt(np.where(usable, spread * spread.T, 1))
        )
        dates += usable
    names = pd.Index(list(ranks), name="factor")
    return pd.DataFrame((total / np.where(dates > 0, dates, np.nan)).clip(-1, 1), names, names)
