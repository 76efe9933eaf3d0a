"""The regression across names that turns their returns into those of factors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class RiskRegression:
    exposures: np.ndarray
    """Assets x K."""
    weights: np.ndarray
    """Per asset; 0 for one that takes no part."""
    groups: slice
    """The groups' columns. Together they repeat the market, so their weighted mean return is held at 0."""

    @cached_property
    def portfolios(self) -> np.ndarray:
        """Assets x K: the weights that earn each factor's return."""
        weighted = self.exposures * (self.weights / (self.weights.sum() or 1.0))[:, None]
        shares = np.zeros(self.exposures.shape[1])
        shares[self.groups] = weighted[:, self.groups].sum(axis=0)
        moments = self.exposures.T @ weighted + np.outer(shares, shares)
        # In common units, so that a factor is not dropped for being measured in small ones.
        sizes = np.sqrt(np.diag(moments))
        scales = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        scale = np.outer(scales, scales)
        return weighted @ (scale * np.linalg.pinv(moments * scale, 1e-8, hermitian=True))
