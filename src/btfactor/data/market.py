"""Market: everything a run may come to know, on one clock."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly.assemble import Assembly
from btfactor.data.assembly.fields import VOLUME_FIELDS
from btfactor.data.assembly.inputs import Inputs
from btfactor.data.assembly.instruments import venues_of
from btfactor.data.assembly.records import listed_names, membership
from btfactor.data.assembly.roster import entry_bars, entry_order
from btfactor.data.assembly.tables import Kind
from btfactor.data.clock import Clock, Frequency, as_date
from btfactor.data.currencies import GLOBAL_FIELDS, SYNCHRONISED, converted_amounts, converted_returns
from btfactor.data.exits import Exits, find_exits
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.futures.bars import NO_DUE_ROLLS, NO_ROLLS, PRICE, rolls_until
from btfactor.data.kinds import FUNDED, FUTURE, LONG_SHORT
from btfactor.data.notes import collecting
from btfactor.data.resampling import resampled
from btfactor.data.restated import from_common_base
from btfactor.data.silences import Holidays, bridged, holidays_of, missed_bars
from btfactor.data.synchronising import synchronised, venue_returns
from btfactor.data.total_return import total_return_index
from btfactor.errors import InputError, did_you_mean
from btfactor.signatures import taking, taking_fields


@dataclass(frozen=True, eq=False, repr=False)
class Market:
    """Returns, membership and other fields as bars x assets arrays.

    Build one with `from_prices`, `from_returns` or `from_futures`. Assets are ordered by entry, their first
    priced bar in the universe or the benchmark, so those known at any bar are a leading slice. Row t of an
    array is known at bar t's close.

    clock, assets: the bars with their calendar, and the names.
    instruments: by asset, `currency`, `multiplier`, `calendar`, whether it `has_multiplier` of its own, and
        its `kind`: "funded", "future" or "long_short".
    currency: the account's.
    returns: decimal total return since the previous quote, in the account's currency; NaN without a quote,
        and on a first price. The move of a date that was no session, or of a currency, needs no quote.
    quoted, member: bars x assets masks of who has a price or return, and who is listed in the universe.
    is_factor: per asset, a hedge that can be held but is never in the universe.
    risk_free: decimal return per bar; NaN where the given series does not reach.
    benchmark: decimal return per bar, or "equal_weight" or "cap_weight", which are built from the universe,
        or "given_weights", which is built from `benchmark_rows`.
    benchmark_rows: weights by asset, indexed by the `bar` on which each row became known and the one that it
        is `dated` on.
    series: dates x names, the market-wide series as known at each close.
    panels: the user's other fields and signals, each bars x assets. With a foreign asset there are also `fx`,
        the account's currency for one unit of the asset's, and `local_return`. `market_cap` and
        `traded_value` are in the account's currency, and prices per share as they were quoted.
    first_prices: per asset, for a market made from prices: times `local_index`, it gives them back.
    restated: the fields, and "prices" for those, whose levels are restated for later splits.
    delistings, groups: by asset, `bar` and decimal `return`; and a column for each grouping.
    rolls: of the futures, by `bar`: `asset`, the `old` and `new` contracts, the prices at which they were
        `sold` and `bought` over the bar's `contract_price`, and whether that was `at_close`.
    due_rolls: those that each `bar` expects at the next: `asset`, the `new` contract and its `price` now.
    futures_only: made by `from_futures`, so that costs and limits cannot be meant for stocks.
    fundamentals: company accounts, as they were published.
    monthly_factors: month ends x factors, decimal returns that are slower than the bars, and so no assets.
    sources, notes: file names by role, and what a reader of the results should know.
    listed: the universe's table, with the members that have no prices, until the market is examined.
    examined, synthetic: whether `notes` already has the flaws in the data, and whether the data is made up.
    truncated: made by `until`, so a name that it lacks may yet enter.
    entered: by asset, its entry bar, where a live account holds on to the one that it first saw.
    """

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

    @classmethod
    @taking_fields(Inputs)
    def from_prices(cls, prices: pd.DataFrame, **inputs: Any) -> Market:
        """A market from prices adjusted for splits and dividends. Every table aligns by date and name.

        prices: dates x assets, or a long table of `date, asset, price` whose other columns become fields.
        """
        return cls._assembled(prices, "prices", Inputs(**inputs))

    @classmethod
    @taking_fields(Inputs)
    def from_returns(cls, returns: pd.DataFrame, **inputs: Any) -> Market:
        """A market from decimal total returns, wide or long."""
        return cls._assembled(returns, "returns", Inputs(**inputs))

    @classmethod
    @taking(Inputs, Inputs)
    def from_futures(
        cls, contracts: pd.DataFrame, rolls: pd.DataFrame | None = None, **inputs: Any
    ) -> Market:
        """A market of futures alone. Each root is one asset, whose return is that of the contract held.

        contracts: `date, asset, contract, close`, with contracts as months, such as "2024-03".
        rolls: `date, asset, contract`, held from that close. Default: the nearest, until the 10th of the
            month before its own.
        """
        if inputs.pop("futures", None) is not None:
            raise InputError("from_futures was given `futures` too. Put all the contracts in one table.")
        futures = {"contracts": contracts, "rolls": rolls}
        return cls._assembled(None, "prices", Inputs(**inputs, futures=futures))

    @classmethod
    def _assembled(cls, table: pd.DataFrame | None, kind: Kind, inputs: Inputs) -> Market:
        with collecting() as notes:
            parts = Assembly(table, kind, inputs)
            market = cls(**parts.attributes())
            if (fx := parts.fx()) is not None:
                market = market._converted(fx)
        return market.replace(notes=(*inputs.notes, *notes, *market.notes))

    def _converted(self, fx: np.ndarray) -> Market:
        """This market, whose returns and amounts are in each asset's currency, in the account's."""
        if taken := self.panels.keys() & set(GLOBAL_FIELDS):
            raise InputError(f"'{min(taken)}' is a built-in field where assets are foreign. Rename yours.")
        panels = converted_amounts(self.panels, fx, self.instruments["multiplier"].to_numpy())
        exited = np.zeros(self.quoted.shape, bool)
        exited[self.exits.bars, self.exits.assets] = True
        returns = converted_returns(self.returns, fx, self.quoted, exited, self.funded, self.is_foreign)
        return self.replace(returns=returns, panels=panels | {"fx": fx, "local_return": self.returns})

    def __repr__(self) -> str:
        span = f"{self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d}"
        return f"Market({len(self.assets)} assets, {len(self.dates)} {self.frequency} bars, {span})"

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
            self._bridged[name] = bridged(name, values, *self._gaps)
        return self._bridged[name]

    def frame(self, name: str) -> pd.DataFrame:
        """A copy of one field as a dates x assets DataFrame."""
        return pd.DataFrame(self.field(name), self.dates, self.assets, copy=True)

    def replace(self, **changes: Any) -> Market:
        """A copy with other attributes. The assets are put in order of entry again, if that changes."""
        if "assets" in changes and "instruments" not in changes:
            changes["instruments"] = self._instruments_of(changes["assets"])
        if "self_financing" in changes:
            table = changes.get("instruments", self.instruments)
            kinds = np.where(changes.pop("self_financing"), LONG_SHORT, FUNDED)
            changes["instruments"] = table.assign(kind=table["kind"].where(table["kind"] == FUTURE, kinds))
        masks = changes.keys() & {"member", "quoted"}
        if not masks and changes.keys().isdisjoint({"benchmark_rows", "entered"}):
            return dataclasses.replace(self, **changes)
        changes |= {name: np.array(changes[name], order="C") for name in masks}
        if "member" in changes and changes.keys().isdisjoint({"listed", "clock", "assets"}):
            changes["listed"] = self._relisted(changes["member"])
        market = dataclasses.replace(self, **changes)
        order = entry_order(market.entries, market.assets)
        return market._select(slice(None), order) if (np.diff(order) < 0).any() else market

    def _instruments_of(self, assets: pd.Index) -> pd.DataFrame:
        """The instruments for a part of the assets, or for all of them under other names."""
        if assets.isin(self.assets).all():
            return self.instruments.reindex(assets)
        return self.instruments.set_axis(assets)

    def _relisted(self, member: np.ndarray) -> pd.DataFrame | None:
        """`listed` under a new membership, so that a name screened out is not taken for unpriced."""
        if self.listed is None:
            return None
        unpriced = listed_names(self.listed).difference(self.assets)
        absent = membership(self.listed, self.clock, unpriced, "universe")
        return pd.DataFrame(np.hstack([member, absent]), self.dates, self.assets.append(unpriced))

    def resample(self, frequency: Frequency) -> Market:
        """A daily market as "weekly" or "monthly" bars, without an unfinished last one.

        Returns and rates are compounded and volumes summed. `open`, `high` and `low` are the period's.
        Everything else is as it was known at the close of the period's last session.
        """
        if frequency == self.frequency:
            return self
        daily = vars(self) | {"is_future": self.is_future, "contract_values": self.contract_values}
        return self.replace(**resampled(daily, self.tradable, self.shut, self.local_index, frequency))

    def until(self, date: Any) -> Market:
        """The market as known at the close of `date`: no later bar, entrant, delisting or record."""
        bar = self.clock.bar_on_or_before(as_date(date, "date"))
        if bar < 0:
            raise InputError(
                f"The data begins on {self.dates[0]:%Y-%m-%d}, after {date}. Choose a later date."
            )
        monthly = self.monthly_factors
        cut = self._select(slice(bar + 1), slice(self.known[bar]))
        if (rows := self.benchmark_rows) is not None:
            rows = rows.loc[rows.index.get_level_values("bar") <= bar, rows.columns.isin(cut.assets)]
        return dataclasses.replace(
            cut,
            benchmark_rows=rows,
            rolls=rolls_until(self.rolls, bar, cut.assets),
            due_rolls=rolls_until(self.due_rolls, bar, cut.assets),
            series=self.series.iloc[: bar + 1].copy(),
            truncated=True,
            listed=None,
            monthly_factors=None if monthly is None else monthly.loc[: self.dates[bar]].copy(),
            clock=self.clock.until(bar),
            risk_free=self.risk_free[: bar + 1],
            benchmark=self.benchmark[: bar + 1] if isinstance(self.benchmark, np.ndarray) else self.benchmark,
            delistings=None if cut.delistings is None else cut.delistings[cut.delistings["bar"] <= bar],
            fundamentals=None if self.fundamentals is None else self.fundamentals.until(self.dates[bar]),
        )

    def _select(self, bars: slice, columns: slice | np.ndarray) -> Market:
        def copy(values: np.ndarray) -> np.ndarray:
            rows = values[bars]
            return (
                rows[:, columns].copy() if isinstance(columns, slice) else rows.take(columns, 1, mode="wrap")
            )

        assets = self.assets[columns].copy(deep=True)
        gone = self.delistings
        return dataclasses.replace(
            self,
            assets=assets,
            instruments=self.instruments.iloc[columns].set_axis(assets),
            returns=copy(self.returns),
            quoted=copy(self.quoted),
            member=copy(self.member),
            is_factor=self.is_factor[columns],
            panels={name: copy(values) for name, values in self.panels.items()},
            first_prices=None if self.first_prices is None else self.first_prices[columns],
            delistings=None if gone is None else gone[gone.index.isin(assets)],
            groups=None if self.groups is None else self.groups.iloc[columns],
        )
