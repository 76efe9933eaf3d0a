"""A ledger's last fills as the orders to send, within the holdings, the cash and the caps."""

import math

import numpy as np
import pandas as pd

from btfactor.data.currencies import price_units
from btfactor.data.prices import exchange_rates, has_prices, share_values
from btfactor.errors import InputError
from btfactor.ledger import tables
from btfactor.ledger.checks import require_number
from btfactor.ledger.hedge import FORWARD
from btfactor.ledger.ledger import Ledger
from btfactor.words import and_more
from btfactor.workflow.orders.holdings import Account, Request

COLUMNS = ("date", "asset", "side", "shares", "lots", "price", "amount", "estimated_cost", "weight_after")
# The ledger reinvests dividends, so its shares may be this much more than the broker's.
_LARGEST_DIVIDEND = 0.1
_SHARE_DECIMALS = 6
_CENT = 0.005
# Weights may add up to this much over 1 through rounding, or through costs that are still owed.
_SLACK = 0.01


def _within_holdings(table: pd.DataFrame, ledger: Ledger, held: Account) -> pd.Series:
    """Shares, of which a closing order has exactly those held, and no rounding takes a position past 0."""
    ours = pd.Series(held.shares, ledger.market.assets)[table["asset"]].to_numpy()
    after = table["weight_after"]
    shares = table["shares"]
    closes = (after == 0) & ~(shares * ours > 0)
    passes = (after * ours > 0) & ((shares + ours) * ours < 0)
    # A past order counts the shares of its own day, on which they may have been split.
    is_split = held.is_past & ~np.isclose(shares, -ours, rtol=_LARGEST_DIVIDEND)
    return shares.mask((closes | passes) & ~np.isnan(ours) & ~is_split, -ours)


def _table(ledger: Ledger, held: Account, trades: pd.DataFrame) -> pd.DataFrame:
    market = ledger.market
    bar = ledger.last
    # Data without prices leaves those of the holdings file, moved on to the fill.
    prices = held.prices * (1 + np.nan_to_num(market.returns[bar]) * (bar > ledger.first))
    if has_prices(market):
        prices = np.where(market.funded, share_values(market, slice(bar, bar + 1))[0], np.nan)
        prices = prices / (1 + ledger.estimates.session_returns[bar]) if ledger.fill == "open" else prices
    columns = market.assets.get_indexer(trades["asset"])
    shares = (trades["amount"] / prices[columns]).round(6)
    hedges = tables.hedges(ledger, "position").iloc[-1].reindex(market.assets, fill_value=0.0).to_numpy()
    after = (tables.after_fills(ledger, bar) + hedges) / (tables.trade_equity(ledger)[bar] or ledger.equity)
    table = trades.assign(
        shares=shares, price=(prices / market.point_values(bar))[columns], weight_after=after[columns]
    )
    names = list(COLUMNS)
    if market.is_future.any():
        # A future is ordered in contracts, at its quoted price.
        futures = trades["contract"] != ""
        table["shares"] = shares.mask(futures, trades["shares"])
        table["price"] = table["price"].mask(futures, trades["price"])
        is_left = trades["roll"] & ~trades["asset"].duplicated()
        table["weight_after"] = table["weight_after"].mask(is_left, 0.0)
        names.append("contract")
    if market.is_foreign.any():
        table["currency"] = price_units(market.instruments).to_numpy()[columns]
        names.append("currency")
    table["shares"] = _within_holdings(table, ledger, held)
    lots = ledger.coefficients.inputs.whole(ledger.coefficients.lot_size)[bar, columns]
    return table.assign(lots=(table["shares"] / np.where(lots > 0, lots, np.nan)).round(6))[names]


def _forwards(ledger: Ledger, trades: pd.DataFrame) -> pd.DataFrame:
    """Their shares are units of the currency, and their price is its rate today."""
    market = ledger.market
    rates = {code + FORWARD: rate for code, rate in exchange_rates(market, ledger.last).items()}
    prices = trades["asset"].map(rates)
    after = tables.hedges(ledger, "position").iloc[-1] / tables.trade_equity(ledger)[ledger.last]
    return trades.assign(
        shares=(trades["amount"] / prices).round(2),
        price=prices,
        weight_after=trades["asset"].map(after),
        currency=market.currency,
    )


def _asks_to_borrow(ledger: Ledger, held: Account) -> bool:
    """Whether the last decision's weights, or the limits on them, come to more than the equity."""
    limits = ledger.limits
    weights = held.positions / held.equity
    if len(made := ledger.decisions.targets[~ledger.decisions.holds]):
        weights = np.where(np.isnan(made[-1]), weights, made[-1])
    asked = math.inf if limits.volatility_target else weights[ledger.market.funded].sum()
    lowest, highest = limits.net_range
    return bool(min(max(asked, lowest), highest, limits.gross or math.inf) > 1 + _SLACK)


def _affordable(purchases: pd.DataFrame, budget: float) -> np.ndarray:
    """The share of each purchase that `budget` pays for, in whole lots where there are any."""
    amounts = purchases["amount"].to_numpy()
    share = max(budget, 0.0) / amounts.sum()
    steps = purchases["lots"].fillna(purchases["shares"] * 10**_SHARE_DECIMALS).to_numpy()
    kept = np.floor(steps * share)
    left = budget - np.where(np.isnan(steps), share, kept / steps) @ amounts
    # Those that lost most by rounding down get a lot back, while there is cash.
    for row in np.argsort(kept - steps * share, kind="stable"):
        if (lot := amounts[row] / steps[row]) <= left:
            kept[row] += 1
            left -= lot
    return np.where(np.isnan(steps), share, kept / steps)


def _within_cash(table: pd.DataFrame, ledger: Ledger, held: Account) -> tuple[pd.DataFrame, list[str]]:
    """Orders whose purchases leave no debt after costs, unless one was asked for, and notes on either."""
    is_paid = table["asset"].isin(ledger.market.assets[ledger.market.funded])

    def cash_after(orders: pd.DataFrame) -> float:
        return float(held.cash - orders["amount"][is_paid].sum() - orders["estimated_cost"].sum())

    cash = cash_after(table)
    if table.empty or cash > -_CENT:
        return table, []
    if _asks_to_borrow(ledger, held):
        return table, [f"The orders leave cash at {cash:,.2f}, since the targets or limits ask to borrow."]
    if held.is_past:
        return table, [f"As in the backtest, the orders leave cash at {cash:,.2f}. Today's would buy less."]
    # A short that is being closed is bought in full.
    purchases = table[is_paid & (table["amount"] > 0) & (table["weight_after"] != 0) & (table["shares"] != 0)]
    if purchases.empty:
        return table, [f"The orders leave cash at {cash:,.2f}, and have no purchase that could shrink."]

    # Their costs are set aside in full, since a minimum commission does not shrink with its order.
    kept = _affordable(purchases, purchases["amount"].sum() + cash)
    terms = ledger.coefficients
    cells = ledger.last, ledger.market.assets.get_indexer(purchases["asset"])
    kept[(kept < 1) & (kept * purchases["amount"] < terms.inputs.whole(terms.minimum_trade)[cells])] = 0.0
    shrunk = table.copy()
    counts = ["shares", "lots"]
    shrunk.loc[purchases.index, counts] = purchases[counts].mul(kept, axis=0).round(_SHARE_DECIMALS)
    shrunk.loc[purchases.index, "amount"] = purchases["amount"] * kept
    minimums = terms.inputs.whole(terms.minimum_commission)[cells]
    least = np.minimum(purchases["estimated_cost"], minimums) * (kept > 0)
    shrunk.loc[purchases.index, "estimated_cost"] = np.maximum(purchases["estimated_cost"] * kept, least)
    cut = table["amount"] - shrunk["amount"]
    shrunk["weight_after"] -= cut / tables.trade_equity(ledger)[ledger.last]
    names = and_more(table["asset"][cut > 0].tolist())
    note = (
        f"Purchases shrank by {cut.sum():,.2f} to fit the cash after costs, and leave "
        f"{cash_after(shrunk):,.2f}: {names}."
    )
    return shrunk[shrunk["amount"] != 0].reset_index(drop=True), [note]


def order_table(ledger: Ledger, held: Account) -> tuple[pd.DataFrame, list[str]]:
    """The orders that a finished ledger, which opened with `held`, filled on its last bar, and notes.

    They sell no more than is held, and borrow only if asked to.
    """
    trades = tables.trades(ledger).rename(columns={"cost": "estimated_cost"})
    trades["side"] = np.where(trades["amount"] > 0, "buy", "sell")
    is_listed = trades["asset"].isin(ledger.market.assets)
    table = _table(ledger, held, trades[is_listed].reset_index(drop=True))
    table, notes = _within_cash(table, ledger, held)
    if len(forwards := trades[~is_listed & (trades["amount"] != 0)]):
        table = pd.concat([table, _forwards(ledger, forwards).filter(table.columns)], ignore_index=True)
        notes.append("A basket leaves out the forwards. Each one's shares are units of its currency.")
        if unlisted := [name for name in forwards["asset"] if name not in held.forwards]:
            notes.append(
                f"The holdings do not list {', '.join(unlisted)}, so they count as hedged like the "
                "backtest's. To have that checked, add each as a row, with its units as shares."
            )
    return table, notes


def _in_words(order: pd.Series) -> str:
    shares = f"{abs(order['shares']):,.10g} " if pd.notna(order["shares"]) else ""
    return f"to {order['side']} {shares}{order['asset']} for {abs(order['amount']):,.2f}"


def refuse_beyond_caps(table: pd.DataFrame, equity: float, request: Request) -> None:
    """`max_order` is in currency. `max_turnover` is purchases plus sales, over `equity`."""
    max_order = request.max_order
    max_turnover = request.max_turnover
    for name, cap in (("max_order", max_order), ("max_turnover", max_turnover)):
        if cap is not None:
            require_number(cap, name)
    if table.empty:
        return
    sizes = table["amount"].abs()
    largest = _in_words(table.loc[sizes.idxmax()])
    remedy = "No orders are given. Check the holdings and the data, or raise the cap."
    if max_order is not None and sizes.max() > max_order + _CENT:
        raise InputError(f"The order {largest} is over --max-order, which is {max_order:,.2f}. {remedy}")
    if max_turnover is not None and sizes.sum() > max_turnover * equity + _CENT:
        raise InputError(
            f"The orders trade {sizes.sum() / equity:.3g} of the equity, and --max-turnover is "
            f"{max_turnover:g}. The largest is {largest}. {remedy}"
        )
