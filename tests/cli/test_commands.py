import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from projects import LEARNER, project, write

import btfactor as bf
from btfactor.cli import COMMANDS, main


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, check its exit code, and return all that it printed."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")

    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert end.value.code == code, printed
        return printed

    return call


def test_help_lists_every_command_and_loads_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "btfactor", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pydantic", "numba"}
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)


def test_new_run_compare(call):
    assert "btfactor run 'my idea/config.yaml'" in call("new", "my idea")
    small = ["my idea/config.yaml", "--set", "data.synthetic={assets: 30, years: 3}"]
    printed = call("run", *small)
    sharpe = json.loads(Path("runs/my_idea/metrics.json").read_text())["sharpe"]
    assert f"{sharpe:.2f}" in printed
    assert "Synthetic data" in printed
    assert Path("runs/my_idea/report.html").exists()

    call("run", *small, "--set", "costs.trade_bps=100", "--out", "runs/[b]dear", "--no-report")
    assert not Path("runs/[b]dear/report.html").exists()
    assert bf.load("runs/[b]dear").metrics["sharpe"] < sharpe
    assert "my idea trade_bps=100  runs/[b]dear" in call("compare", "runs/my_idea", "runs/[b]dear")
    assert "costs.trade_bps" in Path("runs/comparison.html").read_text(encoding="utf-8")

    write(Path("mine.html"), "mine")
    assert "did not write it" in call("compare", "runs/my_idea", "--out", "mine.html", code=1)
    assert "is a file" in call("new", "mine.html", code=1)
    write(Path("my idea/strategy.py"), "mine")
    assert "nothing was written" in call("new", "my idea", code=1)
    assert Path("mine.html").read_text() == Path("my idea/strategy.py").read_text() == "mine"


def test_new_copies_out_a_built_in_study(call):
    call("new", "copy", "--from", "momentum")
    assert "class: momentum" in Path("copy/sp500.yaml").read_text()


def test_a_failing_strategy_shows_its_line_and_leaves_the_earlier_run(call, tmp_path):
    path = project(tmp_path / "project", LEARNER)
    call("run", path, "--no-report")
    before = bf.load("runs/study").equity
    write(path.parent / "scoring.py", "def centred(values):\n    return values[99]\n")
    printed = call("run", path, code=1)
    assert "scoring.py, line 2: Learner.fit failed on 2020-10-07" in printed
    assert "return values[99]" in printed
    assert "Traceback" not in printed
    assert bf.load("runs/study").equity.equals(before)


def test_a_name_cannot_lead_out_of_the_runs_folder(call, tmp_path):
    call("run", project(tmp_path / "project"), "--set", "name=../../up", "--no-report")
    assert [path.name for path in Path("runs").iterdir()] == ["up"]


def test_refusals_come_before_any_work(call, tmp_path):
    path = project(tmp_path / "project")
    assert "No such file" in call("run", "absent.yaml", code=1)
    assert "no such folder" in call("run", path, "--data", "absent", code=1)
    assert "current folder" in call("run", path, "--out", ".", code=1)
    monthly = ["--set", "data={synthetic: {assets: 9, frequency: monthly}}"]
    assert "Leave out --pyfolio" in call("run", path, "--pyfolio", *monthly, code=1)
    assert "no sweep block" in call("sweep", path, code=1)
    assert list(Path().iterdir()) == []


def test_pyfolio_goes_into_the_run_folder(call, tmp_path, monkeypatch):
    # Drawing takes seconds, and has its own test.
    monkeypatch.setattr("btfactor.report.pyfolio_sheet._draw", lambda result: ([], []))
    call("run", project(tmp_path / "project"), "--pyfolio", "--no-report")
    assert "pyfolio tear sheet" in Path("runs/study/pyfolio.html").read_text(encoding="utf-8")


def test_sweep_and_open_a_variant(call, tmp_path):
    path = project(tmp_path / "project", LEARNER)
    vary = ["--vary", "seed={low: 0, high: 99}", "--vary", "costs.trade_bps=0,1e1", "--samples", 3]
    printed = call("sweep", path, *vary, "--jobs", 1, "--no-report")
    assert "best of 3 such trials" in printed
    call(*printed.splitlines()[-1].partition("btfactor ")[2].split(), "--out", "best", "--no-report")
    assert f"best Sharpe ratio, {bf.load('best').metrics['sharpe']:.2f}" in printed
    assert "from 1 to 3" in call("run", "runs/study-sweep/config.yaml", "--variant", 4, code=1)


def test_the_terminal_gives_the_caveats_that_the_pages_give(call, tmp_path):
    flattering = [project(tmp_path / "project"), "--set", "costs=null", "--set", "delay=0", "--no-report"]
    run = call("run", *flattering)
    sweep = call("sweep", *flattering, "--vary", "strategy.skip=0,2", "--jobs", 1)
    for printed in (run, sweep, call("compare", "runs/study")):
        assert "No costs." in printed
        assert "Same-close fills." in printed
    for printed in (run, sweep):
        assert "Notes on the data:\n  - No risk-free rate was given" in printed
        assert "end of the report" not in printed
    call("run", *flattering, "--set", "end=2020-09-30", "--out", "short")
    assert "Under a year in common" in call("compare", "runs/study", "short")
    explained = call("explain", "runs/study", "--date", "2020-09-15", "--no-rerun")
    assert " -" in explained
    assert "\N{MINUS SIGN}" not in explained


def test_cache_shows_and_clears_only_its_own(call, tmp_path):
    bf.run(project(tmp_path / "project", LEARNER))
    mine = write(bf.Cache().folder / "mine.txt", "keep")
    assert call("cache").startswith("4 entries")
    call("cache", "clear")
    assert call("cache", "size").startswith("0 entries")
    assert mine.exists()


def test_demo_writes_one_labelled_comparison(call):
    printed = call("demo", "momentum", "equal_weight")
    assert "synthetic" in printed
    assert "Synthetic data" in Path("runs/demo/comparison.html").read_text(encoding="utf-8")
    assert bf.load("runs/demo/momentum").about["synthetic"]
    assert "Did you mean 'momentum'" in call("demo", "momentun", code=1)
    assert 'href="momentum/report.html"' in Path("runs/demo/comparison.html").read_text(encoding="utf-8")


def test_each_page_of_the_demo_is_of_one_market(call, monkeypatch):
    pages = {}
    monkeypatch.setattr("btfactor.workflow.runs.run.run", lambda path, *_, **__: bf.load_config(path))
    monkeypatch.setattr(
        "btfactor.cli.demo.write_comparison", lambda runs, out: pages.update({out.name: runs})
    )

    assert "btfactor demo allocation" in call("demo")
    [configs] = pages.values()
    assert len(configs) > 5
    assert (
        len({repr([each.document.values[key] for key in ("data", "start")]) for each in configs.values()})
        == 1
    )

    call("demo", "trend", "momentum", "reversal")
    assert {page: list(runs) for page, runs in pages.items()} == {
        "comparison.html": ["momentum", "reversal"],
        "comparison-2.html": ["trend"],
    }


def test_a_sweep_shows_what_it_ranks_by_and_names_the_variants_that_are_odd(call, tmp_path):
    path, options = project(tmp_path / "project"), ("--set", "start=null", "--no-report")
    printed = call("sweep", path, "--vary", "strategy.lookback=20,300,5000", *options)
    assert "Ranked by" in printed and "Variant 2 begins last" in printed
    assert "1 variant never traded, such as variant 3" in printed
    printed = call("sweep", path, "--vary", "strategy.lookback=20,730", "--set", "rebalance=daily", *options)
    assert "Ranked by" not in printed and "share too few" in printed


def test_a_factor_page_replaces_no_file_of_the_users(call, tmp_path):
    page = write(tmp_path / "mine.html", "mine")
    assert "did not write it" in call("factor", project(tmp_path / "project"), "--out", page, code=1)
    assert page.read_text() == "mine"


def test_runs_are_kept_listed_and_repeated(call, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    path = project(tmp_path / "project")
    assert "no runs" in call("runs")
    assert "Kept" not in call("run", path, "--no-report", "--tag", "base")
    printed = call("run", path, "--no-report", "--set", "strategy.lookback=20")
    (earlier,) = call("runs", "--tag", "base", "--paths").split()
    assert f"Kept the earlier run as {earlier}\n" in printed
    _, first, second, _ = call("runs", "--sort", "lookback").splitlines()
    assert first.split()[-2:] == ["lookback=40", "base"] and second.endswith("%  lookback=20")
    assert f" {bf.load(earlier).metrics['sharpe']:.2f} " in first
    assert f"The result is the same as that saved in {earlier}" in call("run", earlier, "--no-report")
    printed = call("run", earlier, "--no-report", "--set", "costs.trade_bps=99")
    assert "costs.trade_bps from 10 to 99.\nThe result DIFFERS" in printed
    assert "Did you mean 'sharpe'" in call("runs", "--where", "sharp>1", code=1)
    assert call("runs", "--tag", "base", "--out", "runs") == "Open runs/runs.html\n"
    assert "1 run and 0 live accounts" in Path("runs/runs.html").read_text(encoding="utf-8")
    assert "prices.csv" in call("check", earlier)


def test_a_note_stays_text_on_a_terminal_and_in_a_spreadsheet(call, tmp_path):
    note = "=1+1 [red]\x1b[2J\u202e\nnext"
    call("run", project(tmp_path / "project"), "--no-report", "--note", note, "--tag", "@tag")
    for printed in (call("runs"), call("note", "runs/study")):
        assert r"=1+1 [red]\x1b[2J\u202e" in printed
    (row,) = csv.DictReader(io.StringIO(call("runs", "--csv")))
    assert (row["note"], row["tags"]) == (f"'{note}", "'@tag")
    assert call("note", "runs/study", "new", "--untag", "@tag") == "Note: new\nTags: none\n"


def test_listing_loads_no_library():
    folder = Path(__file__).parents[1] / "workflow"
    command = [sys.executable, "-X", "importtime", "-m", "btfactor", "runs", folder]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "format_1" in done.stdout
    assert not imported & {"numpy", "pandas", "numba", "pyarrow"}


def test_a_list_of_unlike_runs_fits_the_window_and_loses_nothing(call, tmp_path, monkeypatch):
    path = project(tmp_path / "project")
    call("run", path, "--no-report", "--note", "a note that is far too long for what room is left")
    call("run", path, "--no-report", "--set", "strategy=equal_weight", "--set", "limits.position=0.2")
    monkeypatch.setenv("COLUMNS", "80")
    printed = call("runs")
    assert max(map(len, printed.splitlines())) <= 80
    newer, older = printed.split("runs/study@")
    assert "position=0.2" in newer and "lookback=40" in older and "room is left" in older


def test_a_fund_shows_its_tracking_error_and_explains_without_its_risk_model(call, tmp_path):
    path = project(tmp_path / "project")
    assert "Tracking error" not in call("run", path, "--no-report")
    fund = ["--set", "data.benchmark=equal_weight", "--set", "limits={long_only: true, net: [1, 1]}"]
    rule = "strategy={class: formula, formula: -ret, portfolio: {rule: optimal, tracking_error: 0.03}}"
    printed = " ".join(call("run", path, "--no-report", *fund, "--set", rule).split())
    measured = bf.load("runs/study").measured
    assert f"Tracking error {(measured['return'] - measured['benchmark']).std() * 261**0.5:.1%}" in printed
    explained = call("explain", "runs/study", "--date", "2021-06-30", "--asset", "S0")
    assert "risk bps" in explained and "risk_" not in explained


def test_compare_leaves_out_a_sweep_that_the_pattern_matched(call, tmp_path):
    path = project(tmp_path / "project")
    call("run", path, "--no-report")
    call("sweep", path, "--vary", "seed=1,2", "--rank-by", "sharpe", "--no-report", "--jobs", 1)
    assert "Left out runs/study-sweep" in call("compare", *Path("runs").glob("study*"))
    assert "--variant N" in call("compare", "runs/study-sweep", code=1)


def test_the_demo_replaces_its_own_runs_and_not_the_users(call, tmp_path):
    call("run", project(tmp_path / "project"), "--no-report", "--out", "runs/demo/equal_weight")
    for _ in range(2):
        call("demo", "equal_weight")
        manifest = Path("runs/demo/equal_weight/manifest.json")
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"digest": "of another release"}))
    assert sorted(bf.runs()["strategy.class"]) == ["EqualWeight", "Momentum"]


SMALL = "data: {synthetic: {assets: 12, years: 2}}\nstrategy: {class: formula, formula: 'ts_sum(ret, 5)'}\n"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["run", "run.yaml", "--no-report"], 0),
        (["factor", "run.yaml", "-f", "ret"], 0),
        (["sweep", "run.yaml", "--vary", "delay=1,2", "--no-report", "--out", "x\x1b[2J", "--jobs", "1"], 0),
        (["check", "x\x1b[2J.csv"], 0),
        (["check", "x\x1b[2J.tsv"], 1),
        (["new", "x\x1b[2J"], 0),
    ],
)
def test_escape_codes_are_spelt_out_by_every_command(call, arguments, code):
    Path("run.yaml").write_text('name: "x\\e[2J\\x9b\\r"\n' + SMALL)
    Path("x\x1b[2J.csv").write_text("date,A\n2024-01-02,10\n2024-01-03,11\n")
    printed = call(*arguments, code=code)
    assert r"x\x1b[2J" in printed
    assert not set(printed) & set("\x1b\x9b\r")


def test_warnings_and_crashes_cannot_steer_the_terminal():
    script = (
        "import warnings, btfactor.cli as cli\n"
        "def main(): warnings.warn('a' + chr(27)); raise RuntimeError('b' + chr(27))\n"
        "cli.main = main; cli.program()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "UserWarning: a\\x1b" in done.stderr
    assert "RuntimeError: b\\x1b" in done.stderr


def test_a_factor_s_name_is_text_in_every_table(call):
    Path("run.yaml").write_text(SMALL)
    call("factor", "run.yaml", "--tables", "tables", "-f", "-ts_sum(ret, 5)", "-f", "+ret")
    cells = {cell for path in Path("tables").iterdir() for row in csv.reader(path.open()) for cell in row}
    assert {cell for cell in cells if "ret" in cell and "return" not in cell} == {"'-ts_sum(ret, 5)", "'+ret"}
    assert any(cell.startswith("-0.") for cell in cells)


@pytest.mark.parametrize(
    ("command", "kept"), [(["run"], "returns.csv"), (["sweep", "--vary", "delay=1,2"], "summary.json")]
)
def test_figures_are_shown_and_saved_when_the_report_fails(call, monkeypatch, command, kept):
    def fail(*_):
        raise MemoryError

    Path("run.yaml").write_text(SMALL)
    monkeypatch.setattr("btfactor.report.page.Page.save", fail)
    printed = call(*command, "run.yaml", "--out", "out", "--jobs", "1", code=1)
    assert "Sharpe" in printed
    assert "MemoryError" in printed
    assert Path("out", kept).exists()
