"""Whole-history signals, and the check that they do not change when later data is removed."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from btfactor.data.clock import typical_gap_days
from btfactor.data.market import Market
from btfactor.data.panels import on_clock, tidy_panel
from btfactor.engine.blame import blamed
from btfactor.engine.feed import Fields
from btfactor.engine.strategy import Strategy
from btfactor.errors import InputError, LeakError

_MOST_ONSETS = 4


class History:
    """Every field as a dates x assets DataFrame: `history["return"]`.

    The columns include names before they join, so mask with `history.universe` before comparing across them.
    """

    def __init__(self, market: Market, bar: int) -> None:
        self._fields, self._bars = Fields(market), np.arange(bar + 1)
        self.dates, self.assets = market.dates[: bar + 1], market.assets.take(np.arange(market.known[bar]))
        self.fields, self.frequency = market.fields, market.frequency
        groups = market.groups
        self.groups = pd.DataFrame(index=self.assets) if groups is None else groups.loc[self.assets]
        self.risk_free = pd.Series(market.risk_free[self._bars], self.dates)
        self.fields_read: dict[str, None] = {}

    def __getitem__(self, field: str) -> pd.DataFrame:
        values = self._fields.rows(field, self._bars, len(self.assets))
        self.fields_read[field] = None
        return pd.DataFrame(values, self.dates, self.assets, copy=False)

    def __contains__(self, field: str) -> bool:
        return field in self.fields

    @property
    def universe(self) -> pd.DataFrame:
        return self["universe"]


def _compute(
    strategy: Strategy, market: Market, history: History, whole: Mapping[str, pd.Index]
) -> tuple[dict[str, np.ndarray], dict[str, pd.Index]]:
    """Each signal as bars x assets, and its table's dates. A cut is aligned like the `whole` run."""
    bar, owner = len(history.dates) - 1, f"{type(strategy).__name__}.signals"
    with blamed(owner, market.dates[bar]):
        tables = strategy.fresh().signals(history)
    if not isinstance(tables, dict):
        raise InputError(f"{owner} returned a {type(tables).__name__}. Return {{name: DataFrame}}.")
    signals, dates = {}, {}
    for name, table in tables.items():
        Fields(market).require_new(name, owner)
        source = f"{owner}['{name}']"
        panel = tidy_panel(table, source)
        # A Series by date is one value for the whole market.
        assets = panel.columns.repeat(len(history.assets)) if isinstance(table, pd.Series) else history.assets
        if len(assets) and panel.size and not assets.isin(panel.columns).any():
            raise InputError(
                f"{source}: none of its columns is an asset. Keep the columns of history['return']."
            )
        dates[name], gap = panel.index, typical_gap_days(whole.get(name, panel.index))
        signals[name] = on_clock(panel, market.clock.until(bar), assets, source, carry=True, gap=gap)
    return signals, dates


def _spread(bars: np.ndarray, count: int) -> list[int]:
    """Up to `count` of `bars`, evenly spaced and including the last."""
    return bars[(np.arange(1, count + 1) * len(bars) - 1) // count].tolist() if len(bars) else []


def _cuts(market: Market, history: History, first: int, last: int) -> Iterator[int]:
    """The bars at which the usual leaks show: mid-month, inside a gap, and before an entry."""
    bars = np.arange(first, last)
    bars = bars[market.known[bars] > 0]
    inside = bars if market.frequency == "monthly" else bars[np.isin(market.dates.day[bars], range(9, 20))]
    # Mid-week too, so that a weekly resample shows.
    yield from _spread(
        inside[market.dates.day_of_week[inside] < 4] if market.frequency == "daily" else inside, 2
    )
    yield from (*bars[:1], *bars[-1:])
    yield from _spread(bars[market.known[bars + 1] > market.known[bars]], 1)
    for name in list(history.fields_read):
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


def _onsets(signals: Mapping[str, np.ndarray], market: Market, first: int, last: int) -> list[int]:
    """Where each signal first goes missing or moves after standing still: a rare flag leaks only there."""
    bars, start = set[int](), max(first - 2, 0)
    for values in signals.values():
        values = values[start:last]
        missing, moved = pd.isna(values), values[1:] != values[:-1]
        onset = ~missing[1:-1] & (missing[2:] | (moved[1:] & ~moved[:-1]))
        onset &= market.universe[start + 2 : last, : values.shape[1]]
        bars.update((start + 2 + np.flatnonzero(onset.any(axis=1))[:1]).tolist())
    return sorted(bars)[-_MOST_ONSETS:]


def _first_difference(whole: np.ndarray, cut: np.ndarray) -> tuple[int, int] | None:
    rows, columns = np.nonzero((whole != cut) & ~(pd.isna(whole) & pd.isna(cut)))
    if len(rows) and whole.dtype != object and cut.dtype != object:
        sizes = np.abs(cut[np.isfinite(cut)])
        rounding = 1e-7 * np.median(sizes) + 1e-14 if len(sizes) else 0
        differs = ~np.isclose(whole[rows, columns], cut[rows, columns], rtol=1e-6, atol=rounding)
        rows, columns = rows[differs], columns[differs]
    return (rows[0], columns[0]) if len(rows) else None


def checked_signals(
    strategy: Strategy, market: Market, first: int, last: int, notes: list[str] | None = None
) -> dict[str, np.ndarray]:
    """The strategy's signals up to bar `last`. Raises `LeakError` if one needs data after its own date.

    `notes` is told of those that cannot be checked.
    """
    if type(strategy).signals is Strategy.signals:
        return {}
    history = History(market, last)
    signals, dates = _compute(strategy, market, history, {})
    cuts = sorted({*_cuts(market, history, first, last), *_onsets(signals, market, first, last)})
    for bar in cuts if signals else ():
        then, dates_then = _compute(strategy, market, History(market, bar), dates)
        if notes is not None and bar == cuts[0]:
            notes += [
                f"The signal '{name}' was not checked for look-ahead: it uses data from outside `history`. "
                "Pass that data to the market under `fields`, and read it from `history`."
                for name, index in dates.items()
                if index.equals(dates_then.get(name)) and (index > market.dates[bar]).sum() > 1
            ]
        for name, values in signals.items():
            whole = values[: bar + 1, : market.known[bar]]
            cut = then.get(name, np.full(whole.shape, np.nan))
            if (cell := _first_difference(whole, cut)) is not None:
                raise LeakError(
                    f"The signal '{name}' of {type(strategy).__name__} looks ahead. For "
                    f"{market.assets[cell[1]]} on {market.dates[cell[0]]:%Y-%m-%d} it is {whole[cell]} with "
                    f"all the data, but {cut[cell]} with the data known on {market.dates[bar]:%Y-%m-%d}. "
                    "Look for shift(-n), bfill, centred windows and whole-sample statistics. Before ranking "
                    "or averaging across assets, mask with .where(history.universe): the columns include "
                    "names that join later."
                )
    return signals
