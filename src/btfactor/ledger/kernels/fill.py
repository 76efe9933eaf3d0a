"""From the orders that can fill on a bar to the weights that do: cash, limits, slots and lots."""

# numba prunes a branch only on a bare test for None, so those tests stay nested.
# ruff: noqa: SIM102

import numpy as np

from btfactor.compiled import part
from btfactor.ledger.kernels import codes, open_orders
from btfactor.ledger.kernels.boxes import Bounds
from btfactor.ledger.kernels.frictions import Frictions, round_orders
from btfactor.ledger.kernels.gather import trace
from btfactor.ledger.kernels.risk import RiskLimits
from btfactor.ledger.kernels.shaping import apply_limits
from btfactor.ledger.kernels.state import Books, Quotes


@part
def names_in_play(wanted: np.ndarray, bounds: Bounds | None, book: Books) -> np.ndarray:
    """The assets that are held or have an order. No limit opens another, but one on active positions."""
    everyone = False
    if bounds is not None:
        everyone = len(bounds.benchmark) > 0
    names = np.empty(len(wanted), np.uint32)
    count = 0
    # Without branches, since the processor cannot guess which assets these are.
    for i in range(len(wanted)):
        is_open = ~(np.isnan(book.standing[i]) & np.isnan(book.goals[i])) | (book.withheld[i] != 0)
        names[count] = i
        count += everyone | is_open | (book.positions[i] != 0) | (abs(wanted[i]) > 0)
    return names[:count]


@part
def allow(
    t: int,
    known: int,
    names: np.ndarray,
    kind: int,
    exempt: np.ndarray,
    asked: np.ndarray,
    wanted: np.ndarray,
    pinned: np.ndarray,
    quotes: Quotes,
    bounds: Bounds | None,
    risks: RiskLimits | None,
    limited: bool,
    is_scaled: bool,
    book: Books,
) -> int:
    """Leave in `wanted` what cash, limits and slots allow of the orders `asked`, and return the reason code.

    Each round finds them anew: first with closing orders that may be cut, if they broke a limit, and then
    without each purchase that has no slot.
    """
    may_yield = kind != codes.REBALANCE and book.memo[codes.LAST_KIND] != codes.ADJUST
    yielding: np.bool_ = np.bool_(False)
    remaining = asked.copy()
    code = 0
    while True:
        for i in range(len(wanted)):
            wanted[i] = remaining[i]
        fund_orders(t, kind, wanted, exempt, quotes.funded, book)
        if bounds is not None:
            if limited:
                code = apply_limits(
                    t,
                    known,
                    names,
                    wanted,
                    pinned,
                    quotes.locks,
                    bounds,
                    risks,
                    kind,
                    yielding,
                    is_scaled,
                    book,
                )
        # A capped sale frees less cash. With `risks`, the limits have seen to that.
        if risks is None:
            if code & codes.PARTICIPATION_BOUND:
                cut = book.totals[t, codes.UNFUNDED]
                fund_orders(t, kind, wanted, exempt, quotes.funded, book)
                book.totals[t, codes.UNFUNDED] += cut
        if code & codes.WORSENED and may_yield and not yielding:
            yielding = np.bool_(True)
            continue
        last = open_orders.last_without_slot(wanted, quotes.is_factor, book)
        if last < 0 or np.isnan(remaining[last]):
            return code | (codes.YIELDED if yielding else 0)
        remaining[last] = np.nan


@part
def fund_orders(
    t: int, kind: int, wanted: np.ndarray, exempt: np.ndarray, funded: np.ndarray, book: Books
) -> None:
    """Hold the purchases to the cash that there is. A rebalance is sized on this fill, and needs no check."""
    if kind != codes.REBALANCE:
        least_cash = book.memo[codes.LEAST_CASH] / book.totals[t, codes.EQUITY]
        book.totals[t, codes.UNFUNDED] = open_orders.fund(t, wanted, exempt, least_cash, funded, book)
        trace(t, codes.ASKED, wanted, book.trail)


@part
def round_within_cash(
    t: int, names: np.ndarray, wanted: np.ndarray, funded: np.ndarray, frictions: Frictions, book: Books
) -> int:
    """`round_orders`, where a sale that is too small to fill pays for no purchase."""
    equity = book.totals[t, codes.EQUITY]
    least_cash = min(open_orders.cash_after(t, wanted, funded, book), 0.0)
    code = round_orders(t, names, wanted, equity, frictions, book)
    if code:
        open_orders.fund(t, wanted, wanted[:0], least_cash, funded, book)
        round_orders(t, names, wanted, equity, frictions, book)
    return code


@part
def compare(
    t: int, names: np.ndarray, requested: np.ndarray, asked: np.ndarray, wanted: np.ndarray, book: Books
) -> None:
    """Record how far the weights `wanted` in the end lie from those `requested`, for the orders `asked`."""
    equity = book.totals[t, codes.EQUITY]
    gross = 0.0
    deviation = 0.0
    for i in names:
        held = book.positions[i] / equity
        request = held if np.isnan(asked[i]) else requested[i] if asked[i] != 0 else 0.0
        gross += abs(request)
        deviation += abs(request - (held if np.isnan(wanted[i]) else wanted[i]))
    book.totals[t, codes.ASKED_GROSS] = gross
    book.totals[t, codes.DEVIATION] = deviation
