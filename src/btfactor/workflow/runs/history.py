"""Putting a new run in the place of an earlier one, which is kept beside it as NAME@TIME."""

import glob
import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from btfactor.compute.contents import digest_of
from btfactor.errors import InputError, UnfinishedError
from btfactor.workflow.config.kept_code import SOURCE
from btfactor.workflow.disk import claim, dated, file_digest
from btfactor.workflow.manifest import MANIFEST, Manifest, read_manifest, saved_at, to_json
from btfactor.workflow.runs.lock import locked
from btfactor.writing import beside


def run_digest(folder: Path, manifest: Manifest) -> str:
    """Of a run's settings, data, code and tables, wherever and whenever it was made."""
    roles = (manifest["inputs"] or {}).get("data", {})
    data = {role: list(files.values()) for role, files in roles.items()}
    facts = [data, *(manifest[key] for key in ("name", "config", "about", "diagnostics"))]
    tables = [*manifest["tables"].values(), *(each["file"] for each in manifest["diagnostics"])]
    source = [path for path in (folder / SOURCE).rglob("*") if "__pycache__" not in path.parts]
    paths = [*(folder / name for name in tables), *sorted(filter(Path.is_file, source))]
    return digest_of(json.dumps(facts, sort_keys=True), [file_digest(path) for path in paths])


def _added(folder: Path, manifest: Manifest) -> list[str]:
    """The names of what the user put in a run's folder."""
    ours = {MANIFEST, *manifest.get("files", ())}
    return [entry.name for entry in folder.glob("*") if entry.name not in ours]


def refuse_to_replace(folder: Path, manifest: Manifest, names: Collection[str]) -> None:
    """Refuse a new run whose files would have the `names` of the user's own."""
    for name in _added(folder, manifest):
        if name in names:
            raise InputError(f"{folder / name} is not ours to replace. Move it, or choose another --out.")


def publish(new: Path, manifest: Manifest, folder: Path) -> None:
    """Give the run in `new` its manifest, and move it to `folder`, or else beside it as `folder@TIME`."""
    try:
        _replace(new, manifest, folder)
    except (OSError, InputError) as error:
        if not new.exists():
            raise
        (new / MANIFEST).write_text(to_json(manifest | {"previous": None}))
        kept = shutil.move(new, _kept_name(folder, manifest))
        in_use = f"{folder} cannot be replaced ({error}). Close any file that is open in it."
        reason = in_use if isinstance(error, OSError) else error
        raise UnfinishedError(f"{reason} This run is saved as {kept}.") from error


def _replace(new: Path, manifest: Manifest, folder: Path) -> None:
    """Files that the user added to `folder` stay.

    The earlier run is first given a name of its own, so a crash at any step leaves it where it can be found.
    """
    with locked(folder):
        earlier = claim(folder)
        refuse_to_replace(folder, earlier, manifest["files"])
        added = _added(folder, earlier)
        runs = _kept_runs(folder)
        for other in [*runs.values(), earlier]:
            if other.get("digest") == manifest["digest"]:
                manifest = _merged(manifest, other)
        aside = _kept_name(folder, earlier) if earlier else beside(folder, "previous")
        keep = bool(earlier) and not _is_spare(folder, earlier, {new: manifest} | runs)
        (new / MANIFEST).write_text(to_json(manifest | {"previous": aside.name if keep else None}))
        try:
            if folder.exists():
                folder.rename(aside)
            new.rename(folder)
        finally:
            if aside.exists() and not folder.exists():
                aside.rename(folder)
        for name in added:
            (aside / name).rename(folder / name)
        if aside.exists() and not keep:
            shutil.rmtree(aside.rename(beside(folder, "previous")), ignore_errors=True)


def retire(folder: Path) -> None:
    """Take a run out of `folder`, as a new one would. Files that the user added stay."""
    if (manifest := read_manifest(folder)) is None:
        return
    aside = folder.rename(_kept_name(folder, manifest))
    for name in _added(aside, manifest):
        folder.mkdir(exist_ok=True)
        (aside / name).rename(folder / name)
    if _is_scratch(manifest):
        shutil.rmtree(aside)


def _kept_runs(folder: Path) -> dict[Path, Manifest]:
    runs = {}
    for path in sorted(folder.parent.glob(f"{glob.escape(folder.name)}@*")):
        with suppress(InputError):  # of a later format
            runs[path] = read_manifest(path) or {}
    return runs


def find_run(folder: Path, digest: str | None) -> Path | None:
    """Where the run that was saved in `folder` is now, if it still exists."""
    if (manifest := read_manifest(folder)) and manifest.get("digest") == digest:
        return folder
    runs = _kept_runs(folder.resolve())
    return next((path for path, kept in runs.items() if kept and kept.get("digest") == digest), None)


def _kept_name(folder: Path, manifest: Manifest) -> Path:
    return dated(folder.parent, f"{folder.name}@", saved_at(folder, manifest))


def _merged(manifest: Manifest, same: Manifest) -> Manifest:
    """A run with what was written on an identical one, and with its commit if only that one is clean."""
    notes = [*same["note"].split("\n"), *manifest["note"].split("\n")]
    is_clean = manifest["git"] and not manifest["git"]["dirty"]
    was_clean = same["git"] and not same["git"]["dirty"]
    return manifest | {
        "note": "\n".join(dict.fromkeys(notes)).strip() if same["note"] else manifest["note"],
        "tags": sorted({*same["tags"], *manifest["tags"]}),
        "git": same["git"] if was_clean and not is_clean else manifest["git"] or same["git"],
        "scratch": manifest["scratch"] and same["scratch"],
    }


def _is_scratch(manifest: Manifest) -> bool:
    return bool(manifest.get("scratch")) and not (manifest["note"] or manifest["tags"])


def _is_spare(folder: Path, manifest: Manifest, others: dict[Path, Manifest]) -> bool:
    """Whether it was not meant to be kept, or one of the others has all that it has."""
    if _is_scratch(manifest):
        return True
    if "digest" not in manifest:
        return False
    for path, other in others.items():
        if other.get("digest") == manifest["digest"] and _says_all(other, manifest):
            # Either folder may have been edited, or have lost a file, since it was written.
            with suppress(OSError):
                if run_digest(folder, manifest) == run_digest(path, other):
                    return True
    return False


def _says_all(other: Manifest, manifest: Manifest) -> bool:
    lines = set(filter(None, manifest["note"].split("\n")))
    return lines <= set(other["note"].split("\n")) and set(manifest["tags"]) <= set(other["tags"])
