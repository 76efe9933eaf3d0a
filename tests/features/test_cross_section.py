from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from btfactor.errors import InputError
from btfactor.features import side_returns
from btfactor.features.cross_section import correlation, neutralise, rank, winsorise, zscore

SECTORS = np.array(["a", "b", None] * 4)


@pytest.mark.parametrize("transform", [winsorise, zscore, rank, partial(neutralise, groups=SECTORS)])
@given(seed=st.integers(0, 10**6))
def test_a_score_depends_only_on_the_members_of_its_own_date(transform, seed):
    random = np.random.default_rng(seed)
    values, members = random.normal(size=(4, 12)), random.random((4, 12)) < 0.7
    members[0] = False
    scores = transform(values, where=members)
    assert (np.isfinite(scores) == members).all()
    for row in range(4):
        alone = transform(np.where(members[row], values[row], 1e9), where=members[row])
        np.testing.assert_allclose(alone, scores[row], atol=1e-12)


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=30).filter(lambda x: len(set(x)) > 1))
def test_zscores_and_ranks_agree_with_scipy(numbers):
    values = np.array([*numbers, np.nan, np.inf])
    np.testing.assert_allclose(zscore(values, where=True)[:-2], stats.zscore(numbers, ddof=1), atol=1e-12)
    np.testing.assert_allclose(rank(values, where=True)[:-2], stats.rankdata(numbers) / len(numbers) - 0.5)


def test_winsorising_moves_only_the_tails():
    values = np.array([-1000, *range(1, 10), 1000])
    assert winsorise(values, 0.1, where=True).tolist() == [1, *range(1, 10), 9]


def test_equal_values_score_exactly_zero():
    assert zscore(np.full(7, 0.1), where=True).tolist() == [0] * 7


def test_pandas_inputs_are_aligned_by_label():
    values = pd.DataFrame([[1.0, 3.0, 10.0, 50.0]], columns=list("ABCD"))
    sectors = pd.Series({"C": "y", "D": "y", "B": "x", "A": "x"})
    members = pd.DataFrame([[True, True, True]], columns=list("CBA"))
    expected = pd.DataFrame([[-1.0, 1.0, 0.0, np.nan]], columns=list("ABCD"))
    pd.testing.assert_frame_equal(neutralise(values, sectors, where=members), expected)
    pd.testing.assert_series_equal(neutralise(values.loc[0], sectors, where=members.loc[0]), expected.loc[0])


def test_a_mask_along_the_wrong_axis_is_refused():
    with pytest.raises(InputError, match="last axis"):
        zscore(np.ones((5, 2)), where=np.ones(5, bool))


@given(seed=st.integers(0, 10**6))
def test_correlations_agree_with_scipy_on_the_assets_that_have_both_values(seed):
    random = np.random.default_rng(seed)
    x, y = np.where(random.random((2, 3, 40)) < 0.2, np.nan, random.normal(size=(2, 3, 40)).round(1))
    x[1], y[2, 2:] = 0.1, np.nan
    both = np.isfinite(x[0] + y[0])
    for ranked, peer in ((False, stats.pearsonr), (True, stats.spearmanr)):
        expected = [peer(x[0, both], y[0, both]).statistic, np.nan, np.nan]
        np.testing.assert_allclose(correlation(x, y, rank=ranked), expected, atol=1e-12)


def test_the_sides_of_a_worked_example():
    """The fifths earn -4, 0, 0, 1 and 3, so the mean is 0. A row with four scores has no fifths."""
    scores = np.array([np.arange(10.0), [1, 2, 3, 4, *[np.nan] * 6]])
    returns = np.array([[-5.0, -3, 0, 0, 0, 0, 1, 1, 2, 4]] * 2) + 7
    np.testing.assert_allclose(side_returns(scores, returns), [[3, np.nan], [4, np.nan]], atol=1e-12)
