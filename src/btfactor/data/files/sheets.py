"""From bytes to sheets: a header, and the cells under it as they were written."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from btfactor.data.files import paths
from btfactor.data.files.cells import matches
from btfactor.data.files.layouts import Layout, find_layout, key, known_keys, spellings
from btfactor.data.files.spec import Source
from btfactor.data.panels import MAXIMUM_CELLS
from btfactor.errors import InputError, did_you_mean

MAXIMUM_BYTES = 4 << 30
_HEAD_LINES = 40
# Stands in for the preamble of a header with a level of tickers, so that a layout can ask for one.
_TWO_LEVELS = "Price,Ticker"
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# A blank line, and then something other than a date.
_TABLE_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n)[ \t,;]*[\r\n](?![\s,;\"]*\d+[\"\s]*[,;\t])")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (
    OSError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    pa.ArrowException,
)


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


def read_sheets(path: Path, source: Source) -> list[Sheet]:
    """The tables of one file. An empty file has none."""
    try:
        sheets = []
        for name, data in _contents(path):
            suffix = PurePath(name).suffix.lower()
            read = _parquet if suffix in paths.PARQUET else _workbook if suffix in paths.WORKBOOKS else _text
            sheets += read(data, name, source) if data else []
        return [sheet for sheet in sheets if sheet.cells.num_rows]
    except _DAMAGED as error:
        raise InputError(f"{path.name} cannot be read ({error}). Save or download it again.") from None


def _refuse_large(size: int, name: str) -> None:
    if size > MAXIMUM_BYTES:
        raise InputError(
            f"{name} is over the limit of {MAXIMUM_BYTES / 2**30:g} GiB unpacked. "
            "Keep fewer columns or years, or save it as Parquet."
        )


def _contents(path: Path) -> Iterator[tuple[str, bytes]]:
    suffix = path.suffix.lower()
    _refuse_large(path.stat().st_size, path.name)
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if paths.is_data(PurePath(member.filename))]
            _refuse_large(sum(member.file_size for member in members), path.name)
            for member in members:
                yield f"{path.name}/{member.filename}", archive.read(member)
    elif suffix in _OPENERS:
        with _OPENERS[suffix](path) as stream:
            # These formats state no reliable size, so it is measured before anything is kept.
            _refuse_large(stream.seek(MAXIMUM_BYTES + 1), path.name)
            stream.seek(0)
            yield path.stem, stream.read()
    else:
        yield path.name, path.read_bytes()


def refuse_cells(rows: int, columns: int, name: str) -> None:
    if rows * columns > MAXIMUM_CELLS:
        raise InputError(
            f"{name}: {rows:,} rows by {columns:,} columns is over the limit of {MAXIMUM_CELLS:,} cells. "
            "Keep fewer columns or years."
        )


def _parquet(data: bytes, name: str, source: Source) -> list[Sheet]:
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    refuse_cells(file.metadata.num_rows, file.metadata.num_columns, name)
    text = [field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string())]
    cells = pyarrow.parquet.ParquetFile(pa.BufferReader(data), read_dictionary=text).read()
    cells = cells.select(
        [number for number, kind in enumerate(cells.schema.types) if not pa.types.is_nested(kind)]
    )
    for described in (cells.schema.pandas_metadata or {}).get("columns", ()):
        if str(described["numpy_type"]).startswith("period["):
            number = cells.schema.get_field_index(described["field_name"])
            periods = pd.api.types.pandas_dtype(described["numpy_type"]).__from_arrow__(cells[number])
            cells = cells.set_column(number, described["field_name"], pa.array(periods.end_time.normalize()))
    # pandas writes a column of two levels as the text of a tuple.
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", column) for column in cells.column_names]
    if any(pairs):
        levels = [[pair[level] if pair else "" for pair in pairs] for level in (1, 2)]
        return _by_ticker(Sheet(name, (), cells, Layout()), levels, pairs.index(None) if None in pairs else 0)
    header = tuple(column.strip() for column in cells.column_names)
    return [Sheet(name, header, cells, find_layout(header, ""))]


def _header_score(row: Sequence[str], mapped: set[str]) -> tuple[int, int]:
    """Known names, then filled cells. An empty corner over the dates counts as a name."""
    filled = [cell for cell in row if cell]
    known = sum(key(cell) in known_keys() or key(cell) in mapped for cell in filled if not cell[0].isdigit())
    return known + (len(row) > 1 and not row[0] and all(row[1:-1]) and bool(row[1])), len(filled)


def _find_header(rows: Sequence[Sequence[str]], source: Source) -> tuple[tuple[int, int], int]:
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


def _by_ticker(sheet: Sheet, levels: Sequence[Sequence[str]], dates: int = 0) -> list[Sheet]:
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


def _headed(
    name: str, rows: Sequence[Sequence[str]], source: Source, line_word: str
) -> tuple[Sheet, Sequence[Sequence[str]]]:
    """A sheet that lacks only its cells, and the header's two levels if it has them."""
    *levels, at = _two_levels(rows) or [_find_header(rows, source)[1]]
    header, preamble = tuple(rows[at]), "\n".join(",".join(row) for row in rows[:at])
    sheet = Sheet(name, header, pa.table({}), find_layout(header, preamble), at + 2, line_word)
    return sheet, [rows[level] for level in levels]


def _text(data: bytes, name: str, source: Source) -> list[Sheet]:
    try:
        data = data.decode(source.encoding).encode()
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {source.encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8 CSV, "
            "Parquet or Excel, or name its encoding, such as `encoding: cp1252`."
        ) from None
    ends = [line.end() for line in islice(_LINE.finditer(data), _HEAD_LINES)]
    lines = [data[start:end].decode().rstrip("\r\n") for start, end in zip([0, *ends], ends, strict=False)]
    if not any(line.strip() for line in lines):
        return []
    try:
        splits = {
            mark: [
                [cell.strip() for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])]
                for line in lines
            ]
            for mark in ",;\t|"
            if mark == "," or any(mark in line for line in lines)
        }
    except csv.Error as error:
        raise InputError(f"{name} is not a CSV file ({error}). Give CSV, Parquet or Excel.") from None
    mark = max(splits, key=lambda mark: _find_header(splits[mark], source)[0]) if len(splits) > 1 else ","
    sheet, levels = _headed(name, splits[mark], source, "line")
    start, body = (
        ends[sheet.first_line - 2],
        [row for row in splits[mark][sheet.first_line - 1 :] if any(row)],
    )
    if body and all(row[len(sheet.header) :] == [""] for row in body):
        # Some programs end every line but the header with a separator.
        sheet = replace(sheet, header=(*sheet.header, ""))
    blank = _TABLE_END.search(data, start) if sheet.layout.first_table_only else None
    if f'{mark} "' in lines[-1]:
        data = data[:start] + data[start:].replace(f'{mark} "'.encode(), f'{mark}"'.encode())
    end = blank.start() if blank else len(data)
    if start >= end:
        return []
    sheet = replace(sheet, cells=_split(data, start, end, mark, sheet))
    if b'"' in data and sheet.cells.num_rows < data.count(b"\n", start, end):
        _refuse_open_quote(sheet, mark)
    return _by_ticker(sheet, levels) if levels else [sheet]


def _refuse_open_quote(sheet: Sheet, mark: str) -> None:
    """A quote that is never closed takes the lines after it into one cell."""
    for cells in sheet.cells.columns:
        if (swallowed := matches(cells, rf"\n(?:[^\n]*[{mark}]){{{min(len(sheet.header) - 1, 3)}}}")).any():
            line = sheet.first_line + swallowed.argmax()
            raise InputError(
                f"{sheet.file}, line {line}: a quote opens and is not closed. Close or remove it."
            )


def _split(data: bytes, start: int, end: int, mark: str, sheet: Sheet) -> pa.Table:
    """Text cells, one row for each line, so that messages can give line numbers."""
    ragged = []

    def judge(row: Any) -> str:
        if row.text.strip(f" \t`{mark}"):
            ragged.append(row)
            return "error"
        return "skip"

    names = [str(column) for column in range(len(sheet.header))]
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:end]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 23, use_threads=end > 1 << 23),
            pyarrow.csv.ParseOptions(
                delimiter=mark,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,
                invalid_row_handler=judge,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
    row = ragged[0]
    found = re.compile(rb"(?<=[\r\n])" + re.escape(row.text.encode()) + rb"(?![^\r\n])").search(data, start)
    line = len(data[: found.start() if found else start].splitlines()) + 1
    raise InputError(
        f"{sheet.file}, line {line}: '{row.text[:80]}' has {row.actual_columns} cell(s), and the header on "
        f"line {sheet.first_line - 1} has {row.expected_columns}. Complete or remove the line, and put "
        f"quotes around any cell that holds {mark!r}."
    )


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(getattr(cell, "value", cell)).strip()


def _workbook(data: bytes, name: str, source: Source) -> list[Sheet]:
    import python_calamine

    if zipfile.is_zipfile(io.BytesIO(data)):
        _refuse_large(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()), name)
    try:
        book = python_calamine.load_workbook(io.BytesIO(data))
        if source.sheet is not None and source.sheet not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet '{source.sheet}'. {did_you_mean(source.sheet, book.sheet_names)}"
            )
        titles = book.sheet_names if source.sheet is None else [source.sheet]
        grids = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    except python_calamine.CalamineError as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV."
        ) from None
    grids = {title: grid for title, grid in grids.items() if grid.height > 1}
    heads = {
        title: [list(map(_cell_text, row)) for row in grid.to_python(nrows=_HEAD_LINES)]
        for title, grid in grids.items()
    }
    tables = [
        title for title, rows in heads.items() if min(_find_header(rows, source)[0]) and len(rows[0]) > 1
    ]
    tables = tables or list(grids)
    if len(tables) > 1:
        raise InputError(
            f"{name} has tables on several sheets ({', '.join(tables)}). Choose one with `sheet:`."
        )
    if not tables:
        return []
    grid = grids[tables[0]]
    refuse_cells(grid.height, grid.width, name)
    sheet, levels = _headed(name, heads[tables[0]], source, "row")
    columns = []
    for cells in zip(*grid.to_python(preserve_errors=True)[sheet.first_line - 1 :], strict=True):
        if all(type(cell) in (float, int) or cell == "" for cell in cells):
            columns.append(pa.array([None if cell == "" else cell for cell in cells], pa.float64()))
        else:
            columns.append(pa.array([_cell_text(cell) or None for cell in cells], pa.string()))
    cells = pa.table(columns, [str(column) for column in range(len(columns))])
    sheet = replace(sheet, cells=cells, first_line=sheet.first_line + (grid.start or (0, 0))[0])
    return _by_ticker(sheet, levels) if levels else [sheet]
