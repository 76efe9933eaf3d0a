"""What a reader must know before trusting a run's numbers: one list for pages, terminals and notebooks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.blocks import Caution
from btfactor.ledger.costs import BORROW, FINANCING, TRADING, Cost
from btfactor.ledger.kernels.codes import EXIT_KINDS
from btfactor.results.benchmark_names import built_label, names_a_price_index
from btfactor.results.metrics import HOLDING_COSTS, METRICS, periods
from btfactor.words import and_more, counted, day

TYPICAL_TRADE_BPS = 10
TYPICAL_BORROW_BPS = 50
TYPICAL_FINANCING_BPS = 100
# A yearly cost below this is rounding, such as the interest on a commission.
_NEGLIGIBLE_COST = 0.5e-4
_EMPTY_BOOK = 0.01
_LONG_IDLE = pd.Timedelta(days=90)
# A rule with a year's lookback waits that long, and then for its next decision.
_LONG_WARM_UP = pd.Timedelta(days=500)
# Of the requested gross weight, and of equity.
_LARGE_DEVIATION = 0.2
_LARGE_DRIFT = 0.1
# A launch is slow if its first fill buys less than the first share of the usual gross weight. It ends at the
# second. It matters if it moves a ratio by this share of its size, or of 1.
_SLOW_LAUNCH = 0.75
_LAUNCHED = 0.95
_LARGE_CHANGE = 0.1
# By metric: its name, its format, and the least change that counts, which is half of its tile's last digit.
_SEEN_CHANGES = {
    "sharpe": ("Sharpe ratio", ".2f", 0.005),
    "information_ratio": ("information ratio", ".2f", 0.005),
    "annual_return": ("annual return", ".2%", 0.0005),
}
# A change is slight if it is under this share of its figure, and this share of a standard error.
_SMALL_SHARE = 0.01
_SMALL_ERROR = 0.1

SYNTHETIC = "Synthetic data"
FILLS_IN_THE_PAST = "Fills in the past"
UNPRICED_STRESS = 0.30
DATA_NOTES = "Notes on the data"
_WITH_TYPICAL_COSTS = (
    "These books would have paid costs that are not set. The figures are with commission and spread at "
    f"{TYPICAL_TRADE_BPS} bps, borrowing at {TYPICAL_BORROW_BPS} bps a year or financing at "
    f"{TYPICAL_FINANCING_BPS} bps a year."
)
# Each caveat without a run's figures, the worst first. A page of several runs says this once, above theirs.
IN_GENERAL = {
    # The figures mean nothing.
    "No trades": "The strategy never held a position. Check that decide returns weights, and that its "
    "lookback is shorter than the data.",
    SYNTHETIC: "Any effect in this market was planted. These numbers say nothing about a real one.",
    "Ruin": "Equity was gone, and the run ended there.",
    # They are too good.
    FILLS_IN_THE_PAST: "A bar's closes and exchange rates are from different hours, so with a delay of 0 an "
    "order may fill before a price that its decision read. Unless all were taken at one moment, set delay "
    "to 1.",
    "Same-close fills": "Orders fill at the very close on which they were decided. Real orders fill later, "
    "which matters most for fast signals.",
    "No costs": _WITH_TYPICAL_COSTS,
    "Unset costs": _WITH_TYPICAL_COSTS,
    "Traded free": "No commission or spread applies to some assets that were traded.",
    "Price index": "Going by its name, the benchmark leaves out dividends, so the assets' own count as alpha "
    "and raise the information ratio. Use a total-return index.",
    "Stale exits": "Some positions had no quote for three months and were written off, or could not be "
    "traded at the end. The figures assume that those longs fell "
    f"{UNPRICED_STRESS:.0%} and those shorts rose as much.",
    # They are not of the portfolio that was meant.
    "Limits breached": "A trade left a limit broken; see each run's events.",
    "Risk target missed": "The portfolio rule could not keep to its risk target at some decisions.",
    "Changed by limits": "The filled portfolios lie far from the requested ones.",
    "Drift past limits": "No trade broke these limits, but prices moved the weights far past them.",
    # They are less certain than they look.
    "Under a year": "Annual figures are scaled up from a shorter run.",
    "Early end": "The universe has no member at the end of the data, so the run ends early.",
    "Long in cash": "The strategy held nothing for a long time, which the figures count.",
    "Late start": "The strategy held nothing at first. Its figures begin at its first fill.",
    "Estimated costs": "Data for a cost was missing, and estimated.",
    "Launch from cash": "The cost of the first portfolio, or the time that it took, moves the figures.",
    DATA_NOTES: "Read them, at the end of the report.",
}
Measure = Callable[[pd.DataFrame], dict[str, float | None]]
"""Gives the headline metrics of a table of periods."""


def worst_first(
    cautions: Iterable[Caution], about: Mapping[str, Any], measured: pd.DataFrame, bars_per_year: int
) -> list[Caution]:
    """`cautions` and those of the run's settings, each once."""
    found = {caution.title: caution for caution in cautions}
    has_traded = measured["turnover"].any()
    without_figures = {
        "No trades": not has_traded,
        SYNTHETIC: about["synthetic"],
        "Same-close fills": has_traded and about["delay"] == 0 and FILLS_IN_THE_PAST not in found,
        "Price index": names_a_price_index(about["benchmark"]),
    }
    others = [in_general(title) for title, holds in without_figures.items() if holds]
    if about["ruined"]:
        when = f"on {day(measured.index[-1])}"
        others.append(Caution("Ruin", f"Equity was gone {when}, and the run ended there.", when))
    if not about["costs_configured"]:
        free = found.pop("Unset costs", Caution("", "No costs were configured. Real returns would be lower."))
        others += [Caution("No costs", free.text, free.figures)] if has_traded else []
    if len(measured) < bars_per_year:
        returns = counted(len(measured), f"{about['frequency']} return")
        others.append(Caution("Under a year", f"Annual figures are scaled up from {returns}.", returns))
    return sorted([*found.values(), *others], key=lambda caution: rank(caution.title))


def in_general(title: str) -> Caution:
    return Caution(title, IN_GENERAL[title])


def rank(title: str) -> int:
    """A caveat's place among the others, the worst first."""
    return list(IN_GENERAL).index(title) if title in IN_GENERAL else 0


class WhatIf(NamedTuple):
    clause: str
    figures: str
    is_slight: bool
    """Whether every change is small against both its figure and that figure's noise."""


def what_if(
    measured: pd.DataFrame, losses: pd.Series, measure: Measure, relative: bool = True
) -> WhatIf | None:
    """The figures that `losses`, by date, would change if taken from the returns. None if there are none.

    If `relative`, they include the information ratio of a book that follows its benchmark.
    """
    was = measure(measured)
    returns = measured["return"] - losses.reindex(measured.index).fillna(0.0)
    would = measure(measured.assign(**{"return": returns}))
    follows = relative and (was["tracking_error"] or np.inf) < (was["annual_volatility"] or 0.0)
    # The least standard error that an annual ratio has.
    error = measured["years"].sum() ** -0.5
    changes = {}
    is_slight = True
    for key, (name, spec, least) in _SEEN_CHANGES.items():
        new, old = np.array([would[key], was[key]], dtype=float)
        texts = ["undefined" if np.isnan(value) else format(value, spec) for value in (new, old)]
        if texts[0] != texts[1] and not abs(new - old) < least and (follows or key != "information_ratio"):
            changes[name] = " instead of ".join(texts)
            noise = error * (was["annual_volatility"] or 0.0) if key == "annual_return" else error
            is_slight &= bool(abs(new - old) < min(_SMALL_SHARE * abs(old), _SMALL_ERROR * noise))
    if not changes:
        return None
    first, *others = changes
    clauses = [f"the {first} would be {changes[first]}", *(f"the {name} {changes[name]}" for name in others)]
    clause = ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    return WhatIf(clause, ", ".join(f"{name} {text}" for name, text in changes.items()), is_slight)


def unset_costs(
    measured: pd.DataFrame, before: pd.DataFrame, costs: Mapping[str, Any], measure: Measure
) -> Iterator[Caution]:
    """`before` has the `equity`, `cash` and borrowed `short` that are carried into each measured bar."""

    def is_set(*kinds: Cost) -> bool:
        return any(costs.get(name) for kind in kinds for name in kind.settings)

    held = measured["years"] / before["equity"] / 1e4
    typical = {}
    # A tax, or impact alone, is no stand-in for the price of dealing.
    if not is_set(*(kind for kind in TRADING if kind.name in ("commission", "spread"))):
        label = f"commission and spread (costs.trade_bps) at {TYPICAL_TRADE_BPS} bps"
        typical[label] = measured["turnover"] * TYPICAL_TRADE_BPS / 1e4
    if not is_set(BORROW):
        label = f"borrowing shares to short (costs.borrow_bps_per_year) at {TYPICAL_BORROW_BPS} bps a year"
        typical[label] = -before["short"] * held * TYPICAL_BORROW_BPS
    if not is_set(FINANCING):
        label = f"financing leverage (costs.financing_bps_per_year) at {TYPICAL_FINANCING_BPS} bps a year"
        typical[label] = -before["cash"].clip(upper=0) * held * TYPICAL_FINANCING_BPS
    least = _NEGLIGIBLE_COST * measured["years"].sum()
    paid = {label: losses for label, losses in typical.items() if losses.sum() > least}
    if paid and (outcome := what_if(measured, pd.DataFrame(paid).sum(axis=1), measure)):
        lack = "Some costs are not set" if any(costs.values()) else "No costs were configured"
        text = f"{lack}. With {', and '.join(paid)}, {outcome.clause}."
        kinds = " and ".join(label.split()[0] for label in paid)
        yield Caution("Unset costs", text, f"with {kinds}, {outcome.figures}")


def traded_free(assets: list[str]) -> Caution:
    names = and_more(assets, 5)
    text = (
        f"No commission or spread applies to {names}. Beside stocks, a number under `costs` is for the "
        "stocks. Futures pay costs.per_contract and costs.half_spread_points, and forwards costs.forward_bps."
    )
    return Caution("Traded free", text, names)


def idle_stretches(bars: pd.DataFrame, first_decision: pd.Timestamp) -> Iterator[Caution]:
    """The stretches in which the book was all but empty, unless it always was."""
    bars = bars.loc[first_decision:]
    idle = (bars["long"] - bars["short"] < _EMPTY_BOOK * bars["equity"]).to_numpy()
    if idle.all():
        return
    starts, stops = np.flatnonzero(np.diff(idle, prepend=False, append=False)).reshape(-1, 2).T
    lengths = bars.index[np.minimum(stops, len(bars) - 1)] - bars.index[starts]
    if len(starts) and starts[0] == 0 and lengths[0] > _LONG_WARM_UP:
        until = f"until {day(bars.index[stops[0]])}"
        text = f"The strategy held nothing {until}. The figures begin at its first fill."
        yield Caution("Late start", text, until)
    if len(long := np.flatnonzero((starts > 0) & (lengths >= _LONG_IDLE))):
        longest = long[lengths[long].argmax()]
        share = idle[idle.argmin() :].mean()
        when = (
            f"from {day(bars.index[starts[longest]])} to {day(bars.index[stops[longest] - 1])}, and on "
            f"{share:.0%} of all bars after its first fill"
        )
        text = (
            f"The strategy held nothing {when}. The figures count that time. If it is not by design, check "
            "the universe and the gaps in the data."
        )
        yield Caution("Long in cash", text, when)


def changed_by_limits(deviation: float, events: pd.DataFrame) -> Iterator[Caution]:
    """`deviation` is the distance of the filled books from those requested, over their gross weight."""
    if deviation > _LARGE_DEVIATION:
        names = events["detail"][events["kind"] == "limit"].value_counts().index[:3]
        causes = ", ".join(f"limits.{name}" for name in names) or "the limits on single trades"
        text = (
            f"The filled portfolios differ from the requested ones by {deviation:.0%} of their gross weight, "
            f"most often through {causes}. The figures are those of the limited portfolio."
        )
        figures = f"by {deviation:.0%} of the gross weight"
        yield Caution("Changed by limits", text, figures, anchor="limit" if len(names) else "")


def estimated_costs(events: pd.DataFrame) -> Iterator[Caution]:
    if count := (events["kind"] == "estimated_cost").sum():
        text = (
            f"{count:,} fill(s) lacked a cost, lot, volume, volatility or price. Each took the name's last "
            "known value, or else an estimate from the other members."
        )
        yield Caution("Estimated costs", text, counted(count, "fill"), anchor="estimated_cost")


def large_drift(drift: pd.DataFrame, events: pd.DataFrame) -> Iterator[Caution]:
    """Of the table "drift". A factor's exposure has its own unit, so only weights and betas are judged."""
    if drift.empty:
        return
    is_large = (drift["value"] - drift["bound"]).abs() > _LARGE_DRIFT
    is_large &= ~drift["limit"].str.contains("factors.")
    # A limit that a fill left broken has its own caveat.
    breaches = events["detail"][events["kind"] == "limit_breach"]
    is_large &= ~("limits." + drift["limit"]).isin({detail.partition(":")[0] for detail in breaches})
    worst = [
        f"limits.{row.limit}{f' ({row.asset})' if row.asset else ''} reached {row.value:.2f} on "
        f"{day(row.date)}, against {row.bound:g}"
        for row in drift[is_large].itertuples()
    ]
    if worst:
        text = f"No trade broke these limits, but prices moved the weights: {'; '.join(worst)}."
        yield Caution("Drift past limits", text, "; ".join(worst), anchor="worst_drift")


def launch(
    measured: pd.DataFrame, bars: pd.DataFrame, limits: Mapping[str, Any], frequency: str, measure: Measure
) -> Iterator[Caution]:
    """What buying the first portfolio from cash did to the ratios, by its cost and the time that it took."""
    fills = np.flatnonzero(bars["turnover"].to_numpy())
    if not len(fills) or bars["equity"].iloc[-1] <= 0:
        return
    gross = ((bars["long"] - bars["short"]) / bars["equity"]).to_numpy()[fills[0] :]
    usual = np.median(gross)
    is_slow = (limits.get("turnover") or limits.get("participation")) and gross[0] < _SLOW_LAUNCH * usual
    took = int(np.argmax(gross >= _LAUNCHED * usual)) if is_slow else 0
    later = bars.iloc[fills[0] + took :].copy()
    paid = [name for name in later if name.startswith("cost_") and name not in HOLDING_COSTS]
    later.loc[later.index[0], paid] = 0.0
    was = measure(measured)
    would = measure(periods(later, frequency))
    changes = []
    for name, least in ("sharpe", 1.0), ("information_ratio", 1.0), ("tracking_error", 0.01):
        old, new = was[name], would[name]
        if old is not None and new is not None and abs(new - old) > _LARGE_CHANGE * max(abs(old), least):
            label, spec = METRICS[name]
            changes.append(f"{label} {new:{spec}} instead of {old:{spec}}")
    if changes:
        cause = f"took until {day(later.index[0])}" if took else "has a cost"
        text = (
            f"Buying the first portfolio {cause}, which the figures count. Without it: {', '.join(changes)}."
        )
        yield Caution("Launch from cash", text, f"without it, {', '.join(changes)}")


def bounds(events: pd.DataFrame) -> pd.Series:
    """The bound that each event's `value` is past, with which its detail ends. NaN if there is none."""
    return pd.to_numeric(events["detail"].str.extract(r"(\S+)$")[0], errors="coerce").astype(float)


def excesses(events: pd.DataFrame) -> pd.Series:
    return (events["value"] - bounds(events)).abs()


def past_bounds(events: pd.DataFrame) -> Iterator[Caution]:
    for kind, title, what in (
        ("limit_breach", "Limits breached", "A trade left a limit broken"),
        ("target_missed", "Risk target missed", "The portfolio rule missed its risk target"),
    ):
        if len(rows := events[events["kind"] == kind]):
            worst = rows.iloc[excesses(rows).fillna(0.0).argmax()]
            occasions = counted(len(rows), "occasion")
            text = f"{what} on {occasions}. The worst was on {day(worst['date'])}: {worst['detail']}."
            yield Caution(title, text, occasions, anchor=kind)


class Unpriced(NamedTuple):
    """Positions whose value no later price confirms, and what a 30% move against each would cost."""

    written_off: int
    frozen: int
    losses: pd.Series
    """By date, as returns."""


def unpriced_positions(events: pd.DataFrame, equity: pd.Series, about: Mapping[str, Any]) -> Unpriced:
    """Stale exits that were never settled, and names still frozen at the end.

    Each loss falls on the bar of the exit, or on the last one. Later returns stay as they were.
    """
    exits = events[events["kind"].isin(EXIT_KINDS)]
    settled = exits["detail"].str.contains("settled").groupby(exits["asset"]).shift(-1, fill_value=False)
    stale = exits[(exits["kind"] == "stale_exit") & ~settled.astype(bool)]
    values = stale.set_index("date")["value"]
    assumed = np.sign(values) * about["stale_exit_return"]
    losses = (values.abs() * (UNPRICED_STRESS + assumed).clip(lower=0)).groupby("date").sum()
    losses = losses.reindex(equity.index, fill_value=0.0).astype(float)
    frozen = about.get("frozen", {})
    losses.iloc[-1] += UNPRICED_STRESS * sum(map(abs, frozen.values()))
    return Unpriced(len(stale), len(frozen), losses / equity.shift())


def stale_exits(
    unpriced: Unpriced, about: Mapping[str, Any], measured: pd.DataFrame, measure: Measure
) -> Iterator[Caution]:
    written_off, frozen, losses = unpriced
    # A benchmark that is built from the universe would take such losses too.
    moves_too = about["benchmark"] in map(built_label, ("equal_weight", "cap_weight"))
    outcome = what_if(measured, losses, measure, relative=not moves_too)
    # Unlike an unset cost, this loss may never have happened.
    if outcome is None or outcome.is_slight:
        return
    assumed = f"{about['stale_exit_return']:.0%}"
    sentences = []
    figures = []
    if written_off:
        sentences.append(
            f"{counted(written_off, 'position')} had no quote for three months, and closed at an assumed "
            f"return of {assumed}."
        )
        figures.append(f"{written_off:,} written off at {assumed}")
    if frozen:
        largest = pd.Series(about["frozen"]).abs().sort_values(ascending=False).index
        sentences.append(f"At the end, {and_more(list(largest), 3)} kept an old price.")
        figures.append(f"{frozen:,} at an old price")
    sentences.append(f"Had longs fallen {UNPRICED_STRESS:.0%} and shorts risen as much, {outcome.clause}.")
    anchor = "stale_exit" if written_off else ""
    yield Caution("Stale exits", " ".join(sentences), "; ".join([*figures, outcome.figures]), anchor=anchor)
