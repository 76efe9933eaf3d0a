"""RiskParity and MinimumVariance: target weights from the risk model and the run's limits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from btfactor.api.feature import Feature
from btfactor.api.internals import order_terms, record_plan, volatility_target
from btfactor.api.memory import state
from btfactor.api.portfolio import Portfolio
from btfactor.api.view import View
from btfactor.errors import InputError
from btfactor.ledger.coefficients import NET_ROW
from btfactor.ledger.kernels.solver.problem import Problem
from btfactor.ledger.terms import Terms
from btfactor.portfolio.allocation.books import LeastVariance, Parity, sized
from btfactor.portfolio.optimal.trades import bounded
from btfactor.portfolio.risk.calibration import Calibration
from btfactor.portfolio.risk.forecast import RiskForecast
from btfactor.portfolio.risk.model import RiskModel
from btfactor.validation import remedy

# A risk forecast this little above its target, as a share of it, is not reported.
_NEAR_MISS = 0.01
# A score this small beside the largest is what rounding left of 0.
_NO_SCORE = 1e-9


class _RiskRule(Portfolio):
    """What the two rules share: the names' sides, the limits, and the size of the book."""

    needs_scores = False

    volatility: Annotated[float, Field(gt=0, le=1), remedy("Give a fraction: 0.1 for 10%.")] | None = None
    """The annual volatility to which the book is sized, as a decimal. By default its gross weight is 1."""
    risk: RiskModel | dict[str, Any] | None = None
    """A `bf.RiskModel`, or its parameters. By default the statistical one."""

    def check(self) -> None:
        self.features()  # the risk model checks its own parameters

    @cached_property
    def _model(self) -> RiskModel:
        return self.risk if isinstance(self.risk, RiskModel) else RiskModel(**self.risk or {})

    def features(self) -> Sequence[Feature]:
        return [self._model]

    def _books(self, problem: Problem, scores: np.ndarray, terms: Terms) -> LeastVariance | Parity:
        """`problem` has the covariance, and the limits on names and exposures."""
        raise NotImplementedError

    def _box(self, scores: np.ndarray) -> np.ndarray:
        """2 x assets: the lowest and highest weights that the scores allow."""
        return np.array([np.where(scores < 0, -np.inf, 0.0), np.where(scores > 0, np.inf, 0.0)])

    def _invested(self, weights: np.ndarray) -> float:
        """The measure of a book that is 1 by default."""
        return float(np.abs(weights).sum())

    def _fullness(self, problem: Problem, terms: Terms, annual: RiskForecast, weights: np.ndarray) -> float:
        """The size of `weights` over the size that the rule aims for, or that the limits call for."""
        invested = self._invested(weights)
        fullness = float(annual.volatility(weights)) / self.volatility if self.volatility else invested
        lowest = terms.exposures.lowest[NET_ROW]
        highest = terms.exposures.highest[NET_ROW]
        net = abs(terms.exposures.loadings[NET_ROW] @ weights)
        least = max(lowest, -highest)
        if net and (most := self._most_net(problem)):
            fullness = min(fullness, net / least) if least > 0 else fullness
            fullness = max(fullness, net / most)
        elif least > 0:
            # A book with both sides needs room for its smaller one.
            fullness = min(fullness, invested / (2 * least))
        return max(fullness, invested / terms.gross)

    def _most_net(self, problem: Problem) -> float:
        """The size to which `limits.net` holds a book that has one side. 0 for a book that has two."""
        assert problem.exposures is not None
        if np.all(np.less_equal(problem.highest, 0)):
            return max(-problem.exposures.lowest[NET_ROW], 0.0)
        if np.all(np.greater_equal(problem.lowest, 0)):
            return max(problem.exposures.highest[NET_ROW], 0.0)
        return 0.0

    def weights(self, view: View, scores: np.ndarray) -> np.ndarray:
        model = self._model
        terms = order_terms(view)
        if self.volatility and (target := volatility_target(view)) not in (None, self.volatility):
            raise InputError(
                f"{type(self).__name__} has volatility {self.volatility}, and limits.volatility_target would "
                f"scale its book to {target}. Drop one. To scale a sum of such books, use a bf.Blend."
            )
        calibration = state(view, self).setdefault("calibration", Calibration())
        uncalibrated = model.forecast(view)
        multiple = calibration.multiple(view)
        forecast = uncalibrated.scaled(multiple)
        root_year = math.sqrt(view.bars_per_year)

        scores = np.nan_to_num(scores)
        scores[np.abs(scores) <= _NO_SCORE * np.abs(scores).max()] = 0.0
        box = np.clip(self._box(scores), *terms.allowed)
        # A halted holding cannot be sold, so its risk and its weight count.
        is_halted = ~terms.tradable & ~np.asarray(view.universe)
        box[:, ~terms.member] = 0.0
        box[:, is_halted] = terms.held[is_halted]
        movable = np.where(box[0] < box[1], scores, 0.0)
        weights = np.clip(0.0, *box)
        missed = None
        if movable.any() and terms.gross > 0:
            problem = Problem(
                expected=0.0,
                factors=forecast.loadings,
                specific=forecast.specific,
                lowest=box[0],
                highest=box[1],
                exposures=terms.exposures,
            )
            books = self._books(problem, movable, terms)
            weights = sized(books, partial(self._fullness, problem, terms, forecast.scaled(root_year)))
            missed = None if books.converged else "The solver found no best book, and kept its last"

        volatility = float(forecast.volatility(weights))
        annual = volatility * root_year
        if self.volatility and annual > (1 + _NEAR_MISS) * self.volatility:
            missed = f"portfolio.volatility: the book is at {annual:.4g}, above {self.volatility:.4g}"
        calibration.record(view, weights, uncalibrated)
        record_plan(
            view,
            (missed, annual) if missed else None,
            volatility,
            is_active=False,
            risk=lambda at: model.forecast(at).scaled(multiple),
        )
        self._last = weights, scores, forecast, terms, is_halted
        return np.where(terms.member, weights, 0.0)

    def explain(self, view: View) -> pd.DataFrame:
        """By asset: what set its weight in the decision just made, its volatility and its share of risk."""
        weights, scores, forecast, terms, is_halted = self._last
        loadings = forecast.loadings
        contributions = weights * (loadings @ (weights @ loadings) + forecast.specific * weights)
        variances = (loadings**2).sum(axis=1) + forecast.specific
        at_limit = np.isclose(weights, terms.allowed, rtol=1e-9, atol=0).any(axis=0)
        causes = {
            "it is not in the universe": ~terms.member,
            "it cannot be traded": is_halted,
            "it has no score": (scores == 0) & (weights == 0),
            "it may not be short": (scores < 0) & (weights == 0) & (terms.allowed[0] >= 0),
            "its position limit": at_limit & (weights != 0),
            "it would add risk, or break a limit": weights == 0,
        }
        table = {
            "why": np.select(list(causes.values()), list(causes), "its risk, within the book's limits"),
            "volatility": np.sqrt(variances * view.bars_per_year),
            "risk share": contributions / (contributions.sum() or 1.0),
        }
        return pd.DataFrame(table, view.assets)


class RiskParity(_RiskRule):
    """A portfolio rule under which each name contributes its budget to the book's risk.

    A score's size is its budget, and its sign the side. Without scores, all members are long, with equal
    budgets. A name at a limit leaves the rest of its budget to the others.
    """

    def _books(self, problem: Problem, scores: np.ndarray, terms: Terms) -> Parity:
        if self._most_net(problem):
            # The book's size meets this limit. As a bound, it would pull the weights toward equal ones.
            problem = replace(problem, exposures=bounded(terms.exposures, NET_ROW, -np.inf, np.inf))
        return Parity(problem, scores)

    def explain(self, view: View) -> pd.DataFrame:
        budgets = np.abs(self._last[1])
        return super().explain(view).assign(budget=budgets / (budgets.sum() or 1.0))


class MinimumVariance(_RiskRule):
    """A portfolio rule that holds the book of least risk for its size, within the run's limits.

    A score's sign is the side on which a name may be held. Without scores, all members may be long.
    """

    either_side: bool = False
    """Let any name with a score be long or short. The weights' sum is then the book's size."""

    def _box(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores != 0, [[-np.inf], [np.inf]], 0.0) if self.either_side else super()._box(scores)

    def _invested(self, weights: np.ndarray) -> float:
        return max(float(weights.sum()), 0.0) if self.either_side else super()._invested(weights)

    def _most_net(self, problem: Problem) -> float:
        assert problem.exposures is not None
        return (
            max(problem.exposures.highest[NET_ROW], 0.0) if self.either_side else super()._most_net(problem)
        )

    def _books(self, problem: Problem, scores: np.ndarray, terms: Terms) -> LeastVariance:
        if self.either_side and not self._most_net(problem):
            raise InputError(
                "MinimumVariance has either_side, so its weights have a positive sum, which limits.net rules "
                "out. Drop either_side and give scores of both signs, or widen limits.net."
            )
        problem = replace(problem, held=terms.held, gross=terms.gross, turnover=terms.turnover)
        sides = np.sign(scores)
        return LeastVariance(problem, np.abs(sides) if self.either_side else sides)
