import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from btfactor.analysis.forecasts import clark_west, out_of_sample_r2, squared_error_gap


def test_a_worked_example_counts_only_common_cells():
    actual = pd.DataFrame({"a": [3.0, -1, 5], "b": [2, np.nan, 7], "unforecast": 9.0})
    forecast = pd.DataFrame({"b": [4.0, 1], "a": [2.0, 0]})
    naive = pd.DataFrame(1.0, actual.index, actual.columns)
    # Naive errors 2, 1 and -2; the forecast's 1, -2 and -1.
    assert squared_error_gap(actual, forecast, naive).tolist() == [0, 3]
    assert out_of_sample_r2(actual, forecast, naive) == pytest.approx(1 - 6 / 9)


def test_clark_west_is_the_adjusted_error_difference_with_newey_west_errors():
    signal, noise, naive = np.random.default_rng(0).normal(size=(3, 200))
    actual, forecast, naive = (
        pd.Series(0.2 * signal + noise, name="y"),
        pd.Series(signal),
        pd.Series(naive / 9),
    )
    adjusted = (actual - naive) ** 2 - (actual - forecast) ** 2 + (naive - forecast) ** 2
    peer = sm.OLS(adjusted, np.ones(200)).fit(cov_type="HAC", cov_kwds={"maxlags": 4, "use_correction": True})
    assert clark_west(actual, forecast, naive).t == pytest.approx(peer.tvalues.iloc[0])
    assert out_of_sample_r2(actual, forecast, naive) < 0


def test_nothing_to_compare_is_undefined():
    actual, forecast = pd.Series([1.0, 2.0]), pd.Series([np.nan, np.nan])
    assert np.isnan(out_of_sample_r2(actual, forecast, actual * 0))
    assert np.isnan(clark_west(actual, forecast, actual * 0).t)
