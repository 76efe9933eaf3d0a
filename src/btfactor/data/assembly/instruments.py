"""The table of instruments: each asset's currency, multiplier and calendar, and other facts about it.

| Its `kind` | Uses cash | Between trades, a position keeps its |
|---|---|---|
| `funded` | yes | shares |
| `future` | no | contracts |
| `long_short` | no | notional value |
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.assembly.inputs import Inputs
from btfactor.data.currencies import currency_code, major_unit
from btfactor.data.exchanges import joint_code, require_exchange
from btfactor.data.names import require_match, spelt_as
from btfactor.data.panels import as_names, with_keys
from btfactor.errors import InputError
from btfactor.words import counted

FUNDED = "funded"
FUTURE = "future"
LONG_SHORT = "long_short"
_TERMS = ("currency", "multiplier", "calendar")
REPORTING_CURRENCY = "reporting_currency"


class Instruments:
    """`table`, from `by_asset`, for the assets whose `kinds` are given. Each part is indexed by those."""

    def __init__(
        self, table: pd.DataFrame, kinds: pd.Series, is_factor: np.ndarray, inputs: Inputs, source: str
    ) -> None:
        rows = table.reindex(kinds.index)
        codes = _codes(rows, source)
        unstated = rows.index[pd.isna(codes) & ~is_factor]
        if "currency" in rows and len(unstated):
            raise InputError(
                f"{source} has no currency for {counted(len(unstated), 'asset')}, such as {unstated[0]}. "
                "Give one for every asset."
            )
        self.currency = _account_currency(codes, inputs.currency, source)
        terms = {
            "kind": kinds,
            "currency": pd.Series([code or self.currency for code in codes], rows.index, dtype=object),
            "multiplier": _multipliers(rows, source),
            "calendar": _calendars(rows, inputs.calendar, source),
            "has_multiplier": rows["multiplier"].notna() if "multiplier" in rows else False,
        }
        self.terms = pd.DataFrame(terms, kinds.index)
        numeric = table.select_dtypes(["number", "bool"]).columns.difference(_TERMS, sort=False)
        self.fields = rows[numeric].astype(float)
        """The other columns that hold numbers."""
        self.groups = rows.drop(columns=[*_TERMS, *numeric], errors="ignore")
        """The other columns that hold text."""


def by_asset(given: Any, assets: pd.Index, source: str) -> pd.DataFrame:
    """A user's table of instruments, with a row for each of its names, spelt as in `assets`."""
    if given is None:
        return pd.DataFrame(index=assets[:0])
    if isinstance(given, Mapping):
        given = pd.DataFrame(given)
    if not isinstance(given, pd.DataFrame):
        raise InputError(f"{source}: got a {type(given).__name__}. Give a table with a row for each asset.")
    table = with_keys(given)
    table = table if "asset" in table else table.reset_index(names="asset")
    ours = (*_TERMS, REPORTING_CURRENCY, "margin")
    table = table.rename(columns=lambda name: str(name).lower() if str(name).lower() in ours else str(name))
    table = table.assign(asset=spelt_as(as_names(table["asset"]), assets)).drop_duplicates()
    if (repeated := table["asset"].duplicated()).any():
        raise InputError(f"{source}: {table['asset'][repeated].iloc[0]} has two rows that differ. Keep one.")
    table = table.set_index("asset").infer_objects()
    require_match(table.index, assets, source)
    return table


def stated_currencies(rows: pd.DataFrame, source: str) -> pd.DataFrame | None:
    """`asset, currency` from the rows of a long table of quotes, if a column there has currency codes."""
    column = next((name for name in rows if str(name).lower() == "currency"), None)
    if column is None or "asset" not in rows:
        return None
    pairs = rows[["asset", column]].dropna().drop_duplicates()
    texts = pairs[column].astype(str)
    if pairs.empty or not texts.str.fullmatch("[A-Za-z]{3}").all():
        return None
    codes = [currency_code(text, source) for text in texts]
    stated = pd.DataFrame({"asset": as_names(pairs["asset"].tolist()), "currency": codes}).drop_duplicates()
    if len(changed := stated["asset"][stated["asset"].duplicated()]):
        own = stated["currency"][stated["asset"] == changed.iloc[0]]
        raise InputError(
            f"{source}: {changed.iloc[0]} is quoted in {' and '.join(own)}. Give all its rows in one. If the "
            f"column '{column}' is not that of the quotes, drop it, or list it under `ignore:`."
        )
    return stated


def with_stated(table: pd.DataFrame, stated: pd.DataFrame | None, source: str) -> pd.DataFrame:
    """`table`, from `by_asset`, with its gaps filled by what was `stated` beside the quotes."""
    if stated is None:
        return table
    stated = stated.set_index("asset")
    rows = table.reindex(stated.index)
    # A multiplier of 0.01 is how prices in pence go with amounts in pounds.
    is_scaled = _multipliers(rows, source) == 0.01
    for asset, ours, theirs in zip(stated.index, _codes(rows, source), _codes(stated, source), strict=True):
        if ours and theirs and ours != theirs and not (is_scaled[asset] and major_unit(theirs)[0] == ours):
            raise InputError(f"{source}: {asset} is in {ours}, and its quotes say {theirs}. Correct one.")
    return table.astype(dict.fromkeys(table.select_dtypes("category"), object)).combine_first(stated)


def _texts(rows: pd.DataFrame, column: str) -> list[str | None]:
    if column not in rows:
        return [None] * len(rows)
    return [None if pd.isna(value) else str(value).strip() or None for value in rows[column].tolist()]


def _codes(rows: pd.DataFrame, source: str) -> list[str | None]:
    return [
        text and currency_code(text, f"{source}: the currency of {asset}")
        for asset, text in zip(rows.index.tolist(), _texts(rows, "currency"), strict=True)
    ]


def _account_currency(codes: list[str | None], declared: str | None, source: str) -> str | None:
    """The `declared` one, or else that of the assets."""
    if declared is not None:
        return currency_code(declared, "currency")
    majors = sorted({major_unit(code)[0] for code in codes if code})
    if len(majors) > 1:
        raise InputError(
            f"{source}: the assets are in {', '.join(majors)}. Set `currency` to the account's, and give "
            "the exchange rates as `fx`."
        )
    return majors[0] if majors else None


def _multipliers(rows: pd.DataFrame, source: str) -> pd.Series:
    if "multiplier" not in rows:
        return pd.Series(1.0, rows.index)
    given = rows["multiplier"]
    values = pd.to_numeric(given, errors="coerce").astype(float)
    if (bad := given.notna() & ~values.between(0, np.inf, inclusive="neither")).any():
        raise InputError(
            f"{source}: {bad.idxmax()} has a multiplier of {given[bad].iloc[0]}. Give a positive number, or "
            "leave it empty for 1."
        )
    return values.fillna(1.0)


def _calendars(rows: pd.DataFrame, default: str | None, source: str) -> pd.Series:
    codes = _texts(rows, "calendar")
    for code in dict.fromkeys(code for code in codes if code):
        require_exchange(code, f"{source}: the calendar of {rows.index[codes.index(code)]}")
    return pd.Series([code or default for code in codes], rows.index, dtype=object)


def venues_of(instruments: pd.DataFrame) -> pd.Series:
    """Per asset, what its hours go by: its calendar and its currency, of which either may be unknown."""
    currencies = [major_unit(code)[0] if code else "" for code in instruments["currency"].tolist()]
    calendars = [code or "" for code in instruments["calendar"].tolist()]
    return pd.Series(list(zip(calendars, currencies, strict=True)), instruments.index, dtype=object)


class Venues(NamedTuple):
    """Where the main table's assets trade."""

    columns: list[tuple[str | None, str, np.ndarray]]
    """Each venue's calendar, its name in messages, and its columns."""
    calendar: str | None
    """The code of them all, if each has one."""
    presumed_apart: bool
    """Whether currencies differ, and some asset has no calendar of its own to tell its hours."""


def declared_venues(table: pd.DataFrame, assets: pd.Index, calendar: str | None, source: str) -> Venues:
    """From `by_asset`. An asset without a calendar has the default, or else its currency's sessions."""
    if table.columns.intersection(["currency", "calendar"]).empty:
        return Venues([(calendar, "", np.arange(len(assets)))], calendar, False)
    rows = table.reindex(assets)
    calendars = _calendars(rows, calendar, source).tolist()
    currencies = [code and major_unit(code)[0] for code in _codes(rows, source)]
    numbers, names = pd.factorize(
        pd.Index([own or code or "" for own, code in zip(calendars, currencies, strict=True)])
    )
    columns = [np.flatnonzero(numbers == number) for number in range(len(names))]
    return Venues(
        [(calendars[own[0]], name, own) for name, own in zip(names, columns, strict=True)],
        joint_code(calendars) if all(calendars) else None,
        len(set(currencies)) > 1 and not all(_texts(rows, "calendar")),
    )
