"""The two ends that `backtest` and `replay` share: opening a ledger, and turning it into a Result."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.api.feed import Fields
from btfactor.api.funding import flows_by_bar
from btfactor.api.settings import DEFAULT_CAPITAL, Settings
from btfactor.data.benchmark import benchmark_returns
from btfactor.data.health.findings import flaws
from btfactor.data.market import Market
from btfactor.data.notes import Run, biases
from btfactor.engine.benchmark import benchmark_label
from btfactor.engine.forecasts import forecast_tables
from btfactor.engine.opening import opening_weights, valued
from btfactor.engine.universe import universe_table
from btfactor.errors import InputError
from btfactor.ledger import tables
from btfactor.ledger.coverage import require_coverage, require_current
from btfactor.ledger.decisions import Decisions
from btfactor.ledger.estimates import Estimates
from btfactor.ledger.events import events
from btfactor.ledger.futures import with_whole_contracts
from btfactor.ledger.hedging import hedged_market
from btfactor.ledger.ledger import Ledger
from btfactor.ledger.varying import texts_of
from btfactor.parameters import Parameterised
from btfactor.plain import plain
from btfactor.results.active import Active
from btfactor.results.attribution import Attribution
from btfactor.results.diagnostics import Diagnostic
from btfactor.results.result import About, LazyTables, Result, fields_used
from btfactor.words import day

_QUOTES = re.compile(r"\b(?:open|high|low|close|volume)\b", re.IGNORECASE)


class Traded(NamedTuple):
    """A finished ledger, the bars of the strategy's fits, and what it had to say."""

    ledger: Ledger
    fits: Sequence[int] = ()
    diagnostics: Sequence[Diagnostic] = ()
    notes: Sequence[str] = ()
    fields: Collection[str] | None = None
    """Those that the strategy read; None if it may have read any."""
    forecasts: Mapping[int, np.ndarray] = {}
    """By bar: the scores of the assets that were known then."""
    importance: Mapping[str, pd.DataFrame] = {}
    """Its tables, by name."""


def run_settings(market: Market, settings: Settings) -> Settings:
    """`settings` as they apply to `market`. A run ends where its universe does."""
    if not isinstance(market, Market):
        raise InputError(f"market is a {type(market).__name__}. Build one with bf.Market.from_prices(...).")
    market = hedged_market(market, settings.hedge)
    settings = valued(settings.on(market.clock), market)
    first, last = settings.span(market.clock)
    if (final := _last_member_bar(market)) >= last:
        return settings
    if final <= first:
        raise InputError(
            f"The universe has no member after {day(market.dates[final])}, and the run opens on "
            f"{day(market.dates[first])}. Set an earlier start, or leave `end` empty for current members."
        )
    return replace(settings, end=day(market.dates[final]))


def _last_member_bar(market: Market) -> int:
    """Delistings may end every membership, but the bars on which they are settled belong to the run."""
    if market.truncated or market.member[-1].any():
        return len(market.dates) - 1
    final = int(np.flatnonzero(market.member.any(axis=1))[-1])
    delisted = market.exits.assets[market.exits.declared & (market.exits.bars == final + 1)]
    return len(market.dates) - 1 if market.member[final].sum() == len(delisted) else final


def _formula_values(market: Market, text: str, is_term: bool) -> np.ndarray:
    """Bars x assets, for a limit or a cost. A term of trading holds for non-members too, at quoted prices."""
    # Few runs need to load the engine.
    from btfactor.features.formulas.evaluation import compute
    from btfactor.features.formulas.source import PanelSource
    from btfactor.features.formulas.translation import translate

    quoted = {name: f"raw({name.lower()})" for name in _QUOTES.findall(text) if is_term}
    source = PanelSource.of(Fields(market))
    graph, results = translate(quoted | {"limit": text}, source)
    bars = np.arange(len(market.dates))
    kept = np.ones(market.returns.shape, bool) if is_term else market.universe
    precision = np.float64 if is_term else np.float32
    values = compute(graph, {"limit": results["limit"]}, source, market.universe, bars, kept, precision)
    return values["limit"].astype(float, copy=False)


def open_ledger(
    market: Market, settings: Settings, decisions: Decisions | None = None, measured: bool = True
) -> Ledger:
    """A ledger on its opening bar, for settings that are `valued`.

    If its returns will be `measured`, a rate or a benchmark that does not cover the run is refused now,
    before any long work. Otherwise they may end early, unless something reads them.
    """
    market = hedged_market(market, settings.hedge)
    first, last = settings.span(market.clock)
    if measured:
        require_coverage(market.risk_free, market, first, last, "risk_free")
    if measured and market.benchmark is not None:
        returns = benchmark_returns(market, settings.stale_exit_return)
        require_coverage(returns, market, first, last, "benchmark")

    def benchmark_for_limits(data: Market) -> np.ndarray:
        returns = benchmark_returns(data, settings.stale_exit_return)
        require_current(returns, data, last, "benchmark")
        require_coverage(returns, data, first, last, "benchmark")
        return returns

    return Ledger(
        market,
        first,
        last,
        decisions or Decisions.empty(*market.returns.shape),
        Estimates(market, benchmark_for_limits, _formula_values),
        delay=settings.delay or 0,
        capital=settings.capital or DEFAULT_CAPITAL,
        costs=settings.costs,
        limits=with_whole_contracts(settings.limits, market),
        stale_exit_return=settings.stale_exit_return,
        fill=settings.fill,
        initial=opening_weights(settings, market),
        flows=flows_by_bar(settings.flows, market.clock, first),
        hedge=settings.hedge,
    )


def _friction_notes(ledger: Ledger) -> Iterator[str]:
    """What a reader should know about the frictions that were, or were not, applied."""
    market = ledger.market
    panels = market.panels
    costs = ledger.costs
    limits = ledger.limits
    named = re.findall(r"\w+", " ".join(texts_of(*vars(costs).values())))
    for name, setting, used in (
        ("half_spread", "costs.quoted_spreads", costs.quoted_spreads),
        ("borrow_bps_per_year", "costs.quoted_borrow", costs.quoted_borrow or limits.long_only),
        ("commission_per_contract", "costs.per_contract", costs.per_contract),
        ("half_spread_points", "costs.half_spread_points", costs.half_spread_points),
        ("shortable", "limits.shortable_only", limits.shortable_only or limits.long_only),
    ):
        if name in panels and not used and name not in named:
            yield f"The data's {name} field is not applied to trades. Set {setting} to apply it."
    futures = np.flatnonzero(market.is_future)
    if (
        limits.participation
        and market.member[:, futures].any()
        and not ledger.estimates.average_traded_values.values[:, futures].any()
    ):
        yield "limits.participation is not applied to the futures. Give them a `volume` to apply it."
    if ledger.hedges:
        yield (
            f"Hedged with {', '.join(ledger.hedges.names)}. Limits, turnover, exposures, risk forecasts and "
            "training are those of the book without its hedges."
        )
    if ledger.coefficients.inputs.counts_shares and "close" not in panels:
        yield "Shares are counted at the prices given. If they are adjusted, add a raw 'close' field."


def _biases(about: About, market: Market, dates: pd.Index) -> pd.DataFrame:
    """The notes by which the run's figures lean one way. A saved note no longer says what it concerns."""
    run = Run(dates[0], dates[-1], fields=fields_used(about))
    return pd.DataFrame({"note": pd.Series(biases([*about["notes"], *flaws(market)], run), dtype=str)})


def close_ledger(
    traded: Traded,
    settings: Settings,
    name: str,
    strategy: Parameterised | None = None,
    schedule: str | None = None,
) -> Result:
    """The result of a finished ledger, with its `schedule` in words.

    Tables by asset come from one more, detailed pass when first read.
    """
    ledger, fits, diagnostics, notes, fields, forecasts, importance = traded
    market = ledger.market
    span = slice(ledger.first, ledger.last + 1)
    attribution = Attribution(ledger)
    detailed = attribution.detailed

    def benchmark() -> np.ndarray:
        return benchmark_returns(market, settings.stale_exit_return)

    def bars() -> pd.DataFrame:
        return tables.totals(ledger).assign(benchmark=benchmark()[span], risk_free=market.risk_free[span])

    hedges = ledger.hedges.names if ledger.hedges else []
    about: About = {
        "frequency": market.frequency,
        "bars_per_year": market.clock.bars_per_year,
        "currency": market.currency,
        "staggered": market.clock.staggered,
        "capital": float(ledger.capital),
        "delay": int(ledger.delay),
        "fill": ledger.fill,
        "rebalance": schedule,
        "benchmark": benchmark_label(market),
        "synthetic": market.synthetic,
        "costs_configured": settings.costs.configured,
        "stale_exit_return": float(settings.stale_exit_return),
        "ruined": ledger.ruined,
        "universe_ended": ledger.last == _last_member_bar(market) < len(market.dates) - 1,
        "frozen": tables.frozen_at_end(ledger),
        "changed_by_limits": tables.changed_by_limits(ledger),
        "self_financing": [name for name in market.assets[~market.funded] if name not in hedges],
        "has_futures": bool(market.is_future.any()),
        "traded_free": tables.traded_free(ledger),
        "fields_read": None if fields is None else sorted(fields),
        "fits": [f"{market.dates[bar]:%Y-%m-%d}" for bar in fits],
        "notes": [*market.notes, *notes, *_friction_notes(ledger)],
    }
    builders = {
        "bars": bars,
        "weights": lambda: tables.weights(detailed()),
        "requested": lambda: tables.requested(ledger),
        "achieved": lambda: tables.achieved(detailed()),
        "profit": lambda: tables.profit(detailed()),
        "trades": lambda: tables.trades(detailed()),
        "events": lambda: events(ledger),
        "universe": lambda: universe_table(market).iloc[span],
        **attribution.builders(benchmark),
        **Active(attribution, bars).builders(),
        **forecast_tables(forecasts, ledger, detailed),
        **{name: table.copy for name, table in importance.items()},
    }
    if not (market.examined or market.synthetic):
        # Examining a market takes longer than trading it, so it waits until a reader asks.
        builders["flaws"] = lambda: pd.DataFrame({"note": pd.Series(flaws(market), dtype=str)})
    if not market.synthetic:
        builders["biases"] = lambda: _biases(about, market, market.dates[span])
    config = {"name": name, "strategy": plain(strategy), **plain(settings)}
    return Result(name, about, config, LazyTables(builders), list(diagnostics))
