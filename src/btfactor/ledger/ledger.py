"""Ledger: one account, stepped through a market by the kernel."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.ledger import codes, kernel
from btfactor.ledger.estimates import Estimates
from btfactor.ledger.rules import Costs, Fill, Limits
from btfactor.ledger.terms import Terms


def exit_returns(market: Market, stale_exit_return: float) -> np.ndarray:
    """The return of each of the market's exits: its own if declared, else the run's setting."""
    return np.where(np.isnan(market.exits.returns), stale_exit_return, market.exits.returns)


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
    fill: Fill = "close"
    free_exits: bool = False
    """Close every delisted or stale name at its last value, as a paper portfolio does."""
    estimates: Estimates | None = None
    detailed: bool = False
    """Keep each asset's positions and trades, which triples the memory."""

    def __post_init__(self) -> None:
        market, exits = self.market, self.market.exits
        require_coverage(market.risk_free, market, self.first, self.last, "risk_free")
        bars, assets = market.returns.shape
        due = np.full(bars + self.delay, -1)
        due[self.decisions + self.delay] = np.arange(len(self.decisions))
        if self.estimates is None or self.estimates.market is not market:
            self.estimates = Estimates(market, self.estimates.benchmark if self.estimates else None)
        self.terms = terms = Terms(self.estimates, self.costs, self.limits, self.fill == "open")
        self.quotes = kernel.Quotes(
            terms.returns,
            market.tradable,
            market.member,
            market.is_factor,
            market.self_financing,
            market.risk_free,
            np.searchsorted(exits.bars, np.arange(bars + 1)),
            exits.assets,
            np.zeros(len(exits.bars)) if self.free_exits else exit_returns(market, self.stale_exit_return),
        )
        layers = codes.PAID_SPREAD if terms.frictions is None else len(codes.DETAIL)
        self.book = kernel.Book(
            positions=np.zeros(assets),
            standing=np.full(assets, np.nan),
            goals=np.full(assets, np.nan),
            totals=np.zeros((bars, len(codes.TOTALS))),
            asset_codes=np.zeros((bars, assets), np.uint8),
            book_codes=np.zeros(bars, np.int64),
            exit_values=np.zeros(len(exits.bars)),
            detail=np.zeros((layers, bars if self.detailed else 0, assets)),
        )
        self.book.totals[self.first, [codes.EQUITY, codes.CASH]] = self.capital
        orders = kernel.Orders(due, self.targets, self.hold)
        self._arguments = (
            self.quotes,
            terms.rates,
            terms.bounds,
            terms.risks,
            terms.frictions,
            orders,
            self.book,
        )
        self._step = 2 * self.first + 1
        self.ruined = False

    def _refuse_early_fills(self) -> None:
        ready, dates, fills = self.terms.ready, self.market.dates, self.decisions + self.delay
        early = fills[: np.searchsorted(fills, min(ready, self.last + 1))]
        if len(rows := np.flatnonzero(self.targets[: len(early)].any(axis=1))):
            remedy = (
                f"Set start to {dates[ready]:%Y-%m-%d} or later, or add earlier data."
                if ready < len(dates)
                else "The data never has enough: check its values."
            )
            raise InputError(
                f"{self.terms.awaited} has too little data to go on for the fill on "
                f"{dates[early[rows[0]]]:%Y-%m-%d}. {remedy}"
            )

    def _advance(self, stop: int) -> None:
        if self._step < 2 * self.terms.ready:
            self._refuse_early_fills()
        if not self.ruined:
            ruin = kernel.advance(self._step, stop, *self._arguments)
            self._step = stop
            if ruin >= 0:
                self.ruined, self.last = True, ruin

    def open_bar(self, bar: int) -> None:
        """Move to the moment of decision on `bar`: after its returns, and before the fills at its close."""
        self._advance(2 * bar + 1)

    def close_bar(self, bar: int) -> None:
        """Move to the close of `bar`, after its fills."""
        self._advance(2 * bar + 2)

    def finish(self) -> Ledger:
        """Move to the close of the last bar."""
        self.close_bar(self.last)
        return self

    def rerun(self, **changes: Any) -> Ledger:
        """A finished ledger of the same targets, with other attributes."""
        return replace(self, **changes).finish()
