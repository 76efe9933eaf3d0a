"""The real download libraries run against stand-ins for their services. Nothing opens a socket."""

import io
import json
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from btfactor import read_market
from btfactor.cli.fetch import command
from btfactor.data import fetch
from btfactor.data.fetch import fetch_yahoo, yahoo_symbol
from btfactor.errors import BtfactorError, InputError

FRENCH = """\
Made from CRSP.

,Mkt-RF,SMB,RF
202311,2.00,-99.99,0.40
202312,-1.00,0.50,0.50

 Annual
,Mkt-RF,SMB,RF
2023,9,9,9
"""
JKP = """\
location,name,freq,weighting,date,ret
usa,be_me,monthly,vw_cap,2020-01-31,0.01
usa,be_me,monthly,vw_cap,2020-02-29,0.02
"""
MANIFEST = json.dumps({"factors": {"usa": ["all_factors"]}}).encode()


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("table.csv", text)
    return buffer.getvalue()


def chart(symbol, adjusted=(80.0, 88.0, 96.8)):
    stamps = [
        int(day.timestamp())
        for day in pd.bdate_range("2024-01-02 14:30", periods=3, tz="UTC", normalize=False)
    ]
    meta = {
        "symbol": symbol,
        "currency": "USD",
        "instrumentType": "EQUITY",
        "exchangeTimezoneName": "America/New_York",
        "priceHint": 2,
        "validRanges": ["1d", "max"],
    }
    quote = {name: [100.0, 100.0, 100.0] for name in ("open", "high", "low", "close")} | {"volume": [5, 6, 7]}
    indicators = {"quote": [quote], "adjclose": [{"adjclose": adjusted}]}
    return json.dumps(
        {"chart": {"error": None, "result": [{"meta": meta, "timestamp": stamps, "indicators": indicators}]}}
    ).encode()


@pytest.fixture(autouse=True)
def replies(monkeypatch, tmp_path_factory):
    """The bytes to answer with, by the end of the address. Any other request fails as if offline."""
    yfinance, replies = pytest.importorskip("yfinance"), {}
    from curl_cffi import requests

    def answer(url, **_):
        content = next((content for ending, content in replies.items() if url.endswith(ending)), None)
        if content is None:
            raise requests.exceptions.ConnectionError("offline")
        if isinstance(content, Exception):
            raise content
        return SimpleNamespace(
            url=url, status_code=200, content=content, text=content.decode("latin1"),
            json=lambda: json.loads(content), raise_for_status=lambda: None,
        )  # fmt: skip

    monkeypatch.setattr(requests.Session, "request", lambda self, method, url, **_: answer(url))
    monkeypatch.setattr(yfinance.data.YfData, "_make_request", lambda self, url, *_, **__: answer(url))
    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("yfinance")))
    return replies


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_french_files_read_back_as_frenchs_own(replies, tmp_path):
    replies.update({f"ftp/{name}_CSV.zip": zipped(FRENCH) for name in fetch.FRENCH_FILES})
    assert run("french", "--out", tmp_path).output.count("Saved") == 6
    name = "F-F_Research_Data_5_Factors_2x3.csv"
    market = read_market(tmp_path, returns=name, risk_free=name)
    assert (list(market.assets), market.self_financing.all()) == (["Mkt-RF", "SMB"], True)
    assert market.dates[0] == pd.Timestamp("2023-11-30")
    np.testing.assert_allclose(market.returns, [[0.02, np.nan], [-0.01, 0.005]])
    np.testing.assert_allclose(market.risk_free, [0.004, 0.005])


@pytest.mark.parametrize("reply", [None, b"", b"<html>Moved</html>", zipped("No table here")])
def test_a_failed_download_leaves_the_earlier_file(replies, tmp_path, reply):
    replies.update({".zip": reply, "availability.json": MANIFEST})
    earlier = tmp_path / "F-F_Momentum_Factor.csv"
    earlier.write_text("earlier")
    with pytest.raises(fetch.DownloadError, match="was not downloaded"):
        fetch.fetch_french(["F-F_Momentum_Factor"], tmp_path)
    with pytest.raises(fetch.DownloadError, match="was not downloaded"):
        fetch.fetch_jkp("usa", "all_factors", "monthly", "vw_cap", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_jkp_returns_stay_at_the_months_end(replies, tmp_path):
    replies.update({"availability.json": MANIFEST, "%5Bmonthly%5D_%5Bvw_cap%5D.zip": zipped(JKP)})
    run("jkp", "--out", tmp_path)
    assert (tmp_path / "[usa]_[all_factors]_[monthly]_[vw_cap].csv").read_text() == JKP
    with pytest.raises(InputError, match="Unsupported region"):
        run("jkp", "--region", "mars", "--out", tmp_path)


def test_yahoo_saves_what_it_gets_and_names_the_rest(replies, tmp_path):
    absent = {"chart": {"result": None, "error": {"code": "Not Found", "description": "No data found"}}}
    replies.update(
        {
            "/chart/AAA": chart("AAA"),
            "/chart/NA": chart("NA"),
            "/chart/GONE": json.dumps(absent).encode(),
            "/chart/HTML": b"<html>",
        }
    )
    (tmp_path / "members.csv").write_text("asset,start,end\nNA,2020-01-01,\nGONE,2020-01-01,2021-01-01\n")
    with pytest.raises(fetch.DownloadError, match=r"3 of 5 tickers: HTML, DOWN, GONE\..*delisted"):
        run(
            "yahoo",
            "aaa",
            "HTML",
            "DOWN",
            "--members",
            tmp_path / "members.csv",
            "--out",
            tmp_path / "prices",
        )
    market = read_market(tmp_path, prices="prices")
    assert (list(market.assets), market.dates[0]) == (["AAA", "NA"], pd.Timestamp("2024-01-02"))
    np.testing.assert_allclose(market.returns[1:], 0.1)


@pytest.mark.parametrize(
    ("ticker", "symbol"),
    [("BRK.B", "BRK-B"), ("BT.A.L", "BT-A.L"), ("REI.UN.TO", "REI-UN.TO"), ("BP..L", "BP.L")]
    + [(same, same) for same in ("BRK-B", "BBCA.JK", "VOD.L", "7203.T", "BMW.F", "DX-Y.NYB", "^GSPC", "A")],
)
def test_yahoos_spelling(ticker, symbol):
    assert yahoo_symbol(ticker) == symbol


def test_a_download_has_the_prices_as_they_were_quoted(replies, tmp_path):
    reply = json.loads(chart("AAA"))
    result = reply["chart"]["result"][0]
    ex_date = result["timestamp"][1]
    split = {"date": ex_date, "numerator": 4, "denominator": 1, "splitRatio": "4:1"}
    result["events"] = {"splits": {str(ex_date): split}}
    replies["/chart/AAA"] = json.dumps(reply).encode()
    run("yahoo", "AAA", "--out", tmp_path)
    market = read_market(prices=str(tmp_path))
    assert not market.restated
    np.testing.assert_allclose(market.field("open")[:, 0], [400, 100, 100])
    np.testing.assert_allclose(market.field("volume")[:, 0], [1.25, 6, 7])
    np.testing.assert_allclose(market.returns[1:, 0], 0.1)


def test_a_class_of_shares_is_saved_under_the_name_that_the_members_file_has(replies, tmp_path):
    replies["/chart/BRK-B"] = chart("BRK-B")
    run("yahoo", "BRK.B", "--out", tmp_path)
    assert list(read_market(prices=str(tmp_path)).assets) == ["BRK.B"]


def test_a_rate_limit_stops_the_download_and_the_same_command_resumes_it(replies, tmp_path):
    from yfinance.exceptions import YFRateLimitError

    replies.update({"/chart/ONE": chart("ONE"), "/chart/TWO": YFRateLimitError(), "/chart/END": chart("END")})
    arguments = ["yahoo", "ONE", "TWO", "END", "--out", tmp_path]
    with pytest.raises(fetch.DownloadError, match=r"rate limit.* at TWO, with 1 of 3"):
        run(*arguments)
    assert list(read_market(prices=str(tmp_path)).assets) == ["ONE"]

    replies.update({"/chart/ONE": YFRateLimitError(), "/chart/TWO": chart("TWO")})
    assert "Resuming" in run(*arguments).output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["END.csv", "ONE.csv", "TWO.csv"]
    # Once it is complete, the next one is a fresh download.
    with pytest.raises(fetch.DownloadError, match="at ONE"):
        run(*arguments, "--start", "2023-01-01")


def test_a_negative_adjusted_close_is_not_saved(replies, tmp_path):
    replies["/chart/PART"] = chart("PART", [4.0, -2.0, 90.0])
    replies["/chart/ALL"] = chart("ALL", [-3.0, -2.0, -1.0])
    told = []
    saved, failed = fetch_yahoo(["PART", "ALL"], tmp_path, tell=told.append)
    assert pd.read_csv(saved[0])["Adj Close"].tolist() == [90.0]
    assert failed == ["ALL"]
    assert "2 days from 2024-01-02 to 2024-01-03" in told[0]


def test_wrong_names_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a ticker"):
        fetch_yahoo(["BRK/B"], tmp_path)
    with pytest.raises(InputError, match="Unsupported Fama-French dataset"):
        fetch.fetch_french(["Six factors"], tmp_path)
    with pytest.raises(InputError, match="Name the tickers"):
        run("yahoo")


def test_a_missing_extra_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tidyfinance", None)
    with pytest.raises(BtfactorError, match=r"pip install tidyfinance"):
        fetch.fetch_french(["F-F_Momentum_Factor"], tmp_path)
