"""A user's tables, told apart and checked."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from btfactor.data.assembly import market_wide, series
from btfactor.data.assembly.columns import field_name, holds_factors, split_columns, without_back_adjusted
from btfactor.data.assembly.fields import named_tables
from btfactor.data.assembly.inputs import Inputs
from btfactor.data.assembly.instruments import by_asset, stated_currencies, with_stated
from btfactor.data.futures.bars import held_of, with_roots
from btfactor.data.notes import note
from btfactor.data.panels import checked_prices, with_keys
from btfactor.data.restated import SPLIT_FIELDS
from btfactor.errors import InputError, did_you_mean

Kind = Literal["prices", "returns"]


class Tables:
    """The user's tables, told apart and checked, but not yet aligned. `table` is the main one, of `kind`."""

    def __init__(self, table: pd.DataFrame, kind: Kind, inputs: Inputs) -> None:
        self.kind = kind
        self.sources = sources = {role: role for role in (kind, *vars(inputs))} | dict(inputs.sources or {})
        """By role: what messages call its table."""
        self.source = source = sources[kind]
        self.stamped = inputs.stamped or {}
        self.held = held_of(inputs.futures, sources)
        self.roots = pd.Index([], dtype=str) if self.held is None else self.held.prices.columns
        """The futures."""
        panel, fields, delistings, vendor_restates = split_columns(table, kind, source)
        self.delistings = delistings if inputs.delistings is None else inputs.delistings
        self.restated = _restated(inputs.restated, ["prices", *fields] if vendor_restates else [])

        given = named_tables(without_back_adjusted(inputs.fields, sources["fields"]), "fields")
        self.respelt = {name: field_name(name) for name in given if field_name(name) not in given}
        """Our name for each field, by the user's."""
        self.fields = fields | {self.respelt.get(name, name): each for name, each in given.items()}
        self.signals = named_tables(inputs.signals, "signals")
        self.series = market_wide.named_series(inputs.series, sources["series"])
        if shared := self.series.keys() & {*self.fields, *self.signals}:
            raise InputError(f"{sources['series']}: '{min(shared)}' is also a field or a signal. Rename one.")
        self.weights = market_wide.table_of_weights(inputs.benchmark)
        """The benchmark's."""
        dated = ["universe", "fx", *self.fields, *self.signals, *self.series]
        _check_stamped(self.stamped, dated if self.weights is None else [*dated, "benchmark"])

        self.self_financing = _self_financing(panel, kind, inputs, source)
        """Whether the instruments that are no futures are long-short returns."""
        if "RF" in panel and self.self_financing:
            panel = panel.drop(columns="RF")
        panel = pd.DataFrame(_checked(panel, kind, source), panel.index, panel.columns, copy=False)
        self.panel = panel if self.held is None else with_roots(panel, self.held, kind, source)
        """The tidy prices or returns, as numbers."""
        self.instruments = by_asset(inputs.instruments, self.panel.columns, sources["instruments"])
        if "currency" in map(str.lower, self.fields) and isinstance(table, pd.DataFrame):
            stated = stated_currencies(with_keys(table), source)
            self.instruments = with_stated(self.instruments, stated, sources["instruments"])


def _check_stamped(stamped: Mapping[str, str], tables: Sequence[str]) -> None:
    for name, side in stamped.items():
        if name not in tables and name not in ("prices", "returns", "benchmark", "factors", "risk_free"):
            raise InputError(f"stamped: there is no table '{name}'. {did_you_mean(name, tables)}")
        if side != "end" and (side != "start" or name not in tables):
            raise InputError(
                f"stamped: '{name}' is {side!r}. Give 'end'; a table of dated rows also takes 'start'."
            )


def _self_financing(panel: pd.DataFrame, kind: str, inputs: Inputs, source: str) -> bool:
    if (declared := inputs.self_financing) is not None:
        return bool(declared)
    if kind != "returns" or not holds_factors(panel):
        return False
    note(f"{source}: going by their names, these are long-short factors, which need no cash.")
    return True


def _restated(declared: Sequence[str] | None, default: Sequence[str]) -> frozenset[str]:
    if declared is None:
        return frozenset(default)
    choices = ["prices", *SPLIT_FIELDS]
    if not isinstance(declared, list | tuple) or not set(declared) <= set(choices):
        raise InputError(f"restated is {declared!r}. Give a list of any of: {', '.join(choices)}.")
    return frozenset(declared)


def _checked(panel: pd.DataFrame, kind: Kind, source: str) -> np.ndarray:
    if kind == "prices":
        return checked_prices(panel, source)
    values = series.checked_returns(panel, source)
    series.refuse_levels(values, source)
    return values
