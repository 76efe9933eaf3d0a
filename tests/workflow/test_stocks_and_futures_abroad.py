"""Foreign stocks beside a future in Tokyo, whose exchange is shut from 27 April to 6 May 2019."""

import numpy as np
import pandas as pd
import pytest
import yaml
from global_markets import world

import btfactor as bf
from btfactor.analysis.audit.markets import scrambled
from btfactor.data.health.findings import flaws
from btfactor.errors import InputError

PRICES = world(bars=50)
NIKKEI = pd.DataFrame({"currency": "JPY", "calendar": "XTKS", "multiplier": 100.0, "fee": 50.0}, ["NK"])
INSTRUMENTS = pd.concat([PRICES.instruments, NIKKEI]).rename_axis("asset")
POUNDS = PRICES.instruments.replace("GBp", "GBP").assign(multiplier=[1, 1, 1, 1, 0.01, 0.01])


def market(until=None, roll="2019-05-07", **inputs):
    prices = PRICES._replace(closes=PRICES.closes[:until], opens=PRICES.opens[:until])
    near = 30 * prices.closes["JP0"].dropna()
    curve = pd.DataFrame({"2019-06": near, "2019-09": near * 0.99}).rename_axis("date").reset_index()
    contracts = curve.melt("date", var_name="contract", value_name="close").assign(asset="NK", volume=1e4)
    rolls = pd.DataFrame({"date": ["2019-04-01", roll], "asset": "NK", "contract": ["2019-06", "2019-09"]})
    rolls.loc[2] = "2019-04-01", "nk", "2019-06"
    inputs = {"instruments": INSTRUMENTS, "futures": {"contracts": contracts, "rolls": rolls}} | inputs
    return prices.market(**inputs)


class Equal(bf.Strategy):
    def decide(self, view):
        return view.universe / view.universe.sum()


@pytest.mark.parametrize("roll", ["2019-05-01", "2019-05-07"])
def test_a_roll_is_ordered_for_its_exchanges_next_session_and_not_for_a_holiday(roll):
    holdings = pd.DataFrame({"contracts": [3.0], "contract": ["2019-06"]}, ["NK"])

    def rolled(date):
        found = bf.orders(Equal(), holdings, market=market(date, roll), date=date, cash=1e6)
        own = found.table[found.table["asset"] == "NK"]
        return own["contract"].tolist()

    assert rolled("2019-04-26") == rolled("2019-04-30") == []
    assert rolled("2019-05-06") == ["2019-06", "2019-09"]


@pytest.mark.parametrize(("shut", "kept"), [("NK", "US0"), ("JP0", "ES")])
def test_a_future_neither_takes_nor_gives_room_on_a_holiday(shut, kept):
    near = 30 * PRICES.closes[["JP0", "US0"]].set_axis(["NK", "ES"], axis=1).rename_axis("date")
    contracts = (
        near.reset_index().melt("date", var_name="asset", value_name="close").assign(contract="2019-09")
    )
    rows = INSTRUMENTS.loc[[*PRICES.closes, "JP0", "US0"]].set_axis([*PRICES.closes, "NK", "ES"])
    both = PRICES.market(instruments=rows, futures={"contracts": contracts})
    targets = pd.DataFrame({shut: [1.0, 0.0], kept: 1.0}, pd.to_datetime(["2019-04-10", "2019-04-30"]))
    assert bf.replay(targets, both).weights.at["2019-05-01", kept] == pytest.approx(1, abs=0.02)


def test_shares_held_over_a_holiday_open_the_account_at_that_days_rate():
    initial = pd.DataFrame({"shares": [1000.0, 0.0]}, pd.Index(["JP0", "cash"], name="asset"))
    result = bf.backtest(Equal(), market(), start="2019-05-06", initial=initial)
    dollars = PRICES.closes.at["2019-04-26", "JP0"] * PRICES.dollars().at["2019-05-06", "JP0"]
    assert result.equity.iloc[0] == pytest.approx(1000 * dollars, rel=1e-12)


@pytest.mark.parametrize("terms", [{"costs": {"impact": 1}}, {"limits": {"participation": 0.1}}])
def test_a_futures_volume_does_not_pass_for_that_of_the_stocks(terms):
    with pytest.raises(InputError, match="needs the volume of JP0"):
        bf.backtest(Equal(), market(), **terms)
    bf.backtest(Equal(), market(fields={"volume": PRICES.closes * 0 + 1e6}), **terms)


def test_an_account_opens_with_whole_contracts():
    initial = pd.DataFrame({"weight": [0.2]}, pd.Index(["NK"], name="asset"))
    trades = bf.backtest(Equal(), market(), initial=initial).trades
    contracts = trades["shares"][trades["asset"] == "NK"]
    assert contracts.tolist() == contracts.round().tolist()


def test_fees_that_would_be_in_the_wrong_unit_are_refused():
    with pytest.raises(InputError, match="gives 5 to assets in GBX and in USD"):
        bf.backtest(Equal(), market(), costs={"minimum_commission": {"*": 5, "JP*": 500}})
    bf.backtest(Equal(), market(), costs={"minimum_commission": {"*": 5, "JP*": 500, "UK*": 400}})
    sizeless = market()
    sizeless = sizeless.replace(instruments=sizeless.instruments.assign(has_multiplier=False))
    with pytest.raises(InputError, match="per_contract needs the size of a contract, and NK has none"):
        bf.backtest(Equal(), sizeless, costs={"per_contract": 2})


def test_a_future_that_ends_takes_no_assumed_loss_and_monthly_stocks_are_refused_beside_it():
    dates = pd.bdate_range("2019-01-01", periods=130)
    stocks = pd.DataFrame({"A": 10.0}, dates)
    futures = {
        "contracts": pd.DataFrame({"date": dates[:20], "asset": "F", "contract": 201912, "close": 5.0})
    }
    short = pd.DataFrame({"F": [-1.0]}, dates[:1])
    result = bf.replay(short, bf.Market.from_prices(stocks, futures=futures), stale_exit_return=-0.3)
    assert "stale_exit" in result.events["kind"].tolist()
    assert result.equity.iloc[-1] == result.equity.iloc[0]
    with pytest.raises(InputError, match="weekly or monthly, and the futures are daily"):
        bf.Market.from_prices(stocks.resample("BME").last(), futures=futures)


def test_a_misprinted_rate_is_found():
    fx = PRICES.fx.copy()
    fx.loc["2019-05-15", "EURJPY"] /= 100
    assert any("JPY on 2019-05-15" in flaw for flaw in flaws(PRICES.market(fx=fx)))
    assert not any("exchange rate" in flaw for flaw in flaws(PRICES.market()))


@pytest.mark.parametrize(("column", "named"), [("FEE", "fee"), ("Fee a share", "Fee a share")])
def test_a_fee_is_in_its_assets_currency_however_its_column_is_spelt(column, named):
    table = INSTRUMENTS.drop(columns="fee").assign(**{column: 2.0, "Margin": 1e5})
    result = bf.backtest(Equal(), market(instruments=table), costs={"per_share": named})
    fills = result.trades.drop_duplicates("asset").set_index("asset").loc[["JP0", "NK"]]
    yen = PRICES.dollars().at[fills["date"].iloc[0], "JP0"]
    np.testing.assert_allclose(fills["cost"], 2 * yen * fills["shares"])
    assert "margin" in result.tables


def test_notes_name_a_misspelt_roll_and_do_not_miss_the_futures_among_the_stocks():
    notes = " ".join(market().notes)
    assert "the rolls of nk play no part" in notes
    assert "get nothing" not in notes


def test_the_audit_scrambles_no_price_into_another_currency_or_contract():
    real = market()
    mixed = scrambled(real, 10)
    assert not np.array_equal(mixed.returns[11:], real.returns[11:], equal_nan=True)
    for name in "fx", "contract_price", "fee":
        np.testing.assert_allclose(mixed.frame(name).mean(), real.frame(name).mean(), rtol=0.1)


def test_prices_in_pence_under_a_multiplier_meet_a_brokers_pounds(tmp_path):
    PRICES.fx.to_csv(tmp_path / "fx.csv", index_label="date")
    POUNDS.to_csv(tmp_path / "instruments.csv")
    data = {"prices": "prices.csv", "instruments": "instruments.csv", "currency": "USD", "fx": "fx.csv"}
    values = {"data": data, "strategy": "equal_weight", "rebalance": ["2019-05-14"]}
    (tmp_path / "fund.yaml").write_text(yaml.safe_dump(values))
    PRICES.closes[:"2019-05-14"].to_csv(tmp_path / "prices.csv", index_label="date")
    account = bf.deploy(bf.run(tmp_path / "fund.yaml"), tmp_path / "live")
    pence = PRICES.closes["UK0"]
    holdings = pd.DataFrame({"shares": 10.0, "price": pence["2019-05-14"] / 100, "currency": "GBP"}, ["UK0"])
    orders = bf.orders(account, holdings, cash=1e6, date="2019-05-14").table.set_index("asset")
    assert orders.loc["UK0", ["price", "currency"]].tolist() == [pytest.approx(pence["2019-05-14"]), "GBX"]

    PRICES.closes[:"2019-05-15"].to_csv(tmp_path / "prices.csv", index_label="date")
    assert "currency" in bf.orders(account, date="2019-05-15").table
    fill = {"date": "2019-05-15", "asset": "UK0", "shares": orders.at["UK0", "shares"], "currency": "GBX"}
    found = bf.reconcile(account, pd.DataFrame([fill | {"price": pence["2019-05-15"]}]))
    assert found.trades["slippage"].abs().max() < 1e-6
