"""An order at the open knows no close of its own bar, whatever else the account holds."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.engine.account import open_ledger
from small_markets import random_prices, table

PRICES = random_prices(0, bars=40, assets=4).rename_axis("date")
OPENS = PRICES * np.random.default_rng(1).lognormal(0, 0.01, PRICES.shape)
DAY = PRICES.index[30]
STOCKS = ["A0", "A1", "A2"]
KINDS = ["stock without an open", "future", "factor", "currency"]


def market_with(kind, move=0.0):
    """A3 is of that `kind`, and closes higher by `move` from `DAY` on."""
    late = PRICES["A3"] * np.where(PRICES.index >= DAY, 1 + move, 1.0)
    closes = PRICES[STOCKS]
    opens = OPENS[STOCKS]
    options = {}
    if kind == "stock without an open":
        closes = closes.assign(A3=late)
    elif kind == "future":
        contracts = late.reset_index(name="close").assign(asset="A3", contract="2020-12")
        terms = pd.DataFrame({"multiplier": 10.0, "margin": 100.0}, ["A3"])
        options = {"futures": {"contracts": contracts}, "instruments": terms}
    elif kind == "factor":
        options = {"factors": late.pct_change().to_frame()}
    else:
        euros = pd.DataFrame({"currency": "EUR"}, STOCKS)
        options = {"instruments": euros, "currency": "USD", "fx": (late / 50).to_frame("EURUSD")}
    fields = {"close": closes, "open": opens}
    return bf.Market.from_prices(closes, fields=fields, benchmark="equal_weight", **options)


def random_targets(market):
    weights = np.random.default_rng(2).uniform(0.2, 0.9, market.returns.shape)
    return pd.DataFrame(weights, market.dates, market.assets).iloc[1:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "limits", [{}, {"gross": 1.5, "lot_size": 10}, {"turnover": 0.2}, {"active": {"position": 0.1}}]
)
def test_a_close_changes_no_order_at_its_own_open(kind, limits):
    shares = []
    for move in -0.1, 0.1:
        market = market_with(kind, move)
        terms = {"fill": "open", "limits": limits, "costs": {"per_share": 1e-9}, "end": DAY}
        trades = bf.replay(random_targets(market), market, **terms).trades
        shares.append(trades[(trades["date"] == DAY) & trades["asset"].isin(STOCKS)]["shares"])
    assert len(shares[0])
    np.testing.assert_allclose(*shares, atol=1e-5)


def test_the_shares_are_those_of_the_opens_and_the_closes_before():
    closes = table(A=[10, 10, 15], B=[20, 20, 30])
    market = bf.Market.from_prices(closes, fields={"close": closes, "open": table(A=[10, 10, 12])})
    result = bf.replay(pd.DataFrame(0.5, closes.index[:2], ["A", "B"]), market, fill="open", capital=1000)
    # At the last open, 50 shares of A are worth 600, and 25 of B are still known at 500.
    assert result.positions.iloc[-1].tolist() == pytest.approx([550 / 12 * 15, 550 / 20 * 30])


def test_a_factor_that_is_not_held_changes_no_bit():
    plain = bf.Market.from_prices(PRICES[STOCKS], fields={"close": PRICES[STOCKS], "open": OPENS[STOCKS]})
    terms = {"fill": "open", "costs": {"trade_bps": 10}, "limits": {"gross": 1, "minimum_trade": 5e4}}
    one, other = (bf.replay(random_targets(plain), each, **terms) for each in (plain, market_with("factor")))
    np.testing.assert_array_equal(one.equity, other.equity)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limits", [{}, {"turnover": 0.4, "gross": 1.8}])
def test_the_gradient_follows(kind, limits):
    market = market_with(kind)
    settings = bf.Settings(fill="open", costs={"trade_bps": 10}, limits=limits | {"whole_contracts": False})
    ledger = open_ledger(market, settings.on(market.clock))
    bars = np.arange(1, len(market.dates) - 1)
    targets = random_targets(market).to_numpy()[:-1]
    traced = ledger.traced(bars, targets)
    random = np.random.default_rng(0)
    loss = random.normal(size=len(traced.equities))
    step = 1e-7 * random.normal(size=targets.shape)
    up, down = (ledger.traced(bars, targets + side * step).equities @ loss for side in (1, -1))
    assert (traced.gradient(loss) * step).sum() == pytest.approx((up - down) / 2, rel=1e-5)
