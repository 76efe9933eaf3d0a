"""What `decide` returns, checked and written as a row of weights."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.panels import labels
from btfactor.errors import InputError, did_you_mean

_MASK = np.dtype(bool)


def write_weights(answer: Any, row: np.ndarray, assets: pd.Index, count: int) -> None:
    """Write what `decide` returned into a row of zeros along `assets`, of which `count` are known."""
    if getattr(answer, "dtype", None) is _MASK:
        raise InputError("it returned a mask. Return weights, such as mask / mask.sum().")
    if type(answer) is not np.ndarray and isinstance(answer, Mapping | pd.Series):
        answer = pd.Series(answer, dtype=float)
        names = labels(answer.index)
        if names.has_duplicates:
            raise InputError(f"it gave {names[names.duplicated()][0]} two weights. Give one.")
        columns = assets.get_indexer(names)
        if (columns < 0).any():
            name = names[columns.argmin()]
            raise InputError(
                f"it gave a weight to '{name}', which is no asset. {did_you_mean(name, assets[:count])}"
            )
        row[columns] = answer.to_numpy()
    elif np.shape(answer) == (count,):
        row[:count] = answer.filled(0) if isinstance(answer, np.ma.MaskedArray) else answer
    else:
        raise InputError(
            f"it returned a {type(answer).__name__} of shape {np.shape(answer)}. Return one weight for "
            f"each of the {count} view.assets, a Series or dict by asset, or None to hold."
        )
    if not math.isfinite(row.dot(row)):
        column = np.nan_to_num(np.abs(row), nan=np.inf).argmax()
        raise InputError(
            f"it gave {assets[column]} a weight of {row[column]}. Give a finite weight; 0 holds none."
        )
