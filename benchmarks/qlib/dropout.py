"""Top-k dropout as a plain loop, which goes from Qlib's rules to btfactor's one difference at a time.

It shares no code with either. With no difference it must give pyqlib's returns. With all of them it gives
ours, but that a blocked sale shrinks its purchases, where ours makes the last of them wait for the slot.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

import btfactor as bf

DIFFERENCES = {
    "one_sided": "a price limit blocks one side only, and a locked price counts as one",
    "skips_halts": "a name that is suspended at the decision is neither chosen nor dropped",
    "sells_leavers": "names that leave the index are all replaced at once, and none is bought",
    "orders_wait": "a blocked order waits, and keeps its place",
    "sized_early": "purchases are sized at the decision's close",
}
HOLD = 50
SWAP = 5
SPEND = 0.95
CAPITAL = 1e8
LIMIT = 0.095
LOCKED_MOVE = 0.045
LOT = 100


class Loop:
    def __init__(self, market: bf.Market, differences: Collection[str]) -> None:
        self.market = market
        self.has = {name: name in differences for name in DIFFERENCES}
        self.returns = np.nan_to_num(market.returns)
        self.cash = CAPITAL
        self.positions = np.zeros(len(market.assets))
        self.waiting = np.full(len(market.assets), np.nan)
        """The target weight of each order that is still to fill."""

    @property
    def equity(self) -> float:
        return self.cash + self.positions.sum()

    def choose(self, bar: int, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The names to sell, as a mask, and those to buy."""
        halted = ~self.market.tradable[bar] & self.has["skips_halts"]
        scores = np.where(halted & ~self.market.universe[bar], np.nan, scores)
        held = (self.positions > 0) | (self.waiting > 0)
        stuck = (self.waiting == 0) | (halted & (self.positions > 0))
        leaving = held & ~stuck & ~self.market.universe[bar] & self.has["sells_leavers"]
        best_first = np.lexsort(
            (self.market.assets.to_numpy(str), leaving, -np.nan_to_num(scores, nan=-np.inf))
        )
        others = best_first[(~held & ~halted & ~np.isnan(scores))[best_first]]
        pool = best_first[
            (held & ~stuck)[best_first] | np.isin(best_first, others[: SWAP + HOLD - held.sum()])
        ]
        sold = leaving.copy()
        sold[pool[-SWAP:]] = True
        sold &= held
        return sold, others[: HOLD - held.sum() + sold.sum()]

    def blocked(self, bar: int) -> tuple[np.ndarray, np.ndarray]:
        """The names that cannot be bought, and those that cannot be sold."""
        move = self.returns[bar]
        halted = ~self.market.tradable[bar]
        limited = np.abs(move) >= LIMIT
        if not self.has["one_sided"]:
            return halted | limited, halted | limited
        panels = self.market.panels
        limited |= (panels["high"][bar] == panels["low"][bar]) & (np.abs(move) >= LOCKED_MOVE)
        return halted | limited & (move > 0), halted | limited & (move < 0)

    def step(self, bar: int, scores: np.ndarray) -> float:
        """Decide at the close of `bar`, trade at the next, and return that day's return."""
        before = self.equity
        sold, bought = self.choose(bar, scores)
        self.waiting[sold] = 0
        claimed = np.nansum(self.waiting)
        freed = np.where(sold, self.positions, 0) / before
        planned = SPEND * (self.cash / before - claimed + freed.sum())

        self.positions *= 1 + self.returns[bar + 1]
        equity = self.equity
        no_purchase, no_sale = self.blocked(bar + 1)
        selling = (self.waiting == 0) & (~no_sale | (self.positions == 0))
        proceeds = self.positions[selling]
        self.cash += proceeds.sum() - np.maximum(0.0015 * proceeds[proceeds > 0], 5).sum()
        self.positions[selling] = 0
        self.waiting[selling] = np.nan

        budget = SPEND * (self.cash / equity - claimed)
        if self.has["sized_early"]:
            budget = planned - self.positions[sold].sum() / equity
        if len(bought):
            self.waiting[bought] = budget / len(bought) if budget > 0 else np.nan
        if self.has["sells_leavers"]:
            self.waiting[bought[~self.market.member[bar + 1, bought]]] = np.nan
        for name in np.flatnonzero((self.waiting > 0) & ~no_purchase):
            price = float(self.market.panels["close"][bar + 1, name])
            amount = (self.waiting[name] * equity / price + 0.1) // LOT * LOT * price
            self.positions[name] = amount
            self.cash -= amount + max(0.0005 * amount, 5) * (amount > 0)
            self.waiting[name] = np.nan
        if not self.has["orders_wait"]:
            self.waiting[:] = np.nan
        return self.equity / before - 1


def daily_returns(market: bf.Market, scores: pd.DataFrame, differences: Collection[str]) -> pd.Series:
    """After costs, from the day after the first of `scores`, which are dates x assets, to their last."""
    loop = Loop(market, differences)
    rows = scores.reindex(columns=market.assets).to_numpy()
    bars = market.dates.get_indexer(scores.index)
    return pd.Series(
        [loop.step(bar, row) for bar, row in zip(bars[:-1], rows, strict=False)], scores.index[1:]
    )
