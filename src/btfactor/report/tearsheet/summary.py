"""The top of the tear sheet: headline figures, caveats and growth."""

from dataclasses import replace

import pandas as pd

from btfactor.analysis.inference import newey_west_regression, sharpe_estimate
from btfactor.analysis.performance import worst_drawdowns
from btfactor.report.caveats import SAME_CLOSE, caveats
from btfactor.report.charts import Chart, line_chart
from btfactor.report.formats import NET_ANNUALISED, interval, show
from btfactor.report.page import Row, Section, Tile, Tiles
from btfactor.report.tables import Table
from btfactor.results.benchmark_names import names_a_price_index
from btfactor.results.curves import LINE_COLOURS, growth, return_lines, suits_a_log_scale, underwater
from btfactor.results.metrics import METRICS
from btfactor.results.result import Result

PRICE_INDEX = "price index"


def growth_chart(
    returns: pd.DataFrame, opening: pd.Timestamp, note: str, colours: dict[str, str], linked: bool = False
) -> Chart:
    values = growth(returns, opening)
    log = suits_a_log_scale(values)
    title = "Growth of 1, log scale" if log else "Growth of 1"
    y_title = "Value of 1 invested" if "Gross" in returns else "Value of 1 invested, net"
    return line_chart(
        title, values, ",.3f", note=note, colours=colours, log=log, y_title=y_title, height=340, linked=linked
    )


def summary_section(result: Result) -> Section:
    benchmark = result.about["benchmark"]
    note = f"Benchmark: {benchmark}." if benchmark else "No benchmark was given."
    chart = growth_chart(
        return_lines(result.measured, result.about), result.opening, note, LINE_COLOURS, linked=True
    )
    tables = Row([_performance(result), _against_benchmark(result) if benchmark else None])
    return Section("Summary", [headline_tiles(result), *caveats(result), chart, tables])


def _drawdown_dates(result: Result) -> str:
    """Of the deepest, as further lines of its tile."""
    depths = underwater(result.measured[["return"]], result.opening)["return"]
    for spell in worst_drawdowns(depths, 1).itertuples():
        ending = "not recovered" if pd.isna(spell.recovery) else f"recovered {show(spell.recovery)}"
        return f"\n{show(spell.peak)} to {show(spell.trough)}\n{ending}"
    return ""


def headline_tiles(result: Result) -> Tiles:
    about = result.about
    measured = result.measured
    metrics = result.metrics
    basis = NET_ANNUALISED if about["costs_configured"] else "before any costs, annualised"

    def tile(key: str, detail: str, flag: str = "") -> Tile:
        name, spec = METRICS[key]
        return Tile(name, show(metrics[key], spec), detail, flag)

    def confidence(over: str) -> str:
        if about["ruined"]:
            return "undefined after ruin"
        estimate = sharpe_estimate(
            measured["return"] - measured[over], result.bars_per_year, result.spills_over
        )
        return f"{basis}\n95%: {interval(*estimate.interval(), '.2f')}"

    spilt = ",\nwith what spills into the next day" if result.spills_over else ""
    gross = "before any costs, compound"
    cost = "no costs charged"
    if about["costs_configured"]:
        gross = f"net, compound\n{show(metrics['gross_annual_return'], '.1%')} gross"
        cost = f"costs paid: {show(metrics['annual_cost'], '.2%')} of equity a year"
    if "flow" in measured and measured["flow"].any():
        gross = gross.replace("compound", "time-weighted")
        gross += f"\n{show(metrics['money_weighted_return'], '.1%')} money-weighted"
    return Tiles(
        [
            tile("sharpe", confidence("risk_free"), SAME_CLOSE if about["delay"] == 0 else ""),
            tile(
                "information_ratio",
                confidence("benchmark") if about["benchmark"] else "no benchmark",
                PRICE_INDEX if names_a_price_index(about["benchmark"]) else "",
            ),
            tile("annual_return", gross),
            tile("annual_volatility", f"of {result.frequency} returns{spilt}"),
            tile("max_drawdown", f"net, at {result.frequency} closes{_drawdown_dates(result)}"),
            tile("turnover", cost),
        ]
    )


def _performance(result: Result) -> Table:
    keys = [
        "annual_return",
        "total_return",
        "annual_volatility",
        "sharpe",
        "sortino",
        "max_drawdown",
        "calmar",
    ]
    columns = {
        name: result.measure(result.measured.assign(**{"return": returns}))
        for name, returns in return_lines(result.measured, result.about).items()
    }
    table = pd.DataFrame(columns, dtype=float).loc[keys].rename(lambda key: METRICS[key][0])
    units = {METRICS[key][0]: "annualised" for key in ("sharpe", "sortino", "calmar")}
    units |= {"Annual return": "compound", "Max drawdown": f"at {result.frequency} closes"}
    return Table("Performance", table, dict(METRICS.values()), units=units)


def _against_benchmark(result: Result) -> Table:
    measured = result.measured
    metrics = result.metrics
    year = result.bars_per_year
    excess, market = (measured[name] - measured["risk_free"] for name in ("return", "benchmark"))
    fit = newey_west_regression(excess, market)
    alpha = fit.intercept
    beta = fit.slopes[0]
    if result.spills_over and metrics["beta"] is not None and metrics["alpha"] is not None:
        # Over two bars beta is another figure, and as uncertain as three slopes' sum.
        alpha = replace(alpha, value=metrics["alpha"] / year)
        beta = replace(beta, value=metrics["beta"], standard_error=beta.standard_error * 3**0.5)
    alpha_low, alpha_high = alpha.interval()
    ranges = {
        "information_ratio": sharpe_estimate(excess - market, year, result.spills_over).interval(),
        "appraisal_ratio": None,
        "alpha": (alpha_low * year, alpha_high * year),
        "beta": beta.interval(),
        "tracking_error": None,
    }
    rows = {}
    for key, bounds in ranges.items():
        name, spec = METRICS[key]
        rows[name] = (metrics[key], interval(*bounds, spec) if bounds and metrics[key] is not None else "")
    rows[f"Share of {result.frequency} returns above the benchmark's"] = (float((excess > market).mean()), "")
    rows["Variance explained by the benchmark"] = (fit.r_squared, "")
    table = pd.DataFrame(list(rows.values()), list(rows), ["Net", "95% interval"])
    units = {
        METRICS[key][0]: "annualised" for key in ("information_ratio", "appraisal_ratio", "tracking_error")
    }
    return Table(
        "Against the benchmark", table, dict.fromkeys(rows, ".0%") | dict(METRICS.values()), units=units
    )
