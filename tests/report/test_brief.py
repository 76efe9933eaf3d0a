import json
import pickle

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.cli.metrics import print_run
from btfactor.data.notes import Gravity, Note, Run, briefly
from btfactor.report.caveats import brief_notes
from btfactor.report.tearsheet.summary import summary_section

DATES = pd.bdate_range("2020-01-01", periods=400)
RETURNS = pd.DataFrame(np.random.default_rng(1).normal(0, 0.01, (400, 3)), DATES, list("ABC"))


class Holds(bf.Strategy):
    asset: str = "A"

    def decide(self, view):
        return {self.asset: 1.0}


@pytest.mark.parametrize(
    ("asset", "terms", "shown"),
    [
        ("A", {}, True),
        ("B", {}, False),
        ("A", {"start": DATES[250]}, False),
        ("A", {"end": DATES[150]}, False),
    ],
)
def test_a_fault_is_shown_to_the_runs_that_meet_it_and_stays_on_every_page(tmp_path, asset, terms, shown):
    returns = RETURNS.copy()
    returns.loc[DATES[200], "A"] = -0.5
    returns.to_csv(tmp_path / "returns.csv", index_label="date")
    result = bf.backtest(
        Holds(asset=asset), bf.read_market(tmp_path, returns="returns.csv", risk_free=0), **terms
    )
    printed = "\n".join(brief_notes(result))
    assert ("unadjusted split: A -50% on 2020-10-07" in printed) == shown
    assert "end of the report" in printed
    assert "A -50%" in " ".join(result.notes)


def test_a_note_on_a_field_is_for_the_runs_that_may_have_read_it():
    note = pickle.loads(pickle.dumps(Note("In full.", brief="Bad caps", fields=["market_cap"])))
    assert json.dumps(note) == '"In full."'
    for fields, shown in ((None, True), (["market_cap"], True), (["return"], False)):
        assert ("  - Bad caps." in briefly([note], Run(fields=fields), "the page")) == shown


def test_the_gravest_few_are_shown_once():
    notes = [f"Note {number}." for number in (1, 1, 2, 3, 4, 5)]
    notes.append(Note("In full.", brief="Survivors", gravity=Gravity.BIAS))
    lines = briefly(notes, Run(), "the page")
    assert lines[1:-1] == ["  - Survivors.", "  - Note 1.", "  - Note 2.", "  - Note 3."]
    assert "2 more notes" in lines[-1]
    assert briefly([], Run(), "the page") == []


@pytest.mark.parametrize(("name", "flagged"), [("^GSPC", True), ("^SP500TR", False)])
def test_a_price_index_is_named_beside_the_information_ratio(capsys, name, flagged):
    result = bf.backtest(Holds(), bf.Market.from_returns(RETURNS, benchmark=RETURNS["C"].rename(name)))
    print_run(result)
    line = next(line for line in capsys.readouterr().out.splitlines() if "Information ratio" in line)
    assert ("price index" in line) == flagged
    assert (summary_section(result).blocks[0].tiles[1].flag == "price index") == flagged
