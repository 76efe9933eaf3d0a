"""The arrays of a market, and all that is worked out from them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly.columns import stands_for
from btfactor.data.assembly.fields import VOLUME_FIELDS
from btfactor.data.assembly.instruments import FUNDED, FUTURE, venues_of
from btfactor.data.assembly.roster import entry_bars
from btfactor.data.clock import Clock, Frequency
from btfactor.data.currencies import SYNCHRONISED
from btfactor.data.exits import Exits, find_exits
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.futures.bars import NO_DUE_ROLLS, NO_ROLLS, PRICE
from btfactor.data.restated import from_common_base
from btfactor.data.silences import Holidays, bridged, holidays_of, missed_bars
from btfactor.data.synchronising import synchronised, venue_returns
from btfactor.data.total_return import total_return_index
from btfactor.errors import InputError, did_you_mean


@dataclass(frozen=True, eq=False, repr=False)
class MarketArrays:
    """What a `Market` holds and can be asked. That class describes the attributes, and makes new markets."""

    clock: Clock
    assets: pd.Index
    returns: np.ndarray
    quoted: np.ndarray
    member: np.ndarray
    is_factor: np.ndarray
    risk_free: np.ndarray
    instruments: pd.DataFrame
    currency: str | None = None
    benchmark: np.ndarray | str | None = None
    panels: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    first_prices: np.ndarray | None = None
    delistings: pd.DataFrame | None = None
    groups: pd.DataFrame | None = None
    fundamentals: Fundamentals | None = None
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    listed: pd.DataFrame | None = None
    examined: bool = False
    synthetic: bool = False
    truncated: bool = False
    benchmark_rows: pd.DataFrame | None = None
    series: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    monthly_factors: pd.DataFrame | None = None
    restated: frozenset[str] = frozenset()
    rolls: pd.DataFrame = dataclasses.field(default_factory=lambda: NO_ROLLS)
    due_rolls: pd.DataFrame = dataclasses.field(default_factory=lambda: NO_DUE_ROLLS)
    futures_only: bool = False
    entered: pd.Series | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Derived arrays are cheaper to rebuild in a worker than to send to it.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The date of each bar's close."""
        return self.clock.dates

    @property
    def frequency(self) -> Frequency:
        """The length of a bar: "daily", "weekly" or "monthly"."""
        return self.clock.frequency

    @cached_property
    def funded(self) -> np.ndarray:
        """Per asset: whether a position is paid for in cash."""
        return self.instruments["kind"].to_numpy(object) == FUNDED

    @property
    def self_financing(self) -> np.ndarray:
        """Per asset: whether a position needs no cash."""
        return ~self.funded

    @cached_property
    def is_future(self) -> np.ndarray:
        """Per asset: whether it is held in contracts."""
        return self.instruments["kind"].to_numpy(object) == FUTURE

    @cached_property
    def contract_values(self) -> np.ndarray:
        """Bars x futures: the notional value of the contract held from each close, at its last price."""
        if not self.is_future.any():
            return np.empty((len(self.dates), 0))
        prices = pd.DataFrame(self.panels[PRICE][:, self.is_future]).ffill().to_numpy()
        return np.ascontiguousarray(prices * self.point_values()[..., self.is_future])

    @cached_property
    def notional_moves(self) -> np.ndarray:
        """Bars x assets: the decimal change in a self-financing position that is left alone.

        A future's follows its price and currency, and steps to the new contract's value at a roll.
        """
        # The system gives zeros no memory until they are written to.
        moves = np.zeros(self.returns.shape)
        values = self.contract_values
        moves[1:, self.is_future] = np.nan_to_num(values[1:] / values[:-1] - 1)
        return moves

    def growth(self, after: int, until: int) -> np.ndarray:
        """Per asset: the factor by which a position that is left alone changes between two closes."""
        bars = slice(after + 1, until + 1)
        moves = np.where(self.funded, np.nan_to_num(self.returns[bars]), self.notional_moves[bars])
        return np.prod(1 + moves, axis=0)

    @cached_property
    def is_foreign(self) -> np.ndarray:
        """Per asset: whether it is quoted in another unit than the account's currency."""
        return np.array([code != self.currency for code in self.instruments["currency"].tolist()], bool)

    @property
    def local_returns(self) -> np.ndarray:
        """Bars x assets: `returns` in each asset's own currency."""
        return self.panels["local_return"] if self.is_foreign.any() else self.returns

    @cached_property
    def local_index(self) -> np.ndarray:
        """Bars x assets: the field `index` in each asset's own currency."""
        if not self.is_foreign.any():
            return self.field("index")
        return total_return_index(self.local_returns, self.quoted)

    def point_values(self, rows: int | slice = slice(None)) -> np.ndarray:
        """What 1 of a quoted price is worth in the account's currency: multiplier x fx.

        It is by asset, or with a foreign asset `rows` x assets.
        """
        multipliers = self.instruments["multiplier"].to_numpy()
        return multipliers * self.panels["fx"][rows] if self.is_foreign.any() else multipliers

    @cached_property
    def _holidays(self) -> Holidays:
        calendars = self.instruments["calendar"]
        return holidays_of(self.clock, calendars[~(calendars == self.clock.exchange)].reindex(self.assets))

    @cached_property
    def shut(self) -> np.ndarray:
        """Bars x assets: the holidays of each asset's `calendar` on which another exchange is open."""
        shut = np.zeros(self.quoted.shape, bool)
        for columns, is_open in self._holidays:
            shut[np.ix_(~is_open, columns)] = True
        return shut

    @cached_property
    def on_holiday(self) -> np.ndarray:
        """Bars x assets: `shut`, and not halted or gone before that. An order waits for the next session."""
        return self.shut & self.missed if self._holidays else self.shut

    @cached_property
    def _venue_returns(self) -> np.ndarray:
        venues = pd.factorize(venues_of(self.instruments))[0]
        return venue_returns(self.returns, self.universe & self.tradable, venues)

    def synchronised(self, returns: np.ndarray) -> np.ndarray:
        """Returns by bar, or bars x assets, as they would be if all exchanges closed together. For risk."""
        if not self.clock.spills_over:
            return returns
        if returns.ndim == 1:
            return synchronised(returns[:, None], np.ones_like(self.known), self._venue_returns)[:, 0]
        return synchronised(returns, self.known, self._venue_returns)

    @cached_property
    def tradable(self) -> np.ndarray:
        """Bars x assets: quoted on an open exchange, and not with zero volume. Unknown is not zero."""
        tradable = self.quoted & ~self.shut if self._holidays else self.quoted
        for name in VOLUME_FIELDS:
            if name in self.panels:
                tradable = tradable & (self.panels[name] != 0)
        return tradable

    @cached_property
    def universe(self) -> np.ndarray:
        """Bars x assets: members that can be traded, or have only `missed` this bar."""
        entered = np.arange(len(self.assets)) < self.known[:, None]
        return self.member & (self.tradable | self.missed) & entered

    @cached_property
    def missed(self) -> np.ndarray:
        """Bars x assets: no trade, but the name keeps its place: on a holiday, or soon after the last."""
        return missed_bars(self.clock, self.tradable, self.known, self._holidays)

    @cached_property
    def _gaps(self) -> tuple[np.ndarray, ...]:
        """The bars and columns of the missed bars that have no quote, sorted by bar."""
        return np.divmod(np.flatnonzero(self.missed & ~self.quoted), len(self.assets))

    @cached_property
    def _bridged(self) -> dict[str, np.ndarray]:
        return {}

    @cached_property
    def entries(self) -> np.ndarray:
        """Per asset: the bar on which it enters, or the number of bars if it never does."""
        if self.entered is not None:
            return self.entered[self.assets].to_numpy()
        return entry_bars(self.quoted, self.member | self.is_factor, self.assets, self.benchmark_rows)

    @cached_property
    def known(self) -> np.ndarray:
        """Per bar: how many assets have entered."""
        return np.searchsorted(self.entries, np.arange(len(self.dates)), side="right")

    @cached_property
    def exits(self) -> Exits:
        """The bars on which a position would be closed without a trade."""
        exits = find_exits(self.clock, self.quoted, self.delistings, self.assets)
        # A future or a factor whose data ends has not failed, so it takes no assumed return.
        exits.returns[~self.funded[exits.assets] & np.isnan(exits.returns)] = 0.0
        return exits

    @cached_property
    def _derived(self) -> dict[str, np.ndarray]:
        return {}

    @property
    def fields(self) -> tuple[str, ...]:
        """The names that `field` and `frame` can read, fundamentals included."""
        slow = () if self.fundamentals is None else self.fundamentals.names
        return tuple(dict.fromkeys((*self.built_in_fields, *self.panels, *slow)))

    @property
    def built_in_fields(self) -> tuple[str, ...]:
        """The fields that are worked out from the returns and the membership."""
        return ("return", "index", "universe", *([SYNCHRONISED] if self.clock.spills_over else []))

    def field(self, name: str) -> np.ndarray:
        """One field's whole history, bars x assets. It is shared: do not write to it."""
        if name in ("return", "universe"):
            return self.returns if name == "return" else self.universe
        if name in self.panels:
            return self.panels[name]
        if name not in self.fields:
            raise InputError(f"There is no field '{name}'. {did_you_mean(name, self.fields)}")
        if name not in self._derived:
            if name == SYNCHRONISED:
                self._derived[name] = self.synchronised(self.returns)
            elif name == "index" or self.fundamentals is None:
                self._derived[name] = total_return_index(self.returns, self.quoted)
            else:
                self._derived[name] = self.fundamentals.panel(name, self.dates, self.assets)
        return self._derived[name]

    def bridged(self, name: str) -> np.ndarray:
        """`field` as strategies see it: on a missed bar, levels stand still; returns and volumes are 0.

        Restated prices start from 1, with volumes to match.
        """
        if name in self._bridged:
            return self._bridged[name]
        if name == "index" and name not in self._derived and len(self._gaps[0]):
            # Few runs need it with its gaps too.
            index = total_return_index(self.returns, self.quoted)
            self._bridged[name] = bridged(name, index, *self._gaps, copy=False)
        else:
            values = from_common_base(name, self.panels) if name in self.restated else self.field(name)
            self._bridged[name] = bridged(stands_for(name, self.panels), values, *self._gaps)
        return self._bridged[name]

    def frame(self, name: str) -> pd.DataFrame:
        """A copy of one field as a dates x assets DataFrame."""
        return pd.DataFrame(self.field(name), self.dates, self.assets, copy=True)
