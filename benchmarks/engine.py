"""The ledger and the event loop against vectorbt and cvxportfolio: DataFrames in, equity out."""

import warnings
from functools import partial

import numba
import numpy as np
import pandas as pd

import btfactor as bf
from benchmarks.timing import best_seconds, show

FEE = 0.0005
CAPITAL = 1e6
LOOKBACK = 252
SKIP = 21
TERMS = {"delay": 0, "capital": CAPITAL, "costs": bf.Costs(trade_bps=FEE * 1e4)}


def panel(assets, days):
    """Random prices, and a random long/short book for every day."""
    random = np.random.default_rng(0)
    axes = pd.bdate_range("2000-01-03", periods=days), [f"S{number}" for number in range(assets)]
    prices = pd.DataFrame(50 * np.exp(random.normal(0, 0.015, (days, assets)).cumsum(axis=0)), *axes)
    return prices, pd.DataFrame(random.normal(0, 1 / assets, (days, assets)), *axes)


class Momentum(bf.Strategy):
    def decide(self, view):
        index = view.window("index", LOOKBACK + 1)
        return bf.long_short(index[-1 - SKIP] / index[0] - 1, fraction=0.1, where=view.universe)


def our_replay(prices, weights):
    return bf.replay(weights, bf.Market.from_prices(prices), **TERMS).equity


def our_momentum(prices):
    return bf.backtest(Momentum(), bf.Market.from_prices(prices), rebalance="daily", **TERMS).equity


def vectorbt_replay(prices, weights, engine):
    import vectorbt

    shared = {"group_by": True, "cash_sharing": True, "call_seq": "auto", "init_cash": CAPITAL}
    orders = {"size_type": "targetpercent", "fees": FEE, "engine": engine}
    return vectorbt.Portfolio.from_orders(prices, weights, **shared, **orders).value()


@numba.njit
def deciles(score):
    weights = np.zeros(len(score))
    order = np.argsort(score)
    size = len(score) // 10
    weights[order[:size]] = -0.5 / size
    weights[order[-size:]] = 0.5 / size
    return weights


def vectorbt_momentum():
    """The rule as a compiled callback, which is vectorbt's fastest way to decide inside its loop."""
    import vectorbt
    from vectorbt.portfolio import enums, nb

    target_percent = enums.SizeType.TargetPercent
    both = enums.Direction.Both

    @numba.njit
    def before_bar(c):
        weights = np.zeros(c.group_len)
        if c.i >= LOOKBACK:
            weights = deciles(c.close[c.i - SKIP] / c.close[c.i - LOOKBACK] - 1)
        c.last_val_price[:] = c.close[c.i]
        nb.sort_call_seq_nb(c, weights, np.asarray(target_percent), np.asarray(both), np.empty(c.group_len))
        return (weights,)

    @numba.njit
    def order(c, weights):
        return nb.order_nb(weights[c.col], c.close[c.i, c.col], target_percent, both, FEE)

    shared = {"group_by": True, "cash_sharing": True, "init_cash": CAPITAL, "pre_segment_func_nb": before_bar}
    return lambda prices: vectorbt.Portfolio.from_order_func(prices, order, **shared).value()


def cvxportfolio_replay(prices, weights):
    import cvxportfolio as cvx

    returns = prices.pct_change().shift(-1).fillna(0).assign(cash=0.0)
    data = cvx.UserProvidedMarketData(returns, cash_key="cash", min_history=pd.Timedelta(0))
    simulator = cvx.MarketSimulator(market_data=data, costs=[cvx.TransactionCost(a=FEE, b=None)])
    policy = cvx.FixedWeights(weights.assign(cash=1 - weights.sum(axis=1)))
    return simulator.backtest(policy, start_time=prices.index[1], initial_value=CAPITAL).v


def compare(work, ours, peers, repeats=3):
    """Each peer's curve is checked against ours, on a call that is not timed. Returns our seconds."""
    seconds = best_seconds(ours, repeats=9)
    equity = ours()
    for name, peer in peers.items():
        np.testing.assert_allclose(equity, peer(), rtol=1e-9)
        show(work, seconds, name, best_seconds(peer, repeats, warm=False))
    return seconds


def replays(tables, repeats):
    days, assets = tables[0].shape
    peers = {
        f"vectorbt ({engine})": partial(vectorbt_replay, *tables, engine) for engine in ("rust", "numba")
    }
    return compare(f"replay, {assets} x {days}", partial(our_replay, *tables), peers, repeats)


def main():
    warnings.simplefilter("ignore")
    prices, weights = tables = panel(500, 2520)
    ours = replays(tables, repeats=3)
    cvxportfolio_replay(prices.iloc[:5], weights.iloc[:5])  # imports it
    theirs = best_seconds(partial(cvxportfolio_replay, *tables), repeats=1, warm=False)
    show("replay, 500 x 2520", ours, "cvxportfolio", theirs)
    peers = {"vectorbt (compiled callback)": partial(vectorbt_momentum(), prices)}
    compare("Python momentum every day, 500 x 2520", partial(our_momentum, prices), peers)
    replays(panel(3000, 2520), repeats=2)


if __name__ == "__main__":
    main()
