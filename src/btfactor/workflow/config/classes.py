"""Strategies and portfolio rules by name: a built-in, ./file.py:Class or package.module:Class."""

import importlib
import importlib.util
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from btfactor.api.portfolio import Portfolio, built_in_rule
from btfactor.api.strategy import Strategy
from btfactor.compute.parallel import send_by_value
from btfactor.compute.source_files import SourceFile, source_by_name, source_of_modules
from btfactor.compute.sources import BUILT_IN_PACKAGE, imports_in, note_source, writing_no_bytecode
from btfactor.errors import InputError, did_you_mean
from btfactor.workflow.config.kept_code import KeptCode
from btfactor.workflow.disk import file_digest

_FILE_PREFIX = "btfactor_file_"

# The helpers and the folder that the last strategy file added to sys.modules and sys.path;
# the next one takes them out again.
_loaded: list[str] = []
_searched: list[str] = []


def built_in_folders() -> dict[str, Path]:
    """The folder of each built-in strategy, by name. None of them is imported."""
    roots = importlib.import_module(BUILT_IN_PACKAGE).__path__
    return {each.name: Path(roots[0], each.name) for each in pkgutil.iter_modules(roots) if each.ispkg}


def split_name(name: str) -> tuple[str, str]:
    """The file or module, and the class (empty if not given). A Windows drive is not a separator."""
    source, _, member = name.rpartition(":")
    return (source, member) if source and not name.endswith(".py") else (name, "")


def anchored(name: str, folder: Path) -> str:
    """`name` with its file, if it has one, made absolute."""
    source, member = split_name(name)
    if not source.endswith(".py"):
        return name
    return f"{(folder / Path(source).expanduser()).resolve()}{':' if member else ''}{member}"


class Classes:
    """Finds classes by name. One instance reads each file once, and a new one sees later edits.

    The `kept` files of a saved run take the place of those on disk.
    """

    def __init__(self, folder: Path, kept: Sequence[SourceFile] = ()) -> None:
        self.folder = folder
        self.kept = KeptCode(kept)
        self._modules: dict[str, ModuleType] = {}
        self._sources: dict[str, list[SourceFile]] = {}

    def source(self, names: Iterable[str]) -> tuple[SourceFile, ...]:
        """The code behind these classes, as it was when they were found."""
        origins = [split_name(anchored(name, self.folder))[0] for name in names]
        return tuple(sorted({file for origin in origins for file in self._sources.get(origin, ())}))

    def find(self, name: str, base: type = Strategy) -> Any:
        """A subclass of `base`, which is Strategy or Portfolio."""
        source, member = split_name(anchored(name, self.folder))
        if base is Portfolio and not (member or source.endswith(".py")):
            return built_in_rule(name)
        return _pick(self._module(source, member), base, source, member)

    def _module(self, source: str, member: str) -> ModuleType:
        if source not in self._modules:
            with self.kept.importing():
                module = self._modules[source] = self._import(source, member)
            if any(file.module == module.__name__ for file in self.kept.files):
                self._sources[source] = self.kept.source()
            else:
                helpers = [sys.modules[name] for name in _loaded] if source.endswith(".py") else []
                self._sources[source] = source_of_modules([module, *helpers])
        return self._modules[source]

    def _import(self, source: str, member: str) -> ModuleType:
        if source.endswith(".py"):
            # The prefix keeps a file called random.py or signal.py from replacing the library module.
            name = _FILE_PREFIX + Path(source).stem.replace(".", "_")
            if not self.kept.files:
                self._refuse_other_helpers(Path(source).parent)
                return _import_file(name, Path(source))
            if not self.kept.has(name, source):
                raise InputError(
                    f"{source} is not among the run's own code. To use today's code, give the run's "
                    "config.yaml in place of its folder."
                )
            with _importing(source):
                return self.kept.import_file(name, source)
        if source in (built_ins := built_in_folders()):
            return importlib.import_module(f"{BUILT_IN_PACKAGE}.{source}")
        if member and all(part.isidentifier() for part in source.split(".")):
            with _importing(source):
                return importlib.import_module(source)
        raise InputError(
            f"there is no built-in strategy '{source}'. {did_you_mean(source, built_ins)} "
            "For your own, write ./file.py:Class or package.module:Class."
        )

    def _refuse_other_helpers(self, folder: Path) -> None:
        """An import inside a function searches only the folder of the last file, which `folder` is to be."""
        found = [file for files in self._sources.values() for file in files]
        late = {name for file in found for name in imports_in(file.content, "", late=True)}
        for helper in source_by_name(late):
            place = folder.joinpath(*helper.module.split("."))
            for other in place.with_suffix(".py"), place / "__init__.py":
                if other.is_file() and other.read_bytes() != helper.content:
                    raise InputError(
                        f"An import inside a function would find {other} in place of {helper.path}. Import "
                        "at the top of the file, or rename one of the two."
                    )


def _pick(module: ModuleType, base: type, source: str, member: str) -> type:
    exported = getattr(module, "__all__", [])
    classes = {
        name: value
        for name in [*exported, *vars(module)]
        if isinstance(value := getattr(module, name, None), type) and issubclass(value, base)
        if value is not base
    }
    one, several = ("strategy", "strategies") if base is Strategy else ("portfolio rule", "portfolio rules")
    if not classes:
        remedy = "`btfactor new` writes an example." if base is Strategy else "Add one, or name another file."
        raise InputError(f"{source} has no subclass of bf.{base.__name__}. {remedy}")
    if member and member not in classes:
        raise InputError(f"{source} has no {one} class '{member}'. {did_you_mean(member, classes)}")
    if not member and source.endswith(".py") and len(classes) > 1:
        raise InputError(f"{source} has several {several}. Add one of :{', :'.join(classes)}.")
    return classes[member or next(iter(classes))]


def _import_file(name: str, path: Path) -> ModuleType:
    if not path.is_file():
        others = [other.name for other in path.parent.glob("*.py")]
        raise InputError(
            f"{path} does not exist. The path starts at the YAML. {did_you_mean(path.name, others)}"
        )
    # A notebook outlives edits, and two folders may each have a helpers.py.
    folders = [path.parent, *map(Path, _searched)]
    for helper in [*_loaded, *(helper for folder in folders for helper in _modules_in(folder))]:
        sys.modules.pop(helper, None)
    for entry in set(_searched) & set(sys.path):
        sys.path.remove(entry)
    _searched[:] = [str(path.parent)]
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()

    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with writing_no_bytecode(), _importing(str(path)):
            spec.loader.exec_module(module)
    finally:
        # From here on the folder is searched last, so that it cannot shadow what libraries import later.
        sys.path.remove(str(path.parent))
        sys.path.append(str(path.parent))
        _loaded[:] = _modules_in(path.parent)
    modules = [module, *(sys.modules[each] for each in _loaded)]
    send_by_value([name, *_loaded])
    for each in modules:
        if each.__file__:
            note_source(each, file_digest(Path(each.__file__)))
    return module


def _modules_in(folder: Path) -> list[str]:
    """The imported modules that `folder` supplies as an entry of sys.path."""
    present = {entry.name.removesuffix(".py") for entry in folder.glob("*")}
    prefix = os.path.join(folder, "")
    found = []
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        # A module outlives its file.
        was_there = str(getattr(module, "__dict__", {}).get("__file__")).startswith(prefix + top)
        if (top in present or was_there) and top not in ("btfactor", "__main__"):
            location = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), "")
            if (
                Path(location).resolve().is_relative_to(folder / top)
                or Path(location) == folder / f"{top}.py"
            ):
                found.append(name)
    return found


@contextmanager
def _importing(source: str) -> Iterator[None]:
    """Turn a failure in the user's module into an error that shows their line."""
    try:
        yield
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"]
        line = f"\n{own[0].filename}, line {own[0].lineno}: {own[0].line}" if own else ""
        raise InputError(f"{source} failed to import: {type(error).__name__}: {error}{line}") from error
