"""A run's notes in brief."""

from btfactor.data.notes import Run, briefly
from btfactor.results.result import Result, fields_used

REST = "the end of the report, or run btfactor check"


def brief_notes(result: Result) -> list[str]:
    """Lines that give the few notes on this run's dates, names and fields, and point to the others."""
    dates = result.measured.index
    requested = result.requested
    assets = set(requested.columns[requested.fillna(0).to_numpy().any(axis=0)])
    return briefly(result.data_notes, Run(dates[0], dates[-1], assets, fields_used(result.about)), REST)
