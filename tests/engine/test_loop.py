import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import btfactor as bf
from small_markets import Trend, random_prices, rough_market, rough_tables, table, watch

TERMS = {"rebalance": "weekly", "costs": bf.Costs(trade_bps=10), "limits": bf.Limits(gross=1, turnover=0.8)}


class Fixed(bf.Strategy):
    answer: object = None

    def decide(self, view):
        return self.answer


@given(st.integers(0, 10_000), st.integers(0, 2))
def test_replay_repeats_a_backtest_bit_for_bit(seed, delay):
    market = rough_market(seed)
    result = bf.backtest(Trend(), market, delay=delay, **TERMS)
    again = bf.replay(result.requested, market, delay=delay, costs=TERMS["costs"], limits=TERMS["limits"])
    for name in ("bars", "weights", "trades", "events"):
        pd.testing.assert_frame_equal(again.tables[name], result.tables[name], check_exact=True)


@given(st.integers(0, 10_000), st.integers(5, 150))
def test_changing_or_removing_later_data_changes_nothing_earlier(seed, bar):
    prices, options = rough_tables(seed)
    market, date = bf.Market.from_prices(prices, **options), prices.index[bar]
    other = pd.concat([prices.iloc[: bar + 1], rough_tables(seed + 1)[0].iloc[bar + 1 :]])
    other["LATE"] = pd.Series(1.0, prices.index[bar + 1 :])
    options["universe"].loc[99] = ["LATE", prices.index[0], pd.NaT]
    expected = bf.backtest(Trend(), market, **TERMS)
    for changed in (bf.Market.from_prices(other, **options), market.until(date)):
        result = bf.backtest(Trend(), changed, **TERMS)
        assert result.equity[:date].equals(expected.equity[:date])
        assert result.trades.query("date <= @date").equals(expected.trades.query("date <= @date"))


@given(st.integers(0, 10_000))
def test_the_order_of_rows_and_columns_changes_nothing(seed):
    def shuffled(frame):
        return frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)

    prices, options = rough_tables(seed)
    expected = bf.backtest(Trend(), bf.Market.from_prices(prices, **options), **TERMS)
    options["fields"], options["universe"] = (
        {"volume": shuffled(options["fields"]["volume"])},
        shuffled(options["universe"]),
    )
    result = bf.backtest(Trend(), bf.Market.from_prices(shuffled(prices), **options), **TERMS)
    assert result.equity.equals(expected.equity)
    assert result.weights.equals(expected.weights)


def test_the_future_is_physically_absent_from_a_view():
    prices = random_prices(0, bars=40)
    prices.iloc[:20, 0] = np.nan

    def look(view):
        window = view.window("return", 3)
        memory = window if window.base is None else window.base
        assert not window.flags.writeable
        assert view.universe.base is None
        return np.isfinite(memory).sum(), "A0" in view.assets

    for date, (values, has_entered) in watch(bf.Market.from_prices(prices), look, rebalance="daily").items():
        assert values <= prices[:date].pct_change().count().sum()
        assert has_entered == (date >= prices.index[20])


def test_earlier_history_appears_on_entry_and_short_history_is_padded():
    prices = table(A=[1, 1, 1], B=[10, 20, 60])
    universe = pd.DataFrame({"asset": ["A", "B"], "start": prices.index[[0, 2]], "end": None})
    seen = watch(
        bf.Market.from_prices(prices, universe=universe),
        lambda view: view.frame("index", 4),
        rebalance="daily",
    )
    assert seen[prices.index[1]].columns.tolist() == ["A"]
    np.testing.assert_array_equal(seen[prices.index[2]]["B"], [np.nan, 1, 2, 6])


def test_a_schedule_decides_on_the_opening_bar_and_on_period_ends():
    market = bf.Market.from_prices(random_prices(0))
    dates = watch(market, id, start="2020-02-09", end="2020-05-20")
    assert [f"{date:%m-%d}" for date in dates] == ["02-07", "02-28", "03-31", "04-30"]


def test_a_view_shows_drifted_weights_and_each_event_once():
    market = bf.Market.from_prices(table(A=[1, 3, np.nan, 3], B=[1] * 4))
    seen = watch(
        market,
        lambda view: (view.equity, view.weights[0], view.events["kind"].tolist()),
        {"A": 0.5},
        rebalance="daily",
        delay=0,
        capital=100,
    )
    assert list(seen.values()) == [(100, 0, []), (200, 0.75, []), (200, 0.5, []), (200, 0.5, ["blocked"])]


def test_none_holds_but_a_leaver_is_still_sold():
    class Once(bf.Strategy):
        done = []  # noqa: RUF012 - a list in the class's body must not carry over to the next run

        def decide(self, view):
            self.done.append(view.date)
            return {"A": 0.5, "B": 0.5} if len(self.done) == 1 else None

    prices = table(A=[1, 2, 2, 2], B=[1] * 4)
    universe = pd.DataFrame({"asset": ["A", "B"], "start": None, "end": [None, prices.index[1]]})
    market, strategy = bf.Market.from_prices(prices, universe=universe), Once()
    for _ in range(2):
        trades = bf.backtest(strategy, market, rebalance="daily", delay=0, capital=100).trades
        assert trades[["asset", "amount"]].to_numpy().tolist() == [["A", 50], ["B", 50], ["B", -50]]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"A1": np.nan}, "2020-01-01: it gave A1 a weight of nan"),
        (np.full(6, np.inf), "A0 a weight of inf"),
        ({"a1": 1}, "Did you mean 'A1'"),
        (np.ones(6, bool), "returned a mask"),
        (np.ones(2), "each of the 6 view.assets"),
    ],
)
def test_a_bad_answer_is_refused_with_its_date(answer, message):
    with pytest.raises(bf.InputError, match=message):
        bf.backtest(Fixed(answer=answer), bf.Market.from_prices(random_prices(0)))


def test_an_exception_shows_the_users_line_and_the_date():
    class Broken(bf.Strategy):
        def decide(self, view):
            return view.latest("retrun") if view.date.month == 3 else None

    with pytest.raises(
        bf.StrategyError,
        match=r'(?s)test_loop.py, line \d+: Broken.decide failed on 2020-03-31.*"retrun".*mean \'return\'',
    ):
        bf.backtest(Broken(), bf.Market.from_prices(random_prices(0)))


def test_exiting_inside_a_strategy_is_a_failure():
    with pytest.raises(bf.StrategyError, match="SystemExit"):
        watch(bf.Market.from_prices(random_prices(0)), lambda view: sys.exit())


def test_parameters_and_settings_are_checked():
    market = bf.Market.from_prices(random_prices(0))
    for call, message in [
        (lambda: Trend(lookbak=3), "Did you mean 'lookback'"),
        (lambda: Trend(lookback="long"), "Trend.lookback is 'long'"),
        (lambda: bf.backtest(Trend(), market, rebalence="daily"), "Did you mean 'rebalance'"),
        (lambda: bf.backtest(Trend(), market, delay=-1), "delay is -1"),
        (lambda: bf.backtest(Trend(), market, start="2031-01-01"), "No bar lies between"),
    ]:
        with pytest.raises(bf.InputError, match=message):
            call()


def test_thirteen_calendar_month_ends_give_thirteen_rebalances():
    prices = random_prices(0, bars=300)
    weights = pd.DataFrame(
        {"A0": np.linspace(0.1, 1, 13)}, pd.date_range("2020-01-31", periods=13, freq="ME")
    )
    result = bf.replay(weights, bf.Market.from_prices(prices), delay=0)
    assert result.trades["date"].tolist() == list(pd.date_range("2020-01-31", periods=13, freq="BME"))


def test_weights_dated_within_a_month_wait_for_its_end():
    market = bf.Market.from_prices(table(freq="ME", A=[1, 2, 3]))
    assert bf.replay(table("2020-02-03", A=[1]), market).trades["date"].tolist() == [
        pd.Timestamp("2020-02-29")
    ]


def test_replay_takes_long_tables_and_refuses_bad_weights():
    market = bf.Market.from_prices(table(A=[1, 2, 4], B=[1, 1, 1]))
    long = pd.DataFrame({"date": market.dates[:2], "asset": ["A", "B"], "weight": 1.0})
    assert bf.replay(long, market, delay=0, capital=1).equity.tolist() == [1, 2, 2]
    for weights in (
        table(A=[1, 1], B=[0, np.nan]),
        long.assign(weight=[1, np.nan]),
        table(A=[1, 1], b=[0, 1]),
    ):
        with pytest.raises(bf.InputError, match=r"w.csv: [Bb] has a weight of \S+ on 2020-01-07"):
            bf.replay(weights, market, source="w.csv")


def test_a_backtest_loads_no_heavy_library():
    code = (
        "import sys, btfactor as bf; from btfactor.strategies.momentum import Momentum;"
        "bf.backtest(Momentum(), bf.synthetic_market(20, 2)).metrics;"
        "print({'torch', 'sklearn', 'PyEMD', 'pyfolio', 'plotly'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


class BuysOnce(bf.Strategy):
    def decide(self, view):
        return None if view.held.any() else {"A": 0.5, "B": 0.5}


def test_a_replay_sells_a_leaver_where_the_strategy_held():
    dates = pd.bdate_range("2024-01-01", periods=10)
    returns = pd.DataFrame({"A": 0.0, "B": [0.0] * 8 + [-0.5, 0.0]}, dates)
    universe = pd.DataFrame({"asset": ["A", "B"], "start": dates[0], "end": [pd.NaT, dates[4]]})
    market = bf.Market.from_returns(returns, universe=universe)
    result = bf.backtest(BuysOnce(), market, rebalance="daily", delay=0, capital=100)
    assert len(result.requested) == 1
    assert bf.replay(result.requested, market, delay=0, capital=100).equity.iloc[-1] == 100


class Masked(bf.Feature):
    def compute(self, view):
        return {"masked": np.ma.array([1.0, 2.0], mask=[False, True])}


def test_what_a_feature_masks_is_missing():
    class Reader(bf.Strategy):
        def features(self):
            return [Masked()]

        def decide(self, view):
            return np.isfinite(view.latest("masked")) / 2

    returns = pd.DataFrame(0.0, pd.bdate_range("2024-01-01", periods=5), ["A", "B"])
    assert bf.backtest(Reader(), bf.Market.from_returns(returns)).requested.iloc[0].tolist() == [0.5, 0.0]
