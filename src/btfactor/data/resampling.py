"""Daily bars as weekly or monthly ones, each of which knows only what its last session's close knew."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.arrays import MarketArrays
from btfactor.data.assembly.columns import stands_for
from btfactor.data.assembly.fields import VOLUME_FIELDS
from btfactor.data.clock import DAY, Clock, Frequency, days, month_ends, weekdays
from btfactor.data.exits import Exits, find_exits
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.panels import first_bars, positive
from btfactor.errors import InputError

_FRIDAY = 4
_SUMMED = (*VOLUME_FIELDS, "dividend")
# A smaller step between the close and the total return may be a cash dividend.
_SPLIT = np.log(1.2)


class _Periods:
    """The finished weeks or months of a daily clock."""

    def __init__(self, daily: Clock, frequency: Frequency) -> None:
        self.ends = np.flatnonzero(daily.period_ends(frequency))
        """Each one's last daily bar."""
        if len(self.ends) < 2:
            raise InputError(
                f"resample: the data has {len(self.ends)} finished {frequency} bar(s). Give at least two."
            )
        self.starts = np.append(0, self.ends[:-1] + 1)
        self.sessions = days(daily.dates)[self.ends]
        fridays = self.sessions + (_FRIDAY - weekdays(self.sessions)) % 7 * DAY
        stamps = fridays if frequency == "weekly" else month_ends(self.sessions)
        clock = Clock.of(stamps, frequency, daily.exchange)
        self.clock = replace(clock, stamps=daily.stamps, staggered=daily.staggered)

    def of(self, bars: Any) -> np.ndarray:
        """The period of each daily bar; `len(clock)` for those of an unfinished one."""
        return np.searchsorted(self.ends, bars)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return operation.reduceat(values[: self.ends[-1] + 1], self.starts)

    def total(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """The sum or the product of each period's values; NaN if it has none."""
        given = ~np.isnan(values)
        totals = self.reduce(operation, np.where(given, values, operation.identity))
        return np.where(self.reduce(np.logical_or, given), totals, np.nan)

    def first(self, values: np.ndarray) -> np.ndarray:
        """Each period's first value that is not missing."""
        bars = np.where(np.isnan(values), len(values), np.arange(len(values))[:, None])
        return np.take_along_axis(values, np.minimum(self.reduce(np.minimum, bars), self.ends[:, None]), 0)

    def last_bars(self, mask: np.ndarray) -> np.ndarray:
        """Periods x assets: the last daily bar that is true, or else the period's last."""
        bars = self.reduce(np.maximum, np.where(mask, np.arange(len(mask))[:, None], -1))
        return np.where(bars < 0, self.ends[:, None], bars)


def _volumes(
    volume: np.ndarray, daily: MarketArrays, periods: _Periods, last_quotes: np.ndarray
) -> np.ndarray:
    """In the shares of each period's close, or its price would value those from before a split."""
    index = daily.local_index
    close = daily.panels["close"]
    totals = periods.total(np.add, volume)
    at_close = positive(np.take_along_axis(index, last_quotes, 0))
    at_close /= positive(np.take_along_axis(close, last_quotes, 0))
    steady = np.abs(np.diff(np.log(at_close), axis=0, prepend=np.nan)) <= _SPLIT
    suspects = ~steady & ~np.isnan(at_close + totals) & daily.funded
    for period in np.flatnonzero(suspects.any(axis=1)):
        own = suspects[period]
        cells = slice(periods.starts[period], periods.ends[period] + 1), own
        basis = positive(index[cells]) / positive(close[cells]) / at_close[period, own]
        shares = volume[cells] / np.where(np.abs(np.log(basis)) > _SPLIT, basis, 1.0)
        totals[period, own] += np.nansum(shares - volume[cells], axis=0)
    return totals


def _panels(daily: MarketArrays, periods: _Periods) -> dict[str, np.ndarray]:
    given = daily.panels
    index = daily.local_index
    last_quotes = periods.last_bars(daily.quoted)
    # An open from before a split or a dividend is put on the close's basis, or a fill there would earn it.
    basis: Any = 1.0
    has_close = "close" in given and given["close"].dtype != object
    if has_close and given.keys() & {"open", "high", "low"}:
        shares = pd.DataFrame(positive(index) / positive(given["close"])).ffill().to_numpy()
        own_end = periods.ends[periods.of(np.arange(len(index))).clip(max=len(periods.ends) - 1)]
        basis = np.nan_to_num(shares / shares[own_end], nan=1.0)
    panels = {}
    for name, values in given.items():
        kind = None if values.dtype == object else stands_for(name, given)
        if kind == "volume" and has_close:
            panels[name] = _volumes(values, daily, periods, last_quotes)
        elif kind in _SUMMED:
            panels[name] = periods.total(np.add, values)
        elif kind == "split_ratio":
            panels[name] = periods.total(np.multiply, positive(values))
        elif kind == "open":
            panels[name] = periods.first(positive(values) * basis)
        elif kind in ("high", "low"):
            panels[name] = periods.reduce(np.fmax if kind == "high" else np.fmin, positive(values) * basis)
        else:
            level = values[periods.ends]
            panels[name] = np.where(pd.isna(level), np.take_along_axis(values, last_quotes, 0), level)
    return panels


def _returns(
    returns: np.ndarray, contract_values: np.ndarray, daily: MarketArrays, periods: _Periods
) -> np.ndarray:
    """A future's is that of one contract held throughout. `contract_values` are in the returns' currency."""
    growth = 1 + returns
    if (gone := daily.delistings) is not None:
        # The position is closed on that day, whatever is quoted in the rest of its period.
        for column, bar in zip(daily.assets.get_indexer(gone.index), gone["bar"], strict=True):
            if bar < periods.ends[-1]:
                growth[bar + 1 : periods.ends[periods.of(bar)] + 1, column] = np.nan
    compounded = periods.total(np.multiply, growth) - 1
    futures = daily.is_future
    before = np.vstack([np.full(futures.sum(), np.nan), contract_values[:-1]])
    compounded[:, futures] = periods.total(np.add, (growth[:, futures] - 1) * before) / before[periods.starts]
    return compounded


def _rolls(daily: MarketArrays, periods: _Periods) -> pd.DataFrame:
    """Each is paid for at its period's close, at the values of its own day."""
    rolls = daily.rolls[daily.rolls["bar"] <= periods.ends[-1]]
    bars = rolls["bar"].to_numpy()
    ends = periods.ends[periods.of(bars)]
    columns = daily.assets[daily.is_future].get_indexer(rolls["asset"])
    scale = daily.contract_values[bars, columns] / daily.contract_values[ends, columns]
    return rolls.assign(
        bar=periods.of(bars),
        sold=rolls["sold"] * scale,
        bought=rolls["bought"] * scale,
        at_close=rolls["at_close"] & (bars == ends),
    )


def _defer_written_off(returns: np.ndarray, exits: Exits) -> None:
    """In place: a name that was written off may move between closes. Its settlement must have that move."""
    for bar, column in zip(exits.bars[exits.provisional], exits.assets[exits.provisional], strict=True):
        settled = exits.bars[(exits.assets == column) & (exits.bars > bar)].min(initial=len(returns))
        if not np.isnan(returns[bar + 1 : settled, column]).all():
            growth = np.nanprod(1 + returns[bar + 1 : settled + 1, column])
            returns[settled : settled + 1, column] = growth - 1
            returns[bar + 1 : settled, column] = np.nan


def _benchmark_rows(rows: pd.DataFrame, daily: MarketArrays, periods: _Periods) -> pd.DataFrame:
    """The last row that each period knew, drifted to its close."""
    bars = periods.of(rows.index.get_level_values("bar"))
    latest = (bars < len(periods.ends)) & ~pd.Index(bars).duplicated(keep="last")
    bars = bars[latest]
    columns = daily.assets.get_indexer(rows.columns)
    weights = rows.to_numpy()[latest]
    for row, dated in enumerate(rows.index.get_level_values("dated")[latest]):
        weights[row] *= np.nanprod(1 + daily.returns[dated + 1 : periods.ends[bars[row]] + 1, columns], 0)
    index = pd.MultiIndex.from_arrays([bars, bars], names=rows.index.names)
    return pd.DataFrame(weights, index, rows.columns)


def _accounts(accounts: Fundamentals, periods: _Periods) -> Fundamentals:
    """A month's bar is dated on its last day, but has not seen what came out after its last session."""
    published = accounts.table["available_at"]
    stamps = periods.clock.dates
    bars = stamps.searchsorted(published).clip(max=len(stamps) - 1)
    late = (published > periods.sessions[bars]) & (published <= stamps[bars])
    waited = published.mask(late, stamps[bars] + pd.Timedelta(days=1))
    return accounts.with_table(accounts.table.assign(available_at=waited))


def resampled(daily: MarketArrays, frequency: Frequency) -> dict[str, Any]:
    """The attributes of a daily Market that change with its bars."""
    clock = daily.clock
    if frequency not in ("weekly", "monthly") or clock.frequency != "daily":
        raise InputError(
            f"resample is {frequency!r}, and the data is {clock.frequency}. Only daily bars can be "
            "resampled, to weekly or monthly ones."
        )
    periods = _Periods(clock, frequency)
    ends = periods.ends
    # Fills are at the last close, so a name that stopped trading before it has no price to fill at.
    last_sessions = periods.last_bars(~daily.shut) if daily.shut.any() else ends[:, None]
    closes = last_sessions, np.arange(len(daily.assets))
    quoted = daily.quoted[closes] & (daily.tradable[closes] | ~periods.reduce(np.logical_or, daily.tradable))
    notes = [f"The daily data is run as {frequency} bars."]
    if ends[-1] < len(clock) - 1:
        notes.append(
            f"The last {frequency} bar, up to {clock.dates[-1]:%Y-%m-%d}, was unfinished and is left out."
        )
    if (gone := daily.delistings) is not None:
        gone = gone[gone["bar"] <= ends[-1]]
        gone = gone.assign(bar=periods.of(gone["bar"]))
    bars: dict[str, Any] = {
        "clock": periods.clock,
        "returns": _returns(daily.returns, daily.contract_values, daily, periods),
        "rolls": _rolls(daily, periods),
        "due_rolls": daily.due_rolls.iloc[:0],
        "quoted": quoted,
        "member": daily.member[ends],
        "risk_free": periods.reduce(np.multiply, 1 + daily.risk_free) - 1,
        "panels": _panels(daily, periods),
        "series": daily.series.reindex(clock.dates[ends]).set_axis(periods.clock.dates),
        "delistings": gone,
        "notes": (*daily.notes, *notes),
    }
    moves = [bars["returns"]]
    if daily.is_foreign.any():
        local_values = daily.contract_values / daily.panels["fx"][:, daily.is_future]
        bars["panels"]["local_return"] = _returns(daily.panels["local_return"], local_values, daily, periods)
        moves.append(bars["panels"]["local_return"])
    if (prices := daily.first_prices) is not None:
        first = first_bars(quoted)
        for returns in moves:
            returns[(np.arange(len(ends))[:, None] <= first) & ~daily.is_factor] = np.nan
        bars["first_prices"] = prices * daily.local_index[closes][first % len(ends), np.arange(len(prices))]
    exits = find_exits(periods.clock, quoted, gone, daily.assets)
    for returns in moves:
        _defer_written_off(returns, exits)
    if isinstance(daily.benchmark, np.ndarray):
        bars["benchmark"] = periods.reduce(np.multiply, 1 + daily.benchmark) - 1
    if daily.benchmark_rows is not None:
        bars["benchmark_rows"] = _benchmark_rows(daily.benchmark_rows, daily, periods)
    if daily.fundamentals is not None:
        bars["fundamentals"] = _accounts(daily.fundamentals, periods)
    return bars
