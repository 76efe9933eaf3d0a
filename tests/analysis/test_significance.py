from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from btfactor.analysis import significance
from btfactor.analysis.significance import (
    confidence_set,
    deflated_sharpe,
    overfitting_probability,
    probabilistic_sharpe,
    sharpe_differences,
)
from btfactor.analysis.significance import tested_pairs as pairs_test
from btfactor.errors import InputError


def noise(seed, periods, strategies):
    return pd.DataFrame(np.random.default_rng(seed).normal(0, 0.01, (periods, strategies)))


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(significance, "RESAMPLES", 499)


@pytest.mark.parametrize(
    ("trials", "skew", "kurtosis", "published"),
    [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)],
)
def test_the_worked_example_of_bailey_and_lopez_de_prado(trials, skew, kurtosis, published):
    """Their hurdle is an approximation of the expected best of so many unrelated trials."""
    typical, high = stats.norm.isf([1 / trials, 1 / (trials * np.e)])
    hurdle = (0.5 / 250) ** 0.5 * ((1 - np.euler_gamma) * typical + np.euler_gamma * high)
    probability = probabilistic_sharpe(2.5 / 250**0.5, hurdle, 1250, skew, kurtosis)
    assert probability == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize(("shared", "unseen"), [(0, 0), (0, 190), (3, 0), (3, 5)])
def test_the_hurdle_is_the_simulated_best_of_noise(shared, unseen):
    def trials(seed):
        draws = noise(seed, 300, 11 + unseen).to_numpy()
        return np.column_stack([draws[:, 1:11] + shared * draws[:, :1], draws[:, 11:]])

    best = [np.max(each.mean(axis=0) / each.std(axis=0)) for each in map(trials, range(1500))]
    found = deflated_sharpe(pd.DataFrame(trials(1)[:, :10]), 1, trials=10 + unseen)
    assert found.hurdle == pytest.approx(np.mean(best), abs=0.003)


def test_deflated_sharpe_reads_its_moments_as_scipy_does():
    excess = noise(0, 300, 5) ** 2 - 1e-4
    ratios = excess.mean() / excess.std()
    best = excess[ratios.idxmax()]

    found = deflated_sharpe(excess, 12, trials=40)

    moments = stats.skew(best), stats.kurtosis(best) + 3
    assert found.probability == pytest.approx(
        probabilistic_sharpe(ratios.max(), found.hurdle / 12**0.5, 300, *moments)
    )


def test_bad_variants_count_as_trials_and_no_more():
    true = 0.01 * np.array([2, 1, 0, -2, -6]) / 252**0.5
    found = [deflated_sharpe(noise(seed, 1260, 5) + true, 252) for seed in range(60)]
    assert np.mean([each.significant for each in found]) > 0.85
    assert found[0].hurdle == pytest.approx(deflated_sharpe(noise(0, 1260, 5), 252).hurdle, rel=0.05)


def test_earlier_trials_raise_the_hurdle_unless_they_are_copies():
    excess = noise(0, 500, 3)
    alone = deflated_sharpe(excess, 252)
    copies = deflated_sharpe(excess, 252, earlier=2 * excess)
    others = deflated_sharpe(excess, 252, earlier=noise(1, 500, 3))
    too_short = deflated_sharpe(excess, 252, earlier=excess.iloc[:100])
    assert (copies.trials, copies.hurdle) == (6, pytest.approx(alone.hurdle, rel=0.03))
    # The expected best of six normal draws, over that of three.
    assert [others.hurdle, too_short.hurdle] == pytest.approx([alone.hurdle * 1.267 / 0.846] * 2, rel=0.04)


def test_the_best_of_200_noise_strategies_is_not_significant():
    sweeps = [noise(seed, 1260, 200) for seed in range(20)]
    verdicts = [deflated_sharpe(sweep, 252) for sweep in sweeps]
    # Judged alone, each winner would pass an ordinary t-test.
    assert min(verdict.sharpe for verdict in verdicts) * 5**0.5 > 1.96
    assert not any(verdict.significant for verdict in verdicts)
    assert np.mean([overfitting_probability(sweep, 10) for sweep in sweeps]) == pytest.approx(0.5, abs=0.08)


def test_the_best_of_200_noise_strategies_beats_none_of_the_others(few_resamples):
    excess = noise(0, 500, 200)
    pairs = sharpe_differences(excess, 252)
    assert pairs.p_value.min() <= 0.01
    assert pairs.adjusted_p_value.min() > 0.05
    assert (confidence_set(excess) >= 0.05).mean() > 0.95


def test_a_real_edge_among_200_is_found():
    excess = noise(0, 1260, 200)
    excess[7] += 0.01 * 3 / 252**0.5
    verdict = deflated_sharpe(excess, 252)
    assert (verdict.best, verdict.significant) == (7, True)
    assert overfitting_probability(excess) < 0.05


@given(seed=st.integers(0, 999), strategies=st.integers(2, 9), periods=st.integers(24, 70))
def test_overfitting_agrees_with_the_definition(seed, strategies, periods):
    returns = noise(seed, periods, strategies).to_numpy()
    blocks = np.array_split(np.arange(periods), 6)
    logits = []
    for half in combinations(blocks, 3):
        inside, outside = returns[np.concatenate(half)], np.delete(returns, np.concatenate(half), axis=0)
        winner = np.argmax(inside.mean(axis=0) / inside.std(axis=0))
        rank = stats.rankdata(outside.mean(axis=0) / outside.std(axis=0))[winner] / (strategies + 1)
        logits.append(np.log(rank / (1 - rank)))

    assert overfitting_probability(pd.DataFrame(returns), 6) == pytest.approx(
        np.heaviside(-np.array(logits), 0.5).mean()
    )


def test_an_edge_that_reverses_is_always_overfitted():
    excess = noise(0, 100, 2) + np.outer(np.repeat([1, -1], 50), [0.02, -0.02])
    assert overfitting_probability(excess, 2) == 1


def test_the_bootstrap_agrees_with_the_jobson_korkie_test_on_normal_returns():
    pair = noise(3, 2000, 2)
    pair = pair.add(noise(4, 2000, 1)[0], axis=0) + np.array([0.0012, 0.0005])
    (a, b), correlation = pair.mean() / pair.std(), pair[0].corr(pair[1])
    error = ((2 - 2 * correlation + (a**2 + b**2 - 2 * a * b * correlation**2) / 2) / 2000) ** 0.5

    found = sharpe_differences(pair, 252).iloc[0]

    assert found.difference == pytest.approx(abs(a - b) * 252**0.5)
    assert found.p_value == pytest.approx(2 * stats.norm.sf(abs(a - b) / error), abs=0.03)
    assert found.high - found.difference == pytest.approx(1.96 * error * 252**0.5, rel=0.12)


def test_equal_ratios_are_rarely_called_different(few_resamples):
    """Fat tails, autocorrelation, a shared factor and unequal leverage, with no true difference."""
    shocks = lfilter([1], [1, -0.3], np.random.default_rng(0).standard_t(5, (300, 3, 180)))
    tables = [pd.DataFrame((own + shared + 0.3).T * [0.01, 0.03]) for *own, shared in shocks]
    assert np.mean([sharpe_differences(table, 12).p_value[0] <= 0.05 for table in tables]) <= 0.08


def simulated(kind, samples, periods, runs):
    """Samples x periods x runs, with mean 0 and variance 1."""
    random = np.random.default_rng(0)
    if kind == "fat tails":
        return random.standard_t(4, (samples, periods, runs)) / 2**0.5
    returns = random.normal(size=(samples, 50 + periods, runs))
    variance = 1
    for period in range(50 + periods):
        returns[:, period] *= np.sqrt(variance)
        variance = 0.05 + 0.1 * returns[:, period] ** 2 + 0.85 * variance
    return returns[:, 50:]


def jobson_korkie_leads(returns):
    """Over how many others the first column leads, at 5% with Bonferroni's adjustment for all pairs."""
    periods, runs = returns.shape
    first, *_ = ratios = returns.mean(axis=0) / returns.std(axis=0, ddof=1)
    rho = np.corrcoef(returns.T)[0, 1:]
    variance = (2 - 2 * rho + (first**2 + ratios[1:] ** 2 - 2 * first * ratios[1:] * rho**2) / 2) / periods
    return ((first - ratios[1:]) / np.sqrt(variance) > stats.norm.isf(0.05 / runs / (runs - 1))).sum()


@pytest.mark.parametrize(
    ("kind", "periods", "runs", "lead"),
    [("fat tails", 48, 2, 3), ("clustered", 120, 2, 3), ("fat tails", 59, 9, 5)],
)
def test_false_alarms_power_and_coverage(few_resamples, kind, periods, runs, lead):
    """The first run's true lead is `lead` standard errors of one ratio."""
    samples = simulated(kind, 600, periods, runs) + 0.15
    alarms = [confidence_set(pd.DataFrame(sample)).min() < 0.05 for sample in samples]
    assert 0.03 <= np.mean(alarms) <= 0.07

    true = lead / periods**0.5 * (np.arange(runs) == 0)
    leading = samples[:300] + true
    found = 0
    covered = []
    for sample in leading:
        pairs = sharpe_differences(pd.DataFrame(sample), 1)
        found += (pairs["higher"].eq(0) & pairs["adjusted_p_value"].lt(0.05)).sum()
        gaps = true[pairs["higher"]] - true[pairs["lower"]]
        covered.append((pairs["low"].le(gaps) & pairs["high"].ge(gaps)).all())
    assert found >= 0.9 * sum(map(jobson_korkie_leads, leading)) > 100
    assert 0.92 <= np.mean(covered) <= 0.98


def test_clear_gaps_do_not_count_against_a_narrow_one():
    """The step-down: once the two dreadful runs are found to trail, one pair is left."""
    excess = noise(0, 500, 4)
    excess = (excess - excess.mean()) / excess.std() + [0.145, 0, -0.6, -1.2]
    narrow = sharpe_differences(excess, 252).iloc[0]
    assert 0.01 < narrow.p_value < 0.04
    assert narrow.adjusted_p_value == pytest.approx(narrow.p_value, abs=0.005)
    assert narrow.low == 0


@pytest.mark.parametrize("crash", [0.01, 0.05, 0.2])
def test_one_different_day_tells_no_runs_apart(crash):
    calm = noise(0, 500, 1)[0] + 0.0005
    excess = pd.DataFrame({"calm": calm, "crashed": calm - crash * (calm.index == 100)})
    assert sharpe_differences(excess, 252).p_value[0] > 0.2


def test_autocorrelated_noise_is_rarely_significant():
    samples = lfilter([1], [1, -0.4], np.random.default_rng(0).normal(0, 0.01, (300, 500)))
    found = [deflated_sharpe(pd.DataFrame({"a": sample, "b": 2 * sample}), 252) for sample in samples]
    assert np.mean([each.significant for each in found]) <= 0.07


def test_a_small_steady_edge_is_found_because_the_test_is_paired():
    base = noise(0, 1000, 1)[0]
    excess = pd.DataFrame({"costly": base - 0.0002 + noise(1, 1000, 1)[0] / 20, "cheap": base})
    found = sharpe_differences(excess, 252).iloc[0]
    assert (found.higher, found.low > 0, found.adjusted_p_value < 0.01) == ("cheap", True, True)
    assert (confidence_set(excess) >= 0.05).to_dict() == {"costly": False, "cheap": True}


def test_leverage_and_copies_win_nothing_and_cash_has_no_ratio():
    good = noise(0, 500, 1)[0] + 0.002
    excess = pd.DataFrame({"cash": 0.0, "bad": -good, "good": good, "copy": good, "geared": 3 * good})

    p_values = confidence_set(excess)
    pairs = sharpe_differences(excess, 252)

    assert p_values.tolist() == pytest.approx([np.nan, 0, 1, 1, 1], abs=0.01, nan_ok=True)
    assert pairs[pairs.lower != "bad"].p_value.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("excess", "message"), [(noise(0, 10, 3), "share 10 periods"), (noise(0, 50, 1), "two strategies")]
)
def test_too_little_to_test_is_refused(excess, message):
    with pytest.raises(InputError, match=message):
        deflated_sharpe(excess, 12)


def spilling_and_not(seed, ratio_of_second):
    """The first has an annual ratio of 1.5, but half of each move comes a day late, so its days show 2.1."""
    random = np.random.default_rng(seed)
    moves = random.normal([1.5 / 252**0.5, ratio_of_second / 252**0.5], 1, (2521, 2))
    return pd.DataFrame({"global": (moves[1:, 0] + moves[:-1, 0]) / 2, "local": moves[1:, 1]})


@pytest.mark.parametrize(("second", "fewest", "most"), [(1.5, 0.0, 0.08), (0.25, 0.65, 0.9)])
def test_a_move_that_spills_into_the_next_day_gives_no_lead(second, fewest, most):
    """The gap's standard error is sqrt(2 / 10), so one of 1.25 is found in 80% of samples."""
    tests = [
        pairs_test(spilling_and_not(seed, second), 252, ["global"], 1, 0, ["global"]) for seed in range(200)
    ]
    pairs = pd.concat(tests)
    leads = pairs["difference"].where(pairs["higher"] == "global", -pairs["difference"])
    assert leads.mean() == pytest.approx(1.5 - second, abs=0.1)
    assert fewest <= (pairs["adjusted_p_value"] < 0.05).mean() <= most


def test_the_deflated_ratio_of_a_book_that_spills_over_is_lower_and_as_certain():
    excess = spilling_and_not(0, 0.0)
    plain, spilt = (deflated_sharpe(excess, 252, spills_over=flag) for flag in (False, True))
    assert spilt.sharpe == pytest.approx(plain.sharpe / 2**0.5, rel=0.03)
    assert spilt.probability == plain.probability
