"""Vendors' layouts, which layouts.yaml describes, and the matching of a header to them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import yaml

# Our names for the columns that may hold prices, best first, and for corporate actions.
PRICES = ("adj_close", "price", "close")
ACTIONS = ("dividend", "split_ratio")
# Columns that show an ex-date: the previous close as the exchange restated it, and the move from that.
REFERENCES = PREVIOUS_CLOSE, CHANGE = ("reference price", "reference change")
SIZES = ("shares", "amount", "weight", "price")
MISSING_CODES = (-99.99, -999, -999.9, -999.99, -9999, -99999)
_LOG_RETURN = re.compile(r"(log|ln)ret|ret(urns?)?log$")
# What a file or a column adds to a name without changing which series it is.
_FILLER = re.compile(
    r"(?<![A-Z0-9])(INDEX|HISTORICAL|HISTORY|DATA|DAILY|WEEKLY|MONTHLY|[DWM]|PRICES?|LEVELS?|ADJ|CLOSE|VALUE"
    r"|PX|LAST|RETURNS?|RET|BENCHMARK|YAHOO|CSV|TSV|TXT|GZ|ZIP|PARQUET|FEATHER|XLSX?|DTA|\d{4}-\d\d-\d\d|20\d{6})"
    r"(?![A-Z0-9])"
)


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """A column's name without letter case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True, eq=False)
class Layout:
    """How to recognise one kind of file, and what its columns mean."""

    name: str = "plain table"
    needs: list[str | list[str]] = field(default_factory=list)
    """Columns that it always has; of a list, any one."""
    lacks: list[str] = field(default_factory=list)
    preamble: str = ""
    """A pattern found in the text above the header."""
    header: str = ""
    """A pattern for the column names joined by `|`, where the names depend on the language."""
    file: str = ""
    """A pattern found in the file's name."""
    first_row: str = ""
    """For an export with no header, a pattern for its first cells joined by `|`. `names` are its columns."""
    names: list[str] = field(default_factory=list)
    positions: list[str] = field(default_factory=list)
    """Our names for the leading columns; the others are dropped."""
    holds: str | None = None
    roles: list[str] = field(default_factory=list)
    """The only uses for which it applies."""
    wide: bool = False
    first_table_only: bool = False
    columns: dict[str, list[str]] = field(default_factory=dict)
    """Our name, then the vendor's spellings. They come before the common ones."""
    drop: list[str] = field(default_factory=list)
    where: dict[str, list[str]] = field(default_factory=dict)
    """The rows to keep, where the file has these columns."""
    unless: dict[str, list[str]] = field(default_factory=dict)
    """The rows of cash and derivatives, to leave out."""
    missing: dict[str, list[str | float]] = field(default_factory=dict)
    """Codes for a missing number, by column; `*` is every column."""
    scale: dict[str, float] = field(default_factory=dict)
    """Multipliers; `*` is every item named under `columns`."""
    monthly_scale: dict[str, float] = field(default_factory=dict)
    year_to_date: list[str] = field(default_factory=list)
    sums: dict[str, list[str]] = field(default_factory=dict)
    """Totals in which a blank part counts as zero."""
    formulas: dict[str, str] = field(default_factory=dict)
    """Columns computed, in order, where their inputs are there."""
    period_months: int | None = None
    includes_delisting: bool = False
    """Whether `return` may include the delisting return."""
    blank_assets: bool = False
    """Whether it also lists firms that have no ticker, which are left out."""
    public_next_day: bool = False
    """Whether a figure may have come out after the close of its `available_at`."""
    dated_by_earnings: bool = False
    """Whether `available_at` is the earnings release, which the full statements may follow by months."""
    self_financing: bool = False
    note: str | None = None
    # Defaults for the settings of the same names.
    unit: str | None = None
    rate: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    stamped: str | None = None
    adjusted: bool = False
    restated: bool = False
    end: str | None = None
    max_age_months: int | None = None

    def fits(self, header: Sequence[str], preamble: str, file: str) -> bool:
        keys = set(map(key, header))
        needs = ([need] if isinstance(need, str) else need for need in self.needs)
        return (
            not self.first_row
            and all(not keys.isdisjoint(map(key, options)) for options in needs)
            and bool(re.search(self.file, file))
            and keys.isdisjoint(map(key, self.lacks))
            and bool(re.search(self.preamble, preamble))
            and bool(re.search(self.header, "|".join(filter(None, header))))
            # Names that we know say more than positions do.
            and not (self.positions and keys & spellings("bars", "close", "adj_close", "return"))
        )


@cache
def described() -> dict[str, Any]:
    text = files(__package__).joinpath("layouts.yaml").read_text("utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def layouts() -> tuple[Layout, ...]:
    """Every layout, ending with the plain one that fits any header."""
    return (*(Layout(**entry) for entry in described()["layouts"]), Layout())


def find_layout(header: Sequence[str], preamble: str, file: str = "") -> Layout:
    # The files of a folder share their header, and their names matter only where a layout asks.
    named = any(re.search(layout.file, file) for layout in layouts() if layout.file)
    return _first_fit(tuple(header), preamble, file if named else "")


@lru_cache(maxsize=16)
def _first_fit(header: tuple[str, ...], preamble: str, file: str) -> Layout:
    return next(layout for layout in layouts() if layout.fits(header, preamble, file))


def headerless_layout(row: Sequence[str]) -> Layout | None:
    """The export with no header that begins with this row."""
    fitting = (layout for layout in layouts() if len(layout.names) == len(row))
    return next((layout for layout in fitting if re.match(layout.first_row, "|".join(row))), None)


def rate_basis(series: str) -> tuple[str, float] | None:
    """How a published annual rate is quoted, and its term in days."""
    rates = (rate for rate in described()["rates"] if series.upper() in rate["series"])
    return next(((rate["basis"], rate["days"]) for rate in rates), None)


def months_of_period(label: str) -> int | None:
    """The months that a statement labelled `FY`, `Q1` and so on spans."""
    periods = described()["periods"]
    return next((months for months, labels in periods.items() if key(label) in map(key, labels)), None)


def vocabulary(topic: str) -> dict[str, list[str]]:
    """Our column names for one kind of table, each with its common spellings."""
    names = described()["names"]
    return names["keys"] | names.get(topic, {})


def spellings(topic: str, *names: str) -> set[str]:
    return {key(spelling) for name in names for spelling in vocabulary(topic)[name]}


@cache
def known_keys() -> frozenset[str]:
    """Every column name that some layout knows, by which a header is told from a title."""
    groups = [group for topic, group in described()["names"].items() if topic != "hints"]
    groups += [layout.columns for layout in layouts()]
    return frozenset(key(spelling) for group in groups for names in group.values() for spelling in names)


def is_header_column(name: str) -> bool:
    """Whether a column is one of Compustat's that are no item, such as today's `sic` or `exchg`."""
    compustat = [layout for layout in layouts() if layout.name.startswith("Compustat")]
    return any(key(name) == key(dropped) for layout in compustat for dropped in layout.drop)


def is_log_return(name: str) -> bool:
    return bool(_LOG_RETURN.search(key(name)))


def is_price_index(file: str, series: str = "") -> bool:
    """Whether a benchmark is a known price index, going by its series' name and then by its file's."""
    # A column such as `close` leaves it to the file. Any other, such as SPY in sp500.csv, settles it.
    return (_bare(series) or _bare(file)) in " ".join(described()["price_indices"].values()).split()


def _bare(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "", _FILLER.sub("", name.upper()))
