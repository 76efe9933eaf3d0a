"""From the ledger's terms to the solver's problem, and from its answer to trades that can be filled."""

from dataclasses import replace

import numpy as np

from btfactor.ledger.coefficients import FUNDED_ROW, NET_ROW
from btfactor.ledger.kernels.codes import MARGIN_BOUND
from btfactor.ledger.kernels.open_orders import DUST
from btfactor.ledger.kernels.solver.exposures import Exposures
from btfactor.ledger.kernels.solver.optimise import optimise
from btfactor.ledger.kernels.solver.problem import Problem, Solution
from btfactor.ledger.terms import Terms

_MOST_ROUNDS = 12
_RISK_ALLOWANCE = 1.002


def bounded(exposures: Exposures, row: int, lowest: float, highest: float) -> Exposures:
    """The same exposures, with other bounds on one row."""
    changed = exposures._replace(lowest=exposures.lowest.copy(), highest=exposures.highest.copy())
    changed.lowest[row] = lowest
    changed.highest[row] = highest
    return changed


def fully_invested(terms: Terms, benchmark: np.ndarray) -> Terms:
    """Unless the run limits the net weight itself, hold it at the benchmark's, as far as `gross` allows."""
    if np.isfinite(terms.exposures.highest[NET_ROW]):
        return terms
    total = min(benchmark.sum(), terms.gross)
    return terms._replace(exposures=bounded(terms.exposures, NET_ROW, total, total))


def invested_at_most(problem: Problem) -> Problem:
    """With no floor under the net weight."""
    assert problem.exposures is not None
    highest = problem.exposures.highest[NET_ROW]
    return replace(problem, exposures=bounded(problem.exposures, NET_ROW, -np.inf, highest))


def reaching(terms: Terms, goals: np.ndarray, bars: int, universe: np.ndarray) -> Terms:
    """An order stands until the next decision, so it has `bars` fills to go toward `goals`, as allowed.

    By then a lock will have ended, and so may the silence of a name that is still in the `universe`.
    """
    if bars <= 1:
        return terms
    room = np.abs(terms.reach - terms.held).max(axis=0)
    room[universe & ~terms.tradable] = np.inf
    room[room < terms.smallest - DUST] = 0.0  # no such fill is ever made
    back = np.clip(np.clip(goals, *terms.allowed), terms.held - bars * room, terms.held + bars * room)
    return terms._replace(reach=np.array([np.fmin(terms.reach[0], back), np.fmax(terms.reach[1], back)]))


def name_bounds(terms: Terms, scored: np.ndarray, charges: np.ndarray, benchmark: np.ndarray) -> np.ndarray:
    """2 x assets: the lowest and highest weights. What a fill can reach comes before what is allowed."""
    # A name that is no bet may only come closer to its weight in the benchmark, or to its share of the money
    # that cannot go into the benchmark's other members.
    free = terms.member & terms.tradable
    money = benchmark.sum() - terms.held[~terms.tradable].sum()
    share = benchmark * (max(money, 0.0) / (benchmark[free].sum() or np.inf))
    ends = terms.held, benchmark, share
    may_bet = scored & (charges == 0)
    box = np.where(may_bet, [[-np.inf], [np.inf]], [np.min(ends, axis=0), np.max(ends, axis=0)])
    box = np.clip(np.clip(box, *terms.allowed), *terms.reach)
    # The ledger sells the whole of a name that has left, as fast as it can.
    box[:, ~terms.member & terms.tradable] = 0.0
    # A bet that has lapsed is closed, and not reversed.
    return np.where([charges > 0, charges < 0], np.clip(benchmark, *box), box)


def financed(problem: Problem, funded: np.ndarray, rate: float, last: Solution | None) -> Solution:
    """The best book when borrowed cash costs `rate`, which is a kink where the `funded` weights sum to 1."""
    solution = optimise(problem, last)
    if not (rate and solution.weights @ funded > 1 + DUST):
        return solution
    borrowing = optimise(replace(problem, expected=problem.expected - rate * funded), solution)
    if borrowing.weights @ funded >= 1 - DUST:
        return borrowing
    assert problem.exposures is not None
    return optimise(
        replace(problem, exposures=bounded(problem.exposures, FUNDED_ROW, -np.inf, 1.0)), borrowing
    )


def best_book(
    problem: Problem, terms: Terms, financing: float, last: Solution | None, must_invest: bool
) -> Solution:
    """Unless it `must_invest`, a floor under the net weight is only an aim, and gives way to the limits."""
    solution = financed(problem, terms.funded, financing, last)
    if solution.breached.exposures[NET_ROW] and not must_invest:
        problem = invested_at_most(problem)
        solution = financed(problem, terms.funded, financing, None)
    return within_margin(problem, solution, terms, financing)


def within_margin(problem: Problem, solution: Solution, terms: Terms, financing: float) -> Solution:
    """The best book within the limit on margin, if each future stays on the side that `solution` chose.

    That makes the limit linear.
    """
    if np.abs(solution.weights) @ terms.margin <= 1 + DUST:
        return solution
    assert problem.exposures is not None
    is_short = np.where(solution.weights == 0, np.asarray(problem.expected) < 0, solution.weights < 0)
    rows, loadings, lowest, highest, bits = problem.exposures
    exposures = Exposures(
        np.vstack([rows, np.full(len(is_short), len(bits), rows.dtype)]),
        np.vstack([loadings, np.where(is_short, -terms.margin, terms.margin)]),
        np.append(lowest, -np.inf),
        np.append(highest, 1.0),
        np.append(bits, MARGIN_BOUND),
    )
    has_margin = terms.margin > 0
    limited = replace(
        problem,
        lowest=np.where(has_margin & ~is_short, np.maximum(problem.lowest, 0.0), problem.lowest),
        highest=np.where(has_margin & is_short, np.minimum(problem.highest, 0.0), problem.highest),
        exposures=exposures,
    )
    return financed(limited, terms.funded, financing, None)


def without_small_trades(
    solution: Solution, funded: np.ndarray, worthwhile: np.ndarray, least: np.ndarray
) -> Solution:
    """The best book with no trade under `least`, and none under `worthwhile` that it can do without."""
    solution = _merged(solution, least, keep_risk=False)
    solution = _merged(solution, worthwhile, keep_risk=True)
    return _without_dust(solution, funded, least) if least.any() else solution


def _merged(solution: Solution, smallest: np.ndarray, keep_risk: bool) -> Solution:
    """Of the trades under `smallest`, the largest few on each side are left to grow, and the others dropped.

    That stops short of breaking a limit or, with `keep_risk`, of going further past the risk target.
    """
    held = np.asarray(solution.problem.held)
    for _ in range(_MOST_ROUNDS):
        problem = solution.problem
        trades = solution.weights - held
        may_stay = (problem.lowest <= held) & (held <= problem.highest)
        small = may_stay & (trades != 0) & (np.abs(trades) < smallest) & (solution.weights != 0)
        if not small.any():
            break
        # The names that were not traded stay too, or each would take up the slack with a small trade.
        dropped = small | (may_stay & (trades == 0))
        for side in np.flatnonzero(small & (trades > 0)), np.flatnonzero(small & (trades < 0)):
            sizes = np.abs(trades[side]) / smallest[side]
            dropped[side[np.argsort(-sizes, kind="stable")[: int(0.75 * sizes.sum())]]] = False
        lowest = np.where(dropped, held, problem.lowest)
        highest = np.where(dropped, held, problem.highest)
        fewer = optimise(replace(problem, lowest=lowest, highest=highest), solution)
        was, now = (each.breached._replace(risk=False).any() for each in (solution, fewer))
        is_riskier = fewer.breached.risk and fewer.risk > _RISK_ALLOWANCE * solution.risk
        if not fewer.converged or (now and not was) or (keep_risk and is_riskier):
            break
        solution = fewer
    return solution


def _without_dust(solution: Solution, funded: np.ndarray, least: np.ndarray) -> Solution:
    """What a trade under `least` would repair is drift, and is left to add up."""
    problem = solution.problem
    held = np.asarray(problem.held)
    weights = np.where(
        (np.abs(solution.weights - held) < least) & (solution.weights != 0), held, solution.weights
    )
    # The smallest purchases go with the sales that were to pay for them.
    shortfall = weights @ funded - max(solution.weights @ funded, 1.0)
    purchases = np.flatnonzero(funded & (weights > held) & (weights != 0))
    for name in purchases[(weights - held)[purchases].argsort(kind="stable")]:
        if shortfall <= DUST:
            break
        size = weights[name] - held[name]
        cut = shortfall if size - shortfall >= least[name] else size
        weights[name] = weights[name] - cut if cut < size else held[name]
        shortfall -= cut
    active = weights - problem.benchmark
    variance = ((active @ problem.factors) ** 2).sum() + (problem.specific * active**2).sum()
    return replace(solution, weights=weights, risk=float(np.sqrt(variance)))
