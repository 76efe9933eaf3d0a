"""What a pickle of some objects would hold: their values, and the user's code with its variables."""

import functools
import hashlib
import marshal
import os
from collections.abc import Iterable
from fractions import Fraction
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from cloudpickle.cloudpickle import _extract_code_globals as globals_named_by

from btfactor.compute.code import UserCode, module_of
from btfactor.data.market import Market
from btfactor.parameters import Parameterised

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_TABLES = (np.ndarray, pd.DataFrame, pd.Series, pd.Index, Market)
_METHODS = (FunctionType, staticmethod, classmethod, property)
_ABSENT = object()
_MEMOISED = type(functools.cache(len))


def digest_of(*parts: object) -> str:
    """The SHA-256 of values whose `repr` is complete."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _looks_computed(number: float) -> bool:
    """Whether it has too many digits to have been typed, and is no simple fraction or the root of one."""
    if len(repr(float(number))) < 15 or not 1e-100 < abs(number) < 1e100:
        return False
    return all(abs(Fraction(x).limit_denominator(1000) / x - 1) > 1e-13 for x in (number, number**2))


def is_table(value: Any) -> bool:
    """An array, a pandas table, a market or a torch tensor."""
    return isinstance(value, _TABLES) or hasattr(type(value), "untyped_storage")


def _counts(name: str, value: Any) -> bool:
    """Whether a member of a class or module is the user's, and not Python's bookkeeping."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(value, _METHODS) and not name.startswith("__annotate")
    return name not in ("_abc_impl", "_own_cached") and (name, type(value)) != ("cached", bool)


class Contents:
    """Follows cloudpickle's recipes from `roots`. Unlike a pickle's bytes, its digest repeats in any process.

    Without `tables`, their cells are skipped, for a caller who wants only to know what is held.
    With `for_jobs`, the parameters that a root's class names in `_unkeyed` are left out.
    """

    def __init__(self, *roots: Any, tables: bool = True, for_jobs: bool = False) -> None:
        self.parameterised: list[Parameterised] = []
        """The strategies, features and rules."""
        self.definitions: dict[str, Any] = {}
        """The user's classes, functions and modules, by digest."""
        self.code = UserCode(type(root) for root in roots if isinstance(root, Parameterised))
        self.data: list[tuple[str, Any]] = []
        """The tables, arrays and computed numbers, each with the name that leads to it."""
        self.texts: set[str] = set()
        """The strings and paths."""
        self.names: set[str] = set()
        """The globals, attributes and imports that the user's functions mention."""
        self.unpicklable: list[Any] = []
        self._looks_up_globals = False
        self._tables = tables
        self._job_owners = {id(root) for root in roots if for_jobs}
        self._name = ""
        self._seen: dict[int, tuple[str, Any]] = {}
        self.digest = self._of(roots)
        self._seen.clear()

    @property
    def portable(self) -> bool:
        """Whether a worker would get all that it needs. It is sent only the globals that code spells out."""
        queries = [text for text in self.texts if "@" in text]
        variables = (name for namespace in self.code.namespaces.values() for name in namespace)
        is_queried = any(f"@{name}" in text for name in variables for text in queries)
        return not (self.unpicklable or self._looks_up_globals or is_queried)

    def _of(self, value: Any) -> str:
        if type(value) in _PLAIN or isinstance(value, np.generic):
            if isinstance(value, str):
                self.texts.add(value)
            elif self._name and isinstance(value, float) and _looks_computed(value):
                self.data.append((self._name, value))
            return repr(value)
        if id(value) not in self._seen:
            # Holding the value keeps its id from being reused. The first entry serves what leads back to it.
            name = getattr(value, "__qualname__", "") if isinstance(value, type | FunctionType) else ""
            self._seen[id(value)] = f"loop {name}", value
            try:
                digest = digest_of(type(value).__name__, *self._parts(value))
            except Exception:  # a connection or a generator refuses in a way of its own
                self.unpicklable.append(value)
            else:
                self._seen[id(value)] = digest, value
                if isinstance(value, ModuleType | type | FunctionType) and self.code.is_users(value):
                    self.definitions[digest] = value
        return self._seen[id(value)][0]

    def _each(self, values: Iterable[Any]) -> list[str]:
        return [self._of(value) for value in list(values)]

    def _members(self, members: Iterable[tuple[str, Any]]) -> list[tuple[str, str]]:
        outer = self._name
        digests = []
        for name, value in sorted(members, key=lambda member: member[0]):
            self._name = name
            digests.append((name, self._of(value)))
        self._name = outer
        return digests

    def _parts(self, value: Any) -> Iterable[object]:
        if type(value) in (tuple, list):
            return self._each(value)
        if type(value) is dict:
            return self._each(part for item in value.items() for part in item)
        if type(value) in (set, frozenset):
            return sorted(self._each(value))
        if is_table(value):
            return self._table(value)
        if isinstance(value, ModuleType | type | FunctionType):
            return self._definition(value)
        if isinstance(value, Parameterised):
            return self._parameterised(value)
        if isinstance(value, CodeType):
            self.names.update(value.co_names)
            unplaced = value.replace(co_filename="", co_firstlineno=1, co_linetable=b"", co_consts=())
            return marshal.dumps(unplaced, 2), self._each(value.co_consts)
        if isinstance(value, functools.cached_property):
            return self._each([value.func])
        is_compiled = type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
        if is_compiled or isinstance(value, _MEMOISED):
            return self._each([value.__wrapped__, getattr(value, "targetoptions", None)])
        return self._object(value)

    def _object(self, value: Any) -> Iterable[object]:
        if isinstance(value, os.PathLike):
            self.texts.add(os.fsdecode(value))
        reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
        recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return recipe, getattr(value, "__module__", None)
        items = [tuple(each or ()) for each in recipe[3:5]]
        attributes = getattr(value, "__dict__", None) if self.code.is_users(type(value)) else None
        return self._each([type(value), *recipe[:3], *items, attributes])

    def _parameterised(self, value: Parameterised) -> Iterable[object]:
        slots = [each for base in type(value).__mro__ for each in vars(base).get("__slots__", ())]
        declared = [name for name in (*value.parameter_names(), *slots) if not name.startswith("__")]
        # A default counts the same whether or not it was spelt out.
        members = {name: getattr(value, name, None) for name in declared} | vars(value)
        if id(value) in self._job_owners:
            members = {name: member for name, member in members.items() if name not in value._unkeyed}
        self.parameterised.append(value)
        parts = self._of(type(value)), self._members(members.items())
        # A sweep draws parameters with many digits.
        self.data = [each for each in self.data if each[0] not in declared or type(each[1]) is not float]
        return parts

    def _table(self, value: Any) -> Iterable[object]:
        if self._name and not isinstance(value, pd.Index):
            self.data.append((self._name, value))
        if not self._tables:
            return [getattr(value, "shape", None)]
        if type(value) in (np.ndarray, np.memmap):
            if value.dtype.hasobject:
                return value.shape, self._of(value.ravel().tolist())
            return value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, pd.DataFrame):
            return self._each([value.index, value.columns, value.attrs, *(each for _, each in value.items())])
        if isinstance(value, pd.Series | pd.Index):
            labels = [value.index, value.name] if isinstance(value, pd.Series) else list(value.names)
            return self._each([value.to_numpy(), value.dtype, *labels])
        if hasattr(value, "untyped_storage"):  # a torch tensor
            return self._of(value.detach().cpu().numpy()), value.requires_grad
        return self._object(value)

    def _definition(self, value: Any) -> Iterable[object]:
        name = module_of(value), getattr(value, "__qualname__", "")
        self.code.add(value)
        if not self.code.is_users(value):
            is_wrapper = isinstance(value, FunctionType) and "<locals>" in value.__code__.co_qualname
            return name, self._of(value.__closure__ if is_wrapper else None)
        if isinstance(value, FunctionType):
            return name, *self._function(value)
        # A worker is not sent a member that the class would inherit anyway.
        ancestors = value.__mro__[:0:-1] if isinstance(value, type) else ()
        inherited = {key: member for base in ancestors for key, member in vars(base).items()}
        members = [item for item in vars(value).items() if _counts(*item)]
        members = [(key, member) for key, member in members if inherited.get(key, _ABSENT) is not member]
        bases = [type(value), *value.__bases__] if isinstance(value, type) else []
        return name, self._each(bases), self._members(members)

    def _function(self, function: FunctionType) -> Iterable[object]:
        code = function.__code__
        namespace = function.__globals__
        named = globals_named_by(code)
        self._looks_up_globals |= not {"globals", "eval", "exec"}.isdisjoint(named)
        constants = tuple(None if each == function.__doc__ else each for each in code.co_consts)
        outer = self._name
        self._name = ""  # a number written in the code is no statistic
        parts = (
            self._each([code.replace(co_consts=constants), function.__defaults__, function.__kwdefaults__]),
            self._members(zip(code.co_freevars, function.__closure__ or (), strict=True)),
            self._members(vars(function).items()),
            self._members((key, namespace[key]) for key in named if key in namespace and _counts(key, None)),
            self._each(self.code.late_imports(function, self.names)),
        )
        self._name = outer
        # Copies of one file in two folders each read what lies beside them.
        return (*parts, namespace.get("__file__")) if "__file__" in named else parts
