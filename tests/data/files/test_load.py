"""The `data:` block: its schema, each role, units, and raw prices with actions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import btfactor as bf
from btfactor import read_market, read_weights
from btfactor.data.files.spec import DataSpec
from btfactor.data.vendors.actions import adjusted_prices
from btfactor.errors import InputError

DAYS = pd.bdate_range("2023-01-02", "2024-02-15", name="date")


@pytest.fixture
def folder(tmp_path):
    returns = np.random.default_rng(0).normal(0, 0.01, (len(DAYS), 3))
    pd.DataFrame(returns, DAYS, ["A", "B", "C"]).to_csv(tmp_path / "returns.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "exactly one of"),
        ({"returns": "a", "prices": "b"}, "exactly one of"),
        ({"synthetic": True, "universe": "a"}, "takes no universe"),
        ({"synthetic": {"lead_lag": 0.1}}, "does not apply"),
        ({"returns": "a", "actions": "b"}, "raw prices"),
        ({"returns": ""}, "path is empty"),
        ({"returns": "a", "benchmark": "equal-weighted"}, "Did you mean 'equal_weight'"),
        ({"returns": "a", "risk_free": "4%"}, r"4% is 0\.04"),
        ({"returns": "a", "univers": "b"}, "Did you mean 'universe'"),
        (
            {"returns": "a", "benchmark": {"path": "b", "colum": "c"}},
            r"'colum' under benchmark\. Did you mean 'column'",
        ),
        ({"returns": {"path": "a", "encoding": "hex"}}, "not a text encoding"),
    ],
)
def test_a_wrong_block_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_market(**data)


def test_a_spec_survives_a_round_trip_and_lists_its_files(folder):
    spec = DataSpec(
        returns="*.csv", benchmark="equal_weight", risk_free=0.03, signals={"score": "returns.csv"}
    )
    assert DataSpec.model_validate(spec.model_dump(mode="json")) == spec
    assert DataSpec(returns={"path": "a", "assets": [7203], "sheet": 2020}).returns.assets == ["7203"]
    assert spec.paths(folder) == {"returns": [folder / "returns.csv"], "signals": [folder / "returns.csv"]}


def test_synthetic_markets():
    assert read_market(synthetic={"assets": 7, "years": 1}).returns.shape == (252, 7)
    assert read_market(synthetic={"kind": "factors", "assets": 4, "years": 2}).returns.shape == (24, 4)


@pytest.mark.parametrize(
    "text",
    [
        "Ticker,Start Date,End Date\nA,2020-01-01,\nB,2020-01-01,2023-06-14\nC,2023-06-15,9999-12-31\n",
        "ticker,entry,exit\nA,2020-01-01,\nB,2020-01-01,2023-06-14\nC,2023-06-15,\n",
        "date,asset,in\n2020-01-01,A,Y\n2020-01-01,B,Y\n2023-06-15,A,Y\n2023-06-15,B,N\n2023-06-15,C,Y\n",
        "date,asset\n2020-01-01,A\n2020-01-01,B\n2023-06-15,A\n2023-06-15,C\n",
        "date,asset,member\n2020-01-01,A,1\n2020-01-01,B,1\n2023-06-15,A,1\n2023-06-15,B,0\n2023-06-15,C,1\n",
        "date,A,B,C\n2020-01-01,True,True,False\n2023-06-15,True,False,True\n",
        'date,tickers\n2020-01-01,"A,B"\n2023-06-15,"A,C"\n',
    ],
)
def test_every_form_of_universe(folder, write, text):
    member = read_market(folder, returns="returns.csv", universe=write(text)).frame("universe")
    assert member.loc["2023-06-14"].to_dict() == {"A": True, "B": True, "C": False}
    assert member.loc["2023-06-15"].to_dict() == {"A": True, "B": False, "C": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,start,keluar\nA,2020-01-01,\nB,2020-01-01,2023-06-14\n", "line 3: keluar is '2023-06-14'"),
        ("ticker,masuk,keluar\nA,20200101,\nB,20210101,20230614\n", "a date whose meaning is not known"),
        ("date,ticker,action\n2020-01-01,A,Add\n2020-01-01,B,Add\n2023-06-15,A,Remove\n", "line 4: action"),
        ("date,asset,in\n2020-01-01,A,1\n2020-01-01,B,1\n2023-03-01,C,1\n2023-06-15,A,0\n", "log of changes"),
        ("ticker,since\nA,2020-01-01\nB,2021-01-01\nC,2023-06-15\n", "columns: {start"),
        ("A\nB\nC\n", "with the line `asset`"),
    ],
)
def test_a_universe_that_would_be_misread_is_refused(folder, write, text, message):
    with pytest.raises(InputError, match=message):
        read_market(folder, returns="returns.csv", universe=write(text))


def test_other_columns_of_a_universe_can_be_named_or_passed_over(folder, write):
    path = write(
        "ticker,masuk,keluar,name,CIK\nA,2020-01-01,,A Inc,320193\nB,2020-01-01,2023-06-14,B,789019\n"
    )
    named = {"path": path, "columns": {"start": "masuk", "end": "keluar"}}
    ignored = {"path": path, "columns": {"start": "masuk"}, "ignore": "keluar"}
    assert read_market(folder, returns="returns.csv", universe=named).member[-1].sum() == 1
    assert read_market(folder, returns="returns.csv", universe=ignored).member[-1].sum() == 2


def test_a_list_of_names_is_a_universe_and_groups_stay_text(folder, write):
    path = write("Symbol,GICS Sector,sic\nA,Energy,0100\nC,,2000\n")
    market = read_market(
        folder, returns="returns.csv", universe=write("asset\nA\nC\n", "list.csv"), groups=path
    )
    assert list(market.assets[market.universe[0]]) == ["A", "C"]
    assert market.groups.loc["A"].to_dict() == {"sector": "Energy", "sic": "0100"}


def test_signals_and_fields_by_name(folder, write):
    wide = write("date,A,B\n2023-01-10,1,2\n2023-01-31,3,4\n", "wide.csv")
    long = write("date,asset,x,y\n2023-01-10,A,5,6\n2023-01-31,A,7,8\n", "long.csv")
    market = read_market(folder, returns="returns.csv", signals=[wide, long])
    assert [market.frame(name).at["2023-01-30", "A"] for name in ("wide", "x", "y")] == [1, 5, 6]
    market = read_market(
        folder, returns="returns.csv", signals={"z": {"path": long, "column": "y"}}, fields={"volume": wide}
    )
    assert set(market.panels) == {"z", "volume"}
    assert market.frame("z").at["2023-01-31", "A"] == 8
    with pytest.raises(InputError, match="which of x, y is z"):
        read_market(folder, returns="returns.csv", signals={"z": long})


def test_a_signal_dated_on_the_first_of_the_month_waits_for_its_end(folder, write):
    path = write("date,A\n2023-02-01,1\n2023-03-01,2\n2023-04-01,3\n", "score.csv")
    score = read_market(folder, returns="returns.csv", signals=path).frame("score")["A"]
    assert score.first_valid_index() == pd.Timestamp("2023-02-28")
    score = read_market(folder, returns="returns.csv", signals={"path": path, "stamped": "end"}).frame(
        "score"
    )["A"]
    assert score.first_valid_index() == pd.Timestamp("2023-02-01")


@pytest.mark.parametrize(("months", "known"), [(3, "2023-03-31"), (12, "2024-01-01")])
def test_a_signal_dated_on_the_first_of_a_longer_period_waits_too(folder, write, months, known):
    starts = pd.date_range("2023-01-01", periods=3, freq=f"{months}MS", name="date")
    path = write(pd.DataFrame({"A": [1, 2, 3]}, starts).to_csv(), "score.csv")
    score = read_market(folder, returns="returns.csv", signals=path).frame("score")["A"]
    assert pd.Timestamp(known) - score.first_valid_index() <= pd.Timedelta(days=3)


def test_decimals_under_a_header_that_says_percent_are_refused(folder, write):
    decimal = read_market(folder, returns="returns.csv").frame("return")
    decimal.stack().rename("Return %").to_csv(folder / "header.csv")
    with pytest.raises(InputError, match="header says percent"):
        read_market(folder, returns="header.csv")
    stated = read_market(folder, returns={"path": "header.csv", "unit": "decimal"})
    np.testing.assert_allclose(stated.returns, decimal)
    weights = "date,asset,Weight %\n2023-01-31,A,{0}\n2023-01-31,B,{0}\n"
    assert read_weights(write(weights.format(50))).iloc[0].tolist() == [0.5, 0.5]
    with pytest.raises(InputError, match="header says percent"):
        read_weights(write(weights.format(0.5)))


def test_two_digit_years_that_come_first_are_not_read_as_days(write):
    table = pd.DataFrame({"A": 0.01}, DAYS)
    path = write(table.to_csv(date_format="%y-%m-%d"))
    with pytest.raises(InputError, match="the year may come first"):
        read_market(returns=path)
    assert read_market(returns={"path": path, "date_format": "%y-%m-%d"}).dates.equals(DAYS)
    assert read_market(returns=write(table[::-1].to_csv(date_format="%d-%m-%y"))).dates.equals(DAYS)


def test_thirteen_calendar_month_ends_give_thirteen_rebalances(folder):
    ends = pd.date_range("2023-01-31", periods=13, freq="ME", name="date")
    pd.DataFrame({"A": 0.5, "B": 0.5}, ends).to_csv(folder / "weights.csv")
    result = bf.replay(
        read_weights(folder / "weights.csv"), read_market(folder, returns="returns.csv"), delay=0
    )
    assert sorted(set(result.trades["date"])) == list(pd.date_range("2023-01-31", periods=13, freq="BME"))


def test_a_benchmark_that_stops_early_is_an_error(folder):
    pd.DataFrame({"X": 0.2, "Y": np.linspace(0.1, 0.2, 100)}, DAYS[:100]).to_csv(folder / "index.csv")
    with pytest.raises(InputError, match=r"2 series \(X, Y\)"):
        read_market(folder, returns="returns.csv", benchmark={"path": "index.csv", "unit": "decimal"})
    source = {"path": "index.csv", "columns": {"close": "Y"}}
    market = read_market(folder, returns="returns.csv", benchmark=source)
    assert market.benchmark[1] == pytest.approx(1 / 99)
    with pytest.raises(InputError, match=r"index\.csv"):
        bf.replay(pd.DataFrame({"A": [1.0]}, DAYS[:1]), market)


def test_percent_returns_are_stated_or_refused(folder):
    decimal = read_market(folder, returns="returns.csv").frame("return")
    (decimal * 100).to_csv(folder / "percent.csv")
    with pytest.raises(InputError, match="unit: percent"):
        read_market(folder, returns="percent.csv")
    (decimal * 100).map("{:.12f}%".format).to_csv(folder / "signs.csv")
    (decimal * 100).stack().rename("Return (%)").to_csv(folder / "header.csv")
    for source in (
        {"path": "percent.csv", "unit": "percent"},
        {"path": "signs.csv", "unit": "percent"},
        "signs.csv",
        "header.csv",
    ):
        np.testing.assert_allclose(read_market(folder, returns=source).returns, decimal, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "value", "settings"),
    [
        ("rate", 1.05 ** (1 / 261) - 1, {}),
        ("rate", 5.0, {}),
        ("DGS3MO", 100 * (1.05 ** (91 / 365) - 1) * 365 / 91, {}),
        ("DGS1", 200 * (1.05**0.5 - 1), {}),
        ("DFF", 36000 * (1.05 ** (1 / 365) - 1), {}),
        # A 91-day bill at this discount, on a year of 360 days, compounds to 5%.
        ("DTB3", 100 * (1 - 1.05 ** (-91 / 365)) * 360 / 91, {}),
        ("rate", 0.05, {"unit": "decimal", "rate": "annual"}),
        ("rate", 100 * (1.05 ** (1 / 261) - 1), {"unit": "percent", "rate": "per_period"}),
    ],
)
def test_five_percent_a_year_in_any_unit(folder, name, value, settings):
    pd.DataFrame({name: value}, DAYS).to_csv(folder / "rate.csv")
    market = read_market(folder, returns="returns.csv", risk_free={"path": "rate.csv", **settings})
    assert np.prod(1 + market.risk_free[1:262]) == pytest.approx(1.05, abs=4e-4)


@pytest.mark.parametrize("value", [0.05, 0.02, 0.15, 0.0008])
def test_a_rate_with_two_believable_readings_is_refused(folder, value):
    pd.DataFrame({"rate": value}, DAYS).to_csv(folder / "rate.csv")
    with pytest.raises(InputError, match="`rate: per_period` or `rate: annual`"):
        read_market(folder, returns="returns.csv", risk_free="rate.csv")


def test_an_annual_rate_is_earned_only_after_it_is_quoted(folder):
    pd.DataFrame({"DFF": np.where(DAYS < "2023-06-14", 0.0, 5.0)}, DAYS).to_csv(folder / "rate.csv")
    market = read_market(folder, returns="returns.csv", risk_free="rate.csv")
    assert market.dates[np.argmax(market.risk_free > 0)] == pd.Timestamp("2023-06-15")


def test_an_index_whose_volume_is_always_zero_can_be_traded(write):
    assert read_market(prices=write("Date,Close,Volume\n2024-01-02,1.1,0\n2024-01-03,1.2,0\n")).universe.all()


RAW = """
    date,asset,close,dividend,split_ratio
    2024-01-02,A,100,0,1
    2024-01-03,A,{},1,2
    2024-01-04,A,,2,0
    2024-01-05,A,49,,
"""


def test_raw_prices_with_their_own_actions_or_a_second_file(write):
    expected = [np.nan, 2 * (50 + 1) / 100 - 1, (49 + 2) / 50 - 1]
    path = write(RAW.format(50))
    market = read_market(prices=path)
    np.testing.assert_allclose(market.returns[:, 0], expected)
    assert market.field("close")[:, 0].tolist() == [100, 50, 49]
    prices = write("date,A\n2024-01-02,100\n2024-01-03,50\n2024-01-05,49\n", "prices.csv")
    np.testing.assert_allclose(read_market(prices=prices, actions=path).returns[:, 0], expected)
    with pytest.raises(InputError, match="count twice"):
        read_market(prices=path, actions=path)
    with pytest.raises(InputError, match="no asset in both"):
        read_market(prices=prices, actions=write("date,dividend\n2024-01-03,1\n", "dividends.csv"))


def test_splits_are_not_applied_to_prices_that_have_them_already(write):
    with pytest.raises(InputError, match=r"split of 2 for A on 2024-01-03 gives a return of \+102%"):
        read_market(prices=write(RAW.format(101)))


@given(st.integers(0, 10_000))
def test_total_returns_match_an_investor_who_reinvests(seed):
    random, shape = np.random.default_rng(seed), (30, 2)
    splits = random.choice([1, 2, 0.25], shape, p=[0.8, 0.1, 0.1])
    close = 100 * np.cumprod(random.lognormal(0, 0.02, shape) / splits, axis=0)
    dividends = close * random.choice([0, 0.02], shape)
    shares, wealth = np.ones(2), [close[0]]
    for day in range(1, 30):
        shares = shares * splits[day]
        shares = shares + shares * dividends[day] / close[day]
        wealth.append(shares * close[day])
    events = {"dividend": pd.DataFrame(dividends, DAYS[:30]), "split_ratio": pd.DataFrame(splits, DAYS[:30])}
    found = adjusted_prices(pd.DataFrame(close, DAYS[:30]), events, "prices", known_raw=True)
    np.testing.assert_allclose(found, wealth, rtol=1e-12)


def test_real_raw_prices_match_the_vendor(real_data):
    path = real_data / "sp500" / "raw_with_actions.parquet"
    ours, vendor = (
        read_market(prices={"path": path, "column": name}).frame("return") for name in ("close", "adj_close")
    )
    errors = (ours - vendor).abs().max()
    # In these three the vendor's adjusted series does not follow from its own actions.
    assert sorted(errors.index[errors > 1e-8]) == ["BTU", "CHK", "DNB"]


@pytest.mark.parametrize("role", ["prices", "returns"])
def test_days_filled_forward_over_the_calendar_are_not_bars(tmp_path, role):
    sessions = DAYS.drop("2023-07-04")
    moves = np.random.default_rng(0).normal(0, 0.01, (len(sessions), 5))
    prices = pd.DataFrame(1 + moves, sessions, list("ABCDE")).cumprod()
    filled = prices.asfreq("D").ffill()
    (filled if role == "prices" else filled.pct_change()).to_csv(tmp_path / "filled.csv")
    market = read_market(tmp_path, **{role: "filled.csv"})
    assert list(market.dates[-len(sessions) + 1 :]) == list(sessions[1:])
    np.testing.assert_allclose(market.returns[-len(sessions) + 1 :], moves[1:], atol=1e-12)
    assert "117 weekend days and holidays" in " ".join(market.notes)


def test_a_market_that_trades_on_weekends_keeps_them(tmp_path):
    dates = pd.date_range("2023-01-01", periods=60, name="date")
    prices = pd.DataFrame({"stock": 10.0 + np.is_busday(dates.to_numpy("M8[D]")).cumsum()}, dates)
    prices.assign(coin=100.0 + np.arange(60)).to_csv(tmp_path / "mixed.csv")
    assert len(read_market(tmp_path, prices="mixed.csv").dates) == 60
