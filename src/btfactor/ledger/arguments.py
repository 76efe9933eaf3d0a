"""What a ledger hands to its kernels, and the compiled variant that takes it."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from btfactor.data.exits import exit_returns
from btfactor.data.market import Market
from btfactor.ledger.coefficients import Coefficients
from btfactor.ledger.costs import TRADING
from btfactor.ledger.coverage import last_covered, require_coverage
from btfactor.ledger.decisions import Decisions
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import UNUSED, Books, Quotes, TradeTerms


def _interest(market: Market, first: int, last: int) -> np.ndarray:
    """The risk-free return per bar. Where the series ends early, its last one goes on."""
    rates = market.risk_free
    end = min(last_covered(rates), last)
    require_coverage(rates, market, first, end, "risk_free")
    return rates if end == last else np.where(np.arange(len(rates)) > end, rates[end], rates)


def quotes_of(
    market: Market,
    terms: Coefficients,
    first: int,
    last: int,
    stale_exit_return: float,
    free_exits: bool,
    sized_ahead: bool,
) -> Quotes:
    inputs = terms.inputs
    exits = market.exits
    return Quotes(
        returns=inputs.returns(),
        session_returns=inputs.estimates.session_returns if inputs.at_open else UNUSED,
        tradable=market.tradable,
        on_holiday=market.on_holiday,
        locks=terms.locks,
        member=market.member,
        is_factor=market.is_factor,
        funded=market.funded,
        futures=np.flatnonzero(market.is_future),
        notional_moves=market.notional_moves,
        growth=inputs.growth() if sized_ahead else inputs.unseen_growth(),
        knows_opens=not sized_ahead,
        risk_free=_interest(market, first, last),
        years=market.clock.bar_years,
        first_exit=np.searchsorted(exits.bars, np.arange(len(market.dates) + 1)),
        exit_assets=np.ascontiguousarray(exits.assets),
        exit_returns=exit_returns(exits, market.returns, stale_exit_return, free_exits),
        provisional=exits.provisional,
    )


def empty_book(
    market: Market, terms: Coefficients, first: int, capital: float, detailed: bool, traced_bars: int
) -> Books:
    """An account that holds its `capital` in cash on bar `first`."""
    bars, assets = market.returns.shape
    charges = 1 if terms.frictions is None else len(TRADING)
    totals = np.zeros((bars, codes.COMMISSION + len(TRADING)))
    totals[first, [codes.EQUITY, codes.CASH, codes.UNITS]] = capital, capital, 1.0
    memo = np.zeros(len(codes.MEMO))
    memo[[codes.LAST_KIND, codes.MOST_NAMES]] = codes.REBALANCE, np.inf
    events = np.empty if traced_bars else np.zeros  # nothing reads those of a traced book
    return Books(
        positions=np.zeros(assets),
        standing=np.full(assets, np.nan),
        goals=np.full(assets, np.nan),
        queue=np.zeros(assets, np.int32),
        withheld=np.zeros(assets),
        written_off=np.zeros((2, assets)),
        growth=np.ones(assets),
        set_aside=np.zeros(assets),
        hedge_profit=np.zeros(1),
        memo=memo,
        totals=totals,
        asset_codes=events((bars, assets), np.uint8),
        book_codes=np.zeros(bars, np.int64),
        past_limits=events((0 if terms.bounds is None else bars, 2, assets)),
        exits=np.zeros((2, len(market.exits.bars))),
        rolls=np.zeros((len(market.rolls), 2, codes.ROLL_PAID + len(TRADING))),
        detail=np.zeros((codes.PAID + charges, bars if detailed else 0, assets)),
        trail=np.empty((traced_bars, len(codes.TRAIL), assets)),
    )


def trade_terms(decisions: Decisions, limits_targets: bool) -> TradeTerms:
    return TradeTerms(decisions.all_terms, decisions.all_origins, decisions.all_queues, not limits_targets)


def variant(
    kernel: Any, arguments: Sequence[object], terms: Coefficients, decisions: Decisions
) -> Callable[..., Any]:
    """A kernel has two variants: without limits, frictions and trades, and for any mix of them."""
    if not is_jitted(kernel):  # NUMBA_DISABLE_JIT is set
        return kernel
    given = dict(zip(inspect.signature(kernel).parameters, arguments, strict=True))
    optional: dict[str, object] = {}
    if any(given[name] is not None for name in ("bounds", "risks", "frictions", "trades")):
        optional = {**terms.examples, "trades": trade_terms(decisions, limits_targets=True)}
    types = []
    for name, value in given.items():
        own = numba.typeof(optional[name] if value is None and optional else value)
        types.append(numba.optional(own) if name in optional else own)
    return kernel.compile(tuple(types))
