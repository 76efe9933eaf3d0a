"""The rule that holds the best-scored names against the worst."""

from collections import deque
from typing import Literal

import numpy as np
import pandas as pd

from btfactor.api import memory
from btfactor.api.portfolio import Portfolio
from btfactor.api.view import View
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.checks import require_count, require_number
from btfactor.portfolio.sizing import capitalisation, inverse_volatility, padded
from btfactor.portfolio.tails import long_only, long_short

MOST_TRANCHES = 1000


class Quantiles(Portfolio):
    """A portfolio rule that goes 50% long the best scores and 50% short the worst, or 100% long the best."""

    fraction: float = 0.1
    """The share of the scored names that is bought on each side."""
    long_only: bool = False
    """Hold no short side."""
    weighting: Literal["equal", "score", "inverse_volatility", "cap"] = "equal"
    """How assets are weighted within a side. "score" uses the distance from the median score."""
    within: str | None = None
    """A grouping, such as "sector". Names are ranked against their own group only."""
    buffer: float = 0.0
    """A holding is kept while it is in the best `fraction + buffer` of the names; a short, in the worst."""
    tranches: int = 1
    """Each decision renews one of this many equal parts of the book."""
    volatility_bars: int | None = None
    """The window for "inverse_volatility": by default a quarter of a year, and at least 12."""

    def check(self) -> None:
        widest = 1 if self.long_only and self.weighting != "score" else 0.5
        if not 0 < self.fraction <= widest:
            raise InputError(f"fraction is {self.fraction!r}. Give a share above 0, up to {widest}.")
        require_number(self.buffer, "buffer")
        if self.fraction + self.buffer > widest + 1e-9:
            raise InputError(
                f"buffer is {self.buffer!r}, which is added to a fraction of {self.fraction!r}. "
                f"Give at most {widest - self.fraction:g}."
            )
        require_count(self.tranches, "tranches", 1, MOST_TRANCHES)
        if self.volatility_bars is not None:
            require_count(self.volatility_bars, "volatility_bars", 2, 100_000)
            if self.weighting != "inverse_volatility":
                raise InputError(
                    f"volatility_bars is given, and weighting is '{self.weighting}', which would ignore it. "
                    "Leave it out, or set weighting to inverse_volatility."
                )

    def weights(self, view: View, scores: np.ndarray) -> np.ndarray:
        if self.tranches == 1:
            return self._book(view, scores, view.weights if self.buffer else None)
        state = memory.state(view, self)
        books = state["books"] = deque(state.get("books", ()), maxlen=self.tranches)
        count = len(scores)
        oldest = padded(books[0], count) if self.buffer and len(books) == self.tranches else None
        books.append(np.asarray(self._book(view, scores, oldest)))
        universe = np.asarray(view.universe)
        return np.sum([_among(padded(book, count), universe) for book in books], axis=0) / self.tranches

    def _book(self, view: View, scores: np.ndarray, held: np.ndarray | None) -> np.ndarray:
        if self.weighting == "equal" and self.within is None and held is None:
            return (long_only if self.long_only else long_short)(scores, self.fraction)
        held = np.zeros(len(scores)) if held is None else held
        sizes = self._sizes(view, len(scores))
        ranked = np.isfinite(scores) & np.isfinite(sizes)
        groups = self._groups(view, len(scores))
        book = np.zeros(len(scores))
        total = 0.0
        for group in np.unique(groups[ranked]):
            names = np.flatnonzero(ranked & (groups == group))
            own = scores[names]
            if not self.long_only and own.min() == own.max():
                continue
            weights = self._side(own, sizes[names], held[names] > 0)
            if not self.long_only:
                weights = (weights - self._side(-own, sizes[names], held[names] < 0)) / 2
            share = sizes[names].sum() if self.weighting == "cap" else len(names)
            book[names] = share * weights
            total += share
        return book / (total or 1)

    def _side(self, scores: np.ndarray, sizes: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Weights that add up to 1, in the names with the highest `scores`."""
        places = _places(scores, self.fraction)
        if held.any():
            places = np.where(held, _places(scores, min(self.fraction + self.buffer, 1)), places)
        if self.weighting == "score":
            sizes = np.maximum(scores - np.median(scores), 0)
        weights = places * sizes if places @ sizes > 0 else places
        return weights / weights.sum()

    def _sizes(self, view: View, count: int) -> np.ndarray:
        if self.weighting == "inverse_volatility":
            return inverse_volatility(view, self.volatility_bars)
        return capitalisation(view) if self.weighting == "cap" else np.ones(count)

    def _groups(self, view: View, count: int) -> np.ndarray:
        """A number for each asset's group. Those without one share a number."""
        if self.within is None:
            return np.zeros(count, int)
        groups = view.groups
        if self.within not in groups:
            remedy = did_you_mean(self.within, groups.columns) if groups.shape[1] else "Add data.groups."
            raise InputError(f"within is '{self.within}', and the data has no such grouping. {remedy}")
        return pd.factorize(groups[self.within])[0]


def _places(scores: np.ndarray, fraction: float) -> np.ndarray:
    """1 for each name in the best `fraction`, as `long_only` counts. Names tied at the cut share places."""
    size = max(int(fraction * len(scores) + 1e-9), 1)
    cut = np.partition(scores, -size)[-size]
    above = scores > cut
    tied = scores == cut
    return above + tied * ((size - above.sum()) / tied.sum())


def _among(book: np.ndarray, universe: np.ndarray) -> np.ndarray:
    """An earlier book without the names that have left. The rest of their side takes up their weight."""
    if not book[~universe].any():
        return book
    kept = np.where(universe, book, 0.0)
    for side in (book > 0, book < 0):
        if left := kept[side].sum():
            kept[side] *= book[side].sum() / left
    return kept
