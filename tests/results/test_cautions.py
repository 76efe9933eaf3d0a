import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from small_markets import random_prices, table

PRICES = random_prices(0, bars=800)


class Equal(bf.Strategy):
    def decide(self, view):
        return view.universe / max(view.universe.sum(), 1)


def cautions(result):
    return dict(result.cautions)


def holding(weights, market=None, **terms):
    market = market or bf.Market.from_prices(PRICES)
    return bf.replay(pd.DataFrame(weights, market.dates[::21]), market, **terms)


@pytest.mark.parametrize(
    ("weights", "costs", "named"),
    [
        ({"A0": 1}, {"trade_bps": 5}, []),
        ({"A0": 0.5, "A1": -0.5}, {"trade_bps": 5}, ["borrow"]),
        ({"A0": 1.5}, {"half_spread_bps": 5}, ["financing"]),
        ({"A0": 1, "A2": 1, "A1": -0.5}, {"sales_tax_bps": 5}, ["trade_bps", "borrow", "financing"]),
        ({"A0": 0.5, "A1": -0.5}, {"trade_bps": 5, "borrow_bps_per_year": 1}, []),
    ],
)
def test_each_unset_cost_that_the_book_would_pay_is_named(weights, costs, named):
    text = cautions(holding(weights, costs=costs)).get("Unset costs", "")
    assert [name for name in ("trade_bps", "borrow", "financing") if f"costs.{name}" in text] == named


def test_the_result_at_typical_rates_is_that_of_a_run_that_pays_them():
    weights = {"A0": 1, "A2": 1, "A1": -0.5}
    text = cautions(holding(weights))["Unset costs"]
    paid = holding(weights, costs=bf.Costs(trade_bps=10, borrow_bps_per_year=50, financing_bps_per_year=100))
    stated = float(text.split("annual return ")[1].split("%")[0]) / 100
    assert stated == pytest.approx(paid.metrics["annual_return"], abs=3e-4)
    assert text in bf.tear_sheet(holding(weights)).html


def test_a_short_in_a_self_financing_factor_borrows_nothing():
    market = bf.Market.from_returns(PRICES.pct_change().iloc[1:], self_financing=True)
    assert not cautions(holding({"A0": -1}, market, costs={"trade_bps": 5}))


def test_a_slow_launch_counts_the_shorts_that_use_no_cash():
    returns = PRICES.pct_change().iloc[1:121] * 0 + np.resize([0.006, -0.014], (120, 1))
    returns.iloc[:25] += 0.02
    market = bf.Market.from_returns(returns, self_financing=True)
    result = bf.replay(pd.DataFrame({"A0": -1.0}, returns.index), market, limits={"turnover": 0.04})
    assert "took until" in cautions(result)["Launch from cash"]


def test_a_long_stretch_in_cash_is_told_first():
    weights = pd.DataFrame({"A0": [1, 0, 1]}, PRICES.index[[0, 100, 300]])
    result = bf.replay(weights, bf.Market.from_prices(PRICES), delay=0)
    assert (
        f"held nothing from {PRICES.index[100]:%Y-%m-%d} to {PRICES.index[299]:%Y-%m-%d}" in result.notes[0]
    )
    assert "Long in cash" in result._repr_html_()


@pytest.mark.parametrize(("bar", "told"), [(280, False), (600, True)])
def test_only_a_long_warm_up_is_told(bar, told):
    result = bf.replay(pd.DataFrame({"A0": [1]}, PRICES.index[[bar]]), bf.Market.from_prices(PRICES))
    assert ("Late start" in cautions(result)) == told


def test_a_run_ends_with_its_universe():
    members = pd.DataFrame({"asset": PRICES.columns, "start": PRICES.index[0], "end": PRICES.index[300]})
    market = bf.Market.from_prices(PRICES, universe=members)
    result = bf.backtest(Equal(), market)
    assert result.equity.index[-1] == PRICES.index[300]
    assert f"{PRICES.index[300]:%Y-%m-%d}" in cautions(result)["Early end"]
    with pytest.raises(bf.InputError, match="no member after"):
        bf.backtest(Equal(), market, start=PRICES.index[400])


@pytest.mark.parametrize(
    ("delay", "fill"), [(0, "close"), (1, "close"), (3, "close"), (1, "open"), (2, "open")]
)
def test_holding_the_benchmark_has_no_alpha(delay, fill):
    prices = PRICES[["A0"]]
    market = bf.Market.from_prices(prices, benchmark=prices["A0"], fields={"open": prices.rolling(2).mean()})
    metrics = bf.replay(pd.DataFrame({"A0": [1]}, prices.index[:1]), market, delay=delay, fill=fill).metrics
    assert (metrics["beta"], metrics["alpha"], metrics["tracking_error"]) == pytest.approx(
        (1, 0, 0), abs=1e-9
    )


@pytest.mark.parametrize("freq", ["B", "D", "W-FRI", "ME"])
def test_growth_and_fees_go_by_calendar_time(freq):
    dates = pd.date_range("2019-01-31", "2023-01-31", freq=freq)
    years = (dates - dates[0]).days.to_numpy() / 365.25
    wobble = 1 + 1e-6 * np.sin(np.arange(len(dates)))
    prices = table(dates[0], freq, A=2**years * wobble, B=wobble)
    market = bf.Market.from_prices(prices)
    doubling = bf.replay(pd.DataFrame({"A": [1]}, dates[:1]), market, delay=0)
    assert doubling.metrics["annual_return"] == pytest.approx(1, abs=1e-3)
    short = bf.replay(
        pd.DataFrame({"B": [-1]}, dates[:1]), market, delay=0, costs={"borrow_bps_per_year": 200}
    )
    assert short.metrics["total_return"] == pytest.approx(-0.02 * years[-1], rel=1e-3)
