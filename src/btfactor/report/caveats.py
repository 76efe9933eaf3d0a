"""What a reader must know before trusting a run's numbers."""

import pandas as pd

from btfactor.analysis.performance import UNPRICED_STRESS, unpriced_positions
from btfactor.blocks import Caution, those_that_hold
from btfactor.report.formats import show
from btfactor.results.benchmark_names import names_a_price_index
from btfactor.results.cautions import TYPICAL_BORROW_BPS, TYPICAL_FINANCING_BPS, TYPICAL_TRADE_BPS, what_if
from btfactor.results.result import Result
from btfactor.words import counted

SAME_CLOSE = "same-close fills"
SYNTHETIC = "Synthetic data"
DATA_NOTES = "Notes on the data"
# What a page of several runs says once, above each run's figures.
IN_GENERAL = {
    "Early end": "The universe has no member at the end of the data, so the run ends early.",
    "Late start": "The strategy held nothing at first. Its figures begin at its first fill.",
    "Long in cash": "The strategy held nothing for a long time, which the figures count.",
    "Unset costs": "These books would have paid costs that are not set. The figures are "
    f"with commission and spread at {TYPICAL_TRADE_BPS} bps, borrowing at {TYPICAL_BORROW_BPS} bps a "
    f"year or financing at {TYPICAL_FINANCING_BPS} bps a year.",
    "Traded free": "No commission or spread applies to some assets that were traded.",
    "Sized with hindsight": "Orders on the early exchanges were sized on later closes. The figures are "
    "without that gain.",
    "Ruin": "Equity was gone, and the run ended there.",
    "Under a year": "Annual figures are scaled up from a shorter run.",
    "Limits breached": "A trade left a limit broken; see each run's events.",
    "Risk target missed": "The portfolio rule could not keep to its risk target at some decisions.",
    "Changed by limits": "The filled portfolios lie far from the requested ones.",
    "Drift past limits": "Limits hold at trades, and weights drifted far past them in between.",
    "Launch from cash": "The cost of the first portfolio, or the time that it took, moves the figures.",
    "Estimated costs": "Data for a cost was missing, and estimated.",
    "Stale exits": "Some positions had no quote for three months and were written off, or could not be "
    "traded at the end. The figures assume that those longs fell "
    f"{UNPRICED_STRESS:.0%} and those shorts rose as much.",
}


def badges(result: Result) -> list[str]:
    """The caveats that belong beside a run's name."""
    found = {SYNTHETIC: result.about["synthetic"], "Ruined": result.about["ruined"]}
    return [text for text, holds in found.items() if holds]


def caveats(result: Result) -> list[Caution]:
    about = result.about
    measured = result.measured
    breaches, misses, estimates = (
        result.events[result.events["kind"] == kind]
        for kind in ("limit_breach", "target_missed", "estimated_cost")
    )
    unpriced, unpriced_figures = _unpriced(result)
    returns = counted(len(measured), f"{result.frequency} return")
    return result.cautions + those_that_hold(
        (
            names_a_price_index(about["benchmark"]),
            "Price index",
            "Going by its name, the benchmark leaves out dividends. Any that the assets' returns include "
            "count as alpha, and raise the information ratio. Use a total-return index, or a fund's adjusted "
            "close.",
        ),
        (
            about["synthetic"],
            SYNTHETIC,
            "The market was simulated, and any effect in it was planted. These numbers say nothing about "
            "a real market.",
        ),
        (
            about["ruined"],
            "Ruin",
            f"Equity was gone on {show(measured.index[-1])}, and the run ended there.",
            f"on {show(measured.index[-1])}",
        ),
        (
            not measured["turnover"].any(),
            "No trades",
            "The strategy never held a position. Check that decide returns weights, and that its lookback is "
            "shorter than the data.",
        ),
        (
            not about["costs_configured"],
            "No costs",
            "No costs were configured, so trading and borrowing were free. Real returns would be lower.",
        ),
        (
            about["delay"] == 0,
            SAME_CLOSE.capitalize(),
            "Orders fill at the very close on which they were decided. Real orders fill later, "
            "which matters most for fast signals.",
        ),
        (
            len(measured) < result.bars_per_year,
            "Under a year",
            f"Annual figures are scaled up from {returns}.",
            returns,
        ),
        (
            len(breaches),
            "Limits breached",
            f"A trade left a limit broken on {_count_and_first(breaches)}",
            counted(len(breaches), "occasion"),
        ),
        (
            len(misses),
            "Risk target missed",
            f"The portfolio rule could not keep to its risk target on {_count_and_first(misses)}",
            counted(len(misses), "occasion"),
        ),
        (
            len(estimates),
            "Estimated costs",
            f"Data for a cost was missing, and estimated, on {counted(len(estimates), 'occasion')}.",
            counted(len(estimates), "occasion"),
        ),
        (unpriced, "Stale exits", unpriced, unpriced_figures),
        (
            result.data_notes and not about["synthetic"],
            DATA_NOTES,
            "Read them, at the end of the report, before relying on these figures.",
        ),
    )


def _count_and_first(events: pd.DataFrame) -> str:
    """Their number, and the first in full."""
    firsts = (f" The first was on {show(row.date)}: {row.detail}." for row in events.head(1).itertuples())
    return f"{counted(len(events), 'occasion')}.{''.join(firsts)}"


def _unpriced(result: Result) -> tuple[str, str]:
    """In sentences, and in brief."""
    written_off, frozen, losses = unpriced_positions(result)
    assumed = show(result.about["stale_exit_return"], ".0%")
    sentences = []
    figures = []
    if written_off:
        sentences.append(
            f"{counted(written_off, 'position')} had no quote for three months, and no later price or "
            f"delisting return. Each was closed at an assumed return of {assumed}."
        )
        figures.append(f"{written_off:,} written off at {assumed}")
    if frozen:
        sentences.append(
            f"{counted(frozen, 'position')} could not be traded at the end, and kept an old price."
        )
        figures.append(f"{frozen:,} at an old price")
    if losses.sum() > 0:
        outcome = what_if(result.measured, losses, result.measure)
        sentences.append(
            f"Had the longs fallen {UNPRICED_STRESS:.0%} and the shorts risen as much, {outcome.clause}."
        )
        figures.append(outcome.figures)
    return " ".join(sentences), "; ".join(figures)
