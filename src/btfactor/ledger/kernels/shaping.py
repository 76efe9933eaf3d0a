"""Limits shape a trade: exposures give the nearest book, gross and volatility scale the book, margin
scales its futures, and turnover scales the trade.

Everything is in weights. A `box` holds each name's lowest and highest weight. They are equal for a name
that is pinned, because it cannot trade or must be sold. Books and boxes cover only the `names` in play.
"""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import hot, part, reordering
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.risk import (
    Risk,
    RiskLimits,
    calm,
    cap_spending,
    exposures_of,
    has_target,
    is_met,
    risk_on,
    share_of_margin,
    share_of_target,
    widened,
)
from btfactor.ledger.kernels.solver.newton import TOLERANCE, project
from btfactor.ledger.kernels.state import Books

_SLACK = 100 * TOLERANCE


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
def distance_between(weights: np.ndarray, origin: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += abs(weights[i] - origin[i])
    return total


@part
def gross_of(weights: np.ndarray) -> float:
    total = 0.0
    for weight in weights:
        total += abs(weight)
    return total


@part
def _is_safe(weights: np.ndarray, box: np.ndarray, gross: float, risk: Risk | None) -> bool:
    for i in range(len(weights)):
        if not box[0, i] - TOLERANCE <= weights[i] <= box[1, i] + TOLERANCE:
            return False
    return gross_of(weights) <= gross + _SLACK and is_met(weights, risk, _SLACK)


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
def _order_for(weight: float, held: float) -> float:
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
        wanted[i] = _order_for(wanted[i], held[i])
    return share


@part
def _free_margin(weights: np.ndarray, box: np.ndarray, risk: Risk | None, core: np.ndarray) -> int:
    """Scale the futures toward `core` until their margin is allowed, then meet the exposures within that."""
    if risk is None:
        return 0
    rates = risk.margin_rates
    least = np.empty(len(weights))
    margins = np.empty(len(weights))
    least_margins = np.empty(len(weights))
    for i in range(len(weights)):
        least[i] = min(max(core[i], box[0, i]), box[1, i])
        margins[i] = weights[i] * rates[i]
        least_margins[i] = least[i] * rates[i]
    share = pull_back(margins, least_margins, np.zeros(len(weights)), risk.margin)
    narrower = box.copy()
    for i in range(len(weights)):
        if rates[i] > 0:
            weights[i] = least[i] + share * (weights[i] - least[i])
            narrower[0, i] = min(max(box[0, i], -abs(weights[i])), weights[i])
            narrower[1, i] = max(min(box[1, i], abs(weights[i])), weights[i])
    return codes.MARGIN_BOUND | project(weights, narrower, exposures_of(risk))


@part
def make_safe(weights: np.ndarray, box: np.ndarray, gross: float, risk: Risk | None, core: np.ndarray) -> int:
    """Move to the nearest allowed book, and scale that toward `core` while it is too large."""
    code = project(weights, box, exposures_of(risk))
    too_large = gross_of(weights) > gross + TOLERANCE
    if too_large or share_of_target(weights, risk) > 1 + TOLERANCE:
        # Scaling toward the smallest allowed book, usually the empty one, keeps the other bounds.
        smallest = core.copy()
        project(smallest, box, exposures_of(risk))
        if too_large:
            pull_back(weights, smallest, np.zeros(len(weights)), gross)
            code |= codes.GROSS_BOUND
        if share_of_target(weights, risk) > 1 + TOLERANCE:
            calm(weights, smallest, risk)
            code |= codes.VOLATILITY_BOUND
    if share_of_margin(weights, risk) > 1 + TOLERANCE:
        code |= _free_margin(weights, box, risk, core)
    return code


@part
def _lever(weights: np.ndarray, gross: float, risk: Risk | None) -> int:
    """Scale a calm book up."""
    if risk is None:
        return 0
    share = share_of_target(weights, risk)
    if not 0 < share < 1 - TOLERANCE:
        return 0
    allowed = gross / gross_of(weights)
    for i in range(len(weights)):
        weights[i] *= max(min(1 / share, allowed), 1.0)
    code = codes.VOLATILITY_BOUND if allowed > 1 + TOLERANCE else 0
    return code | (codes.GROSS_BOUND if allowed < 1 / share else 0)


@part
def needs_repair(
    weights: np.ndarray, held: np.ndarray, box: np.ndarray, gross: float, risk: Risk | None, turnover: float
) -> bool:
    """Whether trading from `held` toward `weights`, as far as the cap allows, leaves a risk limit broken."""
    scaled = weights.copy()
    pull_back(scaled, held, held, turnover)
    return not _is_safe(scaled, box, gross, risk)


@part
def _fit(
    weights: np.ndarray,
    held: np.ndarray,
    core: np.ndarray,
    boxes: np.ndarray,
    gross: float,
    risk: Risk | None,
    turnover: float,
) -> int:
    """Meet the risk limits within `boxes[0]`, then the turnover cap within `boxes[1]`."""
    code = make_safe(weights, boxes[0], gross, risk, core)
    if distance_between(weights, held) <= turnover + TOLERANCE:
        return code
    start = held.copy()
    if needs_repair(weights, held, boxes[1], gross, risk, turnover):
        # Risk comes first: repair what is held, then spend what is left of the cap on the request.
        make_safe(start, boxes[1], gross, risk, core)
    pull_back(weights, start, held, turnover)
    return code | codes.TURNOVER_BOUND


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
def _cap(weights: np.ndarray, held: np.ndarray, boxes: np.ndarray, rooms: np.ndarray) -> None:
    """Narrow the boxes to what can be filled on this bar. A name that the limits took to zero stays there."""
    for i in range(len(weights)):
        room = rooms[i]
        for kind in range(2):
            for side in range(2):
                bound = 0.0 if weights[i] == 0 and (kind == 0 or held[i] == 0) else boxes[kind, side, i]
                boxes[kind, side, i] = min(max(bound, held[i] - room), held[i] + room)


@part
def _gross_asked(names: np.ndarray, weights: np.ndarray, book: Books) -> float:
    """The gross weight if every order were filled in full."""
    total = 0.0
    for i in range(len(weights)):
        standing = book.standing[names[i]]
        total += abs(weights[i] if np.isnan(standing) else standing) + abs(book.withheld[names[i]])
    return total


@part
def _any_waiting(names: np.ndarray, pinned: np.ndarray, book: Books) -> bool:
    """Whether an earlier order is still being worked."""
    for i in range(len(pinned)):  # noqa: SIM110, since numba compiles no generator
        if not pinned[i] and abs(book.goals[names[i]]) > 0:
            return True
    return False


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
def _keep_sides(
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


@part
def _judge(
    weights: np.ndarray,
    held: np.ndarray,
    pinned: np.ndarray,
    box: np.ndarray,
    gross: float,
    risk: Risk | None,
) -> int:
    """Whether the trade from `held` left a limit broken, and if so whether it made one worse.

    It is not to blame for the sale of a name that left the universe.
    """
    if _is_safe(weights, box, gross, risk):
        return 0
    forced = held.copy()
    wider = box.copy()
    for i in range(len(held)):
        forced[i] = weights[i] if pinned[i] else held[i]
        wider[0, i] = min(box[0, i], held[i], forced[i])
        wider[1, i] = max(box[1, i], held[i], forced[i])
    no_worse = _is_safe(weights, wider, max(gross, gross_of(held)), widened(widened(risk, held), forced))
    return codes.DRIFTED if no_worse else codes.WORSENED


@part
def _is_hindered(t: int, locks: np.ndarray, book: Books) -> bool:
    """Whether an order is blocked or capped, or a holding's price is locked."""
    for i in range(len(book.standing)):
        if not np.isnan(book.standing[i]) or (len(locks) > 0 and locks[t, i] != 0 and book.positions[i] != 0):
            return True
    return False


@part
def apply_limits(
    t: int,
    known: int,
    names: np.ndarray,
    wanted: np.ndarray,
    out_of_universe: np.ndarray,
    locks: np.ndarray,
    bounds: Bounds,
    risks: RiskLimits | None,
    decision: int,
    yielding: bool,
    book: Books,
) -> int:
    """Turn `wanted` weights into allowed ones, in place, and return the reason code. NaN is no order.

    Unless the `decision` is a rebalance, or a rule's whole first book, the trade is partial. It must not
    worsen a bound that the rest of the book has drifted past, but it is not bent to repair one. What the
    participation cap holds up is left standing, and so is what had to wait with it for the limits to hold.
    The benchmark's weights and the risk estimates are those in the row `known`.
    """
    count = len(names)
    equity = book.totals[t, codes.EQUITY]
    reasons = book.asset_codes[t]
    held = np.zeros(count)
    weights = np.zeros(count)
    core = np.zeros(count)
    rooms = np.zeros(count if len(bounds.largest_fills) else 0)
    pinned = np.empty(count, np.bool_)
    for i in range(count):
        weight = wanted[names[i]]
        held[i] = book.positions[names[i]] / equity
        weights[i] = held[i] if np.isnan(weight) else weight
        pinned[i] = out_of_universe[names[i]] | np.isnan(weight)
    whole = decision == codes.REBALANCE or decision == codes.TRADE
    launch = whole and gross_of(held) == 0
    trading = book.memo[codes.LAST_KIND] == codes.TRADE
    partial = decision != codes.REBALANCE and not (launch and gross_of(weights) < bounds.turnover)
    boxes, code = name_bounds(t, known, names, weights, held, pinned, yielding, bounds, reasons)
    if len(locks):
        lock(names, held, boxes, locks[t])
    gross = bounds.gross
    strict = risk_on(t, known, names, weights, held, risks)
    if trading:
        _keep_sides(weights, held, boxes, core, partial)
    if trading or (len(bounds.largest_fills) and not whole and decision != codes.ADJUST):
        cap_spending(strict, 1 - book.memo[codes.LEAST_CASH] / equity)
    if partial:
        gross = max(gross, gross_of(held))
        risk = widened(strict, held)
    else:
        risk = strict
        if has_target(risk):
            # Exposures are met first, since a hedged book is calmer than the request.
            code |= project(weights, boxes[0], exposures_of(risk))
            code |= _lever(weights, gross, risk)
    code |= _fit(weights, held, core, boxes, gross, risk, bounds.turnover)

    for i in range(len(rooms)):
        rooms[i] = bounds.largest_fills[t, names[i]] / book.growth[names[i]] / equity
        if abs(weights[i] - held[i]) > rooms[i] + TOLERANCE:
            code |= codes.PARTICIPATION_BOUND
            reasons[names[i]] |= codes.CAPPED if whole or decision == codes.ADJUST else 0
    if len(bounds.largest_fills):
        # Purchases wait for the sales that pay for them, whether those are capped or have since frozen.
        # An adjustment has made room for its own frozen sales, and owes nothing to those of earlier orders.
        stands_alone = decision == codes.ADJUST and not _any_waiting(names, pinned, book)
        asked = gross_of(weights) if stands_alone else _gross_asked(names, weights, book)
        gross = min(gross, max(asked, gross_of(held)))
        code |= codes.PARTICIPATION_BOUND if partial and gross_of(weights) > gross + _SLACK else 0
    if code & codes.PARTICIPATION_BOUND:
        goal = weights.copy()
        if trading:
            risk = widened(strict, held)  # or the liquid names of a first book would stand in for the others
        _cap(weights, held, boxes, rooms)
        code |= _fit(weights, held, core, boxes, gross, risk, bounds.turnover) & ~codes.GROSS_BOUND
        for i in range(count):
            if abs(weights[i] - goal[i]) > TOLERANCE:
                book.standing[names[i]] = goal[i]

    verdict = _judge(weights, held, pinned, boxes[2], bounds.gross, strict)
    if verdict == codes.DRIFTED and (gross_of(weights) == 0 if launch else partial):
        verdict = 0
    elif verdict and (launch or not (partial or _is_hindered(t, locks, book))):
        verdict |= codes.CONFLICT
    code |= verdict | (codes.OVERTRADED if distance_between(weights, held) > bounds.turnover + _SLACK else 0)
    if code & codes.PAST_LIMIT:
        book.past_limits[t].fill(0.0)  # a rehearsal may have had other names
    for i in range(count):
        if code & codes.PAST_LIMIT:
            book.past_limits[t, 0, names[i]] = held[i]
            book.past_limits[t, 1, names[i]] = weights[i]
        wanted[names[i]] = _order_for(weights[i], held[i])
    return code
