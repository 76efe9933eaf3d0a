"""An array that can be lined up with a Series by name."""

from typing import Any

import numpy as np
import pandas as pd


class AssetArray(np.ndarray):
    """An array that knows its `assets`. So does a mask that is made from it cell by cell.

    A slice or a shuffle does not, and is in effect a plain array.
    """

    assets: pd.Index | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape != self.shape or not array.ndim or array.dtype != bool or self.assets is None:
            return array.view(np.ndarray)[()]
        mask = array.view(AssetArray)
        mask.assets = self.assets
        return mask

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def unmasked(values: Any, absent: float) -> np.ndarray:
    """As a plain array of floats. What a masked array hides is `absent`."""
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), absent)
    return np.asarray(values, float)
