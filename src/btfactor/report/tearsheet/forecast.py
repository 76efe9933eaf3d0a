"""How good the strategy's scores were, and how much of them reached the book."""

import pandas as pd

from btfactor.analysis.inference import newey_west_mean
from btfactor.report.charts import BLUE, GREY, bar_chart, line_chart
from btfactor.report.formats import show
from btfactor.report.page import Row, Section, Tile, Tiles
from btfactor.results.result import Result

_ICS = {"ic": "Rank IC", "plain_ic": "Plain IC"}
_TRANSFER = {"transfer": "Held", "transfer_requested": "Asked for"}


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
