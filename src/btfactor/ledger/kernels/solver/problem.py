"""One decision as the solver takes it, and its answer."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from btfactor.ledger.kernels.solver.exposures import Exposures
from btfactor.ledger.kernels.solver.newton import TOLERANCE

PerName = np.ndarray | float


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """With z = w - held, a = w - benchmark and Sigma = factors factors' + diag(specific):

        maximise  expected'w - risk_aversion a'Sigma a - buy'max(z, 0) - sell'max(-z, 0) - impact'|z|^1.5
                  - borrow'max(-w, 0)

    within the limits. Weights are fractions of equity. Returns, variances and costs are over one and the same
    period. A value per name is an array (names,), or one number for all.
    """

    expected: PerName
    factors: np.ndarray
    """Names x K: exposures times a root of the factors' covariance."""
    specific: PerName
    """Variance."""
    risk_aversion: float = 0.0
    risk_target: float = math.inf
    """The largest root of a'Sigma a. It, or `risk_aversion`, or both must be given."""
    cost_aversion: float = math.inf
    """Where the target needs a greater risk aversion than this, costs keep the weight that they have at this
    one, and only expected returns count for less. So a target out of reach does not switch costs off."""
    held: PerName = 0.0
    benchmark: PerName = 0.0
    buy: PerName = 0.0
    sell: PerName = 0.0
    impact: PerName = 0.0
    borrow: PerName = 0.0
    lowest: PerName = -math.inf
    highest: PerName = math.inf
    """The box, which always holds. Its sides are equal for a name that cannot trade or must be sold."""
    exposures: Exposures | None = None
    """Bounds on A w. For a bound on active weights, add A benchmark to both its sides."""
    gross: float = math.inf
    """The largest sum of |w|."""
    turnover: float = math.inf
    """The largest sum of |z|."""


class Limited(NamedTuple):
    """A yes or no for each limit."""

    exposures: np.ndarray
    """Per row."""
    gross: bool
    turnover: bool
    risk: bool

    def any(self) -> bool:
        return bool(self.exposures.any() or self.gross or self.turnover or self.risk)


class Marginals(NamedTuple):
    """What one more unit of each name's weight adds to the objective, by cause. The five sum to zero.

    A name was left alone for its costs if `cost` offsets the rest and `box` is zero.
    """

    expected: np.ndarray
    risk: np.ndarray
    """Of the aversion and the target together."""
    cost: np.ndarray
    """Trading and borrowing. For a name that is not traded, as much of them as it takes to stop it."""
    limits: np.ndarray
    """Exposures, gross and turnover."""
    box: np.ndarray
    """Negative for a name held down by its highest weight, and positive for one held up by its lowest."""


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    weights: np.ndarray
    """Exactly `held` for a name that is not traded, and exactly 0 for one that is not held."""
    risk: float
    """The root of a'Sigma a."""
    risk_aversion: float
    """The one that gives these weights without a risk target."""
    prices: np.ndarray
    """What a unit more of each row adds to the objective: exposures, gross, turnover, then factors."""
    binding: Limited
    breached: Limited
    """The limits that could not be met. The box comes first, then exposures and gross, turnover, and risk."""
    converged: bool
    """False if the solver gave up. The weights are then the nearest to those held that keep the limits."""
    steps: int

    def marginals(self) -> Marginals:
        problem = self.problem
        weights = self.weights
        trades = weights - problem.held
        active = weights - problem.benchmark
        factors = np.asarray(problem.factors, float)
        risk = -2 * self.risk_aversion * (factors @ (active @ factors) + problem.specific * active)
        linear = np.zeros(len(weights))
        if problem.exposures is not None:
            linear += (problem.exposures.loadings * self.prices[problem.exposures.rows]).sum(axis=0)
        rows = len(self.binding.exposures)
        gross, turnover = -self.prices[rows : rows + 2]
        # A trade below the tolerance was dropped, though impact may be what kept it so small.
        impact = 1.5 * problem.impact * np.sqrt(np.maximum(np.abs(trades), TOLERANCE / 10))
        costs = _slopes(trades, problem.sell + impact, problem.buy + impact)
        costs += _slopes(weights, problem.borrow, 0.0)
        costs *= max(self.risk_aversion / problem.cost_aversion, 1.0)
        sizes = _slopes(trades, turnover, turnover) + _slopes(weights, gross, gross)
        expected = np.zeros(len(weights)) + problem.expected
        pull = expected + risk + linear
        cost = np.clip(pull - np.clip(0.0, *sizes), *costs)
        size = np.clip(pull - cost, *sizes)
        is_boxed = (weights <= problem.lowest) | (weights >= problem.highest)
        return Marginals(expected, risk, -cost, linear - size, np.where(is_boxed, cost + size - pull, 0.0))


def _slopes(values: np.ndarray, below: PerName, above: PerName) -> np.ndarray:
    """2 x names: the left and right slopes of a charge of `below` a unit under 0, and `above` over it."""
    return np.array([np.where(values > 0, above, -below), np.where(values < 0, -below, above)])
