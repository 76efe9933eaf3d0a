"""Sequences: training data for a model that reads each asset's history in order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from btfactor.data.panels import row_blocks
from btfactor.errors import InputError
from btfactor.signatures import documented

# In standard deviations. A raw ratio can be thousands of them away, and would then be all that is fitted.
_FURTHEST = 5.0


class Standardiser(NamedTuple):
    """Puts columns on one scale: in standard deviations from their mean, at most 5, and 0 if missing."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Standardiser:
        """From rows x columns. A column that never varies will always give 0."""
        blocks = [x[rows] for rows in row_blocks(x.shape)]
        count = np.maximum(sum(np.isfinite(each).sum(axis=0) for each in blocks), 1)
        total = sum(each.sum(axis=0, where=np.isfinite(each), dtype=float) for each in blocks)
        mean = (total / count).astype(np.float32)
        # In float32, or the rounding of the mean would pass for a constant's deviation.
        gaps = (np.subtract(each, mean, dtype=np.float32) for each in blocks)
        squares = sum(np.square(each).sum(axis=0, where=np.isfinite(each), dtype=float) for each in gaps)
        return cls(mean, np.sqrt(np.where(squares > 0, squares / count, np.inf)).astype(np.float32))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = x - self.mean
        x /= self.deviation
        x[np.isnan(x)] = 0
        return x.clip(-_FURTHEST, _FURTHEST, out=x)


@documented
@dataclass(frozen=True, eq=False)
class Sequences:
    """A row for each asset on each bar that it was in the universe, stored once, in order of time.

    An asset's history is its rows: it starts at its entry, and skips the bars of a long halt.
    """

    x: np.ndarray
    """Rows x columns, float32: the fields, in standard deviations up to 5. A missing value is 0, the mean."""
    y: np.ndarray
    """The label of a decision on that bar, or NaN."""
    bars: np.ndarray
    """The bar of each row."""
    ended: np.ndarray
    """The bar on which the label's holding ended, or -1."""
    assets: np.ndarray
    """Positions in `view.assets`."""
    fields: tuple[str, ...]
    """Their names."""
    warm_up: int
    """The rows that a model reads before its scores count."""
    width: int
    """The length of `view.assets`."""
    standardiser: Standardiser
    """What was done to `x`, to be done to later values too."""

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def by_asset(self) -> np.ndarray:
        """The row numbers, asset after asset, each in order of time."""
        return np.argsort(self.assets, kind="stable")

    def split(self, share: float = 0.2, *, bar: int | None = None) -> tuple[Sequences, Sequences]:
        """The same rows twice: with the labels to train on, and with those to validate on.

        The latter are the last `share` of the time, or those from `bar` on. Every training label had ended
        by then.
        """
        labelled = self.bars[np.isfinite(self.y)]
        if bar is None:
            bar = int(labelled[-1] - round(share * (labelled[-1] - labelled[0])))
        earlier = np.where(self.ended <= bar, self.y, np.nan)
        later = np.where(self.bars >= bar, self.y, np.nan)
        if np.isnan(earlier).all() or np.isnan(later).all():
            raise InputError(
                f"Validation would start on bar {bar}, and the labels run from {labelled[0]} to "
                f"{labelled[-1]}. Choose a split that leaves some to train on and some to validate on."
            )
        return replace(self, y=earlier), replace(self, y=later)
