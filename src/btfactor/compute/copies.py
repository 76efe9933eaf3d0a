"""Fresh copies of a strategy with its code, so that what a call keeps in a global cannot reach the next."""

import io
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, ModuleType
from typing import Any, Generic, TypeVar

import cloudpickle

from btfactor.compute.cache import unpacked
from btfactor.compute.code import standing_in
from btfactor.compute.contents import Contents, is_table
from btfactor.compute.parallel import send_by_value

Owner = TypeVar("Owner")
# Libraries' decorators bring these along, and they cannot be pickled.
_NOT_STATE = (type(threading.Lock()), type(threading.RLock()), ContextVar, weakref.ref)


class _Pickler(cloudpickle.Pickler):
    """Leaves out what the copies share, and the globals, which each copy is given whole."""

    def __init__(self, file: io.BytesIO, contents: Contents) -> None:
        super().__init__(file)
        self.shared = {id(value): value for value in contents.unpicklable}
        self._code = contents.code
        self.globals_ref.update(contents.code.namespaces)

    def persistent_id(self, value: Any) -> tuple[str, int] | None:
        if isinstance(value, ModuleType) and id(vars(value)) in self._code.namespaces:
            return "module", id(vars(value))
        if id(value) in self._code.namespaces:
            return "globals", id(value)
        if is_table(value) or isinstance(value, (CodeType, *_NOT_STATE)):
            self.shared[id(value)] = value
        return ("shared", id(value)) if id(value) in self.shared else None

    def reducer_override(self, value: Any) -> Any:
        recipe = super().reducer_override(value)
        if isinstance(value, type) and recipe is not NotImplemented and self._code.is_users(value):
            # Without its tracking id, a class is made anew instead of being found in this process.
            make, (*arguments, _, extra), *rest = recipe
            return make, (*arguments, None, extra), *rest
        return recipe


class Copies(Generic[Owner]):
    """Of `original` as it is now, with the user's classes, globals, closures and memoised functions."""

    def __init__(self, original: Owner) -> None:
        self.original = original
        self.contents = Contents(original, tables=False)
        self.problem: str | None = None
        """Why the code cannot be copied. The original then stands in."""
        code = self.contents.code
        send_by_value(code.modules)
        self._globals = {key: dict(namespace) for key, namespace in code.namespaces.items()}
        modules = [each for each in self.contents.definitions.values() if isinstance(each, ModuleType)]
        members = [
            (module, {k: v for k, v in vars(module).items() if not k.endswith("__")}) for module in modules
        ]
        self._file = io.BytesIO()
        pickler = _Pickler(self._file, self.contents)
        self._shared = pickler.shared
        try:
            pickler.dump((original, code.imported_late, members))
            self._load()
        except Exception as error:  # the user's objects may refuse in any way
            self.problem = f"{type(error).__name__}: {error}"

    def _load(self) -> tuple[Owner, dict[str, ModuleType]]:
        parts = {("shared", key): value for key, value in self._shared.items()}
        for key, namespace in self._globals.items():
            module = parts["module", key] = ModuleType("")
            parts["globals", key] = vars(module)
            vars(module).update(namespace)
        copy, imported_late, members = unpacked(self._file.getvalue(), parts)
        for module, own in members:
            vars(module).update(own)
        return copy, imported_late

    @contextmanager
    def fresh(self) -> Iterator[Owner]:
        """A new copy. Inside the block, its functions import copies too."""
        copy, imported_late = (self.original, {}) if self.problem else self._load()
        with standing_in(imported_late):
            yield copy
