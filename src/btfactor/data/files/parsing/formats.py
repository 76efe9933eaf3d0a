"""From a file to its sheets: archives, typed formats and workbooks."""

import bz2
import csv
import gzip
import io
import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from btfactor.data.files import paths
from btfactor.data.files.parsing.delimited import text_rows, text_sheets
from btfactor.data.files.parsing.sheets import Row, Sheet, by_ticker, find_header, refuse_cells, upright
from btfactor.data.files.parsing.tables import FileRows, find_table
from btfactor.data.files.spec import HEAD_LINES, Source
from btfactor.data.vendors.layouts import Layout, find_layout
from btfactor.errors import InputError, did_you_mean

MAXIMUM_BYTES = 4 << 30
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


class Document(NamedTuple):
    """All of a small file's rows as text, however many cells each has."""

    name: str
    rows: dict[int, Row]
    """By the number that its user sees."""
    typed: bool
    """Whether its numbers were stored as numbers."""

    def place(self, number: int) -> str:
        return f"{self.name}, {'row' if self.typed else 'line'} {number}"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InputError(f"{path.name} is not a CSV file ({error}). Give CSV, Parquet or Excel.") from None
    except _DAMAGED as error:
        raise InputError(f"{path.name} cannot be read ({error}). Save or download it again.") from None


def read_sheets(path: Path, source: Source) -> list[Sheet]:
    """The tables of one file. An empty file has none."""
    with _reading(path):
        sheets = []
        for name, data in _contents(path):
            sheets += _reader(name)(data, name, source) if data else []
        return [upright(sheet, source) for sheet in sheets if sheet.cells.num_rows]


def read_documents(path: Path, source: Source, score: Callable[[Row], int]) -> Iterator[Document]:
    """A file, or those of an archive. Text is split at the mark that gives some row the best `score`."""
    with _reading(path):
        for name, data in _contents(path):
            read = _reader(name)
            if read is text_sheets:
                yield Document(name, text_rows(data, name, source, score), typed=False)
            elif read is _workbook:
                rows, offset = _grid(data, name, source)
                yield Document(name, dict(enumerate(map(_texts, rows), offset + 1)), typed=True)
            else:
                for sheet in read(data, name, source):
                    yield frame_document(sheet.cells.to_pandas(), name)


def frame_document(frame: pd.DataFrame, name: str) -> Document:
    """A DataFrame with its header as row 0. A named index counts as a column."""
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    rows = [list(frame.columns), *frame.astype(object).where(frame.notna(), "").to_numpy().tolist()]
    return Document(name, dict(enumerate(map(_texts, rows))), typed=True)


def _reader(name: str) -> Callable[[bytes, str, Source], list[Sheet]]:
    suffix = PurePath(name).suffix.lower()
    if suffix in paths.UNREAD:
        raise InputError(f"{name} is {paths.UNREAD[suffix]}, which is not read. Save it as Parquet or CSV.")
    readers = (
        (paths.PARQUET, _parquet),
        (paths.FEATHER, _feather),
        (paths.STATA, _stata),
        (paths.WORKBOOKS, _workbook),
    )
    return next((read for suffixes, read in readers if suffix in suffixes), text_sheets)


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


def _parquet(data: bytes, name: str, source: Source) -> list[Sheet]:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    refuse_cells(file.metadata.num_rows, file.metadata.num_columns, name)
    text = [field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string())]
    return _typed_sheets(ParquetFile(pa.BufferReader(data), read_dictionary=text).read(), name)


def _feather(data: bytes, name: str, source: Source) -> list[Sheet]:
    from pyarrow import feather

    return _typed_sheets(feather.read_table(pa.BufferReader(data)), name)


def _stata(data: bytes, name: str, source: Source) -> list[Sheet]:
    try:
        frame = pd.read_stata(io.BytesIO(data))
    except (ValueError, KeyError, struct.error) as error:
        raise InputError(
            f"{name} cannot be read as Stata data ({error}). Save it again, or as CSV."
        ) from None
    return _typed_sheets(pa.Table.from_pandas(frame, preserve_index=False), name)


def _typed_sheets(cells: pa.Table, name: str) -> list[Sheet]:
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
        levels = tuple([pair[level] if pair else "" for pair in pairs] for level in (1, 2))
        dates = pairs.index(None) if None in pairs else 0
        return by_ticker(Sheet(name, (), cells, Layout(), levels=levels), dates)
    header = tuple(column.strip() for column in cells.column_names)
    return [Sheet(name, header, cells, find_layout(header, "", name))]


def _texts(cells: Sequence[Any]) -> list[str]:
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    # A workbook's error cell has its text as `value`.
    plain = (cell if isinstance(cell, pd.Timestamp) else getattr(cell, "value", cell) for cell in whole)
    return [str(cell).strip() for cell in plain]


def _grid(data: bytes, name: str, source: Source) -> tuple[list[Any], int]:
    """The rows of the sheet that has a table, and the number of empty rows above them."""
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
    heads = {title: list(map(_texts, grid.to_python(nrows=HEAD_LINES))) for title, grid in grids.items()}
    tables = [title for title, top in heads.items() if min(find_header(top, source)[0]) and len(top[0]) > 1]
    tables = tables or list(grids)
    if len(tables) > 1:
        raise InputError(
            f"{name} has tables on several sheets ({', '.join(tables)}). Choose one with `sheet:`."
        )
    if not tables:
        return [], 0
    grid = grids[tables[0]]
    refuse_cells(grid.height, grid.width, name)
    return grid.to_python(preserve_errors=True), (grid.start or (0, 0))[0]


def _workbook(data: bytes, name: str, source: Source) -> list[Sheet]:
    # Row numbers are the spreadsheet's, which count the empty rows above the first cell.
    rows, offset = _grid(data, name, source)
    if not rows:
        return []
    if isinstance(source.header, int):
        source = source.model_copy(update={"header": max(source.header - offset, 1)})
    wordy = [number for number, row in enumerate(rows) if all(isinstance(cell, str) for cell in row)]
    lazy = FileRows(len(rows), lambda number: _texts(rows[number]), wordy, lambda number: number + offset + 1)
    sheet, body = find_table(name, lazy, source, "row")
    columns = []
    for cells in zip(*rows[body.start : body.stop], strict=True):
        if all(type(cell) in (float, int) or cell == "" for cell in cells):
            columns.append(pa.array([None if cell == "" else cell for cell in cells], pa.float64()))
        else:
            columns.append(pa.array([text or None for text in _texts(cells)], pa.string()))
    return by_ticker(replace(sheet, cells=pa.table(columns, [str(number) for number in range(len(columns))])))
