"""Sweeps, orders and explanations of Python objects must agree with plain backtests."""

import inspect
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from full_market import COSTS, LIMITS, full_market
from projects import project, random_prices

import btfactor as bf
from btfactor.strategies.momentum import Momentum

SETTINGS = bf.Settings(start="2020-06-30", costs=bf.Costs(trade_bps=10, half_spread_bps=3))
STRATEGY = Momentum(lookback=40, skip=2, fraction=0.25)
GRID = {"strategy.lookback": np.array([20, 60]), "costs.trade_bps": [0, 50]}


@pytest.fixture(scope="module")
def market():
    return bf.Market.from_prices(random_prices())


def swept(market, vary=GRID, out=None, strategy=STRATEGY, **options):
    return bf.sweep(strategy, vary, out, market=market, settings=SETTINGS, jobs=1, **options)


def test_each_variant_is_the_backtest_of_its_values(market):
    sweep = swept(market)
    assert len(sweep.table) == 4
    for number, row in sweep.table.iterrows():
        strategy = Momentum(lookback=row["strategy.lookback"], skip=2, fraction=0.25)
        costs = bf.Costs(trade_bps=row["costs.trade_bps"], half_spread_bps=3)
        alone = bf.backtest(strategy, market, start="2020-06-30", costs=costs)
        assert row["sharpe"] == alone.metrics["sharpe"]
        assert sweep.open(number).equity.equals(alone.equity)
    assert STRATEGY.lookback == 40
    assert f"sweep.open({sweep.best})" in sweep.page.html


def test_whole_objects_can_be_varied_and_chosen_walk_forward(market):
    strategies = [Momentum(lookback=lookback, skip=2) for lookback in (20, 60)]
    sweep = swept(market, {"strategy": strategies}, select={"train": 100, "every": 100})
    expected = [bf.backtest(each, market, **vars(SETTINGS)).metrics["sharpe"] for each in strategies]
    assert sweep.table["sharpe"].tolist() == expected
    assert len(sweep.walk_forward.trades) and "Chosen walk-forward" in sweep.page.html


def test_a_folder_resumes_on_the_same_market_and_counts_another_as_trials(market, tmp_path):
    first = swept(market, out=tmp_path, report=False)
    again = swept(bf.Market.from_prices(random_prices()), out=tmp_path, report=False)
    assert again.trials == 4 and again.table.equals(first.table)
    with_cash = bf.Market.from_prices(random_prices(), risk_free=pd.Series(1e-4, market.dates))
    assert (swept(with_cash, out=tmp_path, report=False).table["sharpe"] != first.table["sharpe"]).all()
    other = bf.Market.from_prices(random_prices(seed=1))
    assert swept(other, out=tmp_path, report=False).trials == 8


class Private(bf.Strategy):
    def __init__(self, size=1.0, asset="S0"):
        self.size = size
        self._asset = asset


def patched():
    strategy = Momentum()
    strategy.banned = ["S0"]
    return strategy


@pytest.mark.parametrize(
    ("strategy", "key", "message"),
    [
        (STRATEGY, "strategy.lookbak", "Did you mean 'lookback'"),
        (STRATEGY, "cost.trade_bps", "Did you mean 'costs'"),
        (STRATEGY, "dealy", "Did you mean 'delay'"),
        (STRATEGY, "seed.x", "no keys inside it"),
        (STRATEGY, "capital.x", "Give a valid number"),
        (Private(asset="S1"), "strategy.size", "would lose its 'asset'"),
        (patched(), "strategy.lookback", "would lose its 'banned'"),
    ],
)
def test_a_key_that_cannot_be_varied_faithfully_is_refused(market, strategy, key, message):
    with pytest.raises(bf.InputError, match=message):
        swept(market, {key: [30, 40]}, strategy=strategy)


def test_arguments_that_would_be_ignored_are_refused(market, tmp_path):
    holdings = pd.DataFrame({"amount": [1e6]}, ["cash"])
    with pytest.raises(bf.InputError, match="Give a strategy with market="):
        bf.sweep(STRATEGY, market, GRID)
    with pytest.raises(bf.InputError, match="Give a strategy with market="):
        bf.orders(project(tmp_path), holdings, settings=SETTINGS)
    with pytest.raises(bf.InputError, match="A schedule goes in settings"):
        bf.orders(STRATEGY, holdings, market=market, rebalance="weekly")
    with pytest.raises(bf.InputError, match="calendar="):
        bf.orders(STRATEGY, holdings, market=market, date=market.dates[-1])


def test_orders_on_the_backtests_holdings_are_its_fills(market):
    result = bf.backtest(STRATEGY, market, **vars(SETTINGS))
    date = "2021-03-31"
    holdings = result.positions.loc[date].to_frame("amount")
    found = bf.orders(
        STRATEGY, holdings, market=market, settings=SETTINGS, date=date, equity=result.equity[date]
    )
    fills = result.trades[result.trades["date"] == "2021-04-01"]
    assert len(fills) and found.table["asset"].tolist() == fills["asset"].tolist()
    np.testing.assert_allclose(found.table[["amount", "estimated_cost"]], fills[["amount", "cost"]])


def test_a_result_is_explained_with_its_own_strategy_and_no_other():
    market = full_market()
    result = bf.backtest(STRATEGY, market, start="2023-08-01", costs=COSTS, limits=LIMITS)
    found = bf.explain(result, "2023-11-10", strategy=STRATEGY, market=market)
    scores = found.signals["Momentum: score"]
    requested = found.assets["requested"]
    assert not found.notes and scores[requested > 0].min() > scores[requested < 0].max()
    other = bf.explain(result, "2023-11-10", strategy=Momentum(lookback=9, skip=2), market=market)
    assert other.known.empty and "comes out otherwise" in other.notes[0]
    assert other.signals["Momentum: score"].equals(scores)  # the result's own, and not the other's
    bare = bf.explain(result, "2023-11-10")
    assert bare.assets.equals(found.assets) and "strategy= and market=" in bare.notes[0]


def test_a_result_from_yaml_is_explained_like_its_folder(tmp_path):
    result = bf.run(project(tmp_path), tmp_path / "run", report=False)
    found = bf.explain(result, "2021-04-10")
    assert not found.signals.empty
    assert found.signals.equals(bf.explain(tmp_path / "run", "2021-04-10").signals)


def test_the_settings_keywords_are_the_fields_of_settings():
    assert set(bf.SettingsKeywords.__annotations__) == {field.name for field in fields(bf.Settings)}


@pytest.mark.parametrize("name", ["sweep", "orders", "explain", "audit", "factor_study", "run", "save"])
def test_no_call_hides_its_keywords(name):
    for parameter in inspect.signature(getattr(bf, name)).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD or "SettingsKeywords" in str(parameter)


def test_a_loaded_configuration_takes_overrides_and_a_data_folder(tmp_path):
    path = project(tmp_path / "one")
    project(tmp_path / "two", prices=random_prices(seed=1))
    given = {"data": tmp_path / "two", "overrides": {"costs.trade_bps": 100}}
    sharpe = bf.run(path, **given).metrics["sharpe"]
    assert bf.run(bf.load_config(path), **given).metrics["sharpe"] == sharpe
    assert bf.sweep(bf.load_config(path), {"seed": [0]}, **given).table["sharpe"].tolist() == [sharpe]
