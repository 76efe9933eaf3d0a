"""The YAML `data:` block."""

import datetime
import os
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from btfactor.data.assembly.assemble import BUILT_BENCHMARKS
from btfactor.data.clock import Frequency
from btfactor.data.files.paths import find_files, parts_of
from btfactor.data.screens import Screens
from btfactor.errors import did_you_mean
from btfactor.validation import CONFIG

# How far down a header is looked for.
HEAD_LINES = 40
# These settings apply once the files of a list are joined.
SHARED_BY_PARTS = ("adjusted", "restated", "end", "stamped", "rate")


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Texts = Annotated[list[Annotated[str, BeforeValidator(_text)]], BeforeValidator(_listed), Field(min_length=1)]


class Strict(BaseModel):
    """A block of the YAML, which refuses unknown keys."""

    model_config = CONFIG | {"frozen": True, "defer_build": True}


class Source(Strict):
    """Files, and whatever their content does not settle. A bare path stands for `{path: ...}`."""

    path: Texts
    """A file, a folder or a glob, or a list of them."""
    shape: Literal["wide", "long", "single", "transposed"] | None = None
    """A column for each asset; a row for each date and asset; one asset's fields; dates across the top."""
    header: Annotated[int, Field(ge=1, le=HEAD_LINES, strict=True)] | Texts | None = None
    """The header's line, or the names of the columns of a file that has none."""
    table: int | None = Field(None, ge=1)
    """Which of several tables, one under another, to read. The first is 1."""
    column: str | None = None
    """The column that holds the values, or the one series to take from several."""
    columns: dict[str, str] = {}
    """Our name for a column, then the file's: {"date": "Tgl"}."""
    assets: Texts | None = None
    """Keep only these assets."""
    fields: list[str] | None = None
    """Keep only these further columns."""
    ignore: Texts | None = None
    """Columns to treat as absent."""
    where: dict[str, Texts] = {}
    """Keep only the rows that have one of these values in each column."""
    name: str | None = None
    """What to call a file's only asset or signal. Default: the file's name."""
    unit: Literal["decimal", "percent"] | None = None
    """Whether a tenth is written 0.1 or 10."""
    rate: Literal["annual", "per_period"] | None = None
    decimal: Literal[".", ","] | None = None
    """The decimal mark, "." or ","."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February."""
    date_format: str | None = None
    """How dates are written, such as "%y%m%d"."""
    timezone: str | None = None
    """The exchange's, such as "Asia/Jakarta", for times that are stamped in another."""
    stamped: Literal["start", "end"] | None = None
    """Whether a weekly or monthly row is dated at its period's start or end."""
    adjusted: bool | None = None
    """Whether the close includes dividends and splits already."""
    restated: bool | None = None
    """Whether prices and volumes are restated for later splits. Default: the vendor's way, or `adjusted`."""
    end: Literal["inclusive", "exclusive"] | None = None
    """Whether an asset is still a member on the end date of its spell."""
    as_of: datetime.date | None = None
    """The date of weights or members that have none. Default: the one in the file's title."""
    volume: Literal["traded", "adjusted"] | None = None
    """Whether a folder of Qlib's stores volume as traded, or divided by its factor."""
    suffix: str | None = None
    """Added to each asset's name, such as ".JK", where two exchanges use one name."""
    currency: str | None = None
    """That of all the file's prices or returns, or of a benchmark."""
    calendar: str | None = None
    """The exchange-calendars code of all the file's prices or returns."""
    parts: list["Source"] = []
    """Files that each have settings of their own. A list with a mapping in it stands for these."""
    missing: Annotated[list[str | float], BeforeValidator(_listed)] = []
    """Further ways in which the file writes a missing number."""
    sheet: str | None = None
    """Which sheet of a workbook to read."""
    encoding: str = "utf-8-sig"
    """That of a text file, such as "cp1252"."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and any(isinstance(each, dict) for each in value):
            listed = (_listed(each.get("path", "?") if isinstance(each, dict) else each) for each in value)
            first = value[0] if isinstance(value[0], dict) else {}
            shared = {name: first[name] for name in SHARED_BY_PARTS if name in first}
            return shared | {"parts": list(value), "path": [path for paths in listed for path in paths]}
        return {"path": value} if isinstance(value, str | os.PathLike | list | tuple) else value

    @field_validator("path")
    @classmethod
    def _no_empty_path(cls, paths: list[str]) -> list[str]:
        if not all(paths):
            raise ValueError("A path is empty. Name a file, or write . for the whole folder.")
        return paths

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"'{encoding}' is not a text encoding. Try cp1252 or utf-16.") from None
        return encoding

    @model_validator(mode="after")
    def _fits_shape(self) -> Self:
        if self.shape == "wide" and (fields := self.columns.keys() - {"date", "available_at"}):
            raise ValueError(f"A wide table has no {min(fields)} column. Remove it, or `shape: wide`.")
        return self

    def files(self, folder: Path) -> list[Path]:
        return list(dict.fromkeys(file for pattern in self.path for file in find_files(pattern, folder)))

    @property
    def label(self) -> str:
        """The files' name in messages and notes."""
        names = [Path(path).name or path for path in self.path]
        if len(set(names)) < len(names):
            names = ["/".join(Path(path).parts[-2:]) for path in self.path]
        return " and ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"


class FundamentalsSource(Source):
    lag_months: int | None = None
    max_age_months: int | None = None
    period_months: int | None = None
    amounts: list[str] | None = None


class RatesSource(Source):
    per: str | None = None
    """The currency of which one unit costs what each column says, such as EUR in the ECB's table."""


def _named_sources(value: Any) -> Any:
    """One source, a list of them, or `{name: source}`."""
    if isinstance(value, dict) and "path" not in value:
        return [
            {"name": name, **(source if isinstance(source, dict) else {"path": source})}
            for name, source in value.items()
        ]
    return _listed(value)


Sources = Annotated[list[Source], BeforeValidator(_named_sources)]


class Futures(Strict):
    """The prices of futures contracts. A bare path stands for `{contracts: ...}`."""

    contracts: Source
    """`date, asset, contract, close`, with the root as the asset, and a month such as 2024-03."""
    rolls: Source | None = None
    """`date, asset, contract`, held from that close. Default: the nearest, left a month early."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"contracts": value} if isinstance(value, str | os.PathLike | list | tuple) else value


class BenchmarkWeights(Strict):
    """A benchmark that is built from its weights."""

    weights: Source
    """`date, asset, weight`, or a column for each asset. They drift with returns between their dates."""


def _kind_of_benchmark(value: Any) -> str:
    if isinstance(value, BenchmarkWeights) or (isinstance(value, dict) and "weights" in value):
        return "held"
    return "built" if value in BUILT_BENCHMARKS else "file"


Benchmark = Annotated[
    Annotated[Literal["equal_weight", "cap_weight"], Tag("built")]
    | Annotated[Source, Tag("file")]
    | Annotated[BenchmarkWeights, Tag("held")],
    Discriminator(_kind_of_benchmark),
]
RiskFree = Annotated[
    Annotated[float, Field(strict=True), Tag("rate")] | Annotated[Source, Tag("file")],
    Discriminator(lambda value: "rate" if isinstance(value, int | float) else "file"),
]


_SYNTHETIC_ARGUMENTS = {
    "stocks": {"frequency", "momentum", "reversal", "premium", "gaps", "factors"},
    "factors": {"lead_lag"},
    "futures": {"momentum", "carry"},
}


class Synthetic(Strict):
    """The arguments of `synthetic_market`, or by `kind` of `synthetic_factors` or `synthetic_futures`."""

    kind: Literal["stocks", "factors", "futures"] = "stocks"
    assets: int | None = Field(None, ge=1)
    years: int | None = Field(None, ge=1)
    seed: int | None = Field(None, ge=0)
    frequency: Frequency | None = None
    momentum: float | None = None
    reversal: float | None = None
    premium: float | None = None
    gaps: bool | None = None
    factors: bool | None = None
    lead_lag: float | None = None
    carry: float | None = None

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        given = self.arguments().keys() - {"assets", "years", "seed"}
        if unused := given - _SYNTHETIC_ARGUMENTS[self.kind]:
            raise ValueError(f"{min(unused)} does not apply to kind: {self.kind}. Remove it.")
        return self

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"kind"}, exclude_none=True)


class DataSpec(Strict):
    """Where a market comes from."""

    returns: Source | None = None
    """Simple total returns. Other numeric columns become fields."""
    prices: Source | None = None
    """Adjusted prices. Other numeric columns become fields."""
    futures: Futures | None = None
    """Each root is one asset, whose return is that of the contract held. Alone, or beside other assets."""
    synthetic: Annotated[Synthetic | None, BeforeValidator(lambda on: {} if on is True else on)] = None
    """The arguments of `synthetic_market`, or true for its defaults."""
    actions: Source | None = None
    """`date, asset, dividend, split_ratio` for raw prices: cash a share, and new shares per old share."""
    universe: Source | None = None
    """`asset, start, end` spells, dated lists, or a dates x assets mask. Default: every asset."""
    benchmark: Benchmark | None = None
    """Levels or returns, "equal_weight", "cap_weight", or `{"weights": file}`."""
    risk_free: RiskFree | None = None
    """A file of rates, or one annual decimal rate. Default: 0."""
    factors: Source | None = None
    """The self-financing returns of hedges."""
    groups: Source | None = None
    """`asset`, and a column for each grouping, such as `sector`."""
    delistings: Source | None = None
    """`asset, date, return`."""
    instruments: Source | None = None
    """`asset`, and any of `currency`, `multiplier` and `calendar`. Other columns are fields or groups."""
    currency: str | None = None
    """The account's, which is that of its capital, benchmark and risk-free rate. Default: the assets' one."""
    fx: RatesSource | None = None
    """Exchange rates: a column EURUSD is dollars for one euro. They may be inverted, or crossed."""
    fundamentals: FundamentalsSource | None = None
    """Company accounts. The mapping also takes the keywords of `Fundamentals`."""
    fields: Sources = []
    """More data on the market's bars: long files, or `{name: file}`."""
    signals: Sources = []
    """As `fields`, but a row holds from when it is known until the next."""
    series: Sources = []
    """One value a date for the whole market, as `{name: file}`. Its rows count as a signal's do."""
    self_financing: bool | None = None
    """Whether the returns need no cash. Default: what the file's vendor or title says."""
    frequency: Frequency | None = None
    """"daily", "weekly" or "monthly". Default: what the dates say."""
    resample: Frequency | None = None
    """Run daily data as "weekly" or "monthly" bars."""
    bars_per_year: int | None = Field(default=None, ge=1, le=366)
    """For ratios and volatility, after any resampling. Default: what the dates say."""
    calendar: str | None = None
    """An exchange-calendars code, such as "XNYS", for the sessions and their closing times."""
    screens: Screens | None = None
    """Rules that narrow the universe."""

    @field_validator("benchmark", "risk_free", mode="before")
    @classmethod
    def _not_a_slip(cls, value: Any) -> Any:
        """A misspelt word or a rate with a percent sign would otherwise be looked for as a file."""
        if not isinstance(value, str) or value in BUILT_BENCHMARKS:
            return value
        if value.endswith("%"):
            raise ValueError("Give a file, or a rate as a decimal: 4% is 0.04.")
        if "." not in value and get_close_matches(value, BUILT_BENCHMARKS, cutoff=0.8):
            raise ValueError(f"'{value}' is unknown. {did_you_mean(value, BUILT_BENCHMARKS)}")
        return value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        given = [
            name for name, value in self if value not in (None, []) and name not in ("screens", "resample")
        ]
        origins = {"returns", "prices", "synthetic"}.intersection(given)
        if len(origins) > 1 or not (origins or self.futures):
            raise ValueError("Give exactly one of returns, prices and synthetic, or futures alone.")
        if self.synthetic is not None and len(given) > 1:
            given.remove("synthetic")
            raise ValueError(f"A synthetic market takes no {given[0]}. Remove one of the two.")
        if not origins and (unused := {"delistings", "self_financing"}.intersection(given)):
            raise ValueError(f"{min(unused)} does not apply to futures. Remove it.")
        if self.actions is not None and self.prices is None:
            raise ValueError("actions apply to raw prices. Remove them, or give prices in place of returns.")
        return self

    @model_validator(mode="after")
    def _currencies_are_read(self) -> Self:
        for role, source in self.sources():
            for part in source.parts or [source]:
                if part.calendar and role not in ("prices", "returns"):
                    raise ValueError(f"{role} takes no calendar. Set it on the prices or returns.")
                if part.currency and role not in ("prices", "returns") and part is not self.benchmark:
                    raise ValueError(f"{role} takes no currency. Give each asset's under `instruments`.")
        return self

    def sources(self) -> Iterator[tuple[str, Source]]:
        """Each entry that names files, with its role."""
        for role, value in (*self, *(self.futures or ())):
            given = value.weights if isinstance(value, BenchmarkWeights) else value
            yield from ((role, each) for each in _listed(given) if isinstance(each, Source))

    def paths(self, folder: Path) -> dict[str, list[Path]]:
        """Every file that is read, by role."""
        paths: dict[str, list[Path]] = {}
        for role, source in self.sources():
            for file in source.files(folder):
                paths.setdefault(role, []).extend(parts_of(file))
        return paths
