"""Notes that know which dates, names and fields they concern, and the few of them that bear on one run."""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import pandas as pd

from btfactor.words import counted

HEADING = "Notes on the data"
_MOST_NOTES = 4
# A note without a short form is cut to its first sentence once it is longer than this.
_LONGEST_NOTE = 200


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


class Concern(NamedTuple):
    """What a note concerns. With no `places` it is every date and name, and with no `fields` every run."""

    brief: str = ""
    """A phrase without counts, since a run may meet only some of the places."""
    gravity: Gravity = Gravity.READING
    places: Sequence[Place] = ()
    fields: Sequence[str] = ()


_GENERAL = Concern()


class Note(str):
    """What was assumed about the data, or found in it. As a string, it is the text with its first cases."""

    text: str
    topic: str
    """A finding's heading in `btfactor check`."""
    cases: Sequence[str]
    """Those behind a finding, worst first."""
    bears_on_run: bool
    concern: Concern

    def __new__(
        cls,
        text: str,
        topic: str = "",
        cases: Sequence[str] = (),
        bears_on_run: bool = True,
        concern: Concern = _GENERAL,
    ) -> Self:
        note = super().__new__(cls, f"{text} For example: {'; '.join(cases[:3])}." if cases else text)
        vars(note).update(text=text, topic=topic, cases=cases, bears_on_run=bears_on_run, concern=concern)
        return note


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


def briefly(notes: Iterable[str], run: Run, rest: str) -> list[str]:
    """Lines for a terminal: a heading, the gravest notes that bear on `run`, and that `rest` has them all."""
    distinct = list(dict.fromkeys(notes))
    bearing = []
    for note in distinct:
        concern = note.concern if isinstance(note, Note) else _GENERAL
        places = [place for place in concern.places if run.meets(place)]
        if run.reads(concern.fields) and (places or not concern.places):
            bearing.append((concern.gravity, _line(note, concern.brief, places)))
    bearing.sort(key=lambda each: each[0])
    lines = list(dict.fromkeys(line for _, line in bearing))
    shown = lines[:_MOST_NOTES]
    if not shown:
        return [f"{HEADING}: none bears on this run. See {rest}."] if distinct else []
    printed = [f"{HEADING}:", *(f"  - {line}" for line in shown)]
    if unshown := len(lines) - len(shown):
        printed.append(f"  This run has {counted(unshown, 'more note')}. For all of them, see {rest}.")
    elif shown != distinct:
        printed.append(f"  For all notes in full, see {rest}.")
    return printed


def _line(note: str, brief: str, places: Sequence[Place]) -> str:
    if not brief:
        return str(note) if len(note) <= _LONGEST_NOTE else note.split(". ")[0].removesuffix(".") + "."
    labels = list(dict.fromkeys(place.label for place in places if place.label))
    if not labels:
        return f"{brief}."
    others = f", and {len(labels) - 1:,} more" if len(labels) > 1 else ""
    return f"{brief}: {labels[0]}{others}."
