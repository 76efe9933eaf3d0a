"""Runs on made-up data, as releases saved them. Never regenerate them.

`format_1` is from the first release. `format_1_with_source` also has its code, time, commit, note and tags.
`journal_1` is a live account of five mornings, with the data, holdings and fills of a sixth.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import btfactor as bf

FOLDER = Path(__file__).with_name("format_1")
WITH_SOURCE = Path(__file__).with_name("format_1_with_source")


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


def test_a_default_capital_that_was_saved_beside_a_row_of_cash_does_not_stop_a_rerun(tmp_path):
    initial = "{S0000: {amount: 600}, cash: {amount: 400}}"
    data = "{synthetic: {assets: 5, years: 1, gaps: false}}"
    (config := tmp_path / "fund.yaml").write_text(f"data: {data}\nstrategy: equal_weight\ninitial: {initial}")
    folder = tmp_path / "run"
    first = bf.run(config, folder, report=False)
    for name, absent in ("manifest.json", '"capital": '), ("config.yaml", "capital: "):
        text = (folder / name).read_text()
        assert f"{absent}null" in text
        (folder / name).write_text(text.replace(f"{absent}null", f"{absent}1000000.0"))
    for source in folder, folder / "config.yaml":
        assert bf.run(source).equity.equals(first.equity)
    with pytest.raises(bf.InputError, match=r"worth 1,000\.00 with its cash, and capital is 1,000,000"):
        bf.run(folder, overrides={"capital": 1e6})


def test_a_folder_with_its_source_opens_and_is_listed():
    result = bf.load(WITH_SOURCE)
    known = result.provenance
    assert (known.note, known.tags, known.git["dirty"]) == (
        "Last month's leader",
        ("monthly", "small"),
        False,
    )
    assert known.time == pd.Timestamp(json.loads((WITH_SOURCE / "manifest.json").read_text())["time"])
    assert [Path(file.path).name for file in known.source] == ["leader.py", "sizing.py"]
    assert "leader" in bf.tear_sheet(result).html
    assert bf.runs(FOLDER.parent, tags="small")["sharpe"].tolist() == [
        pytest.approx(result.metrics["sharpe"])
    ]


@pytest.mark.filterwarnings("error::btfactor.workflow.runs.rerun.RerunWarning")
def test_a_folder_with_its_source_is_repeated_on_a_machine_that_never_had_its_code():
    again = bf.run(WITH_SOURCE, data=WITH_SOURCE)
    returns = pd.read_csv(WITH_SOURCE / "monthly.csv", index_col="date", parse_dates=True)
    assert (
        again.requested.idxmax(axis=1).tolist() == returns.loc[again.requested.index].idxmax(axis=1).tolist()
    )
    assert set(again.requested.max(axis=1)) == {0.4}
    assert again.equity.tolist() == pytest.approx(bf.load(WITH_SOURCE).equity.tolist())


def test_a_journal_of_format_1_gives_its_past_orders_goes_on_and_reconciles(tmp_path):
    files = shutil.copytree(Path(__file__).with_name("journal_1"), tmp_path / "files")
    account = files / "live"
    past = bf.orders(account, date="2023-03-03", data=files)
    assert past.table[["asset", "shares"]].values.tolist() == [["C", -222], ["D", 257]]
    assert "already given" in past.notes[0]
    assert any("B on 2023-02-01" in note for note in bf.orders(account, date="2023-03-07", data=files).notes)

    today = bf.orders(account, files / "holdings.csv", date="2023-03-09", data=files)
    equity = 267 * 37.58 + 238 * 39.29 + 800.77
    assert today.equity == pytest.approx(equity)
    assert today.table[["asset", "side"]].values.tolist() == [["C", "buy"], ["D", "sell"]]
    assert not any("revision" in note or "past decision" in note for note in today.notes)

    found = bf.reconcile(account, files / "fills.csv", data=files)
    assert "fills.csv has 10 rows, of which 2 new." in found.notes
    assert found.breaks.empty
    amounts = found.shortfall["amount"]
    assert amounts[["real", "commissions"]].tolist() == pytest.approx([equity - 20_000, -10])
    # Every share was filled two cents from the close.
    assert amounts["slippage"] == pytest.approx(
        -0.02 * pd.read_csv(files / "fills.csv")["shares"].abs().sum()
    )
