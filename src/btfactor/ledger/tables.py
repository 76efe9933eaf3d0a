"""A ledger's record as DataFrames."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.currencies import price_units
from btfactor.data.futures.tables import contract_names
from btfactor.data.panels import gather, row_blocks
from btfactor.ledger.costs import BORROW, COMMISSION, FINANCING, SPREAD, TRADING, Cost
from btfactor.ledger.futures import margin_rates
from btfactor.ledger.kernels import codes
from btfactor.ledger.ledger import Ledger


def _span(ledger: Ledger) -> slice:
    return slice(ledger.first, ledger.last + 1)


def _panel(
    ledger: Ledger, values: np.ndarray, rows: np.ndarray, bars: np.ndarray, equity: np.ndarray | None = None
) -> pd.DataFrame:
    """`rows`, dated by `bars`, x the assets known by the end or asked for; with `equity`, as weights."""
    market = ledger.market
    shown = np.arange(len(market.assets)) < market.known[ledger.last]
    shown[~shown] = (np.abs(ledger.decisions.targets[:, ~shown]) > 0).any(axis=0)
    order = market.assets.argsort()
    order = order[shown[order]]
    # pandas and Parquet both want each column in one piece.
    columns = gather(values.T, order, rows, np.empty((len(order), len(rows))))
    if equity is not None:
        columns /= np.where(equity > 0, equity, np.inf)
    return pd.DataFrame(columns.T, market.dates[bars], market.assets[order], copy=False)


def hedges(ledger: Ledger, layer: str) -> pd.DataFrame:
    """Dates x the hedges that were ever held or traded: one layer of their record."""
    span = _span(ledger)
    if ledger.hedges is None:
        return pd.DataFrame(index=ledger.market.dates[span])
    record = ledger.hedges.record
    table = pd.DataFrame(record[layer][span], ledger.market.dates[span], ledger.hedges.names)
    return table.loc[:, record["position"].any(axis=0) | record["amount"].any(axis=0)]


def _with_hedges(panel: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    for name in own:
        panel[name] = own[name] + panel.get(name, 0.0)
    return panel


def _trading_costs(ledger: Ledger) -> dict[int, Cost]:
    """The commission and the other trading costs that are set, by their place after it in the record."""
    return {place: kind for place, kind in enumerate(TRADING) if place == 0 or kind.is_set(ledger.costs)}


def totals(ledger: Ledger) -> pd.DataFrame:
    """The account and its costs by date, from the opening bar."""
    columns = dict(enumerate(codes.ACCOUNT))
    columns |= {
        codes.COMMISSION: COMMISSION.column,
        codes.BORROW: BORROW.column,
        codes.FINANCING: FINANCING.column,
    }
    columns |= {codes.COMMISSION + place: kind.column for place, kind in _trading_costs(ledger).items()}
    if ledger.flows:
        columns |= {codes.FLOW: "flow", codes.UNITS: "units"}
    span = _span(ledger)
    return pd.DataFrame(
        ledger.book.totals[span, list(columns)], ledger.market.dates[span], list(columns.values())
    )


def equity(ledger: Ledger) -> np.ndarray:
    """Per bar of the clock, at its close; 0 outside the run."""
    return ledger.book.totals[:, codes.EQUITY]


def units(ledger: Ledger) -> np.ndarray:
    """Per bar, at its close. Equity over these grows by the time-weighted return. 1 outside the run."""
    counts = ledger.book.totals[:, codes.UNITS]
    return np.where(counts > 0, counts, 1.0)


def trade_equity(ledger: Ledger) -> np.ndarray:
    """Per bar with a fill: the equity on which trades and limits were measured."""
    return ledger.book.totals[:, codes.TRADE_EQUITY]


def closing_positions(ledger: Ledger) -> np.ndarray:
    """Bars x assets, in currency, of a detailed ledger."""
    return ledger.book.detail[codes.POSITION]


def traded_free(ledger: Ledger) -> list[str]:
    """Where futures and stocks may each have their own costs: the assets asked for that have none to deal."""
    market = ledger.market
    used = hedges(ledger, "position").columns
    forwards = [] if ledger.costs.forward_bps else used.difference(market.assets).tolist()
    if not (market.is_future.any() and (COMMISSION.is_set(ledger.costs) or SPREAD.is_set(ledger.costs))):
        return forwards
    terms = ledger.coefficients
    rates = terms.cost_rates(ledger.last)
    is_free = (rates.buy == 0) & (terms.inputs.whole(terms.minimum_commission)[ledger.last] == 0)
    is_traded = (np.abs(ledger.decisions.targets) > 0).any(axis=0) | market.assets.isin(used)
    return sorted(market.assets[is_free & is_traded]) + forwards


def changed_by_limits(ledger: Ledger) -> float:
    """How far the decisions' fills lay from their requests, over the gross weight that was requested."""
    asked, deviation = ledger.book.totals[:, [codes.ASKED_GROSS, codes.DEVIATION]].sum(axis=0)
    return float(deviation / asked) if asked else 0.0


def after_fills(ledger: Ledger, bars: int | slice | np.ndarray) -> np.ndarray:
    """The positions of a detailed ledger just after the fills of `bars`."""
    closing = ledger.book.detail[codes.POSITION, bars]
    return closing if ledger.fill == "close" else closing / (1 + ledger.quotes.session_returns[bars])


def weights(ledger: Ledger) -> pd.DataFrame:
    """Positions over equity at each close of a detailed ledger."""
    bars = np.arange(ledger.first, ledger.last + 1)
    equities = equity(ledger)[bars]
    panel = _panel(ledger, closing_positions(ledger), bars, bars, equities)
    return _with_hedges(
        panel, hedges(ledger, "position").div(np.where(equities > 0, equities, np.inf), axis=0)
    )


def frozen_at_end(ledger: Ledger) -> dict[str, float]:
    """By asset, in currency: the last bar's positions in names that have not traded for a week or more."""
    market = ledger.market
    since = market.clock.bar_on_or_before(market.dates[ledger.last] - pd.Timedelta(days=7)) + 1
    frozen = (ledger.book.positions != 0) & ~market.tradable[since : ledger.last + 1].any(axis=0)
    frozen &= ~market.on_holiday[ledger.last]
    return dict(zip(market.assets[frozen], ledger.book.positions[frozen].tolist(), strict=True))


def requested(ledger: Ledger) -> pd.DataFrame:
    """Target weights by decision date, without the decisions to hold. NaN is a name left alone."""
    decisions = ledger.decisions
    made = ~decisions.holds & (decisions.bars <= ledger.last)
    table = _panel(ledger, decisions.targets, np.flatnonzero(made), decisions.bars[made])
    if np.isin(decisions.kinds, (codes.ADJUST, codes.TRADE)).any():
        table.attrs["adjust"] = True  # so that `replay` does not take a NaN for a mistake
    market = ledger.market
    # By date: a rule's queue and slots, or None for a decision to hold, which sells what has left.
    trades: dict[str, object] = dict.fromkeys(
        market.dates[decisions.bars[decisions.holds]].strftime("%Y-%m-%d")
    )
    for row in np.flatnonzero(made & (decisions.kinds == codes.TRADE)).tolist():
        queue, slots = decisions.queue_of(row)
        date = market.dates[int(decisions.all_terms[row, codes.DECIDED])]
        trades[f"{date:%Y-%m-%d}"] = market.assets[queue].tolist(), slots
    if trades:
        table.attrs["trades"] = json.dumps(trades)  # as text, since pandas copies attrs at every step
    return table


def achieved(ledger: Ledger) -> pd.DataFrame:
    """What each filled decision left in a detailed ledger, over the trade's equity, by decision date."""
    decisions = ledger.decisions.bars[~ledger.decisions.holds]
    decisions = decisions[decisions + ledger.delay <= ledger.last]
    fills = decisions + ledger.delay
    return _panel(
        ledger, after_fills(ledger, fills), np.arange(len(fills)), decisions, trade_equity(ledger)[fills]
    )


def earnings(ledger: Ledger) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Blocks of bars, with positions and what they earned: up to each bar's fills, then after them."""
    exits = ledger.market.exits
    book = ledger.book
    closing = ledger.book.detail[codes.POSITION]
    values, gains = book.exits
    after = ledger.first + 1
    for block in row_blocks((ledger.last - ledger.first, closing.shape[1])):
        bars = slice(after + block.start, after + block.stop)
        carried = closing[bars.start - 1 : bars.stop - 1]
        returns = ledger.quotes.returns[bars]
        earned = carried * np.where(np.isnan(returns), 0.0, returns)
        rows = slice(*ledger.quotes.first_exit[[bars.start, bars.stop]])
        cells = exits.bars[rows] - bars.start, exits.assets[rows]
        earned[cells] += gains[rows]
        if exits.settles[rows].any():
            # A settlement belongs to the side that held the name before its write-off.
            carried = carried.copy()
            carried[cells] = values[rows]
        yield bars, carried, earned
        if ledger.fill == "open":
            opening = after_fills(ledger, bars)
            yield bars, opening, closing[bars] - opening


def currency_earnings(ledger: Ledger) -> np.ndarray:
    """Bars x assets: the part of a detailed ledger's `earnings` that exchange rates made."""
    market = ledger.market
    exits = market.exits
    carried = np.roll(closing_positions(ledger), 1, axis=0)
    carried[: ledger.first + 1] = 0.0
    carried[ledger.last + 1 :] = 0.0
    carried[exits.bars[exits.settles], exits.assets[exits.settles]] = ledger.book.exits[0, exits.settles]
    moves = np.nan_to_num(market.returns) - np.nan_to_num(market.local_returns)
    # A fill at the open is converted at its bar's rate, so the whole move falls on the book before it.
    return carried * (moves if ledger.fill == "close" else moves / (1 + ledger.quotes.session_returns))


def profit(ledger: Ledger) -> pd.DataFrame:
    """Currency earned by each asset on each bar of a detailed ledger, before costs."""
    total = np.zeros(ledger.market.returns.shape)
    for bars, _, earned in earnings(ledger):
        total[bars] += earned
    span = np.arange(ledger.first, ledger.last + 1)
    return _with_hedges(_panel(ledger, total, span, span), hedges(ledger, "profit"))


def margin(ledger: Ledger) -> pd.DataFrame:
    """By date: the `margin` on a detailed ledger's futures at the close, and its `share_of_equity`."""
    span = _span(ledger)
    market = ledger.market
    positions = closing_positions(ledger).copy()
    if ledger.hedges and ledger.hedges.column is not None:
        positions[:, ledger.hedges.column] += ledger.hedges.record["position"][:, 0]
    used = (np.abs(positions) * margin_rates(market))[span].sum(axis=1)
    shares = used / np.where(equity(ledger)[span] > 0, equity(ledger)[span], np.inf)
    return pd.DataFrame({"margin": used, "share_of_equity": shares}, market.dates[span])


class _Fills(NamedTuple):
    bars: np.ndarray
    columns: np.ndarray
    amounts: np.ndarray
    equities: np.ndarray
    paid: list[np.ndarray]
    """For each of `_trading_costs`."""


def _orders_filled(ledger: Ledger) -> _Fills:
    detail = ledger.book.detail
    order = ledger.market.assets.argsort()
    bars, columns = np.divmod(np.flatnonzero((detail[codes.AMOUNT] != 0).take(order, axis=1)), len(order))
    columns = order[columns]
    paid = [detail[codes.PAID + place, bars, columns] for place in _trading_costs(ledger)]
    return _Fills(bars, columns, detail[codes.AMOUNT, bars, columns], trade_equity(ledger)[bars], paid)


def _fills_table(ledger: Ledger, fills: _Fills, relative_prices: np.ndarray | float = 1.0) -> pd.DataFrame:
    market = ledger.market
    bars, columns, amounts, equities, costs = fills
    frictions = ledger.coefficients.frictions
    paid = {kind.name: cost for kind, cost in zip(_trading_costs(ledger).values(), costs, strict=True)}
    table = {
        "date": market.dates[bars],
        "asset": market.assets[columns],
        "amount": amounts,
        "weight": amounts / equities,
        "cost": sum(paid.values()),
        **(paid if len(paid) > 1 else {}),
    }
    if frictions is not None and len(frictions.prices):
        prices = frictions.prices[bars, columns] * relative_prices
        points = np.broadcast_to(market.point_values(), market.returns.shape)[bars, columns]
        table |= {"shares": (amounts / prices).round(6), "price": prices / points}
        if market.is_foreign.any():
            table["currency"] = price_units(market.instruments).to_numpy()[columns]
    return pd.DataFrame(table, copy=False)


def _roll_fills(ledger: Ledger) -> pd.DataFrame:
    """The old contract's, and then the new one's."""
    rolls = ledger.market.rolls
    rows, legs = np.nonzero(ledger.book.rolls[:, :, codes.ROLLED])
    record = ledger.book.rolls[rows, legs].T
    prices = rolls[["sold", "bought"]].to_numpy()[rows, legs]
    fills = _Fills(
        bars=rolls["bar"].to_numpy()[rows],
        columns=ledger.market.assets.get_indexer(rolls["asset"])[rows],
        amounts=record[codes.ROLLED] * prices,
        equities=record[codes.ROLL_EQUITY],
        paid=[record[codes.ROLL_PAID + place] for place in _trading_costs(ledger)],
    )
    contracts = contract_names(rolls[["old", "new"]].to_numpy()[rows, legs])
    return _fills_table(ledger, fills, prices).assign(contract=contracts, roll=True)


def _with_forwards(ledger: Ledger, table: pd.DataFrame) -> pd.DataFrame:
    if ledger.hedges is None:
        return table
    record = ledger.hedges.record
    bars, places = cells = np.nonzero((record["amount"] != 0) | (record["cost"] != 0))
    amounts = record["amount"][cells]
    costs = record["cost"][cells]
    columns = {
        **{kind.name: costs * (kind is COMMISSION) for kind in TRADING},
        "date": ledger.market.dates[bars],
        "asset": pd.Index(ledger.hedges.names)[places],
        "amount": amounts,
        "weight": amounts / trade_equity(ledger)[bars],
        "cost": costs,
        "currency": ledger.market.currency,
        "contract": "",
        "roll": False,
    }
    table = pd.concat([table, pd.DataFrame(columns).filter(table.columns)]) if len(bars) else table
    return table.sort_values("date", kind="stable", ignore_index=True)


def trades(ledger: Ledger) -> pd.DataFrame:
    """One row per fill of a detailed ledger: signed `amount` and `cost` in currency, and `weight` traded.

    A cost of several kinds is also given by kind, and a run that counts shares has `shares` and the quoted
    `price`, with its `currency` if any is foreign. With futures those count contracts too, and each fill has
    its `contract` and whether it is part of a `roll`.
    """
    market = ledger.market
    fills = _orders_filled(ledger)
    table = _fills_table(ledger, fills)
    if not market.is_future.any():
        return _with_forwards(ledger, table)
    held = pd.DataFrame(np.where(market.is_future, market.panels["contract"], np.nan)).ffill().to_numpy()
    table = table.assign(contract=contract_names(held[fills.bars, fills.columns]), roll=False)
    table = pd.concat([_roll_fills(ledger), table]).sort_values(["date", "asset"], ignore_index=True)
    first = ["date", "asset", "contract"]
    return _with_forwards(ledger, table[[*first, *table.columns.drop(first)]])
