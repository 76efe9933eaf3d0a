"""btfactor explain"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from btfactor.blocks import Listing
from btfactor.cli.console import say
from btfactor.cli.options import DataFolder, RunFolder, option
from btfactor.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from btfactor.workflow.runs.explain import Explanation


def _print_asset(found: Explanation, asset: str) -> None:
    from btfactor.report.excerpts import cell, first_rows

    for title, table in (
        ("Known then", found.known),
        ("Signal", found.signals),
        ("Weights and result", found.assets),
    ):
        say(Listing([title, asset], [(name, cell(name, table.at[asset, name])) for name in table]))
    say(first_rows("Fills", found.fills[found.fills["asset"] == asset].drop(columns="asset")))
    # Of the whole book's events, those of the days on which this name was due or traded.
    events = found.events
    days = [found.filled, *found.fills["date"][found.fills["asset"] == asset]]
    events = events[(events["asset"] == asset) | ((events["asset"] == "") & events["date"].isin(days))]
    say(first_rows("Limits and events", events[["date", "kind", "detail"]]))


def _print_book(found: Explanation) -> None:
    from btfactor.report.excerpts import MOST_ROWS, bridge_table, first_rows

    # Three columns of signals fit beside the weights, and a rule's reasons in words go before its numbers.
    words = found.signals.select_dtypes(exclude=["number", "bool"]).columns[:1]
    shown = [*found.signals.columns.drop(words)[: 3 - len(words)], *words]
    assets = found.signals[shown].assign(**found.assets)
    if found.kind == "adjustment":
        named = assets["requested"].notna()
        say(first_rows("The names that it adjusted", assets[named].reset_index(names="asset")))
        assets = assets[~named]
    assets = assets[assets[found.assets.columns].fillna(0).any(axis=1)].sort_values("profit")
    title = f"All {len(assets)} names" + (" that it left alone" if found.kind == "adjustment" else "")
    if len(assets) > MOST_ROWS:
        title = f"The {MOST_ROWS // 2} worst and best of {len(assets):,} names; --asset shows any one"
        assets = assets.iloc[[*range(MOST_ROWS // 2), *range(-MOST_ROWS // 2, 0)]]
    say(first_rows(title, assets.reset_index(names="asset")))
    events = found.events.groupby(["kind", "detail"], sort=False).size().rename("count").reset_index()
    say(first_rows("Limits and events", events), bridge_table(found.bridge))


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
    say(*found.notes)
