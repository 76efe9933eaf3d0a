"""Titles, tables and footers, as funds, indices and brokers write them."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.data.files.check import check_files
from btfactor.data.files.spec import Source
from btfactor.errors import InputError

DATES = pd.bdate_range("2023-05-10", periods=10, name="date")
WEIGHTS = {"KK": 0.6, "LL": 0.25, "MM": 0.15}
SECTORS = {"KK": "Banks", "LL": "Mines", "MM": "Banks"}
FUNDS = {
    "ishares": """A Fund
Fund Holdings as of,"May 15, 2023"
Inception Date,"May 22, 2000"
Shares Outstanding,"2,000.00"
\u00a0
Ticker,Name,Sector,Asset Class,Market Value,Weight (%),Quantity,CUSIP
KK,K BANK,Banks,Equity,"6,000.00",60.00,10,123456789
LL,L MINE,Mines,Equity,"2,500.00",25.00,20,12345X789
MM,M BANK,Banks,Equity,"1,500.00",15.00,30,987654321
-,PRIVATE,Banks,Equity,0.01,0.00,1,-
-,ESCROW,Mines,Equity,0.01,0.00,1,-
USD,USD CASH,Cash and/or Derivatives,Cash,-5.00,-0.05,-5,-
\u00a0
"Holdings may change, and
this text has two lines."
""",
    "state street": """Fund Name:,A Trust
Ticker Symbol:,XX
Holdings:,As of 15-May-2023

Name,Ticker,Identifier,SEDOL,Weight,Sector,Shares Held,Local Currency
K BANK,KK,123456789,1234567,60,Banks,10,USD
L MINE,LL,12345X789,B123456,25,Mines,20,USD
M BANK,MM,987654321,7654321,15,Banks,30,USD
US DOLLAR,-,999USDZ92,-,0.0,-,3,USD

Read the prospectus before you invest.
""",
    "invesco": """\
Fund Ticker,Security Identifier,Holding Ticker,Shares/Par Value,MarketValue,Weight,Name,Sector,Date
XX,123456789,KK ,10,6000,60,K Bank,Banks,05/15/2023
XX,12345X789,LL ,20,2500,25,L Mine,Mines,05/15/2023
XX,987654321,MM ,30,1500,15,M Bank,Banks,05/15/2023
""",
    "an index": """日期Date,指数代码 Index Code,成份券代码Constituent Code,Sector,权重(%)weight
20230515,000777,KK,Banks,60
20230515,000777,LL,Mines,25
20230515,000777,MM,Banks,15
""",
    "another": """Portfolio as at 2023-05-15

Company,Symbol,Sector,Shares,Weight
K Bank,KK,Banks,10,60%
L Mine,LL,Mines,20,25%
M Bank,MM,Banks,30,15%
Total,,,,100%
Source: the manager
""",
}


@pytest.fixture
def prices(write):
    return write(pd.DataFrame(10.0, DATES, [*WEIGHTS, "USD"]).to_csv(), "prices.csv")


@pytest.fixture(params=["csv", "xlsx"])
def saved(request, tmp_path):
    def saved(text):
        path = tmp_path / f"file.{request.param}"
        if request.param == "csv":
            path.write_text(text, "utf-8")
        else:
            pd.DataFrame(list(csv.reader(io.StringIO(text)))).to_excel(path, header=False, index=False)
        return path

    return saved


@pytest.mark.parametrize("vendor", FUNDS)
def test_holdings_give_sectors_and_from_their_own_date_members_and_weights(prices, saved, vendor):
    path = saved(FUNDS[vendor])
    groups = bf.read_market(prices=prices, groups=path).groups
    assert groups["sector"].dropna().to_dict() == SECTORS
    assert set(groups) <= {"sector", "Asset Class", "Local Currency"}
    market = bf.read_market(prices=prices, universe=path, benchmark={"weights": path})
    members = market.frame("universe")
    assert not members[:"2023-05-12"].any(axis=None)
    assert members["2023-05-15":].all()[lambda always: always].index.tolist() == list(WEIGHTS)
    assert market.benchmark_rows.iloc[0].to_dict() == pytest.approx(WEIGHTS)
    weights = bf.read_weights(path)
    assert weights.loc["2023-05-15"].to_dict() == pytest.approx(WEIGHTS)
    assert check_files(Source(path=[str(path)])).tables[0].role == "weights"


def test_a_folder_of_holdings_is_a_history(prices, write):
    write(FUNDS["ishares"], "fund/first.csv")
    later = write(FUNDS["ishares"].replace("May 15", "May 18").replace("MM,", "USD,"), "fund/second.csv")
    members = bf.read_market(prices=prices, universe=later.parent).frame("universe")
    assert members.loc["2023-05-17":"2023-05-18", ["MM", "USD"]].to_numpy().tolist() == [[1, 0], [0, 1]]


def test_a_setting_dates_weights_and_another_undates_members(prices, write):
    path = write("ticker,weight\nKK,0.6\nLL,0.4\n")
    with pytest.raises(InputError, match="as_of: "):
        bf.read_weights(path)
    assert bf.read_weights(path, as_of="2023-05-15").loc["2023-05-15"].tolist() == [0.6, 0.4]
    with pytest.raises(InputError, match="`as_of` is for"):
        bf.read_market(prices={"path": prices, "as_of": "2023-05-15"})
    always = {"path": write(FUNDS["ishares"]), "ignore": "as-of date"}
    assert bf.read_market(prices=prices, universe=always).frame("universe")["KK"].all()


def test_an_account_keeps_the_cash_that_a_fund_s_weights_leave_out(write):
    text = FUNDS["ishares"].replace("\n-,PRIVATE", "\nP,PRIVATE").replace("\n-,ESCROW", "\nE,ESCROW")
    assert bf.read_holdings(write(text)).loc["cash", "amount"] == -5


def test_sectors_that_change_are_refused(prices, write):
    path = write("date,ticker,sector\n2023-05-10,KK,Banks\n2023-05-15,KK,Mines\n")
    with pytest.raises(InputError, match=r"KK has two rows that differ.*`where:`"):
        bf.read_market(prices=prices, groups=path)
    market = bf.read_market(prices=prices, groups={"path": path, "where": {"date": "2023-05-10"}})
    assert market.groups["sector"]["KK"] == "Banks"


POSITIONS = "Symbol,Description,Quantity,Price,Kind\nKK,K Bank,7,10,Stock\nLL,L Mine,9,20,Stock\n"
TRADES = "Symbol,Date,Quantity,Price,Amount,Units\nKK,2023-05-15,3,9,27,3\n" + "LL,2023-05-15,1,9,9,1\n" * 9


@pytest.mark.parametrize(
    ("before", "between"),
    [("", "\n\n"), ("", ""), ("BOF,X1,2\nBOS,POST,Positions\n", "EOS,POST,2,250\nBOS,TRNT\n")],
)
def test_positions_are_not_mixed_with_the_trades_under_them(saved, before, between):
    path = saved(before + POSITIONS + between + TRADES)
    assert bf.read_holdings(path)["shares"].to_dict() == {"KK": 7, "LL": 9}
    with pytest.raises(InputError, match=r"several tables.*`table: 1`"):
        bf.read_weights(path)


@pytest.mark.parametrize(
    "footer", ["Account Total,--,--,250\n", "\nData by Vendor\n", "Printed:,2023-05-15\n"]
)
def test_a_total_or_a_remark_is_no_holding(saved, footer):
    assert bf.read_holdings(saved(POSITIONS + footer))["shares"].to_dict() == {"KK": 7, "LL": 9}


@pytest.mark.parametrize("last", ["MM", "MM,M Bank,4", ",,4,99,Bond", "Some text here\nMM,M Bank,4,1,Stock"])
def test_a_damaged_holding_is_no_footer(write, last):
    with pytest.raises(InputError, match="line 4"):
        bf.read_holdings(write(POSITIONS + last))


@pytest.mark.parametrize("name", ["NA", "TOTAL", "Bank of Kent", "KK US Equity"])
@pytest.mark.parametrize(
    "rows", ["{0},2023-05-10,\nKK,,\n", "KK,2023-05-10,\n\n{0},,\n", "{0},,\nKK,2023-05-10,\n"]
)
def test_a_member_at_either_end_is_kept(write, name, rows):
    prices = write(pd.DataFrame(10.0, DATES, ["KK", name]).to_csv(), "prices.csv")
    market = bf.read_market(prices=prices, universe=write("asset,start,end\n" + rows.format(name)))
    assert market.universe.sum() == 20


def test_a_date_with_a_slip_is_refused_at_either_end(write):
    for rows in ("x2023-05-10,1\n2023-05-11,2\n", "2023-05-10,1\nMai 11 2023,2\n"):
        with pytest.raises(InputError, match="not a date"):
            bf.read_market(prices=write("date,close\n" + rows))


def test_a_header_with_a_blank_is_still_the_header(write):
    with pytest.raises(InputError, match="among: Naam, Fonds, Aantal, , Koers"):
        bf.read_holdings(write("Naam,Fonds,Aantal,,Koers\nK Bank,X1,7,EUR,10\nL Mine,X2,9,EUR,20\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("price", ["Last trade", "close"])
def test_a_code_is_not_taken_for_the_date_and_the_hint_works(write, encoding, price):
    rows = "".join(f"{code},{date:%F},{10 + date.day}.5\n" for code in (600777, 600778) for date in DATES)
    path = write(f"Stk,Dealt,{price}\n{rows}", encoding=encoding)
    with pytest.raises(InputError, match=r"columns: \{asset: Stk\}"):
        bf.read_market(prices=path)
    market = bf.read_market(prices={"path": path, "columns": {"asset": "Stk"}})
    assert (list(market.assets), list(market.dates)) == (["600777", "600778"], list(DATES))


def test_weights_under_an_unknown_name_for_the_asset_name_that_column(prices, write):
    rows = "".join(f"2023-05-15,000777,{name},{weight}\n" for name, weight in WEIGHTS.items())
    with pytest.raises(InputError, match=r"columns: \{asset: Member\}"):
        bf.read_market(prices=prices, benchmark={"weights": write("Date,Index,Member,Weight\n" + rows)})


def test_chinese_vendors(write):
    csmar = "Stkcd,Trddt,Clsprc,Dnshrtrd\n600777,2023-05-10,10,500\n600777,2023-05-11,11,700\n"
    eastmoney = (
        "日期,股票代码,开盘,收盘,最高,最低,成交量,成交额,振幅,涨跌幅,涨跌额,换手率\n"
        "2023-05-10,600777,9,10,12,9,5,5000,1,0,0,1\n2023-05-11,600777,9,11,12,9,7,7700,1,10,1,1\n"
    )
    for text in (csmar, eastmoney):
        market = bf.read_market(prices=write(text))
        assert market.frame("volume")["600777"].tolist() == [500, 700]
        np.testing.assert_allclose(market.returns[1], 0.1)


def test_a_row_of_units_and_numbers_with_exponents(write):
    assert bf.read_holdings(write("Symbol,Quantity,Price\n,-,$\nKK,5.000E+01,1.250E+01\n")).loc[
        "KK"
    ].tolist() == [50, 12.5]


@pytest.mark.parametrize("twin", ["kk", "KK."])
def test_names_that_are_nearly_the_same_are_noted(write, twin):
    market = bf.read_market(prices=write(pd.DataFrame(10.0, DATES, ["KK", twin]).to_csv()))
    assert "nearly the same" in market.notes[0]


@pytest.mark.parametrize(
    "title", ["Account,Date\n123,2023-05-15\n\n", "Ticker,Name,Currency\n7203,A Firm,X1\n\n"]
)
def test_a_row_of_facts_above_a_table_is_a_title(write, title):
    market = bf.read_market(prices=write(title + "date,close,volume\n2023-05-10,10,1\n2023-05-11,11,1\n"))
    assert market.returns[1, 0] == pytest.approx(0.1)


def test_a_ticker_that_spells_a_total_is_held(write):
    assert bf.read_holdings(write(POSITIONS + "EOS,,4,5,\n\nDisclaimer\n")).loc["EOS", "shares"] == 4


def test_a_grouping_may_be_called_value(prices, write):
    assert (
        bf.read_market(prices=prices, groups=write("asset,value\nKK,1\nLL,2\n")).groups["value"]["LL"] == "2"
    )


@pytest.mark.parametrize(("header", "columns"), [("available_at", {}), ("out", {"available_at": "out"})])
def test_weights_are_not_decided_before_they_were_available(tmp_path, header, columns):
    path = tmp_path / "weights.csv"
    path.write_text(
        f"date,asset,weight,{header}\n2023-05-10,KK,0.6,2023-05-17\n2023-05-10,LL,0.4,2023-05-17\n"
    )
    with pytest.raises(InputError, match=f"would not wait.*date: {header}"):
        bf.read_weights(path, columns=columns)
    assert bf.read_weights(path, columns={"date": header}).index.tolist() == [pd.Timestamp("2023-05-17")]


def test_weights_may_be_dated_only_by_when_they_were_available(tmp_path):
    path = tmp_path / "weights.csv"
    path.write_text("available_at,asset,weight\n2023-05-17,KK,0.6\n2023-05-17,LL,0.4\n")
    assert bf.read_weights(path).loc["2023-05-17"].tolist() == [0.6, 0.4]


def test_a_unit_is_refused_where_it_would_be_ignored(tmp_path):
    pd.DataFrame(0.01, DATES, list(WEIGHTS)).to_csv(tmp_path / "returns.csv")
    (tmp_path / "terms.csv").write_text("asset,price_limit\nKK,10\nLL,10\nMM,20\n")
    with pytest.raises(InputError, match="`unit` does not apply to instruments"):
        bf.read_market(
            returns=tmp_path / "returns.csv", instruments={"path": tmp_path / "terms.csv", "unit": "percent"}
        )
