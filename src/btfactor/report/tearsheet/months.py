"""The table of monthly returns, and who made and lost each month."""

import calendar

import numpy as np
import pandas as pd

from btfactor.analysis.performance import compound, monthly_contributions
from btfactor.blocks import Listing
from btfactor.report.formats import show
from btfactor.report.tables import Detail, Table
from btfactor.results.result import Result
from btfactor.words import counted

MOST_NAMES = 10


def months_table(result: Result) -> Table:
    net = result.measured["return"]
    dates = net.index
    returns = compound(net, [dates.year, dates.month])
    table = returns.unstack().reindex(columns=range(1, 13)).set_axis(calendar.month_abbr[1:], axis=1)
    table = table.assign(Year=compound(net, dates.year)).rename_axis(None)
    note = (
        "Choose a month to see who made and lost it; the worst is shown first. A contribution is profit "
        "before costs over the equity at the start of the month. A weight is the month's average."
    )
    if result.frequency == "weekly":
        note += " A week counts in the month in which it ends."
    details = _details(result, returns) if result.measured["turnover"].any() else {}
    return Table("Net return by month", table, ".1%", note, centre=0, totals=["Year"], details=details)


def _details(result: Result, returns: pd.Series) -> dict[tuple[int, str], Detail]:
    """By year and month, the worst first."""
    parts = monthly_contributions(result)
    names = parts.assets.columns.to_numpy()
    contributions = parts.assets.to_numpy()
    weights = parts.weights.to_numpy()
    details = {}
    for row in np.argsort(returns.to_numpy(), kind="stable"):
        year, month = returns.index[row]
        listings = []
        totals = []
        for side, sign in (("Winners", 1), ("Losers", -1)):
            members = np.flatnonzero(sign * contributions[row] > 0)
            members = members[np.argsort(-sign * contributions[row, members])]
            listings.append(_side(side, names[members], weights[row, members], contributions[row, members]))
            totals.append((f"{side} ({len(members):,})", contributions[row, members].sum()))
        totals += [
            ("Interest on cash", parts.interest.iloc[row]),
            ("Costs", parts.costs.iloc[row]),
            ("Net return", returns.iloc[row]),
        ]
        total = Listing(
            ["In all", "Contribution"], [(name, show(value, ".2%")) for name, value in totals], has_total=True
        )
        title = f"{calendar.month_name[month]} {year}: {show(returns.iloc[row], '.2%')} net"
        dates = [f"{year}-{month:02}-{day:02}" for day in (1, calendar.monthrange(year, month)[1])]
        details[year, calendar.month_abbr[month]] = Detail(
            title, [total, *(each for each in listings if each.rows)], dates=dates
        )
    return details


def _side(side: str, names: np.ndarray, weights: np.ndarray, contributions: np.ndarray) -> Listing:
    """The first names, and the rest as one row."""
    first = zip(names[:MOST_NAMES], weights, contributions, strict=False)
    rows = [(str(name), show(weight, ".2%"), show(value, ".2%")) for name, weight, value in first]
    if len(names) > MOST_NAMES:
        others = counted(len(names) - MOST_NAMES, "other")
        rows.append(
            (others, show(weights[MOST_NAMES:].sum(), ".2%"), show(contributions[MOST_NAMES:].sum(), ".2%"))
        )
    return Listing([side, "Weight", "Contribution"], rows)
