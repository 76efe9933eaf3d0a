"""The page of saved runs and live accounts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from btfactor.analysis.differences import Flat, as_written, in_words_by_class
from btfactor.report.formats import folder_label
from btfactor.report.page import Bullets, Page, Section
from btfactor.report.tables import Table
from btfactor.results.metrics import METRICS
from btfactor.words import counted, printable

_FIGURES = ("sharpe", "information_ratio", "annual_return", "max_drawdown")


def runs_page(
    folder: Path,
    runs: Sequence[Flat],
    keys: Sequence[str],
    accounts: Sequence[Flat],
    links: Mapping[str, Path],
    problems: Sequence[str],
) -> Page:
    """`keys` are the settings that differ. `links` has the page of a run or an account, by its `folder`."""
    settings = in_words_by_class(runs, keys)
    rows = [
        {key: run[key] for key in ("folder", "name", "caveats")}
        | {METRICS[key][0]: run.get(key) for key in _FIGURES}
        | {"From": run["first_date"], "To": run["last_date"], "Saved": run["time"][:16]}
        | {"Tags": run["tags"], "Note": run["note"], "settings": settings[run["folder"]]}
        for run in runs
    ]
    values = [{key: printable(as_written(run[key])) for key in keys if key in run} for run in runs]
    of_runs = (
        "Figures are net of costs, and over each run's own dates: btfactor compare uses the common ones. The "
        "best of many tries is partly luck. Under each run are the settings that differ among those of its "
        "class. One without a link was saved without a report."
    )
    of_accounts = "An account opens its last reconciliation, or without one the backtest that was deployed."
    sections = [
        Section("Live accounts", [_table("Account", accounts, of_accounts)]),
        Section("Saved runs", [_table("Run", rows, of_runs, values) or "There is no run to list."]),
        Section("Not listed", [Bullets("", list(map(printable, problems))) if problems else None]),
    ]
    counts = f"{counted(len(runs), 'run')} and {counted(len(accounts), 'live account')}"
    return Page(folder_label(folder), sections, counts, "Runs and accounts", links=links, script="runs")


def _table(heading: str, rows: Sequence[Flat], note: str, values: Sequence[Flat] = ()) -> Table | None:
    if not rows:
        return None
    frame = pd.DataFrame(rows, dtype=object)
    folders = list(frame.pop("folder"))
    frame.index = pd.Index([folder_label(Path(each)) for each in folders], name=heading)
    frame = frame.map(lambda cell: printable(cell, keep="\n") if isinstance(cell, str) else cell)
    units = (frame.pop("name") + " " + frame.pop("settings")).to_dict()
    flags = frame.pop("caveats").to_dict()
    frame = frame.loc[:, (frame.notna() & frame.ne("")).any()]
    formats = dict(METRICS.values()) | {"Equity": ",.0f"}
    return Table(
        "",
        frame,
        formats,
        note,
        sortable=True,
        units=units,
        flags=flags,
        row_series=folders,
        row_data=values,
        role="filtered",
    )
