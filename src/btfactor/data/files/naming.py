"""Which of a table's columns is which, and which of them to read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa

from btfactor.data.assembly.normalise import back_adjusted, spelt
from btfactor.data.files.parsing.cells import BLANKS, Column, is_text
from btfactor.data.files.roles import ROLES, Role
from btfactor.data.files.shapes import is_total_return_index, names_are_assets
from btfactor.data.files.spec import Source
from btfactor.data.vendors.layouts import (
    ACTIONS,
    PRICES,
    REFERENCES,
    SIZES,
    Layout,
    key,
    months_of_period,
    spellings,
    vocabulary,
)
from btfactor.errors import InputError, did_you_mean

_DATES = ("date", "start", "end", "period_end", "available_at", "last_traded", "delisting_paid")
_LABELS = ("asset", "delisted", "members", "period_kind")
_WIDE_KEYS = ("date", "available_at")
_DATE_LIKE = re.compile(r"\d{6}|\d{8}|\d{4}-\d\d|\w+[-/. ]+\w+[-/., ]+\d{2,4}\b.*|\d\d?[A-Za-z]{3}\d\d+")
_WHOLE_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}\b.*|(19|20|99)\d\d[01]\d[0-3]\d")
_REMOVAL = re.compile(r"(remov|delet|drop|exclu|exit)[a-z]*|out", re.IGNORECASE)
_NAME = attrgetter("name")
AS_OF = "as-of date"
MARKET_FACTOR = "Mkt-RF"
LOG_OF_CHANGES = (
    "the file looks like a log of changes. Give `asset, start, end`, or list every member on each date."
)


@dataclass(frozen=True)
class ColumnPlan:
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
    restated: tuple[str, ...] = ()
    """The back-adjusted columns, which are left out."""


def pick(name: str, names: Sequence[str], setting: str, file: str) -> str:
    """The one of `names` that a setting means."""
    if name in names:
        return name
    if found := [other for other in names if key(other) == key(name)]:
        return found[0]
    raise InputError(f"{file}: '{name}', under `{setting}`, is not in the file. {did_you_mean(name, names)}")


def _is_date_like(text: str) -> bool:
    return bool(_DATE_LIKE.fullmatch(text.strip()) and re.search(r"\d.*\d.*\d", text))


def _may_hold_dates(column: Column) -> bool:
    first = column.cells.slice(0, 5).to_pylist()
    return pa.types.is_temporal(column.cells.type) or any(_is_date_like(str(cell)) for cell in first)


def _distinctly_named(columns: Sequence[Column], file: str) -> dict[str, Column]:
    by_name: dict[str, Column] = {}
    for column in columns:
        first = by_name.setdefault(column.name, column)
        if column.name and first is not column and not first.cells.equals(column.cells):
            raise InputError(
                f"{file} has two different columns named '{column.name}'. Keep one, or if another line "
                "names the columns, give its number, as in `header: 5`."
            )
    return by_name


def _hinted(columns: Sequence[Column], hint: str) -> list[Column]:
    return spelt(columns, vocabulary("hints")[hint], _NAME)


def _labels_periods(column: Column) -> bool:
    return is_text(column.cells) and all(months_of_period(text) for text in column.texts() if text)


def _known_columns(
    free: list[Column], named: dict[str, Column], layout: Layout, role: Role, wide: bool
) -> None:
    """Move from `free` to `named` the columns whose names the layout or the role knows."""
    dropped = set(map(key, layout.drop))
    common = vocabulary(role.topic)
    if role.dated_when_known:
        common = common | vocabulary("signals")
    if wide:
        common = {ours: common[ours] for ours in ("date", "available_at") if ours in common}
    for ours, theirs in (*layout.columns.items(), *common.items()):
        if ours == "available_at" and "start" in named:
            continue  # a spell counts from its start
        names = [name for name in theirs if ours in layout.columns or key(name) not in dropped]
        if ours not in named and (found := spelt(free, names, _NAME)):
            named[ours] = found[0]
            free.remove(named[ours])


def _unnamed_key(named: dict[str, Column], others: list[Column], first: Column, role: Role) -> None:
    """Find the date or the asset in a column with no known name: pandas and French leave the first blank."""
    if role.keys == ("asset",):
        if "asset" not in named and others and not others[0].name:
            named["asset"] = others.pop(0)
    elif "date" not in named:
        leading = [column for column in others if column is others[0] or not column.name]
        # A code such as 600991 only looks like a date, so a plain date beside it comes first.
        leading = [column for column in others[:3] if column.holds_dates][:1] + leading
        if date := next(filter(_may_hold_dates, leading), None) or next(iter(_hinted(others, "date")), None):
            named["date"] = date
            others.remove(date)
        elif named.get("asset") is first and first.holds_dates and role.keys:
            # Datastream heads its dates with the label of the row of codes.
            named["date"] = named.pop("asset")
        elif "available_at" in named:
            named["date"] = named["available_at"]


def _name_columns(
    columns: Sequence[Column], layout: Layout, role: Role, source: Source, file: str
) -> tuple[dict[str, Column], list[Column]]:
    """The columns that have a meaning, by our names for them, and the others."""
    listed = list(dict.fromkeys(column.name for column in columns))
    ignored = {pick(name, listed, "ignore", file) for name in source.ignore or ()}
    by_name = _distinctly_named([column for column in columns if column.name not in ignored], file)
    named = {
        ours: by_name[pick(name, list(by_name), "columns", file)] for ours, name in source.columns.items()
    }
    if layout.positions and not source.columns.keys() & set(PRICES):
        return dict(zip(layout.positions, (column for column in columns if column.name), strict=False)), []

    free = [column for column in by_name.values() if column not in named.values()]
    kinds = _hinted(free, "period_kind") if role.topic == "fundamentals" else []
    if kind := next(filter(_labels_periods, kinds), None):
        named["period_kind"] = kind
        free.remove(kind)
    _known_columns(free, named, layout, role, layout.wide or source.shape == "wide")
    dropped = set(map(key, layout.drop))
    others = [column for column in free if key(column.name) not in dropped and not column.is_padding]
    if "start" not in named and role.topic != "fundamentals":
        _unnamed_key(named, others, columns[0], role)
    if _is_date_like(named.get("date", columns[0]).name):
        raise InputError(
            f"{file} has no header: its first line is data. Name its {len(columns)} columns in order, as in "
            "`header: [date, close]`."
        )
    keys = (*role.keys, "asset") if source.shape == "long" else role.keys
    if absent := [name for name in keys if name not in named]:
        remedy = f"Rename one, or say which it is, with `columns: {{{absent[0]}: ...}}`."
        if absent[0] == "date" and "asset" in named and role.topic == "weights":
            remedy += " If the weights are of one day, give it, as in `as_of: 2024-03-01`."
        elif absent[0] == "date":
            remedy += " With no header, set `header: [date, close]`; with dates on top, `shape: transposed`."
        raise InputError(f"{file} has no {absent[0]} column among: {', '.join(listed[:12])[:200]}. {remedy}")
    guessed = source.shape is None and source.columns.keys() <= set(_WIDE_KEYS) and not layout.needs
    if guessed and "date" in named and names_are_assets(named, others, role):
        named = {ours: column for ours, column in named.items() if ours in _WIDE_KEYS}
        others = [column for column in by_name.values() if column not in named.values()]
    others = [column for column in others if column.name not in ("", "__index_level_0__")]
    if (
        "return" in named
        and "adj_close" in role.values
        and is_total_return_index(named, others, role, source)
    ):
        named["adj_close"] = named.pop("return")
    return named, others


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


def _value(
    numeric: dict[str, Column], keys: Collection[str], role: Role, name: str, source: Source, file: str
) -> str | None:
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
    if "asset" not in keys:
        remedy += ", or set `shape: wide` if each column is an asset"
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


def _returns_of(layout: Layout) -> set[str]:
    return spellings("bars", "return") | set(map(key, layout.columns.get("return", ())))


def plan_columns(
    columns: Sequence[Column], layout: Layout, name: str, source: Source, file: str, files: int
) -> ColumnPlan:
    """How to read the columns of `files` files for the role `name`."""
    # A file of total returns has no better prices than those returns.
    has_returns = layout.wide or any(key(column.name) in _returns_of(layout) for column in columns)
    own_returns = layout.holds == "returns" and has_returns and not source.columns.keys() & set(PRICES)
    role = ROLES["returns" if name == "prices" and own_returns else name]
    named, others = _name_columns(columns, layout, role, source, file)
    dates = {ours: column for ours, column in named.items() if ours in _DATES}
    labels = {ours: column for ours, column in named.items() if ours in _LABELS}
    required = {ours: column for ours, column in named.items() if ours not in (*_DATES, *_LABELS)}
    optional = {column.name: column for column in others if column.name not in (*named, *_DATES, *_LABELS)}
    if name == "groups":
        # A fund's holdings have amounts beside their sectors.
        weighted = "weight" in map(key, (*required, *optional))
        amounts = spellings("holdings", *SIZES) - set(map(key, source.columns)) if weighted else set()
        groupings = {ours: each for ours, each in (required | optional).items() if key(ours) not in amounts}
        return ColumnPlan(dates, labels | groupings, {}, {})
    if role.topic == "contracts":
        return ColumnPlan(dates, labels | {"contract": required.pop("contract")}, required, optional)
    if name == "instruments":
        return ColumnPlan({}, labels, {}, required | optional, fields={*required, *optional})
    if name == "universe":
        if not named:
            raise InputError(
                f"{file} has no asset column among: {', '.join(list(optional)[:12])[:200]}. Begin a bare "
                "list of names with the line `asset`, or name the column with `columns: {asset: ...}`."
            )
        if "asset" in labels:
            _refuse_unread_membership(named, others, source)
        if dates.keys() - {"available_at"} != {"date"} or "members" in labels or dates["date"].name == AS_OF:
            return ColumnPlan(dates, labels, {}, {})
        if "weight" in required and source.column is None:
            return ColumnPlan(dates, labels, required, {})

    per_ticker = (
        files > 1 and (source.column or len(optional) == 1) and "date" in dates and dates["date"].repeats
    )
    guessed_wide = source.shape is None and (layout.wide or not per_ticker)
    only_dates = "date" in named and named.keys() <= set(_WIDE_KEYS)
    if only_dates and (guessed_wide or source.shape in ("wide", "transposed")):
        series = _series(optional, layout, name, source, file)
        return ColumnPlan(dates, {}, {}, {name: optional[name] for name in series}, wide=True)

    value = _value(required | optional, labels, role, name, source, file)
    if value in optional:
        required[value] = optional.pop(value)
    essential = {value, *ACTIONS, "return", "delisting_return", "delisting_code"}
    hints = {}
    if value in ("close", "price") and name in ("prices", "benchmark"):
        hints = {hint: column for hint in REFERENCES for column in _hinted(others, hint)[:1]}
    if source.fields is not None:
        choices = {ours: ours for ours in (*required, *optional, *layout.formulas, *layout.sums)}
        choices |= {column.name: ours for ours, column in required.items()}
        fields = {choices[pick(field, list(choices), "fields", file)] for field in source.fields}
        optional = {ours: column for ours, column in optional.items() if ours in fields}
        return ColumnPlan(dates, labels, required, optional | hints, value=value, fields=fields)
    if not role.keeps_others or (source.column and name not in ("prices", "returns")):
        checked = set(layout.positions) - {"volume"}
        required = {ours: column for ours, column in required.items() if ours in (*essential, *checked)}
        return ColumnPlan(dates, labels, required, hints, value=value, fields=set())
    numeric = required | optional
    found = back_adjusted(numeric) if role.topic == "bars" else []
    restated = [ours for ours in found if ours != value and ours not in source.columns]
    required = {ours: column for ours, column in required.items() if ours not in restated}
    optional = {ours: column for ours, column in optional.items() if ours not in restated}
    written = tuple(numeric[ours].name for ours in restated)
    return ColumnPlan(dates, labels, required, optional | hints, value=value, restated=written)
