"""Whose code is whose, and digests of source files and of the installed libraries."""

import ast
import hashlib
import importlib.util
import linecache
import os
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType

import btfactor

PACKAGE = btfactor.__name__
BUILT_IN_PACKAGE = f"{PACKAGE}.strategies"
_FOLDER = Path(btfactor.__file__).resolve().parent
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
THIS_PROCESS = uuid.uuid4().hex
_AS_IMPORTED = "__source_digest__"


@cache
def is_library(filename: str) -> bool:
    """Whether a file belongs to Python, an installed package or btfactor itself."""
    path = Path(filename).resolve()
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    installed = not _INSTALL_FOLDERS.isdisjoint(path.parts)
    return installed or path.is_relative_to(_FOLDER) or path.is_relative_to(standard)


def is_library_module(name: str) -> bool:
    """The same for a module, by its full name."""
    top = name.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None)
    if top == "__main__" or file is None:
        return top in sys.stdlib_module_names
    return is_library(file)


@cache
def installation() -> str:
    """A digest of what all work runs on: Python, the whole of btfactor, and every installed package."""
    folders = [Path(entry) for entry in sys.path if Path(entry).name in _INSTALL_FOLDERS]
    packages = {
        (path.name, path.stat().st_mtime_ns) for folder in folders for path in folder.glob("*.*-info")
    }
    digest = hashlib.sha256(repr((sys.version, sorted(packages))).encode())
    # In an editable install, the built-in strategies lie outside the package's folder.
    for folder in (_FOLDER, *map(Path, importlib.import_module(BUILT_IN_PACKAGE).__path__)):
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def note_source(module: ModuleType, digest: str) -> None:
    """Record the SHA-256 of the file from which `module` has just been imported: its own, or a saved copy."""
    vars(module)[_AS_IMPORTED] = digest


@contextmanager
def writing_no_bytecode() -> Iterator[None]:
    """Python trusts a compiled file whose source has the same size and second, as after a quick edit."""
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


def source_digest(filename: str, namespace: dict[str, object]) -> str:
    """A digest of the whole file or notebook cell that holds some code, whose globals are `namespace`."""
    if _AS_IMPORTED in namespace:
        return str(namespace[_AS_IMPORTED])
    if filename != namespace.get("__file__") or not os.path.isfile(filename):
        return hashlib.sha256("".join(linecache.getlines(filename)).encode()).hexdigest()
    digest = hashlib.sha256(Path(filename).read_bytes()).hexdigest()
    # A file that was saved under this process may not be what runs here, so no other process may rely on it.
    return digest + THIS_PROCESS if os.path.getmtime(filename) > btfactor._imported_at else digest


@lru_cache(256)
def imports_in(content: bytes, package: str, late: bool = False) -> frozenset[str]:
    """The modules that some code imports, with the packages above them and the members that it takes.

    With `late`, only those inside functions.
    """
    names = set()
    with suppress(SyntaxError, ValueError, ImportError):  # a file that does not parse is still worth keeping
        tree = ast.parse(content)
        parts = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)] if late else [tree]
        for node in (node for part in parts for node in ast.walk(part)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names |= {f"{module}.{alias.name}" for alias in node.names}
    return frozenset(name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1))


def users_files(name: str, own: set[str]) -> Iterator[tuple[str, str]]:
    """The name with the file that it may have, if it is the user's or a built-in. Nothing is imported."""
    built_in = name.startswith(f"{BUILT_IN_PACKAGE}.")
    top = BUILT_IN_PACKAGE if built_in else name.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    for place in spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else []):
        if built_in or top in own or not is_library(place):
            path = Path(place, *name.removeprefix(top).split("."))
            yield from ((name, str(each)) for each in (path.with_suffix(".py"), path / "__init__.py"))
