"""Numbers as people and vendors write them: `$1,234.50`, `8.029,65`, `(0.4%)`, `442,88B`."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from btfactor.data.files.parsing.cells import BLANKS, Column, is_text, matches

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|Rp\.?)"
_PARTS = (
    rf"^(?P<open>\(?)(?P<sign>[-+\x{{2212}}]?) ?{_CURRENCY}? ?(?P<inner>-?)(?P<digits>[\d.,][\d.,' ]*?)"
    rf"(?P<exponent>(?:[eE][-+]?\d+)?) ?(?P<suffix>[KMBT%]?) ?{_CURRENCY}?(?P<trailing>-?)(?P<close>\)?)$"
)
_SUFFIXES = {"": 1.0, "%": 1.0, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_SAMPLE = 1000


class Numbers(NamedTuple):
    values: np.ndarray
    """NaN where the cell is blank or is not a number."""
    unreadable: np.ndarray = np.empty(0, int)
    """The rows that are not numbers."""
    percent: bool = False
    """Whether the cells had percent signs, and so are decimals now."""


def _digits_pattern(mark: str) -> str:
    """Digits with this decimal mark. Groups are of three, or of two above a thousand as in India."""
    group = "[,' ]" if mark == "." else "[.' ]"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*|(?:{group}\d{{3}})*){group}\d{{3}}"
    return rf"^(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)$"


def _parts(text: pa.Array) -> pa.StructArray:
    return pc.extract_regex(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")), _PARTS)


def settle_decimal(columns: Sequence[Column], usual: str | None = None) -> str:
    """The decimal mark, from the first column that can be read only one way, or else the `usual` one."""
    doubtful = None
    # A sample nearly always settles it, and spares a pass over every cell.
    for size in (_SAMPLE, None):
        for column in columns:
            if not is_text(column.cells):
                continue
            cells = column.cells.slice(0, size).cast(pa.string())
            marked = cells.filter(
                pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
            ).unique()
            # The mark in 5.000E+01 cannot be for thousands, and one more digit says so.
            digits = pc.struct_field(_parts(pc.replace_substring_regex(marked, "[eE]", "0e")), "digits")
            point, comma = (matches(digits, _digits_pattern(mark)) for mark in ".,")
            if (point != comma).any():
                return "." if (point & ~comma).sum() >= (comma & ~point).sum() else ","
            if point.any() and doubtful is None:
                doubtful = column, pc.index(cells, marked[point.argmax()]).as_py()
    if doubtful is not None and usual is None:
        doubtful[0].refuse(
            doubtful[1],
            ", and nothing in the file says whether that mark is for decimals or for thousands. "
            'Set `decimal: "."` or `decimal: ","`.',
        )
    return usual or "."


def _floats(cells: pa.ChunkedArray | pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _plain(cells: pa.ChunkedArray, blanks: pa.Array) -> np.ndarray | None:
    """The values, if every cell is blank or a number as programs write it."""
    try:
        return _floats(cells)
    except pa.ArrowInvalid:
        cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    try:
        return _floats(pc.if_else(pc.is_in(pc.utf8_lower(cells), blanks), None, cells))
    except pa.ArrowInvalid:
        return None


def _lookup(cells: pa.Array, meanings: dict[str, float]) -> np.ndarray:
    found = pc.index_in(cells, pa.array(list(meanings))).fill_null(len(meanings)).to_numpy()
    return np.array([*meanings.values(), np.nan])[found]


def _dressed(column: Column, mark: str, blanks: pa.Array) -> Numbers:
    text = column.distinct.cast(pa.string())
    words = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    parts = _parts(text)
    digits, exponent, suffix = (pc.struct_field(parts, name) for name in ("digits", "exponent", "suffix"))
    opened, closed, inner, trailing = (
        matches(pc.struct_field(parts, name), ".") for name in ("open", "close", "inner", "trailing")
    )
    signs = np.sum([opened, inner, trailing, matches(pc.struct_field(parts, "sign"), "[^+]")], axis=0)
    valid = matches(digits, _digits_pattern(mark)) & (opened == closed) & (signs <= 1)
    bare = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^\d{mark}]", ""), mark, ".")
    values = _floats(pc.if_else(valid, pc.binary_join_element_wise(bare, exponent, ""), None))
    percent = matches(suffix, "%")
    values = values * _lookup(suffix, _SUFFIXES) * (1 - 2 * signs) / np.where(percent, 100, 1)
    if percent.any():
        # Next to 1.5%, a bare 0.7 could be either unit.
        values[~percent & (values != 0)] = np.nan
    if not valid.any():
        values = _lookup(words, _TRUTHS)
    bad = np.isnan(values) & ~pc.is_in(words, blanks).to_numpy(zero_copy_only=False)
    unreadable = np.flatnonzero(np.append(bad, False)[column.codes])
    return Numbers(np.append(values, np.nan)[column.codes], unreadable, bool(percent.any()))


def parse_numbers(column: Column, mark: str, missing: Collection[str | float] = ()) -> Numbers:
    """A column as float64. `missing` adds words and numbers that stand for no value."""
    if is_text(column.cells):
        blanks = pa.array([*BLANKS, *(code.lower() for code in missing if isinstance(code, str))])
        plain = _plain(column.cells, blanks) if mark == "." else None
        values, unreadable, percent = _dressed(column, mark, blanks) if plain is None else Numbers(plain)
    else:
        try:
            values, unreadable, percent = Numbers(_floats(column.cells))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            filled = column.cells.is_valid().to_numpy(zero_copy_only=False)
            return Numbers(np.full(len(filled), np.nan), np.flatnonzero(filled))
    codes = [code for code in missing if not isinstance(code, str)]
    if mark == ".":
        # A column of plain numbers was not searched for words.
        codes += [float(code) for code in missing if re.fullmatch(r"-?\d+(\.\d+)?", str(code))]
    if codes:
        values = np.where(np.isin(values, codes), np.nan, values)
    if (infinite := np.isinf(values)).any():
        return Numbers(np.where(infinite, np.nan, values), np.union1d(unreadable, np.flatnonzero(infinite)))
    return Numbers(values, unreadable, percent)
