"""The size of a trade, and scaling it down to a cap. Everything is in weights."""

import numpy as np

from btfactor.compiled import hot, part, reordering
from btfactor.ledger.kernels.boxes import Bounds
from btfactor.ledger.kernels.solver.newton import TOLERANCE


@part
def distance_between(weights: np.ndarray, origin: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += abs(weights[i] - origin[i])
    return total


@reordering
def _rough_distance(weights: np.ndarray, anchor: np.ndarray, origin: np.ndarray, share: float) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += abs(anchor[i] + share * (weights[i] - anchor[i]) - origin[i])
    return total


@part
def pull_back(weights: np.ndarray, anchor: np.ndarray, origin: np.ndarray, budget: float) -> float:
    """Move `weights` straight toward `anchor` until they are within `budget` of `origin`, or reach it.

    Returns the share that is left of their distance from `anchor`.
    """
    share = 1.0
    # The distance is convex and piecewise linear in the share, so Newton's steps from 1 end exactly.
    for _ in range(100):
        # A sum in any order is five times quicker, and can tell that the one in order would stop.
        if _rough_distance(weights, anchor, origin, share) <= budget + TOLERANCE / 2:
            break
        distance = slope = 0.0
        for i in range(len(weights)):
            gap = anchor[i] + share * (weights[i] - anchor[i]) - origin[i]
            distance += abs(gap)
            slope += np.sign(gap) * (weights[i] - anchor[i])
        if distance <= budget + TOLERANCE or share == 0:
            break
        share = max(share - (distance - budget) / slope, 0.0) if slope > 0 else 0.0
    for i in range(len(weights) if share < 1 else 0):
        weights[i] = anchor[i] + share * (weights[i] - anchor[i])
    return share


@hot
def order_for(weight: float, held: float) -> float:
    """What the solvers leave over must be no position and no trade, or it would pay a minimum commission."""
    cleaned = 0.0 if abs(weight) < TOLERANCE else weight
    unchanged = (weight == held) | ((cleaned != 0) & (abs(cleaned - held) < TOLERANCE))
    return np.nan if unchanged else cleaned


@part
def only_turnover_binds(
    wanted: np.ndarray, out_of_universe: np.ndarray, positions: np.ndarray, equity: float, bounds: Bounds
) -> bool:
    """Whether the other `bounds` allow the book that is held and the one `wanted`, and so all between."""
    if bounds.gross < np.inf or len(bounds.shortable) or len(bounds.benchmark) or len(bounds.largest_fills):
        return False
    floor = 0.0 if bounds.long_only else -bounds.position
    scale = 1 / equity
    outside = 0
    for i in range(len(wanted)):
        held = positions[i] * scale
        weight = held if np.isnan(wanted[i]) else wanted[i]
        must_sell = out_of_universe[i] & (weight != held)
        outside += must_sell | (max(weight, held) > bounds.position) | (min(weight, held) < floor)
    return outside == 0


@part
def cap_turnover(wanted: np.ndarray, positions: np.ndarray, equity: float, turnover: float) -> float:
    """All that `apply_limits` does to a rebalance if `only_turnover_binds`. Returns the share traded."""
    held = np.empty(len(wanted))
    for i in range(len(wanted)):
        held[i] = positions[i] / equity
        wanted[i] = held[i] if np.isnan(wanted[i]) else wanted[i]
    share = pull_back(wanted, held, held, turnover)
    for i in range(len(wanted)):
        wanted[i] = order_for(wanted[i], held[i])
    return share
