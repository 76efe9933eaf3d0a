import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.analysis.audit.markets import scrambled
from btfactor.data.benchmark import benchmark_returns, benchmark_weights
from btfactor.errors import InputError

DATES = pd.bdate_range("2021-01-04", periods=60, name="date")
RETURNS = pd.DataFrame(np.random.default_rng(0).normal(0, 0.03, (60, 3)), DATES, ["A", "B", "C"])
ROWS = pd.DataFrame({"A": [0.5, 0.2], "B": [0.5, 0.3], "C": [np.nan, 0.5]}, DATES[[3, 27]])


def bought_and_held(row, since):
    growth = (1 + RETURNS).cumprod()
    values = (growth / growth.iloc[since] * ROWS.iloc[row].fillna(0)).iloc[since:]
    return values.div(values.sum(axis=1), axis=0).to_numpy()


def long_rows():
    return ROWS.rename_axis(columns="asset").stack().dropna().rename("weight").reset_index()


class Tracker(bf.Strategy):
    def decide(self, view):
        return view.benchmark_weights


@pytest.mark.parametrize("table", [ROWS, ROWS * 100, long_rows(), {"weights": ROWS}])
def test_given_weights_drift_like_a_portfolio_that_is_bought_and_held(table):
    market = bf.Market.from_returns(RETURNS, benchmark=table)
    weights = benchmark_weights(market)
    assert not weights[:3].any()
    np.testing.assert_allclose(weights[3:27], bought_and_held(0, 3)[:24])
    np.testing.assert_allclose(weights[27:], bought_and_held(1, 27))
    assert np.isnan(benchmark_returns(market)[:4]).all()


def test_a_late_row_waits_and_has_drifted_since_its_own_date(tmp_path):
    table = long_rows().assign(available_at=lambda rows: rows["date"] + pd.offsets.BDay(4))
    table.to_csv(tmp_path / "weights.csv", index=False)
    RETURNS.to_csv(tmp_path / "returns.csv")
    from_files = bf.read_market(tmp_path, returns="returns.csv", benchmark={"weights": "weights.csv"})
    for market in (from_files, bf.Market.from_returns(RETURNS, benchmark=table)):
        weights = benchmark_weights(market)
        assert not weights[:7].any()
        np.testing.assert_allclose(weights[7:31], bought_and_held(0, 3)[4:28])
        np.testing.assert_allclose(weights[31:], bought_and_held(1, 27)[4:])


def test_rows_dated_on_the_first_of_a_month_wait_for_its_end():
    rows = ROWS.set_axis(pd.to_datetime(["2021-02-01", "2021-03-01"]))
    held_back = benchmark_weights(bf.Market.from_returns(RETURNS, benchmark=rows))
    at_once = benchmark_weights(bf.Market.from_returns(RETURNS, benchmark=rows, stamped={"benchmark": "end"}))
    assert DATES[held_back.any(axis=1)][0] == pd.Timestamp("2021-02-26")
    assert DATES[at_once.any(axis=1)][0] == pd.Timestamp("2021-02-01")


def rough_market(kind):
    random = np.random.default_rng(1)
    dates = pd.bdate_range("2021-01-04", periods=200)
    prices = pd.DataFrame(np.exp(random.normal(0, 0.03, (200, 6)).cumsum(axis=0)), dates, list("ABCDEF"))
    prices.iloc[20:22, 0] = np.nan
    prices.iloc[30:45, 1] = np.nan
    prices.iloc[50:140, 2] = np.nan
    prices.iloc[100:, 3] = np.nan
    prices.iloc[:70, 4] = np.nan
    gone = pd.DataFrame({"asset": ["D"], "date": dates[[100]], "return": [-0.4]})
    caps = prices * np.arange(1, 7)
    rows = caps.div(caps.sum(axis=1), axis=0).iloc[[0, 60, 150]]
    benchmark = rows if kind == "rows" else kind
    return bf.Market.from_prices(
        prices, fields={"market_cap": caps}, delistings=gone, benchmark=benchmark, risk_free=0.03
    )


@pytest.mark.parametrize("kind", ["equal_weight", "cap_weight"])
def test_holding_the_benchmarks_weights_in_the_ledger_earns_its_return(kind):
    market = rough_market(kind)
    result = bf.backtest(Tracker(), market, rebalance="daily", delay=0)
    np.testing.assert_allclose(result.periods["return"], result.periods["benchmark"], atol=1e-12)
    np.testing.assert_allclose(result.weights[market.assets], benchmark_weights(market), atol=1e-12)
    np.testing.assert_allclose(benchmark_weights(market).sum(axis=1), 1)


@pytest.mark.parametrize("kind", ["equal_weight", "cap_weight", "rows"])
@pytest.mark.parametrize("bar", [21, 59, 100, 149])
def test_weights_do_not_depend_on_later_data(kind, bar):
    market = rough_market(kind)
    whole = benchmark_weights(market)
    cut = benchmark_weights(market.until(market.dates[bar]))
    count = cut.shape[1]
    np.testing.assert_array_equal(cut, whole[: bar + 1, :count])
    assert not whole[: bar + 1, count:].any()
    np.testing.assert_allclose(benchmark_weights(scrambled(market, bar))[: bar + 1], whole[: bar + 1])


def test_weight_on_unknown_names_is_noted():
    market = bf.Market.from_returns(RETURNS[["A", "B"]], benchmark=ROWS)
    assert any("up to 50.0% of the benchmark" in note and "such as C" in note for note in market.notes)
    np.testing.assert_allclose(benchmark_weights(market)[27], [0.4, 0.6])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (ROWS * 7, "add up to 7"),
        (ROWS - 0.25, "weight of -0.0"),
        (ROWS.add_prefix("x"), "none of the market"),
    ],
)
def test_a_table_that_holds_no_weights_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        bf.Market.from_returns(RETURNS, benchmark=table)


def test_a_benchmark_of_returns_has_no_weights():
    with pytest.raises(bf.errors.BtfactorError, match="Set benchmark to cap_weight"):
        bf.backtest(Tracker(), bf.Market.from_returns(RETURNS, benchmark=RETURNS[["A"]]))


SECTORS = pd.Series(["Banks", "Oil", "Oil"], RETURNS.columns, name="sector")
WITHOUT_A = {
    "list": lambda **data: bf.Market.from_returns(RETURNS, universe=["B", "C"], **data),
    "spells": lambda **data: bf.Market.from_returns(
        RETURNS,
        universe=pd.DataFrame({"asset": list("ABC"), "start": DATES[[40, 0, 0]], "end": None}),
        **data,
    ),
    "screen": lambda **data: bf.Sharia({"sector": ["Banks"]}, (), None, None).apply(
        bf.Market.from_returns(RETURNS, **data)
    ),
}


def named_weights(market):
    return pd.DataFrame(benchmark_weights(market), market.dates, market.assets)[RETURNS.columns]


@pytest.mark.parametrize("build", WITHOUT_A.values(), ids=WITHOUT_A)
def test_given_weights_keep_a_name_that_the_fund_may_not_hold(build):
    market = build(benchmark=ROWS, groups=SECTORS)
    weights = named_weights(market)
    np.testing.assert_allclose(weights[3:27], bought_and_held(0, 3)[:24])
    np.testing.assert_allclose(weights[27:], bought_and_held(1, 27))
    assert not any("scaled up" in note for note in market.notes)
    assert "A" not in market.until(DATES[2]).assets
    np.testing.assert_array_equal(named_weights(market.until(DATES[3])), weights[:4])
    np.testing.assert_allclose(named_weights(scrambled(market, 10))[:11], weights[:11])
    weekly = named_weights(market.resample("weekly"))
    np.testing.assert_allclose(weekly, weights.loc[weekly.index])


def test_files_keep_such_a_name_too(tmp_path):
    RETURNS.to_csv(tmp_path / "returns.csv")
    long_rows().to_csv(tmp_path / "weights.csv", index=False)
    (tmp_path / "members.csv").write_text("asset,start,end\nB,2020-01-01,\nC,2020-01-01,\n")
    files = {"returns": "returns.csv", "universe": "members.csv", "benchmark": {"weights": "weights.csv"}}
    np.testing.assert_allclose(named_weights(bf.read_market(tmp_path, **files))[27:], bought_and_held(1, 27))


def test_an_excluded_name_is_an_active_bet_and_is_never_bought():
    market = WITHOUT_A["list"](benchmark=ROWS, groups=SECTORS)
    result = bf.backtest(Tracker(), market, start=DATES[27], rebalance="daily", delay=0)
    excluded = bought_and_held(1, 27)[:, 0]
    missed = excluded[:-1] * RETURNS["A"].iloc[28:]
    assert not result.weights["A"].any()
    np.testing.assert_allclose(result.measured["benchmark"] - result.measured["return"], missed, atol=1e-12)
    np.testing.assert_allclose(result.tables["active_share"]["active_share"], excluded[1:])
    assert result.tables["active_weights"]["A"].iloc[-1] == pytest.approx(-excluded[-1])
    groups = result.tables["group_attribution"].set_index("group")
    assert groups.loc["Banks", "benchmark_weight"] == pytest.approx(excluded[:-1].mean())
    assert groups.loc[["Banks", "Oil"], "selection"].abs().max() < 1e-12
    assert groups.loc["Other", "total"] == pytest.approx(0, abs=1e-12)
    assert groups["total"].sum() == pytest.approx(-missed.mean() * result.bars_per_year)


class Indifferent(bf.Strategy):
    portfolio: bf.Portfolio = bf.Optimal(tracking_error=0.2)

    def forecast(self, view):
        return np.zeros(len(view.assets))


def test_the_optimisers_tracking_error_counts_an_excluded_name():
    dates = pd.bdate_range("2019-01-01", periods=500)
    returns = pd.DataFrame(np.random.default_rng(2).normal(0, 0.015, (500, 10)), dates, list("ABCDEFGHIJ"))
    rows = pd.DataFrame(0.7 / 9, dates, returns.columns).assign(A=0.3)
    market = bf.Market.from_returns(returns, universe=list(returns.columns[1:]), benchmark=rows)
    result = bf.backtest(Indifferent(), market, start=dates[250], rebalance="weekly", cache=False, jobs=1)
    true = 0.015 * np.sqrt(result.bars_per_year * (0.3**2 + 0.3**2 / 9))
    assert result.metrics["tracking_error"] == pytest.approx(true, rel=0.15)
    assert result.tables["forecast_tracking_error"]["forecast"].mean() == pytest.approx(true, rel=0.15)


def test_a_benchmark_built_from_the_universe_follows_a_screen_and_says_so():
    market = WITHOUT_A["screen"](benchmark="equal_weight", groups=SECTORS)
    np.testing.assert_allclose(benchmark_returns(market)[1:], RETURNS[["B", "C"]].mean(axis=1)[1:])
    assert "tracking error leaves out the screen's effect" in market.notes[-1]


def test_a_cap_weighted_benchmark_refuses_caps_that_are_text():
    returns = bf.synthetic_market(4, 1, gaps=False).frame("return")
    caps = pd.DataFrame("large", returns.index, returns.columns)
    market = bf.Market.from_returns(returns, fields={"market_cap": caps}, benchmark="cap_weight")
    with pytest.raises(bf.InputError, match="'market_cap' field holds text"):
        bf.replay(returns.iloc[:1].fillna(0), market)
