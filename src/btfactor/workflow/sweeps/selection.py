"""Choosing a variant walk-forward, and trading the choices in one ledger."""

import json
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature

import numpy as np
import pandas as pd

from btfactor.api.funding import flows_after
from btfactor.compute.cache import Cache
from btfactor.engine.backtest import backtest
from btfactor.engine.opening import valued
from btfactor.engine.replay import replay
from btfactor.errors import InputError
from btfactor.progress import track
from btfactor.results.diagnostics import Diagnostic
from btfactor.results.metrics import METRICS, Ratio, sharpe_ratio
from btfactor.results.result import Result
from btfactor.words import day
from btfactor.workflow.config.space import Selection
from btfactor.workflow.sweeps.ratios import hedged, legs
from btfactor.workflow.sweeps.variants import Variant, VariantStore


def choose(variants: Sequence[Variant], store: VariantStore, rule: Selection, ratio: Ratio) -> pd.DataFrame:
    """By date of choice: the `variant` with the best `ratio` over the window that ends at that close.

    Only a variant that traded through the whole window can be chosen. A tie goes to the lower number.
    """
    market = variants[0].data.market
    last = variants[0].settings.span(market.clock)[1]
    origin = int(market.dates.searchsorted(min(store.read(variant).index[0] for variant in variants)))
    bars = np.arange(origin + rule.train - 1, last, rule.every)
    best = np.full(len(bars), -np.inf)
    chosen = np.zeros(len(bars), int)
    for variant in variants:
        returns = store.read(variant)
        both = legs(returns, ratio)
        own = int(market.dates.searchsorted(returns.index[0]))
        for row, bar in enumerate(bars):
            begin = bar + 1 - rule.train - own
            end = bar + 1 - own
            if begin < 0 or end > len(returns):
                continue
            window = hedged(both[0 if rule.expanding else begin : end], market.clock.spills_over)
            score = sharpe_ratio(window, market.clock.bars_per_year, market.clock.spills_over)
            if score > best[row]:
                best[row] = score
                chosen[row] = variant.number
    if not chosen.any():
        raise InputError(
            f"sweep.select.train is {rule.train}, but no variant has that many {market.frequency} returns "
            "with any left to trade on. Shorten it; the variants are kept."
        )
    choices = pd.DataFrame({"variant": chosen, ratio: best}, market.dates[bars].rename("date"))
    return choices[chosen > 0]


def stitch(
    variants: Sequence[Variant], choices: pd.DataFrame, name: str, cache: Cache, jobs: int | None
) -> Result:
    """Replay each chosen variant's requested weights until the next choice, so that switching is paid for."""
    market = variants[0].data.market
    settings = variants[0].settings
    switches = choices["variant"][choices["variant"].diff() != 0]
    ends = [*switches.index[1:], pd.Timestamp.max]
    chosen = [variant for variant in variants if variant.number in switches.to_numpy()]
    parts = []
    trades = dict[str, list]()
    for variant in track(chosen, "Chosen variants", len(chosen)):
        requested = backtest(
            variant.strategy, market, cache=cache, jobs=jobs, importance=False, **vars(variant.settings)
        ).requested
        own_trades = json.loads(requested.attrs.get("trades", "{}"))
        # An empty cell for a name that the run never met would turn each rebalance into an adjustment.
        requested = requested.reindex(columns=market.assets, fill_value=0.0)
        for (date, number), end in zip(switches.items(), ends, strict=True):
            if number == variant.number:
                # A switch trades the whole book at once: the new variant's latest request in each name.
                latest = requested.loc[:date].ffill().iloc[-1:].set_axis(pd.DatetimeIndex([date]))
                parts += [latest.fillna(0.0), requested[(requested.index > date) & (requested.index < end)]]
                trades |= {key: terms for key, terms in own_trades.items() if day(date) < key < day(end)}
    # Holdings are those of the variants' opening day, and flows before the first choice had nowhere to go.
    start = day(switches.index[0])
    initial = "benchmark" if settings.initial == "benchmark" else "cash"
    capital = valued(settings, market).capital
    flows = flows_after(settings.flows, start)
    opened = replace(settings, start=start, capital=capital, initial=initial, flows=flows)
    terms = {key: value for key, value in vars(opened).items() if key in signature(replay).parameters}
    stitched = pd.concat(parts).sort_index()
    stitched.attrs["trades"] = json.dumps(trades)
    result = replay(stitched, market, adjust=True, name=name, **terms)
    ratio = choices.columns[-1]
    note = "Each was chosen at that date's close, by this ratio over the window before it."
    labels = {"variant": "Variant", ratio: METRICS[ratio][0]}
    result.diagnostics.append(
        Diagnostic("Chosen variants", choices, "table", note, {ratio: "net, annualised"}, labels)
    )
    return result
