"""A copy of the source that a strategy runs on: its own files, and the user's modules that they import."""

import hashlib
import importlib.util
import linecache
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from btfactor.compute.contents import Contents
from btfactor.compute.sources import BUILT_IN_PACKAGE, PACKAGE, imports_in, source_digest, users_files


class SourceFile(NamedTuple):
    """A Python file or a notebook's cell."""

    module: str
    """The name under which it was imported. Empty for a cell."""
    path: str
    """Where it was. Empty for a cell."""
    content: bytes
    edited: bool = False
    """Whether it may have been saved after it was imported, so that other code ran."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def built_in(self) -> bool:
        return self.module.startswith(f"{BUILT_IN_PACKAGE}.")

    @property
    def is_newer_than_its_import(self) -> bool:
        """As far as its bytecode tells. With none, it may be."""
        try:
            bytecode = Path(importlib.util.cache_from_source(self.path))
            return Path(self.path).stat().st_mtime > bytecode.stat().st_mtime
        except OSError:
            return True


def source_of(strategy: object) -> list[SourceFile]:
    """The files and cells behind a live strategy, its portfolio rule and its features."""
    reached = Contents(strategy, tables=False).code
    modules = [sys.modules.get(name) for name in sorted(reached.modules | reached.built_ins)]
    files = source_of_modules(filter(None, modules))
    paths = {file.path for file in files}
    # IPython and the like leave each cell's text in linecache, with no time.
    cells = [name for name in reached.filenames - paths if linecache.cache.get(name, ())[1:2] == (None,)]
    texts = sorted("".join(linecache.getlines(name)).encode() for name in cells)
    imported = {name for text in texts for name in imports_in(text, "")}
    files += [file for file in source_by_name(imported) if file.path not in paths]
    return files + [SourceFile("", "", text) for text in texts]


def source_of_modules(modules: Iterable[ModuleType]) -> list[SourceFile]:
    """These modules' files, and the user's that they import, even inside a function that has not yet run."""
    found = [(each.__name__, str(getattr(each, "__file__", ""))) for each in modules]
    # A strategy's package is the user's even when it is installed.
    own = {name.partition(".")[0] for name, _ in found} - {PACKAGE}
    return _gather(found, own)


def source_by_name(names: Iterable[str]) -> list[SourceFile]:
    """The same for modules that need not have been imported."""
    return _gather([found for name in names for found in users_files(name, set())], set())


def _gather(waiting: list[tuple[str, str]], own: set[str]) -> list[SourceFile]:
    files: dict[str, SourceFile] = {}
    while waiting:
        name, path = waiting.pop()
        if name in files or not path.endswith(".py"):
            continue
        try:
            file = SourceFile(name, path, Path(path).read_bytes())
        except OSError:
            continue
        edited = name in sys.modules and source_digest(path, vars(sys.modules[name])) != file.digest
        files[name] = file._replace(edited=edited)
        package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
        for imported in {package, *imports_in(file.content, package)} - files.keys():
            waiting += users_files(imported, own)
    return sorted(files.values())
