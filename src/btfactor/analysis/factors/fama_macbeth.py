"""Fama-MacBeth regressions: one across the names of each period, and then the slopes' means over time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from btfactor.analysis.inference import newey_west_mean
from btfactor.errors import InputError

MOST_REGRESSORS = 50
# Scores may be float32, whose rounding hides an exact dependence down to about this share.
_COLLINEAR = 1e-6


def period_slopes(
    scores: Mapping[str, np.ndarray], returns: np.ndarray, dates: pd.DatetimeIndex
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Dates x terms, the least-squares coefficients; and dates x the `r_squared` and `names` of each fit.

    A name needs every score and a return. A date with too few, or with collinear scores, is NaN.
    """
    slopes = np.full((len(returns), len(scores) + 1), np.nan)
    fits = np.full((len(returns), 2), np.nan)
    for t, earned in enumerate(returns):
        x = np.stack([values[t] for values in scores.values()], axis=1, dtype=float)
        known = np.isfinite(earned) & np.isfinite(x).all(axis=1)
        x = x[known]
        y = earned[known]
        if len(y) <= len(scores) + 1 or not np.ptp(x, axis=0).all():
            continue
        # Scaling lets a market cap stand beside a return without looking collinear.
        centre = x.mean(axis=0)
        scale = x.std(axis=0)
        scaled, unexplained, rank, _ = np.linalg.lstsq((x - centre) / scale, y - y.mean(), rcond=_COLLINEAR)
        if rank == len(scores):
            slopes[t] = [y.mean() - centre @ (scaled / scale), *(scaled / scale)]
            fits[t] = [1 - unexplained[0] / (len(y) * y.var() or np.nan), len(y)]
    if np.isnan(slopes).all():
        raise InputError(
            f"fama_macbeth: no date has enough names with all of {', '.join(scores)}, or one of these is "
            "constant or a mix of the others. Name fewer."
        )
    terms = pd.Index(["intercept", *scores], name="term")
    return pd.DataFrame(slopes, dates, terms), pd.DataFrame(fits, dates, ["r_squared", "names"])


def mean_slopes(slopes: pd.DataFrame, lags: int | None) -> pd.DataFrame:
    """Terms x the mean `slope`, its Newey-West `error`, `t` and `p_value`, and the `periods` behind it.

    `adjusted_p` allows for the number of regressors, by Holm's method. The intercept has none.
    """
    means = [newey_west_mean(column, lags) for _, column in slopes.items()]
    rows = [(mean.value, mean.standard_error, mean.t, mean.p_value) for mean in means]
    table = pd.DataFrame(rows, slopes.columns, ["slope", "error", "t", "p_value"])
    ranked = table["p_value"].iloc[1:].sort_values()
    table["adjusted_p"] = (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
    return table.assign(periods=slopes.count().to_numpy())
