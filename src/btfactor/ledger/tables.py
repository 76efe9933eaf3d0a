"""A ledger's record as DataFrames."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from btfactor.ledger import codes
from btfactor.ledger.ledger import Ledger


def _span(ledger: Ledger) -> slice:
    return slice(ledger.first, ledger.last + 1)


def _panel(ledger: Ledger, values: np.ndarray, bars: slice | np.ndarray) -> pd.DataFrame:
    """Dates x the assets that were known by the end or asked for, by name."""
    market = ledger.market
    shown = np.arange(len(market.assets)) < market.known[ledger.last]
    shown[~shown] = ledger.targets[:, ~shown].any(axis=0)
    order = market.assets.argsort()
    order = order[shown[order]]
    return pd.DataFrame(values.take(order, axis=1), market.dates[bars], market.assets[order], copy=False)


def totals(ledger: Ledger) -> pd.DataFrame:
    """`codes.TOTALS` by date, from the opening bar."""
    span = _span(ledger)
    return pd.DataFrame(ledger.book.totals[span], ledger.market.dates[span], list(codes.TOTALS))


def _trade_equity(ledger: Ledger) -> np.ndarray:
    """Per bar: the equity on which trades and limits were measured."""
    return ledger.book.totals[:, codes.EQUITY] + ledger.book.totals[:, codes.TRADING]


def _over(amounts: np.ndarray, equity: np.ndarray) -> np.ndarray:
    return amounts / np.where(equity > 0, equity, np.inf)[:, None]


def weights(ledger: Ledger) -> pd.DataFrame:
    """Positions over equity at each close of a detailed ledger."""
    span = _span(ledger)
    return _panel(ledger, _over(ledger.book.detail[0, span], ledger.book.totals[span, codes.EQUITY]), span)


def requested(ledger: Ledger) -> pd.DataFrame:
    """Target weights by decision date, without the decisions to hold."""
    made = ~ledger.hold & (ledger.decisions <= ledger.last)
    return _panel(ledger, ledger.targets[made], ledger.decisions[made])


def achieved(ledger: Ledger) -> pd.DataFrame:
    """What each filled decision left in a detailed ledger, over the trade's equity, by decision date."""
    decisions = ledger.decisions[~ledger.hold & (ledger.decisions + ledger.delay <= ledger.last)]
    fills = decisions + ledger.delay
    return _panel(ledger, _over(ledger.book.detail[0, fills], _trade_equity(ledger)[fills]), decisions)


def profit(ledger: Ledger) -> pd.DataFrame:
    """Currency earned by each asset on each bar of a detailed ledger, before costs."""
    market, span, exits = ledger.market, _span(ledger), ledger.market.exits
    earned = np.nan_to_num(market.returns[span])
    earned[0] = 0
    earned[1:] *= ledger.book.detail[0, ledger.first : ledger.last]
    held = ledger.book.exit_values != 0
    gains = ledger.book.exit_values * ledger.quotes.exit_returns
    earned[exits.bars[held] - ledger.first, exits.assets[held]] += gains[held]
    return _panel(ledger, earned, span)


def trades(ledger: Ledger) -> pd.DataFrame:
    """One row per fill of a detailed ledger: signed `amount` and `cost` in currency, and `weight` traded."""
    _, amounts, costs = ledger.book.detail
    order = ledger.market.assets.argsort()
    bars, columns = np.nonzero((amounts != 0)[:, order])
    columns = order[columns]
    return pd.DataFrame(
        {
            "date": ledger.market.dates[bars],
            "asset": ledger.market.assets[columns],
            "amount": amounts[bars, columns],
            "weight": amounts[bars, columns] / _trade_equity(ledger)[bars],
            "cost": costs[bars, columns],
        }
    )


def _event_groups(ledger: Ledger, first: int, last: int, first_exit: int, last_exit: int) -> Iterator[tuple]:
    """Bars, kind, assets, values and detail, for one kind of event at a time."""
    book, exits, names = ledger.book, ledger.market.exits, ledger.market.assets.to_numpy(object)
    held = (book.exit_values != 0) & (exits.bars >= first_exit) & (exits.bars <= last_exit)
    for rows in np.flatnonzero(held)[:, None]:
        kind = "delisting" if exits.declared[rows[0]] else "stale_exit"
        cause = "Delisted" if exits.declared[rows[0]] else "No quote for three months"
        detail = f"{cause}; closed at a return of {ledger.quotes.exit_returns[rows[0]]:.1%}"
        yield exits.bars[rows], kind, names[exits.assets[rows]], book.exit_values[rows], detail
    bars, columns = np.nonzero(book.asset_codes[first : last + 1])
    for bit, (kind, detail) in codes.ASSET_EVENTS.items():
        rows = np.flatnonzero(book.asset_codes[first + bars, columns] & bit)
        yield first + bars[rows], kind, names[columns[rows]], np.nan, detail
    for bit, (kind, detail) in codes.BOOK_EVENTS.items():
        yield first + np.flatnonzero(book.book_codes[first : last + 1] & bit), kind, "", np.nan, detail


def events(ledger: Ledger, after: int | None = None, until: int | None = None) -> pd.DataFrame:
    """`date, kind, asset, value, detail` of the whole run, or between the decisions on two bars.

    `value` is the position that a delisting or stale exit closed, before its exit return.
    """
    first = ledger.first if after is None else after
    last = ledger.last if until is None else until
    # Exits come before a bar's decision, and fills after it.
    groups = list(_event_groups(ledger, first, last - (until is not None), first + 1, last))
    bars, kinds, assets, values, details = (
        np.concatenate([np.broadcast_to(group[part], len(group[0])) for group in groups]) for part in range(5)
    )
    dates = ledger.market.dates[bars]
    table = pd.DataFrame({"date": dates, "kind": kinds, "asset": assets, "value": values, "detail": details})
    return table.astype({"asset": str}).sort_values("date", kind="stable", ignore_index=True)
