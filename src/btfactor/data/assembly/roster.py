"""A market's assets in order of entry, and when each may be held."""

import numpy as np
import pandas as pd

from btfactor.data.assembly import market_wide, records, series
from btfactor.data.assembly.bars import Bars
from btfactor.data.assembly.inputs import Inputs
from btfactor.data.assembly.tables import Tables
from btfactor.data.clock import Clock
from btfactor.data.notes import note
from btfactor.data.panels import first_bars, tidy_panel
from btfactor.errors import InputError


class Roster:
    def __init__(self, tables: Tables, bars: Bars, inputs: Inputs) -> None:
        clock = bars.clock
        sources = tables.sources
        assets = tables.panel.columns
        quoted = bars.quoted
        member, self.listed = _membership(tables, bars, inputs)
        if (gone := tables.delistings) is not None:
            gone = records.declared_delistings(gone, clock, assets, sources["delistings"])
            for column, bar in zip(assets.get_indexer(gone.index), gone["bar"], strict=True):
                member[bar:, column] = False
        self.delistings = gone
        own = len(assets)
        hedges, self.monthly_factors = _factors(inputs.factors, clock, assets, sources["factors"])
        if len(hedges.columns):
            quoted = np.hstack([quoted, hedges.notna().to_numpy()])
            member = np.hstack([member, np.zeros(hedges.shape, bool)])
            assets = assets.append(hedges.columns)
        if (weights := tables.weights) is not None:
            firsts = pd.Series(first_bars(quoted), assets)
            side = tables.stamped.get("benchmark")
            weights = market_wide.benchmark_rows(weights, clock, firsts, sources["benchmark"], side)
        self.benchmark_rows = weights

        holdable = member | (np.arange(len(assets)) >= own)
        order = entry_order(entry_bars(quoted, holdable, assets, weights), assets)
        self.assets = assets[order]
        self.is_factor = order >= own
        self.columns = np.where(self.is_factor, -1, order)
        """Per asset: its column in the main table, or -1 for a hedge."""
        self.hedges = hedges.to_numpy()[:, order[self.is_factor] - own]
        """Bars x hedges: their returns."""
        self.member = member if member.all() else member.take(order, axis=1)
        members = self.assets[(quoted & member).any(axis=0)[order]]
        others = members.difference(tables.roots, sort=False)
        self.members = others if len(others) else members
        """The names that can ever be held, but no future beside stocks. Coverage is judged on them."""


def entry_bars(
    quoted: np.ndarray, holdable: np.ndarray, assets: pd.Index, benchmark_rows: pd.DataFrame | None
) -> np.ndarray:
    """Per asset: the first bar on which it has a price and is `holdable`, or is in the benchmark's weights.

    One that never enters gets the number of bars.
    """
    entries = first_bars(quoted & holdable)
    if benchmark_rows is None:
        return entries
    bars = benchmark_rows.index.get_level_values("bar").to_numpy()
    weighted = benchmark_rows.reindex(columns=assets, fill_value=0.0).to_numpy() > 0
    first_rows = first_bars(weighted & (first_bars(quoted) <= bars[:, None]))
    return np.minimum(entries, np.append(bars, len(quoted))[first_rows])


def entry_order(entries: np.ndarray, assets: pd.Index) -> np.ndarray:
    """The columns by their `entry_bars`, then by name."""
    by_name = assets.argsort()
    return by_name[np.argsort(entries[by_name], kind="stable")]


def _factors(
    table: pd.DataFrame | None, clock: Clock, assets: pd.Index, source: str
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The returns of the factors that can be held, bars x names; and of those too slow for the bars."""
    no_hedges = pd.DataFrame(np.empty((len(clock), 0)))
    if table is None:
        return no_hedges, None
    factors = tidy_panel(table, source).drop(columns="RF", errors="ignore")
    # CMA is both a Fama-French factor and Comerica.
    renamed = {name: f"{name} factor" for name in factors.columns.intersection(assets)}
    for old, new in renamed.items():
        note(f"{old} is also an asset, so the factor is called '{new}'.")
    factors = factors.rename(columns=renamed)
    if (monthly := series.monthly_factors(factors, clock, source)) is not None:
        factors = factors.drop(columns=monthly.columns).dropna(how="all")
        note(
            f"{source}: monthly factors on {clock.frequency} bars ({', '.join(monthly)}) "
            "serve only the factor study's alphas. A strategy can neither see nor hold them."
        )
        if factors.empty:
            return no_hedges, monthly
    return pd.DataFrame(series.factor_returns(factors, clock, source), columns=factors.columns), monthly


def _membership(tables: Tables, bars: Bars, inputs: Inputs) -> tuple[np.ndarray, pd.DataFrame | None]:
    """Bars x the main table's columns, and the universe's own table."""
    quoted = bars.quoted
    if inputs.universe is None:
        return np.ones(quoted.shape, bool), None
    assets = tables.panel.columns
    origin = tables.sources["universe"]
    side = tables.stamped.get("universe")
    universe = records.universe_as_known(inputs.universe, bars.clock, assets, origin, side)
    member = records.membership(universe, bars.clock, assets, origin)
    if not (member & quoted).any():
        raise InputError(f"{origin}: no member has a quote in {tables.source}. Check names and dates.")
    # A universe that has no future in it is about the other assets.
    is_future = assets.isin(tables.roots)
    if is_future.any() and not member[:, is_future].any():
        member = member | is_future
    return member, universe if isinstance(universe, pd.DataFrame) else None
