"""Limits on groups, beta, factors and volatility."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import btfactor as bf

DATES = pd.bdate_range("2020-01-01", periods=300)
TODAY = DATES[-2]


def random_market(random, names, **options):
    index, small = random.normal(0, 0.01, (2, len(DATES)))
    assets = [f"A{number:02d}" for number in range(names)]
    returns = np.outer(index, random.normal(1, 0.4, names)) + np.outer(small, random.normal(0, 1, names))
    returns = pd.DataFrame(returns + random.normal(0, 0.01, returns.shape), DATES, assets)
    groups = pd.DataFrame(
        {"sector": random.choice(list("ABCD"), names), "country": random.choice(["X", "Y", None], names)},
        assets,
    )
    size = pd.DataFrame(random.normal(0, 1e9, returns.shape), DATES, assets)
    hedges = pd.DataFrame({"SMB": small}, DATES)
    market = bf.Market.from_returns(
        returns,
        benchmark=pd.Series(index, DATES),
        groups=groups,
        factors=hedges,
        fields={"size": size},
        bars_per_year=252,
        **options,
    )
    return market, returns, groups, {"beta": index, "SMB": small}, size


def achieved(request, market, **limits):
    result = bf.replay(request.to_frame(TODAY).T, market, start=TODAY, delay=0, limits=limits)
    return result.achieved.iloc[0][request.index], result.events


def slopes(returns, factor):
    return np.polyfit(factor[-253:-1], returns.to_numpy()[-253:-1], 1)[0]


@pytest.mark.parametrize("seed", range(60))
def test_exposure_limits_give_the_nearest_portfolio(seed):
    random = np.random.default_rng(seed)
    names = int(random.integers(12, 60))
    market, returns, groups, factors, size = random_market(random, names)
    request = pd.Series(random.normal(0.01, 0.05, names) * (random.random(names) < 0.85), returns.columns)

    def bound(scale):
        return [0.0, scale * random.random(), tuple(np.sort(random.normal(0, scale / 3, 2)))][
            random.integers(3)
        ]

    limits = {
        "position": random.uniform(0.03, 0.1),
        "net": bound(0.3),
        "beta": bound(0.2),
        "groups": {"sector": bound(0.05), "country": bound(0.1)},
        "factors": {"SMB": bound(0.1), "size": bound(1e8)},
    }
    limits = {name: value for name, value in limits.items() if random.random() < 0.75}
    rows = [(np.ones(names), limits.get("net")), (slopes(returns, factors["beta"]), limits.get("beta"))]
    for grouping, own in limits.get("groups", {}).items():
        rows += [
            (members.to_numpy(float), own)
            for _, members in pd.get_dummies(groups[grouping].fillna("")).items()
        ]
    if "factors" in limits:
        rows.append((slopes(returns, factors["SMB"]), limits["factors"]["SMB"]))
        rows.append((size.loc[TODAY].to_numpy() / 1e9, np.divide(limits["factors"]["size"], 1e9)))
    weights = cp.Variable(names)
    rules = [cp.abs(weights) <= limits.get("position", 1e3) * (request.to_numpy() != 0)]
    for loadings, own in rows:
        if own is not None:
            lowest, highest = own if np.ndim(own) else (-own, own)
            rules += [loadings @ weights >= lowest, loadings @ weights <= highest]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(weights - request.to_numpy())), rules)
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-12)

    ours, events = achieved(request, market, **limits)
    assert (ours[request == 0] == 0).all() and ours.abs().max() <= limits.get("position", np.inf) + 1e-12
    assert ("limit_breach" in set(events["kind"])) == problem.status.startswith("infeasible")
    if weights.value is not None:
        np.testing.assert_allclose(ours, weights.value, atol=1e-6)
        weights.value = ours.to_numpy()
        assert max(np.max(rule.violation()) for rule in rules) < 1e-10


@pytest.fixture(scope="module")
def world():
    return random_market(np.random.default_rng(1), 20)


def test_a_sector_over_its_bound_gives_up_the_same_from_each_name():
    returns = pd.DataFrame(0.0, DATES, list("abcd"))
    market = bf.Market.from_returns(returns, groups={"a": "Oil", "b": "Oil", "c": "Banks", "d": "Banks"})
    request = pd.Series([0.4, 0.2, 0.3, 0.1], returns.columns)
    ours, events = achieved(request, market, groups={"sector": {"Oil": (0, 0.5)}})
    assert ours.tolist() == pytest.approx([0.35, 0.15, 0.3, 0.1], abs=1e-13)
    assert events[["kind", "detail"]].to_numpy().tolist() == [["limit", "groups.sector"]]


def test_a_factor_limit_leans_on_a_hedge_that_the_strategy_holds(world):
    market, returns, _, factors, _ = world
    request = pd.Series({"A00": 0.5, "SMB": 0.01})
    ours, events = achieved(request, market, factors={"SMB": 0})
    assert ours["SMB"] == pytest.approx(-ours["A00"] * slopes(returns, factors["SMB"])[0])
    assert events["detail"].tolist() == ["factors.SMB"]


def volatility(returns, weights):
    return np.sqrt(252 * ((returns.iloc[-64:-1] @ weights) ** 2).mean())


@pytest.mark.parametrize("size", [0.1, 3.0])
def test_the_volatility_target_scales_the_book_either_way(world, size):
    market, returns = world[:2]
    request = pd.Series(np.linspace(0.01, 0.09, 20) * size, returns.columns)
    ours, events = achieved(request, market, volatility_target=0.1, gross=5)
    np.testing.assert_allclose(ours, request * 0.1 / volatility(returns, request))
    assert events["detail"].tolist() == ["volatility_target"]


def test_gross_ends_the_levering_and_a_hedged_book_still_meets_its_target(world):
    market, returns, _, factors, _ = world
    request = pd.Series(np.linspace(-0.01, 0.02, 20), returns.columns)
    capped, _ = achieved(request, market, volatility_target=0.5, gross=1)
    np.testing.assert_allclose(capped, request / request.abs().sum())
    hedged, _ = achieved(request, market, volatility_target=0.1, gross=10, beta=0)
    assert volatility(returns, hedged) == pytest.approx(0.1)
    assert hedged @ slopes(returns, factors["beta"]) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_risk_limits_hold_on_every_bar_and_beat_the_turnover_cap(seed):
    random = np.random.default_rng(seed)
    market, returns, groups, factors, _ = random_market(random, 30)
    requests = pd.DataFrame(random.normal(0.01, 0.05, returns.shape), DATES, returns.columns)
    limits = bf.Limits(
        gross=1,
        position=0.06,
        turnover=0.02,
        beta=(0.1, 0.2),
        groups={"sector": 0.05},
        volatility_target=0.03,
    )
    result = bf.replay(requests, market, start=DATES[260], delay=0, limits=limits)
    for date, weights in result.achieved[returns.columns].iterrows():
        now = DATES.get_loc(date) + 1
        beta = np.polyfit(factors["beta"][now - 252 : now], returns.iloc[now - 252 : now] @ weights, 1)[0]
        assert 0.1 - 1e-9 <= beta <= 0.2 + 1e-9
        assert weights.groupby(groups["sector"]).sum().abs().max() <= 0.05 + 1e-9
        assert np.sqrt(252 * ((returns.iloc[now - 63 : now] @ weights) ** 2).mean()) <= 0.03 + 1e-9
        assert weights.abs().sum() <= 1 + 1e-9 and weights.abs().max() <= 0.06 + 1e-9
    turnover, events = result.tables["bars"]["turnover"], result.events
    assert set(turnover.index[turnover > 0.02 + 1e-9]) == set(
        events["date"][events["kind"] == "limit_breach"]
    )
    assert turnover.iloc[0] > 0.02


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"groups": {"sectors": 0.1}}, "Did you mean 'sector'"),
        ({"groups": {"sector": {"E": 0.1}}}, "no asset is in 'E'"),
        ({"groups": 0.1}, "Give a bound by name"),
        ({"groups": {"sector": (0.2, 0.1)}}, r"limits.groups.sector is \(0.2, 0.1\).*lowest first"),
        ({"factors": {"SBM": 0}}, "Did you mean 'SMB'"),
        ({"volatility_target": 0.1}, "Set limits.gross"),
        ({"volatility_target": 10, "gross": 1}, "0.1 for 10%"),
        ({"beta": 0}, "limits.beta has too little data .* 2020-01-01. Set start to 2020-03-27"),
        ({"volatility_target": 0.1, "gross": 1}, "volatility_target has too little data"),
    ],
)
def test_a_limit_that_cannot_be_applied_is_refused(world, limits, message):
    with pytest.raises(bf.InputError, match=message):
        bf.replay(pd.DataFrame({"A00": 1.0}, DATES[:1]), world[0], delay=0, limits=limits)


def test_the_projection_leaves_no_dust_to_pay_commission_on():
    random = np.random.default_rng(0)
    market, returns = random_market(random, 8)[:2]
    requests = pd.DataFrame(random.normal(0.05, 0.2, returns.shape), DATES, returns.columns)
    result = bf.replay(
        requests, market, limits={"net": 0, "long_only": True}, costs={"minimum_commission": 5}
    )
    assert result.trades.empty and (result.equity == 1e6).all()
