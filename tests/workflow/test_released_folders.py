"""`format_1` is a run on synthetic data as the first release saved it. Never regenerate it."""

import json
from pathlib import Path

import pandas as pd
import pytest

import btfactor as bf

FOLDER = Path(__file__).with_name("format_1")


def test_a_folder_of_format_1_opens_whole():
    result, manifest = bf.load(FOLDER), json.loads((FOLDER / "manifest.json").read_text())
    saved = json.loads((FOLDER / "metrics.json").read_text())
    assert set(result.tables) >= set(manifest["tables"])
    assert [each.title for each in result.diagnostics] == ["score", "members"]
    assert {name: result.metrics[name] for name in saved} == pytest.approx(saved)
    assert result.returns.tolist() == pytest.approx(pd.read_csv(FOLDER / "returns.csv")["return"].tolist())


def test_a_folder_of_format_1_is_reported_and_compared_with_a_new_run():
    old = bf.load(FOLDER)
    new = bf.replay(old.requested, bf.synthetic_market(12, 4, "monthly", seed=4), name="new")
    assert "format 1" in bf.tear_sheet(old).html
    comparison = bf.compare([old, new])
    assert comparison.table.index.tolist() == ["format 1", "new"]
    assert "format 1" in comparison._repr_html_()
