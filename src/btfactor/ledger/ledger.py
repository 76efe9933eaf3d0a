"""Ledger: one account, stepped through a market by the kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.ledger import codes, kernel
from btfactor.ledger.rules import Costs, Limits
from btfactor.ledger.shaping import Bounds


def exit_returns(market: Market, stale_exit_return: float) -> np.ndarray:
    """The return of each of the market's exits: its own if declared, else the run's setting."""
    return np.where(np.isnan(market.exits.returns), stale_exit_return, market.exits.returns)


def _rates(costs: Costs, bars_per_year: int) -> kernel.Rates:
    return kernel.Rates(
        buy=(costs.trade_bps if costs.buy_bps is None else costs.buy_bps) / 1e4,
        sell=(costs.trade_bps if costs.sell_bps is None else costs.sell_bps) / 1e4,
        borrow=costs.borrow_bps_per_year / 1e4 / bars_per_year,
        financing=costs.financing_bps_per_year / 1e4 / bars_per_year,
    )


def _bounds(limits: Limits) -> Bounds:
    gross, position, turnover = (
        math.inf if value is None else float(value)
        for value in (limits.gross, limits.position, limits.turnover)
    )
    return Bounds(gross, *limits.net_range, position, turnover, bool(limits.long_only))


def require_coverage(returns: np.ndarray, market: Market, first: int, last: int, role: str) -> None:
    """Raise unless a per-bar series has a return for every bar after `first`, up to `last`."""
    if len(missing := np.flatnonzero(np.isnan(returns[first + 1 : last + 1]))):
        dates = market.dates[first + 1 + missing]
        raise InputError(
            f"{market.sources.get(role, role)}: the {role.replace('_', '-')} series misses {len(dates)} "
            f"bar(s) of the run, from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}. Extend it, or move start "
            "or end."
        )


@dataclass(eq=False)
class Ledger:
    """An account opened on bar `first`. Row d of `targets` is filled `delay` bars after `decisions[d]`.

    A row may be written at any time before it is due. `rerun` gives the same decisions under other terms.
    """

    market: Market
    first: int
    last: int
    decisions: np.ndarray
    targets: np.ndarray
    hold: np.ndarray
    delay: int = 0
    capital: float = 1.0
    costs: Costs = field(default_factory=Costs)
    limits: Limits = field(default_factory=Limits)
    stale_exit_return: float = 0.0
    detailed: bool = False
    """Keep each asset's positions and trades, which triples the memory."""

    def __post_init__(self) -> None:
        market, exits = self.market, self.market.exits
        require_coverage(market.risk_free, market, self.first, self.last, "risk_free")
        bars, assets = market.returns.shape
        due = np.full(bars + self.delay, -1)
        due[self.decisions + self.delay] = np.arange(len(self.decisions))
        self.quotes = kernel.Quotes(
            market.returns,
            market.tradable,
            market.member,
            market.is_factor,
            market.self_financing,
            market.risk_free,
            np.searchsorted(exits.bars, np.arange(bars + 1)),
            exits.assets,
            exit_returns(market, self.stale_exit_return),
        )
        self.book = kernel.Book(
            positions=np.zeros(assets),
            standing=np.full(assets, np.nan),
            totals=np.zeros((bars, len(codes.TOTALS))),
            asset_codes=np.zeros((bars, assets), np.uint8),
            book_codes=np.zeros(bars, np.int64),
            exit_values=np.zeros(len(exits.bars)),
            detail=np.zeros((3, bars if self.detailed else 0, assets)),
        )
        self.book.totals[self.first, [codes.EQUITY, codes.CASH]] = self.capital
        self._arguments = (
            self.quotes,
            _rates(self.costs, market.clock.bars_per_year),
            _bounds(self.limits),
            self.limits != Limits(),
            kernel.Orders(due, self.targets, self.hold),
            self.book,
        )
        self._step = 2 * self.first + 1
        self.ruined = False

    def _advance(self, stop: int) -> None:
        if not self.ruined:
            ruin = kernel.advance(self._step, stop, *self._arguments)
            self._step = stop
            if ruin >= 0:
                self.ruined, self.last = True, ruin

    def open_bar(self, bar: int) -> None:
        """Move to the moment of decision on `bar`: its returns are earned, and nothing is filled yet."""
        self._advance(2 * bar + 1)

    def finish(self) -> Ledger:
        """Move to the close of the last bar."""
        self._advance(2 * self.last + 2)
        return self

    def rerun(self, **changes: object) -> Ledger:
        """A finished ledger of the same targets, with other attributes."""
        return replace(self, **changes).finish()  # type: ignore[arg-type]
