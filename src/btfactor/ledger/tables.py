"""A ledger's record as DataFrames."""

from collections.abc import Iterator
from functools import reduce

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


def _extra_costs(ledger: Ledger, prefix: str = "") -> list[str]:
    costs = ledger.costs
    rates = {
        "spread": costs.half_spread_bps or costs.quoted_spreads,
        "tax": costs.sales_tax_bps,
        "impact": costs.impact,
    }
    return [prefix + name for name, rate in rates.items() if rate]


def totals(ledger: Ledger) -> pd.DataFrame:
    """`codes.TOTALS` by date, from the opening bar. Spread, tax and impact appear only if they are set."""
    span, columns = (
        _span(ledger),
        [*range(codes.SPREAD), *map(codes.TOTALS.index, _extra_costs(ledger, "cost_"))],
    )
    names = [codes.TOTALS[column] for column in columns]
    return pd.DataFrame(ledger.book.totals[span, columns], ledger.market.dates[span], names)


def _trade_equity(ledger: Ledger) -> np.ndarray:
    """Per bar with a fill: the equity on which trades and limits were measured."""
    return ledger.book.totals[:, codes.TRADE_EQUITY]


def after_fills(ledger: Ledger, bars: int | slice | np.ndarray) -> np.ndarray:
    """The positions of a detailed ledger just after the fills of `bars`."""
    closing, frictions = ledger.book.detail[codes.POSITION, bars], ledger.terms.frictions
    if frictions is None or ledger.fill == "close":
        return closing
    return closing / (1 + frictions.session_returns[bars])


def _over(amounts: np.ndarray, equity: np.ndarray) -> np.ndarray:
    return amounts / np.where(equity > 0, equity, np.inf)[:, None]


def weights(ledger: Ledger) -> pd.DataFrame:
    """Positions over equity at each close of a detailed ledger."""
    span, book = _span(ledger), ledger.book
    return _panel(ledger, _over(book.detail[codes.POSITION, span], book.totals[span, codes.EQUITY]), span)


def requested(ledger: Ledger) -> pd.DataFrame:
    """Target weights by decision date, without the decisions to hold."""
    made = ~ledger.hold & (ledger.decisions <= ledger.last)
    return _panel(ledger, ledger.targets[made], ledger.decisions[made])


def achieved(ledger: Ledger) -> pd.DataFrame:
    """What each filled decision left in a detailed ledger, over the trade's equity, by decision date."""
    decisions = ledger.decisions[~ledger.hold & (ledger.decisions + ledger.delay <= ledger.last)]
    fills = decisions + ledger.delay
    return _panel(ledger, _over(after_fills(ledger, fills), _trade_equity(ledger)[fills]), decisions)


def earnings(ledger: Ledger) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Positions and what they earned, bars of the run x assets: up to each bar's fills, then after them."""
    span, exits, book = _span(ledger), ledger.market.exits, ledger.book
    closing = book.detail[codes.POSITION, span]
    carried = np.concatenate([np.zeros_like(closing[:1]), closing[:-1]])
    earned = carried * np.nan_to_num(ledger.quotes.returns[span])
    held = book.exit_values != 0
    gains = book.exit_values * ledger.quotes.exit_returns
    earned[exits.bars[held] - ledger.first, exits.assets[held]] += gains[held]
    yield carried, earned
    if ledger.fill == "open":
        opening = after_fills(ledger, span)
        yield opening, closing - opening


def profit(ledger: Ledger) -> pd.DataFrame:
    """Currency earned by each asset on each bar of a detailed ledger, before costs."""
    return _panel(ledger, reduce(np.add, (earned for _, earned in earnings(ledger))), _span(ledger))


def trades(ledger: Ledger) -> pd.DataFrame:
    """One row per fill of a detailed ledger: signed `amount` and `cost` in currency, and `weight` traded.

    A cost of several kinds is also given by kind, and a run that counts shares has `shares` and `price`.
    """
    detail, frictions, order = ledger.book.detail, ledger.terms.frictions, ledger.market.assets.argsort()
    bars, columns = np.nonzero((detail[codes.AMOUNT] != 0)[:, order])
    columns = order[columns]
    amounts = detail[codes.AMOUNT, bars, columns]
    paid = {
        name: detail[codes.DETAIL.index(name), bars, columns]
        for name in ["commission", *_extra_costs(ledger)]
    }
    table = {
        "date": ledger.market.dates[bars],
        "asset": ledger.market.assets[columns],
        "amount": amounts,
        "weight": amounts / _trade_equity(ledger)[bars],
        "cost": sum(paid.values()),
        **(paid if len(paid) > 1 else {}),
    }
    if frictions is not None and len(frictions.prices):
        prices = frictions.prices[bars, columns]
        table |= {"shares": (amounts / prices).round(6), "price": prices}
    return pd.DataFrame(table)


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
    exposures = zip(codes.EXPOSURE_BITS, ledger.limits.exposure_names, strict=False)
    for bit, (kind, detail) in (
        {bit: ("limit", name) for bit, name in exposures} | codes.BOOK_EVENTS
    ).items():
        yield first + np.flatnonzero(book.book_codes[first : last + 1] & bit), kind, "", np.nan, detail


def events(ledger: Ledger, after: int | None = None, until: int | None = None) -> pd.DataFrame:
    """`date, kind, asset, value, detail` of the whole run, or between the decisions on two bars.

    `value` is the position that a delisting or stale exit closed, before its exit return.
    """
    first = ledger.first if after is None else after
    last = ledger.last if until is None else until
    # Exits and fills at the open come before a bar's decision, and fills at the close after it.
    fills = (first + 1, last) if ledger.fill == "open" else (first, last - (until is not None))
    groups = list(_event_groups(ledger, *fills, first + 1, last))
    bars, kinds, assets, values, details = (
        np.concatenate([np.broadcast_to(group[part], len(group[0])) for group in groups]) for part in range(5)
    )
    dates = ledger.market.dates[bars]
    table = pd.DataFrame({"date": dates, "kind": kinds, "asset": assets, "value": values, "detail": details})
    return table.astype({"asset": str}).sort_values("date", kind="stable", ignore_index=True)
