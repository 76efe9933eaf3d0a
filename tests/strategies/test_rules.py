import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.strategies.equal_weight import EqualWeight
from btfactor.strategies.momentum import Momentum
from btfactor.strategies.reversal import Reversal

RULES = {
    "momentum": (Momentum(fraction=0.2), "monthly"),
    "reversal": (Reversal(lookback=5, fraction=0.2), "daily"),
}


def t_statistic(effect, seed, **planted):
    strategy, rebalance = RULES[effect]
    market = bf.synthetic_market(seed=seed, **{"momentum": 0, "reversal": 0, "premium": 0, **planted})
    result = bf.backtest(strategy, market, rebalance=rebalance)
    return result.metrics["sharpe"] * np.sqrt(len(result.measured) / 252)


@pytest.mark.parametrize("effect", RULES)
def test_a_rule_finds_its_planted_effect_and_nothing_without_it(effect):
    assert t_statistic(effect, 0, **{effect: 1.5}) > 3
    assert abs(np.mean([t_statistic(effect, seed) for seed in range(6)])) < 3 / np.sqrt(6)


def test_equal_weight_earns_the_mean_return():
    market = bf.synthetic_market(20, 5, "monthly", gaps=False)
    np.testing.assert_allclose(bf.backtest(EqualWeight(), market).returns, market.returns[1:].mean(axis=1))


def test_momentum_on_the_sp500_matches_plain_pandas(real_data):
    rows = pd.read_parquet(real_data / "sp500/daily.parquet").query("'2020-01-01' <= date <= '2022-12-31'")
    returns = rows.pivot(index="date", columns="asset", values="return").dropna(axis=1).astype(float)
    index = (1 + returns).cumprod()
    ends = index.groupby(index.index.to_period("M")).tail(1).index[12:]
    ranks = (index.shift(21) / index.shift(252)).loc[ends].rank(axis=1)
    size, count = returns.shape[1] // 10, returns.shape[1]
    weights = ((ranks > count - size).astype(float) - (ranks <= size)) / (2 * size)
    fills = index.shift(-1).loc[ends]
    expected = (1 + (weights * fills.pct_change().shift(-1)).sum(axis=1)).cumprod()
    result = bf.backtest(Momentum(), bf.Market.from_returns(returns), start=ends[0], capital=1)
    np.testing.assert_allclose(result.equity.shift(-1).loc[ends[1:-1]], expected.iloc[:-2], rtol=1e-10)
