"""Where exchanges close at different hours, a bar's orders are worked out at the closes of the bar before.

Tokyo's order cannot know New York's close of the same date. So the book is `rewound` to the prices that
every exchange knew, its orders are sized, funded, limited and rounded there, and their shares are filled.
"""

import numpy as np

from btfactor.compiled import hot, part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import Books, Quotes


@hot
def known_equity(t: int, book: Books) -> float:
    """That of the close before, with the money that has been paid in since."""
    return book.totals[t - 1, codes.EQUITY] + book.totals[t, codes.FLOW]


@part
def rewind(t: int, equity: float, quotes: Quotes, book: Books) -> tuple[float, float, float]:
    """Value the book at the close before, where it is worth `equity`. Returns what `restore` needs."""
    now = book.totals[t]
    before = book.totals[t - 1]
    actual = now[codes.EQUITY], now[codes.CASH], now[codes.UNITS]
    invested = 0.0
    for i in range(len(book.positions)):
        book.growth[i] = quotes.growth[t, i]
        book.set_aside[i] = book.positions[i]
        book.positions[i] /= book.growth[i]
        book.goals[i] /= book.growth[i]
        invested += book.positions[i] if quotes.funded[i] else 0.0
    now[codes.EQUITY] = equity
    now[codes.CASH] = equity - invested
    now[codes.UNITS] = before[codes.UNITS] * (known_equity(t, book) / before[codes.EQUITY])
    return actual


@part
def reprice(weights: np.ndarray, ratio: float, book: Books) -> None:
    """Turn a rewound book's `weights` into the same shares at the fill. `ratio` is of the two equities."""
    for i in range(len(weights)):
        weights[i] *= book.growth[i] * ratio


@part
def restore(t: int, actual: tuple[float, float, float], book: Books) -> None:
    """Undo `rewind`. The open orders that were set meanwhile keep their shares."""
    now = book.totals[t]
    now[codes.EQUITY], now[codes.CASH], now[codes.UNITS] = actual
    for i in range(len(book.positions)):
        book.positions[i] = book.set_aside[i]
        book.goals[i] *= book.growth[i]
        book.growth[i] = 1.0
