"""What the optimiser learns that its scores are worth. benchmarks/skill.py measures the same over seeds."""

import numpy as np
import pytest
from planted_signal import follow, planted_market

import btfactor as bf

YEAR = 260
START = 70
FUND = bf.Optimal(tracking_error=0.04), {"long_only": True}
NEUTRAL = bf.Optimal(volatility=0.04), {"net": 0}


def paying(effect, bars, life=10.0, names=120):
    """A market whose returns gain `effect` of the last signal, in specific standard deviations."""

    def spoil(fields):
        fields["return"] += 0.0175 * effect(fields["signal"].shift().fillna(0))

    return planted_market(names=names, bars=START + bars, ic=0, life=life, spoil=spoil)


def run(market, rule, limits, **terms):
    """By decision: the learnt IC, if any, and the turnover of that bar."""
    result = follow(market, rule, START, costs={"trade_bps": 10}, limits=limits, **{"delay": 1} | terms)
    assert "target_missed" not in set(result.events["kind"])
    learnt = result.diagnostics[0].table["IC"].to_numpy() if result.diagnostics else None
    return learnt, result.tables["bars"]["turnover"].to_numpy()


def test_it_stops_trading_within_a_year_of_a_signals_death_and_resumes_on_its_return():
    ics = np.repeat([0.05, 0, 0.05], [START + 100, YEAR + 40, 130])
    market = paying(lambda signal: signal.mul(ics, axis=0), len(ics) - START, names=200)
    _, turnover = run(market, *FUND)
    alive = turnover[20:100].mean()
    assert turnover[100 + YEAR - 40 : 100 + YEAR + 40].mean() < 0.2 * alive
    assert turnover[-30:].mean() > 0.7 * alive


def test_a_long_only_fund_expects_little_of_a_signal_on_the_short_side():
    market = paying(lambda signal: -0.4 * (signal < -1.28), YEAR)  # an IC of 0.07 over all names
    rule, limits = FUND
    learnt, turnover = run(market, rule, limits)
    _, trusting = run(market, rule.changed({"ic": 0.07}), limits)
    assert learnt[-60:].mean() < 0.02
    assert turnover[-100:].mean() < 0.6 * trusting[-100:].mean()
    assert run(market, *NEUTRAL, end=market.dates[START + 100])[0][-1] > 0.04


def test_what_a_limit_hedges_is_no_skill():
    def spoil(fields):
        tilts = np.array([1.0, -1.0, 0.5, -0.5])[np.arange(120) % 4]
        fields["signal"] += tilts
        fields["return"] += 0.004 * tilts

    market = planted_market(names=120, bars=START + 200, ic=0, spoil=spoil)
    rule = bf.Optimal(volatility=0.04, risk={"components": 1})
    assert run(market, rule, {"net": 0}, rebalance=5)[0][-1] > 0.02
    assert run(market, rule, {"net": 0, "groups": {"sector": 0.001}}, rebalance=5)[0][-1] < 0.01


@pytest.mark.parametrize(("fill", "overnight", "ic"), [("open", 0, 0.2), ("open", 1, 0), ("close", 0, 0)])
def test_only_what_follows_the_fill_counts(fill, overnight, ic):
    def spoil(fields):
        move = 0.2 * 0.0175 * fields["signal"].shift().fillna(0)
        fields["return"] += move
        fields["close"] = 50 * (1 + fields["return"]).cumprod()
        fields["open"] = fields["close"].shift() * (1 + overnight * move)

    market = planted_market(bars=START + 60, ic=0, life=1.0, spoil=spoil)
    assert run(market, *NEUTRAL, fill=fill)[0][-1] == pytest.approx(ic, abs=0.05)


def test_a_move_that_follows_a_locked_price_is_no_skill():
    def spoil(fields):
        best = fields["signal"] > 1.5
        fields["return"] += 0.1 * best.shift(1, fill_value=False) + 0.02 * best.shift(2, fill_value=False)

    market = planted_market(bars=START + 60, ic=0, life=1.0, spoil=spoil)
    rule, limits = NEUTRAL
    assert run(market, rule, limits)[0][-1] > 0.05
    assert run(market, rule, limits | {"daily_move": 0.05})[0][-1] < 0.03


def test_a_monthly_rule_learns_what_a_score_earns_over_the_whole_month():
    market = planted_market(names=100, bars=START + 2 * YEAR, ic=0.1, life=10.0)
    learnt, _ = run(market, *NEUTRAL, rebalance=21)
    assert learnt[-1] == pytest.approx(0.1 * np.mean(0.9 ** np.arange(1, 22)), abs=0.015)


def test_a_signal_that_loses_is_dropped_and_not_reversed_unless_the_user_vouches_for_it():
    market = paying(lambda signal: -0.1 * signal, 80)
    rule, limits = NEUTRAL
    learnt, turnover = run(market, rule, limits)
    assert 0 < learnt[-1] < 0.001
    assert turnover[-30:].mean() < 0.01
    learnt, turnover = run(market, rule.changed({"ic": 0.03}), limits)
    assert learnt is None
    assert turnover[-30:].mean() > 0.1


def test_the_tear_sheet_shows_what_was_expected_and_earned():
    result = follow(planted_market(bars=START + 200, ic=0.1), NEUTRAL[0], START)
    table = result.diagnostics[0].table
    late = table.iloc[-1] - table.iloc[-101]
    # At a risk of 1% a year, the book earns the IC times the root of its breadth, in percent.
    assert late["Earned"] == pytest.approx(0.01 * 0.1 * np.sqrt(55 * YEAR) * 100 / YEAR, rel=0.3)
    assert late["Expected"] == pytest.approx(late["Earned"], rel=0.3)
    assert "paper book of its own bets" in bf.tear_sheet(result).html
