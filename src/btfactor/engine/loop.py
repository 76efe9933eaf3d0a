"""The event loop."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.market import Market
from btfactor.data.panels import labels
from btfactor.engine.account import Traded, close_ledger, open_ledger, run_settings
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
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.ledger import Ledger
from btfactor.ledger.rules import Limits
from btfactor.progress import track

_MASK = np.dtype(bool)
Around = Callable[[Strategy, Scope], AbstractContextManager[object]]


def write_weights(answer: Any, row: np.ndarray, assets: pd.Index, count: int) -> None:
    """Write what `decide` returned into a row of zeros along `assets`, of which `count` are known."""
    if getattr(answer, "dtype", None) is _MASK:
        raise InputError("it returned a mask. Return weights, such as mask / mask.sum().")
    if type(answer) is not np.ndarray and isinstance(answer, Mapping | pd.Series):
        answer = pd.Series(answer, dtype=float)
        names = labels(answer.index)
        if names.has_duplicates:
            raise InputError(f"it gave {names[names.duplicated()][0]} two weights. Give one.")
        columns = assets.get_indexer(names)
        if (columns < 0).any():
            name = names[columns.argmin()]
            raise InputError(
                f"it gave a weight to '{name}', which is no asset. {did_you_mean(name, assets[:count])}"
            )
        row[columns] = answer.to_numpy()
    elif np.shape(answer) == (count,):
        row[:count] = answer.filled(0) if isinstance(answer, np.ma.MaskedArray) else answer
    else:
        raise InputError(
            f"it returned a {type(answer).__name__} of shape {np.shape(answer)}. Return one weight for "
            f"each of the {count} view.assets, a Series or dict by asset, or None to hold."
        )
    if not math.isfinite(row.dot(row)):
        column = np.nan_to_num(np.abs(row), nan=np.inf).argmax()
        raise InputError(
            f"it gave {assets[column]} a weight of {row[column]}. Give a finite weight; 0 holds none."
        )


def _used(windows: Mapping[int, int], decisions: np.ndarray) -> dict[int, tuple[int, int]]:
    """Fit bar and window by the first decision that uses them. A fit that none would use is left out."""
    first_use = np.searchsorted(decisions, list(windows))
    return {
        int(row): fit for row, fit in zip(first_use, windows.items(), strict=True) if row < len(decisions)
    }


def _summary(
    trader: Strategy, scope: Scope, ledger: Ledger, records: list[tuple[int, str, Any]]
) -> list[Diagnostic]:
    recorded, view = collate(records, ledger.market), View(scope, ledger.last)
    with blamed(f"{type(trader).__name__}.summarize", view.date):
        summary = trader.summarize(view, {record.title: record.table.copy() for record in recorded})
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

    scope, trader, hook = (
        Scope(Feed(fields), settings, ledger),
        strategy.fresh(),
        f"{type(strategy).__name__}.decide",
    )
    model: Model = {}
    previous = None
    with seeded(settings.seed), ExitStack() as stack:
        stack.callback(deciding.reset, deciding.set(None))
        for row, bar in enumerate(
            track(decisions.tolist(), "Fitting and trading" if fits else "Trading", len(decisions))
        ):
            ledger.open_bar(bar)
            if ledger.ruined:
                break
            if row in fits:
                model, outgoing = next(models), model
                install(model, outgoing, trader, strategy)
            if around is not None and row == len(decisions) - 1:
                stack.enter_context(around(strategy, scope))
            deciding.set(view := View(scope, bar, previous))
            try:
                answer = trader.decide(view) if scope.feed.known[bar] else None
            except (Exception, SystemExit) as error:
                raise retold(error, hook, market.dates[bar]) from error
            if answer is None:
                ledger.hold[row] = True
            else:
                try:
                    write_weights(answer, ledger.targets[row], market.assets, scope.feed.known[bar])
                except (TypeError, ValueError, RuntimeError) as error:
                    raise InputError(f"{hook} on {market.dates[bar]:%Y-%m-%d}: {error}") from None
            previous = bar
        else:
            row = len(decisions)
        deciding.set(None)
        ledger.hold[row:] = True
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
