"""Limits on the weights less the benchmark's."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from planted_signal import planted_market

import btfactor as bf


@pytest.mark.parametrize("seed", range(6))
def test_the_book_is_the_nearest_within_them(seed):
    market = planted_market(seed, names=20, bars=90)
    today = market.dates[-2]
    asked = np.random.default_rng(seed).dirichlet(np.ones(20))
    active = {"position": 0.03, "groups": {"sector": 0.01}, "beta": 0.01, "factors": {"signal": (0.02, 0.05)}}
    limits = {"long_only": True, "net": (1, 1), "groups": {"sector": 0.6}, "active": active}
    result = bf.replay(pd.DataFrame([asked], [today], market.assets), market, delay=0, limits=limits)

    caps = market.frame("market_cap")
    benchmark = caps.div(caps.sum(axis=1), axis=0)
    returns = market.frame("return").loc[:today].iloc[1:]
    index = (benchmark.shift() * returns).sum(axis=1)[returns.index]
    betas = returns.apply(index.cov).to_numpy() / index.var()
    sectors = pd.get_dummies(market.groups["sector"]).to_numpy(float)
    weights = cp.Variable(20)
    bets = weights - benchmark.loc[today].to_numpy()
    tilt = bets @ market.frame("signal").loc[today].to_numpy()
    rules = [weights >= 0, cp.sum(weights) == 1, cp.abs(bets) <= 0.03, cp.abs(bets @ sectors) <= 0.01]
    rules += [weights @ sectors <= 0.6, cp.abs(bets @ betas) <= 0.01, tilt >= 0.02, tilt <= 0.05]
    cp.Problem(cp.Minimize(1e4 * cp.sum_squares(weights - asked)), rules).solve(cp.CLARABEL)
    np.testing.assert_allclose(result.achieved.iloc[0], weights.value, atol=2e-6)
    assert {"active.position", "active.groups.sector"} <= set(result.events["detail"])


@pytest.mark.parametrize("fill", ["close", "open"])
def test_no_room_at_all_holds_the_benchmark_as_it_stands_at_the_fill(fill):
    moves = np.linspace(0.99, 1.01, 5)
    market = planted_market(
        names=5, bars=30, spoil=lambda fields: fields.update(open=fields["close"].shift() * moves)
    )
    asked = pd.DataFrame({"A000": 1.0}, market.dates[[20]])
    result = bf.replay(asked, market, delay=1, fill=fill, limits={"active": {"position": 0}})
    caps = market.frame("market_cap")
    caps = caps.iloc[21] if fill == "close" else caps.iloc[20] * moves
    np.testing.assert_allclose(result.achieved.iloc[0], caps / caps.sum())


def test_a_position_limit_that_clashes_holds_and_is_reported():
    market = planted_market(names=5, bars=30, benchmark="equal_weight")
    asked = pd.DataFrame(0.2, market.dates[[20]], market.assets)
    result = bf.replay(asked, market, limits={"position": 0.1, "active": {"position": 0.02}})
    np.testing.assert_allclose(result.achieved, 0.1)
    assert "limit_breach" in set(result.events["kind"])


@pytest.mark.parametrize(
    ("active", "message"),
    [
        (0.02, "limits.active is 0.02.*Choose from: position"),
        ({"positon": 0.02}, "position"),
        ({"position": -1}, "limits.active.position"),
        ({"groups": {"secter": 0.1}}, "limits.active.groups.secter"),
        ({"beta": "low"}, "limits.active.beta"),
    ],
)
def test_bad_ones_are_refused(active, message):
    market = planted_market(names=5, bars=30)
    with pytest.raises(bf.InputError, match=message):
        bf.replay(pd.DataFrame(0.2, market.dates[[20]], market.assets), market, limits={"active": active})


def test_they_need_a_benchmark_with_weights():
    market = planted_market(names=5, bars=30, benchmark=None)
    with pytest.raises(bf.InputError, match="cap_weight"):
        bf.replay(
            pd.DataFrame(0.2, market.dates[[20]], market.assets), market, limits={"active": {"position": 0.1}}
        )


def test_a_formula_is_limited_as_the_same_field_would_be():
    def with_field(fields):
        logs = np.log(fields["market_cap"])
        fields["big"] = logs.sub(logs.mean(axis=1), axis=0).div(logs.std(axis=1), axis=0)

    market = planted_market(names=20, bars=30, spoil=with_field)
    asked = pd.DataFrame(0.05, market.dates[[20]], market.assets)

    def book(name):
        return bf.replay(asked, market, limits={"active": {"factors": {name: 0.01}}}).achieved.iloc[0]

    assert not np.allclose(book("big"), 0.05, atol=1e-3)
    np.testing.assert_allclose(book("zscore(size)"), book("big"), atol=1e-6)
    with pytest.raises(bf.InputError, match="Did you mean 'size'"):
        book("zscore(sise)")
