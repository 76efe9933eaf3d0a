"""Users' DataFrames as tidy panels: sorted, distinct dates by text asset labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.data.clock import Clock, as_dates
from btfactor.data.stamps import to_days
from btfactor.errors import InputError

MAXIMUM_CELLS = 400_000_000
_BLOCK_CELLS = 1 << 16
# A wider table with a date for each row has assets for columns, and is not searched for keys.
_MOST_LONG_COLUMNS = 100

_KEYS = {"date": ("date",), "asset": ("asset", "ticker", "symbol")}


def as_names(values: Any) -> pd.Index:
    """Asset names as text. The number 10001 is one name, also where a missing value has made it a float."""
    index = pd.Index(values)
    if index.dtype.kind == "f" and (index.dropna().to_numpy() % 1 == 0).all():
        index = index.astype("Int64")
    return index.astype(str).rename("asset")


def refuse_oversized(dates: int, assets: int, source: str) -> None:
    if dates * assets > MAXIMUM_CELLS:
        raise InputError(
            f"{source}: {dates:,} dates by {assets:,} assets is over the limit of {MAXIMUM_CELLS:,} cells. "
            "Keep fewer assets or years, or use monthly bars."
        )


def _level_names(table: pd.DataFrame) -> list[Any] | None:
    """`date` and `asset` for an index of two levels, such as `stack` and `unstack` give."""
    names = [None if name is None else str(name).lower() for name in table.index.names]
    columns = {str(column).lower() for column in table.columns}
    if len(names) != 2 or columns & {*_KEYS["date"], *_KEYS["asset"]}:
        return None
    second = table.index.get_level_values(1)
    dated = int(names[1] == "date" or isinstance(second, pd.DatetimeIndex | pd.PeriodIndex))
    if names[dated] not in (None, "date"):
        return None
    return ["asset", "date"] if dated else ["date", "asset"]


def with_keys(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """`table` with its date and asset columns, in any letter case or in a MultiIndex, so named."""
    table = table.to_frame() if isinstance(table, pd.Series) else table
    if isinstance(table.index, pd.MultiIndex):
        table = table.reset_index(names=_level_names(table))
    if table.shape[1] > _MOST_LONG_COLUMNS and table.index.dtype.kind == "M" and table.index.is_unique:
        return table
    found = {str(column).lower(): column for column in table.columns.tolist()}
    names = {}
    for key, spellings in _KEYS.items():
        if spelling := next((spelling for spelling in spellings if spelling in found), None):
            names[found[spelling]] = key
    table = table.rename(columns=names) if names else table
    if "asset" in names.values() and "date" not in names.values() and table.index.dtype.kind == "M":
        table = table.reset_index(names="date")
    return table


def with_columns(table: Any, names: tuple[str, ...], source: str) -> pd.DataFrame:
    """`table` with its columns in lower case. They must include `names`."""
    if isinstance(table, pd.DataFrame):
        table = with_keys(table).rename(columns=lambda name: str(name).lower())
        if set(names) <= set(table.columns):
            return table
    raise InputError(f"{source}: give a table with the columns {', '.join(names)}.")


def pivot(long: pd.DataFrame, source: str, hint: str = "") -> dict[str, pd.DataFrame]:
    """A tidy panel for each column of a table with `date` and `asset`. Repeated rows must agree.

    `hint` ends the error where they do not.
    """
    date_codes, written = pd.factorize(long["date"])
    asset_codes, named = pd.factorize(long["asset"])
    values = long.drop(columns=["date", "asset"])
    if (keyless := (date_codes < 0) | (asset_codes < 0)).any():
        if (filled := keyless & values.notna().any(axis=1).to_numpy()).any():
            raise InputError(
                f"{source}: row {filled.argmax() + 1} has values but no date or no asset. Fill it in or "
                "remove it. (pandas reads the ticker NA as missing unless keep_default_na=False.)"
            )
        date_codes = date_codes[~keyless]
        asset_codes = asset_codes[~keyless]
        values = values[~keyless]
    dates, date_order = np.unique(to_days(written, source), return_inverse=True)
    asset_order, assets = pd.factorize(as_names(named), sort=True)
    refuse_oversized(len(dates), len(assets), source)
    cells = date_order[date_codes] * len(assets) + asset_order[asset_codes]
    taken = np.zeros(len(dates) * len(assets), bool)
    taken[cells] = True
    repeats = np.count_nonzero(taken) < len(cells)
    panels = {}
    for name, column in values.items():
        if column.dtype.kind == "M":
            column = column.astype(str).where(column.notna())
        kind = np.float64 if pd.api.types.is_numeric_dtype(column) else object
        cell_values = column.to_numpy(kind, na_value=np.nan)
        places = cells
        if repeats:
            given = pd.notna(cell_values)
            cell_values = cell_values[given]
            places = cells[given]
        panel = np.full(len(taken), np.nan, kind)
        panel[places] = cell_values
        if repeats and (conflict := panel[places] != cell_values).any():
            row = conflict.argmax()
            date, asset = divmod(places[row], len(assets))
            raise InputError(
                f"{source}: {assets[asset]} has two values of {name} on {dates[date]} "
                f"({cell_values[row]} and {panel[places[row]]}). Keep one.{hint}"
            )
        wide = panel.reshape(len(dates), len(assets))
        panels[str(name)] = pd.DataFrame(wide, as_dates(dates), as_names(assets), dtype=kind, copy=False)
    return panels


def tidy_panel(wide: pd.DataFrame | pd.Series, source: str) -> pd.DataFrame:
    """A dates x assets table with sorted, distinct dates and distinct text labels. Repeats must agree."""
    if not isinstance(wide, pd.DataFrame | pd.Series):
        raise InputError(f"{source}: got a {type(wide).__name__}. Give a DataFrame of dates by assets.")
    wide = with_keys(wide)
    if isinstance(wide.columns, pd.MultiIndex):
        raise InputError(
            f"{source}: its columns have several levels. Choose one, such as table['Adj Close']."
        )
    if "asset" in wide and "date" in wide:
        if wide.shape[1] != 3:
            raise InputError(
                f"{source}: a long table needs date, asset and one more column. Drop the others."
            )
        return next(iter(pivot(wide, source).values()))
    if "date" in wide:
        wide = wide.set_index("date")
    refuse_oversized(len(wide), len(wide.columns), source)
    dates = to_days(wide.index, source)
    assets = as_names(wide.columns)
    if assets.is_unique and not np.isnat(dates).any() and len(np.unique(dates)) == len(dates):
        wide = wide.set_axis(as_dates(dates)).set_axis(assets, axis=1)
        return wide if wide.index.is_monotonic_increasing else wide.sort_index()
    long = pd.DataFrame({"date": dates.repeat(len(assets)), "asset": np.tile(assets, len(dates))})
    return pivot(long.assign(**{"the table": wide.to_numpy().ravel()}), source)["the table"]


def numbers(panel: pd.DataFrame, source: str) -> np.ndarray:
    """A tidy panel's values as float64, not copied if they already are."""
    try:
        values = panel.to_numpy()
        return values if values.dtype == np.float64 else panel.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        converted = panel.apply(pd.to_numeric, errors="coerce").astype(np.float64)
        refuse((converted.isna() & panel.notna()).to_numpy(), panel, source, "value", "Give a number.")
        return converted.to_numpy()


def checked_prices(panel: pd.DataFrame, source: str) -> np.ndarray:
    """A tidy panel's values, which must be positive and finite where they are given."""
    values = numbers(panel, source)
    remedy = "A price is positive and finite. Leave it empty for no quote, or give returns as `returns`."
    refuse(values <= 0, panel, source, "price", remedy)
    refuse(values == np.inf, panel, source, "price", remedy)
    return values


def row_blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    """A panel's rows in blocks that fit the processor's cache, so that numpy's temporaries stay small."""
    step = max(_BLOCK_CELLS // max(shape[1], 1), 1)
    return (slice(first, min(first + step, shape[0])) for first in range(0, shape[0], step))


def first_bars(mask: np.ndarray) -> np.ndarray:
    """The first true row of each column, or `len(mask)` where there is none."""
    # argmax down the columns would transpose the whole mask.
    bars = np.full(mask.shape[1], len(mask))
    for rows in row_blocks(mask.shape):
        new = np.flatnonzero(mask[rows].any(axis=0) & (bars == len(mask)))
        bars[new] = rows.start + mask[rows, new].argmax(axis=0)
        if bars.max(initial=0) < len(mask):
            break
    return bars


def last_bars(mask: np.ndarray) -> np.ndarray:
    """The last true row of each column, or -1 where there is none."""
    return len(mask) - 1 - first_bars(mask[::-1])


def positive(values: np.ndarray) -> np.ndarray:
    """A copy with NaN in place of whatever is not above 0."""
    return np.where(values > 0, values, np.nan)


def refuse(bad: np.ndarray, panel: pd.DataFrame, source: str, what: str, remedy: str) -> None:
    """Raise for the first cell marked `bad`, naming its source, date, asset and value."""
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise InputError(
            f"{source}: {panel.columns[column]} has a {what} of {panel.iat[row, column]} on "
            f"{panel.index[row]:%Y-%m-%d}. {remedy}"
        )


@kernel
def gather(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill `out` with `values[rows][:, columns]`, and NaN where an index is negative.

    It works in tiles because pandas keeps columns contiguous, and the ledger wants rows.
    """
    for first in range(0, len(rows), 32):
        tile_rows = rows[first : first + 32]
        tile = out[first : first + 32]
        for i in range(len(columns)):
            column = columns[i]
            for t in range(len(tile_rows)):
                row = tile_rows[t]
                # Unsigned indices spare numba its test for negative ones.
                tile[t, i] = values[np.uint64(row), np.uint64(column)] if row >= 0 and column >= 0 else np.nan
    return out


def on_clock(
    panel: pd.DataFrame, clock: Clock, assets: pd.Index, source: str, carry: bool, gap: float | None = None
) -> np.ndarray:
    """A tidy panel as bars x assets, by label. With `carry`, a row holds until the next one."""
    bars = clock.locate(panel.index, gap)
    rows = np.searchsorted(bars, np.arange(len(clock)), side="right") - 1
    if not carry and len(bars):
        rows[bars[rows] != np.arange(len(clock))] = -1
    columns = panel.columns.get_indexer(assets)
    values = panel.to_numpy()
    if values.dtype == object and pd.api.types.infer_dtype(values.ravel()) == "string":
        return np.where((rows >= 0)[:, None] & (columns >= 0), values[rows][:, columns], np.nan)
    return gather(numbers(panel, source), rows, columns, np.empty((len(clock), len(assets))))
