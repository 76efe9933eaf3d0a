"""A problem in the kernel's units, where a typical variance and the largest loading of each limit are 1."""

import copy
from typing import NamedTuple

import numpy as np

from btfactor.ledger.kernels.solver.exposures import Exposures
from btfactor.ledger.kernels.solver.newton import TOLERANCE, minimise
from btfactor.ledger.kernels.solver.objective import Objective
from btfactor.ledger.kernels.solver.problem import Problem

# As a share of the typical variance. A hedge may have no specific risk, and its weight must still be unique.
_LEAST_SPECIFIC = 1e-7
_RATES = ("expected", "buy", "sell", "impact", "borrow")
_PER_NAME = (*_RATES, "specific", "held", "benchmark", "lowest", "highest")
_NO_ROWS = np.zeros(0)
# A row that is this close to its bound keeps it.
SLACK = 100 * TOLERANCE


class Point(NamedTuple):
    """The best book for one appetite: the weight of return after costs against half the variance."""

    appetite: float
    multipliers: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    """Per row."""
    variance: float
    gap: float
    """How far the rows are from where they should be."""


def _per_name(problem: Problem) -> np.ndarray:
    """The values of `_PER_NAME`, checked, as rows."""
    table = np.empty((len(_PER_NAME), len(problem.factors)))
    for row, name in enumerate(_PER_NAME):
        table[row] = getattr(problem, name)
    wrong = ~np.isfinite(table)
    wrong[1:6] |= table[1:6] < 0
    wrong[-2] = ~(table[-2] <= table[-1]) | (table[-2] == np.inf)
    wrong[-1] = table[-1] == -np.inf
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{_PER_NAME[row]}[{column}] is {table[row, column]}. Give finite numbers, no negative cost or "
            "variance, and a lowest weight that is not above the highest."
        )
    return table


class Scaled:
    """Its rows are the exposures, then gross, turnover and the factors."""

    def __init__(self, problem: Problem) -> None:
        table = _per_name(problem)
        self.rates = table[:5]
        specific, self.held, self.benchmark = table[5:8]
        self.box = table[8:]
        names, count = problem.factors.shape
        typical = specific.sum() + 0.01 * np.einsum("ik,ik->", problem.factors, problem.factors, dtype=float)
        if not np.isfinite(typical):
            raise ValueError("factors has a value that is not finite. Give 0 for a name outside the model.")
        self.unit = float(typical / names) if typical > 0 else 1.0
        """The variance that counts as 1."""
        self.factors = np.multiply(problem.factors, self.unit**-0.5, dtype=float, order="C")
        self.specific = specific / self.unit
        self.precision = 1 / np.maximum(self.specific, _LEAST_SPECIFIC)

        nothing = np.zeros((0, names))
        given = problem.exposures or Exposures(nothing, nothing, _NO_ROWS, _NO_ROWS, _NO_ROWS)
        self.gross_row = len(given.lowest)
        self.turnover_row = self.gross_row + 1
        self.limit_rows = self.gross_row + 2
        largest = np.abs(given.loadings).max(axis=1, keepdims=True, initial=0.0)
        largest[largest == 0] = 1.0
        rows = np.ascontiguousarray(given.rows, np.uint32)
        self.sizes = np.ones(self.limit_rows + count)
        """Per row: what its loadings were divided by."""
        self.sizes[rows] = largest
        lowest = np.concatenate([given.lowest, (-np.inf, -np.inf), np.zeros(count)]) / self.sizes
        highest = (
            np.concatenate([given.highest, (problem.gross, problem.turnover), np.zeros(count)]) / self.sizes
        )
        if not ((lowest <= highest).all() and np.isfinite(largest).all()):
            raise ValueError("A limit has a loading that is not finite, or a lowest value above its highest.")
        loadings = np.divide(given.loadings, largest, dtype=float, order="C")
        self.exposures = Exposures(rows, loadings, lowest, highest, np.zeros(len(lowest), np.int64))
        self._cost_appetite = 1 / (2 * problem.cost_aversion * self.unit)
        self._work = np.empty((6, names))
        self._progress = np.zeros(2)

    @property
    def steps(self) -> int:
        """Newton steps so far."""
        return int(self._progress[0])

    def best(self, appetite: float, start: np.ndarray, tolerance: float = TOLERANCE / 10) -> Point:
        """Solve for one appetite, from the multipliers `start`."""
        lowest = self.exposures.lowest
        highest = self.exposures.highest
        # A side that is not there cannot push.
        multipliers = np.where(np.isfinite(np.where(start > 0, lowest, highest)), start, 0.0)
        rates = self.rates
        if 0 < appetite < self._cost_appetite:
            rates = rates.copy()
            rates[1:] *= self._cost_appetite / appetite
        objective = Objective(
            self.factors,
            self.precision,
            self.benchmark,
            self.held,
            rates,
            self._work,
            multipliers,
            float(appetite),
            tolerance,
            self._progress,
        )
        weights = np.zeros(len(self.held))
        values = minimise(weights, self.box, self.exposures, objective)
        active = weights - self.benchmark
        common = values[self.limit_rows :]
        variance = float(common @ common + (active * active) @ self.specific)
        return Point(appetite, multipliers, weights, values, variance, self._progress.item(1))

    def at(self, weights: np.ndarray, appetite: float) -> Point:
        """The point of given weights."""
        pinned = copy.copy(self)
        pinned.box = np.array([weights, weights])
        return pinned.best(appetite, np.zeros(len(self.sizes)), np.inf)

    def admit(self, values: np.ndarray) -> None:
        """Widen the limits to take in these values of their rows."""
        rows = slice(self.limit_rows)
        np.minimum(self.exposures.lowest[rows], values[rows], out=self.exposures.lowest[rows])
        np.maximum(self.exposures.highest[rows], values[rows], out=self.exposures.highest[rows])
