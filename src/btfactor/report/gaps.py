"""Why two runs differ, as a few sentences and as tables."""

from collections.abc import Mapping

import pandas as pd

from btfactor.analysis.gaps import Gap
from btfactor.blocks import Line, Names
from btfactor.report.formats import show, words
from btfactor.report.page import Block, Row
from btfactor.report.tables import Table
from btfactor.words import counted

_PART = "Part of the annual gap"
_TOTAL = "Annual return"
_HOLDINGS = {
    "gross": ("Gross exposure", ".1%"),
    "shared": ("Held by both", ".1%"),
    "opposite": ("Held on opposite sides", ".1%"),
    "overlap": ("Held by both, over gross", ".0%"),
    "names": ("Names held", ",.1f"),
    "shared_names": ("Names held by both", ",.1f"),
}


def reasons(gap: Gap) -> Line:
    sides = ", ".join(f"{side} {show(part, '+.2%')}" for side, part in gap.by_side["part"].items())
    years = gap.by_year["gap"].dropna()
    text = f": {sides}."
    if years.any():
        text += f" It led in {(years > 0).sum()} of {counted(len(years), 'year')}."
        text += f" The widest gap was in {years.abs().idxmax()}."
    if gap.holdings.loc["gross"].all():
        own, other = gap.holdings.loc["overlap"]
        text += f" What both hold is {own:.0%} of its book, and {other:.0%} of the other's."
    earned = f" earned {abs(gap.annual):.2%} a year {'less' if gap.annual < 0 else 'more'} than "
    return Line([Names([gap.first]), earned, Names([gap.second]), text])


def gap_blocks(gap: Gap, annual_returns: pd.Series, part_years: Mapping[str, str]) -> list[Block]:
    """`part_years` has the dates of the first and last year."""
    names = [gap.first, gap.second]

    def table(title: str, figures: pd.DataFrame, note: str, columns: int = 4) -> Table:
        frame = figures.rename(index=words)
        frame.loc[_TOTAL] = [*annual_returns[names], gap.annual, gap.annual]
        frame = frame.set_axis([*names, "Gap", _PART], axis=1).iloc[:, :columns]
        return Table(title, frame, ",.2%", note, totals=[_TOTAL], units=part_years)

    years = table("By year", gap.by_year, "Net returns. A year's part is its gap over the number of years.")
    costs = table("Before and after each cost", gap.by_cost, "Compound annual returns.")
    sides = table(
        "By long and short side",
        gap.by_side,
        "Mean returns a year, before costs. Compounding leads from their sum to a compound return. Costs "
        "are what that return loses, which includes the growth of the money paid.",
        columns=3,
    )
    holdings = Table(
        "Holdings in common",
        gap.holdings.rename(index=lambda key: _HOLDINGS[key][0]).set_axis(names, axis=1),
        dict(_HOLDINGS.values()),
        "Means over the common closes, hedges included. Both hold the smaller of a name's two weights.",
    )
    return [reasons(gap), Row([sides, costs]), Row([years, holdings])]
