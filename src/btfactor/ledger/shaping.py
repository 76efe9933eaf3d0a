"""Limits shape a trade: exposures give the nearest book, gross scales the book, turnover scales the trade.

Everything is in weights. `lower` and `upper` bound each name; they are equal for a name that is pinned,
because it cannot trade or must be sold.
"""

from typing import NamedTuple

import numba
import numpy as np

from btfactor.ledger import codes

TOLERANCE = 1e-12


class Bounds(NamedTuple):
    """`Limits` as plain numbers, infinite where there is none."""

    gross: float
    lowest_net: float
    highest_net: float
    position: float
    turnover: float
    long_only: bool


@numba.njit(cache=True)
def _distance(weights: np.ndarray, origin: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += abs(weights[i] - origin[i])
    return total


@numba.njit(cache=True)
def _exposures(weights: np.ndarray) -> tuple[float, float]:
    gross = net = 0.0
    for weight in weights:
        gross += abs(weight)
        net += weight
    return gross, net


@numba.njit(cache=True)
def _is_safe(weights: np.ndarray, lower: np.ndarray, upper: np.ndarray, bounds: Bounds) -> bool:
    for i in range(len(weights)):
        if not lower[i] - TOLERANCE <= weights[i] <= upper[i] + TOLERANCE:
            return False
    gross, net = _exposures(weights)
    slack = 100 * TOLERANCE
    return gross <= bounds.gross + slack and bounds.lowest_net - slack <= net <= bounds.highest_net + slack


@numba.njit(cache=True)
def _project(weights: np.ndarray, lower: np.ndarray, upper: np.ndarray, bounds: Bounds) -> int:
    """Move `weights` to the nearest point within the name and net bounds: one shift, then a clip."""
    shift, below, above, goal, code = 0.0, -np.inf, np.inf, np.nan, 0
    for _ in range(200):
        net, moving = 0.0, 0
        for i in range(len(weights)):
            net += min(max(weights[i] + shift, lower[i]), upper[i])
            moving += lower[i] < weights[i] + shift < upper[i]
        goal = min(max(net, bounds.lowest_net), bounds.highest_net) if code == 0 else goal
        if abs(net - goal) <= TOLERANCE or abs(shift) > 1e9:
            break
        code = codes.NET_BOUND
        below, above = (shift, above) if net < goal else (below, shift)
        shift += (goal - net) / moving if moving else np.sign(goal - net) * (1 + abs(shift))
        if not below < shift < above:
            shift = (below + above) / 2
    for i in range(len(weights)):
        weights[i] = min(max(weights[i] + shift, lower[i]), upper[i])
    return code


@numba.njit(cache=True)
def _pull_back(weights: np.ndarray, anchor: np.ndarray, origin: np.ndarray, budget: float) -> None:
    """Move `weights` straight toward `anchor` until they are within `budget` of `origin`, or reach it."""
    share = 1.0
    # The distance is convex and piecewise linear in the share, so Newton's steps from 1 end exactly.
    for _ in range(100):
        distance = slope = 0.0
        for i in range(len(weights)):
            gap = anchor[i] + share * (weights[i] - anchor[i]) - origin[i]
            distance += abs(gap)
            slope += np.sign(gap) * (weights[i] - anchor[i])
        if distance <= budget + TOLERANCE or share == 0:
            break
        share = max(share - (distance - budget) / slope, 0.0) if slope > 0 else 0.0
    for i in range(len(weights)):
        weights[i] = anchor[i] + share * (weights[i] - anchor[i])


@numba.njit(cache=True)
def _make_safe(weights: np.ndarray, lower: np.ndarray, upper: np.ndarray, bounds: Bounds) -> int:
    code = _project(weights, lower, upper, bounds)
    if _exposures(weights)[0] > bounds.gross + TOLERANCE:
        # Scaling toward the smallest allowed book, usually the empty one, keeps the other bounds.
        smallest = np.zeros(len(weights))
        _project(smallest, lower, upper, bounds)
        _pull_back(weights, smallest, np.zeros(len(weights)), bounds.gross)
        code |= codes.GROSS_BOUND
    return code


@numba.njit(cache=True)
def shape(weights: np.ndarray, held: np.ndarray, pinned: np.ndarray, bounds: Bounds, partial: bool) -> int:
    """Turn requested `weights` into allowed ones, in place, and return the reason code.

    A `partial` trade has orders for a few names only. It must not worsen a bound that the rest of the book
    has drifted past, but it is not bent to repair one.
    """
    count, code = len(weights), 0
    floor = 0.0 if bounds.long_only else -bounds.position
    lower, upper = np.empty(count), np.empty(count)
    for i in range(count):
        # No limit opens a position in a name that the strategy left at zero.
        fixed = pinned[i] or weights[i] == 0
        lower[i], upper[i] = (weights[i], weights[i]) if fixed else (floor, bounds.position)
        if not lower[i] - TOLERANCE <= weights[i] <= upper[i] + TOLERANCE:
            code |= codes.LONG_ONLY_BOUND if bounds.long_only and weights[i] < 0 else codes.POSITION_BOUND
    reach = bounds
    if partial:
        gross, net = _exposures(held)
        lowest, highest = min(bounds.lowest_net, net), max(bounds.highest_net, net)
        reach = Bounds(
            max(bounds.gross, gross), lowest, highest, bounds.position, bounds.turnover, bounds.long_only
        )
    code |= _make_safe(weights, lower, upper, reach)

    if _distance(weights, held) > bounds.turnover + TOLERANCE:
        code |= codes.TURNOVER_BOUND
        for i in range(count):
            if not pinned[i] and held[i] != 0:
                lower[i], upper[i] = floor, bounds.position
        scaled = weights.copy()
        _pull_back(scaled, held, held, bounds.turnover)
        if not _is_safe(scaled, lower, upper, reach):
            # Risk comes first: repair what is held, then spend what is left of the cap on the request.
            scaled, repaired = weights.copy(), held.copy()
            _make_safe(repaired, lower, upper, reach)
            _pull_back(scaled, repaired, held, bounds.turnover)
            if _distance(scaled, held) > bounds.turnover + 100 * TOLERANCE:
                code |= codes.TURNOVER_BREACHED
        for i in range(count):
            weights[i] = scaled[i]

    for i in range(count):
        lower[i], upper[i] = floor, bounds.position
    return code if _is_safe(weights, lower, upper, bounds) else code | codes.RISK_BREACHED
