"""Market: everything a run may come to know, on one clock. How one is made, changed and cut."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.arrays import MarketArrays
from btfactor.data.assembly.assemble import Assembly
from btfactor.data.assembly.inputs import Inputs
from btfactor.data.assembly.instruments import FUNDED, FUTURE, LONG_SHORT
from btfactor.data.assembly.records import listed_names, membership
from btfactor.data.assembly.roster import entry_order
from btfactor.data.assembly.tables import Kind
from btfactor.data.clock import Frequency, as_date
from btfactor.data.currencies import GLOBAL_FIELDS, converted_amounts, converted_returns
from btfactor.data.futures.bars import rolls_until
from btfactor.data.notes import collecting
from btfactor.data.resampling import resampled
from btfactor.errors import InputError
from btfactor.signatures import taking, taking_table_and_fields


@dataclass(frozen=True, eq=False, repr=False)
class Market(MarketArrays):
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

    @staticmethod
    @taking_table_and_fields(Inputs)
    def from_prices(prices: pd.DataFrame, **inputs: Any) -> Market:
        """A market from prices adjusted for splits and dividends. Every table aligns by date and name.

        prices: dates x assets, or a long table of `date, asset, price` whose other columns become fields.
        """
        return Market._assembled(prices, "prices", Inputs(**inputs))

    @staticmethod
    @taking_table_and_fields(Inputs)
    def from_returns(returns: pd.DataFrame, **inputs: Any) -> Market:
        """A market from decimal total returns, wide or long."""
        return Market._assembled(returns, "returns", Inputs(**inputs))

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
        return self if frequency == self.frequency else self.replace(**resampled(self, frequency))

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
