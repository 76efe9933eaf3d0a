"""One decision with costs and limits, beside Clarabel; and a daily optimised backtest, beside cvxportfolio.

The backtest is a long-only fund with a 3% tracking error, costs and sector bounds.
Each side estimates its own risk model of 30 statistical factors, and holds the same names to the same limits.
cvxportfolio is timed on a few weeks and scaled to the run. With BTFACTOR_DATA the market is the S&P 500 of
2013-2016, and otherwise a synthetic one of that size.
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import cvxportfolio as cvx
import cvxpy as cp
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import btfactor as bf
from benchmarks.timing import show
from btfactor.ledger.kernels.solver.optimise import optimise
from btfactor.strategies.enhanced_index import EnhancedIndex

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from solver_problems import fund, in_cvxpy, value

STYLES = {"index": "long-only with a tracking error", "neutral": "long/short with gross and turnover"}
DAYS = 20
BARS = 1008
PEER_BARS = 24
HISTORY = 756
COST = 5e-4
SECTOR_BOUND = 0.02


def timed(work, *arguments):
    """The answer, and the processor's seconds."""
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def clarabel(problem):
    """The best value, and the seconds of the solver alone, without cvxpy's translation."""
    _, objective, _, rules = in_cvxpy(problem)
    stated = cp.Problem(cp.Maximize(objective), [rule for group in rules.values() for rule in group])
    data, chain, inverse = stated.get_problem_data(cp.CLARABEL, solver_opts={})
    answer, seconds = timed(chain.solve_via_data, stated, data)
    stated.unpack_results(answer, chain, inverse)
    return stated.value, seconds


def decisions(names, factors, style, peer_days):
    days = fund(names, factors, style)
    last = optimise(next(days))
    cold = []
    warm = []
    theirs = []
    for day in range(DAYS):
        problem = days.send(last.weights)
        cold.append(timed(optimise, problem)[1])
        last, seconds = timed(optimise, problem, last)
        warm.append(seconds)
        if day >= DAYS - peer_days:
            best, seconds = clarabel(problem)
            theirs.append(seconds)
            np.testing.assert_allclose(value(problem, last.weights), best, rtol=1e-5)
    for start, ours in ("cold", cold), ("warm", warm):
        show(f"{names:,} x {factors}, {STYLES[style]}, {start}", np.mean(ours), "Clarabel", np.mean(theirs))


def read():
    if "BTFACTOR_DATA" not in os.environ:
        market = bf.synthetic_market(assets=500, years=8, gaps=False)
        return market, len(market.dates) - 1
    folder = Path(os.environ["BTFACTOR_DATA"], "sp500")
    files = {"returns": "daily.parquet", "universe": "members.csv", "groups": "sectors.csv"}
    market = bf.read_market(**{key: folder / name for key, name in files.items()}, benchmark="equal_weight")
    return market, market.clock.bar_on_or_before(pd.Timestamp("2016-12-31"))


def our_backtest(market, first, last):
    """The processor's seconds, from the market to the equity, and the result."""
    limits = {"long_only": True, "net": (1, 1), "active": {"groups": {"sector": SECTOR_BOUND}}}
    terms = {"rebalance": "daily", "delay": 0, "costs": {"trade_bps": 1e4 * COST}, "limits": limits}
    began = time.process_time()
    result = bf.backtest(
        EnhancedIndex(),
        market,
        start=market.dates[first],
        end=market.dates[last],
        cache=False,
        jobs=1,
        **terms,
    )
    assert result.equity.iloc[-1] > 0
    return time.process_time() - began, result


def their_backtest(market, last, folder):
    """Its own count of seconds a bar, without its set-up or the first bar, which builds the problem."""
    first = last - PEER_BARS
    members = market.assets[market.universe[first : last + 1].all(axis=0)]
    returns = market.frame("return")[members].iloc[first - HISTORY : last + 1]
    index = market.frame("index")[members]
    ranks = (index.shift(21) / index.shift(252)).rank(axis=1, pct=True)
    expected = (3e-4 * (ranks - 0.5)).fillna(0.0).loc[returns.index]
    sectors = pd.get_dummies(market.groups["sector"][members].fillna("None"), dtype=float)
    data = cvx.UserProvidedMarketData(
        returns.shift(-1).iloc[:-1].fillna(0.0).assign(cash=0.0),
        cash_key="cash",
        min_history=pd.Timedelta(0),
        base_location=folder,
    )
    policy = cvx.SinglePeriodOptimization(
        cvx.ReturnsForecast(expected) - 0.1 * cvx.TransactionCost(a=COST, b=None),
        [
            cvx.FactorModelCovariance(num_factors=30) <= 0.03**2 / 252,
            cvx.LongOnly(),
            cvx.NoCash(),
            cvx.FactorMinLimit(sectors, sectors.mean() - SECTOR_BOUND),
            cvx.FactorMaxLimit(sectors, sectors.mean() + SECTOR_BOUND),
        ],
        benchmark=cvx.Uniform,
        solver="CLARABEL",
    )
    simulator = cvx.MarketSimulator(
        market_data=data, costs=[cvx.TransactionCost(a=COST, b=None)], base_location=folder
    )
    run = simulator.backtest(policy, start_time=market.dates[first])
    np.testing.assert_allclose(run.w_plus.dropna()[members].sum(axis=1), 1, atol=1e-3)
    return (run.policy_times + run.simulator_times).dropna().iloc[1:].mean()


def backtests():
    market, last = read()
    our_backtest(market, last - 5, last)
    seconds, result = our_backtest(market, last - BARS, last)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        peer = BARS * their_backtest(market, last, Path(folder))
    work = f"{BARS:,} daily decisions, realised tracking error {result.metrics['tracking_error']:.2%}"
    show(work, seconds, f"cvxportfolio, scaled from {PEER_BARS} days", peer)


if __name__ == "__main__":
    with threadpool_limits(1):
        for names, factors, peer_days in (500, 30, 5), (3000, 50, 2):
            for style in STYLES:
                decisions(names, factors, style, peer_days)
        backtests()
