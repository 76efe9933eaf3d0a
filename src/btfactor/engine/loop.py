"""The event loop."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.market import Market
from btfactor.data.panels import labels
from btfactor.engine.account import close_ledger, open_ledger, run_settings
from btfactor.engine.blame import blamed, retold
from btfactor.engine.cache import Cache
from btfactor.engine.diagnostics import Diagnostic, as_diagnostic, collate
from btfactor.engine.feed import Feed, Fields
from btfactor.engine.fitting import Model, fitted_models, install
from btfactor.engine.jobs import Runner
from btfactor.engine.parallel import seeded
from btfactor.engine.result import Result
from btfactor.engine.signals import checked_signals
from btfactor.engine.strategy import Strategy
from btfactor.engine.view import Scope, View
from btfactor.engine.windowed import with_features
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.ledger import Ledger
from btfactor.progress import track


def write_weights(answer: Any, row: np.ndarray, assets: pd.Index, count: int) -> None:
    """Write what `decide` returned into a row of zeros along `assets`, of which `count` are known."""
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
        row[:count] = answer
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
    (first, last), decisions = settings.span(market.clock), settings.decision_bars(market.clock)
    fits: dict[int, tuple[int, int]] = {}
    if strategy.learns:
        windows = settings.walk_forward.windows(market.clock, first, last)
        decisions = decisions[decisions >= min(windows)]
        fits = _used(windows, decisions)
    ledger = open_ledger(market, settings, decisions, np.zeros((len(decisions), len(market.assets))))
    runner = Runner(settings, Cache() if cache is True else cache or None, jobs)
    with seeded(settings.seed):
        fields = Fields(market, checked_signals(strategy, market, first, last))
    fields = with_features(strategy, fields, last, runner)
    models = fitted_models(strategy, fields, dict(fits.values()), runner)

    scope, trader, hook = (
        Scope(Feed(fields, last), settings, ledger),
        strategy.fresh(),
        f"{type(strategy).__name__}.decide",
    )
    model: Model = {}
    previous = None
    with seeded(settings.seed):
        for row, bar in enumerate(
            track(decisions.tolist(), "Fitting and trading" if fits else "Trading", len(decisions))
        ):
            ledger.open_bar(bar)
            if ledger.ruined:
                break
            if row in fits:
                model, outgoing = next(models), model
                install(model, outgoing, trader, strategy)
            try:
                answer = trader.decide(View(scope, bar, previous)) if scope.feed.known[bar] else None
            except Exception as error:
                raise retold(error, hook, market.dates[bar]) from error
            if answer is None:
                ledger.hold[row] = True
            else:
                try:
                    write_weights(answer, ledger.targets[row], market.assets, scope.feed.known[bar])
                except (TypeError, ValueError) as error:
                    raise InputError(f"{hook} on {market.dates[bar]:%Y-%m-%d}: {error}") from None
            previous = bar
        else:
            row = len(decisions)
        ledger.hold[row:] = True
        diagnostics = _summary(trader, scope, ledger.finish(), runner.records + scope.records)
    fit_bars = [bar for bar, _ in fits.values() if bar <= ledger.last]
    return close_ledger(
        ledger, settings, name or type(strategy).__name__, strategy, fit_bars, diagnostics, runner.notes
    )
