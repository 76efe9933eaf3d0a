"""Exceptions in a strategy, retold with the user's own line and the simulation date."""

import linecache
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType

import pandas as pd

from btfactor.errors import BtfactorError, InputError, LeakError, StrategyError

FRAMEWORK = Path(__file__).resolve().parents[1]


@cache
def is_library(filename: str) -> bool:
    """Whether a source file belongs to Python, an installed package or btfactor itself."""
    path = Path(filename).resolve()
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return (
        installed
        or path.is_relative_to(FRAMEWORK)
        or path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    )


def _filename(frame: FrameType) -> str:
    """Code that was sent to a worker has lost its file's name, but its globals have not."""
    name = frame.f_code.co_filename
    if name == "<dynamic-code>":
        name = frame.f_globals.get("__file__", name)
    linecache.checkcache(name)  # the file may have been edited since an earlier error
    return name


def retold(error: BaseException, hook: str, date: pd.Timestamp) -> BtfactorError:
    """`error` as a message that starts at the innermost line of the user's code."""
    steps = list(traceback.walk_tb(error.__traceback__))
    modules = [frame.f_globals.get("__name__", "") for frame, _ in steps]
    if isinstance(error, InputError) and all(
        name.startswith(("btfactor.", "contextlib")) for name in modules
    ):
        # Our own strategies and features say what is wrong, and their lines are no help to the user.
        return InputError(f"{hook} on {date:%Y-%m-%d}: {error}")
    frames = [
        traceback.FrameSummary(_filename(frame), line, frame.f_code.co_name)
        for (frame, line), name in zip(steps, modules, strict=True)
        if not name.startswith(("btfactor.engine", "contextlib"))
    ]
    # Compiled libraries report their frames under relative names.
    own = [frame for frame in frames if not (is_library(frame.filename) or frame.filename.endswith(".pyx"))]
    own = own or frames[:1]
    place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
    line = f"\n    {own[-1].line}" if own and own[-1].line else ""
    return StrategyError(f"{place}{hook} failed on {date:%Y-%m-%d}.{line}\n{type(error).__name__}: {error}")


@contextmanager
def blamed(hook: str, date: pd.Timestamp) -> Iterator[None]:
    """Retell any exception of the user's `hook` inside the block."""
    try:
        yield
    except (StrategyError, LeakError):
        raise
    except (Exception, SystemExit) as error:
        raise retold(error, hook, date) from error
