import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_runs import text

from btfactor.report.charts import histogram, line_chart
from btfactor.report.formats import show
from btfactor.report.page import Page, Section
from btfactor.report.tables import Table
from btfactor.words import MISSING


@pytest.mark.parametrize(
    ("value", "spec", "shown"),
    [
        (0.1234, ".1%", "12.3%"),
        (-0.00001, ".1%", "0.0%"),
        (-1.5, ".2f", "\N{MINUS SIGN}1.50"),
        (2020, None, "2020"),
        (1234567.8, None, "1,234,568"),
        (0.000123456, None, "0.000123"),
        (np.True_, ".2f", "yes"),
        ("0700", ".2f", "0700"),
        (pd.Timestamp("2020-01-31"), ".2f", "2020-01-31"),
        *((missing, ".2f", MISSING) for missing in (None, np.nan, pd.NA, pd.NaT)),
    ],
)
def test_values_as_shown(value, spec, shown):
    assert show(value, spec) == shown


def test_formats_go_by_column_then_row():
    frame = pd.DataFrame(0.5, ["share", "other"], ["ratio", "plain"])
    rows = Table("", frame, {"ratio": ".2f", "share": ".0%"}).rows
    assert [[cell.text for cell in row] for row in rows] == [
        ["share", "0.50", "50%"],
        ["other", "0.50", "0.500"],
    ]


@given(st.lists(st.floats(-1, 1).map(lambda value: round(value, 6)), min_size=1, max_size=200))
def test_no_bin_of_a_histogram_mixes_gains_with_losses(values):
    [bars] = histogram("", values).figure["data"]
    assert sum(bars["y"]) == len(values)
    assert sum(count for x, count in zip(bars["x"], bars["y"], strict=True) if x < 0) == sum(
        np.less(values, 0)
    )


def test_a_log_scale_never_hides_ruin():
    assert line_chart("", pd.Series([1.0, 9.0, 0.0]), log=True).figure["layout"]["yaxis"]["type"] == "linear"


def test_empty_sections_are_left_out_and_any_text_is_saved(tmp_path):
    page = Page("Saham syariah 株", [Section("Empty", [None]), Section("Full", ["a < b"])])
    assert page.save(tmp_path / "new" / "page.html").read_text(encoding="utf-8") == page.html
    assert "Saham syariah 株 Full a < b" in text(page)
