"""The steps that every long table of bars takes, whether it came from a file or as a DataFrame."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from btfactor.data.notes import note
from btfactor.data.vendors.layouts import ACTIONS, REFERENCES, key

Column = TypeVar("Column")
_BAR = "(open|high|low|close|last|opening|closing)(price)?|price|prc|px|volume|vol|vo|vwap|o|h|l|c"
_ADJUSTED = "(split|div|dividend|back|backward|fwd|forward|fully)?(adj|adjusted|adjustment)|qfq"
_BACK_ADJUSTED = re.compile(
    rf"({_ADJUSTED})({_BAR}|factor)|({_BAR})({_ADJUSTED})|cfacpr|cfacshr|ajexdi"
    r"|cum(ulative)?(adj|adjustment|split|price)factor"
)


def spelt(
    columns: Collection[Column], spellings: Iterable[str], name: Callable[[Column], str] = str
) -> list[Column]:
    """The columns that have one of these names, in the order of the names."""
    keys = [key(spelling) for spelling in spellings]
    found = [column for column in columns if key(name(column)) in keys]
    return sorted(found, key=lambda column: keys.index(key(name(column))))


def back_adjusted(names: Collection[Any]) -> list[Any]:
    """The columns whose levels reveal later splits. A table of nothing else was given for their sake."""
    found = [name for name in names if _BACK_ADJUSTED.fullmatch(key(str(name)))]
    return [] if len(found) == len(names) else found


def simple_returns(logarithms: Any, name: str, source: str) -> Any:
    note(f"{source}: '{name}' is read as log returns, and made simple.")
    return np.expm1(logarithms)


def note_raw_close(columns: Collection[str], close: str, left_out: Sequence[Any], source: str) -> None:
    """Of what could have adjusted it and is not used. Vendors define their factors in opposite ways."""
    if "return" in columns:
        note(
            f"{source}: returns are computed from '{close}'. If that is not adjusted for splits and "
            "dividends, give the table as `returns` to use its own."
        )
    factors = [name for name in left_out if "fac" in key(str(name))]
    if factors and {*ACTIONS, *REFERENCES}.isdisjoint(columns):
        note(
            f"{source}: returns are computed from '{close}' without '{factors[0]}'. If that close is raw, "
            "splits and dividends count as losses: add a column adj_close."
        )
