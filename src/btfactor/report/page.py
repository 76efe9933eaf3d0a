"""The page kit: one offline HTML file made of sections, tiles, tables and charts.

    Page("Momentum", [Section("Growth", [line_chart("Equity", frame), Table("By year", years, ".1%")])])

A string is a paragraph. All text is escaped here. A number format is a spec such as ".1%", ".2f" or ",.0f".
"""

import os
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from btfactor.blocks import Caution, Line
from btfactor.report.charts import Chart
from btfactor.report.tables import Table
from btfactor.writing import write_whole


@dataclass(frozen=True)
class Tile:
    """One headline figure, already formatted. `flag` is a short caution shown beside it."""

    label: str
    value: str
    detail: str = ""
    flag: str = ""


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Facts:
    """Labelled statements, one to a line."""

    title: str
    facts: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Bullets:
    title: str
    lines: Sequence[str | Line]
    anchor: str = ""


@dataclass(frozen=True)
class Code:
    """Text to copy, with its lines and spaces kept."""

    title: str
    text: str
    note: str = ""


@dataclass(frozen=True)
class Picture:
    """A PNG image, with a description for those who cannot see it."""

    description: str
    png: bytes

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


@dataclass(frozen=True)
class Row:
    """Blocks side by side, stacked on a narrow screen. `None` is left out."""

    blocks: Sequence["Block | None"]


@dataclass(frozen=True)
class Choice:
    """Blocks for each pair of runs, shown one pair at a time, or `otherwise` if all are hidden."""

    label: str
    options: Mapping[tuple[str, str], Sequence["Block"]]
    otherwise: str


Block = str | Line | Caution | Tiles | Facts | Bullets | Code | Picture | Row | Choice | Table | Chart


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. `None` is left out, and so is a section with nothing in it."""

    title: str
    blocks: Sequence[Block | None]


@dataclass(frozen=True, eq=False)
class Page:
    """A whole document. `kind` is the small line above the title, and `flags` are badges beside it.

    `links` are the files that runs' names lead to, once the page is saved. `script` names one of its own.
    """

    title: str
    sections: Sequence[Section] = field(repr=False)
    subtitle: str = ""
    kind: str = ""
    flags: Sequence[str] = ()
    footer: str = "Simulated with btfactor. A backtest is not a record of real trading."
    links: Mapping[str, Path] = field(default_factory=dict)
    script: str = ""

    @cached_property
    def html(self) -> str:
        return self._render({})

    def _render(self, addresses: Mapping[str, str]) -> str:
        # Read as a file, because importing plotly's Python side would take longer than building the page.
        plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
        sections = [section for section in self.sections if any(section.blocks)]
        template = _templates().get_template("page.html")
        return template.render(page=self, sections=sections, addresses=addresses, plotly=Markup(plotly))

    def save(self, path: str | Path) -> Path:
        """Write the page, creating its folder, and return the path."""
        addresses = {name: _address(target, Path(path).parent) for name, target in self.links.items()}
        return write_whole(Path(path), self._render(addresses))

    def _repr_html_(self) -> str:
        # A frame keeps the notebook's styles, script loader and maths renderer away from the page.
        frame = Markup('<iframe title="{}" srcdoc="{}" style="width:100%;height:800px;border:0"></iframe>')
        return str(frame.format(self.title, self.html))


class Paged:
    """A result that has a `page`."""

    @property
    def page(self) -> Page:
        raise NotImplementedError

    def save(self, path: str | Path) -> Path:
        """Write the page, and return the path."""
        return self.page.save(path)

    def _repr_html_(self) -> str:
        return self.page._repr_html_()


def _address(target: Path, folder: Path) -> str:
    """A relative URL, in which no character of a file's name has a meaning."""
    try:
        return quote(os.fsencode(Path(os.path.relpath(target, folder)).as_posix()))
    except ValueError:  # on another drive
        return target.absolute().as_uri()


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("btfactor.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates
