"""Each name's lowest and highest weight, as a `box`. They are equal for a name that is pinned, because it
cannot trade or must be sold. Books and boxes cover only the `names` in play.
"""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.solver.newton import TOLERANCE


class Bounds(NamedTuple):
    """The limits on size: numbers, infinite where there is none, and arrays, empty where unused."""

    gross: float
    position: float
    active_position: float
    benchmark: np.ndarray
    """Bars x assets weights."""
    turnover: float
    long_only: bool
    shortable: np.ndarray
    largest_fills: np.ndarray
    """Bars x assets, in currency."""


@part
def name_bounds(
    t: int,
    known: int,
    names: np.ndarray,
    weights: np.ndarray,
    held: np.ndarray,
    pinned: np.ndarray,
    yielding: bool,
    bounds: Bounds,
    reasons: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Three boxes: for the request, for a book that the turnover cap leaves half-traded, and for any book.

    A name that was left at zero, and that the active limit needs held, is given its lowest weight. An order
    that closes a position is filled whole, unless it is `yielding`.
    """
    boxes = np.zeros((3, 2, len(weights)))
    code = 0
    shortable = bounds.shortable
    floor = 0.0 if bounds.long_only else -bounds.position
    for i in range(len(weights)):
        lowest = floor
        highest = bounds.position
        weight = weights[i]
        if len(shortable) and not shortable[t, names[i]] and min(held[i], 0.0) > floor:
            lowest = min(held[i], 0.0)
            reasons[names[i]] |= codes.NOT_SHORTABLE if weight < lowest - TOLERANCE else 0
        elif not pinned[i] and weight < floor - TOLERANCE:
            code |= codes.LONG_ONLY_BOUND if bounds.long_only else codes.POSITION_BOUND
        code |= codes.POSITION_BOUND if not pinned[i] and weight > highest + TOLERANCE else 0
        if len(bounds.benchmark):
            below = bounds.benchmark[known, names[i]] - bounds.active_position
            above = bounds.benchmark[known, names[i]] + bounds.active_position
            if not (pinned[i] or below - TOLERANCE <= weight <= above + TOLERANCE):
                code |= codes.ACTIVE_POSITION_BOUND
            # Where the two clash, the limit on the position itself holds.
            code |= codes.CONFLICT if not pinned[i] and below > highest + TOLERANCE else 0
            highest = min(highest, above)
            lowest = min(max(lowest, below), highest)
            if weight == 0 and lowest > 0 and not pinned[i]:
                weight = weights[i] = lowest
        # No other limit opens a position in a name that the strategy left at zero.
        stays = pinned[i] or (weight == 0 and held[i] == 0)
        fixed = (stays or (weight == 0 and not yielding), stays, False)
        for kind in range(3):
            boxes[kind, 0, i], boxes[kind, 1, i] = (weight, weight) if fixed[kind] else (lowest, highest)
    return boxes, code


@part
def cap_fills(weights: np.ndarray, held: np.ndarray, boxes: np.ndarray, rooms: np.ndarray) -> None:
    """Narrow the boxes to what can be filled on this bar. A name that the limits took to zero stays there."""
    for i in range(len(weights)):
        room = rooms[i]
        for kind in range(2):
            for side in range(2):
                bound = 0.0 if weights[i] == 0 and (kind == 0 or held[i] == 0) else boxes[kind, side, i]
                boxes[kind, side, i] = min(max(bound, held[i] - room), held[i] + room)


@part
def lock(names: np.ndarray, held: np.ndarray, boxes: np.ndarray, locks: np.ndarray) -> None:
    """Narrow the boxes, so that no limit asks for a trade in the direction in which a price is locked."""
    for i in range(len(held)):
        if locks[names[i]] != 0:
            for kind in range(2):
                for side in range(2):
                    if locks[names[i]] * (boxes[kind, side, i] - held[i]) > 0:
                        boxes[kind, side, i] = held[i]


@part
def keep_sides(
    weights: np.ndarray, held: np.ndarray, boxes: np.ndarray, core: np.ndarray, partial: bool
) -> None:
    """Narrow the boxes, so that a limit may resize a trade, but not reverse it or take it through zero.

    A `partial` trade may shrink to nothing, even in a name that has drifted past its bound.
    `core` gets the book in which only the trades that make a position smaller are filled.
    """
    for i in range(len(weights)):
        weight = weights[i]
        lowest = held[i] if weight >= held[i] else 0.0 if weight >= 0 else -np.inf
        highest = held[i] if weight <= held[i] else 0.0 if weight <= 0 else np.inf
        for kind in range(2):
            if partial and boxes[kind, 0, i] < boxes[kind, 1, i]:
                boxes[kind, 0, i] = min(boxes[kind, 0, i], held[i])
                boxes[kind, 1, i] = max(boxes[kind, 1, i], held[i])
            for side in range(2):
                boxes[kind, side, i] = min(max(boxes[kind, side, i], lowest), highest)
        core[i] = min(max(0.0, min(weight, held[i])), max(weight, held[i]))
