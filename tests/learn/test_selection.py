import numpy as np
import pytest
from scipy import stats

from btfactor.errors import InputError
from btfactor.learn.selection import (
    information_coefficients,
    logistic_lasso,
    select_by_ic,
    select_by_lasso,
    select_forward,
)

MONTHS = np.repeat(np.arange(30), 100)
SPLITS = [(np.flatnonzero(cut > MONTHS), np.flatnonzero(cut // 10 == MONTHS // 10)) for cut in (10, 20)]
METHODS = {
    "ic": lambda x, y, limit: select_by_ic(information_coefficients(x, y, MONTHS), limit),
    "forward": lambda x, y, limit: select_forward(x, y > 0, SPLITS, limit),
    "lasso": lambda x, y, limit: select_by_lasso(x, y > 0, SPLITS, limit),
}


def draw(seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(len(MONTHS), 6)), random.normal(size=len(MONTHS))


def test_information_coefficients_agree_with_scipy_month_by_month():
    x, noise = draw()
    returns = np.exp(0.3 * x[:, 0] + noise) + MONTHS  # a pooled correlation would drown in the months
    x[::7, 0] = np.nan
    table = information_coefficients(x, returns, MONTHS)
    for name, peer in {"ic": stats.pearsonr, "rank_ic": stats.spearmanr}.items():
        rows = [(month == MONTHS) & np.isfinite(x[:, 0]) for month in range(30)]
        expected = [peer(x[row, 0], returns[row]).statistic for row in rows]
        assert table.loc[0, name] == pytest.approx(np.mean(expected))
        assert table.loc[0, f"{name}ir"] == pytest.approx(np.mean(expected) / np.std(expected, ddof=1))


@pytest.mark.parametrize("method", METHODS)
def test_planted_factors_come_first_whatever_their_sign(method):
    x, noise = draw()
    returns = -0.6 * x[:, 4] + 0.3 * x[:, 1] + noise
    x[::10, 4] = np.nan
    assert METHODS[method](x, returns, 2) == [4, 1]
    assert METHODS[method](x, returns, 1) == [4]


@pytest.mark.parametrize("method", METHODS)
def test_a_factor_with_no_values_or_one_value_is_never_chosen(method):
    x, noise = draw()
    x[:, 0], x[:, 2] = np.nan, 0
    chosen = METHODS[method](x, x[:, 3] + noise, 10)
    assert chosen[0] == 3 and not {0, 2} & set(chosen)
    assert METHODS[method](x[:, [0, 2]], noise, 10) == []


def test_forward_selection_sees_a_curved_effect():
    x, noise = draw()
    assert METHODS["forward"](x, 0.5 * (x[:, 2] ** 2 - 1) + noise, 1) == [2]


@pytest.mark.parametrize(("method", "fewest"), [("forward", 1), ("lasso", 0)])
def test_noise_usually_stops_the_search_early(method, fewest):
    sizes = [len(METHODS[method](*draw(seed), 5)) for seed in range(9)]
    assert np.median(sizes) <= fewest + 1 and min(sizes) == fewest


@pytest.mark.parametrize("method", ["forward", "lasso"])
def test_labels_of_one_kind_are_refused(method):
    with pytest.raises(InputError, match="both rises and falls"):
        METHODS[method](draw()[0], np.ones(len(MONTHS)), 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("penalty", [0.1, 0.003])
@pytest.mark.parametrize("noise_size", [5.0, 0.0])
@pytest.mark.parametrize("twin_gap", [1.0, 0.1, 0.0])
def test_the_logistic_lasso_meets_the_conditions_of_its_optimum(penalty, noise_size, twin_gap):
    x, noise = draw()
    x[:, 1] = x[:, 0] + twin_gap * x[:, 1]
    up = x[:, 0] + x[:, 1] - x[:, 2] + noise_size * noise > 1
    intercept, slopes = logistic_lasso(x, up, penalty)
    misses = up - stats.logistic.cdf(intercept + x @ slopes)
    pull, kept = misses @ x / len(x) / penalty, slopes != 0
    assert misses.mean() == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(pull[kept], np.sign(slopes[kept]), atol=1e-3)
    assert kept.any() and (abs(pull[~kept]) < 1.001).all()
