"""What a reader must know before trusting a run's numbers: one list for pages, terminals and notebooks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.blocks import Caution, those_that_hold
from btfactor.ledger.kernels.codes import EXIT_KINDS
from btfactor.results.benchmark_names import built_label, names_a_price_index
from btfactor.results.cautions import (
    FILLS_IN_THE_PAST,
    TYPICAL_BORROW_BPS,
    TYPICAL_FINANCING_BPS,
    TYPICAL_TRADE_BPS,
    Measure,
    what_if,
)
from btfactor.words import and_more, counted, day

SYNTHETIC = "Synthetic data"
UNPRICED_STRESS = 0.30
DATA_NOTES = "Notes on the data"
_WITH_TYPICAL_COSTS = (
    "These books would have paid costs that are not set. The figures are with commission and spread at "
    f"{TYPICAL_TRADE_BPS} bps, borrowing at {TYPICAL_BORROW_BPS} bps a year or financing at "
    f"{TYPICAL_FINANCING_BPS} bps a year."
)
# Each caveat, the worst first. Where runs' figures differ, a page of several says this once, above them.
IN_GENERAL = {
    # The figures mean nothing.
    "No trades": "",
    SYNTHETIC: "",
    "Ruin": "Equity was gone, and the run ended there.",
    # They are too good.
    FILLS_IN_THE_PAST.title: "",
    "Same-close fills": "",
    "No costs": _WITH_TYPICAL_COSTS,
    "Unset costs": _WITH_TYPICAL_COSTS,
    "Traded free": "No commission or spread applies to some assets that were traded.",
    "Price index": "",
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


class Unpriced(NamedTuple):
    """Positions whose value no later price confirms, and what a 30% move against each would cost."""

    written_off: int
    frozen: int
    losses: pd.Series
    """By date, as returns."""


def worst_first(
    cautions: Iterable[Caution], about: Mapping[str, Any], measured: pd.DataFrame, bars_per_year: int
) -> list[Caution]:
    """`cautions` and those of the run's settings, each once."""
    has_traded = measured["turnover"].any()
    returns = counted(len(measured), f"{about['frequency']} return")
    found = {caution.title: caution for caution in cautions}
    free = found.pop("Unset costs", None) if not about["costs_configured"] else None
    others = those_that_hold(
        (
            not has_traded,
            "No trades",
            "The strategy never held a position. Check that decide returns weights, and that its lookback is "
            "shorter than the data.",
        ),
        (
            about["synthetic"],
            SYNTHETIC,
            "Any effect in this market was planted. These numbers say nothing about a real one.",
        ),
        (
            about["ruined"],
            "Ruin",
            f"Equity was gone on {day(measured.index[-1])}, and the run ended there.",
            f"on {day(measured.index[-1])}",
        ),
        (
            has_traded and about["delay"] == 0 and FILLS_IN_THE_PAST.title not in found,
            "Same-close fills",
            "Orders fill at the very close on which they were decided. Real orders fill later, "
            "which matters most for fast signals.",
        ),
        (
            has_traded and not about["costs_configured"],
            "No costs",
            free.text if free else "No costs were configured. Real returns would be lower.",
            free.figures if free else "",
        ),
        (
            names_a_price_index(about["benchmark"]),
            "Price index",
            "Going by its name, the benchmark leaves out dividends, so the assets' own count as alpha and "
            "raise the information ratio. Use a total-return index.",
        ),
        (
            len(measured) < bars_per_year,
            "Under a year",
            f"Annual figures are scaled up from {returns}.",
            returns,
        ),
    )
    return sorted([*found.values(), *others], key=lambda caution: rank(caution.title))


def rank(title: str) -> int:
    """A caveat's place among the others, the worst first."""
    return list(IN_GENERAL).index(title) if title in IN_GENERAL else 0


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
