"""`stock_selection` with a GRU: what it reads and learns from, and that nothing else changes its bits."""

from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from drawn_runs import START, draw

import btfactor as bf
from btfactor.strategies.stock_selection import StockSelection, models

pytest.importorskip("torch")

GRU = {"model": "gru", "units": 4, "members": 2, "epochs": 1, "warm_up": 4}


def echoing(echo, bars=300, assets=40):
    """A return comes back three bars later, which only a model with a memory can see."""
    returns = np.random.default_rng(1).normal(0, 0.02, (bars, assets))
    for bar in range(3, bars):
        returns[bar] += echo * returns[bar - 3]
    return pd.DataFrame(returns, pd.bdate_range("2020-01-01", periods=bars)).add_prefix("S")


def run(returns, strategy, start, **terms):
    terms = {"start": returns.index[start], "rebalance": "daily", "cache": False, **terms}
    return bf.backtest(strategy, bf.Market.from_returns(returns), **terms)


def test_it_learns_an_echo_that_ridge_cannot_see_and_nothing_without_one():
    def fitted(echo, model):
        inputs = {"day": "ret", "noise": "delay(ret, 30)", "mean": "universe_mean(ret)"}
        strategy = StockSelection(inputs=inputs, models=model)
        return run(echoing(echo), strategy, 240).tables

    gru = GRU | {"units": 16, "members": 1, "epochs": 3, "learning_rate": 0.008}
    tables = fitted(0.3, gru)
    assert tables["forecast_ic"]["ic"].mean() > 0.2
    assert tables["importance"].loc["day", "low"] > 0.1 > tables["importance"].loc["noise", "high"]
    for blind in fitted(0, gru), fitted(0.3, "ridge"):
        assert abs(blind["forecast_ic"]["ic"].mean()) < 3 / np.sqrt(40 * 58)


@pytest.mark.parametrize("plain_labels", [False, True])
def test_it_has_the_labels_of_the_other_models_and_none_runs_into_validation(monkeypatch, plain_labels):
    given = {}
    learn = models.Recurrent.learn

    def learn_and_keep(model, training, validation, seed):
        given["gru"] = training, validation
        learn(model, training, validation, seed)

    monkeypatch.setattr(models.Recurrent, "learn", learn_and_keep)
    monkeypatch.setattr(models.Network, "fit", lambda _, *rows: given.update(rows=rows[:2]))
    monkeypatch.setattr(models.Network, "predict", lambda _, x: x[:, 0])
    returns = echoing(0, 55, 8)
    returns.iloc[33:44, 0] = np.nan
    both = [GRU | {"patience": 1}, {"model": "network", "patience": 1}]
    label = {"horizon": (1, 3), "neutral": ("ts_sum(ret, 2)",), "plain_labels": plain_labels}
    run(returns, StockSelection(inputs="ret", models=both, validation=11, **label), 50)
    training, held_out = given["gru"]
    learned = np.isfinite(training.y)
    # A label of bar t is sold on t + 4, or when the halt is over. Validation begins on bar 40.
    assert training.bars[learned].max() == 36
    assert training.bars[learned & (training.assets == 0)].max() == 28
    assert held_out.bars[np.isfinite(held_out.y)].min() == 40
    own = np.concatenate([each.y[np.isfinite(each.y)] for each in given["gru"]])
    others = np.concatenate([rows.y for rows in given["rows"]])
    np.testing.assert_allclose(own / own.std(), others / others.std(), atol=1e-5)


def test_threads_worker_processes_and_the_cache_change_no_bit(monkeypatch, tmp_path):
    def forecasts(threads, jobs, cache=False):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        strategy = StockSelection(inputs="ret", models=GRU | {"members": 3, "patience": 1})
        terms = {"walk_forward": {"every": 5}, "jobs": jobs, "cache": cache, "importance": False}
        return run(echoing(0, 70, 10), strategy, 58, **terms).tables["forecast"]

    alone = forecasts(1, 1, bf.Cache(tmp_path))
    others = [forecasts(3, 1), forecasts(1, 2)]
    monkeypatch.setattr(bf.View, "sequences", None)
    assert alone.std(axis=1).min() > 0
    for each in *others, forecasts(1, 1, bf.Cache(tmp_path)):
        pd.testing.assert_frame_equal(each, alone, check_exact=True)


@pytest.mark.parametrize("seed", [9, 10])
def test_cutting_a_drawn_run_changes_no_earlier_forecast(seed):
    """Between them: halts, locks, futures, foreign stocks, delays and fills at the open."""
    drawn = draw(seed)
    strategy = StockSelection(
        inputs=["signal", "ret", "universe_mean(ret)"],
        horizon=(1, 4),
        models=[GRU | {"members": 1}, "ridge"],
        half_life=2,
    )
    terms = {key: drawn.terms[key] for key in ("start", "rebalance", "delay", "fill")}
    terms |= {"walk_forward": {"every": 30}, "limits": {"daily_move": 0.095}, "cache": False}
    markets = drawn.market, drawn.market.until(drawn.market.dates[START + 36])
    whole, cut = (
        bf.backtest(strategy, each, importance=False, **terms).tables["forecast"] for each in markets
    )
    assert cut.std(axis=1).min() > 0.1
    pd.testing.assert_frame_equal(cut, whole.loc[cut.index, cut.columns], check_exact=True)


@pytest.mark.parametrize(("planted", "lowest", "highest"), [(6, 3, np.inf), (0, -3, 3)])
@pytest.mark.parametrize(
    ("recipe", "smaller"),
    [
        ("csi500", {"strategy.models.0.members": 1, "strategy.models.1.trees": 10}),
        ("qlib_gru", {"strategy.models": GRU | {"members": 1, "epochs": 2, "learning_rate": 0.01}}),
    ],
)
def test_a_recipe_forecasts_only_where_there_is_a_signal(recipe, smaller, planted, lowest, highest):
    pytest.importorskip("lightgbm")
    overrides = {
        "data": {"synthetic": {"assets": 60, "years": 3, "momentum": planted, "reversal": planted}},
        "start": "2024-05-31",
        "end": None,
        "walk_forward": None,
        **smaller,
    }
    result = bf.run(Path(models.__file__).with_name(f"{recipe}.yaml"), overrides=overrides)
    ic = result.tables["forecast_ic"]["ic"]
    assert lowest < ic.mean() / ic.sem() < highest
