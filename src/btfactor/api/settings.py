"""The terms of a run, and the bars on which it opens, decides and refits."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from btfactor.api.funding import CheckedFlows, CheckedInitial, Flows, Initial
from btfactor.api.schedule import CheckedSchedule, Rebalance, scheduled
from btfactor.data.clock import Clock, as_date
from btfactor.data.exchanges import is_joint
from btfactor.errors import InputError
from btfactor.ledger.costs import Costs
from btfactor.ledger.decisions import Fill
from btfactor.ledger.hedge import Hedge
from btfactor.ledger.limits import Limits
from btfactor.validation import ANYTHING_IN_PYTHON, Number, Positive, Whole, settings_under

Date = Annotated[datetime.date | str, ANYTHING_IN_PYTHON]
Bars = Annotated[Whole, Field(le=10**6)]
DEFAULT_CAPITAL = 1_000_000.0


def _as_dict(given: Any) -> Any:
    return dict(given or {}) if isinstance(given, Mapping | None) else given


def opening_bar(start: Date | None, clock: Clock) -> int:
    """The last bar on or before `start`, or else the first."""
    return 0 if start is None else max(clock.bar_on_or_before(as_date(start, "start")), 0)


@settings_under("walk_forward")
@dataclass(frozen=True, kw_only=True)
class WalkForward:
    """When `fit` is called, and on how much history. Both count bars of the clock."""

    train: Annotated[Bars, Field(ge=1)] | None = None
    """The training window; all history by default. The first fit waits until there is this much."""
    every: Annotated[Bars, Field(ge=1)] | None = None
    """The time between fits; by default there is one, on the opening bar."""
    expanding: bool = False
    """Let the window grow from `train` bars instead of rolling."""

    def windows(self, clock: Clock, first: int, last: int) -> dict[int, int]:
        """The length of the training window by fit bar, for a run from bar `first` to `last`."""
        if self.train is None and first == 0:
            raise InputError(
                "The strategy fits a model, but the run opens on the first bar, with nothing to learn from. "
                "Set a later start, or walk_forward.train."
            )
        opening = max(first, self.train or 0)
        if opening >= last:
            raise InputError(
                f"walk_forward.train is {self.train}, but the data has only {last + 1} {clock.frequency} "
                f"bars up to {clock.dates[last]:%Y-%m-%d}. Shorten it; it counts bars."
            )
        train = self.train or opening
        grows = self.expanding or self.train is None
        bars = range(opening, last + 1, self.every or last + 1)
        return {bar: train + (bar - opening if grows else 0) for bar in bars}


@settings_under()
@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything about a run but its strategy and its market."""

    start: Date | None = None
    """The run opens on the last bar on or before this date. Earlier data is history."""
    end: Date | None = None
    """The run ends on the last bar on or before this date, month or year."""
    rebalance: CheckedSchedule = "monthly"
    """When the strategy decides: on the last bar of each period ("daily" to "yearly", "2 weeks", "3 months"),
    on its first ("month start"), every so many bars, or on a list of dates."""
    delay: Annotated[Bars, Field(ge=0)] | None = None
    """Bars from a decision to its fill. Default: 1 on daily bars, at the open, or where exchanges close at
    different hours; else 0."""
    fill: Fill = "close"
    """The price at which that bar's orders fill."""
    capital: Positive | None = None
    """The account's opening value, in its currency. Default: that of the `initial` holdings and their row of
    cash; else 1,000,000."""
    initial: CheckedInitial = "cash"
    """What it opens with, at no cost: "cash", "benchmark", or a file or table of holdings."""
    flows: CheckedFlows = None
    """Money paid in at a close, or out if negative: amounts by date, a file of `date` and `amount`, or
    `{"every": "monthly", "amount": 1000}`."""
    costs: Annotated[Costs, BeforeValidator(_as_dict)] = field(default_factory=Costs)
    """Transaction and holding costs, as `bf.Costs` or a dict. Nothing is charged by default."""
    limits: Annotated[Limits, BeforeValidator(_as_dict)] = field(default_factory=Limits)
    """Constraints on positions and trades, as `bf.Limits` or a dict. None applies by default."""
    hedge: Hedge | None = None
    """Futures against the book's beta, and forwards against its currencies, as `bf.Hedge` or a dict."""
    walk_forward: Annotated[WalkForward, BeforeValidator(_as_dict)] = field(default_factory=WalkForward)
    """When `fit` is called, and on how much history, as `bf.WalkForward` or a dict."""
    seed: Annotated[Whole, Field(ge=0, le=2**63)] = 0
    """For the generators of Python, numpy and torch."""
    stale_exit_return: Annotated[Number, Field(ge=-1)] = 0.0
    """The decimal return at which a name is closed when it leaves the market without a declared one."""
    formulas: Annotated[dict[str, str] | str | None, ANYTHING_IN_PYTHON] = None
    """Fields for any strategy, each a formula: {name: text}, or "alpha158". See `bf.Formulas`."""

    def __post_init__(self) -> None:
        if self.fill == "open" and self.delay == 0:
            raise InputError(
                "fill: open with delay 0 would trade before the decision. Set delay to 1 or more."
            )
        start, end = self._dates()
        if start is not None and end is not None and start >= end:
            raise InputError(f"start {self.start} is not before end {self.end}. Swap or move them.")

    def _dates(self) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
        start = None if self.start is None else as_date(self.start, "start")
        end = None if self.end is None else as_date(self.end, "end")
        if end is not None and len(str(self.end)) <= len("2020-12"):
            end = pd.Period(str(self.end)).end_time.normalize()
        return start, end

    def on(self, clock: Clock) -> Settings:
        """These settings with their defaults filled in. A delay that would fill in the past is refused.

        The capital stays open where there are holdings, which only the market can value.
        """
        if self.capital is None and not isinstance(self.initial, Mapping):
            return dataclasses.replace(self, capital=DEFAULT_CAPITAL).on(clock)
        least = clock.least_delay(self.fill == "open")
        if self.delay is None:
            return dataclasses.replace(self, delay=max(least, int(clock.frequency == "daily")))
        # Without calendars the hours are only presumed to differ, and the result has a caution.
        if self.delay < least and is_joint(clock.exchange):
            slower = "" if clock.frequency == "daily" else " To wait only a day, rebalance on daily bars."
            raise InputError(
                f"delay is {self.delay}, and {clock.exchange} close at different hours, so an order would "
                f"fill on one before a close that the decision read on another. Set delay to {least} or "
                f"more.{slower}"
            )
        return self

    def span(self, clock: Clock) -> tuple[int, int]:
        """The opening bar and the last bar."""
        end = self._dates()[1]
        first = opening_bar(self.start, clock)
        last = len(clock) - 1 if end is None else clock.bar_on_or_before(end)
        if last <= first:
            raise InputError(
                f"No bar lies between {self.start or 'the start'} and {self.end or 'the end'}. The data "
                f"runs from {clock.dates[0]:%Y-%m-%d} to {clock.dates[-1]:%Y-%m-%d}: choose dates within it."
            )
        return first, last

    def decision_bars(self, clock: Clock) -> np.ndarray:
        """The bars that are due. The opening bar is one, unless the schedule is a list of dates."""
        first, last = self.span(clock)
        due = scheduled(self.rebalance, clock, first)
        due[first] |= isinstance(self.rebalance, str)
        return first + np.flatnonzero(due[first : last + 1])


def settings_among(values: Mapping[str, Any]) -> Settings:
    """From those of `values` that are fields of `Settings`."""
    return Settings(**{name: values[name] for name in values.keys() & Settings.__dataclass_fields__})


class ReplayKeywords(TypedDict, total=False):
    """The settings that `bf.replay` takes."""

    start: Date | None
    end: Date | None
    delay: int | None
    fill: Fill
    capital: float | None
    initial: Initial
    flows: Flows
    costs: Costs | Mapping[str, Any] | None
    limits: Limits | Mapping[str, Any] | None
    hedge: Hedge | Mapping[str, Any] | None
    walk_forward: WalkForward | Mapping[str, Any] | None
    seed: int
    stale_exit_return: float


class SettingsKeywords(ReplayKeywords, total=False):
    """The fields of `bf.Settings`, whose help gives their defaults and units, as a call's keywords."""

    rebalance: Rebalance
    formulas: dict[str, str] | str | None
