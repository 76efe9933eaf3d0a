"""The check that signals do not change when later data is removed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.compute.spill import Spill
from btfactor.data.market import Market
from btfactor.engine.passes import Passes
from btfactor.errors import LeakError

_MOST_ONSETS = 4


def _spread(bars: np.ndarray, count: int) -> list[int]:
    """Up to `count` of `bars`, evenly spaced and including the last."""
    return bars[(np.arange(1, count + 1) * len(bars) - 1) // count].tolist() if len(bars) else []


def _cuts(passes: Passes, first: int, last: int) -> Iterator[int]:
    """The bars at which the usual leaks show: mid-month, inside a gap, and before an entry."""
    market = passes.market
    history = passes.history(last)
    bars = np.arange(first, last)
    bars = bars[market.known[bars] > 0]
    inside = bars if market.frequency == "monthly" else bars[np.isin(market.dates.day[bars], range(9, 20))]
    # Mid-week too, so that a weekly resample shows.
    yield from _spread(
        inside[market.dates.day_of_week[inside] < 4] if market.frequency == "daily" else inside, 2
    )
    yield from (*bars[:1], *bars[-1:])
    yield from _spread(bars[market.known[bars + 1] > market.known[bars]], 1)
    for name in passes.reads.fields:
        missing = history[name].isna().to_numpy()
        known = np.arange(missing.shape[1]) < market.known[bars, None]
        yield from _spread(
            bars[
                (missing[bars] & ~missing[bars + 1] & known & market.member[bars, : known.shape[1]]).any(
                    axis=1
                )
            ],
            1,
        )


def _onset(values: np.ndarray, market: Market, first: int, last: int) -> list[int]:
    """Where a signal first goes missing or moves after standing still: a rare flag leaks only there."""
    start = max(first - 2, 0)
    values = values[start:last]
    missing = pd.isna(values)
    moved = values[1:] != values[:-1]
    onset = ~missing[1:-1] & (missing[2:] | (moved[1:] & ~moved[:-1]))
    onset &= market.universe[start + 2 : last, : values.shape[1]]
    return (start + 2 + np.flatnonzero(onset.any(axis=1))[:1]).tolist()


def _first_difference(whole: np.ndarray, cut: np.ndarray) -> tuple[int, int] | None:
    rows, columns = np.nonzero((whole != cut) & ~(pd.isna(whole) & pd.isna(cut)))
    if len(rows) and whole.dtype != object and cut.dtype != object:
        sizes = np.abs(cut[np.isfinite(cut)])
        rounding = 1e-7 * np.median(sizes) + 1e-14 if len(sizes) else 0
        differs = ~np.isclose(whole[rows, columns], cut[rows, columns], rtol=1e-6, atol=rounding)
        rows = rows[differs]
        columns = columns[differs]
    return (rows[0], columns[0]) if len(rows) else None


def _compare(passes: Passes, name: str, values: np.ndarray, cut: np.ndarray | None, bar: int) -> None:
    market = passes.market
    whole = values[: bar + 1, : market.known[bar]]
    cut = np.full(whole.shape, np.nan) if cut is None else cut
    if (cell := _first_difference(whole, cut)) is not None:
        raise LeakError(
            f"The signal '{name}' of {type(passes.strategy).__name__} looks ahead. For "
            f"{market.assets[cell[1]]} on {market.dates[cell[0]]:%Y-%m-%d} it is {whole[cell]} with "
            f"all the data, but {cut[cell]} with the data known on {market.dates[bar]:%Y-%m-%d}. "
            "Look for shift(-n), bfill, centred windows and whole-sample statistics. Before ranking "
            "or averaging across assets, mask with .where(history.universe): the columns include "
            "names that join later."
        )


def opening_tables(passes: Passes, first: int, last: int) -> dict[int, dict[str, Any]]:
    """The pass for the first cut. It comes first, so that a memo which cannot be undone holds no future."""
    opening = first + np.flatnonzero(passes.market.known[first:last])[:1]
    return {bar: passes.tables(bar) for bar in opening.tolist()}


def check_cuts(
    passes: Passes,
    signals: Spill,
    dates: Mapping[str, pd.Index],
    opening: dict[int, dict[str, Any]],
    first: int,
    last: int,
) -> list[str]:
    """Raise `LeakError` if a signal needs data after its own date. Returns notes on those out of reach.

    `signals` and `dates` are from the pass on the history up to bar `last`.
    """
    market = passes.market
    onsets = {bar for name in dates for bar in _onset(signals.arrays()[name], market, first, last)}
    cuts = sorted({*_cuts(passes, first, last), *sorted(onsets)[-_MOST_ONSETS:]})
    notes = []
    for bar in cuts if dates else ():
        tables = opening.pop(bar) if bar in opening else passes.tables(bar)
        absent = [name for name in dates if name not in tables]
        for name, values, then in passes.aligned(tables, bar, dates):
            if name not in dates:
                continue
            if bar == cuts[0] and then.equals(dates[name]) and (then > market.dates[bar]).sum() > 1:
                notes.append(
                    f"The signal '{name}' was not checked for look-ahead: it uses data from outside "
                    "`history`. Pass that data to the market under `fields`, and read it from `history`."
                )
            # One row does not show whether it is dated at its period's start.
            if not (passes.use_outside_data and len(then) == 1 < len(dates[name])):
                _compare(passes, name, signals.arrays()[name], values, bar)
        for name in absent:
            _compare(passes, name, signals.arrays()[name], None, bar)
    return notes
