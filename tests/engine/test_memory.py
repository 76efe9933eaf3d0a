"""Audits and sweeps make many runs in one process, and the garbage collector may come only after them all."""

import gc
import weakref

import pytest

import btfactor as bf
from btfactor.strategies.formula import Formula
from btfactor.strategies.momentum import Momentum
from btfactor.strategies.stock_selection import StockSelection

STRATEGIES = {
    "formula": lambda: Formula(formula="-ts_sum(ret, 5) * momentum_12_2"),
    "optimiser": lambda: Formula(formula="ts_sum(ret, 20)", portfolio=bf.Optimal(volatility=0.1)),
    "risk parity": lambda: Formula(formula="ts_std(ret, 20)", portfolio=bf.RiskParity()),
    "blend": lambda: bf.Blend([(Momentum(), 0.5), (STRATEGIES["optimiser"](), 0.5)]),
    "learner": lambda: StockSelection(inputs=["trading"], models="ridge"),
}


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_finished_run_lets_go_of_its_market_at_once(name, no_collector):
    def run():
        market = bf.synthetic_market(30, 3, "daily")
        fits = bf.WalkForward(train=200) if name == "learner" else None
        bf.backtest(STRATEGIES[name](), market, start=market.dates[500], walk_forward=fits, cache=False)
        return weakref.ref(market.returns)

    run()  # imports and compilation keep their callers' frames
    assert run()() is None
