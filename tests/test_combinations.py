"""What a manager would check, on runs that draw every setting together. BTFACTOR_DRAWS widens the search."""

import os
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from drawn_runs import ALLOCATION_SEED, BARS, HEDGED_SEED, RULES, START, TRADING_LIMITS, Scored, draw, rule_of

import btfactor as bf
from btfactor.data.benchmark import benchmark_weights
from btfactor.engine.loop import Course, loop_until
from btfactor.ledger.hedging import hedged_market

DRAWS = int(os.environ.get("BTFACTOR_DRAWS", 42))
# The last ones each found a fault in a wider search.
SEEDS = sorted({*range(DRAWS), 65, 91, 131, 150, 155, 250})
SEEDS += range(ALLOCATION_SEED, ALLOCATION_SEED + DRAWS // 5)
SEEDS += range(HEDGED_SEED, HEDGED_SEED + DRAWS // 6)
SLACK = 1e-8


def seeds(*rules):
    return pytest.mark.parametrize("seed", [s for s in SEEDS if rule_of(s) in (rules or RULES)])


@cache
def drawn(seed):
    case = draw(seed)
    return case, case.run()


@cache
def unblended(seed):
    case, result = drawn(seed)
    if not case.blended:
        return case, result
    case = replace(draw(seed), blended=False)
    return case, case.run()


def orders_filled(case, result):
    """The trades without hedges and rolls. A roll's two fills count as the change in the contracts held."""
    trades = result.trades
    trades = trades[~trades["asset"].isin(list(result.tables.get("hedge_returns", ())))]
    if "roll" not in trades:
        return trades
    rolled = trades[trades["roll"]].assign(equity=trades["amount"] / trades["weight"])
    rolled = (
        rolled.groupby(["date", "asset"])
        .agg({"shares": "sum", "equity": "first"})
        .query("abs(shares) > 1e-5")
    )
    values = (case.market.frame("contract_price") * case.market.point_values()).stack()
    amounts = rolled["shares"] * values.reindex(rolled.index)
    netted = pd.DataFrame({"amount": amounts, "weight": amounts / rolled["equity"]}).reset_index()
    return pd.concat([trades[~trades["roll"]], netted]).sort_values("date", ignore_index=True)


def bar_growth(market):
    """Dates x assets: of each price in dollars, without the step of a roll."""
    return (1 + market.frame("local_return").fillna(0.0)) * market.frame("fx") / market.frame("fx").shift()


def around_fills(case, result):
    """Fill dates x assets: the weights before and after each fill, and the benchmark's.

    Where exchanges close at different hours, they are at the prices of the close before. So is all that
    fills at the close beside fills at the open.
    """
    market = case.market
    trades = orders_filled(case, result)
    amounts = trades.pivot(index="date", columns="asset", values="amount")
    amounts = amounts.reindex(columns=market.assets).fillna(0.0)
    equity = (trades["amount"] / trades["weight"]).groupby(trades["date"]).first()
    after = case.unhedged(result.positions).reindex(amounts.index)
    benchmark = pd.DataFrame(
        benchmark_weights(hedged_market(market, bf.Settings(**case.terms).hedge)), market.dates, market.assets
    )
    session = 1.0
    flows = result.tables["bars"].get("flow", 0.0)
    if case.terms["fill"] == "open":
        session = (market.frame("close") / market.frame("open")).fillna(1.0)
        flows = 0.0
        after = after / session.loc[after.index]
    if market.clock.staggered:
        growth = (bar_growth(market) / session).loc[after.index]
        after = after / growth
        amounts = amounts / growth
        equity = (result.equity.shift() + flows)[after.index]
        benchmark = benchmark.shift()
    elif case.terms["fill"] == "open":
        moves = 1 + market.frame("return").fillna(0.0)
        growth = moves.where(moves.notna() & market.is_future, 1.0).loc[after.index]
        after = after / growth
        amounts = amounts / growth
        unseen = result.tables["profit"].reindex(columns=market.assets[market.is_future])
        equity = equity - case.unhedged(unseen).sum(axis=1)[after.index]
        benchmark = benchmark.shift() * moves.where(moves.notna() & market.funded, 1.0) / session
        benchmark = benchmark.div(benchmark.sum(axis=1), axis=0)
    return (after - amounts).div(equity, axis=0), after.div(equity, axis=0), benchmark.loc[after.index]


def excesses(weights, benchmark, limits, market, at_open):
    """By limit: dates x assets or groups, how far the weights lie past it."""

    def past(values, bound):
        lowest, highest = bound if isinstance(bound, tuple) else (-bound, bound)
        return pd.DataFrame(np.maximum(lowest - values, values - highest)).clip(lower=0)

    def by_sector(values):
        return values.T.groupby(market.groups["sector"]).sum().T

    found = {}
    if "gross" in limits:
        found["gross"] = past(weights.abs().sum(axis=1), limits["gross"])
    if "net" in limits:
        found["net"] = past(weights.sum(axis=1), limits["net"])
    if "position" in limits:
        found["position"] = past(weights, limits["position"])
    if "margin" in limits:
        rates = (
            market.frame("margin") / market.frame("contract_price").ffill() / market.instruments["multiplier"]
        )
        if market.clock.staggered or at_open:  # at the price before, in its own currency
            rates = rates * (
                1 + market.frame("local_return" if market.clock.staggered else "return").fillna(0.0)
            )
        found["margin"] = past((weights.abs() * rates.loc[weights.index]).sum(axis=1), limits["margin"])
    if "long_only" in limits:
        found["long_only"] = past(weights, (0, np.inf))
    if "no_short" in limits:
        found["no_short"] = past(weights[limits["no_short"]], (0, np.inf))
    if "groups" in limits:
        found["groups.sector"] = past(by_sector(weights), limits["groups"]["sector"])
    if active := limits.get("active"):
        found["active.position"] = past(weights - benchmark, active["position"])
        found["active.groups.sector"] = past(by_sector(weights - benchmark), active["groups"]["sector"])
    return found


@seeds()
def test_no_trade_breaks_a_limit_unless_an_event_names_it(seed):
    case, result = drawn(seed)
    limits = case.terms["limits"]
    before, after, benchmark = around_fills(case, result)
    assert len(after) > 3
    breaches = result.events[result.events["kind"] == "limit_breach"]
    named = set(zip(breaches["date"], breaches["detail"].str.extract(r"limits\.(\S+):")[0], strict=True))
    # Whole lots and dropped orders move each weight a little. The sale of a name that left is forced.
    lot_size, minimum_trade = (TRADING_LIMITS[key] * (key in limits) for key in ("lot_size", "minimum_trade"))
    shares = case.market.frame("close").ffill() * case.market.point_values()
    lots = shares.loc[after.index] * np.where(case.market.is_future, 1, lot_size)
    rounding = (1.1 * lots + minimum_trade).div(result.equity[after.index], axis=0)
    left = ~pd.DataFrame(case.market.member, case.market.dates, case.market.assets).loc[after.index]
    leeway = (rounding + (after - before).abs() * left).sum(axis=1) + SLACK
    was, now = (
        excesses(each, benchmark, limits, case.market, case.terms["fill"] == "open")
        for each in (before, after)
    )
    for key, excess in now.items():
        worse = (excess - was[key]).max(axis=1) > leeway
        assert {(date, key) for date in after.index[worse]} <= named
    overtraded = (after - before).abs().sum(axis=1) > limits.get("turnover", np.inf) + leeway
    assert {(date, "turnover") for date in after.index[overtraded]} <= named
    # No false alarm: each event names a limit that was set, and that the fill did leave broken.
    for date, key in named:
        assert (
            key in limits
            if key == "turnover"
            else date not in after.index or now[key].loc[date].max() > -leeway[date]
        )
    if case.chooses_trades:
        assert {key for date, key in named if date > after.index[0]} <= {"turnover"}


@seeds("index fund", "top k", "long quantiles", "long risk parity", "long minimum variance")
def test_a_long_only_fund_never_borrows_to_buy(seed):
    case, result = drawn(seed)
    funded = case.market.assets[case.market.funded]
    before, after, _ = (weights[funded] for weights in around_fills(case, result))
    # Costs are paid from cash after the fill, so a fund may owe that much.
    # A blend also follows its strategies' own such debts, and the drift of those that do not decide.
    slack = 0.005 if case.blended else SLACK
    assert (after.sum(axis=1) <= np.maximum(before.sum(axis=1), 1) + slack).all()
    # A withdrawal is owed until its sales fill.
    owed = -result.tables["bars"].get("flow", 0 * result.equity).clip(upper=0).cumsum() / result.equity
    if "hedge_returns" in result.tables:  # and so is a hedge's loss
        losses = result.tables["profit"][result.tables["hedge_returns"].columns].sum(axis=1).clip(upper=0)
        owed -= losses.cumsum() / result.equity
    if case.market.clock.staggered:  # and what the prices of its orders rose by after they were sized
        amounts = orders_filled(case, result).pivot(index="date", columns="asset", values="amount")
        moves = 1 - 1 / bar_growth(case.market)
        if case.terms["fill"] == "open":
            moves = 1 - (1 - moves) * (case.market.frame("close") / case.market.frame("open")).fillna(1.0)
        risen = (amounts * moves)[funded].sum(axis=1).clip(lower=0)
        owed += risen.cumsum()[owed.index] / result.equity
    assert (result.weights[funded].sum(axis=1) - owed).max() < 1 + result.metrics["annual_cost"] + SLACK


@seeds("index fund", "neutral optimiser", "top k")
def test_every_fill_is_on_the_side_that_the_rule_chose(seed):
    case, result = unblended(seed)
    if case.terms.get("flows") is not None:
        case = case.changed(flows=None)
        result = case.run()
    sides = np.sign(result.requested - result.diagnostic("firm"))
    # An order to close does so, whatever became of the earlier orders that were on their way.
    sides = sides.mask(result.requested == 0, 0.0)
    dates = case.market.dates
    due = dates.get_indexer(sides.index) + case.terms["delay"]
    trades = orders_filled(case, result)
    rows = np.searchsorted(due, dates.get_indexer(trades["date"]), side="right") - 1
    chosen = sides.to_numpy()[rows, sides.columns.get_indexer(trades["asset"])]
    left = ~case.market.member[
        dates.get_indexer(trades["date"]), case.market.assets.get_indexer(trades["asset"])
    ]
    assert (left | (chosen == 0) | (np.sign(trades["amount"]) == chosen)).all()
    if case.name == "top k":
        weights = case.unhedged(result.weights)
        assert (weights > 0).sum(axis=1).max() <= 6
        assert weights.sum(axis=1).iloc[-20:].max() > (
            0.5 if "participation" in case.terms["limits"] else 0.75
        )


@seeds("index fund", "neutral optimiser")
def test_dearer_trading_brings_no_more_of_it(seed):
    case = draw(seed)
    # A pattern names the futures too.
    rates = ({"A*": bps} if case.market.is_future.any() else bps for bps in (5, 100))
    cheap, dear = (case.changed(costs=case.terms["costs"] | {"trade_bps": bps}).run() for bps in rates)
    assert dear.metrics["turnover"] <= cheap.metrics["turnover"]
    assert dear.metrics["annual_cost"] <= 20 * cheap.metrics["annual_cost"]


@seeds()
def test_a_blend_of_one_and_a_replay_equal_the_strategy(seed):
    case, alone = unblended(seed)
    blend = case.run(bf.Blend([(case.strategy, 1.0)]))
    np.testing.assert_allclose(blend.equity, alone.equity, rtol=1e-9)
    case, result = drawn(seed)
    terms = {key: value for key, value in case.terms.items() if key != "rebalance"}
    pd.testing.assert_series_equal(bf.replay(result.requested, case.market, **terms).equity, result.equity)


@seeds()
def test_a_run_that_is_saved_and_taken_up_on_newer_data_keeps_its_bits(seed):
    case, result = drawn(seed)
    settings = bf.Settings(**case.terms)
    stop = np.random.default_rng(seed).integers(START + 1, BARS - 3)
    state = None
    for bar in (stop, stop + 1, len(case.market.dates) - 1):
        known = case.market.until(case.market.dates[bar])
        loop = loop_until(case.whole, known, settings, Course(bar, cache=False, jobs=1), state)
        loop.advance(bar)
        state = pickle.loads(pickle.dumps(loop.state()))
    np.testing.assert_array_equal(loop.ledger.finish().equities, result.equity)


@seeds("neutral optimiser")
def test_a_constant_added_to_neutral_forecasts_changes_nothing(seed):
    case, result = drawn(seed)
    lifted = replace(case, strategy=Scored(portfolio=case.strategy.portfolio, level=3e-3)).run()
    np.testing.assert_allclose(lifted.weights, result.weights, atol=1e-5)


@seeds()
def test_the_bridge_charges_the_costs_that_were_paid(seed):
    case, result = drawn(seed)
    steps = result.tables["bridge_returns"]
    bars = result.measured
    units = result.tables["bars"].get("units", 1 + 0 * result.equity)
    grown = (units / units.shift())[bars.index]
    before = bars["equity"] / (1 + bars["return"])
    for step in "spread", "commission", "tax", "impact", "borrow", "financing":
        column = "cost_trading" if step == "commission" else f"cost_{step}"
        paid = bars.get(column, 0 * before)
        # Only the fills at a bar's own close come after its flow, and share their costs with it.
        after_flow = 0 * before
        if case.terms["fill"] == "close" and step not in ("borrow", "financing"):
            after_flow = result.tables["bars"].get(column, after_flow)[bars.index]
        expected = after_flow + (paid - after_flow) * grown
        np.testing.assert_allclose(steps[step], -expected / before, atol=1e-13)
    np.testing.assert_allclose(steps.drop(columns="net").sum(axis=1), bars["return"], atol=1e-13)
    np.testing.assert_allclose(steps["net"], bars["return"], atol=1e-13)


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if seed >= HEDGED_SEED])
def test_a_hedged_runs_forwards_follow_its_fills_and_its_splits_add_up(seed):
    case, result = drawn(seed)
    market = case.market
    assert result.tables["hedge_returns"].any().any()
    np.testing.assert_allclose(
        result.tables["profit"].sum(axis=1), result.tables["bars"]["profit"], atol=1e-6
    )
    filled = result.positions.loc[orders_filled(case, result)["date"].unique()]
    for code in {"JPY", "GBP"}.intersection(market.instruments["currency"]):
        names = market.assets[market.funded & (market.instruments["currency"] == code)]
        # A forward knows the shares, but not their last move in their own currency.
        local = 1 + market.frame("local_return").fillna(0.0).loc[filled.index, names]
        held = (filled[names] / local).sum(axis=1)
        np.testing.assert_allclose(filled.get(f"{code} forward", 0.0), -held, atol=1e-6)
    if "currency_returns" in result.tables:
        parts = result.tables["currency_returns"]
        np.testing.assert_allclose(parts.sum(axis=1), result.measured["return"], atol=1e-13)
    if "group_attribution" in result.tables:
        active = (result.measured["return"] - result.measured["benchmark"]).mean() * result.bars_per_year
        assert result.tables["group_attribution"]["total"].sum() == pytest.approx(active)
