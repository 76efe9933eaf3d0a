"""Labels that a fund can earn: the return beyond its risk exposures, over its volatility."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from btfactor.api.feed import Fields
from btfactor.data.market import Market
from btfactor.errors import HistoryError, InputError

# In standard deviations.
_FURTHEST_EXPOSURE = 3.0
_FURTHEST_LABEL = 5.0
_VOLATILITY_YEARS = 0.25
_FEWEST_VOLATILITY_BARS = 24
# A bill or a stale price has next to no volatility, and its labels would be all that is fitted.
_LEAST_SHARE_OF_MEDIAN = 0.25
# Exposures are read for so many dates at a time, since a risk model has dozens.
_DATES = 256


def residual_labels(
    fields: Fields, beyond: Sequence[str], bars: np.ndarray, earned: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """Decisions x assets: what a constant and the fields `beyond` leave of `earned`, in standard deviations.

    Exposures and volatilities are those known at each of `bars`. `held` is each decision's horizon, in bars.
    """
    labelled = np.isfinite(earned)
    labels = np.full(earned.shape, np.nan)
    if not labelled.any():
        return labels
    volatilities = _volatilities(fields.market, bars, earned.shape[1])
    labelled &= (labelled & (volatilities > 0)).any(axis=1, keepdims=True)
    if not labelled.any():
        raise HistoryError("No label that has ended has the history before it to measure a volatility.")
    for first in range(0, len(bars), _DATES):
        block = slice(first, first + _DATES)
        counts = labelled[block].sum(axis=1)
        exposures = np.split(fields.cells(beyond, bars[block], labelled[block]), np.cumsum(counts)[:-1])
        for row in first + np.flatnonzero(counts):
            names = labelled[row]
            risks = _floored(volatilities[row, names]) * np.sqrt(held[row])
            labels[row, names] = _residual(earned[row, names], exposures[row - first], risks)
    # The few that are left would be of the first dates, on which the exposures were not yet known.
    if (lost := labelled & np.isnan(labels)).sum() > labelled.sum() / 2:
        raise InputError(
            f"A residual label needs more assets than exposures ({', '.join(['the market', *beyond])}), and "
            f"most dates have {lost.sum(axis=1).max()} or fewer. Shorten `beyond`, or learn plain returns."
        )
    return labels.clip(-_FURTHEST_LABEL, _FURTHEST_LABEL, out=labels)


def _volatilities(market: Market, bars: np.ndarray, count: int) -> np.ndarray:
    """Per bar, from the traded bars up to each of `bars`. NaN for a name that has had few."""
    window = max(round(_VOLATILITY_YEARS * market.clock.bars_per_year), _FEWEST_VOLATILITY_BARS)
    rows = slice(max(bars[0] + 1 - window, 0), bars[-1] + 1)
    returns = np.where(market.tradable[rows, :count], market.returns[rows, :count], np.nan)
    deviations = pd.DataFrame(returns, copy=False).rolling(window, min_periods=window // 4).std()
    return deviations.to_numpy()[bars - rows.start]


def _floored(volatilities: np.ndarray) -> np.ndarray:
    """One date's. An unknown one is the median."""
    median = np.median(volatilities[volatilities > 0])
    return np.where(np.isnan(volatilities), median, np.maximum(volatilities, _LEAST_SHARE_OF_MEDIAN * median))


def _residual(returns: np.ndarray, exposures: np.ndarray, risks: np.ndarray) -> np.ndarray | float:
    """Of one date's regression, in which each name counts by one over its risk. A gap is the date's mean."""
    known = np.isfinite(exposures)
    values = np.where(known, exposures, 0).astype(float)
    counts = np.maximum(known.sum(axis=0), 1)
    values = (values - values.sum(axis=0) / counts) * known
    deviations = np.sqrt((values * values).sum(axis=0) / counts)
    scores = (values / np.where(deviations > 0, deviations, 1)).clip(-_FURTHEST_EXPOSURE, _FURTHEST_EXPOSURE)
    x = np.column_stack([np.ones(len(risks)), scores]) / risks[:, None]
    y = returns / risks
    slopes, _, rank, _ = np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-10)
    return y - x @ slopes if len(y) > rank else np.nan
