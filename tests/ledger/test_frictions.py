"""A worked example of each friction, and the rules that hold for all of them."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf

DATES = pd.bdate_range("2024-01-01", periods=4)
NAN = np.nan


def table(dates=DATES, **columns):
    return pd.DataFrame(columns, dates[: max(np.size(values) for values in columns.values())], dtype=float)


def run(weights, prices=None, fields=None, market=None, **terms):
    """100,000 traded at the decision's own close. Prices stay at 50 and 20 by default."""
    prices = table(A=[50] * 4, B=20) if prices is None else prices
    market = bf.Market.from_prices(prices, fields=fields, **market or {})
    return bf.replay(weights, market, **{"delay": 0, "capital": 100_000, **terms})


def events(result, kind):
    rows = result.events[result.events["kind"] == kind]
    return [(DATES.get_loc(date), asset) for date, asset in zip(rows["date"], rows["asset"], strict=True)]


def test_quoted_spreads_vary_by_name_and_day_above_the_flat_floor():
    spreads = table(A=[0.001, 0.004, 1, 1], B=[0.002, 0.0001, 1, 1])
    costs = {"quoted_spreads": True, "half_spread_bps": 5}
    result = run(table(A=[0.5, 0], B=[-0.2, 0]), fields={"half_spread": spreads}, costs=costs)
    assert result.trades["spread"].tolist() == pytest.approx([50, 40, 200, 10])
    assert result.equity.iloc[-1] == pytest.approx(100_000 - 300)


def test_a_missing_or_crossed_spread_takes_the_last_one_or_a_costly_members():
    prices = table(A=[50] * 4, B=20, C=10)
    spreads = table(A=[0.001, -0.002, 0.5, 0.5], B=[0.003, 0.003, 0.5, 0.5], C=[NAN, NAN, 0.5, 0.5])
    result = run(
        table(A=[0, 0.1], C=[0, 0.1]), prices, {"half_spread": spreads}, costs={"quoted_spreads": True}
    )
    assert result.trades["cost"].tolist() == pytest.approx([10, 30])
    assert events(result, "estimated_cost") == [(1, "A"), (1, "C")]
    assert any("2 fill(s) lacked" in note for note in result.notes)


def test_commission_per_share_with_a_minimum_and_tax_on_sales_only():
    costs = {"trade_bps": 1, "per_share": 0.01, "minimum_commission": 3, "sales_tax_bps": 10}
    result = run(table(A=[0.5], B=[-0.02]), costs=costs)
    # 1,000 shares of A pay 5 + 10. 100 shares of B would pay 0.2 + 1, and the short sale is taxed.
    assert result.trades["shares"].tolist() == [1000, -100]
    assert result.trades["commission"].tolist() == pytest.approx([15, 3])
    assert result.trades["tax"].tolist() == pytest.approx([0, 2])
    assert result.equity.iloc[0] == pytest.approx(100_000 - 20)


def test_impact_is_volatility_times_the_root_of_participation():
    dates = pd.bdate_range("2024-01-01", periods=100)
    returns = table(dates, A=[0.3] * 30 + [0.02, -0.02] * 34 + [0.02, 0.9])
    traded = table(dates, A=[1e9] * 30 + [4e6] * 69 + [1e12])
    market = bf.Market.from_returns(returns, fields={"traded_value": traded})
    result = bf.replay(table(dates[98:], A=[1.0]), market, delay=0, capital=40_000, costs={"impact": 0.5})
    assert result.trades["impact"].item() == pytest.approx(40_000 * 0.5 * 0.02 * 0.1)


def test_a_name_without_volume_or_with_a_frozen_price_still_pays_impact():
    dates = pd.bdate_range("2024-01-01", periods=70)
    returns = table(dates, A=[0.02, -0.02] * 35, frozen=0, unknown=[0.01, -0.01] * 35)
    market = bf.Market.from_returns(returns, fields={"traded_value": table(dates, A=[1e6] * 70, frozen=4e6)})
    weights = table(dates[68:], frozen=[0.01], unknown=[0.01])
    result = bf.replay(weights, market, delay=0, costs={"impact": 1})
    assert result.trades["impact"].tolist() == pytest.approx([1e4 * 0.02 * 0.05, 1e4 * 0.01 * 0.1])


def test_borrow_fees_are_those_known_at_the_previous_close():
    fees = table(A=[3652.5, NAN, 0, 1e6], B=[5040] * 4)
    costs = {"quoted_borrow": True, "borrow_bps_per_year": 365.25}
    result = run(table(A=[-0.1], B=[0.5]), fields={"borrow_bps_per_year": fees}, costs=costs)
    assert result.tables["bars"]["cost_borrow"].tolist() == pytest.approx([0, 10, 10, 1])


def test_lots_round_each_position_toward_zero_and_a_closing_sale_takes_the_odd_lot():
    # A 1% dividend is reinvested on the third day, so the 400 shares of A become 404.
    prices, raw = table(A=[50, 50, 50.5, 50.5], B=20), table(A=[50] * 4, B=20)
    weights = table(A=[0.29, 0.24, 0], B=[-0.059, 0.019, 0.019])
    result = run(weights, prices, {"close": raw}, limits={"lot_size": 100})
    assert result.trades[["asset", "shares"]].to_numpy().tolist() == [
        ["A", 500], ["B", -200], ["A", -100], ["B", 200], ["A", -404]
    ]  # fmt: skip


def test_lots_use_the_raw_price_across_a_split():
    result = run(
        table(A=[0.1, 0.1, 0.13]), fields={"close": table(A=[100, 100, 25, 25])}, limits={"lot_size": 100}
    )
    assert result.trades["shares"].tolist() == [100, 100]
    assert result.trades["amount"].tolist() == pytest.approx([10_000, 2_500])


def test_a_small_order_is_dropped_unless_it_closes_the_position():
    result = run(table(A=[0.1, 0.104, 0.004, 0]), limits={"minimum_trade": 500})
    assert result.trades["amount"].tolist() == pytest.approx([10_000, -9_600, -400])
    assert result.events["detail"].tolist() == ["minimum_trade"]


def test_participation_spreads_an_order_over_days():
    # The cap follows the day's traded value on the thin second day, and the average on the busy third.
    volume = table(A=[4000, 1000, 7000, 4000], B=1e9)
    result = run(table(A=[0.5]), fields={"volume": volume}, limits={"participation": 0.1})
    assert result.trades["amount"].tolist() == pytest.approx([20_000, 5_000, 20_000, 5_000])
    assert events(result, "capped") == [(0, "A")]


def test_a_purchase_waits_for_the_capped_sale_that_pays_for_it():
    traded = table(A=[1e9, 4e5, 4e5, 4e5], B=1e9)
    limits = {"participation": 0.1, "gross": 1}
    result = run(table(A=[1, 0], B=[0, 1]), fields={"traded_value": traded}, limits=limits)
    np.testing.assert_allclose(result.weights, [[1, 0], [0.6, 0.4], [0.2, 0.8], [0, 1]], atol=1e-12)


def test_a_capped_fill_is_in_whole_lots():
    limits = {"participation": 0.1, "lot_size": 100}
    result = run(
        table(A=[0.15, 0.15, 0]), fields={"volume": table(A=[2900, 2900, 2900, 2900])}, limits=limits
    )
    assert result.trades["shares"].tolist() == [200, 100, -200, -100]


def test_a_short_is_kept_but_not_enlarged_once_the_name_cannot_be_borrowed():
    shortable = table(A=[1, 0, NAN, 1], B=[NAN] * 4)
    weights = table(A=[-0.2, -0.3, -0.1, -0.4], B=[-0.1, 0.1, -0.1, 0])
    result = run(weights, fields={"shortable": shortable}, limits={"shortable_only": True})
    np.testing.assert_allclose(result.weights, [[-0.2, 0], [-0.2, 0.1], [-0.1, 0], [-0.4, 0]], atol=1e-12)
    assert events(result, "not_shortable") == [(0, "B"), (1, "A"), (2, "B")]
    assert events(result, "limit") == []


def test_the_other_names_restore_neutrality_when_one_cannot_be_shorted():
    prices = table(A=[50] * 4, B=20, C=10)
    result = run(table(A=[0.4], B=[-0.2], C=[-0.2]), prices, limits={"no_short": ["B"], "net": 0})
    assert result.weights.iloc[0].tolist() == pytest.approx([0.3, 0, -0.3])


def test_fills_at_the_open_miss_the_night_and_earn_the_day():
    prices, opens = table(A=[100, 121, 90, 200]), table(A=[100, 110, 99, 100])
    result = run(table(A=[1, 0]), prices, {"open": opens}, fill="open", delay=1, limits={"lot_size": 1})
    assert result.trades[["shares", "price"]].to_numpy().ravel() == pytest.approx([909, 110, -909, 99])
    assert result.equity.tolist() == pytest.approx([100_000, 100_000 + 909 * 11, *[100_000 - 909 * 11] * 2])
    assert result.tables["profit"]["A"].tolist() == pytest.approx([0, 909 * 11, -909 * 22, 0])
    assert result.achieved["A"].tolist() == pytest.approx([0.9999, 0])


def test_a_fill_at_the_open_knows_only_the_previous_close():
    fields = {
        "open": table(A=[50] * 4),
        "half_spread": table(A=[0.001, 0.009, 0.009, 0.009]),
        "traded_value": table(A=[1e5, 1e9, 1e9, 1e9]),
    }
    terms = {"costs": {"quoted_spreads": True}, "limits": {"participation": 0.1}}
    first = run(table(A=[1]), fields=fields, fill="open", delay=1, **terms).trades.iloc[0]
    assert (first["amount"], first["cost"]) == pytest.approx((10_000, 10))


def test_a_sale_at_the_open_does_not_escape_that_days_delisting():
    gone = {"delistings": pd.DataFrame({"asset": ["A"], "date": DATES[2:3], "return": [-0.5]})}
    opens = {"open": table(A=[50, 50, 45, 45])}
    result = run(table(A=[1, 0]), table(A=[50, 50, 40, 40]), opens, gone, fill="open", delay=1)
    assert result.equity.iloc[-1] == pytest.approx(40_000)


@pytest.mark.parametrize(
    ("terms", "fields", "message"),
    [
        ({"costs": {"quoted_spreads": True}}, {}, "needs the field 'half_spread'"),
        ({"costs": {"quoted_spreads": True}}, {"half_spread": [5] * 4}, "0.0005 for 5 bps"),
        ({"costs": {"quoted_spreads": True}}, {"half_spread": [NAN, NAN, 0.1, 0.1]}, "start to 2024-01-03"),
        ({"costs": {"quoted_spreads": 5}}, {}, "Give true or false"),
        ({"costs": {"quoted_borrow": True}}, {"borrow_bps_per_year": [-1] * 4}, "never has enough"),
        ({"costs": {"impact": 1}}, {}, "needs the field 'traded_value'"),
        ({"limits": {"participation": 10}}, {}, "0.1 for 10%"),
        ({"limits": {"lot_size": 0}}, {}, "limits.lot_size is 0"),
        ({"limits": {"no_short": ["Z"]}}, {}, "'Z' is no asset"),
        ({"limits": {"no_short": "A"}}, {}, "Give a list"),
        ({"limits": {"beta": 0}}, {}, "needs a benchmark"),
        ({"fill": "open"}, {"open": [50] * 4}, "would trade before the decision"),
        ({"fill": "open", "delay": 1}, {}, "needs the field 'open'"),
    ],
)
def test_a_friction_that_cannot_be_priced_is_refused(terms, fields, message):
    with pytest.raises(bf.InputError, match=message):
        run(table(A=[1]), fields={name: table(A=values) for name, values in fields.items()}, **terms)


def test_lots_need_prices_and_opens_need_the_basis_of_the_closes():
    dates = pd.bdate_range("2024-01-01", periods=70)
    with pytest.raises(bf.InputError, match="only returns"):
        bf.replay(table(A=[1]), bf.Market.from_returns(table(A=[0.0] * 4)), limits={"lot_size": 1})
    with pytest.raises(bf.InputError, match="only one of the two is adjusted"):
        run(
            table(A=[1]), table(dates, A=[45] * 70), {"open": table(dates, A=[50] * 70)}, fill="open", delay=1
        )


def test_a_field_that_goes_unused_is_noted():
    notes = run(table(A=[1]), fields={"half_spread": table(A=[0.01] * 4)}).about["notes"]
    assert any("Set costs.quoted_spreads" in note for note in notes)


def test_the_rest_of_a_capped_order_is_a_number_of_shares():
    prices, volume = table(A=[50, 100, 25, 25], B=20), table(A=[4000] * 4)
    limits = {"participation": 0.1, "lot_size": 1}
    result = run(table(A=[0.5]), prices, {"volume": volume}, limits=limits)
    assert result.trades["shares"].tolist() == [400, 300, 300]


def test_a_label_follows_fills_at_the_open():
    prices, opens = table(A=[100, 121, 90, 200]), table(A=[100, 110, 99, 100])
    market = bf.Market.from_prices(prices, fields={"open": opens})

    class Watcher(bf.Strategy):
        def decide(self, view):
            return None

        def summarize(self, view, records):
            return {"labels": view.labels()}

    labels = bf.backtest(Watcher(), market, rebalance="daily", fill="open").diagnostics[0].table
    assert labels["A"].tolist() == pytest.approx([99 / 110 - 1, 100 / 99 - 1])
