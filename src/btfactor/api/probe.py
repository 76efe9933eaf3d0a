"""Probe: a model and its inputs on one date, from which the engine measures each input's importance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from btfactor.signatures import documented


@documented
@dataclass(frozen=True, eq=False)
class Probe:
    """What `Strategy.probe` returns. An input's importance is the IC that is lost when it is scrambled."""

    predict: Callable[[np.ndarray], np.ndarray]
    """From an array like `x` to a score for each row, higher for better."""
    x: np.ndarray
    """Members x inputs, as `view.cross_section` gives them, or members x bars x inputs."""
    names: Sequence[str]
    """Along the last axis of `x`. Columns that share a name are one input."""
    families: Mapping[str, str] = field(default_factory=dict)
    """By name. By default a characteristic has its own, and another name is cut at its first _ or digit."""
    horizon: int | None = None
    """Bars that a label is held; by default until the next decision."""
    assets: np.ndarray | None = None
    """The rows of `x`, if not the members: a mask along `view.assets`, or positions in it."""
    neutral: np.ndarray | None = None
    """Rows x exposures that the strategy does not bet on. They are regressed out of the labels' ranks."""
    kind: Literal["rows", "cross_section", "timing"] = "rows"
    """"rows": each is scored on its own, so `predict` gets many scrambles of a sample of them at once.
    "cross_section": assets are compared, so it gets all of them, one scramble at a time.
    "timing": `x` is dates x inputs and ends now, `predict` gives rows x `assets`, and an input takes its
    value of an earlier date."""
    rows_per_year: int = 100_000
    """The most rows to score for a year of the run. More cost time, and narrow the intervals."""
