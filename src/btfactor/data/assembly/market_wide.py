"""Market-wide series, and a benchmark's table of weights, dated when each row became known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly.columns import availability_column
from btfactor.data.assembly.fields import held_on_clock
from btfactor.data.assembly.timing import Stamped, known_panel
from btfactor.data.clock import Clock, days
from btfactor.data.names import require_match, spelt_as
from btfactor.data.notes import note
from btfactor.data.panels import numbers, refuse, with_keys
from btfactor.data.stamps import read_stamps
from btfactor.errors import InputError

# `stamped` and the audit name these tables as they name a series.
_OTHER_TABLES = (
    "benchmark",
    "factors",
    "fundamentals",
    "prices",
    "return",
    "returns",
    "risk_free",
    "universe",
)
# A benchmark that loses more than this share of its weight to unknown names gets a note.
_TOLERATED_LOSS = 0.005


def _value_columns(table: pd.DataFrame) -> pd.Index:
    return table.columns.drop(["date", "asset", availability_column(table)], errors="ignore")


def named_series(given: Any, source: str) -> dict[str, pd.DataFrame]:
    """A long table of one asset for each name, from a mapping or from the columns of one table."""
    if isinstance(given, pd.Series) and given.name is not None:
        given = {given.name: given}
    if isinstance(given, pd.DataFrame):
        table = with_keys(given)
        names = _value_columns(table)
        given = {name: table.drop(columns=names.drop(name)) for name in names}
    if not isinstance(given, Mapping | None):
        raise InputError(f"{source}: got a {type(given).__name__}. Give {{'name': a Series by date}}.")
    return {str(name): _long(str(name), table, source) for name, table in (given or {}).items()}


def _long(name: str, given: Any, source: str) -> pd.DataFrame:
    if name in _OTHER_TABLES:
        raise InputError(f"{source}: '{name}' is the name of another table. Give the series another.")
    if not isinstance(given, pd.Series | pd.DataFrame):
        raise InputError(f"{source}: '{name}' is a {type(given).__name__}. Give a Series by date.")
    table = with_keys(given.to_frame("value") if isinstance(given, pd.Series) else given)
    if "asset" in table and table["asset"].nunique() > 1:
        raise InputError(f"{source}: '{name}' has a value for each asset. Give it under `signals`.")
    table = (table if "date" in table else table.reset_index(names="date")).assign(asset=name)
    if len(columns := _value_columns(table)) != 1:
        raise InputError(f"{source}: '{name}' has {len(columns)} columns of values. Choose one.")
    # A blank is a day without news, as where several series share one table.
    return table.dropna(subset=columns)


def aligned_series(
    tables: Mapping[str, pd.DataFrame],
    clock: Clock,
    source: str,
    stamped: Mapping[str, Stamped],
) -> pd.DataFrame:
    """Bars x names. A value holds from when it became known until the next."""
    aligned = {}
    for name, table in tables.items():
        label = f"'{name}' in {source}"
        if table.empty:
            raise InputError(f"{label} has no values. Fill it in, or leave it out.")
        panel = known_panel(table, clock, label, stamped.get(name))
        refuse(np.isinf(numbers(panel, label)), panel, label, "value", "Give a finite number.")
        aligned[name] = held_on_clock(panel.astype(float), clock, panel.columns, label)[:, 0]
        if np.isnan(aligned[name]).all():
            raise InputError(
                f"{label} runs from {panel.index[0]:%Y-%m-%d} to {panel.index[-1]:%Y-%m-%d}, and has a value "
                "on none of the market's bars. Check its dates."
            )
    return pd.DataFrame(aligned, clock.dates)


def table_of_weights(benchmark: Any) -> pd.DataFrame | None:
    """The benchmark's weights, if it was given as such. A table of one column is levels or returns."""
    if isinstance(benchmark, Mapping):
        if list(benchmark) != ["weights"] or not isinstance(benchmark["weights"], pd.DataFrame):
            raise InputError("benchmark: give {'weights': a DataFrame}, or read a file with bf.read_market.")
        return with_keys(benchmark["weights"])
    if not isinstance(benchmark, pd.DataFrame):
        return None
    table = with_keys(benchmark)
    count = table["asset"].nunique() if "asset" in table else len(_value_columns(table))
    return table if count > 1 else None


def _own_days(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """`table` with the number of each row's own day in place of its values."""
    written = table.get("date", table.get("available_at", table.index))
    codes, distinct = pd.factorize(written, use_na_sentinel=False)
    own = days(read_stamps(distinct, source).wall).astype(float)[codes]
    columns = _value_columns(table)
    return pd.concat([table.drop(columns=columns), pd.DataFrame({"day": own}, table.index)], axis=1)


def benchmark_rows(
    table: pd.DataFrame,
    clock: Clock,
    first_quotes: pd.Series,
    source: str,
    stamped: Stamped | None,
) -> pd.DataFrame:
    """Weights by asset, indexed by the `bar` on which a row became known and the one that it is `dated` on.

    `first_quotes` is the first bar on which each of the market's assets has a price.
    """
    panel = known_panel(table, clock, source, stamped)
    panel = panel.set_axis(spelt_as(panel.columns, first_quotes.index), axis=1)
    hint = " Give one column of levels or returns, or a weight for each asset."
    require_match(panel.columns, first_quotes.index, source, hint)
    values = numbers(panel, source)
    refuse((values < 0) | np.isinf(values), panel, source, "weight", "A benchmark's weights are 0 or more.")
    weights = pd.DataFrame(np.nan_to_num(values), panel.index, panel.columns)
    weights = weights[weights.any(axis=1)]
    totals = weights.sum(axis=1)
    unit = 100 if totals.median() > 10 else 1
    if len(odd := totals[~totals.between(0.5 * unit, 1.1 * unit)]):
        raise InputError(
            f"{source}: the weights of {odd.index[0]:%Y-%m-%d} add up to {odd.iloc[0]:.4g}, not {unit}. "
            "List all of the benchmark's weights on each date."
        )
    bars = clock.locate(weights.index)
    own = known_panel(_own_days(table, source), clock, source, stamped).max(axis=1).reindex(weights.index)
    dated = np.searchsorted(days(clock.dates).astype(float), own, side="right") - 1
    index = pd.MultiIndex.from_arrays([bars, dated.clip(0, bars)], names=["bar", "dated"])
    latest = (bars < len(clock)) & ~pd.Index(bars).duplicated(keep="last")
    rows = weights.div(totals, axis=0).set_axis(index)[latest]
    if rows.empty:
        raise InputError(f"{source} has no weights by {clock.dates[-1]:%Y-%m-%d}. Check its dates.")
    priced = first_quotes.reindex(rows.columns).to_numpy() <= bars[latest, None]
    lost = rows.where(~priced, 0.0)
    if (shares := lost.sum(axis=1).to_numpy()).max() > _TOLERATED_LOSS:
        note(
            f"{source}: up to {shares.max():.1%} of the benchmark, on "
            f"{clock.dates[bars[latest][shares.argmax()]]:%Y-%m-%d}, is in names such as "
            f"{lost.iloc[shares.argmax()].idxmax()} that have had no price. The other weights are scaled up."
        )
    return rows.loc[:, rows.columns.isin(first_quotes.index)]
