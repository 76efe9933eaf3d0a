"""Provenance: where a run came from, and what its owner wrote about it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, TypedDict

from btfactor.signatures import documented

if TYPE_CHECKING:  # Reading a saved result must not wait for numba to load.
    from btfactor.compute.source_files import SourceFile

REPORT = "report.html"


class Commit(TypedDict):
    commit: str
    dirty: bool
    """Whether the run's code, or any tracked file, differed from the commit."""


@documented
@dataclass(frozen=True)
class Provenance:
    """Where a run came from. Its time and commit are found on saving, and `bf.load` gives them back."""

    source: tuple[SourceFile, ...] = ()
    """The strategy's code as it was when the run began."""
    time: datetime | None = None
    """When it was first saved."""
    git: Commit | None = None
    """The `commit` of its code, and whether that was `dirty`. None outside a repository."""
    note: str = ""
    """Your own words on the run."""
    tags: tuple[str, ...] = ()
    """Your labels, which `bf.runs` filters by."""
