"""Where output goes, never at the cost of a user's own files."""

import hashlib
import os
import re
from datetime import datetime
from itertools import count
from pathlib import Path

from btfactor.errors import InputError
from btfactor.workflow.manifest import FORMAT, Manifest, read_manifest


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def default_output(name: str, suffix: str = "") -> Path:
    """`runs/NAME`, whatever characters the name has."""
    return Path("runs", (re.sub(r"[^\w.=-]+", "_", name).strip("._-")[:80] or "run") + suffix)


def dated(parent: Path, prefix: str, time: datetime) -> Path:
    """An unused name in `parent` that ends with the time."""
    stem = f"{prefix}{time:%Y%m%d-%H%M%S}"
    paths = (parent / (stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def claim(folder: Path, kind: str = FORMAT) -> Manifest:
    """Refuse a destination that is not ours or cannot be written. Return its manifest, if it has one."""
    manifest = read_manifest(folder, kind)
    # A file manager leaves hidden files in any folder that it has shown.
    if manifest is None and folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} exists and is not a {kind} folder. Give --out a new or empty folder.")
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{folder} cannot be written inside {parent}. Choose another --out.")
    return manifest or {}


def page_path(out: Path, name: str) -> Path:
    """`out` if it is an .html file, or else `name` inside it. Only a page of ours may be there already."""
    path = out if out.suffix.lower() in (".html", ".htm") else out / name
    if out != path and out.is_file():
        raise InputError(f"{out} is neither an .html file nor a folder. Choose another --out.")
    if path.is_file():
        with path.open("rb") as file:
            if b'<meta name="generator" content="btfactor">' not in file.read(1000):
                raise InputError(f"{path} exists and btfactor did not write it. Choose another --out.")
    return path
