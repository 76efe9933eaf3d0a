"""A live account's fills go into its journal, and come out as tables and a page."""

import json
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from btfactor.analysis.live.reconciliation import Reconciled
from btfactor.analysis.live.record import Record
from btfactor.blocks import Caution
from btfactor.data.files.load import read_fills
from btfactor.data.files.statements.positions import is_cash
from btfactor.data.files.statements.symbols import Symbols, read_symbols
from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.report.page import Page, Paged
from btfactor.report.reconciliation_page import findings, reconciliation_page, verdict
from btfactor.signatures import suggesting
from btfactor.words import counted, day
from btfactor.workflow.disk import page_path
from btfactor.workflow.live.fills import new_fills, with_commissions, without_renamed, without_reversed
from btfactor.workflow.live.folder import LiveAccount
from btfactor.workflow.live.journal import RECONCILIATION, open_journal
from btfactor.workflow.orders.holdings import naming_the_option, read_positions

Statement: TypeAlias = str | Path | pd.DataFrame
# Times our price. No day's move explains it, and the journal would keep the row for good.
_WRONG_PRICE = 5.0


class Reconciliation(Reconciled, Paged):
    """A live account against its orders and its backtest. Amounts are in the account's currency.

    - `breaks`: where the broker's shares do not follow from the fills, and whether that is still `open`.
    - `events`: `date, kind, asset, shares, amount, detail` of partial fills, missed orders, unordered trades,
      odd prices, splits, delistings, deposits, withdrawals, dividends, interest and fees.
    - `shortfall`: the `amount` and the compound `return` on paper, of each part, and in reality. They add up.
    - `days`: the same by date, with each part as a cost, beside `equity`, `flow` and the returns.
    - `orders`, `trades`: what became of each order, and each day's trade in each asset.
    - `cost_rates`: what was paid and what the backtest expected, over the value traded.
    - `costs`, `costs_yaml`: the settings that the fills imply, with 95% intervals; and as a block to paste.
    - `ranges`: live IC, return, risk and turnover, beside the backtest's.
    - `checks`, `levels`: the state of each CUSUM test, and its history. It rings at a level of 1.
    - `reports`: how many of the broker's reports of holdings were compared with the fills.
    - `notes`: what was left out or assumed.
    """

    @cached_property
    def page(self) -> Page:
        return reconciliation_page(self)

    @property
    def verdict(self) -> str:
        """The real and the paper return, and whether there is a break or an alarm."""
        return verdict(self)

    @property
    def findings(self) -> list[Caution]:
        """Alarms, breaks, costs above the backtest's, and each kind of event, by name and date."""
        return list(findings(self))


def page_of(folder: str | Path, out: str | Path | None) -> Path:
    return page_path(Path(folder if out is None else out).expanduser(), RECONCILIATION)


def _mornings(account: LiveAccount) -> pd.DataFrame:
    """From the first with the broker's holdings, if any had them: those before were of another account."""
    mornings = account.mornings().iloc[1:].rename(columns={"is_real": "from_broker"})
    if mornings.empty:
        raise InputError(f"{account.folder} has given no orders yet. Run `btfactor orders` on it first.")
    mornings = mornings.astype({"from_broker": bool, "is_due": bool})
    # Under a delay of 2 or more, the decision that is due was made on an earlier bar.
    dates = account.market.dates
    decided = dates[dates.get_indexer(mornings["date"]) - max(account.backtest.about["delay"] - 1, 0)]
    whole = account.journal.standing("decisions", "kind IN ('rebalance', 'trades')")["date"]
    mornings["rebalance"] = mornings["is_due"] & decided.isin(whole)
    return mornings.iloc[mornings["from_broker"].argmax() :]


def _record(account: LiveAccount, mornings: pd.DataFrame, latest: pd.Series | None) -> Record:
    def of_mornings(table: str) -> pd.DataFrame:
        rows = account.journal.read(table)
        rows = rows[rows["morning"].isin(mornings.index)]
        return rows.assign(date=mornings["date"].loc[rows["morning"]].to_numpy())

    orders = of_mornings("orders")
    fills = with_commissions(account.journal.read("fills"))
    fills = without_reversed(without_renamed(fills, account.market.assets))
    return Record(
        mornings, of_mornings("holdings"), orders.assign(price=orders["decision_price"]), fills, latest
    )


def _scores(account: LiveAccount) -> pd.DataFrame:
    scores = account.journal.standing("scores", "strategy = 0")
    return scores.pivot(index="date", columns="asset", values="score")


def _latest_shares(
    holdings: Statement, symbols: Mapping[str, str], market: Market, options: Mapping[str, Any]
) -> pd.Series:
    table, _ = read_positions(holdings, symbols, market, options)
    shares = table["shares"][[name in market.assets or not is_cash(name) for name in table.index]]
    for name in shares.index[shares.isna() & shares.index.isin(market.assets)]:
        raise InputError(f"--holdings gives no shares for {name}, and fills are counted in shares. Add them.")
    return shares


def _keep(account: LiveAccount, given: pd.DataFrame, label: str, morning: int) -> tuple[set[str], list[str]]:
    """Add one file's new rows to the journal. Returns their assets, and notes."""
    new, changed = new_fills(given, account.journal.read("fills"), account.market.assets)
    account.journal.add("fills", new, morning=morning, time=datetime.now(UTC).isoformat(), source=label)
    charged = int((new["kind"] == "commission").sum())
    notes = [f"{label} has {counted(len(given), 'row')}, of which {len(new) - charged:,} new."]
    if charged:
        notes.append(f"{label} changes the commission of {counted(charged, 'earlier fill')}.")
    for row in changed.itertuples():
        notes.append(
            f"{label}: the fill {row.id} of {row.asset} on {day(row.date)} differs from the one that was "
            "given first, which stands. To correct it, give a reversing row and a new one, without ids."
        )
    return set(new["asset"]), notes


def _refuse_wrong_prices(found: Reconciled, added: set[str]) -> None:
    trades = found.trades
    ratios = trades["price"] / trades["reference_price"]
    for trade in trades[np.log(ratios).abs() > np.log(_WRONG_PRICE)].itertuples():
        if trade.asset in added:
            raise InputError(
                f"The fill of {trade.asset} on {day(trade.date)} is at {trade.price:,.6g}, our price is "
                f"{trade.reference_price:,.6g}, and no split explains that. No fill was kept. Check the "
                "symbol, the currency and the decimal mark. If an earlier file gave it, add a reversing row."
            )


@suggesting
def reconcile(
    folder: str | Path,
    fills: Statement | Sequence[Statement] | None = None,
    *,
    holdings: Statement | None = None,
    symbols: Symbols | None = None,
    decimal: str | None = None,
    file_settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    data: str | Path | None = None,
) -> Reconciliation:
    """Add `fills` to a live account's journal, check the account against all that it has, and write a page.

    `fills` is a broker's export or a table of `date, asset, shares, price` and perhaps `commission`, or
    several. A fill that is given twice counts once. `holdings` are the broker's positions after those fills,
    and are not kept. `symbols` maps the broker's to ours, beside those that `orders` was given. The page goes
    to `out`, by default `reconciliation.html` in the folder. `decimal` and `data` are as in `orders`, and
    `file_settings` are keywords of `read_fills` or, without `fills`, of `read_holdings`.
    """
    folder = Path(folder).expanduser()
    sources = [fills] if isinstance(fills, str | os.PathLike | pd.DataFrame) else fills or []
    options: dict[str, Any] = {"decimal": decimal, **(file_settings or {})}
    notes: list[str] = []
    added: set[str] = set()
    with open_journal(folder) as journal:
        page = page_of(folder, out)
        account = LiveAccount(folder, journal, data)
        if account.settings.hedge and account.settings.hedge.currencies:
            raise InputError(
                f"{folder} hedges its currencies, and reconcile cannot value forwards: their profits would "
                "be taken for deposits. Compare its orders with the broker's statement instead."
            )
        market = account.market
        mornings = _mornings(account)
        names = {theirs: ours for known in mornings["symbols"] for ours, theirs in json.loads(known).items()}
        names |= read_symbols(symbols)
        for source in sources:
            with naming_the_option():
                given = read_fills(source, symbols=names, **options)
            label = "The table" if isinstance(source, pd.DataFrame) else Path(source).name
            assets, remarks = _keep(account, given, label, int(mornings.index[-1]))
            added |= assets
            notes += remarks
        caveat = " With --fills, settings are for those, so give --holdings alone." if sources else ""
        with naming_the_option(caveat):
            own_options = {"decimal": decimal} if sources else options
            latest = None if holdings is None else _latest_shares(holdings, names, market, own_options)
        record = _record(account, mornings, latest)
        found = Reconciliation.of(record, _scores(account), account.backtest, account.settings.costs, market)
        _refuse_wrong_prices(found, added)
    found.notes.extend(notes)
    found.save(page)
    return found
