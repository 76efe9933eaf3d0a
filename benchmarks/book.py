"""A net Sharpe ratio and its gradient through `learn.Book`, against the same accounting looped in torch."""

import numpy as np
import torch

import btfactor as bf
from benchmarks.timing import best_seconds, show
from btfactor.api.feed import Feed, Fields
from btfactor.api.view import Scope, View
from btfactor.learn import Book, scale_to_gross

RATE = 5e-4


def book_of(market, decisions, **terms):
    """The book that a fit on the last bar would get."""
    settings = bf.Settings(rebalance="daily", delay=0, **terms)
    return Book(View(Scope(Feed(Fields(market)), settings, train=decisions - 1), len(market.dates) - 1))


def loop_returns(weights, market, cap):
    """Drift, interest, a flat cost and a turnover cap: the least that a user would write."""
    moves = torch.tensor(market.returns[-len(weights) :])
    rates = market.risk_free[-len(weights) :]
    positions = torch.zeros_like(weights[0])
    equity = torch.ones((), dtype=weights.dtype)
    equities = []
    for target, move, rate in zip(weights, moves, rates, strict=True):
        equity = equity + positions @ move + (equity - positions.sum()) * rate
        positions = positions * (1 + move)
        trade = target * equity - positions
        if cap:
            trade = trade * (cap * equity / trade.abs().sum()).clamp(max=1)
        positions = positions + trade
        equity = equity - RATE * trade.abs().sum()
        equities.append(equity)
    curve = torch.stack(equities)
    return curve[1:] / curve[:-1] - 1


def compare(decisions, assets, cap):
    market = bf.synthetic_market(assets, years=decisions // 250 + 1, gaps=False)
    book = book_of(market, decisions, costs={"trade_bps": RATE * 1e4}, limits={"turnover": cap})
    weights = scale_to_gross(torch.randn(decisions, assets, dtype=torch.float64)).requires_grad_()

    def gradient(returns):
        return torch.autograd.grad(returns.mean() / returns.std(), weights)[0]

    np.testing.assert_allclose(
        gradient(book.returns(weights)), gradient(loop_returns(weights, market, cap)), atol=1e-8
    )
    ours = best_seconds(lambda: gradient(book.returns(weights)), repeats=10)
    theirs = best_seconds(lambda: gradient(loop_returns(weights, market, cap)))
    show(
        f"{decisions} days x {assets} assets{', turnover cap' if cap else ''}",
        ours,
        "a loop in torch",
        theirs,
    )
    # The loop knows nothing of halts, listings or leavers, so its time would be the same.
    rough = bf.synthetic_market(assets, years=decisions // 250 + 1)
    book = book_of(rough, decisions, costs={"trade_bps": RATE * 1e4}, limits={"turnover": cap})
    weights = weights.detach()[:, : rough.known[-1]].contiguous().requires_grad_()
    ours = best_seconds(lambda: gradient(book.returns(weights)), repeats=10)
    show("The same with halts, listings and leavers", ours, "the loop, without them", theirs)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for size in (125, 500), (1250, 500), (125, 5000):
        for turnover in None, 0.3:
            compare(*size, turnover)
