"""Optimal: the best book for a forecast, after risk, costs and the run's limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from btfactor.api.answers import Trades, Weights
from btfactor.api.feature import Feature
from btfactor.api.internals import order_terms, record_plan
from btfactor.api.memory import state
from btfactor.api.portfolio import Portfolio
from btfactor.api.view import View
from btfactor.errors import InputError
from btfactor.ledger.coefficients import NET_ROW
from btfactor.ledger.kernels.solver.problem import Problem, Solution
from btfactor.ledger.terms import Terms
from btfactor.portfolio.optimal.lapse import Bets
from btfactor.portfolio.optimal.patience import cost_shares
from btfactor.portfolio.optimal.reasons import reasons
from btfactor.portfolio.optimal.signal import Persistence, centred, normal_scores
from btfactor.portfolio.optimal.skill import Skill
from btfactor.portfolio.optimal.trades import (
    best_book,
    fully_invested,
    name_bounds,
    reaching,
    without_small_trades,
)
from btfactor.portfolio.risk.calibration import Calibration
from btfactor.portfolio.risk.forecast import RiskForecast
from btfactor.portfolio.risk.model import RiskModel

AIMS = ("risk_aversion", "volatility", "tracking_error")

# However far off a risk target is, a point of risk is worth no more than this many points of cost a year.
_DEAREST_RISK = 10.0
# A risk forecast this little above its target, as a share of it, is not reported.
_NEAR_MISS = 0.01
# No trade is smaller than this many minimum commissions.
_SMALLEST_TRADE_IN_COMMISSIONS = 20

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(eq=False)
class _Memory:
    """What one run's decisions leave to the next."""

    calibration: Calibration = field(default_factory=Calibration)
    persistence: Persistence = field(default_factory=Persistence)
    level_persistence: Persistence = field(default_factory=Persistence)
    """Of expected returns with their common part, where the net weight can bet on it."""
    bets: Bets = field(default_factory=Bets)
    skill: Skill = field(default_factory=Skill)
    bars: list[int] = field(default_factory=list)
    last: tuple[Solution, Terms, np.ndarray, np.ndarray] | None = None
    """The arguments of `reasons`."""


class Optimal(Portfolio):
    """A portfolio rule that maximises expected return after risk and costs, within the run's own limits.

    Give one of `risk_aversion`, `volatility` and `tracking_error`. A name not worth trading gets no order.
    """

    risk_aversion: Positive | None = None
    """The penalty on risk: the rule maximises expected return less this times the variance."""
    volatility: Positive | None = None
    """A ceiling on annual volatility, as a decimal. Less is taken if more would not repay its costs."""
    tracking_error: Positive | None = None
    """Such a ceiling on annual active risk. The fund is fully invested, unless `limits.net` differs."""
    expected_returns: bool = False
    """Take scores as decimal excess returns until the next decision. By default only their ranks count."""
    ic: Annotated[float, Field(gt=0, le=1)] | None = None
    """The scores' correlation with returns until the next decision. By default it is learnt as the run
    goes."""
    horizon: Positive | None = None
    """How many bars a score lasts. By default it is learnt from how fast scores change."""
    risk: RiskModel | dict[str, Any] | None = None
    """A `bf.RiskModel`, or its parameters. By default the statistical one."""

    def check(self) -> None:
        given = [name for name in AIMS if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(
                f"Optimal has {' and '.join(given) or 'no aim'}. Give one of risk_aversion, volatility and "
                "tracking_error, as in volatility: 0.1."
            )
        if (target := self.volatility or self.tracking_error or 0) > 1:
            raise InputError(f"Optimal.{given[0]} is {target}. Give a fraction: 0.03 for 3%.")
        if self.expected_returns and self.ic:
            raise InputError("Optimal has expected_returns, which need no `ic`. Drop one.")
        self.features()  # the risk model checks its own parameters

    @cached_property
    def _model(self) -> RiskModel:
        return self.risk if isinstance(self.risk, RiskModel) else RiskModel(**self.risk or {})

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A new aim replaces the old one."""
        return super().changed({**dict.fromkeys(AIMS if changes.keys() & AIMS else ()), **changes})

    def features(self) -> Sequence[Feature]:
        return [self._model]

    def weights(self, view: View, scores: np.ndarray) -> Weights:
        memory = self._memory = state(view, self).setdefault("memory", _Memory())
        model = self._model
        year = view.bars_per_year
        terms = order_terms(view)
        net_is_limited = np.isfinite(terms.exposures.highest[NET_ROW])
        benchmark = np.zeros(len(scores))
        if self.tracking_error:
            benchmark = np.array(view.benchmark_weights)
            terms = fully_invested(terms, benchmark)
        forecast = model.forecast(view)
        multiple = memory.calibration.multiple(view)
        gap = self._gap(view)
        reach = partial(reaching, terms, bars=int(gap), universe=np.asarray(view.universe))
        terms = reach(terms.held)
        scored = ~np.isnan(scores)
        signal, life = self._signal(view, terms, scores, forecast, gap)
        learns = not (self.expected_returns or self.ic)
        expected = signal * memory.skill.ic(view, life) if learns else signal
        # How soon a trade will be undone depends on how forecasts differ, and not on what they share.
        relative = centred(expected, scored) if self.expected_returns else expected
        relative = relative if relative.any() else expected
        active = terms.held - benchmark
        per_bar = cost_shares(terms, relative, forecast.specific, active, life, gap)
        has_forecast = scored & expected.any()
        charges = memory.bets.charges(view, terms, has_forecast, active)
        lowest, highest = name_bounds(terms, scored, charges, benchmark)
        target = self.volatility or self.tracking_error
        problem = Problem(
            expected=expected - charges * per_bar,
            factors=multiple * forecast.loadings,
            specific=multiple**2 * forecast.specific,
            risk_aversion=self.risk_aversion or 0.0,
            risk_target=(target or math.inf) / math.sqrt(year),
            cost_aversion=_DEAREST_RISK / (2 * target) if target else math.inf,
            held=terms.held,
            benchmark=benchmark,
            buy=terms.costs.buy * per_bar,
            sell=terms.costs.sell * per_bar,
            impact=terms.costs.impact * per_bar,
            borrow=terms.costs.borrow / year,
            lowest=lowest,
            highest=highest,
            exposures=terms.exposures,
            gross=terms.gross,
            turnover=terms.turnover,
        )
        last = memory.last[0] if memory.last else None
        financing = float(terms.costs.financing) / year
        solution = best_book(problem, terms, financing, last, net_is_limited)
        if solution.breached._replace(turnover=False).any():
            # One bar's volume may be too little to bring the book back within its limits and its ceiling.
            wider = reach(np.where(terms.tradable, benchmark, terms.held))
            if (wider.reach != terms.reach).any():
                terms = wider
                lowest, highest = name_bounds(terms, scored, charges, benchmark)
                problem = replace(problem, lowest=lowest, highest=highest)
                solution = best_book(problem, terms, financing, None, net_is_limited)
        least = np.maximum(terms.smallest, _SMALLEST_TRADE_IN_COMMISSIONS * terms.minimum_commission)
        # A trade should be large enough for a typical forecast to pay its minimum commission.
        typical = math.sqrt(relative @ relative / max(scored.sum(), 1)) or math.inf
        worthwhile = np.maximum(least, terms.minimum_commission * per_bar / typical)
        solution = without_small_trades(solution, terms.funded, worthwhile, least)

        memory.last = solution, terms, scored, 1 / per_bar
        if learns:
            memory.skill.record(view, solution, signal, terms.tradable)
        memory.bets.record(has_forecast, solution.weights - benchmark)
        memory.calibration.record(view, solution.weights - benchmark, forecast)
        missed = self._missed(solution, year)
        is_active = bool(self.tracking_error)
        record_plan(view, missed, solution.risk, is_active, lambda at: model.forecast(at).scaled(multiple))
        # Every open order is cancelled, but the sale of a name that has left, which fills when it can.
        leaving = ~terms.member & (terms.held != 0)
        return Trades(np.where(leaving, 0.0, solution.weights), (solution.weights != terms.held) | leaving)

    def _missed(self, solution: Solution, year: int) -> tuple[str, float] | None:
        risk = solution.risk * math.sqrt(year)
        if not solution.converged:
            return "The optimiser found no best book, and kept the nearest allowed one", risk
        aim = "tracking_error" if self.tracking_error else "volatility"
        if (target := getattr(self, aim)) and risk > (1 + _NEAR_MISS) * target:
            return f"portfolio.{aim}: the book is at {risk:.4g}, above {target:.4g}", risk
        return None

    def _gap(self, view: View) -> float:
        """The usual bars between this rule's decisions, of which this is one."""
        bars = self._memory.bars
        if view.bar not in bars[-1:]:
            bars.append(view.bar)
        if len(bars) < 3:
            return view.bars_per_year / view.decisions_per_year
        return (bars[-1] - bars[1]) / (len(bars) - 2)  # the opening decision is off the schedule

    def _signal(
        self, view: View, terms: Terms, scores: np.ndarray, forecast: RiskForecast, gap: float
    ) -> tuple[np.ndarray, float]:
        """Each name's expected return per bar, at an IC of 1 if that is learnt, and the bars it will last."""
        memory = self._memory
        year = view.bars_per_year
        signal = centred(scores, ~np.isnan(scores)) if self.expected_returns else normal_scores(scores)
        life = memory.persistence.life(signal, gap, year)
        # With the net weight fixed, what all expected returns share cannot be bet on.
        if self.expected_returns and terms.exposures.lowest[NET_ROW] < terms.exposures.highest[NET_ROW]:
            differ = signal.any()
            signal = np.nan_to_num(scores)
            life = min(life if differ else math.inf, memory.level_persistence.life(signal, gap, year))
        life = max(self.horizon or life, gap)
        if self.expected_returns:
            return signal / gap, life
        ic = self.ic / math.sqrt(gap) if self.ic else 1.0
        return ic * np.sqrt(forecast.specific) * signal, life

    def explain(self, view: View) -> pd.DataFrame:
        """By asset: why it was or was not traded in the decision just made, and the figures behind that."""
        return reasons(*self._memory.last).set_axis(view.assets)
