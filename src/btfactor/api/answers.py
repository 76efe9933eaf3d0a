"""What strategies answer, checked and lined up with the assets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from btfactor.api.arrays import AssetArray, unmasked
from btfactor.data.panels import as_names
from btfactor.errors import InputError, StrategyError, did_you_mean

ByAsset: TypeAlias = np.ndarray | pd.Series | Mapping[str, float]
"""An array along `view.assets`, or a Series or dict by name."""

_MASK = np.dtype(bool)


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What `bf.adjust` returns."""

    weights: ByAsset | float
    where: Any = None


@dataclass(frozen=True, eq=False)
class Trades(Adjustment):
    """A rule's trades, from `terms.held` to these weights. They cancel every other open order."""

    queue: Sequence[int] = ()
    """The purchases' places along the assets, in the order in which they get slots."""
    slots: int | None = None
    """The most names to hold."""


Weights: TypeAlias = ByAsset | Adjustment | None
"""What `decide` and `watch` return: target weights by asset, the result of `bf.adjust`, or None to hold."""


def adjust(weights: ByAsset | float, where: Any = None) -> Adjustment:
    """An answer that trades only some names, and leaves all others and their open orders alone.

    weights: target fractions of equity: one number, an array along `view.assets`, or a Series or dict, which
        trades only the names that it has.
    where: the names to trade: a mask along `view.assets`, a boolean Series, or a list of names.
    """
    if where is None and isinstance(weights, Real):
        raise InputError(f"adjust({weights}) needs `where`, to say which names get that weight.")
    return Adjustment(weights, where)


def _columns(names: Any, assets: pd.Index, count: int, what: str) -> np.ndarray:
    names = as_names(names)
    if names.has_duplicates:
        raise InputError(f"it gave {names[names.duplicated()][0]} two {what}s. Give one.")
    columns = assets.get_indexer(names)
    if (columns < 0).any():
        name = names[columns.argmin()]
        raise InputError(
            f"it gave a {what} to '{name}', which is no asset. {did_you_mean(name, assets[:count])}"
        )
    return columns


def _is_by_name(values: Any) -> bool:
    return not isinstance(values, np.ndarray) and isinstance(values, Mapping | pd.Series)


def along(values: Any, assets: pd.Index, count: int, what: str, absent: float) -> np.ndarray:
    """Numbers for the leading `assets`, of which `count` are known. A name left out or masked is `absent`."""
    if type(values) in (np.ndarray, AssetArray) and values.shape == (count,):
        return np.asarray(values, float)
    if not _is_by_name(values):
        if np.shape(values) != (count,):
            raise InputError(
                f"it returned a {type(values).__name__} of shape {np.shape(values)}. Return one {what} for "
                f"each of the {count} view.assets, a Series or dict by asset, or None to hold."
            )
        return unmasked(values, absent)
    series = pd.Series(values, dtype=float)
    columns = _columns(series.index, assets, count, what)
    reordered = len(columns) == count and (np.diff(columns) < 0).any()
    if reordered and getattr(values, "attrs", {}).get("masked_by_position"):
        raise StrategyError(
            "its score is not in the order of view.assets, and where has no labels. Use "
            "score.reindex(view.assets), or give where as a Series."
        )
    lined_up = np.full(len(assets), absent)
    lined_up[columns] = series.to_numpy()
    return lined_up


def _require_finite(weights: np.ndarray, assets: pd.Index) -> None:
    if not math.isfinite(weights.dot(weights)):
        column = np.nan_to_num(np.abs(weights), nan=np.inf).argmax()
        raise InputError(
            f"it gave {assets[column]} a weight of {weights[column]}. Give a finite weight; 0 holds none."
        )


def checked_weights(answer: Any, assets: pd.Index, count: int) -> np.ndarray:
    """A whole book, as weights for the leading `assets`, of which `count` are known."""
    if getattr(answer, "dtype", None) is _MASK:
        raise InputError("it returned a mask. Return weights, such as mask / mask.sum().")
    weights = along(answer, assets, count, "weight", 0.0)
    _require_finite(weights, assets)
    return weights


def _named(where: Any, assets: pd.Index, count: int) -> np.ndarray:
    """A mask along all `assets`."""
    named = np.zeros(len(assets), bool)
    if isinstance(where, pd.Series) and where.dtype.kind not in "OU":
        where = where.index[where.fillna(False).astype(bool)]
    values = np.asarray(
        [where] if isinstance(where, str) else list(where) if isinstance(where, set) else where
    )
    if values.dtype == _MASK and values.shape == (count,):
        named[:count] = values
    elif values.ndim == 1 and (values.dtype.kind in "OU" or not len(values)):
        named[_columns(pd.unique(values), assets, count, "weight")] = True
    else:
        raise InputError(
            f"adjust's where has shape {values.shape} and type {values.dtype}. Give a mask along the {count} "
            "view.assets, a boolean Series, or a list of names."
        )
    return named


def checked_changes(adjustment: Adjustment, assets: pd.Index, count: int) -> np.ndarray:
    """An adjustment as weights along `assets`, with NaN for the names that it leaves alone."""
    given: Any = adjustment.weights
    changes = np.zeros(len(assets))
    named = (
        np.ones(len(assets), bool) if adjustment.where is None else _named(adjustment.where, assets, count)
    )
    if np.ndim(given) == 0 and not _is_by_name(given):
        changes[:] = given
    else:
        weights = along(given, assets, count, "weight", 0.0)
        changes[: len(weights)] = weights
        named[len(weights) :] = False
        if _is_by_name(given):
            named &= _named(as_names(pd.Series(given).index), assets, count)
    _require_finite(np.where(named, changes, 0.0), assets)
    return np.where(named, changes, np.nan)
