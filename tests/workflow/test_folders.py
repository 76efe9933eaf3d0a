import hashlib
import importlib.metadata
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import LEARNER, project

import btfactor as bf


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def result(study):
    return bf.run(study)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_is_loaded_whole_and_outlives_its_folder(tmp_path, result):
    dates = result.equity.index[:2]
    tables = {
        "series": pd.DataFrame({"a/b": [1.0, np.nan]}, dates),
        "panel": pd.DataFrame([[1.0, 2.0]], dates[:1], ["0700", "NA"]),
        "table": pd.DataFrame({2020: ["x", "y"], 2021: ["z", None]}, [list(dates), ["a", "b"]]),
    }
    given = replace(result, diagnostics=[bf.Diagnostic("../<b>", t, kind, "n") for kind, t in tables.items()])
    loaded = bf.load(bf.save(given, tmp_path / "run", report=False))
    shutil.rmtree(tmp_path / "run")
    assert list(tmp_path.iterdir()) == []
    for name in ("name", "about", "config", "metrics"):
        assert getattr(loaded, name) == getattr(result, name)
    assert list(loaded.tables) == list(result.tables)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table, check_freq=False, check_index_type=False)
    for each, (kind, table) in zip(loaded.diagnostics, tables.items(), strict=True):
        assert (each.title, each.kind, each.note) == ("../<b>", kind, "n")
        pd.testing.assert_frame_equal(each.table, table, check_freq=False)


def test_a_table_that_parquet_cannot_hold_is_kept_as_text(tmp_path, result):
    table = pd.DataFrame([[1.5, "a", 1], ["n/a", {"k": 1}, 2]], [2020, "all"], ["x", "x", 3])
    folder = bf.save(replace(result, diagnostics=[bf.Diagnostic("t", table)]), tmp_path / "run", report=False)
    assert bf.load(folder).diagnostics[0].table.to_dict("index") == {
        "2020": {"x": "1.5", "x (2)": "a", "3": 1},
        "all": {"x": "n/a", "x (2)": "{'k': 1}", "3": 2},
    }


def test_the_plain_files_agree_with_the_result(tmp_path, study, result):
    folder = bf.save(result, tmp_path / "run")
    returns = pd.read_csv(folder / "returns.csv")
    manifest = json.loads((folder / "manifest.json").read_text())
    prices = study.parent / "prices.csv"
    assert list(returns)[:3] == ["date", "return", "equity"]
    np.testing.assert_allclose(1e6 * (1 + returns["return"]).cumprod(), returns["equity"], rtol=1e-12)
    earned = returns["return"][returns["measured"]]
    # The first fill's cost of 10 bp falls on the bar before, and counts in the first measured return.
    assert (earned.index[0], returns["return"][0]) == (1, pytest.approx(-0.001))
    earned[1] = 0.999 * (1 + earned[1]) - 1
    np.testing.assert_allclose(returns["measured_return"].dropna(), earned)
    sharpe = earned.mean() / earned.std() * 261**0.5
    assert json.loads((folder / "metrics.json").read_text())["sharpe"] == pytest.approx(sharpe)
    assert (manifest["format_version"], manifest["seed"]) == (1, 0)
    assert manifest["inputs"]["data"] == {
        "prices": {str(prices): hashlib.sha256(prices.read_bytes()).hexdigest()}
    }
    assert manifest["files"] == sorted(path.name for path in folder.iterdir())
    assert "report.html" in manifest["files"]


def test_the_resolved_config_reruns_from_anywhere_after_a_default_changes(tmp_path, monkeypatch):
    project(tmp_path / "project", LEARNER)
    monkeypatch.chdir(tmp_path)
    first = bf.run("project/study.yaml", "run", overrides={"costs.trade_bps": 25, "seed": 3}, report=False)
    code = tmp_path / "project/learner.py"
    code.write_text(code.read_text().replace("with_feature: bool = False", "with_feature: bool = True"))
    monkeypatch.chdir("project")
    with pytest.warns(UserWarning, match=r"code has changed: learner.py. The result is the same"):
        again = bf.run("../run/config.yaml", cache=False)
    assert again.equity.equals(first.equity)
    assert again.config == first.config


def test_a_rerun_replaces_our_files_and_keeps_the_users(tmp_path, result):
    folder = bf.save(result, tmp_path / "run")
    (folder / "notes").mkdir()
    (folder / "notes/mine.txt").write_text("keep")
    (folder / "mine.parquet").write_text("keep")
    bf.save(replace(result, name="second"), folder, report=False)
    assert bf.load(folder).name == "second"
    assert (folder / "notes/mine.txt").read_text() == (folder / "mine.parquet").read_text() == "keep"
    assert not (folder / "report.html").exists()
    assert [bf.load(path).name for path in sorted(tmp_path.iterdir())] == ["second", result.name]

    (folder / "report.html").write_text("mine now")
    with pytest.raises(bf.InputError, match="not ours"):
        bf.save(result, folder)
    assert (folder / "report.html").read_text() == "mine now"


@pytest.mark.parametrize("name", ["config.yaml", "manifest.json"])
def test_a_folder_or_a_file_of_the_users_is_refused(tmp_path, result, name):
    (tmp_path / name).write_text(json.dumps({"files": [name]}))
    before = contents(tmp_path)
    for out in (tmp_path, tmp_path / name, tmp_path / name / "inside"):
        with pytest.raises(bf.InputError, match="--out"):
            bf.save(result, out)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("moment", ["writing", "swapping"])
def test_an_interrupted_save_leaves_the_earlier_run(tmp_path, result, monkeypatch, moment):
    folder = bf.save(result, tmp_path / "run", report=False)
    before, rename = contents(tmp_path), Path.rename

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    if moment == "writing":
        monkeypatch.setattr(pd.DataFrame, "to_csv", interrupt)
    else:
        monkeypatch.setattr(Path, "rename", lambda a, b: interrupt() if "partial" in a.name else rename(a, b))
    with pytest.raises(KeyboardInterrupt):
        bf.save(replace(result, name="second"), folder, report=False)
    assert contents(tmp_path) == before


def test_loading_says_what_is_wrong(tmp_path, result):
    with pytest.raises(bf.InputError, match="not a run folder"):
        bf.load(tmp_path)
    folder = bf.save(result, tmp_path / "run", report=False)
    (folder / "trades.parquet").write_bytes(b"cut short")
    with pytest.raises(bf.InputError, match="damaged"):
        bf.load(folder)
    (folder / "manifest.json").write_text(json.dumps({"format": "btfactor run", "format_version": 2}))
    with pytest.raises(bf.InputError, match="format version 2"):
        bf.load(folder)


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError, bf.UnfinishedError), (ZeroDivisionError, bf.UnfinishedError), (KeyboardInterrupt,) * 2],
)
def test_a_run_is_saved_without_the_report_that_failed(tmp_path, result, monkeypatch, fault, raised):
    def fail(*_):
        raise fault

    monkeypatch.setattr("btfactor.report.page.Page.save", fail)
    with pytest.raises(raised):
        bf.save(replace(result, name="-first"), tmp_path / "run")
    loaded = bf.load(tmp_path / "run")
    assert (loaded.name, loaded.metrics) == ("-first", result.metrics)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_run_is_kept_beside_a_folder_that_is_in_use(tmp_path, result, monkeypatch):
    folder = bf.save(result, tmp_path / "run", report=False)
    before = contents(folder)
    rename = Path.rename

    def as_on_windows(path, target):
        if path == folder:
            raise PermissionError(13, "Access is denied")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", as_on_windows)
    with pytest.raises(bf.UnfinishedError, match=r"Close any file.*saved as .*run@"):
        bf.save(replace(result, name="second"), folder, report=False)
    assert contents(folder) == before
    assert [bf.load(path).name for path in tmp_path.glob("run@*")] == ["second"]


def test_a_result_that_cannot_be_written_at_all_comes_with_the_error(tmp_path, study, result, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pyarrow.parquet.write_table", full)
    with pytest.raises(bf.UnfinishedError, match="No space left") as caught:
        bf.run(study, tmp_path / "run")
    assert caught.value.result.metrics == result.metrics
    assert list(tmp_path.iterdir()) == []


def test_a_run_is_saved_without_torch(tmp_path, result, monkeypatch):
    def version(name):
        if name == "torch":
            raise importlib.metadata.PackageNotFoundError(name)
        return "1.0"

    monkeypatch.setattr(importlib.metadata, "version", version)
    folder = bf.save(result, tmp_path / "run", report=False)
    versions = json.loads((folder / "manifest.json").read_text())["versions"]
    assert "numpy" in versions and "torch" not in versions
