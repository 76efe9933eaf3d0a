import csv
import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from browser import opened
from projects import LEARNER, MOMENTUM, logged, project, random_prices, write

import btfactor as bf
from btfactor.analysis import trials
from btfactor.cli import main
from btfactor.data.files import load
from btfactor.report.sweep_page import notices
from btfactor.workflow.sweeps import variants

GRID = {"strategy.lookback": [20, 40, 60], "costs.trade_bps": [0, 50]}
HOLD = """
import btfactor as bf

class Hold(bf.Strategy):
    asset: str = "S0"
    size: float = 1.0

    def decide(self, view):
        return {self.asset: self.size}
"""


def holder(folder, prices=None, extra=""):
    write(folder / "hold.py", HOLD)
    return project(folder, f"data: {{prices: prices.csv}}\nstrategy: ./hold.py\n{extra}", prices)


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: (calls.append(1), function(*a, **k))[1])
    return calls


def test_each_row_is_its_own_run_and_data_is_read_once(tmp_path, monkeypatch):
    path, reads = project(tmp_path), counting(monkeypatch, load, "load_market")
    sweep = bf.sweep(path, GRID, jobs=1)
    assert (len(sweep.table), len(reads)) == (6, 1)
    for number, row in sweep.table.iterrows():
        alone = bf.run(path, overrides=dict(row[list(GRID)]))
        assert dict(row[list(alone.metrics)].dropna()) == {
            k: v for k, v in alone.metrics.items() if v is not None
        }
        assert sweep.open(number).equity.equals(alone.equity)
    assert sweep.best == sweep.table["sharpe"].idxmax()
    np.testing.assert_allclose(sweep.table["common_sharpe"], sweep.table["sharpe"])


def test_workers_give_the_serial_table_and_share_fits_and_features(tmp_path, monkeypatch):
    path = project(folder := tmp_path / "project", LEARNER)
    vary = {"strategy.with_feature": [True], "seed": range(3), "costs.trade_bps": [0, 10, 20]}
    parallel = bf.sweep(path, vary, jobs=2)
    fits = logged(folder, "fit")
    assert (len(fits), len(logged(folder, "feature"))) == (3 * 4, 1)
    assert set(fits) - {os.getpid()}
    monkeypatch.setenv("BTFACTOR_CACHE", str(tmp_path / "another"))
    pd.testing.assert_frame_equal(parallel.table, bf.sweep(path, vary, jobs=1).table, check_exact=True)
    assert parallel.table["sharpe"].nunique() == 9


def test_a_worker_that_dies_is_a_plain_error(tmp_path):
    path, die = holder(tmp_path), f"os.getpid() == {os.getpid()} or os._exit(1)  # {{"
    write(tmp_path / "hold.py", "import os" + HOLD.replace("return {", die))
    with pytest.raises(bf.BtfactorError, match="worker process died"):
        bf.sweep(path, {"seed": range(4)}, jobs=2)


def test_data_can_vary_and_failures_are_rows_that_count_as_trials(tmp_path):
    path = project(tmp_path)
    random_prices(seed=1).to_csv(tmp_path / "other.csv")
    vary = {"data.prices": ["prices.csv", "other.csv", "absent.csv"], "strategy.lookback": [40, 1, "long"]}
    sweep = bf.sweep(path, vary, jobs=1)
    errors = sweep.table["error"]
    assert list(errors.index[errors.isna()]) == [1, 4]
    assert "skip is 2 and lookback 1" in errors[2]
    assert "strategy.lookback is 'long'" in errors[3]
    assert "absent.csv: no such file" in errors[7]
    assert sweep.table["sharpe"][4] == bf.run(path, overrides={"data.prices": "other.csv"}).metrics["sharpe"]
    assert sweep.deflated.trials == 9


def test_a_sweep_in_which_nothing_works_is_an_error(tmp_path):
    with pytest.raises(bf.InputError, match="Did you mean 'lookback'"):
        bf.sweep(project(tmp_path), {"strategy.lookbak": [1, 2]})
    with pytest.raises(bf.BtfactorError, match="Every variant failed"):
        bf.sweep(project(tmp_path), {"strategy.lookback": [1, 2]})


def test_a_rerun_does_only_what_is_missing_damaged_or_out_of_date(tmp_path, monkeypatch):
    path, out = project(tmp_path), tmp_path / "out"
    whole, write_variant = bf.sweep(path, GRID, jobs=1).table, variants.VariantStore.write
    runs = counting(monkeypatch, variants, "backtest")

    def rerun():
        runs.clear()
        return bf.sweep(path, GRID, out, jobs=1, report=False), len(runs)

    def interrupt(*arguments):
        if len(runs) == 5:
            raise KeyboardInterrupt
        write_variant(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(variants.VariantStore, "write", interrupt)
        rerun()
    next((out / "variants").iterdir()).write_bytes(b"damaged")
    resumed, count = rerun()
    assert count == 6 - 4 + 1
    pd.testing.assert_frame_equal(resumed.table, whole, check_exact=True)
    assert rerun()[1] == 0

    random_prices(seed=1).to_csv(tmp_path / "prices.csv")
    updated, count = rerun()
    assert (count, updated.trials) == (6, 6)
    assert not updated.table["sharpe"].equals(whole["sharpe"])


def test_earlier_grids_and_earlier_code_count_as_trials(tmp_path):
    path, out = holder(tmp_path), tmp_path / "out"
    bf.sweep(path, {"strategy.asset": ["S0", "S1", "S2"]}, out, report=False)
    vary = {"strategy.asset": ["S2", "S3"]}
    second = bf.sweep(path, vary, out, report=False)
    assert second.trials == 4
    assert second.deflated.hurdle > bf.sweep(path, vary).deflated.hurdle
    write(tmp_path / "hold.py", HOLD.replace(": self.size", ": -self.size"))
    edited = bf.sweep(path, vary, out, report=False)
    assert json.loads((out / "summary.json").read_text())["trials"] == 6
    assert (np.sign(edited.table["sharpe"]) == -np.sign(second.table["sharpe"])).all()


def test_narrow_sweeps_around_a_lucky_winner_do_not_lower_the_bar(tmp_path):
    months = pd.date_range("2005-01-31", periods=120, freq="ME", name="date")
    noise = np.random.default_rng(1).normal(0, 0.03, (120, 20))
    noise[:, 7] += 0.0075 - noise[:, 7].mean()  # a t of 2.7, which is luck among 20
    path = holder(tmp_path, pd.DataFrame(1 + noise, months).add_prefix("S").cumprod())

    def swept(vary):
        return bf.sweep(path, vary, tmp_path / "out", rank_by="sharpe", report=False, jobs=1)

    wide = swept({"strategy.asset": [f"S{i}" for i in range(20)]})
    narrow = swept({"strategy.asset": ["S7"], "costs.trade_bps": [1, 2, 3]})
    assert narrow.deflated.hurdle == pytest.approx(wide.deflated.hurdle, rel=0.02)
    assert not narrow.deflated.significant
    assert narrow.overfitting_probability >= wide.overfitting_probability / 2 > 0

    stored = next((tmp_path / "out" / "variants").glob("*.parquet"))
    for copy in range(200):  # as if a third sweep had tried many near copies of one variant
        stored.with_stem(f"copy{copy}").write_bytes(stored.read_bytes())
    last = swept({"strategy.asset": ["S7"], "costs.trade_bps": [4, 5]})
    assert last.deflated.hurdle == pytest.approx(wide.deflated.hurdle, rel=0.02)


def test_a_sweep_removes_an_earlier_ones_results_but_no_file_of_the_users(tmp_path):
    path = holder(tmp_path)
    out = tmp_path / "out"
    for kept in [], ["mine.txt"]:
        bf.sweep(path, {"strategy.asset": ["S0", "S1"]}, out, select={"train": 50, "every": 50}, jobs=1)
        for name in kept:
            write(out / "walk_forward" / name, "notes")
        bf.sweep(path, {"strategy.asset": ["S2", "S3"]}, out, report=False, jobs=1)
        assert [file.name for file in out.glob("walk_forward/*")] == kept
        assert (out / "walk_forward").exists() == bool(kept)
        assert not (out / "report.html").exists()


def test_a_seven_day_market_is_ranked_by_its_own_year(tmp_path):
    days = pd.date_range("2020-01-01", periods=500, name="date")
    prices = pd.DataFrame(np.random.default_rng(0).normal(1, 0.01, (500, 2)), days, ["S0", "S1"]).cumprod()
    sweep = bf.sweep(holder(tmp_path, prices), {"strategy.asset": ["S0", "S1"]}, jobs=1)
    returns = sweep.returns(1)["return"]
    assert sweep.table.loc[1, "common_sharpe"] == pytest.approx(returns.mean() / returns.std() * 365**0.5)


def test_the_page_has_the_best_variants_stale_exits(tmp_path):
    prices = random_prices()
    prices.iloc[100:, 0] = np.nan
    sweep = bf.sweep(holder(tmp_path, prices), {"strategy.size": [0.5, 1.0]}, jobs=1)
    assert "Stale exits" in [notice.title for notice in notices(sweep)]


def test_a_users_folder_is_refused(tmp_path):
    with pytest.raises(bf.InputError, match="not a btfactor sweep folder"):
        bf.sweep(project(tmp_path), GRID, tmp_path)


def test_noise_is_not_significant_and_a_planted_edge_is(tmp_path):
    prices = random_prices(assets=40)
    vary = {"strategy.asset": list(prices)}
    noise = bf.sweep(holder(tmp_path, prices), vary, jobs=1)
    assert noise.ranking.max() > 1
    assert not noise.deflated.significant
    prices["S7"] *= np.exp(0.0025 * np.arange(len(prices)))
    edge = bf.sweep(holder(tmp_path, prices), vary, jobs=1)
    assert (edge.best, edge.deflated.significant) == (8, True)
    assert edge.overfitting_probability < 0.1 < noise.overfitting_probability


def test_variants_are_ranked_on_shared_dates_which_a_ruin_does_not_shorten(tmp_path):
    vary = {"start": ["2020-01-01", "2021-06-30"], "strategy.size": [1, 500]}
    sweep = bf.sweep(holder(tmp_path), vary, jobs=1)
    table = sweep.table
    assert list(table["ruined"]) == [False, True, False, True]
    assert list(table["common_sharpe"].dropna().index) == [1, 3]
    assert (sweep.verdict.dates[0], sweep.verdict.dates[-1]) == tuple(
        table.loc[3, ["first_date", "last_date"]]
    )
    late = sweep.returns(1)["return"][sweep.returns(3).index]
    assert table["common_sharpe"][1] == pytest.approx(late.mean() / late.std() * 261**0.5)
    assert "2 variants lost everything" in sweep.page.html


def test_many_variants_are_judged_on_sums_of_bars(monkeypatch):
    excess = random_prices(days=1002, assets=10).pct_change().dropna()
    monkeypatch.setattr(trials, "MAX_CELLS", 2100)

    def read(number, dates):
        return excess.iloc[:, number][dates].to_numpy()

    verdict = trials.judge(read, range(10), excess.index, 252, 10, earlier=lambda dates: ())
    sums = excess.iloc[1:].groupby(np.arange(1000) // 5).sum()
    np.testing.assert_allclose(verdict.sharpe, sums.mean() / sums.std() * (252 / 5) ** 0.5)


def test_selection_follows_the_past_winner_and_pays_to_switch(tmp_path):
    # S0 rises for 300 bars and then falls; S1 does the opposite.
    trend = np.where(np.arange(750) < 300, 0.01, -0.01).cumsum()
    prices = random_prices(assets=2) * np.exp(np.outer(trend, [1, -1]))
    path = holder(tmp_path, prices, "costs: {trade_bps: 100}\ndelay: 0")
    sweep = bf.sweep(path, {"strategy.asset": ["S0", "S1"]}, select={"train": 100, "every": 100}, jobs=1)
    assert sweep.choices["variant"].to_dict() == dict(
        zip(prices.index[100::100], [1] * 3 + [2] * 4, strict=True)
    )
    result, switch = sweep.walk_forward, prices.index[400]
    assert result.equity.index[0] == prices.index[100]
    assert dict(result.weights.loc[prices.index[399]].round()) == {"S0": 1, "S1": 0}
    day = prices["S0"].pct_change()[switch]
    assert result.returns[switch] == pytest.approx((1 + day) * (1 - 2 * 0.01) - 1, abs=5e-4)


def test_selection_keeps_the_flows_after_its_first_choice_and_a_cost_may_be_varied_by_rule(tmp_path):
    prices = random_prices(assets=2)
    path = holder(tmp_path, prices, f"flows: {{{prices.index[5]:%F}: 70, {prices.index[200]:%F}: 90}}")
    vary = {"strategy.asset": ["S0", "S1"]}
    assert (
        bf.sweep(path, vary, select={"train": 100, "every": 100}, jobs=1).walk_forward.periods["flow"].sum()
        == 90
    )
    costs = bf.sweep(path, {"costs.trade_bps": [10, {"*": 30}, "20 + 0 * index"]}, jobs=1).table[
        "annual_cost"
    ]
    assert (costs / costs[1]).sort_index().tolist() == pytest.approx([1, 3, 2], rel=0.05)


def test_later_data_changes_no_earlier_choice(tmp_path):
    prices, cut = random_prices(), "2021-09-30"
    other = prices.copy()
    other[other.index > cut] *= random_prices(seed=1) / random_prices(seed=1).loc[cut]
    vary, select = {"strategy.lookback": [10, 20, 40, 80]}, {"train": 60, "every": 1}
    one, two = (bf.sweep(project(tmp_path, prices=each), vary, select=select) for each in (prices, other))
    assert one.choices[:cut].equals(two.choices[:cut])
    assert one.walk_forward.equity[:cut].equals(two.walk_forward.equity[:cut])
    assert not one.choices["variant"].equals(two.choices["variant"])


def test_the_page_and_the_table_keep_users_text_as_text(tmp_path):
    names = ["<script>alert(1)</script>", "=1+1"]
    prices = random_prices(assets=2).set_axis(names, axis=1)
    vary = {"strategy.asset": [*names, "<img src=x>"], "strategy.size": {"low": -1.0, "high": 1.0}}
    out, select = tmp_path / "Ann's $HOME & out", {"train": 200, "every": 200}
    path = holder(tmp_path, prices, "name: <script>")
    sweep = bf.sweep(path, vary, out, samples=15, select=select, jobs=1)
    with (out / "variants.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["strategy.asset"] for row in rows} == {names[0], "'=1+1", "<img src=x>"}
    assert [float(row["strategy.size"]) for row in rows] == list(sweep.table["strategy.size"])
    assert bf.load(out / "walk_forward").metrics == sweep.walk_forward.metrics
    with opened(out / "report.html") as page:
        assert page.locator("table.heat tbody tr").count() == 3
        assert page.inner_text("table.heat [aria-pressed=true] small").split()[:2] == [
            "variant",
            str(sweep.best),
        ]
        for cell in page.locator("table.heat button").all():
            cell.click()
            number, _, asset, _ = page.locator(".details tbody tr").first.locator("td").all_text_contents()
            assert number == cell.inner_text().split()[2]
            assert asset == sweep.table.at[int(number), "strategy.asset"]
            assert asset == cell.locator("xpath=ancestor::tr/td[1]").inner_text()
        assert names[0] in page.locator("table.heat").inner_text()
        assert f"btfactor run . --variant {sweep.best}" in page.inner_text("main")
        command = page.inner_text(".details pre")

    as_read = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True)
    program, *arguments = as_read.stdout.splitlines()
    with pytest.raises(SystemExit):
        main([*arguments, "--out", str(tmp_path / "cell"), "--no-report"])
    assert program == "btfactor"
    assert bf.load(tmp_path / "cell").metrics["sharpe"] == sweep.table.at[int(number), "sharpe"]


@pytest.mark.parametrize(
    "vary",
    [{"seed": [0]}, {"limits.net": [None, [-0.1, 0.1], 0.2]}, {"strategy.lookback": [5000, 6000]}],
    ids=["one variant", "mixed values", "no trades"],
)
def test_odd_sweeps_still_get_a_page(tmp_path, vary):
    sweep = bf.sweep(project(tmp_path, MOMENTUM), vary, tmp_path / "out", jobs=1)
    assert sweep.table["error"].isna().all()
    assert "Variants" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_key_counts_inside_a_block_that_is_varied_after_it(tmp_path):
    vary = {"costs.trade_bps": [0, 30], "costs": [{"half_spread_bps": 10}]}
    costs = bf.sweep(project(tmp_path), vary, jobs=1).table["annual_cost"]
    assert costs[2] / costs[1] == pytest.approx(4, rel=0.05)


def test_a_resumed_sweep_sees_that_a_price_file_was_renamed(tmp_path):
    path = write(
        tmp_path / "study.yaml", "data: {prices: prices, universe: members.csv}\nstrategy: equal_weight"
    )
    write(tmp_path / "members.csv", "asset,start,end\nS0,2020-01-01,\nS2,2020-01-01,")
    for name, prices in random_prices(assets=2).items():
        write(tmp_path / f"prices/{name}.csv", prices.rename("adj_close").to_csv())
    before = bf.sweep(path, {"seed": [0]}, tmp_path / "out", report=False).table.at[1, "sharpe"]
    (tmp_path / "prices/S1.csv").rename(tmp_path / "prices/S2.csv")
    after = bf.sweep(path, {"seed": [0]}, tmp_path / "out", report=False).table.at[1, "sharpe"]
    assert before != after == bf.run(path).metrics["sharpe"]
