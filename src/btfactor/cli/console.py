"""What commands print. Text is never read as markup, so users' names appear as they are."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from btfactor.blocks import Caution, Listing
from btfactor.progress import showing
from btfactor.words import for_console, printable


def say(*blocks: object, error: bool = False) -> None:
    """Print each on lines of its own. Commands print by no other way, so no name can steer the terminal."""
    stream = sys.stderr if error else sys.stdout
    for block in blocks:
        if isinstance(block, Listing):
            _print_table(block)
        else:
            text = for_console(f"{block.title}. {block.text}") if isinstance(block, Caution) else str(block)
            stream.write(printable(text, keep="\n\t") + "\n")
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


def _print_table(listing: Listing) -> None:
    """The first column is to the left, and the others to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    if not listing.rows:
        return
    table = Table(
        title=printable(listing.title),
        caption=printable(listing.note),
        caption_justify="left",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for position, name in enumerate(listing.header):
        table.add_column(printable(name), justify="right" if position else "left", overflow="fold")
    for row in listing.rows:
        table.add_row(*(printable(for_console(cell)) for cell in row))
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
