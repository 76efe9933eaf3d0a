"""The risk parity and the minimum variance book within limits, at the size that is asked for.

Each is the best book for an appetite, and grows with it. Until a limit binds it grows in proportion.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from btfactor.ledger.kernels.solver.optimise import optimise
from btfactor.ledger.kernels.solver.problem import Problem, Solution

_MOST_NEWTON_STEPS = 60
# How far a name's contribution to risk may be from where it should be, as a share of that.
_PARITY_TOLERANCE = 1e-11
# Below this share of its first guess, a weight is taken to be one that the limits rule out.
_RULED_OUT = 1e-5
_SIZE_TOLERANCE = 1e-11
# The appetite is sought in steps of this factor, at most so many each way.
_STRIDE = 4.0
_MOST_STRIDES = 8
# Limits that keep a book too small are pressed until it is this near to the largest size that they allow.
_NEARLY = 1 - 1e-6


def _covariances(problem: Problem, weights: np.ndarray) -> np.ndarray:
    """Of each name with the book."""
    return problem.factors @ (weights @ problem.factors) + problem.specific * weights


def _variances(problem: Problem) -> np.ndarray:
    return np.einsum("ik,ik->i", problem.factors, problem.factors) + problem.specific


class LeastVariance:
    """Minimises w' Sigma w / 2 - appetite sides'w, which is the least variance for its own `sides @ w`."""

    def __init__(self, problem: Problem, sides: np.ndarray) -> None:
        """`problem` has the covariance and the limits."""
        self._problem = replace(problem, expected=sides)
        self._last: Solution | None = None
        self.first_appetite = 1 / float((sides**2 / _variances(problem)).sum())
        self.converged = True

    def at(self, appetite: float) -> np.ndarray:
        self._last = optimise(replace(self._problem, risk_aversion=0.5 / appetite), self._last)
        self.converged = self._last.converged
        return self._last.weights


class Parity:
    """Minimises w' Sigma w / 2 - appetite^2 |budgets|' ln |w| (Spinu, 2013), with each name on the side of
    its budget. A name that no limit touches then contributes appetite^2 |budget| to the variance.

    Each step of Newton's method replaces the logarithm by a parabola, and leaves the limits to the solver.
    """

    def __init__(self, problem: Problem, budgets: np.ndarray) -> None:
        """`problem` has the covariance and the limits but gross and turnover. It pins a name of budget 0."""
        self._problem = problem
        self._sides = np.where(budgets < 0, -1.0, 1.0)
        self._budgeted = budgets != 0
        self._budgets = np.abs(budgets) / np.abs(budgets).sum()
        guess = np.sqrt(self._budgets / _variances(problem))
        guess /= guess.sum()
        signed = self._sides * guess
        self.first_appetite = self._appetite = float(np.sqrt(signed @ _covariances(problem, signed)))
        self._guess = self._sizes = np.where(self._budgeted, guess, 1 / len(guess))
        self._last: Solution | None = None
        self.converged = True

    def at(self, appetite: float) -> np.ndarray:
        wanted = appetite**2 * self._budgets
        least = _RULED_OUT * self._guess * min(appetite / self.first_appetite, 1.0)
        sizes = np.maximum(self._sizes * (appetite / self._appetite), least)
        # Each name's covariance with the book, and what the limits charge for it. Times `sizes`, `wanted`.
        prices = wanted / sizes
        self.converged = False
        for _ in range(_MOST_NEWTON_STEPS):
            weights = self._step(wanted, sizes, prices)
            found = np.abs(weights)
            new_prices = prices + (wanted - prices * found) / sizes
            is_met = np.abs(found * new_prices - wanted) <= _PARITY_TOLERANCE * wanted
            is_ruled_out = (found <= least) & (sizes == least)
            # A step may overshoot, and both must stay above 0.
            sizes = np.where(self._budgeted, np.maximum(np.maximum(found, sizes / 10), least), sizes)
            prices = np.maximum(new_prices, prices / 10)
            if (is_met | is_ruled_out).all():
                self.converged = self._last is not None and self._last.converged
                break
        self._sizes = sizes
        self._appetite = appetite
        return weights

    def _step(self, wanted: np.ndarray, sizes: np.ndarray, prices: np.ndarray) -> np.ndarray:
        """The solver works in units of `sizes`, in which a bill and a stock are alike."""
        problem = self._problem
        units = sizes * len(sizes)
        exposures = problem.exposures
        step = Problem(
            expected=self._sides * (wanted / sizes + prices) * units,
            factors=problem.factors * units[:, None],
            specific=(problem.specific + prices / sizes) * units**2,
            risk_aversion=0.5,
            lowest=problem.lowest / units,
            highest=problem.highest / units,
            exposures=exposures and exposures._replace(loadings=exposures.loadings * units),
        )
        self._last = optimise(step, self._last)
        return np.clip(self._last.weights * units, problem.lowest, problem.highest)


def sized(books: LeastVariance | Parity, fullness: Callable[[np.ndarray], float]) -> np.ndarray:
    """The book whose `fullness` is 1, or as near to that as the limits allow.

    `fullness` is a book's size over the size that is asked for.
    """
    book = cache(books.at)

    def excess(appetite: float, aim: float = 1.0) -> float:
        miss = fullness(book(appetite)) / aim - 1
        return 0.0 if abs(miss) <= _SIZE_TOLERANCE else miss

    appetite = books.first_appetite
    if excess(appetite):
        appetite /= fullness(book(appetite)) or 1.0
    side = np.sign(excess(appetite))
    if side == 0:
        return book(appetite)
    tried = [appetite]
    while len(tried) <= _MOST_STRIDES and np.sign(excess(tried[-1])) == side:
        tried.append(tried[-1] / _STRIDE**side)
    aim = 1.0
    if np.sign(excess(tried[-1])) == side:
        # Out of reach. More appetite than it takes to come close would only bend the book.
        aim = fullness(book(tried[-1])) * _NEARLY**-side
        if aim == 0 or np.sign(excess(appetite, aim)) != side:
            return book(appetite)
    past = next(place for place, each in enumerate(tried) if np.sign(excess(each, aim)) != side)

    from scipy.optimize import brentq  # slow to load, and a run whose limits never bind does without it

    return book(brentq(excess, *tried[past - 1 : past + 1], args=(aim,), xtol=1e-300, rtol=1e-13))
