"""A run's notes in brief."""

from btfactor.data.notes import Gravity, Note, Run, bearing_on, briefly
from btfactor.results.benchmark_names import built_label
from btfactor.results.result import Result

REST = "the end of the report, or run btfactor check"


def brief_notes(result: Result) -> list[str]:
    """Lines that give the few notes on this run's dates, names and fields, and point to the others."""
    return briefly(result.data_notes, _run(result), REST)


def biases(result: Result) -> list[str]:
    """The notes by which this run's figures lean one way, among those that are not plain text."""
    notes = [each for each in result.data_notes if isinstance(each, Note)]
    leaning = [each for each in notes if each.concern.gravity == Gravity.BIAS]
    return bearing_on(leaning, _run(result)) if leaning else []


def _run(result: Result) -> Run:
    dates = result.measured.index
    requested = result.requested
    assets = set(requested.columns[requested.fillna(0).to_numpy().any(axis=0)])
    fields = result.about.get("fields_read")
    if fields is not None and result.about["benchmark"] == built_label("cap_weight"):
        fields = [*fields, "market_cap"]
    return Run(dates[0], dates[-1], assets, fields)
