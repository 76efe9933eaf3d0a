import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.data.benchmark import benchmark_weights
from btfactor.errors import InputError

DATES = pd.bdate_range("2020-01-08", "2020-12-16", name="date").drop(pd.Timestamp("2020-04-10"))
RANDOM = np.random.default_rng(0)
RULES = [("weekly", "W-FRI"), ("monthly", "ME")]


def noise():
    return pd.DataFrame(RANDOM.uniform(0.97, 1.03, (len(DATES), 4)), DATES, list("ABCD"))


CLOSE = 50 * noise().cumprod()
CLOSE.loc[:"2020-03-10", "D"] = np.nan
FIELDS = {"close": CLOSE, "open": CLOSE * noise(), "high": CLOSE * 1.1, "low": CLOSE * 0.9, "volume": noise()}
SCORE = noise()
LEVEL = 100 * noise()["A"].cumprod()
RATE = noise()["A"] / 10_000
WEIGHTS = pd.DataFrame({"A": [0.2, 0.6], "B": [0.8, 0.4]}, DATES[[1, 110]])


def daily(**options):
    given = {"fields": FIELDS, "signals": {"score": SCORE}, "series": {"level": LEVEL}, "benchmark": LEVEL}
    return bf.Market.from_prices(CLOSE, **given | {"risk_free": RATE} | options)


@pytest.mark.parametrize(("frequency", "rule"), RULES)
def test_it_agrees_with_pandas(frequency, rule):
    market = daily().resample(frequency)
    expected = {
        "return": CLOSE.resample(rule).last().pct_change(),
        "close": CLOSE.resample(rule).last(),
        "open": FIELDS["open"].resample(rule).first(),
        "high": FIELDS["high"].resample(rule).max(),
        "low": FIELDS["low"].resample(rule).min(),
        "volume": FIELDS["volume"].resample(rule).sum(),
        "score": SCORE.resample(rule).last(),
    }
    assert market.frequency == frequency
    assert market.dates.tolist() == expected["close"].index[:-1].tolist()
    for name, table in expected.items():
        np.testing.assert_allclose(market.field(name), table[:-1], err_msg=name)
    np.testing.assert_allclose(market.first_prices * market.field("index"), expected["close"][:-1])
    np.testing.assert_allclose(market.series["level"], LEVEL.resample(rule).last()[:-1])
    np.testing.assert_allclose(market.benchmark, LEVEL.resample(rule).last().pct_change()[:-1])
    np.testing.assert_allclose(market.risk_free, (1 + RATE).resample(rule).prod()[:-1] - 1)


class Ranked(bf.Strategy):
    def decide(self, view):
        return view.universe * view.latest("score") / 5


@pytest.mark.parametrize("frequency", ["weekly", "monthly"])
def test_a_run_earns_what_the_daily_one_does(frequency):
    gone = pd.DataFrame({"asset": ["C"], "date": ["2020-06-17"], "return": [-0.3]})
    market = daily(delistings=gone, risk_free=0.0, benchmark=LEVEL)
    terms = {"start": "2020-01-31", "rebalance": frequency, "delay": 0, "costs": {"trade_bps": 20}}
    coarse = bf.backtest(Ranked(), market.resample(frequency), **terms)
    fine = bf.backtest(Ranked(), market, **terms)
    np.testing.assert_allclose(coarse.equity, fine.equity.asof(coarse.equity.index))
    growth = (1 + fine.periods["benchmark"]).cumprod().asof(coarse.periods.index)
    np.testing.assert_allclose((1 + coarse.periods["benchmark"]).cumprod(), growth)


@pytest.mark.parametrize("frequency", ["weekly", "monthly"])
def test_given_weights_are_those_of_the_last_session(frequency):
    market = daily(benchmark=WEIGHTS)
    coarse = market.resample(frequency)
    ends = market.dates.searchsorted(coarse.dates, side="right") - 1
    np.testing.assert_allclose(benchmark_weights(coarse), benchmark_weights(market)[ends])


@pytest.mark.parametrize("frequency", ["weekly", "monthly"])
@pytest.mark.parametrize("date", ["2020-03-12", "2020-05-29", "2020-06-18"])
def test_later_days_change_no_bar(frequency, date):
    market = daily(benchmark=WEIGHTS)
    whole = market.resample(frequency)
    cut = market.until(date).resample(frequency)
    bars, count = cut.returns.shape
    for name in cut.fields:
        np.testing.assert_array_equal(cut.field(name), whole.field(name)[:bars, :count])
    np.testing.assert_allclose(benchmark_weights(cut), benchmark_weights(whole)[:bars, :count])


def test_what_comes_out_after_the_last_session_waits_for_the_next_bar():
    # 29 May 2020 is a Friday.
    known = pd.to_datetime(["2020-05-29", "2020-05-30"])
    table = pd.DataFrame(
        {"asset": ["A", "B"], "period_end": "2020-03-31", "available_at": known, "debt": 1.0}
    )
    spells = pd.DataFrame({"asset": ["A", "B"], "start": known, "end": None})
    market = daily(fundamentals=bf.Fundamentals(table), universe=spells).resample("monthly")
    for seen in (market.frame("debt").notna(), market.frame("universe")):
        assert seen.loc["2020-05-31":"2020-06-30", ["A", "B"]].to_numpy().tolist() == [[1, 0], [1, 1]]


def test_a_name_halted_before_the_close_cannot_be_traded_at_its_stale_price():
    volume = FIELDS["volume"].copy()
    volume.loc["2020-06-20":"2020-08-05", "A"] = 0
    market = daily(fields={"volume": volume}).resample("monthly")
    assert market.tradable[4:8, 0].tolist() == [True, False, False, True]
    np.testing.assert_allclose(market.returns[:, 0], CLOSE["A"].resample("ME").last().pct_change()[:-1])


def test_a_move_between_two_long_halts_is_not_lost():
    prices = CLOSE[["A", "B"]].copy()
    prices.loc["2020-02-05":"2020-07-10", "A"] = np.nan
    prices.loc["2020-07-20":"2020-09-10", "A"] = np.nan
    weights = pd.DataFrame({"A": [1.0]}, pd.to_datetime(["2020-01-31"]))
    market = bf.Market.from_prices(prices).resample("monthly")
    equity = bf.replay(weights, market, delay=0).equity
    assert equity["2020-09-30"] / equity.iloc[0] == pytest.approx(
        CLOSE["A"]["2020-09-30"] / CLOSE["A"]["2020-01-31"]
    )


def test_the_open_is_on_the_basis_of_the_close_after_a_split():
    raw = {name: FIELDS[name].mul(np.where(DATES < "2020-06-17", 2, 1), axis=0) for name in ("open", "close")}
    opens = daily(fields=raw).resample("monthly").frame("open")
    np.testing.assert_allclose(opens.loc["2020-06-30"], FIELDS["open"].loc["2020-06-01"])


def test_it_is_a_setting_of_the_data(tmp_path):
    CLOSE.to_csv(tmp_path / "prices.csv")
    market = bf.read_market(tmp_path, prices="prices.csv", resample="weekly", bars_per_year=50)
    np.testing.assert_allclose(market.returns, daily().resample("weekly").returns)
    assert market.clock.bars_per_year == 50
    assert any("up to 2020-12-16, was unfinished" in note for note in market.notes)
    with pytest.raises(InputError, match="Only daily bars"):
        market.resample("monthly")


def test_a_field_is_the_same_under_the_users_spelling():
    prices = CLOSE.copy()
    prices.iloc[100, 0] = np.nan
    spellings = {"Open": "open", "High": "high", "Traded Value": "traded_value"}
    market = bf.Market.from_prices(prices, fields=dict.fromkeys(spellings, prices))
    monthly = market.resample("monthly")
    for theirs, ours in spellings.items():
        np.testing.assert_array_equal(market.bridged(theirs), market.bridged(ours))
        np.testing.assert_array_equal(monthly.field(theirs), monthly.field(ours))


@pytest.mark.parametrize("ratio", [10, 0.1])
def test_a_split_within_a_period_does_not_change_the_value_traded(ratio):
    prices = pd.DataFrame({"A": 50.0}, DATES)
    close = prices.copy()
    close.loc["2020-02-27":] /= ratio
    market = bf.Market.from_prices(prices, fields={"close": close, "volume": 1000 / close}).resample(
        "monthly"
    )
    traded = market.frame("volume") * market.frame("close")
    assert traded.loc["2020-02-29", "A"] == pytest.approx(20 * 1000)


def test_a_signal_called_high_is_no_price():
    monthly = bf.Market.from_prices(CLOSE, signals={"High": -SCORE}).resample("monthly")
    assert monthly.frame("High").loc["2020-06-30", "A"] == -SCORE.loc["2020-06-30", "A"]


def test_a_field_of_ones_own_called_local_return_is_resampled_as_any_other():
    returns = bf.synthetic_market(4, 1, gaps=False).frame("return")
    market = bf.Market.from_returns(returns, fields={"local_return": returns, "other": returns})
    monthly = market.resample("monthly")
    pd.testing.assert_frame_equal(monthly.frame("local_return"), monthly.frame("other"))
