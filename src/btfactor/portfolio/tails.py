"""From scores to weights."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from btfactor.api.arrays import AssetArray, unmasked
from btfactor.compiled import kernel
from btfactor.data.panels import as_names
from btfactor.errors import InputError

Ranked = list[tuple[np.ndarray, pd.Index | None]]
ranked_scores: ContextVar[Ranked | None] = ContextVar("ranked_scores", default=None)
"""While `explain` watches: the scores that counted in each call, and their names if they had any."""


@kernel
def _scored(score: np.ndarray, where: np.ndarray, kept: np.ndarray) -> int:
    """Write the scores that count into `kept`, and return how many. Arrays are slow to return from numba."""
    count = 0
    for i in range(len(score)):
        kept[count] = score[i]
        count += where[i] & np.isfinite(score[i])
    return count


@kernel
def _tails(
    score: np.ndarray,
    where: np.ndarray,
    ranked: np.ndarray,
    fraction: float,
    long: float,
    short: float,
    weights: np.ndarray,
) -> None:
    count = len(ranked)
    if count == 0 or (short > 0 and ranked[0] == ranked[-1]):
        return
    # The nudge keeps 0.29 * 100 from rounding down to 28.
    size = max(int(fraction * count + 1e-9), 1)
    low = ranked[size - 1]
    high = ranked[count - size]
    below = at_low = above = at_high = 0
    for value in ranked:
        below += value < low
        at_low += value == low
        above += value > high
        at_high += value == high
    long = long / size
    short = short / size
    tied_long = long * ((size - above) / at_high)
    tied_short = short * ((size - below) / at_low)
    for i in range(len(score)):
        value = score[i]
        weight = long * (value > high) + tied_long * (value == high)
        weight -= short * (value < low) + tied_short * (value == low)
        weights[i] = weight if where[i] and np.isfinite(value) else 0.0


def _along(index: pd.Index, where: Any) -> Any:
    """`where` in the order of a Series of scores, which pandas may have sorted or shortened."""
    if isinstance(where, pd.Series):
        return where.reindex(index, fill_value=False)
    if isinstance(where, AssetArray) and where.assets is not None:
        columns = where.assets.get_indexer(as_names(index))
        if (columns >= 0).any():
            return np.asarray(where)[columns] & (columns >= 0)
    return where


def _book(score: Any, fraction: float, where: Any, long: float, short: float) -> Any:
    if not 0 < fraction <= (0.5 if short else 1):
        raise InputError(f"fraction is {fraction!r}. Give a share above 0, up to {0.5 if short else 1}.")
    index = None
    by_position = False
    if not isinstance(score, np.ndarray) and isinstance(score, Mapping | pd.Series):
        score = pd.Series(score, dtype=float)
        index = score.index
        named = isinstance(where, pd.Series) or getattr(where, "assets", None) is not None
        by_position = not (named or where is None or np.all(where))
        where = _along(index, where)
    values = unmasked(score, np.nan)
    mask = np.ones(values.shape, bool) if where is None else np.asarray(where)
    if mask.dtype != bool:
        mask = np.where(pd.isna(mask), False, mask).astype(bool)
    if values.ndim != 1:
        raise InputError(f"score has shape {values.shape}. Give one value per asset.")
    if mask.shape != values.shape:
        raise InputError(
            f"score has shape {values.shape} and where {mask.shape}. Give one of each per asset."
        )
    ranked = np.empty(len(values))
    ranked = ranked[: _scored(values, mask, ranked)]
    ranked.sort()  # numpy's vectorised sort is several times faster than numba's
    weights = np.zeros(len(values))
    _tails(values, mask, ranked, float(fraction), long, short, weights)
    if (kept := ranked_scores.get()) is not None:
        kept.append((np.where(mask, values, np.nan), index))
    if index is None:
        return weights
    series = pd.Series(weights, index)
    if by_position:
        # The mask was right only if the scores were in the order of `view.assets`, which the engine checks.
        series.attrs["masked_by_position"] = True
    return series


def long_short(score: Any, fraction: float = 0.1, where: Any = None) -> Any:
    """Weights that are 50% long the top scores and 50% short the bottom ones.

    Each side takes `floor(fraction * n)` of the n finite scores in the mask `where`, usually `view.universe`.
    It has at least one name, equally weighted, and names tied at a cut share its weight. Without two
    distinct scores the book is flat. A Series or dict gives a Series, and aligns with `view.universe` by
    name; anything else gives an array.
    """
    return _book(score, fraction, where, 0.5, 0.5)


def long_only(score: Any, fraction: float = 0.1, where: Any = None) -> Any:
    """Weights that put all equity in the top `floor(fraction * n)` scores, by the rules of `long_short`."""
    return _book(score, fraction, where, 1.0, 0.0)
