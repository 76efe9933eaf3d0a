"""From users' tables to the aligned arrays of a Market."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly import records
from btfactor.data.assembly.bars import Bars
from btfactor.data.assembly.columns import RESERVED_FIELDS
from btfactor.data.assembly.fields import aligned_field, forget_unreported_volume
from btfactor.data.assembly.inputs import Inputs
from btfactor.data.assembly.instruments import FUNDED, FUTURE, LONG_SHORT, REPORTING_CURRENCY, Instruments
from btfactor.data.assembly.market_wide import aligned_series
from btfactor.data.assembly.moves import moves_of
from btfactor.data.assembly.pence import refuse_mixed_units
from btfactor.data.assembly.rates import Pair, asset_rates, currency_pairs
from btfactor.data.assembly.roster import Roster
from btfactor.data.assembly.series import benchmark_returns, risk_free_returns
from btfactor.data.assembly.tables import Kind, Tables
from btfactor.data.clock import days
from btfactor.data.currencies import currency_code, major_unit
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.futures.bars import add_fields, rolls_on_bars
from btfactor.data.futures.held import due_rolls
from btfactor.data.restated import undo_restatement
from btfactor.errors import InputError, did_you_mean

BUILT_BENCHMARKS = ("equal_weight", "cap_weight")


class Assembly:
    """The steps from a table of prices or returns, and its `Inputs`, to the attributes of a Market.

    Making one settles the `tables`, `bars`, `roster`, `instruments` and `returns`.
    """

    def __init__(self, table: pd.DataFrame | None, kind: Kind, inputs: Inputs) -> None:
        """Without a `table`, there are only futures."""
        self.inputs = inputs
        self.futures_only = table is None
        table = pd.DataFrame(index=pd.DatetimeIndex([])) if table is None else table
        self.tables = tables = Tables(table, kind, inputs)
        self.sources = tables.sources
        self.bars = Bars(table, tables, inputs)
        self.clock = self.bars.clock
        self.roster = roster = Roster(tables, self.bars, inputs)
        self.assets = roster.assets
        kinds = pd.Series(LONG_SHORT if tables.self_financing else FUNDED, self.assets)
        kinds = kinds.mask(self.assets.isin(tables.roots), FUTURE).mask(roster.is_factor, LONG_SHORT)
        origin = self.sources["instruments"]
        self.instruments = Instruments(tables.instruments, kinds, roster.is_factor, inputs, origin)
        self.returns, self.quoted, self.first_prices = moves_of(tables, self.bars, roster)

    def attributes(self) -> dict[str, Any]:
        """Those of the Market, with returns and amounts still in each asset's own currency."""
        roster = self.roster
        tables = self.tables
        panels, restated = self.panels()
        groups = self.groups()
        fundamentals = self.fundamentals(panels)
        return {
            "clock": self.clock,
            "assets": roster.assets,
            "instruments": self.instruments.terms,
            "currency": self.instruments.currency,
            "returns": self.returns,
            "quoted": self.quoted,
            "member": roster.member,
            "is_factor": roster.is_factor,
            **self.rolls(),
            "futures_only": self.futures_only,
            "benchmark": self.benchmark(panels),
            "benchmark_rows": roster.benchmark_rows,
            "risk_free": risk_free_returns(self.inputs.risk_free, self.clock, self.sources["risk_free"]),
            "series": aligned_series(tables.series, self.clock, self.sources["series"], tables.stamped),
            "monthly_factors": roster.monthly_factors,
            "panels": panels,
            "first_prices": self.first_prices,
            "restated": restated,
            "delistings": roster.delistings,
            "groups": groups,
            "fundamentals": fundamentals,
            "listed": roster.listed,
            "sources": self.given_sources(),
            "notes": () if fundamentals is None else tuple(fundamentals.notes),
        }

    def rolls(self) -> dict[str, pd.DataFrame]:
        if (held := self.tables.held) is None:
            return {}
        following = self.clock.calendar[1 : len(self.clock) + 1]
        return {
            "rolls": rolls_on_bars(held, self.bars.dates),
            "due_rolls": due_rolls(held, days(self.bars.dates), following),
        }

    def panels(self) -> tuple[dict[str, np.ndarray], frozenset[str]]:
        """The fields, signals and instruments' numbers as bars x assets, and those that stay restated."""
        tables = self.tables
        members = self.roster.members
        panels = {}
        for name, table in (*tables.fields.items(), *tables.signals.items()):
            if name in panels:
                raise InputError(
                    f"{self.sources['signals']}: '{name}' is also a column of {tables.source}. Rename one."
                )
            carry = name not in tables.fields
            origin = self.sources["signals"] if carry else tables.source
            side = tables.stamped.get(name)
            panels[name] = aligned_field(name, table, self.clock, self.assets, origin, carry, side, members)
        for name, values in self.instruments.fields.items():
            if name in (*panels, *tables.series, *RESERVED_FIELDS):
                raise InputError(f"{self.sources['instruments']}: '{name}' is a field already. Rename one.")
            panels[str(name)] = np.tile(values.to_numpy(), (len(self.clock), 1))
        forget_unreported_volume(panels, self.returns, self.assets, tables.source)
        restated = undo_restatement(panels, tables.restated, tables.source)
        refuse_mixed_units(panels, self.returns, self.instruments.terms, self.clock, tables.source)
        if tables.held is not None:
            add_fields(panels, tables.held, self.bars.dates, self.assets, self.sources["fields"])
            forget_unreported_volume(panels, self.returns, self.assets, tables.source)
        # A strategy may ask for a field as its user spelt it.
        respelt = {name: ours for name, ours in tables.respelt.items() if ours != "volume" and ours in panels}
        panels |= {name: panels[ours] for name, ours in respelt.items()}
        return panels, restated | {name for name, ours in respelt.items() if ours in restated}

    def groups(self) -> pd.DataFrame | None:
        """Those given as such, and the instruments' columns of text."""
        own = self.instruments.groups
        if self.inputs.groups is None:
            return own if len(own.columns) else None
        origin = self.sources["groups"]
        groups = records.asset_groups(self.inputs.groups, self.assets, origin, self.roster.members)
        if len(shared := own.columns.intersection(groups.columns)):
            raise InputError(f"{origin}: '{shared[0]}' is also in {self.sources['instruments']}. Keep one.")
        return groups.join(own) if len(own.columns) else groups

    def fundamentals(self, panels: Mapping[str, np.ndarray]) -> Fundamentals | None:
        if (accounts := self.inputs.fundamentals) is None:
            return None
        if not isinstance(accounts, Fundamentals):
            raise InputError(f"fundamentals: got a {type(accounts).__name__}. Give bf.Fundamentals(table).")
        accounts = records.matched_accounts(accounts, self.assets, self.roster.members)
        accounts = accounts.with_splits(self.clock.dates, self.assets, self.returns, panels)
        if (account := self.instruments.currency) is None:
            return accounts
        currencies = self._reporting_currencies()
        if (currencies == account).all():
            return accounts
        rates = self._rates(currencies, self.quoted)
        return accounts.converted(pd.DataFrame(rates, self.clock.dates, self.assets), currencies)

    def _reporting_currencies(self) -> pd.Series:
        """Per asset. No firm keeps its accounts in pence."""
        quoted_in = self.instruments.terms["currency"]
        given = self.instruments.groups.get(REPORTING_CURRENCY, quoted_in).astype(object).fillna(quoted_in)
        place = f"{self.sources['instruments']}: a {REPORTING_CURRENCY}"
        return given.map(lambda code: major_unit(currency_code(code, place))[0])

    def benchmark(self, panels: Mapping[str, np.ndarray]) -> np.ndarray | str | None:
        benchmark = self.inputs.benchmark
        if self.roster.benchmark_rows is not None:
            benchmark = "given_weights"
        elif not isinstance(benchmark, str | None):
            benchmark = benchmark_returns(benchmark, self.clock, self.sources["benchmark"])
        elif benchmark not in (None, *BUILT_BENCHMARKS):
            hint = did_you_mean(benchmark, BUILT_BENCHMARKS)
            raise InputError(f"benchmark: '{benchmark}' is unknown. {hint}")
        elif benchmark == "cap_weight" and "market_cap" not in panels:
            raise InputError("benchmark: cap_weight needs a market_cap field. Add one, or use equal_weight.")
        if self.inputs.benchmark_currency is None:
            return benchmark
        if not isinstance(benchmark, np.ndarray) or self.instruments.currency is None:
            raise InputError(
                "The benchmark has a currency, which needs the account's `currency`, and a benchmark of "
                "levels or returns. Give those, or remove it."
            )
        code = currency_code(self.inputs.benchmark_currency, "The benchmark's currency")
        rates = self._rates(pd.Series({"the benchmark": code}), ~np.isnan(benchmark)[:, None])[:, 0]
        moves = np.nan_to_num(np.append(0.0, rates[1:] / rates[:-1] - 1))
        return benchmark + moves * (1 + benchmark)

    def fx(self) -> np.ndarray | None:
        """Bars x assets: the account's currency for one unit of each asset's. None if none is foreign."""
        origin = self.sources["fx"]
        account = self.instruments.currency
        currencies = self.instruments.terms["currency"]
        is_stated = "currency" in self.tables.instruments or self.inputs.benchmark_currency is not None
        if self.inputs.fx is not None and not is_stated:
            raise InputError(
                f"{origin}: there are exchange rates, and no asset has a currency. Give `instruments` a "
                "column `currency`."
            )
        if account is None or (currencies == account).all():
            return None
        return self._rates(currencies, self.quoted)

    @cached_property
    def _pairs(self) -> list[Pair]:
        return currency_pairs(self.inputs.fx, self.clock, self.sources["fx"], self.tables.stamped.get("fx"))

    def _rates(self, currencies: pd.Series, needed: np.ndarray) -> np.ndarray:
        account = self.instruments.currency
        assert account is not None
        return asset_rates(
            self._pairs, currencies, account, self.clock, needed, self.tables.roots, self.sources["fx"]
        )

    def given_sources(self) -> dict[str, str]:
        """File names by role, and the name of the benchmark's series."""
        sources = dict(self.inputs.sources or {})
        benchmark = self.inputs.benchmark
        if isinstance(benchmark, pd.Series) and benchmark.name is not None:
            sources["benchmark_series"] = str(benchmark.name)
        return sources
