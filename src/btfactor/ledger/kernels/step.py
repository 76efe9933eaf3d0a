"""The one place where money moves. No fastmath: the same inputs must give the same bits."""

# numba prunes a branch only on a bare test for None, so those tests stay nested.
# ruff: noqa: SIM102

import numpy as np

from btfactor.compiled import hot, kernel, part
from btfactor.ledger.kernels import codes, contracts, fill, flows, open_orders, sizing
from btfactor.ledger.kernels.boxes import Bounds
from btfactor.ledger.kernels.frictions import Frictions, charge, mark_estimates, quoted_fees
from btfactor.ledger.kernels.gather import gather_orders, has_standing, meets_obstacle, trace
from btfactor.ledger.kernels.risk import RiskLimits
from btfactor.ledger.kernels.shaping import scale_request
from btfactor.ledger.kernels.state import Books, Quotes, Rates, Targets, TradeTerms
from btfactor.ledger.kernels.turnover import cap_turnover, only_turnover_binds


@hot
def _earn(t: int, quotes: Quotes, rates: Rates, fees: float, book: Books) -> None:
    """Book the returns, interest and fees since the last close, then settle what has left the market."""
    positions = book.positions
    returns = quotes.returns[t]
    funded = quotes.funded
    now = book.totals[t]
    profit = settled = borrowed = invested = 0.0
    for i in range(len(positions)):
        gain = 0.0 if np.isnan(returns[i]) else positions[i] * returns[i]
        profit += gain
        if funded[i]:
            borrowed -= min(positions[i], 0.0)
            positions[i] += gain
            invested += positions[i]
        else:
            settled += gain
    for i in quotes.futures:
        positions[i] *= 1 + quotes.notional_moves[t, i]
    for row in range(quotes.first_exit[t], quotes.first_exit[t + 1]):
        i = quotes.exit_assets[row]
        value = positions[i] + book.written_off[0, i]
        gain = value * quotes.exit_returns[row] - book.written_off[1, i]
        freed = positions[i] if funded[i] else 0.0
        profit += gain
        settled += freed + gain
        invested -= freed
        book.exits[0, row] = value
        book.exits[1, row] = gain
        book.written_off[0, i] = value if quotes.provisional[row] else 0.0
        book.written_off[1, i] = gain if quotes.provisional[row] else 0.0
        positions[i] = 0.0
        book.standing[i] = np.nan
        book.goals[i] = np.nan
    cash = book.totals[t - 1, codes.CASH]
    now[codes.UNITS] = book.totals[t - 1, codes.UNITS]
    now[codes.PROFIT] = profit
    now[codes.INTEREST] = cash * quotes.risk_free[t]
    now[codes.BORROW] = (borrowed * rates.borrow + fees) * quotes.years[t]
    now[codes.FINANCING] = max(-cash, 0.0) * rates.financing[t - 1] * quotes.years[t]
    now[codes.CASH] = cash + settled + now[codes.INTEREST] - now[codes.BORROW] - now[codes.FINANCING]
    now[codes.EQUITY] = now[codes.CASH] + invested
    book.memo[codes.COSTS] += now[codes.BORROW] + now[codes.FINANCING] + max(-now[codes.INTEREST], 0.0)


@part
def _earn_session(t: int, moves: np.ndarray, book: Books) -> None:
    """Book the move from the open to the close."""
    positions = book.positions
    profit = 0.0
    for i in range(len(positions)):
        gain = positions[i] * moves[i]
        positions[i] += gain
        book.goals[i] *= 1 + moves[i]
        profit += gain
    book.totals[t, codes.PROFIT] += profit
    book.totals[t, codes.EQUITY] += profit


@hot
def _trade(t: int, wanted: np.ndarray, funded: np.ndarray, rates: Rates, book: Books) -> None:
    """Fill the `wanted` weights at the flat commission, and leave the amounts traded in their place."""
    positions = book.positions
    now = book.totals[t]
    detail = book.detail
    equity = now[codes.EQUITY]
    keep_detail = detail.size > 0
    trail = book.trail
    row = t % max(len(trail), 1)
    traded = spent = paid = 0.0
    for i in range(len(positions)):
        before = positions[i]
        amount = wanted[i] * equity - before
        # NaN is no order. Dust is rounding, from asking for the weight that is already held.
        if abs(amount) > 1e-14 * abs(before):
            cost = max(amount, 0.0) * rates.buy - min(amount, 0.0) * rates.sell
            positions[i] = wanted[i] * equity
            traded += abs(amount)
            spent += amount if funded[i] else 0.0
            paid += cost
            if keep_detail:
                detail[codes.AMOUNT, t, i] = amount
                detail[codes.PAID, t, i] = cost
        else:
            amount = 0.0
        wanted[i] = amount
        if len(trail):
            trail[row, codes.BEFORE, i] = before
            trail[row, codes.TRADED, i] = amount
    now[codes.TURNOVER] = traded / equity
    now[codes.COMMISSION] = paid
    now[codes.TRADE_EQUITY] = equity
    now[codes.CASH] -= spent + paid
    now[codes.EQUITY] -= paid


@hot
def _record(t: int, book: Books) -> None:
    positions = book.positions
    long = 0.0
    short = 0.0
    for position in positions:
        long += max(position, 0.0)
        short += min(position, 0.0)
    book.totals[t, codes.LONG] = long
    book.totals[t, codes.SHORT] = short
    if book.detail.size:
        for i in range(len(positions)):
            book.detail[codes.POSITION, t, i] = positions[i]


@kernel
def advance(
    step: int,
    stop: int,
    rehearsed: int,
    quotes: Quotes,
    rates: Rates,
    bounds: Bounds | None,
    risks: RiskLimits | None,
    frictions: Frictions | None,
    orders: Targets,
    trades: TradeTerms | None,
    book: Books,
) -> int:
    """Take the steps from `step` up to `stop`, and return the bar of ruin or -1.

    Step 2t earns bar t, and step 2t + 1 fills and records it. A strategy decides between the two. Fills at
    the open fall inside step 2t instead. Unless it is -1, `rehearsed` is a decision to fill ahead of its
    time. numba compiles no branch that an argument of None rules out. Any limit needs `trades` too.
    """
    positions = book.positions
    wanted = np.empty(len(positions))
    pinned = np.empty(len(positions), np.bool_)
    memo = book.memo
    funded = quotes.funded
    at_open = len(quotes.session_returns) > 0 and rehearsed < 0
    sized_ahead = len(quotes.growth) > 0 and rehearsed < 0
    traced = len(book.trail) > 0
    capped = False
    if bounds is not None:
        capped = len(bounds.largest_fills) > 0
    for current in range(step, stop):
        t = current // 2
        opening = current % 2 == 0
        if opening:
            fees = 0.0
            if frictions is not None:
                fees = quoted_fees(t, positions, frictions)
            _earn(t, quotes, rates, fees, book)
            if trades is not None:
                if capped or memo[codes.LAST_KIND] != codes.REBALANCE:
                    open_orders.grow_goals(t, quotes, book)
        now = book.totals[t]
        equity = now[codes.EQUITY]
        row = rehearsed if rehearsed >= 0 or t < orders.delay else orders.rows[t - orders.delay]
        filling = opening == at_open and equity > 0
        kind = orders.kinds[row] if row >= 0 else codes.IDLE
        rebalancing = kind == codes.REBALANCE
        had_goals = capped or memo[codes.LAST_KIND] != codes.REBALANCE
        if filling and kind != codes.IDLE and kind != codes.HOLD:
            memo[codes.LAST_KIND] = kind
        if filling and rebalancing:
            memo[codes.LEAST_CASH] = 0.0
            memo[codes.MOST_NAMES] = np.inf
        known_equity = (
            sizing.known_equity(t, equity, positions, quotes, book) if sized_ahead and filling else 0.0
        )
        rewound = known_equity > 0 and (len(quotes.growth) > 1 or known_equity != equity)
        actual = (0.0, 0.0, 0.0)
        if rewound:
            actual = sizing.rewind(t, known_equity, quotes, book)
        sized_on = now[codes.EQUITY]
        # The row of the limits' estimates. For fills at the open, each row has those of the close before.
        known = t - 1 if rewound and not at_open else t
        money = 0.0
        if trades is not None:
            if filling and kind == codes.TRADE:
                open_orders.take_trades(t, row, t if at_open else t + 1, quotes, orders, trades, book)
            elif filling and had_goals:
                open_orders.follow_goals(sized_on, rebalancing, book)
            if filling and memo[codes.WAITING] != 0:
                money = flows.order_flow(t, kind, quotes, book)
        request = orders.targets[row] if row >= 0 else wanted
        is_scaled: np.bool_ = np.bool_(False)
        scaling = 0
        if bounds is not None:
            if risks is not None:
                if trades is not None:
                    if filling and rebalancing and len(risks.history) and not trades.only_these_limited:
                        is_scaled = np.bool_(meets_obstacle(t, request, quotes, book))
                    if is_scaled:
                        request = request.copy()
                        names = fill.names_in_play(request, bounds, book)
                        scaling = scale_request(t, known, names, request, quotes, bounds, risks, book)
        trades_now = filling and gather_orders(t, kind, request, quotes, book, wanted, pinned)
        asked = wanted
        share = np.nan  # of the trade that is made, if the turnover cap alone sets it
        if trades_now:
            exempt = orders.targets[max(row, 0), : len(positions) if kind == codes.ADJUST else 0]
            if trades is None:
                if not rebalancing:
                    fill.fund_orders(t, kind, wanted, exempt, funded, book)
            else:
                trading = memo[codes.LAST_KIND] == codes.TRADE
                limited = trading or not trades.only_these_limited
                if trading or (capped and not rebalancing):
                    open_orders.join_waiting(t, wanted, quotes, book)
                asked = wanted.copy()
                if bounds is not None:
                    is_simple = limited and rebalancing and risks is None and not len(quotes.locks)
                    if is_simple and only_turnover_binds(wanted, pinned, positions, sized_on, bounds):
                        share = cap_turnover(wanted, positions, sized_on, bounds.turnover)
                # A traced book has no lots and keeps no record, so only its limits need the names.
                names = fill.names_in_play(asked[:0] if traced and share <= 1 else asked, bounds, book)
                code = codes.TURNOVER_BOUND if share < 1 else 0
                if np.isnan(share):
                    code = fill.allow(
                        t,
                        known,
                        names,
                        kind,
                        exempt,
                        asked,
                        wanted,
                        pinned,
                        quotes,
                        bounds,
                        risks,
                        limited,
                        is_scaled,
                        book,
                    )
                if capped or memo[codes.LAST_KIND] != codes.REBALANCE:
                    all_wait = trading or (capped and now[codes.UNFUNDED] > 0)
                    open_orders.keep_open(t, names, asked, wanted, all_wait, book)
                if frictions is not None:
                    if limited and frictions.rounds:
                        unrounded = wanted.copy()
                        code |= fill.round_within_cash(t, names, wanted, funded, frictions, book)
                        if bounds is not None:
                            if len(quotes.futures):
                                contracts.round_within_limits(
                                    t, unrounded, wanted, bounds, risks, frictions, book
                                )
                book.book_codes[t] = code | scaling
                if kind != codes.IDLE and not traced:
                    fill.compare(t, names, orders.targets[row] if is_scaled else asked, asked, wanted, book)
                if rewound:
                    sizing.reprice(asked, sized_on / equity, book)
        if rewound:
            sizing.reprice(wanted[: len(wanted) if trades_now else 0], sized_on / equity, book)
            sizing.restore(t, actual, book)
        if trades_now:
            _trade(t, wanted, funded, rates, book)
            if traced:
                book.trail[t % len(book.trail), codes.SHARE, 0] = share
            if trades is not None:
                if memo[codes.LAST_KIND] == codes.TRADE:
                    open_orders.drop_overshot(wanted, book)
            if frictions is not None:
                charge(t, wanted, frictions.charges, now, book.detail)
                mark_estimates(t, wanted, positions, frictions.estimated, book.asset_codes[t])
            if trades is not None:
                flows.note_left_over(t, kind, money, asked, book)
            if rebalancing and now[codes.TURNOVER] > 0:
                memo[codes.COSTS] = 0.0
            memo[codes.COSTS] += equity - now[codes.EQUITY]
        if frictions is not None:
            if filling and rehearsed < 0 and len(quotes.futures):
                contracts.pay_rolls(t, wanted[: len(wanted) if trades_now else 0], equity, frictions, book)
        # Open orders may borrow only if a decision has asked to.
        if filling and (kind == codes.ADJUST or (rebalancing and has_standing(book.standing))):
            if rewound:
                actual = sizing.rewind(t, sized_on - (equity - now[codes.EQUITY]), quotes, book)
            if open_orders.borrows(t, orders.targets[row], funded, book):
                memo[codes.LEAST_CASH] = -np.inf
            if rewound:
                sizing.restore(t, actual, book)
        if opening and at_open:
            _earn_session(t, quotes.session_returns[t], book)
        if not opening and not traced:
            _record(t, book)
        if not opening and (rates.borrow != 0 or frictions is not None):
            trace(t, codes.CLOSING, positions, book.trail)
        if not now[codes.EQUITY] + (book.hedge_profit[0] if opening else 0.0) > 0:
            book.book_codes[t] |= codes.RUINED
            positions.fill(0.0)
            now[codes.CASH] = now[codes.EQUITY]
            _record(t, book)
            return t
    return -1
