"""pyfolio's full tear sheet, saved as one page."""

import io
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from btfactor.blocks import Caution
from btfactor.errors import InputError
from btfactor.report.caveats import badges, caveats
from btfactor.report.formats import bases
from btfactor.report.page import Page, Picture, Row, Section
from btfactor.report.tables import Table
from btfactor.report.tearsheet.record import assumptions_section
from btfactor.report.tearsheet.sheet import require_result
from btfactor.results.metrics import METRICS
from btfactor.results.result import Result

DIFFERING = ("annual_return", "annual_volatility", "sharpe", "sortino", "calmar", "alpha", "turnover")


def save_pyfolio(result: Result, path: str | Path) -> Path:
    """Write the tables and figures of `pyfolio.create_full_tear_sheet` to an HTML file. Daily runs only."""
    require_result(result)
    if result.frequency != "daily":
        raise InputError(
            f"pyfolio takes every return for a day's, so it would overstate the Sharpe ratio of the "
            f"{result.frequency} run '{result.name}'. Use btfactor's own tear sheet."
        )
    # pyfolio warns of things that the user cannot act on, such as zipline being absent.
    with warnings.catch_warnings(action="ignore"):
        tables, pictures = _draw(result)
    note = (
        "Returns are net of costs, and ratios are annualised. Some of pyfolio's figures differ from "
        "btfactor's. Its Sharpe ratio, Sortino ratio and alpha are measured against zero, not the risk-free "
        "rate, and it compounds alpha. It takes a year to be 252 bars, which moves every annual figure. It "
        "counts a drawdown's duration in weekdays, and defines turnover its own way. Its shares are units of "
        "currency here, and its times of day carry no meaning."
    )
    own = pd.DataFrame({"btfactor": {METRICS[key][0]: result.metrics[key] for key in DIFFERING}}, dtype=float)
    ours = Table("As btfactor measures them", own.dropna(), dict(METRICS.values()), units=bases("daily"))
    unlinked = [Caution(title, text) for title, text in caveats(result)]
    statistics = Section("Statistics", [*unlinked, note, Row([*tables[:1], ours, *tables[1:]])])
    sections = [statistics, Section("Charts", pictures), assumptions_section(result)]
    return Page(result.name, sections, kind="pyfolio tear sheet", flags=badges(result)).save(path)


def _draw(result: Result) -> tuple[list[Table], list[Picture]]:
    import matplotlib.pyplot as plt
    import pyfolio

    returns, positions, transactions = result.to_pyfolio()
    inputs: dict[str, Any] = {"estimate_intraday": False}
    if len(transactions):
        inputs |= {"positions": positions, "transactions": transactions}
    if result.about["benchmark"]:
        inputs["benchmark_rets"] = result.measured["benchmark"].set_axis(returns.index)
    tables = []

    def keep(table: Any, name: str | None = None, float_format: Any = None, **_: Any) -> None:
        frame = pd.DataFrame(table).rename_axis(index=None, columns=None)
        if float_format:
            frame = frame.map(lambda x: float_format(x) if isinstance(x, float) and pd.notna(x) else x)
        tables.append(Table(name or "", frame))

    users_figures = set(plt.get_fignums())
    # pyfolio returns no table; it only displays them.
    print_table = pyfolio.utils.print_table
    pyfolio.utils.print_table = keep
    try:
        with plt.rc_context({"interactive": False}):
            pyfolio.create_full_tear_sheet(returns, **inputs)
            figures = [plt.figure(number) for number in plt.get_fignums() if number not in users_figures]
            return tables, [_picture(figure) for figure in figures]
    finally:
        pyfolio.utils.print_table = print_table
        for number in set(plt.get_fignums()) - users_figures:
            plt.close(number)


def _picture(figure: Any) -> Picture:
    for legend in filter(None, (axes.get_legend() for axes in figure.axes)):
        for name in legend.get_texts():
            name.set_parse_math(False)  # Or a name with two dollar signs would be typeset as maths.
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=80, bbox_inches="tight")
    return Picture("; ".join(axes.get_title() for axes in figure.axes), image.getvalue())
