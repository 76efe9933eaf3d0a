"""The bridge from paper to net, capacity, legs, groups, break-even costs and the factor regression."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from full_market import COSTS, LIMITS, full_market
from report_runs import block, text

import btfactor as bf
from btfactor.analysis.attribution import break_even, factor_regression, other_books
from btfactor.strategies.reversal import Reversal

DATES = pd.bdate_range("2024-01-01", periods=4)


@pytest.fixture(scope="module")
def market():
    return full_market()


def run(market, **terms):
    terms = {"start": "2023-08-01", "rebalance": "weekly", "capital": 1e8, **terms}
    return bf.backtest(Reversal(fraction=0.3), market, **terms)


def test_each_step_of_a_worked_bridge():
    prices = pd.DataFrame({"A": [100, 110, 121, 121]}, DATES)
    gone = pd.DataFrame({"asset": ["A"], "date": DATES[3:], "return": [-0.5]})
    result = bf.replay(
        pd.DataFrame({"A": [1.0]}, DATES[:1]),
        bf.Market.from_prices(prices, delistings=gone),
        capital=100_000,
        limits={"position": 0.5, "lot_size": 100},
        costs={"half_spread_bps": 10, "trade_bps": 5},
    )
    # Paper earns 21%, a day late 10%, at half the size 5%, and on 400 shares 4,400.
    steps = {"paper": 21_000, "delay": -11_000, "limits": -5_000, "rounding": -600, "spread": -44}
    steps |= {"commission": -22, "tax": 0, "impact": 0, "borrow": 0, "financing": 0, "delistings": -24_200}
    expected = {**steps, "net": sum(steps.values())}
    assert (100_000 * result.tables["bridge"]["total_return"]).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("timing", [{"delay": 0}, {"delay": 1}, {"delay": 3}, {"fill": "open"}])
def test_the_bridge_runs_from_a_frictionless_run_to_the_runs_own_figures(market, timing):
    result = run(market, costs=COSTS, limits=LIMITS, stale_exit_return=-0.3, **timing)
    bridge, bars = result.tables["bridge"], result.tables["bridge_returns"]
    for name, column in bridge.items():
        assert column.drop("net").sum() == pytest.approx(result.metrics[name], abs=1e-10)
        assert column["net"] == pytest.approx(result.metrics[name], abs=1e-10)
    np.testing.assert_allclose(bars.drop(columns="net").sum(axis=1), result.measured["return"], atol=1e-12)
    paper = run(market.replace(delistings=market.delistings.assign(**{"return": 0.0})), delay=0)
    base = result.equity.iloc[-1] / (1 + result.metrics["total_return"])
    assert bridge.loc["paper", "total_return"] == pytest.approx(paper.equity.iloc[-1] / base - 1)


def test_cost_steps_match_what_the_ledger_paid(market):
    # Only for costs in proportion: impact and minimums change as the other costs shrink the book.
    result = run(market, costs={"quoted_spreads": True, "sales_tax_bps": 5, "quoted_borrow": True})
    before = result.equity.shift().loc[result.measured.index]
    for step in ("spread", "tax", "borrow"):
        paid = (result.measured[f"cost_{step}"] / before).sum()
        assert -result.tables["bridge_returns"][step].sum() == pytest.approx(paid, rel=0.01)


@pytest.mark.parametrize("fill", ["close", "open"])
def test_legs_and_groups_add_up_to_the_profit(market, fill):
    result = run(market, costs=COSTS, limits=LIMITS, fill=fill)
    bars = result.measured
    earned = bars["profit"] / (bars["equity"] / (1 + bars["return"]))
    np.testing.assert_allclose(result.tables["legs"].sum(axis=1), earned, atol=1e-14)
    assert result.tables["group_profit"]["annual_return"].sum() == pytest.approx(252 * earned.mean())


def test_worked_legs_and_groups():
    prices = pd.DataFrame({"A": [100, 110], "B": [100, 104], "C": [100, 90]}, DATES[:2])
    weights = pd.DataFrame({"A": [0.5], "B": [-0.25], "C": [-0.3]}, DATES[:1])
    tables = bf.replay(
        weights, bf.Market.from_prices(prices, groups={"A": "Oil", "B": "Oil"}), delay=0
    ).tables
    assert tables["legs"].iloc[0].tolist() == pytest.approx([0.05, 0.02])
    groups = tables["group_profit"].set_index("group").drop(columns="grouping")
    assert groups.loc["Oil"].tolist() == pytest.approx([0.04 * 252, 0.25, 0.75])
    assert groups.loc["Unlabelled"].tolist() == pytest.approx([0.03 * 252, -0.3, 0.3])


def test_each_point_of_the_capacity_curve_is_a_run_of_that_size(market):
    curve = run(market, capital=1e6, costs={"trade_bps": 5}).tables["capacity"]
    assert curve["annual_return"].is_monotonic_decreasing and (curve["impact"] == 1).all()
    large = run(market, capital=1e9, costs={"trade_bps": 5, "impact": 1})
    for each in curve, large.tables["capacity"]:
        assert each.loc[1e9, "annual_return"] == pytest.approx(large.metrics["annual_return"])
        assert each.loc[1e9, "sharpe"] == pytest.approx(large.metrics["sharpe"])


@pytest.mark.parametrize(
    ("returns", "changes", "marked"),
    [
        ([0.11, 0.10, 0.09, 0.08], [0, 0, 0.02, 0.2], [False, False, False, True]),
        ([0.09, 0.10, 0.08, 0.09], [0.02, 0, 0.02, 0.02], [True, False, False, True]),
        ([0.09, 0.10, 0.11, 0.08], [0, 0, 0, 0], [False] * 4),
        ([0.11, 0.10, 0.12, 0.08], None, [False, False, True, True]),
    ],
    ids=["a large change", "a small one that flatters", "a minimum commission", "an older folder"],
)
def test_which_rows_of_the_capacity_curve_are_another_book(returns, changes, marked):
    curve = pd.DataFrame({"annual_return": returns, "gross_exposure": [1, 1, 1, 0.5]}, [1e5, 1e6, 1e7, 1e8])
    curve = curve if changes is None else curve.assign(book_change=changes)
    assert other_books(curve, 1e6).tolist() == marked


def test_paying_the_break_even_cost_leaves_nothing_over_cash():
    market = bf.synthetic_market(40, 2, reversal=10)
    costs = break_even(run(market, costs={"trade_bps": 3, "half_spread_bps": 4, "borrow_bps_per_year": 90}))
    assert costs["paid"] == pytest.approx(7, rel=1e-3) and costs["cash"] > 20
    bars = run(market, costs={"trade_bps": costs["cash"], "borrow_bps_per_year": 90}).measured
    assert (
        abs((bars["return"] - bars["risk_free"]).sum()) < 0.01 * (bars["gross_return"] - bars["return"]).sum()
    )


def test_the_factor_regression_agrees_with_statsmodels(market):
    result = run(market)
    factors = market.frame("return").loc[result.measured.index, market.is_factor]
    excess = result.measured["return"] - result.measured["risk_free"]
    lags = {"maxlags": int(4 * (len(excess) / 100) ** (2 / 9)), "use_correction": True}
    theirs = sm.OLS(excess, sm.add_constant(factors)).fit(cov_type="HAC", cov_kwds=lags)
    ours = factor_regression(result).table
    np.testing.assert_allclose(ours["estimate"], theirs.params * [252, 1, 1, 1, 1, 1])
    np.testing.assert_allclose(ours["t"], theirs.tvalues)


@pytest.mark.parametrize("weight", [0.0, 5.0])
@pytest.mark.filterwarnings("error")
def test_a_run_that_never_trades_or_is_ruined_has_every_table(weight):
    prices = pd.DataFrame({"A": [100, 100, 50, 60]}, DATES)
    market = bf.Market.from_prices(prices, fields={"volume": prices * 1e3}, groups={"A": "Oil"})
    result = bf.replay(pd.DataFrame({"A": [weight]}, DATES[:1]), market)
    tables = dict(result.tables)
    assert tables["bridge"].loc["net", "total_return"] == pytest.approx(-0.5 * weight)
    assert factor_regression(result) is None and break_even(result)["benchmark"] is None


def test_no_table_gives_a_ruined_run_a_sharpe_ratio_or_an_alpha():
    dates = pd.date_range("2020-01-31", periods=40, freq="ME")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0.1, 0.01, (40, 2)), dates, ["A", "B"])
    returns.iloc[-1, 0] = -0.6
    fields = {"traded_value": returns * 0 + 1e12}
    market = bf.Market.from_returns(returns, benchmark=returns["B"], fields=fields)
    result = bf.replay(pd.DataFrame({"A": 2.0}, dates), market, delay=0, costs={"trade_bps": 5})
    assert result.about["ruined"] and result.returns.mean() > 0.1
    assert result.tables["bridge"]["sharpe"].isna().all() and result.tables["capacity"]["sharpe"].isna().all()
    assert factor_regression(result).table["estimate"].isna().tolist() == [True, False]
    assert np.isnan(bf.compare({"run": result}).sharpe_interval("run")).all()
    page = bf.tear_sheet(result)
    assert list(block(page, "The bridge").frame.index) == ["Paper", "Interaction", "Commission", "Net"]
    assert "Break-even" not in text(page)


@pytest.mark.parametrize("fill", ["close", "open"])
def test_later_data_changes_no_fill(market, fill):
    terms = {"costs": COSTS, "limits": LIMITS, "fill": fill}
    whole, cut = run(market, **terms), run(market.until("2024-03-13"), **terms)
    assert len(cut.trades) > 100
    pd.testing.assert_frame_equal(cut.trades, whole.trades.iloc[: len(cut.trades)], rtol=1e-9)


def test_the_indonesian_bridge_adds_up(real_data):
    market = bf.read_market(real_data, returns="idx/daily.parquet")
    costs = bf.Costs(trade_bps=15, sales_tax_bps=10, quoted_spreads=True, impact=1)
    limits = bf.Limits(long_only=True, gross=1, lot_size=100, participation=0.1)
    result = bf.backtest(Reversal(), market, start="2016-01-01", capital=1e10, costs=costs, limits=limits)
    bridge = result.tables["bridge"]["total_return"]
    assert bridge.drop("net").sum() == pytest.approx(result.metrics["total_return"], abs=1e-10)
    assert (bridge[["spread", "commission", "tax", "impact"]] < 0).all()
