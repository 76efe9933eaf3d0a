"""Users' fields and signals as bars x assets arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly.columns import RESERVED_FIELDS, availability_column
from btfactor.data.assembly.timing import Stamped, known_panel
from btfactor.data.clock import BARS_PER_YEAR, DAY, Clock, days, typical_gap_days
from btfactor.data.names import check_coverage, spelt_as
from btfactor.data.notes import note
from btfactor.data.panels import numbers, on_clock, tidy_panel, with_keys
from btfactor.errors import InputError
from btfactor.words import first_few

VOLUME_FIELDS = ("volume", "traded_value")
# These describe a session, so a time of day only says which.
_OF_THE_SESSION = (*VOLUME_FIELDS, "open", "high", "low", "close", "market_cap", "half_spread")


def named_tables(tables: Mapping[str, Any] | pd.DataFrame | None, option: str) -> dict[str, Any]:
    """A table for each name, from a mapping or from the columns of one long table."""
    if not isinstance(tables, pd.DataFrame):
        return dict(tables or {})
    table = with_keys(tables)
    if "asset" not in table or "date" not in table:
        raise InputError(f"{option}: a wide table needs a name. Give {{'name': table}}.")
    keys = [name for name in ("date", "asset", availability_column(table)) if name is not None]
    return {str(name): table[[*keys, name]] for name in table.columns.drop(keys)}


def is_published(table: Any) -> bool:
    """Whether a column says when each row became known."""
    return isinstance(table, pd.DataFrame) and availability_column(with_keys(table)) is not None


def aligned_field(
    name: str,
    table: pd.DataFrame,
    clock: Clock,
    assets: pd.Index,
    source: str,
    carry: bool,
    stamped: Stamped | None = None,
    members: pd.Index | None = None,
) -> np.ndarray:
    """A user's table as bars x assets. Rows hold on with `carry`, or if they are sparser than the bars.

    It notes a table that misses many of `members`, by default `assets`.
    """
    if name in RESERVED_FIELDS:
        raise InputError(f"{source}: '{name}' is a built-in field. Give yours another name.")
    label = f"'{name}' in {source}"
    published = is_published(table)
    if name in _OF_THE_SESSION and not carry and not published:
        table = tidy_panel(table, source)
    panel = known_panel(table, clock, label, stamped, bar_data=not carry)
    if name in VOLUME_FIELDS:
        panel = pd.DataFrame(numbers(panel, label), panel.index, panel.columns, copy=False)
    panel = panel.set_axis(spelt_as(panel.columns, assets), axis=1)
    names = panel.columns if len(panel) else panel.columns[:0]
    check_coverage(names, assets, assets if members is None else members, label)
    if carry or published or typical_gap_days(panel.index) > 2 * 365 / BARS_PER_YEAR[clock.frequency]:
        return held_on_clock(panel, clock, assets, source)
    return on_clock(panel, clock, assets, source, carry=False)


def held_on_clock(panel: pd.DataFrame, clock: Clock, assets: pd.Index, source: str) -> np.ndarray:
    """A tidy panel as bars x assets, each row held until the next is due."""
    values = on_clock(panel, clock, assets, source, carry=True)
    if len(panel) > 1:
        # A table that stops must not go on giving its last row for years.
        dates = days(panel.index)
        values[days(clock.dates) > dates[-1] + np.diff(dates).max() + 3 * DAY] = np.nan
    return values


def forget_unreported_volume(
    panels: dict[str, np.ndarray], returns: np.ndarray, assets: pd.Index, source: str
) -> None:
    """In place: vendors write a volume of 0 on every row of a fund, an index or a currency. That is unknown.

    A name whose price never moves either is halted, and stays so, unless no name has any volume.
    """
    for name in [name for name in VOLUME_FIELDS if name in panels]:
        volume = panels[name]
        # A sample of rows clears most names at once.
        silent = np.flatnonzero(~(volume[:: max(len(volume) // 50, 1)] > 0).any(axis=0))
        silent = silent[~(volume[:, silent] > 0).any(axis=0)]
        zero = silent[(volume[:, silent] == 0).any(axis=0)]
        if len(zero) and len(silent) == len(assets):
            del panels[name]
            note(f"{source}: {name} is 0 throughout, and is taken as unknown.")
        elif len(funds := zero[(np.abs(returns[:, zero]) > 0).any(axis=0)]):
            volume[:, funds] = np.nan
            some = first_few(assets[funds], 5)
            note(f"{source}: {name} is 0 throughout for {some}, and is taken as unknown.")
