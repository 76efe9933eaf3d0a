"""A risk model as known at one close."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from btfactor.portfolio.risk.regression import RiskRegression

SPECIFIC = "Specific"


@dataclass(frozen=True, eq=False)
class RiskForecast:
    """The covariance of the next bar's returns is `loadings @ loadings.T + diag(specific)`.

    Arrays run along `view.assets`, and have no gaps.
    """

    loadings: np.ndarray
    """Assets x K: exposures times a root of the factors' covariance. K and its basis change over time.
    The last columns may hold specific risk that a few names share, such as two share classes."""
    specific: np.ndarray
    """Variance per bar that a name shares with no other, above 0."""
    describe: Callable[[], tuple[list[str], RiskRegression]]
    """The factors' names and their regression, which only attribution needs."""

    @cached_property
    def _described(self) -> tuple[list[str], RiskRegression]:
        return self.describe()

    @property
    def factors(self) -> list[str]:
        """The names of the risk factors."""
        return self._described[0]

    @property
    def exposures(self) -> np.ndarray:
        """Assets x `factors`."""
        return self._described[1].exposures

    def scaled(self, multiple: float) -> "RiskForecast":
        """The same, with every volatility times `multiple`."""
        return replace(self, loadings=multiple * self.loadings, specific=multiple**2 * self.specific)

    def volatility(self, weights: np.ndarray) -> np.ndarray:
        """Per bar, of weights (assets,) or (books, assets). For tracking error, give active weights."""
        return np.sqrt(((weights @ self.loadings) ** 2).sum(axis=-1) + weights**2 @ self.specific)

    def factor_returns(self, returns: np.ndarray) -> np.ndarray:
        """The `factors`' returns in the next bar's `returns` (assets,). A name with NaN takes no part."""
        regression = self._described[1]
        missing = np.isnan(returns)
        if regression.weights[missing].any():
            regression = replace(regression, weights=np.where(missing, 0.0, regression.weights))
        return np.where(missing, 0.0, returns) @ regression.portfolios

    def split_variance(self, weights: np.ndarray) -> pd.Series:
        """Each factor's contribution to the variance of `weights`, then the specific one. They sum to it."""
        covariances = self.loadings @ (weights @ self.loadings) @ self._described[1].portfolios
        parts = (weights @ self.exposures) * covariances
        return self._with_rest(parts, self.volatility(weights) ** 2)

    def split_return(self, weights: np.ndarray, returns: np.ndarray) -> pd.Series:
        """What `weights` earned of the next bar's `returns`: by each factor, then the specific rest."""
        parts = (weights @ self.exposures) * self.factor_returns(returns)
        return self._with_rest(parts, weights @ np.nan_to_num(returns))

    def earned_by_factors(self, weights: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """Bars x `factors`, from bars x assets `weights` and the `returns` that they met. A gap counts as
        0."""
        return (weights @ self.exposures) * (np.nan_to_num(returns) @ self._described[1].portfolios)

    def _with_rest(self, parts: np.ndarray, total: np.ndarray) -> pd.Series:
        return pd.Series([*parts, total - parts.sum()], [*self.factors, SPECIFIC])
