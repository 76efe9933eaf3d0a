from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

import btfactor as bf
from btfactor.strategies import factor_timing
from btfactor.strategies.factor_timing import FactorTiming
from btfactor.strategies.factor_timing.models import choose_drivers

FOLDER = Path(factor_timing.__file__).parent
QUICK = {"members": 5, "epochs": 30, "learning_rate": 0.003}


@pytest.fixture(scope="module")
def planted():
    return bf.synthetic_factors(factors=20, years=40, lead_lag=0.5)


def run(market, every=None, delay=0, **parameters):
    schedule = bf.WalkForward(train=240, every=every)
    return bf.backtest(FactorTiming(**QUICK | parameters), market, walk_forward=schedule, delay=delay, jobs=1)


def table(result, title):
    return next(diagnostic.table for diagnostic in result.diagnostics if diagnostic.title == title)


def test_the_network_recovers_a_planted_lead_and_lag(planted):
    result = run(planted, target="F003")
    correlations = table(result, "Drivers")["mean correlation"]
    assert (correlations.idxmax(), correlations.idxmin(), len(correlations)) == ("F004", "F005", 4)
    assert table(result, "Forecast accuracy").loc["training mean", "Clark-West t"] > 4
    assert result.metrics["sharpe"] > 0.8 and set(result.trades["asset"]) == {"F003"}
    importance = result.tables["importance"]
    assert set(importance.index[:2]) == set(importance.index[importance["low"] > 0]) == {"F004", "F005"}
    losses = table(result, "Mean loss of the networks")["training"]
    assert 0.5 < losses.iloc[-1] < 0.8 < losses.iloc[0]


@pytest.mark.parametrize("model", ["network", "ridge", "cross_momentum"])
def test_every_learner_earns_on_the_effect_and_nothing_on_noise(planted, model):
    noise = run(bf.synthetic_factors(factors=20, years=40, lead_lag=0), model=model, trade="scaled")
    assert abs(noise.metrics["sharpe"]) < 3 / np.sqrt(20)
    effect = run(planted, model=model, trade="scaled")
    assert effect.metrics["sharpe"] > 3
    if model != "cross_momentum":
        # The planted effect explains a quarter of the variance.
        assert table(effect, "Forecast accuracy")["out-of-sample R2"].between(0.15, 0.27).all()
        assert (table(noise, "Forecast accuracy")["out-of-sample R2"] < 0).all()


def test_a_target_is_forecast_the_same_alone_as_with_the_others(planted):
    alone, together = run(planted, target="F017", epochs=3), run(planted, epochs=3)
    np.testing.assert_allclose(
        table(alone, "Forecast")["F017"], table(together, "Forecast")["F017"], atol=1e-6
    )


def test_the_deciles_of_153_factors_are_32_drivers():
    past = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 153)))
    target = pd.Series(np.random.default_rng(1).normal(size=60))
    drivers, correlations = choose_drivers(past.to_numpy(), target.to_numpy()[:, None], 0.1)
    peer = past.corrwith(target)
    assert (
        set(drivers[0]) == set(peer.index[~peer.between(*peer.quantile([0.1, 0.9]))]) and drivers.size == 32
    )
    np.testing.assert_allclose(correlations[0], peer[drivers[0]])


def test_ridge_and_its_accuracy_match_a_separate_computation(planted):
    result, returns = run(planted, target="F003", model="ridge"), planted.frame("return")
    x, y = returns[table(result, "Drivers").index], returns["F003"].shift(-1)
    z = (x - x[:240].mean()) / x[:240].std(ddof=0)
    forecast = linear_model.Ridge(alpha=240).fit(z[:240], y[:240]).predict(z[240:])
    np.testing.assert_allclose(table(result, "Forecast")["F003"], forecast, atol=1e-12)
    means = {"training mean": y[:240].mean(), "expanding mean": y.expanding().mean().shift()[240:]}
    for name, mean in means.items():
        errors, naive = ((y[240:] - forecast) ** 2).sum(), ((y[240:] - mean) ** 2).sum()
        assert table(result, "Forecast accuracy").loc[name, "out-of-sample R2"] == pytest.approx(
            1 - errors / naive
        )
        assert table(result, "Cumulative squared-error gap")[name].iloc[-1] == pytest.approx(naive - errors)


def test_a_delay_is_learned_and_kept_out_of_the_expanding_mean(planted):
    result, y = run(planted, target="F003", model="ridge", delay=1), planted.frame("return")["F003"].shift(-2)
    forecast, mean = table(result, "Forecast")["F003"], y.expanding().mean().shift(2)
    gap = ((y - mean) ** 2 - (y - forecast) ** 2).sum()
    assert table(result, "Cumulative squared-error gap")["expanding mean"].iloc[-1] == pytest.approx(gap)


@pytest.mark.parametrize(("lookback", "months"), [(1, 36), (12, 120)])
def test_factor_momentum_follows_gupta_and_kelly(planted, lookback, months):
    returns = planted.frame("return")
    score = (returns.rolling(lookback).sum() / (returns.rolling(months).std() * np.sqrt(12))).clip(-2, 2)
    legs = [leg.div(leg.sum(axis=1), axis=0) for leg in (score.clip(lower=0), (-score).clip(lower=0))]
    result = run(planted, model="momentum", trade="scaled", lookback=lookback)
    np.testing.assert_allclose(result.requested, (legs[0] - legs[1])[240:], atol=1e-12)


def test_the_plain_baselines_earn_the_factors_return(planted):
    result, returns = run(planted, target="F000", model="momentum"), planted.frame("return")["F000"]
    excess = result.measured["return"] - result.measured["risk_free"]
    np.testing.assert_allclose(excess, (np.sign(returns.shift()) * returns)[241:], atol=1e-12)
    held = run(planted, target="F000", model="buy_and_hold")
    np.testing.assert_allclose(
        held.measured["return"] - held.measured["risk_free"], returns[241:], atol=1e-12
    )


def test_a_factor_is_timed_once_its_training_window_is_complete(planted):
    returns = planted.frame("return")
    returns.iloc[:60, 5] = np.nan
    market = bf.Market.from_returns(returns, self_financing=True)
    held = run(market, every=120, model="ridge").requested["F005"] != 0
    assert not held[:120].any() and held[120:].all()
    with pytest.raises(bf.BtfactorError, match="F005 has a gap"):
        run(market, target="F005", model="ridge")


def test_a_cached_network_trades_the_same(planted):
    cold = run(planted, every=120, target="F001", epochs=2)
    assert bf.Cache().size() > 0
    pd.testing.assert_frame_equal(
        table(run(planted, every=120, target="F001", epochs=2), "Forecast"), table(cold, "Forecast")
    )


def test_bad_settings_are_named(planted):
    with pytest.raises(bf.BtfactorError, match="Did you mean 'F001'"):
        run(planted, target="f001")
    with pytest.raises(bf.BtfactorError, match="has 12 finished holding periods"):
        bf.backtest(FactorTiming(), planted, walk_forward=bf.WalkForward(train=12))


def test_the_demo_passes_the_audit():
    assert bf.audit(
        FOLDER / "demo.yaml", overrides={"strategy.epochs": 2, "strategy.members": 3}, jobs=1
    ).passed


def test_the_published_study_trains_on_1980_to_1999(real_data):
    result = bf.run(FOLDER / "jkp.yaml", data=real_data)
    value = pd.read_csv(real_data / "factors/jkp_usa_153_monthly.csv", index_col=0, parse_dates=True)["be_me"]
    assert table(result, "Fits")["training mean"].item() == pytest.approx(value["1980":"1999"].mean())
    assert result.returns.index.equals(value["2000":"2020"].index) and len(table(result, "Drivers")) == 32
