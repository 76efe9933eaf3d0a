"""All saved runs as a table, and with the live accounts as a page."""

import warnings
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import pandas as pd

from btfactor.analysis.differences import Flat
from btfactor.errors import InputError
from btfactor.results.provenance import REPORT
from btfactor.signatures import suggesting
from btfactor.words import printable
from btfactor.workflow.disk import page_path
from btfactor.workflow.live.journal import JOURNAL, RECONCILIATION, RUN, read_mornings
from btfactor.workflow.manifest import run_manifest, undamaged
from btfactor.workflow.runs.listing import RunList, listing, walk
from btfactor.workflow.runs.notes import Tags


@suggesting
def runs(
    folder: str | Path = "runs",
    *,
    where: str | Iterable[str] = (),
    tags: Tags = (),
    sort: str = "time",
    ascending: bool = False,
    limit: int | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """The runs saved below `folder`, a row each, with their metrics and the settings on which they differ.

    The index has their folders, for `bf.load` and `bf.run`. Each run's metrics cover its own dates.

    where: conditions that must all hold, as in "sharpe > 1", "lookback = 63" or "note = *costs*".
    tags: those that a run must all have.
    sort: any metric or setting, with the largest or newest first unless `ascending`.
    limit: the most rows to give.
    out: an .html file, or a folder for `runs.html`: a page of these runs and of the live accounts.
    """
    found = listing(folder, where, tags, sort, ascending, limit)
    if out is not None:
        write_page(found, Path(folder).expanduser(), Path(out).expanduser())
    for problem in found.problems:
        warnings.warn(printable(f"Not listed: {problem}"), stacklevel=3)
    return found.table()


def write_page(found: RunList, folder: Path, out: Path) -> Path:
    """Accounts are those below `folder`, and in `live` beside it. A damaged one joins `found.problems`."""
    from btfactor.report.runs_page import runs_page

    path = page_path(out, "runs.html")
    pages = {row["folder"]: Path(row["folder"], REPORT) for row in found.rows}
    tops = [folder, folder.with_name("live")] if folder.name == "runs" else [folder]
    accounts = []
    for place in (place for top in tops for place, files in walk(top) if JOURNAL in files):
        try:
            accounts.append(_account(place))
        except InputError as error:
            found.problems.append(str(error))
        pages[str(place)] = place / (
            RECONCILIATION if (place / RECONCILIATION).is_file() else f"{RUN}/{REPORT}"
        )
    links = {name: page for name, page in pages.items() if page.is_file()}
    return runs_page(folder, found.rows, found.differing, accounts, links, found.problems).save(path)


def _account(folder: Path) -> Flat:
    with undamaged(folder):
        manifest = run_manifest(folder / RUN)
        mornings = read_mornings(folder)
        last = mornings.iloc[-1]
        return {
            "folder": str(folder),
            "name": str(manifest["name"]),
            "settings": "",
            "caveats": "" if last["is_real"] else "on paper",
            "Deployed": datetime.fromisoformat(mornings["time"].iloc[0]).astimezone(),
            "Mornings": len(mornings) - 1,
            "Last close": last["date"],
            "Equity": last["equity"],
            "Currency": manifest["about"].get("currency"),
        }
