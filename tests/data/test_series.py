import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.analysis.audit.markets import scrambled
from btfactor.errors import BtfactorError, InputError, LeakError

DATES = pd.bdate_range("2021-01-04", periods=300, name="date")
RANDOM = np.random.default_rng(0)
RETURNS = pd.DataFrame(RANDOM.normal(0, 0.02, (300, 4)), DATES, list("ABCD"))
LEVEL = pd.Series(100 * np.exp(RANDOM.normal(0, 0.01, 300).cumsum()), DATES)


def market_with(series, **options):
    return bf.Market.from_returns(RETURNS, series={"level": series}, **options)


class Filter(bf.Strategy):
    source: str = "level"

    def decide(self, view):
        level = view.series(self.source, 20)
        return view.universe / 4 * (level[-1] > level.mean())


class FilterInSignals(bf.Strategy):
    source: str = "level"
    lead: int = 0

    def signals(self, history):
        level = history.series(self.source).shift(-self.lead)
        return {"above": (level > level.rolling(20).mean()) * level}

    def decide(self, view):
        return (view.latest("above") > 0) / 4


@pytest.mark.parametrize("strategy", [Filter, FilterInSignals])
@pytest.mark.parametrize(
    ("source", "benchmark", "level"),
    [
        ("level", None, LEVEL),
        ("benchmark", LEVEL, LEVEL),
        ("benchmark", "equal_weight", (1 + RETURNS.mean(axis=1)).cumprod()),
    ],
)
def test_a_moving_average_filter_agrees_with_pandas(strategy, source, benchmark, level):
    result = bf.backtest(strategy(source=source), market_with(LEVEL, benchmark=benchmark), rebalance="daily")
    invested = result.requested.sum(axis=1) > 0
    assert invested.tolist() == (level > level.rolling(20).mean())[invested.index].tolist()


def test_a_signal_that_reads_a_later_value_is_refused():
    with pytest.raises(LeakError):
        bf.backtest(FilterInSignals(lead=1), market_with(LEVEL), rebalance="daily")


MONTHS = pd.Series([1.0, 2.0, 3.0], pd.date_range("2021-02-01", periods=3, freq="MS", name="date"), name="x")


@pytest.mark.parametrize(
    ("table", "stamped", "first"),
    [
        (MONTHS.reset_index(), None, "2021-02-26"),
        (MONTHS.reset_index(), "end", "2021-02-01"),
        (MONTHS.reset_index().assign(available_at=MONTHS.index + pd.Timedelta(days=40)), None, "2021-03-15"),
        (MONTHS.reset_index().assign(release_date=MONTHS.index + pd.Timedelta(days=40)), None, "2021-03-15"),
        (pd.DataFrame({"date": DATES[:3] + pd.Timedelta(hours=18), "x": MONTHS.values}), None, "2021-01-05"),
    ],
)
def test_a_value_waits_until_it_is_known_in_a_frame_and_in_a_file(table, stamped, first, tmp_path):
    table.to_csv(tmp_path / "x.csv", index=False)
    RETURNS.to_csv(tmp_path / "returns.csv")
    series = market_with(table, stamped=stamped and {"level": stamped}).series
    files = {"level": {"path": "x.csv", "stamped": stamped}}
    pd.testing.assert_frame_equal(
        bf.read_market(tmp_path, returns="returns.csv", series=files).series, series
    )
    assert series["level"].first_valid_index() == pd.Timestamp(first)
    assert series["level"].dropna().unique().tolist() == [1, 2, 3]
    assert np.isnan(series["level"].iloc[-1])


def test_files_of_bars_and_of_several_series(tmp_path):
    RETURNS.to_csv(tmp_path / "returns.csv")
    bars = {"Open": LEVEL - 1, "High": LEVEL + 2, "Low": LEVEL - 2, "Close": LEVEL, "Adj Close": LEVEL / 2}
    pd.DataFrame(bars).assign(Volume=5).to_csv(tmp_path / "bars.csv")
    pd.DataFrame({"vix": LEVEL, "oil": LEVEL.iloc[::2]}).to_csv(tmp_path / "macro.csv")
    series = bf.read_market(tmp_path, returns="returns.csv", series={"index": "bars.csv"}).series
    np.testing.assert_allclose(series["index"], LEVEL / 2)
    series = bf.read_market(tmp_path, returns="returns.csv", series="macro.csv").series
    np.testing.assert_allclose(series["oil"], LEVEL.iloc[::2].repeat(2))
    with pytest.raises(InputError, match="which of vix, oil is fear"):
        bf.read_market(tmp_path, returns="returns.csv", series={"fear": "macro.csv"})


@pytest.mark.parametrize(
    ("series", "message"),
    [
        ({"benchmark": LEVEL}, "another table"),
        ({"x": RETURNS}, "4 columns"),
        ({"x": LEVEL.shift(900, "D")}, "none of the market's bars"),
        ({"x": LEVEL.astype(str) + "x"}, "Give a number"),
        ({"x": 3}, "Give a Series"),
    ],
)
def test_bad_series_are_refused(series, message):
    with pytest.raises(InputError, match=message):
        bf.Market.from_returns(RETURNS, series=series)


def test_a_misspelt_series_names_the_closest():
    with pytest.raises(BtfactorError, match=r"no series 'levl'.*level"):
        bf.backtest(Filter(source="levl"), market_with(LEVEL))


def test_later_values_are_removed_and_scrambled():
    market = market_with(LEVEL, benchmark=LEVEL)
    assert market.until(DATES[99]).series["level"].tolist() == LEVEL.iloc[:100].tolist()
    mixed = scrambled(market, 99)
    for after, before in ((mixed.series["level"].to_numpy(), LEVEL), (mixed.benchmark, market.benchmark)):
        np.testing.assert_array_equal(after[:100], before[:100])
        assert (after[100:] != before[100:]).mean() > 0.9


class Smuggler(bf.Strategy):
    def signals(self, history):
        KEPT["later"] = history.series("level").pct_change().shift(-1).fillna(0)
        return {}

    def decide(self, view):
        return view.universe * KEPT["later"][view.date]


KEPT = {}


def test_the_audit_names_the_series_that_was_read_ahead():
    assert bf.audit(Filter(), market_with(LEVEL), cuts=1).passed
    assert bf.audit(Smuggler(), market_with(LEVEL), cuts=1).findings["future scrambled"].fields == ("level",)


class Follower(bf.Strategy):
    def decide(self, view):
        return view.universe / 4 * (np.diff(view.series("level", 2))[0] > 0)


def test_the_audit_finds_a_series_that_is_dated_a_bar_early():
    index = (1 + RETURNS.mean(axis=1)).cumprod()
    for lead, verdict in ((0, "pass"), (1, "leak")):
        report = bf.audit(Follower(), market_with(index.shift(-lead)), rebalance="weekly", delay=0, cuts=1)
        assert report.findings["foresight"].verdict == verdict


class Learner(bf.Strategy):
    cached = True
    source: str | None = None

    def fit(self, view):
        print("fitted")
        self.size = 0.1 if self.source is None else 1 / view.series(self.source, 9).std() / 1000

    def decide(self, view):
        return view.universe * self.size


@pytest.mark.parametrize("source", [None, "level", "benchmark"])
def test_a_fit_is_made_again_only_if_the_values_that_it_read_change(source, capsys):
    def fits(level):
        market = market_with(level, benchmark=level)
        bf.backtest(Learner(source=source), market, walk_forward={"train": 50, "every": None}, jobs=1)
        return capsys.readouterr().out.count("fitted")

    assert fits(LEVEL) == 1
    assert fits(LEVEL.where(DATES[250] != DATES, 90.0)) == 0
    assert fits(LEVEL.where(DATES[45] != DATES, 90.0)) == (source is not None)
