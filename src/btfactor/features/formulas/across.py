"""Operators that need every asset of a date at once.

Each takes the `Rows` to compute, and float64 panels of the whole block of bars. It gives values for those
rows. Only members of a date's universe count, and no result depends on how many other columns there are.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.clock import Clock
from btfactor.features import cross_section
from btfactor.features.formulas.kernels.panels import group_means, last_values
from btfactor.features.formulas.source import bars_months_ago
from btfactor.features.ranking import ordered, percentiles

# What is left of a variable that the others explain fully, as a share of its variance.
_ROUNDING = 1e-20


class Rows(NamedTuple):
    clock: Clock | None
    bars: np.ndarray
    """The market's bars."""
    first: int
    """The bar of the panels' first row."""
    universe: np.ndarray

    def of(self, panel: np.ndarray) -> np.ndarray:
        return panel[self.bars - self.first]

    def members(self, panel: np.ndarray) -> np.ndarray:
        values = self.of(panel)
        return np.where(self.universe & np.isfinite(values), values, np.nan)


def _mean(values: np.ndarray) -> np.ndarray:
    return cross_section.mean_and_count(values)[0]


def mean(rows: Rows, x: np.ndarray) -> np.ndarray:
    """The members' mean, given to every asset: a newcomer's beta needs the market before it joined."""
    return _mean(rows.members(x))


def rank(rows: Rows, x: np.ndarray) -> np.ndarray:
    return percentiles(ordered(rows.members(x)))


def zscore(rows: Rows, x: np.ndarray) -> np.ndarray:
    return cross_section.standardised(rows.members(x))


def scaled_by_rank(rows: Rows, x: np.ndarray) -> np.ndarray:
    """From -0.5 to 0.5. It ranks the values as they would be stored, so that rounding breaks no tie."""
    return percentiles(ordered(rows.members(x).astype(np.float32))) - 0.5


def winsorise(rows: Rows, x: np.ndarray, fraction: float) -> np.ndarray:
    return cross_section.winsorise(rows.of(x), fraction, where=rows.universe)


def scale(rows: Rows, x: np.ndarray) -> np.ndarray:
    values = rows.members(x)
    means, counts = cross_section.mean_and_count(np.abs(values))
    return values / np.where(means > 0, means * counts, 1)


def neutralise(rows: Rows, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The residual of a regression on a constant and `others`."""
    variables = _complete(rows, *others, x)
    return _residual([each - _mean(each) for each in variables])


def neutralise_groups(rows: Rows, x: np.ndarray, labels: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The same with a constant for each group. Assets with no label form one group of their own."""
    codes, distinct = pd.factorize(rows.members(labels).ravel(), use_na_sentinel=False)
    groups = codes.reshape(rows.universe.shape)
    work = np.zeros((len(distinct), 3))
    means = np.empty(groups.shape)
    variables = _complete(rows, *others, x)
    for each in variables:
        group_means(each, groups, work, means)
        each -= means
    return _residual(variables)


def _complete(rows: Rows, *panels: np.ndarray) -> list[np.ndarray]:
    """The panels' values for the members that have all of them."""
    variables = [rows.members(panel) for panel in panels]
    lacking = np.logical_or.reduce([np.isnan(each) for each in variables])
    return [np.where(lacking, np.nan, each) for each in variables]


def _residual(centred: list[np.ndarray]) -> np.ndarray:
    """What the other variables leave of the last, by Gram-Schmidt on all dates at once."""
    basis: list[tuple[np.ndarray, np.ndarray]] = []
    for values in centred:
        before = _mean(values * values)
        for direction, squares in basis:
            values -= direction * (_mean(values * direction) / squares)
        after = _mean(values * values) if basis else before
        # Rounding error would otherwise pass for a regressor, or be ranked as if it were a signal.
        independent = after > _ROUNDING * before
        values *= independent
        basis.append((values, np.where(independent, after, 1.0)))
    return centred[-1]


def months_ago(rows: Rows, x: np.ndarray, months: float) -> np.ndarray:
    """The last value in the month that ended `months` calendar months ago."""
    assert rows.clock is not None
    after, until = (bars_months_ago(rows.clock, rows.bars, int(months) + more) for more in (1, 0))
    found = np.empty(rows.universe.shape)
    last_values(x, after - rows.first, until - rows.first, found)
    return found
