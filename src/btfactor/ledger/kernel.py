"""The one place where money moves. No fastmath: the same inputs must give the same bits."""

# numba prunes a branch only on a bare test for None, so those tests stay nested.
# ruff: noqa: SIM102

from typing import NamedTuple

import numpy as np

from btfactor.compiled import kernel, part
from btfactor.ledger import codes
from btfactor.ledger.frictions import Frictions, charge, quoted_fees, round_orders
from btfactor.ledger.risk import RiskLimits
from btfactor.ledger.shaping import Bounds, shape


class Quotes(NamedTuple):
    """The market's arrays. The kernel reads row t on bar t and never a later one."""

    returns: np.ndarray
    """With fills at the open, only the move up to it."""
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
    """The target weight of each blocked or capped order; NaN for none."""
    goals: np.ndarray
    """The position that each capped order is working toward; NaN for none."""
    totals: np.ndarray
    """Bars x `codes.TOTALS`. The current bar's row is the running account."""
    asset_codes: np.ndarray
    book_codes: np.ndarray
    exit_values: np.ndarray
    """Per exit: the position before its exit return."""
    detail: np.ndarray
    """`codes.DETAIL` x bars x assets; empty when it is not wanted."""


@part
def _earn(t: int, quotes: Quotes, rates: Rates, fees: float, book: Book) -> None:
    """Book the returns, interest and fees since the last close, then close what has left the market."""
    positions = book.positions
    returns = quotes.returns[t]
    unfunded = quotes.self_financing
    now = book.totals[t]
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
    now[codes.BORROW] = borrowed * rates.borrow + fees
    now[codes.FINANCING] = max(-cash, 0.0) * rates.financing
    now[codes.CASH] = cash + settled + now[codes.INTEREST] - now[codes.BORROW] - now[codes.FINANCING]
    now[codes.EQUITY] = now[codes.CASH] + funded


@part
def _earn_session(t: int, moves: np.ndarray, book: Book) -> None:
    """Book the move from the open to the close."""
    positions, profit = book.positions, 0.0
    for i in range(len(positions)):
        gain = positions[i] * moves[i]
        positions[i] += gain
        book.goals[i] *= 1 + moves[i]
        profit += gain
    book.totals[t, codes.PROFIT] += profit
    book.totals[t, codes.EQUITY] += profit


@part
def _follow_goals(t: int, quotes: Quotes, equity: float, partial: bool, book: Book) -> None:
    """Keep each capped order at the same number of shares. At a fixed weight it would trade on all drift."""
    goals, standing, returns = book.goals, book.standing, quotes.returns[t]
    for i in range(len(goals)):
        if not (partial and abs(standing[i]) > 0):
            goals[i] = np.nan
        elif not np.isnan(goals[i]):
            goals[i] *= 1.0 if np.isnan(returns[i]) or quotes.self_financing[i] else 1 + returns[i]
            standing[i] = goals[i] / equity


@part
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


@part
def _trade(t: int, wanted: np.ndarray, unfunded: np.ndarray, rates: Rates, book: Book) -> None:
    """Fill the `wanted` weights at the flat commission, and leave the amounts traded in their place."""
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
                detail[codes.AMOUNT, t, i], detail[codes.PAID_COMMISSION, t, i] = amount, cost
        else:
            amount = 0.0
        wanted[i] = amount
    now[codes.TURNOVER], now[codes.TRADING], now[codes.TRADE_EQUITY] = traded / equity, paid, equity
    now[codes.CASH] -= spent + paid
    now[codes.EQUITY] -= paid


@part
def _record(t: int, book: Book) -> None:
    positions, long, short = book.positions, 0.0, 0.0
    for position in positions:
        long += max(position, 0.0)
        short += min(position, 0.0)
    book.totals[t, codes.LONG], book.totals[t, codes.SHORT] = long, short
    if book.detail.size:
        for i in range(len(positions)):
            book.detail[codes.POSITION, t, i] = positions[i]


@kernel
def advance(
    step: int,
    stop: int,
    quotes: Quotes,
    rates: Rates,
    bounds: Bounds | None,
    risks: RiskLimits | None,
    frictions: Frictions | None,
    orders: Orders,
    book: Book,
) -> int:
    """Take the steps from `step` up to `stop`, and return the bar of ruin or -1.

    Step 2t earns bar t, and step 2t + 1 fills and records it. A strategy decides between the two. Fills at
    the open fall inside step 2t instead. numba compiles no branch that an argument of None rules out.
    """
    positions = book.positions
    wanted, pinned = np.empty(len(positions)), np.empty(len(positions), np.bool_)
    at_open = False
    if frictions is not None:
        at_open = len(frictions.session_returns) > 0
    for current in range(step, stop):
        t, opening = current // 2, current % 2 == 0
        if opening:
            fees = 0.0
            if frictions is not None:
                fees = quoted_fees(t, positions, frictions)
            _earn(t, quotes, rates, fees, book)
        equity = book.totals[t, codes.EQUITY]
        filling, partial = opening == at_open and equity > 0, orders.due[t] < 0 or orders.hold[orders.due[t]]
        if bounds is not None:
            if filling and len(bounds.largest_fills):
                _follow_goals(t, quotes, equity, partial, book)
        if filling and _gather_orders(t, quotes, orders, book, wanted, pinned):
            reasons = book.asset_codes[t]
            if bounds is not None:
                book.book_codes[t] = shape(
                    t,
                    wanted,
                    pinned,
                    positions,
                    equity,
                    bounds,
                    risks,
                    partial,
                    book.standing,
                    book.goals,
                    reasons,
                )
            if frictions is not None:
                book.book_codes[t] |= round_orders(t, wanted, positions, equity, frictions)
            _trade(t, wanted, quotes.self_financing, rates, book)
            if frictions is not None:
                charge(
                    t, wanted, positions, rates.buy, rates.sell, frictions, book.totals, book.detail, reasons
                )
        if frictions is not None:
            if opening and at_open:
                _earn_session(t, frictions.session_returns[t], book)
        if not opening:
            _record(t, book)
        if not book.totals[t, codes.EQUITY] > 0:
            book.book_codes[t] |= codes.RUINED
            positions.fill(0.0)
            book.totals[t, codes.CASH] = book.totals[t, codes.EQUITY]
            _record(t, book)
            return t
    return -1
