"""The estimates that a ledger's costs and limits use, timed to its fills."""

from collections.abc import Callable, Hashable
from typing import NoReturn

import numpy as np

from btfactor.errors import InputError
from btfactor.ledger import grids
from btfactor.ledger.decisions import Decisions, Fill
from btfactor.ledger.estimates import Estimate, Estimates, Kept
from btfactor.ledger.futures import contract_values, require_multipliers
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import UNUSED, ZERO
from btfactor.ledger.varying import Varying, is_number


class FillInputs:
    """Gives bars x assets panels, and keeps track of what they guessed and how long they need to warm up."""

    def __init__(self, estimates: Estimates, fill: Fill) -> None:
        self.estimates = estimates
        self.at_open = fill == "open"
        self.ready = 0
        """The first bar on which a fill has all that it needs."""
        self.awaited = ""
        """The setting that waits longest."""
        self.counts_shares = False
        self.varying: dict[str, np.ndarray] = {}
        """By setting, the grids of those that are more than a number."""
        self._guesses: dict[Hashable, tuple[int, Callable[[], np.ndarray]]] = {}

    def at_fill(self, values: np.ndarray) -> np.ndarray:
        """What is known when each bar's orders fill: at the open, that is the close before."""
        return np.concatenate([np.zeros_like(values[:1]), values[:-1]]) if self.at_open else values

    def shared(self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """A panel is built once for a ledger and its reruns. `key` holds the settings that it depends on."""
        return self.estimates.kept((key, self.at_open), build)

    def wait(self, ready: int, setting: str) -> None:
        if ready > self.ready:
            self.ready = ready
            self.awaited = setting

    def refuse_early_fills(self, decisions: Decisions, delay: int, last: int) -> None:
        """Stop at an order that would fill before bar `ready`, in a run that ends on bar `last`."""
        fills = decisions.bars + delay
        early = fills[: np.searchsorted(fills, min(self.ready, last + 1))]
        if len(rows := np.flatnonzero((np.abs(decisions.targets[: len(early)]) > 0).any(axis=1))):
            self.refuse_fill(early[rows[0]])

    def refuse_fill(self, bar: int) -> NoReturn:
        dates = self.estimates.market.dates
        remedy = (
            f"Set start to {dates[self.ready]:%Y-%m-%d} or later, or add earlier data."
            if self.ready < len(dates)
            else "The data never has enough: check its values."
        )
        raise InputError(
            f"{self.awaited} has too little data to go on for the fill on {dates[bar]:%Y-%m-%d}. {remedy}"
        )

    def use(self, estimate: Estimate, setting: str) -> np.ndarray:
        self.wait(estimate.ready + self.at_open, setting)
        self._guesses[setting] = codes.ESTIMATED_COST, lambda: self.at_fill(estimate.guessed)
        return self.shared(setting, lambda: self.at_fill(estimate.values))

    def require_volumes(self, needed: np.ndarray, setting: str) -> None:
        """For the assets in the mask `needed`."""
        self.wait(self.estimates.first_volumes(needed, setting) + self.at_open, setting)

    def returns(self) -> np.ndarray:
        """Each bar's move up to its fills."""
        returns = self.estimates.market.returns
        if not self.at_open:
            return returns
        return self.shared("returns", lambda: (1 + returns) / (1 + self.estimates.session_returns) - 1)

    def growth(self, to_close: bool = False) -> np.ndarray:
        """Each price at its bar's fills, or its close, over that at the close before.

        It is in the account's currency, without a roll's step. A total loss cannot be undone, and has 1.
        """
        return self.shared(("growth", to_close and self.at_open), lambda: self._growth(to_close))

    def _growth(self, to_close: bool) -> np.ndarray:
        market = self.estimates.market
        growth = 1 + np.nan_to_num(market.returns if to_close else self.returns()) * market.funded
        futures = market.is_future
        growth[:, futures] += np.nan_to_num(market.local_returns[:, futures])
        if market.is_foreign.any():
            rates = market.panels["fx"][:, futures]
            growth[1:, futures] *= rates[1:] / rates[:-1]
        return np.ascontiguousarray(np.where(growth > 0, growth, 1.0), float)

    def unseen_growth(self) -> np.ndarray:
        """The part of `growth` that an order at the open cannot know, as a grid; empty if there is none.

        That is the move of a currency, and the whole move of what fills at the close beside it.
        """
        market = self.estimates.market

        def build() -> np.ndarray:
            has_open = self.estimates.has_open
            is_mixed = (has_open & market.member).any(axis=1, keepdims=True)
            is_late = (is_mixed & ~has_open & ~np.isnan(market.returns) & market.funded) | market.is_future
            if not (is_late.any() or market.is_foreign.any()):
                # A factor's position does not grow, and only its profit is unseen.
                return np.ones((1, len(market.assets))) if market.is_factor.any() else UNUSED
            growth = self._growth(to_close=True)
            growth[~is_late] = 1.0
            if market.is_foreign.any():
                rates = market.panels["fx"]
                np.divide(rates[1:], rates[:-1], out=growth[1:], where=has_open[1:])
            return growth

        return self.shared("unseen growth", build) if self.at_open else UNUSED

    def local_returns(self) -> np.ndarray:
        """The same in each asset's own currency, which is what an exchange limits."""
        market = self.estimates.market
        if not market.is_foreign.any():
            return self.returns()
        if not self.at_open:
            return market.local_returns
        return (1 + market.local_returns) / (1 + self.estimates.session_returns) - 1

    def prices(self) -> np.ndarray:
        """Per share or contract; NaN for a long-short factor."""
        market = self.estimates.market
        if market.futures_only:
            return self.contract_values()
        prices, guessed, ready = self.estimates.prices
        self.counts_shares = True
        self.wait(ready, "Counting shares")
        self._guesses["prices"] = codes.ESTIMATED_COST, lambda: guessed & market.funded

        def build() -> np.ndarray:
            shares = (
                prices if market.funded.all() else np.where(market.funded, prices, self.contract_values())
            )
            return shares / (1 + self.estimates.session_returns) if self.at_open else shares

        return self.shared("prices", build)

    def contract_values(self) -> np.ndarray:
        return self.shared("contract values", lambda: contract_values(self.estimates.market))

    def is_for_shares(self, grid: np.ndarray) -> bool:
        """False for a term that only futures have, which needs no other asset's prices."""
        is_future = self.estimates.market.is_future
        return not is_future.any() or bool(self.whole(grid)[:, ~is_future].any())

    def per_contract(self, amounts: np.ndarray) -> np.ndarray:
        """A grid of costs for one contract, in the account's currency, over its value. 0 for other assets."""
        if not (amounts.any() and self.estimates.market.is_future.any()):
            return ZERO
        return np.nan_to_num(amounts / self.contract_values())

    def term(self, value: Varying | None, setting: str) -> np.ndarray:
        """The grid of a cost or a lot, as known at each bar's fill."""
        return self._grid(value, setting, self.at_open, codes.ESTIMATED_COST)

    def cost(self, costs: object, name: str) -> np.ndarray:
        """The `term` of one field of `Costs`."""
        grid = self.term(getattr(costs, name), f"costs.{name}")
        if name == "per_contract" and grid.any():
            require_multipliers(self.estimates.market, np.any(grid, axis=0), "costs.per_contract")
        return grid

    def fee(self, value: Varying, setting: str) -> np.ndarray:
        """The grid of a holding cost, as known at each close."""
        return self._grid(value, setting, False, codes.ESTIMATED_FEE)

    def _grid(self, value: Varying | None, setting: str, lagged: bool, code: int) -> np.ndarray:
        if value is None or is_number(value):
            meant = grids.meant_by(self.estimates.market, setting)
            if meant.all() or not value or code == codes.ESTIMATED_FEE:
                return np.full((1, 1), value or 0, float)
            return np.full((1, 1), value, float) * meant
        values, guessed, ready = grids.grid(self.estimates, value, setting, lagged)
        paying = self.estimates.market.funded | (code != codes.ESTIMATED_FEE)
        self.wait(ready, setting)
        self._guesses[setting, repr(value)] = code, lambda: guessed & paying
        self.varying[setting] = values
        return values

    def whole(self, grid: np.ndarray) -> np.ndarray:
        """A grid as bars x assets. It is a view: do not write to it."""
        return np.broadcast_to(grid, self.estimates.market.returns.shape)

    def estimated(self) -> np.ndarray:
        """The reason codes of the panels given so far; empty if there were none."""

        def build() -> np.ndarray:
            estimated = np.zeros(self.estimates.market.returns.shape if self._guesses else (0, 0), np.uint8)
            for code, guessed in self._guesses.values():
                estimated |= guessed() * np.uint8(code)
            return estimated

        return self.shared(("estimated", *self._guesses), build)
