"""A forecast, and the rule that turns it into weights."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from small_markets import Trend, rough_market

MARKET = rough_market(0, assets=12)


class Forecaster(bf.Strategy):
    def forecast(self, view):
        index = view.window("index", 6)
        return index[-1] / index[0]


class Declared(Forecaster):
    portfolio: bf.Portfolio = bf.Quantiles(fraction=0.3, long_only=True)


class Best(bf.Portfolio):
    size: float = 1.0

    def weights(self, view, scores):
        return self.size * (scores == np.nanmax(scores, initial=-np.inf))


@pytest.mark.parametrize(
    "strategy",
    [
        Forecaster(portfolio=bf.Quantiles(fraction=0.3)),
        Forecaster(portfolio={"fraction": 0.3}),
        Declared(portfolio={"long_only": False}),
        Declared(portfolio={"rule": "quantiles", "fraction": 0.3}),
        Declared(portfolio=lambda view, scores: bf.long_short(scores, 0.3)),
    ],
)
def test_a_forecast_with_a_rule_trades_as_decide_would(strategy):
    result = bf.backtest(strategy, MARKET)
    pd.testing.assert_frame_equal(result.requested, bf.backtest(Trend(), MARKET).requested)
    index = pd.DataFrame(MARKET.bridged("index"), MARKET.dates, MARKET.assets)
    expected = (index / index.shift(5)).where(MARKET.universe).reindex_like(result.tables["forecast"])
    pd.testing.assert_frame_equal(result.tables["forecast"], expected)


def test_a_rule_of_one_s_own_can_be_called_inside_decide():
    class Inside(Forecaster):
        portfolio: bf.Portfolio = Best()

        def decide(self, view):
            return self.portfolio(view, pd.Series(self.forecast(view), view.assets).iloc[::-1])

    inside = bf.backtest(Inside(portfolio={"size": 0.5}), MARKET)
    outside = bf.backtest(Forecaster(portfolio=Best(size=0.5)), MARKET)
    assert inside.requested.max(axis=None) == 0.5
    assert inside.requested.equals(outside.requested)
    assert inside.tables["forecast"].equals(outside.tables["forecast"])


@pytest.mark.parametrize(
    ("portfolio", "message"),
    [({"rule": "quantile"}, "quantiles"), ({"fractoin": 1}, "fraction"), (bf.Quantiles, "Give a rule")],
)
def test_a_bad_rule_is_refused(portfolio, message):
    with pytest.raises(bf.InputError, match=message):
        bf.backtest(Forecaster(portfolio=portfolio), MARKET)


def test_changing_the_rule_refits_nothing_even_if_it_brings_a_feature():
    class Ones(bf.Feature):
        cached = True

        def compute(self, view):
            return {"one": np.ones(len(view.assets))}

    class Reading(Best):
        def features(self):
            return [Ones()]

        def weights(self, view, scores):
            return super().weights(view, scores * view.latest("one"))

    class Learner(Forecaster):
        cached = True

        def fit(self, view):
            assert self.portfolio is None and "one" not in view.fields
            self.fitted = True

    cache = bf.Cache()
    terms = {"walk_forward": {"train": 40, "every": 40}, "jobs": 1, "cache": cache}
    bf.backtest(Learner(), MARKET, **terms)
    fits = cache.entries()
    bf.backtest(Learner(portfolio={"fraction": 0.4}), MARKET, **terms)
    assert fits and cache.entries() == fits
    assert bf.backtest(Learner(portfolio=Reading()), MARKET, **terms).requested.max(axis=None) == 1
    assert len(cache.entries()) == len(fits) + 1


def test_a_parameter_that_shapes_the_book_is_never_ignored():
    from btfactor.strategies.momentum import Momentum

    terms = {"lookback": 10, "skip": 1}
    both = bf.backtest(Momentum(fraction=0.3, portfolio={"long_only": True}, **terms), MARKET)
    whole = bf.backtest(Momentum(portfolio=bf.Quantiles(fraction=0.3, long_only=True), **terms), MARKET)
    assert both.requested.equals(whole.requested) and len(both.trades)
    for portfolio in (bf.TopK(), bf.Quantiles(), {"fraction": 0.2}):
        with pytest.raises(bf.InputError, match=r"fraction is 0\.3, and Momentum's portfolio"):
            bf.backtest(Momentum(fraction=0.3, portfolio=portfolio, **terms), MARKET)
