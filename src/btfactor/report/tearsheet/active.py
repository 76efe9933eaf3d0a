"""The book against its benchmark's weights, and against its risk model."""

import pandas as pd

from btfactor.analysis.attribution import factor_shares
from btfactor.analysis.performance import largest_weights
from btfactor.report.charts import BLUE, COLOURS, GREY, RED, Chart, line_chart
from btfactor.report.formats import show, words
from btfactor.report.page import Row, Section
from btfactor.report.tables import Table
from btfactor.report.tearsheet.attribution import largest_groups
from btfactor.report.tearsheet.sections import asset_bars
from btfactor.results.result import Result

MOST_GROUPS = 30
# On the page, selection is the choice of names within a group.
SOURCES = {"Selection": "Specific", "Components": "Statistical factors"}


def active_section(result: Result) -> Section:
    tables = result.tables
    blocks: list[Row | Table] = []
    if "active_share" in tables:
        blocks.append(Row([_active_share(result), _largest_bets(result)]))
    if "risk_split" in tables and result.measured["turnover"].any():
        blocks += _model(result)
    if "group_attribution" in tables:
        by_grouping = tables["group_attribution"].groupby("grouping", sort=False)
        blocks += [_groups(str(grouping), rows) for grouping, rows in by_grouping]
    return Section("Against the benchmark" if "active_share" in tables else "Risk model", blocks)


def _active_share(result: Result) -> Chart:
    share = result.tables["active_share"]["active_share"].rename("Active share")
    note = f"Half the sum of absolute active weights, cash included. It averaged {share.mean():.0%}."
    return line_chart(
        "Active share", share, ".0%", note=note, y_title="Active share, % of equity", height=330
    )


def _largest_bets(result: Result) -> Chart | None:
    last = result.tables["active_weights"].iloc[-1]
    shown = largest_weights(last, 12).rename("Active weight")
    note = "The weight less the benchmark's."
    return asset_bars(
        f"Largest active weights on {show(last.name)}", shown, note, "Active weight, % of equity"
    )


def _model(result: Result) -> list[Row | Table]:
    tracks = "forecast_tracking_error" in result.tables
    risk = "tracking error" if tracks else "volatility"
    earned = "Active return" if tracks else "Return"
    lines = result.tables["forecast_tracking_error" if tracks else "forecast_volatility"].rename(
        columns=words
    )
    realised = result.metrics["tracking_error" if tracks else "annual_volatility"]
    note = (
        f"The forecast averaged {show(lines['Forecast'].mean(), '.2%')}, and the whole run realised "
        f"{show(realised, '.2%')}. The realised line looks back half a year, or 24 bars if that is more."
    )
    colours = {"Forecast": GREY, "Realised": BLUE}
    forecast = line_chart(
        f"Forecast and realised {risk}",
        lines,
        ".2%",
        note=note,
        colours=colours,
        y_title=f"{risk.capitalize()}, annualised",
    )

    shares, paths = factor_shares(result)
    colours = {"Specific": BLUE, "Costs": RED, "Interest": GREY, "Factors": COLOURS[1]}
    colours["Hedging"] = COLOURS[2]
    split = line_chart(
        f"{earned} by source",
        paths.rename(columns=SOURCES),
        ".1%",
        note="Summed through time.",
        colours=colours,
        y_title=f"Summed {earned.lower()}",
    )
    names = {"risk": risk.capitalize(), "share": "Share of risk", "return": f"{earned} a year"}
    note = (
        "Averages, not compounded. Risk is the forecast at each month's first trade. Specific is what "
        "no factor explains."
    )
    if "Components" in shares.index:
        note += (
            " Statistical factors are the other moves that names share, found anew each month in their "
            "returns. To name sectors and styles, set the portfolio's risk to {model: fundamental}."
        )
    formats = dict(zip(names.values(), (".2%", ".0%", ".2%"), strict=True))
    shown = shares.rename(index=SOURCES, columns=names)
    table = Table("Risk and return by factor", shown, formats, note, totals=["Total"])
    return [Row([forecast, split]), table]


def _groups(grouping: str, rows: pd.DataFrame) -> Table:
    table = rows.drop(columns="grouping").set_index("group").rename_axis(None)
    is_group = table["weight"].notna()
    parts = largest_groups(table[is_group], "total", MOST_GROUPS)
    parts += [table[~is_group & (table["total"].abs() >= 5e-5)], table.sum().to_frame("Total").T]
    note = (
        "The mean active return a year, not compounded. Allocation is the active weight times the group's "
        "return over the benchmark's. Selection is the choice of names within it."
    )
    formats = {
        "Weight": ".1%",
        "Benchmark weight": ".1%",
        "Allocation": ".2%",
        "Selection": ".2%",
        "Total": ".2%",
    }
    shown = pd.concat(parts).rename(columns=words)
    return Table(f"Allocation and selection by {grouping}", shown, formats, note, totals=["Total"])
