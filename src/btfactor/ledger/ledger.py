"""Ledger: one account, stepped through a market by the kernel."""

from __future__ import annotations

import copy
import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.ledger.arguments import empty_book, quotes_of, trade_terms, variant
from btfactor.ledger.coefficients import Coefficients
from btfactor.ledger.costs import Costs
from btfactor.ledger.decisions import Decisions, Fill
from btfactor.ledger.estimates import Estimates
from btfactor.ledger.hedge import Hedge
from btfactor.ledger.hedging import Hedges
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.adjoint import backward
from btfactor.ledger.kernels.risk import RiskLimits
from btfactor.ledger.kernels.state import Targets
from btfactor.ledger.kernels.step import advance
from btfactor.ledger.limits import Limits
from btfactor.ledger.saved import LedgerState, restore_book, saved_arrays, saved_exits

NO_GRADIENT = ("volatility_target", "participation", "lot_size", "minimum_trade", "whole_contracts", "margin")
"""The limits that `Ledger.gradient` does not follow."""

# The totals that are no amounts of currency.
_RATIOS = (codes.TURNOVER, codes.UNFUNDED, codes.ASKED_GROSS, codes.DEVIATION, codes.UNITS)


class Outlook(NamedTuple):
    """The account once the orders on their way have filled, at today's prices and under today's limits."""

    firm: np.ndarray
    """Weights, without the orders that are left open, and so may never fill."""
    ordered: np.ndarray
    """Weights, with them."""
    settled: np.ndarray
    """A mask of the names with no order, on its way or open."""
    released: bool
    """Whether `ordered` has weight that gave way to frozen holdings, now traded, and needs a new order."""


@dataclass(eq=False)
class Ledger:
    """An account that opens on bar `first`, and fills each decision `delay` bars after it is made.

    Move it with `open_bar`, and on any bar `submit` weights, `adjust` some, `trade` or `hold`. `rerun` gives
    the same decisions under other terms. Only the modules of this folder read `book`, and only the ledger
    writes to it.
    """

    market: Market
    first: int
    last: int
    decisions: Decisions
    estimates: Estimates
    delay: int = 0
    capital: float = 1.0
    costs: Costs = field(default_factory=Costs)
    limits: Limits = field(default_factory=Limits)
    stale_exit_return: float = 0.0
    fill: Fill = "close"
    free_exits: bool = False
    """Close every delisted or stale name at its last value, as a paper portfolio does."""
    limits_targets: bool = True
    """If not, only a rule's trades are limited. A blend limits the sum of its strategies' targets."""
    detailed: bool = False
    """Keep each asset's positions and trades, which triples the memory."""
    initial: np.ndarray | None = None
    """The weights that it opens with, at no cost. None for cash."""
    flows: Mapping[int, float] = field(default_factory=dict)
    """By bar, in order: the money that is paid in at its close, before its decision and its close's fills."""
    is_notional: bool = False
    """It only serves to measure or to plan, so a withdrawal that it cannot pay is skipped, and no error."""
    hedge: Hedge | None = None

    def __post_init__(self) -> None:
        self.coefficients = Coefficients(self.estimates, self.costs, self.limits, self.fill)
        self.quotes = quotes_of(
            self.market,
            self.coefficients,
            self.first,
            self.last,
            self.stale_exit_return,
            self.free_exits,
            self.sized_ahead,
        )
        self._traced_variants: dict[object, Callable[..., Any]] = {}
        self._open(traced_bars=0)

    @property
    def sized_ahead(self) -> bool:
        """Whether orders are worked out at the close before their fill, the last that every exchange knew."""
        return bool(self.market.clock.staggered and self.delay)

    @property
    def risks(self) -> RiskLimits | None:
        """As its fills meet them."""
        return self.coefficients.risks_ahead if len(self.quotes.growth) else self.coefficients.risks

    def _open(self, traced_bars: int) -> None:
        self.book = empty_book(
            self.market, self.coefficients, self.first, self.capital, self.detailed, traced_bars
        )
        self.hedges: Hedges | None = None
        if self.hedge and (self.hedge.beta or self.hedge.currencies):
            self.hedges = Hedges(self.hedge, self.coefficients, self.book, self.is_notional, self.sized_ahead)
        self.ruined = False
        self._outlook: Outlook | None = None
        self._step = 2 * self.first + 1
        self._flow_bars = list(self.flows)
        is_limited = replace(self.limits, daily_move=None) != Limits()
        self._bind(codes.TRADE in self.decisions.kinds or is_limited or bool(self.flows))
        if self.initial is not None:
            self._hold(self.coefficients.in_whole_contracts(self.initial * self.capital, self.first), 1.0)
            self.book.totals[self.first, codes.CASH] -= math.fsum(self.book.positions[self.market.funded])
        if self.first in self.flows:
            self._pay_in(self.flows[self.first])

    def _hold(self, positions: np.ndarray, multiple: float) -> None:
        """Take on the positions of an account that is `multiple` times ours."""
        self.book.positions[:] = self.hedges.take_over(positions, multiple) if self.hedges else positions

    def _bind(self, with_trades: bool) -> None:
        """Gather the kernel's arguments. A run with no limits, frictions or trades has a smaller kernel."""
        terms = self.coefficients
        made = self.decisions
        orders = Targets(made.rows, made.all_targets, made.all_kinds, int(self.delay))
        self._trades = trade_terms(made, self.limits_targets) if with_trades else None
        self._arguments = (
            self.quotes,
            terms.rates,
            terms.bounds,
            self.risks,
            terms.frictions,
            orders,
            self._trades,
            self.book,
        )
        vars(self).pop("_typed_kernel", None)

    def submit(self, weights: np.ndarray) -> None:
        """Decide now on target `weights` for the leading assets, and 0 for the others."""
        self.decisions.append(self.bar, codes.REBALANCE, weights)

    def adjust(self, changes: np.ndarray) -> None:
        """Decide now on the weights of some assets. NaN leaves a name, and any order in it, alone.

        One that leaves no known name alone is a rebalance: a table of requests could not tell them apart.
        """
        alone = np.isnan(changes)
        if alone.all():
            return
        if not alone[: self.market.known[self.bar]].any():
            self.submit(np.nan_to_num(changes))
        else:
            self.decisions.append(self.bar, codes.ADJUST, changes)

    def trade(self, targets: np.ndarray, queue: Sequence[int] = (), slots: int | None = None) -> None:
        """Decide now on the trades from the firm weights to `targets`, and cancel all other open orders.

        NaN is no trade. The purchases use only the cash that there is, and what the whole plan borrows. With
        `slots`, no more names than that are held, and purchases get them in the order of `queue`.
        """
        if self.limits.volatility_target:
            raise InputError(
                "limits.volatility_target scales a whole book, which a rule that chooses trades does not ask "
                "for. Drop it. For a ceiling on risk, use {rule: optimal, volatility: 0.1}."
            )
        firm = self.outlook().firm
        if self._trades is None:
            self._bind(with_trades=True)
        planned = np.where(np.isnan(targets), firm, targets)
        # A running sum gives the same bits however many later entrants follow.
        cash = 1 - np.cumsum(planned * self.market.funded)[-1]
        self.decisions.append_trades(self.bar, firm, targets, cash, queue, slots)

    def hold(self) -> None:
        """Decide now to keep the book, and sell only the names that have left the universe."""
        self.decisions.append(self.bar, codes.HOLD, np.empty(0))

    def repeat(
        self, kind: int, targets: np.ndarray, queue: Sequence[int] = (), slots: int | None = None
    ) -> None:
        """Decide now as was decided elsewhere, in place of any decision of this bar."""
        if self.decisions.rows[self.bar] >= 0:
            self.decisions.withdraw(self.bar)
            self._outlook = None
        if kind == codes.TRADE:
            self.trade(targets, queue, slots)
        elif kind != codes.IDLE:
            self.decisions.append(self.bar, kind, targets)

    def state(self, since: int) -> LedgerState:
        """What it takes to go on from here, and to tell the events from bar `since` on."""
        recent = slice(since, self.bar + 1)
        return LedgerState(
            step=self._step,
            ruined=self.ruined,
            with_trades=self._trades is not None,
            assets=self.market.assets,
            recent=recent,
            arrays=saved_arrays(self.book, recent),
            exits=saved_exits(self.book, self.market, recent),
            decisions=self.decisions.since(min(since, self.bar) - self.delay),
            hedges=self.hedges.state() if self.hedges else {},
        )

    def restore(self, state: LedgerState) -> Ledger:
        """Put a new ledger, without decisions, where the one that gave `state` stood."""
        restore_book(self.book, self.market, state)
        columns = state.assets.get_indexer(self.market.assets)
        for decision in state.decisions:
            self.decisions.restore(decision, columns)
        if self.hedges:
            self.hedges.restore(state.hedges)
        self._step = state.step
        self.ruined = state.ruined
        self.last = self.bar if state.ruined else self.last
        self._bind(state.with_trades or self._trades is not None)
        return self

    def fork(self, **changes: Any) -> Ledger:
        """A ledger that goes on from here by itself, with other attributes, and has none of our events."""
        room = Decisions.empty(*changes.get("market", self.market).returns.shape)
        return replace(self, decisions=room, **changes).restore(self.state(self.bar + 1))

    def start_from(self, positions: np.ndarray, cash: float, owed: np.ndarray | None = None) -> None:
        """Go on from here with an account's holdings and cash, in currency.

        The record and the open orders are brought to its size, so the change is no return. The names in the
        mask `owed` get a standing order for the weight that they have had here. A flow goes on waiting
        for its orders as far as the account shows it: by more or less equity than its holdings imply.
        """
        book = self.book
        equity = cash + positions[self.market.funded].sum()
        announced = book.memo.item(codes.WAITING)
        if owed is not None and (owed := owed & np.isnan(book.standing)).any():
            book.standing[owed] = self.held_before_costs()[owed]
            if announced:  # a flow scales only the open orders that are for a number of shares
                book.goals[owed] = book.positions[owed]
            borrowed = self.cash + book.memo[codes.COSTS]
            book.memo[codes.LEAST_CASH] = min(book.memo[codes.LEAST_CASH], borrowed)
        gross = np.abs(self.holdings()).sum()
        implied = (self.equity - announced) * np.abs(positions).sum() / gross if gross else equity
        book.memo[codes.WAITING] = np.clip(equity - implied, min(announced, 0.0), max(announced, 0.0))
        multiple = equity / self.equity
        goals_multiple = (equity - book.memo[codes.WAITING]) / (self.equity - announced)
        in_currency = np.isin(np.arange(book.totals.shape[1]), _RATIOS, invert=True)
        book.totals[: self.bar + 1, in_currency] *= multiple
        book.totals[self.bar, [codes.EQUITY, codes.CASH]] = equity, cash
        book.goals[:] *= goals_multiple
        book.memo[[codes.COSTS, codes.LEAST_CASH]] *= multiple
        book.memo[codes.LEFT_OVER] = 0.0
        book.written_off[:] = 0.0
        self._hold(positions, multiple)
        self._outlook = None

    def open_bar(self, bar: int) -> None:
        """Move on to the moment of decision on `bar`: after its returns, and before its close's fills."""
        self._advance(2 * bar + 1)

    def close_bar(self, bar: int) -> None:
        """Move to the close of `bar`, after its fills."""
        self._advance(2 * bar + 2)

    def finish(self) -> Ledger:
        """Move to the close of the last bar."""
        self.close_bar(self.last)
        return self

    def rerun(self, **changes: Any) -> Ledger:
        """A finished ledger of the same decisions, with other attributes."""
        return replace(self, **changes).finish()

    def traced(self, bars: np.ndarray, targets: np.ndarray) -> Ledger:
        """A finished ledger of other decisions, from the first to the last one's fill, that has a `gradient`.

        Row d of `targets` is a rebalance on `bars[d]`. The limits must have none of `NO_GRADIENT`.
        """
        other = copy.copy(self)
        other.first = int(bars[0])
        other.last = int(bars[-1]) + self.delay
        targets = np.require(targets, float, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])
        other.decisions = Decisions(len(self.market.dates), targets, with_trades=False).decided_on(bars)
        other._open(traced_bars=other.last + 1 - other.first)
        other._typed_kernel = other._traced_variant(advance, (0, 0, 0, *other._arguments))
        return other.finish()

    def _traced_variant(self, kernel: object, arguments: Sequence[object]) -> Callable[..., Any]:
        """The ledgers that are traced from one share their types, which are slow to work out."""
        if kernel not in self._traced_variants:
            self._traced_variants[kernel] = variant(kernel, arguments, self.coefficients, self.decisions)
        return self._traced_variants[kernel]

    @property
    def equities(self) -> np.ndarray:
        """At each close from the first bar to the last."""
        return self.book.totals[self.first : self.last + 1, codes.EQUITY]

    def gradient(self, grad: np.ndarray) -> np.ndarray:
        """Decisions x assets: the gradient along a `traced` ledger's targets, given that along `equities`."""
        gradient = np.empty(self.decisions.targets.shape)
        arguments = self.first, np.array(grad, float), *self._arguments, gradient
        self._traced_variant(backward, arguments)(*arguments)
        return gradient

    def as_of(self, bar: int) -> Ledger:
        """The ledger at the decision on `bar`: this one, unless it has moved on."""
        if self.bar == bar and self.decisions.rows[bar] < 0:
            return self
        earlier = replace(self, decisions=self.decisions.before(bar), detailed=False)
        earlier.open_bar(bar)
        return earlier

    @property
    def bar(self) -> int:
        return (self._step - 1) // 2

    @property
    def equity(self) -> float:
        return self.book.totals.item(self.bar, codes.EQUITY)

    @property
    def cash(self) -> float:
        return self.book.totals.item(self.bar, codes.CASH)

    def held(self) -> np.ndarray:
        """Positions over equity."""
        equity = self.equity
        return self.book.positions / equity if equity > 0 else np.zeros(len(self.book.positions))

    def holdings(self) -> np.ndarray:
        """In currency, as a broker would list them: the positions, and the hedge of their beta."""
        holdings = self.held() * self.equity
        if self.hedges and self.hedges.column is not None:
            holdings[self.hedges.column] += self.hedges.held[0]
        return holdings

    def held_before_costs(self) -> np.ndarray:
        """Positions over the equity that there would be, had nothing been paid since the last rebalance."""
        costs = self.book.memo[codes.COSTS]
        return self.held() * (self.equity / (self.equity + costs) if self.equity > 0 else 0.0)

    def outlook(self) -> Outlook:
        """What an order that is given now will meet or, once it is given, leave. Do not write to it."""
        if self._outlook is None or self.decisions.rows[self.bar] >= 0:
            self._outlook = self._rehearse()
        return self._outlook

    def _rehearse(self) -> Outlook:
        """Make the coming fills in the kernel, and then undo them."""
        book = self.book
        bar = self.bar
        state = [book.positions, book.standing, book.goals, book.queue, book.withheld, book.memo]
        state += [book.totals[bar], book.asset_codes[bar], book.book_codes[bar : bar + 1]]
        state += [book.detail[:, bar : bar + 1]]
        # The last order to wait may have filled at this bar's open.
        was_waiting = not np.isnan(book.standing).all() or book.totals[bar, codes.TURNOVER] > 0
        saved = [values.copy() for values in state]
        held = self.held() * self._flow_multiple()
        if not self.delay:
            # A flow's orders will fill with the new one, and not before it.
            book.memo[codes.FLOW_DUE] = np.inf
        self._typed_kernel(self._step, 2 * bar + 2, -1, *self._arguments)
        # Trades are sized on this close's equity.
        equity = self.equity if self.equity > 0 else np.inf
        quotes, rates, bounds, _, *others = self._arguments
        today = quotes, rates, bounds, self.coefficients.risks, *others
        for row in self.decisions.rows[max(bar + 1 - self.delay, 0) : bar + 1].tolist():
            if row >= 0:
                self._typed_kernel(2 * bar + 1, 2 * bar + 2, row, *today)
        equity /= self._flow_multiple()
        firm = book.positions / equity
        ordered = np.where(np.isnan(book.goals), book.standing, book.goals / equity)
        is_open = ~np.isnan(ordered)
        # With the frozen names at their targets, the orders that made room for them are at theirs too.
        withheld = book.withheld * (was_waiting or is_open.any())
        outlook = Outlook(
            # Without a delay, the new order fills at once, in place of any that is open.
            firm=firm if self.delay else held,
            ordered=np.where(is_open, ordered, firm) + withheld,
            settled=~is_open & (book.positions == saved[0]),
            released=bool(withheld.any() and not is_open.any()),
        )
        for values, before in zip(state, saved, strict=True):
            values[:] = before
        return outlook

    def _flow_multiple(self) -> float:
        """What the orders for the money that waits will multiply the holdings by."""
        before = self.equity - self.book.memo.item(codes.WAITING)
        return self.equity / before if before > 0 and self.equity > 0 else 1.0

    def _pay_in(self, amount: float) -> None:
        """At the moment of decision. The kernel invests or raises it after the delay."""
        book = self.book
        equity = self.equity
        if equity + amount <= 0:
            if self.is_notional:
                return
            raise InputError(
                f"flows takes out {-amount:,.2f} on {self.market.dates[self.bar]:%Y-%m-%d}, when the "
                f"account is worth {equity:,.2f}. Take out less, or end the run before then."
            )
        now = book.totals[self.bar]
        now[[codes.EQUITY, codes.CASH, codes.FLOW]] += amount
        now[codes.UNITS] *= (equity + amount) / equity
        if not book.memo[codes.WAITING]:
            book.memo[codes.FLOW_DUE] = self.bar + self.delay
        book.memo[codes.WAITING] += amount
        # From here on, open orders are for a number of shares, which the flow scales as it does the holdings.
        goals = book.standing * equity
        if self.sized_ahead and self.fill == "close" and self.bar > self.first:
            goals *= self.quotes.growth[self.bar] * book.totals[self.bar - 1, codes.EQUITY] / equity
        np.copyto(book.goals, goals, where=np.isnan(book.goals))
        if book.memo[codes.LAST_KIND] == codes.REBALANCE:
            book.memo[codes.LAST_KIND] = codes.ADJUST

    @cached_property
    def _typed_kernel(self) -> Callable[..., int]:
        """Working out the arguments' types takes longer than a bar does."""
        return variant(advance, (0, 0, 0, *self._arguments), self.coefficients, self.decisions)

    def _advance(self, stop: int) -> None:
        if bars := self._flow_bars:
            for bar in bars[bisect_left(bars, self.bar + 1) : bisect_left(bars, (stop + 1) // 2)]:
                self._hedged_steps(2 * bar + 1)
                if not self.ruined:
                    self._pay_in(self.flows[bar])
        self._hedged_steps(stop)

    def _hedged_steps(self, stop: int) -> None:
        """The hedges settle after each of the kernel's opening steps, and trade after each closing one."""
        if self.hedges is None:
            self._take_steps(stop)
            return
        for step in range(self._step, stop):
            if self.ruined:
                return
            bar, is_closing = divmod(step, 2)
            if not is_closing:
                self.hedges.earn(bar)
            self._take_steps(step + 1)
            if not is_closing:
                self.hedges.settle(bar)
            elif not self.ruined:
                self.hedges.trade(bar, bar >= self.delay and self.decisions.rows[bar - self.delay] >= 0)

    def _take_steps(self, stop: int) -> None:
        inputs = self.coefficients.inputs
        if is_early := self._step < 2 * inputs.ready:
            inputs.refuse_early_fills(self.decisions, self.delay, self.last)
        if stop > self._step and not self.ruined:
            self._outlook = None
            ruin = self._typed_kernel(self._step, stop, -1, *self._arguments)
            self._step = stop
            if ruin >= 0:
                self.ruined = True
                self.last = ruin
                self._step = 2 * ruin + 2
        # Initial holdings are also traded without a target: to close them, for a flow, and at a roll.
        # A step of the bridge may trade what the run's lots did not, but has no cost to underpay.
        is_checked = is_early and (self.costs.configured or not self.is_notional)
        if is_checked and (traded := self.book.totals[: inputs.ready, codes.TURNOVER]).any():
            inputs.refuse_fill(int(np.flatnonzero(traded)[0]))
