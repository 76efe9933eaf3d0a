"""Costs and limits as point-in-time numbers. Only what is set is worked out."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.benchmark import benchmark_weights
from btfactor.data.market import Market
from btfactor.data.panels import as_names, positive, row_blocks
from btfactor.data.prices import traded_values
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.costs import BORROW, FINANCING, TRADING, Costs
from btfactor.ledger.decisions import Fill
from btfactor.ledger.estimates import Estimates
from btfactor.ledger.futures import margin_rates, require_futures, require_margins, rolls_of
from btfactor.ledger.grids import daily_moves, meant_by
from btfactor.ledger.inputs import FillInputs
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.boxes import Bounds
from btfactor.ledger.kernels.frictions import LOT_ROUNDING, Frictions
from btfactor.ledger.kernels.risk import RiskLimits
from btfactor.ledger.kernels.solver.exposures import Exposures
from btfactor.ledger.kernels.state import UNUSED, Rates
from btfactor.ledger.limits import ExposureLimit, Limits, as_range
from btfactor.ledger.varying import Varying

MOST_GROUPS = 200
# The first two rows of the exposures: the weight of the assets that use cash, and that of all.
FUNDED_ROW, NET_ROW = range(2)


class LinearLimit(NamedTuple):
    """One limit that is linear in the weights. It has a row for each of its `ranges`."""

    key: str
    """Under `limits`."""
    rows: np.ndarray | int
    """Per asset: its row among these."""
    loadings: np.ndarray | float
    """Per asset. A factor's change with the bar, and are not given here."""
    ranges: dict[str, tuple[float, float]]
    """By group, or by "" for a limit with one row."""
    bit: int


def _or_infinite(value: float | None) -> float:
    return math.inf if value is None else float(value)


def _group_ranges(market: Market, limit: ExposureLimit) -> tuple[np.ndarray, dict[str, tuple[float, float]]]:
    """Each asset's group under one grouping, and each group's range. The unlabelled form a last group."""
    key, name, bounds, _ = limit
    place = f"limits.{key}"
    groupings = () if market.groups is None else market.groups.columns
    if market.groups is None or name not in groupings:
        raise InputError(f"{place}: the data's `groups` have no such column. {did_you_mean(name, groupings)}")
    numbers, found = pd.factorize(market.groups[name])
    names = list(as_names(found))
    if len(names) > MOST_GROUPS:
        raise InputError(f"{place} has {len(names):,} groups. Use a grouping with {MOST_GROUPS} at most.")
    groups = [*names, None] if (numbers[~market.is_factor] < 0).any() else names
    own = dict.fromkeys(groups, bounds)
    if isinstance(bounds, Mapping):
        own = dict(zip(as_names(list(bounds)), bounds.values(), strict=True))
    for label in own:
        if label not in groups and not market.truncated:
            raise InputError(f"{place}: no asset is in '{label}'. {did_you_mean(label, names)}")
    ranges = {"" if label is None else label: as_range(own.get(label)) for label in groups}
    return numbers % len(groups), ranges


class CostRates(NamedTuple):
    """Decimals by asset, or bars x assets. Minimum commissions are no rate, and are left out."""

    buy: np.ndarray
    sell: np.ndarray
    impact: np.ndarray
    """A fill of x in currency pays this times x ** 1.5."""
    borrow: np.ndarray
    """Per year, on a short position."""
    financing: float | np.ndarray
    """Per year, on negative cash. It does not differ by asset."""


class Coefficients:
    """What a run's costs and limits come to on every bar. Row t holds nothing from after the close of bar t.

    The kernel takes `rates` and `locks`, and `bounds`, `risks` and `frictions`, which are None if unused.
    `minimum_commission`, `lot_size` and `minimum_trade` are grids, which `inputs.whole` spreads out.
    """

    def __init__(self, estimates: Estimates, costs: Costs, limits: Limits, fill: Fill) -> None:
        self._estimates = estimates
        self._market = estimates.market
        for name in "per_contract", "half_spread_points":
            if getattr(costs, name):
                require_futures(self._market, f"costs.{name}")
        if limits.margin:
            require_margins(self._market)
        self.limits = limits
        self._year = self._market.clock.bars_per_year
        self.inputs = inputs = FillInputs(estimates, fill)
        self._charges = tuple(kind.charge(costs, inputs) for kind in TRADING)
        self._borrow = BORROW.charge(costs, inputs)
        commission = self._charges[0]
        buy, sell = (commission.buy.item(), commission.sell.item()) if commission.prepaid else (0.0, 0.0)
        financing = inputs.whole(FINANCING.charge(costs, inputs).buy)[:, 0].copy()
        self.rates = Rates(buy, sell, self._borrow.sell.item(), financing)
        self.forward_rate = costs.forward_bps / 1e4
        self.minimum_commission = commission.minimum
        self.lot_size = inputs.term(limits.lot_size, "limits.lot_size")
        self._has_lots_of_shares = bool(limits.lot_size) and inputs.is_for_shares(self.lot_size)
        self.is_whole = self._market.is_future & bool(limits.whole_contracts)
        if limits.whole_contracts:
            self.is_whole &= self._market.instruments["has_multiplier"].to_numpy()
            self.lot_size = np.where(self.is_whole & (self.lot_size == 0), 1.0, self.lot_size)
        self.minimum_trade = inputs.term(limits.minimum_trade, "limits.minimum_trade")
        self.locks = inputs.shared(("locks", repr(limits.daily_move)), lambda: self._locks(limits.daily_move))
        self.bounds = (
            None if replace(limits.unrounded(), daily_move=None) == Limits() else self._bounds(limits)
        )
        self.risks = self._risks(limits)
        self.rolls = rolls_of(self._market)
        self.frictions = self._frictions(costs, limits)

    @cached_property
    def examples(self) -> dict[str, object]:
        """A value for each of the kernel's arguments that may be None, from which numba takes its type."""
        fill: Fill = "open" if self.inputs.at_open else "close"
        full = Coefficients(self._estimates, Costs(), Limits(net=0, minimum_trade=1), fill)
        return {"bounds": full.bounds, "risks": full.risks, "frictions": full.frictions}

    def prices(self) -> np.ndarray:
        """Bars x assets: of a share or a contract, as far as either is counted. Empty if neither is."""
        if self._has_lots_of_shares or self.inputs.counts_shares:
            return self.inputs.prices()
        return self.inputs.contract_values() if self._market.is_future.any() else UNUSED

    def in_whole_contracts(self, positions: np.ndarray, bar: int) -> np.ndarray:
        """In place. Only trades are rounded later, so an opening fraction would be held for good."""
        for column in np.flatnonzero(self.is_whole & (positions != 0)):
            value = self.inputs.contract_values()[bar, column]
            positions[column] = np.round(positions[column] / value) * value
        return positions

    def cost_rates(self, bars: int | slice | np.ndarray) -> CostRates:
        """The sum of the costs that the ledger charges on `bars`."""
        buy, sell, impact, borrow = np.zeros((4, *self._market.returns[bars].shape))

        def rows(grid: np.ndarray) -> np.ndarray:
            return grid[bars] if len(grid) > 1 else grid[0]

        for charge in self._charges:
            own = rows(charge.scale) * charge.rates[bars] if len(charge.rates) else 0.0
            either = rows(charge.per_contract) + (0.0 if charge.grows else own)
            buy += rows(charge.buy) + either
            sell += rows(charge.sell) + either
            impact += own if charge.grows else 0.0
        borrow += self._borrow.rates[bars] if len(self._borrow.rates) else self.rates.borrow
        return CostRates(buy, sell, impact, borrow * self._market.funded, self.rates.financing[bars])

    def fill_costs(self, bar: int, column: int, amount: float, price: float) -> np.ndarray:
        """By kind, what the kernel's `roll_cost` charges for one fill that is worth `amount` x `price`."""

        def at(grid: np.ndarray) -> float:
            return grid.item(min(bar, len(grid) - 1), min(column, grid.shape[1] - 1)) if grid.size else 0.0

        size = abs(amount) * price
        costs = np.zeros(len(self._charges))
        for kind, charge in enumerate(self._charges if amount else ()):
            rate = at(charge.sell if amount < 0 else charge.buy)
            rate += at(charge.scale) * at(charge.rates) * (math.sqrt(size) if charge.grows else 1.0)
            costs[kind] = max(size * rate + abs(amount) * at(charge.per_contract), at(charge.minimum))
        return costs

    def _locks(self, daily_move: Varying | None) -> np.ndarray:
        seen = self._estimates.locked_bars
        if daily_move is None:
            return seen
        is_daily = self._market.frequency == "daily"
        if not (is_daily or self.inputs.at_open):
            raise InputError(
                f"limits.daily_move limits one day's move, and the bars are {self._market.frequency}. Remove "
                "it, or rebalance on daily bars."
            )
        moves = self.inputs.local_returns()
        locks = seen.copy() if len(seen) else np.zeros(moves.shape, np.int8)
        limit = (
            daily_move if isinstance(daily_move, int | float) else daily_moves(self._estimates, daily_move)
        )
        # A move of exactly the limit must not slip through on the rounding of its return.
        at_limit = (np.abs(moves) >= limit - 1e-9) & ~self._market.is_factor
        if not is_daily:  # only the move to the open is one day's
            at_limit &= self._estimates.has_open
        if isinstance(daily_move, int | float):
            at_limit &= meant_by(self._market, "limits.daily_move")
        locks[at_limit] = np.sign(moves[at_limit])
        return locks

    def _frictions(self, costs: Costs, limits: Limits) -> Frictions | None:
        inputs = self.inputs
        only_flat = not any(kind.is_set(costs) for kind in TRADING[1:]) and not (
            costs.per_share or costs.minimum_commission or costs.quoted_borrow or inputs.varying
        )
        sizes = limits.lot_size or limits.minimum_trade or limits.participation
        if only_flat and not (sizes or self._market.is_future.any()):
            return None
        prices = self.prices()
        return Frictions(
            charges=tuple(each._replace(rates=np.ascontiguousarray(each.rates)) for each in self._charges),
            rounds=bool(limits.lot_size or limits.minimum_trade or limits.whole_contracts),
            lot_size=self.lot_size,
            minimum_trade=self.minimum_trade,
            prices=np.ascontiguousarray(prices),
            is_future=self._market.is_future,
            rolls=self.rolls,
            borrow_fees=np.ascontiguousarray(self._borrow.rates),
            estimated=inputs.estimated(),
        )

    def _largest_fills(self, limits: Limits) -> np.ndarray:
        average = self.inputs.use(self._estimates.average_traded_values, "limits.participation")
        has_volumes = self._market.is_future & average.any(axis=0)
        self.inputs.require_volumes(self._market.funded | has_volumes, "limits.participation")
        prices = self.prices() if self.lot_size.any() else UNUSED

        def build() -> np.ndarray:
            largest = np.empty(average.shape)
            for rows in row_blocks(largest.shape):
                today = traded_values(self._market, rows)
                largest[rows] = np.fmin(average[rows], today) * limits.participation
                if len(prices):
                    lots = positive(prices[rows] * self.inputs.whole(self.lot_size)[rows])
                    np.copyto(
                        largest[rows], np.floor(largest[rows] / lots + LOT_ROUNDING) * lots, where=lots > 0
                    )
            # A hedge stands for a whole market, and has no volume of its own.
            largest[:, self._market.is_factor] = np.inf
            largest[(average == 0) & self._market.is_future] = np.inf
            return largest

        return self.inputs.shared(
            (limits.participation, repr(limits.lot_size), limits.whole_contracts), build
        )

    def _shortable(self, limits: Limits) -> np.ndarray:
        market = self._market
        banned = as_names(list(limits.no_short))
        if len(unknown := banned.difference(market.assets)) and not market.truncated:
            name = unknown[0]
            raise InputError(f"limits.no_short: '{name}' is no asset. {did_you_mean(name, market.assets)}")
        allowed = np.ones(market.returns.shape, bool)
        if limits.shortable_only:
            allowed = self.inputs.at_fill(self._estimates.shortable) | ~market.funded
        return allowed & ~market.assets.isin(banned)

    @cached_property
    def linear_limits(self) -> list[LinearLimit]:
        """Cash and net, whether or not they are bounded, then the groupings, and the factors last."""
        limits = self.limits
        market = self._market
        bits = iter(codes.EXPOSURE_BITS)
        found = [
            LinearLimit("", 0, market.funded, {"": as_range(None)}, 0),
            LinearLimit("net", 0, 1.0, {"": limits.net_range}, codes.NET_BOUND),
        ]
        for limit in limits.group_limits:
            rows, ranges = _group_ranges(market, limit)
            found.append(LinearLimit(limit.key, rows, ~market.is_factor, ranges, next(bits)))
        for limit in limits.factor_limits:
            ranges = {"": as_range(limit.bounds)}
            found.append(LinearLimit(limit.key, 0, 0.0, ranges, next(bits)))
        return found

    def benchmark(self) -> np.ndarray:
        """Bars x assets: its weights at each bar's fills."""
        closing = benchmark_weights(self._market)

        def build() -> np.ndarray:
            if not self.inputs.at_open:
                return np.array(closing, float, order="C")
            if self._market.clock.staggered:  # orders are worked out at the close before
                return np.array(self.inputs.at_fill(closing), float, order="C")
            moves = 1 + np.nan_to_num(self.inputs.returns()) * self._market.funded
            if len(unseen := self.inputs.unseen_growth()):
                np.divide(moves, unseen, out=moves, where=self._market.funded)
            drifted = self.inputs.at_fill(closing) * moves
            # A running sum gives the same bits however many later entrants follow.
            totals = np.cumsum(drifted, axis=1)[:, -1:]
            return np.ascontiguousarray(drifted / np.where(totals > 0, totals, 1.0))

        return self.inputs.shared("benchmark", build)

    @cached_property
    def exposures(self) -> Exposures:
        """The `linear_limits` as the solver takes them."""
        shape = len(self.linear_limits), len(self._market.assets)
        rows = np.zeros(shape, np.uint32)
        loadings = np.zeros(shape)
        ranges = list[tuple[float, float]]()
        bits = list[int]()
        for m, limit in enumerate(self.linear_limits):
            rows[m] = len(bits) + limit.rows
            loadings[m] = limit.loadings
            ranges += limit.ranges.values()
            bits += [limit.bit] * len(limit.ranges)
        lowest, highest = (np.array([pair[side] for pair in ranges], float) for side in (0, 1))
        return Exposures(rows, loadings, lowest, highest, np.array(bits, np.int64))

    def _risks(self, limits: Limits) -> RiskLimits | None:
        if limits.net is None and not (limits.exposure_names or limits.volatility_target or limits.margin):
            return None
        history = UNUSED
        window = max(self._estimates.window, 24)
        factors = tuple(limit.name for limit in limits.factor_limits)
        lag = self.inputs.at_open or self._market.clock.staggered
        if limits.volatility_target:
            self.inputs.wait(window // 3 + lag, "limits.volatility_target")
            history = self.inputs.shared(
                "history", lambda: self.inputs.at_fill(self._estimates.history()).T.copy()
            )
        loadings, first_bars = self.inputs.shared(("loadings", factors), lambda: self._loadings(factors))
        for limit, ready in zip(limits.factor_limits, first_bars, strict=True):
            self.inputs.wait(ready + lag, f"limits.{limit.key}")
        is_active = [False, False]
        is_active += [limit.is_active for limit in (*limits.group_limits, *limits.factor_limits)]
        return RiskLimits(
            exposures=self.exposures,
            loadings=loadings,
            is_active=np.array(is_active, bool),
            benchmark=self.benchmark() if any(is_active) else UNUSED,
            volatility=_or_infinite(limits.volatility_target) / math.sqrt(self._year),
            history=history,
            window=window,
            margin=_or_infinite(limits.margin),
            margin_rates=margin_rates(self._market) if limits.margin else UNUSED,
        )

    @cached_property
    def risks_ahead(self) -> RiskLimits | None:
        """`risks` for orders that are worked out at the close before, with the margins of that close."""
        if self.risks is None or not self.limits.margin:
            return self.risks
        closing = self.risks.margin_rates

        def build() -> np.ndarray:
            # On a roll's day, the weights are in the new contract, whose value is a step away.
            steps = (1 + self._market.notional_moves) / self.inputs.growth(to_close=True)
            before = np.concatenate([closing[:1], closing[:-1]])
            return np.divide(before, steps, out=closing.copy(), where=(before > 0) & (steps > 0))

        return self.risks._replace(margin_rates=self.inputs.shared("margins ahead", build))

    def _loadings(self, factors: tuple[str | None, ...]) -> tuple[np.ndarray, list[int]]:
        """Factors x bars x assets, and the first bar of each."""
        loadings = np.empty((len(factors), *self._market.returns.shape))
        first_bars = []
        for panel, name in zip(loadings, factors, strict=True):
            values, _, ready = self._estimates.loadings(name)
            panel[:] = self.inputs.at_fill(values)
            first_bars.append(ready)
        return loadings, first_bars

    def _bounds(self, limits: Limits) -> Bounds:
        shortable = self._shortable(limits) if limits.no_short or limits.shortable_only else UNUSED
        largest_fills = self._largest_fills(limits) if limits.participation else UNUSED
        active_position = None if limits.active is None else limits.active.position
        return Bounds(
            gross=_or_infinite(limits.gross),
            position=_or_infinite(limits.position),
            active_position=_or_infinite(active_position),
            benchmark=UNUSED if active_position is None else self.benchmark(),
            turnover=_or_infinite(limits.turnover),
            long_only=bool(limits.long_only),
            shortable=np.ascontiguousarray(shortable, bool),
            largest_fills=np.ascontiguousarray(largest_fills),
        )
