"""How good the strategy's scores were, how much of them reached the book, and the models behind them."""

from typing import Any

import numpy as np
import pandas as pd

from btfactor.analysis.inference import newey_west_mean
from btfactor.report.charts import BLUE, COLOURS, GREY, PALE_BLUE, Chart, bar_chart, line_chart, numbers
from btfactor.report.formats import show
from btfactor.report.page import Row, Section, Tile, Tiles
from btfactor.results.diagnostics import Diagnostic
from btfactor.results.result import Result

_ICS = {"ic": "Rank IC", "plain_ic": "Plain IC"}
_TRANSFER = {"transfer": "Held", "transfer_requested": "Asked for"}
MOST_BARS = 20


def forecast_section(result: Result) -> Section:
    """Empty without forecasts, or if they never ranked three assets."""
    if "forecast_ic" not in result.tables or not result.tables["forecast_ic"]["ic"].count():
        return Section("Forecast", [])
    by_date = result.tables["forecast_ic"]
    quantiles = result.tables["forecast_quantiles"].dropna()
    # A folder from an earlier release has only the rank IC.
    ics = by_date.filter(_ICS).rename(columns=_ICS).dropna(how="all")
    mean = quantiles.mean(axis=1)
    transfer = by_date[list(_TRANSFER)].rename(columns=_TRANSFER).dropna(how="all").dropna(axis=1, how="all")
    tiles = [
        *(_mean_tile(name, ics[name], ".3f", f"over {len(ics):,} holding periods") for name in ics),
        _mean_tile(
            "Long side", quantiles.iloc[:, -1] - mean, ".2%", "top fifth less the mean,\na holding period"
        ),
        _mean_tile(
            "Short side", mean - quantiles.iloc[:, 0], ".2%", "the mean less bottom fifth,\na holding period"
        ),
        _mean_tile(
            "Top less bottom fifth", quantiles.iloc[:, -1] - quantiles.iloc[:, 0], ".2%", "a holding period"
        ),
        Tile("Transfer coefficient", show(by_date["transfer"].mean(), ".2f"), "mean, after the fill"),
    ]
    cumulative = line_chart(
        "Cumulative IC",
        ics.cumsum(),
        ".2f",
        note="A holding period runs from one forecast's fill to the next one's. The plain IC is with the "
        "return itself, and not its rank. A rank IC can be high while nothing is earned.",
        y_title="Sum of ICs",
        height=240,
    )
    decay = bar_chart(
        "Decay of the IC",
        result.tables["forecast_decay"].rename(columns=_ICS).dropna(how="all"),
        ".3f",
        note="Against the returns of one later holding period alone.",
        x_title="Holding periods later",
        y_title="Mean IC",
        height=240,
    )
    by_quantile = bar_chart(
        "Mean return by quantile",
        quantiles.mean().rename("Return"),
        ".3%",
        note="Equally weighted, before costs. Q1 has the lowest scores.",
        x_title="Quantile",
        y_title="Mean return a holding period",
        height=240,
    )
    reached = line_chart(
        "Transfer coefficient",
        transfer,
        ".2f",
        note="The correlation of the weights with the scores' ranks. The top and bottom tenth give 0.70.",
        colours={"Held": BLUE, "Asked for": GREY},
        y_title="Correlation",
        height=240,
    )
    last = Row([by_quantile if len(quantiles) else None, reached if len(transfer) else None])
    return Section("Forecast", [Tiles(tiles), Row([cumulative, decay]), last])


def _mean_tile(label: str, values: pd.Series, spec: str, basis: str) -> Tile:
    return Tile(label, show(values.mean(), spec), f"{basis}\nt = {show(newey_west_mean(values).t, '.1f')}")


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
