"""The figures of one factor: its information coefficients, their errors, and its raw scores' moments."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from btfactor.analysis.factors.holdings import Holdings
from btfactor.analysis.inference import NORMAL, Estimate, newey_west_mean
from btfactor.features.ranking import Ordered, Ranks, pearson, rank_correlation

DECAY_PERIODS = 12
FEWEST_SEPARATE_PERIODS = 8
_STATISTICS = ("count", "mean", "std", "min", "5%", "50%", "95%", "max", "skew", "excess_kurtosis")


def overlap_aware_mean(values: np.ndarray, horizon: int) -> Estimate:
    """The mean of a series whose neighbours share up to `horizon` - 1 periods. Gaps are NaN.

    The error is the larger of Newey-West's and Hansen-Hodrick's. Newey-West alone is too small here, as it
    tapers the very autocovariances that the overlap is known to cause. With too few separate periods
    to measure those, there is no error.
    """
    estimate = newey_west_mean(values)
    count = int(np.isfinite(values).sum())
    if count < FEWEST_SEPARATE_PERIODS * horizon:
        return Estimate(float(np.nanmean(values)) if count else math.nan)
    centred = np.nan_to_num(values - estimate.value)
    products = centred @ centred + 2 * sum(centred[lag:] @ centred[:-lag] for lag in range(1, horizon))
    # This divisor undoes the shrinking of each product by the estimated mean.
    variance = products / ((count - horizon) * (count - horizon + 1))
    # An error taken from few separate periods is itself noisy. Student's t widens it, so 1.96 still means 5%.
    widening = stdtrit((count - 1) / (2 * horizon - 1), 0.975) / NORMAL.inv_cdf(0.975)
    return Estimate(estimate.value, max(estimate.standard_error, widening * math.sqrt(max(variance, 0))))


def measures(
    score: Ordered, holdings: Holdings, over_mean: np.ndarray, turnover: np.ndarray
) -> dict[str, Any]:
    """One factor's part of each table that goes by the date of the score, and of the summary.

    `over_mean` is dates x quantiles: their returns less the mean of all the names that were sorted.
    """
    dates = holdings.market.dates[holdings.bars]
    series: dict[str, dict[int, np.ndarray]] = {"ic": {}, "rank_ic": {}}
    by_horizon: dict[int, dict[str, float]] = {horizon: {} for horizon in holdings.earned}
    ranks = Ranks.of(score)
    for horizon, returns in holdings.earned.items():
        found = {
            "ic": pearson(score.values[: len(returns)], returns),
            "rank_ic": rank_correlation(ranks, holdings.ranks[horizon], 0),
        }
        for kind, values in found.items():
            series[kind][horizon] = np.r_[values, np.full(horizon - 1, np.nan)]
            mean = overlap_aware_mean(values, horizon)
            by_horizon[horizon] |= {
                kind: mean.value,
                f"{kind}_error": mean.standard_error,
                f"{kind}_t": mean.t,
            }

    def lagged(other: Ranks, lag: int) -> float:
        return pd.Series(rank_correlation(ranks, other, lag)).mean()

    ic = pd.DataFrame(series["ic"], dates)
    rank_ic = pd.DataFrame(series["rank_ic"], dates)
    members = holdings.members.sum(axis=1)
    coverage = pd.Series(score.counts / np.where(members, members, np.nan), dates)
    spread = over_mean[:, -1] - over_mean[:, 0]
    mean_spread = overlap_aware_mean(spread, 1)
    long_side = overlap_aware_mean(over_mean[np.isfinite(spread), -1], 1)
    short_side = overlap_aware_mean(-over_mean[np.isfinite(spread), 0], 1)
    next_period = rank_ic[1].dropna()
    summary = {
        **{key: by_horizon[1][key] for key in ("rank_ic", "rank_ic_t", "ic", "ic_t")},
        "rank_icir": next_period.mean() / (next_period.std() or math.nan),
        "icir": ic[1].mean() / (ic[1].std() or math.nan),
        "positive_share": (next_period > 0).mean(),
        "spread": mean_spread.value,
        "spread_t": mean_spread.t,
        "long_side": long_side.value,
        "long_side_t": long_side.t,
        "short_side": short_side.value,
        "short_side_t": short_side.t,
        "turnover": pd.Series(turnover).mean(),
        "autocorrelation": lagged(ranks, 1),
        "coverage": coverage.mean(),
        "periods": len(next_period),
    }
    lags = range(1, min(DECAY_PERIODS, len(dates)))
    later = {lag + 1: lagged(holdings.ranks[1], lag) for lag in lags}
    plain = {lag + 1: pd.Series(pearson(score.values[:-lag], holdings.returns[lag:])).mean() for lag in lags}
    return {
        "summary": pd.Series(summary, dtype=float),
        "by_horizon": pd.DataFrame(by_horizon),
        "ic": ic,
        "rank_ic": rank_ic,
        "decay": pd.Series({1: next_period.mean()} | later),
        "plain_decay": pd.Series({1: ic[1].mean()} | plain),
        "turnover": pd.Series(turnover, dates),
        "coverage": coverage,
    }


def describe(values: np.ndarray) -> pd.Series:
    """Of all the finite values together. Skew and kurtosis are corrected for the sample's size."""
    pooled = np.sort(values[np.isfinite(values)]).astype(float, copy=False)
    count = len(pooled)
    if not count:
        return pd.Series({"count": 0}, _STATISTICS, float)
    places = np.array([0, 0.05, 0.5, 0.95, 1]) * (count - 1)
    below = pooled[np.floor(places).astype(int)]
    percentiles = below + places % 1 * (pooled[np.ceil(places).astype(int)] - below)
    mean = pooled.mean()
    pooled -= mean
    squares = pooled**2
    variance = squares.sum() / (count - 1) if count > 1 else math.nan
    skew = math.nan
    kurtosis = math.nan
    if count > 3 and percentiles[0] < percentiles[-1]:
        correction = count / (count - 1) / (count - 2)
        skew = correction * np.einsum("i,i", squares, pooled) / variance**1.5
        fourth = correction * (count + 1) * np.einsum("i,i", squares, squares) / variance**2
        kurtosis = (fourth - 3 * (count - 1) ** 2 / (count - 2)) / (count - 3)
    return pd.Series([count, mean, math.sqrt(variance), *percentiles, skew, kurtosis], _STATISTICS)
