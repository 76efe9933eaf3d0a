"""What a decision went on to earn, by the ledger's rules for delay, gaps and delistings."""

from dataclasses import dataclass

import numpy as np

from btfactor.compiled import kernel
from btfactor.data.exits import exit_returns
from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.ledger.decisions import Fill
from btfactor.ledger.estimates import Estimates
from btfactor.signatures import documented


@kernel
def _hold(
    opens: np.ndarray,
    closes: np.ndarray,
    chosen: np.ndarray,
    returns: np.ndarray,
    tradable: np.ndarray,
    member: np.ndarray,
    funded: np.ndarray,
    notional_moves: np.ndarray,
    exit_rows: np.ndarray,
    exit_returns: np.ndarray,
    provisional: np.ndarray,
    locks: np.ndarray,
    sessions: np.ndarray,
    earned: np.ndarray,
    ended: np.ndarray,
) -> None:
    for d in range(len(opens)):
        for i in range(chosen.shape[1]):
            if not chosen[d, i]:
                continue
            t = opens[d]
            while t < min(closes[d], len(returns)) and member[t, i]:
                if (tradable[t, i] and not (len(locks) and locks[t, i] > 0)) or exit_rows[t, i]:
                    break
                t += 1
            if t >= min(closes[d], len(returns)) or not (member[t, i] and tradable[t, i]):
                continue
            gain = sessions[t, i] if len(sessions) else 0.0
            position = 1 + gain
            for u in range(t + 1, len(returns)):
                if not np.isnan(returns[u, i]):
                    gain += position * returns[u, i]
                position = 1 + gain if funded[i] else position * (1 + notional_moves[u, i])
                if exit_rows[u, i]:
                    gain += position * exit_returns[exit_rows[u, i] - 1]
                sold = u >= closes[d] and tradable[u, i] and not (len(locks) and locks[u, i] < 0)
                if exit_rows[u, i] or sold:
                    earned[d, i] = (1 + gain) / (1 + sessions[u, i]) - 1 if len(sessions) else gain
                    ended[d, i] = u
                    break
            last = ended[d, i]
            if last >= 0 and exit_rows[last, i] and provisional[exit_rows[last, i] - 1]:
                for u in range(last + 1, len(returns)):
                    if exit_rows[u, i]:
                        assumed = exit_returns[exit_rows[last, i] - 1]
                        earned[d, i] += position * (exit_returns[exit_rows[u, i] - 1] - assumed)
                        ended[d, i] = u
                        break


def forward_returns(
    market: Market,
    bars: np.ndarray,
    until: np.ndarray,
    delay: int,
    stale_exit_return: float = 0.0,
    last: int | None = None,
    fill: Fill = "close",
    plain: bool = False,
    estimates: Estimates | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The return of buying on a decision at each of `bars` and selling on one at `until`, and when it ended.

    Both are decisions x assets. A blocked order waits, a delisting ends the holding at its return, and a
    write-off is settled at any later price. The return is NaN, and the bar -1, for a name outside the
    universe, one never bought, and a holding that has not ended by bar `last`. Nothing after `last` is read.
    With `plain` no order waits: a locked price counts as a fill, and a silent bar at either end gives NaN.
    """
    last = len(market.dates) - 1 if last is None else last
    stop = last + 1
    exits = market.exits
    exit_rows = np.zeros(market.returns.shape, np.int32)
    exit_rows[exits.bars, exits.assets] = np.arange(1, len(exits.bars) + 1)
    estimates = estimates or Estimates(market)
    bars = np.asarray(bars, np.int64)
    until = np.asarray(until, np.int64)
    chosen = market.universe[bars] & (until + delay <= last)[:, None]
    earned = np.full(chosen.shape, np.nan)
    ended = np.full(chosen.shape, -1)
    arrays = market.returns[:stop], market.tradable[:stop], market.member[:stop]
    _hold(
        bars + delay,
        until + delay,
        chosen,
        *arrays,
        market.funded,
        market.notional_moves,
        exit_rows,
        exit_returns(exits, market.returns, stale_exit_return),
        exits.provisional,
        np.empty((0, 0), np.int8) if plain else estimates.locked_bars,
        estimates.session_returns if fill == "open" else np.empty((0, 0)),
        earned,
        ended,
    )
    # A price that is back on its tick has earned nothing, whatever the compounding rounded off.
    earned[np.abs(earned) < 1e-12] = 0.0
    if plain:
        opens, closes = np.minimum([bars + delay, until + delay], last)
        irregular = (ended != closes[:, None]) | ~(market.tradable[opens] & market.tradable[closes])
        earned[irregular] = np.nan
        ended[irregular] = -1
    return earned, ended


@documented
@dataclass(frozen=True, eq=False)
class Samples:
    """One row per decision and asset whose holding period has ended, in order of time."""

    x: np.ndarray
    """Rows x columns: the fields as they were at the decision. Missing values stay NaN."""
    y: np.ndarray
    """The label: the holding period's decimal return or, with `beyond`, its residual over volatility."""
    decided: np.ndarray
    """The bar of the decision."""
    ended: np.ndarray
    """The bar on which the holding ended."""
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
