"""The saved runs below a folder. Only their JSON files are read, and none of their code is run."""

import os
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from btfactor.analysis.differences import Flat, differing, settings_of
from btfactor.errors import InputError
from btfactor.results.flags import flags
from btfactor.workflow.manifest import MANIFEST, METRICS, read_metrics, run_manifest, saved_at, undamaged
from btfactor.workflow.runs.notes import Tags, checked_tags
from btfactor.workflow.runs.selection import condition, full_key, ordered

if TYPE_CHECKING:
    import pandas as pd

LEADING_METRICS = ("sharpe", "annual_return", "max_drawdown")
_DATES = ("first_date", "last_date")
_FACTS = ("note", "tags", *_DATES, "caveats", "commit", "dirty")


class RunRow(NamedTuple):
    facts: Flat
    metrics: Flat
    settings: Flat


class RunList(NamedTuple):
    rows: list[Flat]
    """The chosen runs in order, each with its facts, metrics and settings."""
    metrics: list[str]
    differing: list[str]
    """The settings on which those runs differ."""
    sorted_by: str
    matches: int
    """How many runs there were before the limit."""
    problems: list[str]
    """A message for each folder that could not be read."""

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        others = [key for key in self.metrics if key not in LEADING_METRICS]
        columns = ["folder", "name", "time", *LEADING_METRICS, *self.differing, *_FACTS, *others]
        table = pd.DataFrame(self.rows, columns=columns).set_index("folder")
        dates = dict.fromkeys(("time", *_DATES), "datetime64[s]")
        return table.astype(dates | dict.fromkeys((*LEADING_METRICS, *others), float))


def listing(
    folder: str | Path, where: str | Iterable[str], tags: Tags, sort: str, ascending: bool, limit: int | None
) -> RunList:
    folder = Path(folder).expanduser()
    if not folder.is_dir() and folder != Path("runs"):
        raise InputError(f"{folder} is not a folder. Give the one that holds your run folders.")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise InputError(f"limit is {limit!r}. Give a whole number from 1 up, or None for all runs.")
    wanted = set(checked_tags(tags))
    found, problems = _read_all(folder)
    if not found:
        return RunList([], [], [], sort, 0, problems)
    rows = [row.settings | row.metrics | row.facts for row in found]
    keys = set().union(*rows)
    tests = [condition(text, keys) for text in ([where] if isinstance(where, str) else where)]
    key = full_key(str(sort), keys, "--sort")
    rows = [
        row for row in rows if wanted <= set(row["tags"].split(", ")) and all(test(row) for test in tests)
    ]
    rows = ordered(rows[::-1] if ascending else rows, key, ascending)
    settings = {row.facts["folder"]: row.settings for row in found}
    different = _differing([settings[row["folder"]] for row in rows[:limit]])
    metrics = list({name: None for row in found for name in row.metrics})
    return RunList(rows[:limit], metrics, different, key, len(rows), problems)


def _differing(runs: list[Flat]) -> list[str]:
    """A run from Python names no data. That alone is no reason to show every other run's."""
    with_data = [run for run in runs if any(key.startswith("data.") for key in run)]
    shown = differing(with_data)
    return [key for key in differing(runs) if key in shown or not key.startswith("data.")]


def walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that is not hidden, with the names of its files."""
    for place, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield Path(place), files


def _read_all(top: Path) -> tuple[list[RunRow], list[str]]:
    """Newest first, and the problems."""
    timed = []
    problems = []
    for place, files in walk(top):
        # A sweep's folder has a manifest too, but neither of these.
        if "bars.parquet" in files or {MANIFEST, METRICS} <= set(files):
            try:
                timed.append(_read(place, files))
            except InputError as error:
                problems.append(str(error))
    return [row for _, row in sorted(timed, key=lambda pair: -pair[0])], problems


def _read(folder: Path, files: list[str]) -> tuple[float, RunRow]:
    manifest = run_manifest(folder)
    metrics = read_metrics(folder)
    with undamaged(folder):
        for name in set(manifest["tables"].values()).difference(files):
            raise FileNotFoundError(f"{name} is missing")
        time = saved_at(folder, manifest)
        git = manifest.get("git") or {}
        facts = {
            "folder": str(folder),
            "name": str(manifest["name"]),
            "time": f"{time:%Y-%m-%d %H:%M:%S}",
            "note": str(manifest.get("note", "")),
            "tags": ", ".join(manifest.get("tags", ())),
            **{key: manifest.get(key) and str(date.fromisoformat(manifest[key])) for key in _DATES},
            "caveats": ", ".join(flags(manifest["about"])),
            "commit": git.get("commit"),
            "dirty": git.get("dirty"),
        }
        about = manifest["about"] | {"inputs": manifest["inputs"]}
        code = [each["sha256"] for each in manifest.get("source", ())]
        return time.timestamp(), RunRow(facts, metrics, settings_of(manifest["config"], about, code))
