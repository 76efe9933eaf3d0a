"""The decisions that a ledger has been given. Its reruns share them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from btfactor.ledger.kernels.codes import ADJUST, DECIDED, HOLD, PLANNED_CASH, REBALANCE, SLOTS, TERMS, TRADE

Fill = Literal["close", "open"]
"""The price at which a decision is filled."""


class Plan(NamedTuple):
    """What an optimiser expected of the book that it asked for."""

    missed: tuple[str, float] | None
    """What it could not reach, in words, and the value that it did. None if it met its aim."""
    volatility: float
    """Per bar: of the active weights if it `is_active`, or else of the whole book."""
    is_active: bool
    risk: Callable[[], Any]
    """Gives the `RiskForecast` that it used."""


class Decision(NamedTuple):
    """One row of `Decisions`."""

    bar: int
    kind: int
    targets: np.ndarray
    origins: np.ndarray
    queue: np.ndarray
    terms: np.ndarray
    plan: Plan | None
    """Without its risk, which holds on to the whole market."""


class Decisions:
    """A growing table with a row of target weights for each bar that has a decision."""

    def __init__(self, bars: int, targets: np.ndarray, with_trades: bool = True) -> None:
        """No decisions yet, on a clock of so many `bars`. `targets` is the room for their rows."""
        self.rows = np.full(bars, -1)
        """Per bar: its row, or -1."""
        self.all_targets = targets
        self.all_kinds = np.full(len(targets), REBALANCE)
        self.all_terms = np.zeros((len(targets), len(TERMS)))
        self.all_origins = np.zeros(targets.shape if with_trades else (0, 0))
        self.all_queues = np.zeros(self.all_origins.shape, np.int32)
        self.count = 0
        self.plans: dict[int, Plan] = {}
        """By bar, where an optimiser decided."""

    @classmethod
    def empty(cls, bars: int, assets: int) -> Decisions:
        # The system gives zeros no memory until they are written to, so unused rows are free.
        return cls(bars, np.zeros((bars, assets)))

    def decided_on(self, bars: np.ndarray, kinds: np.ndarray | int = REBALANCE) -> Decisions:
        """Take the table as finished: row d of its targets was decided on `bars[d]`."""
        self.rows[bars] = np.arange(len(bars))
        self.all_kinds[:] = kinds
        self.count = len(bars)
        return self

    def append(self, bar: int, kind: int, weights: np.ndarray) -> None:
        """Add a decision, with the weights of the leading assets."""
        row = self.rows[bar] = self.count
        self.count += 1
        self.all_kinds[row] = kind
        self.all_targets[row, : len(weights)] = weights

    def append_trades(
        self,
        bar: int,
        origins: np.ndarray,
        targets: np.ndarray,
        cash: float,
        queue: Sequence[int],
        slots: int | None,
    ) -> None:
        """Add a rule's trades from `origins` to `targets`, which leave `cash` over equity."""
        terms = self.all_terms[self.count]
        terms[DECIDED] = bar
        terms[PLANNED_CASH] = min(cash, 0.0)
        terms[SLOTS] = np.inf if slots is None else slots
        self.all_origins[self.count] = origins
        self.all_queues[self.count, list(queue)] = 1 + np.arange(len(queue))
        self.append(bar, TRADE, targets)

    def queue_of(self, row: int) -> tuple[list[int], int | None]:
        """Of a row of trades: the purchases in the order in which they get slots, and the number of slots."""
        if (slots := self.all_terms[row, SLOTS]) == np.inf:
            return [], None
        places = self.all_queues[row]
        purchases = np.flatnonzero(places > 0)
        return purchases[places[purchases].argsort(kind="stable")].tolist(), int(slots)

    def before(self, bar: int) -> Decisions:
        """The ones made on earlier bars. They share this table's rows, and take no more."""
        earlier = copy.copy(self)
        earlier.rows = np.where(np.arange(len(self.rows)) < bar, self.rows, -1)
        earlier.count = int(np.searchsorted(self.bars, bar))
        return earlier

    def since(self, bar: int) -> list[Decision]:
        """Those from `bar` on, and the one before them."""
        bars = self.bars
        found = []
        for row in range(max(int(np.searchsorted(bars, bar)) - 1, 0), self.count):
            made = int(bars[row])
            plan = self.plans[made]._replace(risk=type(None)) if made in self.plans else None
            targets, origins, queue, terms = (table[row].copy() for table in self._tables)
            found.append(Decision(made, int(self.all_kinds[row]), targets, origins, queue, terms, plan))
        return found

    def restore(self, decision: Decision, columns: np.ndarray) -> None:
        """Add one whose table had other assets. Ours are in its `columns`, or have -1."""
        row = self.count
        unnamed = np.nan if decision.kind in (ADJUST, TRADE) else 0.0
        self.append(decision.bar, decision.kind, np.append(decision.targets, unnamed)[columns])
        self.all_origins[row] = np.append(decision.origins, 0.0)[columns]
        self.all_queues[row] = np.append(decision.queue, 0)[columns]
        self.all_terms[row] = decision.terms
        if decision.plan:
            self.plans[decision.bar] = decision.plan

    def withdraw(self, bar: int) -> None:
        """Take back the last one, if it was made on `bar`."""
        if self.rows[bar] >= 0:
            self.rows[bar] = -1
            self.count -= 1
            for table in self._tables:
                table[self.count] = 0

    @property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.all_targets, self.all_origins, self.all_queues, self.all_terms

    @property
    def bars(self) -> np.ndarray:
        return np.flatnonzero(self.rows >= 0)

    @property
    def targets(self) -> np.ndarray:
        """Decisions x assets. An adjustment has NaN for the names that it leaves alone."""
        return self.all_targets[: self.count]

    @property
    def kinds(self) -> np.ndarray:
        return self.all_kinds[: self.count]

    @property
    def holds(self) -> np.ndarray:
        """A mask of the decisions that gave no weights."""
        return self.kinds == HOLD
