"""Whether the best run's lead is more than noise: one answer, as a sentence and as a table."""

import math

import pandas as pd

from btfactor.analysis.significance import LEVEL
from btfactor.blocks import Line, Name, listed
from btfactor.report.formats import NET_ANNUALISED, P_VALUE, interval
from btfactor.report.tables import Table
from btfactor.words import counted

MOST_NAMES = 6


def verdict(metric: str, ranked: pd.DataFrame, frequency: str, by_data: list[list[str]]) -> Line:
    """`ranked` is the comparison's `against_best`, and the other arguments are its members too."""
    best, *others = ranked.index
    answers = _answers(ranked)
    own = ranked.at[best, "frequency"]
    bars = "" if own == frequency else f" on {own} returns"
    parts = [f"{metric}: ", Name(best), f" is highest{bars}, "]
    rivals, behind = (list(answers.index[answers == each]) for each in ("cannot be told apart", "behind"))
    if len(behind) == len(others):
        parts.append("and at 95% confidence its lead is more than noise.")
    elif rivals:
        parts += ["but at 95% confidence it cannot be told from ", *_named(rivals, " or "), "."]
    else:
        parts.append("but not on every footing.")
    if 0 < len(behind) < len(others):
        parts += [" It is ahead of ", *_named(behind), "."]
    for answer, opening in ("ahead", " On longer bars it trails "), ("not tested", " Too few bars to test "):
        if names := list(answers.index[answers == answer]):
            parts += [opening, *_named(names), "."]
    same_data = next(group for group in by_data if best in group)
    if elsewhere := [name for name in others if name not in same_data]:
        parts += [" It ran on different data from ", *_named(elsewhere), "."]
    return Line(parts)


def _named(names: list[str], last_separator: str = " and ") -> list[str]:
    if len(names) > MOST_NAMES:
        return [counted(len(names), "other run")]
    return [*listed(names[:-1]), last_separator, Name(names[-1])] if len(names) > 1 else listed(names)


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
        "Each gap to the highest is measured, and tested by a paired bootstrap, on the shortest bars that "
        "both runs have. "
        f"The p-value and the interval allow for the {counted(math.comb(len(ranked), 2), 'pair')} of runs. "
        "Trials left off this page are not counted."
    )
    formats = {metric: ".2f", "Gap to the highest": ".2f", "p-value": P_VALUE}
    units = {metric: NET_ANNUALISED, "95% interval": "of the gap", "Tested on": "returns"}
    return Table("", table.rename_axis("Run"), formats, note, units=units, row_series=list(ranked.index))
