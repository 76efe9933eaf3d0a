"""Single and double sorts: who sets the cuts, how names are weighted, and what each group earned."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import get_args

import numpy as np
import pandas as pd

from btfactor.analysis.factors.options import Cuts, Weighting
from btfactor.data.health.caps import weighting_caps
from btfactor.data.market import Market
from btfactor.errors import InputError, did_you_mean
from btfactor.features.quantiles import SHARED, assigned, group_returns, quantile_returns
from btfactor.features.ranking import Ordered

MOST_QUANTILES = 100


def fractions(cuts: Cuts, setting: str) -> np.ndarray:
    """The share of names below each cut."""
    if isinstance(cuts, Integral) and 2 <= int(cuts) <= MOST_QUANTILES:
        return np.arange(1, int(cuts)) / int(cuts)
    shares = list(cuts) if isinstance(cuts, list | tuple | np.ndarray) else []
    numeric = all(isinstance(share, Real) for share in shares)
    if 0 < len(shares) < MOST_QUANTILES and numeric and (np.diff([0, *shares, 1]) > 0).all():
        return np.array(shares, float)
    raise InputError(
        f"{setting} is {cuts!r}. Give a whole number from 2 to {MOST_QUANTILES}, or rising shares between 0 "
        "and 1, such as [0.3, 0.7]."
    )


def sort_weights(market: Market, bars: np.ndarray, weighting: Weighting) -> np.ndarray:
    """Bars x assets, as known at those closes. 0 outside the universe, and for an unknown cap."""
    if weighting not in get_args(Weighting):
        raise InputError(f"weighting is {weighting!r}. {did_you_mean(weighting, get_args(Weighting))}")
    if weighting == "equal":
        return market.universe[bars].astype(float)
    if "market_cap" not in market.panels:
        raise InputError("weighting: value needs a market_cap field. Add one to the data, or use equal.")
    # A name that only missed this bar keeps its place, with its last cap.
    caps = pd.DataFrame(weighting_caps(market), copy=False)
    caps = caps.mask(market.missed & caps.isna(), caps.ffill()).to_numpy()[bars]
    return np.ascontiguousarray(np.where(market.universe[bars] & (caps > 0), caps, 0.0))


@dataclass(frozen=True, eq=False)
class Sort:
    """`weights` and `setters`, the names whose scores set the cuts, are dates x assets.

    With `shared`, quantiles are equal in count and names on a cut are shared across it.
    """

    fractions: np.ndarray
    weights: np.ndarray
    setters: np.ndarray
    shared: bool

    @property
    def count(self) -> int:
        return len(self.fractions) + 1

    def returns(self, score: Ordered, returns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Dates x quantiles mean returns, and by date the turnover of the top less the bottom."""
        given = SHARED if self.shared else assigned(score, self.weights, self.setters, self.fractions)
        return quantile_returns(score, self.weights, returns, self.count, given)

    def mean_return(self, score: Ordered, returns: np.ndarray) -> np.ndarray:
        """By date, of all the names that have a score, weighted as within a quantile."""
        return group_returns(score.present.astype(np.int32) - 1, 1, self.weights, returns)[0][:, 0]

    def rows(self, rows: np.ndarray) -> "Sort":
        return Sort(self.fractions, self.weights[rows], self.setters[rows], self.shared)


def double_sort(
    sort: Sort,
    score: Ordered,
    control: Ordered,
    control_cuts: np.ndarray,
    dependent: bool,
    returns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Dates x control's groups x quantiles: mean returns, and counts of names. Both scores are needed."""
    weights = sort.weights * (score.present & control.present)
    outer = assigned(control, weights, sort.setters, control_cuts)
    count = len(control_cuts) + 1
    inner = np.full_like(outer, -1)
    for among in [outer == group for group in range(count)] if dependent else [outer >= 0]:
        inner = np.maximum(inner, assigned(score, weights * among, sort.setters, sort.fractions))
    cells = np.where(inner >= 0, outer.astype(np.int32) * sort.count + inner, -1)
    means, names = group_returns(cells, count * sort.count, weights, returns)
    shape = (len(means), count, sort.count)
    return means.reshape(shape), names.reshape(shape)
