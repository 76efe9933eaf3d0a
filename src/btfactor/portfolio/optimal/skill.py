"""What a rule's scores are worth to it: what its own bets earned against what it expected of them."""

import math
from collections import deque

import numpy as np

from btfactor.api.internals import fill_returns
from btfactor.api.view import View
from btfactor.ledger.kernels.solver.problem import Solution

# The ICs over one bar that are weighed. The first stands for none, but keeps the scores' order.
_ICS = np.geomspace(2e-4, 1.0, 32)
# The median IC of a signal that works, over as long as it lasts.
_USUAL_IC = 0.05
_YEARS_BETWEEN_CHANGES = 4.0
# The chance that a signal is worth nothing: at the start, and where it has changed or differs among the bets.
_NONE_AT_FIRST = 0.2
_NONE_AFTER_CHANGE = 0.75
_CHANCE_OF_SAME = 0.7
# A position is a bet if it has this share of the usual one's risk.
_SMALLEST_BET = 0.25
# In standard deviations of a book's return.
_OUTLIER = 4.0
_NOISE_BARS = 60


class Skill:
    """A Bayesian filter for two ICs over one bar: among the rule's own bets, and among the other names.

    The first is judged on a paper book of the names that the rule bets on, weighted by today's scores. That
    earns what more trading would: it is never stale, and takes no credit for names that are sold already. The
    second may well be the same, and so shows sooner that a signal has gone, or is back.
    """

    def __init__(self) -> None:
        self._pending = deque[tuple[int, np.ndarray, np.ndarray]]()
        """The first bar on which each decision earns, its two books, and their variances."""
        self._bar = 0
        self._chances: np.ndarray | None = None
        """Of each pair of ICs. None before any evidence."""
        self._noise = np.ones(2)
        """Each book's realised variance over the risk model's."""
        self._sums = np.zeros(2)
        """What the first book was expected to earn, and did, in its standard deviations."""

    def ic(self, view: View, life: float) -> float:
        """The expected IC of the bets, from returns up to this close, for scores that last `life` bars."""
        pending = self._pending
        chances = _prior(life, _NONE_AT_FIRST) if self._chances is None else self._chances
        change = _prior(life, _NONE_AFTER_CHANGE) / (_YEARS_BETWEEN_CHANGES * view.bars_per_year)
        bars = view.bar - self._bar
        for bar, returns in enumerate(fill_returns(view, bars) if pending and bars else (), self._bar + 1):
            while len(pending) > 1 and pending[1][0] <= bar:
                pending.popleft()
            first, books, variances = pending[0]
            if first <= bar and books.any():
                earned = books @ returns[: books.shape[1]]
                # The bets' IC can also change alone, as names that were not sold in time turn bad.
                alone = change * (chances.sum(axis=0) * change.sum() / change.sum(axis=0))
                chances = self._chances = self._judged(chances + change + alone, earned, variances)
        self._bar = view.bar
        ic = float(_means(chances)[0])
        expected, earned = self._sums * 0.01 / math.sqrt(view.bars_per_year)
        view.record(
            "Optimiser's skill",
            {"IC": ic, "Expected": expected, "Earned": earned},
            unit={"IC": "IC over one bar", "Expected": "%, summed", "Earned": "%, summed"},
            description="The optimiser trades on the IC. It learns it from what a paper book of its own bets "
            "earned against what it expected, before costs and at 1% annual risk.",
        )
        return ic

    def record(self, view: View, solution: Solution, signal: np.ndarray, tradable: np.ndarray) -> None:
        """Keep this decision's books for later. `signal` is each name's expected return at an IC of 1."""
        problem = solution.problem
        scored = tradable & (signal != 0)
        # A bill, or one of two share classes, has next to no risk of its own, and would take the book.
        specific = np.maximum(problem.specific, np.sort(problem.specific)[len(signal) // 2] / 16)
        risks = np.abs(solution.weights - problem.benchmark) * np.sqrt(specific)
        held = scored & (solution.weights != 0)
        bets = held & (risks > _SMALLEST_BET * risks[held].sum() / max(held.sum(), 1))
        factors = np.column_stack([problem.factors, _hedges(solution)])
        own, whole = (_best_book(signal, factors, specific, names) for names in (bets, scored))
        # These two are uncorrelated, and the variance of each is its expected return at an IC of 1.
        books = np.array([own, whole - own])
        self._pending.append((view.bar + view.delay + 1, books, np.maximum(books @ signal, 1e-9)))

    def _judged(self, chances: np.ndarray, earned: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The `chances` after a bar on which the books `earned` this."""
        deviations = np.sqrt(variances)
        expected = _means(chances) * deviations
        most = _OUTLIER * np.sqrt(self._noise)
        surprises = np.clip(earned / deviations - expected, -most, most)
        self._sums += expected[0], earned[0] / deviations[0]
        self._noise = np.maximum(self._noise + (surprises**2 - self._noise) / _NOISE_BARS, 1.0)
        misses = (expected + surprises)[:, None] - np.outer(deviations, _ICS)
        chances = chances * np.outer(*np.exp(-(misses**2) / (2 * self._noise[:, None])))
        return chances / chances.sum()


def _prior(life: float, none: float) -> np.ndarray:
    """The chance of each pair of ICs. The other names have a chance of `none`, and else are log-logistic."""
    cubes = (_ICS * math.sqrt(life) / _USUAL_IC) ** 3
    sizes = cubes / (1 + cubes) ** 2
    nothing = np.arange(len(_ICS)) == 0
    others = none * nothing + (1 - none) * sizes / sizes.sum()
    bets = _NONE_AFTER_CHANGE * nothing + (1 - _NONE_AFTER_CHANGE) * sizes / sizes.sum()
    return _CHANCE_OF_SAME * np.diag(others) + (1 - _CHANCE_OF_SAME) * np.outer(bets, others)


def _means(chances: np.ndarray) -> np.ndarray:
    return np.array([chances.sum(axis=1), chances.sum(axis=0)]) @ _ICS / chances.sum()


def _hedges(solution: Solution) -> np.ndarray:
    """Names x exposures: the net weight, and those that a limit holds. As factors, their risk is vast."""
    assert solution.problem.exposures is not None
    rows, loadings, lowest, highest, _ = solution.problem.exposures
    limited = np.flatnonzero(solution.binding.exposures | (lowest == highest))
    columns = ((rows[..., None] == limited) * loadings[..., None]).sum(axis=0)
    return np.column_stack([np.ones(len(columns)), columns])


def _best_book(
    signal: np.ndarray, factors: np.ndarray, specific: np.ndarray, names: np.ndarray
) -> np.ndarray:
    """The inverse covariance of these `names` times their `signal`, and 0 for the others."""
    scales = specific[names] ** -0.5
    factors = factors[names] * scales[:, None]
    ratios = signal[names] * scales
    prices = np.linalg.solve(factors.T @ factors + np.eye(factors.shape[1]), ratios @ factors)
    book = np.zeros(len(names))
    book[names] = (ratios - factors @ prices) * scales
    return book
