"""The code in a run folder's `source/`: writing it, reading it, and importing it in place of today's."""

import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import count
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import ModuleType
from typing import Any

from btfactor.compute.parallel import send_by_value
from btfactor.compute.source_files import SourceFile, source_by_name
from btfactor.compute.sources import note_source
from btfactor.errors import InputError
from btfactor.workflow.manifest import Manifest

SOURCE = "source"


def write_source(files: Iterable[SourceFile], folder: Path) -> list[dict[str, Any]]:
    """Write them below `folder`, and return their entries for its manifest."""
    entries = []
    cells = count(1)
    for file in files:
        name = _file_name(file) if file.path else f"cell_{next(cells)}.py"
        # Two strategies of a blend may each have a helpers.py.
        places = (PurePosixPath(SOURCE, str(number) if number > 1 else "", name) for number in count(1))
        place = next(place for place in places if not (folder / place).exists())
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        (folder / place).write_bytes(file.content)
        facts = {"module": file.module, "path": file.path, "sha256": file.digest, "edited": file.edited}
        entries.append({"file": str(place), **facts})
    return entries


def _file_name(file: SourceFile) -> str:
    original = PureWindowsPath(file.path)  # it takes either kind of slash
    parts = file.module.split(".")
    parts = [*parts, original.stem] if original.stem == "__init__" else [*parts[:-1], original.stem]
    return "/".join(re.sub(r"[^\w -]", "_", part) or "_" for part in parts) + ".py"


def read_source(folder: Path, manifest: Manifest, whole: bool = False) -> tuple[SourceFile, ...]:
    """The files as they are now. Unless it must be `whole`, those that have gone are left out."""
    files = []
    for entry in manifest.get("source", ()):
        path = folder / entry["file"]
        if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
            files.append(SourceFile(entry["module"], entry["path"], path.read_bytes(), entry["edited"]))
        elif whole:
            raise InputError(
                f"{path} is missing. Restore it, or give {folder / 'config.yaml'} to use today's code."
            )
    return tuple(files)


class KeptCode(MetaPathFinder, Loader):
    """Inside `importing`, the user's modules come from these copies, wherever `sys.path` leads.

    A module's `__file__` is where it was, so that it finds the files that it reads beside itself.
    Built-in strategies belong to the installed release, and are left to it.
    """

    def __init__(self, files: Sequence[SourceFile]) -> None:
        # To import a script would be to run it.
        self.files = [file for file in files if file.module not in ("", "__main__") and not file.built_in]
        self._built_ins = [file.module for file in files if file.built_in]
        self._tops = {file.module.partition(".")[0] for file in self.files}
        self._modules: dict[str, ModuleType] = {}
        self._near = Path()

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Afterwards, today's modules of the same names are back."""
        if not self.files or self in sys.meta_path:
            yield
            return
        todays = self._take_modules()
        search_path = sys.path.copy()
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            sys.path[:] = search_path
            self._modules = self._take_modules()
            sys.modules.update(todays)

    def _take_modules(self) -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in self._tops]
        return {name: sys.modules.pop(name) for name in names}

    def source(self) -> list[SourceFile]:
        """These files, and today's of the built-in strategies that they use."""
        return [*self.files, *source_by_name(self._built_ins)]

    def has(self, name: str, path: str) -> bool:
        return any((file.module, file.path) == (name, path) for file in self.files)

    def import_file(self, name: str, path: str) -> ModuleType:
        """A strategy's file, with the helpers that lay nearest to it."""
        self._take_modules()
        self._near = Path(path).parent
        spec = self.find_spec(name)
        assert spec
        module = sys.modules[name] = module_from_spec(spec)
        self.exec_module(module)
        return module

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        files = [file for file in self.files if file.module == name]
        if not files:
            is_namespace = any(file.module.startswith(f"{name}.") for file in self.files)
            return ModuleSpec(name, None, is_package=True) if is_namespace else None
        file = max(files, key=self._nearness)
        spec = ModuleSpec(name, self, origin=file.path, loader_state=file)
        spec.has_location = True
        if Path(file.path).stem == "__init__":
            spec.submodule_search_locations = [str(Path(file.path).parent)]
        return spec

    def _nearness(self, file: SourceFile) -> tuple[bool, int]:
        return Path(file.path).is_relative_to(self._near), -len(Path(file.path).parts)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        file = module.__spec__.loader_state
        # The module's spec travels to workers, and they need only its values.
        module.__spec__.loader = module.__loader__ = None
        note_source(module, file.digest)
        send_by_value([module.__name__])
        exec(compile(file.content, self._copies[file], "exec", dont_inherit=True), vars(module))

    @cached_property
    def _copies(self) -> dict[SourceFile, Path]:
        """Tracebacks and numba need files on disk. The run folder may move, or be read-only."""
        folder = Path(tempfile.mkdtemp(prefix="btfactor-kept-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        entries = write_source(self.files, folder)
        return {file: folder / entry["file"] for file, entry in zip(self.files, entries, strict=True)}
