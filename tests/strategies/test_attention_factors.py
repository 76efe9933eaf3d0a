"""Attention Factors: its equations against plain numpy, and the strategy end to end."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import ndtr, softmax

import btfactor as bf
from btfactor.learn import seeded
from btfactor.strategies import attention_factors
from btfactor.strategies.attention_factors import AttentionFactors
from btfactor.strategies.attention_factors.model import Arbitrage, Attention, LongConvolution

SMALL = {"factors": 4, "epochs": 15, "learning_rate": 0.01, "lookback": 10, "channels": 8}


def make_market(reversal, years=4, stocks=50, **options):
    return bf.synthetic_market(stocks, years, momentum=0, reversal=reversal, premium=0, **options)


@pytest.fixture(scope="module")
def reverting():
    return make_market(reversal=8)


def run(strategy, market, first=650, **terms):
    terms = {"rebalance": "daily", "delay": 0, "walk_forward": {"train": 350}, **terms}
    return bf.backtest(strategy, market, start=market.dates[first], jobs=1, **terms)


def test_a_bad_print_that_ruins_a_training_book_is_named():
    returns = make_market(reversal=8, years=3, stocks=12).frame("return").fillna(0)
    returns.iloc[500, :2] = 900.0
    returns.iloc[520, :2] = 900.0
    named = rf"({'|'.join(returns.columns[:2])}) returns \+90,000% on 20.*bad print"
    with pytest.raises(bf.BtfactorError, match=named):
        run(AttentionFactors(**SMALL), bf.Market.from_returns(returns), cache=False)


def test_the_model_is_its_equations():
    with seeded(0):
        model = Arbitrage(Attention(3, 2), LongConvolution(4, 5, 0.5)).double().eval()
        x = torch.rand(5, 8, 3, dtype=torch.float64) - 0.5
        excess = 0.02 * torch.randn(5, 8).sign() * (1 + torch.rand(5, 8, dtype=torch.float64))
    members = torch.arange(8).expand(5, 8) < 7
    weights, explained = model(x, members, excess)

    value = {name.split(".")[1]: each.detach().numpy() for name, each in model.named_parameters()}
    returns = excess.numpy()[:, :7]
    residuals = []
    for t in range(5):
        portfolios = softmax(value["queries"] @ (x[t, :7].numpy() @ value["embedding"]).T / 32**0.5, axis=1)
        loadings = portfolios.T @ np.linalg.inv(portfolios @ portfolios.T + 1e-5 * np.eye(2))
        if t < 4:
            residuals.append(returns[t + 1] - loadings @ portfolios @ returns[t + 1])
    filters = np.sign(value["filters"]) * np.maximum(np.abs(value["filters"]) - 0.001, 0)
    hidden = 10 * np.array(residuals).T @ filters
    scores = (hidden * ndtr(hidden)) @ value["mix"] + value["bias"]
    book = scores - portfolios.T @ (loadings.T @ scores)
    assert weights.detach().numpy()[0] == pytest.approx([*book / np.abs(book).sum(), 0], abs=1e-9)
    shares = 1 - np.square(residuals).sum(axis=0) / np.square(returns[1:]).sum(axis=0)
    assert explained.item() == pytest.approx(np.append(shares, 1).mean())


@pytest.mark.parametrize("factor_model", ["attention", "pca"])
def test_it_finds_planted_mean_reversion_after_costs(reverting, factor_model):
    result = run(AttentionFactors(**SMALL, factor_model=factor_model), reverting, costs={"trade_bps": 5})
    assert result.metrics["sharpe"] > 2.5  # the standard error is 0.85
    assert result.requested.abs().sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    losses = result.diagnostic("Mean loss of the models")["training"]
    assert losses.iloc[-1] < losses.iloc[0]
    if factor_model == "attention":  # the effect lies in the residuals, and in no characteristic
        assert 0 < result.tables["importance"]["importance"].abs().max() < 0.03


def test_it_works_on_returns_alone(reverting):
    result = run(AttentionFactors(**SMALL), bf.Market.from_returns(reverting.frame("return")))
    assert result.metrics["sharpe"] > 2.5
    assert any("ranked_liquidity" in note for note in result.notes)


@pytest.mark.parametrize("factor_model", ["attention", "pca"])
def test_it_earns_nothing_on_noise(factor_model):
    strategy = AttentionFactors(**SMALL, factor_model=factor_model)
    result = run(strategy, make_market(reversal=0, years=7), walk_forward={"train": 350, "every": 400})
    assert result.diagnostic("Sharpe ratio in training").min().item() > 1
    assert abs(result.metrics["sharpe"]) < 1.2  # the standard error is 0.48


@pytest.mark.parametrize("factor_model", ["attention", "pca"])
def test_it_passes_the_audit(factor_model):
    market = make_market(reversal=0, years=2, stocks=15)
    strategy = AttentionFactors(**SMALL | {"epochs": 2}, factor_model=factor_model)
    terms = {"rebalance": "daily", "walk_forward": {"train": 80, "every": 35}, "costs": {"trade_bps": 5}}
    findings = bf.audit(strategy, market, start=market.dates[380], end=market.dates[450], cuts=2, **terms)
    assert findings.passed, findings


def test_dearer_training_trades_less(reverting):
    cheap, dear = (
        run(AttentionFactors(**SMALL, cost_multiple=each), reverting, costs={"trade_bps": 10}).metrics
        for each in (0, 4)
    )
    assert dear["turnover"] < 0.8 * cheap["turnover"]


def test_members_are_averaged_and_a_fit_is_cached(reverting, tmp_path):
    terms = {"cache": bf.Cache(tmp_path), "rebalance": "weekly", "delay": 1}
    settings = SMALL | {"epochs": 2, "characteristics": {"week": "ts_sum(ret, 5)"}}
    one, two = (run(AttentionFactors(**settings, members=each), reverting, **terms) for each in (1, 2))
    assert not np.allclose(one.requested, two.requested, atol=1e-3)
    assert not any("not cached" in note for note in two.notes)


def test_a_window_without_a_factor_model_is_refused(reverting):
    with pytest.raises(bf.BtfactorError, match="Set a later start"):
        run(AttentionFactors(**SMALL, factor_model="pca"), reverting, first=150, walk_forward={"train": 100})


def test_the_demo_trades():
    path = Path(attention_factors.__file__).with_name("demo.yaml")
    assert bf.run(path, overrides={"end": "2020-06-30", "strategy.epochs": 1}).metrics["turnover"] > 10
