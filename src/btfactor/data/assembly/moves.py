"""The main table's prices or returns as each asset's return on each bar."""

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.data.assembly.bars import Bars
from btfactor.data.assembly.roster import Roster
from btfactor.data.assembly.tables import Kind, Tables
from btfactor.data.futures.bars import held_returns
from btfactor.data.panels import first_bars, gather


@kernel
def _prices_to_returns(values: np.ndarray, is_price: np.ndarray) -> None:
    """In place. The move across a gap is booked when quotes resume."""
    last = np.full(values.shape[1], np.nan)
    for t in range(values.shape[0]):
        for i in range(values.shape[1]):
            price = values[t, i]
            values[t, i] = price / last[i] - 1 if is_price[i] else price
            last[i] = last[i] if np.isnan(price) else price


def moves_of(tables: Tables, bars: Bars, roster: Roster) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """A Market's `returns`, in each asset's own currency, with its `quoted` and its `first_prices`."""
    values = tables.panel.to_numpy()
    rows = bars.rows
    columns = roster.columns
    is_factor = roster.is_factor
    returns = gather(values, rows, columns, np.empty((len(rows), len(columns))))
    venues = [(np.isin(rows, each.rows), np.isin(columns, each.columns)) for each in bars.sessions]
    for is_open, own in venues:
        returns[np.ix_(~is_open, own)] = np.nan
    returns[:, is_factor] = roster.hedges
    quoted = ~np.isnan(returns)
    first_prices = None
    if tables.kind == "prices":
        first_prices = returns[first_bars(quoted) % len(rows), np.arange(len(columns))]
        first_prices[is_factor] = np.nan
        _prices_to_returns(returns, ~is_factor)
    for is_open, own in venues:
        if len(venues) == 1:
            _roll_forward(returns, values, rows, columns, tables.kind)
        elif is_open.any():
            part = returns[np.ix_(is_open, own)]
            _roll_forward(part, values, rows[is_open], columns[own], tables.kind)
            returns[np.ix_(is_open, own)] = part
    if tables.held is not None:
        returns[:, roster.assets.get_indexer(tables.roots)] = held_returns(tables.held, bars.dates)
    return returns, quoted, first_prices


def _roll_forward(
    returns: np.ndarray, values: np.ndarray, rows: np.ndarray, columns: np.ndarray, kind: Kind
) -> None:
    """In place: book the moves of the rows of `values` that are no bars on the bar that follows each.

    `returns` is bars x assets, made from `values[rows][:, columns]` alone; a column of -1 is not in
    `values`. A name with no quote on that bar still gets its return there, so that a last move is not lost.
    """
    if rows[-1] - rows[0] < len(rows):
        return
    skipped = np.setdiff1d(np.arange(rows[0], rows[-1]), rows, assume_unique=True)
    moves = np.where(columns >= 0, values[skipped][:, columns], np.nan)
    bars = np.searchsorted(rows, skipped)
    if kind == "returns":
        for bar, move in zip(bars, moves, strict=True):
            given = np.flatnonzero(~np.isnan(move))
            own = np.nan_to_num(returns[bar, given])
            returns[bar, given] = own + move[given] * (1 + own)
        return
    # A price on the next bar already includes the move.
    unbooked = ~np.isnan(moves) & np.isnan(values[rows[bars]][:, columns])
    for column in np.flatnonzero(unbooked.any(axis=0)):
        prices = values[rows, columns[column]]
        first_quote = np.isnan(prices).argmin() if np.isfinite(prices).any() else len(prices)
        for row in np.flatnonzero(unbooked[:, column] & (bars > first_quote)):
            prices[bars[row]] = moves[row, column]
        returns[:, column] = prices / pd.Series(prices).ffill().shift().to_numpy() - 1
