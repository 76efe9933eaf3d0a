"""`shaping.py` in reverse. Each function redoes its step, and carries a gradient back through it.

`d_weights` comes as the gradient along a step's result, and leaves as that along its input. Whatever depends
on the weights that were held is added to `d_held`.
"""

import numpy as np

from btfactor.compiled import part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.boxes import Bounds, lock, name_bounds
from btfactor.ledger.kernels.risk import Risk, RiskLimits, exposures_of, risk_on, widened
from btfactor.ledger.kernels.shaping import gross_of, make_safe, needs_repair
from btfactor.ledger.kernels.solver.exposures import Exposures, measure
from btfactor.ledger.kernels.solver.newton import TOLERANCE, newton_step, project, update_curvature
from btfactor.ledger.kernels.state import Quotes
from btfactor.ledger.kernels.turnover import pull_back

# An exposure this near its bound is taken to be held there by it.
_BINDING = 1e-9


@part
def _exposures_back(
    nearest: np.ndarray,
    box: np.ndarray,
    exposures: Exposures | None,
    held: np.ndarray,
    d_weights: np.ndarray,
    d_held: np.ndarray,
) -> None:
    """Take out of the gradient the directions in which the binding exposures would undo a change."""
    if exposures is None:
        return
    rows, loadings, lowest, highest, bits = exposures
    inside = np.zeros(len(nearest))
    d_free = np.zeros(len(nearest))
    for i in range(len(nearest)):
        is_free = box[0, i] < nearest[i] < box[1, i]
        inside[i] = nearest[i] if is_free else np.nan
        d_free[i] = d_weights[i] if is_free else 0.0
    curvature = np.zeros((len(bits), len(bits)))
    update_curvature(curvature, np.zeros(len(nearest)), inside, box, exposures)
    values = measure(nearest, exposures)
    binding = np.zeros(len(bits))
    for k in range(len(bits)):
        binding[k] = not lowest[k] + _BINDING < values[k] < highest[k] - _BINDING
    d_bounds = newton_step(curvature, measure(d_free, exposures), binding)
    drifted = measure(held, exposures)
    for m in range(len(rows)):
        for i in range(len(nearest)):
            k = rows[m, i]
            d_weights[i] -= loadings[m, i] * d_bounds[k]
            is_widened = drifted[k] == lowest[k] or drifted[k] == highest[k]
            if is_widened and abs(values[k] - drifted[k]) < _BINDING:
                d_held[i] += loadings[m, i] * d_bounds[k]


@part
def _project_back(
    weights: np.ndarray,
    nearest: np.ndarray,
    box: np.ndarray,
    risk: Risk | None,
    held: np.ndarray,
    d_weights: np.ndarray,
    d_held: np.ndarray,
) -> None:
    _exposures_back(nearest, box, exposures_of(risk), held, d_weights, d_held)
    for i in range(len(weights)):
        if nearest[i] != weights[i] and not box[0, i] < nearest[i] < box[1, i]:
            # It is at a bound: a constant or, under a price lock or a ban on shorts, the weight that is held.
            d_held[i] += d_weights[i] if nearest[i] == held[i] else 0.0
            d_weights[i] = 0.0


@part
def _pull_back_back(
    weights: np.ndarray,
    anchor: np.ndarray,
    origin: np.ndarray,
    budget: float,
    d_weights: np.ndarray,
    d_anchor: np.ndarray,
    d_origin: np.ndarray,
) -> float:
    """Returns the gradient along the budget."""
    pulled = weights.copy()
    share = pull_back(pulled, anchor, origin, budget)
    d_share = 0.0
    growth = 0.0
    for i in range(len(weights)):
        d_share += d_weights[i] * (weights[i] - anchor[i])
        growth += np.sign(pulled[i] - origin[i]) * (weights[i] - anchor[i])
    d_budget = d_share / growth if 0 < share < 1 else 0.0
    for i in range(len(weights)):
        d_gap = d_budget * np.sign(pulled[i] - origin[i])
        d_origin[i] += d_gap
        d_anchor[i] += (1 - share) * (d_weights[i] - d_gap)
        d_weights[i] = share * (d_weights[i] - d_gap)
    return d_budget


@part
def _make_safe_back(
    weights: np.ndarray,
    box: np.ndarray,
    gross: float,
    risk: Risk | None,
    held: np.ndarray,
    d_weights: np.ndarray,
    d_held: np.ndarray,
) -> float:
    """Returns the gradient along `gross`."""
    count = len(weights)
    d_gross = 0.0
    nearest = weights.copy()
    project(nearest, box, exposures_of(risk))
    if gross_of(nearest) > gross + TOLERANCE:
        empty = np.zeros(count)
        smallest = np.zeros(count)
        project(smallest, box, exposures_of(risk))
        d_smallest = np.zeros(count)
        d_gross = _pull_back_back(nearest, smallest, empty, gross, d_weights, d_smallest, np.zeros(count))
        _project_back(empty, smallest, box, risk, held, d_smallest, d_held)
    _project_back(weights, nearest, box, risk, held, d_weights, d_held)
    return d_gross


@part
def cap_turnover_back(
    share: float, amounts: np.ndarray, d_trade: float, cap: float, d_weights: np.ndarray, d_held: np.ndarray
) -> None:
    """The `amounts` add up in size to the `cap`, in currency. `d_trade` is their dot with `d_weights`."""
    d_size = d_trade / cap if share > 0 else 0.0
    for i in range(len(amounts)):
        d_asked = share * (d_weights[i] - d_size * np.sign(amounts[i]))
        d_held[i] += d_weights[i] - d_asked
        d_weights[i] = d_asked


@part
def apply_limits_back(
    t: int,
    known: int,
    partial: bool,
    code: int,
    before: np.ndarray,
    asked: np.ndarray,
    equity: float,
    quotes: Quotes,
    bounds: Bounds,
    risks: RiskLimits | None,
    d_weights: np.ndarray,
    d_held: np.ndarray,
) -> None:
    """The gradient that it leaves for a name without an order belongs to the weight that is held."""
    count = len(d_weights)
    held = np.zeros(count)
    weights = np.zeros(count)
    pinned = np.zeros(count, np.bool_)
    names = np.empty(count, np.uint32)
    for i in range(count):
        names[i] = i
        held[i] = before[i] / equity
        weights[i] = held[i] if np.isnan(asked[i]) else asked[i]
        pinned[i] = np.isnan(asked[i]) | (not (quotes.member[t, i] | quotes.is_factor[i]))
    yielding = code & codes.YIELDED != 0
    boxes, _ = name_bounds(
        t, known, names, weights, held, pinned, yielding, bounds, np.zeros(count, np.uint8)
    )
    if len(quotes.locks):
        lock(names, held, boxes, quotes.locks[t])
    gross = bounds.gross
    risk = risk_on(t, known, names, weights, held, risks)
    if partial:
        gross = max(gross, gross_of(held))
        risk = widened(risk, held)

    d_gross = 0.0
    if code & codes.TURNOVER_BOUND:
        safe = weights.copy()
        make_safe(safe, boxes[0], gross, risk, np.zeros(count))
        start = held.copy()
        d_start = np.zeros(count)
        repaired = needs_repair(safe, held, boxes[1], gross, risk, bounds.turnover)
        if repaired:
            make_safe(start, boxes[1], gross, risk, np.zeros(count))
        _pull_back_back(safe, start, held, bounds.turnover, d_weights, d_start, d_held)
        if repaired:
            d_gross += _make_safe_back(held, boxes[1], gross, risk, held, d_start, d_held)
        for i in range(count):
            d_held[i] += d_start[i]
    d_gross += _make_safe_back(weights, boxes[0], gross, risk, held, d_weights, d_held)
    for i in range(count if gross > bounds.gross else 0):
        d_held[i] += d_gross * np.sign(held[i])
