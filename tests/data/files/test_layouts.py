"""Vendors' layouts, on invented numbers in each vendor's form, and on real downloads."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor import read_market
from btfactor.errors import InputError

FRENCH = """
    This file was created using the 202401 CRSP database.
    A sentence, with commas, more of them, than the table, has, by far.

    ,Mkt-RF,SMB,RF
    202311,    2.00,  -99.99,    0.40

    202312,   -1.00,    0.50,    0.50

     Annual Factors: January-December
    ,Mkt-RF,SMB,RF
      2023,   20.00,    3.00,    5.00

    Copyright 2024
"""


def dates(market):
    return list(market.dates.strftime("%Y-%m-%d"))


def test_french_factors_in_every_role(write):
    path = write(FRENCH)
    market = read_market(returns=path, risk_free=path, benchmark=path)
    assert (dates(market), list(market.assets)) == (["2023-11-30", "2023-12-31"], ["Mkt-RF", "SMB"])
    assert market.self_financing.all()
    np.testing.assert_allclose(market.returns, [[0.02, np.nan], [-0.01, 0.005]])
    np.testing.assert_allclose(market.risk_free, [0.004, 0.005])
    np.testing.assert_allclose(market.benchmark, [0.024, -0.005])
    stocks = write("date,SMB,X\n2023-11-30,0.1,0.1\n2023-12-29,0.1,0.1\n", "stocks.csv")
    hedged = read_market(returns=stocks, factors=path)
    assert list(hedged.assets[hedged.is_factor]) == ["Mkt-RF", "SMB factor"]


def test_french_portfolios_are_percent_but_use_cash(write):
    market = read_market(returns=write(FRENCH.replace("Mkt-RF,SMB,RF", "Food,Mines,Oil")))
    assert market.frame("return")["Food"].tolist() == [0.02, -0.01]
    assert not market.self_financing.any()


def test_french_columns_without_the_preamble_are_not_assumed_to_be_percent(write):
    text = "Date,Mkt-RF,SMB,HML\n202311,{},{},{}\n202312,{},{},{}\n"
    assert read_market(returns=write(text.format(*[0.02] * 6))).returns[0, 0] == 0.02
    with pytest.raises(InputError, match="unit: percent"):
        read_market(returns=write(text.format(*[2.0] * 6)))


def test_jkp_download(write):
    rows = "".join(
        f"usa,{name},monthly,vw_cap,1,2020-{month}-01,0.0{month}\n"
        for name in ("value", "size")
        for month in ("01", "02")
    )
    path = write("location,name,freq,weighting,n_factors,date,ret\n" + rows, "[usa]_[all].csv")
    market = read_market(returns=path)
    assert (dates(market), list(market.assets)) == (["2020-01-31", "2020-02-29"], ["size", "value"])
    assert market.self_financing.all()
    assert not market.panels
    assert not read_market(returns=path, self_financing=False).self_financing.any()


@pytest.mark.parametrize(
    "text",
    [
        "Date,Open,High,Low,Close,Adj Close,Volume\n2024-01-02,1,1,1,70,1000,2000\n"
        "2024-01-03,1,1,1,70,1100,3000\n2024-01-04,null,null,null,null,null,null\n",
        "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits\n"
        "2024-01-02 00:00:00+07:00,1,1,1,1000,2000,0,0\n2024-01-03 00:00:00+07:00,1,1,1,1100,3000,50,4\n",
        "date,1. open,4. close,5. adjusted close,6. volume\n2024-01-02,1,70,1000,2000\n"
        "2024-01-03,1,70,1100,3000\n",
        "Price,Close,Volume\nTicker,X,X\nDate,,\n2024-01-02,1000,2000\n2024-01-03,1100,3000\n",
        "Date,Open,High,Low,Close,Volume\n2024-01-02,1,1,1,1000,2000\n2024-01-03,1,1,1,1100,3000\n",
        "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen\n2024-01-02,1,1,1,1000,2000\n"
        "2024-01-03,1,1,1,1100,3000\n",
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>\n"
        "X,D,20240102,000000,1,1,1,1000,2000,0\nX,D,20240103,000000,1,1,1,1100,3000,0\n",
        'Date,Close/Last,Volume,Open,High,Low\n01/03/2024,"$1,100.00",3000,$1,$1,$1\n'
        '01/02/2024,"$1,000.00",2000,$1,$1,$1\n',
        "Ticker;SimFinId;Date;Close;Adj. Close;Volume;Dividend\nX;7;2024-01-02;70;1000;2000;\n"
        "X;7;2024-01-03;70;1100;3000;5\n",
        'Date,Price,Open,High,Low,Vol.,Change %\n"Jan 03, 2024","1,100.00",1,2,1,3.00K,10%\n'
        '"Jan 02, 2024","1,000.00",1,2,1,2.00K,0%\n',
        'Datum,Zuletzt,Eröffn.,Hoch,Tief,Vol.,+/- %\n'
        '2024.01.03,"1.100","1.000","1.200","900","3,00K","10,00%"\n'
        '2024.01.02,"1.000","1.000","1.200","900","2,00K","0,00%"\n',
        "日付,終値,始値,高値,安値,出来高,変化率 %\n"
        "2024年01月03日,1100,1000,1200,900,3.00K,10%\n2024年01月02日,1000,1000,1200,900,2.00K,0%\n",
        "日期,收盘,开盘,高,低,交易量,涨跌幅\n"
        "2024-1-3,1100,1000,1200,900,3.00K,10%\n2024-1-2,1000,1000,1200,900,2.00K,0%\n",
        "날짜,종가,시가,고가,저가,거래량,변동 %\n"
        "2024- 01- 03,1100,1000,1200,900,3.00K,10%\n2024- 01- 02,1000,1000,1200,900,2.00K,0%\n",
    ],
)  # fmt: skip
def test_price_vendors_agree(write, text):
    market = read_market(prices=write(text, "X.csv"))
    assert (dates(market), list(market.assets)) == (["2024-01-02", "2024-01-03"], ["X"])
    assert market.returns[1, 0] == pytest.approx(0.1)
    assert market.field("volume")[:, 0].tolist() == [2000, 3000]
    assert not {"adj_close", "change"} & set(market.fields)


@pytest.mark.parametrize("ticker_first", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_yfinance_download_of_several_tickers(tmp_path, ticker_first, suffix):
    columns = pd.MultiIndex.from_product([["Close", "Volume"], ["A", "LOW"]], names=["Price", "Ticker"])
    table = pd.DataFrame(
        [[10, 20, 1, 2], [11, 30, 3, 4]], pd.bdate_range("2024-01-02", periods=2, name="Date"), columns
    )
    table = table.swaplevel(axis=1) if ticker_first else table
    getattr(table, f"to_{suffix}")(tmp_path / f"prices.{suffix}")
    market = read_market(tmp_path, prices=f"prices.{suffix}")
    assert market.frame("return").iloc[1].to_dict() == pytest.approx({"A": 0.1, "LOW": 0.5})
    assert market.frame("volume")["LOW"].tolist() == [2, 4]


def test_unknown_names_in_another_order_are_not_taken_for_investing_com(write):
    path = write(
        "Tgl,Buka,Tinggi,Rendah,Tutup,Vol,Ubah%\n2024-01-02,10,12,9,11,5,0\n2024-01-03,11,14,10,13,5,1\n"
    )
    with pytest.raises(InputError, match=r"not in Investing\.com's order"):
        read_market(prices=path)
    market = read_market(prices={"path": path, "columns": {"close": "Tutup"}})
    assert market.returns[1, 0] == pytest.approx(13 / 11 - 1)


@pytest.mark.parametrize("role", ["prices", "benchmark"])
def test_an_open_in_the_place_of_investing_coms_close_is_refused(write, role):
    closes = np.array([100, 104, 99, 101, 107, 103.0])
    table = pd.DataFrame(
        {"Fin": closes, "Debut": np.r_[100, closes[:-1]], "Haut": 110, "Bas": 90},
        pd.bdate_range("2024-01-02", periods=6, name="Jour"),
    )
    table["Var %"] = table["Fin"].pct_change().fillna(0).map("{:.2%}".format)
    right = write(table[::-1].to_csv())
    market = read_market(**{"prices": right, role: right})
    assert (market.returns[:, 0] if role == "prices" else market.benchmark)[1] == pytest.approx(0.04)
    swapped = write(table.iloc[:, [1, 0, 2, 3, 4]].to_csv(), "swapped.csv")
    with pytest.raises(InputError, match=r"not in Investing\.com's order"):
        read_market(**{"prices": right, role: swapped})


def test_sunday_stamps_open_the_week_at_investing_com_and_are_refused_elsewhere(write):
    rows = "2024/01/07,10,10,10,10,,0%\n2024/01/14,11,11,11,11,,10%\n"
    assert dates(read_market(prices=write("Date,Price,Open,High,Low,Vol.,Change %\n" + rows))) == [
        "2024-01-12",
        "2024-01-19",
    ]
    path = write("date,A\n2024-01-07,10\n2024-01-14,11\n")
    with pytest.raises(InputError, match="stamped: start"):
        read_market(prices=path)
    assert dates(read_market(prices={"path": path, "stamped": "end"})) == ["2024-01-05", "2024-01-12"]


LEGACY = """
    PERMNO,date,TICKER,CUSIP,PRC,VOL,RET,SHROUT,DLSTCD,DLRET,DIVAMT
    10001,20200131,A,00036110,10,5,C,2000,,,
    10001,20200228,A,00036110,-11,5,0.1,2000,,,0.1
    10001,20200228,A,00036110,-11,5,0.1,2000,,,0.2
    10001,20200331,A,00036110,{price},-99,{last},2000,552,-0.5,
    10002,20200131,B,G1151C10,20,5,0.01,1000,,,
    10002,20200228,B,G1151C10,0,5,-99,1000,,,
    10002,20200331,B,G1151C10,20,5,0.01,1000,,,
    10002,20200430,B,G1151C10,20,5,0.01,1000,100,A,
"""
CIZ = """
    PERMNO,Ticker,ShareType,MthCalDt,MthPrc,MthDelFlg,MthCap,MthRet,MthVol,ShrOut
    10001,A,NS,2020-01-31,10,N,20000,0.0,500,2000
    10001,A,NS,2020-02-28,11,N,22000,0.1,500,2000
    10001,,N/A,2020-03-31,,A,,-0.4,0,
    10002,B,NS,2020-03-31,20,N,20000,0.01,500,1000
    10002,B,NS,2020-04-30,20,N,20000,0.01,500,1000
"""


def growth_of_first(market):
    """What 1 in PERMNO 10001 at the end of February comes to."""
    weights = pd.DataFrame({"10001": [1.0]}, pd.to_datetime(["2020-02-29"]))
    equity = bf.replay(weights, market, delay=0).equity
    return equity.iloc[-1] / equity.iloc[0]


def test_crsp_legacy_codes_signs_and_units(write):
    market = read_market(prices=write(LEGACY.format(price=13.2, last=0.2)))
    np.testing.assert_array_equal(market.frame("return")["10001"], [np.nan, 0.1, 0.2, np.nan])
    np.testing.assert_array_equal(market.frame("return")["10002"], [0.01, np.nan, 0.01, 0.01])
    february = {name: market.frame(name)["10001"].iloc[1] for name in ("close", "volume", "market_cap")}
    assert february == {"close": 11, "volume": 500, "market_cap": 22e6}
    assert np.isnan(market.frame("volume")["10001"].iloc[2])
    assert market.delistings["return"].to_dict() == {"10001": -0.5}


@pytest.mark.parametrize(("price", "last", "growth"), [(13.2, 0.2, 1.2 * 0.5), ("", "B", 0.5)])
def test_crsp_legacy_compounds_the_delisting_return_once(write, price, last, growth):
    path = write(LEGACY.format(price=price, last=last))
    events = write(
        "PERMNO,DLSTDT,DLSTCD,DLRET\n10001,20200320,552,-0.5\n10002,20200430,100,A\n", "events.csv"
    )
    assert growth_of_first(read_market(returns=path)) == pytest.approx(growth)
    assert growth_of_first(read_market(returns=path, delistings=events)) == pytest.approx(growth)
    apart = {"path": path, "ignore": ["DLRET", "DLSTCD"]}
    market = read_market(returns=apart, delistings=events)
    assert growth_of_first(market) == pytest.approx(growth)
    assert list(market.delistings.index) == ["10001"]


def test_crsp_ciz_counts_the_delisting_return_once(write):
    path = write(CIZ)
    events = write("PERMNO,DelistingDt,DelDlyDt,DelRet\n10001,2020-03-19,2020-03-20,-0.5\n", "events.csv")
    assert read_market(returns=path).frame("market_cap")["10001"].iloc[1] == 22e6
    for source in ({}, {"where": {"ShareType": "NS"}}):
        for delistings in (None, events):
            market = read_market(returns={"path": path, **source}, delistings=delistings)
            assert growth_of_first(market) == pytest.approx(0.6)
    unflagged = {"path": path, "ignore": "MthDelFlg"}
    assert growth_of_first(read_market(returns=unflagged)) == pytest.approx(0.6)
    with pytest.raises(InputError, match="count them twice"):
        read_market(returns=unflagged, delistings=events)


@pytest.mark.parametrize(
    ("flag", "growth", "known"),
    [("P", 0.6, True), ("V", 0.6, True), ("G", 0.3, False), ("M", 0.3, False)],
)
def test_crsp_ciz_flags_say_whether_the_delisting_return_is_in(write, flag, growth, known):
    path = write(CIZ.replace(",,A,,", f",,{flag},,"))
    events = write("PERMNO,DelDlyDt,DelRet\n10001,2020-03-20,-0.5\n", "events.csv")
    assert growth_of_first(read_market(returns=path, delistings=events)) == pytest.approx(growth)
    alone = read_market(returns=path)
    assert growth_of_first(alone) == pytest.approx(0.6)
    assert alone.delistings["return"].notna().tolist() == [known]


def test_crsp_delistings_supply_a_return_that_a_filter_or_a_code_removed(write):
    events = write("PERMNO,DelDlyDt,DelRet\n10001,2020-03-20,-0.5\n", "events.csv")
    filtered = CIZ.replace("    10001,,N/A,2020-03-31,,A,,-0.4,0,\n", "")
    coded = LEGACY.format(price="", last="").replace("552,-0.5", "552,S")
    for text in (filtered, coded):
        assert growth_of_first(read_market(returns=write(text), delistings=events)) == pytest.approx(0.5)


def test_a_crsp_price_is_never_taken_for_a_delisting_return(write):
    market = read_market(prices={"path": write(CIZ.replace(",,A,,", ",9,A,,")), "column": "MthPrc"})
    assert market.delistings["return"].isna().tolist() == [True]


@pytest.mark.parametrize(
    ("keys", "future", "cells"),
    [
        ("PERMNO,YYYYMM,MthRet,SICCD", "SecurityActiveFlg,MthCumFacPr,HdrSICCD", "Y,4,7372"),
        ("PERMNO,date,RET,SICCD", "HEXCD,CFACPR,DLSTDT", "1,4,20240131"),
    ],
)
def test_crsp_columns_that_know_the_future_are_no_fields(write, keys, future, cells):
    rows = "".join(f"10001,20200{month},0.01,3571,{cells}\n" for month in (1, 2))
    assert set(read_market(returns=write(f"{keys},{future}\n{rows}")).panels) == {"SICCD"}


def test_crsp_from_tidyfinance_is_in_its_own_units(write):
    rows = "".join(f"10001,2020-0{month}-01,0.01,2000000,10,5,20\n" for month in (1, 2))
    market = read_market(returns=write("permno,date,ret,shrout,prc,listing_age,mktcap\n" + rows))
    assert dates(market) == ["2020-01-31", "2020-02-29"]
    assert [market.field(name)[0, 0] for name in ("market_cap", "shares_outstanding")] == [2e7, 2e6]


def test_crsp_ciz_daily(write):
    rows = "".join(f"10001,00036110,A,7,2020-01-0{day},10,2000,0.01\n" for day in (2, 3))
    market = read_market(
        returns=write("PERMNO,HdrCUSIP,Ticker,PERMCO,DlyCalDt,DlyPrc,DlyCap,DlyRet\n" + rows)
    )
    assert (list(market.assets), set(market.panels)) == (["10001"], {"close", "market_cap"})
    assert market.field("market_cap")[0, 0] == 2e6


@pytest.fixture
def accounts(write):
    """One field of asset A on some dates, from a file of fundamentals."""
    returns = write("date,A\n2020-01-31,0.01\n2020-02-29,0.01\n", "returns.csv")

    def read(source, field, *dates):
        fundamentals = read_market(returns=returns, fundamentals=source).fundamentals
        return fundamentals.panel(field, pd.to_datetime(dates), ["A"])[:, 0]

    return read


def test_compustat_quarterly(write, accounts):
    path = write("""
        gvkey,datadate,fyearq,fqtr,indfmt,tic,rdq,saleq,cogsq,dlttq,dlcq,oancfy,capxy
        001,20200331,2020,1,INDL,A,20200425,10,4,5,,3,1
        001,20200630,2020,2,INDL,A,20200725,12,5,5,1,7,3
        001,20200630,2020,2,FS,A,20200725,99,99,99,99,99,99
        001,20201231,2020,4,INDL,A,20210125,13,5,5,1,20,5
        002,20200331,2020,1,INDL,,20200425,1,1,1,1,1,1
    """)
    np.testing.assert_array_equal(accounts(path, "gross_profit", "2020-07-30", "2020-07-31"), [np.nan, 6e6])
    np.testing.assert_array_equal(accounts(path, "debt", "2020-08-01", "2020-11-01"), [5e6, 6e6])
    # The third quarter is absent, so the fourth's own flow is unknown, and is not taken to be 13.
    np.testing.assert_array_equal(accounts(path, "free_cash_flow", "2020-08-01", "2020-11-01"), [2e6, 2e6])
    assert accounts(path, "operating_cash_flow", "2021-05-01")[0] not in (13e6, 20e6)


def test_compustat_waits_for_the_full_statements_and_for_a_late_release(write, accounts):
    path = write("gvkey,datadate,tic,rdq,atq\n001,20200331,A,20200420,10\n001,20200630,A,20201215,20\n")
    days = ("2020-04-21", "2020-06-01", "2020-07-31", "2020-12-15", "2020-12-16")
    for settings, millions in (
        ({}, [np.nan, np.nan, 10, 10, 20]),
        ({"lag_months": 2}, [np.nan, 10, 10, 10, 20]),
        ({"columns": {"available_at": "rdq"}}, [10, 10, 10, 10, 20]),
    ):
        found = accounts({"path": path, **settings}, "total_assets", *days)
        np.testing.assert_array_equal(found / 1e6, millions)


def test_compustat_keeps_to_dollars_and_distrusts_a_placeholder_date(write, accounts):
    path = write("""
        gvkey,datadate,tic,curcdq,rdq,atq,ajexq,dlrsn
        001,20200331,A,USD,20200428,10,4,02
        001,20200630,A,CAD,20200728,20,4,02
        001,20200930,A,USD,20200930,30,4,02
    """)
    days = ("2020-04-29", "2020-07-31", "2020-11-01", "2020-12-01", "2021-02-01")
    np.testing.assert_array_equal(accounts(path, "total_assets", *days), [np.nan, 1e7, 1e7, 1e7, 3e7])
    assert accounts({"path": path, "where": {"curcdq": "CAD"}}, "total_assets", "2020-11-01") == [2e7]
    with pytest.raises(InputError, match="no field 'ajexq'"):
        accounts(path, "ajexq", *days)


def test_compustat_quarters_across_a_change_of_year_end(write, accounts):
    path = write("""
        gvkey,datadate,fyearq,fqtr,tic,rdq,oancfy
        001,20200331,2020,1,A,20200425,3
        001,20200630,2020,2,A,20200725,7
        001,20200930,2020,3,A,20201025,12
        001,20200930,2020,1,A,20201025,5.1
        001,20201231,2020,2,A,20210125,11.1
    """)
    flows = accounts(path, "operating_cash_flow", "2020-11-01", "2021-02-01", "2021-05-01")
    np.testing.assert_allclose(flows, [4e6, 5e6, 6e6])


def test_compustat_annual_with_release_dates_is_not_quarterly(write, accounts):
    path = write("gvkey,datadate,tic,rdq,at,ni\n001,2019-12-31,A,2020-02-10,100,7\n")
    assert accounts(path, "net_income_ttm", "2020-04-30") == [7e6]


def test_compustat_annual_needs_a_lag(write, accounts):
    path = write("gvkey,datadate,fyear,tic,at,ni\n001,2019-12-31,2019,A,100,7\n")
    with pytest.raises(InputError, match="lag_months"):
        accounts(path, "total_assets", "2020-05-01")
    lagged = {"path": path, "lag_months": 4}
    np.testing.assert_array_equal(
        accounts(lagged, "net_income_ttm", "2020-04-29", "2020-05-01"), [np.nan, 7e6]
    )


def test_simfin_statements_are_joined_and_wait_for_their_restatement(write, accounts):
    keys = 'Ticker;SimFinId;"Report Date";"Publish Date";"Restated Date";'
    write(keys + "Revenue\nA;1;2019-12-31;2020-02-01;2020-09-01;100\n", "simfin/income.csv")
    cash = '"Net Cash from Operating Activities";"Change in Fixed Assets & Intangibles"\n'
    folder = write(keys + cash + "A;1;2019-12-31;2020-02-01;2020-02-01;30;-10\n", "simfin/cash.csv").parent
    np.testing.assert_array_equal(accounts(folder, "revenue", "2020-03-01", "2020-09-02"), [np.nan, 100])
    assert accounts(folder, "free_cash_flow", "2020-03-01") == [20]
    assert accounts(
        {"path": folder, "columns": {"available_at": "Publish Date"}}, "revenue", "2020-03-01"
    ) == [100]


@pytest.mark.parametrize(
    ("name", "frequency", "date", "value"),
    [
        ("investing_en_SP500.csv", "weekly", "2025-03-14", -0.0227),
        ("investing_id_JKSE.csv", "monthly", "2025-09-30", 0.0294),
        ("nasdaq_HistoricalData_AAPL.csv", "daily", "2025-03-18", -0.0061),
        ("yahoo_CTLT.csv", "daily", "2014-08-01", -0.0070),
        ("yfinance_history_AAPL.csv", "daily", "2021-01-15", -0.0137),
        ("yfinance_multiheader_BBCA.JK.csv", "daily", "2025-06-23", -0.0086),
    ],
)
def test_real_exports(real_data, name, frequency, date, value):
    market = read_market(real_data / "exports", prices=name)
    assert market.frequency == frequency
    assert market.frame("return").loc[date].item() == pytest.approx(value, abs=5e-5)


def test_real_factor_files_and_statements(real_data):
    counts = []
    for path in sorted((real_data / "factors").iterdir()):
        market = read_market(returns=path)
        counts.append(len(market.assets))
        assert market.self_financing.all()
        assert 0.02 < np.nanstd(market.returns) * np.sqrt(market.clock.bars_per_year) < 0.2
    assert counts == [1, 5, 5, 13, 153]
    market = read_market(
        real_data / "exports",
        prices={"path": "nasdaq_HistoricalData_AAPL.csv", "name": "AAPL"},
        fundamentals="simfin*",
    )
    for item in ("revenue", "total_assets", "capex"):
        assert (market.frame(item).loc[:"2020"] > 0).all().item()
