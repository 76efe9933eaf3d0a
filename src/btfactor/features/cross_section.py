"""Comparisons between assets on one date.

Each function takes an array, Series or DataFrame with assets along the last axis, and returns the same.
`where` marks the assets to compare, usually `view.universe` or `history.universe`. It has no default,
because a score that counts non-members uses stocks that are in the data only for what they did later.
Values outside it, and values that are not finite, come back as NaN.
"""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.errors import InputError, did_you_mean
from btfactor.features.quantiles import quantile_means
from btfactor.features.ranking import Ranks, as_rows, ordered, pearson, percentiles, rank_correlation

Values = TypeVar("Values", np.ndarray, pd.Series, pd.DataFrame)
Mask: TypeAlias = np.ndarray | pd.Series | pd.DataFrame | bool


def winsorise(values: Values, fraction: float = 0.01, *, where: Mask) -> Values:
    """Clip the lowest and the highest `fraction` of each date's values to those quantiles.

    Assets run along the last axis of `values`. Only those in the mask `where`, usually the universe, are
    compared. The others come back as NaN.
    """
    if not 0 <= fraction < 0.5:
        raise InputError(
            f"winsorise: fraction is {fraction}. Give a share from 0 to below 0.5, such as 0.01."
        )

    def clip(rows: np.ndarray) -> np.ndarray:
        low, high = np.nanquantile(rows, [fraction, 1 - fraction], axis=1, keepdims=True)
        return np.clip(rows, low, high)

    return _across(clip, values, where)


def zscore(values: Values, *, where: Mask) -> Values:
    """Distance from the date's mean in sample standard deviations; 0 where all values are the same.

    Assets run along the last axis of `values`. Only those in the mask `where`, usually the universe, are
    compared. The others come back as NaN.
    """
    return _across(standardised, values, where)


def rank(values: Values, *, where: Mask) -> Values:
    """Each date's rank / count - 0.5, so that the highest is 0.5. Ties share their mean rank.

    Assets run along the last axis of `values`. Only those in the mask `where`, usually the universe, are
    compared. The others come back as NaN.
    """
    return _across(lambda rows: percentiles(ordered(rows)) - 0.5, values, where)


def neutralise(values: Values, groups: pd.Series | np.ndarray, *, where: Mask) -> Values:
    """Subtract the mean of each asset's group on each date. Assets with no group form one of their own.

    Assets run along the last axis of `values`. Only those in the mask `where`, usually the universe, are
    compared. The others come back as NaN.
    """
    if isinstance(groups, pd.Series) and not isinstance(values, np.ndarray):
        groups = groups.reindex(values.axes[-1])
    if np.shape(groups) != np.shape(values)[-1:]:
        raise InputError(
            f"neutralise: groups has shape {np.shape(groups)} but there are {np.shape(values)[-1]} assets. "
            'Give one label per asset, such as view.groups["sector"].'
        )
    codes, _ = pd.Series(groups).factorize(use_na_sentinel=False)

    def subtract(rows: np.ndarray) -> np.ndarray:
        for code in np.unique(codes):
            rows[:, codes == code] -= mean_and_count(rows[:, codes == code])[0]
        return rows

    return _across(subtract, values, where)


def grouping(groups: pd.DataFrame | None, name: str) -> pd.Series:
    """The column of the data's groups that a `neutralise` setting names."""
    if groups is None or name not in groups:
        hint = did_you_mean(name, () if groups is None else groups)
        raise InputError(f"neutralise needs a column '{name}' in the data's groups. {hint}")
    return groups[name]


def correlation(first: np.ndarray, second: np.ndarray, rank: bool = False) -> np.ndarray:
    """Per date of two dates x assets arrays, the correlation over the assets that have both values.

    It is Pearson's, or Spearman's with `rank`; NaN with under three such assets, or if either is constant.
    """
    x = np.atleast_2d(first)
    y = np.atleast_2d(second)
    if x.shape != y.shape or x.ndim != 2:
        raise InputError(f"correlation: the shapes are {x.shape} and {y.shape}. Give two of dates x assets.")
    if rank:
        found = rank_correlation(Ranks.of(ordered(x)), Ranks.of(ordered(y)), 0)
    else:
        found = pearson(as_rows(x), as_rows(y))
    return found.reshape(np.shape(first)[:-1])


def side_returns(scores: np.ndarray, returns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per date of two dates x assets arrays, what the long side and the short side earned.

    They are the mean return of the top fifth by score less that of all five, and that of all five less the
    bottom's. So they add up to the spread. NaN with under five scores.
    """
    if np.shape(scores) != np.shape(returns) or np.ndim(scores) != 2:
        shapes = f"{np.shape(scores)} and {np.shape(returns)}"
        raise InputError(f"side_returns: the shapes are {shapes}. Give two of dates x assets.")
    fifths = quantile_means(ordered(scores), as_rows(returns), 5)
    mean = fifths.mean(axis=1)
    return fifths[:, -1] - mean, mean - fifths[:, 0]


@kernel
def _row_means(values: np.ndarray, means: np.ndarray, counts: np.ndarray) -> None:
    """It starts from a first value, so equal values leave no rounding noise for a z-score to inflate."""
    for t in range(len(values)):
        count = 0.0
        total = 0.0
        origin = 0.0
        for i in range(values.shape[1]):
            if values[t, i] == values[t, i]:
                if count == 0.0:
                    origin = values[t, i]
                count += 1.0
                total += values[t, i] - origin
        means[t, 0] = origin + total / count
        counts[t, 0] = count


def mean_and_count(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's values that are not NaN, as columns. No bit depends on how many are NaN."""
    means, counts = np.empty((2, len(rows), 1))
    _row_means(as_rows(rows), means, counts)
    return means, counts


def standardised(rows: np.ndarray) -> np.ndarray:
    """The z-scores of each row. NaN is missing."""
    means, counts = mean_and_count(rows)
    centred = rows - means
    squares, _ = mean_and_count(centred * centred)
    deviation = np.sqrt(squares * counts / np.maximum(counts - 1, 1))
    return np.divide(centred, np.where(deviation > 0, deviation, 1), out=centred)


def _across(transform: Callable[[np.ndarray], np.ndarray], values: Values, where: Mask) -> Values:
    """Apply `transform` to the cross-sections that have a value, one to a row."""
    if not isinstance(values, np.ndarray):
        if isinstance(where, pd.Series):
            where = where.reindex(values.axes[-1], fill_value=False)
        elif isinstance(where, pd.DataFrame) and isinstance(values, pd.DataFrame):
            where = where.reindex(index=values.index, columns=values.columns, fill_value=False)
    numbers = np.asarray(values, dtype=float)
    mask = np.asarray(where)
    if mask.dtype != bool or mask.shape != numbers.shape[numbers.ndim - mask.ndim :]:
        raise InputError(
            f"where holds {mask.dtype} in shape {mask.shape}, for values of shape {numbers.shape}. "
            "Give a true/false mask, with assets along the last axis of both."
        )
    result = np.where(mask & np.isfinite(numbers), numbers, np.nan)
    if (scored := np.isfinite(result).any(axis=-1)).any():
        result[scored] = transform(result[scored])
    if isinstance(values, pd.DataFrame):
        return pd.DataFrame(result, values.index, values.columns)
    return pd.Series(result, values.index, name=values.name) if isinstance(values, pd.Series) else result
