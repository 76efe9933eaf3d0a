"""Risk parity and minimum variance of 500 assets, beside skfolio on the same covariance.

Each side starts cold, from a given covariance of 30 factors, and ends with weights. skfolio keeps its default
solver and tolerances. Times are the processor's, on one thread.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from skfolio.optimization import MeanRisk, RiskBudgeting
from threadpoolctl import threadpool_limits

import btfactor as bf
from benchmarks.timing import show
from btfactor.ledger.kernels.solver.problem import Problem
from btfactor.portfolio.allocation.books import LeastVariance, Parity, sized
from btfactor.strategies.equal_weight import EqualWeight

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from skfolio_peer import minimum_variance, risk_parity

NAMES = 500
FACTORS = 30


def timed(work, repeats):
    """The answer, and the least of the processor's seconds after one untimed call."""
    answer = work()
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return answer, min(times)


def compare(work, books, peer):
    random = np.random.default_rng(0)
    loadings = random.normal(0, 0.025, (NAMES, FACTORS))
    loadings[:, 0] = random.normal(0.16, 0.05, NAMES)
    specific = random.uniform(0.15, 0.4, NAMES) ** 2
    covariance = loadings @ loadings.T + np.diag(specific)
    problem = Problem(expected=0.0, factors=loadings, specific=specific, lowest=0.0, highest=1.0)
    ours, our_seconds = timed(lambda: sized(books(problem, np.ones(NAMES)), np.sum), 10)
    theirs, their_seconds = timed(lambda: peer(covariance), 2)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    show(f"{work}; weights agree to {np.abs(ours - theirs).max():.0e}", our_seconds, "skfolio", their_seconds)


def whole_decisions():
    """From returns to weights, each side with its own covariance. Ours is a backtest, over its decisions."""
    market = bf.synthetic_market(NAMES, 10, gaps=False)
    returns = market.frame("return").iloc[-504:]
    for rule, peer in (bf.RiskParity(), RiskBudgeting()), (bf.MinimumVariance(), MeanRisk()):
        strategy = EqualWeight(portfolio=rule)
        run = partial(bf.backtest, strategy, market, start=market.dates[504], cache=False, jobs=1)
        result, seconds = timed(run, 1)
        theirs = timed(partial(peer.fit, returns), 1)[1]
        work = f"{type(rule).__name__}: a monthly decision, with the risk model and the ledger"
        show(work, seconds / len(result.requested), "skfolio's fit", theirs)


if __name__ == "__main__":
    with threadpool_limits(1):
        compare("Risk parity", Parity, lambda given: risk_parity(given, np.ones(NAMES), None))
        compare(
            "Minimum variance, long only", LeastVariance, lambda given: minimum_variance(given, 1.0, None)
        )
        whole_decisions()
