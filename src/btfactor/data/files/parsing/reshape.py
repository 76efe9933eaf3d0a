"""Tables with their dates across the top."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from btfactor.data.files.parsing.cells import Column, is_date
from btfactor.data.files.parsing.sheets import Sheet
from btfactor.data.files.spec import Source
from btfactor.data.vendors.layouts import Layout, key, spellings
from btfactor.errors import InputError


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
