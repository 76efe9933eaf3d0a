"""A daily replay of 500 assets over 10 years with frictions and limits, beside cvxportfolio and cvxpy."""

import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cvxportfolio as cvx
import cvxpy as cp
import numpy as np
import pandas as pd

import btfactor as bf
from benchmarks.timing import best_seconds, show

ASSETS = 500
YEARS = 11
WARM_UP = 252
# The peers are timed on two stretches. The difference is their cost a day, and the rest is paid once.
FEW_DAYS = 10
MORE_DAYS = 90
COSTS = bf.Costs(
    trade_bps=1,
    per_share=0.005,
    minimum_commission=1,
    sales_tax_bps=1,
    quoted_spreads=True,
    impact=0.5,
    quoted_borrow=True,
    financing_bps_per_year=50,
)
LIMITS = bf.Limits(
    gross=2,
    net=0.02,
    position=0.008,
    turnover=0.1,
    groups={"sector": 0.02},
    beta=0.02,
    factors={"SMB": 0.02, "HML": 0.02},
    volatility_target=0.025,
    shortable_only=True,
    participation=0.005,
    lot_size=100,
    minimum_trade=1000,
)


def inputs() -> tuple[bf.Market, pd.DataFrame]:
    """A market with every field, and a new weight for every name on every day."""
    market = bf.synthetic_market(ASSETS, YEARS, gaps=False, factors=True)
    random = np.random.default_rng(0)
    shape = market.returns.shape
    panels = {
        "open": market.field("close") * random.lognormal(0, 0.005, shape),
        "half_spread": random.lognormal(-8.5, 0.5, shape),
        "borrow_bps_per_year": random.lognormal(4, 0.5, shape),
        "shortable": np.tile(random.random(shape[1]) < 0.95, (shape[0], 1)).astype(float),
    }
    score = market.frame("return").loc[:, ~market.is_factor].rolling(WARM_UP - 1).sum().iloc[WARM_UP:]
    weights = score.div(score.abs().sum(axis=1), axis=0)
    return market.replace(panels={**market.panels, **panels}, benchmark=market.returns[:, 0].copy()), weights


def simulate_with_cvxportfolio(market: bf.Market, weights: pd.DataFrame, days: int) -> None:
    returns, volumes, prices, spreads, fees = (
        market.frame(name)[weights.columns]
        for name in ("return", "traded_value", "close", "half_spread", "borrow_bps_per_year")
    )
    with tempfile.TemporaryDirectory() as folder:
        data = cvx.UserProvidedMarketData(
            returns.shift(-1).assign(cash=0.0),
            volumes,
            prices,
            cash_key="cash",
            min_history=pd.Timedelta(0),
            base_location=Path(folder),
        )
        simulator = cvx.MarketSimulator(
            market_data=data,
            costs=[cvx.TransactionCost(a=spreads, b=0.5), cvx.HoldingCost(short_fees=fees / 100)],
            round_trades=True,
            max_fraction_liquidity=0.005,
            base_location=Path(folder),
        )
        policy = cvx.FixedWeights(weights.assign(cash=1 - weights.sum(axis=1)))
        simulator.backtest(policy, weights.index[0], weights.index[days], initial_value=1e8)


def project_with_cvxpy(market: bf.Market, weights: pd.DataFrame, days: int) -> None:
    assert market.groups is not None
    sectors = pd.get_dummies(market.groups["sector"][weights.columns]).to_numpy(float)
    book = cp.Variable(ASSETS)
    request = cp.Parameter(ASSETS)
    rules = [cp.abs(book) <= 0.008, cp.abs(cp.sum(book)) <= 0.02, cp.abs(book @ sectors) <= 0.02]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(book - request)), rules)
    for row in weights.to_numpy()[:days]:
        request.value = row
        problem.solve(solver="CLARABEL")


def scaled_seconds(peer: Callable[[int], None], days: int) -> float:
    few = best_seconds(partial(peer, FEW_DAYS), repeats=2)
    more = best_seconds(partial(peer, MORE_DAYS), repeats=2, warm=False)
    return few + (more - few) * (days - FEW_DAYS) / (MORE_DAYS - FEW_DAYS)


def main() -> None:
    logging.disable(logging.WARNING)
    market, weights = inputs()
    start = weights.index[0]

    def ours(**terms: object) -> float:
        return best_seconds(lambda: bf.replay(weights, market, start=start, capital=1e8, **terms).equity)  # type: ignore[arg-type]

    simulated = scaled_seconds(partial(simulate_with_cvxportfolio, market, weights), len(weights))
    costs = bf.Costs(quoted_spreads=True, impact=0.5, quoted_borrow=True)
    alike = ours(costs=costs, limits=bf.Limits(lot_size=1, participation=0.005))
    show("Spread, impact, borrow, whole shares, participation", alike, "cvxportfolio", simulated)
    solved = scaled_seconds(partial(project_with_cvxpy, market, weights), len(weights))
    nearest = ours(limits=bf.Limits(position=0.008, net=0.02, groups={"sector": 0.02}))
    show("Position, net and sector limits", nearest, "cvxpy, Clarabel", solved)
    everything = ours(costs=COSTS, limits=LIMITS, fill="open")
    print(f"| Every friction and limit | {everything:.3g} s | | | |")


if __name__ == "__main__":
    main()
