"""What a reader must know before trusting a run's numbers."""

from btfactor.blocks import Caution
from btfactor.data.notes import Run, briefly
from btfactor.results.caveats import DATA_NOTES, IN_GENERAL, SYNTHETIC
from btfactor.results.result import Result, fields_used

SAME_CLOSE = "same-close fills"
REST = "the end of the report, or run btfactor check"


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


def brief_notes(result: Result) -> list[str]:
    """Lines that give the few notes on this run's dates, names and fields, and point to the others."""
    dates = result.measured.index
    requested = result.requested
    assets = set(requested.columns[requested.fillna(0).to_numpy().any(axis=0)])
    return briefly(result.data_notes, Run(dates[0], dates[-1], assets, fields_used(result.about)), REST)
