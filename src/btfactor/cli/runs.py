"""btfactor runs and note"""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from btfactor.cli.console import aligned_lines, print_data, say
from btfactor.cli.options import RunFolder, TagList, option
from btfactor.words import printable

if TYPE_CHECKING:
    from btfactor.workflow.runs.listing import RunList

_ROWS_ON_SCREEN = 30
_LONGEST_NOTE = 60
_WIDTH_OF_A_PIPE = 160
# In the order in which they leave a table that is too wide.
_MOVABLE = ("Settings that differ", "Note", "Tags", "Caveats", "Dates")
_FIGURES = {
    "sharpe": ("Sharpe", ".2f"),
    "annual_return": ("Return", ".1%"),
    "max_drawdown": ("Drawdown", ".1%"),
}


def runs_command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to look.")] = Path("runs"),
    where: Annotated[
        list[str] | None, option("--where CONDITION", "Such as 'sharpe > 1' or lookback=63. Repeatable.")
    ] = None,
    tags: Annotated[list[str] | None, option("--tag TAG", "Only runs with this tag. Repeatable.")] = None,
    sort: Annotated[str, option("--sort KEY", "A metric or a setting, largest first.")] = "time",
    ascending: Annotated[bool, option("--ascending", "Smallest or oldest first.")] = False,
    limit: Annotated[
        int | None, option("--limit N", f"The most runs. Default: {_ROWS_ON_SCREEN} on a terminal.", min=1)
    ] = None,
    csv: Annotated[bool, option("--csv", "Print every column, as CSV.")] = False,
    paths: Annotated[bool, option("--paths", "Print only the folders, as for `btfactor compare`.")] = False,
    out: Annotated[
        Path | None, option("--out PATH", "Write a page, with live accounts: an .html file, or a folder.")
    ] = None,
) -> None:
    """List saved runs, with the settings that differ."""
    from btfactor.workflow.runs.listing import listing

    if limit is None and sys.stdout.isatty() and not (csv or paths or out):
        limit = _ROWS_ON_SCREEN
    found = listing(folder, where or (), tags or (), sort, ascending, limit)
    if out:
        from btfactor.workflow.overview import write_page

        say(f"Open {write_page(found, folder.expanduser(), out.expanduser())}", error=csv or paths)
    if csv:
        from btfactor.writing import spreadsheet_csv

        print_data(spreadsheet_csv(found.table()))
    elif paths:
        for row in found.rows:
            say(printable(row["folder"]))
    elif found.rows and not out:
        _print(found)
    elif not found.rows:
        say(f"No run in {folder} matches." if where or tags else f"There are no runs in {folder}.")
    for problem in found.problems:
        say(printable(f"Not listed: {problem}"), error=True)


def _print(found: RunList) -> None:
    from btfactor.analysis.differences import in_words

    rows = found.rows
    figures = dict(_FIGURES)
    if found.sorted_by in found.metrics:
        figures.setdefault(found.sorted_by, (found.sorted_by, ".3f"))
    columns = {"Run": [row["folder"] for row in rows], "Saved": [row["time"][:16] for row in rows]}
    for key, (heading, spec) in figures.items():
        columns[heading] = ["n/a" if row.get(key) is None else format(row[key], spec) for row in rows]
    periods = [f"{row['first_date']} to {row['last_date']}" if row["last_date"] else "" for row in rows]
    unlike = len(set(periods)) > 1
    columns["Dates"] = periods if unlike else []
    columns["Settings that differ"] = in_words(rows, found.differing)
    columns["Caveats"] = [row["caveats"] for row in rows]
    columns["Tags"] = [row["tags"] for row in rows]
    columns["Note"] = [_brief(row["note"]) for row in rows]
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    _print_fitted(shown, right=[heading for heading, _ in figures.values()])
    if found.matches > len(rows):
        say(f"The first {len(rows):,} of {found.matches:,} runs. --limit shows more.")
    basis = "Net of costs, with the Sharpe ratio and return annualised."
    say(f"{basis} The dates differ: `btfactor compare` uses the common ones." if unlike else basis)


def _print_fitted(columns: Mapping[str, Sequence[str]], right: Collection[str]) -> None:
    """Columns that do not fit the window go under each run's row, so that nothing is cut."""
    width = shutil.get_terminal_size((_WIDTH_OF_A_PIPE, 0)).columns
    table = dict(columns)
    moved = {}
    for heading in _MOVABLE:
        if heading in table and max(map(len, aligned_lines(table, right))) > width:
            moved[heading] = table.pop(heading)
    header, *lines = aligned_lines(table, right)
    say(header)
    for row, line in enumerate(lines):
        say(line)
        for heading, cells in moved.items():
            if cells[row]:
                text = f"{heading}: {printable(cells[row])}"
                say(textwrap.fill(text, width, initial_indent=" " * 4, subsequent_indent=" " * 6))


def _brief(note: str) -> str:
    note = note.replace("\n", "; ")
    return note if len(note) <= _LONGEST_NOTE else note[: _LONGEST_NOTE - 3] + "..."


def note_command(
    folder: RunFolder,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="The new note.", show_default=False)
    ] = None,
    tags: TagList = None,
    untag: Annotated[list[str] | None, option("--untag TAG", "Remove this tag. Repeatable.")] = None,
) -> None:
    """Show or change a saved run's note and tags."""
    from btfactor.workflow.manifest import run_manifest
    from btfactor.workflow.runs.notes import annotate

    if text is not None or tags or untag:
        annotate(folder, text, tags=tags or (), untag=untag or ())
    manifest = run_manifest(folder)
    say(f"Note: {manifest.get('note') or 'none'}", f"Tags: {', '.join(manifest.get('tags', ())) or 'none'}")
