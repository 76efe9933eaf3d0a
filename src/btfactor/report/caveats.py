"""What a reader must know before trusting a run's numbers."""

from btfactor.blocks import Caution
from btfactor.results.cautions import TYPICAL_BORROW_BPS, TYPICAL_FINANCING_BPS, TYPICAL_TRADE_BPS
from btfactor.results.caveats import SYNTHETIC as SYNTHETIC
from btfactor.results.caveats import UNPRICED_STRESS
from btfactor.results.result import Result

SAME_CLOSE = "same-close fills"
DATA_NOTES = "Notes on the data"
# What a page of several runs says once, above each run's figures.
IN_GENERAL = {
    DATA_NOTES: "Read them, at the end of the report.",
    "Early end": "The universe has no member at the end of the data, so the run ends early.",
    "Late start": "The strategy held nothing at first. Its figures begin at its first fill.",
    "Long in cash": "The strategy held nothing for a long time, which the figures count.",
    "Unset costs": "These books would have paid costs that are not set. The figures are "
    f"with commission and spread at {TYPICAL_TRADE_BPS} bps, borrowing at {TYPICAL_BORROW_BPS} bps a "
    f"year or financing at {TYPICAL_FINANCING_BPS} bps a year.",
    "Traded free": "No commission or spread applies to some assets that were traded.",
    "Ruin": "Equity was gone, and the run ended there.",
    "Under a year": "Annual figures are scaled up from a shorter run.",
    "Limits breached": "A trade left a limit broken; see each run's events.",
    "Risk target missed": "The portfolio rule could not keep to its risk target at some decisions.",
    "Changed by limits": "The filled portfolios lie far from the requested ones.",
    "Drift past limits": "No trade broke these limits, but prices moved the weights far past them.",
    "Launch from cash": "The cost of the first portfolio, or the time that it took, moves the figures.",
    "Estimated costs": "Data for a cost was missing, and estimated.",
    "Stale exits": "Some positions had no quote for three months and were written off, or could not be "
    "traded at the end. The figures assume that those longs fell "
    f"{UNPRICED_STRESS:.0%} and those shorts rose as much.",
}
IN_GENERAL["No costs"] = IN_GENERAL["Unset costs"]


def badges(result: Result) -> list[str]:
    """The caveats that belong beside a run's name."""
    found = {SYNTHETIC: result.about["synthetic"], "Ruined": result.about["ruined"]}
    return [text for text, holds in found.items() if holds]


def caveats(result: Result) -> list[Caution]:
    """The run's own, and then what is known against its data."""
    found = result.caveats
    if result.data_notes and not result.about["synthetic"]:
        biases = result.tables["biases"]["note"] if "biases" in result.tables else ()
        text = " ".join(biases) or IN_GENERAL[DATA_NOTES]
        found.append(Caution(DATA_NOTES, text, anchor="data_notes"))
    return found
