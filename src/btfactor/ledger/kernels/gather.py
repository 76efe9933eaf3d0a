"""Which orders can fill on a bar: membership, silent and locked names, and room for frozen holdings."""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import hot, part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import Books, Quotes


@hot
def trace(t: int, layer: int, values: np.ndarray, trail: np.ndarray) -> None:
    if len(trail):
        row = trail[t % len(trail), layer]
        for i in range(len(values)):
            row[i] = values[i]


@hot
def has_standing(standing: np.ndarray) -> bool:
    count = 0
    for i in range(len(standing)):
        count += not np.isnan(standing[i])
    return count > 0


@hot
def is_plain_rebalance(t: int, kind: int, quotes: Quotes) -> bool:
    """Whether the bar has a rebalance that nothing hinders. The loop has no branches, so it vectorises."""
    hindered: np.bool_ = np.bool_(False)
    tradable = quotes.tradable[t]
    member = quotes.member[t]
    for i in range(len(member) if kind == codes.REBALANCE else 0):
        hindered |= not (tradable[i] & member[i])
    return not hindered and kind == codes.REBALANCE and len(quotes.locks) == 0


@part
def meets_obstacle(t: int, targets: np.ndarray, quotes: Quotes, book: Books) -> bool:
    """Whether a name that is held or asked for cannot trade, or has a locked price."""
    for i in range(len(targets)):
        is_asked = targets[i] != 0 and (quotes.member[t, i] or quotes.is_factor[i])
        is_locked = len(quotes.locks) > 0 and quotes.locks[t, i] != 0
        if (is_asked or book.positions[i] != 0) and (is_locked or not quotes.tradable[t, i]):
            return True
    return False


@hot
def gather_orders(
    t: int,
    kind: int,
    request: np.ndarray,
    quotes: Quotes,
    book: Books,
    wanted: np.ndarray,
    pinned: np.ndarray,
) -> bool:
    """Set `wanted` to the weight of each name that can fill now, else NaN. Return whether any can.

    `request` has the targets of the decision that is due, if its `kind` is not idle. An order that cannot
    fill is left standing. A rule's trades come as standing orders.
    """
    if kind == codes.IDLE and not has_standing(book.standing):
        return False
    fresh = kind == codes.REBALANCE
    adjusting = kind == codes.ADJUST
    standing = book.standing
    targets = request if fresh or adjusting else standing
    if fresh:
        for i in range(len(wanted)):
            wanted[i] = targets[i]
        pinned.fill(False)
        standing.fill(np.nan)
        book.withheld.fill(0.0)
    if is_plain_rebalance(t, kind, quotes):
        return True
    tradable = quotes.tradable[t]
    member = quotes.member[t]
    is_factor = quotes.is_factor
    locks = quotes.locks
    positions = book.positions
    reasons = book.asset_codes[t]
    equity = book.totals[t, codes.EQUITY]
    sells_leavers = kind <= codes.HOLD
    fills = frozen = False
    for i in range(len(positions)):
        if fresh and tradable[i] and member[i] and (len(locks) == 0 or locks[t, i] == 0):
            continue
        target = targets[i]
        new = fresh or (kind == codes.TRADE and not np.isnan(target))
        if adjusting:
            new = not np.isnan(target)
            target = target if new else standing[i]
            book.goals[i] = np.nan if new else book.goals[i]
            book.withheld[i] = 0.0 if new else book.withheld[i]
        pinned[i] = not (member[i] or is_factor[i])
        if pinned[i] and (sells_leavers or not np.isnan(target)):
            if positions[i] != 0 and (sells_leavers or target != 0):
                reasons[i] |= codes.LEFT_UNIVERSE
                new = True
            elif abs(target) > 0:
                reasons[i] |= codes.NOT_MEMBER
            target = 0.0
            book.goals[i] = np.nan
        standing[i] = np.nan
        locked = len(locks) > 0 and locks[t, i] * (target * equity - positions[i]) > 1e-14 * abs(positions[i])
        if locked or not tradable[i]:
            if target != 0 or positions[i] != 0:
                standing[i] = target
                reasons[i] |= (codes.LOCKED if tradable[i] else codes.BLOCKED) if new else 0
                frozen |= new and positions[i] != 0
            target = np.nan
        wanted[i] = target
        fills |= not np.isnan(target) and (target != 0 or positions[i] != 0)
    if frozen and (fresh or adjusting):
        # What an adjustment gives up is gone for good, since no later order is bound to replace it.
        withheld = book.withheld if fresh else np.zeros(len(wanted))
        # A future uses no cash, so it takes no room from other orders, and gives up none.
        sharing = targets.copy()
        for i in quotes.futures:
            sharing[i] = np.nan
        _make_room(t, sharing, wanted, locks, quotes.on_holiday[t], equity, book, withheld)
    trace(t, codes.ASKED, wanted, book.trail)
    return fills or fresh or kind == codes.TRADE


class Room(NamedTuple):
    """How much of the gross weight that was asked for is left beside the frozen holdings."""

    fixed: np.ndarray
    """Per name: the weight that is held and cannot be reduced."""
    left: np.ndarray
    """By side, long first: the weight still to be shared out."""
    flexible: np.ndarray
    """By side: the part of the orders that can give way."""
    kept: np.ndarray
    """By side: the share of that part that is filled."""
    overhang: np.ndarray
    """By side: what the names on holiday hold beyond their targets, together."""


@part
def measure_room(
    t: int,
    targets: np.ndarray,
    wanted: np.ndarray,
    standing: np.ndarray,
    positions: np.ndarray,
    equity: float,
    locks: np.ndarray,
    on_holiday: np.ndarray,
    spare: np.ndarray,
) -> Room:
    """Only the names with `targets` take part. `spare` comes as zeros, and gets what each could give up.

    The sales of a shut exchange will pay for its purchases, so only what it sells on balance takes room.
    """
    overhang = np.zeros(2)
    fixed = np.zeros(len(wanted))
    # Sums by side would each wait on memory if they were kept in arrays.
    left_long = left_short = flexible_long = flexible_short = 0.0
    for i in range(len(wanted)):
        blocked = not np.isnan(standing[i])
        target = standing[i] if blocked else wanted[i]
        if not abs(target) + abs(positions[i]) > 0 or np.isnan(targets[i]):
            continue
        held = positions[i] / equity
        if on_holiday[i]:
            overhang[int(held < 0)] += abs(held)
            overhang[int(target < 0)] -= abs(target)
            continue
        left_long += max(target, 0.0)
        left_short -= min(target, 0.0)
        free = target
        adds_while_locked = len(locks) > 0 and locks[t, i] != 0 and (target - held) * held > 0
        if blocked or adds_while_locked:
            fixed[i] = held
            free = np.sign(target) * max(abs(target) - max(np.sign(target) * held, 0.0), 0.0)
            left_long -= max(held, 0.0)
            left_short += min(held, 0.0)
        spare[i] = free
        flexible_long += max(free, 0.0)
        flexible_short -= min(free, 0.0)
    left = np.empty(2)
    left[0], left[1] = left_long, left_short
    flexible = np.empty(2)
    flexible[0], flexible[1] = flexible_long, flexible_short
    kept = np.ones(2)
    for side in range(2):
        left[side] -= max(overhang[side], 0.0)
    for side in range(2):
        share = max(left[side] + min(left[1 - side], 0.0), 0.0) / flexible[side]
        kept[side] = share if share < 1 - 1e-12 else 1.0
    return Room(fixed, left, flexible, kept, overhang)


@part
def _make_room(
    t: int,
    targets: np.ndarray,
    wanted: np.ndarray,
    locks: np.ndarray,
    on_holiday: np.ndarray,
    equity: float,
    book: Books,
    spare: np.ndarray,
) -> None:
    """Scale the orders down, so that with the frozen holdings they stay within the gross weight asked for.

    A frozen long takes its room from the longs, and a short from the shorts, which keeps the net weight too.
    `spare` comes as zeros, and gets the weight that each order gave up.
    """
    kept = measure_room(
        t, targets, wanted, book.standing, book.positions, equity, locks, on_holiday, spare
    ).kept
    cut_long = 1 - kept[0]
    cut_short = 1 - kept[1]
    standing = book.standing
    for i in range(len(wanted)):
        if spare[i] != 0:
            spare[i] *= cut_short if spare[i] < 0 else cut_long
            wanted[i] -= spare[i]
            standing[i] -= spare[i]
