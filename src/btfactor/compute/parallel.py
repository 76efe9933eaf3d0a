"""Independent tasks on several cores, with the results that one core would give."""

import functools
import itertools
import os
import random
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from btfactor.compute.sources import is_library_module

if TYPE_CHECKING:
    from btfactor.compute.cluster import Cluster

Outcome = TypeVar("Outcome")
Value = TypeVar("Value")

# Workers take seconds to import the numerical libraries, so shorter work is done sooner without them.
_WORTH_WORKERS_SECONDS = 10.0
# Each thread may hold a panel or two of its own.
_MOST_THREADS = 8
# joblib sets these in its workers.
_WORKERS_OWN_VARIABLES = ("NUM_THREADS", "MAXIMUM_THREADS", "ENABLE_IPC", "JOBLIB", "LOKY")

current_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)
_received: dict[uuid.UUID, "Shared[Any]"] = {}


def seed_torch(seed: int) -> None:
    """Seed torch on every device, if it is loaded. CUDA is not started: it takes the seed when it is."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)
        torch.mps.manual_seed(seed)


def torch_states() -> dict[str, Any]:
    """Those of torch's generators, if it is loaded. CUDA has none until it has started."""
    states = {}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            states["cuda"] = torch.cuda.get_rng_state_all()
        if torch.backends.mps.is_available():
            states["mps"] = torch.mps.get_rng_state()
    return states


def generator_states() -> dict[str, Any]:
    """Those of the global generators of Python, numpy and torch."""
    return {"random": random.getstate(), "numpy": np.random.get_state(), **torch_states()}


def set_generator_states(states: Mapping[str, Any]) -> None:
    """They may come from a machine with other devices. A device without one starts from the CPU's seed."""
    if "random" in states:
        random.setstate(states["random"])
        np.random.set_state(states["numpy"])
    if "torch" in states:
        torch = sys.modules["torch"]
        seed_torch(torch.Generator().set_state(states["torch"]).initial_seed())
        torch.set_rng_state(states["torch"])
        if "cuda" in states and torch.cuda.is_available():
            torch.cuda.init()  # or it would take the seed after the states
            torch.cuda.set_rng_state_all(states["cuda"][: torch.cuda.device_count()])
        if "mps" in states and torch.backends.mps.is_available():
            torch.mps.set_rng_state(states["mps"])


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seed the global generators inside the block, and restore them after it."""
    before = generator_states()
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        seed_torch(seed)
        yield
    finally:
        set_generator_states(before)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS and OpenMP to one thread, since the order of their sums follows the number of threads."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


def in_threads(function: Callable[..., Outcome], *columns: Iterable[Any]) -> Iterator[Outcome]:
    """`map` on all cores, for work that is spent in kernels or in libraries that let other threads run."""
    from numba import config

    # joblib lowers this setting in its workers, so that they share the cores.
    threads = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if threads == 1:
        yield from map(function, *columns)
        return
    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        yield from pool.map(function, *columns)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the fits, features and variants of the block to the Dask scheduler at `address`, if any."""
    if address is None:
        yield
        return
    from btfactor.compute.cluster import Cluster

    token = current_cluster.set(cluster := Cluster(address))
    try:
        yield
    finally:
        current_cluster.reset(token)
        cluster.close()


class Shared(Generic[Value]):
    """A `value` in many tasks. A worker keeps its first copy, and with it all that was derived from that."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self._token = uuid.uuid4()

    def __reduce__(self) -> tuple[Any, ...]:
        return _first_copy, (self._token, self.value)


def _first_copy(token: uuid.UUID, value: Any) -> Shared[Any]:
    if token not in _received:
        _received.clear()
    return _received.setdefault(token, Shared(value))


def send_by_value(modules: Iterable[str]) -> None:
    """Workers must run the code that the keys describe, not whatever they would import under its name."""
    import cloudpickle

    for module in map(sys.modules.get, modules):
        if str(getattr(module, "__file__", None)).endswith(".py"):
            cloudpickle.register_pickle_by_value(module)
    cloudpickle.Pickler.dispatch_table[type(functools.cache(len))] = _reduce_memoised


def _reduce_memoised(function: Any) -> Any:
    """The user's memoised function arrives empty. By name, a worker would keep its old code and answers."""
    if is_library_module(function.__module__):
        return function.__qualname__
    return _memoised, (function.__wrapped__, function.cache_parameters())


def _memoised(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _as_in_caller(
    folder: str, variables: dict[str, str], function: Callable[..., Outcome], *task: Any
) -> Outcome:
    """Workers outlive a run, and would keep the folder and the environment in which they were started."""
    os.chdir(folder)
    for name in {*os.environ, *variables}:
        if any(word in name for word in _WORKERS_OWN_VARIABLES):
            continue
        if name in variables:
            os.environ[name] = variables[name]
        else:
            del os.environ[name]
    return function(*task)


def parallel_map(
    function: Callable[..., Outcome],
    tasks: Sequence[tuple[Any, ...]],
    jobs: int | None = None,
    portable: bool = True,
) -> Iterator[Outcome]:
    """`function(*task)` for each task, lazily and in order.

    `jobs` is the number of processes. By default tasks start here, and move to all cores once they have
    proved slow. Workers share large arrays through memory maps, and split the cores' threads among them.
    Inside `on_cluster`, every task goes to the cluster. Tasks that are not `portable` all stay here.
    """
    if not portable:
        yield from itertools.starmap(function, tasks)
        return
    if cluster := current_cluster.get():
        yield from cluster.map(function, tasks)
        return
    done = 0
    seconds = list[float]()
    while done < len(tasks) and (jobs in (None, 1) or done == len(tasks) - 1):
        began = time.perf_counter()
        outcome = function(*tasks[done])
        seconds.append(time.perf_counter() - began)
        done += 1
        yield outcome
        # One task may pay for imports and compilation, so it counts alone only if it is very slow. Early ones
        # may have no history to work on, so only the last two count.
        pace = min(seconds[-2:])
        proven = done > 1 or pace > _WORTH_WORKERS_SECONDS
        if jobs is None and proven and pace * (len(tasks) - done) > _WORTH_WORKERS_SECONDS:
            jobs = -1
    if done < len(tasks):
        import joblib

        # joblib replaces a worker that has grown by 300 MB, as large fits make it. No task is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
        # Always processes, whatever the caller has told joblib: seeds and thread limits belong to a process.
        workers = joblib.Parallel(jobs, "loky", return_as="generator", mmap_mode="c", batch_size=1)
        call = functools.partial(joblib.delayed(_as_in_caller), os.getcwd(), dict(os.environ), function)
        yield from workers(call(*task) for task in tasks[done:])
