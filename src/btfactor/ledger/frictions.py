"""The kernel's steps for lots, and for the costs that are more than a flat commission."""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import part
from btfactor.ledger import codes

# In lots. Stored returns have as few as seven digits, so a count of lots is never exact.
LOT_ROUNDING = 1e-6
_DUST = 1e-3


class Frictions(NamedTuple):
    """Numbers, 0 where unused, and bars x assets arrays as known at each bar's fill, empty where unused."""

    lot_size: float
    minimum_trade: float
    per_share: float
    minimum_commission: float
    tax: float
    half_spread: float
    impact: float
    prices: np.ndarray
    """NaN for a self-financing asset, which has no shares."""
    half_spreads: np.ndarray
    impacts: np.ndarray
    """An amount moves the price by `impact` times this times its square root."""
    borrow_fees: np.ndarray
    """Per bar, as known at each close."""
    estimated: np.ndarray
    """The reason codes of a fill whose inputs are missing."""
    session_returns: np.ndarray
    """From open to close, if fills are at the open."""


@part
def quoted_fees(t: int, positions: np.ndarray, frictions: Frictions) -> float:
    """The fee for holding short `positions` from the last close to that of bar t."""
    fees, total = frictions.borrow_fees, 0.0
    for i in range(len(positions) if len(fees) else 0):
        total -= min(positions[i], 0.0) * fees[t - 1, i]
    return total


@part
def round_orders(
    t: int, wanted: np.ndarray, positions: np.ndarray, equity: float, frictions: Frictions
) -> int:
    """Round `wanted` weights to whole lots traded, set those too small to NaN, and return the reason code.

    Each position is rounded toward zero, so that lots break no limit on size and borrow no cash.
    """
    code, prices = 0, frictions.prices
    for i in range(len(wanted) if frictions.lot_size or frictions.minimum_trade else 0):
        target = wanted[i] * equity
        if not abs(target) > 0:
            continue
        lot, side = frictions.lot_size * prices[t, i] if frictions.lot_size else np.nan, np.sign(target)
        if lot > 0:
            target = positions[i] + side * lot * np.floor(side * (target - positions[i]) / lot + LOT_ROUNDING)
            target = target if side * target > _DUST * lot else 0.0
            wanted[i] = np.nan if target == positions[i] else target / equity
        if target != 0 and 1e-14 * abs(target) < abs(target - positions[i]) < frictions.minimum_trade:
            wanted[i], code = np.nan, codes.MINIMUM_TRADE_BOUND
    return code


@part
def charge(
    t: int,
    amounts: np.ndarray,
    positions: np.ndarray,
    buy_rate: float,
    sell_rate: float,
    frictions: Frictions,
    totals: np.ndarray,
    detail: np.ndarray,
    reasons: np.ndarray,
) -> None:
    """Pay what the fills of bar t cost beyond their flat commission."""
    prices, half_spreads, impacts = frictions.prices, frictions.half_spreads, frictions.impacts
    estimated, commissions, spreads, taxes, moved = frictions.estimated, 0.0, 0.0, 0.0, 0.0
    for i in range(len(amounts)):
        size, selling = abs(amounts[i]), amounts[i] < 0
        if size == 0:
            continue
        commission = flat = size * (sell_rate if selling else buy_rate)
        if frictions.per_share and prices[t, i] > 0:
            commission += frictions.per_share * size / prices[t, i]
        commission = max(commission, frictions.minimum_commission)
        spread = size * max(half_spreads[t, i] if len(half_spreads) else 0.0, frictions.half_spread)
        tax = size * frictions.tax if selling else 0.0
        impact = size * (frictions.impact * impacts[t, i]) * np.sqrt(size) if len(impacts) else 0.0
        commissions += commission - flat
        spreads, taxes, moved = spreads + spread, taxes + tax, moved + impact
        if len(estimated):
            reasons[i] |= estimated[t, i] if positions[i] < 0 else estimated[t, i] & codes.ESTIMATED_COST
        if detail.size:
            detail[codes.PAID_COMMISSION, t, i], detail[codes.PAID_SPREAD, t, i] = commission, spread
            detail[codes.PAID_TAX, t, i], detail[codes.PAID_IMPACT, t, i] = tax, impact
    now = totals[t]
    now[codes.TRADING] += commissions
    now[codes.SPREAD], now[codes.TAX], now[codes.IMPACT] = spreads, taxes, moved
    now[codes.CASH] -= commissions + spreads + taxes + moved
    now[codes.EQUITY] -= commissions + spreads + taxes + moved
