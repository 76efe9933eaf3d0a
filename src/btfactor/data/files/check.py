"""What `btfactor check` reports: how files were read, what they cover and what is wrong with them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.clock import days
from btfactor.data.exchanges import exchange
from btfactor.data.files import units
from btfactor.data.files.loader import Loader, fundamentals_of, groups_of
from btfactor.data.files.reader import read_table
from btfactor.data.files.spec import DataSpec, FundamentalsSource, Source
from btfactor.data.files.statements.fills import fills_of
from btfactor.data.files.statements.positions import holdings_of
from btfactor.data.files.statements.sections import read_sections
from btfactor.data.files.table import FileTable, is_timed, panels
from btfactor.data.files.universe import universe_table
from btfactor.data.health.findings import Health, availability, implausible_accounts
from btfactor.data.market import Market
from btfactor.data.notes import Note, collecting, note
from btfactor.errors import InputError
from btfactor.validation import validated
from btfactor.words import counted, day, first_few

# Prices rounded to the cent, or a dividend reinvested at another price, differ by less than this.
_VENDOR_TOLERANCE = 0.002
STATEMENTS = ("holdings", "fills")
_LARGEST_STATEMENT = 1 << 20
_MAIN_ITEMS = ("revenue", "ebitda", "ebit", "net_income", "total_assets", "book_equity", "debt", "cash")


@dataclass
class Checkup:
    tables: list[FileTable]
    summary: list[str]
    notes: list[str] = field(default_factory=list)
    findings: list[Note] = field(default_factory=list)
    coverage: pd.DataFrame | None = None
    refusal: InputError | None = None
    """What would stop a run, and ends the check once the rest has been shown."""


def check_spec(spec: DataSpec, folder: Path, main: FileTable | None = None) -> Checkup:
    """Load the market of a `data:` block, and examine it."""
    loader = Loader(spec, folder)
    market = loader.market(main)
    health = Health(market)
    findings = health.findings()
    if spec.calendar == market.clock.exchange and spec.calendar and market.frequency == "daily":
        findings += _against_calendar(days(loader.quoted_dates), spec.calendar)
    main = loader.tables[0] if loader.tables else None
    if (
        spec.prices
        and main
        and main.kind == "adj_close"
        and not (spec.prices.adjusted or main.layout.adjusted)
    ):
        findings += _against_raw_prices(spec.prices, folder, market)
    notes = (spec.screens.apply(market) if spec.screens else market).notes
    return Checkup(loader.tables, _summary(market), list(notes), findings, health.coverage())


def check_files(source: Source, role: str | None = None, folder: Path = Path(), **data: Any) -> Checkup:
    """Examine one table by itself. With no `role`, its header and values say what it is.

    `data` are keys of the `data:` block, such as `calendar`, for a table of prices or returns.
    """
    try:
        with collecting() as notes:
            checkup = _check_table(_read(source, role, folder), folder, data)
    except units.PercentError as error:
        try:
            checkup = check_files(source.model_copy(update={"unit": "percent"}), role, folder, **data)
        except InputError:
            raise error from None
        checkup.notes.insert(0, "The figures here are those that `unit: percent` gives.")
        return replace(checkup, refusal=error)
    return replace(checkup, notes=notes + checkup.notes)


def _statement_role(source: Source) -> str | None:
    """`holdings` or `fills`, for a small file that has a broker's layout."""
    if sum(file.stat().st_size for file in source.files(Path())) > _LARGEST_STATEMENT:
        return None
    try:
        holds = {section.layout.holds for sections in read_sections(source) for section in sections}
    except InputError:
        return None
    return "holdings" if "positions" in holds else "fills" if "fills" in holds else None


def _read(source: Source, role: str | None, folder: Path) -> FileTable:
    """As a run, or `orders` or `reconcile`, would read it."""
    located = source.model_copy(
        update={"path": [str(folder / Path(path).expanduser()) for path in source.path]}
    )
    role = role or _statement_role(located)
    if role not in STATEMENTS:
        table = read_table(source, role, folder)
        if (role := table.role) not in STATEMENTS:
            return table
    frame = fills_of(located, {}) if role == "fills" else holdings_of(located, {})[0].reset_index()
    return FileTable(role, source, frame, [])


def _check_table(table: FileTable, folder: Path, data: dict[str, Any]) -> Checkup:
    source = table.source
    if table.role == "contracts":
        block = {"futures": {"contracts": source}, "risk_free": 0, **data}
        return check_spec(validated(DataSpec, block), folder)
    if table.role in ("prices", "returns"):
        return check_spec(validated(DataSpec, {table.role: source, "risk_free": 0, **data}), folder, table)
    checkup = Checkup([table], [])
    frame = table.frame
    if table.role == "universe":
        universe_table(table)
    elif table.role == "groups":
        groups_of(table)
    elif (
        "date" in frame
        and table.role not in ("delistings", "fundamentals", "fills", "rolls")
        and not is_timed(table)
    ):
        found = panels(table)
        if table.role == "risk_free" and found["value"].shape[1] == 1:
            units.risk_free_returns(found["value"].iloc[:, 0].dropna(), table)
    if table.role == "fundamentals":
        settings = FundamentalsSource.model_validate(source.model_dump(exclude_unset=True))
        note(*fundamentals_of(table, settings).notes)
        checkup.findings += implausible_accounts(frame)
        if "available_at" in frame:
            checkup.findings += availability(frame)
    counts = [f"{len(frame):,} rows", *([f"{frame['asset'].nunique():,} assets"] if "asset" in frame else [])]
    checkup.summary.append(", ".join(counts))
    for name, column in frame.drop(columns="asset", errors="ignore").items():
        values = column.dropna()
        span = f"{values.nunique():,} distinct"
        if len(values) and column.dtype.kind == "M":
            span = f"{day(values.min())} to {day(values.max())}"
        elif len(values) and column.dtype.kind == "f":
            span = f"{values.min():.6g} to {values.max():.6g}, median {values.median():.6g}"
        checkup.summary.append(f"{name}: {len(values):,} values, {span}")
    return checkup


def _summary(market: Market) -> list[str]:
    returns = market.returns[~np.isnan(market.returns)]
    names = first_few(sorted(market.assets))
    kind = "future" if market.futures_only else "asset" if market.funded.any() else "self-financing asset"
    lines = [
        f"{len(market.dates):,} {market.frequency} bars, {day(market.dates[0])} to {day(market.dates[-1])}",
        f"{counted(len(market.assets), kind)}: {names}",
    ]
    if len(returns):
        lines.append(
            f"returns: {returns.min():+.2%} to {returns.max():+.2%} a bar, mean {returns.mean():+.4%}"
        )
    if market.currency is not None:
        lines.append(f"the account's currency: {market.currency}")
    lines += _venues(market)
    if market.panels:
        lines.append(f"fields: {', '.join(sorted(market.panels))}")
    if market.fundamentals is not None:
        items = market.fundamentals.items
        lacking = [item for item in _MAIN_ITEMS if item not in items]
        lines.append(f"fundamentals: {', '.join(items)}" + (f" (no {', '.join(lacking)})" if lacking else ""))
    if np.nansum(np.abs(market.risk_free)):
        rate = (1 + np.nanmean(market.risk_free)) ** market.clock.bars_per_year - 1
        lines.append(f"risk-free rate: {rate:.2%} a year on average")
    return lines


def _venues(market: Market) -> list[str]:
    """A line for each exchange and currency, where there are several or one is foreign."""
    groups = market.instruments[["currency", "calendar"]].fillna("").groupby(["currency", "calendar"]).indices
    if len(groups) == 1 and not market.is_foreign.any():
        return []
    lines = []
    for (currency, calendar), columns in groups.items():
        line = f"{counted(len(columns), 'asset')}{f' in {currency}' if currency else ''}"
        line += f" on {calendar}" if calendar else ", with no calendar"
        if market.is_foreign[columns[0]]:
            rate = market.panels["fx"][-1, columns[0]]
            line += f"; 1 {currency} is {rate:.6g} {market.currency} on the last bar"
        lines.append(line)
    return lines


def _against_calendar(dates: np.ndarray, calendar: str) -> list[Note]:
    """Every missing and extra session. The notes name only the first few."""
    known = exchange(calendar, dates[0], dates[-1])
    missing = known.missing_from(dates)
    extra = dates[known.closed_on(dates)]
    faults = {
        f"There is no quote on {counted(len(missing), 'session')} of {calendar}.": missing,
        f"There are quotes on {counted(len(extra), 'date')} on which {calendar} was closed.": extra,
    }
    return [Note(text, "sessions", list(map(str, found))) for text, found in faults.items() if len(found)]


def _against_raw_prices(source: Source, folder: Path, market: Market) -> list[Note]:
    """Where a file has raw prices with actions too, compare their total returns with the adjusted prices'."""
    raw = source.model_copy(update={"column": "close", "adjusted": False})
    try:
        with collecting():  # no run reads the file this way
            table = read_table(raw, "prices", folder)
        if "dividend" not in table.frame:
            return []
        ours = Loader(DataSpec(prices=raw), folder).market(table).frame("return")
    except InputError:
        # The file has no raw close that can be used, and a run does not need one.
        return []
    gaps = (ours - market.frame("return")).abs().stack()
    gaps = gaps[gaps > _VENDOR_TOLERANCE].sort_values(ascending=False)
    cases = [f"{asset} by {gap:.1%} on {day(date)}" for (date, asset), gap in gaps.items()]
    text = (
        f"On {len(cases):,} bars the adjusted price disagrees with the raw close and its actions. A run uses "
        "the adjusted price, or the raw one with `column: close`."
    )
    return [Note(text, "adjustments", cases)] if cases else []
