"""Tasks on Dask workers that share no disk with us. They are sent code and data, and return cache entries."""

import io
import pickle
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import cloudpickle
import numpy as np

from btfactor.compute.cache import Cache, unpacked
from btfactor.data.market import Market
from btfactor.errors import BtfactorError, InputError

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120
_LARGE_BYTES = 1_000_000
# Seeds and thread limits belong to the whole process, so a worker's threads must take turns.
_one_at_a_time = threading.Lock()


class _Packer(cloudpickle.Pickler):
    """Packs a task without its large parts, which are sent once, and without our cache's folder."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.large: list[Any] = []
        self.cache: Cache | None = None

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Cache):
            self.cache = value
            return "cache"
        if isinstance(value, Market) or (isinstance(value, np.ndarray) and value.nbytes > _LARGE_BYTES):
            self.large.append(value)
            return len(self.large) - 1
        return None


def _entries(cache: Cache, keys: Iterable[str]) -> dict[str, bytes]:
    entries = {}
    for key in keys:
        with suppress(OSError), cache.opened(key) as file:
            entries[key] = file.read()
    return entries


def _store(entries: dict[str, bytes], cache: Cache | None = None) -> None:
    for key, data in entries.items():
        with suppress(OSError):  # an entry that is lost is only computed again
            (cache or Cache()).write_file(key, data)


def _forget(command: str) -> None:
    Cache().forget(command)


def _lacking(keys: list[str]) -> list[str]:
    return [key for key in keys if not Cache().has(key)]


def _perform(packed: bytes, command: str | None, *large: Any) -> bytes:
    """On a worker: the task's outcome, and the entries of this worker's cache that the client lacks."""
    cache = Cache()
    cache.command = command
    with _one_at_a_time:
        function, task, shared = unpacked(packed, {"cache": cache, **dict(enumerate(large))})
        outcome = function(*task)
        return cloudpickle.dumps((outcome, _entries(cache, cache.used - shared)))


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--cluster needs Dask: pip install 'dask[distributed]'.") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--cluster {address}: {error}. Give the address of a running scheduler."
            ) from None
        self._sent: dict[int, Any] = {}
        self._shared: frozenset[str] = frozenset()
        self._commands: set[str] = set()
        try:
            self._check_workers(address)
        except BaseException:
            self.close()
            raise

    def _check_workers(self, address: str) -> None:
        try:
            self._client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"--cluster {address}: no worker came in {_WORKER_SECONDS} s. Start one with `dask worker`."
            ) from None
        ours = version("btfactor")
        for worker, theirs in self._client.run(version, "btfactor", on_error="return").items():
            if theirs != ours:
                raise InputError(
                    f"The worker {worker} does not have btfactor {ours} ({theirs}). Install it there."
                )

    def close(self) -> None:
        self._sent.clear()
        for command in self._commands:
            with suppress(OSError):  # the scheduler may be gone
                self._client.run(_forget, command, on_error="ignore")
        self._client.close()

    @property
    def size(self) -> int:
        return len(self._client.nthreads())

    def share(self, cache: Cache) -> None:
        """Copy the entries that `cache` has used to each worker that lacks them."""
        self._shared = frozenset(cache.used)
        for worker, keys in self._client.run(_lacking, sorted(self._shared), on_error="ignore").items():
            for key in keys:
                self._client.run(_store, _entries(cache, [key]), workers=[worker], on_error="ignore")

    def map(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """`function(*task)` for each task, in order. The scheduler reruns what a lost worker held."""
        from distributed import KilledWorker

        waiting = deque(self._submit(function, task) for task in tasks)
        while waiting:
            future, cache = waiting.popleft()
            try:
                outcome, entries = pickle.loads(future.result())
            except KilledWorker as error:
                raise BtfactorError(
                    "One task ended every worker that tried it, most likely for want of memory. "
                    "Finished work is kept, so rerun on larger workers."
                ) from error
            if cache is not None:
                _store(entries, cache)
            yield outcome

    def _submit(self, function: Callable[..., Any], task: tuple[Any, ...]) -> tuple[Any, Cache | None]:
        packer = _Packer(file := io.BytesIO())
        packer.dump((function, task, self._shared))
        if command := packer.cache and packer.cache.command:
            self._commands.add(command)
        large = map(self._send, packer.large)
        return self._client.submit(_perform, file.getvalue(), command, *large, pure=False), packer.cache

    def _send(self, value: Any) -> Any:
        # Scattered data dies with its worker. As a task's argument it stays with the scheduler.
        if id(value) not in self._sent:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent[id(value)] = self._client.submit(
                    pickle.loads, cloudpickle.dumps(value), pure=False
                )
            weakref.finalize(value, self._sent.pop, id(value), None)
        return self._sent[id(value)]
