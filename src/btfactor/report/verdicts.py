"""Whether the best run's lead is more than noise: one answer, as a sentence and as a table."""

import math

import pandas as pd

from btfactor.analysis.significance import LEVEL
from btfactor.blocks import Line, Names
from btfactor.report.formats import NET_ANNUALISED, P_VALUE, interval
from btfactor.report.tables import Table
from btfactor.words import counted

MOST_NAMES = 6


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
