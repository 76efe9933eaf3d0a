"""The alpha of each quantile on the market's `factors`, which may be monthly while its bars are not."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from btfactor.analysis.factors.holdings import Holdings
from btfactor.analysis.factors.sorts import Sort
from btfactor.analysis.inference import newey_west_regression
from btfactor.api.schedule import decisions_per_year
from btfactor.data.clock import as_dates, days, month_ends
from btfactor.data.total_return import total_return_index
from btfactor.features.ranking import Ordered

FEWEST_SPARE_PERIODS = 8
COLUMNS = ("alpha", "alpha_error", "alpha_t", "r_squared", "periods")


class _Months:
    """Where month ends cut the holdings, so that returns are measured over the very months of the factors.

    rows: for each month end, the holding that it falls in, or that it ends.
    so_far: month ends x assets, that holding's return up to there.
    """

    def __init__(self, holdings: Holdings, ends: np.ndarray) -> None:
        market = holdings.market
        self.rows = rows = np.maximum(np.searchsorted(holdings.fills, ends) - 1, 0)
        index = total_return_index(market.returns, np.ones_like(market.quoted))
        with np.errstate(divide="ignore", invalid="ignore"):
            marked = index[ends] / index[holdings.fills[rows]] - 1
        whole = holdings.returns[rows]
        over = (holdings.ended[rows] <= ends[:, None]) | (holdings.fills[rows + 1] == ends)[:, None]
        self.so_far = np.where(over | np.isnan(whole), whole, marked)

    def returns(self, sort: Sort, score: Ordered, means: np.ndarray) -> np.ndarray:
        """Months x quantiles, from the holdings' `means`."""
        so_far = sort.rows(self.rows).returns(Ordered(*(each[self.rows] for each in score)), self.so_far)[0]
        return (1 + _compounded(means, self.rows)) * (1 + so_far[1:]) / (1 + so_far[:-1]) - 1


@dataclass(frozen=True, eq=False)
class FactorModel:
    """`returns` is periods x factors, and `cash` the risk-free return of each period."""

    returns: pd.DataFrame
    cash: np.ndarray
    per_year: float
    months: _Months | None

    @classmethod
    def of(cls, holdings: Holdings) -> Self | None:
        """Over the holdings' own bars, or over calendar months if any factor is monthly. None without any."""
        market = holdings.market
        monthly = market.monthly_factors
        if monthly is None and not market.is_factor.any():
            return None
        edges = holdings.fills
        per_year = decisions_per_year(holdings.settings.rebalance, market.clock)
        if monthly is not None:
            ends = np.flatnonzero(market.clock.period_ends("monthly"))
            edges = ends[(ends >= edges[0]) & (ends <= edges[-1])]
            per_year = 12
        # A factor has no quote on its own market's holidays, and no return there either.
        hedges = pd.DataFrame(market.returns[:, market.is_factor])
        hedges = hedges.mask(hedges.isna() & hedges.ffill(limit=4).notna() & hedges.bfill(limit=4).notna(), 0)
        returns = pd.DataFrame(
            _compounded(hedges.to_numpy(), edges + 1), columns=market.assets[market.is_factor]
        )
        if monthly is not None:
            returns.index = as_dates(month_ends(days(market.dates[edges[1:]])))
            returns = monthly.reindex(returns.index).join(returns)
        funded = market.funded.any()
        cash = funded * _compounded(market.risk_free[:, None], edges + 1)
        months = None if monthly is None else _Months(holdings, edges)
        return cls(returns.dropna(axis=1, how="all"), cash, per_year, months)

    def alphas(self, sort: Sort, score: Ordered, means: np.ndarray, lags: int | None) -> pd.DataFrame:
        """Quantiles and "spread" x the alpha a year with its error and t, the fit, and each factor's beta."""
        if self.months is not None:
            means = self.months.returns(sort, score, means)
        factors = self.returns.to_numpy()
        rows = []
        for excess in (*(means - self.cash).T, means[:, -1] - means[:, 0]):
            fit = newey_west_regression(excess, factors, lags)
            alpha = fit.intercept
            row = [alpha.value * self.per_year, alpha.standard_error * self.per_year, alpha.t, fit.r_squared]
            enough = fit.observations > factors.shape[1] + FEWEST_SPARE_PERIODS
            known = 1 if enough else np.nan
            rows.append(
                [*np.multiply(row, known), fit.observations, *(known * each.value for each in fit.slopes)]
            )
        labels = pd.Index([*range(1, sort.count + 1), "spread"], name="quantile")
        return pd.DataFrame(rows, labels, [*COLUMNS, *(f"beta_{name}" for name in self.returns)])


def _compounded(returns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Over the rows from each of `starts` up to the next. NaN if any is, and 0 over none."""
    padded = np.vstack([1 + returns, np.ones(returns.shape[1])])
    growth = np.multiply.reduceat(padded, starts)[:-1]
    return np.where(np.diff(starts)[:, None] > 0, growth - 1, 0.0)
