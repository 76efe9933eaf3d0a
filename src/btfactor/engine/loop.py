"""The event loop. A backtest, `explain`, `orders` and a live account all advance it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from btfactor.api.feature import Feature
from btfactor.api.feed import Feed, Fields
from btfactor.api.portfolio import Portfolio
from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.api.view import Scope
from btfactor.compute.blame import blamed
from btfactor.compute.cache import Cache
from btfactor.compute.parallel import generator_states, global_seed, set_generator_states
from btfactor.data.market import Market
from btfactor.engine.account import Traded, open_ledger
from btfactor.engine.blend import Blend, Netting
from btfactor.engine.fitting import fitted_models
from btfactor.engine.jobs import Runner
from btfactor.engine.opening import valued
from btfactor.engine.trader import Trader, watches
from btfactor.engine.windowed import with_features
from btfactor.errors import InputError
from btfactor.ledger.ledger import Ledger
from btfactor.ledger.saved import LedgerState
from btfactor.progress import track
from btfactor.results.diagnostics import collate


class State(NamedTuple):
    """All that a loop needs in order to go on after its answer on `bar`."""

    bar: int
    ledger: LedgerState
    trader: bytes = b""
    generators: Mapping[str, Any] = {}
    sleeves: Sequence[State] = ()
    weighings: Mapping[int, list[float]] = {}


class Course(NamedTuple):
    """How far a loop goes, and how its heavy work is done."""

    stop: int
    """The last bar on which the strategy is asked."""
    extra_decisions: Collection[int] = ()
    """Bars that are decisions whatever the schedule says."""
    cache: bool | Cache = True
    jobs: int | None = None
    importance: bool = False
    """Whether to probe the strategy. Only the result reads that, so no state holds it."""


def _used(windows: Mapping[int, int], decisions: np.ndarray) -> dict[int, tuple[int, int]]:
    """Fit bar and window by the bar of the first decision that uses them. An unused fit is left out."""
    first_use = np.searchsorted(decisions, list(windows))
    fits = zip(first_use, windows.items(), strict=True)
    return {int(decisions[row]): fit for row, fit in fits if row < len(decisions)}


def _features(strategy: Strategy, market: Market) -> tuple[list[Feature], list[Feature]]:
    """The strategy's own, and those of its portfolio rules."""
    with blamed(f"{type(strategy).__name__}.features", market.dates[0]):
        copy = strategy.fresh()
        rules = [value for value in vars(copy).values() if isinstance(value, Portfolio)]
        own = list(copy.features())
        # A rule may ask for a feature that the strategy has already.
        seen = set(map(repr, own))
        wanted = {repr(feature): feature for rule in rules for feature in rule.features()}
        return own, [feature for key, feature in wanted.items() if key not in seen]


def _fields_read(strategy: Strategy, features: Sequence[Feature], scope: Scope) -> set[str] | None:
    """None if that cannot be told: fits, signals and features without `inputs` see every field."""
    inputs = [feature.inputs for feature in features]
    if strategy.learns or scope.feed.fields.signals or None in inputs:
        return None
    return set(scope.reads.fields).union(*([each] if isinstance(each, str) else each for each in inputs))


class StrategyLoop:
    """One strategy and its ledger. `bar` is the last one on which the strategy has had its turn."""

    def __init__(
        self, strategy: Strategy, settings: Settings, ledger: Ledger, course: Course, state: State | None
    ) -> None:
        self.strategy = strategy
        self.ledger = ledger
        self.bar = state.bar if state else ledger.first - 1
        self._settings = settings
        self._stop = stop = course.stop
        self._saved = state.trader if state else None
        self._generators = state.generators if state else {}
        cache = Cache() if course.cache is True else course.cache or None
        self._runner = Runner(settings, cache, course.jobs or strategy.fit_jobs)
        clock = ledger.market.clock
        decisions = np.union1d(settings.decision_bars(clock), np.array(list(course.extra_decisions), int))
        decisions = decisions[decisions <= stop]
        self._start = ledger.first
        self._fits: dict[int, tuple[int, int]] = {}
        if strategy.learns:
            windows = settings.walk_forward.windows(clock, ledger.first, ledger.last)
            decisions = decisions[decisions >= min(windows)]
            self._fits = _used(windows, decisions)
            self._start = min(self._fits, default=stop + 1)
        self._decisions = set(decisions.tolist())
        self._importance = None
        if course.importance and type(strategy).probe is not Strategy.probe:
            from btfactor.engine.importance import Importance  # its kernels take a while to load

            self._importance = Importance(strategy, ledger, self._decisions)

    @property
    def strategies(self) -> list[StrategyLoop]:
        return [self]

    @cached_property
    def trader(self) -> Trader:
        """Made when first needed, so that a blend holds the signals and features of one sleeve at a time."""
        ledger = self.ledger
        runner = self._runner
        due = dict(fit for used, fit in self._fits.items() if used > self.bar)
        signals = runner.signals(self.strategy, ledger.market, max(self.bar, ledger.first), ledger.last)
        own, of_rules = _features(self.strategy, ledger.market)
        # A fit reads the whole history, and a loop that goes on without one mostly its new bars.
        read = slice(0 if due or self._saved is None else self.bar, ledger.last + 1)
        for_fits = with_features(own, Fields(ledger.market, signals), read, runner)
        fields = with_features(of_rules, for_fits, read, runner)
        trader = Trader(self.strategy, Scope(Feed(fields), self._settings, ledger), ledger, self._saved)
        self._features = own + of_rules
        self._models = fitted_models(self.strategy, for_fits, due, runner, trader.fitted)
        return trader

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        with global_seed(self._settings.seed):
            set_generator_states(self._generators)
            yield
            self._generators = generator_states()

    def advance(self, stop: int) -> None:
        """Fit, decide, watch and trade up to the answer on bar `stop`, which is not yet filled."""
        ledger = self.ledger
        trader = self.trader
        watching = watches(self.strategy)
        turns = range(max(self._start, self.bar + 1), stop + 1)
        bars = [bar for bar in turns if watching or bar in self._decisions]
        label = "Fitting and trading" if self._fits else "Trading"
        with self._own_generators():
            for bar in track(bars, label, len(bars)) if len(bars) > 1 else bars:
                ledger.open_bar(bar)
                if ledger.ruined:
                    break
                if bar in self._fits:
                    trader.use(next(self._models))
                if bar in self._decisions:
                    if self._importance:
                        self._importance.measure(trader, bar)
                    trader.decide(bar)
                else:
                    trader.watch(bar)
        ledger.open_bar(stop)
        self.bar = max(self.bar, stop)

    def state(self) -> State:
        since = min(self.trader.last_calls.values(), default=self.ledger.first)
        return State(self.bar, self.ledger.state(since), self.trader.packed(), self._generators)

    def finish(self, summaries: bool = True) -> Traded:
        """Go on to the end. Without `summaries`, the diagnostics are the raw records."""
        self.advance(self._stop)
        ledger = self.ledger.finish()
        trader = self.trader
        scope = trader.scope
        records = self._runner.records + scope.records
        with self._own_generators():
            diagnostics = trader.summarize(records) if summaries else collate(records, ledger.market)
        fitted = [bar for bar, _ in self._fits.values() if bar <= ledger.last]
        read = _fields_read(self.strategy, self._features, scope)
        del self.trader, self._models
        notes = self._runner.notes + (self._importance.notes if self._importance else [])
        importance = self._importance.tables() if self._importance else {}
        return Traded(ledger, fitted, diagnostics, notes, read, scope.forecasts, importance)


class BlendLoop:
    """A loop for each sleeve of a blend, and the ledger that trades their sum."""

    def __init__(
        self, blend: Blend, settings: Settings, ledger: Ledger, course: Course, state: State | None
    ) -> None:
        self.ledger = ledger
        self.bar = state.bar if state else ledger.first - 1
        self._stop = course.stop
        self._sleeves = list[Loop]()
        for place, each in enumerate(blend.parts):
            own = blend.settings_of(each, settings)
            alone = open_ledger(ledger.market, own, measured=False)
            is_whole = ledger.limits_targets and len(blend.parts) == 1
            alone = replace(alone, limits_targets=is_whole or "limits" in each.own_settings, is_notional=True)
            self._sleeves.append(open_loop(each.strategy, own, alone, course, state and state.sleeves[place]))
        ledgers = [sleeve.ledger for sleeve in self._sleeves]
        self._netting = Netting(blend, ledgers, ledger, state.weighings if state else {})

    @property
    def strategies(self) -> list[StrategyLoop]:
        return [each for sleeve in self._sleeves for each in sleeve.strategies]

    def advance(self, stop: int) -> None:
        for sleeve in self._sleeves:
            sleeve.advance(stop)
        self._netting.submit(self.bar, stop)
        self.ledger.open_bar(stop)
        self.bar = max(self.bar, stop)

    def state(self) -> State:
        sleeves = [sleeve.state() for sleeve in self._sleeves]
        weighings = dict(self._netting.weighings)
        return State(self.bar, self.ledger.state(self.ledger.bar), sleeves=sleeves, weighings=weighings)

    def finish(self, summaries: bool = True) -> Traded:
        sleeves = [sleeve.finish(summaries) for sleeve in self._sleeves]
        self._netting.submit(self.bar, self._stop)
        return self._netting.finish(sleeves)


Loop = StrategyLoop | BlendLoop


def open_loop(
    strategy: Strategy, settings: Settings, ledger: Ledger, course: Course, state: State | None = None
) -> Loop:
    """A loop at its opening bar or, on a market with the same bars up to there, at `state`."""
    if state:
        ledger.restore(state.ledger)
    if isinstance(strategy, Blend):
        return BlendLoop(strategy, settings, ledger, course, state)
    return StrategyLoop(strategy, settings, ledger, course, state)


def whole_loop(
    strategy: Strategy,
    market: Market,
    settings: Settings,
    cache: bool | Cache,
    jobs: int | None,
    importance: bool = False,
) -> Loop:
    """That of a backtest."""
    ledger = open_ledger(market, settings)
    return open_loop(strategy, settings, ledger, Course(ledger.last, (), cache, jobs, importance))


def loop_until(
    strategy: Strategy, market: Market, settings: Settings, course: Course, state: State | None = None
) -> Loop:
    """A loop for the sake of its answer on `course.stop`, whatever the settings' end."""
    if course.stop < (first := replace(settings, end=None).span(market.clock)[0]):
        raise InputError(
            f"The run opens on {market.dates[first]:%Y-%m-%d}, after {market.dates[course.stop]:%Y-%m-%d}. "
            "Choose a later date or an earlier start."
        )
    # A run needs a bar after its opening one, and after its first fit.
    end = market.dates[min(course.stop + 1, len(market.dates) - 1)]
    settings = valued(replace(settings, end=end), market)
    return open_loop(strategy, settings, open_ledger(market, settings, measured=False), course, state)
