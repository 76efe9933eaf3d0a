"""The Ornstein-Uhlenbeck threshold rule, which needs no training."""

from typing import Annotated

import numpy as np
from pydantic import Field

import btfactor as bf

from .trader import ResidualTrader


class ResidualThreshold(ResidualTrader):
    """The Ornstein-Uhlenbeck baseline: bet against a path that is far from its fitted mean."""

    threshold: Annotated[float, Field(ge=0)] = 1.25
    """Standard deviations from the fitted mean beyond which a path is traded."""
    min_r_squared: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """A path is traded only if the R2 of its fit is above this."""

    portfolio_parameters = ("leverage",)

    def score(self, view: bf.View, paths: np.ndarray, scored: np.ndarray) -> np.ndarray:
        return threshold_scores(paths, self.threshold, self.min_r_squared)


def threshold_scores(paths: np.ndarray, threshold: float, min_r_squared: float) -> np.ndarray:
    """-1 for a path that ends `threshold` deviations above its fitted mean, 1 for as far below, else 0.

    `paths` is windows x steps of running sums. One that does not revert, or fits too poorly, scores 0.
    """
    before = paths[:, :-1]
    after = paths[:, 1:]
    covariance = (before * after).mean(axis=1) - before.mean(axis=1) * after.mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = covariance / before.var(axis=1)
        intercept = after.mean(axis=1) - slope * before.mean(axis=1)
        noise = (after - slope[:, None] * before).var(axis=1)
        distance = (paths[:, -1] - intercept / (1 - slope)) / np.sqrt(noise / (1 - slope**2))
        reverts = (slope > 0) & (slope < 1) & (1 - noise / after.var(axis=1) > min_r_squared)
    return np.where(reverts & (np.abs(distance) > threshold), -np.sign(distance), 0.0)
