"""Why each name was or was not traded."""

import numpy as np
import pandas as pd

from btfactor.ledger.coefficients import NET_ROW
from btfactor.ledger.kernels.solver.problem import Solution
from btfactor.ledger.terms import Terms


def reasons(solution: Solution, terms: Terms, scored: np.ndarray, payback: np.ndarray) -> pd.DataFrame:
    """By asset: `why`, and what one more unit of it would add over the `payback` bars that a trade is given
    to pay for itself, in bps.

    The four figures sum to zero, but for a name at a bound of its own.
    """
    problem = solution.problem
    weights = solution.weights
    trades = weights - terms.held
    marginals = solution.marginals()
    if np.isfinite(terms.exposures.highest[NET_ROW]) and not solution.breached.any():
        # With the net weight held, a name competes with the next best use of its money.
        hurdle = solution.prices[NET_ROW]
        marginals = marginals._replace(expected=marginals.expected + hurdle, limits=marginals.limits - hurdle)
    pressed = marginals.box != 0
    up = marginals.box < 0
    edge = np.where(up, problem.highest, problem.lowest)
    at_reach = pressed & (edge == np.where(up, terms.reach[1], terms.reach[0]))
    at_limit = pressed & (edge == np.where(up, terms.allowed[1], terms.allowed[0]))
    # Without the prices of the book's limits, this name's gain would have covered its cost.
    gain = marginals.expected + marginals.risk
    would_pay = (gain > problem.buy) | (-gain > problem.sell)
    causes = {
        "it cannot be traded": ~terms.tradable & (trades == 0),
        "it is not in the universe": ~terms.member,
        "a limit on the day's trade": at_reach,
        "it may not be short": at_limit & ~up & (edge <= 0) & (edge == np.minimum(terms.held, 0.0)),
        "its position limit": at_limit,
        "it has no score": ~scored,
        "the trade would be too small": pressed & (trades == 0),
        "to meet the limits": (trades != 0)
        & (solution.breached.any() | (marginals.limits * trades > np.abs(gain * trades))),
        "for its forecast": (trades != 0) & (marginals.expected * trades >= marginals.risk * trades),
        "to cut risk": trades != 0,
        "the limits on the book": would_pay,
    }
    cause = np.select(list(causes.values()), list(causes), "not worth its cost")
    action = np.select([trades > 0, trades < 0], ["bought", "sold"], "no order")
    stopped = np.where((trades != 0) & (at_reach | at_limit) & terms.member, ", as far as allowed: ", ": ")
    table = pd.DataFrame({"why": ["".join(words) for words in zip(action, stopped, cause, strict=True)]})
    for name in "expected", "risk", "cost", "limits":
        # Limits that clash have no price.
        is_priced = name == "expected" or not solution.breached.any()
        table[f"{name} bps"] = 1e4 * payback * getattr(marginals, name) if is_priced else np.nan
    return table
