"""Cached work on views: the part that fits and windowed features have in common."""

from __future__ import annotations

import hashlib
import importlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from btfactor.engine import codec
from btfactor.engine.cache import Cache
from btfactor.engine.feed import Feed, Fields
from btfactor.engine.fingerprint import Fingerprint
from btfactor.engine.parallel import Shared, one_thread, parallel_map, send_by_value
from btfactor.engine.settings import Settings
from btfactor.engine.view import Scope
from btfactor.engine.visible import visible_digests

# The settings that a view can show.
_READABLE = ("costs", "delay", "fill", "limits", "rebalance", "seed", "stale_exit_return")
_SUBSETS = [
    subset for size in range(len(_READABLE) + 1) for subset in itertools.combinations(_READABLE, size)
]

# Seeds and thread limits reach only the libraries that are loaded when a job starts.
_LOADED_AHEAD = ("torch", "sklearn", "scipy")


class Job(NamedTuple):
    """`work(scope, owner, *arguments)`, on views up to bar `last`."""

    last: int
    train: int | None
    arguments: tuple[Any, ...]


def _key(base: str, settings: Settings, read: Sequence[str]) -> str:
    return hashlib.sha256(
        repr([base, *((name, getattr(settings, name)) for name in read)]).encode()
    ).hexdigest()


def _perform(
    work: Callable[..., Any],
    owner: Any,
    job: Job,
    fields: Shared[Fields],
    settings: Settings,
    cache: Cache | None,
    base: str,
    classes: dict[str, type],
    imports: Sequence[str],
) -> tuple[Any, str | None]:
    """The job's value and records, and why they were not cached, if so.

    A worker stores its own result at once, so that a run killed later keeps it.
    """
    for name in imports:
        with suppress(ImportError):  # a member that is no module, or a fault that the job will report
            importlib.import_module(name)
    scope = Scope(Feed(fields.value), settings, train=job.train)
    with one_thread():
        outcome = work(scope, owner, *job.arguments), scope.records
    try:
        if cache is not None:
            cache.write(_key(base, settings, sorted(scope.settings_read)), codec.encode(outcome, classes))
    except codec.UnstorableError as error:
        return outcome, f"A fit was not cached, because it keeps {error}, which has no form without pickle."
    except OSError as error:
        return outcome, f"The cache could not be written ({error.strerror}). Set BTFACTOR_CACHE to move it."
    return outcome, None


@dataclass(eq=False)
class Runner:
    """Runs the jobs of one backtest, and collects what they record."""

    settings: Settings
    cache: Cache | None
    processes: int | None
    records: list[tuple[int, str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def run(self, work: Callable[..., Any], owner: Any, jobs: Sequence[Job], fields: Fields) -> Iterator[Any]:
        """Each job's value, lazily and in order. `owner` is the user's strategy or feature."""
        code = Fingerprint(owner, work.__name__)
        bases, classes = [""] * len(jobs), code.classes
        send_by_value(code.modules)
        if self.cache is not None:
            data = visible_digests(fields, [job.last for job in jobs])
            bases = [
                Fingerprint.with_environment(code.digest, digest, job.train, job.arguments).digest
                for job, digest in zip(jobs, data, strict=True)
            ]
        keys = [self._find(base) for base in bases]
        imports = sorted(name for name in code.imports if name.partition(".")[0] in _LOADED_AHEAD)
        shared = Shared(fields)
        tasks = [
            (work, owner, job, shared, self.settings, self.cache, base, classes, imports)
            for job, base in zip(jobs, bases, strict=True)
        ]
        computed = parallel_map(
            _perform, [task for task, key in zip(tasks, keys, strict=True) if not key], self.processes
        )
        for task, key in zip(tasks, keys, strict=True):
            outcome = self.cache.read(key, classes) if key and self.cache else None
            if outcome is None:
                outcome, problem = _perform(*task) if key else next(computed)
                if problem and problem not in self.notes:
                    self.notes.append(problem)
            self.records += outcome[1]
            yield outcome[0]

    def _find(self, base: str) -> str | None:
        """The key of an entry whose job read only settings that have the same values now."""
        if self.cache is None:
            return None
        return next(filter(self.cache.has, (_key(base, self.settings, read) for read in _SUBSETS)), None)
