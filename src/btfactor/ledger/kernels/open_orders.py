"""Orders from their due bar until they are done: their size in shares, their cash, and their slots.

An order that is blocked or capped is `standing`, and is tried on every bar. One that only waits with it, for
its cash or its slot, has just a goal. It is tried when a standing order fills, and lapses with the last one.
"""

import numpy as np

from btfactor.compiled import hot, part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import Books, Quotes, Targets, TradeTerms

# As a share of equity: less than this is rounding, and no money.
DUST = 1e-9


@hot
def _growth(t: int, i: int, quotes: Quotes) -> float:
    """Of a position that is left alone, up to the fills of bar t."""
    move = quotes.returns[t, i] if quotes.funded[i] else quotes.notional_moves[t, i]
    return 1.0 if np.isnan(move) else 1 + move


@part
def take_trades(
    t: int, row: int, sessions_end: int, quotes: Quotes, orders: Targets, trades: TradeTerms, book: Books
) -> None:
    """Put a rule's trades in place of all open orders.

    A holding is resized to the number of shares that its target came to at the decision, so that a delay does
    not trade back the drift. The sessions of the bars before `sessions_end` have been earned.
    """
    decided = int(trades.terms[row, codes.DECIDED])
    equity = book.totals[t, codes.EQUITY]
    # Money that has been paid in since scales the trades, as it does the holdings.
    paid_in = book.totals[t, codes.UNITS] / book.totals[decided, codes.UNITS]
    equity_then = book.totals[decided, codes.EQUITY] * paid_in
    for i in range(len(book.positions)):
        target = orders.targets[row, i]
        if abs(target) > 0 and book.positions[i] != 0:
            target *= equity_then / equity / book.growth[i]
            for bar in range(decided + 1, t + 1):
                target *= _growth(bar, i, quotes)
                if len(quotes.session_returns) and bar < sessions_end:
                    target *= 1 + quotes.session_returns[bar, i]
        # An earlier order, still on its way at the decision, may have filled otherwise than was expected.
        if orders.delay > 1 and target != 0:
            origin = trades.origins[row, i]
            reversed_ = (orders.targets[row, i] - origin) * (target * equity - book.positions[i]) < 0
            target = np.nan if reversed_ or (origin == 0) != (book.positions[i] == 0) else target
        book.standing[i] = target
        book.goals[i] = target * equity
        book.withheld[i] = 0.0
        book.queue[i] = trades.queues[row, i]
    book.memo[codes.LEAST_CASH] = trades.terms[row, codes.PLANNED_CASH] * equity_then
    book.memo[codes.MOST_NAMES] = trades.terms[row, codes.SLOTS]


@part
def grow_goals(t: int, quotes: Quotes, book: Books) -> None:
    for i in range(len(book.goals)):
        book.goals[i] *= _growth(t, i, quotes)


@part
def follow_goals(equity: float, rebalancing: bool, book: Books) -> None:
    """Keep each standing order that has a goal at the same number of shares. A rebalance drops them all."""
    for i in range(len(book.goals)):
        if rebalancing:
            book.goals[i] = np.nan
        elif not (np.isnan(book.goals[i]) or np.isnan(book.standing[i])):
            book.standing[i] = book.goals[i] / equity


@part
def join_waiting(t: int, wanted: np.ndarray, quotes: Quotes, book: Books) -> None:
    """Add the orders that waited for a standing one, where they can fill."""
    equity = book.totals[t, codes.EQUITY]
    for i in range(len(wanted)):
        goal = book.goals[i]
        if np.isnan(goal) or not (np.isnan(wanted[i]) and np.isnan(book.standing[i])):
            continue
        locked = len(quotes.locks) > 0 and quotes.locks[t, i] * (goal - book.positions[i]) > 0
        if quotes.tradable[t, i] and (quotes.member[t, i] or quotes.is_factor[i]) and not locked:
            wanted[i] = goal / equity


@part
def cash_after(t: int, weights: np.ndarray, funded: np.ndarray, book: Books) -> float:
    """Over equity and before costs, once `weights` are filled. NaN is no order."""
    equity = book.totals[t, codes.EQUITY]
    cash = book.totals[t, codes.CASH] / equity
    for i in range(len(weights)):
        if funded[i] and not np.isnan(weights[i]):
            cash -= weights[i] - book.positions[i] / equity
    return cash


@part
def fund(
    t: int, wanted: np.ndarray, exempt: np.ndarray, least_cash: float, funded: np.ndarray, book: Books
) -> float:
    """Shrink the purchases alike until they leave `least_cash`, over equity. Returns the share that is cut.

    Names with a number in `exempt`, if that is not empty, are bought in full, and so is a short that closes.
    """
    shortfall = least_cash - cash_after(t, wanted, funded, book)
    if not shortfall > DUST:
        return 0.0
    equity = book.totals[t, codes.EQUITY]
    purchases = np.zeros(len(wanted))
    total = 0.0
    for i in range(len(wanted)):
        if abs(wanted[i]) > 0 and funded[i] and (len(exempt) == 0 or np.isnan(exempt[i])):
            purchases[i] = max(wanted[i] - book.positions[i] / equity, 0.0)
            total += purchases[i]
    cut = shortfall / total if shortfall < total - DUST else 1.0
    for i in range(len(wanted)):
        if purchases[i] > 0:
            wanted[i] = book.positions[i] / equity + (1 - cut) * purchases[i]
    return cut if total > 0 else 0.0


@part
def last_without_slot(wanted: np.ndarray, is_factor: np.ndarray, book: Books) -> int:
    """The last new name in the queue, if filling `wanted` would hold too many. Otherwise -1."""
    names = 0
    last = -1
    for i in range(len(wanted) if book.memo[codes.MOST_NAMES] < np.inf else 0):
        size = book.positions[i] if np.isnan(wanted[i]) else wanted[i]
        if size != 0 and not is_factor[i]:
            names += 1
            if book.positions[i] == 0 and book.queue[i] > (book.queue[last] if last >= 0 else 0):
                last = i
    return last if names > book.memo[codes.MOST_NAMES] else -1


@part
def keep_open(
    t: int, names: np.ndarray, asked: np.ndarray, wanted: np.ndarray, all_wait: bool, book: Books
) -> None:
    """Set the goals of the orders in `asked`, of which `wanted` is being filled.

    A capped order stays open. With `all_wait` so does every unfinished one, while any order is standing.
    """
    equity = book.totals[t, codes.EQUITY]
    stands = False
    for i in names:
        stands |= not np.isnan(book.standing[i])
    for i in names:
        if not stands:
            book.goals[i] = np.nan
        elif not np.isnan(asked[i]):
            filled = book.positions[i] / equity if np.isnan(wanted[i]) else wanted[i]
            left = (asked[i] - filled) * np.sign(asked[i] - book.positions[i] / equity)
            book.goals[i] = (asked[i] if all_wait and left > DUST else book.standing[i]) * equity


@part
def drop_overshot(amounts: np.ndarray, book: Books) -> None:
    """Close each order that a limit or a lot took past its goal, or its rest would be the opposite trade."""
    for i in range(len(amounts)):
        if amounts[i] * (book.goals[i] - book.positions[i]) < 0:
            book.goals[i] = np.nan
            book.standing[i] = np.nan


@part
def borrows(t: int, targets: np.ndarray, funded: np.ndarray, book: Books) -> bool:
    """After a fill of `targets`: whether their standing orders would leave a debt beyond the costs paid."""
    equity = book.totals[t, codes.EQUITY]
    cash = book.totals[t, codes.CASH] + book.memo[codes.COSTS]
    for i in range(len(targets)):
        if funded[i] and not (np.isnan(targets[i]) or np.isnan(book.standing[i])):
            cash -= book.standing[i] * equity - book.positions[i]
    return cash < -DUST * equity
