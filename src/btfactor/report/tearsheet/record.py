"""The end of the tear sheet: what happened along the way, and what was assumed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from btfactor.analysis.differences import flatten
from btfactor.analysis.events import by_cause, examples
from btfactor.blocks import Line, Listing
from btfactor.ledger.costs import Costs
from btfactor.ledger.limits import Limits
from btfactor.report.formats import setting, show, words
from btfactor.report.page import Bullets, Facts, Section
from btfactor.report.tables import Detail, Table
from btfactor.results.metrics import annual_return
from btfactor.results.result import Result
from btfactor.words import counted

MOST_EVENTS = 25
_KINDS = {"limit": "Limit kept", "limit_breach": "Limit breached", "drift": "Drift, no breach"}
_FORMATS = dict.fromkeys(("weight", "held_before", "asked_for", "held_after"), ".2%") | {"excess": ".2g"}


def events_section(result: Result) -> Section:
    if result.events.empty:
        quiet = "No order was blocked, no limit changed one, and no position was delisted."
        return Section("Events", [quiet, _drift(result)])
    rows: list[tuple[Any, ...]] = []
    details = {}
    kinds = set()
    causes = list(by_cause(result.events))
    broken = {cause for kind, cause, _ in causes if kind in ("limit_breach", "drift")}
    for kind, cause, places in causes:
        name = _KINDS.get(kind, words(kind))
        if kind == "limit":
            name = "Limit applied" if f"limits.{cause}" in broken else name
            cause = f"limits.{cause} changed the orders"
        anchor = "" if kind in kinds else kind
        kinds.add(kind)
        details[len(rows), "Event"] = Detail(f"{name}: {cause}", [_listing(result, places)], anchor=anchor)
        rows.append((name, cause, len(places), *result.events["date"].iloc[places[[0, -1]]]))
    table = pd.DataFrame(rows, columns=["Event", "Cause", "Count", "First", "Last"])
    note = "Choose an event to list its dates, assets and sizes."
    return Section("Events", [Table("", table, ",.0f", note, index=False, details=details), _drift(result)])


def _listing(result: Result, places: np.ndarray) -> Listing:
    table = examples(result, places, MOST_EVENTS)
    notes = []
    if len(table) < len(places):
        notes.append(
            f"The {len(table)} {'latest' if 'asked_for' in table else 'largest'} of {len(places):,}. "
            "result.events has them all, as has events.parquet in the run's folder."
        )
    if "asked_for" in table and not result.events["asset"].iloc[places[0]]:
        notes.append("The asset is the one that ended furthest from its request, for any reason.")
    columns = [[show(value, _FORMATS.get(key, ".4g")) for value in table[key]] for key in table]
    return Listing(list(map(words, table.columns)), list(zip(*columns, strict=True)), note=" ".join(notes))


def _drift(result: Result) -> Table | None:
    drift = result.tables.get("drift")
    if drift is None or drift.empty:
        return None
    table = drift.set_axis(["Limit", "Asset or group", "Bound", "Worst", "Date", "Closes adrift"], axis=1)
    formats = {"Bound": ".4g", "Worst": ".4g", "Closes adrift": ".1%"}
    note = "Limits hold at trades. Prices, costs and whole lots then move the weights."
    title = "The worst drift past each limit, which is no breach"
    return Table(title, table, formats, note, index=False, anchor="worst_drift")


def assumptions_section(result: Result) -> Section:
    about = result.about
    config = result.config
    measured = result.measured
    year = result.bars_per_year
    opening = result.opening
    start = result.equity.index[0]
    period = f"{counted(len(measured), f'{result.frequency} return')} from the close of {show(opening)}"
    period += f" to {show(measured.index[-1])}."
    if start < opening:
        period += f" The run opened on {show(start)}; its time in cash before the first fill is left out."
    decisions = f"Decided {about['rebalance']}" if about["rebalance"] else "Replayed from a table"
    fills = (
        f"at the {about['fill']} {counted(about['delay'], 'bar')} later"
        if about["delay"]
        else "at the same close"
    )
    cash = "None was given, so cash earns nothing and the Sharpe ratio is measured against zero."
    if measured["risk_free"].any():
        rate = show(annual_return(measured["risk_free"].to_numpy(), measured["years"].sum()), ".2%")
        cash = f"{rate} a year on average. Cash earns it, and the Sharpe ratio is measured over it."
    fits = about["fits"] and f"{counted(len(about['fits']), 'fit')}, from {about['fits'][0]}"
    facts = {
        "Dates": period,
        "Strategy": _listed(config.get("strategy")),
        "Model": fits and f"{fits}. {_listed(config.get('walk_forward'))}",
        "Orders": f"{decisions}, and filled {fills}.",
        "Starting capital": f"{show(about['capital'], ',.0f')} {about.get('currency') or ''}".rstrip()
        + _initial(config.get("initial", "cash")),
        "Flows": _flows(result),
        "Closing hours": about.get("staggered")
        and "The exchanges close at different hours, so news reaches some a day late. On daily bars, "
        "volatility, beta and the ratios count what spills into the next day.",
        "Costs": _listed(_changed(config["costs"], Costs())) or "None.",
        "Limits": _listed(_changed(config["limits"], Limits())) or "None.",
        "Hedge": config.get("hedge")
        and _listed({key: value for key, value in config["hedge"].items() if value}),
        "Benchmark": about["benchmark"] or "None.",
        "Risk-free rate": cash,
        "Missing quotes": "A name without a quote or volume cannot be traded. After three months without "
        f"a quote it is closed at a return of {show(about['stale_exit_return'], '.0%')}, and any later price "
        "settles the difference.",
        "Data": _listed(config.get("data")),
        "Seed": setting(config.get("seed", "")),
        "Statistics": f"Compound rates go by calendar time, and ratios by {year} {result.frequency} bars a "
        "year. Intervals are 95%, with Newey-West errors. They treat this run as the only one tried, so "
        "they flatter one picked from many.",
    }
    stated = Facts("", [(name, text) for name, text in facts.items() if text])
    return Section("Assumptions", [stated, data_notes(result.data_notes)])


def _initial(initial: Any) -> str:
    if initial == "cash":
        return ""
    held = "the benchmark's weights" if initial == "benchmark" else counted(len(initial), "holding")
    return f", already invested in {held}, at no cost."


def _flows(result: Result) -> str | None:
    flows = result.tables["bars"].get("flow")
    if flows is None or not flows.any():
        return None
    paid_in = show(flows.clip(lower=0).sum(), ",.0f")
    paid_out = show(abs(flows.clip(upper=0).sum()), ",.0f")
    return (
        f"{paid_in} paid in and {paid_out} paid out, on {counted(int((flows != 0).sum()), 'date')}. The "
        f"account ended at {show(result.equity.iloc[-1], ',.0f')}, a money-weighted return of "
        f"{show(result.metrics['money_weighted_return'], '.1%')} a year. All other figures are time-weighted."
    )


def data_notes(notes: Sequence[str | Line]) -> Bullets | None:
    return Bullets("Notes on the data", notes, "data_notes") if notes else None


def _changed(settings: Mapping[str, Any], defaults: Costs | Limits) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value not in (vars(defaults).get(key), [], {})}


def _listed(settings: Any) -> str:
    """Nested settings on one line, as the YAML names them."""
    return " \N{MIDDLE DOT} ".join(f"{key}: {setting(value)}" for key, value in flatten(settings).items())
