"""Matching the names in a table to the market's."""

import numpy as np
import pandas as pd

from btfactor.data.notes import note
from btfactor.errors import InputError

# A table that covers less of the market than this gets a note.
_ENOUGH = 0.9
# An id that a spreadsheet or a float column has been at: 004321 as 4321 or 4321.0.
_NUMBER = r"^0*(\d+)(?:\.0)?$"


def _among(names: pd.Index, others: pd.Index) -> np.ndarray:
    """`names.isin(others)`, which for text is many times slower."""
    return (others if others.is_unique else others.unique()).get_indexer(names) >= 0


def spelt_as(names: pd.Index, assets: pd.Index) -> pd.Index:
    """`names`, with each id that differs from one asset's only in leading zeros written as that asset's."""
    if names.equals(assets):
        return names
    strange = names[~_among(names, assets)].unique()
    if strange.empty:
        return names
    free = assets[~_among(assets, names)]
    spellings = pd.Series(free, free.str.replace(_NUMBER, r"\1", regex=True))
    spellings = spellings[~spellings.index.duplicated(keep=False)]
    found = pd.Series(strange.str.replace(_NUMBER, r"\1", regex=True), strange).map(spellings).dropna()
    found = found.drop_duplicates(keep=False)
    return names if found.empty else names.where(~_among(names, found.index), names.map(found))


def require_match(names: pd.Index, assets: pd.Index, source: str, hint: str = "") -> None:
    """Stop at a table that has none of the market's names. `hint` ends the error."""
    if not _among(assets, names).any():
        theirs = f"It has {names[0]}" if len(names) else "It is empty"
        raise InputError(
            f"{source} has none of the market's assets. {theirs}, and the market has {assets[0]}. Use the "
            f"same names in both.{hint}"
        )


def check_coverage(names: pd.Index, assets: pd.Index, members: pd.Index, source: str) -> None:
    """A note if a table leaves out many of the market's `members`, and an error if it has no asset at all."""
    require_match(names, assets, source)
    covered = _among(members, names)
    if covered.sum() < _ENOUGH * len(members):
        note(
            f"{source} matches {covered.sum():,} of the market's {len(members):,} names. The other "
            f"{(~covered).sum():,}, such as {members[~covered][0]}, get nothing from it."
        )


def check_listed(names: pd.Index, assets: pd.Index, source: str) -> None:
    """A note if many names of a list are not in the market, and an error if none is."""
    require_match(names, assets, source)
    names = names.unique()
    found = _among(names, assets)
    if found.mean() < _ENOUGH:
        note(
            f"{source}: {found.sum():,} of its {len(names):,} names are in the market. The others, such as "
            f"{names[~found][0]}, play no part."
        )
