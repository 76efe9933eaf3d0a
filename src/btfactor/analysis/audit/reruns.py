"""Reruns of one strategy with the cache off, and where two of them first differ."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.compute.copies import Copies
from btfactor.data.market import Market
from btfactor.engine.account import close_ledger, run_settings
from btfactor.engine.loop import whole_loop
from btfactor.results.result import Result

WEIGHTS = "the requested weight"


@dataclass(frozen=True)
class Rerun:
    """Call it with a market, and any settings to change."""

    copies: Copies[Strategy]
    """Of the strategy's code before any run, so that none learns from the one before."""
    settings: Settings
    jobs: int | None

    def __call__(self, market: Market, on_copy: bool = True, **changes: Any) -> Result:
        # A summary may rightly look back over the whole run. Without it the raw records are left to compare.
        settings = run_settings(market, replace(self.settings, **changes))
        with self.copies.fresh() if on_copy else nullcontext(self.copies.original) as strategy:
            traded = whole_loop(strategy, market, settings, False, self.jobs).finish(summaries=False)
        return close_ledger(traded, settings, type(strategy).__name__, strategy)


class Difference(NamedTuple):
    date: pd.Timestamp
    column: object
    was: object
    became: object


def differences(reference: Result, other: Result, until: pd.Timestamp) -> dict[str, Difference]:
    """The first difference up to `until` in each output that has one, earliest first."""
    ours = _outputs(reference)
    theirs = _outputs(other)
    found = {}
    for name in dict.fromkeys([*ours, *theirs]):
        tables = [outputs.get(name, pd.DataFrame(index=pd.DatetimeIndex([]))) for outputs in (ours, theirs)]
        was, became = (table[table.index.get_level_values(0) <= until] for table in tables)
        if name == WEIGHTS:
            was, became = _without_idle(was, became), _without_idle(became, was)
        if difference := _first_difference(was, became, 0.0 if name == WEIGHTS else np.nan):
            found[name] = difference
    return dict(sorted(found.items(), key=lambda item: item[1].date))


def _without_idle(weights: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """An asset that is absent from one run is not asked for in it: at 0, or left alone by an adjustment."""
    return weights.loc[:, weights.columns.isin(other.columns) | (np.abs(weights.to_numpy()) > 0).any(axis=0)]


def _outputs(result: Result) -> dict[str, pd.DataFrame]:
    records = {f"the record '{record.title}'": record.table for record in result.diagnostics}
    return {WEIGHTS: result.requested, **records, "the account": result.equity.to_frame()}


def _first_difference(was: pd.DataFrame, became: pd.DataFrame, absent: float) -> Difference | None:
    if not was.columns.equals(became.columns):
        was, became = was.align(became, axis=1, fill_value=absent)
    # Rows are matched by position, as a date may have several, for as long as their labels agree.
    shared = min(len(was), len(became))
    if not was.index[:shared].equals(became.index[:shared]):
        shared = [ours == theirs for ours, theirs in zip(was.index, became.index, strict=False)].index(False)
    if len(cells := np.argwhere(~_same(was.iloc[:shared], became.iloc[:shared]))):
        row, column = cells[0]
        date = was.index.get_level_values(0)[row]
        return Difference(date, was.columns[column], was.iat[row, column], became.iat[row, column])
    dates = [table.index.get_level_values(0)[shared] for table in (was, became) if len(table) > shared]
    return Difference(min(dates), "that date", "one set of rows", "another") if dates else None


def _same(was: pd.DataFrame, became: pd.DataFrame) -> np.ndarray:
    """Cell by cell: numbers that differ only by rounding, or anything else that reads the same."""
    numeric = np.array(
        [a.kind in "biuf" and b.kind in "biuf" for a, b in zip(was.dtypes, became.dtypes, strict=True)], bool
    )
    same = was.isna().to_numpy(bool) & became.isna().to_numpy(bool)
    left, right = (table.iloc[:, numeric].to_numpy(float, na_value=np.nan) for table in (was, became))
    same[:, numeric] |= np.isclose(left, right, rtol=1e-6, atol=1e-9)
    same[:, ~numeric] |= was.iloc[:, ~numeric].to_numpy(str) == became.iloc[:, ~numeric].to_numpy(str)
    return same
