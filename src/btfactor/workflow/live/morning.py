"""One morning of a live account: the new bars, the broker's holdings, a decision and its orders."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.files.statements.symbols import read_symbols, their_symbols
from btfactor.data.futures.tables import contract_name
from btfactor.errors import InputError
from btfactor.ledger.ledger import Ledger
from btfactor.progress import track
from btfactor.words import counted, day
from btfactor.workflow.live.decisions import Models, record_decision, record_models
from btfactor.workflow.live.folder import LiveAccount
from btfactor.workflow.live.journal import Journal, open_journal
from btfactor.workflow.live.resume import Holdings, opened, recorded_holdings, resumed, turns
from btfactor.workflow.manifest import versions
from btfactor.workflow.orders.fills import is_same_account, next_orders, to_holdings
from btfactor.workflow.orders.holdings import Account, Request, account_currency, read_account
from btfactor.workflow.orders.output import Orders
from btfactor.workflow.orders.sessions import current_bar, refuse_open_session
from btfactor.workflow.orders.table import refuse_beyond_caps

_ON_PAPER = (
    "No holdings were given, so the account is on paper, with all its earlier orders taken as filled. For "
    "a real account, give --holdings."
)
_UNCHANGED = (
    "The holdings show no fill of the last orders. If the export is an old one, these orders may double "
    "them: give today's, with --replace."
)


def record_morning(journal: Journal, **values: Any) -> str:
    """Returns its time, by which its checkpoint is found."""
    time = datetime.now(UTC).isoformat()
    journal.add("mornings", time=time, versions=json.dumps(versions()), **values)
    return time


def _recorded_orders(account: LiveAccount, morning: int) -> Orders:
    terms = account.mornings().loc[morning]
    table, events = (
        account.journal.read(name, "morning = ?", morning).drop(columns="morning")
        for name in ("orders", "events")
    )
    kinds = {"contract": account.market.is_future, "currency": account.market.is_foreign}
    unused = [name for name, assets in kinds.items() if not assets.any()]
    return Orders(
        table.drop(columns=[*unused, "decision_price"]),
        events,
        bool(terms["is_due"]),
        float(terms["equity"]),
        json.loads(terms["notes"]),
        account.settings.fill,
        json.loads(terms["symbols"]),
        account_currency(account.market),
    )


def _asked_again(account: LiveAccount, morning: int, bar: int, request: Request) -> Orders:
    orders = _recorded_orders(account, morning)
    refuse_beyond_caps(orders.table, orders.equity, request)
    if request.symbols is not None:
        orders.symbols.update(their_symbols(read_symbols(request.symbols)))
    terms = account.mornings().loc[morning]
    note = f"These orders were already given, at {terms['time'][:16]} UTC. Do not send them twice."
    is_same = request.rebalance <= bool(terms["is_forced"])
    if request.holdings is not None:
        held = read_account(request, account.market, bar)
        is_same &= is_same_account(
            held.positions, held.cash, *recorded_holdings(account, morning, terms["cash"])
        )
    if not is_same:
        note += " They were for other holdings or options. To decide anew, cancel them and give --replace."
    orders.notes.insert(0, note)
    return orders


def _paper_account(ledger: Ledger, request: Request) -> Account:
    own = to_holdings(ledger.fork(), ledger.bar)
    amounts = pd.Series(own.holdings(), own.market.assets)
    table = amounts[amounts != 0].to_frame("amount")
    paper = request._replace(holdings=table, cash=own.cash, file_options={}, symbols=None)
    held = read_account(paper, own.market, own.bar)
    return held._replace(symbols=their_symbols(read_symbols(request.symbols)))


def _is_unchanged(journal: Journal, previous: int, holdings: pd.DataFrame) -> bool:
    """Whether the morning `previous` gave orders, and had these very shares."""
    before = journal.read("holdings", "morning = ?", previous)[["asset", "shares"]]
    is_same = before.values.tolist() == holdings[["asset", "shares"]].values.tolist()
    return is_same and not journal.read("orders", "morning = ?", previous).empty


def _new_morning(
    account: LiveAccount, bar: int, moved_on: bool, request: Request, replaces: int | None
) -> int:
    """Decide, and write it all down. Returns the morning's number."""
    journal = account.journal
    market = account.market
    held = None if request.holdings is None else read_account(request, market, bar)
    morning = len(journal.read("mornings"))
    before = account.mornings().drop(index=[] if replaces is None else [replaces])
    previous = int(before.index[-1])
    data_hash = account.seen.record(morning, bar)
    notes = list(account.seen.notes(morning))
    with account.config.importing():
        state, rebuilt = resumed(account, before)
        today = pd.DataFrame({"date": [market.dates[bar]], "is_forced": [request.rebalance]})
        loop = opened(account, market, pd.concat([before, today]), state)
        models = Models(loop)
        real = None if held is None else Holdings(held.positions, held.cash)
        steps = turns(account, loop, previous, bar, real)
        for each in track(steps, "Catching up", bar - state.bar) if bar - state.bar > 1 else steps:
            if hashes := models.new_hashes():
                record_models(journal, morning, market.dates[each], hashes)
                notes.append(f"A new fit decides from {day(market.dates[each])} on.")
            record_decision(journal, morning, loop, data_hash)
        after = loop.state()
    ledger = loop.ledger
    if missed := np.count_nonzero((ledger.decisions.bars > state.bar) & (ledger.decisions.bars < bar)):
        notes.append(f"Caught up on {counted(missed, 'decision')} since {day(market.dates[state.bar])}.")
    if request.rebalance and ledger.delay > 1:
        notes.append(
            f"Under the delay, today's decision gives its orders {counted(ledger.delay - 1, 'bar')} later."
        )
    if held is None:
        held = _paper_account(ledger, request)
        notes.append(_ON_PAPER)
    orders = next_orders(account.config, ledger, bar - max(ledger.delay - 1, 0), held, request, moved_on)

    rows = pd.DataFrame({"asset": market.assets, "shares": held.shares, "amount": held.positions})
    rows["shares"] = rows["shares"].fillna(rows["amount"] / held.prices)
    rows["contract"] = rows["asset"].map({name: contract_name(each) for name, each in held.contracts.items()})
    rows = rows[held.positions != 0]
    if real is not None and len(orders.table) and _is_unchanged(journal, previous, rows):
        orders.notes.insert(0, _UNCHANGED)
    journal.add("holdings", rows, morning=morning)
    prices = orders.table["asset"].map(pd.Series(held.prices, market.assets))
    journal.add("orders", orders.table, morning=morning, decision_price=prices)
    journal.add("events", orders.events, morning=morning)
    time = record_morning(
        journal,
        morning=morning,
        date=market.dates[bar],
        replaces=replaces,
        equity=held.equity,
        cash=held.cash,
        is_real=real is not None,
        is_forced=request.rebalance,
        is_due=orders.rebalance,
        notes=json.dumps([*orders.notes, *notes, *rebuilt]),
        symbols=json.dumps(orders.symbols),
    )
    # If the journal's commit then fails, no morning has this time, and the checkpoint is never read.
    account.save_checkpoint(time, after)
    account.drop_old_checkpoints()
    return morning


def live_orders(folder: Path, request: Request, data: str | Path | None, replace: bool) -> Orders:
    """They are handed out only once the journal has them."""
    if request.holdings is None and (request.cash, request.equity) != (None, None):
        raise InputError("--cash and --equity complete a file of holdings. Give --holdings too.")
    with open_journal(folder) as journal:
        account = LiveAccount(folder, journal, data)
        bar, moved_on = current_bar(account.market, request.date)
        date = account.market.dates[bar]
        mornings = account.mornings()
        same = mornings.index[1:][mornings["date"].iloc[1:] == date].tolist()
        latest = mornings["date"].iloc[-1]
        if same and not replace:
            return _asked_again(account, same[0], bar, request)
        if date < latest or (date == latest and not same):
            raise InputError(
                f"{folder} has taken in the close of {day(latest)}, and its past does not change. Give a "
                f"later date than {day(date)}."
            )
        if request.date is None and account.settings.delay:
            refuse_open_session(account.market, bar)
        morning = _new_morning(account, bar, moved_on, request, same[0] if same else None)
        return _recorded_orders(account, morning)
