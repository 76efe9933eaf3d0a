"""The next orders for a real account, from the strategy, fits, limits and kernel of its backtest."""

from dataclasses import replace

import numpy as np

from btfactor.engine.loop import Course, loop_until
from btfactor.ledger.ledger import Ledger
from btfactor.workflow.config.objects import Setup
from btfactor.workflow.orders.fills import next_orders, take_over, to_holdings
from btfactor.workflow.orders.holdings import Account, Request, read_account
from btfactor.workflow.orders.output import Orders
from btfactor.workflow.orders.sessions import current_bar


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
    market = setup.market()
    bar, moved_on = current_bar(market, request.date)
    settings = replace(setup.settings, end=None).on(market.clock)
    held = read_account(request, market, bar)
    decided = bar if request.rebalance else bar - max((settings.delay or 0) - 1, 0)
    with setup.importing():
        loop = loop_until(setup.strategy, market, settings, Course(bar, [bar] if request.rebalance else []))
        loop.advance(decided - 1)
        if decided == bar:
            take_over(loop.ledger, bar, held.positions, held.cash)
        elif decided >= loop.ledger.first:
            _carry_back(loop.ledger, decided, bar, held)
        loop.advance(decided)
    if decided < bar:
        take_over(loop.ledger, bar, held.positions, held.cash)
    return next_orders(setup, loop.ledger, decided, held, request, moved_on)
