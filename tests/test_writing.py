import csv
import io

import pandas as pd

from btfactor.writing import spreadsheet_csv


def test_no_cell_or_label_begins_a_formula_and_numbers_keep_their_signs():
    index = pd.MultiIndex.from_tuples([("-a", -1), ("b", 2)], names=["=name", "n"])
    columns = {
        "+x": [-0.5, 1.0],
        7: ["@y", "z\r=1"],
        "kind": pd.Categorical([" =c", None]),
        "mixed": [-3, "-d"],
    }
    rows = list(csv.reader(io.StringIO(spreadsheet_csv(pd.DataFrame(columns, index)), newline="")))
    assert rows == [
        ["'=name", "n", "'+x", "7", "kind", "mixed"],
        ["'-a", "-1", "-0.5", "'@y", "' =c", "-3"],
        ["b", "2", "1.0", "z\n=1", "", "'-d"],
    ]
