"""The page of saved runs and live accounts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from btfactor.analysis.differences import Flat, in_words
from btfactor.report.formats import NET_ANNUALISED, folder_label, words
from btfactor.report.page import Bullets, Page, Section
from btfactor.report.tables import Table
from btfactor.results.metrics import METRICS
from btfactor.words import counted, printable

_FIGURES = ("sharpe", "information_ratio", "annual_return", "max_drawdown")


def runs_page(
    folder: Path,
    runs: Sequence[Flat],
    differing: Sequence[str],
    accounts: Sequence[Flat],
    links: Mapping[str, Path],
    problems: Sequence[str],
) -> Page:
    """Each row of `runs` and `accounts` has a `folder`, by which `links` gives the page that it opens."""
    rows = [
        {"folder": run["folder"], "name": run["name"]}
        | {METRICS[key][0]: run.get(key) for key in _FIGURES}
        | {"From": run["first_date"], "To": run["last_date"], "Saved": run["time"][:16]}
        | {"Settings that differ": settings, **{words(key): run[key] for key in ("caveats", "tags", "note")}}
        for run, settings in zip(runs, in_words(runs, differing), strict=True)
    ]
    of_runs = (
        f"Figures are {NET_ANNUALISED} and over each run's own dates: btfactor compare uses the common ones. "
        "The best of many tries is partly luck. A name without a link was saved without a report."
    )
    of_accounts = "A name opens the account's reconciliation, or without one the backtest that was deployed."
    sections = [
        Section("Live accounts", [_table("Account", accounts, of_accounts)]),
        Section("Saved runs", [_table("Run", rows, of_runs) or "There is no run to list."]),
        Section("Not listed", [Bullets("", list(map(printable, problems))) if problems else None]),
    ]
    counts = f"{counted(len(runs), 'run')} and {counted(len(accounts), 'live account')}"
    return Page(folder_label(folder), sections, counts, "Runs and accounts", links=links, script="runs")


def _table(heading: str, rows: Sequence[Flat], note: str) -> Table | None:
    if not rows:
        return None
    frame = pd.DataFrame(rows).set_index("folder")
    folders = list(frame.index)
    frame = frame.map(lambda cell: printable(cell, keep="\n") if isinstance(cell, str) else cell)
    names = frame.pop("name")
    frame = frame.loc[:, (frame.notna() & frame.ne("")).any()]
    frame.index = pd.Index([folder_label(Path(each)) for each in folders], name=heading)
    # A folder's name mostly says the run's already.
    units = {label: name for label, name in zip(frame.index, names, strict=True) if name not in label}
    formats = dict(METRICS.values()) | {"Equity": ",.0f"}
    return Table("", frame, formats, note, sortable=True, units=units, row_series=folders, role="filtered")
