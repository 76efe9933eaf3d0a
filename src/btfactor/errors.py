"""The errors that users see. Each message gives the place, the value and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from btfactor.words import printable


class BtfactorError(Exception):
    """The base of btfactor's errors. Its message is complete, so the command line shows no traceback."""

    def __str__(self) -> str:
        return printable(super().__str__(), keep="\n\t")


class InputError(BtfactorError, ValueError):
    """Data, a setting or a strategy's answer that cannot be used as it is."""


class HistoryError(InputError):
    """Raise this in a `fit` that has too little history to learn from. Give the reason; a remedy is added."""

    def __str__(self) -> str:
        return f"{super().__str__()} Set a later start, or a longer walk_forward.train."


class UnfinishedError(InputError):
    """A step such as saving failed after a run or a sweep had finished. `result` is that Result or Sweep."""

    result: Any = None


class StrategyError(BtfactorError):
    """An exception inside a strategy, with the user's own line and the simulation date."""


class LeakError(BtfactorError):
    """Look-ahead bias: a signal's value changed when later data was removed."""


@contextmanager
def keeping(result: object, remedy: str) -> Iterator[None]:
    """Let a failure inside the block carry the `result` that is finished by then."""
    try:
        yield
    except UnfinishedError as error:
        error.result = result
        raise
    except Exception as cause:
        reason = str(cause) if isinstance(cause, BtfactorError) else f"{type(cause).__name__}: {cause}."
        failure = UnfinishedError(f"{reason} {remedy}")
        failure.result = result
        raise failure from cause


def did_you_mean(word: object, choices: Iterable[object]) -> str:
    """A sentence that names the closest choice, or else lists the first few."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    if close := get_close_matches(str(word).lower(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    if not names:
        return "There is nothing to choose from."
    return f"Choose from: {', '.join(list(names.values())[:20])}{', ...' if len(names) > 20 else ''}."
