"""Inside a strategy's models: what each input added, and the losses of each fit."""

from typing import Any

import numpy as np
import pandas as pd

from btfactor.report.charts import BLUE, COLOURS, PALE_BLUE, Chart, bar_chart, line_chart, numbers
from btfactor.report.page import Row, Section
from btfactor.results.diagnostics import Diagnostic
from btfactor.results.result import Result

MOST_BARS = 20


def model_section(result: Result) -> Section:
    """Empty unless the strategy has a probe, or recorded losses."""
    charts = [_losses(each) for each in result.diagnostics if each.kind == "losses" and len(each.table)]
    blocks: list[Any] = [Row(charts[start : start + 2]) for start in range(0, len(charts), 2)]
    if "importance" in result.tables:
        by_input = result.tables["importance"]
        by_family = result.tables["family_importance"]
        words = (
            "Importance is the IC that a model loses out of sample when an input is scrambled, with a 95% "
            "interval. Inputs that are alike can stand in for each other, so a family is also scrambled "
            "whole. A bar is dark if it is clear of zero, as one in twenty is by chance."
        )
        families = _bars("family", by_family) if len(by_family) < len(by_input) else None
        blocks = [words, Row([_bars("input", by_input), families]), *blocks]
    return Section("Model", blocks)


def _bars(subject: str, table: pd.DataFrame) -> Chart:
    top = table.nlargest(MOST_BARS, "importance")
    note = f"Measured on {' or '.join(f'{count:,}' for count in table['dates'].unique())} dates."
    if len(top) < len(table):
        note += f" The first {len(top)} of {len(table):,}; the run's tables hold them all."
    chart = bar_chart(
        f"Importance by {subject}", top["importance"], ".4f", note=note, horizontal=True, y_title="IC lost"
    )
    reach = numbers(top["high"] - top["importance"])
    (trace,) = chart.figure["data"]
    trace["marker"]["color"] = np.where((top["low"] > 0) | (top["high"] < 0), BLUE, PALE_BLUE).tolist()
    trace["error_x"] = {"array": reach, "color": COLOURS[1], "thickness": 1, "width": 2}
    return chart


def _losses(recorded: Diagnostic) -> Chart:
    """A line for each fit and curve, and a dot on its kept round."""
    table = recorded.table.reset_index()
    table["fit"] = table["date"].dt.strftime("%Y-%m-%d")
    # An empty row before each fit's first round parts its line from the last one's.
    gaps = pd.DataFrame(index=np.flatnonzero(table["round"] == 1)[1:] - 0.5)
    parted = pd.concat([table, gaps]).sort_index()
    lines = parted.set_index("round")[["training", "validation"]].dropna(axis=1, how="all")
    note = f"{recorded.note} One line for each fit. A dot marks the round that was kept.".strip()
    if "validation" not in lines:
        note += " These are training losses: no rows were held out."
    chart = line_chart(
        recorded.title,
        lines.rename(columns=str.capitalize),
        ".6~g",
        note=note,
        x_title="Epoch or boosting round",
        y_title=str(recorded.unit or "Loss"),
    )
    for trace in chart.figure["data"]:
        trace |= {"mode": "lines+markers", "text": parted["fit"].fillna("").tolist()}
        trace["marker"] |= {"size": np.where(parted["kept"].eq(True), 8, 0).tolist(), "opacity": 1}
    chart.figure["layout"]["hovermode"] = "closest"
    chart.figure["layout"]["yaxis"]["zeroline"] = False
    return chart
