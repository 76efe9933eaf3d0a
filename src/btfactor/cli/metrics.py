"""Metrics as the terminal shows them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from btfactor.blocks import Caution, Listing
from btfactor.cli.console import say
from btfactor.report.caveats import brief_notes, caveats
from btfactor.report.formats import show
from btfactor.report.tearsheet.summary import PRICE_INDEX
from btfactor.results.benchmark_names import names_a_price_index
from btfactor.results.caveats import DATA_NOTES
from btfactor.results.metrics import HEADLINE, METRICS
from btfactor.results.result import Result
from btfactor.words import for_console

MOST_VARIANTS = 10
# Short enough for six columns on a terminal.
HEADINGS = dict(
    zip(HEADLINE, ("Sharpe", "Info ratio", "Return", "Volatility", "Drawdown", "Turnover"), strict=True)
)


def cell(metrics: Mapping[str, Any], key: str) -> str:
    return show(metrics[key], METRICS[key][1])


def print_run(result: Result) -> None:
    dates = result.measured.index
    keys = ["sharpe", "gross_sharpe", *HEADLINE[1:]]
    if "active_share" in result.tables or "forecast_tracking_error" in result.tables:
        keys.insert(keys.index("information_ratio") + 1, "tracking_error")
    say(f"{result.name}: {len(dates):,} {result.frequency} returns, {show(dates[0])} to {show(dates[-1])}")
    cells = {key: cell(result.metrics, key) for key in keys}
    if names_a_price_index(result.about["benchmark"]):
        cells["information_ratio"] = f"{for_console(cells['information_ratio'])} (against a {PRICE_INDEX})"
    say(Listing(["Metric", "Value"], [[METRICS[key][0], text] for key, text in cells.items()]))
    print_cautions(caveats(result), brief_notes(result))


def print_cautions(cautions: Iterable[Caution], data_notes: Sequence[str]) -> None:
    """As on the page, but the lines of `data_notes` stand in place of the caution that points to them."""
    for caution in cautions:
        say(for_console("\n".join(data_notes)) if caution.title == DATA_NOTES and data_notes else caution)


def print_runs(first_heading: str, rows: Mapping[Any, Mapping[str, Any]], ranked_by: str = "") -> None:
    """One line of annual figures for each run; its figure `ranked_by` first, if that is given."""
    columns = {first_heading: list(map(str, rows))}
    if ranked_by:
        columns["Ranked by"] = [show(each.get(ranked_by), ".2f") for each in rows.values()]
    for key, heading in HEADINGS.items():
        columns[heading] = [cell(each, key) for each in rows.values()]
    say(Listing(list(columns), list(zip(*columns.values(), strict=True))))


def print_finished(result: Any) -> None:
    """The figures of a run or a sweep, after a later step has failed."""
    if isinstance(result, Result):
        print_run(result)
    else:
        print_runs("Variant", result.table.loc[result.ranking.index[:MOST_VARIANTS]].to_dict("index"))
