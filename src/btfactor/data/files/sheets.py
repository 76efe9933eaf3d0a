"""Sheets: a header, found among the first rows, and the cells under it as they were written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from btfactor.data.files.layouts import Layout, find_layout, key, known_keys, spellings
from btfactor.data.files.spec import Source
from btfactor.data.panels import MAXIMUM_CELLS
from btfactor.errors import InputError

HEAD_LINES = 40
# Stands in for the preamble of a header with a level of tickers, so that a layout can ask for one.
_TWO_LEVELS = "Price,Ticker"


@dataclass(frozen=True)
class Sheet:
    file: str
    header: tuple[str, ...]
    cells: pa.Table
    """Columns in the header's order: text, or typed where the format has types."""
    layout: Layout
    first_line: int = 1
    line_word: str = "row"
    asset: str | None = None
    """Named by the header, in a table with a level of tickers."""


def refuse_cells(rows: int, columns: int, name: str) -> None:
    if rows * columns > MAXIMUM_CELLS:
        raise InputError(
            f"{name}: {rows:,} rows by {columns:,} columns is over the limit of {MAXIMUM_CELLS:,} cells. "
            "Keep fewer columns or years."
        )


def _header_score(row: Sequence[str], mapped: set[str]) -> tuple[int, int]:
    """Known names, then filled cells. An empty corner over the dates counts as a name."""
    filled = [cell for cell in row if cell]
    known = sum(key(cell) in known_keys() or key(cell) in mapped for cell in filled if not cell[0].isdigit())
    return known + (len(row) > 1 and not row[0] and all(row[1:-1]) and bool(row[1])), len(filled)


def find_header(rows: Sequence[Sequence[str]], source: Source) -> tuple[tuple[int, int], int]:
    """The best score among the rows that are at least half as full as the fullest, and its first row."""
    mapped = set(map(key, source.columns.values()))
    scores = [_header_score(row, mapped) for row in rows]
    # The last rows are data; a sentence of the preamble may have more commas than they do.
    usual = sorted(filled for _, filled in scores)[len(scores) // 2]
    best = max(
        range(len(rows)),
        key=lambda number: (2 * scores[number][1] >= usual, scores[number][0], min(scores[number][1], usual)),
    )
    return scores[best], best


def _two_levels(rows: Sequence[Sequence[str]]) -> list[int]:
    """Where pandas has written two levels of names and then `Date,,,`, the numbers of those three rows."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    for position, number in enumerate(filled[2:], 2):
        row, header = rows[number], filled[position - 2 : position + 1]
        ends_header = len(row) > 1 and not any(row[1:]) and key(row[0]) in spellings("keys", "date")
        if ends_header and all(len(rows[level]) == len(row) and rows[level][1] for level in header[:2]):
            return header
    return []


def by_ticker(sheet: Sheet, levels: Sequence[Sequence[str]], dates: int = 0) -> list[Sheet]:
    """One sheet for each ticker of a table whose columns are fields by tickers, in either order."""
    tickers, fields = sorted(levels, key=lambda level: sum(key(cell) in known_keys() for cell in level))
    columns: dict[str, list[int]] = {}
    for column, ticker in enumerate(tickers):
        if ticker and column != dates:
            columns.setdefault(ticker, []).append(column)
    sheets = []
    for ticker, own in columns.items():
        header = ("Date", *(fields[column] for column in own))
        cells = sheet.cells.select([dates, *own])
        sheets.append(
            replace(sheet, header=header, cells=cells, layout=find_layout(header, _TWO_LEVELS), asset=ticker)
        )
    return sheets


def headed(
    name: str, rows: Sequence[Sequence[str]], source: Source, line_word: str
) -> tuple[Sheet, Sequence[Sequence[str]]]:
    """A sheet that lacks only its cells, and the header's two levels if it has them."""
    *levels, at = _two_levels(rows) or [find_header(rows, source)[1]]
    header, preamble = tuple(rows[at]), "\n".join(",".join(row) for row in rows[:at])
    sheet = Sheet(name, header, pa.table({}), find_layout(header, preamble), at + 2, line_word)
    return sheet, [rows[level] for level in levels]
