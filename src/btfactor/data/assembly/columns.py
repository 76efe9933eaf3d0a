"""What the columns of a DataFrame are, by the names and layouts that files are read with."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pandas as pd

from btfactor.data.assembly.normalise import back_adjusted, note_raw_close, simple_returns, spelt
from btfactor.data.notes import note
from btfactor.data.panels import numbers, pivot, tidy_panel, with_keys
from btfactor.data.vendors.actions import adjusted_prices
from btfactor.data.vendors.layouts import (
    ACTIONS,
    PRICES,
    REFERENCES,
    find_layout,
    is_log_return,
    key,
    spellings,
    vocabulary,
)
from btfactor.errors import InputError

RESERVED_FIELDS = ("return", "index", "universe")
# The level of an adjusted price reveals later splits.
NOT_FIELDS = (*RESERVED_FIELDS, "adj_close")
_VALUES = {"prices": PRICES, "returns": ("return",)}
# No table of factors is wider, and a table of stocks should not pay for the search.
_MOST_FACTORS = 500
_MOST_BAR_COLUMNS = 15
_LEDGER_FIELDS = ("volume", "traded_value", "market_cap", "open", "high", "low", "close", "half_spread")
_ONE_COLUMN_EACH = (
    "Keep one column for each asset, or give a row for each date and asset. If each column is an asset, say "
    "so with `table.rename_axis(columns='asset')`."
)


class Columns(NamedTuple):
    values: pd.DataFrame
    """The tidy panel of prices or returns."""
    fields: dict[str, pd.DataFrame]
    delistings: pd.DataFrame | None = None
    restated: bool = False
    """Whether the vendor restates prices and volumes for later splits."""


def field_name(name: Any) -> Any:
    """Our spelling of a field that the ledger reads, so that `Volume` still silences a bar."""
    return next((ours for ours in _LEDGER_FIELDS if key(ours) == key(str(name))), name)


def stands_for(name: str, panels: Collection[str]) -> str:
    """The field among a market's `panels` that `name` is the user's spelling of, or else `name`."""
    return field_name(name) if field_name(name) in panels else name


def without_back_adjusted(table: Any, source: str) -> Any:
    """A long table of fields without its back-adjusted columns, unless it was given for their sake."""
    if not isinstance(table, pd.DataFrame) or "asset" not in (table := with_keys(table)):
        return table
    restated = back_adjusted(table.columns.difference(["date", "asset"], sort=False))
    return _without(table, restated, source)


def _without(table: pd.DataFrame, restated: list[Any], source: str) -> pd.DataFrame:
    if shown := ", ".join(map(str, restated)):
        note(f"{source}: {shown} would reveal later splits, and cannot be read as fields.")
    return table.drop(columns=restated)


def refuse_fields_as_assets(names: Sequence[str], source: str, remedy: str) -> None:
    """Stop at a header such as `AAPL_Close, AAPL_Volume`, whose volumes would be traded as prices."""
    # High and low are left out: "Low Beta" and "High Beta" are two portfolios.
    words = spellings("bars", *PRICES, "return", "open", "volume")
    first: dict[tuple[str, ...], str] = {}
    for name in (name for name in names if not name.isalnum()):
        parts = re.findall(r"[^\W_]+", name.casefold())
        asset = tuple(part for part in parts if part not in words and part != "adj")
        if 0 < len(asset) < len(parts) and first.setdefault(asset, name) != name:
            raise InputError(
                f"{source}: {first[asset]} and {name} look like two fields of one asset, and both would be "
                f"traded. {remedy}"
            )


def availability_column(table: pd.DataFrame) -> Any:
    """The column that says when each row became known, if there is one."""
    if "asset" not in table:
        return "available_at" if "available_at" in table else None
    if table.shape[1] < 4:
        return None
    return _found(table, {"available_at": vocabulary("signals")["available_at"]}).get("available_at")


def holds_factors(panel: pd.DataFrame) -> bool:
    """Whether a wide table's names are those of a known vendor's long-short factors."""
    return panel.shape[1] <= _MOST_FACTORS and find_layout(["date", *panel.columns], "").self_financing


def _found(table: pd.DataFrame, names: dict[str, list[str]]) -> dict[str, Any]:
    """The table's column for each of our `names` that it has, under the first spelling found."""
    free = table.columns.tolist()
    found = {}
    for ours, theirs in names.items():
        if matches := spelt(free, theirs):
            found[ours] = matches[0]
            free.remove(matches[0])
    return found


def _is_one_asset(table: pd.DataFrame, kind: str) -> bool:
    """Whether a table with a row for each date has one asset's fields for columns."""
    if table.columns.name == "asset" or table.shape[1] > _MOST_BAR_COLUMNS:
        return False
    found = _found(table, vocabulary("bars"))
    fields = found.keys() - {"date", "asset"}
    # Tickers such as LOW, OPEN and LAST are no fields.
    closes = [str(found[name]) for name in ("close", "adj_close") if name in found]
    has_close = any(len(name) > 4 for name in closes)
    if kind == "prices" and has_close:
        return len(fields) > 1
    is_bar = has_close and fields >= {"open", "high", "low"}
    only_fields = len(found) == table.shape[1] and len(fields) > 1
    return is_bar or (only_fields and not fields.isdisjoint(_VALUES[kind]))


def _long(table: pd.DataFrame, kind: str) -> pd.DataFrame | None:
    """The table with `date` and `asset` columns, or `None` if it has a column for each asset."""
    if "asset" in table and "date" in table:
        return table
    if isinstance(table.columns, pd.MultiIndex) or table.shape[1] > _MOST_FACTORS:
        return None
    if "date" in table or not isinstance(table.index, pd.RangeIndex):
        dates = pd.Index(table["date"]) if "date" in table else table.index
        if dates.is_unique:
            return table.assign(date=dates, asset="stock") if _is_one_asset(table, kind) else None
    keys = _found(table, vocabulary("keys"))
    if keys.keys() >= {"date", "asset"} and table[keys["date"]].duplicated().any():
        return table.rename(columns={keys["date"]: "date", keys["asset"]: "asset"})
    return None


def split_columns(table: Any, kind: str, source: str) -> Columns:
    """The panel of a wide or long table of `kind` "prices" or "returns", and its other columns."""
    long = _long(with_keys(table), kind) if isinstance(table, pd.DataFrame) else None
    if long is None:
        panel = tidy_panel(table, source)
        if isinstance(table, pd.DataFrame) and table.columns.name != "asset":
            refuse_fields_as_assets(panel.columns.tolist(), source, _ONE_COLUMN_EACH)
        return Columns(panel, {})
    logarithms = [column for column in long.columns if is_log_return(str(column))]
    if kind == "returns" and logarithms and "return" not in _found(long, vocabulary("bars")):
        long = long.rename(columns={logarithms[0]: "return"})
        logs = numbers(long.set_index("date")[["return"]], source)[:, 0]
        long["return"] = simple_returns(logs, logarithms[0], source)
    if long.shape[1] <= 3:
        return Columns(tidy_panel(long, source), {})
    layout = find_layout([str(column) for column in (*table.columns, "date")], "")
    names = {ours: theirs for ours, theirs in vocabulary("bars").items() if ours not in ("date", "asset")}
    found = _found(long, names)
    value = next((name for name in _VALUES[kind] if name in found), None)
    if value is None:
        raise InputError(f"{source}: no column holds the {kind}. Name one '{_VALUES[kind][0]}'.")
    dropped = set(map(key, layout.drop)) - {"date", "asset"}
    restated = [column for column in back_adjusted(long.columns) if column != found[value]]
    long = _without(long, restated, source)
    unused = [column for column in long.columns if column != found[value] and key(str(column)) in dropped]
    long = long.drop(columns=unused).rename(columns={theirs: ours for ours, theirs in found.items()})
    delistings = None
    if "delisting_return" in long:
        delistings = long[["asset", "date"]].assign(**{"return": long.pop("delisting_return")}).dropna()
    fields = pivot(long, source)
    values = fields[value] if value == "close" else fields.pop(value)
    if value in ("price", "close") and not layout.adjusted:
        references = _found(long, {name: vocabulary("hints")[name] for name in REFERENCES})
        events = fields | {name: fields[str(column)] for name, column in references.items()}
        values = adjusted_prices(values, events, source, known_raw=False)
        if fields.keys() & ACTIONS:
            note(f"{source}: '{found[value]}' is taken as raw, and its dividends and splits are added.")
        note_raw_close(events, str(found[value]), restated, source)
    fields = {name: panel for name, panel in fields.items() if name not in NOT_FIELDS}
    return Columns(values, fields, delistings, layout.restated or layout.adjusted)
