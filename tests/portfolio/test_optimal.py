"""The optimal rule: against closed forms, planted signals, noise and the ledger that fills its orders."""

import numpy as np
import pandas as pd
import pytest
from planted_signal import Follow, follow, planted_market

import btfactor as bf
from btfactor.portfolio.optimal.signal import Persistence, normal_scores

COSTS = {"buy_bps": 5, "sell_bps": 8, "sales_tax_bps": 3, "impact": 0.5, "borrow_bps_per_year": 50}
FUND = {
    "long_only": True,
    "net": (1, 1),
    "active": {"position": 0.015, "groups": {"sector": 0.01}, "beta": 0.02},
}
NEUTRAL = {"gross": 1.2, "net": (0, 0), "position": 0.04, "groups": {"sector": 0.02}, "beta": 0.02}
NEUTRAL |= {"turnover": 0.3, "participation": 0.01, "no_short": ["A003", "A004"]}
BOOKS = {"fund": (bf.Optimal(tracking_error=0.03), FUND), "neutral": (bf.Optimal(volatility=0.06), NEUTRAL)}


@pytest.fixture(scope="module")
def market():
    return planted_market(bars=200, ic=0.05)


def rough(**options):
    """A005 is halted for a fortnight, A006 leaves, A007 lists late, and A008 is locked at a limit."""

    def spoil(fields):
        fields["return"].iloc[120:130, 5] = np.nan
        fields["return"].iloc[:135, 7] = np.nan
        fields["return"].iloc[140:146, 8] = [0.1, 0.1, 0.1, -0.1, -0.1, -0.1]
        fields["signal"].iloc[140:146, 8] = [4, 4, 4, -4, -4, -4]
        fields["signal"].iloc[110:125, 5] = [4] * 10 + [-4] * 5
        fields["signal"].iloc[:, 6] = 4

    members = pd.DataFrame({"asset": [f"A{number:03d}" for number in range(60)], "start": "2015-01-01"})
    members["end"] = pd.Series({6: "2015-08-03"})
    return planted_market(bars=170, ic=0.05, spoil=spoil, universe=members, **options)


def cuts(result):
    return (result.achieved - result.requested).abs().loc[result.achieved.index]


def test_without_costs_or_limits_it_holds_the_mean_variance_book(market):
    model = bf.RiskModel()
    seen = {}

    class Means(bf.Strategy):
        portfolio: bf.Portfolio = bf.Optimal(risk_aversion=4, expected_returns=True, risk=model)

        def forecast(self, view):
            risk = model.forecast(view)
            covariance = 5 * (risk.loadings @ risk.loadings.T + np.diag(risk.specific))
            means = 1e-3 * view.latest("signal")
            seen[view.date] = np.linalg.solve(2 * 4 * covariance, means)
            return means

    first = bf.backtest(Means(), market, start=market.dates[190], rebalance=5, cache=False).requested.iloc[0]
    np.testing.assert_allclose(first, seen[first.name], atol=1e-9)


@pytest.mark.parametrize("book", BOOKS)
def test_the_ledger_has_nothing_to_cut(market, book):
    rule, limits = BOOKS[book]
    result = follow(market, rule, costs=COSTS, limits=limits)
    assert len(result.trades) > 300
    assert cuts(result).max(axis=None) < 1e-9
    assert result.events.empty


@pytest.mark.parametrize("book", BOOKS)
def test_it_works_around_halts_locks_listings_and_leavers(book):
    rule, limits = BOOKS[book]
    limits = limits | {"daily_move": 0.095, "participation": None}
    result = follow(rough(), rule, costs=COSTS, limits=limits)
    assert cuts(result).max(axis=None) < 1e-9
    assert set(result.events["kind"]) <= {"limit_breach", "target_missed", "estimated_cost"}
    assert result.weights["A005"].iloc[25] > 0
    assert result.weights["A006"].loc["2015-08-03"] > 0
    assert not result.weights["A006"].loc["2015-08-04":].any()
    assert result.weights["A007"].any()


@pytest.mark.parametrize(("delay", "fill"), [(0, "close"), (1, "close"), (3, "close"), (1, "open")])
@pytest.mark.parametrize("book", BOOKS)
def test_a_name_not_worth_trading_gets_no_order(book, delay, fill):
    market = planted_market(
        bars=160, spoil=lambda fields: fields.update(open=fields["close"].shift() * 1.001)
    )
    rule, limits = BOOKS[book]
    limits = limits | {"participation": None}
    result = follow(market, rule, costs={"trade_bps": 15}, limits=limits, delay=delay, fill=fill)
    ordered = result.requested.notna()
    assert 0.02 < ordered.iloc[5:].mean(axis=None) < 0.4
    decided = market.dates[market.dates.get_indexer(result.trades["date"]) - delay]
    assert all(ordered.at[cell] for cell in zip(decided, result.trades["asset"], strict=True))
    # The ledger trims no more than prices have moved since the decision.
    assert cuts(result).sum(axis=1).mean() < 0.01 * np.sqrt(delay) + 1e-9


def test_an_old_blocked_sale_holds_up_no_later_order():
    def spoil(fields):
        fields["signal"].iloc[:110, 5] = 4
        fields["signal"].iloc[110:, 5] = -4
        fields["return"].iloc[111:150, 5] = np.nan

    market = planted_market(bars=150, ic=0.05, spoil=spoil)
    limits = {"net": 0, "participation": 1}
    result = follow(market, bf.Optimal(risk_aversion=20), rebalance=5, delay=1, limits=limits, capital=1e5)
    assert "blocked" in set(result.events["kind"])
    assert "participation" not in set(result.events["detail"])
    assert result.trades["date"].nunique() == len(result.achieved)


def jumped(side, delay, at_decision=0.0001, **limits):
    """A005 quadruples from its limit before the decision on bar 120. A fill is at most 1% of the capital."""

    def spoil(fields):
        fields["signal"].iloc[:, 5] = 4 * side
        fields["return"].iloc[115, 5] = 3.0
        fields["return"].iloc[116:, 5] = 0.0001
        fields["return"].iloc[120, 5] = at_decision
        fields["traded_value"].iloc[:, :] = 1e8
        fields["traded_value"].iloc[116:, 5] = 1e5

    market = planted_market(bars=140, ic=0.05, spoil=spoil)
    limits = {"position": 0.02, "net": 0, "participation": 0.1} | limits
    terms = {"start": 100, "rebalance": 20, "delay": delay, "capital": 1e6}
    result = follow(market, bf.Optimal(risk_aversion=5), limits=limits, **terms)
    assert side * result.weights["A005"].loc[market.dates[119]] > 0.06
    return result


@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_position_past_its_limit_is_cut_over_as_many_bars_as_that_takes(side, delay):
    result = jumped(side, delay)
    assert side * result.weights["A005"].iloc[-1] == pytest.approx(0.02, abs=0.002)
    assert result.trades.query("asset == 'A005'")["amount"].abs().iloc[1:].max() < 1.001e4
    assert result.weights.iloc[-1].sum() == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("participation", [None, 0.1])
@pytest.mark.parametrize(("move", "delay"), [(np.nan, 0), (np.nan, 1), (0.1, 0)])
def test_a_halt_or_a_lock_on_the_day_of_decision_only_delays_that_cut(move, delay, participation):
    result = jumped(-1, delay, move, daily_move=0.095, participation=participation)
    assert result.weights["A005"].iloc[-1] == pytest.approx(-0.02, abs=0.003)
    assert result.weights.iloc[-1].sum() == pytest.approx(0, abs=0.02)


def test_the_other_names_do_not_count_on_a_cut_whose_fills_are_too_small_to_be_made():
    result = jumped(1, 0, minimum_trade=12_000)
    assert result.weights["A005"].iloc[-1] > 0.06
    assert result.weights.iloc[-1].sum() == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    ("rule", "limits"), [(bf.Optimal(risk_aversion=1), {"gross": 1}), (bf.Optimal(volatility=0.08), {})]
)
def test_a_book_past_its_limit_or_its_ceiling_is_cut_over_several_bars_too(rule, limits):
    def spoil(fields):
        fields["traded_value"].iloc[:, :] = 1e5  # a fill is at most 1% of the capital

    market = planted_market(names=20, bars=140, ic=0.05, spoil=spoil)
    initial = {name: {"weight": 0.12 * (-1) ** number} for number, name in enumerate(market.assets)}
    terms = {"start": 120, "rebalance": 20, "initial": initial, "capital": 1e6}
    result = follow(market, rule, limits=limits | {"participation": 0.1}, **terms)
    last = result.weights.iloc[-1]
    if limits:
        assert last.abs().sum() < 1.05  # from 2.4
    else:
        assert (market.frame("return") @ last).std() * np.sqrt(260) < 0.095  # from 0.15
    assert result.trades["amount"].abs().max() < 1.001e4


def test_a_book_without_skill_keeps_its_ceiling_and_limits_while_its_shorts_soar():
    def spoil(fields):
        fields["signal"].iloc[:, :8] = -3
        fields["return"].iloc[150:260, :8] += 0.015

    market = planted_market(bars=280, ic=0, spoil=spoil)
    limits = {"net": 0, "gross": 1, "participation": 0.002}
    result = follow(market, bf.Optimal(volatility=0.06), 60, rebalance=20, costs=COSTS, limits=limits)
    assert result.diagnostics[0].table["IC"].iloc[-1] < 0.003
    assert result.weights.abs().sum(axis=1).max() < 1.3
    assert result.tables["forecast_volatility"]["forecast"].max() < 0.061


def test_higher_costs_bring_less_trading(market):
    runs = (follow(market, bf.Optimal(risk_aversion=20), costs={"trade_bps": bps}) for bps in (0, 5, 20))
    free, cheap, dear = (run.tables["bars"]["turnover"].mean() for run in runs)
    assert free > 2 * cheap > 4 * dear > 0


def test_a_day_without_a_trade_is_still_a_decision(market):
    result = follow(market, bf.Optimal(risk_aversion=20), start=190, costs={"trade_bps": 2000})
    assert result.trades.empty
    assert len(result.requested) >= 9
    assert "No trades" in bf.tear_sheet(result).html


def test_a_dear_borrow_is_not_shorted(market):
    result = follow(market, bf.Optimal(volatility=0.05), start=180, costs={"borrow_bps_per_year": 50_000})
    assert result.weights.min(axis=None) == 0 < result.weights.max(axis=None)


def test_it_asks_for_no_trade_that_is_too_small_to_fill(market):
    rule = bf.Optimal(risk_aversion=20)
    result = follow(market, rule, start=170, costs=COSTS, limits={"minimum_trade": 4000})
    assert len(result.trades) > 50
    assert cuts(result).max(axis=None) < 1e-9
    in_lots = follow(market, rule, start=170, costs=COSTS, limits={"lot_size": 100})
    assert len(in_lots.trades) > 0.95 * in_lots.requested.count().sum()
    fees = follow(market, rule, start=170, costs={"minimum_commission": 20})
    assert len(fees.trades) < 0.7 * len(follow(market, rule, start=170).trades)


def test_a_name_without_a_score_is_no_bet(market):
    class Partial(Follow):
        def forecast(self, view):
            return pd.Series(view.latest("signal"), view.assets).drop("A001")

    terms = {"start": market.dates[170], "rebalance": 5, "cache": False}
    assert (
        not bf.backtest(Partial(portfolio=bf.Optimal(volatility=0.1)), market, **terms).weights["A001"].any()
    )
    fund = bf.backtest(Partial(portfolio=bf.Optimal(tracking_error=0.03)), market, **terms)
    assert fund.achieved.sum(axis=1).to_numpy() == pytest.approx(1, abs=0.02)


def test_limits_that_clash_give_the_nearest_book_and_an_event(market):
    limits = {"long_only": True, "net": (1, 1), "position": 0.01}
    result = follow(market, bf.Optimal(volatility=0.5), start=195, limits=limits)
    np.testing.assert_allclose(result.achieved, 0.01)
    breaches = result.events[result.events["kind"] == "limit_breach"]
    assert breaches["detail"].tolist() == ["limits.net: the book is at 0.6, below 1"]
    calm = follow(market, bf.Optimal(volatility=0.001), start=195, limits={"long_only": True, "net": (1, 1)})
    misses = calm.events[calm.events["kind"] == "target_missed"]
    assert misses["detail"].str.match("portfolio.volatility: .* above 0.001").sum() == len(calm.achieved)


@pytest.mark.parametrize("life", [1.0, 5.0, 20.0])
def test_it_learns_how_long_a_signal_lasts_and_what_it_is_worth(life):
    market = planted_market(names=150, bars=400, ic=0.06, life=life)
    persistence = Persistence()
    for scores in market.field("signal"):
        lasts = persistence.life(normal_scores(scores), 1, 252)
    assert lasts == pytest.approx(life, rel=0.25)
    skill = follow(market, bf.Optimal(risk_aversion=20), delay=1).diagnostics[0].table
    # A bar of delay loses what fades in it.
    assert skill["IC"].iloc[-1] == pytest.approx(0.06 * (1 - 1 / life), abs=0.01)


def test_it_beats_the_best_quantiles_net_and_keeps_its_risk():
    market = planted_market(seed=5, names=80, bars=700, ic=0.04)
    terms = {"costs": {"trade_bps": 15}, "delay": 1}
    best = max(
        follow(market, bf.Quantiles(fraction=fraction), rebalance=bars, **terms).metrics["sharpe"]
        for fraction in (0.1, 0.2, 0.4)
        for bars in (1, 5, 10, 21)
    )
    result = follow(market, bf.Optimal(volatility=0.08), **terms)
    assert result.metrics["sharpe"] > best > 1
    assert result.returns.std() * np.sqrt(result.bars_per_year) == pytest.approx(0.08, rel=0.2)


def test_it_earns_nothing_on_noise_and_learns_to_trade_less():
    market = planted_market(seed=2, bars=600, ic=0.0)
    free = follow(market, bf.Optimal(volatility=0.08)).returns
    assert abs(free.mean() / free.sem()) < 2.5
    turnover = follow(market, bf.Optimal(volatility=0.08), costs={"trade_bps": 10}).tables["bars"]["turnover"]
    assert turnover.iloc[-200:].mean() < 0.7 * turnover.iloc[:40].mean()


def test_it_passes_the_audit():
    market = rough()
    rule, limits = BOOKS["fund"]
    audit = bf.audit(
        Follow(portfolio=rule), market, start=market.dates[100], rebalance=5, costs=COSTS, limits=limits
    )
    assert audit.passed, audit


def test_orders_are_the_backtests_own_next_trades(market):
    rule, limits = BOOKS["fund"]
    result = follow(market, rule, start=170, costs=COSTS, limits=limits, delay=1)
    date = market.dates[190]
    holdings = result.positions.loc[date].rename("amount").rename_axis("asset").reset_index()
    settings = bf.Settings(start=market.dates[170], rebalance="daily", costs=COSTS, limits=limits)
    orders = bf.orders(
        Follow(portfolio=rule),
        holdings,
        market=market,
        settings=settings,
        date=date,
        equity=result.equity[date],
    )
    trades = result.trades[result.trades["date"] == market.dates[191]]
    assert list(orders.table["asset"]) == list(trades["asset"]) != []
    np.testing.assert_allclose(orders.table["amount"], trades["amount"], atol=1)


def test_a_rule_made_anew_in_each_decision_keeps_what_it_has_learnt(market):
    class Inline(bf.Strategy):
        def features(self):
            return [bf.RiskModel()]

        def decide(self, view):
            return bf.Optimal(volatility=0.1)(view, view.latest("signal"))

    terms = {"rebalance": 5, "delay": 1, "costs": COSTS, "cache": False}
    inline = bf.backtest(Inline(), market, start=market.dates[100], **terms)
    pd.testing.assert_series_equal(inline.equity, follow(market, bf.Optimal(volatility=0.1), **terms).equity)


def test_explain_says_why_each_name_was_or_was_not_traded():
    market = rough()
    rule, limits = BOOKS["fund"]
    result = follow(market, rule, costs={"trade_bps": 10}, limits=limits)
    found = bf.explain(result, market.dates[123], strategy=Follow(portfolio=rule), market=market)
    why = found.signals["Follow: why"].dropna()
    assert why["A005"] == "no order: it cannot be traded"
    assert "its position limit" in why["A006"]
    traded = found.fills[found.fills["date"] == found.filled].set_index("asset")["amount"]
    assert set(why.index[why.str.startswith("bought")]) == set(traded.index[traded > 0]) != set()
    assert set(why.index[why.str.startswith("sold")]) == set(traded.index[traded < 0])
    figures = found.signals.filter(like="bps").loc[why.index]
    idle = figures[why == "no order: not worth its cost"]
    assert len(idle) > 3
    assert (idle["Follow: expected bps"] + idle["Follow: risk bps"]).abs().max() <= 10
    np.testing.assert_allclose(figures.loc[traded.index, "Follow: cost bps"], -10 * np.sign(traded))
    np.testing.assert_allclose(idle.sum(axis=1), 0, atol=1e-5)


def test_a_fund_is_stated_in_yaml(tmp_path):
    path = tmp_path / "fund.yaml"
    path.write_text(
        "data: {synthetic: {assets: 40, years: 3}}\nstart: 2023-06-30\n"
        "strategy: {class: enhanced_index, portfolio: {tracking_error: 0.02, risk: {model: fundamental}}}\n"
        "limits: {long_only: true, active: {groups: {sector: 0.01}}}\n"
    )
    result = bf.load_config(path).backtest(cache=False, jobs=1)
    assert result.metrics["tracking_error"] == pytest.approx(0.02, rel=0.2)
    path.write_text(path.read_text().replace("groups", "grups"))
    with pytest.raises(bf.InputError, match=r"line 4.*grups"):
        bf.load_config(path)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, "no aim"),
        ({"volatility": 0.1, "risk_aversion": 2}, "risk_aversion and volatility"),
        ({"tracking_error": 3}, "0.03 for 3%"),
        ({"volatility": -1.0}, "a number above 0"),
        ({"volatility": 0.1, "risk": {"modle": "fundamental"}}, "model"),
        ({"volatility": 0.1, "expected_returns": True, "ic": 0.1}, "need no `ic`"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(bf.InputError, match=message):
        bf.Optimal(**parameters).check()


def test_a_new_aim_replaces_the_old_one():
    assert bf.Optimal(volatility=0.1, horizon=5).changed({"risk_aversion": 2}).parameters == (
        bf.Optimal(risk_aversion=2, horizon=5).parameters
    )


@pytest.mark.parametrize("costs", [None, {"sales_tax_bps": 10}])
def test_a_bet_without_a_forecast_is_closed_even_if_that_is_free_and_turnover_is_scarce(costs):
    def spoil(fields):
        fields["signal"].iloc[:150, 5:7] = [4, -4]
        fields["signal"].iloc[150:, 5:7] = np.nan

    market = planted_market(bars=260, ic=0.05, spoil=spoil)
    weights = follow(market, bf.Optimal(volatility=0.1), costs=costs, limits={"turnover": 0.05}).weights
    assert (weights[["A005", "A006"]].iloc[49].abs() > 0.05).all()
    assert not weights[["A005", "A006"]].iloc[100].any()
