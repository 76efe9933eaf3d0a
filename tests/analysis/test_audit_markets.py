import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.analysis.audit.markets import no_signal, scrambled
from btfactor.strategies.equal_weight import EqualWeight


@pytest.fixture(scope="module")
def market():
    market = bf.synthetic_market(assets=60, years=10, frequency="weekly", premium=0.5, factors=True)
    foretold = np.roll(market.returns, -1, axis=0)
    opens = market.field("close") / (1 + market.returns / 2)
    return market.replace(panels={**market.panels, "foretold": foretold, "open": opens})


class Foretold(bf.Strategy):
    def decide(self, view):
        return bf.long_only(view.latest("foretold"), where=view.universe)


def test_no_signal_keeps_the_markets_shape(market):
    null = no_signal(market)
    assert null.assets.equals(market.assets) and np.array_equal(null.universe, market.universe)
    np.testing.assert_array_equal(null.exits.bars, market.exits.bars)
    np.testing.assert_array_equal(np.abs(null.returns), np.abs(market.returns))
    real, tossed = np.nan_to_num(market.returns), np.nan_to_num(null.returns)
    np.testing.assert_allclose(tossed.T @ tossed, real.T @ real, atol=1e-12)


def test_no_signal_prices_follow_its_returns(market):
    null = no_signal(market)
    moves = null.frame("close").pct_change().to_numpy()
    known = np.isfinite(moves)
    np.testing.assert_allclose(moves[known], null.returns[known], atol=1e-12)
    np.testing.assert_allclose(
        null.field("close") / null.field("open") - 1,
        np.where(null.is_factor, np.nan, null.returns / 2),
        atol=1e-12,
    )


def test_a_gain_of_over_100_percent_does_not_become_a_negative_price(market):
    null = no_signal(market.replace(returns=np.abs(market.returns) * 30))
    assert np.nanmin(null.returns) == -np.nanmax(null.returns) > -1


@pytest.mark.parametrize("strategy", [EqualWeight(), Foretold()], ids=repr)
def test_nothing_earns_without_a_signal(market, strategy):
    def t(market):
        return bf.backtest(strategy, market, rebalance="weekly").metrics["sharpe"] * np.sqrt(10)

    scores = [t(no_signal(market, seed)) for seed in range(30)]
    assert t(market) > 8
    assert abs(np.mean(scores)) < 0.6 and 0.6 < np.std(scores) < 1.4


@pytest.mark.parametrize("bar", [0, 100, 250])
def test_scrambling_changes_the_future_and_only_that(market, bar):
    other, date = scrambled(market, bar), market.dates[bar]
    ours, theirs = market.until(date), other.until(date)
    assert ours.assets.equals(theirs.assets) and ours.delistings.equals(theirs.delistings)
    for name in market.fields:
        np.testing.assert_array_equal(ours.field(name), theirs.field(name))
        assert not other.frame(name)[market.assets].equals(market.frame(name))
    assert not other.delistings.sort_index().equals(market.delistings.sort_index())
    for asset, gone in other.delistings["bar"].items():
        assert not other.member[gone:, other.assets.get_loc(asset)].any()


def test_a_wide_market_is_scrambled_in_runs_that_leave_no_trace_of_its_bars_or_assets():
    random = np.random.default_rng(0)
    shape = 101, 1031
    returns = 0.01 * (random.normal(size=(shape[0], 1)) + random.normal(size=shape[1]))
    market = bf.Market.from_returns(pd.DataFrame(returns, pd.bdate_range("2020", periods=shape[0])))
    real = market.returns[1:]
    mixed = scrambled(market, 0, only="return").returns[1:]
    np.testing.assert_array_equal(np.sort(mixed, axis=None), np.sort(real, axis=None))
    assert (mixed == real).mean() < 0.001
    for axis in (0, 1):
        assert mixed.mean(axis).std() < 0.2 * real.mean(axis).std()
        assert abs(np.corrcoef(mixed.mean(axis), real.mean(axis))[0, 1]) < 0.3
