"""Where a bar's fills come at different hours, its orders are worked out at the prices that all could know.

Tokyo's order cannot know New York's close of the same date, nor an order at the open the close of a future.
So the book is `rewound`, its orders are sized, funded, limited and rounded there, and their shares are
filled.
"""

import numpy as np

from btfactor.compiled import hot, part
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import Books, Quotes


@hot
def growth_of(t: int, i: int, quotes: Quotes) -> float:
    return quotes.growth[min(t, len(quotes.growth) - 1), i]


@hot
def unseen_profit(t: int, i: int, quotes: Quotes) -> float:
    """What a position of 1 has earned on bar t that an order at the open cannot know."""
    if quotes.funded[i]:
        return 1 - 1 / growth_of(t, i, quotes)
    grown = 1 + quotes.notional_moves[t, i]
    return quotes.returns[t, i] / grown if grown > 0 and not np.isnan(quotes.returns[t, i]) else 0.0


@part
def known_equity(t: int, equity: float, positions: np.ndarray, quotes: Quotes, book: Books) -> float:
    """Of a book with that `equity` and those `positions` at its fill, as the orders know it."""
    if not quotes.knows_opens:
        return book.totals[t - 1, codes.EQUITY] + book.totals[t, codes.FLOW]
    for i in range(len(positions)):
        if not quotes.funded[i] or growth_of(t, i, quotes) != 1:
            equity -= positions[i] * unseen_profit(t, i, quotes)
    return equity


@part
def rewind(t: int, equity: float, quotes: Quotes, book: Books) -> tuple[float, float, float]:
    """Value the book at the known prices, where it is worth `equity`. Returns what `restore` needs."""
    now = book.totals[t]
    before = book.totals[t - 1]
    actual = now[codes.EQUITY], now[codes.CASH], now[codes.UNITS]
    invested = moved = 0.0
    for i in range(len(book.positions)):
        book.growth[i] = growth_of(t, i, quotes)
        book.set_aside[i] = book.positions[i]
        book.positions[i] /= book.growth[i]
        book.goals[i] /= book.growth[i]
        invested += book.positions[i] if quotes.funded[i] else 0.0
        moved += book.set_aside[i] - book.positions[i] if quotes.funded[i] else 0.0
    # The first keeps every bit of a book that holds nothing unseen.
    now[codes.CASH] = actual[1] + (equity - actual[0]) + moved if quotes.knows_opens else equity - invested
    now[codes.EQUITY] = equity
    now[codes.UNITS] = before[codes.UNITS] * ((before[codes.EQUITY] + now[codes.FLOW]) / before[codes.EQUITY])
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
