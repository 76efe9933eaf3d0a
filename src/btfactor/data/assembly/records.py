"""Facts about assets that are not panels: membership spells, delistings, groups and accounts."""

from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly.timing import Stamped, known_panel
from btfactor.data.clock import DAY, Clock, days
from btfactor.data.fundamentals.published import Fundamentals
from btfactor.data.names import check_coverage, check_listed, require_match, spelt_as
from btfactor.data.notes import note
from btfactor.data.panels import as_names, on_clock, with_columns, with_keys
from btfactor.data.stamps import to_days
from btfactor.errors import InputError


def listed_names(universe: pd.DataFrame) -> pd.Index:
    """The assets of a table of spells, or of a dates x assets mask."""
    return as_names(universe.get("asset", universe.columns)).unique()


def universe_as_known(
    universe: Any, clock: Clock, assets: pd.Index, source: str, stamped: Stamped | None
) -> pd.DataFrame | pd.Index:
    """Spells, a mask dated when it was known, or names: in each case spelt as the market's `assets`."""
    if isinstance(universe, str):
        raise InputError(f"{source} is '{universe}'. Give a list, or read a file with bf.read_market.")
    if not isinstance(universe, pd.DataFrame):
        names = spelt_as(as_names(list(universe)), assets)
        check_listed(names, assets, source)
        return names
    table = with_keys(universe)
    if "asset" in table and "date" not in table:
        table = table.assign(asset=spelt_as(as_names(table["asset"]), assets))
    else:
        if "asset" in table and set(table.columns) <= {"date", "asset", "available_at"}:
            table = table.assign(member=1.0)
        table = known_panel(table, clock, source, stamped)
        table = table.set_axis(spelt_as(table.columns, assets), axis=1)
        _note_early_end(days(table.index), clock, source)
    # The members without prices are counted among the market's flaws.
    require_match(listed_names(table), assets, source)
    return table


def _note_early_end(dates: np.ndarray, clock: Clock, source: str) -> None:
    """Of lists of members that stop long before the bars do. Lists made only at changes may rightly."""
    last = days(clock.dates)[-1]
    if len(dates) > 1 and last - dates[-1] > np.diff(dates).max() + 31 * DAY:
        note(
            f"{source}: the last list of members is dated {dates[-1]}, and is kept until the data ends on "
            f"{last}. If the members changed since, end the run there."
        )


def membership(universe: Any, clock: Clock, assets: pd.Index, source: str) -> np.ndarray:
    """Bars x assets membership, from the spells, mask or names that `universe_as_known` gives."""
    if not isinstance(universe, pd.DataFrame):
        return np.tile(assets.isin(universe), (len(clock), 1))
    if "asset" not in universe:
        return on_clock(universe, clock, assets, source, carry=True) > 0
    spells = with_columns(universe, ("asset", "start", "end"), source).dropna(how="all")
    names = as_names(spells["asset"])
    starts = to_days(spells["start"], source)
    ends = to_days(spells["end"], source)
    if (backwards := ends < starts).any():
        row = backwards.argmax()
        raise InputError(
            f"{source}: {names[row]} ends on {ends[row]}, before its start {starts[row]}. Swap them."
        )
    stamps = days(clock.dates)
    firsts = np.where(np.isnat(starts), 0, np.searchsorted(stamps, starts))
    stops = np.where(np.isnat(ends), len(stamps), np.searchsorted(stamps, ends, side="right"))
    member = np.zeros((len(stamps), len(assets)), bool)
    for column, first, stop in zip(assets.get_indexer(names), firsts, stops, strict=True):
        if column >= 0:
            member[first:stop, column] = True
    return member


def declared_delistings(table: pd.DataFrame, clock: Clock, assets: pd.Index, source: str) -> pd.DataFrame:
    """`bar` and `return` by asset, for the delistings of `assets` that fall on or before the last bar."""
    table = with_columns(table, ("asset", "date"), source).dropna(how="all")
    others = table.drop(columns=["asset", "date"]).select_dtypes("number").columns
    if "return" not in table and len(others):
        raise InputError(
            f"{source}: there is no column 'return'. Rename '{others[0]}' if it holds the delisting "
            "returns, or else drop it."
        )
    given = table["return"] if "return" in table else pd.Series(np.nan, table.index)
    returns = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    names = spelt_as(as_names(table["asset"]), assets)
    dates = to_days(table["date"], source)
    if len(names):
        check_listed(names, assets, source)
    bad = (returns < -1) | np.isinf(returns) | np.isnan(returns) & given.notna().to_numpy() | np.isnat(dates)
    if bad.any():
        row = bad.argmax()
        raise InputError(
            f"{source}: {names[row]} has a delisting return of {given.iloc[row]} on {dates[row]}. "
            "Give a date, and a decimal return no lower than -1 or none."
        )
    rows = pd.DataFrame({"asset": names, "date": dates, "return": returns}).drop_duplicates()
    if (repeated := rows["asset"].duplicated()).any():
        name, date, _ = rows[repeated].iloc[0]
        raise InputError(f"{source}: {name} is delisted twice, once on {date:%Y-%m-%d}. Keep one.")
    rows = rows.set_index("asset").assign(bar=np.searchsorted(days(clock.dates), days(rows["date"])))
    return rows.loc[rows.index.isin(assets) & (rows["bar"] < len(clock)), ["bar", "return"]]


def asset_groups(groups: Any, assets: pd.Index, source: str, members: pd.Index) -> pd.DataFrame:
    """A column for each grouping, indexed by `assets`; missing where an asset has none."""
    if not isinstance(groups, pd.DataFrame):
        series = pd.Series(groups)
        groups = series.to_frame(series.name or "sector")
    groups = with_keys(groups)
    groups = groups if "asset" in groups else groups.reset_index(names="asset")
    names = spelt_as(as_names(groups["asset"]), assets)
    groups = groups.assign(asset=names).drop_duplicates().set_index("asset")
    if groups.index.has_duplicates:
        name = groups.index[groups.index.duplicated()][0]
        raise InputError(f"{source}: {name} is in two different groups. Keep one row.")
    check_coverage(groups.index, assets, members, source)
    return groups.reindex(assets)


def matched_accounts(accounts: Fundamentals, assets: pd.Index, members: pd.Index) -> Fundamentals:
    """`accounts` with their firms spelt as the market's `assets`."""
    firms = spelt_as(pd.Index(accounts.assets), assets)
    check_coverage(firms, assets, members, accounts.source)
    if firms.equals(pd.Index(accounts.assets)):
        return accounts
    table = accounts.table.assign(asset=firms[accounts.codes(accounts.table["asset"])])
    return accounts.with_table(table.sort_values("asset", kind="stable"))
