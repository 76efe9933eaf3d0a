"""What frictions and limits need to know about each name, from the data up to each close.

A gap takes the name's last value. A name without any takes that of a costly member on that bar, so that
missing data never makes a trade free.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from btfactor.data.clock import BARS_PER_YEAR
from btfactor.data.currencies import SYNCHRONISED
from btfactor.data.market import Market
from btfactor.data.panels import positive, refuse, row_blocks
from btfactor.data.prices import (
    numeric_field,
    quoted_closes,
    require_quoted_prices,
    traded_values,
)
from btfactor.data.restated import SPLIT_FIELDS
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.kernels.rolling import carry_forward, mark_locked_bars, trailing_means, trailing_slopes

# The share of members that are cheaper to trade than a name about which nothing is known.
COSTLY = 0.9
# Per year, on the first bars of the data, when no name has enough returns yet.
ASSUMED_VOLATILITY = 0.5
# The tightest daily limit in common use is 5%, and the tick size can leave a locked price a little short of
# it.
LOCKED_MOVE = 0.045
_BARS_THAT_SHOW_A_RANGE = 10

Kept = TypeVar("Kept")


class Estimate(NamedTuple):
    """Bars x assets `values`, which are 0 before bar `ready`, and a mask of those that stand in for a gap."""

    values: np.ndarray
    guessed: np.ndarray
    ready: int


@dataclass(eq=False)
class Estimates:
    """Each is worked out when first read, and shared by the reruns of a ledger."""

    market: Market
    benchmark: Callable[[Market], np.ndarray] | None = None
    """Gives the benchmark's return on every bar. The engine builds some benchmarks, with a ledger."""
    formula: Callable[[Market, str, bool], np.ndarray] | None = None
    """Gives a formula's values, bars x assets: as a factor, or if told so as a term of trading. Formulas
    belong to a layer above the ledger."""
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def kept(self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """What `build` gave the first time that `key` was asked for."""
        if key not in self._kept:
            self._kept[key] = build()
        return self._kept[key]

    def _by_blocks(self, build: Callable[[slice], np.ndarray]) -> np.ndarray:
        panel = np.empty(self.market.returns.shape)
        for rows in row_blocks(panel.shape):
            panel[rows] = build(rows)
        return panel

    def completed_by_kind(self, values: np.ndarray, quantile: float) -> Estimate:
        """`_completed`, but futures and stocks never stand in for each other. A kind with none has 0."""
        is_future = self.market.is_future
        if self.market.futures_only or not is_future.any():
            return self._completed(values, quantile)
        guessed = np.zeros(values.shape, bool)
        first_bars = []
        # A hedge's future is no member, and may be the only one.
        has_entered = np.arange(len(is_future)) < self.market.known[:, None]
        for columns, members in (~is_future, self.market.member), (is_future, has_entered):
            values[:, columns], guessed[:, columns], ready = self._completed(
                values[:, columns], quantile, members[:, columns]
            )
            guessed[:ready, columns] = False
            first_bars.append(ready)
        stocks, futures = first_bars
        return Estimate(values, guessed, stocks if stocks < len(values) else futures)

    def _completed(self, values: np.ndarray, quantile: float, members: np.ndarray | None = None) -> Estimate:
        """In place: a gap takes the name's last value, or else a quantile of the members' on that bar."""
        guessed = np.isnan(values)
        members = self.market.member if members is None else members
        typical = np.empty((len(values), 1))
        carry_forward(values)
        rounded = np.ceil if quantile > 0.5 else np.floor
        for rows in row_blocks(values.shape):
            counted = members[rows] & ~np.isnan(values[rows])
            ranked = np.sort(np.where(counted, values[rows], np.inf))
            counts = counted.sum(1, keepdims=True)
            ranks = rounded(quantile * np.maximum(counts - 1, 0)).astype(int)
            typical[rows] = np.where(counts > 0, np.take_along_axis(ranked, ranks, 1), np.nan)
        carry_forward(typical)
        np.copyto(values, np.nan_to_num(typical), where=np.isnan(values))
        return Estimate(values, guessed, int(np.isnan(typical).sum()))

    @property
    def window(self) -> int:
        """Bars behind traded value and volatility: three months of daily or weekly bars, or 12 months."""
        return max(BARS_PER_YEAR[self.market.frequency] // 4, 12)

    @cached_property
    def prices(self) -> Estimate:
        require_quoted_prices(self.market, "limits.lot_size or costs.per_share")
        closes = self._by_blocks(partial(quoted_closes, self.market))
        guessed = np.isnan(closes)
        # A price that stands still over a holiday is converted at each bar's own rate.
        carry_forward(closes)
        closes *= self.market.point_values()
        return self._completed(closes, 0.5)._replace(guessed=guessed)

    @property
    def has_open(self) -> np.ndarray:
        """A mask of the quotes that can be filled at the open."""
        return self._sessions[1]

    @property
    def session_returns(self) -> np.ndarray:
        """From open to close. It is 0, so that a fill is at the close, where either price is missing.

        It has no move of a currency: a fill is converted at its own bar's rate, which no decision has read.
        """
        return self._sessions[0]

    @cached_property
    def _sessions(self) -> tuple[np.ndarray, np.ndarray]:
        market = self.market
        if market.futures_only:
            raise InputError("fill is 'open', and futures are filled at their closes. Remove it.")
        moves = self._by_blocks(
            lambda rows: (
                quoted_closes(market, rows) / positive(numeric_field(market, "open", "fill: open", rows))
            )
        )
        ratios = pd.DataFrame(moves, copy=False)
        usual = ratios.median().where(ratios.count() >= 60).to_numpy()
        if (apart := np.abs(np.log(usual)) > 0.5 / np.sqrt(market.clock.bars_per_year)).any():
            raise InputError(
                f"fill: open finds that {market.assets[apart.argmax()]} usually closes at "
                f"{usual[apart.argmax()]:.2f} times its open, so only one of the two is adjusted. Give "
                "'open' and 'close' fields on the same basis."
            )
        moves -= 1
        has_open = ~np.isnan(moves) & market.quoted & market.funded
        moves[~has_open] = 0.0
        # A delisting is settled before the bar's fills, so that no sale at the open escapes it.
        moves[market.exits.bars, market.exits.assets] = 0.0
        return moves, has_open

    @cached_property
    def locked_bars(self) -> np.ndarray:
        """1 where a bar stood at one price after a large rise, -1 after a fall. Empty if none did."""
        market = self.market
        none = np.empty((0, 0), np.int8)
        highs, lows = (market.panels.get(name) for name in ("high", "low"))
        if highs is None or lows is None or object in (highs.dtype, lows.dtype):
            return none
        locks = np.zeros(highs.shape, np.int8)
        mark_locked_bars(
            market.local_returns, highs, lows, market.tradable, LOCKED_MOVE, _BARS_THAT_SHOW_A_RANGE, locks
        )
        return locks if locks.any() else none

    @cached_property
    def half_spreads(self) -> Estimate:
        """A quote of zero or less is locked or crossed, and counts as missing."""
        market = self.market
        values = numeric_field(market, "half_spread", "costs.quoted_spreads")
        if (values > 1).any():
            remedy = "Give a fraction of the price: 0.0005 for 5 bps."
            refuse(values > 1, market.frame("half_spread"), "costs.quoted_spreads", "half spread", remedy)
        return self.completed_by_kind(positive(values), COSTLY)

    @cached_property
    def shortable(self) -> np.ndarray:
        """The last word on each name; False before the first."""
        carry_forward(values := numeric_field(self.market, "shortable", "limits.shortable_only"))
        return values > 0

    @cached_property
    def average_traded_values(self) -> Estimate:
        traded = self._by_blocks(partial(traded_values, self.market))
        return self.completed_by_kind(trailing_means(traded, self.window, 1), 1 - COSTLY)

    def first_volumes(self, needed: np.ndarray, setting: str) -> int:
        """The first bar from which no asset that is `needed` trades without a traded value.

        Stocks and futures never stand in for each other, so each kind must have its own.
        """
        market = self.market
        first = 0
        for kind in (market.funded, market.is_future) if market.is_future.any() else ():
            is_known = self.average_traded_values.values[:, kind].any(axis=1)
            if (kind & needed).any() and not is_known.any():
                raise InputError(
                    f"{setting} needs the volume of {market.assets[kind & needed][0]}, and no asset of its "
                    "kind has any. Add a column `volume`."
                )
            has_entered = market.known[:, None] > np.flatnonzero(kind & needed)
            first = max(first, np.flatnonzero(has_entered.any(axis=1) & ~is_known).max(initial=-1) + 1)
        return int(first)

    def _volatilities(self) -> Estimate:
        """The root mean square of returns, per bar. A price that never moved counts as missing."""
        squares = trailing_means(self.market.local_returns, self.window, self.window // 3, squared=True)
        values, guessed, ready = self._completed(np.sqrt(squares, out=squares), COSTLY)
        values[:ready] = ASSUMED_VOLATILITY / np.sqrt(self.market.clock.bars_per_year)
        return Estimate(values, guessed, 0)

    @cached_property
    def impacts(self) -> Estimate:
        """Volatility over the root of traded value, which is the same for bars of any length."""
        traded = self.average_traded_values
        (values, guessed, _) = self._volatilities()
        for rows in row_blocks(values.shape):
            values[rows] /= np.sqrt(np.where(traded.values[rows] > 0, traded.values[rows], np.inf))
        return Estimate(values, guessed | traded.guessed, traded.ready)

    @cached_property
    def _risk_returns(self) -> np.ndarray:
        """As if all exchanges closed together. A holiday has a return, and any other silence has none."""
        market = self.market
        if not market.clock.spills_over and market.local_returns is market.returns:
            return market.returns
        returns = market.field(SYNCHRONISED) if market.clock.spills_over else market.returns
        unquoted = np.where(market.on_holiday, np.nan_to_num(returns), np.nan)
        return np.where(np.isnan(market.local_returns), unquoted, returns)

    def history(self) -> np.ndarray:
        """Returns, with the members' average where one is missing, so that a new name is not riskless."""
        market = self.market

        def filled(rows: slice) -> np.ndarray:
            returns = self._risk_returns[rows]
            known = market.member[rows] & ~np.isnan(returns)
            # A running sum gives the same bits however many later entrants follow.
            totals = np.cumsum(np.where(known, returns, 0.0), axis=1)[:, -1]
            return np.where(np.isnan(returns), (totals / np.maximum(known.sum(axis=1), 1))[:, None], returns)

        return self._by_blocks(filled)

    def slopes(self, returns: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Each column's on one series, over a year of daily or weekly bars, or 36 months."""
        window = max(BARS_PER_YEAR[self.market.frequency], 36)
        return trailing_slopes(returns, self.market.synchronised(factor), window, window // 4)

    def betas(self, factor: np.ndarray) -> Estimate:
        return self._completed(self.slopes(self._risk_returns, factor), 0.5)

    def loadings(self, name: str | None) -> Estimate:
        """Betas to a series under `factors`, or to the benchmark for None; or a field's or formula's
        values."""
        market = self.market
        hedges = market.assets[market.is_factor]
        if name is None:
            if market.benchmark is None or self.benchmark is None:
                raise InputError("limits.beta needs a benchmark. Give the data one; equal_weight will do.")
            return self.betas(self.benchmark(market))
        if name in hedges:
            return self.betas(market.returns[:, market.assets.get_loc(name)])
        if (name in market.fields and name.lower() not in SPLIT_FIELDS) or self.formula is None:
            values = numeric_field(market, name, f"limits.factors.{name}")
        else:
            try:
                values = self.formula(market, name, False)
            except InputError as error:
                hint = error if "(" in name else did_you_mean(name, [*hedges, *market.fields])
                raise InputError(
                    f"limits.factors names '{name}', which is neither a series under `factors` nor a field "
                    f"or formula of the data. {hint}"
                ) from None
        estimate = self._completed(values, 0.5)
        estimate.values[:, market.is_factor] = 0.0
        return estimate
