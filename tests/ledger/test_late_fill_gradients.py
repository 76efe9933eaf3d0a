"""The ledger's gradient through an order that fills late, against finite differences."""

import numpy as np
import pytest

import btfactor as bf
from btfactor.engine.account import open_ledger
from btfactor.ledger.kernels import codes
from small_markets import table

NAN = np.nan


def traced_with_checked_gradient(prices, bars, targets, **terms):
    market = bf.Market.from_prices(prices)
    ledger = open_ledger(market, bf.Settings(capital=1, costs={"trade_bps": 10}, **terms).on(market.clock))
    bars, targets = np.array(bars), np.array(targets)
    traced = ledger.traced(bars, targets)
    gradient = traced.gradient(np.ones(len(traced.equities)))
    for cell in np.ndindex(targets.shape):
        if targets[cell]:
            step = np.zeros(targets.shape)
            step[cell] = 1e-6
            up, down = (ledger.traced(bars, targets + sign * step).equities.sum() for sign in (1, -1))
            assert gradient[cell] == pytest.approx((up - down) / 2e-6, abs=1e-6)
    return traced


def test_purchases_that_find_too_little_cash():
    prices = table(A=[10, NAN, 11, 13, 12, 12], B=[10, NAN, 9, 8, 9, 9], C=[10, 10, 16, 15, 17, 17])
    traced = traced_with_checked_gradient(prices, [0, 4], [[0.3, 0.2, 0.45], [0.3, 0.3, 0.3]])
    assert 0 < traced.book.totals[2, codes.UNFUNDED] < 1


def test_a_sale_that_the_net_limit_cuts():
    prices = table(A=[10, 10, NAN, 11, 12, 13, 12], B=[10, 10, 9, 8, 9, 10, 9], C=[10, 10, 11, 12, 11, 9, 9])
    targets = [[0.4, 0.2, 0.3], [0, 0.5, 0.42], [0.3, 0.3, 0.3]]
    traced = traced_with_checked_gradient(prices, [0, 1, 5], targets, limits={"net": (0.8, 1)})
    assert traced.book.book_codes[3] & codes.YIELDED
