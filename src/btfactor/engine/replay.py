"""A table of target weights, through the same ledger as a strategy."""

import json
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from btfactor.api.settings import ReplayKeywords, Settings
from btfactor.data.assembly.timing import decided
from btfactor.data.market import Market
from btfactor.data.names import spelt_as
from btfactor.data.panels import gather, numbers, refuse, tidy_panel, with_keys
from btfactor.engine.account import Traded, close_ledger, open_ledger, run_settings
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.decisions import Decisions
from btfactor.ledger.kernels.codes import ADJUST, REBALANCE
from btfactor.ledger.ledger import Ledger
from btfactor.results.result import Result
from btfactor.signatures import taking
from btfactor.words import day

_REMEDY = "Give a finite weight; 0 holds none. If an empty cell leaves the name alone, set adjust=True."


def _weight_panel(weights: pd.DataFrame, source: str, adjust: bool) -> tuple[pd.DataFrame, np.ndarray]:
    table = with_keys(weights) if isinstance(weights, pd.DataFrame) else weights
    panel = tidy_panel(table, source)
    if isinstance(table, pd.DataFrame) and "asset" in table and "date" in table:
        # In a long table, an asset without a row has no weight; a row without a number is a mistake.
        listed = tidy_panel(table[["date", "asset"]].assign(listed=1.0), source).notna()
        panel = panel.where(listed, np.nan if adjust else 0.0)
    values = numbers(panel, source)
    if not np.isfinite(values.sum()):
        refuse(np.isinf(values) if adjust else ~np.isfinite(values), panel, source, "weight", _REMEDY)
    return panel, values


def _step_through(decisions: Decisions, dates: pd.Index, trades: Mapping[str, Any], ledger: Ledger) -> None:
    """Give `decisions` to `ledger` one by one, since a trade starts from the book that it meets.

    By date, `trades` has the queue of names and the slots of a rule's trades, or None for a decision to hold.
    """
    market = ledger.market
    holds = market.clock.locate(pd.DatetimeIndex([date for date, terms in trades.items() if terms is None]))
    for bar in np.union1d(decisions.bars, holds[(holds >= ledger.first) & (holds <= ledger.last)]).tolist():
        ledger.open_bar(bar)
        if ledger.ruined:
            break
        if (row := decisions.rows[bar]) < 0:
            ledger.hold()
        elif terms := trades.get(day(dates[row])):
            names, slots = terms
            queue = market.assets.get_indexer(names)
            ledger.trade(decisions.targets[row], queue[queue >= 0].tolist(), slots)
        else:
            ledger.repeat(decisions.kinds[row], decisions.targets[row])


@taking(ReplayKeywords, Settings)
def replay(
    weights: pd.DataFrame,
    market: Market,
    *,
    adjust: bool = False,
    name: str = "replay",
    source: str = "weights",
    **keywords: Unpack[ReplayKeywords],
) -> Result:
    """Backtest a table of target `weights`, fractions of equity: dates x assets, or `date, asset, weight`.

    Each row is a decision. One dated between bars is decided on the next, but a calendar month's end means
    the month's last session. The latest row before the opening bar is decided on it. With `adjust`, as
    for a run's own `requested`, a row with empty cells trades only its other names. `source` names the table
    in errors, and the other keywords are those of `backtest`; with nothing to fit, `walk_forward` has no
    effect.
    """
    settings = run_settings(market, Settings(**keywords))  # type: ignore[arg-type]
    first, last = settings.span(market.clock)
    adjust = adjust or getattr(weights, "attrs", {}).get("adjust", False)
    panel, values = _weight_panel(decided(weights, market.clock, source), source, adjust)
    panel = panel.set_axis(spelt_as(panel.columns, market.assets), axis=1)
    for column in np.flatnonzero(market.assets.get_indexer(panel.columns) < 0):
        remedy = f"The market has no such asset. {did_you_mean(panel.columns[column], market.assets)}"
        refuse(np.abs(values[:, [column]]) > 0, panel.iloc[:, [column]], source, "weight", remedy)
    bars = np.maximum(market.clock.locate(panel.index), first)
    if adjust:
        # Rows that fall on one bar build on each other.
        values = pd.DataFrame(values).groupby(bars).ffill().to_numpy()
    rows = np.flatnonzero((bars <= last) & (np.diff(bars, append=-1) != 0))
    if not len(rows):
        raise InputError(
            f"{source}: no row is dated on or before {market.dates[last]:%Y-%m-%d}, the run's last bar."
        )
    columns = panel.columns.get_indexer(market.assets)
    targets = gather(values, rows, columns, np.empty((len(rows), len(columns))))
    partial = np.isnan(values[rows]).any(axis=1) if adjust else np.zeros(len(rows), bool)
    targets[np.ix_(~partial, columns < 0)] = 0.0
    kinds = np.where(partial, ADJUST, REBALANCE)
    decisions = Decisions(len(market.dates), targets).decided_on(bars[rows], kinds)
    if trades := json.loads(getattr(weights, "attrs", {}).get("trades", "{}")):
        ledger = open_ledger(market, settings)
        _step_through(decisions, panel.index[rows], trades, ledger)
    else:
        ledger = open_ledger(market, settings, decisions)
    return close_ledger(Traded(ledger.finish(), fields=()), settings, name)
