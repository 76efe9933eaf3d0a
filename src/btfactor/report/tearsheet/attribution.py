"""Whether the return survives trading, and where it came from: by side, currency, group and factor."""

import pandas as pd

from btfactor.analysis.attribution import break_even, factor_regression, factor_shares, other_books
from btfactor.analysis.performance import largest_weights
from btfactor.ledger.costs import KINDS
from btfactor.report.charts import BLUE, COLOURS, GREY, RED, Chart, line_chart, waterfall_chart
from btfactor.report.formats import bases, show, words
from btfactor.report.page import Block, Row, Section
from btfactor.report.tables import Table
from btfactor.report.tearsheet.sections import asset_bars
from btfactor.results.metrics import METRICS
from btfactor.results.result import Result

MOST_GROUPS = 20
# It would be shown as 0.00% a year, so it gets no bar of its own.
UNSEEN_RETURN = 0.5e-4
OTHER_BOOK = "different book"
NAMES = {key: name for key, (name, _) in METRICS.items()}
MOST_ACTIVE_GROUPS = 30
# On the page, selection is the choice of names within a group.
SOURCES = {"Selection": "Specific", "Components": "Statistical factors"}


def _table(result: Result, name: str) -> pd.DataFrame:
    """An attribution table; empty if the run had no data for it, or never traded."""
    known = name in result.tables and result.measured["turnover"].any()
    return result.tables[name] if known else pd.DataFrame()


def paper_to_net_section(result: Result) -> Section:
    return Section("From paper to net", [_bridge(result), _break_even(result), _capacity(result)])


def _bridge(result: Result) -> Block | None:
    steps = _table(result, "bridge")
    if steps.empty:
        return None
    # After ruin every step's annual return is 0, which tells neither its size nor the largest cost.
    if abs(steps["annual_return"].get("interaction", 1.0)) < UNSEEN_RETURN and not result.about["ruined"]:
        largest = steps.loc[[kind.name for kind in KINDS], "annual_return"].idxmin()
        steps = (
            steps.rename(index={"interaction": largest})
            .groupby(level=0)
            .sum(min_count=1)
            .loc[steps.index.drop("interaction")]
        )
    used = steps.index.isin(["paper", "net"]) | (steps["total_return"] != 0)
    if used.sum() == 2:
        return "No delay, limit, cost or delisting changed the result, so net is the paper return."
    soonest = "at the next close" if result.about.get("staggered") and result.about["delay"] else "at once"
    shown = steps[used].rename(index=words, columns=NAMES).rename_axis(None)
    note = (
        f"Paper is the requested weights, filled {soonest} and for free. Each step adds one friction, and "
        "shows the change that it makes."
    )
    if not used.all():
        note += f" No effect: {', '.join(steps.index[~used])}."
    formats = {"Annual return": ".2%", "Total return": ",.1%", "Sharpe ratio": ".2f"}
    chart = waterfall_chart(
        "Annual return, step by step", shown["Annual return"], ".2%", y_title="Compound annual return"
    )
    units = {"Annual return": "compound", "Sharpe ratio": "annualised"}
    return Row([chart, Table("The bridge", shown, formats, note, totals=["Paper", "Net"], units=units)])


def _break_even(result: Result) -> str | None:
    costs = break_even(result)
    if costs["paid"] is None or result.about["ruined"]:
        return None
    limits = [
        f"against {rival}, "
        + (f"{limit:,.1f}" if limit > 0 else "none, as it trails even when trading is free")
        for rival, limit in (("cash", costs["cash"]), ("the benchmark", costs["benchmark"]))
        if limit is not None
    ]
    return (
        f"Break-even cost, in basis points of each amount traded: {'; '.join(limits)}. "
        f"The run paid {costs['paid']:,.1f}, besides any borrow and financing."
    )


def _capacity(result: Result) -> Row | None:
    curve = _table(result, "capacity")
    if curve.empty:
        return None
    differs = other_books(curve, result.about["capital"])
    impact = curve["impact"].iloc[0]
    coefficient = "the run's own impact" if pd.isna(impact) else f"an impact coefficient of {impact:g}"
    note = f"The same targets with other capital, at {coefficient}."
    if not result.config["costs"]["impact"]:
        note += " That is assumed here; the run itself paid no impact."
    if differs.any():
        note += (
            f' In a row marked "{OTHER_BOOK}", the positions are not those of the run, as when a limit on '
            "volume cuts the orders. Its figures belong to another portfolio, and do not show that this one "
            "scales."
        )
    if (curve["sharpe"].diff().gt(0) & curve["annual_return"].diff().lt(0) & ~differs).any():
        note += " Heavy costs add volatility too, which can lift a negative Sharpe ratio."
    names = NAMES | {"gross_exposure": "Gross exposure", "book_change": "Weights changed"}
    capitals = pd.Index([show(capital, ",.0f") for capital in curve.index], name="Capital")
    shown = curve.drop(columns="impact").rename(columns=names).set_axis(capitals)
    formats = dict(METRICS.values()) | {"Gross exposure": ".0%", "Weights changed": ".0%"}
    marks = dict.fromkeys(capitals[differs], OTHER_BOOK)
    table = Table("Capacity", shown, formats, note, units=bases(result.frequency), flags=marks)
    return Row([_capacity_chart(curve["annual_return"], differs), table])


def _capacity_chart(returns: pd.Series, differs: pd.Series) -> Chart:
    """The line joins only the points of one book."""
    lines = pd.DataFrame({"Same book": returns.mask(differs), "Different book": returns.where(differs)})
    chart = line_chart(
        "Capacity: annual return by capital",
        lines.dropna(axis=1, how="all"),
        ".2%",
        colours={"Different book": RED},
        x_title="Starting capital, log scale",
        y_title="Net annual return",
        height=260,
    )
    chart.figure["layout"]["xaxis"] |= {"type": "log", "dtick": 1, "exponentformat": "B"}
    for trace in chart.figure["data"][1:]:
        trace["line"]["dash"] = "dot"
    return chart


def attribution_section(result: Result) -> Section:
    sources = [Row([_legs(result), _regression(result)]), _currencies(result), _hedges(result)]
    return Section("Attribution", [*sources, *_groups(result)])


def _hedges(result: Result) -> Row | None:
    returns = _table(result, "hedge_returns")
    if returns.empty:
        return None
    note = (
        "Each one's profit before costs, over equity, summed through time. A forward's includes its interest."
    )
    chart = line_chart("What the hedges earned", returns.cumsum(), ".1%", note=note, y_title="% of equity")
    trades = result.trades
    costs = (trades["cost"] / trades["date"].map(result.equity)).groupby(trades["asset"]).sum()
    figures = {
        "Profit": returns.mean() * result.bars_per_year,
        "Costs": -costs.reindex(returns.columns, fill_value=0.0) / len(returns) * result.bars_per_year,
        "Weight": result.weights.loc[returns.index, returns.columns].mean(),
    }
    note = "Mean return a year, not compounded. Weights are averages."
    return Row([chart, Table("Hedges", pd.DataFrame(figures), ".2%", note)])


def _legs(result: Result) -> Block | None:
    legs = _table(result, "legs")
    if legs.empty or not legs.any().all():
        return None
    note = "Each side's profit before interest and costs, over equity, summed through time."
    summed = legs.cumsum().rename(columns=words)
    return line_chart(
        "Long against short",
        summed,
        ".1%",
        note=note,
        colours={"Long": BLUE, "Short": RED},
        y_title="Summed profit, % of equity",
    )


def _regression(result: Result) -> Table | None:
    fit = factor_regression(result)
    if fit is None or fit.table["estimate"].isna().all():
        return None
    specs = [".1%", *[".2f"] * (len(fit.table) - 1)]
    table = pd.DataFrame(
        [
            (show(value, spec), show(error, spec), t)
            for spec, (value, error, t) in zip(specs, fit.table.to_numpy(), strict=True)
        ],
        ["Annual alpha", *fit.table.index[1:]],
        ["Estimate", "Standard error", "t"],
    )
    note = (
        f"Net returns over the risk-free rate, with Newey-West errors. The factors explain "
        f"{show(fit.r_squared, '.0%')} of the variance over {fit.observations:,} {result.frequency} returns."
    )
    return Table("Factor regression", table, ".1f", note)


def _currencies(result: Result) -> Row | None:
    returns = _table(result, "currency_returns")
    if returns.empty:
        return None
    chart = line_chart(
        "Local returns against currencies",
        returns[["local", "currency"]].cumsum().rename(columns=words),
        ".1%",
        note=f"What the positions earned in their own currencies, and what converting them to "
        f"{result.about['currency']} added, summed through time.",
        colours={"Local": BLUE, "Currency": RED},
        y_title="Summed profit, % of equity",
    )
    rows = result.tables["currency_profit"].rename_axis(None)
    rows.insert(2, "total", rows["local"] + rows["currency"])
    others = (
        returns.drop(columns=["local", "currency"]).mean().rename(words).to_frame("total")
        * result.bars_per_year
    )
    rows = pd.concat([rows, others])
    table = pd.concat([rows, rows.sum().to_frame("Net").T]).rename(columns=words)
    formats = dict.fromkeys(table, ".2%") | {"Net weight": ".1%"}
    note = "Mean return a year, not compounded. Weights are averages."
    return Row([chart, Table("Return by currency", table, formats, note, totals=["Net"])])


def _largest_groups(groups: pd.DataFrame, column: str, most: int) -> list[pd.DataFrame]:
    """The `most` largest gains or losses in `column`, the best first. Then any others as one row."""
    sizes = groups[column].abs().rank(method="first", ascending=False)
    largest = groups[sizes <= most].sort_values(column, ascending=False)
    rest = groups[sizes > most]
    return [largest, rest.sum().to_frame(f"{len(rest):,} others").T] if len(rest) else [largest]


def _groups(result: Result) -> list[Table]:
    profit = _table(result, "group_profit")
    if profit.empty:
        return []
    names = {
        "annual_return": "Contribution a year",
        "net_weight": "Net weight",
        "gross_weight": "Gross weight",
    }
    tables = []
    for grouping, rows in profit.groupby("grouping", sort=False):
        groups = rows.set_index("group")[list(names)].rename_axis(None)
        parts = [*_largest_groups(groups, "annual_return", MOST_GROUPS), groups.sum().to_frame("Total").T]
        table = pd.concat(parts).rename(columns=names)
        formats = dict(zip(names.values(), (".2%", ".1%", ".1%"), strict=True))
        note = "Mean profit before interest and costs, over equity and not compounded. Weights are averages."
        tables.append(Table(f"Profit by {grouping}", table, formats, note, totals=["Total"]))
    return tables


def active_section(result: Result) -> Section:
    tables = result.tables
    blocks: list[Row | Table] = []
    if "active_share" in tables:
        blocks.append(Row([_active_share(result), _largest_bets(result)]))
    if "risk_split" in tables and result.measured["turnover"].any():
        blocks += _risk_model(result)
    if "group_attribution" in tables:
        by_grouping = tables["group_attribution"].groupby("grouping", sort=False)
        blocks += [_active_groups(str(grouping), rows) for grouping, rows in by_grouping]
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


def _risk_model(result: Result) -> list[Row | Table]:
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


def _active_groups(grouping: str, rows: pd.DataFrame) -> Table:
    table = rows.drop(columns="grouping").set_index("group").rename_axis(None)
    is_group = table["weight"].notna()
    parts = _largest_groups(table[is_group], "total", MOST_ACTIVE_GROUPS)
    parts += [table[~is_group & (table["total"].abs() >= 5e-5)], table.sum().to_frame("Total").T]
    note = (
        "The mean active return a year, not compounded. Allocation is the active weight times the group's "
        "return over the benchmark's. Selection is the choice of names within it."
    )
    shown = pd.concat(parts).rename(columns=words)
    formats = dict.fromkeys(shown, ".2%") | {"Weight": ".1%", "Benchmark weight": ".1%"}
    return Table(f"Allocation and selection by {grouping}", shown, formats, note, totals=["Total"])
