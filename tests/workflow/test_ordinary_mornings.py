"""Orders between rebalances, with late series and with holdings that the data lacks."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from small_markets import random_prices

DATES = pd.bdate_range("2024-02-20", "2024-03-14")
PRICES = pd.DataFrame({"AAA": 50.0, "BRK-B": 20.0, "CCC": 10.0}, DATES)
SERIES = pd.Series(np.resize([1e-4, 2e-4], len(DATES)), DATES)


class Halves(bf.Strategy):
    def decide(self, view):
        return {"AAA": 0.5, "BRK-B": 0.5}


class Stopped(Halves):
    def watch(self, view):
        return bf.adjust(0, where=(view.weights > 0) & (view.latest("return") < -0.1))


def ask(strategy, holdings, prices=PRICES, data=(), settings=(), **options):
    market = bf.Market.from_prices(prices, calendar="XNYS", **dict(data))
    table = holdings if isinstance(holdings, pd.DataFrame) else pd.Series(holdings).to_frame("shares")
    return bf.orders(
        strategy, table, market=market, settings=dict(settings), date=prices.index[-1], **options
    )


def shares(found):
    return found.table.set_index("asset")["shares"].to_dict()


@pytest.mark.parametrize("delay", [0, 1, 2, 3])
def test_a_stop_sells_what_is_really_held(delay):
    prices = PRICES.copy()
    prices.loc[DATES[-max(delay, 1)] :, ["AAA", "CCC"]] /= 2
    found = ask(Stopped(), {"BRK-B": 70, "CCC": 30, "cash": 5}, prices, settings={"delay": delay})
    assert shares(found) == {"CCC": -30}
    assert found.table["date"].tolist() == [pd.Timestamp("2024-03-15" if delay else "2024-03-14")]
    assert found.rebalance and found.notes[0].startswith("The adjustment of")


@pytest.mark.parametrize(
    ("rebalance", "words"),
    [(7, "every 7 bars"), ("month start", "first session"), (["2024-03-01"], "on 1 listed date")],
)
def test_a_quiet_day_names_the_schedule(rebalance, words):
    found = ask(Stopped(), {"AAA": 10, "cash": 5}, settings={"rebalance": rebalance})
    assert found.table.empty and not found.rebalance
    assert found.notes[0].startswith("Nothing is due after the bar of 2024-03-14") and words in found.notes[0]


def test_in_a_blend_only_the_strategy_that_is_due_trades():
    class Daily(bf.Strategy):
        def decide(self, view):
            return {"CCC": 1}

    blend = bf.Blend([(Halves(), 0.6), (Daily(), 0.4, {"rebalance": "daily"})])
    holdings = {"AAA": 2, "cash": 900}
    assert shares(ask(blend, holdings)) == {"CCC": 40}
    assert shares(ask(blend, holdings, rebalance=True)) == {"AAA": 4, "BRK-B": 15, "CCC": 40}


@pytest.mark.parametrize("late", [1, 12])
@pytest.mark.parametrize(
    ("role", "others"), [("benchmark", {}), ("risk_free", {}), ("risk_free", {"benchmark": "equal_weight"})]
)
def test_a_late_series_that_nothing_reads_stops_no_order(role, others, late):
    found = ask(Halves(), {"cash": 1000}, data={role: SERIES[:-late], **others}, rebalance=True)
    assert shares(found) == {"AAA": 10, "BRK-B": 25}
    assert any(f"ends on {DATES[-1 - late]:%Y-%m-%d}, but" in note for note in found.notes)


@pytest.mark.parametrize("role", ["benchmark", "risk_free"])
def test_a_backtest_still_refuses_a_late_series(role):
    with pytest.raises(bf.InputError, match="misses 1 bar"):
        bf.backtest(Halves(), bf.Market.from_prices(PRICES, **{role: SERIES[:-1]}))


@pytest.mark.parametrize("hook", ["decide", "fit", "signals"])
@pytest.mark.parametrize("role", ["benchmark", "risk_free"])
def test_a_strategy_that_reads_a_late_series_is_refused(role, hook):
    def read(source, *bars):
        if role == "benchmark":
            return source.series(role, *bars)
        return source.risk_free(*bars) if bars else source.risk_free

    class Reader(Halves):
        def signals(self, history):
            return {"read": read(history)} if hook == "signals" else {}

        def fit(self, view):
            self.read = read(view, 2) if hook == "fit" else None

        def decide(self, view):
            self.read = read(view, 2) if hook == "decide" else view.performance
            return super().decide(view)

    settings = {"start": DATES[-6], "walk_forward": {"every": 5}}
    assert len(ask(Reader(), {"cash": 1000}, data={role: SERIES}, settings=settings, rebalance=True).table)
    with pytest.raises(bf.StrategyError, match="ends on 2024-03-13, but is needed on 2024-03-14"):
        ask(Reader(), {"cash": 1000}, data={role: SERIES[:-1]}, settings=settings, rebalance=True)


def test_a_strategy_may_read_its_own_returns_under_a_late_rate():
    class Drawdown(Halves):
        def watch(self, view):
            assert np.isfinite(view.performance["return"]).all()

    assert ask(Drawdown(), {"cash": 1000}, data={"risk_free": SERIES[:-5]}).table.empty


def test_a_beta_limit_needs_the_latest_benchmark():
    prices = random_prices(0, bars=300, assets=2, start="2023-01-02").set_axis(["AAA", "BRK-B"], axis=1)
    settings = {"start": "2023-12-01", "limits": {"beta": 0.5}}
    index = prices.mean(axis=1)
    assert len(ask(Halves(), {"cash": 1000}, prices, {"benchmark": index}, settings, rebalance=True).table)
    with pytest.raises(bf.InputError, match="benchmark series ends on"):
        ask(Halves(), {"cash": 1000}, prices, {"benchmark": index[:-1]}, settings, rebalance=True)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"shares": [4, 7]}, {"cash": 800}),
        ({"shares": [4, 7], "price": [np.nan, 100]}, {"equity": 1700}),
        ({"amount": [200, 700]}, {"equity": 1700}),
        ({"weight": [0.1, 0.5]}, {"equity": 2000}),
    ],
)
def test_an_unknown_holding_is_left_out_and_no_money_is_spent_twice(columns, options):
    found = ask(Halves(), pd.DataFrame(columns, ["AAA", "VTI"]), rebalance=True, **options)
    assert shares(found) == {"AAA": 6, "BRK-B": 25} and found.equity == 1000
    assert any("Not in the data" in note and "VTI" in note for note in found.notes)


def test_an_unknown_holding_needs_a_value_if_it_is_part_of_the_equity():
    with pytest.raises(bf.InputError, match="its part of --equity is not known"):
        ask(Halves(), {"VTI": 7}, equity=1000, rebalance=True)


@pytest.mark.parametrize("name", ["BRK.B", "brk-b", "BRK/B US Equity"])
def test_a_misspelt_holding_is_not_bought_again(name):
    with pytest.raises(bf.InputError, match="Did you mean 'BRK-B'"):
        ask(Halves(), {name: 7, "cash": 1000}, rebalance=True)


@pytest.mark.parametrize("reader", ["latest", "cross_section", "panel"])
def test_a_formula_of_a_late_benchmark_is_refused_however_it_is_read(reader):
    class Reader(Halves):
        def decide(self, view):
            getattr(view, reader)("relative")
            return super().decide(view)

    settings = {"start": DATES[-6], "formulas": {"relative": "close / benchmark"}}
    assert len(
        ask(Reader(), {"cash": 1000}, data={"benchmark": SERIES}, settings=settings, rebalance=True).table
    )
    with pytest.raises(bf.StrategyError, match="ends on 2024-03-13, but is needed on 2024-03-14"):
        ask(Reader(), {"cash": 1000}, data={"benchmark": SERIES[:-1]}, settings=settings, rebalance=True)
