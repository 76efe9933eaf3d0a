"""What a sweep's folder says was tried: the settings, the code and the table, of this sweep and earlier."""

import shutil
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from btfactor.compute.source_files import SourceFile
from btfactor.errors import InputError
from btfactor.workflow.config.kept_code import SOURCE, read_source, write_source
from btfactor.workflow.disk import dated
from btfactor.workflow.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    SWEEP_FORMAT,
    VARIANTS,
    Manifest,
    read_manifest,
    saved_at,
    to_json,
)
from btfactor.writing import write_whole

_HEADER = {"format": SWEEP_FORMAT, "format_version": FORMAT_VERSION}
_RECORD = ("config.yaml", VARIANTS, "summary.json", SOURCE)


def begin(folder: Path) -> None:
    """Mark `folder` as a sweep's. An earlier sweep's record stays until the new one has finished."""
    manifest = read_manifest(folder, SWEEP_FORMAT)
    if manifest is None:
        write_whole(folder / MANIFEST, to_json(_HEADER))
    if "source" not in (manifest or {}) and (folder / SOURCE).exists():
        raise InputError(f"{folder / SOURCE} is not ours to replace. Move it, or choose another --out.")


def write_record(
    folder: Path, texts: Mapping[str, str], source: Sequence[SourceFile], facts: Manifest
) -> None:
    """Write these files by name, and `facts` in the manifest.

    An earlier record that differs is first copied to `earlier/TIME`.
    """
    manifest = read_manifest(folder, SWEEP_FORMAT) or {}
    present = [folder / name for name in _RECORD if (folder / name).exists()]
    before = {path.name: path.read_bytes() for path in present if path.name in ("config.yaml", VARIANTS)}
    same_texts = before == {name: text.encode() for name, text in texts.items()}
    same_code = [file.content for file in read_source(folder, manifest)] == [file.content for file in source]
    if before and not (same_texts and same_code):
        kept = dated(folder / "earlier", "", saved_at(folder, manifest))
        kept.mkdir(parents=True)
        for path in [*present, folder / MANIFEST]:
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, kept / path.name)
    # These go first, so that no page or code is ever left beside variant numbers that are not its own.
    # The table leads: while a spreadsheet has it open, Windows stops here with the record still whole.
    for name in (VARIANTS, "report.html", "config.yaml", "summary.json"):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / SOURCE, ignore_errors=True)
    time = datetime.now().astimezone().isoformat()
    recorded = {"time": time, "source": write_source(source, folder), **facts}
    write_whole(folder / MANIFEST, to_json(_HEADER | recorded))
    for name, text in texts.items():
        write_whole(folder / name, text)
