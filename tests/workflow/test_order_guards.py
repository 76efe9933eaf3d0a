"""From a broker's file to a broker's file, and what stops a bad morning in between."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import yaml
from live_desk import DEPLOYED, Desk

import btfactor as bf
from btfactor.cli import main
from btfactor.workflow.orders.output import Orders

DATES = pd.bdate_range("2024-03-01", "2024-03-14", name="date")
PRICES = pd.DataFrame({"KK": 10.0, "LL": 25.0, "MM": 40.0}, DATES)
HALVES = {"KK": 0.5, "LL": 0.5}
LOTS = {"costs": {"trade_bps": 30}, "limits": {"lot_size": 100}}


class Fixed(bf.Strategy):
    def __init__(self, weights):
        self.weights = weights

    def decide(self, view):
        return self.weights


@pytest.fixture
def ask(tmp_path):
    def ask(weights, holdings, settings=(), data=(), date=DATES[-1], **options):
        if isinstance(holdings, str):
            (tmp_path / "held.csv").write_text(holdings)
            holdings = tmp_path / "held.csv"
        market = bf.Market.from_prices(PRICES, calendar="XNYS", **dict(data))
        terms = {"market": market, "settings": dict(settings), "date": date, "rebalance": True}
        return bf.orders(Fixed(weights), holdings, **terms, **options)

    return ask


def shares(found):
    return found.table.set_index("asset")["shares"].to_dict()


def cash_left(found, cash):
    return cash - found.table["amount"].sum() - found.table["estimated_cost"].sum()


def said(found, words):
    return any(words in note for note in found.notes)


@pytest.mark.parametrize("form", [str, lambda text: pd.read_csv(io.StringIO(text))])
def test_a_short_is_not_read_as_a_long(ask, form):
    found = ask({"KK": 0.1}, form("symbol,qty,side\nKK,100,long\nLL,40,short\n"), cash=10_000)
    assert (shares(found), found.equity) == ({"LL": 40}, 10_000)
    with pytest.raises(bf.InputError, match=r"LL has 40 shares, worth -1,000.00. If it is short"):
        ask({"KK": 0.1}, form("symbol,qty,value\nKK,100,1000\nLL,40,-1000\n"), cash=10_000)


@pytest.mark.parametrize(
    ("columns", "cells", "ratio"),
    [
        ("price", "{0}", 4 / 5),
        ("price", "{0}", 100),
        ("value", "{1}", 2 / 3),
        ("price,value", "{0},{1}", 1 / 2),
        ("price,value", "10,{1}", 10),
    ],
)
def test_a_price_or_value_that_is_a_split_away_is_refused(ask, columns, cells, ratio):
    with pytest.raises(bf.InputError, match=f"of KK is .*, which is {ratio:.3g} times the data's"):
        ask(HALVES, f"asset,shares,{columns}\nKK,200,{cells.format(10 * ratio, 2000 * ratio)}\n", cash=0)


@pytest.mark.parametrize(("price", "is_noted"), [(10.3, False), (9.5, False), (8.7, True), (11.5, True)])
def test_the_next_session_s_prices_pass(ask, price, is_noted):
    found = ask(HALVES, f"asset,shares,price,value\nKK,200,{price},{200 * price}\n", cash=0)
    assert shares(found) == {"KK": -100, "LL": 40}
    assert said(found, "The broker's prices differ") == is_noted


@pytest.mark.parametrize("options", [{}, {"equity": 6000}, {"cash": 5000}])
def test_cash_is_no_holding_whatever_it_is_called(ask, options):
    text = "Symbol,Quantity,Price,Value\n"
    text += "KK,100,10,1000\nCash & Sweep,--,--,3000\nVMZXX,2000,1,2000\nTotal,,,6000\n"
    found = ask(HALVES, text, **options)
    assert (shares(found), found.equity) == ({"KK": 200, "LL": 120}, 6000)
    assert said(
        found, "--cash takes the place" if "cash" in options else "5,000.00 in all: Cash & Sweep, VMZXX"
    )


def test_what_may_be_cash_is_asked_about(ask):
    text = "Symbol,Quantity,Value\nKK,100,1000\nGuthaben,,5000\n"
    with pytest.raises(bf.InputError, match="'Guthaben' is not in the data, and looks like cash"):
        ask(HALVES, text, equity=6000)
    assert ask(HALVES, text, symbols={"Guthaben": "cash"}).equity == 6000
    with pytest.raises(bf.InputError, match=r"comes to 6,000.00 .* --equity is 9,000.00"):
        ask(HALVES, text, symbols={"Guthaben": "cash"}, equity=9000)


def test_a_bill_with_no_symbol_is_set_aside_at_its_own_value(ask):
    text = "Investment Name,Symbol,Shares,Share Price,Total Value\n"
    text += "K BANK,KK,100,10,1000\nA BILL,,2000,99.1,1982\n"
    found = ask(HALVES, text, equity=3982)
    assert found.equity == 2000
    assert said(found, "nor counted in the equity: A BILL")


DEGIRO = """\
Product,Symbol/ISIN,Amount,Closing,Local value,,Value in EUR
CASH & CASH FUND & FTX CASH (EUR),,,,EUR,"800,00","800,00"
K BANK,ZZ0000000001,100,"10,00",USD,"1000,00","800,00"
"""


def test_euros_are_not_taken_for_dollars(ask):
    with pytest.raises(bf.InputError, match="by ISIN, such as ZZ0000000001"):
        ask(HALVES, DEGIRO)
    symbols = {"ZZ0000000001": "KK", "ZZ0000000002": "LL"}
    assert ask(HALVES, DEGIRO, symbols=symbols).equity == 2000
    with pytest.raises(bf.InputError, match=r"800.00 EUR, for which the data has no rate"):
        ask(HALVES, DEGIRO.rsplit("K BANK")[0])
    with pytest.raises(bf.InputError, match="prices in USD and GBP"):
        ask(HALVES, DEGIRO + 'L,ZZ0000000002,1,"2500,00",GBX,"2500,00","30,00"\n', symbols=symbols)


def test_an_account_in_several_currencies_is_valued_at_the_data_s_rates(ask):
    instruments = pd.DataFrame({"currency": {"KK": "USD", "LL": "GBX", "MM": "EUR"}})
    fx = pd.DataFrame({"EURUSD": 1.25, "GBPEUR": 1.2}, DATES)
    data = {"instruments": instruments, "currency": "EUR", "fx": fx}
    text = "asset,shares,price,value,currency\n"
    text += "KK,100,10,1000,USD\nLL,1000,25,25000,GBX\ncash,,,500,USD\ncash,,,100,EUR\n"
    assert ask({}, text, data=data).equity == pytest.approx(800 + 300 + 400 + 100)
    with pytest.raises(bf.InputError, match="price of LL is 25, which is 100 times"):
        ask({}, text.replace("GBX", "GBP"), data=data)


@pytest.mark.parametrize(
    ("held", "limits"), [(5.01234567, {}), (-5.01234567, {"lot_size": 1}), (0.0000123456, {}), (2 / 3, {})]
)
def test_a_closing_order_trades_exactly_what_is_held(ask, held, limits):
    found = ask({"KK": 0.5}, f"asset,shares\nLL,{held!r}\ncash,1000\n", {"limits": limits})
    written = {row["asset"]: row["shares"] for row in csv.DictReader(io.StringIO(found.to_csv()))}
    assert float(written["LL"]) == -held
    assert "e" not in written["LL"].lower()


def test_a_closing_order_counts_its_lots_from_the_shares_held(ask):
    ex_dividend = PRICES.copy()
    ex_dividend.loc[DATES[-2] :, "LL"] = 24.0
    found = ask({}, "asset,shares\nLL,200\ncash,0\n", LOTS, {"fields": {"close": ex_dividend}}, DATES[-3])
    assert found.table[["shares", "lots"]].values.tolist() == [[-200, -2]]


def test_lots_of_one_asset_are_not_oversold(ask):
    found = ask({}, "Account,Symbol,Quantity\n1,KK,0.1\n1,KK,0.2\n", cash=5)
    assert shares(found) == {"KK": -0.3}


def test_purchases_shrink_to_the_cash_after_costs(ask):
    found = ask({"KK": 1}, "asset,shares\ncash,10000\n", LOTS)
    assert found.table[["shares", "lots", "amount", "estimated_cost", "weight_after"]].iloc[0].tolist() == (
        pytest.approx([900, 9, 9000, 27, 0.9])
    )
    assert said(found, "shrank by 1,000.00 to fit the cash after costs, and leave 973.00: KK")
    assert shares(ask({"KK": 1}, "asset,shares\ncash,10030\n", LOTS)) == {"KK": 1000}
    # Only one of the three has to give up a lot.
    found = ask({"KK": 0.4, "LL": 0.2, "MM": 0.4}, "asset,shares\ncash,100000\n", LOTS)
    assert sum(found.table["shares"] != [4000, 800, 1000]) == 1


@pytest.mark.parametrize("lot", [None, 1, 100])
@pytest.mark.parametrize("costs", [{"trade_bps": 50}, {"minimum_commission": 40}])
def test_no_account_is_overdrawn_or_left_with_idle_cash(ask, lot, costs):
    random = np.random.default_rng(3)
    for _ in range(2):
        held = dict(zip(PRICES, random.integers(-300, 900, 3), strict=True)) | {"cash": 30_000}
        weights = dict(zip(PRICES, random.dirichlet([3, 3, 3]), strict=True))
        found = ask(
            weights, pd.Series(held).to_frame("shares"), {"costs": costs, "limits": {"lot_size": lot}}
        )
        assert 0 <= cash_left(found, 30_000) < 5 + (lot or 0) * PRICES.iloc[0].sum()
        assert lot is None or (found.table["shares"] % lot == 0).all()
        np.testing.assert_allclose(
            found.table["amount"], found.table["shares"] * found.table["price"], atol=1e-4
        )
        assert (found.table["estimated_cost"] >= costs.get("minimum_commission", 0)).all()


@pytest.mark.parametrize(
    ("weights", "limits", "bought"),
    [({"KK": 1.2}, {}, 1200), ({"KK": 1}, {"net": (1.2, 1.5)}, 1200), ({"KK": 1.2}, {"gross": 1}, 900)],
)
def test_borrowing_is_asked_for_by_targets_or_limits(ask, weights, limits, bought):
    found = ask(weights, "asset,shares\ncash,10000\n", LOTS | {"limits": LOTS["limits"] | limits})
    assert shares(found) == {"KK": bought}
    assert said(found, "leave cash at -2,036.00, since the targets or limits ask to borrow") == (
        bought > 1000
    )


def test_a_past_day_s_orders_are_the_backtest_s_and_say_what_they_owe(ask):
    found = ask({"KK": 1}, "asset,shares\ncash,10000\n", LOTS, date=DATES[-3])
    assert shares(found) == {"KK": 1000}
    assert said(found, "leave cash at -30.00")


def test_caps_stop_the_morning_and_name_the_order(ask):
    held = "asset,shares\nMM,250\ncash,0\n"
    assert len(ask(HALVES, held, max_order=10_000, max_turnover=2).table) == 3
    with pytest.raises(bf.InputError, match=r"to sell 250 MM for 10,000.00 is over --max-order"):
        ask(HALVES, held, max_order=9999)
    with pytest.raises(
        bf.InputError, match=r"trade 2 of the equity, and --max-turnover is 1.5.* sell 250 MM"
    ):
        ask(HALVES, held, max_turnover=1.5)
    with pytest.raises(bf.InputError, match="max_order is nan"):
        ask(HALVES, held, max_order=float("nan"))


HEADER = "Action,Quantity,Symbol,SecType,Exchange,Currency,TimeInForce,OrderType,BasketTag\n"


def test_a_basket_has_the_broker_s_symbols_and_whole_shares(ask):
    symbols = {"ZZ0000000001": "KK", "K K": "KK", "ZZ0000000003": "MM"}
    held = "asset,shares\nZZ0000000003,25.5\ncash,0\n"
    found = ask({"KK": 0.5}, held, {"limits": {"lot_size": 1}}, symbols=symbols)
    assert found.to_csv("ibkr") == (
        f"{HEADER}BUY,51,K K,STK,SMART,USD,DAY,MOC,bt20240315\nSELL,25,MM,STK,SMART,USD,DAY,MOC,bt20240315\n"
    )
    assert said(found, "leaves out the fraction of a share that closes MM")
    assert pd.read_csv(io.StringIO(found.to_csv()))["symbol"].tolist() == ["K K", "ZZ0000000003"]
    with pytest.raises(bf.InputError, match=r"whole shares, and the order of LL is for 20.4.*lot_size"):
        ask({"LL": 0.5}, held, symbols=symbols).to_csv("ibkr")


def test_a_basket_of_futures_and_foreign_stocks_at_the_open():
    table = pd.DataFrame(
        {
            "date": pd.Timestamp("2024-03-15"),
            "asset": ["SP", "VV"],
            "side": ["sell", "buy"],
            "shares": [-2.0, 300.0],
            "weight_after": 0.1,
            "contract": ["2024-06", None],
            "currency": ["USD", "GBX"],
        }
    )
    found = Orders(table, pd.DataFrame(), True, 1e6, [], "open", {"SP": "ES"})
    assert found.to_csv("ibkr").splitlines() == [
        HEADER.replace("SecType", "SecType,LastTradingDayOrContractMonth").strip(),
        "SELL,2,ES,FUT,202406,SMART,USD,DAY,MKT,bt20240315",
        "BUY,300,VV,STK,,SMART,GBP,OPG,MKT,bt20240315",
    ]
    for broken, message in (
        (table.drop(columns="currency"), "data.currency"),
        (table.assign(asset="A,B"), "A,B"),
    ):
        with pytest.raises(bf.InputError, match=message):
            Orders(broken, pd.DataFrame(), True, 1e6, []).to_csv("ibkr")


def test_the_command_takes_the_setting_that_its_error_names(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    PRICES.to_csv("prices.csv")
    run = {
        "data": {"prices": "prices.csv", "calendar": "XNYS"},
        "strategy": "equal_weight",
        "limits": {"lot_size": 1},
    }
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(run))
    (tmp_path / "held.csv").write_text("Account;Fonds;Stuks\n010;K.X;300\n8;K.X;7\n010;cash;0\n")
    (tmp_path / "symbols.csv").write_text("symbol,asset\nK.X,KK\n")

    def command(*options):
        usual = ["--holdings", "held.csv", "--symbols", "symbols.csv", "--date", "2024-03-14", "--rebalance"]
        with pytest.raises(SystemExit) as end:
            main(["orders", "run.yaml", *usual, "--format", "ibkr", "--out", "basket.csv", *options])
        return end.value.code and " ".join(capsys.readouterr().err.split())

    assert "`columns: {asset: ...}`. Put a setting in quotes after --file-setting" in command()
    named = ["--file-setting", "columns: {asset: Fonds}", "--file-setting", "columns: {shares: Stuks}"]
    assert "`where: {Account: '010'}`" in command(*named)
    named += [
        "--file-setting",
        "where: {Account: 010}",
        "--file-setting",
        "header: 1",
        "--file-setting",
        "table: 1",
    ]
    assert "sell 200 KK for 2,000.00 is over" in command(*named, "--max-order", "1500")
    assert "Write it as in" in command("--file-setting", "table=1")
    assert "Did you mean 'table'" in command("--file-setting", "tabel: 1")
    assert not (tmp_path / "basket.csv").exists()
    for _ in range(2):
        assert command(*named) == 0
    assert (tmp_path / "basket.csv").read_text().startswith(f"{HEADER}SELL,200,K.X,STK")


def test_a_live_account_records_no_morning_that_a_cap_stops(tmp_path):
    desk = Desk(tmp_path, "top k", 2)
    cash = pd.DataFrame({"shares": {"cash": 50_000.0}})
    symbols = {f"{name} X": name for name in desk.prices}
    with pytest.raises(bf.InputError, match="over --max-order"):
        desk.morning(DEPLOYED, cash, max_order=1000)
    assert desk.table("orders").empty
    basket = desk.morning(DEPLOYED, cash, symbols=symbols).to_csv("ibkr")
    assert basket.count(" X,STK,SMART,USD,DAY,MOC") == 4
    assert desk.morning(DEPLOYED, cash).to_csv("ibkr") == basket
    with pytest.raises(bf.InputError, match="over --max-order"):
        desk.morning(DEPLOYED, cash, max_order=1000)


def test_a_purchase_that_shrinks_below_its_minimum_is_dropped(ask):
    least = pd.DataFrame({"KK": 0.0, "LL": 4990.0, "MM": 0.0}, DATES)
    settings = {"costs": {"trade_bps": 30}, "limits": {"minimum_trade": "least"}}
    found = ask(HALVES, "asset,shares\ncash,10000\n", settings, {"fields": {"least": least}})
    assert shares(found) == pytest.approx({"KK": 498.5})
