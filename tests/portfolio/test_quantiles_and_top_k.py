"""The built-in portfolio rules, against worked examples and plain loops."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from small_markets import random_prices, rough_market, rough_tables

PRICES = random_prices(3, bars=60, assets=20)
MARKET = bf.Market.from_prices(PRICES)
NOISE = np.random.default_rng(1).normal(size=PRICES.shape)
SCORES = pd.DataFrame(NOISE, PRICES.index, PRICES.columns).ewm(span=5).mean()
DAILY = {"rebalance": "daily", "delay": 0}


class Given(bf.Strategy):
    def forecast(self, view):
        return SCORES.loc[view.date]


class Noisy(bf.Strategy):
    def forecast(self, view):
        return np.random.default_rng(view.bar).normal(size=len(view.assets))


def requested(rule, market=MARKET, **terms):
    return bf.backtest(Given(portfolio=rule), market, **DAILY | terms).requested[PRICES.columns]


def book(longs, shorts):
    weights = pd.Series(0.0, PRICES.columns)
    weights[list(longs)] = 0.5 / len(longs)
    weights[list(shorts)] = -0.5 / len(shorts)
    return weights


@pytest.mark.parametrize("delay", [0, 1, 3])
@pytest.mark.parametrize(("buffer", "tranches"), [(0.2, 1), (0, 4), (0.2, 3)])
def test_buffers_and_tranches_agree_with_a_plain_loop(buffer, tranches, delay):
    found = requested(bf.Quantiles(fraction=0.1, buffer=buffer, tranches=tranches), delay=delay)
    band = 2 + round(20 * buffer)
    parts = [(set(), set())] * tranches
    for step, date in enumerate(found.index):
        best = list(SCORES.loc[date].sort_values(ascending=False).index)
        longs, shorts = parts[step % tranches]
        longs = set(best[:2]) | (longs & set(best[:band]))
        shorts = set(best[-2:]) | (shorts & set(best[-band:]))
        parts[step % tranches] = longs, shorts
        expected = sum(book(*part) for part in parts if part[0]) / tranches
        np.testing.assert_allclose(found.loc[date], expected, atol=1e-15)


def test_rules_made_inside_decide_keep_their_own_tranches():
    class Inside(bf.Strategy):
        def decide(self, view):
            scores = SCORES.loc[view.date]
            return 3 * bf.Quantiles(tranches=3)(view, scores) + bf.Quantiles(tranches=3)(view, -scores)

    found = bf.backtest(Inside(), MARKET, **DAILY).requested[PRICES.columns]
    np.testing.assert_allclose(found, 2 * requested(bf.Quantiles(tranches=3)), atol=1e-15)


def test_tranches_ask_for_no_name_that_has_left_and_stay_neutral():
    market = rough_market(2, assets=16)
    asked = bf.backtest(Noisy(portfolio={"fraction": 0.3, "tranches": 5}), market, **DAILY).requested
    universe = pd.DataFrame(market.universe, market.dates, market.assets).reindex_like(asked)
    assert not asked[~universe].fillna(0).any(axis=None)
    np.testing.assert_allclose(asked.sum(axis=1), 0, atol=1e-15)


@pytest.mark.parametrize("weighting", ["score", "inverse_volatility", "cap"])
def test_a_side_is_shared_out_by_size(weighting):
    caps = PRICES * np.arange(1, 21)
    slipped = caps.copy()
    slipped.iloc[40:] *= np.where(np.arange(20) % 2, 1000, 1)
    market = bf.Market.from_prices(PRICES, fields={"market_cap": slipped})
    bars = 20 if weighting == "inverse_volatility" else None
    found = requested(bf.Quantiles(fraction=0.25, weighting=weighting, volatility_bars=bars), market).iloc[45]
    scores = SCORES.loc[found.name]
    sizes = {
        "score": (scores - scores.median()).abs(),
        "inverse_volatility": 1 / PRICES.pct_change().rolling(20).std().loc[found.name],
        "cap": caps.loc[found.name],
    }[weighting]
    for names, total in ((scores.nlargest(5).index, 0.5), (scores.nsmallest(5).index, -0.5)):
        np.testing.assert_allclose(found[names], total * sizes[names] / sizes[names].sum())
    assert np.count_nonzero(found) == 10


def inverse_volatility_weights(returns, **data):
    rule = bf.Quantiles(fraction=1, long_only=True, weighting="inverse_volatility", volatility_bars=40)
    market = bf.Market.from_returns(returns, **data)
    return requested(rule, market).iloc[-2]


def test_inverse_volatility_gives_a_bill_its_full_weight():
    returns = PRICES.pct_change()
    returns.iloc[:, 0] /= 200
    found = inverse_volatility_weights(returns)
    sizes = 1 / returns.rolling(40).std().loc[found.name]
    np.testing.assert_allclose(found, sizes / sizes.sum())


@pytest.mark.parametrize("stale", [0.0, 1e-8])
def test_inverse_volatility_does_not_take_a_stale_price_for_a_safe_one(stale):
    returns = PRICES.pct_change()
    fresh = inverse_volatility_weights(returns)
    returns.iloc[5:, 0] = stale * NOISE[5:, 0]
    returns.iloc[32:, 1] = stale * NOISE[32:, 1]
    found = inverse_volatility_weights(returns)
    assert found.iloc[0] == 0
    assert found.iloc[1] == pytest.approx(fresh.iloc[1], rel=0.4)


def test_within_groups_each_is_neutral_and_has_its_share_of_the_names():
    sectors = pd.Series(["banks"] * 12 + ["mines"] * 7 + ["alone"], PRICES.columns)
    market = bf.Market.from_prices(PRICES, groups=sectors.to_frame("sector"))
    found = requested(bf.Quantiles(fraction=0.25, within="sector"), market).iloc[9]
    scores = SCORES.loc[found.name]
    banks = scores[:12].sort_values().index
    mines = scores[12:19].sort_values().index
    expected = book(banks[-3:], banks[:3]) * 12 / 19 + book(mines[-1:], mines[:1]) * 7 / 19
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("delay", [0, 1])
def test_top_k_agrees_with_a_plain_loop(delay):
    result = bf.backtest(Given(portfolio=bf.TopK(6, 2)), MARKET, rebalance="daily", delay=delay, capital=100)
    shares = {}
    cash = 100.0
    order = None

    def worth(prices):
        return cash + sum(count * prices[name] for name, count in shares.items())

    def decide(prices, scores):
        best = [name for name in scores.sort_values(ascending=False).index if name not in shares]
        pool = sorted([*shares, *best[: 2 + 6 - len(shares)]], key=scores.get)
        sold = [name for name in pool[:2] if name in shares]
        bought = best[: 6 - len(shares) + len(sold)]
        free = cash + sum(shares[name] * prices[name] for name in sold)
        return sold, {name: 0.95 * free / len(bought) / worth(prices) for name in bought}

    for date, prices in PRICES.iterrows():
        order = order if delay else decide(prices, SCORES.loc[date])
        equity = worth(prices)
        sold, bought = order or ([], {})
        for name in sold:
            cash += shares.pop(name) * prices[name]
        for name, weight in bought.items():
            shares[name] = weight * equity / prices[name]
            cash -= weight * equity
        order = decide(prices, SCORES.loc[date])
        held = result.positions.loc[date]
        assert held[held != 0].to_dict() == pytest.approx({n: c * prices[n] for n, c in shares.items()})
    assert len(result.trades) > 50


def test_top_k_spends_the_cash_of_a_blocked_purchase_that_it_drops():
    class Turning(bf.Strategy):
        def forecast(self, view):
            return pd.Series([3, 2, 1] if view.bar == 0 else [0, 2, 1], list("ABC"), float)

    prices = pd.DataFrame(10.0, pd.bdate_range("2021-03-01", periods=4), list("ABC"))
    prices.iloc[1:3, 0] = np.nan
    result = bf.backtest(Turning(portfolio=bf.TopK(2, 1)), bf.Market.from_prices(prices), rebalance="daily")
    assert result.weights.iloc[-1].to_dict() == pytest.approx({"A": 0, "B": 0.475, "C": 0.95 * 0.525})


@pytest.mark.parametrize("delay", [0, 1, 2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_top_k_through_halts_never_resizes_or_borrows_and_sells_leavers(seed, delay):
    prices, options = rough_tables(seed, assets=24)
    # Prices all but stand still, so that only a blocked order could make it borrow.
    options["delistings"]["return"] = 0.0
    market = bf.Market.from_prices(prices**0.01, **options)
    result = bf.backtest(Noisy(portfolio=bf.TopK(8, 2)), market, rebalance="daily", delay=delay)
    after = result.positions.stack()[pd.MultiIndex.from_frame(result.trades[["date", "asset"]])].to_numpy()
    assert ((after == 0) | np.isclose(after, result.trades["amount"])).all()
    assert result.weights.sum(axis=1).max() < 1.001
    assert result.weights.sum(axis=1).iloc[10:].mean() > 0.65
    assert (result.weights > 0).sum(axis=1).median() in ((7, 8) if delay > 1 else (8,))
    left = np.flatnonzero(market.member[:, market.assets.get_loc("A3")])[-1]
    assert not result.weights["A3"].iloc[left + delay + 6 :].any()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (bf.Quantiles(fraction=0.6), "fraction is 0.6"),
        (bf.Quantiles(buffer=0.45), "at most 0.4"),
        (bf.Quantiles(buffer=-0.1), "buffer is -0.1"),
        (bf.Quantiles(tranches=0), "tranches is 0"),
        (bf.Quantiles(within="sector"), "Add data.groups"),
        (bf.Quantiles(weighting="cap"), "no market_cap"),
        (bf.TopK(0), "hold is 0"),
        (bf.TopK(spend=95), "spend is 95"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rule, message):
    with pytest.raises(bf.InputError, match=message):
        requested(rule)


def test_a_window_for_volatility_needs_the_weighting_that_reads_it():
    with pytest.raises(bf.InputError, match="set weighting to inverse_volatility"):
        bf.Quantiles(volatility_bars=20).check()


def test_a_masked_score_is_no_score():
    score = np.ma.masked_array([9.0, 1, 2, 3, 4], [True, False, False, False, False])
    assert bf.long_short(score, 0.25).tolist() == [0, -0.5, 0, 0, 0.5]
    assert bf.long_only(score, 0.25).tolist() == [0, 0, 0, 0, 1]
