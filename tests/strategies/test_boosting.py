from pathlib import Path

import numpy as np

import btfactor as bf
from btfactor.strategies import boosting
from btfactor.strategies.boosting import Boosting


def run(momentum):
    market = bf.synthetic_market(assets=100, years=20, frequency="monthly", momentum=momentum, reversal=0)
    strategy = Boosting(spans=(1, 6), trees=20)
    return bf.backtest(strategy, market, walk_forward=bf.WalkForward(train=120), cache=False)


def test_it_learns_planted_momentum_and_earns_nothing_without_it():
    result = run(momentum=3)
    assert result.metrics["sharpe"] > 2
    assert (
        result.tables["importance"].loc["past_6", "low"] > result.tables["importance"].loc["past_1", "high"]
    )
    assert (
        result.diagnostic("Loss")["training"].is_monotonic_decreasing and len(result.diagnostic("Loss")) == 20
    )
    assert abs(run(momentum=0).metrics["sharpe"]) < 3 / np.sqrt(10)


def test_the_shipped_example_passes_the_audit():
    overrides = ["data.synthetic.assets=30", "data.synthetic.years=5", "strategy.trees=3"]
    assert bf.audit(Path(boosting.__file__).with_name("synthetic.yaml"), overrides=overrides, cuts=1).passed
