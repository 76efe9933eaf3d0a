"""The kernel's steps for lots, and for the costs that are more than a flat commission."""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import hot, part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import Books, Charge

# In lots. Stored returns have as few as seven digits, so a count of lots is never exact.
LOT_ROUNDING = 1e-6
_DUST = 1e-3


class Rolls(NamedTuple):
    """Those of bar t are `first[t]:first[t + 1]`. All are empty in a market without futures."""

    first: np.ndarray
    assets: np.ndarray
    prices: np.ndarray
    """Rolls x 2: of the old and the new contract, over that of the one held from the bar's close."""
    at_close: np.ndarray


class Frictions(NamedTuple):
    """Grids, 0 where unused, and bars x assets arrays, empty where unused, as known at each bar's fill."""

    charges: tuple[Charge, ...]
    """The commission first."""
    rounds: bool
    """Whether either of the next two is set."""
    lot_size: np.ndarray
    minimum_trade: np.ndarray
    prices: np.ndarray
    """Of a share or a contract; NaN for an asset that is counted in neither."""
    is_future: np.ndarray
    rolls: Rolls
    borrow_fees: np.ndarray
    """Per year, as known at each close."""
    estimated: np.ndarray
    """The reason codes of a fill whose inputs are missing."""


@hot
def _at(grid: np.ndarray, t: int, i: int) -> float:
    return grid[min(t, grid.shape[0] - 1), min(i, grid.shape[1] - 1)]


@hot
def _is_set(grid: np.ndarray) -> bool:
    return grid.size > 1 or grid[0, 0] != 0


@part
def quoted_fees(t: int, positions: np.ndarray, frictions: Frictions) -> float:
    """The yearly fee for the short `positions` that are carried into bar t."""
    fees = frictions.borrow_fees
    total = 0.0
    for i in range(len(positions) if len(fees) else 0):
        total -= min(positions[i], 0.0) * fees[t - 1, i]
    return total


@hot
def lot_value(t: int, i: int, lot_size: np.ndarray, prices: np.ndarray) -> float:
    """0 or NaN for an asset that is not traded in lots."""
    return _at(lot_size, t, i) * prices[t, i] if len(prices) else np.nan


@part
def round_orders(
    t: int, names: np.ndarray, wanted: np.ndarray, equity: float, frictions: Frictions, book: Books
) -> int:
    """Round `wanted` weights to whole lots traded, set those too small to NaN, and return the reason code.

    Shares are rounded toward zero, so that lots break no limit on size and borrow no cash. Futures use none,
    and one contract may be most of a position, so they go to the nearest.
    """
    code = 0
    # Within the loop, numba would count references to all the arrays of `frictions` for each name.
    lot_size = frictions.lot_size
    prices = frictions.prices
    minimum_trade = frictions.minimum_trade
    positions = book.positions
    growth = book.growth
    for order in range(len(names)):
        i = names[order]
        target = wanted[i] * equity
        if not abs(target) > 0:
            continue
        lot = lot_value(t, i, lot_size, prices) / growth[i]
        side = np.sign(target)
        if lot > 0:
            slack = 0.5 if frictions.is_future[i] else LOT_ROUNDING
            target = positions[i] + side * lot * np.floor(side * (target - positions[i]) / lot + slack)
            target = target if side * target > _DUST * lot else 0.0
            wanted[i] = np.nan if target == positions[i] else target / equity
        least = _at(minimum_trade, t, i)
        if target != 0 and 1e-14 * abs(target) < abs(target - positions[i]) < least:
            wanted[i] = np.nan
            code = codes.MINIMUM_TRADE_BOUND
    return code


@hot
def _cost(size: float, flat: float, own: float, grows: bool, fixed: float, minimum: float) -> float:
    """Of a fill of `size`, at the rates `flat` and `own`, with the `fixed` amount for its contracts."""
    return max(size * flat + (size * own * np.sqrt(size) if grows else size * own) + fixed, minimum)


@hot
def _marginal(size: float, flat: float, own: float, grows: bool, minimum: float) -> float:
    """The gradient of `_cost` along `size`. At the minimum, a cost has none."""
    own *= np.sqrt(size) if grows else 1.0
    return flat + (1.5 * own if grows else own) if size * (flat + own) >= minimum else 0.0


@part
def roll_cost(t: int, i: int, amount: float, price: float, charge: Charge) -> tuple[float, float]:
    """One cost of a fill that is worth `amount` x `price`, and its gradient along `amount`.

    `amount` counts the contracts at the value of the one that is held from the close.
    """
    if amount == 0:
        return 0.0, 0.0
    buy, sell, rates, scale, grows, minimum, _, per_contract = charge
    size = abs(amount) * price
    flat = _at(sell, t, i) if amount < 0 else _at(buy, t, i)
    own = _at(scale, t, i) * rates[t, i] if len(rates) else 0.0
    cost = _cost(size, flat, own, grows, abs(amount) * _at(per_contract, t, i), _at(minimum, t, i))
    marginal = _marginal(size, flat + _at(per_contract, t, i) / price, own, grows, _at(minimum, t, i))
    return cost, np.sign(amount) * price * marginal


@part
def _has_more_to_pay(charge: Charge) -> bool:
    """Than what the fill itself pays."""
    is_flat = not (_is_set(charge.minimum) or len(charge.rates) or _is_set(charge.per_contract))
    return not is_flat or (not charge.prepaid and (_is_set(charge.buy) or _is_set(charge.sell)))


@part
def charge(
    t: int, amounts: np.ndarray, charges: tuple[Charge, ...], now: np.ndarray, detail: np.ndarray
) -> None:
    """Pay what the fills of bar t cost beyond the flat commission, which they have paid already."""
    traded = np.empty(len(amounts), np.uint32)
    count = 0
    for i in range(len(amounts)):
        traded[count] = i
        count += amounts[i] != 0
    total = 0.0
    for kind in range(len(charges)):
        if not _has_more_to_pay(charges[kind]):
            continue
        # Handing on a whole `Charge` for each fill would count references to all its arrays, 20 times slower.
        buy, sell, rates, scale, grows, minimum, prepaid, per_contract = charges[kind]
        owed = 0.0
        for fill in range(count):
            i = traded[fill]
            size = abs(amounts[i])
            flat = _at(sell, t, i) if amounts[i] < 0 else _at(buy, t, i)
            own = _at(scale, t, i) * rates[t, i] if len(rates) else 0.0
            cost = _cost(size, flat, own, grows, size * _at(per_contract, t, i), _at(minimum, t, i))
            owed += cost - size * flat if prepaid else cost
            if detail.size:
                detail[codes.PAID + kind, t, i] = cost
        now[codes.COMMISSION + kind] += owed
        total += owed
    now[codes.CASH] -= total
    now[codes.EQUITY] -= total


@part
def add_marginal_rates(t: int, amounts: np.ndarray, charges: tuple[Charge, ...], grad: np.ndarray) -> None:
    """Add the gradient of what `charge` pays along each of the `amounts`."""
    for kind in range(len(charges)):
        buy, sell, rates, scale, grows, minimum, prepaid, per_contract = charges[kind]
        for i in range(len(amounts) if _has_more_to_pay(charges[kind]) else 0):
            flat = _at(sell, t, i) if amounts[i] < 0 else _at(buy, t, i)
            own = _at(scale, t, i) * rates[t, i] if len(rates) else 0.0
            rate = _marginal(abs(amounts[i]), flat + _at(per_contract, t, i), own, grows, _at(minimum, t, i))
            grad[i] += np.sign(amounts[i]) * (rate - flat if prepaid else rate)


@part
def mark_estimates(
    t: int, amounts: np.ndarray, positions: np.ndarray, estimated: np.ndarray, reasons: np.ndarray
) -> None:
    """Note each fill whose costs rest on a stand-in. A borrow fee matters only to a short."""
    for i in range(len(amounts) if len(estimated) else 0):
        if estimated[t, i] and amounts[i] != 0:
            reasons[i] |= estimated[t, i] if positions[i] < 0 else estimated[t, i] & codes.ESTIMATED_COST
