"""Several strategies with capital weights, netted in one ledger."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from btfactor.engine.account import Traded
from btfactor.engine.diagnostics import Diagnostic
from btfactor.engine.strategy import Strategy
from btfactor.errors import InputError
from btfactor.ledger import codes
from btfactor.ledger.ledger import Ledger
from btfactor.ledger.rules import require_number

MOST_CAPITAL = 10


class Blend(Strategy):
    """`Blend([(Momentum(), 0.6), (Reversal(), 0.4)])` asks for the weighted sum of their weights.

    Each strategy has its own signals, fits and state, and sees the book it would hold alone without limits.
    Only the sum is limited and traded. The capital weights are used as they are, whatever they add up to.
    """

    def __init__(self, sleeves: Sequence[tuple[Strategy, float]]) -> None:
        self.sleeves = list(sleeves) if isinstance(sleeves, list | tuple) else []
        pairs = [isinstance(sleeve, list | tuple) and len(sleeve) == 2 for sleeve in self.sleeves]
        if not (pairs and all(pairs) and all(isinstance(strategy, Strategy) for strategy, _ in self.sleeves)):
            raise InputError(f"Blend was given {sleeves!r}. Give a list of (strategy, capital weight) pairs.")
        for name, (_, weight) in zip(self.names, self.sleeves, strict=True):
            require_number(weight, f"The capital weight of {name}")
        if not 0 < (total := sum(weight for _, weight in self.sleeves)) <= MOST_CAPITAL:
            raise InputError(
                f"The capital weights add up to {total:g}. Give fractions, such as 0.6 and 0.4, whose sum is "
                f"above 0 and at most {MOST_CAPITAL}."
            )

    @property
    def names(self) -> list[str]:
        """The class of each sleeve, with its place in the list if there are several of that class."""
        names = [type(strategy).__name__ for strategy, _ in self.sleeves]
        counts = Counter(names)
        return [name if counts[name] == 1 else f"{name} {place}" for place, name in enumerate(names, 1)]

    @property
    def learns(self) -> bool:
        return any(strategy.learns for strategy, _ in self.sleeves)


def members(strategy: Strategy) -> list[Strategy]:
    """The strategies of a blend, or else the strategy itself."""
    if not isinstance(strategy, Blend):
        return [strategy]
    return [member for part, _ in strategy.sleeves for member in members(part)]


def _wanted(sleeve: Ledger) -> np.ndarray:
    """Decisions x assets. To hold is to want the order that is still on its way, or else what is held."""
    wanted = sleeve.targets.copy()
    if len(holds := np.flatnonzero(sleeve.hold)):
        book = sleeve.rerun(detailed=True).book
        orders = np.maximum.accumulate(np.where(sleeve.hold, -1, np.arange(len(wanted))))
        for row, order in zip(holds, orders[holds], strict=True):
            bar = sleeve.decisions[row]
            if order >= 0 and (equity := book.totals[bar, codes.EQUITY]) > 0:
                pending = sleeve.decisions[order] + sleeve.delay > bar
                wanted[row] = wanted[order] if pending else book.detail[codes.POSITION, bar] / equity
    return wanted


def netted(blend: Blend, sleeves: Sequence[Traded], ledger: Ledger) -> Traded:
    """Write the sum of the sleeves' targets into the blend's own ledger, and finish it."""
    ledger.hold[:] = True
    growth, diagnostics, notes = {}, [], []
    for name, (_, weight), sleeve in zip(blend.names, blend.sleeves, sleeves, strict=True):
        own = sleeve.ledger
        rows = np.searchsorted(ledger.decisions, own.decisions)
        ledger.targets[rows] += weight * _wanted(own)
        ledger.hold[rows] &= own.hold
        if own.ruined:
            ledger.hold[np.flatnonzero(ledger.decisions >= own.last)[:1]] = False
            notes.append(
                f"{name} was ruined on {own.market.dates[own.last]:%Y-%m-%d}, and holds nothing after."
            )
        growth[name] = own.book.totals[:, codes.EQUITY] / own.capital
        diagnostics += [replace(each, title=f"{name}: {each.title}") for each in sleeve.diagnostics]
        notes += sleeve.notes
    ledger.finish()
    alone = pd.DataFrame(growth, ledger.market.dates).iloc[ledger.first : ledger.last + 1]
    note = "The growth of 1 in each strategy with all the capital, paying its own costs, without limits."
    fits = sorted({bar for sleeve in sleeves for bar in sleeve.fits if bar <= ledger.last})
    diagnostics.insert(0, Diagnostic("Each strategy alone", alone, "series", note))
    return Traded(ledger, fits, diagnostics, list(dict.fromkeys(notes)))
