"""The body of the tear sheet: returns, risk, the portfolio and its trading."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from btfactor.analysis import performance
from btfactor.analysis.attribution import cost_measures
from btfactor.report.charts import BLUE, GREY, RED, Chart, bar_chart, histogram, line_chart
from btfactor.report.formats import NET_ANNUALISED, show, words
from btfactor.report.page import Row, Section
from btfactor.report.tables import Table
from btfactor.report.tearsheet.months import months_table
from btfactor.results.curves import LINE_COLOURS, return_lines, underwater
from btfactor.results.result import Result

SIDE_COLOURS = {"Long": BLUE, "Short": RED, "Net": GREY}
# A dozen monthly returns would give a rolling ratio that is all noise.
ROLLING_YEARS = {"daily": 1, "weekly": 1, "monthly": 3}


def returns_section(result: Result) -> Section:
    lines = return_lines(result.measured, result.about)
    net = lines["Net"]
    yearly = performance.compound(lines, lines.index.year)
    partial = "The first and last years may be partial."
    tails = (
        f"Best {show(net.max(), '.1%')}, worst {show(net.min(), '.1%')}, 5th percentile "
        f"{show(net.quantile(0.05), '.1%')}. {(net > 0).mean():.0%} positive. "
        f"Skew {show(net.skew(), '.2f')}, excess kurtosis {show(net.kurt(), '.1f')}."
    )
    by_year = bar_chart(
        "Return by year",
        yearly,
        ".1%",
        colours=LINE_COLOURS,
        note=partial,
        x_title="Year",
        y_title="Return in the year",
        linked=True,
    )
    distribution = histogram(
        f"Distribution of {result.frequency} net returns",
        net,
        ".2%",
        note=tails,
        x_title=f"{result.frequency.capitalize()} net return",
        y_title="Number of returns",
    )
    return Section("Returns", [months_table(result), Row([by_year, distribution])])


def risk_section(result: Result) -> Section:
    lines = return_lines(result.measured, result.about).drop(columns="Gross", errors="ignore")
    depths = underwater(lines, result.opening)
    worst = performance.worst_drawdowns(depths["Net"]).rename(columns=words)
    worst["Recovery"] = [show(date) if pd.notna(date) else "not yet" for date in worst["Recovery"]]
    drawdown = line_chart(
        "Drawdown",
        depths,
        ".1%",
        colours=LINE_COLOURS,
        fill=["Net"],
        y_title="Fall from the peak",
        height=260,
        linked=True,
    )
    note = (
        f"Net, at {result.frequency} closes. Days are calendar days from the peak to the recovery, or to the "
        "end of the run if it has not recovered."
    )
    formats = {"Depth": ".1%", "Days": ",.0f"}
    spells = Table("Deepest drawdowns", worst, formats, note, index=False, units={"Days": "calendar"})
    return Section("Risk", [Row([drawdown, spells if len(worst) else None]), _rolling(result)])


def rolling_window(periods: int, frequency: str, bars_per_year: float) -> int:
    """The bars in a rolling ratio: fewer in a short run, and 0 if it is too short for one."""
    window = min(round(ROLLING_YEARS[frequency] * bars_per_year), periods // 2)
    return window if window >= 6 else 0


def _rolling(result: Result) -> Row | str:
    year = result.bars_per_year
    window = rolling_window(len(result.measured), result.frequency, year)
    if not window:
        return "The run is too short for a rolling Sharpe ratio or beta."
    ratios = performance.rolling_ratios(result.measured, window, year, result.spills_over).iloc[window - 1 :]
    note = f"Over the last {window} {result.frequency} net returns."
    sharpe, beta = (
        line_chart(f"Rolling {name}", ratios[key].rename(name), ".2f", note=note, y_title=y_title, height=240)
        for key, name, y_title in (
            ("sharpe", "Sharpe ratio", f"Sharpe ratio, {NET_ANNUALISED}"),
            ("beta", "beta", "Beta to the benchmark"),
        )
    )
    return Row([sharpe, beta if result.about["benchmark"] else None])


def portfolio_section(result: Result) -> Section:
    bars = result.measured[result.measured["equity"] > 0]
    exposure = bars[["long", "short"]].div(bars["equity"], axis=0).rename(columns=words)
    if not exposure.any(axis=None):
        return Section("Portfolio", [])
    weights = result.weights.loc[bars.index[0] : bars.index[-1]]
    if "hedge_returns" in result.tables:
        weights = weights.drop(columns=result.tables["hedge_returns"].columns)
    values = weights.to_numpy()
    counts = pd.DataFrame(
        {"Long": (values > 0).sum(axis=1), "Short": (values < 0).sum(axis=1)}, weights.index
    )
    sides = exposure.columns[exposure.any()]
    shown = exposure.assign(Net=exposure.sum(axis=1)) if len(sides) == 2 else exposure[sides]
    gross = exposure.abs().sum(axis=1)
    largest = pd.Series(np.maximum(values.max(axis=0), -values.min(axis=0)), weights.columns)
    leverage = f"Gross exposure averaged {gross.mean():.0%} of equity, and reached {gross.max():.0%}."
    biggest = f"The largest position was {largest.idxmax()}, at {largest.max():.1%} of equity."
    exposures = _jumpy_chart("Exposure", shown, ".1%", leverage, "% of equity", fill=sides)
    held = _jumpy_chart("Positions held", counts[sides], ",.4~g", biggest, "Number of positions")
    names = Row([_contributors(result), _holdings(weights.iloc[-1])])
    return Section("Portfolio", [Row([exposures, held]), _margin(result), names])


def _jumpy_chart(
    title: str, lines: pd.DataFrame, spec: str, note: str, unit: str, fill: Iterable[str] = ()
) -> Chart:
    lines, each = performance.without_stripes(lines)
    if each:
        title += f", mean of each {each}"
        note += " It jumps too often to draw each close."
    return line_chart(title, lines, spec, note=note, colours=SIDE_COLOURS, fill=fill, y_title=unit)


def _margin(result: Result) -> Chart | None:
    if "margin" not in result.tables:
        return None
    shares = result.tables["margin"]["share_of_equity"].loc[result.measured.index].rename("Margin")
    note = f"As far as known, it averaged {shares.mean():.1%} of equity, and reached {shares.max():.1%}."
    return line_chart("Margin", shares, ".1%", note=note, y_title="% of equity", height=240)


def asset_bars(title: str, values: pd.Series, note: str, unit: str) -> Chart | None:
    if values.empty:
        return None
    return bar_chart(title, values, ".2%", note=note, horizontal=True, x_title="Asset", y_title=unit)


def _contributors(result: Result) -> Chart | None:
    shares = performance.contributions(result)
    note = f"Profit before costs over equity, summed over the run. All assets: {show(shares.sum(), '.1%')}."
    shown = (shares if len(shares) <= 16 else shares.iloc[np.r_[:8, -8:0]]).rename("Contribution")
    title = "Best and worst contributors"
    return asset_bars(title, shown, note, "Contribution, % of equity")


def _holdings(weights: pd.Series) -> Chart | None:
    shown = performance.largest_weights(weights, 16)
    title = f"Largest positions on {show(weights.name)}"
    note = f"Of the {np.count_nonzero(weights):,} held."
    return asset_bars(title, shown.rename("Weight"), note, "Weight, % of equity")


def trading_section(result: Result) -> Section:
    measured = result.measured
    if not measured["turnover"].any():
        return Section("Trading and costs", [])
    monthly = measured["turnover"].resample("MS").sum().rename("Turnover")
    note = "Purchases plus sales over equity, so replacing a fully invested book is 200%."
    turnover = bar_chart(
        "Turnover by month",
        monthly,
        ".1%",
        note=note,
        x_title="Month",
        y_title="Traded, % of equity",
        height=260,
    )
    rates = performance.cost_rates(measured).rename(columns={"trading": "commission"}).rename(columns=words)
    if not rates.shape[1]:
        return Section("Trading and costs", [turnover, "No costs were charged."])
    yearly = rates.sum() / measured["years"].sum()
    kinds = ", ".join(f"{kind.lower()} {rate:.2%}" for kind, rate in yearly.items())
    note = f"As paid, and not compounded. In an average year: {kinds}."
    if result.about.get("has_futures") and (trades := result.trades)["cost"].any():
        share = trades["cost"][trades["roll"]].sum() / trades["cost"].sum()
        note += f" Rolls, with the orders that they net with, paid {share:.0%} of the trading costs."
    by_year = rates.groupby(rates.index.year).sum()
    costs = bar_chart(
        "Costs by kind",
        by_year,
        ".2%",
        note=note,
        stacked=True,
        x_title="Year",
        y_title="Paid, % of equity",
        height=240,
    )
    return Section("Trading and costs", [Row([turnover, costs]), _cost_measures(result)])


def _cost_measures(result: Result) -> Table:
    meanings = {
        "paid": (
            "Costs paid",
            "Each bar's costs over equity, summed and divided by the years. Not compounded.",
        ),
        "gross_less_net": (
            "Gross less net return",
            "The gap between the two compound annual returns. It includes the growth that the money paid "
            "would have had.",
        ),
        "bridge": (
            "Cost steps of the bridge",
            "The compound annual return lost when the same targets are run again, adding one cost at a time. "
            "Without costs the trades differ a little.",
        ),
    }
    rows = [(meanings[key][0], value, meanings[key][1]) for key, value in cost_measures(result).items()]
    table = pd.DataFrame(rows, columns=["Measure", "A year", "How it is measured"])
    return Table("The same costs, measured three ways", table, ".2%", index=False)
