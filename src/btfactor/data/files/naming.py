"""Which of a table's columns is which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from btfactor.data.files.cells import Column, clean, is_text, matches
from btfactor.data.files.layouts import Layout, key, spellings, vocabulary
from btfactor.data.files.sheets import Sheet
from btfactor.data.files.spec import Source
from btfactor.errors import InputError, did_you_mean

_PRICES = ("adj_close", "price", "close")


@dataclass(frozen=True)
class Role:
    """What a table is used for."""

    topic: str
    """Its vocabulary in layouts.yaml."""
    keys: tuple[str, ...]
    """Columns that it must have. With only `date`, it is a panel, which may be wide."""
    values: tuple[str, ...] = ()
    """The columns that may hold its values, best first."""
    keeps_others: bool = False


ROLES = {
    "returns": Role("bars", ("date",), ("return",), True),
    "prices": Role("bars", ("date",), _PRICES, True),
    "benchmark": Role("bars", ("date",), ("adj_close", "return", "price", "close")),
    "factors": Role("bars", ("date",), ("return",)),
    "risk_free": Role("keys", ("date",)),
    "signals": Role("keys", ("date",), keeps_others=True),
    "fields": Role("bars", ("date",), keeps_others=True),
    "actions": Role("bars", ("date",), keeps_others=True),
    "weights": Role("weights", ("date",), ("weight",)),
    "universe": Role("universe", (), keeps_others=True),
    "groups": Role("groups", ("asset",), keeps_others=True),
    "holdings": Role("holdings", ("asset",), keeps_others=True),
    "delistings": Role("delistings", ("asset", "date")),
    "fundamentals": Role("fundamentals", ("asset", "period_end"), keeps_others=True),
}
DATE_COLUMNS = ("date", "start", "end", "period_end", "available_at")


def guess_role(sheet: Sheet) -> str | None:
    """What a header says its table is for; `None` if only the values can tell."""
    keys = set(map(key, sheet.header))

    def has(topic: str, *names: str) -> bool:
        return bool(keys & spellings(topic, *names))

    signs = {
        "prices": has("bars", *_PRICES) or "close" in (*sheet.layout.columns, *sheet.layout.positions),
        "delistings": has("bars", "delisting_return") and not keys & {"ret", "return"},
        "returns": has("bars", "return"),
        "fundamentals": has("fundamentals", "period_end"),
        "universe": has("universe", "start", "members"),
        "weights": has("weights", "weight") and has("keys", "date"),
        "actions": has("bars", "dividend", "split_ratio"),
        "groups": has("keys", "asset") and not has("keys", "date"),
        "signals": has("keys", "asset"),
    }
    if signs["delistings"]:
        return "delistings"
    if signs["returns"] and not has("bars", "adj_close") and not sheet.layout.adjusted:
        return "returns"
    return sheet.layout.holds or next((role for role, found in signs.items() if found), None)


def batch_columns(sheets: Sequence[Sheet]) -> list[Column]:
    """The columns of sheets that have one header, end to end."""
    cells = pa.concat_tables([sheet.cells for sheet in sheets])
    starts = np.cumsum([0, *(sheet.cells.num_rows for sheet in sheets)])
    place: Callable[[int], str] = partial(_place, sheets, starts)
    return [
        Column(clean(name), column, place)
        for name, column in zip(sheets[0].header, cells.columns, strict=True)
    ]


def _place(sheets: Sequence[Sheet], starts: np.ndarray, row: int) -> str:
    number = int(np.searchsorted(starts, row, side="right")) - 1
    sheet = sheets[number]
    return f"{sheet.file}, {sheet.line_word} {sheet.first_line + row - starts[number]}"


def pick(name: str, names: Sequence[str], setting: str, file: str) -> str:
    """The one of `names` that a setting means."""
    found = [other for other in names if other == name] or [
        other for other in names if key(other) == key(name)
    ]
    if not found:
        raise InputError(
            f"{file}: '{name}', under `{setting}`, is not in the file. {did_you_mean(name, names)}"
        )
    return found[0]


def _holds_dates(column: Column) -> bool:
    if not is_text(column.cells):
        return pa.types.is_temporal(column.cells.type) or not column.name
    dated = r"^\s*(\d{6}|\d{8}|\d+[-/. ]+\w+[-/. ]+\d+.*|\d{4}-\d\d|[A-Za-z]{3,9}\.? \d+, \d{4}.*|\d+[A-Za-z]{3}\d+)\s*$"
    return bool(matches(column.cells.slice(0, 5).cast(pa.string()), dated).any())


def _by_position(columns: Sequence[Column], layout: Layout) -> dict[str, Column]:
    return dict(zip(layout.positions, (column for column in columns if column.name), strict=False))


def name_columns(
    columns: Sequence[Column], layout: Layout, role: Role, source: Source, file: str
) -> tuple[dict[str, Column], list[Column]]:
    """The columns that have a meaning, by our names for them, and the others."""
    by_name = {column.name: column for column in columns}
    ignored = {pick(name, list(by_name), "ignore", file) for name in source.ignore or ()}
    named = _by_position(columns, layout)
    free = [] if named else [column for column in columns if column.name not in ignored]
    named |= {
        ours: by_name[pick(theirs, list(by_name), "columns", file)] for ours, theirs in source.columns.items()
    }
    dropped = set(map(key, layout.drop))
    common = {"date": vocabulary("keys")["date"]} if layout.wide else vocabulary(role.topic)
    if role.topic == "fundamentals":
        common.pop("date", None)
    by_key: dict[str, list[Column]] = {}
    for column in free:
        by_key.setdefault(key(column.name), []).append(column)
    for ours, theirs in (*layout.columns.items(), *common.items()):
        options = (column for name in theirs for column in by_key.get(key(name), ()))
        found = next((column for column in options if column not in named.values()), None)
        if (
            found is not None
            and ours not in named
            and (ours in layout.columns or key(found.name) not in dropped)
        ):
            if any(twin.name == found.name and not twin.cells.equals(found.cells) for twin in free):
                raise InputError(f"{file} has two different columns named '{found.name}'. Keep one.")
            named[ours] = found
    others = [column for column in free if column not in named.values() and key(column.name) not in dropped]
    others = [column for column in others if column.cells.null_count < len(column.cells) or column.name]

    if others and "start" not in named and role.topic != "fundamentals":
        first = others[0]
        if role.keys == ("asset",):
            if "asset" not in named and not first.name:
                named["asset"] = others.pop(0)
        elif "date" not in named and _holds_dates(first):
            named["date"] = others.pop(0)
    if "date" in named and _holds_dates(
        Column(named["date"].name, pa.chunked_array([[named["date"].name]]), str)
    ):
        raise InputError(f"{file} has no header: its first line is data. Add a line that names the columns.")
    for name in role.keys:
        if name not in named:
            raise InputError(
                f"{file} has no {name} column among: {', '.join(list(by_name)[:12])}. "
                f"Say which it is, with `columns: {{{name}: ...}}`."
            )
    if "date" in named and layout.name == Layout.name and _are_tickers(named, others, source):
        others = [column for column in free if column is not named["date"]]
        named = {"date": named["date"]}
    return named, [column for column in others if column.name and column.name != "__index_level_0__"]


def _are_tickers(named: dict[str, Column], others: Sequence[Column], source: Source) -> bool:
    """Whether columns such as LOW, OPEN and ID are stocks among other stocks in a wide table."""
    known = [column.name for name, column in named.items() if name != "date"]
    if source.columns.keys() - {"date"} or not known or len(others) < len(known):
        return False
    if (
        "asset" in named
        and len(named["date"].distinct) < len(named["date"].cells) - named["date"].cells.null_count
    ):
        return False
    return all(name.isupper() and len(name) <= 4 for name in known)
