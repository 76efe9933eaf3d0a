"""What a decision went on to earn, by the ledger's rules for delay, gaps and delistings."""

from dataclasses import dataclass

import numpy as np

from btfactor.compiled import kernel
from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.ledger.estimates import Estimates
from btfactor.ledger.ledger import exit_returns
from btfactor.ledger.rules import Fill


@kernel
def _hold(
    opens: np.ndarray,
    closes: np.ndarray,
    chosen: np.ndarray,
    returns: np.ndarray,
    tradable: np.ndarray,
    member: np.ndarray,
    unfunded: np.ndarray,
    exit_rows: np.ndarray,
    exit_returns: np.ndarray,
    sessions: np.ndarray,
    earned: np.ndarray,
    ended: np.ndarray,
) -> None:
    for d in range(len(opens)):
        for i in range(chosen.shape[1]):
            if not chosen[d, i]:
                continue
            t = opens[d]
            while (
                t < min(closes[d], len(returns)) and member[t, i] and not (tradable[t, i] or exit_rows[t, i])
            ):
                t += 1
            if t >= min(closes[d], len(returns)) or not (member[t, i] and tradable[t, i]):
                continue
            gain = sessions[t, i] if len(sessions) else 0.0
            position = 1 + gain
            for u in range(t + 1, len(returns)):
                if not np.isnan(returns[u, i]):
                    gain += position * returns[u, i]
                    position = 1.0 if unfunded[i] else 1 + gain
                if exit_rows[u, i]:
                    gain += position * exit_returns[exit_rows[u, i] - 1]
                if exit_rows[u, i] or (u >= closes[d] and tradable[u, i]):
                    gain = (1 + gain) / (1 + sessions[u, i]) - 1 if len(sessions) else gain
                    earned[d, i], ended[d, i] = gain, u
                    break


def forward_returns(
    market: Market,
    bars: np.ndarray,
    until: np.ndarray,
    delay: int,
    stale_exit_return: float = 0.0,
    last: int | None = None,
    fill: Fill = "close",
) -> tuple[np.ndarray, np.ndarray]:
    """The return of buying on a decision at each of `bars` and selling on one at `until`, and when it ended.

    Both are decisions x assets. A blocked order waits, and a delisting ends the holding at its return. The
    return is NaN, and the bar -1, for a name outside the universe, one never bought, and a holding that
    has not ended by bar `last`. Nothing after `last` is read.
    """
    last = len(market.dates) - 1 if last is None else last
    stop, exits = last + 1, market.exits
    exit_rows = np.zeros(market.returns.shape, np.int32)
    # Reversed, so that a declared delisting wins over a stale exit on the same bar, as in the ledger.
    exit_rows[exits.bars[::-1], exits.assets[::-1]] = np.arange(len(exits.bars), 0, -1)
    bars, until = np.asarray(bars, np.int64), np.asarray(until, np.int64)
    chosen = market.universe[bars] & (until + delay <= last)[:, None]
    earned, ended = np.full(chosen.shape, np.nan), np.full(chosen.shape, -1)
    arrays = market.returns[:stop], market.tradable[:stop], market.member[:stop], market.self_financing
    _hold(
        bars + delay,
        until + delay,
        chosen,
        *arrays,
        exit_rows,
        exit_returns(market, stale_exit_return),
        Estimates(market).session_returns if fill == "open" else np.empty((0, 0)),
        earned,
        ended,
    )
    return earned, ended


@dataclass(frozen=True, eq=False)
class Samples:
    """One row per decision and asset whose holding period has ended, in order of time."""

    x: np.ndarray
    """Rows x columns: the fields as they were at the decision. Missing values stay NaN."""
    y: np.ndarray
    """The holding period's raw return."""
    decided: np.ndarray
    ended: np.ndarray
    """Both are bars of the clock."""
    assets: np.ndarray
    """Positions in `view.assets`."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "Samples":
        return Samples(self.x[rows], self.y[rows], self.decided[rows], self.ended[rows], self.assets[rows])

    def complete(self) -> "Samples":
        """The rows without a missing value."""
        return self[np.isfinite(self.x).all(axis=1)]

    def splits(self, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Training and validation rows, for scikit-learn's `cv`.

        Each fold validates on a block of decision dates, and trains on the labels known when that began.
        """
        dates = np.unique(self.decided)
        pairs = [
            (np.flatnonzero(self.ended <= block[0]), np.flatnonzero(np.isin(self.decided, block)))
            for block in (np.array_split(dates, folds + 1)[1:] if 0 < folds < len(dates) else ())
        ]
        if not (pairs := [pair for pair in pairs if len(pair[0])]):
            raise InputError(
                f"{folds} validation folds need more than the {len(dates)} decision dates that have labels. "
                "Use fewer folds, or a longer walk_forward.train."
            )
        return pairs
