"""Prices and share counts that a vendor has restated for later splits.

Each asset's are off by a factor that depends on its future: a low early price marks a later winner. They are
put back as they were quoted where an unadjusted close allows that, and otherwise start from a common base.
"""

from collections.abc import Collection, Mapping

import numpy as np

from btfactor.data.notes import Note, note
from btfactor.data.panels import first_bars, positive
from btfactor.data.vendors.layouts import key, spellings
from btfactor.errors import InputError

PER_SHARE = ("open", "high", "low", "close", "vwap", "dividend")
IN_SHARES = ("volume", "shares_outstanding")
SPLIT_FIELDS = (*PER_SHARE, *IN_SHARES)
"""The fields that a split changes."""
UNADJUSTED_CLOSE = "unadjusted_close"
REMEDY = (
    f"Add a column {UNADJUSTED_CLOSE}, as `btfactor fetch yahoo` does. If the prices are raw, or no asset "
    "has split since they began, set `restated: false` on the file, or `restated=()` for a DataFrame."
)


def undo_restatement(panels: dict[str, np.ndarray], declared: Collection[str], source: str) -> frozenset[str]:
    """In place: put the `declared` fields back as quoted, if that can be done. Gives what stays restated."""
    numeric = {name for name, values in panels.items() if values.dtype != object}
    names = [name for name in SPLIT_FIELDS if name in declared and name in numeric]
    if names and "close" in numeric and "close" not in names:
        raise InputError(
            f"{source}: '{names[0]}' is restated for later splits and 'close' is not, so they do not fit "
            f"together. Give the restated close too, and call the other {UNADJUSTED_CLOSE}."
        )
    quoted = _unadjusted_close(panels) if "close" in names else None
    if quoted is None:
        if names:
            text = (
                f"{source}: prices and volumes are restated for later splits, so strategies see each asset's "
                "prices start from 1, with volumes to match."
            )
            note(Note(text, fields=names))
        return frozenset(names) | ({"prices"} & set(declared))
    close = positive(panels["close"])
    for name in names:
        values = panels[name]
        recovered = values / close * quoted if name in PER_SHARE else values * (close / quoted)
        # A volume of 0 marks a halt, where there may be no price.
        panels[name] = np.where(values == 0, 0.0, recovered)
    text = f"{source}: prices and volumes were restated for later splits. Its unadjusted close undoes that."
    note(Note(text, fields=names))
    return frozenset()


def _unadjusted_close(panels: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """The close as it was quoted, if every asset that has a close has that too."""
    name = next((name for name in panels if key(name) in spellings("hints", UNADJUSTED_CLOSE)), None)
    if name is None or panels[name].dtype == object:
        return None
    lacking = (panels["close"] > 0).any(axis=0) & ~(panels[name] > 0).any(axis=0)
    return None if lacking.any() else positive(panels[name])


def from_common_base(name: str, panels: Mapping[str, np.ndarray]) -> np.ndarray:
    """A restated field as if each asset's first close had been 1. Price times volume stays as it was.

    Without a close, the field itself starts from 1.
    """
    reference = positive(panels.get("close", panels[name]))
    first = reference[first_bars(reference > 0) % len(reference), np.arange(reference.shape[1])]
    return panels[name] * first if name in IN_SHARES and "close" in panels else panels[name] / first
