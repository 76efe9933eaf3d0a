"""The kernel's steps for lots, and for the costs that are more than a flat commission."""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import Charge

# In lots. Stored returns have as few as seven digits, so a count of lots is never exact.
LOT_ROUNDING = 1e-6
_DUST = 1e-3


class Frictions(NamedTuple):
    """Numbers, 0 where unused, and bars x assets arrays as known at each bar's fill, empty where unused."""

    charges: tuple[Charge, ...]
    """The commission first."""
    lot_size: float
    minimum_trade: float
    prices: np.ndarray
    """NaN for a self-financing asset, which has no shares."""
    borrow_fees: np.ndarray
    """Per year, as known at each close."""
    estimated: np.ndarray
    """The reason codes of a fill whose inputs are missing."""


@part
def quoted_fees(t: int, positions: np.ndarray, frictions: Frictions) -> float:
    """The yearly fee for the short `positions` that are carried into bar t."""
    fees = frictions.borrow_fees
    total = 0.0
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
    code = 0
    prices = frictions.prices
    for i in range(len(wanted) if frictions.lot_size or frictions.minimum_trade else 0):
        target = wanted[i] * equity
        if not abs(target) > 0:
            continue
        lot = frictions.lot_size * prices[t, i] if frictions.lot_size else np.nan
        side = np.sign(target)
        if lot > 0:
            target = positions[i] + side * lot * np.floor(side * (target - positions[i]) / lot + LOT_ROUNDING)
            target = target if side * target > _DUST * lot else 0.0
            wanted[i] = np.nan if target == positions[i] else target / equity
        if target != 0 and 1e-14 * abs(target) < abs(target - positions[i]) < frictions.minimum_trade:
            wanted[i] = np.nan
            code = codes.MINIMUM_TRADE_BOUND
    return code


@part
def charge(
    t: int, amounts: np.ndarray, charges: tuple[Charge, ...], now: np.ndarray, detail: np.ndarray
) -> None:
    """Pay what the fills of bar t cost beyond the flat commission, which they have paid already."""
    total = 0.0
    for kind in range(len(charges)):
        buy, sell, rates, scale, grows, minimum = charges[kind]
        if not (minimum or len(rates) or (kind > 0 and (buy or sell))):
            continue
        owed = 0.0
        for i in range(len(amounts)):
            size = abs(amounts[i])
            if size == 0:
                continue
            flat = size * (sell if amounts[i] < 0 else buy)
            own = size * (scale * rates[t, i]) if len(rates) else 0.0
            cost = max(flat + (own * np.sqrt(size) if grows else own), minimum)
            owed += cost if kind > 0 else cost - flat
            if detail.size:
                detail[codes.PAID + kind, t, i] = cost
        now[codes.COMMISSION + kind] += owed
        total += owed
    now[codes.CASH] -= total
    now[codes.EQUITY] -= total


@part
def add_marginal_rates(t: int, amounts: np.ndarray, charges: tuple[Charge, ...], slopes: np.ndarray) -> None:
    """Add the slope of what `charge` pays along each of the `amounts`. At the minimum, a cost has none."""
    for kind in range(len(charges)):
        buy, sell, rates, scale, grows, minimum = charges[kind]
        for i in range(len(amounts) if minimum or len(rates) or buy or sell else 0):
            size = abs(amounts[i])
            flat = sell if amounts[i] < 0 else buy
            own = scale * rates[t, i] * (np.sqrt(size) if grows else 1.0) if len(rates) else 0.0
            slope = flat + (1.5 * own if grows else own) if size * (flat + own) >= minimum else 0.0
            slopes[i] += np.sign(amounts[i]) * (slope if kind > 0 else slope - flat)


@part
def mark_estimates(
    t: int, amounts: np.ndarray, positions: np.ndarray, estimated: np.ndarray, reasons: np.ndarray
) -> None:
    """Note each fill whose costs rest on a stand-in. A borrow fee matters only to a short."""
    for i in range(len(amounts) if len(estimated) else 0):
        if amounts[i] != 0:
            reasons[i] |= estimated[t, i] if positions[i] < 0 else estimated[t, i] & codes.ESTIMATED_COST
