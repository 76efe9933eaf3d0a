"""What users declare of their work: that it may be kept between runs, and the files that it depends on."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from btfactor.compute.contents import Contents, digest_of
from btfactor.compute.sources import PACKAGE
from btfactor.errors import InputError
from btfactor.parameters import Parameterised


def is_declared(owner: object) -> bool:
    """Whether its own class says `cached = True`, or it is built in and was given none of the user's code."""
    if not isinstance(owner, Parameterised):
        return False
    if type(owner).__module__.startswith(f"{PACKAGE}."):
        return not Contents(owner, tables=False, for_jobs=True).definitions
    return owner.says_cached() and bool(owner.cached)


def declared_files(contents: Contents) -> list[Path]:
    """The `depends_on` of each strategy, feature and rule."""
    paths = []
    for owner in contents.parameterised:
        given = owner.depends_on or []
        for path in given if isinstance(given, list | tuple) else [given]:
            if not (isinstance(path, str | os.PathLike) and os.access(Path(path).expanduser(), os.R_OK)):
                raise InputError(
                    f"{type(owner).__name__}.depends_on has {path!r}, which is no file or folder that can be "
                    f"read. Give a list of paths, whole or from the working folder, {Path.cwd()}."
                )
            paths.append(Path(path).expanduser())
    return paths


def content_digest(path: Path) -> str:
    """Of a file, or of all that a folder holds."""
    try:
        if path.is_dir():
            return digest_of([(each.name, content_digest(each)) for each in sorted(path.iterdir())])
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def work_key(contents: Contents, file_digests: Iterable[str] | None = None) -> str:
    """A digest of the parameters, the code and its source, the declared files and the installed versions."""
    files = map(content_digest, declared_files(contents)) if file_digests is None else file_digests
    # An object that no pickle can hold is the same only as itself.
    objects = list(map(id, contents.unpicklable))
    return digest_of(contents.digest, sorted(contents.code.source_digests().items()), list(files), objects)
