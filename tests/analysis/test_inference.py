import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from btfactor.analysis.inference import (
    Estimate,
    newey_west_mean,
    newey_west_regression,
    risk_effects,
    sharpe_estimate,
    standardised,
)


@given(
    seed=st.integers(0, 999), periods=st.integers(12, 300), terms=st.integers(0, 4), lags=st.integers(0, 9)
)
def test_regression_agrees_with_statsmodels(seed, periods, terms, lags):
    random = np.random.default_rng(seed)
    x = random.normal(size=(periods, terms))
    y = x.sum(axis=1) + lfilter([1], [1, -0.5], random.standard_t(5, periods))
    design = np.column_stack([np.ones(periods), x])
    peer = sm.OLS(y, design).fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": True})

    fit = newey_west_regression(y, x, lags)

    estimates = [fit.intercept, *fit.slopes]
    assert [estimate.value for estimate in estimates] == pytest.approx(peer.params)
    assert [estimate.standard_error for estimate in estimates] == pytest.approx(peer.bse)
    assert [estimate.p_value for estimate in estimates] == pytest.approx(peer.pvalues)
    assert [estimate.interval() for estimate in estimates] == pytest.approx(peer.conf_int())
    assert (fit.r_squared, fit.residual_sd) == pytest.approx((peer.rsquared, peer.scale**0.5))


def test_mean_leaves_out_missing_values():
    estimate = newey_west_mean([1, np.nan, 2, 6], lags=0)
    assert (estimate.value, estimate.standard_error) == pytest.approx((3, (7 / 3) ** 0.5))


def test_one_sided_p_value():
    assert Estimate(1.645, 1).p_value_positive == pytest.approx(0.05, abs=1e-4)
    assert Estimate(-1.645, 1).p_value_positive == pytest.approx(0.95, abs=1e-4)


@pytest.mark.parametrize("values", [[], [0.1], [0.1] * 30, [0.0] * 30])
def test_what_is_undefined_is_nan(values):
    assert np.isnan(newey_west_mean(values).t)
    assert np.isnan(sharpe_estimate(values, 12).value)


def test_collinear_columns_give_no_estimate():
    x = np.arange(20.0)
    assert np.isnan(newey_west_regression(x**2, np.column_stack([x, 2 * x])).slopes[0].value)


def test_sharpe_error_matches_the_formula_for_normal_returns():
    returns = np.random.default_rng(0).normal(0.02, 0.02, 50_000)
    estimate = sharpe_estimate(returns, 12)
    assert estimate.value == pytest.approx(12**0.5, rel=0.02)
    assert estimate.standard_error == pytest.approx((12 * (1 + 1 / 2) / 50_000) ** 0.5, rel=0.03)


@pytest.mark.parametrize(
    ("periods", "per_year", "memory"), [(120, 12, 0.0), (1260, 252, 0.0), (1260, 252, 0.3)]
)
def test_sharpe_interval_covers_the_truth(periods, per_year, memory):
    shocks = np.random.default_rng(1).standard_t(6, (600, periods)) / 1.5**0.5
    samples = 1 / per_year**0.5 + lfilter([(1 - memory**2) ** 0.5], [1, -memory], shocks)
    intervals = [sharpe_estimate(sample, per_year).interval() for sample in samples]
    assert 0.92 <= np.mean([low < 1 < high for low, high in intervals]) <= 0.98


def test_the_jackknife_agrees_with_leaving_periods_out_one_by_one():
    returns = np.random.default_rng(0).standard_t(3, (30, 2)) + 0.3
    rests = [np.delete(returns, period, axis=0) for period in range(30)]
    ratios = np.array([rest.mean(axis=0) / rest.std(axis=0) for rest in rests])
    assert standardised(returns) + risk_effects(returns) == pytest.approx(29 * (ratios.mean(axis=0) - ratios))


def test_an_edge_that_comes_and_goes_widens_the_interval():
    """Spells of a year leave almost no autocorrelation from one day to the next."""
    noise = np.random.default_rng(0).normal(size=2500)
    spells = np.repeat([0.3, -0.3] * 5, 250)
    assert sharpe_estimate(noise + spells, 1).standard_error > 1.8 * sharpe_estimate(noise, 1).standard_error


def test_a_run_that_moved_once_has_an_interval():
    low, high = sharpe_estimate(np.r_[0.01, np.zeros(59)], 12).interval()
    assert -np.inf < low < 0 < high < np.inf


def test_intervals_hold_on_three_years_of_fat_tailed_months():
    samples = np.random.default_rng(0).standard_t(3, (1500, 36)) / 3**0.5 + 0.3
    for estimate in (lambda sample: sharpe_estimate(sample, 1)), newey_west_mean:
        intervals = [estimate(sample).interval() for sample in samples]
        assert 0.93 <= np.mean([low < 0.3 < high for low, high in intervals]) <= 0.97
