import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from small_markets import random_prices

MARKET = bf.synthetic_market(assets=40, years=3, seed=1)


class FromSignal(bf.Strategy):
    rule: object

    def signals(self, history):
        return {"score": self.rule(history)}

    def decide(self, view):
        view.record("score", view.latest("score"))
        return bf.long_short(view.latest("score"), where=view.universe)


LEAKS = {
    "tomorrow": lambda h: h["return"].shift(-1),
    "whole-sample mean": lambda h: h["return"] - h["return"].mean(),
    "centred window": lambda h: h["index"].rolling(5, center=True).mean(),
    "back fill": lambda h: h["index"].bfill(limit=2),
    "interpolation": lambda h: h["index"].interpolate(limit_area="inside"),
    "this month's total": lambda h: h["return"].groupby(h.dates.to_period("M")).transform("sum"),
    "stamped at the month's start": lambda h: h["index"].resample("MS").last(),
    "this week's total": lambda h: h["return"].groupby(h.dates.to_period("W")).transform("sum"),
    "rank among later entrants": lambda h: h["return"].rank(axis=1),
}
HONEST = {
    "momentum": lambda h: h["index"].shift(21) / h["index"].shift(252) - 1,
    "rank among members": lambda h: h["return"].rolling(20).sum().where(h.universe).rank(axis=1, pct=True),
    "demeaned": lambda h: h["return"].sub(h["return"].where(h.universe).mean(axis=1), axis=0),
    "expanding": lambda h: (h["return"] - h["return"].expanding().mean()) / h["return"].ewm(span=30).std(),
    "month ends": lambda h: h["index"].resample("ME").last().pct_change(),
    "week ends": lambda h: h["index"].resample("W").last().pct_change(),
    "one series for all": lambda h: h["return"].where(h.universe).mean(axis=1),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leaky_signal_stops_the_run_and_is_named(name):
    with pytest.raises(bf.LeakError, match="'score' of FromSignal looks ahead"):
        bf.backtest(FromSignal(rule=LEAKS[name]), MARKET)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_signal_passes(name):
    (scores,) = bf.backtest(FromSignal(rule=HONEST[name]), MARKET).diagnostics
    assert scores.table.iloc[-1].count() > 20


@pytest.mark.parametrize(
    "rule",
    [
        lambda h: -1.0 * (h["return"].shift(-2) < -0.3),
        lambda h: h["index"].mask(h["return"].shift(-2) < -0.3),
    ],
)
def test_foreseeing_one_rare_crash_is_a_leak(rule):
    prices = random_prices(0, bars=300)
    prices.iloc[101:, 0] *= 0.5
    with pytest.raises(bf.LeakError, match="A0"):
        bf.backtest(FromSignal(rule=rule), bf.Market.from_prices(prices))


def test_a_weekly_signal_passes_when_the_data_begins_on_a_friday():
    market = bf.Market.from_prices(random_prices(0, start="2015-01-02"))
    (scores,) = bf.backtest(FromSignal(rule=lambda h: h["index"].resample("W").last()), market).diagnostics
    assert (scores.table.loc["2015-01-02"] == 1).all()


def test_a_signal_from_outside_the_history_is_said_to_be_unchecked():
    def unchecked(rule):
        return any(
            "not checked" in note for note in bf.backtest(FromSignal(rule=rule), MARKET).about["notes"]
        )

    assert unchecked(lambda h: MARKET.frame("return").shift(-2))
    assert not unchecked(HONEST["month ends"])


@pytest.mark.parametrize("cut", [False, True])
def test_an_outside_table_dated_on_the_first_waits_for_the_months_end(cut):
    months = MARKET.frame("return").where(MARKET.frame("universe")).resample("MS").sum()
    result = bf.backtest(
        FromSignal(rule=lambda h: months[: h.dates[-1] if cut else None]), MARKET, rebalance="weekly"
    )
    seen = result.diagnostics[0].table.loc["2024-03-15"].dropna()
    np.testing.assert_array_equal(seen, months.loc["2024-02-01", seen.index])


def test_so_does_one_from_a_file_which_the_notes_name(tmp_path):
    months = MARKET.frame("return").where(MARKET.frame("universe")).resample("MS").sum()
    months.to_parquet(file := tmp_path / "months.parquet")
    strategy = FromSignal(rule=lambda h: pd.read_parquet(file)[: h.dates[-1]])
    result = bf.backtest(strategy, MARKET, rebalance="weekly")
    seen = result.diagnostics[0].table.loc["2024-03-15"].dropna()
    np.testing.assert_array_equal(seen, months.loc["2024-02-01", seen.index])
    assert any("not checked" in note and "months.parquet" in note for note in result.notes)


def test_a_month_end_signal_is_there_on_the_months_last_session():
    (scores,) = bf.backtest(FromSignal(rule=lambda h: h["index"].resample("ME").last()), MARKET).diagnostics
    date = pd.Timestamp("2024-08-30")
    quoted = MARKET.frame("index").loc[date].dropna().reindex(scores.table.loc[date].dropna().index).dropna()
    np.testing.assert_array_equal(scores.table.loc[date, quoted.index], quoted)


class Volatility(bf.Feature):
    inputs = ("return",)
    schedule = "monthly"

    def compute(self, view):
        returns = view.window("return", 20)
        return {"volatility": returns.std(axis=0), "last_two": returns[-2:].T}


class LowVolatility(bf.Strategy):
    def features(self):
        return [Volatility()]

    def decide(self, view):
        assert view.window("last_two", 3).shape == (3, len(view.assets), 2)
        view.record("volatility", view.latest("volatility"))


def test_a_run_that_ends_before_a_feature_is_due_sees_it_as_missing():
    class Recording(Volatility):
        def compute(self, view):
            view.record("computed", 1.0)
            return {"volatility": np.ones(len(view.assets)), "last_two": np.ones((len(view.assets), 2))}

    class Early(LowVolatility):
        def features(self):
            return [Recording()]

    first_due = np.flatnonzero(MARKET.clock.period_ends("monthly"))[0]
    (seen,) = bf.backtest(Early(), MARKET, rebalance="daily", end=MARKET.dates[first_due - 1]).diagnostics
    assert seen.title == "volatility"
    assert len(seen.table) > 1
    assert seen.table.isna().all(axis=None)


def test_a_windowed_feature_equals_rolling_pandas_and_is_carried_forward():
    (seen,) = bf.backtest(LowVolatility(), MARKET, rebalance="weekly").diagnostics
    returns = MARKET.frame("return").mask(MARKET.missed & ~MARKET.quoted, 0.0)
    expected = returns.rolling(20).std(ddof=0)[MARKET.clock.period_ends("monthly")]
    expected = expected.reindex(seen.table.index, method="ffill")
    first = MARKET.assets[: MARKET.known[0]]
    np.testing.assert_allclose(seen.table[first], expected[first], rtol=1e-8)


def test_a_feature_cannot_read_beyond_its_inputs():
    class Nosy(LowVolatility):
        def features(self):
            return [Volatility(inputs=("volume",))]

    with pytest.raises(bf.StrategyError, match="reads only its `inputs`"):
        bf.backtest(Nosy(), MARKET)
