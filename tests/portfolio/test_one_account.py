"""Worked runs in which a rule meets a delay, a halt, a cost or a limit."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from small_markets import table

DATES = pd.bdate_range("2019-01-01", periods=400)
FUND = {"costs": {"trade_bps": 10}, "limits": {"long_only": True}}


def stocks(seed=0):
    random = np.random.default_rng(seed)
    values = 0.01 * random.standard_normal((400, 1)) + 0.015 * random.standard_normal((400, 20))
    return pd.DataFrame(values, DATES, [f"S{number:02d}" for number in range(20)])


class Given(bf.Strategy):
    def forecast(self, view):
        return view.latest("score")


def run(rule, scores, returns=None, traded=None, **terms):
    returns = stocks() if returns is None else returns
    fields = {"score": returns * 0 + scores, "traded_value": returns * 0 + 1e9 if traded is None else traded}
    market = bf.Market.from_returns(returns, fields=fields, benchmark="equal_weight")
    strategy = rule if isinstance(rule, bf.Strategy) else Given(portfolio=rule)
    terms = {"start": "2020-01-01", "rebalance": "daily", "jobs": 1, "cache": False} | terms
    return bf.backtest(strategy, market, **terms)


def halted(returns, names, first, last=None):
    traded = returns * 0 + 1e9
    traded.loc[first:last, names] = returns.loc[first:last, names] = 0.0
    return {"returns": returns, "traded": traded}


def yearly_turnover(result):
    return result.measured["turnover"].iloc[4:].mean() * result.bars_per_year


def titles(result):
    return {caution.title: caution.text for caution in result.cautions}


@pytest.mark.parametrize("limits", [{"net": 0}, {"net": 0.01}, {"long_only": True, "net": (1, 1)}])
def test_a_regressions_intercept_does_not_raise_turnover(limits):
    noise = 3e-4 * stocks(1) / 0.018
    aim = {"tracking_error": 0.03} if "long_only" in limits else {"volatility": 0.1}
    rule = bf.Optimal(**aim, expected_returns=True)
    plain, lifted = (run(rule, noise + level, costs={"trade_bps": 5}, limits=limits) for level in (0, 3e-4))
    assert lifted.metrics["turnover"] == pytest.approx(plain.metrics["turnover"], rel=0.1)


def test_costs_still_count_while_the_risk_target_is_out_of_reach():
    rule = bf.Optimal(tracking_error=0.005)
    data = halted(stocks() * ([2] + [1] * 19), "S00", DATES[255])
    cheap, dear = (run(rule, 0.0, **data, **FUND | {"costs": {"trade_bps": bps}}) for bps in (1, 500))
    assert yearly_turnover(dear) < yearly_turnover(cheap) / 2
    assert dear.events["detail"].str.startswith("portfolio.tracking_error").sum() > 100
    assert "Risk target missed" in bf.tear_sheet(dear).html


@pytest.mark.parametrize(("expected", "net"), [(0.03, 1.0), (0.08, 2.0)])
def test_it_borrows_only_to_earn_more_than_the_interest(expected, net):
    rule = bf.Optimal(volatility=0.6, expected_returns=True)
    costs = {"trade_bps": 1, "financing_bps_per_year": 500}
    result = run(rule, expected / 52, rebalance="weekly", costs=costs, limits={"gross": 2})
    assert result.weights.sum(axis=1).median() == pytest.approx(net, abs=0.05)


@pytest.mark.parametrize("rule", [bf.Optimal(volatility=0.1), bf.TopK(5, 1)])
def test_a_volatility_target_is_refused_with_a_rule_that_chooses_trades(rule):
    with pytest.raises(bf.InputError, match=r"volatility_target.*volatility: 0\.1"):
        run(rule, np.arange(20), limits={"gross": 5, "volatility_target": 0.2})


@pytest.mark.parametrize("after", [np.nan, 0.0])
@pytest.mark.parametrize("costs", [{}, {"trade_bps": 1}, {"trade_bps": 30, "impact": 1}])
def test_a_bet_is_closed_once_its_forecast_is_gone(costs, after):
    scores = stocks() * 0 + np.arange(20)
    scores.loc["2020-02-10":] = after
    gross = run(bf.Optimal(volatility=0.1), scores, rebalance="weekly", costs=costs).weights.abs().sum(axis=1)
    assert gross["2020-02-07"] > 0.5
    assert gross["2020-03-20":].max() < 1e-6


def test_a_forecast_may_miss_a_day():
    scores = stocks() * 0 + np.arange(20)
    scores.loc["2020-02-10"] = np.nan
    gross = run(bf.Optimal(volatility=0.1), scores, costs={"trade_bps": 5}).weights.abs().sum(axis=1)
    assert gross["2020-02-12"] > 0.9 * gross["2020-02-07"]


@pytest.mark.parametrize("timing", [{"delay": 0}, {"delay": 1}, {"delay": 3}])
def test_an_index_fund_without_a_forecast_hardly_trades_and_never_for_dust(timing):
    costs = {"trade_bps": 5, "minimum_commission": 5}
    result = run(bf.Optimal(tracking_error=0.03), 0.0, costs=costs, limits={"long_only": True}, **timing)
    assert yearly_turnover(result) < 0.01
    assert (result.trades["amount"].abs() > 10 * result.trades["cost"]).all()
    assert result.weights.sum(axis=1).iloc[-1] == pytest.approx(1, abs=0.001)


def test_a_trade_is_filled_as_the_shares_that_were_chosen():
    """Half of 1,000 is held, and a tenth more is bought. The price doubles before the fill."""
    market = bf.Market.from_prices(table(A=[10, 10, 10, 20], B=[10] * 4))
    weights = table(A=[0.5, np.nan, 0.6], B=[np.nan] * 3)
    weights.attrs = {"adjust": True, "trades": '{"2020-01-08": [[], null]}'}
    assert bf.replay(weights, market, capital=1000).trades["amount"].tolist() == pytest.approx([500, 200])


class Keep(bf.Strategy):
    reads: str = "weights"
    as_series: bool = False

    def decide(self, view):
        if not view.weights.any():
            return view.benchmark_weights
        weights = getattr(view, self.reads)
        if self.reads == "held" and view.bar < 266:
            return None
        return pd.Series(weights, view.assets) if self.as_series else np.where(view.universe, weights, 0)


@pytest.mark.parametrize("terms", [{}, {"delay": 3}, {"delay": 0, "limits": {"position": 0.05}}, FUND])
@pytest.mark.parametrize(
    "keep", [Keep(), Keep(as_series=True), Keep(reads="held"), Keep(reads="firm_weights")]
)
def test_asking_for_the_weights_held_is_no_order(keep, terms):
    assert run(keep, 0.0, **terms).trades["date"].nunique() == 1


def test_a_target_that_is_given_again_trades_the_drift_even_if_the_weights_were_read():
    class Equal(bf.Strategy):
        looks: bool

        def decide(self, view):
            if self.looks:
                view.record("weights", view.weights)
            return np.full(20, 0.05)

    pd.testing.assert_frame_equal(run(Equal(looks=True), 0.0).trades, run(Equal(looks=False), 0.0).trades)


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_the_cash_of_a_blocked_purchase_is_not_spent_twice(delay):
    scores = stocks() * 0 + np.arange(20)
    scores.loc["2020-01-31":, ["S00", "S01"]] = 100
    data = halted(stocks(), ["S00", "S01"], "2020-02-03", "2020-02-28")
    terms = {"rebalance": "weekly", "delay": delay, "limits": {"long_only": True}}
    assert run(bf.Optimal(tracking_error=0.05), scores, **data, **terms).weights.sum(axis=1).max() < 1 + 1e-9


@pytest.mark.parametrize("rebalance", ["daily", ["2020-01-01", "2020-01-06"]])
def test_top_k_fills_a_free_slot_in_full_and_waits_for_the_other(rebalance):
    returns = pd.DataFrame(0.0, pd.bdate_range("2020-01-01", periods=12), list("ABCD"))
    scores = returns + np.array([4, 3, 2, 1])
    scores.iloc[3:] = [2, 1, 4, 3]
    data = halted(returns, "B", "2020-01-07", "2020-01-10")
    weights = run(bf.TopK(2, 2), scores, **data, rebalance=rebalance).weights
    assert weights.loc["2020-01-10"].tolist() == pytest.approx([0, 0.475, 0.475, 0])
    assert weights.loc["2020-01-13"].tolist() == pytest.approx([0, 0, 0.475, 0.475])


@pytest.mark.parametrize("hold", [2, 5])
def test_top_k_buys_its_first_book_at_the_pace_of_the_turnover_limit(hold):
    result = run(bf.TopK(hold, 2), np.arange(20), stocks() * 0, rebalance=5, limits={"turnover": 0.2})
    assert result.measured["turnover"].max() < 0.2 + 1e-9
    assert result.achieved.sum(axis=1).iloc[5] > 0.94
    assert (result.weights.iloc[-1] > 0).sum() == hold


@pytest.mark.parametrize(("limits", "net"), [({"net": (1, 1)}, 1.0), ({"gross": 0.5}, 0.5)])
def test_top_k_sizes_its_book_to_the_limits(limits, net):
    result = run(bf.TopK(5, 1), stocks(1), rebalance="weekly", limits=limits)
    assert result.achieved.sum(axis=1).median() == pytest.approx(net, abs=0.01)
    assert (result.weights > 0).sum(axis=1).max() == 5


@pytest.mark.parametrize("limits", [{}, {"minimum_trade": 30_000}, {"net": (1, 1)}, {"position": 0.13}])
@pytest.mark.parametrize("turnover", [0.1, 0.3])
def test_top_k_under_turnover_stays_spread_and_keeps_swapping(turnover, limits):
    result = run(
        bf.TopK(8, 2), stocks(1), start=DATES[0], rebalance=3, limits=limits | {"turnover": turnover}
    )
    late = result.weights.iloc[-100:]
    assert late.sum(axis=1).mean() > 0.8
    assert late.max(axis=None) < 0.25
    assert (late > 0).sum(axis=1).between(6, 9 if "net" in limits else 8).all()
    assert (late > 0).any().sum() > 10


def test_top_k_does_not_finish_buying_a_name_that_was_stopped_out():
    class Stopped(Given):
        def watch(self, view):
            return bf.adjust(0, ["S19"]) if view.date == pd.Timestamp("2020-01-06") else None

    scores = stocks() * 0 + np.arange(20)
    scores.loc["2020-01-06":, "S19"] = np.nan
    result = run(Stopped(portfolio=bf.TopK(2, 1)), scores, rebalance=5, limits={"turnover": 0.2})
    assert result.trades.query("asset == 'S19'")["amount"].gt(0).tolist()[:2] == [True, False]
    assert result.trades.query("asset == 'S19' and amount > 0")["date"].nunique() == 1


def test_a_small_index_fund_does_not_borrow_for_the_sales_that_it_drops():
    terms = {"capital": 20_000, "limits": {"long_only": True, "minimum_trade": 700}}
    invested = run(bf.Optimal(tracking_error=0.05), stocks(1).cumsum(), **terms).weights.sum(axis=1)
    assert invested.iloc[1:].between(0.9, 1 + 1e-9).all()


def test_a_levered_blend_of_an_optimiser_keeps_its_leverage():
    blend = bf.Blend([(Given(portfolio=bf.Optimal(tracking_error=0.03)), 2.0)])
    result = run(blend, 0.0, stocks() - 0.002, rebalance="weekly", delay=0, limits={"gross": 2})
    assert result.achieved.sum(axis=1).between(1.97, 2.03).all()


def test_a_strategys_own_limits_apply_to_it_in_a_blend():
    few = Given(portfolio=bf.Quantiles(fraction=0.1, long_only=True))
    result = run(bf.Blend([(few, 0.5, {"limits": {"position": 0.2}})]), stocks(1), rebalance="weekly")
    assert result.achieved.max(axis=None) == pytest.approx(0.1)


def test_orders_for_a_blend_buy_its_whole_book_from_cash():
    market = bf.Market.from_returns(stocks(), fields={"score": stocks(1).cumsum()}, benchmark="equal_weight")
    blend = bf.Blend([(Given(portfolio=bf.Optimal(tracking_error=0.03)), 1.0)])
    settings = bf.Settings(start="2020-01-01", rebalance="daily", **FUND)
    holdings = pd.DataFrame({"asset": ["cash"], "amount": [1e6]})
    orders = bf.orders(blend, holdings, market=market, settings=settings, date=DATES[-5])
    assert orders.table["amount"].sum() == pytest.approx(1e6, rel=0.01)


def test_optimised_strategies_in_a_blend_plan_within_its_limits_or_their_own():
    fund = Given(portfolio=bf.Optimal(tracking_error=0.05))
    blend = bf.Blend([(fund, 0.6), (Given(portfolio=bf.Optimal(tracking_error=0.02)), 0.4)])
    result = run(blend, np.arange(20), rebalance="weekly", **FUND)
    assert result.weights.sum(axis=1).iloc[2:].between(0.99, 1.01).all()
    assert result.metrics["tracking_error"] < 0.05
    overlay = Given(portfolio=bf.Optimal(volatility=0.05))
    blend = bf.Blend([(fund, 1.0), (overlay, 0.5, {"limits": {"net": 0}})])
    result = run(blend, np.arange(20), rebalance="weekly", limits={"net": (1, 1)})
    assert result.about["changed_by_limits"] < 0.01
    assert result.weights.min(axis=None) < 0


def test_a_cost_in_the_bridge_is_a_loss_in_a_fund_that_trades_lots():
    market = bf.Market.from_prices(50 * (1 + stocks()).cumprod(), fields={"score": stocks(1).cumsum()})
    terms = {"costs": {"trade_bps": 15, "sales_tax_bps": 10}, "limits": {"long_only": True, "lot_size": 100}}
    strategy = Given(portfolio=bf.Optimal(volatility=0.1))
    result = bf.backtest(strategy, market, start="2020-01-01", rebalance="daily", **terms)
    paid = result.trades[["commission", "tax"]].sum() / 1e6
    np.testing.assert_allclose(result.tables["bridge"].loc[paid.index, "total_return"], -paid, rtol=0.15)


def test_a_frozen_holding_that_drifts_past_its_limit_is_drift():
    data = halted(stocks(), "S19", DATES[270])
    data["returns"].iloc[270:, :-1] -= 0.002
    limits = {"long_only": True, "active": {"position": 0.01}}
    result = run(bf.Optimal(tracking_error=0.1), np.arange(20), **data, rebalance="weekly", limits=limits)
    assert "limit_breach" not in set(result.events["kind"])
    worst = result.tables["drift"].set_index("limit").loc["active.position"]
    assert abs(worst["value"]) > abs(worst["bound"]) == 0.01


def test_a_breach_names_its_setting_asset_bound_and_value():
    """The benchmark holds half in each, and the position limit allows no more than a tenth."""
    market = bf.Market.from_prices(table(A=[1] * 3, B=[1] * 3), benchmark="equal_weight")
    limits = {"position": 0.1, "active": {"position": 0.3}}
    events = bf.replay(table(A=[0.05], B=[0.1]), market, limits=limits).events
    (breach,) = events[events["kind"] == "limit_breach"].itertuples()
    assert (breach.asset, breach.value) == ("A", pytest.approx(-0.4))
    assert breach.detail == "limits.active.position: A is at -0.4, below -0.3"


def test_the_worst_drift_is_reported_and_is_no_breach():
    """Both legs rise by half, so 1,000 of equity carries 1,500."""
    market = bf.Market.from_prices(table(A=[2, 2, 3, 2.5], B=[2, 2, 3, 2.5]))
    result = bf.replay(table(A=[0.5], B=[-0.5]), market, limits={"gross": 1, "net": 0})
    (drift,) = result.tables["drift"].itertuples(index=False)
    assert drift == ("gross", "", 1, 1.5, market.dates[2], pytest.approx(2 / 3))
    assert "limits.gross reached 1.50 on 2020-01-08" in titles(result)["Drift past limits"]
    assert result.events.empty
    assert "The worst drift past each limit" in bf.tear_sheet(result).html


def test_a_limit_that_changes_the_book_a_great_deal_is_named():
    rule = bf.Quantiles(fraction=0.1, long_only=True)
    text = titles(run(rule, stocks(1), rebalance="weekly", limits={"position": 0.1}))["Changed by limits"]
    assert "by 80% of their gross weight, most often through limits.position" in text
    assert "Changed by limits" not in titles(
        run(rule, stocks(1), rebalance="weekly", limits={"position": 0.45})
    )


def test_a_slow_launch_is_named_and_a_quick_free_one_is_not():
    rule = bf.Quantiles(fraction=1, long_only=True)
    slow = run(rule, 0.0, rebalance="weekly", limits={"turnover": 0.2})
    assert "Tracking error" in titles(slow)["Launch from cash"]
    assert "Launch from cash" not in titles(run(rule, 0.0, rebalance="weekly"))


@pytest.mark.parametrize(
    "fractions", [np.linspace(0.1, 0.5, 400), np.where(np.arange(400) // 7 % 2, 0.2, 0.4)]
)
def test_tranches_outlast_a_change_of_parameters(fractions):
    scores = stocks(1)

    class Varying(bf.Strategy):
        def decide(self, view):
            rule = bf.Quantiles(fraction=fractions[view.bar], tranches=3, long_only=True)
            return rule(view, view.latest("score"))

    requested = run(Varying(), scores).requested
    best = scores.rank(axis=1, ascending=False).le(np.floor(20 * fractions + 1e-9), axis=0)
    expected = best.div(best.sum(axis=1), axis=0).rolling(3).mean()
    np.testing.assert_allclose(requested.iloc[2:], expected.loc[requested.index[2:]], atol=1e-12)


def test_a_rule_that_joins_later_takes_nothing_from_another():
    class Joined(bf.Strategy):
        def decide(self, view):
            if view.bar > 300:
                bf.Quantiles(fraction=0.4, tranches=3)(view, -view.latest("score"))
            return bf.Quantiles(tranches=3)(view, view.latest("score"))

    alone = run(bf.Quantiles(tranches=3), stocks(1))
    pd.testing.assert_frame_equal(run(Joined(), stocks(1)).requested, alone.requested)


def test_the_optimiser_keeps_what_it_has_learnt_when_its_ceiling_moves():
    class Moving(bf.Strategy):
        def features(self):
            return [bf.RiskModel()]

        def decide(self, view):
            return bf.Optimal(volatility=0.1 + 1e-13 * view.bar)(view, view.latest("score"))

    rules = Moving(), bf.Optimal(volatility=0.1)
    moving, fixed = (run(rule, stocks(1), costs={"trade_bps": 2}, rebalance=5) for rule in rules)
    np.testing.assert_allclose(moving.equity, fixed.equity, rtol=1e-5)


@pytest.mark.parametrize(("listed", "used"), [({}, {"components": 0}), ({"model": "fundamental"}, {})])
def test_a_risk_model_does_not_read_the_estimates_of_another(listed, used):
    class Inline(bf.Strategy):
        def features(self):
            return [bf.RiskModel(**listed)]

        def decide(self, view):
            return bf.RiskParity(risk=used)(view)

    with pytest.raises(bf.StrategyError, match=r"not among the strategy's features.*in place of RiskModel"):
        run(Inline(), 0.0)


@pytest.mark.parametrize("rule", [bf.RiskParity, bf.MinimumVariance])
def test_two_different_volatility_targets_are_refused_unless_one_is_a_blends(rule):
    terms = {"limits": {"gross": 5, "volatility_target": 0.2}, "rebalance": "monthly"}
    with pytest.raises(bf.BtfactorError, match=r"volatility 0\.05.*volatility_target.*Drop one"):
        run(rule(volatility=0.05), 1.0, **terms)
    blend = bf.Blend([(Given(portfolio=rule(volatility=each)), 0.5) for each in (0.05, 0.1)])
    assert run(blend, 1.0, **terms).equity.pct_change().std() * 260**0.5 == pytest.approx(0.2, rel=0.25)


def test_listed_dates_make_no_more_decisions_than_there_are_bars():
    class Counting(bf.Strategy):
        def decide(self, view):
            assert view.decisions_per_year == view.bars_per_year

    run(Counting(), 0.0, rebalance=list(DATES[300:]))


@pytest.mark.parametrize(
    "before, after",
    [((0.1, 0.2), (0.2, 0.3)), ((0.2, 0.2), (0.1, 0.2)), ((0.1, 0.2), (0.2, 0.2))],
)
def test_a_rule_that_takes_anothers_parameters_does_not_get_its_tranches(before, after):
    class Other(bf.Quantiles):
        pass

    class Pair(bf.Strategy):
        first: type = bf.Quantiles

        def decide(self, view):
            one, other = before if view.bar < 300 else after
            self.first(fraction=one, tranches=3, long_only=True)(view, -view.latest("score"))
            return bf.Quantiles(fraction=other, tranches=3, long_only=True)(view, view.latest("score"))

    with pytest.raises(bf.StrategyError, match="subclass"):
        run(Pair(), stocks(1))
    scores = stocks(1)
    counts = np.where(np.arange(400) < 300, 20 * before[1], 20 * after[1])
    best = scores.rank(axis=1, ascending=False).le(counts, axis=0)
    expected = best.div(best.sum(axis=1), axis=0).rolling(3).mean()
    requested = run(Pair(first=Other), scores).requested
    np.testing.assert_allclose(requested.iloc[2:], expected.loc[requested.index[2:]], atol=1e-12)


def test_a_risk_model_is_known_again_though_a_parameter_shows_its_address():
    class Helper:
        pass

    class Own(bf.RiskModel):
        helper: object = None

    own, plain = (run(bf.RiskParity(risk=risk), 1.0, rebalance=20) for risk in (Own(helper=Helper()), None))
    pd.testing.assert_frame_equal(own.requested, plain.requested)


def test_rules_of_one_class_keep_their_tranches_in_any_order():
    class Pair(bf.Strategy):
        shuffles: bool = False

        def decide(self, view):
            sides = [(0.1, -1), (0.2, 1)][:: -1 if self.shuffles and view.bar % 2 else 1]
            rules = [(bf.Quantiles(fraction=fraction, tranches=3), sign) for fraction, sign in sides]
            return sum(rule(view, sign * view.latest("score")) for rule, sign in rules)

    pd.testing.assert_frame_equal(
        run(Pair(shuffles=True), stocks(1)).requested, run(Pair(), stocks(1)).requested
    )
