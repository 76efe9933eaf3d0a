"""The false alarms and the power of the tests between runs, and the coverage of the intervals.

This prints the table in docs/metrics.md. The rival is the Jobson-Korkie test as Memmel corrected it, with
Bonferroni's adjustment for many pairs. It assumes normal, independent returns. Every draw is seeded.

    python -m benchmarks.significance [SAMPLES]
"""

import math
import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter

from btfactor.analysis.inference import sharpe_estimate
from btfactor.analysis.significance import deflated_sharpe, sharpe_differences

# The kind of returns, the periods, and the runs' true annual ratio.
CASES = [
    *product(("normal", "fat tails", "clustered"), (36, 120, 750, 2500), [0.5]),
    ("clustered", 120, 1.0),
    *product(["autocorrelated"], (36, 120, 750), [0.5]),
]
MOST_MONTHS = 120
CORRELATION = 0.5
WARM_UP = 100
RUNS = 9
# True leads, in standard errors, that the rival finds a little over half the time.
LEAD_OF_TWO = 2.2
LEAD_OF_NINE = 3.5
# The true ratios of a sweep's variants, in standard errors. Over five years they are 2, 1, 0, -2 and -6.
SWEEP = np.array([2, 1, 0, -2, -6]) * math.sqrt(5)


def noise(kind, periods, runs, random):
    """Periods x runs, with mean 0 and variance 1."""
    shape = (WARM_UP + periods, runs + 1)
    shocks = random.standard_t(4, shape) / math.sqrt(2) if kind == "fat tails" else random.normal(size=shape)
    shocks = math.sqrt(CORRELATION) * shocks[:, :1] + math.sqrt(1 - CORRELATION) * shocks[:, 1:]
    if kind == "autocorrelated":
        shocks = lfilter([math.sqrt(1 - 0.3**2)], [1, -0.3], shocks, axis=0)
    if kind == "clustered":
        # GARCH(1, 1): the next variance is 0.05 + 0.1 x the squared return + 0.85 x this variance.
        growth = np.cumprod(0.1 * shocks[:-1] ** 2 + 0.85, axis=0)
        shocks[1:] *= np.sqrt(growth * (1 + np.cumsum(0.05 / growth, axis=0)))
    return shocks[WARM_UP:]


def jobson_korkie(returns):
    """Runs x runs: whether the row's ratio is found to be above the column's."""
    periods, runs = returns.shape
    ratios = returns.mean(axis=0) / returns.std(axis=0, ddof=1)
    row = ratios[:, None]
    rho = np.corrcoef(returns.T)
    variance = (2 - 2 * rho + (row**2 + ratios**2 - 2 * row * ratios * rho**2) / 2) / periods
    return row - ratios > stats.norm.isf(0.025 / math.comb(runs, 2)) * np.sqrt(np.maximum(variance, 1e-20))


def trial(kind, periods, ratio, seed):
    """What happened on one sample, by the name of the rate that it counts toward."""
    year = 12 if periods <= MOST_MONTHS else 252
    shocks = noise(kind, periods, RUNS, np.random.default_rng([seed, periods]))
    equal = shocks + ratio / math.sqrt(year)
    low, high = sharpe_estimate(equal[:, 0], year).interval()
    found = {"ratio covered": low < ratio < high}
    for runs, errors in (2, LEAD_OF_TWO), (RUNS, LEAD_OF_NINE):
        lead = errors * math.sqrt((2 - 2 * CORRELATION) / periods) * (np.arange(runs) == 0)
        alike = equal[:, :runs]
        p_values = sharpe_differences(pd.DataFrame(alike), year, seed)["adjusted_p_value"].to_numpy()
        found[f"alarms {runs}"] = p_values.min() < 0.05
        found[f"rival's alarms {runs}"] = jobson_korkie(alike).any()
        pairs = sharpe_differences(pd.DataFrame(alike + lead), year, seed)
        higher, lower, _, low, high, _, p_values = pairs.to_numpy().T
        found[f"power {runs}"] = (p_values[higher == 0] < 0.05).sum() / (runs - 1)
        found[f"rival's power {runs}"] = jobson_korkie(alike + lead)[0, 1:].mean()
        true = (lead[higher.astype(int)] - lead[lower.astype(int)]) * math.sqrt(year)
        found[f"gaps covered {runs}"] = ((low <= true) & (true <= high)).all()
    variants = pd.DataFrame(shocks[:, : len(SWEEP)])
    found["sweep alarms"] = deflated_sharpe(variants, year).significant
    found["sweep power"] = deflated_sharpe(variants + SWEEP / math.sqrt(periods), year).significant
    return found


def rates(kind, periods, ratio, samples):
    """In percent."""
    return 100 * pd.DataFrame([trial(kind, periods, ratio, seed) for seed in range(samples)]).mean()


def main(samples=1500):
    print(
        "| Returns | Periods | Ratio | Two runs: false alarms | Power | Nine runs: false alarms | Power "
        "| Coverage: a ratio; a gap; 36 gaps | Sweep: false alarms; power |"
    )
    print("|---" + "|--:" * 8 + "|")
    for kind, periods, ratio in CASES:
        rate = rates(kind, periods, ratio, samples)
        cells = [kind, f"{periods:,}", f"{ratio:.1f}"]
        for runs in 2, RUNS:
            for name, spec in (f"alarms {runs}", ".1f"), (f"power {runs}", ".0f"):
                rival = rate["rival's " + name]
                cells.append(f"{rate[name]:{spec}} ({rival:{spec}})")
        covered = rate[["ratio covered", "gaps covered 2", f"gaps covered {RUNS}"]]
        cells.append("; ".join(f"{each:.0f}" for each in covered))
        cells.append(f"{rate['sweep alarms']:.1f}; {rate['sweep power']:.0f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
