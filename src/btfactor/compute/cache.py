"""The cache of fits and features: one file per content key, safe to share between runs and to delete."""

import hashlib
import io
import json
import os
import pickle
import stat
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from btfactor.writing import write_whole

SUFFIX = ".btfactor"


def packed(value: Any, definitions: Mapping[str, Any]) -> bytes:
    """A pickle that only names the user's `definitions`, so that it loads with the very classes in use."""
    import cloudpickle

    names = {id(definition): name for name, definition in definitions.items()}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> str | None:
            return names.get(id(part))

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def unpacked(data: bytes, parts: Mapping[Any, Any]) -> Any:
    """A pickle, with the `parts` that it only names."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return parts[name]

    return Unpickler(io.BytesIO(data)).load()


def _require_private(status: os.stat_result, path: Path) -> None:
    """Loading a pickle runs code. Windows has no such modes, and keeps a user's own folders private."""
    if os.name != "posix":
        return
    if status.st_uid != os.geteuid():
        raise PermissionError(f"{path} belongs to another user")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"other users can write to {path}, until you run `chmod 700` on it")


def not_usable(error: OSError) -> str:
    return f"The cache was not used: {error.strerror or error}. BTFACTOR_CACHE moves it."


class Cache:
    """The stored fits and features, by default in `BTFACTOR_CACHE`, or else in `~/.cache/btfactor`.

    They are pickles, so a folder that another user can write to is not used.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "btfactor")
        self.folder = Path(folder or os.environ.get("BTFACTOR_CACHE") or default).expanduser().absolute()
        self.used: set[str] = set()
        """The keys that were read or written through this object."""
        self.command: str | None = None
        """Inside `for_one_command`, what starts the keys of the entries that go when it ends."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Without `used`, which may grow while another thread packs a worker's task.
        return Cache, (self.folder,), {"command": self.command}

    @contextmanager
    def for_one_command(self) -> Iterator["Cache"]:
        """A cache that also shares undeclared work, until the block ends."""
        with ExitStack() as cleanup:
            cache = Cache(self.folder)
            try:
                cache._make_folder()
            except OSError as error:
                warnings.warn(not_usable(error), stacklevel=3)
                cache = Cache(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="btfactor-")))
            cache.command = uuid.uuid4().hex[:12]
            cleanup.callback(cache.forget, cache.command)
            yield cache

    def forget(self, command: str) -> None:
        for path in self.folder.glob(f"{command}-*{SUFFIX}"):
            path.unlink(missing_ok=True)

    def path(self, key: str) -> Path:
        return self.folder / f"{key}{SUFFIX}"

    def entries(self) -> list[Path]:
        """The stored fits and features, with any that a killed run left half written."""
        patterns = f"*{SUFFIX}", f"*{SUFFIX}-market", f".*{SUFFIX}.partial-*"
        return sorted(path for pattern in patterns for path in self.folder.glob(pattern))

    def size(self) -> int:
        """Bytes on disk."""
        total = 0
        for path in self.entries():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def clear(self) -> None:
        """Delete every entry, and nothing else in the folder."""
        for path in self.entries():
            path.unlink(missing_ok=True)

    def has(self, key: str) -> bool:
        return os.path.exists(self.path(key))

    @contextmanager
    def opened(self, key: str) -> Iterator[IO[bytes]]:
        """An entry's file: a line of JSON, a line with a checksum, and the data."""
        _require_private(self.folder.stat(), self.folder)
        with self.path(key).open("rb") as file:
            _require_private(os.fstat(file.fileno()), self.path(key))
            yield file

    def header(self, key: str) -> Any:
        """What was stored beside the data, or None if it is missing or damaged."""
        with suppress(OSError, ValueError), self.opened(key) as file:
            return json.loads(file.readline())
        return None

    def read(self, key: str) -> bytes | None:
        """The stored data, or None if it is missing or damaged."""
        with suppress(OSError), self.opened(key) as file:
            header = file.readline()
            checksum = file.readline()
            if _checksum(header, data := file.read()) == checksum:
                self.used.add(key)
                return data
        return None

    def write(self, key: str, header: Any, data: bytes = b"") -> None:
        line = json.dumps(header).encode() + b"\n"
        self.write_file(key, b"".join([line, _checksum(line, data), data]))

    def write_file(self, key: str, content: bytes) -> None:
        """A reader sees all of it or none."""
        self._make_folder()
        write_whole(self.path(key), content, mode=0o600)
        self.used.add(key)

    def _make_folder(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        _require_private(self.folder.stat(), self.folder)
        if not os.access(self.folder, os.W_OK):
            raise PermissionError(f"{self.folder} is read-only")


def _checksum(header: bytes, data: bytes) -> bytes:
    digest = hashlib.sha256(header)
    digest.update(data)
    return digest.hexdigest().encode() + b"\n"
