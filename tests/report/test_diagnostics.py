import pandas as pd
import pytest
from report_runs import block, blocks, random_returns, text

import btfactor as bf


class Recorder(bf.Strategy):
    cached = True

    def fit(self, view):
        view.record("Hit rate", 0.525, unit="% of calls", description="In training.")
        units = {"Edge": "%", "Half-life": "days"}
        view.record("Model", {"Edge": 0.00123, "Half-life": 12, "Kind": "ridge"}, unit=units)

    def decide(self, view):
        view.record("Book", {"Cash": 0.25, "Names": 3}, unit={"Cash": "% of equity", "Names": "count"})


def recorded(**terms):
    market = bf.Market.from_returns(random_returns("monthly", 60))
    return bf.backtest(Recorder(), market, walk_forward={"train": 12, "every": 12}, **terms)


def test_units_and_descriptions_survive_workers_the_cache_and_a_folder(tmp_path):
    fresh = recorded(jobs=2)
    for run in (fresh, recorded(), bf.load(bf.save(fresh, tmp_path / "run", report=False))):
        assert {each.title: (each.unit, each.note) for each in run.diagnostics} == {
            "Hit rate": ("% of calls", "In training."),
            "Model": ({"Edge": "%", "Half-life": "days"}, ""),
            "Book": ({"Cash": "% of equity", "Names": "count"}, ""),
        }
        assert run.diagnostic("Hit rate").iloc[0, 0] == 0.525


def test_a_unit_labels_the_axis_or_the_column_and_a_percentage_is_shown_as_one():
    run = recorded()
    by_row = pd.DataFrame({"value": {"Accuracy": 0.531, "Lag": 2.5}})
    run.diagnostics.append(
        bf.Diagnostic("Scores", by_row, unit={"Accuracy": "%", "Lag": "days"}, labels={"Lag": "Mean lag"})
    )

    page = bf.tear_sheet(run)

    axes = [chart.figure["layout"]["yaxis"] for chart in (block(page, "Hit rate"), *blocks(page, "Book"))]
    assert [(axis["title"]["text"], axis["tickformat"].endswith("%")) for axis in axes] == [
        ("% of calls", True),
        ("% of equity", True),
        ("count", False),
    ]
    for shown in ("In training.", "Edge Half-life days Kind", "0.123% 12 ridge", "53.1% Mean lag days 2.5"):
        assert shown in text(page)


def test_a_unit_that_is_not_text_is_refused():
    with pytest.raises(bf.InputError, match="The unit of 'Scores' is 100"):
        bf.Diagnostic("Scores", pd.DataFrame(), unit=100)
