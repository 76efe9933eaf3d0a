"""A comparison's two answers, as sentences and tables: whether a lead is more than noise, and its causes."""

import math
from collections.abc import Mapping

import pandas as pd

from btfactor.analysis.gaps import Gap
from btfactor.analysis.significance import LEVEL
from btfactor.blocks import Line, Names
from btfactor.report.formats import NET_ANNUALISED, P_VALUE, interval, show, words
from btfactor.report.page import Block, Row
from btfactor.report.tables import Table
from btfactor.words import counted

MOST_NAMES = 6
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


def verdict(metric: str, ranked: pd.DataFrame, by_data: list[list[str]]) -> Line:
    """`ranked` is the comparison's `against_best`. Each clause is shown while one of its runs is."""
    best, *others = ranked.index
    answers = _answers(ranked)
    rivals, behind, ahead, untested = (
        list(answers.index[answers == each])
        for each in ("cannot be told apart", "behind", "ahead", "not tested")
    )
    is_clear = len(behind) == len(others)
    same_data = next(group for group in by_data if best in group)
    parts: list[str | Names | Line] = [
        f"{metric}: ",
        Names([best]),
        " is highest",
        _clause(", but at 95% confidence it cannot be told from ", rivals, last=" or ", end=""),
        ", and at 95% confidence its lead is more than noise." if is_clear else ".",
        _clause(" It is ahead of ", [] if is_clear else behind),
        _clause(" Tested on their own bars, it trails ", ahead),
        _clause(" Too few bars to test ", untested),
        _clause(" It ran on different data from ", [name for name in others if name not in same_data]),
    ]
    return Line(parts, [best])


def _clause(opening: str, names: list[str], last: str = " and ", end: str = ".") -> Line | str:
    named = counted(len(names), "other run") if len(names) > MOST_NAMES else Names(names, last)
    return Line([opening, named, end], names) if names else ""


def _answers(ranked: pd.DataFrame) -> pd.Series:
    answers = pd.Series("cannot be told apart", ranked.index)
    answers[ranked["p_value"] < LEVEL] = "ahead"
    answers[ranked["behind"]] = "behind"
    answers[ranked["p_value"].isna()] = "not tested"
    answers.iloc[0] = "highest"
    return answers


def verdict_table(metric: str, ranked: pd.DataFrame) -> Table:
    tested = ranked.dropna(subset="periods")
    table = pd.DataFrame(
        {
            metric: ranked["ratio"],
            "Verdict": _answers(ranked),
            "Gap to the highest": ranked["gap"],
            "95% interval": [interval(low, high, ".2f") for low, high in ranked[["low", "high"]].to_numpy()],
            "p-value": ranked["p_value"],
        }
    )
    table["Tested on"] = tested["periods"].map("{:,.0f} ".format) + tested["frequency"]
    note = (
        "Each gap is tested by a paired bootstrap, on the shortest bars that both runs have. If those "
        "are not the common ones, the interval is of the gap over them, which may not be the gap shown. "
        f"The p-value and the interval allow for the {counted(math.comb(len(ranked), 2), 'pair')} of runs. "
        "Trials left off this page are not counted."
    )
    formats = {metric: ".2f", "Gap to the highest": ".2f", "p-value": P_VALUE}
    units = {metric: NET_ANNUALISED, "95% interval": "of the gap", "Tested on": "returns"}
    return Table("", table.rename_axis("Run"), formats, note, units=units, row_series=list(ranked.index))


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
