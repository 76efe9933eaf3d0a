"""btfactor explain"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from btfactor.cli.console import print_table, say
from btfactor.cli.options import DataFolder, RunFolder, option
from btfactor.errors import InputError, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

    from btfactor.workflow.runs.explain import Explanation

_MOST_ROWS = 20
_FORMATS = dict.fromkeys(("held", "requested", "achieved", "return"), ".2%") | dict.fromkeys(
    ("traded", "profit", "amount", "cost", "commission", "spread", "tax", "impact"), ",.2f"
)


def _cell(name: str, value: Any) -> str:
    from btfactor.report.formats import for_console, show

    if name == "requested" and value != value:
        return "left alone"
    large = isinstance(value, float) and abs(value) >= 1e5
    return for_console(show(value, _FORMATS.get(name, ",.0f" if large else ",.6g")))


def _print(table: pd.DataFrame, title: str) -> None:
    if len(table):
        rows = table.head(_MOST_ROWS).itertuples(index=False)
        more = f" (the first {_MOST_ROWS} of {len(table):,})" if len(table) > _MOST_ROWS else ""
        print_table(list(table), (list(map(_cell, table.columns, row)) for row in rows), title + more)


def _print_asset(found: Explanation, asset: str) -> None:
    for title, table in (
        ("Known then", found.known),
        ("Signal", found.signals),
        ("Weights and result", found.assets),
    ):
        if table.shape[1]:
            print_table([title, asset], ((name, _cell(name, table.at[asset, name])) for name in table))
    _print(found.fills[found.fills["asset"] == asset].drop(columns="asset"), "Fills")
    # Of the whole book's events, those of the days on which this name was due or traded.
    events = found.events
    days = [found.filled, *found.fills["date"][found.fills["asset"] == asset]]
    events = events[(events["asset"] == asset) | ((events["asset"] == "") & events["date"].isin(days))]
    _print(events[["date", "kind", "detail"]], "Limits and events")


def _print_book(found: Explanation) -> None:
    # Three columns of signals fit beside the weights, and a rule's reasons in words go before its numbers.
    words = found.signals.select_dtypes(exclude=["number", "bool"]).columns[:1]
    shown = [*found.signals.columns.drop(words)[: 3 - len(words)], *words]
    assets = found.signals[shown].assign(**found.assets)
    if found.kind == "adjustment":
        named = assets["requested"].notna()
        _print(assets[named].rename_axis("asset").reset_index(), "The names that it adjusted")
        assets = assets[~named]
    assets = assets[assets[found.assets.columns].fillna(0).any(axis=1)].sort_values("profit")
    title = f"All {len(assets)} names" + (" that it left alone" if found.kind == "adjustment" else "")
    if len(assets) > _MOST_ROWS:
        title = f"The {_MOST_ROWS // 2} worst and best of {len(assets):,} names; --asset shows any one"
        assets = assets.iloc[[*range(_MOST_ROWS // 2), *range(-_MOST_ROWS // 2, 0)]]
    _print(assets.rename_axis("asset").reset_index(), title)
    events = found.events.groupby(["kind", "detail"], sort=False).size().rename("count").reset_index()
    _print(events, "Limits and events")
    steps = found.bridge[found.bridge != 0]
    if len(steps):
        rows = [[_cell("return", value) for value in steps]]
        print_table(list(steps.index), rows, "The holding period's returns, summed, from paper to net")


def command(
    folder: RunFolder,
    date: Annotated[str, option("--date DATE", "The last decision on or before this day is shown.")],
    asset: Annotated[str | None, option("--asset NAME", "One name in full.")] = None,
    data: DataFolder = None,
    no_rerun: Annotated[
        bool, option("--no-rerun", "Run no strategy code, and show only what the folder holds.")
    ] = False,
) -> None:
    """Show what a run knew, asked for, traded and paid on a date."""
    from btfactor.workflow.runs.explain import explain

    found = explain(folder, date, data=data, rerun=not no_rerun)
    if asset is not None and asset not in (names := found.assets.index):
        raise InputError(f"--asset {asset}: the run has no such asset. {did_you_mean(asset, names)}")
    say(found.summary)
    if asset is None:
        _print_book(found)
    else:
        _print_asset(found, asset)
    for note in found.notes:
        say(note)
