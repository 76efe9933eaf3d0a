"""The event loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from btfactor.api.feature import Feature
from btfactor.api.feed import Feed, Fields
from btfactor.api.portfolio import Portfolio
from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.api.view import Scope
from btfactor.compute.blame import blamed
from btfactor.compute.cache import Cache
from btfactor.compute.parallel import global_seed
from btfactor.data.market import Market
from btfactor.engine.account import Traded, open_ledger
from btfactor.engine.blend import Blend, netted
from btfactor.engine.fitting import fitted_models
from btfactor.engine.jobs import Runner
from btfactor.engine.observer import Observer
from btfactor.engine.trader import Trader, watches
from btfactor.engine.windowed import with_features
from btfactor.errors import InputError
from btfactor.ledger.ledger import Ledger
from btfactor.progress import track
from btfactor.results.diagnostics import collate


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


@dataclass(frozen=True)
class Simulation:
    """How strategies are run. Nothing here changes what they earn, unless the observer steps in."""

    cache: bool | Cache = True
    jobs: int | None = None
    observer: Observer | None = None
    summaries: bool = True
    """Whether `summarize` is called. Without it, the diagnostics are the raw records."""

    def run(self, strategy: Strategy, market: Market, settings: Settings) -> Traded:
        """Fit, decide, watch and trade."""
        ledger = open_ledger(market, settings)
        return self._trade(strategy, settings, ledger, ledger.last, False)

    def until(
        self, bar: int, strategy: Strategy, market: Market, settings: Settings, due: bool = False
    ) -> Ledger:
        """`run` for the sake of its answer on `bar`, whatever the settings' end. `due` makes it a
        decision."""
        if bar < (first := replace(settings, end=None).span(market.clock)[0]):
            raise InputError(
                f"The run opens on {market.dates[first]:%Y-%m-%d}, after {market.dates[bar]:%Y-%m-%d}. "
                "Choose a later date or an earlier start."
            )
        # The ledger goes on as far as that answer's fill. A run needs a bar after its opening one.
        settings = replace(
            settings, end=market.dates[min(bar + max(settings.delay or 0, 1), len(market.dates) - 1)]
        )
        ledger = open_ledger(market, settings, measured=False)
        return self._trade(strategy, settings, ledger, bar, due).ledger

    def _trade(self, strategy: Strategy, settings: Settings, ledger: Ledger, stop: int, due: bool) -> Traded:
        """Ask the strategy up to bar `stop`, which is a decision if it is `due`, and finish its ledger."""
        market = ledger.market
        if isinstance(strategy, Blend):
            sleeves = []
            for each in strategy.parts:
                terms = strategy.settings_of(each, settings)
                alone = open_ledger(market, terms, measured=False)
                is_whole = ledger.limits_targets and len(strategy.parts) == 1
                alone = replace(alone, limits_targets=is_whole or "limits" in each.own_settings)
                sleeves.append(self._trade(each.strategy, terms, alone, stop, due))
            return netted(strategy, sleeves, ledger, self.observer)
        decisions = settings.decision_bars(market.clock)
        decisions = np.union1d(decisions[decisions <= stop], np.array([stop] * due, int))
        start = ledger.first
        fits: dict[int, tuple[int, int]] = {}
        if strategy.learns:
            windows = settings.walk_forward.windows(market.clock, ledger.first, ledger.last)
            decisions = decisions[decisions >= min(windows)]
            fits = _used(windows, decisions)
            start = min(fits, default=stop + 1)
        runner = Runner(settings, Cache() if self.cache is True else self.cache or None, self.jobs)
        signals = runner.signals(strategy, market, ledger.first, ledger.last)
        own, of_rules = _features(strategy, market)
        fields = with_features(own, Fields(market, signals), ledger.last, runner)
        models = fitted_models(strategy, fields, dict(fits.values()), runner)
        fields = with_features(of_rules, fields, ledger.last, runner)

        scope = Scope(Feed(fields), settings, ledger)
        trader = Trader(strategy, scope, ledger, self.observer)
        bars = list(range(start, stop + 1)) if watches(strategy) else decisions.tolist()
        deciding = set(decisions.tolist())
        with global_seed(settings.seed):
            for bar in track(bars, "Fitting and trading" if fits else "Trading", len(bars)):
                ledger.open_bar(bar)
                if ledger.ruined:
                    break
                if bar in fits:
                    trader.use(next(models))
                if bar in deciding:
                    trader.decide(bar)
                else:
                    trader.watch(bar)
            ledger.finish()
            records = runner.records + scope.records
            diagnostics = trader.summarize(records) if self.summaries else collate(records, market)
        fitted = [bar for bar, _ in fits.values() if bar <= ledger.last]
        read = _fields_read(strategy, own + of_rules, scope)
        return Traded(ledger, fitted, diagnostics, runner.notes, read, scope.forecasts)
