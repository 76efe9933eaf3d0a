"""The tear sheet of one run."""

from btfactor.errors import InputError
from btfactor.report.caveats import badges
from btfactor.report.formats import span
from btfactor.report.page import Page
from btfactor.report.tearsheet.attribution import active_section, attribution_section, paper_to_net_section
from btfactor.report.tearsheet.diagnostics import diagnostics_section
from btfactor.report.tearsheet.forecast import forecast_section, model_section
from btfactor.report.tearsheet.record import assumptions_section, events_section
from btfactor.report.tearsheet.sections import (
    portfolio_section,
    returns_section,
    risk_section,
    trading_section,
)
from btfactor.report.tearsheet.summary import summary_section
from btfactor.results.result import Result


def require_result(result: object) -> None:
    if not isinstance(result, Result):
        raise InputError(
            f"A report needs a Result, and got a {type(result).__name__}. Get one from bf.backtest(...), "
            "or from a run folder with bf.load(folder)."
        )


def tear_sheet(result: Result) -> Page:
    """One offline page. Save it with `.save(path)`, or leave it as a notebook cell's last line."""
    require_result(result)
    sections = [
        summary_section(result),
        returns_section(result),
        risk_section(result),
        forecast_section(result),
        model_section(result),
        portfolio_section(result),
        trading_section(result),
        paper_to_net_section(result),
        attribution_section(result),
        active_section(result),
        diagnostics_section([each for each in result.diagnostics if each.kind != "losses"]),
        events_section(result),
        assumptions_section(result),
    ]
    subtitle = span(result.opening, result.measured.index[-1], result.frequency)
    return Page(result.name, sections, subtitle, "Backtest tear sheet", badges(result))
