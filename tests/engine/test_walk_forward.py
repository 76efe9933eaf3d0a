import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import btfactor as bf
from btfactor.api.labels import forward_returns
from small_markets import random_prices, rough_market

MARKET = bf.Market.from_prices(random_prices(0, bars=200))


class Remember(bf.Strategy):
    def fit(self, view):
        self.fitted = view.bar
        self.count = getattr(self, "count", 0) + 1
        view.record("fit", {"bar": view.bar, "train": view.train, "count": self.count})

    def decide(self, view):
        view.record("used", {"bar": view.bar, "fitted": self.fitted})


def tables(strategy, market=MARKET, **terms):
    return {
        item.title: item.table
        for item in bf.backtest(strategy, market, rebalance="daily", **terms).diagnostics
    }


@pytest.mark.parametrize(
    ("walk_forward", "start", "bars", "windows"),
    [
        ({"train": 50, "every": 60}, 0, [50, 110, 170], [50, 50, 50]),
        ({"train": 50, "every": 60, "expanding": True}, 0, [50, 110, 170], [50, 110, 170]),
        ({"train": 50}, 120, [120], [50]),
        ({"every": 60}, 120, [120, 180], [120, 180]),
    ],
)
def test_windows_and_which_model_decides(walk_forward, start, bars, windows):
    seen = tables(Remember(), walk_forward=walk_forward, start=MARKET.dates[start])
    assert seen["fit"].to_dict("list") == {"bar": bars, "train": windows, "count": [1] * len(bars)}
    assert seen["used"]["fitted"].tolist() == [
        max(b for b in bars if b <= bar) for bar in range(bars[0], 200)
    ]


def test_a_warm_start_continues_from_the_fit_before():
    class Warm(Remember):
        cached = True
        warm_start = True

    for _ in ("cold", "cached"):
        assert tables(Warm(), walk_forward={"train": 50, "every": 60})["fit"]["count"].tolist() == [1, 2, 3]


def test_a_model_kept_in_the_class_or_a_global_does_not_reach_earlier_decisions():
    shared = {}

    class Sloppy(bf.Strategy):
        model = {}  # noqa: RUF012

        def fit(self, view):
            self.model["bar"] = shared["bar"] = view.bar

        def decide(self, view):
            view.record("ahead", max(self.model["bar"], shared["bar"]) - view.bar)

    assert tables(Sloppy(), walk_forward={"train": 50, "every": 60})["ahead"]["ahead"].max() == 0


def test_a_refit_replaces_the_model_and_keeps_the_trading_state():
    class Counter(bf.Strategy):
        decisions: int = 0
        side: int = 0

        def fit(self, view):
            self.side = int(view.bar == 110)

        def decide(self, view):
            self.decisions += 1
            view.record("state", {"decisions": self.decisions, "side": self.side})

    state = tables(Counter(), walk_forward={"train": 50, "every": 60})["state"]
    assert (state["decisions"].iloc[-1], state["side"].sum()) == (150, 60)


@given(st.integers(0, 10_000), st.integers(0, 2), st.integers(0, 100), st.integers(1, 25))
def test_a_label_is_what_the_ledger_would_have_earned(seed, delay, bar, held):
    market = rough_market(seed).replace(risk_free=np.zeros(160))
    earned, ended = forward_returns(market, [bar], [bar + held], delay, -0.25)
    for column in np.flatnonzero(ended[0] >= 0):
        weights = pd.DataFrame({market.assets[column]: [1.0, 0.0]}, market.dates[[bar, bar + held]])
        equity = bf.replay(weights, market, delay=delay, capital=1, stale_exit_return=-0.25).equity
        assert equity.iloc[[ended[0, column], -1]].tolist() == pytest.approx([1 + earned[0, column]] * 2)
    assert np.isnan(earned[0, ~market.universe[bar]]).all()


def test_a_fit_sees_finished_labels_only_and_its_folds_are_purged():
    prices, seen = random_prices(0, bars=300), {}

    class Look(bf.Strategy):
        def fit(self, view):
            seen.update(labels=view.labels(), samples=view.samples("return"), bar=view.bar)

        def decide(self, view):
            return None

    bf.backtest(Look(), bf.Market.from_prices(prices), start="2020-11-30", delay=1, cache=False)
    fills = prices.shift(-1).loc[pd.date_range("2020-01-31", "2020-10-31", freq="BME")]
    np.testing.assert_allclose(seen["labels"], fills.pct_change().iloc[1:])
    samples = seen["samples"]
    assert samples.ended.max() <= seen["bar"]
    np.testing.assert_allclose(
        samples.x[:, 0], prices.pct_change().to_numpy()[samples.decided, samples.assets]
    )
    for train, test in samples.splits(3):
        assert samples.ended[train].max() <= samples.decided[test].min()


def test_a_learner_without_history_gets_a_remedy():
    with pytest.raises(bf.InputError, match="Set a later start"):
        bf.backtest(Remember(), MARKET)


class Noisy(bf.Strategy):
    cached = True

    def fit(self, view):
        self.scores = np.random.rand(len(view.assets)) + np.nanmean(view.labels(), axis=0)

    def decide(self, view):
        return bf.long_short(self.scores, 0.3)


def test_serial_parallel_and_cached_runs_are_identical_and_the_seed_matters():
    def equity(**options):
        return bf.backtest(
            Noisy(), MARKET, rebalance="weekly", walk_forward={"train": 50, "every": 30}, **options
        ).equity

    serial = equity(jobs=1, cache=False)
    assert equity(jobs=2).equals(serial)
    assert len(bf.Cache().entries()) == 5
    assert equity().equals(serial)
    assert not equity(seed=1).equals(serial)
