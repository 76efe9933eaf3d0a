"""Digests of code and parameters, by content, for cache keys."""

import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from btfactor.compiled import source_digest
from btfactor.engine.blame import FRAMEWORK, is_library

_LIBRARIES = ("numpy", "pandas", "numba", "scipy", "scikit-learn", "torch")
_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, range, slice, type(...))
_BOOKKEEPING = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__module__",
    "__firstlineno__",
    "__slotnames__",
    "_abc_impl",
}


@functools.cache
def _environment() -> list[str]:
    """What a fit runs on: the parts of btfactor that it can call, and the numerical libraries."""
    layers = ("data", "ledger", "engine", "features", "learn", "analysis")
    sources = [source_digest(FRAMEWORK / layer) for layer in layers]
    return [*sources, sys.version, *map(importlib.metadata.version, _LIBRARIES)]


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _globals(code: CodeType) -> Iterator[str]:
    """Not `co_names`, in which `self.model` would tie a fit to any `model` in the user's notebook."""
    steps = dis.get_instructions(code)
    return (step.argval for step in steps if "GLOBAL" in step.opname or step.opname == "LOAD_NAME")


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """The full names of the modules, and of their members, that import statements in `code` ask for."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (package or not level.argval):
            name = importlib.util.resolve_name("." * level.argval + step.argval, package)
            yield from (name, *(f"{name}.{member}" for member in members.argval or ()))


class Fingerprint:
    """A digest of objects, and of all the user's code and globals that they can reach.

    It reads live code objects, not files, so it is right in a notebook, after a file has been edited under
    a running process, and in a worker that has no such file. Libraries count by name and version.
    """

    def __init__(self, *roots: Any) -> None:
        self.classes: dict[str, type] = {}
        """The user's classes that were met, by module and name."""
        self.modules: set[str] = set()
        """The modules that hold the user's code."""
        self.imports: set[str] = set()
        """What that code imports inside its functions."""
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._own = {type(root).__module__.partition(".")[0] for root in roots if hasattr(root, "fresh")} - {
            "btfactor"
        }
        self._add(roots)
        self.digest = self._hash.hexdigest()

    @classmethod
    def with_environment(cls, *roots: Any) -> "Fingerprint":
        return cls(*roots, _environment())

    def _text(self, *parts: object) -> None:
        self._hash.update(repr(parts).encode())

    def _is_library(self, module_name: str | None) -> bool:
        name = module_name or "builtins"
        top = name.partition(".")[0]
        if top == "btfactor" or top in sys.stdlib_module_names:
            return True
        file = getattr(sys.modules.get(top), "__file__", None)
        return top not in self._own and top != "__main__" and file is not None and is_library(file)

    def _add_library(self, module_name: str, name: str = "") -> None:
        top, *rest = module_name.split(".")
        self._text(
            module_name,
            name,
            getattr(sys.modules.get(top), "__version__", None) if top != "btfactor" else None,
        )
        if top == "btfactor" and rest[:1] == ["strategies"] and len(rest) > 1:
            self._text(
                source_digest(Path(importlib.import_module("btfactor.strategies").__path__[0], rest[1]))
            )

    def _add(self, value: Any) -> None:
        if isinstance(value, _PLAIN):
            self._text(value)
        elif isinstance(value, tuple):
            self._text(type(value).__name__, len(value))
            if type(value).__module__ != "builtins":  # a named tuple may have methods
                self._add(type(value))
            for item in value:
                self._add(item)
        elif id(value) in self._seen:
            self._text("again", self._seen[id(value)][0])
        else:
            # Holding the value keeps its id from being reused.
            self._seen[id(value)] = len(self._seen), value
            self._add_new(value)

    def _add_new(self, value: Any) -> None:
        if type(value) is list or isinstance(value, KeysView | ValuesView | ItemsView):
            self._add(("list", *value))
        elif type(value) in (dict, MappingProxyType):
            self._add(("dict", *value.items()))
        elif isinstance(value, set | frozenset):
            self._text(sorted(Fingerprint(item).digest for item in value))
        elif isinstance(value, np.ndarray):
            self._text(value.shape, value.dtype)
            self._add(value.tolist()) if value.dtype == object else self._hash.update(value.tobytes())
        elif isinstance(value, pd.DataFrame | pd.Series | pd.Index):
            self._add((value.to_numpy(), *(axis.to_numpy() for axis in getattr(value, "axes", ()))))
        elif isinstance(value, CodeType):
            self._add(
                (value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable, value.co_consts)
            )
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, MethodType):
            self._add((value.__func__, value.__self__))
        elif isinstance(value, property | functools.cached_property):
            self._add((value.fget, value.fset) if isinstance(value, property) else value.func)
        elif "__wrapped__" in dir(value):  # static and class methods, lru_cache, numba
            self._add(value.__wrapped__)
        elif hasattr(value, "untyped_storage"):  # a torch tensor
            self._add(value.detach().cpu().numpy())
        else:
            self._add_object(value)

    def _add_module(self, module: ModuleType) -> None:
        if self._is_library(module.__name__):
            self._add_library(module.__name__)
        else:
            self.modules.add(module.__name__)
            self._add(tuple(item for item in sorted(vars(module).items()) if not item[0].startswith("__")))

    def _add_class(self, cls: type) -> None:
        if self._is_library(cls.__module__):
            return self._add_library(cls.__module__, cls.__qualname__)
        self.modules.add(cls.__module__)
        self.classes[f"{cls.__module__}:{cls.__qualname__}"] = cls
        members = sorted(item for item in vars(cls).items() if item[0] not in _BOOKKEEPING)
        self._add((cls.__qualname__, cls.__bases__, *members))

    def _add_function(self, function: FunctionType) -> None:
        cells = tuple(
            cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell)[-8:]
        )
        if self._is_library(function.__module__):
            self._add_library(function.__module__ or "builtins", function.__qualname__)
            return self._add(cells if "<locals>" in function.__qualname__ else ())
        self.modules.add(function.__module__)
        codes, scope = list(_code_objects(function.__code__)), function.__globals__
        names = sorted(
            {name for code in codes for name in _globals(code) if name in scope and name[:2] != "__"}
        )
        self._add((function.__code__, function.__defaults__, function.__kwdefaults__, cells))
        self._add(tuple((name, scope[name]) for name in names))
        for name in (name for code in codes for name in _imports(code, scope.get("__package__"))):
            self._add_import(name)

    def _add_import(self, name: str) -> None:
        """A helper imported inside a function counts like one imported at the top."""
        top = name.partition(".")[0]
        self.imports.add(name)
        try:
            if top not in sys.modules:
                spec = importlib.util.find_spec(top)
                if spec is None or (top not in self._own and is_library(spec.origin or top)):
                    return
            if not self._is_library(name):
                self._add(importlib.import_module(name))
        except ImportError:
            return  # a member that is no module, or an import that the function itself will report

    def _add_object(self, value: Any) -> None:
        self._add(type(value))
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        except (TypeError, RuntimeError, NotImplementedError):
            return  # locks, open files and the like have no content to go by
        if isinstance(recipe, str):
            return self._text(recipe)
        self._add((*recipe[1:3], *(tuple(items or ()) for items in recipe[3:5])))
