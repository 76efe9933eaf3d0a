"""Nothing is counted twice, left out, or seen before its time."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor import read_market
from btfactor.data.files.check import check_files
from btfactor.data.files.spec import FundamentalsSource
from btfactor.errors import InputError

DATES = pd.bdate_range("2021-01-04", periods=120, name="date")
MOVES = pd.Series(np.random.default_rng(2).normal(0, 0.004, len(DATES)), DATES)
TOTAL = 50 * (1 + MOVES).cumprod()
YIELDS = pd.Series(np.where(np.arange(len(DATES)) % 30 == 20, 0.02, 0), DATES)
RAW = 50 * (1 + MOVES - YIELDS).cumprod()
DIVIDENDS = (RAW.shift() * YIELDS).fillna(0)


def assert_total_return(market):
    np.testing.assert_allclose(market.returns[1:, 0], MOVES[1:], atol=1e-9)


def test_dividends_are_added_to_a_raw_close_only(write):
    assert_total_return(
        read_market(prices=write(pd.DataFrame({"Close": RAW, "Dividends": DIVIDENDS}).to_csv()))
    )
    path = write(pd.DataFrame({"Close": TOTAL, "Dividends": DIVIDENDS}).to_csv())
    with pytest.raises(InputError, match=r"do not fall on their ex-dates.*`adjusted: true`"):
        read_market(prices=path)
    assert_total_return(read_market(prices={"path": path, "adjusted": True}))
    assert read_market(prices={"path": path, "adjusted": False}).returns[20, 0] > MOVES.iloc[20] + 0.019


def test_a_money_funds_dividends_are_its_return(write):
    path = write(pd.DataFrame({"close": 1.0, "dividend": 0.0001}, DATES).to_csv())
    np.testing.assert_allclose(read_market(prices=path).returns[1:], 0.0001)


@pytest.mark.parametrize("column", [None, "close"])
def test_yfinance_with_both_closes_counts_dividends_once_and_splits_never(write, column):
    table = pd.DataFrame({"Close": RAW, "Adj Close": TOTAL, "Dividends": DIVIDENDS, "Stock Splits": 0.0})
    table.loc[DATES[40], "Stock Splits"] = 4
    assert_total_return(read_market(prices={"path": write(table.to_csv()), "column": column}))


@pytest.mark.parametrize(
    ("name", "header"),
    [("a_us_d.csv", "Date,Open,High,Low,Close"), ("a.csv", "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie")],
)
def test_stooq_takes_no_actions_unless_declared_raw(write, name, header):
    path = write(f"{header}\n2021-01-04,9,9,9,100\n2021-01-05,9,9,9,95\n", name)
    actions = write("date,asset,dividend\n2021-01-05,A,5\n", "actions.csv")
    with pytest.raises(InputError, match="count twice"):
        read_market(prices={"path": path, "name": "A"}, actions=actions)
    market = read_market(prices={"path": path, "name": "A", "adjusted": False}, actions=actions)
    assert market.returns[1, 0] == pytest.approx(0)


@pytest.mark.parametrize("name", ["pre_close", "preclose", "Prev Close"])
def test_a_restated_previous_close_gives_the_return(write, name):
    table = pd.DataFrame({"close": RAW, name: RAW / (1 + MOVES)})
    path = write(table.to_csv())
    market = read_market(prices=path, benchmark=path)
    assert_total_return(market)
    np.testing.assert_allclose(market.benchmark[1:], MOVES[1:], atol=1e-9)
    assert set(market.panels) == {"close", name}
    assert_total_return(read_market(prices={"path": path, "fields": []}))
    weekly = table[4::5]
    market = read_market(prices=write(weekly.to_csv()))
    np.testing.assert_allclose(market.returns[1:, 0], weekly["close"].pct_change()[1:])


@pytest.mark.parametrize("code", [-99.99, -999, -9999, -99])
def test_codes_for_a_missing_return(write, code):
    table = pd.DataFrame({"A": 1.0, "B": [code, code, 2.0, -100]}, DATES[:4])
    market = read_market(returns={"path": write(table.to_csv()), "unit": "percent"})
    np.testing.assert_array_equal(market.frame("return")["B"], [np.nan, np.nan, 0.02, -1])


def test_one_loss_of_99_percent_is_a_loss(write):
    path = write(pd.DataFrame({"A": [1.0, -99]}, DATES[:2]).to_csv())
    assert read_market(returns={"path": path, "unit": "percent"}).returns[1, 0] == -0.99


@pytest.mark.parametrize(
    ("title", "self_financing"),
    [
        ("Monthly self-financing excess returns", True),
        ("Returns of long/short equity factors", True),
        ("Zero-investment strategies", True),
        ("Our Long/Short Equity Fund", False),
    ],
)
def test_a_sheet_that_calls_its_returns_self_financing(write, title, self_financing):
    path = write(f"{title}\n\n" + pd.DataFrame({"USA": MOVES, "JPN": -MOVES}).to_csv())
    assert read_market(returns=path).self_financing.all() == self_financing
    assert not read_market(returns=path, self_financing=False).self_financing.any()


MONTHS = "".join(f"2,2020-0{month}-28,10,0.01{{blank}}\n" for month in range(1, 6))
MONTHS = MONTHS.replace("-28", "-29") + "1,2020-01-29,10,0{blank}\n1,2020-02-29,10,0{blank}\n"


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("paid", "growth"), [(20200310, 0.98 * 0.7), (20200311, 0.98)])
def test_crsps_partial_month_is_no_delisting_return(write, apart, paid, growth):
    event = f"574,20200310,{paid},-0.02\n"
    if apart:
        data = {
            "returns": write("PERMNO,date,PRC,RET\n" + MONTHS.format(blank="")),
            "delistings": write(
                f"PERMNO,DLSTCD,DLSTDT,DLPDT,DLRET\n1,{event}2,100,20201231,0,\n", "gone.csv"
            ),
        }
    else:
        header = "PERMNO,date,PRC,RET,DLSTCD,DLSTDT,DLPDT,DLRET\n"
        data = {"returns": write(header + MONTHS.format(blank=",,,,") + f"1,2020-03-29,,,{event}")}
    weights = pd.DataFrame({"1": [1.0]}, pd.to_datetime(["2020-01-31"]))
    equity = bf.replay(weights, read_market(**data, frequency="monthly"), stale_exit_return=-0.3).equity
    assert equity.iloc[-1] / equity.iloc[0] == pytest.approx(growth)


@pytest.mark.parametrize("header", ["permno,date,ret,ret_excess", "asset,date,return,score"])
def test_a_delisting_return_that_the_returns_hold_is_refused(write, header):
    rows = "1,2020-01-02,0,0\n1,2020-01-03,-0.5,-0.5\n2,2020-01-03,0,0\n2,2020-01-06,0,0\n"
    gone = write("permno,deldlydt,delret\n1,2020-01-03,-0.5\n", "gone.csv")
    with pytest.raises(InputError, match="twice"):
        read_market(returns=write(f"{header}\n{rows}"), delistings=gone)


@pytest.mark.parametrize(
    ("header", "joins", "settings", "members"),
    [
        ("ticker,start_date,end_date", "2021-01-06", {}, [1, 1, 0, 0]),
        ("symbol,added,removed", "2021-01-06", {}, [1, 1, 0, 0]),
        ("ticker,start_date,end_date", "2021-01-07", {}, [1, 1, 1, 0]),
        ("ticker,start_date,end_date", "2021-01-06", {"end": "inclusive"}, [1, 1, 1, 0]),
        ("asset,start,end", "2021-01-06", {}, [1, 1, 1, 0]),
        ("asset,start,end", "2021-01-04", {"end": "exclusive"}, [1, 1, 0, 0]),
    ],
)
def test_the_end_of_a_spell(write, header, joins, settings, members):
    path = write(f"{header}\nOLD,2010-01-04,2021-01-06\nNEW,{joins},\n", "members.csv")
    prices = write(pd.DataFrame({"OLD": RAW, "NEW": TOTAL})[:4].to_csv())
    market = read_market(prices=prices, universe={"path": path, **settings})
    assert market.frame("universe")["OLD"].tolist() == members


def test_compustats_header_columns_are_no_items(write):
    text = "lpermno,datadate,at,sich,exchg,sic,naics,gsector,gsubind,stko\n1,2019-12-31,5,1,1,1,1,1,1,1\n"
    source = {"path": write(text, "funda.csv"), "lag_months": 4}
    market = read_market(prices=write(RAW.rename("1").to_csv()), fundamentals=source)
    assert market.fundamentals.items == ("total_assets", "sich")


@pytest.mark.parametrize(
    ("column", "quarter", "year"),
    [("Fiscal Period", "Q4", "FY"), ("dimension", "ARQ", "ARY"), ("period", "3M", "12M")],
)
def test_annual_and_quarterly_statements_together(write, column, quarter, year):
    header = f"ticker,period_end,{column},available_at,revenue\n"
    ends = pd.date_range("2020-03-31", periods=4, freq="QE")
    write(header + f"A,2020-12-31,{year},2021-02-01,400\n", "accounts/annual.csv")
    rows = "".join(f"A,{end:%F},{quarter},{end + pd.Timedelta(days=32):%F},100\n" for end in ends)
    folder = write(header + rows, "accounts/quarterly.csv").parent
    market = read_market(prices=write(RAW.rename("A").to_csv()), fundamentals=folder)
    assert market.frame("revenue_ttm")["A"].iloc[-1] == 400
    assert check_files(FundamentalsSource(path=[str(folder)])).tables[0].role == "fundamentals"


def test_check_stops_where_a_run_would(write):
    accounts = write("asset,period_end,available_at,revenue\n" + "A,2020-12-31,2021-02-01,{}\n" * 2, "a.csv")
    accounts.write_text(accounts.read_text().format(1, 2))
    with pytest.raises(InputError, match="two values of revenue"):
        check_files(FundamentalsSource(path=[str(accounts)]))
    rates = write(pd.DataFrame({"rate": 0.05}, DATES).to_csv())
    with pytest.raises(InputError, match="rate: annual"):
        check_files(FundamentalsSource(path=[str(rates)]), "risk_free")


@pytest.mark.parametrize("weekday", range(5))
def test_weeks_that_start_on_any_day_close_on_their_last_session(write, weekday):
    closes = TOTAL[weekday + 4 :: 5]
    starts = DATES[weekday::5][: len(closes)]
    # A holiday delays one label.
    starts = starts.where(starts != starts[3], starts[3] + pd.offsets.BDay(weekday < 4))
    weekly = write(closes.set_axis(starts).rename("A").to_csv(), "weekly.csv")
    market = read_market(
        prices={"path": weekly, "stamped": "start"}, benchmark=write(TOTAL.rename("A").to_csv())
    )
    assert list(market.dates) == list(closes.index)
    np.testing.assert_allclose(market.benchmark[1:], market.returns[1:, 0])


def test_months_that_start_in_the_middle_are_not_seen_before_they_close(write):
    path = write("date,A\n2020-01-15,1\n2020-02-15,2\n2020-03-15,3\n")
    assert read_market(prices={"path": path, "stamped": "start"}).dates[0] == pd.Timestamp("2020-02-29")


@pytest.mark.parametrize("role", ["signals", "fields"])
@pytest.mark.parametrize("name", ["available_at", "Release Date"])
def test_each_assets_signal_waits_until_it_is_available(write, role, name):
    rows = "2021-01-29,A,2021-02-03,1\n2021-01-29,B,2021-02-10,2\n"
    rows += "2021-02-26,A,2021-03-03,3\n2021-02-26,B,2021-03-10,4\n"
    path = write(f"date,asset,{name},score\n{rows}", "scores.csv")
    market = read_market(prices=write(pd.DataFrame({"A": RAW, "B": TOTAL}).to_csv()), **{role: path})
    seen = market.frame("score").loc[["2021-02-02", "2021-02-03", "2021-02-10", "2021-03-03"], ["A", "B"]]
    np.testing.assert_array_equal(seen, [[np.nan, np.nan], [1, np.nan], [1, 2], [3, 2]])


def test_a_wide_signal_waits_too_and_unknown_dates_get_a_note(write):
    prices = write(RAW.rename("A").to_csv())
    text = "date,{},A\n2021-01-29,2021-02-03,1\n2021-02-26,2021-03-03,2\n"
    market = read_market(prices=prices, signals=write(text.format("available_at"), "score.csv"))
    assert market.frame("score")["A"].first_valid_index() == pd.Timestamp("2021-02-03")
    path = write("date,asset,sent,score\n2021-01-29,A,2021-02-03,1\n", "score.csv")
    assert "available_at: sent" in read_market(prices=prices, signals=path).notes[0]


@pytest.mark.parametrize("form", ["adj_{}", "Adj. {}", "adj{}", "{}_adjusted", "{}_qfq"])
def test_back_adjusted_columns_are_fields_only_if_asked_for(write, form):
    names = [form.format(name) for name in ("Open", "High", "Low", "Volume")]
    path = write(
        pd.DataFrame(
            {"adj_close": TOTAL, "close": RAW, "risk_adj_score": RAW} | dict.fromkeys(names, RAW)
        ).to_csv()
    )
    assert set(read_market(prices=path).panels) == {"close", "risk_adj_score"}
    assert set(read_market(prices={"path": path, "fields": names[:1]}).panels) == {names[0]}


@pytest.mark.parametrize("zone", ["", "-05:00"])
@pytest.mark.parametrize(("time", "known"), [("09:00", "2021-01-05"), ("18:00", "2021-01-06")])
def test_a_files_time_of_day_counts_as_a_frames_does(write, zone, time, known):
    prices = pd.DataFrame({"A": RAW, "B": TOTAL})
    table = pd.DataFrame({"A": 1, "B": 0}, [f"2021-01-{day:02} {time}:00{zone}" for day in range(5, 9)])
    path = write(table.to_csv(index_label="date"), "score.csv")
    market = read_market(prices=write(prices.to_csv()), signals=path, universe=path)
    from_frames = bf.Market.from_prices(prices, signals={"score": table}, universe=table)
    for name in ("score", "universe"):
        pd.testing.assert_frame_equal(market.frame(name), from_frames.frame(name))
        assert (market.frame(name)["A"] == 1).idxmax() == pd.Timestamp(known)
    equities = [bf.replay(weights, market).equity for weights in (bf.read_weights(path), table)]
    pd.testing.assert_series_equal(*equities)


def test_actions_match_ids_that_lost_their_zeros(write):
    actions = write(DIVIDENDS.to_frame("dividend").assign(asset=700).to_csv(), "actions.csv")
    assert_total_return(read_market(prices=write(RAW.rename("0700").to_csv()), actions=actions))


def test_bars_per_year_is_a_setting(write):
    assert read_market(prices=write(RAW.rename("A").to_csv()), bars_per_year=240).clock.bars_per_year == 240


def quotes_with_ex_dates():
    """Closes to the cent, and what each moved from, with a dividend, a split and a reverse split."""
    moves = np.random.default_rng(3).normal(0, 0.02, 120)
    events = {30: 0.97, 60: 0.5, 90: 5}
    rows = [(20.0, 20.0)]
    for bar in range(1, len(moves)):
        before = round(rows[-1][0] * events.get(bar, 1), 2)
        rows.append((round(before * (1 + moves[bar]), 2), before))
    dates = pd.bdate_range("2021-01-04", periods=len(rows), name="date")
    return pd.DataFrame(rows, dates, ["close", "before"])


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("price_change", lambda close, before: (close - before).round(2)),
        ("pct_chg", lambda close, before: (100 * (close / before - 1)).round(2)),
        ("Change", lambda close, before: (close / before - 1).map("{:.2%}".format)),
        ("change_ratio", lambda close, before: (close / before - 1).round(6)),
    ],
)
def test_a_raw_close_s_own_change_shows_its_ex_dates(write, name, written):
    quotes = quotes_with_ex_dates()
    table = quotes[["close"]].assign(volume=5, **{name: written(quotes["close"], quotes["before"])})
    path = write(table[::-1].to_csv())
    market = read_market(prices=path, benchmark=path)
    expected = (quotes["close"] / quotes["before"] - 1)[1:]
    np.testing.assert_allclose(market.returns[1:, 0], expected, atol=6e-5)
    np.testing.assert_allclose(market.benchmark[1:], expected, atol=6e-5)
    assert any("on 3 bar(s)" in note for note in market.notes)
    if name != "Change":
        np.testing.assert_allclose(bf.Market.from_prices(table).returns, market.returns)


@pytest.mark.parametrize("fault", ["raw change", "rounded close", "weekly rows"])
def test_a_change_that_is_not_the_close_s_own_moves_no_return(write, fault):
    quotes = quotes_with_ex_dates()
    moves = quotes["close"] / quotes["before"] - 1
    adjusted = 80 * (1 + moves).cumprod()
    table = {
        "raw change": pd.DataFrame({"close": adjusted, "pct_chg": 100 * quotes["close"].pct_change()}),
        "rounded close": pd.DataFrame({"close": adjusted.round(2), "pct_chg": (100 * moves).round(2)}),
        "weekly rows": pd.DataFrame({"close": adjusted, "pct_chg": 100 * moves})[4::5],
    }[fault]
    market = read_market(prices=write(table.to_csv()))
    np.testing.assert_allclose(market.returns[1:, 0], table["close"].pct_change()[1:], atol=1e-12)
    assert any("is not used" in note for note in market.notes)


@pytest.fixture
def prices(write):
    return write(pd.DataFrame({"A": TOTAL, "B": RAW}).to_csv(), "prices.csv")


@pytest.mark.parametrize(
    "lists",
    [
        "date,available_at,A,B\n{0},1,0\n{1},1,1\n{2},0,1\n",
        "date,release_date,asset\n{0},A\n{1},A\n{1},B\n{2},B\n",
        "date,available_at,asset,weight\n{0},A,1\n{1},A,0.5\n{1},B,0.5\n{2},B,1\n",
        "date,available_at,tickers\n{0},A\n{1},A B\n{2},B\n",
    ],
)
def test_a_list_of_members_waits_until_it_was_published(write, prices, lists):
    path = write(lists.format("2021-01-29,2021-02-12", "2021-02-26,2021-03-12", "2021-03-31,2021-04-14"))
    member = read_market(prices=prices, universe=path).frame("universe")
    assert member.index[member["A"]].equals(pd.bdate_range("2021-02-12", "2021-04-13"))
    assert member["B"].idxmax() == pd.Timestamp("2021-03-12")


def test_a_spell_counts_from_its_start_whatever_stands_beside_it(write, prices):
    path = write("asset,start,end,published\nA,2021-02-01,,yes\n")
    member = read_market(prices=prices, universe=path).frame("universe")
    assert member["A"].idxmax() == pd.Timestamp("2021-02-01")


@pytest.mark.parametrize("role", ["fields", "signals"])
def test_percent_applies_to_a_long_table_as_to_a_wide_one(write, prices, role):
    rows = pd.DataFrame({"asset": "A", "half_spread": 0.5}, DATES)
    source = {"path": write(rows.to_csv()), "unit": "percent"}
    assert read_market(prices=prices, **{role: source}).frame("half_spread")["A"].iloc[-1] == 0.005
    write(rows.assign(half_spread="0.5%").to_csv())
    assert read_market(prices=prices, **{role: source}).frame("half_spread")["A"].iloc[-1] == 0.005
    write(rows.assign(volume=1000).to_csv())
    with pytest.raises(InputError, match=r"which of .*volume.* is in percent"):
        read_market(prices=prices, **{role: source})


@pytest.mark.parametrize(
    ("written", "form", "known"),
    [
        (["2019", "2021"], "%Y", None),
        (["12/2020", "02/2021"], "%m/%Y", "2021-02-26"),
        (["2021-01-04", "2021-02-10"], "ISO8601", "2021-02-10"),
        (["04.01.2021 10:00 +0000", "05.01.2021 10:00 +0000"], "%d.%m.%Y %H:%M %z", "2021-01-06"),
    ],
)
def test_a_date_format_shows_no_row_early(write, prices, written, form, known):
    path = write("date,A\n{},0\n{},1\n".format(*written))
    source = {"path": path, "date_format": form, "timezone": "Asia/Tokyo"}
    seen = read_market(prices=prices, signals={"news": source}).frame("news")["A"] == 1
    assert (f"{seen.idxmax():%Y-%m-%d}" if seen.any() else None) == known


@pytest.mark.parametrize("code", [-1, "-1", "-1.0"])
def test_a_missing_code_counts_in_quotes_too(write, prices, code):
    path = write("date,A\n2021-01-04,-1\n2021-01-05,3\n")
    found = read_market(prices=prices, fields={"x": {"path": path, "missing": [code]}}).frame("x")
    np.testing.assert_array_equal(found["A"].iloc[:2], [np.nan, 3])


def test_a_rate_in_a_list_of_files_keeps_its_setting(write, prices):
    source = {
        "path": write(pd.DataFrame({"rf": 0.0005}, DATES).to_csv()),
        "unit": "decimal",
        "rate": "annual",
    }
    listed = read_market(prices=prices, risk_free=[source])
    np.testing.assert_array_equal(listed.risk_free, read_market(prices=prices, risk_free=source).risk_free)


def test_a_delisting_return_follows_name_and_column(write, prices):
    bars = pd.DataFrame({"close": TOTAL[:50], "delisting_return": pd.Series(-0.3, DATES[49:50])})
    market = read_market(prices=[{"path": write(bars.to_csv()), "name": "X"}, prices])
    assert market.delistings["return"].to_dict() == {"X": -0.3}
    source = {"path": write("asset,date,loss\nA,2021-03-01,-30\n"), "column": "loss", "unit": "percent"}
    assert read_market(prices=prices, delistings=source).delistings["return"].to_dict() == {"A": -0.3}


def test_actions_are_refused_for_the_adjusted_files_of_a_folder(write):
    write(RAW.to_frame("close").to_csv(), "prices/A.csv")
    folder = write(TOTAL.to_frame("adj_close").to_csv(), "prices/B.csv").parent
    paid = DIVIDENDS[DIVIDENDS > 0].to_frame("dividend")
    actions = write(pd.concat([paid.assign(asset="A"), paid.assign(asset="B")]).to_csv())
    with pytest.raises(InputError, match=r"adjusted prices of B.*count twice"):
        read_market(prices=folder, actions=actions)
    assert_total_return(read_market(prices=folder, actions={"path": actions, "assets": ["A"]}))


def test_a_file_of_crsps_serves_as_groups(write):
    prices = write(TOTAL.to_frame("10001").to_csv(), "prices.csv")
    groups = write("PERMNO,date,PRC,SICCD\n10001,20210129,-9.5,4920\n")
    assert read_market(prices=prices, groups=groups).groups.loc["10001", "SICCD"] == "4920"


@pytest.mark.parametrize("setting", [{"currency": "EUR"}, {"calendar": "XEUR"}])
def test_a_setting_that_contracts_would_ignore_is_refused(setting):
    with pytest.raises(InputError, match="contracts takes no"):
        read_market(futures={"contracts": {"path": "contracts.csv", **setting}})
