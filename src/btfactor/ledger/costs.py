"""Costs: the settings that users write, and one class for each kind.

A kind's class turns its settings into the coefficients that the ledger charges. The columns of the results
and the steps of the bridge follow from `KINDS`.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from btfactor.errors import InputError
from btfactor.ledger.kernels.state import ZERO, Charge
from btfactor.ledger.varying import Varying, VaryingSize, is_number, multiplied
from btfactor.validation import Size, settings_under

if TYPE_CHECKING:  # it loads numba, which the pages that name costs do without
    from btfactor.ledger.inputs import FillInputs


@settings_under("costs")
@dataclass(frozen=True, kw_only=True)
class Costs:
    """What trading and holding cost. Nothing is charged unless it is set. A basis point is 0.01%.

    In place of a number, give a field, a series or a formula, or rules by date or asset:
    `{"2008-09-19": 10, "2023-08-28": 5}` or `{"*": 5, "SH688*": 8}`. Beside stocks, a future pays only
    `per_contract`, `half_spread_points`, its own value of a field, or a rule on its name.
    """

    trade_bps: VaryingSize = 0.0
    """Commission on the value of every purchase and sale."""
    buy_bps: VaryingSize | None = None
    """In place of `trade_bps`, on purchases."""
    sell_bps: VaryingSize | None = None
    """In place of `trade_bps`, on sales, short sales included."""
    per_share: VaryingSize = 0.0
    """Commission per share, on top of the rate: in the account's currency or, if by asset, in its own."""
    per_contract: VaryingSize = 0.0
    """Commission on each futures contract, in currency as `per_share` is."""
    minimum_commission: VaryingSize = 0.0
    """Per fill, in currency as `per_share` is."""
    sales_tax_bps: VaryingSize = 0.0
    """On the value of every sale, short sales included."""
    purchase_tax_bps: VaryingSize = 0.0
    """On the value of every purchase, those that close a short included."""
    half_spread_bps: VaryingSize = 0.0
    """On the value of every purchase and sale."""
    half_spread_points: VaryingSize = 0.0
    """On each futures contract that is bought or sold, in the units of its price."""
    quoted_spreads: bool = False
    """Pay the `half_spread` field, a fraction of the price, but no less than `half_spread_bps`."""
    impact: VaryingSize = 0.0
    """A fill moves the price by this, usually about 1, times volatility * sqrt(amount / traded value)."""
    borrow_bps_per_year: VaryingSize = 0.0
    """On the value of short positions at the previous close. Self-financing assets pay none."""
    quoted_borrow: bool = False
    """Pay the `borrow_bps_per_year` field, but no less than the setting of that name."""
    financing_bps_per_year: VaryingSize = 0.0
    """On negative cash, on top of the risk-free rate."""
    forward_bps: Size = 0.0
    """On the currency forwards of `hedge`: on each change, and once a month on the whole, which is rolled."""

    @property
    def commission_bps(self) -> tuple[Varying, Varying]:
        """The rates on purchases and on sales."""
        buy, sell = (self.trade_bps if own is None else own for own in (self.buy_bps, self.sell_bps))
        return buy, sell

    def times(self, multiple: float) -> Costs:
        """With each trading cost multiplied. `quoted_spreads` and holding costs stay."""
        given = {name: getattr(self, name) for kind in TRADING for name in kind.settings}
        given["forward_bps"] = self.forward_bps
        sizes = {name: value for name, value in given.items() if value and name != "quoted_spreads"}
        changes: dict[str, Any] = {name: multiplied(value, multiple) for name, value in sizes.items()}
        return dataclasses.replace(self, **changes)

    @property
    def configured(self) -> bool:
        return any(dataclasses.astuple(self))


class Cost:
    """One kind of cost. `settings` are its fields of `Costs`."""

    settings: tuple[str, ...]

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def column(self) -> str:
        """In a result's bars."""
        return f"cost_{self.name}"

    def is_set(self, costs: Costs) -> bool:
        return any(getattr(costs, name) for name in self.settings)

    def charge(self, costs: Costs, inputs: FillInputs) -> Charge:
        """Decimal rates: of the amount traded or, for a holding cost, per year of the amount held."""
        raise NotImplementedError


class Commission(Cost):
    settings = ("trade_bps", "buy_bps", "sell_bps", "per_share", "per_contract", "minimum_commission")
    column = "cost_trading"

    def charge(self, costs: Costs, inputs: FillInputs) -> Charge:
        sides = (
            name if getattr(costs, name) is not None else "trade_bps" for name in ("buy_bps", "sell_bps")
        )
        buy, sell = (inputs.cost(costs, name) / 1e4 for name in sides)
        minimum = inputs.cost(costs, "minimum_commission")
        prepaid = all(map(is_number, costs.commission_bps)) and buy.size == sell.size == 1
        per_share = inputs.cost(costs, "per_share")
        per_contract = inputs.per_contract(inputs.cost(costs, "per_contract") + per_share)
        flat = Charge(buy, sell, minimum=minimum, prepaid=prepaid, per_contract=per_contract)
        if not (costs.per_share and inputs.is_for_shares(per_share)):
            return flat
        prices = inputs.prices()
        is_share = (prices > 0) & inputs.estimates.market.funded
        shares = inputs.shared("shares", lambda: 1 / np.where(is_share, prices, np.inf))
        return flat._replace(rates=shares, scale=per_share)


class Spread(Cost):
    settings = ("half_spread_bps", "half_spread_points", "quoted_spreads")

    def charge(self, costs: Costs, inputs: FillInputs) -> Charge:
        least = inputs.cost(costs, "half_spread_bps") / 1e4
        points = inputs.cost(costs, "half_spread_points")
        if costs.half_spread_points and is_number(costs.half_spread_points):
            points = points * inputs.estimates.market.point_values()
        points = inputs.per_contract(points)
        if not costs.quoted_spreads:
            return Charge(least, least, per_contract=points)
        quoted = inputs.use(inputs.estimates.half_spreads, "costs.quoted_spreads")
        if not costs.half_spread_bps:
            return Charge(rates=quoted, per_contract=points)
        key = "spreads", repr(costs.half_spread_bps)
        return Charge(rates=inputs.shared(key, lambda: np.maximum(quoted, least)), per_contract=points)


class Tax(Cost):
    settings = ("sales_tax_bps", "purchase_tax_bps")

    def charge(self, costs: Costs, inputs: FillInputs) -> Charge:
        return Charge(inputs.cost(costs, "purchase_tax_bps") / 1e4, inputs.cost(costs, "sales_tax_bps") / 1e4)


class Impact(Cost):
    settings = ("impact",)

    def charge(self, costs: Costs, inputs: FillInputs) -> Charge:
        if not costs.impact:
            return Charge()
        rates = inputs.use(inputs.estimates.impacts, "costs.impact")
        scale = inputs.cost(costs, "impact")
        inputs.require_volumes(np.any(scale, axis=0), "costs.impact")
        return Charge(rates=rates, scale=scale, grows=True)


class Borrow(Cost):
    settings = ("borrow_bps_per_year", "quoted_borrow")

    def charge(self, costs: Costs, inputs: FillInputs) -> Charge:
        given = costs.borrow_bps_per_year
        fees = inputs.fee(given, "costs.borrow_bps_per_year")
        if is_number(given) and not costs.quoted_borrow:
            return Charge(sell=fees / 1e4)
        quoted = inputs.fee("borrow_bps_per_year", "costs.quoted_borrow") if costs.quoted_borrow else ZERO
        market = inputs.estimates.market
        funded = np.broadcast_to(market.funded / 1e4, market.returns.shape)
        key = "fees", repr(given), costs.quoted_borrow
        return Charge(rates=inputs.shared(key, lambda: np.maximum(fees, quoted) * funded))


class Financing(Cost):
    settings = ("financing_bps_per_year",)

    def charge(self, costs: Costs, inputs: FillInputs) -> Charge:
        rates = inputs.fee(costs.financing_bps_per_year, "costs.financing_bps_per_year")
        if rates.shape[1] > 1:
            raise InputError(
                f"costs.financing_bps_per_year is {costs.financing_bps_per_year!r}, which differs by asset, "
                "but it is paid on the account's cash. Give a number, a series or rules by date."
            )
        return Charge(buy=rates / 1e4)


COMMISSION = Commission()
BORROW = Borrow()
FINANCING = Financing()
SPREAD = Spread()
KINDS = (SPREAD, COMMISSION, Tax(), Impact(), BORROW, FINANCING)
"""In the order of the bridge."""
HOLDING = (BORROW, FINANCING)
TRADING = (COMMISSION, *(kind for kind in KINDS if kind not in (COMMISSION, *HOLDING)))
"""In the order of the kernel's columns."""
