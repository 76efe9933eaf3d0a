"""Deploy, a few weeks of orders through a simulated broker, and reconcile."""

import shutil
from types import SimpleNamespace

import exchange_calendars
import numpy as np
import pandas as pd
import pytest
import yaml
from browser import opened
from simulated_broker import Broker

import btfactor as bf
from btfactor.cli import main
from btfactor.workflow.live.fills import new_fills, without_renamed, without_reversed
from btfactor.workflow.live.journal import open_journal

DEPLOYED = 330
DAYS = 12
STRATEGY = """
import numpy as np

import btfactor as bf


class Trend(bf.Strategy):
    def forecast(self, view):
        return np.nansum(view.window("return", 2), axis=0)
"""


def trade_for(folder, days=DAYS, **settings):
    """The broker is dearer than the backtest, and the third to the sixth day each have an accident."""
    random = np.random.default_rng(1)
    dates = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2024-12-31").sessions
    dates = dates[: DEPLOYED + days + 1].rename("date")
    names = pd.Index(list("ABCDEFGHIJKL"), name="asset")
    returns = pd.DataFrame(random.normal(0.0003, 0.015, (len(dates), 12)), dates, names)
    traded = returns * 0 + random.lognormal(16.5, 1, 12)
    closes = 50 * (1 + returns).cumprod()
    live = dates[DEPLOYED:]
    splitting = returns.loc[live[1] : live[2]].sum().idxmax()
    closes.loc[live[4] :, splitting] /= 2
    rows = pd.concat(
        {"return": returns.stack(), "close": closes.stack(), "traded_value": traded.stack()}, axis=1
    )

    def publish(date):
        rows.loc[:date].reset_index().to_parquet(folder / "daily.parquet")

    (folder / "trend.py").write_text(STRATEGY)
    config = {
        "data": {"returns": "daily.parquet", "calendar": "XNYS", "benchmark": "equal_weight"},
        "strategy": {"class": "./trend.py", "portfolio": {"rule": "quantiles", "fraction": 0.25}},
        "rebalance": "daily",
        "start": "2021-01-15",
        "costs": {"trade_bps": 1, "borrow_bps_per_year": 25},
    }
    (folder / "trend.yaml").write_text(yaml.safe_dump(config | settings))
    publish(live[0])
    bf.run(folder / "trend.yaml", folder / "run", report=False)
    account = bf.deploy(folder / "run", folder / "live")
    costs = {"commission_bps": 2, "half_spread_bps": 12, "impact": 0.8, "noise_bps": 3}
    broker = Broker(closes, 1e6, returns=returns, traded_value=traded, **costs)
    for day, date in enumerate(live):
        publish(date)
        orders = bf.orders(account, broker.write_holdings(folder / "holdings.csv"), date=date).table
        if day == days:
            break
        parts = {}
        if day == 2:
            halved = orders["asset"][orders["amount"].abs().idxmax()]
            parts = {halved: 0.5}
        if day == 3:
            orders = orders.assign(
                shares=orders["shares"].mask(orders["asset"] == splitting, 2 * orders["shares"])
            )
        if day == 4:
            broker.deposit(live[5], 250_000)
        if day == 5:
            stray = names.difference(orders["asset"])[-1]
            broker.trade(live[6], stray, 300)
        if day == 3:
            assert broker.shares[splitting] != 0
            broker.split(live[4], splitting, 2)
        broker.fill(orders, parts)
    planted = [
        ("partial_fill", halved, live[3]),
        ("split", splitting, live[4]),
        ("deposit", "", live[5]),
        ("unordered_trade", stray, live[6]),
    ]
    return SimpleNamespace(folder=folder, account=account, broker=broker, live=live, planted=planted)


@pytest.fixture(scope="module")
def traded(tmp_path_factory):
    return trade_for(tmp_path_factory.mktemp("desk"))


@pytest.fixture
def account(traded, tmp_path):
    return shutil.copytree(traded.account, tmp_path / "live")


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def test_the_page_finds_what_was_planted_and_the_costs(traded, account, tmp_path):
    broker = traded.broker
    found = bf.reconcile(account, broker.write_fills(tmp_path / "fills.csv"))
    assert list(found.events[["kind", "asset", "date"]].itertuples(index=False)) == traded.planted
    assert found.breaks.empty
    assert not found.alarm
    assert found.checks["level"].notna().all()
    assert found.ranges["periods"]["ic"] == DAYS - 1

    total = found.shortfall
    assert total["amount"]["real"] == pytest.approx(broker.equity(traded.live[-1]) - 1.25e6)
    np.testing.assert_allclose(total.iloc[:-1].sum(), total.iloc[-1])
    assert (total != 0).all(axis=None)
    for name, truth in {"half_spread_bps": 12, "impact": 0.8}.items():
        assert 0.5 * truth < found.costs["low"][name] < truth < found.costs["high"][name] < 1.5 * truth
    costs = bf.Costs(**yaml.safe_load(found.costs_yaml)["costs"])
    assert (costs.trade_bps, costs.borrow_bps_per_year) == (2, 25)

    with opened(account / "reconciliation.html") as page:
        notices = " ".join(page.locator(".notice").all_inner_texts())
        assert page.locator("pre").inner_text() == found.costs_yaml
    worst = found.trades.loc[found.trades["slippage"].idxmax()]
    for _, asset, date in [*traded.planted, ("slippage", worst["asset"], worst["date"])]:
        assert f"{asset or '250,000'} on {date:%Y-%m-%d}" in notices


def test_a_break_has_its_exit_code_and_overlapping_exports_mend_it(traded, account, tmp_path, capsys):
    recent = traded.broker.write_fills(tmp_path / "recent.csv", since=traded.live[3])
    assert exit_code("reconcile", account, "--fills", recent) == 4
    assert f"on {traded.live[2]:%Y-%m-%d}" in capsys.readouterr().out
    whole = traded.broker.write_fills(tmp_path / "whole.csv")
    holdings = traded.folder / "holdings.csv"
    assert exit_code("reconcile", account, "--fills", whole, "--fills", recent, "--holdings", holdings) == 0
    assert "of which 0 new" in capsys.readouterr().out


def test_without_fills_the_file_settings_are_for_the_holdings(traded, account):
    fills = traded.broker.fills()
    own = traded.broker.holdings().reset_index()
    holdings = pd.concat([own.assign(account="x"), own.assign(account="y")], ignore_index=True)
    with pytest.raises(bf.InputError, match=r"several accounts.*give --holdings alone"):
        bf.reconcile(account, fills, holdings=holdings)
    bf.reconcile(account, fills)
    assert not bf.reconcile(account, holdings=holdings, file_settings={"where": {"account": "x"}}).broken


def test_an_alarm_has_its_exit_code(traded, account, tmp_path, capsys):
    fills = traded.broker.fills()
    fills["price"] *= 1 + 0.03 * np.sign(fills["shares"])
    fills.to_csv(tmp_path / "fills.csv", index=False)
    assert exit_code("reconcile", account, "--fills", tmp_path / "fills.csv") == 3
    assert "'Heavy losses' first rang on" in capsys.readouterr().out


def test_a_price_in_the_wrong_unit_is_refused_and_nothing_is_kept(traded, account):
    fills = traded.broker.fills()
    with pytest.raises(bf.InputError, match=r"The fill of . on .* no split explains that. No fill was kept"):
        bf.reconcile(account, fills.assign(price=100 * fills["price"]))
    with open_journal(account) as journal:
        assert journal.read("fills").empty


def test_a_fill_that_is_reversed_later_leaves_no_trace(traded, account, tmp_path):
    fills = traded.broker.fills().dropna(subset="price").drop(columns="action")
    truth = bf.reconcile(shutil.copytree(account, tmp_path / "truth"), fills)
    wrong = fills.head(1).assign(price=0.98 * fills["price"])
    bf.reconcile(account, pd.concat([wrong, fills.iloc[1:]]))
    found = bf.reconcile(account, pd.concat([wrong.assign(shares=-wrong["shares"]), fills.head(1)]))
    pd.testing.assert_frame_equal(found.days, truth.days)
    pd.testing.assert_frame_equal(found.events, truth.events)


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_commission_that_comes_in_a_later_export_counts_once(traded, account, has_ids):
    fills = traded.broker.fills().dropna(subset="price").drop(columns="action")
    fills = fills.assign(id=[f"n{row}" for row in range(len(fills))]) if has_ids else fills
    early = fills.drop(columns="commission")
    bf.reconcile(account, early)
    for given, times in (fills, 1), (fills, 1), (early, 1), (fills.eval("commission = 2 * commission"), 2):
        found = bf.reconcile(account, given)
        assert found.trades["commission"].sum() == pytest.approx(times * fills["commission"].sum())
        assert found.breaks.empty


def test_like_fills_keep_their_own_commissions_in_any_order():
    kept = rows(("A", 5, None), ("A", 5, None)).assign(commission=[1.0, 0.0])
    assert new_fills(kept[::-1], kept, pd.Index(["A"]))[0].empty


def test_fills_under_the_brokers_symbols_can_be_given_again_under_ours(traded, account):
    fills = traded.broker.fills().replace({"asset": {"A": "A.US"}})
    first = bf.reconcile(account, fills)
    assert set(first.breaks["asset"]) == {"A"}
    assert "A.US" in " ".join(first.notes)
    again = bf.reconcile(account, fills, symbols={"A.US": "A"})
    assert again.breaks.empty
    assert len(again.events) == len(traded.planted)


def rows(*fills):
    table = pd.DataFrame(fills, columns=["asset", "shares", "id"])
    return table.assign(
        date=pd.Timestamp("2024-01-02"), kind="trade", price=10.0, amount=np.nan, commission=0
    )


@pytest.mark.parametrize(
    "kept, given, new, changed",
    [
        ([], [("A", 5, None)] * 2, 2, 0),
        ([("A", 5, None)] * 2, [("A", 5, None)] * 2, 0, 0),
        ([("A", 5, None)], [("A", 5, None)] * 3, 2, 0),
        ([("A", 5, "x")], [("A", 5, "x"), ("A", 5, "y"), ("A", 5, "y")], 1, 0),
        ([("A", 5, "x")], [("A", 5, "y")], 1, 0),
        ([("A", 5, "x")], [("A", 5, None)], 0, 0),
        ([("A", 5, None)], [("A", 5, "x"), ("A", 5, "y")], 1, 0),
        ([("A", 5, "x")], [("A", 7, "x"), ("A", 5, "x")], 1, 0),
        ([("A", 5, "x")], [("A", 6, "x")], 0, 1),
        ([("A.US", 5, "x")], [("A", 5, "x")], 1, 0),
    ],
)
def test_a_fill_that_is_given_twice_counts_once(kept, given, new, changed):
    assert [*map(len, new_fills(rows(*given), rows(*kept), pd.Index(["A"])))] == [new, changed]


def test_like_fills_in_two_assets_are_two():
    assert len(without_renamed(rows(("A", 5, None), ("B", 5, None)), pd.Index(["A", "B"]))) == 2


@pytest.mark.parametrize(
    "times, second_id, left", [("abb", None, [2]), ("aab", None, [0, 1, 2]), ("abb", "y", [0, 1, 2])]
)
def test_a_real_round_trip_at_one_price_is_no_correction(times, second_id, left):
    kept = rows(("A", 5, "x"), ("A", -5, second_id), ("A", 5, "z")).assign(time=list(times))
    assert without_reversed(kept).index.tolist() == left
