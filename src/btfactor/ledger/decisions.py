"""The decisions that a ledger has been given. Its reruns share them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from btfactor.ledger.kernels.codes import DECIDED, HOLD, PLANNED_CASH, REBALANCE, SLOTS, TERMS, TRADE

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


class Decisions:
    """A growing table with a row of target weights for each bar that has a decision."""

    def __init__(self, bars: int, targets: np.ndarray) -> None:
        """No decisions yet, on a clock of so many `bars`. `targets` is the room for their rows."""
        self.rows = np.full(bars, -1)
        """Per bar: its row, or -1."""
        self.all_targets = targets
        self.all_kinds = np.full(len(targets), REBALANCE)
        self.all_terms = np.zeros((len(targets), len(TERMS)))
        self.all_origins = np.zeros(targets.shape)
        self.all_queues = np.zeros(targets.shape, np.int32)
        self.count = 0
        self.plans: dict[int, Plan] = {}
        """By bar, where an optimiser decided."""

    @classmethod
    def empty(cls, bars: int, assets: int) -> Decisions:
        # The system gives zeros no memory until they are written to, so unused rows are free.
        return cls(bars, np.zeros((bars, assets)))

    @classmethod
    def of(
        cls, bars: int, decided: np.ndarray, targets: np.ndarray, kinds: np.ndarray | int = REBALANCE
    ) -> Decisions:
        """A finished table, not copied: row d of `targets` was decided on bar `decided[d]`."""
        decisions = cls(bars, targets)
        decisions.rows[decided] = np.arange(len(decided))
        decisions.all_kinds[:] = kinds
        decisions.count = len(decided)
        return decisions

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

    def moved(self, decided: int, bar: int, bars: int, drift: np.ndarray) -> Decisions:
        """Only the decision of bar `decided`, if there is one, as if made on `bar` of a clock of `bars`.

        `drift` is the factor by which each holding's weight has changed in between, and so does a trade's.
        """
        rows = np.flatnonzero(self.bars == decided)
        moved = self.of(bars, np.full(len(rows), bar), self.targets[rows], self.kinds[rows])
        moved.all_targets[moved.kinds == TRADE] *= drift
        moved.all_origins = self.all_origins[rows]
        moved.all_queues = self.all_queues[rows]
        moved.all_terms = self.all_terms[rows]
        moved.all_terms[:, DECIDED] = bar
        moved.plans = {bar: self.plans[decided]} if decided in self.plans else {}
        return moved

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
