"""The ledger on several currencies and exchanges, against a broker's book of shares."""

import math

import numpy as np
import pandas as pd
import pytest
from global_markets import world

import btfactor as bf
from btfactor.errors import InputError

CAPITAL = 1e6
LOCAL_FEES = {"US": (0.005, 1.0), "JP": (0.4, 150.0), "UK": (0.3, 600.0)}


def drawn_weights(prices, seed, every=9):
    """Only on days before a session of all three exchanges. Waiting orders have a test of their own."""
    all_open = prices.closes.notna().all(axis=1).shift(-1, fill_value=False)
    dates = prices.closes.index[all_open][::every]
    values = np.random.default_rng(seed).normal(0.1, 0.15, (len(dates), prices.closes.shape[1]))
    return pd.DataFrame(values, dates, prices.closes.columns)


def in_shares(prices, weights, fill="close", bps=0.0, fees=False):
    """Dollars at each close: of the account, and earned by exchange rates. Nothing here knows a return."""
    names = list(prices.closes)
    dollars = prices.dollars()
    multipliers = prices.instruments.get("multiplier", dict.fromkeys(names, 1.0))
    cash = CAPITAL
    shares = dict.fromkeys(names, 0.0)
    last = dict.fromkeys(names, 0.0)
    rates = dict.fromkeys(names, 0.0)
    due = None
    rows = {}
    for date in prices.closes.dropna(how="all").index:
        by_rates = 0.0
        for name in names:
            price = (prices.opens if fill == "open" else prices.closes).at[date, name]
            last[name] = last[name] if math.isnan(price) else price
            by_rates += shares[name] * multipliers[name] * last[name] * (dollars.at[date, name] - rates[name])
            rates[name] = dollars.at[date, name]
        if due is not None:
            values = {name: last[name] * multipliers[name] * rates[name] for name in names}
            for name in names:
                bought = due[name] - shares[name]
                per_share, minimum = LOCAL_FEES[name[:2]] if fees else (0.0, 0.0)
                fee = abs(bought) * (values[name] * bps / 1e4 + per_share * rates[name])
                cash -= bought * values[name] + max(fee, minimum * rates[name])
                shares[name] += bought
        for name in names:
            close = prices.closes.at[date, name]
            last[name] = last[name] if math.isnan(close) else close
        values = pd.Series({name: last[name] * multipliers[name] * rates[name] for name in names})
        equity = cash + sum(shares[name] * values[name] for name in names)
        rows[date] = equity, by_rates
        due = weights.loc[date] * equity / values if date in weights.index else None
    return pd.DataFrame(rows.values(), list(rows), ["equity", "by_rates"])


@pytest.mark.parametrize("fill", ["close", "open"])
@pytest.mark.parametrize("seed", range(3))
def test_a_book_of_shares_and_currencies_agrees(seed, fill):
    prices = world(seed)
    table = prices.instruments
    table["multiplier"] = [1.0, 10.0, 1.0, 100.0, 1.0, 0.5]
    table[["fee", "least"]] = [LOCAL_FEES[name[:2]] for name in table.index]
    weights = drawn_weights(prices, seed)
    costs = {"trade_bps": 2, "per_share": "fee", "minimum_commission": "least"}
    result = bf.replay(weights, prices.market(), fill=fill, costs=costs)
    expected = in_shares(prices, weights, fill, bps=2, fees=True)
    np.testing.assert_allclose(result.equity, expected["equity"], rtol=1e-10)

    parts = result.tables["currency_returns"]
    np.testing.assert_allclose(parts.sum(axis=1), result.measured["return"], atol=1e-14)
    by_rates = (expected["by_rates"] / expected["equity"].shift()).loc[parts.index]
    np.testing.assert_allclose(parts["currency"].iloc[1:], by_rates.iloc[1:], atol=1e-12)
    profit = result.tables["currency_profit"]
    assert profit.index.tolist() == ["GBP", "JPY", "USD"]
    assert profit.at["USD", "currency"] == 0
    yearly = parts[["local", "currency"]].mean() * result.bars_per_year
    np.testing.assert_allclose(profit[["local", "currency"]].sum(), yearly)


def test_one_fee_for_all_is_in_the_accounts_currency_and_a_gap_is_filled_in_it_too():
    prices = world()
    weights = drawn_weights(prices, 0).iloc[:1]
    flat = bf.replay(weights, prices.market(), costs={"minimum_commission": 7})
    assert flat.trades["cost"].tolist() == [7.0] * 6
    rules = bf.replay(weights, prices.market(), costs={"minimum_commission": {"JP*": 1500}})
    yen = prices.dollars().at[rules.trades["date"][0], "JP0"]
    np.testing.assert_allclose(rules.trades["cost"], 1500 * yen)


def test_lots_are_whole_shares_at_the_quoted_price():
    prices = world()
    trades = bf.replay(drawn_weights(prices, 1).iloc[:1], prices.market(), limits={"lot_size": 10}).trades
    date = trades["date"][0]
    assert (trades["shares"] % 10 == 0).all()
    np.testing.assert_allclose(trades["price"], prices.closes.loc[date, trades["asset"]])
    dollars = prices.dollars().loc[date, trades["asset"]].to_numpy()
    np.testing.assert_allclose(trades["amount"], trades["shares"] * trades["price"] * dollars)
    assert trades["currency"].tolist() == ["JPY", "JPY", "GBX", "GBX", "USD", "USD"]


@pytest.mark.parametrize(("local", "yen", "fills"), [(0.1, -0.05, False), (0.06, 0.06, True)])
def test_a_price_limit_is_on_the_local_move(local, yen, fills):
    prices = world()
    before, day = prices.closes.index[3:5]
    prices.closes.loc[day, "JP0"] = prices.closes.at[before, "JP0"] * (1 + local)
    prices.fx.loc[day] = prices.fx.loc[before] * [1, 1 / (1 + yen), 1]
    result = bf.replay(pd.DataFrame({"JP0": 1.0}, [before]), prices.market(), limits={"daily_move": 0.1})
    assert (result.trades["date"][0] == day) == fills


def test_an_order_waits_out_a_holiday_while_the_position_moves_with_its_currency():
    prices = world()
    # This vendor repeats the last price while Tokyo is shut, from 27 April to 6 May.
    market = prices._replace(closes=prices.closes.ffill()).market()
    weights = pd.DataFrame({"JP0": [1.0, 0.5]}, pd.to_datetime(["2019-04-10", "2019-04-26"]))
    result = bf.replay(weights, market)
    assert result.trades["date"].tolist() == list(pd.to_datetime(["2019-04-11", "2019-05-07"]))
    shut = slice("2019-04-29", "2019-05-06")
    expected = result.weights["JP0"].shift() * prices.dollars()["JP0"].pct_change()
    np.testing.assert_allclose(result.returns[shut], expected[shut], atol=1e-14)
    assert bf.replay(weights, market, end="2019-05-06").about["frozen"] == {}


@pytest.mark.parametrize("to_japan", [0.6, 0.5, 0.3])
def test_a_shut_exchange_swaps_its_names_in_full_and_nothing_is_bought_on_credit(to_japan):
    prices = world()
    still = prices._replace(closes=prices.closes * 0 + 100, fx=prices.fx * 0 + 1)
    rows = [{"JP0": 0.5, "US0": 0.5}, {"JP1": to_japan, "US1": 1 - to_japan}]
    weights = pd.DataFrame(rows, pd.to_datetime(["2019-04-10", "2019-04-30"])).fillna(0.0)
    held = bf.replay(weights, still.market()).weights
    assert held.sum(axis=1).max() < 1 + 1e-12
    # What leaves Japan on balance could not be spent in New York, and stays in cash.
    expected = {"JP0": 0.0, "JP1": to_japan, "US0": 0.0, "US1": min(1 - to_japan, 0.5)}
    assert held.loc["2019-05-07", list(expected)].to_dict() == pytest.approx(expected)


class Equal(bf.Strategy):
    def forecast(self, view):
        return view.assets.str.startswith("JP") + np.arange(len(view.assets)) / 100


def test_a_rule_that_decides_on_a_holiday_orders_for_the_next_session():
    terms = {"start": "2019-04-30", "end": "2019-05-20", "cache": False, "jobs": 1}
    trades = bf.backtest(Equal(portfolio=bf.TopK(2, 1)), world().market(), **terms).trades
    assert trades["asset"].tolist() == ["JP0", "JP1"]
    assert (trades["date"] == "2019-05-07").all()


def test_weights_by_cap_on_a_holiday_are_those_of_the_last_session_in_dollars():
    prices = world()
    market = prices.market(fields={"market_cap": prices.closes * 1e6})
    rule = bf.Quantiles(fraction=0.5, long_only=True, weighting="cap")
    weights = bf.backtest(Equal(portfolio=rule), market, rebalance=["2019-04-30"], cache=False).requested
    caps = (prices.closes * prices.dollars()).ffill().loc["2019-04-30", ["JP0", "JP1", "US1"]]
    np.testing.assert_allclose(weights.iloc[0][caps.index], caps / caps.sum())


def test_a_delisting_is_local_and_nothing_moves_with_the_currency_after_it():
    prices = world()
    before, day = prices.closes.index[10:12]
    prices.closes.loc[day:, "JP0"] = np.nan
    gone = pd.DataFrame({"asset": ["JP0"], "date": [day], "return": [-0.4]})
    result = bf.replay(pd.DataFrame({"JP0": 1.0}, prices.closes.index[:1]), prices.market(delistings=gone))
    yen = prices.dollars()["JP0"]
    assert result.returns[day] == pytest.approx(
        result.weights.at[before, "JP0"] * (0.6 * yen[day] / yen[before] - 1)
    )
    assert result.equity[day:].nunique() == 1


def test_a_write_off_is_settled_with_what_the_currency_did_meanwhile():
    prices = world(bars=130)
    prices.closes.iloc[10:110, 2] = np.nan
    result = bf.replay(pd.DataFrame({"JP0": 1.0}, prices.closes.index[:1]), prices.market())
    assert result.events["kind"].tolist() == ["stale_exit", "reopening"]
    value = (prices.closes * prices.dollars())["JP0"]
    back = result.events["date"].iloc[1]
    profit = CAPITAL / value.iloc[0] * (value[back] - value.iloc[1])
    assert result.equity[back] == pytest.approx(CAPITAL + profit, rel=1e-12)
    local = prices.closes["JP0"]
    earned = result.tables["currency_returns"]["local"][back] * result.equity.shift()[back]
    assert earned == pytest.approx(result.events["value"].iloc[0] * (local[back] / local.iloc[9] - 1))


def test_no_order_fills_before_a_close_that_its_decision_read():
    prices = world()
    weights = drawn_weights(prices, 0)
    with pytest.raises(InputError, match="delay is 0, and XLON and XNYS and XTKS close at different hours"):
        bf.replay(weights, prices.market(), delay=0)
    assert bf.replay(weights, prices.market().resample("weekly")).about["delay"] == 1

    unnamed = prices.market(instruments=prices.instruments[["currency"]])
    assert bf.replay(weights, unnamed.resample("weekly")).about["delay"] == 1
    for delay, is_flagged in (0, True), (1, False):
        titles = [caution.title for caution in bf.replay(weights, unnamed, delay=delay).cautions]
        assert ("Fills in the past" in titles) == is_flagged


@pytest.mark.parametrize(("calendars", "fill", "least"), [
    (["XNYS", "XTSE"], "close", 0), (["XNYS", "XTKS"], "open", 1), (["CMES", "XNZE"], "open", 2),
])  # fmt: skip
def test_the_least_delay_goes_by_the_exchanges_hours(calendars, fill, least):
    prices = world().closes[["US0", "US1"]]
    table = pd.DataFrame({"calendar": calendars}, prices.columns)
    assert bf.Market.from_prices(prices, instruments=table).clock.least_delay(fill == "open") == least


def test_opening_shares_on_a_holiday_are_valued_at_that_days_rate():
    prices = world()
    date = pd.Timestamp("2019-05-02")
    assert np.isnan(prices.closes.at[date, "JP0"])
    initial = {"JP0": {"shares": 100}, "cash": {"amount": 0}}
    result = bf.replay(pd.DataFrame({"JP0": 1.0}, [date]), prices.market(), initial=initial, start=date)
    assert result.opening == date
    worth = 100 * prices.closes["JP0"].ffill()[date] * prices.dollars().at[date, "JP0"]
    assert result.equity.iloc[0] == pytest.approx(worth, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "right"),
    [("USDEUR", "1 / EURUSD"), ("USDJPY", "EURJPY / EURUSD"), ("GBPJPY", "EURJPY / EURGBP")],
)
def test_pairs_that_contradict_each_other_are_refused(name, right):
    prices = world(bars=30)
    rates = prices.fx.eval(right)
    # Another hour's fixing is a little off every day, and far off on the day of a shock.
    fixed_later = rates * np.where(np.arange(30) == 12, 1.15, 1.01)
    prices.market(fx=prices.fx.assign(**{name: fixed_later}))
    with pytest.raises(bf.InputError, match=f"{name}.*quoted the other way"):
        prices.market(fx=prices.fx.assign(**{name: 1 / rates}))


def test_a_fee_for_several_currencies_is_refused_although_a_later_rule_replaces_it():
    tables = world()
    market = tables.market(fields={"fee": tables.closes * 0 + 1})
    targets = pd.DataFrame(0.5, market.dates[:1], ["JP0", "US0"])
    with pytest.raises(bf.InputError, match="gives 5 to assets in"):
        bf.replay(targets, market, costs={"minimum_commission": {"*": 5, "2019-08-01": "fee"}})
