"""Limits shape a trade: exposures give the nearest book, gross and volatility scale the book, margin
scales its futures, and turnover scales the trade. Everything is in weights.
"""

import numpy as np

from btfactor.compiled import part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.boxes import Bounds, cap_fills, keep_sides, lock, name_bounds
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
from btfactor.ledger.kernels.state import Books, Quotes
from btfactor.ledger.kernels.turnover import distance_between, order_for, pull_back

_SLACK = 100 * TOLERANCE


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
def scale_request(
    t: int,
    known: int,
    names: np.ndarray,
    request: np.ndarray,
    quotes: Quotes,
    bounds: Bounds,
    risks: RiskLimits | None,
    book: Books,
) -> int:
    """Bring a rebalance to its volatility target as if every name could trade, in place. Returns the code.

    Frozen holdings then meet orders of their own scale, and what is left standing fills at that scale too.
    """
    held = np.empty(len(names))
    weights = np.zeros(len(names))
    outside = np.empty(len(names), np.bool_)
    for i in range(len(names)):
        held[i] = book.positions[names[i]] / book.totals[t, codes.EQUITY]
        outside[i] = not (quotes.member[t, names[i]] or quotes.is_factor[names[i]])
        weights[i] = 0.0 if outside[i] else request[names[i]]
    boxes, code = name_bounds(t, known, names, weights, held, outside, False, bounds, book.asset_codes[t])
    risk = risk_on(t, known, names, weights, held, risks)
    code |= project(weights, boxes[0], exposures_of(risk))
    code |= _lever(weights, bounds.gross, risk)
    code |= make_safe(weights, boxes[0], bounds.gross, risk, np.zeros(len(names)))
    for i in range(len(names)):
        if not outside[i]:
            request[names[i]] = 0.0 if abs(weights[i]) < TOLERANCE else weights[i]
    return code & ~codes.PAST_LIMIT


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
    is_scaled: bool,
    book: Books,
) -> int:
    """Turn `wanted` weights into allowed ones, in place, and return the reason code. NaN is no order.

    Unless the `decision` is a rebalance, or a rule's whole first book, the trade is partial. It must not
    worsen a bound that the rest of the book has drifted past, but it is not bent to repair one. What the
    participation cap holds up is left standing, and so is what had to wait with it for the limits to hold.
    The benchmark's weights and the risk estimates are those in the row `known`. A request that `is_scaled`
    already is not levered again, into the room of its orders that wait.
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
        keep_sides(weights, held, boxes, core, partial)
    if trading or (len(bounds.largest_fills) and not whole and decision != codes.ADJUST):
        cap_spending(strict, 1 - book.memo[codes.LEAST_CASH] / equity)
    if partial:
        gross = max(gross, gross_of(held))
        risk = widened(strict, held)
    else:
        risk = strict
        if has_target(risk) and not is_scaled:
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
        cap_fills(weights, held, boxes, rooms)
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
        wanted[names[i]] = order_for(weights[i], held[i])
    return code
