"""What commands print. Text is never read as markup, so users' names appear as they are."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from btfactor.progress import showing
from btfactor.words import printable


def say(*lines: object, error: bool = False) -> None:
    """Print each on a line of its own. Commands print by no other way, so no name can steer the terminal."""
    stream = sys.stderr if error else sys.stdout
    stream.writelines(printable(str(line), keep="\n\t") + "\n" for line in lines)
    stream.flush()


def print_data(text: str) -> None:
    """Give a pipe or a file the text exactly, since a program is to read it."""
    sys.stdout.write(printable(text, keep="\n") if sys.stdout.isatty() else text)


def aligned_lines(columns: Mapping[str, Sequence[str]], right: Collection[str] = ()) -> list[str]:
    """The headings, then each row. Cells are to the left, unless their heading is in `right`."""
    aligned = []
    for heading, cells in columns.items():
        texts = list(map(printable, [heading, *cells]))
        width = max(map(len, texts))
        aligned.append([text.rjust(width) if heading in right else text.ljust(width) for text in texts])
    return ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print formatted cells: the first column to the left and the others to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(
        title=title and printable(title),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for position, name in enumerate(header):
        table.add_column(printable(str(name)), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    # A pipe has no width, and folding its rows would only hinder grep.
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw the library's progress on a terminal's standard error, and nothing in a log."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bars = Progress(*columns, TimeRemainingColumn(), console=Console(stderr=True), transient=True)

    def display(items: Iterable[Any], label: str, total: int) -> Iterator[Any]:
        # The display is live only while there is a bar, so that it never holds back a command's output.
        bars.start()
        task = bars.add_task(printable(label), total=total)
        try:
            for item in items:
                yield item
                bars.advance(task)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    try:
        with showing(display):
            yield
    finally:
        bars.stop()
