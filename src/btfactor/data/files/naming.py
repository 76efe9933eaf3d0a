"""Which of a table's columns is which, and which of them to read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from btfactor.data.files.cells import BLANKS, Column
from btfactor.data.files.layouts import Layout, key, spellings, vocabulary
from btfactor.data.files.roles import ACTIONS, PRICES, ROLES, Role
from btfactor.data.files.spec import Source
from btfactor.errors import InputError, did_you_mean

_DATES = ("date", "start", "end", "period_end", "available_at")
_LABELS = ("asset", "delisted", "members")
_DATE_LIKE = re.compile(r"\d{6}|\d{8}|\d{4}-\d\d|\w+[-/. ]+\w+[-/., ]+\d{2,4}\b.*|\d\d?[A-Za-z]{3}\d\d+")
_WHOLE_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}\b.*|(19|20|99)\d\d[01]\d[0-3]\d")
_REMOVAL = re.compile(r"(remov|delet|drop|exclu|exit)[a-z]*|out", re.IGNORECASE)
MARKET_FACTOR = "Mkt-RF"
LOG_OF_CHANGES = (
    "the file looks like a log of changes. Give `asset, start, end`, or list every member on each date."
)


@dataclass(frozen=True)
class Plan:
    """The columns to read, by the names that they will have."""

    dates: dict[str, Column]
    labels: dict[str, Column]
    required: dict[str, Column]
    """These must hold numbers."""
    optional: dict[str, Column]
    """These are left out if they turn out to be text."""
    wide: bool = False
    value: str | None = None
    """The main column of a long table."""
    fields: set[str] | None = None
    """The only further columns wanted. Others may be read to compute them."""


def pick(name: str, names: Sequence[str], setting: str, file: str) -> str:
    """The one of `names` that a setting means."""
    if name in names:
        return name
    if found := [other for other in names if key(other) == key(name)]:
        return found[0]
    raise InputError(f"{file}: '{name}', under `{setting}`, is not in the file. {did_you_mean(name, names)}")


def _is_date_like(text: str) -> bool:
    return bool(_DATE_LIKE.fullmatch(text.strip()) and re.search(r"\d.*\d.*\d", text))


def _holds_dates(column: Column) -> bool:
    first = column.cells.slice(0, 5).to_pylist()
    return pa.types.is_temporal(column.cells.type) or any(_is_date_like(str(cell)) for cell in first)


def _distinctly_named(columns: Sequence[Column], file: str) -> dict[str, Column]:
    by_name: dict[str, Column] = {}
    for column in columns:
        first = by_name.setdefault(column.name, column)
        if column.name and first is not column and not first.cells.equals(column.cells):
            raise InputError(f"{file} has two different columns named '{column.name}'. Keep one.")
    return by_name


def _are_tickers(named: dict[str, Column], others: Sequence[Column]) -> bool:
    """Whether columns such as LOW, OPEN and ID are stocks among other stocks in a wide table."""
    known = [column.name for name, column in named.items() if name != "date"]
    decisive = named.keys() & {"asset", "return", "weight", *PRICES}
    short = all(len(name) <= 4 and (name.isupper() or not decisive) for name in known)
    return bool(known) and short and len(others) >= len(known) and not named["date"].repeats


def _name_columns(
    columns: Sequence[Column], layout: Layout, role: Role, source: Source, file: str
) -> tuple[dict[str, Column], list[Column]]:
    """The columns that have a meaning, by our names for them, and the others."""
    by_name = _distinctly_named(columns, file)
    listed = list(by_name)
    for name in source.ignore or ():
        by_name.pop(pick(name, listed, "ignore", file), None)
    named = {
        ours: by_name[pick(name, list(by_name), "columns", file)] for ours, name in source.columns.items()
    }
    if layout.positions and not source.columns.keys() & set(PRICES):
        return dict(zip(layout.positions, (column for column in columns if column.name), strict=False)), []

    dropped = set(map(key, layout.drop))
    free = [column for column in by_name.values() if column not in named.values()]
    common = {"date": vocabulary("keys")["date"]} if layout.wide else vocabulary(role.topic)
    for ours, theirs in (*layout.columns.items(), *common.items()):
        keys = [key(name) for name in theirs if ours in layout.columns or key(name) not in dropped]
        if ours not in named and (found := [column for column in free if key(column.name) in keys]):
            named[ours] = min(found, key=lambda column: keys.index(key(column.name)))
            free.remove(named[ours])
    others = [column for column in free if key(column.name) not in dropped and not column.is_padding]

    # A first column needs no known name: pandas and French leave it blank.
    if others and "start" not in named and role.topic != "fundamentals":
        if role.keys == ("asset",) and "asset" not in named and not others[0].name:
            named["asset"] = others.pop(0)
        elif role.keys != ("asset",) and "date" not in named:
            leading = [column for column in others if column is others[0] or not column.name]
            if date := next(filter(_holds_dates, leading), None):
                named["date"] = date
                others.remove(date)
    if (
        "date" in role.keys
        and "date" not in named
        and all(_is_date_like(name) for name in listed[1:] or [""])
    ):
        raise InputError(f"{file} has its dates across the top. Transpose it, to have a row for each date.")
    if _is_date_like(named.get("date", columns[0]).name):
        raise InputError(f"{file} has no header: its first line is data. Add a line that names the columns.")
    if absent := [name for name in role.keys if name not in named]:
        raise InputError(
            f"{file} has no {absent[0]} column among: {', '.join(listed[:12])[:200]}. "
            f"Say which it is, with `columns: {{{absent[0]}: ...}}`."
        )
    plain = layout.name == Layout.name and source.columns.keys() <= {"date"}
    if plain and "date" in named and _are_tickers(named, others):
        date = named["date"]
        named, others = {"date": date}, [column for column in by_name.values() if column is not date]
    return named, [column for column in others if column.name not in ("", "__index_level_0__")]


def _series(columns: dict[str, Column], layout: Layout, role: str, source: Source, file: str) -> list[str]:
    """The columns of a wide table that its role and `column` ask for."""
    rates = [name for name in columns if key(name) in spellings("risk_free", "risk_free")]
    if role == "benchmark" and MARKET_FACTOR in columns and rates and source.column in (None, "Mkt"):
        return [MARKET_FACTOR, rates[0]]
    if source.column is not None:
        return [pick(source.column, list(columns), "column", file)]
    if role == "risk_free":
        return rates or list(columns)
    return [name for name in columns if not (layout.self_financing and name in rates)]


def _value(numeric: dict[str, Column], role: Role, name: str, source: Source, file: str) -> str | None:
    """Our name for the main column of a long table."""
    written = {column.name: name for name, column in numeric.items()}
    if source.column is not None:
        choices = {name: name for name in numeric} | written
        return choices[pick(source.column, list(choices), "column", file)]
    if not role.values:
        return None
    if found := [name for name in role.values if name in numeric]:
        return found[0]
    if len(numeric) == 1 and not numeric.keys() & vocabulary(role.topic).keys():
        return next(iter(numeric))
    remedy = "Name one with `column:`"
    if name in ("prices", "returns") and numeric.keys() & {"return", *PRICES}:
        remedy += f", or give the file as `{'returns' if name == 'prices' else 'prices'}:`"
    raise InputError(
        f"{file}: no column ({', '.join(list(written)[:12])}) is known to hold {name}. {remedy}."
    )


def _refuse_unread_membership(named: dict[str, Column], others: Sequence[Column], source: Source) -> None:
    """A column that says when names join or leave cannot be passed over like a company's name."""
    filters = set(map(key, source.where))
    for column in (column for column in others if key(column.name) not in filters):
        texts = column.texts()
        filled = [text for text in texts if text.lower() not in BLANKS]
        if filled and all(map(_WHOLE_DATE.fullmatch, filled)) and not named.keys() >= {"start", "end"}:
            column.refuse_distinct(
                np.isin(texts, filled),
                ", a date whose meaning is not known. Name the dates of membership with "
                "`columns: {start: ..., end: ...}`, or list this column under `ignore:`.",
            )
        if "date" in named and len(filled) <= 4:
            column.refuse_distinct(
                np.array([bool(_REMOVAL.fullmatch(text)) for text in texts]), f", so {LOG_OF_CHANGES}"
            )


def plan_columns(
    columns: Sequence[Column], layout: Layout, name: str, source: Source, file: str, files: int
) -> Plan:
    """How to read the columns of `files` files for the role `name`."""
    # A file of total returns has no better prices than those returns.
    role = ROLES["returns" if name == "prices" and layout.holds == "returns" else name]
    named, others = _name_columns(columns, layout, role, source, file)
    dates = {ours: column for ours, column in named.items() if ours in _DATES}
    labels = {ours: column for ours, column in named.items() if ours in _LABELS}
    required = {ours: column for ours, column in named.items() if ours not in (*_DATES, *_LABELS)}
    optional = {column.name: column for column in others if column.name not in (*named, *_DATES, *_LABELS)}
    if name == "groups":
        return Plan(dates, labels | required | optional, {}, {})
    if name == "universe" and not named:
        raise InputError(
            f"{file} has no asset column among: {', '.join(list(optional)[:12])[:200]}. Begin a bare list of "
            "names with the line `asset`, or say which column it is, with `columns: {asset: ...}`."
        )
    if name == "universe" and "asset" in labels:
        _refuse_unread_membership(named, others, source)
    if name == "universe" and (dates.keys() != {"date"} or "members" in labels):
        return Plan(dates, labels, {}, {})

    per_ticker = (
        files > 1 and (source.column or len(optional) == 1) and "date" in dates and dates["date"].repeats
    )
    if named.keys() == {"date"} and (layout.wide or not per_ticker):
        series = _series(optional, layout, name, source, file)
        return Plan(dates, {}, {}, {name: optional[name] for name in series}, wide=True)

    value = _value(required | optional, role, name, source, file)
    if value in optional:
        required[value] = optional.pop(value)
    essential = {value, *ACTIONS, "return", "delisting_return", "delisting_code"}
    if source.fields is not None:
        choices = {ours: ours for ours in (*required, *optional, *layout.formulas, *layout.sums)}
        choices |= {column.name: ours for ours, column in required.items()}
        fields = {choices[pick(field, list(choices), "fields", file)] for field in source.fields}
        optional = {ours: column for ours, column in optional.items() if ours in fields}
        return Plan(dates, labels, required, optional, value=value, fields=fields)
    if not role.keeps_others or (source.column and name not in ("prices", "returns")):
        checked = set(layout.positions) - {"volume"}
        required = {ours: column for ours, column in required.items() if ours in (*essential, *checked)}
        return Plan(dates, labels, required, {}, value=value, fields=set())
    return Plan(dates, labels, required, optional, value=value)
