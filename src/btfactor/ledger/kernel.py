"""The one place where money moves. No fastmath: the same inputs must give the same bits."""

from typing import NamedTuple

import numba
import numpy as np

from btfactor.ledger import codes
from btfactor.ledger.shaping import Bounds, shape


class Quotes(NamedTuple):
    """The market's arrays. The kernel reads row t on bar t and never a later one."""

    returns: np.ndarray
    tradable: np.ndarray
    member: np.ndarray
    is_factor: np.ndarray
    self_financing: np.ndarray
    risk_free: np.ndarray
    first_exit: np.ndarray
    """The exits of bar t are `first_exit[t]:first_exit[t + 1]`."""
    exit_assets: np.ndarray
    exit_returns: np.ndarray


class Rates(NamedTuple):
    """`Costs` as decimals per trade or per bar."""

    buy: float
    sell: float
    borrow: float
    financing: float


class Orders(NamedTuple):
    """Decisions x assets target weights. `due[t]` is the row to fill on bar t, or -1."""

    due: np.ndarray
    targets: np.ndarray
    hold: np.ndarray
    """Per decision: no new targets, so only names that left the universe are sold."""


class Book(NamedTuple):
    """The state carried from bar to bar, and the record left behind."""

    positions: np.ndarray
    standing: np.ndarray
    """The target weight of each blocked order; NaN for none."""
    totals: np.ndarray
    """Bars x `codes.TOTALS`. The current bar's row is the running account."""
    asset_codes: np.ndarray
    book_codes: np.ndarray
    exit_values: np.ndarray
    """Per exit: the position before its exit return."""
    detail: np.ndarray
    """Positions, trades and trade costs, each bars x assets; empty when they are not wanted."""


@numba.njit(cache=True)
def _earn(t: int, quotes: Quotes, rates: Rates, book: Book) -> None:
    """Book the returns, interest and fees since the last close, then close what has left the market."""
    positions, returns, unfunded, now = (
        book.positions,
        quotes.returns[t],
        quotes.self_financing,
        book.totals[t],
    )
    profit = settled = borrowed = funded = 0.0
    for i in range(len(positions)):
        gain = 0.0 if np.isnan(returns[i]) else positions[i] * returns[i]
        profit += gain
        if unfunded[i]:
            settled += gain
        else:
            borrowed -= min(positions[i], 0.0)
            positions[i] += gain
            funded += positions[i]
    for row in range(quotes.first_exit[t], quotes.first_exit[t + 1]):
        i = quotes.exit_assets[row]
        gain = positions[i] * quotes.exit_returns[row]
        freed = 0.0 if unfunded[i] else positions[i]
        profit += gain
        settled += freed + gain
        funded -= freed
        book.exit_values[row], positions[i], book.standing[i] = positions[i], 0.0, np.nan
    cash = book.totals[t - 1, codes.CASH]
    now[codes.PROFIT] = profit
    now[codes.INTEREST] = cash * quotes.risk_free[t]
    now[codes.BORROW] = borrowed * rates.borrow
    now[codes.FINANCING] = max(-cash, 0.0) * rates.financing
    now[codes.CASH] = cash + settled + now[codes.INTEREST] - now[codes.BORROW] - now[codes.FINANCING]
    now[codes.EQUITY] = now[codes.CASH] + funded


@numba.njit(cache=True)
def _gather_orders(
    t: int, quotes: Quotes, orders: Orders, book: Book, wanted: np.ndarray, pinned: np.ndarray
) -> bool:
    """Set `wanted` to the weight of each name that can fill now, else NaN. Return whether any can."""
    row, tradable, member, is_factor = orders.due[t], quotes.tradable[t], quotes.member[t], quotes.is_factor
    positions, standing, reasons = book.positions, book.standing, book.asset_codes[t]
    fresh = row >= 0 and not orders.hold[row]
    targets = orders.targets[row] if fresh else standing
    fills = False
    for i in range(len(positions)):
        target, new = targets[i], fresh
        pinned[i] = not (member[i] or is_factor[i])
        if pinned[i] and (row >= 0 or not np.isnan(target)):
            if positions[i] != 0 and (row >= 0 or target != 0):
                reasons[i] |= codes.LEFT_UNIVERSE
                new = True
            elif abs(target) > 0:
                reasons[i] |= codes.NOT_MEMBER
            target = 0.0
        standing[i] = np.nan
        if not tradable[i]:
            if target != 0 or positions[i] != 0:
                standing[i] = target
                reasons[i] |= codes.BLOCKED if new else 0
            target = np.nan
        wanted[i] = target
        fills |= not np.isnan(target) and (fresh or target != 0 or positions[i] != 0)
    return fills or fresh


@numba.njit(cache=True)
def _apply_limits(
    wanted: np.ndarray,
    pinned: np.ndarray,
    positions: np.ndarray,
    equity: float,
    bounds: Bounds,
    partial: bool,
) -> int:
    held = np.empty(len(wanted))
    for i in range(len(wanted)):
        held[i] = positions[i] / equity
        if np.isnan(wanted[i]):
            wanted[i], pinned[i] = held[i], True
    code = shape(wanted, held, pinned, bounds, partial)
    for i in range(len(wanted)):
        if wanted[i] == held[i]:
            wanted[i] = np.nan
    return code


@numba.njit(cache=True)
def _trade(t: int, wanted: np.ndarray, unfunded: np.ndarray, rates: Rates, book: Book) -> None:
    positions, now, detail = book.positions, book.totals[t], book.detail
    equity, keep_detail = now[codes.EQUITY], detail.size > 0
    traded = spent = paid = 0.0
    for i in range(len(positions)):
        amount = wanted[i] * equity - positions[i]
        # NaN is no order. Dust is rounding, from asking for the weight that is already held.
        if abs(amount) > 1e-14 * abs(positions[i]):
            cost = max(amount, 0.0) * rates.buy - min(amount, 0.0) * rates.sell
            positions[i] = wanted[i] * equity
            traded += abs(amount)
            spent += 0.0 if unfunded[i] else amount
            paid += cost
            if keep_detail:
                detail[1, t, i], detail[2, t, i] = amount, cost
    now[codes.TURNOVER], now[codes.TRADING] = traded / equity, paid
    now[codes.CASH] -= spent + paid
    now[codes.EQUITY] -= paid


@numba.njit(cache=True)
def _record(t: int, book: Book) -> None:
    positions, long, short = book.positions, 0.0, 0.0
    for position in positions:
        long += max(position, 0.0)
        short += min(position, 0.0)
    book.totals[t, codes.LONG], book.totals[t, codes.SHORT] = long, short
    if book.detail.size:
        for i in range(len(positions)):
            book.detail[0, t, i] = positions[i]


@numba.njit(cache=True)
def advance(
    step: int,
    stop: int,
    quotes: Quotes,
    rates: Rates,
    bounds: Bounds,
    limited: bool,
    orders: Orders,
    book: Book,
) -> int:
    """Take the steps from `step` up to `stop`, and return the bar of ruin or -1.

    Step 2t earns bar t, and step 2t + 1 fills and records it. A strategy decides between the two.
    """
    wanted, pinned = np.empty(len(book.positions)), np.empty(len(book.positions), np.bool_)
    for current in range(step, stop):
        t = current // 2
        if current % 2 == 0:
            _earn(t, quotes, rates, book)
        else:
            if _gather_orders(t, quotes, orders, book, wanted, pinned):
                if limited:
                    partial = orders.due[t] < 0 or orders.hold[orders.due[t]]
                    equity = book.totals[t, codes.EQUITY]
                    book.book_codes[t] = _apply_limits(
                        wanted, pinned, book.positions, equity, bounds, partial
                    )
                _trade(t, wanted, quotes.self_financing, rates, book)
            _record(t, book)
        if not book.totals[t, codes.EQUITY] > 0:
            book.book_codes[t] |= codes.RUINED
            book.positions.fill(0.0)
            book.totals[t, codes.CASH] = book.totals[t, codes.EQUITY]
            _record(t, book)
            return t
    return -1
