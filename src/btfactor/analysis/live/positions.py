"""The real account's shares on each bar, and where the broker's do not follow from the fills.

A *count* is a number of shares as they were on the first morning, so no split changes it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from btfactor.analysis.live.quotes import at, price_panel
from btfactor.analysis.live.record import Placed
from btfactor.analysis.live.splits import PLAIN_GAP, Evidence, Split, in_words, simple_ratio

# Brokers print fractions of a share to as few as three places.
SHARE_ROUNDING = 2e-3


@dataclass(frozen=True, eq=False)
class Positions:
    """Bars x assets, unless said otherwise."""

    values: np.ndarray
    """Of a count of 1 at each close, in the account's currency."""
    gains: np.ndarray
    """Its profit on each bar, with any dividend on its ex-date."""
    ratios: np.ndarray
    """The broker's shares in a count of 1."""
    data_ratios: np.ndarray
    """Ours, in which orders are given."""
    carried: np.ndarray
    """The count before each bar. The first row is that of the first morning."""
    held: np.ndarray
    """The count after each bar. It is the broker's wherever the broker reported one."""
    traded: np.ndarray
    """The count bought."""
    moved: np.ndarray
    """The count that came without a trade: a transfer, a dividend in shares, or the rest of a split."""
    corrected: np.ndarray
    """The count by which the broker's report was above what the fills gave."""
    trades: pd.DataFrame
    """By `bar`, `column` and side: `shares`, `count`, `value` and `commission`."""
    splits: list[tuple[int, Split]]
    """With their columns."""


def _trades(placed: Placed) -> pd.DataFrame:
    """The pieces of one day's order are one trade."""
    rows = placed.fills[(placed.fills["kind"] == "trade") & (placed.fills["column"] >= 0)]
    rows = rows[rows["shares"] != 0]
    rows = rows.assign(
        value=rows["shares"] * rows["price"] * at(placed.quotes.units, rows), buys=rows["shares"] > 0
    )
    sums = rows.groupby(["bar", "column", "buys"])[["shares", "value", "commission"]].sum()
    return sums.astype(float).reset_index()


def _stated(placed: Placed, shares: np.ndarray, came: np.ndarray) -> np.ndarray:
    """The broker's shares after each bar; NaN without a report. The first morning counts as one."""
    mornings = placed.mornings
    reported = mornings.loc[mornings["from_broker"] | (mornings["bar"] == 0), "bar"]
    stated = np.full(shares.shape, np.nan)
    stated[reported] = shares[reported] + (0.0 if placed.lag else came[reported])
    if placed.latest is not None:
        stated[-1] = placed.latest
    return stated


def _splits(
    placed: Placed, opening: np.ndarray, came: np.ndarray, stated: np.ndarray
) -> list[tuple[int, Split]]:
    quotes = placed.quotes
    rows = placed.fills[placed.fills["column"] >= 0]
    listed = rows[rows["kind"] == "split"]
    added = quotes.panel(listed, listed["shares"].fillna(0.0))
    gaps = quotes.closes / price_panel(rows[rows["kind"] == "trade"], came.shape).to_numpy()
    misfit = np.abs(stated - opening - came.cumsum(axis=0)) > SHARE_ROUNDING
    signs = misfit | (added != 0) | (np.abs(np.log(quotes.jumps)) > 0.1) | (np.abs(np.log(gaps)) > PLAIN_GAP)
    found = []
    for column in np.flatnonzero(signs.any(axis=0) & quotes.funded):
        own = (panel[:, column].copy() for panel in (came, added, stated, quotes.jumps, gaps))
        found += [(int(column), split) for split in Evidence(opening[column], *own).splits()]
    return found


def _at_new_contracts(trades: pd.DataFrame, placed: Placed, carried: np.ndarray) -> pd.Series:
    """The trades' values, with each old contract's price moved by the spread of its roll, which is no profit.

    From a roll on, the first contracts that are closed are those that were carried into it.
    """
    quotes = placed.quotes
    values = trades["value"].copy()
    for roll in quotes.rolls[quotes.rolls["bar"] >= placed.lag].itertuples():
        old = carried[roll.bar, roll.column]
        is_closing = (trades["column"] == roll.column) & (trades["shares"] * old < 0)
        closing = trades[is_closing & (trades["bar"] >= roll.bar)]
        sizes = closing["shares"].abs()
        closed = (abs(old) - sizes.cumsum() + sizes).clip(0, sizes)
        values[closing.index] -= np.sign(old) * closed * roll.spread * at(quotes.units, closing)
    return values


def positions(placed: Placed) -> Positions:
    quotes = placed.quotes
    fills = placed.fills
    trades = _trades(placed)
    others = fills[~fills["kind"].isin(["trade", "split"]) & (fills["column"] >= 0)]
    traded = quotes.panel(trades, trades["shares"])
    moved = quotes.panel(others, others["shares"].fillna(0.0))
    holdings = placed.holdings
    stated = _stated(placed, quotes.panel(holdings, holdings["shares"]), traded + moved)
    by_value = holdings["amount"] / at(quotes.closes * quotes.units, holdings)
    shares = quotes.panel(holdings, holdings["shares"].fillna(by_value))
    splits = _splits(placed, shares[0], traded + moved, stated)

    ratios = np.ones(shares.shape)
    data_ratios = np.ones(shares.shape)
    for column, split in splits:
        ratios[split.bar :, column] *= split.ratio
        if split.data_bar is not None:
            data_ratios[split.data_bar :, column] *= split.ratio
    traded /= ratios
    moved /= ratios

    held = np.empty(shares.shape)
    corrected = np.zeros(shares.shape)
    count = shares[0]
    reported = 0
    for bar in range(len(held)):
        count = count + traded[bar] + moved[bar]
        if not np.isnan(stated[bar]).all():
            misfit = np.nan_to_num(stated[bar] - count * ratios[bar])
            # A split's fraction of a share is paid in cash.
            slack = np.where(ratios[bar] != ratios[reported], 1.0, SHARE_ROUNDING)
            broken = (np.abs(misfit) >= slack) & ~quotes.delisted[bar]
            corrected[bar] = np.where(broken, misfit / ratios[bar], 0.0)
            moved[bar] += misfit / ratios[bar] - corrected[bar]
            count = count + misfit / ratios[bar]
            reported = bar
        held[bar] = count

    values = quotes.closes * quotes.units * data_ratios
    carried = np.vstack([shares[0], held[:-1]])
    trades["value"] = _at_new_contracts(trades, placed, carried)
    return Positions(
        values=values,
        gains=np.vstack([values[:1], values[:-1]]) * quotes.returns,
        ratios=ratios,
        data_ratios=data_ratios,
        carried=carried,
        held=held,
        traded=traded,
        moved=moved,
        corrected=corrected,
        trades=trades.assign(count=trades["shares"] / at(ratios, trades)),
        splits=splits,
    )


def breaks(placed: Placed, account: Positions) -> pd.DataFrame:
    """A row for each report of the broker's in which an asset's shares do not follow from its last one.

    A break is `open` until later ones cancel it, as when a fill was only booked a day late.
    """
    bars, columns = np.nonzero(account.corrected)
    ratios = account.ratios[bars, columns]
    broker = account.held[bars, columns] * ratios
    difference = account.corrected[bars, columns] * ratios
    expected = broker - difference
    settled = np.abs(account.corrected.cumsum(axis=0) * account.ratios) < SHARE_ROUNDING
    settled_later = np.logical_or.accumulate(settled[::-1])[::-1]
    hints = []
    for ours, theirs in zip(expected, broker, strict=True):
        ratio = simple_ratio(theirs / ours, 0.002) if ours * theirs > 0 else np.nan
        like_a_split = f", or a split of {in_words(ratio)} that no price shows" if ratio > 0 else ""
        hints.append(f"A {'purchase' if theirs > ours else 'sale'} is not among the fills{like_a_split}")
    return pd.DataFrame(
        {
            "date": placed.quotes.dates[bars],
            "asset": placed.quotes.assets[columns],
            "expected": expected,
            "broker": broker,
            "difference": difference,
            "amount": (account.corrected * account.values)[bars, columns],
            "open": ~settled_later[bars, columns],
            "detail": hints,
        }
    )
