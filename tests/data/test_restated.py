"""Vendors' prices that are restated for later splits: nothing may depend on those splits."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.strategies.formula import Formula

DATES = pd.bdate_range("2020-01-01", periods=120, name="Date")
NAMES = list("ABCDEF")
LATER_SPLITS = np.array([1, 2, 8, 0.25, 1, 4])
HEADERS = {
    "yahoo": "Date,Open,High,Low,Close,Adj Close,Volume",
    "yfinance": "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits",
    "nasdaq": "Date,Close/Last,Volume,Open,High,Low",
    "stooq": "<TICKER>,<PER>,<DATE>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>",
    "sharadar": "ticker,date,open,high,low,close,volume,closeadj,closeunadj",
    "plain": "date,open,close,volume",
}


def quoted(name):
    random = np.random.default_rng(NAMES.index(name))
    close = (random.uniform(20, 80) * np.exp(random.normal(0, 0.02, len(DATES)).cumsum())).round(2)
    volume = random.integers(1000, 9000, len(DATES)) * 800.0
    return pd.DataFrame({"close": close, "open": close * 0.99, "volume": volume}, DATES)


def as_quoted(field):
    return pd.DataFrame({name: quoted(name)[field] for name in NAMES})


def download(folder, vendor="yahoo", splits=LATER_SPLITS):
    """A file for each name. The splits all come after the last row."""
    folder.mkdir(exist_ok=True)
    for name, split in zip(NAMES, splits, strict=True):
        bars = quoted(name)
        close = bars["close"] / split
        columns = {"date": DATES, "ticker": name, "per": "D", "dividends": 0, "stock splits": 0}
        columns |= dict.fromkeys(["close", "adj close", "closeadj", "close/last"], close)
        columns |= dict.fromkeys(["volume", "vol"], bars["volume"] * split)
        columns |= {
            "open": close * 0.99,
            "high": close * 1.02,
            "low": close * 0.97,
            "closeunadj": bars["close"],
        }
        table = {header: columns[header.strip("<>").lower()] for header in HEADERS[vendor].split(",")}
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    return str(folder)


@pytest.fixture(scope="module")
def yahoo(tmp_path_factory):
    return download(tmp_path_factory.mktemp("yahoo"))


@pytest.fixture(scope="module")
def market(yahoo):
    return bf.read_market(prices=yahoo)


def run(strategy, market, **settings):
    return bf.backtest(strategy, market, start=DATES[70], rebalance="weekly", jobs=1, cache=False, **settings)


def assert_no_level_shows(market):
    first = as_quoted("close").iloc[0]
    np.testing.assert_allclose(bf.factor_table("close", market), as_quoted("close") / first, 1e-6)
    np.testing.assert_allclose(bf.factor_table("open", market), as_quoted("open") / first, 1e-6)
    np.testing.assert_allclose(bf.factor_table("volume", market), as_quoted("volume") * first, 1e-6)
    value = as_quoted("close") * as_quoted("volume")
    np.testing.assert_allclose(bf.factor_table("traded_value", market), value, 1e-6)
    np.testing.assert_allclose(
        bf.factor_table("liquidity", market).iloc[-1], np.log(value[-63:].mean()), 1e-3
    )


@pytest.mark.parametrize("vendor", ["yahoo", "yfinance", "nasdaq", "stooq"])
def test_formulas_start_a_vendors_prices_from_one(tmp_path, vendor):
    assert_no_level_shows(bf.read_market(prices=download(tmp_path, vendor)))


@pytest.mark.parametrize("setting", ["restated", "adjusted"])
def test_any_file_can_be_declared_restated(tmp_path, setting):
    assert_no_level_shows(bf.read_market(prices={"path": download(tmp_path, "plain"), setting: True}))


def test_so_can_fields_and_frames(yahoo, market, tmp_path):
    market.frame("return").fillna(0).to_csv(tmp_path / "returns.csv", index_label="date")
    assert_no_level_shows(bf.read_market(tmp_path, returns="returns.csv", fields=yahoo))
    long = pd.concat(pd.read_csv(f"{yahoo}/{name}.csv").assign(Ticker=name) for name in NAMES)
    assert_no_level_shows(bf.Market.from_prices(long))
    fields = {name.title(): market.frame(name) for name in ("open", "close", "volume")}
    declared = bf.Market.from_prices(
        market.frame("close"), fields=fields, restated=["open", "close", "volume"]
    )
    assert_no_level_shows(declared)
    np.testing.assert_array_equal(declared.bridged("Close"), declared.bridged("close"))
    with pytest.raises(bf.InputError, match="'volume' is restated for later splits and 'close' is not"):
        bf.Market.from_prices(market.frame("close"), fields=fields, restated=["volume"])
    with pytest.raises(bf.InputError, match="Give a list"):
        bf.Market.from_prices(market.frame("close"), restated=True)


class Cheap(bf.Strategy):
    def signals(self, history):
        return {"busy": history["volume"]}

    def forecast(self, view):
        return np.log(view.latest("busy")) - 9 * np.log(view.window("close", 5).mean(axis=0))


@pytest.mark.parametrize("strategy", [Cheap(), Formula(formula="-close"), Formula(formula="adv5")])
def test_a_run_is_the_same_whatever_splits_came_later(market, tmp_path, strategy):
    unsplit = bf.read_market(prices=download(tmp_path, splits=np.ones(6)))
    terms = {"fill": "open", "costs": {"impact": 1}, "limits": {"factors": {"close": 0.01}}}
    one, other = (run(strategy, each, **terms) for each in (market, unsplit))
    assert one.weights.abs().to_numpy().max() > 0.1
    np.testing.assert_allclose(one.returns, other.returns, atol=1e-9)
    assert any("later splits" in note for note in one.notes)


@pytest.mark.parametrize(
    "text",
    [
        "raw(close)",
        "where(close > 5, ret, nan)",
        "5 <= $low",
        "ts_mean(volume, 20) > 1e6",
        "adv20 > 1e6",
        "eps / delay(close, 1)",
        "close * eps",
        "close < 15 * eps",
    ],
)
def test_a_formula_that_needs_a_true_level_is_refused(market, text):
    with_earnings = market.replace(panels={**market.panels, "eps": np.ones(market.returns.shape)})
    with pytest.raises(bf.InputError, match=r"restated for later splits.*unadjusted_close"):
        bf.factor_table(text, with_earnings)


@pytest.mark.parametrize(
    "text",
    ["close / open > 1", "volume > 0", "close * volume > 1e6", "close > ts_mean(high, 5)", "volume * ret"],
)
def test_one_that_needs_none_is_as_on_quoted_prices(market, tmp_path, text):
    true = bf.read_market(prices={"path": download(tmp_path, splits=np.ones(6)), "restated": False})
    np.testing.assert_array_equal(*(np.sign(bf.factor_table(text, each)) for each in (market, true)))


def test_alpha158_is_whole_and_an_optional_level_is_left_out(market):
    class Reader(Cheap):
        def features(self):
            return [bf.Formulas("alpha158"), bf.Formulas({"price": "raw(close)", "r": "ret"}, optional=True)]

    left_out = [note.rpartition("has no ")[2] for note in run(Reader(), market).notes if "Left out" in note]
    assert left_out == ["vwap: VWAP0.", "unadjusted_close: price."]


@pytest.mark.parametrize("terms", [{"limits": {"lot_size": 100}}, {"costs": {"per_share": 0.01}}])
@pytest.mark.parametrize("fields", [None, []])
def test_shares_are_not_counted_at_restated_prices(yahoo, terms, fields):
    market = bf.read_market(prices={"path": yahoo, "fields": fields})
    with pytest.raises(bf.InputError, match="restated for later splits"):
        run(Formula(formula="ret"), market, **terms)


def test_orders_are_sized_at_the_latest_close_and_at_no_earlier_one(yahoo):
    market = bf.read_market(prices=yahoo, calendar="24/5")
    holdings = pd.DataFrame({"shares": [10.0]}, ["C"])
    terms = {"market": market, "cash": 1000, "rebalance": True}
    found = bf.orders(Formula(formula="ret"), holdings, date=DATES[-1], **terms)
    assert found.equity == pytest.approx(1000 + 10 * market.frame("close")["C"].iloc[-1])
    with pytest.raises(bf.InputError, match="restated for later splits"):
        bf.orders(Formula(formula="ret"), holdings, date=DATES[-30], **terms)


class Fitted(bf.Strategy):
    cached = True

    def fit(self, view):
        self.scores = view.latest("close").copy()

    def forecast(self, view):
        return self.scores


def test_a_fit_on_levels_is_not_reused_once_they_are_declared_restated(yahoo):
    def requested(restated, cache):
        market = bf.read_market(prices={"path": yahoo, "fields": ["close"], "restated": restated})
        return bf.backtest(Fitted(), market, start=DATES[70], jobs=1, cache=cache).requested

    assert not requested(False, cache=True).equals(requested(True, cache=False))
    assert requested(True, cache=True).equals(requested(True, cache=False))


def test_an_unadjusted_close_brings_the_levels_back(yahoo, tmp_path):
    as_quoted("close").to_csv(tmp_path / "quoted.csv")
    for market in (
        bf.read_market(prices=download(tmp_path / "sharadar", "sharadar")),
        bf.read_market(tmp_path, prices=yahoo, fields={"close": "quoted.csv"}),
        bf.read_market(tmp_path, prices=yahoo, fields={"unadjusted_close": "quoted.csv"}),
    ):
        for field in "close", "open", "volume":
            np.testing.assert_allclose(bf.factor_table(f"raw({field})", market), as_quoted(field), 1e-6)
        trades = run(Formula(formula="ret"), market, costs={"per_share": 0.01}).trades
        prices = as_quoted("close").stack()[list(zip(trades["date"], trades["asset"], strict=True))]
        np.testing.assert_allclose(trades["cost"], 0.01 * trades["amount"].abs() / prices.to_numpy())


def test_an_unadjusted_close_for_only_some_assets_is_not_enough(yahoo, tmp_path):
    as_quoted("close").drop(columns="C").to_csv(tmp_path / "quoted.csv")
    assert_no_level_shows(bf.read_market(tmp_path, prices=yahoo, fields={"unadjusted_close": "quoted.csv"}))
