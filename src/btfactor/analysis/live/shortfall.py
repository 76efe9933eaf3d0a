"""Implementation shortfall (Perold, 1988): the paper account's profit less the real one's, in five parts.

The paper account fills each order in full, at no cost, at the last close before it was sent. Whenever the
strategy decides on the broker's holdings, the paper account starts again from those: an order that was missed
is then given anew, and would otherwise be held twice.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.analysis.live.cash import listed
from btfactor.analysis.live.positions import Positions
from btfactor.analysis.live.quotes import at
from btfactor.analysis.live.record import Placed

PARTS = ("delay", "slippage", "commissions", "missed", "unordered")


class Shortfall(NamedTuple):
    """In the account's currency. A part is positive where the real account did worse."""

    days: pd.DataFrame
    """By date: the `paper` and `real` profits, and each of `PARTS`."""
    orders: pd.DataFrame
    """`date` due, `asset`, shares `ordered` and `filled`, `amount`, `estimated_cost`, and three parts."""
    trades: pd.DataFrame
    """A row for each day, asset and side: `shares`, their `price` and `value`, the backtest's
    `reference_price`, `slippage` on the ordered part, `commission`, and the `unordered_shares` with their
    `unordered` loss."""


def _restarts(placed: Placed) -> np.ndarray:
    """Bars x assets: where a morning's orders made up for whatever the broker had not done before."""
    mornings = placed.mornings[placed.mornings["from_broker"]]
    restarts = np.zeros(placed.quotes.closes.shape, bool)
    restarts[mornings.loc[mornings["rebalance"], "bar"]] = True
    orders = placed.orders[placed.orders["bar"].isin(mornings["bar"])]
    restarts[orders["bar"], orders["column"]] = True
    return restarts


def _next_restart(restarts: np.ndarray) -> np.ndarray:
    """One more row than `restarts`: the first at or after each bar, or else the number of bars."""
    bars = np.where(restarts, np.arange(len(restarts))[:, None], len(restarts))
    bars = np.vstack([bars, np.full(restarts.shape[1], len(restarts))])
    return np.minimum.accumulate(bars[::-1])[::-1]


def _matches(orders: pd.DataFrame, trades: pd.DataFrame, lag: int) -> pd.DataFrame:
    """The `count` of each `trade` that fills an `order`: the latest open one on its side first."""
    left = orders["count"].abs().tolist()
    books = defaultdict(list)
    for order in orders.sort_values("bar", ascending=False).itertuples():
        books[order.column, order.count > 0].append((order.Index, order.bar + lag, order.end + lag))
    found = []
    for trade in trades.itertuples():
        rest = abs(trade.count)
        for number, opens, expires in books[trade.column, trade.buys]:
            if opens > trade.bar:
                continue
            if expires <= trade.bar or rest <= 0:
                break
            count = min(rest, left[number])
            left[number] -= count
            rest -= count
            found.append((number, trade.Index, count if trade.buys else -count))
    table = pd.DataFrame(found, columns=["order", "trade", "count"])
    return table.astype({"order": int, "trade": int, "count": float})


def _earned(lots: pd.DataFrame, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By lot and by bar: the profit of holding `count` of `column` from close `bar` to close `end`."""
    lots = lots.assign(end=lots["end"].clip(upper=len(gains) - 1))
    running = gains.cumsum(axis=0)
    changes = np.zeros((len(gains) + 1, gains.shape[1]))
    counts = lots["count"].to_numpy(float)
    for edge, sign in (("bar", 1), ("end", -1)):
        np.add.at(changes, (lots[edge].to_numpy(int) + 1, lots["column"].to_numpy(int)), sign * counts)
    by_lot = counts * (at(running, lots, "end") - at(running, lots))
    return by_lot, (changes.cumsum(axis=0)[:-1] * gains).sum(axis=1)


def _paper_profit(
    placed: Placed, account: Positions, orders: pd.DataFrame, restarts: np.ndarray
) -> np.ndarray:
    ordered = placed.quotes.panel(orders, orders["count"])
    real = account.held if placed.lag else account.held - account.traded
    profit = np.empty(len(real))
    count = account.carried[0]
    for bar in range(len(real)):
        profit[bar] = count @ account.gains[bar]
        count = np.where(restarts[bar], real[bar], count + account.moved[bar]) + ordered[bar]
    return profit


def shortfall(placed: Placed, account: Positions) -> Shortfall:
    quotes = placed.quotes
    gains = account.gains
    restarts = _restarts(placed)
    ends = _next_restart(restarts)
    by_bar = quotes.by_bar

    orders = placed.orders.assign(end=at(ends[1:], placed.orders))
    counts = orders["shares"] / at(account.data_ratios, orders)
    orders["count"] = counts.fillna(orders["amount"] / at(account.values, orders))
    trades = account.trades.copy()
    close = at(account.values, trades)
    reference = close / (1 + at(quotes.sessions, trades))
    paid = (trades["value"] / trades["count"]).to_numpy()
    matches = _matches(orders, trades, placed.lag)

    def by_order(amounts: pd.Series | np.ndarray) -> np.ndarray:
        return np.bincount(matches["order"], amounts, len(orders))

    filled = np.bincount(matches["trade"], matches["count"], len(trades))
    waited = orders.loc[matches["order"], ["bar", "column"]].reset_index(drop=True)
    waited = waited.assign(end=trades["bar"].to_numpy()[matches["trade"]], count=matches["count"])
    delay_by_match, delay = _earned(waited, gains)
    delay_by_match -= matches["count"] * (close - reference)[matches["trade"]]
    missed_by_order, missed = _earned(
        orders.assign(count=orders["count"] - by_order(matches["count"])), gains
    )

    extra = trades.assign(count=trades["count"] - filled, end=at(ends[1 - placed.lag :], trades))
    extra_by_trade, extra_by_bar = _earned(extra, gains)
    extra_at_once = extra["count"] * (close - paid)
    bars, columns = np.nonzero(account.corrected)
    unexplained = {"bar": bars, "column": columns, "end": ends[bars, columns]}
    _, from_breaks = _earned(pd.DataFrame(unexplained).assign(count=account.corrected[bars, columns]), gains)

    commissions = by_bar(trades, trades["commission"]) - listed(placed, "fee")
    interest = listed(placed, "interest")
    real = (account.carried * gains).sum(axis=1) + by_bar(trades, trades["count"] * (close - paid))
    days = {
        "paper": _paper_profit(placed, account, orders, restarts) + interest,
        "real": real - commissions + interest,
        "delay": delay - by_bar(trades, filled * (close - reference)),
        "slippage": by_bar(trades, filled * (paid - reference)),
        "commissions": commissions,
        "missed": missed,
        "unordered": -extra_by_bar - by_bar(trades, extra_at_once) - from_breaks,
    }

    due = orders.assign(bar=orders["bar"] + placed.lag)
    by_order_table = {
        "date": quotes.dates[due["bar"]],
        "asset": orders["asset"],
        "ordered": orders["count"] * at(account.ratios, due),
        "filled": by_order(matches["count"]) * at(account.ratios, due),
        "amount": orders["count"] * at(account.values, orders),
        "delay": by_order(delay_by_match),
        "slippage": by_order(matches["count"] * (paid - reference)[matches["trade"]]),
        "missed": missed_by_order,
        "estimated_cost": orders["estimated_cost"],
    }
    per_share = at(account.ratios * quotes.units, trades)
    by_trade_table = {
        "date": quotes.dates[trades["bar"]],
        "asset": quotes.assets[trades["column"]],
        "shares": trades["shares"],
        "price": paid / per_share,
        "reference_price": np.where(quotes.priced[trades["column"]], reference / per_share, np.nan),
        "value": trades["value"],
        "slippage": filled * (paid - reference),
        "commission": trades["commission"],
        "unordered_shares": extra["count"] * at(account.ratios, trades),
        "unordered": -extra_by_trade - extra_at_once,
        "impact_rate": at(quotes.impact_rates, trades),
    }
    return Shortfall(
        pd.DataFrame(days, quotes.dates), pd.DataFrame(by_order_table), pd.DataFrame(by_trade_table)
    )


def in_total(days: pd.DataFrame, before: pd.Series) -> pd.DataFrame:
    """By paper, part and real: the `amount`, and the compound `return` on each day's equity `before`.

    The parts are now what they added to the paper account's, so each column sums to the real account's.
    A day's part is earned on the real account's growth up to then, and grows with the paper one's after.
    """
    rates = days.div(before, axis=0)
    paper = (1 + rates["paper"]).cumprod()
    real = (1 + rates["real"]).cumprod()
    growth = real.shift(fill_value=1.0) * paper.iloc[-1] / paper
    returns = [paper.iloc[-1] - 1, *-rates[list(PARTS)].mul(growth, axis=0).sum(), real.iloc[-1] - 1]
    amounts = [days["paper"].sum(), *-days[list(PARTS)].sum(), days["real"].sum()]
    return pd.DataFrame(
        {"amount": amounts, "return": returns}, pd.Index(["paper", *PARTS, "real"], name="part")
    )
