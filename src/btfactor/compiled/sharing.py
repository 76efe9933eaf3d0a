"""Processes share the work of compiling, through numba's cache on disk and locks beside it."""

import atexit
import gc
import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from numba import config
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from btfactor.progress import track

# A process that holds a lock for longer may have been suspended.
_PATIENCE_SECONDS = 120.0
_MOST_HELPERS = 3


def compile_once(kernel: Any, parts: int, signature: Any) -> Any:
    """`kernel.compile`, which waits for a process that is at the same work, and then loads what that made."""
    if signature in kernel.overloads:
        return kernel.overloads[signature].entry_point
    # numba's own lock comes first, as it does where one kernel calls another.
    with global_compiler_lock, ExitStack() as stack:
        compilation = _Compilation(kernel, parts, signature, stack)
        compilation.lock(compilation.variant)
        with event.install_listener("numba:compile", compilation), _no_garbage_collection():
            return _compile(kernel, signature)


def _compile(kernel: Any, signature: Any) -> Any:
    return type(kernel).compile(kernel, signature)


# CPython keeps frames in chunks of 16 kB, and asks the system for a new one each time that a call crosses the
# end of the last. numba's deep calls did so a million times. A frame this large starts a chunk with room.
_compile.__code__ = _compile.__code__.replace(co_stacksize=2**16)


class _Compilation(event.Listener):
    """Of one variant of a kernel. numba tells it of every function that it compiles on the way."""

    def __init__(self, kernel: Any, parts: int, signature: Any, stack: ExitStack) -> None:
        self.kernel = kernel
        self.stack = stack
        self.folder = Path(path) if (path := kernel.stats.cache_path) else None
        self.name = kernel.py_func.__qualname__.rpartition(".")[-1]
        self.variant = f"{self.name}.{hashlib.sha256(str(signature).encode()).hexdigest()[:12]}"
        self.parts = parts
        self.parts_done = 0
        self.bar: Generator[int, None, None] | None = None

    def lock(self, name: str) -> None:
        """Hold a lock to the end, if one can be had. The system releases it if this process dies."""
        if self.folder is None:
            return
        lock = FileLock(self.folder / f"{name}.lock")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                self.stack.enter_context(lock.acquire(timeout=0.2))
                return
            except Timeout:
                _announce(kept=True)
                self._show(self._parts_done_elsewhere())
            except (OSError, NotImplementedError):  # the lock is another user's, or the file system has none
                return

    def on_start(self, compiling: event.Event) -> None:
        if compiling.data["dispatcher"] is self.kernel:
            _announce(kept=self.folder is not None)
            if self._is_first_of_its_folder():
                _start_helpers()

    def on_end(self, compiling: event.Event) -> None:
        compiled = compiling.data["dispatcher"]
        if compiled is self.kernel:
            # numba is about to give this variant the next free number, and two must not take the same.
            self.lock(self.name)
        elif not compiled.py_func.__module__.startswith("numba."):
            self._show(self.parts_done + 1)
            if self.folder:
                with suppress(OSError):
                    (self.folder / f"{self.variant}.parts").write_text(str(self.parts_done))

    def _is_first_of_its_folder(self) -> bool:
        """Whether it is one of ours, after an install or an upgrade."""
        if self.folder is None or not self.kernel.py_func.__module__.startswith("btfactor."):
            return False
        source_digest = self.name.rpartition("_")[-1]
        return not any(self.folder.glob(f"*_{source_digest}-*.nbi"))

    def _parts_done_elsewhere(self) -> int:
        assert self.folder
        try:
            return int((self.folder / f"{self.variant}.parts").read_text())
        except (OSError, ValueError):
            return 0

    def _show(self, parts_done: int) -> None:
        """Move the progress bar on. Its last step is the kernel itself, and one without parts has no bar."""
        while self.parts_done < min(parts_done, self.parts):
            if self.bar is None:
                label = f"Compiling {self.kernel.py_func.__module__.split('.kernels')[0]}"
                self.bar = self._steps(label)
                self.stack.callback(self.bar.close)
                next(self.bar)
            next(self.bar)
            self.parts_done += 1

    def _steps(self, label: str) -> Generator[int, None, None]:
        yield from track(range(self.parts + 1), label, self.parts + 1)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """numba makes millions of objects, and searching them for garbage again and again finds little."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _announce(kept: bool) -> None:
    """Explain the wait, once."""
    remedy = "Set NUMBA_CACHE_DIR to a folder that can keep them."
    promise = "They are kept, so later runs start sooner."
    print(f"Compiling btfactor's kernels. {promise if kept else remedy}", file=sys.stderr, flush=True)


@cache
def _start_helpers() -> None:
    """Have the other cores compile what is likely to be needed next, for as long as this process lives."""
    # joblib lowers this setting in its workers, and we do in the helpers, so neither starts any.
    count = min(config.NUMBA_NUM_THREADS - 1, _MOST_HELPERS)  # type: ignore[attr-defined]
    if not sys.executable or getattr(sys, "frozen", False):
        return
    for number in range(count):
        with suppress(OSError):
            # -P keeps the user's files from being imported in place of a library.
            helper = subprocess.Popen(
                [sys.executable, "-P", "-m", "btfactor.precompile", str(number), str(count)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            )
            atexit.register(_stop, helper)


def _stop(helper: "subprocess.Popen[bytes]") -> None:
    with helper:
        helper.kill()
