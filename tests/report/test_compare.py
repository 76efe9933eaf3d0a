import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import empyrical
import numpy as np
import pandas as pd
import pytest
from report_runs import block, blocks, holding, lines, random_returns, text

import btfactor as bf
from btfactor.strategies.momentum import Momentum


def coarser(returns, rule):
    return (1 + returns).resample(rule).prod() - 1


def test_runs_on_the_same_dates_keep_their_own_metrics():
    returns = random_returns()
    market = {"benchmark": returns["C"], "risk_free": 0.02}
    runs = [holding(returns, {name: 1.0}, market, name=name, costs=bf.Costs(trade_bps=30)) for name in "AB"]

    comparison = bf.compare(runs)

    for run in runs:
        time_weighted = {key: value for key, value in run.metrics.items() if key != "money_weighted_return"}
        assert comparison.table.loc[run.name].to_dict() == pytest.approx(time_weighted)
    assert comparison.correlations.loc["A", "B"] == pytest.approx(runs[0].returns.corr(runs[1].returns))
    assert list(lines(comparison.page, "Growth of 1, log scale")) == ["A", "B", "Benchmark"]
    assert "Common" not in text(comparison.page)


@pytest.mark.parametrize(("frequency", "rule"), [("monthly", "ME"), ("weekly", "W-FRI"), ("weekly", "W-WED")])
def test_a_daily_run_is_compounded_to_whole_coarser_periods(frequency, rule):
    returns = random_returns(periods=900)
    slow = coarser(returns, rule)
    daily = holding(returns, start="2020-03-10", end="2022-10-18")

    comparison = bf.compare({"fast": daily, "slow": holding(slow)})

    expected = slow["A"].loc["2020-03-10":"2022-10-18"].iloc[1:]
    assert comparison.frequency == frequency
    assert list(comparison.returns.index) == list(expected.index)
    assert comparison.returns["fast"].tolist() == pytest.approx(expected.tolist())
    assert comparison.table["sharpe"].tolist() == pytest.approx(
        [empyrical.sharpe_ratio(expected, period=frequency)] * 2
    )
    assert f"Compounded to shared {frequency} bars" in text(comparison.page)


def test_a_month_that_ends_on_a_weekend_is_whole_on_its_friday():
    returns = random_returns()
    comparison = bf.compare([holding(returns, end="2020-10-30"), holding(coarser(returns, "ME"))])
    assert comparison.returns.index[[0, -1]].tolist() == [
        pd.Timestamp("2020-01-31"),
        pd.Timestamp("2020-10-31"),
    ]


def test_different_holidays_lose_no_return():
    returns = random_returns(periods=100)
    runs = [holding(returns.drop(returns.index[holidays])) for holidays in ([10, 50], [30])]
    comparison = bf.compare(runs)
    assert len(comparison.returns) == 96
    assert comparison.table["total_return"].tolist() == pytest.approx(
        [run.metrics["total_return"] for run in runs]
    )


@pytest.mark.parametrize(
    ("week", "shared"), [("Mon Tue Wed Thu Fri", 261), ("Sun Mon Tue Wed Thu", 209), ("1111111", 261)]
)
def test_other_calendars_change_neither_growth_nor_volatility(week, shared):
    def run(week):
        days = pd.bdate_range("2010-01-04", "2020-01-06", freq="C", weekmask=week)
        years = np.asarray((days - days[0]).days / 365.25)
        walk = np.random.default_rng(0).normal(0, 0.2 * np.sqrt(np.diff(years, prepend=0))).cumsum()
        prices = pd.DataFrame({"A": 1.1**years * np.exp(walk - walk[-1] * years / years[-1])}, days)
        return bf.replay(pd.DataFrame({"A": [1.0]}, days[:1]), bf.Market.from_prices(prices), delay=0)

    comparison = bf.compare([run("Mon Tue Wed Thu Fri"), run(week)])
    assert comparison.bars_per_year == pytest.approx(shared, abs=1)
    assert comparison.table["annual_return"].tolist() == pytest.approx([0.1, 0.1], abs=1e-3)
    assert comparison.table["annual_volatility"].tolist() == pytest.approx([0.2, 0.2], rel=0.04)


def test_warm_up_in_cash_is_no_common_date():
    returns = random_returns(periods=100)
    late = holding(returns, {"A": np.where(np.arange(100) < 40, 0.0, 1.0)})
    assert bf.compare([holding(returns), late]).returns.index[0] == returns.index[41]


def test_ruin_in_the_middle_of_a_month_is_not_cut_off():
    returns = random_returns()
    returns.loc["2021-06-10", "B"] = -0.7
    comparison = bf.compare({"safe": holding(coarser(returns, "ME")), "geared": holding(returns, {"B": 2.0})})
    assert comparison.table.loc["geared", "annual_return"] == -1
    assert "Equity was gone on 2021-06-10, and the run ended there. [geared]" in text(comparison.page)


def test_only_the_settings_that_differ_are_listed():
    returns = random_returns(periods=30)
    a = holding(returns, name="a", costs=bf.Costs(trade_bps=5))
    b = holding(returns, name="b", costs=bf.Costs(trade_bps=7.125), limits=bf.Limits(gross=2))
    comparison = bf.compare([a, b])
    assert comparison.differences.T.to_dict("list") == {
        "costs.trade_bps": [5, 7.125],
        "limits.gross": [None, 2],
    }
    assert "costs.trade_bps 5 7.125" in text(comparison.page)


def test_verdicts_tell_an_edge_from_noise():
    returns = random_returns(periods=750)
    returns += 0.001 - returns.mean()
    returns["edge"] = returns["A"] + returns["B"] / 10 + 0.0004
    runs = {name: holding(returns, {name: 1.0}, {"benchmark": returns["C"]}) for name in ("A", "B", "edge")}

    assert (
        bf.compare(runs).verdicts[0]
        == "Sharpe ratio: edge is highest, but at 95% confidence it cannot be told from B. It is ahead of A."
    )
    clear = bf.compare({name: runs[name] for name in ("A", "edge")})
    assert [verdict.split(": ")[0] for verdict in clear.verdicts] == ["Sharpe ratio", "Information ratio"]
    assert all(
        "edge is highest, and at 95% confidence its lead is more" in verdict for verdict in clear.verdicts
    )
    gap = clear.table["information_ratio"].diff().iloc[1]
    assert clear.pairs("information_ratio")["difference"].tolist() == pytest.approx([gap])


def test_a_monthly_run_leaves_the_test_between_daily_ones_alone():
    returns = random_returns(periods=800)
    returns["edge"] = returns["A"] + returns["B"] / 2 + 0.0004
    daily = {name: holding(returns, {name: 1.0}) for name in ("A", "edge")}
    [alone] = bf.compare(daily).pairs().to_dict("records")

    mixed = bf.compare({**daily, "slow": holding(coarser(returns, "ME"), {"C": -1.0})})

    pairs = mixed.pairs()
    assert pairs[["frequency", "periods"]].to_numpy().tolist() == [["daily", 799], *[["monthly", 36]] * 2]
    assert pairs.loc[0, ["difference", "p_value"]].tolist() == [alone["difference"], alone["p_value"]]
    assert pairs.loc[0, "adjusted_p_value"] == pytest.approx(3 * alone["adjusted_p_value"])
    assert mixed.against_best().loc["A", "p_value"] == pairs.loc[0, "adjusted_p_value"]


def test_a_run_has_one_sharpe_ratio_on_the_page():
    returns = random_returns(periods=800)
    # Moves that are undone the next day lower its daily ratio, and hardly its monthly one.
    returns["calm"] = returns["A"] + 0.004
    returns["jumpy"] = (1 + returns["A"] + 0.0043) * np.exp(0.02 * (-1) ** np.arange(800)) - 1
    runs = {name: holding(returns, {name: 1.0}) for name in ("calm", "jumpy")}
    runs["slow"] = holding(coarser(returns, "ME"), {"C": -1.0})
    comparison = bf.compare(runs)
    sharpe = comparison.table["sharpe"]
    assert runs["calm"].metrics["sharpe"] > runs["jumpy"].metrics["sharpe"]

    assert comparison.verdicts[0].startswith("Sharpe ratio: jumpy is highest")
    assert "on their own bars, it trails calm." in comparison.verdicts[0]
    tables = [each.frame for each in blocks(comparison.page, "") if "Sharpe ratio" in each.frame]
    assert [each["Sharpe ratio"].to_dict() for each in tables] == [sharpe.to_dict()] * 2
    assert comparison.against_best().loc["slow", "gap"] == pytest.approx(sharpe.max() - sharpe["slow"])


def test_a_caveat_starts_from_the_sharpe_ratio_in_the_table():
    returns = random_returns(periods=800)
    flipping = {"A": np.tile([1.0, 0.0], 400)}
    slow = holding(coarser(returns, "ME"), start="2020-12-31", costs={"trade_bps": 1})
    free = holding(returns, flipping, costs={"borrow_bps_per_year": 1})
    comparison = bf.compare({"free": free, "slow": slow})
    charged = bf.compare({"charged": holding(returns, flipping, costs={"trade_bps": 10}), "slow": slow})

    would, was = map(
        float, re.search(r"ratio would be (\S+) instead of (\S+),", text(comparison.page)).groups()
    )

    assert was == round(comparison.table.at["free", "sharpe"], 2) != round(free.metrics["sharpe"], 2)
    assert would == pytest.approx(charged.table.at["charged", "sharpe"], abs=0.02)
    assert f"instead of {free.metrics['sharpe']:.2f}" in " ".join(free.notes)


def test_too_few_months_do_not_stop_the_daily_test():
    returns = random_returns(periods=300)
    runs = {name: holding(returns, {name: 1.0}) for name in "AB"}
    comparison = bf.compare({**runs, "slow": holding(coarser(returns, "ME"))})
    assert comparison.pairs()["frequency"].tolist() == ["daily"]
    assert "Too few bars to test slow." in comparison.verdicts[0]
    assert f"slow {comparison.table.at['slow', 'sharpe']:.2f} not tested" in text(comparison.page)


def test_runs_on_different_data_are_called_so(tmp_path):
    returns = random_returns(periods=800)
    same = {
        "short": holding(returns.iloc[:700], {"B": 1.0}),
        "saved": bf.load(bf.save(holding(returns), tmp_path / "run", report=False)),
        "weekly": holding(coarser(returns, "W-FRI")),
        "monthly": holding(coarser(returns, "ME")),
    }
    assert "ifferent data" not in text(bf.compare(same).page)
    assert len(bf.compare([same["weekly"], same["monthly"]]).by_data) == 1

    revised = returns.copy()
    revised.iloc[300, 2] += 0.01
    others = {
        "revised": holding(revised),
        "other": holding(coarser(random_returns(periods=800, seed=1), "ME")),
    }
    comparison = bf.compare(same | others)

    assert comparison.by_data == [list(same), ["revised"], ["other"]]
    assert "[short, saved, weekly, monthly] [revised] [other]" in comparison.notices()[0].text
    assert "It ran on different data from" in comparison.verdicts[0]


def test_information_ratios_are_ranked_only_against_one_benchmark():
    returns = random_returns()
    runs = {
        f"{held} over {index}": holding(returns, {held: 1.0}, {"benchmark": returns[index]})
        for held, index in ("AC", "BC", "AB")
    }
    comparison = bf.compare(runs)

    _, information = comparison.verdicts
    assert information.startswith("Information ratio (Benchmark): B over C is highest")
    assert list(blocks(comparison.page, "")[-1].frame.index) == ["B over C", "A over C"]
    with pytest.raises(bf.InputError, match=r"not ranked \(A over C, B over C; A over B\)"):
        comparison.against_best("information_ratio")
    assert len(bf.compare([runs["A over C"], runs["A over B"]]).verdicts) == 1


def test_fills_at_the_open_do_not_make_a_benchmark_different():
    prices = (1 + random_returns(periods=100)).cumprod()
    market = bf.Market.from_prices(prices, fields={"open": prices * 0.995}, benchmark="equal_weight")
    runs = {name: bf.replay(pd.DataFrame({name: 1.0}, prices.index), market, fill="open") for name in "AB"}
    assert bf.compare(runs).by_benchmark == [["A", "B"]]


def test_unlike_footings_are_stated():
    returns = random_returns(periods=20)
    a = holding(returns, market={"benchmark": returns["B"]})
    b = holding(returns, market={"benchmark": returns["C"], "risk_free": 0.05})
    words = text(bf.compare([a, b]).page)
    assert "Different benchmarks" in words
    assert "Different risk-free rates" in words
    assert "not tested. The strategies share 19 periods" in words


def test_accounts_in_different_currencies_are_called_so():
    returns = random_returns("monthly", 30)
    runs = {code: holding(returns, market={"currency": code}) for code in ("USD", "EUR")}
    assert "account's currency (USD, EUR): [USD] [EUR]" in text(bf.compare(runs).page)
    assert "currenc" not in text(bf.compare([runs["USD"], holding(returns)]).page)


def test_one_run_idle_runs_and_many_runs_with_one_name():
    returns = random_returns(periods=40)
    run, idle = holding(returns, name="x"), holding(returns, {"A": 0.0}, name="idle")
    assert bf.compare([run]).verdicts == []
    assert "never held a position" in text(bf.compare([idle]).page)

    many = bf.compare([idle, *[run] * 13])

    assert list(many.table.index[:4]) == ["idle", "x", "x (2)", "x (3)"]
    assert "cannot be told from 12 other runs" in text(many.page)
    assert "[all but idle]" in text(bf.compare([holding(returns, name="idle", delay=1), *[run] * 7]).page)
    assert len(block(many.page, "Of daily net returns").figure["data"][0]["z"]) == 14


def test_runs_without_common_dates_are_refused():
    early, late = (holding(random_returns(periods=30, start=start), name=start) for start in ("2010", "2020"))
    with pytest.raises(bf.InputError, match="2010, daily from 2010-01-01 to 2010-02-11; 2020, daily from"):
        bf.compare([early, late])


@pytest.mark.parametrize("results", [[], "runs/a", ["runs/a"]])
def test_what_is_not_a_list_of_results_is_refused(results):
    with pytest.raises(bf.InputError):
        bf.compare(results)


def test_the_verdict_and_every_column_of_its_table_agree():
    returns = random_returns(periods=750)
    returns += 0.001 - returns.mean()
    returns["edge"] = returns["A"] + returns["B"] / 10 + 0.0004
    comparison = bf.compare({name: holding(returns, {name: 1.0}) for name in ("A", "B", "edge")})

    [sentence] = comparison.page.sections[0].blocks
    table = blocks(comparison.page, "")[-1]

    rows = table.frame.iloc[1:].sort_index()
    behind = [True, False]
    assert table.frame["Verdict"].to_dict()["edge"] == "highest"
    assert [name in str(sentence).split(" ahead of ")[1] for name in "AB"] == behind
    assert (rows["Verdict"] == "behind").tolist() == (rows["p-value"] < 0.05).tolist() == behind
    lows = [float(each.split()[0].replace("\N{MINUS SIGN}", "-")) for each in rows["95% interval"]]
    assert [low > 0 for low in lows] == behind


def test_a_caveat_is_said_once_and_keeps_each_runs_figures():
    returns = random_returns("monthly", 60)
    returns.iloc[20:, 1] = np.nan
    weights = {size: {"A": -0.5, "B": np.where(np.arange(60) < 22, size, 0.0)} for size in (0.2, 0.4)}
    runs = {f"size {size}": holding(returns, each) for size, each in weights.items()}

    words = text(bf.compare(runs).page)

    assert [words.count(each) for each in ("no quote for three months", "costs that are not set")] == [1, 1]
    for size, each in weights.items():
        stressed = holding(returns, each, stale_exit_return=-0.3).metrics["sharpe"]
        assert f"size {size}: 1 written off at 0%; Sharpe ratio {stressed:.2f} instead of" in words
        assert f"size {size}: with commission and borrowing, Sharpe ratio" in words


def test_a_ruined_run_is_never_the_highest():
    returns = random_returns("monthly", 60)
    returns["C"] += 0.2
    returns.iloc[-1, 2] = -0.6
    runs = {name: holding(returns, {name: 2.0}) for name in "ABC"}
    comparison = bf.compare(runs)
    assert (comparison.returns.mean() / comparison.returns.std()).idxmax() == "C"
    assert sorted(comparison.against_best().index) == ["A", "B"]
    assert "C" not in comparison.verdicts[0]


def test_a_result_knows_its_folder_after_another_run_takes_it(tmp_path):
    first, second, scratch = (holding(random_returns(periods=30), {name: 1.0}) for name in "ABC")
    assert first.folder is None
    bf.save(scratch, tmp_path / "run", report=False, scratch=True)
    loaded = bf.load(bf.save(first, tmp_path / "run", report=False))
    bf.save(second, tmp_path / "run", report=False)

    [kept] = tmp_path.glob("run@*")
    assert [each.folder for each in (first, loaded, second, scratch)] == [kept, kept, tmp_path / "run", None]
    assert pickle.loads(pickle.dumps(second)).folder == second.folder
    shutil.rmtree(kept)
    assert first.folder is None


def test_caveats_come_worst_first_whatever_the_order_of_the_runs():
    returns = random_returns(periods=300)
    runs = {"free": holding(returns), "idle": holding(returns, {"A": 0.0})}
    titles = [notice.title for notice in bf.compare(runs).notices()]
    assert titles == ["No trades", "Same-close fills", "No costs", "Notes on the data"]


@pytest.mark.parametrize("order", [("monthly", "revised", "daily"), ("revised", "monthly", "daily")])
def test_a_monthly_run_goes_with_the_daily_one_on_its_own_files(order):
    def from_file(returns, digest):
        run = holding(returns)
        return replace(run, about=run.about | {"inputs": {"data": {"returns": {"prices.csv": digest}}}})

    daily = random_returns()
    runs = {
        "daily": from_file(daily, "first"),
        "revised": from_file(daily + 1e-5, "second"),
        "monthly": from_file(coarser(daily, "ME"), "first"),
    }
    groups = bf.compare({name: runs[name] for name in order}).by_data
    assert sorted(groups) == [["monthly", "daily"], ["revised"]]


def test_settings_that_an_old_folder_lacks_are_no_difference():
    old = bf.load(Path(__file__).parents[1] / "workflow" / "format_1")
    new = holding(random_returns("monthly", 61), costs=old.config["costs"])
    comparison = bf.compare({"old": old, "new": new})
    assert not [key for key in comparison.differences.index if key.startswith(("costs.", "initial"))]
    assert comparison.by_data == [["old"], ["new"]]


def test_blends_differ_by_the_setting_that_was_changed():
    market = bf.synthetic_market(20, 3, "monthly")
    blends = [
        bf.Blend([(Momentum(lookback=bars), 0.6), (Momentum(), 0.4, {"rebalance": 2})]) for bars in (3, 6)
    ]
    runs = [bf.backtest(blend, market, name="mix") for blend in blends]
    comparison = bf.compare(runs)
    assert comparison.differences.to_dict("index") == {
        "strategy.0.lookback": {"mix lookback=3": 3, "mix lookback=6": 6}
    }
    assert "1.capital_weight: 0.4 \N{MIDDLE DOT} 1.rebalance: 2" in text(bf.tear_sheet(runs[0]))
