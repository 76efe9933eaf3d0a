"""The blocks that need no script, and how a notebook shows them. A plain string is a paragraph.

`cli/console.py` prints the same blocks, and `report/page.py` adds those that only a page can draw.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple


@dataclass(frozen=True)
class Names:
    """Runs' names in a sentence, with `last` before the last. One that is hidden leaves the list."""

    names: Sequence[str]
    last: str = ", "

    def __str__(self) -> str:
        return self.last.join(filter(None, [", ".join(self.names[:-1]), *self.names[-1:]]))


@dataclass(frozen=True)
class Line:
    """A sentence, or a clause of one.

    It is hidden when all of its `series` are, or when it has `groups` and fewer than two have a run in view.
    """

    parts: Sequence["str | Names | Line"]
    series: Sequence[str] = ()
    groups: Sequence[Sequence[str]] = ()

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


@dataclass(frozen=True)
class Caution:
    """What a reader must know before trusting the figures. It unpacks as a title and a text.

    `figures` are one run's numbers from the text, in brief. `lines` are the text by the runs concerned.
    `anchor` names the place on the run's tear sheet that has the details.
    """

    title: str
    text: str
    figures: str = ""
    lines: Sequence[Line] = ()
    anchor: str = ""

    def __iter__(self) -> Iterator[str]:
        return iter((self.title, self.text))


class Listing(NamedTuple):
    """A small table of formatted text, whose first column names its rows. Without rows it is left out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    note: str = ""
    has_total: bool = False


def notebook_html(blocks: Iterable[str | Caution | Listing]) -> str:
    """In the notebook's own style."""
    # The classes keep a notebook from typesetting a name with two dollar signs as maths.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, blocks))}</div>'


def _html(block: str | Caution | Listing) -> str:
    if isinstance(block, Caution):
        return f"<p><b>{escape(block.title)}.</b> {escape(block.text)}</p>"
    if isinstance(block, Listing):
        return _table(block) if block.rows else ""
    return f"<p>{escape(block)}</p>"


def _table(listing: Listing) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in listing.rows)
    table = f"<table><thead>{row('th', listing.header)}</thead><tbody>{body}</tbody></table>"
    note = f"<p><small>{escape(listing.note)}</small></p>" if listing.note else ""
    return f"<p><b>{escape(listing.title)}</b></p>{table}{note}"
