"""Where the user's classes and functions come from, and what a worker must be told of that."""

import importlib
import linecache
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from btfactor.compute import sources


@contextmanager
def standing_in(modules: Mapping[str, ModuleType]) -> Iterator[None]:
    """Inside the block, importing one of these names gives that module."""
    displaced = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules.keys() - displaced.keys():
            sys.modules.pop(name, None)
        sys.modules.update(displaced)


class Sent(NamedTuple):
    """What goes to a worker beside the code, since the source files do not."""

    digests: Mapping[str, str] = {}
    imports: Mapping[str, list[str]] = {}
    modules: Mapping[str, ModuleType] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _sent.set(self)
        try:
            with standing_in(self.modules):
                yield
        finally:
            _sent.reset(token)


_sent: ContextVar[Sent | None] = ContextVar("sent", default=None)


def module_of(definition: Any) -> str:
    if isinstance(definition, FunctionType):
        # Not `__module__`, which a decorator copies from the function that it wraps.
        return definition.__globals__.get("__name__") or "__main__"
    return definition.__name__ if isinstance(definition, ModuleType) else str(definition.__module__)


class UserCode:
    """The user's definitions that were met. The packages of the `owners` are theirs even when installed."""

    def __init__(self, owners: Iterable[type]) -> None:
        self.modules: set[str] = set()
        self.built_ins: set[str] = set()
        """The modules of the built-in strategies."""
        self.namespaces: dict[int, dict[str, Any]] = {}
        """The globals of the functions and modules, by id."""
        self.filenames: set[str] = set()
        """The files and notebook cells."""
        self.imported_late: dict[str, ModuleType] = {}
        """The user's modules that functions import when they are called."""
        self._own = {owner.__module__.partition(".")[0] for owner in owners} - {sources.PACKAGE}
        self._places: dict[str, list[tuple[str | None, dict[str, Any]]]] = {}
        self._imports: dict[str, list[str]] = {}
        self._sent = _sent.get() or Sent()

    def is_users(self, definition: Any) -> bool:
        module = module_of(definition)
        is_library = sources.is_library_module(module) or module.startswith("namedtuple_")
        return module.partition(".")[0] in self._own or not is_library

    def add(self, definition: Any) -> None:
        module = module_of(definition)
        if not self.is_users(definition):
            if module.startswith(f"{sources.BUILT_IN_PACKAGE}."):
                self.built_ins.add(module)
            return
        self.modules.add(module)
        if isinstance(definition, FunctionType):
            namespace = self.namespaces[id(definition.__globals__)] = definition.__globals__
            filename: str | None = definition.__code__.co_filename
        elif isinstance(definition, ModuleType):
            namespace = self.namespaces[id(vars(definition))] = vars(definition)
            filename = namespace.get("__file__")
        else:
            namespace = getattr(sys.modules.get(module), "__dict__", {})
            filename = namespace.get("__file__")
        self._places.setdefault(_origin(definition), []).append((filename, namespace))
        self.filenames.update(filter(None, [filename]))

    def late_imports(self, function: FunctionType, mentioned: set[str]) -> list[ModuleType]:
        """The user's modules, among the `mentioned` names, that the functions of its file import."""
        names = self._sent.imports.get(_origin(function))
        if names is None:
            filename = function.__code__.co_filename
            linecache.checkcache(filename)
            text = "".join(linecache.getlines(filename)).encode()
            words = {word for name in mentioned for word in name.split(".")}
            imported = sources.imports_in(text, function.__globals__.get("__package__") or "", late=True)
            names = sorted(name for name in imported if name.rpartition(".")[2] in words)
            names = [name for name in names if any(sources.users_files(name, self._own))]
            # Without source, any name may be an import. Its file is not run to find out, but counts.
            for name in () if text else function.__code__.co_names:
                files = [path for _, path in sources.users_files(name, self._own) if os.path.isfile(path)]
                self._places[_origin(function)] += [(path, {"__file__": path}) for path in files]
        modules = {name: module for name in names if (module := _imported(name)) and self.is_users(module)}
        self._imports[_origin(function)] = list(modules)
        self.imported_late |= modules
        return list(modules.values())

    def source_digests(self) -> dict[str, str]:
        """For each definition, a digest of the whole source around it. The installation's has no name."""
        digests = {"": sources.installation()}
        for origin, places in self._places.items():
            files = [(filename, namespace) for filename, namespace in places if filename]
            # A module may have been imported only for what it sets up.
            modules = [each for _, names in places for each in names.values() if isinstance(each, ModuleType)]
            own = [vars(each) for each in modules if self.is_users(each)]
            files += [(each["__file__"], each) for each in own if each.get("__file__")]
            digests[origin] = " ".join(sorted({sources.source_digest(*file) for file in files}))
        return {origin: self._sent.digests.get(origin, digest) for origin, digest in digests.items()}

    def as_sent(self) -> Sent:
        return Sent(self.source_digests(), self._imports, self.imported_late)


def _origin(definition: Any) -> str:
    return f"{module_of(definition)}:{getattr(definition, '__qualname__', '')}"


def _imported(name: str) -> ModuleType | None:
    # It may be a member that is no module, or have a fault that the function will report.
    with sources.writing_no_bytecode(), suppress(Exception):
        return importlib.import_module(name)
    return None
