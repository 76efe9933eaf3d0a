"""From users' tables to the aligned arrays of a Market."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.data.assembly import market_wide, records, series, sessions
from btfactor.data.assembly.columns import field_name, holds_factors, split_columns, without_back_adjusted
from btfactor.data.assembly.fields import VOLUME_FIELDS, aligned_field, forget_unreported_volume, named_tables
from btfactor.data.assembly.inputs import Inputs
from btfactor.data.clock import BARS_PER_YEAR, Clock, Stamps, finished_bars, infer_frequency, period_stamps
from btfactor.data.panels import checked_prices, first_bars, gather, tidy_panel, with_keys
from btfactor.data.restated import SPLIT_FIELDS, undo_restatement
from btfactor.data.stamps import read_stamps
from btfactor.errors import InputError, did_you_mean

BUILT_BENCHMARKS = ("equal_weight", "cap_weight")


def entry_bars(
    quoted: np.ndarray, holdable: np.ndarray, assets: pd.Index, benchmark_rows: pd.DataFrame | None
) -> np.ndarray:
    """Per asset: the first bar on which it has a price and is `holdable`, or is in the benchmark's weights.

    One that never enters gets the number of bars.
    """
    entries = first_bars(quoted & holdable)
    if benchmark_rows is None:
        return entries
    bars = benchmark_rows.index.get_level_values("bar").to_numpy()
    weighted = benchmark_rows.reindex(columns=assets, fill_value=0.0).to_numpy() > 0
    first_rows = first_bars(weighted & (first_bars(quoted) <= bars[:, None]))
    return np.minimum(entries, np.append(bars, len(quoted))[first_rows])


def entry_order(entries: np.ndarray, assets: pd.Index) -> np.ndarray:
    """The columns by their `entry_bars`, then by name."""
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


def _bars(dates: pd.DatetimeIndex, inputs: Inputs, source: str, notes: list[str]) -> Clock:
    frequency = inputs.frequency or infer_frequency(dates, source)
    if frequency not in BARS_PER_YEAR:
        raise InputError(f"frequency: '{frequency}' is unknown. {did_you_mean(frequency, BARS_PER_YEAR)}")
    stamped = inputs.stamped or {}
    mondays_close = "end" in (stamped.get("prices"), stamped.get("returns"))
    count = finished_bars(dates, frequency, inputs.calendar, mondays_close) if len(dates) else 0
    if count < 2:
        raise InputError(f"{source}: there are {count} finished {frequency} bars. Give at least two.")
    if count < len(dates):
        notes.append(f"The last {frequency} bar, dated {dates[-1]:%Y-%m-%d}, was unfinished and is left out.")
    stamps = period_stamps(dates, frequency, mondays_close)[:count]
    if (repeated := stamps[1:] == stamps[:-1]).any():
        first, second = dates[repeated.argmax() :][:2]
        raise InputError(
            f"{source}: the bars are {frequency}, but {first:%Y-%m-%d} and {second:%Y-%m-%d} fall in one "
            "period. Give every asset the same date for a period."
        )
    year = inputs.bars_per_year
    if year is not None and (isinstance(year, bool) or year not in range(1, 367)):
        raise InputError(f"bars_per_year is {year!r}. Give a whole number from 1 to 366.")
    return Clock.of(stamps, frequency, inputs.calendar, year and int(year))


def _benchmark(benchmark: Any, clock: Clock, panels: Mapping[str, np.ndarray], source: str) -> Any:
    if not isinstance(benchmark, str):
        return None if benchmark is None else series.benchmark_returns(benchmark, clock, source)
    if benchmark not in BUILT_BENCHMARKS:
        raise InputError(f"benchmark: '{benchmark}' is unknown. {did_you_mean(benchmark, BUILT_BENCHMARKS)}")
    if benchmark == "cap_weight" and "market_cap" not in panels:
        raise InputError("benchmark: cap_weight needs a market_cap field. Add one, or use equal_weight.")
    return benchmark


def _timed_stamps(table: Any, source: str) -> Stamps | None:
    """The distinct stamps of the main table, if they have a zone or times of day."""
    table = with_keys(table.to_frame() if isinstance(table, pd.Series) else table)
    dates = pd.Index(table["date"]) if "date" in table else table.index
    if isinstance(dates, pd.RangeIndex) or dates.dtype.kind in "iu":
        return None
    # A long table has millions of rows, and its first few tell.
    first = read_stamps(dates[:50], source)
    if first.zone is None and not first.have_times:
        return None
    return read_stamps(dates.dropna().unique(), source)


def _check_stamped(stamped: Mapping[str, str], tables: Sequence[str]) -> None:
    for name, side in stamped.items():
        if name not in tables and name not in ("prices", "returns", "benchmark", "factors", "risk_free"):
            raise InputError(f"stamped: there is no table '{name}'. {did_you_mean(name, tables)}")
        if side != "end" and (side != "start" or name not in tables):
            raise InputError(
                f"stamped: '{name}' is {side!r}. Give 'end'; a table of dated rows also takes 'start'."
            )


def _self_financing(panel: pd.DataFrame, kind: str, inputs: Inputs, source: str, notes: list[str]) -> bool:
    if (declared := inputs.self_financing) is not None:
        return bool(declared)
    if kind != "returns" or not holds_factors(panel):
        return False
    notes.append(f"{source}: going by their names, these are long-short factors, which need no cash.")
    return True


def _restated(declared: Sequence[str] | None, default: Sequence[str]) -> frozenset[str]:
    if declared is None:
        return frozenset(default)
    choices = ["prices", *SPLIT_FIELDS]
    if not isinstance(declared, list | tuple) or not set(declared) <= set(choices):
        raise InputError(f"restated is {declared!r}. Give a list of any of: {', '.join(choices)}.")
    return frozenset(declared)


def _factors(
    table: pd.DataFrame | None, clock: Clock, assets: pd.Index, source: str, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The returns of the factors that can be held, bars x names; and of those too slow for the bars."""
    no_hedges = pd.DataFrame(np.empty((len(clock), 0)))
    if table is None:
        return no_hedges, None
    factors = tidy_panel(table, source).drop(columns="RF", errors="ignore")
    # CMA is both a Fama-French factor and Comerica.
    renamed = {name: f"{name} factor" for name in factors.columns.intersection(assets)}
    notes += [f"{old} is also an asset, so the factor is called '{new}'." for old, new in renamed.items()]
    factors = factors.rename(columns=renamed)
    if (monthly := series.monthly_factors(factors, clock, source)) is not None:
        factors = factors.drop(columns=monthly.columns).dropna(how="all")
        notes.append(
            f"{source}: monthly factors on {clock.frequency} bars ({', '.join(monthly)}) "
            "serve only the factor study's alphas. A strategy can neither see nor hold them."
        )
        if factors.empty:
            return no_hedges, monthly
    return pd.DataFrame(series.factor_returns(factors, clock, source), columns=factors.columns), monthly


def assemble(table: pd.DataFrame, kind: Literal["prices", "returns"], inputs: Inputs) -> dict[str, Any]:
    """The attributes of a Market."""
    given_sources = dict(inputs.sources or {})
    sources = {role: role for role in (kind, *vars(inputs))} | given_sources
    source = sources[kind]
    notes = list(inputs.notes)
    panel, fields, delistings, vendor_restates = split_columns(table, kind, source, notes)
    restated = _restated(inputs.restated, ["prices", *fields] if vendor_restates else [])
    given = named_tables(without_back_adjusted(inputs.fields, sources["fields"], notes), "fields")
    respelt = {name: field_name(name) for name in given if field_name(name) not in given}
    fields |= {respelt.get(name, name): each for name, each in given.items()}
    signals = named_tables(inputs.signals, "signals")
    stamped = inputs.stamped or {}
    wide = market_wide.named_series(inputs.series, sources["series"])
    if shared := wide.keys() & {*fields, *signals}:
        raise InputError(f"{sources['series']}: '{min(shared)}' is also a field or a signal. Rename one.")
    weights = market_wide.table_of_weights(inputs.benchmark)
    _check_stamped(stamped, ["universe", *fields, *signals, *wide, *["benchmark"] * (weights is not None)])
    self_financing = _self_financing(panel, kind, inputs, source, notes)
    if "RF" in panel and self_financing:
        panel = panel.drop(columns="RF")
    if kind == "prices":
        values = checked_prices(panel, source)
    else:
        values = series.checked_returns(panel, source, notes)
        series.refuse_levels(values, source)

    volume = None
    if name := next((name for name in VOLUME_FIELDS if name in fields), ""):
        volume = fields[name] = tidy_panel(fields[name], source)
    quoted = ~np.isnan(values)
    rows, found = sessions.session_rows(panel, values, quoted, volume, kind, inputs.calendar, source)
    notes += found
    clock = replace(_bars(panel.index[rows], inputs, source, notes), stamps=_timed_stamps(table, source))
    rows = rows[: len(clock)]
    assets = panel.columns
    quoted = quoted if len(rows) == len(quoted) else quoted[rows]

    member = np.ones(quoted.shape, bool)
    if (universe := inputs.universe) is not None:
        origin = sources["universe"]
        universe = records.universe_as_known(universe, clock, assets, origin, stamped.get("universe"), notes)
        member = records.membership(universe, clock, assets, origin)
        if not (member & quoted).any():
            raise InputError(f"{origin}: no member has a quote in {source}. Check names and dates.")
    if (declared := inputs.delistings) is not None:
        delistings = declared
    if delistings is not None:
        delistings = records.declared_delistings(delistings, clock, assets, sources["delistings"], notes)
        for column, bar in zip(assets.get_indexer(delistings.index), delistings["bar"], strict=True):
            member[bar:, column] = False

    own = len(assets)
    hedges, monthly_factors = _factors(inputs.factors, clock, assets, sources["factors"], notes)
    if len(hedges.columns):
        quoted = np.hstack([quoted, hedges.notna().to_numpy()])
        member = np.hstack([member, np.zeros(hedges.shape, bool)])
        assets = assets.append(hedges.columns)

    if weights is not None:
        first_quotes = pd.Series(first_bars(quoted), assets)
        side = stamped.get("benchmark")
        weights = market_wide.benchmark_rows(weights, clock, first_quotes, sources["benchmark"], side, notes)
    holdable = member | (np.arange(len(assets)) >= own)
    order = entry_order(entry_bars(quoted, holdable, assets, weights), assets)
    # Coverage is judged on the names that a strategy can hold.
    members = assets[order][(quoted & member).any(axis=0)[order]]
    assets = assets[order]
    is_factor = order >= own
    columns = np.where(is_factor, -1, order)
    returns = gather(values, rows, columns, np.empty(quoted.shape))
    returns[:, is_factor] = hedges.to_numpy()[:, order[is_factor] - own]
    quoted = ~np.isnan(returns)
    first_prices = None
    if kind == "prices":
        first_prices = returns[first_bars(quoted) % len(clock), np.arange(len(assets))]
        first_prices[is_factor] = np.nan
        _prices_to_returns(returns, ~is_factor)
    sessions.roll_forward(returns, values, rows, columns, kind)

    panels = {}
    for name, each in (*fields.items(), *signals.items()):
        if name in panels:
            raise InputError(f"{sources['signals']}: '{name}' is also a column of {source}. Rename one.")
        carry = name not in fields
        origin = sources["signals"] if carry else source
        panels[name] = aligned_field(
            name, each, clock, assets, origin, carry, stamped.get(name), notes, members
        )
    notes += forget_unreported_volume(panels, returns, assets, source)
    restated = undo_restatement(panels, restated, source, notes)
    # A strategy may ask for a field as its user spelt it.
    respelt = {name: ours for name, ours in respelt.items() if ours != "volume" and ours in panels}
    panels |= {name: panels[ours] for name, ours in respelt.items()}
    restated |= {name for name, ours in respelt.items() if ours in restated}
    if (groups := inputs.groups) is not None:
        groups = records.asset_groups(groups, assets, sources["groups"], notes, members)
    if (fundamentals := inputs.fundamentals) is not None:
        fundamentals = records.matched_accounts(fundamentals, assets, notes, members)
        fundamentals = fundamentals.with_splits(clock.dates, assets, returns, panels)
    benchmark = inputs.benchmark
    if isinstance(benchmark, pd.Series) and benchmark.name is not None:
        given_sources["benchmark_series"] = str(benchmark.name)
    if weights is None:
        benchmark = _benchmark(benchmark, clock, panels, sources["benchmark"])
    else:
        benchmark = "given_weights"
    if (rate := inputs.risk_free) is None:
        notes.append("No risk-free rate was given: cash earns nothing, and the Sharpe ratio is over zero.")
    return {
        "clock": clock,
        "assets": assets,
        "returns": returns,
        "quoted": quoted,
        "member": member if member.all() else member.take(order, axis=1),
        "is_factor": is_factor,
        "self_financing": is_factor | self_financing,
        "risk_free": series.risk_free_returns(0.0 if rate is None else rate, clock, sources["risk_free"]),
        "benchmark": benchmark,
        "benchmark_rows": weights,
        "series": market_wide.aligned_series(wide, clock, sources["series"], stamped, notes),
        "monthly_factors": monthly_factors,
        "panels": panels,
        "first_prices": first_prices,
        "restated": restated,
        "delistings": delistings,
        "groups": groups,
        "fundamentals": fundamentals,
        "listed": universe if isinstance(universe, pd.DataFrame) else None,
        "sources": given_sources,
        "notes": (*notes, *(() if fundamentals is None else fundamentals.notes)),
    }
