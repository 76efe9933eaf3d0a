"""An account that opens with holdings, and money that is paid in and out."""

import numpy as np
import pandas as pd
import pytest
from planted_signal import planted_market
from scipy.optimize import brentq

import btfactor as bf
from btfactor.analysis import performance
from btfactor.report.tearsheet.record import assumptions_section
from small_markets import Trend, random_prices, table, watch

FLAT = table(A=[50] * 12, B=[20] * 12)
DAYS = FLAT.index
HELD = {"A": {"weight": 0.6}, "B": {"weight": 0.4}}


class Keep(bf.Strategy):
    def decide(self, view):
        return view.weights


class Stopped(Trend):
    """It sells its largest holding while the account is over 1% down from its peak."""

    def watch(self, view):
        wealth = np.cumprod([1, *(1 + view.performance["return"])])
        if wealth[-1] < 0.99 * wealth.max() and view.weights.max() > 0:
            return bf.adjust({view.assets[view.weights.argmax()]: 0.0})


class Scored(bf.Strategy):
    def forecast(self, view):
        return view.latest("signal")


def kept(prices=FLAT, market=None, **terms):
    market = bf.Market.from_prices(prices, **market or {})
    return bf.backtest(Keep(), market, **{"capital": 10_000, "initial": HELD, "rebalance": "daily", **terms})


def plain_account(prices, shares, cash, targets, flows, delay, rate):
    """Equity at each close, and the value of a unit. `targets` and `flows` are by row."""
    shares = dict(shares)
    units = 1.0
    waiting = owed = 0.0
    equities, unit_values = [], []
    for row, (_, price) in enumerate(prices.iterrows()):
        equity = cash + sum(shares[name] * price[name] for name in shares)
        flow = flows.get(row, 0.0)
        units += flow / (equity / units)
        cash += flow
        equity += flow
        waiting += flow
        wanted = None
        if row - delay in targets:
            wanted = {name: weight * equity / price[name] for name, weight in targets[row - delay].items()}
        elif waiting and row - delay in flows:
            wanted = {name: count * equity / (equity - waiting + owed) for name, count in shares.items()}
        if wanted:
            amounts = [(wanted[name] - shares[name]) * price[name] for name in shares]
            cost = rate * sum(map(abs, amounts))
            cash -= sum(amounts) + cost
            equity -= cost
            shares, waiting = wanted, 0.0
            owed = min(cost, max(-cash, 0)) if row - delay in targets else cost
        equities.append(equity)
        unit_values.append(equity / units)
    return np.array(equities), np.array(unit_values)


@pytest.mark.parametrize("delay", [0, 1, 2])
@pytest.mark.parametrize("weights", [(0.5, 0.3, 0.2), (0.4, 0.1, 0.2), (1.1, 0.8, -0.4)])
def test_it_agrees_with_a_plain_account_and_an_independent_rate_of_return(delay, weights):
    prices = random_prices(delay, bars=90, assets=3)
    dates = prices.index
    shares = {"A0": 100, "A1": 50, "A2": 20}
    targets = {row: dict(zip(prices, weights, strict=True)) for row in (20, 50)}
    flows = {5: 3000, 12: -2000, 20: 9000, 30: 1000, 40: -6000, 51: 4000, 70: 2500, 89: -500}
    result = bf.replay(
        pd.DataFrame(targets).T.set_axis(dates[list(targets)]),
        bf.Market.from_prices(prices),
        initial=pd.DataFrame({"shares": shares | {"cash": 700}}),
        flows={dates[row]: amount for row, amount in flows.items()},
        delay=delay,
        costs={"trade_bps": 30},
    )
    equities, unit_values = plain_account(prices, shares, 700, targets, flows, delay, 0.003)
    np.testing.assert_allclose(result.equity, equities, rtol=1e-11)
    np.testing.assert_allclose(result.measured["return"], unit_values[1:] / unit_values[:-1] - 1, atol=1e-12)
    payments = {0: equities[0], **flows}
    payments[89] -= equities[-1]

    def present_value(rate):
        return sum(
            paid / (1 + rate) ** ((dates[row] - dates[0]).days / 365.25) for row, paid in payments.items()
        )

    assert result.metrics["money_weighted_return"] == pytest.approx(
        brentq(present_value, -0.999, 50), abs=1e-9
    )
    parts = performance.monthly_contributions(result)
    months = (1 + result.returns).groupby(dates[1:].month).prod() - 1
    np.testing.assert_allclose(parts.assets.sum(axis=1) + parts.interest + parts.costs, months, atol=1e-12)


@pytest.mark.parametrize(
    "strategy",
    [
        Trend(),
        Stopped(),
        Keep(),
        Scored(portfolio=bf.TopK(6, 2)),
        Scored(portfolio=bf.Optimal(tracking_error=0.04)),
        bf.Blend([(Trend(), 0.5), (Scored(portfolio=bf.TopK(6, 2)), 0.5, {"rebalance": 7})]),
    ],
    ids=["weights", "stop", "buy and hold", "top k", "optimal", "blend"],
)
def test_free_and_immediate_flows_change_no_time_weighted_figure(strategy):
    market = planted_market(3, 16, 130, ic=0.05, benchmark="equal_weight")
    terms = {"start": market.dates[80], "delay": 0, "rebalance": 5, "initial": "benchmark", "cache": False}
    flows = dict(zip(market.dates[[83, 85, 91, 100, 104]], [2e6, -1e6, -1.5e6, 4e6, 1e3], strict=True))
    plain, funded = (bf.backtest(strategy, market, flows=each, **terms) for each in (None, flows))
    assert funded.equity.iloc[-1] > 3 * plain.equity.iloc[-1]
    np.testing.assert_allclose(funded.returns, plain.returns, atol=1e-8)
    for name in "weights", "bridge", "legs":
        np.testing.assert_allclose(funded.tables[name], plain.tables[name], atol=1e-6)
    for ours, theirs in zip(funded.diagnostics, plain.diagnostics, strict=True):
        np.testing.assert_allclose(ours.table, theirs.table, atol=1e-6)
    assert plain.metrics["money_weighted_return"] == plain.metrics["annual_return"]


@pytest.mark.parametrize("fill", ["close", "open"])
def test_a_flow_trades_only_itself_after_the_delay(fill):
    result = kept(
        market={"fields": {"open": FLAT}}, flows={DAYS[2]: 1000, DAYS[6]: -2000}, delay=2, fill=fill
    )
    assert result.trades["date"].tolist() == [DAYS[4], DAYS[4], DAYS[8], DAYS[8]]
    assert result.trades["amount"].tolist() == pytest.approx([600, 400, -1200, -800])


@pytest.mark.parametrize("amount", [10_000, -4000])
@pytest.mark.parametrize("limits", [{"turnover": 0.15}, {"participation": 0.1}])
def test_a_large_flow_takes_several_bars_under_a_limit(limits, amount):
    result = kept(
        market={"fields": {"traded_value": FLAT * 0 + 9000}}, flows={DAYS[1]: amount}, limits=limits
    )
    by_date = result.trades.groupby("date")
    assert len(by_date) > 2
    assert by_date["weight"].sum().abs().max() < limits.get("turnover", np.inf) + 1e-9
    assert result.weights.iloc[-1].tolist() == pytest.approx([0.6, 0.4])


def test_a_halted_name_gets_its_share_when_it_trades_again():
    result = kept(table(A=[50] * 6, B=[20, 20, np.nan, np.nan, 20, 20]), flows={DAYS[1]: 1000})
    assert result.trades["date"].tolist() == [DAYS[2], DAYS[4]]
    assert result.trades["amount"].tolist() == pytest.approx([600, 400])


def test_savings_too_small_for_a_lot_add_up_and_pay_their_own_costs():
    terms = {"limits": {"lot_size": 10}, "costs": {"minimum_commission": 20}}
    result = kept(flows={"every": 1, "amount": 300}, **terms)
    cash = result.tables["bars"]["cash"]
    assert (result.trades["shares"] % 10 == 0).all()
    assert result.trades["amount"].sum() >= 2200
    assert cash.min() >= 0 and cash.max() < 1200


def test_a_withdrawal_beyond_the_account_is_an_error_but_breaks_no_bridge():
    with pytest.raises(bf.InputError, match=r"takes out 10,001.00 on 2020-01-08, when .* worth 10,000.00"):
        kept(flows={DAYS[2]: -10_001})
    # Only the paper portfolio, which has no delay, meets the fall.
    market = bf.Market.from_prices(table(A=[100, 50, 50, 50]))
    result = bf.replay(table(A=[1.0]), market, capital=100, flows={DAYS[2]: -80})
    assert result.tables["bridge"].loc["paper", "total_return"] == pytest.approx(-0.5)


def test_a_fund_that_opens_as_its_benchmark_pays_nothing_and_is_measured_at_once():
    prices = random_prices(1, bars=15)
    caps = {"fields": {"market_cap": prices * np.arange(1, 7)}, "benchmark": "cap_weight"}
    result = kept(prices, caps, initial="benchmark", costs={"trade_bps": 50}, start=prices.index[3])
    assert result.trades.empty and result.opening == prices.index[3]
    np.testing.assert_allclose(result.measured["return"], result.measured["benchmark"], atol=1e-13)


def test_shares_of_data_without_prices_are_refused():
    market = bf.Market.from_returns(FLAT * 0)
    with pytest.raises(bf.InputError, match="no price for the shares of A"):
        bf.backtest(Keep(), market, initial={"A": {"shares": 1}, "cash": {"amount": 0}})


def test_a_strategy_sees_its_initial_holdings():
    initial = {"A": {"shares": 100}, "B": {"amount": -1000}, "Cash": {"amount": 6000}}
    seen = watch(bf.Market.from_prices(FLAT), lambda view: (view.equity, *view.held), initial=initial)
    assert seen[DAYS[0]] == pytest.approx((10_000, 0.5, -0.1))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"initial": {"AA": {"weight": 1}}}, "AA is not in the data"),
        ({"initial": {"late": {"weight": 1}}}, "late has had no price"),
        ({"initial": {"gone": {"weight": 1}}, "start": DAYS[5]}, "gone left the market"),
        ({"initial": {"A": {"shares": 10}}, "capital": None}, "Add a row named cash"),
        ({"initial": {"A": {"shares": 10}, "cash": {"amount": 5}}, "capital": 1e6}, "capital is 1,000,000"),
        ({"initial": {"A": {"shares": 10}, "cash": {"amount": 5}}}, "worth 505.00 .* capital is 10,000.00"),
        ({"initial": {"A": {"weight": 60}}}, "0.6 for 60%"),
        (
            {
                "initial": {
                    "A": {"amount": 5, "amount_currency": "USD"},
                    "B": {"amount": 5, "amount_currency": "EUR"},
                }
            },
            "amount of B is in EUR",
        ),
        ({"initial": {"A": 10}}, "A has 10"),
        ({"initial": "benchmark"}, "the data has no benchmark"),
        ({"initial": "bench"}, "not cash or benchmark"),
        ({"flows": {"2019-12-31": 5}}, "Count it in capital"),
        ({"flows": {"2020-01-08": "5k"}}, "amount on 2020-01-08 is '5k'"),
        ({"flows": {"every": "montly", "amount": 5}}, "flows.every is 'montly'"),
        ({"flows": {"every": "monthly"}}, "every: monthly, amount: 1000"),
    ],
)
def test_an_account_that_makes_no_sense_is_refused(terms, message):
    prices = FLAT.assign(late=[np.nan] * 6 + [5] * 6, gone=[5] * 3 + [np.nan] * 9)
    delistings = pd.DataFrame({"asset": ["gone"], "date": [DAYS[3]], "return": -0.5})
    with pytest.raises(bf.InputError, match=message):
        kept(prices, {"delistings": delistings}, **terms)


def test_a_saved_run_holds_its_files_and_can_be_explained_and_audited(tmp_path):
    random_prices(2, bars=70).rename_axis("date").to_csv(tmp_path / "prices.csv")
    (tmp_path / "held.csv").write_text("asset,shares\nA0,1000\nA3,500\ncash,2500\n")
    (tmp_path / "flows.csv").write_text("Date,Amount\n2020-02-01,9000\n2020-03-10,-4000\n2020-03-10,-1000\n")
    (tmp_path / "run.yaml").write_text(
        "data: {prices: prices.csv}\nstrategy: equal_weight\nstart: 2020-01-15\ninitial: held.csv\n"
        "flows: flows.csv\ncosts: {trade_bps: {'*': 5, A1: 9, 2020-03-01: 20}}\n"
    )
    result = bf.run(tmp_path / "run.yaml", out=tmp_path / "saved")
    for name in "held.csv", "flows.csv":
        (tmp_path / name).unlink()
    flows = result.tables["bars"]["flow"]
    assert flows[flows != 0].to_dict() == {
        pd.Timestamp("2020-02-03"): 9000,
        pd.Timestamp("2020-03-10"): -5000,
    }
    assert bf.load(tmp_path / "saved").metrics == result.metrics
    assert bf.run(tmp_path / "saved", out=tmp_path / "again").equity.equals(result.equity)
    explanation = bf.explain(tmp_path / "saved", "2020-03-02")
    assert explanation.known["costs.trade_bps"]["A1"] == 9
    assert "-5,000.00 in all" in " ".join(explanation.notes)
    assert bf.audit(tmp_path / "saved", cuts=1).passed
    assert "money-weighted" in (tmp_path / "saved" / "report.html").read_text()
    assert "money-weighted" not in str(assumptions_section(kept()))


def test_a_capital_that_equals_the_default_counts_as_given():
    result = kept(initial={"A": {"shares": 10}}, capital=1e6)
    assert result.weights["A"].iloc[0] == pytest.approx(500 / 1e6)


@pytest.mark.parametrize("as_table", [False, True])
def test_the_currency_of_an_initial_amount_counts_as_it_does_in_a_file(as_table):
    prices = pd.DataFrame({"A": 10.0, "B": 20.0}, pd.bdate_range("2024-01-01", periods=5))
    rows = {"A": {"amount": 5, "currency": "USD"}, "cash": {"amount": 7, "currency": "EUR"}}
    initial = pd.DataFrame.from_dict(rows, "index") if as_table else rows
    with pytest.raises(bf.InputError, match="amount of cash is in EUR"):
        bf.replay(prices * 0 + 0.5, bf.Market.from_prices(prices), initial=initial)


def test_flows_in_stated_currencies_are_not_added_up_as_one(tmp_path):
    path = tmp_path / "flows.csv"
    path.write_text("Date,Amount,Currency\n2021-01-29,1000,USD\n2021-02-26,150000,JPY\n")
    for flows in path, pd.read_csv(path).rename(columns=str.lower):
        with pytest.raises(bf.InputError, match="in the account's currency"):
            bf.Settings(flows=flows)


@pytest.mark.parametrize("cause", ["a sale", "a flow", "a hedge"])
def test_initial_holdings_are_not_traded_for_free_before_a_cost_is_known(cause):
    prices = random_prices(0)
    market = bf.Market.from_prices(prices, factors=prices[["A1"]].pct_change().set_axis(["F"], axis=1))
    dates = market.dates
    terms = {"start": dates[80], "initial": {"A0": {"weight": 1}}, "costs": {"trade_bps": {dates[100]: 10}}}
    terms |= {"a flow": {"flows": {dates[90]: -1e5}}, "a hedge": {"hedge": {"beta": "F"}}}.get(cause, {})
    targets = pd.DataFrame({"A0": 0.0}, dates[[90 if cause == "a sale" else 110]])
    with pytest.raises(bf.InputError, match=r"costs\.trade_bps has too little data"):
        bf.replay(targets, market, **terms)


def test_an_early_flow_that_buys_no_lot_leaves_the_run_its_bridge():
    prices = random_prices(0)
    market = bf.Market.from_prices(prices, benchmark="equal_weight")
    terms = {"initial": {"A0": {"weight": 1}}, "flows": {market.dates[1]: 10.0}}
    targets = pd.DataFrame({"A0": 1.0}, market.dates[-1:])
    result = bf.replay(targets, market, limits={"lot_size": 100, "beta": 5}, **terms)
    assert result.trades.empty
    growth = prices["A0"].iloc[-1] / prices["A0"].iloc[0]
    assert result.tables["bridge"].at["net", "total_return"] == pytest.approx(growth - 1, abs=1e-4)
