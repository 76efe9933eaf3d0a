"""From users' tables to the aligned arrays of a Market."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.data import records, series
from btfactor.data.clock import (
    BARS_PER_YEAR,
    DAY,
    Clock,
    Frequency,
    as_dates,
    days,
    finished_bars,
    infer_frequency,
    period_stamps,
    typical_gap_days,
)
from btfactor.data.panels import first_bars, gather, on_clock, pivot, tidy_panel, with_keys
from btfactor.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from btfactor.data.fundamentals import Fundamentals

BUILT_BENCHMARKS = ("equal_weight", "cap_weight")
RESERVED_FIELDS = ("return", "index", "universe")
_DAYS_THAT_SHOW_FILLING = 21
# Fewer prices than this may all stand still on an open day.
_NAMES_THAT_SHOW_A_HOLIDAY = 5
_VALUE_COLUMNS = {
    "prices": ("adj_close", "adj close", "price", "prices", "close"),
    "returns": ("return", "returns", "ret"),
}


class Options(TypedDict, total=False):
    """What `Market.from_prices` and `Market.from_returns` take besides the table. All align by label."""

    universe: pd.DataFrame | Sequence[str] | None
    """Inclusive `asset, start, end` spells, a dates x assets mask, or names. Default: every asset."""
    benchmark: pd.Series | str | None
    """Levels or decimal returns, or "equal_weight" or "cap_weight"."""
    risk_free: pd.Series | float | None
    """Decimal returns per period, or one annual rate. Default: 0."""
    fields: Mapping[str, pd.DataFrame] | None
    """Further dates x assets columns, such as `volume`."""
    signals: Mapping[str, pd.DataFrame] | None
    """Fields dated when they became known; each row holds until the next."""
    factors: pd.DataFrame | None
    """Self-financing returns that can be held as hedges."""
    groups: pd.DataFrame | pd.Series | Mapping[str, str] | None
    delistings: pd.DataFrame | None
    """`asset, date, return`; the return comes on top of that bar's own."""
    fundamentals: Fundamentals | None
    self_financing: bool
    frequency: Frequency | None
    calendar: str | None
    """An exchange-calendars code, which says what sessions follow the data."""
    sources: Mapping[str, str] | None
    """File names by role, for messages."""
    notes: Sequence[str]


def entry_order(entered: np.ndarray, assets: pd.Index) -> np.ndarray:
    """The columns by first bar in `entered`, then by name. Those that never enter come last."""
    entries = first_bars(entered)
    by_name = assets.argsort()
    return by_name[np.argsort(entries[by_name], kind="stable")]


@kernel
def _prices_to_returns(values: np.ndarray, is_price: np.ndarray) -> None:
    """In place. The move across a gap is booked when quotes resume."""
    last = np.full(values.shape[1], np.nan)
    for t in range(values.shape[0]):
        for i in range(values.shape[1]):
            price = values[t, i]
            values[t, i] = price / last[i] - 1 if is_price[i] else price
            last[i] = last[i] if np.isnan(price) else price


def _split(table: pd.DataFrame, kind: str, source: str) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The tidy panel of prices or returns, and a long table's other columns."""
    table = with_keys(table) if isinstance(table, pd.DataFrame) else table
    if not (isinstance(table, pd.DataFrame) and "asset" in table and "date" in table and table.shape[1] > 3):
        return tidy_panel(table, source), {}
    panels = pivot(table, source)
    found = {name.lower(): name for name in panels}
    name = next((found[name] for name in _VALUE_COLUMNS[kind] if name in found), None)
    if name is None:
        raise InputError(f"{source}: no column holds the {kind}. Name one '{_VALUE_COLUMNS[kind][0]}'.")
    main = panels.pop(name)
    return main, {name: panel for name, panel in panels.items() if name not in RESERVED_FIELDS}


def _filled_days(dates: pd.DatetimeIndex, values: np.ndarray, kind: str) -> np.ndarray:
    """A mask of the closed days in a table that was filled forward over every calendar day.

    Kept as bars, they would let Friday's decision fill on Saturday at Friday's price, and stretch the year.
    """
    weekend, none = ~np.is_busday(days(dates)), np.zeros(len(dates), bool)
    if len(dates) < _DAYS_THAT_SHOW_FILLING or not 0.2 < weekend.mean() < 0.4:
        return none
    table = pd.DataFrame(values)
    changes = table if kind == "returns" else table.ffill().diff().where(table.notna())
    still = (changes.fillna(0) == 0).all(axis=1).to_numpy()
    # Made-up prices that hardly ever move say nothing about which days were open.
    if not still[weekend].all() or still[~weekend].mean() > 0.5:
        return none
    return weekend | (still & (changes.count(axis=1).to_numpy() >= _NAMES_THAT_SHOW_A_HOLIDAY))


def _bars(dates: pd.DatetimeIndex, options: Options, source: str, notes: list[str]) -> Clock:
    frequency = options.get("frequency") or infer_frequency(dates, source)
    if frequency not in BARS_PER_YEAR:
        raise InputError(f"frequency: '{frequency}' is unknown. {did_you_mean(frequency, BARS_PER_YEAR)}")
    count = finished_bars(dates, frequency, options.get("calendar")) if len(dates) else 0
    if count < 2:
        raise InputError(f"{source}: there are {count} finished {frequency} bars. Give at least two.")
    if count < len(dates):
        notes.append(f"The last {frequency} bar, dated {dates[-1]:%Y-%m-%d}, was unfinished and is left out.")
    stamps = period_stamps(dates, frequency)[:count]
    if frequency == "daily" and count > 20 and np.is_busday(stamps).mean() < 0.75:
        notes.append("The data trades on weekends, but annual figures and fees count 252 bars to a year.")
    if (repeated := stamps[1:] == stamps[:-1]).any():
        first, second = dates[repeated.argmax() :][:2]
        raise InputError(
            f"{source}: the bars are {frequency}, but {first:%Y-%m-%d} and {second:%Y-%m-%d} fall in one "
            "period. Give every asset the same date for a period."
        )
    return Clock.of(stamps, frequency, options.get("calendar"))


def _known_from(dates: pd.DatetimeIndex, gap: float) -> pd.DatetimeIndex:
    """A sparse field's row is known at the end of its period, and never before its date."""
    if gap <= 35:
        return as_dates(np.maximum(period_stamps(dates, "weekly" if gap < 25 else "monthly"), days(dates)))
    if gap <= 366 and dates.is_month_start.all():
        return dates + pd.offsets.MonthEnd(round(gap / 30.4))
    return dates


def aligned_field(
    name: str, table: pd.DataFrame, clock: Clock, assets: pd.Index, source: str, carry: bool
) -> np.ndarray:
    """A user's table as bars x assets. Rows hold on with `carry`, or if they are sparser than the bars."""
    if name in RESERVED_FIELDS:
        raise InputError(f"{source}: '{name}' is a built-in field. Give yours another name.")
    panel = tidy_panel(table, source)
    if panel.empty or not panel.columns.isin(assets).any():
        raise InputError(f"{source}: '{name}' has none of the market's assets. Use the same names in both.")
    if not carry and (gap := typical_gap_days(panel.index)) > 2 * 365 / clock.bars_per_year:
        panel, carry = panel.set_axis(_known_from(panel.index, gap)), True
    values = on_clock(panel, clock, assets, source, carry)
    if carry and len(panel) > 1:
        # A table that stops must not go on giving its last row for years.
        dates = days(panel.index)
        values[days(clock.dates) > dates[-1] + np.diff(dates).max() + 3 * DAY] = np.nan
    return values


def _benchmark(benchmark: Any, clock: Clock, panels: Mapping[str, np.ndarray], source: str) -> Any:
    if not isinstance(benchmark, str):
        return None if benchmark is None else series.benchmark_returns(benchmark, clock, source)
    if benchmark not in BUILT_BENCHMARKS:
        raise InputError(f"benchmark: '{benchmark}' is unknown. {did_you_mean(benchmark, BUILT_BENCHMARKS)}")
    if benchmark == "cap_weight" and "market_cap" not in panels:
        raise InputError("benchmark: cap_weight needs a market_cap field. Add one, or use equal_weight.")
    return benchmark


def assemble(table: pd.DataFrame, kind: Literal["prices", "returns"], options: Options) -> dict[str, Any]:
    """The attributes of a Market."""
    if unknown := options.keys() - Options.__annotations__.keys():
        name = min(unknown)
        raise InputError(f"Market has no option '{name}'. {did_you_mean(name, Options.__annotations__)}")
    sources = {role: role for role in (kind, *Options.__annotations__)} | dict(options.get("sources") or {})
    source, notes = sources[kind], list(options.get("notes", ()))
    panel, fields = _split(table, kind, source)
    if "RF" in panel and options.get("self_financing"):
        panel = panel.drop(columns="RF")
    values = (series.checked_prices if kind == "prices" else series.checked_returns)(panel, source)

    if kind == "returns":
        series.refuse_levels(values, source)
    # A date on which nothing is quoted is a holiday, not a bar.
    quoted = ~np.isnan(values)
    rows = np.flatnonzero(quoted.any(axis=1))
    if (filled := _filled_days(panel.index, values, kind)[rows]).any():
        notes.append(f"{source}: {filled.sum():,} weekend days and holidays, filled forward, are left out.")
        rows = rows[~filled]
    clock = _bars(panel.index[rows], options, source, notes)
    rows, assets = rows[: len(clock)], panel.columns
    quoted = quoted if len(rows) == len(quoted) else quoted[rows]

    member = np.ones(quoted.shape, bool)
    if (universe := options.get("universe")) is not None:
        member = records.membership(universe, clock, assets, sources["universe"])
        if not (member & quoted).any():
            raise InputError(
                f"{sources['universe']}: no member has a quote in {source}. Check names and dates."
            )
    if (delistings := options.get("delistings")) is not None:
        delistings = records.declared_delistings(delistings, clock, assets, sources["delistings"])
        for column, bar in zip(assets.get_indexer(delistings.index), delistings["bar"], strict=True):
            member[bar:, column] = False

    entered, own = quoted & member, len(assets)
    if (factors := options.get("factors")) is not None:
        factors = tidy_panel(factors, sources["factors"]).drop(columns="RF", errors="ignore")
        if len(shared := factors.columns.intersection(assets)):
            raise InputError(f"{sources['factors']}: {shared[0]} is also an asset in {source}. Rename one.")
        hedges = series.factor_returns(factors, clock, sources["factors"])
        values, rows = np.hstack([values[rows], hedges]), np.arange(len(clock))
        entered = np.hstack([entered, ~np.isnan(hedges)])
        member = np.hstack([member, np.zeros(hedges.shape, bool)])
        assets = assets.append(factors.columns)

    order = entry_order(entered, assets)
    assets, is_factor = assets[order], order >= own
    returns = gather(values, rows, order, np.empty(entered.shape))
    quoted, first_prices = ~np.isnan(returns), None
    if kind == "prices":
        first_prices = np.where(
            is_factor, np.nan, returns[first_bars(quoted) % len(clock), np.arange(len(assets))]
        )
        _prices_to_returns(returns, ~is_factor)

    # A capitalised Volume must still silence a bar.
    fields = {
        "volume" if str(name).lower() == "volume" else name: table
        for name, table in (*fields.items(), *(options.get("fields") or {}).items())
    }
    panels = {
        name: aligned_field(name, table, clock, assets, source, False) for name, table in fields.items()
    }
    for name, table in (options.get("signals") or {}).items():
        if name in panels:
            raise InputError(f"{sources['signals']}: '{name}' is also a column of {source}. Rename one.")
        panels[name] = aligned_field(name, table, clock, assets, sources["signals"], True)
    rate, groups, fundamentals = options.get("risk_free"), options.get("groups"), options.get("fundamentals")
    if rate is None:
        notes.append("No risk-free rate was given: cash earns nothing, and the Sharpe ratio is over zero.")
    return {
        "clock": clock,
        "assets": assets,
        "returns": returns,
        "quoted": quoted,
        "member": member if member.all() else member.take(order, axis=1),
        "is_factor": is_factor,
        "self_financing": is_factor | bool(options.get("self_financing")),
        "risk_free": series.risk_free_returns(0.0 if rate is None else rate, clock, sources["risk_free"]),
        "benchmark": _benchmark(options.get("benchmark"), clock, panels, sources["benchmark"]),
        "panels": panels,
        "first_prices": first_prices,
        "delistings": delistings,
        "groups": None if groups is None else records.asset_groups(groups, assets, sources["groups"]),
        "fundamentals": fundamentals,
        "listed": with_keys(universe).copy(deep=False) if isinstance(universe, pd.DataFrame) else None,
        "sources": dict(options.get("sources") or {}),
        "notes": (*notes, *(() if fundamentals is None else fundamentals.notes)),
    }
