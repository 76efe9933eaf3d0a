"""A real account in a strategy's ledger, and the fills that come next, as its orders."""

from dataclasses import replace

import numpy as np

from btfactor.engine.blend import schedule_in_words
from btfactor.engine.loop import Course, loop_until
from btfactor.errors import InputError
from btfactor.ledger.estimates import Estimates
from btfactor.ledger.events import events
from btfactor.ledger.ledger import Ledger
from btfactor.words import day
from btfactor.workflow.config.load import Config
from btfactor.workflow.config.objects import Setup
from btfactor.workflow.orders.holdings import (
    Account,
    Request,
    account_currency,
    read_account,
    refuse_misspelt,
)
from btfactor.workflow.orders.notes import notes, verdict
from btfactor.workflow.orders.output import Orders
from btfactor.workflow.orders.rolls import from_held_contracts, with_due_rolls
from btfactor.workflow.orders.sessions import current_bar, with_next_bar
from btfactor.workflow.orders.table import order_table, refuse_beyond_caps
from btfactor.workflow.runs.rerun import changed_code

# Holdings that are this close to the ledger's, as a share of equity, differ only by their rounding.
_SAME_HOLDINGS = 1e-7


def to_holdings(ledger: Ledger, bar: int) -> Ledger:
    """Move to the moment that holdings of `bar` describe: after its fills or, with no delay, before them."""
    if ledger.delay:
        ledger.close_bar(bar)
    else:
        ledger.open_bar(bar)
    if ledger.ruined:
        raise InputError(
            f"The backtest is ruined on {day(ledger.market.dates[ledger.last])}, so the strategy makes no "
            "later decision. Set a later start."
        )
    return ledger


def is_same_account(positions: np.ndarray, cash: float, other: np.ndarray, other_cash: float) -> bool:
    ours = np.append(positions, cash)
    return bool(np.abs(ours - np.append(other, other_cash)).max() <= _SAME_HOLDINGS * np.abs(ours).sum())


def is_other_account(ledger: Ledger, bar: int, positions: np.ndarray, cash: float) -> bool:
    """Whether holdings of `bar` differ from the ledger's own. It moves on to that bar's decision."""
    ledger.open_bar(bar)
    own = to_holdings(ledger.fork(), bar)
    return not is_same_account(positions, cash, own.holdings(), own.cash)


def _filled(ledger: Ledger, decided: int, held: Account) -> Ledger:
    """A ledger that opens with the holdings, and makes the next fills, those of `decided` among them."""
    bar = ledger.bar
    to_holdings(ledger, bar)
    due = bar + min(ledger.delay, 1)
    market = ledger.market
    estimates = ledger.estimates
    if due == len(market.dates):
        market = with_due_rolls(with_next_bar(market))
    market = from_held_contracts(market, due, held.contracts)
    if market is not ledger.market:
        estimates = Estimates(market, estimates.benchmark, estimates.formula)
    # Orders count on no money that has yet to arrive.
    terms = {"first": bar, "last": due, "delay": due - decided, "detailed": True, "flows": {}}
    filled = ledger.fork(market=market, estimates=estimates, **terms)
    if hedges := filled.hedges:
        for place, name in enumerate(hedges.names):
            hedges.held[place] = held.forwards.get(name, hedges.held[place])
    return filled.finish()


def next_orders(
    setup: Setup, ledger: Ledger, decided: int, held: Account, request: Request, moved_on: bool
) -> Orders:
    """Those that follow the bar on which `ledger` stands. `moved_on` says that their time has passed."""
    market = ledger.market
    bar = ledger.bar
    over = moved_on and not request.rebalance
    due = decided in ledger.decisions.bars and not over
    filled = _filled(ledger, decided, held)
    table, guarded = order_table(filled, held)
    happened = events(filled)
    if over:
        table = table.iloc[:0]
        guarded = []
        happened = happened.iloc[:0]
    refuse_beyond_caps(table, held.equity, request)
    asked_for = (np.abs(ledger.decisions.targets[ledger.decisions.bars == decided]) > 0).any(axis=0)
    refuse_misspelt(held, market, [*market.assets[asked_for], *table["asset"]])
    said = verdict(ledger, decided if due else None, bar, schedule_in_words(setup.strategy, setup.settings))
    remarks = [said, *guarded, *notes(filled, table, market, held)]
    if isinstance(setup, Config) and setup.saved and (names := changed_code(setup.saved, setup.source())):
        remarks.append(f"The code has changed since {setup.saved.folder} was run: {', '.join(names)}.")
    return Orders(
        table, happened, due, held.equity, remarks, filled.fill, held.symbols, account_currency(market)
    )


def _take_over(ledger: Ledger, bar: int, held: Account) -> None:
    """Put a real account in place of the ledger's own, unless they are the same."""
    if is_other_account(ledger, bar, held.positions, held.cash):
        to_holdings(ledger, bar).start_from(held.positions, held.cash)


def _carry_back(ledger: Ledger, decided: int, bar: int, held: Account) -> None:
    """Under a delay of 2 or more, the answer that fills next is older than the holdings, which are of `bar`.

    They are taken back to its prices. A name that the backtest has traded since keeps its weight there.
    """
    to_holdings(ledger, decided)
    later = ledger.fork(last=bar).finish()
    if later.ruined:
        return
    market = ledger.market
    growth = market.growth(decided, bar)
    before = ledger.holdings()
    untraded = np.isclose(before * growth, later.holdings(), rtol=1e-9) & (growth > 0)
    scale = held.equity / later.equity
    positions = np.divide(held.positions, growth, out=before * scale, where=untraded)
    ledger.start_from(positions, ledger.equity * scale - positions[market.funded].sum())


def after_backtest(setup: Setup, request: Request) -> Orders:
    """The next orders, from the strategy, fits, limits and kernel of a backtest that is run up to them."""
    market = setup.market()
    bar, moved_on = current_bar(market, request.date)
    settings = replace(setup.settings, end=None).on(market.clock)
    held = read_account(request, market, bar)
    decided = bar if request.rebalance else bar - max((settings.delay or 0) - 1, 0)
    with setup.importing():
        loop = loop_until(setup.strategy, market, settings, Course(bar, [bar] if request.rebalance else []))
        loop.advance(decided - 1)
        if decided == bar:
            _take_over(loop.ledger, bar, held)
        elif decided >= loop.ledger.first:
            _carry_back(loop.ledger, decided, bar, held)
        loop.advance(decided)
    if decided < bar:
        _take_over(loop.ledger, bar, held)
    return next_orders(setup, loop.ledger, decided, held, request, moved_on)
