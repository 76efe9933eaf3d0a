"""View: all that a strategy can know at one close."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from btfactor.api.arrays import AssetArray
from btfactor.api.feed import LONGEST_WINDOW, Feed, Reads
from btfactor.api.labels import Samples, forward_returns
from btfactor.api.residual_labels import residual_labels
from btfactor.api.schedule import Rebalance, decisions_per_year, scheduled
from btfactor.api.sequences import Sequences, Standardiser
from btfactor.api.settings import Settings, opening_bar
from btfactor.data.benchmark import benchmark_weights, series_values
from btfactor.data.clock import Clock, Frequency
from btfactor.data.panels import row_blocks
from btfactor.errors import HistoryError, InputError, did_you_mean
from btfactor.ledger import tables
from btfactor.ledger.checks import require_count
from btfactor.ledger.costs import Costs
from btfactor.ledger.coverage import require_current
from btfactor.ledger.events import events
from btfactor.ledger.ledger import Ledger
from btfactor.ledger.limits import Limits
from btfactor.ledger.shown import Shown
from btfactor.results.diagnostics import Record, Unit, checked_unit
from btfactor.results.metrics import measured_periods


@dataclass(eq=False)
class Scope:
    """What the views of one fit, feature chunk or event loop share."""

    feed: Feed
    settings: Settings
    ledger: Ledger | None = None
    train: int | None = None
    records: list[Record] = field(default_factory=list)
    forecasts: dict[int, np.ndarray] = field(default_factory=dict)
    """The scores of each bar that had any."""
    reads: Reads = field(default_factory=Reads)
    shown: Shown = field(default_factory=Shown)
    rule_memory: Any = None
    """Belongs to `api.memory`."""

    def setting(self, name: str) -> Any:
        self.reads.settings.add(name)
        return getattr(self.settings, name)

    def ledger_for(self, reader: str) -> Ledger:
        if self.ledger is None:
            raise InputError(
                f"{reader} needs the account, and a fit or a feature has no portfolio. Use it in decide or "
                "watch."
            )
        return self.ledger


def scope_of(view: View) -> Scope:
    """What lies behind a view, with the future. Only for btfactor's own code, which must note its `reads`."""
    return view._scope


def account_of(view: View, reader: str) -> Ledger:
    """The ledger as it was on the view's bar. `reader` is named in the error where there is none."""
    ledger = view._scope.ledger_for(reader)
    return ledger if view._final else ledger.as_of(view.bar)


class View:
    """The market as known at the close of one bar. Arrays run along `assets`, which grows as names enter.

    The engine passes one to `decide`, `forecast`, `watch`, `fit` and `compute`. `view.bar` is the number of
    bars before this one.
    """

    __slots__ = ("_count", "_final", "_previous", "_scope", "bar")

    def __init__(self, scope: Scope, bar: int, previous: int | None = None, final: bool = False) -> None:
        """`previous` is the bar of the last decision. A `final` view shows the account after the run."""
        self._scope = scope
        self._previous = previous
        self._final = final
        self._count = scope.feed.known[bar]
        self.bar = bar
        """How many bars of history lie before this one."""

    def __repr__(self) -> str:
        return f"View({self.date:%Y-%m-%d}, {self._count} assets)"

    def window(self, field: str, n: int) -> np.ndarray:
        """The last `n` bars of a field, ending now: read-only, n x assets, NaN where history is short."""
        self._scope.reads.fields[field] = self.bar
        return self._scope.feed.window(field, self.bar, n)

    def latest(self, field: str) -> np.ndarray:
        """The field's value on this bar, per asset."""
        return self.window(field, 1)[0]

    def cross_section(self, *fields: str) -> np.ndarray:
        """Members x fields, now: the rows of `universe`, laid out as `samples.x` is. Quick for many
        fields."""
        self._scope.reads.add_fields(fields, self.bar)
        members = self._scope.feed.market.universe[self.bar : self.bar + 1, : self._count]
        return self._scope.feed.cells(fields, np.array([self.bar]), members)

    def panel(self, *fields: str, bars: np.ndarray | None = None) -> np.ndarray:
        """Assets x fields now or, for increasing `bars`, bars x assets x fields. NaN outside the universe."""
        rows = np.array([self.bar]) if bars is None else np.asarray(bars)
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or (np.diff([-1, *rows, self.bar + 1]) <= 0).any():
            raise InputError(f"view.panel needs increasing bars from 0 to {self.bar}, such as `book.bars`.")
        self._scope.reads.add_fields(fields, self.bar)
        members = self._scope.feed.market.universe[rows, : self._count]
        cells = self._scope.feed.cells(fields, rows, members)
        panel = np.full((*members.shape, cells.shape[1]), np.nan, cells.dtype)
        panel[members] = cells
        return panel[0] if bars is None else panel

    def frame(self, field: str, n: int) -> pd.DataFrame:
        """`window` as a DataFrame. Rows before the first bar are dated NaT."""
        values = self.window(field, n)
        dates = self.dates[-n:]
        if values.ndim != 2:
            raise InputError(f"'{field}' has {values.shape[2]} values per asset. Read it with view.window.")
        padding = pd.DatetimeIndex([pd.NaT] * (n - len(dates)), dtype=dates.dtype, name=dates.name)
        return pd.DataFrame(values, padding.append(dates), self.assets, copy=True)

    def risk_free(self, n: int) -> np.ndarray:
        """The risk-free return of the last `n` bars, NaN where history is short."""
        market = self._scope.feed.market
        require_current(market.risk_free, market, self.bar, "risk_free")
        return self._last(market.risk_free, "risk_free", n)

    def series(self, name: str, n: int) -> np.ndarray:
        """The last `n` values of a market-wide series, ending now, NaN where history is short.

        "benchmark" is the benchmark's total-return index.
        """
        stale_exit_return = self._scope.setting("stale_exit_return") if name == "benchmark" else 0.0
        self._scope.reads.series.add(name)
        market = self._scope.feed.market
        values = series_values(market, name, stale_exit_return)
        if name == "benchmark":
            require_current(values, market, self.bar, name)
        return self._last(values, name, n)

    def _last(self, values: np.ndarray, name: str, n: int) -> np.ndarray:
        if not isinstance(n, int | np.integer) or not 0 < n <= LONGEST_WINDOW:
            raise InputError(f"{n!r} bars of '{name}' were asked for. Ask for 1 to {LONGEST_WINDOW:,}.")
        recent = values[max(self.bar + 1 - n, 0) : self.bar + 1]
        return np.concatenate([np.full(n - len(recent), np.nan), recent])

    @property
    def benchmark_weights(self) -> np.ndarray:
        """What the benchmark holds at this close, per asset. They sum to 1, or to 0 before it begins."""
        self._scope.reads.series.add("benchmark weights")
        weights = benchmark_weights(self._scope.feed.market)[self.bar, : self._count].view(AssetArray).copy()
        weights.assets = self.assets
        return weights

    @property
    def date(self) -> pd.Timestamp:
        """The date of this bar. The view knows its close, and nothing later."""
        return self._scope.feed.market.dates[self.bar]

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The dates of all bars up to this one."""
        return self._scope.feed.market.dates[: self.bar + 1]

    @property
    def clock(self) -> Clock:
        """The bars so far, with the calendar that says which of them end a period."""
        return self._scope.feed.market.clock.until(self.bar)

    @property
    def frequency(self) -> Frequency:
        """The length of a bar: "daily", "weekly" or "monthly"."""
        return self._scope.feed.market.frequency

    @property
    def bars_per_year(self) -> int:
        """The number of bars in a year: 252 for US daily bars, 365 for a market that never closes."""
        return self._scope.feed.market.clock.bars_per_year

    @property
    def assets(self) -> pd.Index:
        """The names that have entered the universe or the benchmark so far, in order of entry."""
        return self._scope.feed.assets(self._count)

    def require_asset(self, name: str, setting: str) -> None:
        """Raise `InputError` unless the asset `name` has entered. `setting` is the parameter to blame."""
        if name not in self.assets:
            raise InputError(f"{setting} is '{name}'. {did_you_mean(name, self.assets)}")

    @property
    def universe(self) -> np.ndarray:
        """A mask of the members that trade now, or have only just missed a bar or two."""
        members = self._scope.feed.market.universe[self.bar, : self._count].view(AssetArray).copy()
        members.assets = self.assets
        return members

    def traded(self, lag: int = 0) -> np.ndarray:
        """A mask of the names that had a quote `lag` bars ago, and volume if that is known."""
        if not 0 <= lag <= self.bar:
            raise InputError(f"view.traded was given a lag of {lag}. Give 0 to {self.bar}.")
        return self._scope.feed.market.tradable[self.bar - lag, : self._count].copy()

    @property
    def is_factor(self) -> np.ndarray:
        """A mask of the hedges given under `factors`, which can be held but are never in the universe."""
        return self._scope.feed.market.is_factor[: self._count].copy()

    @property
    def fields(self) -> tuple[str, ...]:
        """The names that `window` can read: the data's fields, signals, formulas and features."""
        return self._scope.feed.fields.names

    @property
    def groups(self) -> pd.DataFrame:
        """Assets x groupings, such as `sector`; it has no columns if the data has no groups."""
        groups = self._scope.feed.market.groups
        return pd.DataFrame(index=self.assets) if groups is None else groups.take(np.arange(self._count))

    @property
    def equity(self) -> float:
        """In currency, before any fill on this bar. Flows move it: take drawdowns from `performance`."""
        return account_of(self, "view.equity").equity

    @property
    def weights(self) -> np.ndarray:
        """The holdings plus pending orders, after limits. To ask for one of these weights is no order."""
        return self._scope.shown.weights(account_of(self, "view.weights"))[: self._count]

    @property
    def firm_weights(self) -> np.ndarray:
        """`weights` without the orders that are blocked or capped, and so may never fill."""
        return self._scope.shown.firm_weights(account_of(self, "view.firm_weights"))[: self._count]

    @property
    def held(self) -> np.ndarray:
        """The weights of the holdings after drift, without pending orders or any fill at this close."""
        return self._scope.shown.held(account_of(self, "view.held"))[: self._count]

    @property
    def events(self) -> pd.DataFrame:
        """`date, kind, asset, value, detail` since the last decision or, in `watch`, its last call."""
        return events(self._scope.ledger_for("view.events"), self._previous, self.bar)

    @property
    def performance(self) -> pd.DataFrame:
        """The ledger's `return`, `gross_return`, `risk_free` and more, from the first fill to now."""
        ledger = self._scope.ledger_for("view.performance")
        bars = tables.totals(ledger).iloc[: self.bar - ledger.first + 1]
        rates = ledger.quotes.risk_free[ledger.first : ledger.first + len(bars)]
        return measured_periods(bars.assign(risk_free=rates), self.frequency, ledger.fill)

    @property
    def seed(self) -> int:
        """A 32-bit seed made from the run's seed and this date."""
        return int(
            np.random.SeedSequence([self._scope.setting("seed"), self.date.toordinal()]).generate_state(1)[0]
        )

    @property
    def delay(self) -> int:
        """Bars from a decision to its fill."""
        return self._scope.setting("delay")

    @property
    def rebalance(self) -> Rebalance:
        """The run's rebalance schedule, as in `bf.Settings`."""
        return self._scope.setting("rebalance")

    @property
    def decision_bars(self) -> np.ndarray:
        """The bars so far that the schedule makes due, those before the run's start included."""
        clock = self.clock
        counts_bars = isinstance(self.rebalance, int) and self.rebalance > 1
        opening = opening_bar(self._scope.setting("start"), clock) if counts_bars else 0
        return np.flatnonzero(scheduled(self.rebalance, clock, opening))

    @property
    def decisions_per_year(self) -> float:
        """How many rebalances the schedule has in a year."""
        return decisions_per_year(self.rebalance, self._scope.feed.market.clock)

    @property
    def costs(self) -> Costs:
        """The run's costs."""
        return self._scope.setting("costs")

    @property
    def limits(self) -> Limits:
        """The run's limits."""
        return self._scope.setting("limits")

    @property
    def train(self) -> int:
        """Bars in a fit's training window; elsewhere, all history. A window may reach further back."""
        return self.bar if self._scope.train is None else self._scope.train

    def _labels(
        self, horizon: int | None, plain: bool, beyond: Sequence[str] | None, every: int = 1
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bars = self.decision_bars
        if self._scope.ledger is not None and isinstance(self.rebalance, str):
            bars = np.union1d(bars, [self._scope.ledger.first])
        bars = bars[bars >= self.bar - self.train]
        if horizon is not None:
            require_count(horizon, "horizon", 1)
        until = bars[1:] if horizon is None else bars + horizon
        until = until[until + self.delay <= self.bar]
        kept = slice((len(until) - 1) % every, len(until), every)
        bars = bars[kept]
        until = until[kept]
        rule = self.delay, self._scope.setting("stale_exit_return"), self.bar, self._scope.setting("fill")
        if self._scope.feed.fields.allowed is not None:
            self._scope.reads.series.add("fill prices")  # a feature's `inputs` need not have them
        earned, ended = forward_returns(self._scope.feed.market, bars, until, *rule, plain)
        earned = earned[:, : self._count].copy()
        if beyond is not None:
            beyond = [beyond] if isinstance(beyond, str) else beyond
            self._scope.reads.add_fields(beyond, self.bar)
            earned = residual_labels(self._scope.feed.fields, beyond, bars, earned, until - bars)
        return bars, earned, np.where(np.isnan(earned), -1, ended[:, : self._count])

    def labels(
        self, horizon: int | None = None, *, plain: bool = False, beyond: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Decision dates x assets: the decimal return of buying then, and selling `horizon` bars later.

        By default it is sold at the next decision. The table covers the training window, and follows the
        run's delay and rules for gaps. A holding that has not ended by now is NaN, so none needs purging.
        `plain` gives the return between the two prices even if they were locked, and NaN if either is silent.
        With `beyond`, a label is what those fields and the market leave of the return, over the asset's
        volatility, and at most 5 in size. A `bf.RiskModel` has its factors in the field `risk_loadings`.
        """
        bars, earned, _ = self._labels(horizon, plain, beyond)
        return pd.DataFrame(earned, self.dates[bars], self.assets)

    def samples(
        self,
        *fields: str,
        horizon: int | None = None,
        every: int = 1,
        plain: bool = False,
        beyond: Sequence[str] | None = None,
    ) -> Samples:
        """The finished `labels`, each with the value that `fields` had at its decision.

        `every` keeps one decision in that many, counted back from the latest.
        """
        require_count(every, "every", 1)
        bars, earned, ended = self._labels(horizon, plain, beyond, every)
        rows, assets = np.nonzero(ended >= 0)
        x = self._scope.feed.cells(fields, bars, ended >= 0)
        return Samples(x, earned[rows, assets], bars[rows], ended[rows, assets], assets)

    def sequences(
        self,
        *fields: str,
        horizon: int | None = None,
        plain: bool = False,
        beyond: Sequence[str] | None = None,
        warm_up: int = 20,
    ) -> Sequences:
        """Each asset's history of `fields` over the training window, bar by bar, with the finished `labels`.

        A model reads `warm_up` rows before its scores count, so the rows start that many bars earlier.
        """
        require_count(warm_up, "warm_up", 0)
        decisions, earned, ended = self._labels(horizon, plain, beyond)
        if not (ended >= 0).any():
            raise HistoryError("No label has ended yet.")
        bars = np.arange(max(self.bar - self.train - warm_up, 0), self.bar + 1)
        members = self._scope.feed.market.universe[bars, : self._count]
        x = self._scope.feed.cells(fields, bars, members).astype(np.float32, copy=False)
        standardiser = Standardiser.of(x)
        for block in row_blocks(x.shape):
            x[block] = standardiser(x[block])
        rows, assets = np.nonzero(members)
        decided = np.isin(bars, decisions)[rows]
        y = np.full(len(x), np.nan)
        y[decided] = earned[members[decisions - bars[0]]]
        ends = np.full(len(x), -1)
        ends[decided] = ended[members[decisions - bars[0]]]
        return Sequences(x, y, bars[rows], ends, assets, fields, warm_up, self._count, standardiser)

    def record(self, name: str, value: Any, *, unit: Unit = "", description: str = "") -> None:
        """Keep a number, a dict, an array along `assets`, a Series or a DataFrame for the tear sheet.

        `unit` labels the numbers: one text for all, or a dict by key or column. One that starts with "%",
        such as "% a year", marks decimals, so 0.05 is shown as 5%. `description` is printed underneath.
        """
        if isinstance(value, np.ndarray) and value.ndim:
            if value.shape != (self._count,):
                raise InputError(
                    f"The array recorded as '{name}' has shape {value.shape}, not one value for each of the "
                    f"{self._count} assets. Record other shapes as a Series or DataFrame."
                )
            value = value.astype(float)
        unit = checked_unit(unit, name)
        self._scope.records.append((self.bar, str(name), copy.deepcopy(value), unit, str(description or "")))
