"""Whether the best of several Sharpe ratios, or of several factors' mean returns, is more than luck.

Each test of ratios takes excess returns, periods x strategies, over common dates. Returns over the risk-free
rate test Sharpe ratios, and returns over a benchmark test information ratios.
"""

import math
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from btfactor.analysis.inference import (
    NORMAL,
    autocorrelation_factor,
    newey_west_lags,
    ratio_variance,
    risk_effects,
    standardised,
)
from btfactor.errors import InputError
from btfactor.results.metrics import sharpe_ratio, spill_multiple

LEVEL = 0.05
FEWEST_PERIODS = 24
RESAMPLES = 4999
# Variances of per-period Sharpe ratios below this are rounding: the two strategies are the same.
SAME = 1e-14
# Pairs and resamples are taken this many at a time, to bound memory.
_BATCH = 500


@dataclass(frozen=True)
class DeflatedSharpe:
    """The best strategy, its annual Sharpe ratio, and the best that as many trials reach by luck alone.

    `probability` is the deflated Sharpe ratio: the confidence that the true ratio is above `hurdle`.
    """

    best: Hashable
    sharpe: float
    hurdle: float
    probability: float
    trials: int

    @property
    def significant(self) -> bool:
        return self.probability >= 0.95


def sharpe_differences(excess: pd.DataFrame, periods_per_year: float, seed: int = 0) -> pd.DataFrame:
    """Test every pair by a paired, studentised multiplier bootstrap with a step-down (Romano and Wolf, 2005).

    One row for each pair, the higher ratio first: `higher`, `lower`, the annual `difference`, and its
    `p_value`. `adjusted_p_value` and the 95% interval from `low` to `high` allow for all the pairs tested.
    """
    return tested_pairs(excess, periods_per_year, excess.columns, 1.0, seed)


def tested_pairs(
    excess: pd.DataFrame,
    periods_per_year: float,
    involving: Collection[Hashable],
    share: float,
    seed: int = 0,
    spilling: Collection[Hashable] = (),
) -> pd.DataFrame:
    """`sharpe_differences` for the pairs with a column among `involving`.

    They get `share` of the 5% of false alarms. The rest is for pairs that are tested on other bars.
    The risk of the `spilling` columns includes what spills into the next bar.
    """
    from scipy.special import ndtr, ndtri, stdtr, stdtrit

    usable = _testable(excess)
    names = usable.columns
    returns = usable.to_numpy()
    multiples = _spill_multiples(usable, spilling).to_numpy()
    ratios = returns.mean(axis=0) / returns.std(axis=0, ddof=1) / multiples
    scores = standardised(returns)
    squares = scores**2
    scores /= multiples
    through_risk = risk_effects(returns) / multiples
    pairs = np.argsort(-ratios, kind="stable")[np.array(np.triu_indices(len(names), 1))]
    first, second = pairs[:, names.isin(involving)[pairs].any(axis=0)]
    difference = ratios[first] - ratios[second]
    null_error = np.empty(len(first))
    error = np.empty(len(first))
    for start in range(0, len(first), _BATCH):
        some = slice(start, start + _BATCH)
        one = first[some]
        other = second[some]
        through_mean = scores[:, one] - scores[:, other]
        # The test takes the ratios to be equal. A large one brings a large error, which would hide its lead.
        if_equal = (ratios[one] + ratios[other]) / 4 * (squares[:, other] - squares[:, one])
        null_error[some] = _error(through_mean, if_equal)
        error[some] = _error(through_mean, through_risk[:, one] - through_risk[:, other])
    # Errors are themselves noisy, so t is Student's. The bootstrap works on the normal scale.
    degrees = len(returns) - 1
    p_values = 2 * stdtr(degrees, -(difference / null_error).round(6))
    adjusted, largest = _step_down(-ndtri(p_values / 2), scores + through_risk, first, second, seed)
    adjusted = np.minimum(np.maximum(adjusted, p_values) / share, 1)
    critical = max(np.quantile(largest, 1 - LEVEL * share), NORMAL.inv_cdf(1 - LEVEL * share / 2))
    reach = stdtrit(degrees, ndtr(critical)) * error
    # The step-down finds more gaps than simultaneous intervals do. Theirs then start at zero.
    low = np.where(adjusted < LEVEL, np.maximum(difference - reach, 0), np.minimum(difference - reach, 0))
    annual = math.sqrt(periods_per_year)
    return pd.DataFrame(
        {
            "higher": names[first],
            "lower": names[second],
            "difference": difference * annual,
            "low": low * annual,
            "high": (difference + reach) * annual,
            "p_value": p_values,
            "adjusted_p_value": adjusted,
        }
    )


def _spill_multiples(excess: pd.DataFrame, spilling: Collection[Hashable]) -> pd.Series:
    multiples = [spill_multiple(own.to_numpy()) if name in spilling else 1.0 for name, own in excess.items()]
    return pd.Series(multiples, excess.columns)


def _error(through_mean: np.ndarray, through_risk: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(ratio_variance(through_mean, through_risk), SAME))


def _step_down(
    z: np.ndarray, effects: np.ndarray, first: np.ndarray, second: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's p-value, allowing for the pairs that are no clearer, and the largest z of each resample."""
    weakest_first = np.argsort(z, kind="stable")
    first = first[weakest_first]
    second = second[weakest_first]
    products = effects.T @ effects
    variances = products[first, first] + products[second, second] - 2 * products[first, second]
    errors = np.sqrt(np.maximum(variances, SAME * len(effects) ** 2))
    exceeded = np.ones(len(z))
    largest = []
    for sums in _resampled_sums(effects, seed):
        luckiest = np.maximum.accumulate(np.abs(sums[:, first] - sums[:, second]) / errors, axis=1)
        exceeded += (luckiest >= z[weakest_first]).sum(axis=0)
        largest.append(luckiest[:, -1].copy())
    adjusted = np.empty(len(z))
    # No pair may come out clearer than a stronger one.
    adjusted[weakest_first] = np.maximum.accumulate(exceeded[::-1])[::-1] / (RESAMPLES + 1)
    return adjusted, np.concatenate(largest)


def _resampled_sums(effects: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Batches of resamples x columns: the sums of `effects`, each period multiplied by a normal draw.

    The triangular factor of `effects` gives sums of the same distribution, from a draw for each column.
    """
    factor = np.linalg.qr(effects, mode="r")
    random = np.random.default_rng(seed)
    for start in range(0, RESAMPLES, _BATCH):
        yield random.standard_normal((min(_BATCH, RESAMPLES - start), len(factor))) @ factor


def confidence_set(excess: pd.DataFrame, seed: int = 0, pairs: pd.DataFrame | None = None) -> pd.Series:
    """By strategy, a p-value for its having the best true Sharpe ratio. NaN for no ratio.

    Those at or above 0.05 may be the best. It is the adjusted p-value of the clearest lead over the strategy
    in `pairs`, the table of `sharpe_differences`, which is computed if not given.
    """
    pairs = sharpe_differences(excess, 1, seed) if pairs is None else pairs
    clearest = pairs.groupby("lower", sort=False)["adjusted_p_value"].min()
    return clearest.reindex(excess.columns).fillna(dict.fromkeys(pairs["higher"], 1.0)).rename(None)


def deflated_sharpe(
    excess: pd.DataFrame,
    periods_per_year: float,
    trials: int | None = None,
    *,
    earlier: pd.DataFrame | None = None,
    spills_over: bool = False,
) -> DeflatedSharpe:
    """Judge the best column against the number tried (Bailey and Lopez de Prado, 2014).

    The hurdle is the best that the trials would be expected to reach if all were worthless. It depends on
    how alike they are, and not on how they did. `earlier` has the excess returns of earlier trials, by the
    same dates. `trials` also counts those without returns, such as failures, which are taken to be unrelated.
    `spills_over` is for daily closes at different hours, which spread one move over two bars.
    """
    usable = _testable(excess)
    ratios = usable.mean() / usable.std()
    multiples = _spill_multiples(usable, usable.columns if spills_over else ())
    best = (ratios / multiples).idxmax()
    earlier = pd.DataFrame() if earlier is None else earlier
    seen = np.column_stack([usable, _with_a_ratio(earlier.reindex(usable.index))])
    trials = max(trials or 0, excess.shape[1] + earlier.shape[1])
    scores = standardised(usable[best].to_numpy())
    periods = max(len(scores) / float(autocorrelation_factor(scores)), 2)
    hurdle = _luckiest_t(seen, trials - seen.shape[1]) / math.sqrt(periods - 1)
    probability = probabilistic_sharpe(ratios[best], hurdle, periods, np.mean(scores**3), np.mean(scores**4))
    # The probability has allowed for the spill already, by counting fewer periods.
    scale = math.sqrt(periods_per_year) / float(multiples[best])
    return DeflatedSharpe(best, float(ratios[best]) * scale, hurdle * scale, probability, trials)


def _luckiest_t(returns: np.ndarray, unrelated: int) -> float:
    """The expected best t of worthless trials: some correlated as the columns are, and more `unrelated`."""
    from scipy.special import ndtri

    draws = _resampled_sums(standardised(returns) / math.sqrt(len(returns)), seed=0)
    # Each draw also counts with its signs reversed, so that copies of one trial give exactly zero.
    best = np.concatenate([np.r_[luck.max(axis=1), -luck.min(axis=1)] for luck in draws])
    if unrelated:
        best = np.maximum(best, ndtri(np.random.default_rng(1).random(len(best)) ** (1 / unrelated)))
    return float(best.mean())


def probabilistic_sharpe(sharpe: float, hurdle: float, periods: float, skew: float, kurtosis: float) -> float:
    """The confidence that a per-period Sharpe ratio is above `hurdle`. Normal returns have kurtosis 3."""
    variance = (1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (periods - 1)
    return NORMAL.cdf((sharpe - hurdle) / math.sqrt(max(variance, SAME)))


def overfitting_probability(excess: pd.DataFrame, blocks: int = 16) -> float:
    """How often the best strategy in half the history falls below the median in the other half.

    The history is cut into `blocks` stretches, and every way to take half of them is tried (Bailey, Borwein,
    Lopez de Prado and Zhu, 2015). Noise gives about 0.5. Landing exactly on the median counts half.
    """
    if blocks not in range(2, 21, 2):
        raise InputError(f"blocks is {blocks}. Give an even number from 2 to 20.")
    returns = _testable(excess).to_numpy()
    stretches = np.array_split(returns, blocks)
    sums = np.array([[(part**power).sum(axis=0) for part in stretches] for power in range(3)])
    halves = np.array(
        [np.bincount(half, minlength=blocks) for half in combinations(range(blocks), blocks // 2)]
    )

    def ratios(chosen: np.ndarray) -> np.ndarray:
        count, total, squares = chosen @ sums
        sd = np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1))
        # Rounded, so that copies tie whatever order their sums were taken in.
        return np.divide(total / count, sd, out=np.zeros_like(sd), where=sd > 0).round(12)

    failures = 0.0
    for chosen in np.array_split(halves, math.ceil(len(halves) / 256)):
        later = ratios(1 - chosen)
        winner = np.take_along_axis(later, ratios(chosen).argmax(axis=1)[:, None], axis=1)
        standing = np.sign(winner - later).sum(axis=1)
        failures += float((standing < 0).sum() + (standing == 0).sum() / 2)
    return failures / len(halves)


def _testable(excess: pd.DataFrame) -> pd.DataFrame:
    """The periods that every strategy has, and the strategies that have a Sharpe ratio over them."""
    table = pd.DataFrame(excess)
    known = np.isfinite(table.to_numpy(float))
    shared = known[:, known.any(axis=0)].all(axis=1)
    if shared.sum() < FEWEST_PERIODS:
        raise InputError(f"The strategies share {shared.sum()} periods, and a test needs {FEWEST_PERIODS}.")
    table = _with_a_ratio(table, shared)
    if table.shape[1] < 2:
        raise InputError(
            f"A test needs two strategies whose excess returns vary, and there are {table.shape[1]}."
        )
    return table


def _with_a_ratio(table: pd.DataFrame, rows: np.ndarray | slice = slice(None)) -> pd.DataFrame:
    """Those rows of the columns that have no gap in them, and vary."""
    values = table.to_numpy(float)[rows]
    kept = np.array([math.isfinite(sharpe_ratio(column, 1)) for column in values.T], bool)
    return pd.DataFrame(values[:, kept], table.index[rows], table.columns[kept])


def adjusted_p_values(returns: pd.DataFrame, seed: int) -> pd.Series:
    """By column of a periods x factors table: a two-sided p-value for a mean of 0, allowing for the others.

    This is the step-down maximum of t (Westfall and Young; Romano and Wolf). Rejecting below a level makes
    any false claim with at most that chance. Luck is drawn by flipping the signs of blocks of periods, the
    same for all factors. That keeps their correlations, gaps and changes of volatility, so that a copy of a
    factor costs nothing and an unrelated one counts in full.
    """
    size = newey_west_lags(len(returns)) + 1
    values = np.nan_to_num(returns.to_numpy(float))
    blocks = np.add.reduceat(values, np.arange(0, len(returns), size))
    # No flip changes this scale. As in the spread's t, autocorrelation can widen it but never narrows it.
    scale = np.sqrt(np.maximum((blocks**2).sum(axis=0), (values**2).sum(axis=0)))
    blocks = blocks / np.where(scale > 0, scale, np.inf)
    observed = np.abs(blocks.sum(axis=0))
    weakest_first = np.argsort(observed, kind="stable")
    signs = 2.0 * np.random.default_rng(seed).integers(2, size=(RESAMPLES, len(blocks))) - 1
    luckiest = np.maximum.accumulate(np.abs(signs @ blocks[:, weakest_first]), axis=1)
    beaten = (1 + (luckiest >= observed[weakest_first] - 1e-12).sum(axis=0)) / (1 + RESAMPLES)
    p_values = np.empty(len(observed))
    p_values[weakest_first] = np.maximum.accumulate(beaten[::-1])[::-1]
    return pd.Series(np.where(scale > 0, p_values, np.nan), returns.columns)
