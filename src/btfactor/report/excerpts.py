"""The first rows of orders, fills and positions, for a terminal or a notebook."""

from typing import Any

import pandas as pd

from btfactor.blocks import Listing
from btfactor.report.formats import show, words

MOST_ROWS = 20
_WEIGHTS = ("held", "requested", "achieved", "weight_after", "return")
_MONEY = ("amount", "traded", "profit", "cost", "estimated_cost", "commission", "spread", "tax", "impact")
_FORMATS = dict.fromkeys(_WEIGHTS, ".2%") | dict.fromkeys(_MONEY, ",.2f")
_FORMATS |= dict.fromkeys(("shares", "lots", "price"), ",.10g")


def cell(column: str, value: Any) -> str:
    if column == "requested" and pd.isna(value):
        return "left alone"
    large = isinstance(value, float) and abs(value) >= 1e5
    return show(value, _FORMATS.get(column, ",.0f" if large else ",.6g"))


def first_rows(title: str, table: pd.DataFrame) -> Listing:
    rows = [list(map(cell, table.columns, row)) for row in table.head(MOST_ROWS).itertuples(index=False)]
    cut = f"The first {MOST_ROWS} of {len(table):,} rows." if len(table) > MOST_ROWS else ""
    return Listing(list(map(str, table)), rows, title, cut)


def excerpt(title: str, table: pd.DataFrame, source: str) -> Listing:
    """For a notebook, where the attribute `source` holds the table whole."""
    shown = first_rows(title, table.dropna(axis=1, how="all"))
    cut = shown.note.replace(".", f"; .{source} has them all.")
    return shown._replace(header=list(map(words, shown.header)), note=cut)


def largest_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.sort_values(column, key=abs, ascending=False, kind="stable")


def events_table(events: pd.DataFrame) -> Listing:
    return excerpt("Limits and events", events[["date", "kind", "asset", "detail"]], "events")


def bridge_table(bridge: pd.Series) -> Listing:
    steps = bridge[bridge != 0]
    rows = [[show(step, ".2%") for step in steps]] if len(steps) else []
    return Listing(list(steps.index), rows, "The holding period's returns, summed, from paper to net")
