"""The event loop."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from btfactor.data.market import Market
from btfactor.engine.account import Traded, close_ledger, open_ledger, run_settings
from btfactor.engine.answers import write_weights
from btfactor.engine.blame import blamed, retold
from btfactor.engine.blend import Blend, netted
from btfactor.engine.cache import Cache
from btfactor.engine.diagnostics import Diagnostic, as_diagnostic, collate
from btfactor.engine.feed import Feed, Fields
from btfactor.engine.fitting import Model, fitted_models, install
from btfactor.engine.jobs import Runner
from btfactor.engine.parallel import seeded
from btfactor.engine.portfolios import deciding
from btfactor.engine.result import Result
from btfactor.engine.settings import Settings
from btfactor.engine.signals import checked_signals
from btfactor.engine.strategy import Strategy
from btfactor.engine.view import Scope, View
from btfactor.engine.windowed import with_features
from btfactor.errors import InputError
from btfactor.ledger.ledger import Ledger
from btfactor.ledger.rules import Limits
from btfactor.progress import track

Around = Callable[[Strategy, Scope], AbstractContextManager[object]]


def _used(windows: Mapping[int, int], decisions: np.ndarray) -> dict[int, tuple[int, int]]:
    """Fit bar and window by the first decision that uses them. A fit that none would use is left out."""
    first_use = np.searchsorted(decisions, list(windows))
    return {
        int(row): fit for row, fit in zip(first_use, windows.items(), strict=True) if row < len(decisions)
    }


def _decisions(scope: Scope, ledger: Ledger, label: str) -> Iterator[tuple[int, View]]:
    """Move the ledger to each decision in turn, and give its row and view. After ruin there are no more."""
    previous = None
    for row, bar in enumerate(track(ledger.decisions.tolist(), label, len(ledger.decisions))):
        ledger.open_bar(bar)
        if ledger.ruined:
            ledger.hold[row:] = True
            return
        yield row, View(scope, bar, previous)
        previous = bar


def _decide(trader: Strategy, view: View, known: int, ledger: Ledger, row: int) -> None:
    """Ask the strategy, if any of its assets is `known` yet, and write its answer into the ledger's `row`."""
    token = deciding.set(view)
    try:
        answer = trader.decide(view) if known else None
    except (Exception, SystemExit) as error:
        raise retold(error, f"{type(trader).__name__}.decide", view.date) from error
    finally:
        deciding.reset(token)
    if answer is None:
        ledger.hold[row] = True
        return
    try:
        write_weights(answer, ledger.targets[row], ledger.market.assets, known)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{type(trader).__name__}.decide on {view.date:%Y-%m-%d}: {error}") from None


def _summary(
    trader: Strategy, scope: Scope, ledger: Ledger, records: list[tuple[int, str, Any]]
) -> list[Diagnostic]:
    recorded, view = collate(records, ledger.market), View(scope, ledger.last)
    with blamed(f"{type(trader).__name__}.summarize", view.date):
        summary = trader.summarize(view, {record.title: record.table.copy() for record in recorded})
        summary = summary if isinstance(summary, Mapping) else {each.title: each for each in summary}
        summarized = [as_diagnostic(title, value) for title, value in summary.items()]
    return [*summarized, *(record for record in recorded if record.title not in summary)]


def _open(market: Market, settings: Settings, decisions: np.ndarray, limited: bool) -> Ledger:
    settings = settings if limited else replace(settings, limits=Limits())
    return open_ledger(market, settings, decisions, np.zeros((len(decisions), len(market.assets))))


def simulate(
    strategy: Strategy,
    market: Market,
    settings: Settings,
    decisions: np.ndarray,
    cache: bool | Cache = True,
    jobs: int | None = None,
    around: Around | None = None,
    limited: bool = True,
) -> Traded:
    """Fit, decide on the bars `decisions`, and trade.

    `around` is entered just before the last decision, by a caller who is after that one and not a summary.
    """
    if isinstance(strategy, Blend):
        ledger = _open(market, settings, decisions, limited)
        sleeves = [
            simulate(each, market, settings, decisions, cache, jobs, around, limited=False)
            for each, _ in strategy.sleeves
        ]
        return netted(strategy, sleeves, ledger)
    first, last = settings.span(market.clock)
    fits: dict[int, tuple[int, int]] = {}
    if strategy.learns:
        windows = settings.walk_forward.windows(market.clock, first, last)
        decisions = decisions[decisions >= min(windows)]
        fits = _used(windows, decisions)
    ledger = _open(market, settings, decisions, limited)
    runner = Runner(settings, Cache() if cache is True else cache or None, jobs)
    with seeded(settings.seed):
        fields = Fields(market, checked_signals(strategy, market, first, last, runner.notes))
    fields = with_features(strategy, fields, last, runner)
    models = fitted_models(strategy, fields, dict(fits.values()), runner)

    scope, trader = Scope(Feed(fields), settings, ledger), strategy.fresh()
    model: Model = {}
    with seeded(settings.seed), ExitStack() as stack:
        for row, view in _decisions(scope, ledger, "Fitting and trading" if fits else "Trading"):
            if row in fits:
                model, outgoing = next(models), model
                install(model, outgoing, trader, strategy)
            if around is not None and row == len(decisions) - 1:
                stack.enter_context(around(strategy, scope))
            _decide(trader, view, scope.feed.known[view.bar], ledger, row)
        ledger.finish()
        diagnostics = [] if around else _summary(trader, scope, ledger, runner.records + scope.records)
    return Traded(ledger, [bar for bar, _ in fits.values() if bar <= ledger.last], diagnostics, runner.notes)


def simulate_until(
    bar: int, strategy: Strategy, market: Market, settings: Settings, decisions: np.ndarray, around: Around
) -> Ledger:
    """`simulate` for the sake of its last decision, on or before `bar`, whatever the settings' end."""
    if bar < (first := replace(settings, end=None).span(market.clock)[0]):
        raise InputError(
            f"The run opens on {market.dates[first]:%Y-%m-%d}, after {market.dates[bar]:%Y-%m-%d}. Choose a "
            "later date or an earlier start."
        )
    # A run needs a bar after its first decision.
    end = market.dates[min(bar + 1, len(market.dates) - 1)]
    return simulate(strategy, market, replace(settings, end=end), decisions, around=around).ledger


def backtest(
    strategy: Strategy,
    market: Market,
    *,
    name: str | None = None,
    cache: bool | Cache = True,
    jobs: int | None = None,
    **terms: Any,
) -> Result:
    """Run `strategy` on `market`. `terms` are the fields of `Settings`: `start`, `rebalance`, `costs`, ...

    `cache` keeps fits and features on disk by content. `jobs` is the number of processes for them; by
    default all cores are used once the work has proved slow. Neither changes the result.
    """
    if not isinstance(strategy, Strategy):
        raise InputError(
            f"strategy is {strategy!r}. Give an instance of a bf.Strategy subclass, as in Momentum()."
        )
    settings = run_settings(market, terms)
    traded = simulate(strategy, market, settings, settings.decision_bars(market.clock), cache, jobs)
    return close_ledger(traded, settings, name or type(strategy).__name__, strategy)
