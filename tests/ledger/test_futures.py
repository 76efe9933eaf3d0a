"""Futures in the ledger: against a plain ledger in contracts, and by worked examples."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from futures_markets import PlainLedger, draw_tables

import btfactor as bf
from btfactor.api.labels import forward_returns
from btfactor.api.settings import Settings
from btfactor.engine.account import open_ledger

OWN_COSTS = {"per_contract": "commission_per_contract", "half_spread_points": "half_spread_points"}
DATES = pd.bdate_range("2024-01-01", periods=6)


def random_targets(tables, seed, every=3):
    random = np.random.default_rng(seed)
    dates = tables.fx.index[:-1:every]
    names = tables.instruments.index
    weights = random.normal(0, 0.3, (len(dates), len(names)))
    return pd.DataFrame(np.where(random.random(weights.shape) < 0.15, 0.0, weights), dates, names)


@pytest.mark.parametrize(
    ("seed", "stocks", "whole", "every", "holidays"),
    [
        (0, 0, True, 1, 0.0),
        (1, 0, False, 3, 0.0),
        (2, 3, True, 2, 0.0),
        (3, 3, False, 7, 0.0),
        (4, 2, True, 500, 0.1),
    ],
)
def test_a_plain_ledger_in_contracts_and_currencies_agrees(seed, stocks, whole, every, holidays):
    tables = draw_tables(seed, stocks=stocks, holidays=holidays)
    market = tables.market()
    targets = random_targets(tables, seed, every)
    commission = {"per_share" if seed % 2 else "per_contract": "commission_per_contract"}
    costs = commission | {"half_spread_points": "half_spread_points", "trade_bps": 3}
    terms = {"costs": costs, "limits": {"whole_contracts": whole}, "capital": 1e6}
    result = bf.replay(targets, market, delay=1, **terms)

    plain = PlainLedger(tables, 1e6, stock_bps=3, future_bps=0 if stocks else 3, whole=whole)
    due = targets.set_axis(market.dates[market.dates.get_indexer(targets.index) + 1])
    np.testing.assert_allclose(result.equity, plain.run(due, result.equity.index), rtol=1e-10)
    theirs = pd.DataFrame(plain.trades, columns=["date", "asset", "contract", "shares", "amount", "cost"])
    theirs = theirs.sort_values(["date", "asset"], ignore_index=True)
    ours = result.trades
    assert ours["roll"].sum() > 20
    assert ours[["date", "asset", "contract"]].to_numpy().tolist() == theirs.iloc[:, :3].to_numpy().tolist()
    np.testing.assert_allclose(ours[["amount", "cost"]], theirs[["amount", "cost"]], rtol=1e-9)
    futures = ours["contract"] != ""
    np.testing.assert_allclose(ours["shares"][futures], theirs["shares"][futures], atol=1e-6)
    bars = result.tables["bars"]
    assert bars.filter(like="cost_").to_numpy().sum() == pytest.approx(theirs["cost"].sum(), rel=1e-10)
    assert bars["turnover"].sum() == pytest.approx(ours["weight"].abs().sum(), rel=1e-10)


def oil(beside_stock=False, margin=4000.0, **options):
    """March costs 100, 102, ... and June 10 more. June is held from the close of the third day."""
    march = 100.0 + 2 * np.arange(6)
    contracts = pd.concat(
        pd.DataFrame({"date": DATES, "asset": "CL", "contract": name, "close": prices})
        for name, prices in (("2024-03", march), ("2024-06", march + 10))
    )
    rolls = pd.DataFrame({"date": DATES[[0, 2]], "asset": "CL", "contract": ["2024-03", "2024-06"]})
    terms = {"multiplier": 1000.0, "fee": 2.0, "margin": margin}
    options = {"instruments": pd.DataFrame(terms, pd.Index(["CL"], name="asset"))} | options
    if not beside_stock:
        return bf.Market.from_futures(contracts, rolls, **options)
    prices = pd.DataFrame({"AAA": 50.0}, DATES)
    return bf.Market.from_prices(prices, futures={"contracts": contracts, "rolls": rolls}, **options)


def held(market, weights, later=None, **terms):
    targets = pd.DataFrame([weights, *([later] if later else [])], DATES[[0, 2][: 1 + bool(later)]])
    return bf.replay(targets, market, **{"delay": 0, "capital": 1e6} | terms)


def fills(result):
    return result.trades[["contract", "shares", "cost"]].round(6).to_numpy().tolist()


def test_a_roll_keeps_the_contracts_pays_for_both_and_earns_no_gap():
    result = held(oil(), {"CL": 0.5}, costs={"per_contract": 2, "half_spread_points": 0.01})
    assert fills(result) == [["2024-03", 5, 60], ["2024-03", -5, 60], ["2024-06", 5, 60]]
    assert result.equity.iloc[-1] == pytest.approx(1e6 + 5 * 10 * 1000 - 180)
    assert result.positions["CL"].iloc[-1] == pytest.approx(5 * 120 * 1000)
    np.testing.assert_allclose(result.tables["bars"]["cash"], result.equity)


def test_a_roll_nets_with_an_order_of_the_same_close():
    result = held(oil(), {"CL": 0.5}, {"CL": 0.22}, costs={"per_contract": 2})
    assert fills(result)[1:] == [["2024-03", -5, 10], ["2024-06", 2, 4]]
    closed = held(oil(), {"CL": 0.5}, {"CL": 0.0}, costs={"per_contract": 2})
    assert fills(closed)[1:] == [["2024-03", -5, 10]]


def test_no_turnover_limit_stops_a_roll():
    result = held(oil(), {"CL": 0.5}, limits={"turnover": 0.5})
    assert result.trades["shares"].tolist() == [5, -5, 5]
    assert "limit_breach" not in result.events["kind"].to_numpy()


@pytest.mark.parametrize(
    ("weight", "limits", "contracts"),
    [
        (0.26, {}, 3),
        (-0.26, {}, -3),
        (0.24, {}, 2),
        (0.26, {"whole_contracts": False}, 2.6),
        (0.26, {"lot_size": 2}, 2),
        (0.26, {"gross": 0.29}, 2),
        (0.26, {"position": 0.29}, 2),
        (0.26, {"margin": 0.011}, 2),
        (0.9, {"margin": 0.02}, 5),
    ],
)
def test_contracts_are_the_nearest_whole_number_that_the_limits_allow(weight, limits, contracts):
    assert held(oil(), {"CL": weight}, limits=limits).trades["shares"][0] == contracts


def test_without_a_multiplier_contracts_cannot_be_counted():
    market = oil(instruments=None)
    assert held(market, {"CL": 0.12345}, capital=1000).weights["CL"].iloc[0] == pytest.approx(0.12345)
    with pytest.raises(bf.InputError, match="whole_contracts needs the size of a contract, and CL has none"):
        held(market, {"CL": 0.1}, limits={"whole_contracts": True})


STOCK_TERMS = {
    "costs": {
        "trade_bps": 10,
        "per_share": 0.01,
        "minimum_commission": 50,
        "half_spread_bps": {"*": 5},
        "sales_tax_bps": {"2020-01-01": 10},
        "borrow_bps_per_year": 500,
    },
    "limits": {"lot_size": 100, "daily_move": 0.01, "minimum_trade": 5e5},
}


def test_beside_stocks_a_future_pays_none_of_their_costs_and_the_run_says_so():
    result = held(oil(beside_stock=True), {"AAA": 0.6, "CL": -0.3}, {"AAA": 0.6, "CL": -0.45}, **STOCK_TERMS)
    trades = result.trades.groupby("asset")
    assert trades["cost"].sum().to_dict() == {"AAA": pytest.approx(600 + 120 + 300), "CL": 0}
    assert trades.get_group("CL")["shares"].tolist() == [-3, 3, -4]
    assert not result.tables["bars"]["cost_borrow"].any()
    assert "CL" in next(each.text for each in result.cautions if each.title == "Traded free")


@pytest.mark.parametrize(
    "costs", [{"per_share": "fee"}, {"per_contract": 2}, {"per_contract": "fee"}, {"per_share": {"CL": 2}}]
)
def test_beside_stocks_a_future_pays_what_is_declared_for_it_and_they_do_not(costs):
    result = held(oil(beside_stock=True), {"AAA": 0.5, "CL": 0.3}, costs=costs)
    assert result.trades.groupby("asset")["cost"].sum().to_dict() == {"AAA": 0, "CL": pytest.approx(18)}
    assert result.about["traded_free"] == ["AAA"]


def test_margin_is_reported_and_its_limit_leaves_the_stocks_alone():
    result = held(oil(beside_stock=True), {"AAA": 1.0, "CL": -0.9}, limits={"margin": 0.02})
    assert result.weights.iloc[0].to_dict() == pytest.approx({"AAA": 1.0, "CL": -0.5})
    assert result.tables["margin"]["margin"].tolist() == pytest.approx([20_000] * 6)
    assert result.events["detail"].tolist() == ["margin"]
    assert result.tables["drift"]["limit"].tolist() == ["margin"]
    neutral = held(oil(beside_stock=True), {"AAA": 0.9, "CL": -0.9}, limits={"margin": 0.02, "net": 0})
    assert neutral.weights.iloc[0].to_dict() == pytest.approx({"AAA": 0.5, "CL": -0.5})
    full = held(oil(beside_stock=True), {"AAA": 0.1, "CL": 0.9}, limits={"margin": 0.008, "net": (1, 1)})
    assert full.weights.iloc[0].to_dict() == pytest.approx({"AAA": 0.8, "CL": 0.2})


@pytest.mark.parametrize("has_prices", [True, False])
def test_an_account_may_open_with_contracts(has_prices):
    market = oil(beside_stock=True)
    market = market if has_prices else market.replace(first_prices=None)
    initial = {"CL": {"shares": -3}, "cash": {"amount": 1e5}}
    result = held(market, {"AAA": 0.0}, initial=initial, delay=5, capital=1e5)
    assert result.equity.iloc[4] == pytest.approx(1e5 - 3 * 8 * 1000)


@pytest.mark.parametrize(
    ("market", "terms", "message"),
    [
        (lambda: oil(margin=np.nan), {"limits": {"margin": 0.2}}, "CL has none on 2024-01-01"),
        (
            lambda: bf.Market.from_prices(pd.DataFrame({"CL": 9.0}, DATES)),
            {"costs": {"per_contract": 1}},
            "has none",
        ),
        (oil, {"fill": "open", "delay": 1}, "futures are filled at their closes"),
    ],
)
def test_terms_that_futures_cannot_meet_are_refused(market, terms, message):
    with pytest.raises(bf.InputError, match=message):
        held(market(), {"CL": 0.5}, **terms)


def test_a_label_is_what_one_contract_earned_through_its_roll():
    earned, _ = forward_returns(oil(), np.array([0]), np.array([5]), 0)
    assert earned[0, 0] == pytest.approx(10 / 100)


def test_weekly_bars_earn_and_pay_what_daily_ones_do():
    tables = draw_tables(5, holidays=0.0)
    tables.interest *= 0
    daily = tables.market()
    daily = daily.replace(clock=replace(daily.clock, staggered=False))  # or each is sized on its own last bar
    weekly = daily.resample("weekly")
    targets = random_targets(tables, 5, every=1).reindex(weekly.dates[:-1])
    terms = {"costs": {"trade_bps": 4}, "delay": 1, "capital": 1e6}
    coarse = bf.replay(targets, weekly, **terms)
    fine = bf.replay(targets.set_axis(weekly.dates[1:] - pd.Timedelta(days=1)), daily, **terms)
    # A roll within a week is paid at its close, so the sizes of that close's orders may differ by its cost.
    np.testing.assert_allclose(coarse.equity[1:], fine.equity[coarse.equity.index[1:]], rtol=1e-10)
    assert coarse.trades["roll"].sum() == fine.trades["roll"].sum() > 20


@pytest.mark.parametrize(("frequency", "every"), [("daily", 1), ("daily", 4), ("weekly", 1)])
def test_the_gradient_follows_contracts_and_rolls(frequency, every):
    market = draw_tables(6, stocks=2, bars=70).market().resample(frequency)
    costs = OWN_COSTS | {"trade_bps": {"*": 10, "F*": 30}, "minimum_commission": {"F1": 400, "*": 0}}
    settings = Settings(costs=costs, limits={"whole_contracts": False}, delay=1, capital=1e6)
    ledger = open_ledger(market, settings.on(market.clock))
    random = np.random.default_rng(0)
    bars = np.arange(1, len(market.dates) - 1, every)
    targets = random.normal(0, 0.3, (len(bars), len(market.assets)))
    traced = ledger.traced(bars, targets)
    loss = random.normal(size=len(traced.equities))
    gradient = traced.gradient(loss)
    for _ in range(5):
        step = 1e-7 * random.normal(size=targets.shape)
        up, down = (ledger.traced(bars, targets + side * step).equities @ loss for side in (1, -1))
        assert (gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-5)


def test_a_quoted_spread_of_no_points_is_a_gap():
    tables = draw_tables(1, roots=1, holidays=0)
    dates = tables.fx.index
    market = tables.market(fields={"quoted": pd.DataFrame({"F0": [0.25] + [0.0] * (len(dates) - 1)}, dates)})
    targets = pd.DataFrame({"F0": 1.0}, dates[:1])
    fill = bf.replay(targets, market, costs={"half_spread_points": "quoted"}).trades.iloc[0]
    assert fill["cost"] == pytest.approx(fill["shares"] * 0.25 * tables.instruments.at["F0", "multiplier"])


def with_volumes(first_of_futures):
    tables = draw_tables(1, roots=1, stocks=1, holidays=0)
    volumes = pd.DataFrame(1e4, tables.fx.index, ["F0", "S0"])
    volumes.iloc[:first_of_futures, 0] = np.nan
    market = tables.market(fields={"volume": volumes})
    return pd.DataFrame(0.5, market.dates[[10]], ["F0", "S0"]), market


@pytest.mark.parametrize(
    "terms", [{"costs": {"impact": {"*": 1, "F0": 1}}}, {"limits": {"participation": 0.1}}]
)
def test_a_future_is_not_filled_before_its_kind_has_volumes(terms):
    with pytest.raises(bf.InputError, match="Set start to 2019-01-14"):
        bf.replay(*with_volumes(30), **terms)


@pytest.mark.parametrize(("first", "is_noted"), [(0, False), (999, True)])
def test_a_participation_cap_says_when_it_cannot_reach_the_futures(first, is_noted):
    notes = bf.replay(*with_volumes(first), limits={"participation": 0.1}).notes
    assert any("not applied to the futures" in note for note in notes) == is_noted
