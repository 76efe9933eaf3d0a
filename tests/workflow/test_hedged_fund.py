"""A hedged fund, from its files to its page, its audit, its orders and its live account."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from futures_markets import draw_tables

import btfactor as bf
from btfactor.errors import InputError
from btfactor.workflow.config.load import load_config
from btfactor.workflow.live.journal import open_journal

TABLES = draw_tables(5, roots=1, stocks=6, bars=110, holidays=0.0)
DATES = TABLES.stocks.index
FORWARDS = ["EUR forward", "JPY forward"]


@pytest.fixture(scope="module")
def fund(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hedged")
    moves = TABLES.market(calendar="24/5").frame("return")["F0"].fillna(0.0)
    TABLES.stocks.mul((1 + moves).cumprod(), axis=0).to_csv(folder / "prices.csv", index_label="date")
    TABLES.fx.to_csv(folder / "fx.csv", index_label="date")
    TABLES.instruments.to_csv(folder / "instruments.csv")
    TABLES.contracts.to_csv(folder / "contracts.csv", index=False)
    TABLES.rolls.to_csv(folder / "rolls.csv", index=False)
    months = pd.date_range("2018-10-31", periods=9, freq="ME")
    pd.DataFrame({"USD": 2.5, "EUR": -0.4}, months).to_csv(folder / "rates.csv", index_label="date")
    data = {
        "prices": "prices.csv",
        "futures": {"contracts": "contracts.csv", "rolls": "rolls.csv"},
        "instruments": "instruments.csv",
        "currency": "USD",
        "calendar": "24/5",
        "fx": "fx.csv",
        "series": {"path": "rates.csv", "unit": "percent"},
        "benchmark": "equal_weight",
    }
    values = {
        "data": data,
        "strategy": {"class": "momentum", "lookback": 20, "skip": 0},
        "start": f"{DATES[70]:%Y-%m-%d}",
        "rebalance": "weekly",
        "hedge": {"beta": "F0", "currencies": 1, "rates": {"JPY": 0.0}},
        "costs": {"trade_bps": 5, "per_contract": "commission_per_contract", "forward_bps": 1},
    }
    values["strategy"]["portfolio"] = {"long_only": True, "fraction": 0.7}
    (folder / "fund.yaml").write_text(yaml.safe_dump(values))
    return folder, bf.run(folder / "fund.yaml", out=folder / "run")


def holdings_of(result, date, forwards=False):
    """As the broker would list the backtest's account."""
    amounts = result.positions.loc[date]
    table = amounts[amounts != 0].drop(FORWARDS, errors="ignore").to_frame("amount")
    table.loc["cash"] = result.tables["bars"].at[date, "cash"]
    for name in FORWARDS if forwards else ():
        table.loc[name, "shares"] = amounts[name] / TABLES.fx.at[date, name[:3] + "USD"]
    return table


def test_a_saved_run_has_its_hedges_and_is_explained(fund):
    folder, result = fund
    loaded = bf.load(folder / "run")
    assert list(loaded.tables["hedge_returns"]) == ["F0", *FORWARDS]
    assert "What the hedges earned" in (folder / "run" / "report.html").read_text()
    assert load_config(folder / "run").backtest().metrics == result.metrics
    # The rates were in percent: over a weekend, a sold euro earns 2.9% a year, less its rise.
    friday, monday = DATES[[79, 80]]
    earned = result.tables["profit"].at[monday, "EUR forward"] / -result.positions.at[friday, "EUR forward"]
    assert earned == pytest.approx(0.029 * 3 / 365.25 - TABLES.fx["EURUSD"].pct_change()[monday])
    explained = bf.explain(folder / "run", friday)
    assert not explained.notes
    assert {"F0", *FORWARDS} <= set(explained.fills["asset"])
    assert explained.assets.at["F0", "held"] == pytest.approx(result.weights.at[friday, "F0"])
    hedges = explained.assets.loc[["F0", *FORWARDS]]
    assert hedges["requested"].isna().all()
    assert (hedges["achieved"] < 0).all()
    assert hedges["achieved"].equals(result.weights.loc[explained.filled, hedges.index])


def test_the_audit_finds_no_leak(fund):
    found = bf.audit(fund[0] / "fund.yaml", jobs=1, cuts=2)
    assert {name for name, each in found.findings.items() if each.verdict != "pass"} <= {"survivors"}


@pytest.mark.parametrize("forwards", [False, True])
def test_orders_are_the_backtests_next_fills(fund, forwards):
    folder, result = fund
    rolled = result.trades.query("roll")["date"].iloc[-1]
    for bar in 79, DATES.get_loc(rolled) - 1:
        orders = bf.orders(folder / "fund.yaml", holdings_of(result, DATES[bar], forwards), date=DATES[bar])
        hedges = orders.table[~orders.table["asset"].str.startswith("S")]
        fills = result.trades[(result.trades["date"] == DATES[bar + 1]) & (result.trades["amount"] != 0)]
        fills = fills[~fills["asset"].str.startswith("S")]
        assert hedges["asset"].tolist() == fills["asset"].tolist() != []
        np.testing.assert_allclose(hedges["amount"], fills["amount"], rtol=1e-6)
        basket = replace(orders, table=hedges).to_csv("ibkr")
        assert "F0,FUT" in basket
        assert "forward" not in basket


def test_an_account_without_its_hedges_is_given_them_whole(fund):
    folder, result = fund
    holdings = holdings_of(result, DATES[79], forwards=True).drop("F0")
    holdings.loc[FORWARDS, "shares"] = 0.0
    orders = bf.orders(folder / "fund.yaml", holdings, date=DATES[79]).table.set_index("asset")
    names = ["F0", *FORWARDS]
    np.testing.assert_allclose(orders["amount"][names], result.positions.loc[DATES[80], names], rtol=0.03)
    euros = orders.loc["EUR forward"]
    assert euros["shares"] * TABLES.fx.at[DATES[80], "EURUSD"] == pytest.approx(euros["amount"], rel=1e-6)
    from_cash = bf.orders(folder / "fund.yaml", pd.DataFrame(), cash=1e6, date=DATES[79]).table
    np.testing.assert_allclose(from_cash["amount"] / 1e6, from_cash["weight_after"], rtol=1e-6)


def test_a_live_account_goes_on_with_its_hedges(fund):
    folder, result = fund
    bf.run(
        folder / "fund.yaml", out=folder / "short", report=False, overrides={"end": f"{DATES[85]:%Y-%m-%d}"}
    )
    bf.deploy(folder / "short", folder / "live")
    for bar, is_real in (89, False), (94, True):
        holdings = holdings_of(result, DATES[bar]) if is_real else None
        orders = bf.orders(folder / "live", holdings, date=DATES[bar]).table.groupby("asset")["amount"].sum()
        fills = result.trades[result.trades["date"] == DATES[bar + 1]].groupby("asset")["amount"].sum()
        np.testing.assert_allclose(orders[["F0", *FORWARDS]], fills[["F0", *FORWARDS]], rtol=1e-6)
    with open_journal(folder / "live") as journal:
        recorded = journal.read("orders")
    assert recorded["decision_price"].isna().equals(recorded["asset"].isin(FORWARDS))
    with pytest.raises(InputError, match="cannot value forwards"):
        bf.reconcile(folder / "live")


@pytest.mark.parametrize("delay", [0, 2])
def test_orders_have_the_hedges_under_any_delay(fund, delay):
    path = fund[0] / "fund.yaml"
    overrides = {"delay": delay}
    result = load_config(path, overrides=overrides).backtest()
    date = DATES[79 + max(delay - 1, 0)]
    fills = result.trades[result.trades["date"] == DATES[79 + delay]].set_index("asset")
    holdings = holdings_of(result, date)
    if not delay:
        before = holdings["amount"].sub(fills["amount"].drop(FORWARDS), fill_value=0.0)
        before["cash"] += fills["amount"].filter(like="S").sum() + fills["cost"].sum()
        holdings = before.round(6).to_frame("amount")
    # An account of twice the size takes the place of the backtest's.
    orders = bf.orders(path, 2 * holdings, date=date, overrides=overrides).table.set_index("asset")
    np.testing.assert_allclose(orders["amount"][FORWARDS], 2 * fills["amount"][FORWARDS], rtol=1e-6)
    after = 2 * holdings.at["F0", "amount"] + orders["amount"].get("F0", 0.0)
    assert after == pytest.approx(2 * result.positions.at[DATES[79 + delay], "F0"], rel=0.03)
