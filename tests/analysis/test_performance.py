import empyrical
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_runs import holding, random_returns

import btfactor as bf
from btfactor.analysis import performance
from btfactor.results.caveats import unpriced_positions
from btfactor.results.curves import underwater


def test_worst_drawdowns_count_the_starting_capital():
    dates = pd.date_range("2020-01-01", periods=7)
    returns = pd.DataFrame({"net": [-0.1, 0.05, 0.2, -0.2, -0.25, 0.1]}, dates[1:])

    worst = performance.worst_drawdowns(underwater(returns, dates[0])["net"])

    assert worst["depth"].tolist() == pytest.approx([-0.4, -0.1])
    assert worst.iloc[0, 1:].tolist() == [dates[3], dates[5], pd.NaT, 3]
    assert worst.iloc[1, 1:].tolist() == [dates[0], dates[1], dates[3], 3]


def test_rolling_ratios_agree_with_empyrical():
    returns = random_returns("monthly", 80)
    measured = holding(returns, market={"benchmark": returns["B"], "risk_free": 0.03}).measured
    excess, market = (measured[name] - measured["risk_free"] for name in ("return", "benchmark"))

    ratios = performance.rolling_ratios(measured, 36, 12).dropna()

    assert ratios["sharpe"].tolist() == pytest.approx(
        list(empyrical.roll_sharpe_ratio(excess, 36, period="monthly"))
    )
    assert ratios["beta"].tolist() == pytest.approx(list(empyrical.roll_beta(excess, market, 36)))


def test_a_spell_in_cash_has_no_rolling_sharpe():
    returns = random_returns(periods=200)
    weights = {"A": np.where(np.arange(200) < 100, 1.0, 0.0)}
    measured = holding(returns, weights, {"risk_free": 0.03}).measured
    assert performance.rolling_ratios(measured, 50, 252)["sharpe"].iloc[-40:].isna().all()


@given(seed=st.integers(0, 99), delay=st.integers(0, 2))
def test_contributions_and_costs_add_up_to_the_returns(seed, delay):
    costs = bf.Costs(trade_bps=20, borrow_bps_per_year=100)
    run = holding(random_returns(periods=40, seed=seed), {"A": 0.7, "B": -0.4}, costs=costs, delay=delay)
    explained = performance.contributions(run).sum() - performance.cost_rates(run.measured).sum(axis=None)
    assert explained == pytest.approx(run.measured["return"].sum(), abs=5e-5)


def test_borrow_is_reported_at_its_rate():
    run = holding(random_returns(), {"A": -0.5}, costs=bf.Costs(borrow_bps_per_year=100))
    assert (
        performance.cost_rates(run.measured).sum() / run.measured["years"].sum()
    ).to_dict() == pytest.approx({"borrow": 0.005}, rel=0.02)


def test_the_stale_exit_stress_matches_a_run_that_takes_the_loss():
    returns = random_returns("monthly", 60)
    returns.iloc[20:, 1] = np.nan
    weights = {"A": 0.6, "B": np.where(np.arange(60) < 22, 0.4, 0.0)}
    stressed = holding(returns, weights, stale_exit_return=-0.3)

    for assumed in (0.0, -0.1, -0.3):
        run = holding(returns, weights, stale_exit_return=assumed)
        written_off, frozen, losses = unpriced_positions(run.events, run.equity, run.about)
        assert (written_off, frozen) == (1, 0)
        assert (run.returns - losses).dropna().tolist() == pytest.approx(stressed.returns.tolist())


def test_a_short_stale_exit_is_stressed_by_a_rise():
    returns = random_returns("monthly", 60)
    returns.iloc[20:, 1] = np.nan
    weights = {"A": 0.6, "B": np.where(np.arange(60) < 22, -0.4, 0.0)}
    run = holding(returns, weights)
    stressed = (run.returns - unpriced_positions(run.events, run.equity, run.about).losses).dropna()
    assert stressed.tolist() == pytest.approx(
        holding(returns, weights, stale_exit_return=0.3).returns.tolist()
    )


@pytest.mark.parametrize(("silent", "counts"), [(slice(58, None), (0, 1)), (slice(20, 30), (0, 0))])
def test_a_name_frozen_at_the_end_is_stressed_and_a_settled_one_is_not(silent, counts):
    returns = random_returns("monthly", 60)
    returns.iloc[silent, 1] = np.nan
    run = holding(returns, {"A": 0.6, "B": -0.4})
    written_off, frozen, losses = unpriced_positions(run.events, run.equity, run.about)
    assert (written_off, frozen) == counts
    assert losses.sum() == pytest.approx(frozen * -0.3 * run.positions["B"].iloc[-1] / run.equity.iloc[-2])
