"""The marks that whole-sample statistics leave in a finished table.

Each is an exact coincidence that a table made from the past alone has next to no chance of showing.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.market import Market

FEWEST_VALUES = 24
SAMPLED_COLUMNS = 60
# A mark in most of this many columns may be as blunt as a file's rounding. In fewer it must be exact.
FEWEST_COLUMNS = 5
ROUNDED = 2e-4
EXACT = 1e-7


def _varied(values: np.ndarray) -> bool:
    """Whether it is a measurement, and not a flag, a count of days or a score with few levels."""
    steps = np.diff(values)
    moves_both_ways = bool((steps > 0).any() and (steps < 0).any())
    return len(values) >= FEWEST_VALUES and moves_both_ways and len(np.unique(values)) > len(values) / 2


def _demeaned(values: np.ndarray, tolerance: float) -> bool:
    # The sum, not the mean: an honest change in something stationary has a mean close to 0 too.
    return bool(abs(values.sum()) < 50 * tolerance * values.std())


def _scaled(values: np.ndarray, tolerance: float) -> bool:
    return any(abs(values.std(ddof=ddof) - 1) < tolerance for ddof in (0, 1))


def _median_centred(values: np.ndarray, tolerance: float) -> bool:
    return bool(abs(np.median(values)) < tolerance / 10 * values.std() and (values == 0).sum() <= 1)


def _min_maxed(values: np.ndarray, tolerance: float) -> bool:
    # A running or cross-sectional extreme is reached again and again, or at the start, or by few columns.
    if max(values.max(), -values.min()) >= 1 + 1e-12 or abs(values[0]) == 1:
        return False
    reached = [(np.abs(values - level) < 1e-12).sum() for level in (-1, 1, 0)]
    is_long = tolerance == ROUNDED or len(values) > 4 * FEWEST_VALUES
    return is_long and max(reached[:2]) == max(reached) == 1


def _over_mean(values: np.ndarray, tolerance: float) -> bool:
    return _demeaned(values - 1, tolerance)


def _ranked(values: np.ndarray, tolerance: float) -> bool:
    # Ranks that are `_varied` spread more evenly than this, and most data does not, which spares its sort.
    if not values.std() > np.ptp(values) / 4:
        return False
    levels, counts = np.unique(values.astype(float), return_counts=True)
    ranks = counts.cumsum() - (counts + len(values)) / 2
    levels = levels - values.mean(dtype=float)
    slope = (counts * ranks) @ levels / ((counts * ranks) @ ranks)
    return bool(np.abs(levels - slope * ranks).max() < tolerance * np.ptp(values))


def _winsorised(values: np.ndarray, tolerance: float) -> bool:
    low = values.min()
    high = values.max()
    counts = (values == low).sum(), (values == high).sum()
    # Clipping at fixed bounds is honest. Those are round numbers, and cut off unequal tails.
    is_fixed = round(low, 2) == low and round(high, 2) == high
    if is_fixed or min(counts) <= 1 or abs(counts[0] - counts[1]) > 1:
        return False
    inside = values[(values > low) & (values < high)]
    return len(np.unique(inside)) > 0.9 * len(inside)


_MARKS: dict[str, Callable[[np.ndarray, float], bool]] = {
    "demeaned": _demeaned,
    "scaled": _scaled,
    "divided by its mean": _over_mean,
    "centred on its median": _median_centred,
    "ranked": _ranked,
    "scaled by its extremes": _min_maxed,
    "winsorised": _winsorised,
}


def _is_cross_sectional(table: np.ndarray) -> bool:
    """Whether all dates have one mean or one largest value, as after scaling or ranking across assets."""
    rows = pd.DataFrame(table[np.isfinite(table).sum(axis=1) > 1])
    statistics = rows.mean(axis=1), rows.max(axis=1), rows.std(axis=1), rows.median(axis=1)
    return any(np.ptp(each) < 5 * ROUNDED * np.nanstd(table) for each in statistics) if len(rows) else False


def whole_sample_mark(table: np.ndarray) -> str | None:
    """What was done to a dates x assets table with statistics of all its dates, if that shows."""
    table = np.where(np.isfinite(table), table, np.nan)
    # A sparse table's rows were carried from bar to bar.
    repeated = ((table[1:] == table[:-1]) | np.isnan(table[1:])).all(axis=1)
    table = table[np.concatenate([[True], ~repeated])] if repeated.any() else table
    sample = table[:, :: max(table.shape[1] // SAMPLED_COLUMNS, 1)].T
    distinct = {column.tobytes(): column[~np.isnan(column)] for column in sample}
    columns = [column for column in distinct.values() if _varied(column)]
    tolerance = ROUNDED if len(columns) >= FEWEST_COLUMNS else EXACT
    for mark, shows in _MARKS.items():
        if sum(shows(column, tolerance) for column in columns) > 0.6 * len(columns):
            return mark
    spreads = np.array([column.std(ddof=1) for column in columns])
    if len(columns) >= FEWEST_COLUMNS and np.ptp(spreads) < EXACT * spreads.mean():
        return "scaled"
    if len(distinct) <= 1 or len(pooled := table[~np.isnan(table)]) < FEWEST_VALUES:
        return None
    found = next((mark for mark, shows in _MARKS.items() if shows(pooled, EXACT)), None)
    return found if found and _varied(pooled) and not _is_cross_sectional(table) else None


def _statistics(market: Market) -> Iterator[tuple[str, pd.Series]]:
    """Each asset's usual statistics of each field, over the whole sample."""
    tables = {name: market.frame(name) for name in ("return", "index", *market.panels)}
    if market.first_prices is not None:
        tables["price"] = pd.DataFrame(market.local_index, market.dates, market.assets) * market.first_prices
    for name, table in tables.items():
        if table.dtypes.iloc[0].kind == "f":
            varies = table.loc[:, table.std() > 0]
            for statistic in ("mean", "std", "median", "min", "max"):
                yield f"the whole sample's {statistic} of '{name}'", varies.agg(statistic)
            yield f"the whole sample's std of '{name}'", varies.std(ddof=0)


def _is_among(statistics: np.ndarray, values: np.ndarray) -> bool:
    """Whether most of the `statistics` are in `values`, in any order: a bare array names no assets."""
    sample = statistics[:: max(len(statistics) // SAMPLED_COLUMNS, 1)]
    return len(sample) > 2 and np.mean([np.isclose(values, each, 1e-9, 0).any() for each in sample]) > 0.8


def held_marks(data: list[tuple[str, Any]], market: Market) -> dict[str, str]:
    """By name, what shows hindsight in the tables and arrays that a strategy holds outside the market."""
    found = {}
    vectors = []
    for name, value in data:
        if not isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
            continue
        values = np.asarray(value)
        is_dated = isinstance(getattr(value, "index", None), pd.DatetimeIndex)
        if values.dtype.kind != "f" or not values.size:
            continue
        if is_dated and (mark := whole_sample_mark(values.reshape(len(values), -1))):
            found[name] = f"was {mark} on the whole sample"
        elif values.ndim == 1 and not is_dated:
            vectors.append((name, values[np.isfinite(values)]))
    for description, statistic in _statistics(market) if vectors else ():
        for name, values in vectors:
            if _is_among(np.unique(statistic.dropna()), values):
                found.setdefault(name, f"is {description}")
    return found
