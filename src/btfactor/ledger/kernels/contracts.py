"""The kernel's steps for futures: whole contracts within the limits, and rolls."""

import numpy as np

from btfactor.compiled import part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.boxes import Bounds
from btfactor.ledger.kernels.frictions import Frictions, lot_value, roll_cost
from btfactor.ledger.kernels.open_orders import DUST
from btfactor.ledger.kernels.risk import RiskLimits
from btfactor.ledger.kernels.state import Books


@part
def round_within_limits(
    t: int,
    unrounded: np.ndarray,
    wanted: np.ndarray,
    bounds: Bounds,
    risks: RiskLimits | None,
    frictions: Frictions,
    book: Books,
) -> None:
    """Round down the futures that were rounded up past a limit on position, gross weight or margin.

    For the last two, the one that was rounded up by the largest part of its lot goes first.
    """
    equity = book.totals[t, codes.EQUITY]
    while True:
        gross = allowed_gross = 0.0
        margin = allowed_margin = 0.0
        furthest = 0.0
        chosen = -1
        for i in range(len(wanted)):
            size = abs(book.positions[i] / equity if np.isnan(wanted[i]) else wanted[i])
            allowed = size if np.isnan(unrounded[i]) else abs(unrounded[i])
            gross += size
            allowed_gross += allowed
            if risks is not None and len(risks.margin_rates):
                rate = risks.margin_rates[t, i]
                margin += size * rate / risks.margin
                allowed_margin += allowed * rate / risks.margin
            lot = lot_value(t, i, frictions.lot_size, frictions.prices) / book.growth[i] / equity
            if frictions.is_future[i] and DUST < size - allowed < lot:
                excess = np.inf if size > bounds.position + DUST else (size - allowed) / lot
                chosen = i if excess > furthest else chosen
                furthest = max(excess, furthest)
        fits = gross <= max(bounds.gross, allowed_gross) + DUST and margin <= max(allowed_margin, 1.0) + DUST
        if chosen < 0 or (fits and furthest < np.inf):
            return
        held = book.positions[chosen] / equity
        lot = lot_value(t, chosen, frictions.lot_size, frictions.prices) / book.growth[chosen] / equity
        weight = (held if np.isnan(wanted[chosen]) else wanted[chosen]) - np.sign(unrounded[chosen]) * lot
        weight = weight if weight * np.sign(unrounded[chosen]) > DUST else 0.0
        wanted[chosen] = np.nan if abs(weight - held) < DUST else weight


@part
def pay_rolls(t: int, amounts: np.ndarray, equity: float, frictions: Frictions, book: Books) -> None:
    """Sell each old contract and buy the new, after the bar's fills of `amounts`, which may be empty.

    The positions are in the new contracts already. An order at the close of a roll is no fill of its own: it
    changes how many are bought, and what it has paid is given back.
    """
    rolls = frictions.rolls
    now = book.totals[t]
    for row in range(rolls.first[t], rolls.first[t + 1]):
        i = rolls.assets[row]
        order = amounts[i] if len(amounts) else 0.0
        before = book.positions[i] - order
        fills = book.rolls[row]
        fills.fill(0.0)
        if before == 0:
            continue
        netted = order if rolls.at_close[row] else 0.0
        fills[0, codes.ROLLED] = -before
        fills[1, codes.ROLLED] = book.positions[i] if rolls.at_close[row] else before
        traded = -abs(netted)
        for leg in range(2):
            fills[leg, codes.ROLL_EQUITY] = equity
            traded += abs(fills[leg, codes.ROLLED]) * rolls.prices[row, leg]
        now[codes.TURNOVER] += traded / equity
        for kind in range(len(frictions.charges)):
            charge = frictions.charges[kind]
            owed = -roll_cost(t, i, netted, 1.0, charge)[0]
            for leg in range(2):
                cost, _ = roll_cost(t, i, fills[leg, codes.ROLLED], rolls.prices[row, leg], charge)
                fills[leg, codes.ROLL_PAID + kind] = cost
                owed += cost
            now[codes.COMMISSION + kind] += owed
            now[codes.CASH] -= owed
            now[codes.EQUITY] -= owed
            book.memo[codes.COSTS] += owed
        if book.detail.size and netted != 0:
            for layer in range(codes.AMOUNT, len(book.detail)):
                book.detail[layer, t, i] = 0.0


@part
def rolls_back(
    t: int, d_equity: float, frictions: Frictions, book: Books, d_after: np.ndarray, d_before: np.ndarray
) -> None:
    """Add the gradient of what `pay_rolls` paid, along the positions after the bar's fills and before."""
    rolls = frictions.rolls
    if not len(rolls.first):
        return
    for row in range(rolls.first[t], rolls.first[t + 1]):
        i = rolls.assets[row]
        sold = book.rolls[row, 0, codes.ROLLED]
        bought = book.rolls[row, 1, codes.ROLLED]
        for charge in frictions.charges:
            _, netted = roll_cost(t, i, bought + sold, 1.0, charge)
            _, selling = roll_cost(t, i, sold, rolls.prices[row, 0], charge)
            _, buying = roll_cost(t, i, bought, rolls.prices[row, 1], charge)
            d_before[i] += d_equity * (selling - netted)
            d_bought = d_equity * (netted - buying)
            if rolls.at_close[row]:
                d_after[i] += d_bought
            else:
                d_before[i] += d_bought
