"""Notes for the reader of a result: how they are gathered, what they concern, and which bear on one run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import NamedTuple, Self

import pandas as pd

from btfactor.words import counted

HEADING = "Notes on the data"
_MOST_NOTES = 4
# A note without a short form is cut to its first sentence once it is longer than this.
_LONGEST_NOTE = 200
_COLLECTED: ContextVar[list[str]] = ContextVar("notes")


class Gravity(IntEnum):
    """Notes are shown in this order."""

    BIAS = 0
    """The figures lean one way."""
    READING = 1
    """How the data was read or the run was made. Plain strings count as these."""
    ERROR = 2
    """Single values look wrong."""
    MINOR = 3


class Place(NamedTuple):
    """Where a fault lies, from `first` to `last` inclusive. None stands for any date, or any asset."""

    label: str = ""
    asset: str | None = None
    first: pd.Timestamp | None = None
    last: pd.Timestamp | None = None


class Note(str):
    """What was assumed about the data, or found in it. As a string, it is the text with its first cases.

    With no `places` it concerns every date and name, and with no `fields` every run.
    """

    text: str
    topic: str
    """A finding's heading in `btfactor check`."""
    cases: Sequence[str]
    """Those behind a finding, worst first."""
    bears_on_run: bool
    brief: str
    """A phrase without counts, since a run may meet only some of the places."""
    gravity: Gravity
    places: Sequence[Place]
    fields: Sequence[str]

    def __new__(
        cls,
        text: str,
        topic: str = "",
        cases: Sequence[str] = (),
        bears_on_run: bool = True,
        *,
        brief: str = "",
        gravity: Gravity = Gravity.READING,
        places: Sequence[Place] = (),
        fields: Sequence[str] = (),
    ) -> Self:
        self = super().__new__(cls, f"{text} For example: {'; '.join(cases[:3])}." if cases else text)
        vars(self).update(text=text, topic=topic, cases=cases, bears_on_run=bears_on_run)
        vars(self).update(brief=brief, gravity=gravity, places=places, fields=fields)
        return self


@contextmanager
def collecting() -> Iterator[list[str]]:
    """A list that receives each `note` of this thread, unless a block within this one collects it."""
    notes: list[str] = []
    token = _COLLECTED.set(notes)
    try:
        yield notes
    finally:
        _COLLECTED.reset(token)


def note(*texts: str) -> None:
    """Tell the reader of the results, once. Outside `collecting` there is no reader."""
    notes = _COLLECTED.get([])
    notes.extend(text for text in texts if text not in notes)


class Run(NamedTuple):
    """The dates of a run, the assets that it asked for and the fields that it read. None stands for all."""

    first: pd.Timestamp = pd.Timestamp.min
    last: pd.Timestamp = pd.Timestamp.max
    assets: Collection[str] | None = None
    fields: Collection[str] | None = None

    def meets(self, place: Place) -> bool:
        return (
            (place.asset is None or self.assets is None or place.asset in self.assets)
            and (place.first is None or place.first <= self.last)
            and (place.last is None or place.last >= self.first)
        )

    def reads(self, fields: Sequence[str]) -> bool:
        return not fields or self.fields is None or any(name in self.fields for name in fields)


def bearing_on(notes: Iterable[str], run: Run) -> list[str]:
    """In a line each, the notes that bear on `run`, the gravest first."""
    bearing = []
    for text in notes:
        found = text if isinstance(text, Note) else Note(text)
        places = [place for place in found.places if run.meets(place)]
        if run.reads(found.fields) and (places or not found.places):
            bearing.append((found.gravity, _line(text, found.brief, places)))
    bearing.sort(key=lambda each: each[0])
    return list(dict.fromkeys(line for _, line in bearing))


def biases(notes: Iterable[str], run: Run) -> list[str]:
    """In a line each, the notes by which the figures of `run` lean one way."""
    leaning = [each for each in notes if isinstance(each, Note) and each.gravity == Gravity.BIAS]
    return bearing_on(leaning, run)


def briefly(notes: Iterable[str], run: Run, rest: str) -> list[str]:
    """Lines for a terminal: a heading, the gravest notes that bear on `run`, and that `rest` has them all."""
    distinct = list(dict.fromkeys(notes))
    lines = bearing_on(distinct, run)
    shown = lines[:_MOST_NOTES]
    if not shown:
        return [f"{HEADING}: none bears on this run. See {rest}."] if distinct else []
    printed = [f"{HEADING}:", *(f"  - {line}" for line in shown)]
    if unshown := len(lines) - len(shown):
        printed.append(f"  This run has {counted(unshown, 'more note')}. For all of them, see {rest}.")
    elif shown != distinct:
        printed.append(f"  For all notes in full, see {rest}.")
    return printed


def _line(text: str, brief: str, places: Sequence[Place]) -> str:
    if not brief:
        return str(text) if len(text) <= _LONGEST_NOTE else text.split(". ")[0].removesuffix(".") + "."
    labels = list(dict.fromkeys(place.label for place in places if place.label))
    if not labels:
        return f"{brief}."
    others = f", and {len(labels) - 1:,} more" if len(labels) > 1 else ""
    return f"{brief}: {labels[0]}{others}."
