import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import btfactor as bf
from small_markets import random_weights, rough_market, table


def shaped(weights, prices=None, **limits):
    prices = table(**{name: [1] * (len(weights) + 1) for name in weights}) if prices is None else prices
    result = bf.replay(weights, bf.Market.from_prices(prices), delay=0, limits=bf.Limits(**limits))
    last = result.events[result.events["date"] == weights.index[-1]]
    return (
        result.achieved.iloc[-1].tolist(),
        last["detail"][last["kind"] == "limit"].tolist(),
        set(last["kind"]),
    )


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"gross": 0.6}, [0.4, 0.1, -0.1, 0]),
        ({"position": 0.3}, [0.3, 0.2, -0.2, 0]),
        ({"net": 0.5}, [0.7, 0.1, -0.3, 0]),
        ({"net": (1.1, 2)}, [0.9, 0.3, -0.1, 0]),
        ({"long_only": True}, [0.8, 0.2, 0, 0]),
        ({"turnover": 0.3}, [0.2, 0.05, -0.05, 0]),
    ],
)
def test_each_limit_shapes_the_trade_and_is_named(limits, expected):
    weights, bound, _ = shaped(table(A=[0.8], B=[0.2], C=[-0.2], D=[0]), **limits)
    assert (weights, bound) == (pytest.approx(expected), list(limits))


def test_a_limit_that_does_not_bind_changes_nothing():
    assert shaped(table(A=[0.5], B=[-0.5]), gross=1, net=0, position=0.5, turnover=1) == (
        [0.5, -0.5],
        [],
        set(),
    )


def test_risk_limits_beat_the_turnover_cap_but_only_by_what_they_need():
    prices = table(A=[1, 11], B=[1, 1])
    weights, _, kinds = shaped(table(A=[0.1, 0], B=[0, 0.3]), prices, position=0.3, turnover=0.1)
    assert weights == pytest.approx([0.3, 0])
    assert "limit_breach" in kinds


def test_the_turnover_left_after_a_repair_goes_to_the_request():
    prices = table(A=[1, 11], B=[1, 1])
    weights, _, kinds = shaped(table(A=[0.1, 0.3], B=[0, 0.3]), prices, position=0.3, turnover=0.35)
    assert (weights, kinds) == (pytest.approx([0.3, 0.1]), {"limit"})


def test_a_halted_position_uses_up_gross():
    weights, _, _ = shaped(table(A=[0.6, 0], B=[0, 1]), table(A=[1, np.nan], B=[1, 1]), gross=1)
    assert weights == pytest.approx([0.6, 0.4])


@settings(max_examples=60)
@given(
    st.integers(0, 10_000),
    st.fixed_dictionaries(
        {},
        optional={
            "gross": st.floats(0.5, 2),
            "net": st.sampled_from([0.0, 0.2, (0.1, 0.4)]),
            "position": st.floats(0.1, 0.4),
            "turnover": st.floats(0.05, 1),
            "long_only": st.just(True),
        },
    ),
    st.sampled_from([0, 20]),
)
def test_limits_hold_after_every_trade_unless_an_event_says_why_not(seed, given_limits, bps):
    market, limits = rough_market(seed), bf.Limits(**given_limits)
    weights = random_weights(seed, market.frame("index"), every=3, gross=2)
    result = bf.replay(weights, market, limits=limits, costs=bf.Costs(trade_bps=bps))
    bars, events = result.tables["bars"], result.events
    held = result.positions.div(bars["equity"] + bars["cost_trading"], axis=0)
    breaches = events[events["kind"] == "limit_breach"]
    about_turnover = breaches["detail"].str.contains("turnover")
    named = events["date"][events["kind"] == "drift"].tolist() + breaches["date"][~about_turnover].tolist()
    # An order that fills late does not repair drift. test_combinations.py holds it to making none worse.
    due = held.index[np.minimum(held.index.searchsorted(weights.index) + 1, len(held) - 1)][:-1]
    checked = held[(bars["turnover"] > 0) & held.index.isin(due) & ~held.index.isin(named)]
    lowest, highest = limits.net_range
    assert (checked.abs().sum(axis=1) <= (limits.gross or np.inf) + 1e-9).all()
    assert checked.sum(axis=1).between(lowest - 1e-9, highest + 1e-9).all()
    assert (checked.abs().max(axis=1) <= (limits.position or np.inf) + 1e-9).all()
    slack = 1e-9
    assert not limits.long_only or (held >= -slack).all(axis=None)
    turnover = bars["turnover"].drop(breaches["date"][about_turnover])
    assert (turnover <= (limits.turnover or np.inf) + slack).all()


@given(st.integers(0, 10_000))
def test_no_risk_limit_is_breached_when_every_name_can_trade(seed):
    market = bf.synthetic_market(assets=8, years=3, frequency="monthly", seed=seed, gaps=False)
    limits = bf.Limits(gross=1, net=(0.1, 0.2), position=0.2, turnover=0.3)
    result = bf.replay(random_weights(seed, market.frame("index"), gross=2), market, limits=limits)
    assert not result.events["detail"].str.contains("cannot").any()
    assert result.achieved.sum(axis=1).between(0.1 - 1e-9, 0.2 + 1e-9).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bf.Limits(gross=-1),
        lambda: bf.Limits(net=(1, 0)),
        lambda: bf.Limits(gross=1, net=(2, 3)),
        lambda: bf.Costs(trade_bps=np.nan),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(bf.InputError, match=r"limits\.|costs\."):
        make()
