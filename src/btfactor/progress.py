"""Progress of long work. The library reports it; whoever calls `showing` draws it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Display = Callable[[Iterable[Any], str, int], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """Yield `items`, advancing the current display if there is one."""
    display = _display.get()
    return items if display is None else display(items, label, total)


@contextmanager
def showing(display: Display | None) -> Iterator[None]:
    """Send progress to `display(items, label, total)` inside the block; `None` silences it."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
