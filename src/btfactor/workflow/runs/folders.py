"""Run folders: a Result on disk."""

import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from btfactor.compute.parallel import in_threads
from btfactor.errors import InputError, keeping
from btfactor.results.diagnostics import Diagnostic
from btfactor.results.provenance import REPORT, Provenance
from btfactor.results.result import LazyTables, Result
from btfactor.signatures import suggesting
from btfactor.words import day, printable
from btfactor.workflow.config.document import to_yaml
from btfactor.workflow.config.kept_code import SOURCE, read_source, write_source
from btfactor.workflow.disk import claim
from btfactor.workflow.manifest import (
    FORMAT,
    FORMAT_VERSION,
    MANIFEST,
    METRICS,
    Manifest,
    run_manifest,
    saved_at,
    to_json,
    undamaged,
    versions,
)
from btfactor.workflow.runs.git import commit_of
from btfactor.workflow.runs.history import find_run, publish, refuse_to_replace, run_digest
from btfactor.workflow.runs.notes import Tags, checked_note, checked_tags
from btfactor.workflow.runs.parquet import write_table
from btfactor.writing import beside, spreadsheet_csv, write_whole

# These are as large as the market, and most pages do without them, so they are let go once they are written.
_SELDOM_READ = ("achieved", "trades", "forecast")
# What the manifest says of a diagnostic. Earlier folders lack the last two.
_DIAGNOSTIC_KEYS = ("title", "kind", "note", "unit", "labels")


def claim_for_run(folder: Path) -> None:
    """Refuse a folder whose place a run cannot take."""
    if Path.cwd().is_relative_to(folder.resolve()) or os.path.ismount(folder.resolve()):
        raise InputError(
            f"{folder} is the current folder, a parent of it or a mount point, so a run cannot take its "
            "place. Give --out a folder inside it."
        )
    refuse_to_replace(folder, claim(folder), [SOURCE])


@suggesting
def save(
    result: Result,
    folder: str | Path,
    *,
    note: str | None = None,
    tags: Tags = (),
    scratch: bool = False,
    report: bool = True,
    pyfolio: bool = False,
) -> Path:
    """Write a run folder, whole or not at all. A different run that was there is kept as `folder@TIME`.

    note, tags: your own words, which `bf.runs` shows and filters by.
    scratch: let the next run into `folder` replace this one, unless it has a note or tags.
    report: add the tear sheet.
    pyfolio: add pyfolio's, which is for daily runs only.

    If only a page fails, or `folder` is in use, the run is saved all the same, and the error says where.
    """
    folder = Path(folder).expanduser()
    claim_for_run(folder)
    known = result.provenance
    described = replace(
        known,
        note=known.note if note is None else checked_note(note),
        tags=(*known.tags, *checked_tags(tags)),
    )
    write_run(result, described, folder, scratch, report, pyfolio)
    return folder


def write_run(
    result: Result, known: Provenance, folder: Path, scratch: bool, report: bool, pyfolio: bool
) -> None:
    """`save`, once its arguments have been checked."""
    manifest: Manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "name": result.name,
        "time": (known.time or datetime.now().astimezone()).isoformat(),
        # A run that was loaded from a folder owes nothing to today's commit.
        "git": known.git or (None if known.time else commit_of(known.source)),
        "note": known.note,
        "tags": sorted(set(known.tags)),
        "scratch": bool(scratch),
    }
    new = beside(folder.resolve(), "partial")
    try:
        with keeping(result, f"The run is not saved. Make room for {folder}, or choose another --out."):
            new.mkdir(parents=True)
            manifest |= _write_result(result, new)
        try:
            with keeping(result, f"That stopped a report. The run itself is saved in {folder}."):
                _write_pages(result, new, report, pyfolio)
        finally:
            manifest["files"] = sorted([MANIFEST, *(entry.name for entry in new.iterdir())])
            manifest["digest"] = run_digest(new, manifest)
            result._find_folder = partial(find_run, folder.absolute(), manifest["digest"])
            with keeping(result, "`btfactor runs` lists the runs that are saved."):
                publish(new, manifest, folder.resolve())
    finally:
        shutil.rmtree(new, ignore_errors=True)
    imported = () if known.time else known.source
    if paths := [file.path for file in imported if file.edited and file.is_newer_than_its_import]:
        warnings.warn(
            f"{printable(', '.join(paths))} may have been edited after it was imported. If so, the saved "
            "copy is not the code that ran. Reload it or restart Python, and run again.",
            stacklevel=4,
        )


def _each_table(tables: Mapping[str, pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for name in tables:
        yield tables.once(name) if isinstance(tables, LazyTables) and name in _SELDOM_READ else tables[name]


def _write_result(result: Result, folder: Path) -> Manifest:
    """Write its tables, settings and source, and return what the manifest says of them."""
    about: dict[str, Any] = dict(result.about)
    inputs = about.pop("inputs", None)
    titles = [f"diagnostic {number} {each.title}" for number, each in enumerate(result.diagnostics, 1)]
    frames = chain(_each_table(result.tables), (each.table for each in result.diagnostics))
    files = list(in_threads(write_table, frames, [*result.tables, *titles], repeat(folder)))
    tables = dict(zip(result.tables, files, strict=False))
    diagnostics = [
        {key: getattr(each, key) for key in _DIAGNOSTIC_KEYS} | {"title": str(each.title), "file": file}
        for each, file in zip(result.diagnostics, files[len(tables) :], strict=True)
    ]
    periods = result.periods
    returns = periods[["return", "equity", *periods.columns.drop(["return", "equity"])]]
    # The metrics' first return also has the cost of the first fill, which `return` books a bar sooner.
    measured = result.measured["return"]
    returns = returns.assign(measured=periods.index.isin(measured.index), measured_return=measured)
    write_whole(folder / "returns.csv", spreadsheet_csv(returns, index_label="date"))
    configuration = (
        "# These settings with today's code. To use the code in source/, give btfactor the folder itself.\n"
        + to_yaml(inputs["configuration"])
        if inputs
        else "# A record of a run made in Python. It names no data, so it cannot be rerun.\n"
        + to_yaml(result.config)
    )
    (folder / "config.yaml").write_text(configuration, encoding="utf-8")
    (folder / METRICS).write_text(to_json(result.metrics))
    return {
        "first_date": day(measured.index[0]) if len(measured) else None,
        "last_date": day(measured.index[-1]) if len(measured) else None,
        "seed": result.config.get("seed"),
        "versions": versions(),
        "inputs": inputs,
        "source": write_source(result.provenance.source, folder),
        "about": about,
        "config": result.config,
        "tables": tables,
        "diagnostics": diagnostics,
    }


def _write_pages(result: Result, folder: Path, report: bool, pyfolio: bool) -> None:
    if report:
        from btfactor.report.tearsheet.sheet import tear_sheet

        tear_sheet(result).save(folder / REPORT)
    if pyfolio:
        from btfactor.report.pyfolio_sheet import save_pyfolio

        save_pyfolio(result, folder / "pyfolio.html")


def load(folder: str | Path) -> Result:
    """The result in a run folder, read whole, so that it outlives the folder. None of its code is run."""
    result = peek(folder)
    return replace(result, tables=dict(result.tables))


def peek(folder: str | Path, diagnostics: bool = True) -> Result:
    """The same, with each of its tables read when it is first used."""
    if not isinstance(folder, str | os.PathLike):
        raise InputError(
            f"A run folder is needed, not a {type(folder).__name__}. bf.save(result, folder) writes one."
        )
    folder = Path(folder).expanduser()
    manifest = run_manifest(folder)

    def read(file: str) -> pd.DataFrame:
        with undamaged(folder, pa.ArrowException):
            return pd.read_parquet(folder / Path(file).name)

    with undamaged(folder):
        tables = LazyTables({name: partial(read, file) for name, file in manifest["tables"].items()})
        recorded = [
            Diagnostic(table=read(each["file"]), **{key: each[key] for key in each.keys() & _DIAGNOSTIC_KEYS})
            for each in (manifest["diagnostics"] if diagnostics else ())
        ]
        about = manifest["about"] | ({"inputs": manifest["inputs"]} if manifest["inputs"] else {})
        provenance = Provenance(
            read_source(folder, manifest),
            saved_at(folder, manifest),
            manifest.get("git"),
            manifest.get("note", ""),
            tuple(manifest.get("tags", ())),
        )
        find = partial(find_run, folder.absolute(), manifest.get("digest"))
        return Result(manifest["name"], about, manifest["config"], tables, recorded, provenance, find)
