"""The ledger's steps in reverse, which give the exact gradient of its equity along the target weights.

Each function here undoes one of `step.py` or `gather.py`, on the values in the book's trail. `d_x` is the
gradient of the caller's loss along x. The state is the positions and the equity; cash is what they leave.
"""

import numpy as np

from btfactor.compiled import hot, kernel, part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.adjoint_shaping import apply_limits_back, cap_turnover_back
from btfactor.ledger.kernels.boxes import Bounds
from btfactor.ledger.kernels.contracts import rolls_back
from btfactor.ledger.kernels.frictions import Frictions, add_marginal_rates
from btfactor.ledger.kernels.gather import is_plain_rebalance, measure_room
from btfactor.ledger.kernels.risk import RiskLimits
from btfactor.ledger.kernels.sizing import known_equity, unseen_profit
from btfactor.ledger.kernels.state import Books, Quotes, Rates, Targets, TradeTerms

_LANES = 128


@part
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """Each term has a fixed lane, so the sum vectorises, and later entrants change none of its bits."""
    lanes = np.zeros(min(len(left), _LANES))
    for start in range(0, len(left), _LANES):
        lefts = left[start : start + _LANES]
        rights = right[start : start + _LANES]
        for lane in range(len(lefts)):
            lanes[lane] += lefts[lane] * rights[lane]
    total = 0.0
    for subtotal in lanes:
        total += subtotal
    return total


@hot
def _exits_back(
    t: int,
    quotes: Quotes,
    d_equity: float,
    d_positions: np.ndarray,
    d_standing: np.ndarray,
    d_written_off: np.ndarray,
) -> None:
    for row in range(quotes.first_exit[t], quotes.first_exit[t + 1]):
        i = quotes.exit_assets[row]
        d_gain = d_equity + quotes.provisional[row] * d_written_off[1, i]
        d_value = d_gain * quotes.exit_returns[row] + quotes.provisional[row] * d_written_off[0, i]
        d_positions[i] = d_value
        d_written_off[0, i] = d_value
        d_written_off[1, i] = -d_gain
        d_standing[i] = 0.0


@hot
def _earn_back(
    t: int, quotes: Quotes, rates: Rates, book: Books, d_equity: float, d_positions: np.ndarray
) -> float:
    """Returns the gradient along the equity of the close before."""
    returns = quotes.returns[t]
    interest = quotes.risk_free[t]
    if book.totals[t - 1, codes.CASH] < 0:
        interest += rates.financing[t - 1] * quotes.years[t]
    for i in quotes.futures:
        d_positions[i] *= 1 + quotes.notional_moves[t, i]
    for i in range(len(returns)):
        move = 0.0 if np.isnan(returns[i]) else returns[i]
        funded = 1.0 if quotes.funded[i] else 0.0
        d_positions[i] = d_positions[i] * (1 + funded * move) + d_equity * (move - funded * interest)
    return d_equity * (1 + interest)


@part
def _trade_back(
    t: int,
    amounts: np.ndarray,
    equity: float,
    rates: Rates,
    frictions: Frictions | None,
    d_equity: float,
    d_positions: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    """A position is its weight times the equity, and the amount traded is that less what was held."""
    for i in range(len(amounts)):
        rate = rates.buy if amounts[i] > 0 else -rates.sell if amounts[i] < 0 else 0.0
        d_weights[i] = (d_positions[i] - d_equity * rate) * equity
        d_positions[i] = d_equity * rate
    if frictions is not None:
        marginal = np.zeros(len(amounts))
        add_marginal_rates(t, amounts, frictions.charges, marginal)
        for i in range(len(amounts)):
            d_weights[i] -= d_equity * marginal[i] * equity
            d_positions[i] += d_equity * marginal[i]


@part
def _make_room_back(
    t: int,
    targets: np.ndarray,
    quotes: Quotes,
    trail: np.ndarray,
    equity: float,
    d_targets: np.ndarray,
    d_held: np.ndarray,
) -> None:
    """`d_targets` comes as the gradient along the scaled orders."""
    count = len(targets)
    wanted = np.empty(count)
    standing = np.empty(count)
    for i in range(count):
        target = targets[i] * (quotes.member[t, i] | quotes.is_factor[i])
        blocked = np.isnan(trail[codes.ASKED, i])
        wanted[i] = np.nan if blocked else target
        standing[i] = target if blocked else np.nan
    for i in quotes.futures:
        wanted[i] = np.nan
        standing[i] = np.nan
    spare = np.zeros(count)
    positions = trail[codes.BEFORE]
    on_holiday = quotes.on_holiday[t]
    room = measure_room(t, targets, wanted, standing, positions, equity, quotes.locks, on_holiday, spare)
    d_kept_long = d_kept_short = 0.0
    for i in range(count):
        d_kept_long += d_targets[i] * max(spare[i], 0.0)
        d_kept_short += d_targets[i] * min(spare[i], 0.0)
    d_left = np.zeros(2)
    d_flexible = np.zeros(2)
    for side in range(2):
        if 0 < room.kept[side] < 1:
            slope = (d_kept_short if side else d_kept_long) / room.flexible[side]
            d_flexible[side] = -slope * room.kept[side]
            d_left[side] += slope
            d_left[1 - side] += slope if room.left[1 - side] < 0 else 0.0
    for i in range(count):
        target = standing[i] if np.isnan(wanted[i]) else wanted[i]
        if np.isnan(target):
            continue
        side = int(target < 0)
        sign = (1 - 2 * side) * (target != 0)  # np.sign would branch
        if on_holiday[i]:
            held_side = int(positions[i] < 0)
            d_targets[i] += d_left[side] * sign if room.overhang[side] > 0 else 0.0
            d_held[i] -= d_left[held_side] * np.sign(positions[i]) if room.overhang[held_side] > 0 else 0.0
            continue
        fixed = room.fixed[i]
        d_spare = (room.kept[side] - 1) * d_targets[i] + d_flexible[side] * sign if spare[i] != 0 else 0.0
        d_targets[i] += d_spare + d_left[side] * sign
        if fixed != 0:
            d_held[i] -= d_left[int(fixed < 0)] * np.sign(fixed) + (d_spare if sign * fixed > 0 else 0.0)


@part
def _fund_back(
    cut: float,
    trail: np.ndarray,
    equity: float,
    funded: np.ndarray,
    d_weights: np.ndarray,
    d_held: np.ndarray,
) -> None:
    """The purchases lost the share `cut`, and so spend just the cash that every other weight leaves."""
    asked = trail[codes.ASKED]
    spent = 0.0
    d_cash = 0.0
    for i in range(len(asked)):
        bought = asked[i] - trail[codes.BEFORE, i] / equity
        if bought > 0 and asked[i] != 0 and funded[i]:
            spent += bought
            d_cash += d_weights[i] * bought
    d_cash = d_cash / spent if spent > 0 else 0.0
    for i in range(len(asked)):
        if funded[i]:
            d_weights[i] -= d_cash
            if asked[i] >= trail[codes.BEFORE, i] / equity and (asked[i] != 0 or trail[codes.BEFORE, i] == 0):
                d_held[i] += cut * d_weights[i]
                d_weights[i] *= 1 - cut


@part
def _rewound(trail: np.ndarray, growth: np.ndarray, d_weights: np.ndarray) -> np.ndarray:
    """One bar's `trail` at the prices of the close before. `d_weights` gets the gradient there."""
    earlier = trail.copy()
    for i in range(len(growth)):
        earlier[codes.BEFORE, i] /= growth[i]
        earlier[codes.TRADED, i] /= growth[i]
        d_weights[i] *= growth[i]
    return earlier


@hot
def _any_frozen(trail: np.ndarray) -> bool:
    frozen = 0
    for i in range(trail.shape[1]):
        frozen += (trail[codes.BEFORE, i] != 0) & np.isnan(trail[codes.ASKED, i])
    return frozen > 0


@kernel
def backward(
    first: int,
    d_equities: np.ndarray,
    quotes: Quotes,
    rates: Rates,
    bounds: Bounds | None,
    risks: RiskLimits | None,
    frictions: Frictions | None,
    orders: Targets,
    trades: TradeTerms | None,
    book: Books,
    d_targets: np.ndarray,
) -> None:
    """Fill in `d_targets`, given the gradient along the equity at each close from bar `first`.

    Every decision must be a rebalance, and the account not ruined.
    """
    count = len(book.positions)
    d_equity = 0.0
    d_positions = np.zeros(count)
    d_orders = np.zeros(count)
    d_written_off = np.zeros((2, count))
    d_hindered = np.zeros(count)
    d_held = np.zeros(count)
    d_rolled = np.zeros(count)
    sized_ahead = len(quotes.growth) > 0
    for t in range(first + len(d_equities) - 1, first - 1, -1):
        d_equity += d_equities[t - first]
        for i in range(count if len(quotes.session_returns) else 0):
            d_positions[i] += (d_positions[i] + d_equity) * quotes.session_returns[t, i]
        row = orders.rows[t - orders.delay] if t >= orders.delay else -1
        if frictions is not None:
            rolls_back(t, d_equity, frictions, book, d_positions, d_rolled)
        is_plain = is_plain_rebalance(t, codes.REBALANCE if row >= 0 else codes.IDLE, quotes)
        equity = book.totals[t, codes.TRADE_EQUITY]
        d_known_equity = 0.0
        if equity > 0:
            trail = book.trail[t % len(book.trail)]
            grown = min(t, len(quotes.growth) - 1)
            equity = known_equity(t, equity, trail[codes.BEFORE], quotes, book) if sized_ahead else equity
            known = t - 1 if sized_ahead and not len(quotes.session_returns) else t
            asked = orders.targets[row] if is_plain else trail[codes.ASKED]
            # On a plain bar every order fills as it was decided, and none is left standing.
            d_weights = d_targets[row] if is_plain else d_hindered
            _trade_back(t, trail[codes.TRADED], equity, rates, frictions, d_equity, d_positions, d_weights)
            if sized_ahead:
                trail = _rewound(trail, quotes.growth[grown], d_weights)
            before = trail[codes.BEFORE]
            amounts = trail[codes.TRADED]
            d_trade = _dot(d_weights, amounts)
            d_scale = d_trade + _dot(d_weights, before)
            if bounds is not None:
                share = trail[codes.SHARE, 0]
                if np.isnan(share):
                    code = book.book_codes[t]
                    apply_limits_back(
                        t,
                        known,
                        row < 0,
                        code,
                        before,
                        asked,
                        equity,
                        quotes,
                        bounds,
                        risks,
                        d_weights,
                        d_held,
                    )
                elif share < 1:
                    cap_turnover_back(share, amounts, d_trade, bounds.turnover * equity, d_weights, d_held)
            if book.totals[t, codes.UNFUNDED] > 0:
                cut = book.totals[t, codes.UNFUNDED]
                _fund_back(cut, trail, equity, quotes.funded, d_weights, d_held)
            for i in range(0 if is_plain else count):
                has_order = not np.isnan(asked[i])
                d_held[i] += 0.0 if has_order else d_weights[i]
                d_orders[i] += d_weights[i] if has_order else 0.0
            if row >= 0 and not is_plain and _any_frozen(trail):
                _make_room_back(t, orders.targets[row], quotes, trail, equity, d_orders, d_held)
            if bounds is not None or not is_plain:
                d_scale -= _dot(d_held, before)
                scale = 1 / equity
                for i in range(count if sized_ahead else 0):
                    d_held[i] /= quotes.growth[grown, i]
                for i in range(count):
                    d_positions[i] += d_held[i] * scale
                    d_held[i] = 0.0
            d_sized_on = d_scale / (equity * equity)
            if sized_ahead and not quotes.knows_opens:
                d_known_equity = d_sized_on
            else:
                d_equity += d_sized_on
                for i in range(count if sized_ahead else 0):
                    d_positions[i] -= d_sized_on * unseen_profit(t, i, quotes)
        for i in quotes.futures:
            d_positions[i] += d_rolled[i]
            d_rolled[i] = 0.0
        # An order is the decision that is due, or else the one left standing. Outside the universe it is 0.
        for i in range(0 if is_plain else count):
            d_orders[i] *= quotes.member[t, i] | quotes.is_factor[i]
        for i in range(count if row >= 0 and not is_plain else 0):
            d_targets[row, i] = d_orders[i]
            d_orders[i] = 0.0
        if t > first:
            _exits_back(t, quotes, d_equity, d_positions, d_orders, d_written_off)
            d_before = _earn_back(t, quotes, rates, book, d_equity, d_positions)
            closing = book.trail[(t - 1) % len(book.trail), codes.CLOSING]
            d_fee = d_equity * quotes.years[t]
            for i in range(count if rates.borrow != 0 else 0):
                d_positions[i] += d_fee * rates.borrow if (closing[i] < 0) & quotes.funded[i] else 0.0
            if frictions is not None:
                for i in range(count if len(frictions.borrow_fees) else 0):
                    d_positions[i] += d_fee * frictions.borrow_fees[t - 1, i] if closing[i] < 0 else 0.0
            d_equity = d_before + d_known_equity
