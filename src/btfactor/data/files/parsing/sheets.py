"""Sheets: a header, found among the first rows, and the cells under it as they were written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from btfactor.data.files.parsing.cells import Column, is_date, is_number, is_value
from btfactor.data.files.spec import Source
from btfactor.data.panels import MAXIMUM_CELLS
from btfactor.data.vendors.layouts import Layout, find_layout, headerless_layout, key, known_keys, spellings
from btfactor.errors import InputError

Row = Sequence[str]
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
    title: str = ""
    """The text above the header."""
    levels: tuple[Row, ...] = ()
    """The header's fields and tickers, where it has two levels."""
    as_of: str | None = None
    """The date that the title gives to rows that have none."""
    notes: tuple[str, ...] = ()


def refuse_cells(rows: int, columns: int, name: str) -> None:
    if rows * columns > MAXIMUM_CELLS:
        raise InputError(
            f"{name}: {rows:,} rows by {columns:,} columns is over the limit of {MAXIMUM_CELLS:,} cells. "
            "Keep fewer columns or years."
        )


def _header_score(row: Row, mapped: set[str]) -> tuple[int, int]:
    """Known names, then filled cells. An empty corner over the dates counts as a name."""
    filled = [cell for cell in row if cell]
    known = sum(key(cell) in known_keys() or key(cell) in mapped for cell in filled if not cell[0].isdigit())
    # `Start, 2021-01-04` is a line of the preamble.
    if known and len(filled) == 2 and is_date(filled[1]):
        known = 0
    # A header that leaves one name out is as wide as its data.
    gap = len(filled) > 2 and "" in row[1:-1] and not any(map(is_number, filled))
    return known + (len(row) > 1 and not row[0] and all(row[1:-1]) and bool(row[1])), len(filled) + gap


def find_header(rows: Sequence[Row], source: Source) -> tuple[tuple[int, int], int]:
    """The best score among the rows that are at least half as full as the fullest, and its first row."""
    mapped = set(map(key, source.columns.values()))
    # A dated row is data, whatever words it holds.
    scores = [
        (0, len(row) - list(row).count("")) if row and is_date(row[0]) else _header_score(row, mapped)
        for row in rows
    ]
    # The last rows are data; a sentence of the preamble may have more commas than they do.
    usual = sorted(filled for _, filled in scores)[len(scores) // 2]
    best = max(
        range(len(rows)),
        key=lambda number: (2 * scores[number][1] >= usual, scores[number][0], min(scores[number][1], usual)),
    )
    return scores[best], best


def _two_levels(rows: Sequence[Row]) -> list[int]:
    """Where pandas has written two levels of names and then `Date,,,`, the numbers of those three rows."""
    filled = [number for number, row in enumerate(rows) if any(row)]
    for position, number in enumerate(filled[2:], 2):
        row = rows[number]
        header = filled[position - 2 : position + 1]
        ends_header = len(row) > 1 and not any(row[1:]) and key(row[0]) in spellings("keys", "date")
        if ends_header and all(len(rows[level]) == len(row) and rows[level][1] for level in header[:2]):
            return header
    return []


def by_ticker(sheet: Sheet, dates: int = 0) -> list[Sheet]:
    """One sheet for each ticker of a table whose columns are fields by tickers, in either order."""
    if not sheet.levels:
        return [sheet]
    tickers, fields = sorted(sheet.levels, key=lambda level: sum(key(cell) in known_keys() for cell in level))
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


def _dates_across(rows: Sequence[Row]) -> int | None:
    """The row of a table's dates, where they run across the top and no row has one of its own."""
    at = next((number for number, row in enumerate(rows) if sum(map(is_date, row)) > 1), len(rows))
    below = [cell for row in rows[at + 1 :] for cell in row]
    if any(map(is_date, below)) or not any(map(is_number, below)):
        return None
    return None if any(is_number(cell) and not is_date(cell) for cell in rows[at]) else at


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row that might be the header has a date where the next has one, and no known name."""
    following = next((other for other in below if any(other)), row)
    dated = any(is_date(cell) and is_date(other) for cell, other in zip(row[:2], following, strict=False))
    # Epoch counts look like any other number.
    counted = all(map(is_number, row)) and len(row[0]) >= 9
    return (dated or counted) and key(row[0]) not in known_keys()


def _without_header(name: str, rows: Sequence[Row], at: int, names: list[str], line_word: str) -> Sheet:
    """A sheet whose data begins at row `at`, under the names that the user or a layout gives."""
    width = len(rows[at])
    layout = find_layout(names, "", name) if names else headerless_layout(rows[at])
    if layout is None:
        raise InputError(
            f"{name} has no header: {line_word} {at + 1} is data. Name its {width} columns in order, as in "
            "`header: [date, close]`."
        )
    names = names or layout.names
    if width < len(names) or any(rows[at][len(names) :]):
        raise InputError(f"{name} has {width} columns, and `header` {len(names)}. Name them all.")
    return Sheet(name, (*names, *[""] * (width - len(names))), pa.table({}), layout, at + 1, line_word)


def headed(name: str, rows: Sequence[Row], source: Source, line_word: str, title: str) -> Sheet:
    """A sheet with no cells, whose `first_line` is that under its header. `title` stands above `rows`."""
    levels: list[int] = []
    if isinstance(source.header, list):
        # A header of its own is passed over.
        at = max(range(len(rows)), key=lambda number: (any(map(is_value, rows[number])), any(rows[number])))
        return _without_header(name, rows, at, source.header, line_word)
    if source.header is not None:
        at = source.header - 1
        if at >= len(rows) or not any(rows[at]):
            raise InputError(f"{name}: {line_word} {source.header}, given as `header`, is empty.")
    elif not any(map(is_date, rows[-1])) and (across := _dates_across(rows)) is not None:
        at = across
    else:
        *levels, at = _two_levels(rows) or [find_header(rows, source)[1]]
        if _is_data(rows[at], rows[at + 1 :]):
            at = next((number for number, row in enumerate(rows[:at]) if any(map(is_date, row[:2]))), at)
            return _without_header(name, rows, at, [], line_word)
    title += "".join(",".join(row) + "\n" for row in rows[:at])
    sheet = Sheet(name, tuple(rows[at]), pa.table({}), find_layout(rows[at], title, name), at + 2, line_word)
    return replace(sheet, title=title, levels=tuple(rows[level] for level in levels))


def _has_dates_across(sheet: Sheet) -> bool:
    if not any(map(is_date, sheet.header[-3:])):
        return False
    dates = list(filter(is_date, sheet.header))
    first_row = (str(column[0].as_py()) for column in sheet.cells.columns[:3])
    return len(set(dates)) > 1 and len(dates) < len(sheet.header) and not any(map(is_date, first_row))


def upright(sheet: Sheet, source: Source) -> Sheet:
    """A sheet with a row for each asset and a column for each date, turned over. Any other is unchanged."""
    if source.shape != "transposed" and (source.shape or not _has_dates_across(sheet)):
        return sheet
    others = [number for number, name in enumerate(sheet.header) if not is_date(name)]
    # Dates in a form that only `date_format` reads follow one column of names.
    others = [0] if len(others) in (0, len(sheet.header)) else others
    dates = sorted(set(range(len(sheet.header))) - set(others))
    names = {key(source.columns["asset"])} if "asset" in source.columns else spellings("keys", "asset")
    named = [number for number in others if key(sheet.header[number]) in names]
    if not dates or ("asset" in source.columns and not named):
        raise InputError(
            f"{sheet.file}: its header ({', '.join(sheet.header[:6])}) does not have the assets' column and "
            "then dates. Correct `shape` or `columns`."
        )
    assets = Column("", sheet.cells[(named or others)[0]], str).labels()
    columns = sheet.cells.select(dates).columns
    kind = pa.float64() if all(pa.types.is_floating(column.type) for column in columns) else pa.string()
    grid = np.array([column.cast(kind).to_pylist() for column in columns], object)
    filled = np.not_equal(grid, np.array(None)).any(axis=0)
    if (nameless := filled & assets.isna()).any():
        raise InputError(
            f"{sheet.file}, {sheet.line_word} {sheet.first_line + nameless.argmax()}: the row has values "
            "and no name. Fill it in or remove the row."
        )
    cells = [pa.array([sheet.header[number] for number in dates])]
    cells += [pa.array(series, kind) for series in grid.T[filled]]
    return replace(
        sheet,
        header=("date", *assets[filled]),
        cells=pa.table(cells, [str(number) for number in range(len(cells))]),
        layout=Layout("dates across the top", wide=True),
        first_line=dates[0] + 1,
        line_word="column",
    )
