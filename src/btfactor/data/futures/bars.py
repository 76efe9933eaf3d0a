"""Futures among a market's assets, on its bars. What falls on another date counts on the next bar."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.clock import typical_gap_days
from btfactor.data.futures.held import Held, held_contracts
from btfactor.errors import InputError

PRICE = "contract_price"
"""The field with the quoted price of the contract that is held from each close."""
NO_ROLLS = pd.DataFrame(
    {"bar": [0], "asset": "", "old": 0, "new": 0, "sold": 1.0, "bought": 1.0, "at_close": True}
).iloc[:0]
NO_DUE_ROLLS = NO_ROLLS[["bar", "asset", "new"]].assign(price=1.0)


def held_of(given: Any, sources: Mapping[str, str]) -> Held | None:
    """From the input `futures`."""
    if given is None:
        return None
    tables = given if isinstance(given, Mapping) else {"contracts": given}
    if "contracts" not in tables or tables.keys() - {"contracts", "rolls"}:
        raise InputError(
            f"futures has the keys {list(tables)}. Give 'contracts', and 'rolls' if you have them."
        )
    names = (sources.get(role, role) for role in ("contracts", "rolls"))
    return held_contracts(tables["contracts"], tables.get("rolls"), *names)


def with_roots(panel: pd.DataFrame, held: Held, kind: str, source: str) -> pd.DataFrame:
    """The main table with a column for each root. Those say when it is quoted, and not what it earned."""
    if len(shared := panel.columns.intersection(held.prices.columns)):
        raise InputError(f"{source}: {shared[0]} is also a future. Rename one.")
    if panel.shape[1] and typical_gap_days(panel.index) >= 5 > typical_gap_days(held.prices.index):
        raise InputError(
            f"{source} is weekly or monthly, and the futures are daily, so its assets would seem halted on "
            "most bars. Give daily data and set `resample`, or give the contracts on the same dates."
        )
    roots = held.prices
    if kind == "returns":
        roots = (roots / roots.ffill().shift() - 1).fillna(roots * 0)
    return pd.concat([panel, roots], axis=1, sort=True) if panel.shape[1] else roots


def held_returns(held: Held, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Dates x roots: the move of the contracts held since the last of `dates` with a price, over that."""
    prices = held.prices.reindex(dates)
    points = held.points.reindex(dates)
    return (points - points.ffill().shift()) / prices.ffill().shift()


def add_fields(
    panels: dict[str, np.ndarray], held: Held, dates: pd.DatetimeIndex, assets: pd.Index, source: str
) -> None:
    """In place: each root's fields, which are those of the contract held from the close."""
    columns = assets.get_indexer(held.prices.columns)
    fields = held.fields | {PRICE: held.prices}
    # Beside stocks without a close, that field would hide their own prices.
    if "close" in panels or len(columns) == len(assets):
        fields["close"] = held.prices
    for name, table in fields.items():
        values = panels.setdefault(name, np.full((len(dates), len(assets)), np.nan))
        if values.dtype == object or not np.isnan(values[:, columns]).all():
            raise InputError(
                f"{source}: the futures have a field '{name}' from their contracts. Rename yours."
            )
        values[:, columns] = table.reindex(dates).to_numpy()


def rolls_on_bars(held: Held, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """`Market.rolls`, for bars that close on `dates`."""
    prices = held.prices.reindex(dates).reset_index(drop=True)
    bars = np.where(prices.notna(), np.arange(len(dates))[:, None], np.nan)
    # Row t has each root's first bar with a price from t on.
    following = np.vstack([pd.DataFrame(bars).bfill(), np.full(prices.shape[1], np.nan)])
    rolls = held.rolls.assign(column=prices.columns.get_indexer(held.rolls["asset"]))
    rolls = rolls.assign(bar=following[dates.searchsorted(rolls["date"]), rolls["column"]])
    rolls = rolls.dropna(subset="bar").astype({"bar": int}).sort_values("bar", kind="stable")
    closes = prices.to_numpy()[rolls["bar"], rolls["column"]]
    rolls = rolls.assign(
        sold=rolls["sold"] / closes,
        bought=rolls["bought"] / closes,
        at_close=rolls["date"].to_numpy() == dates[rolls["bar"]],
    )
    return rolls[NO_ROLLS.columns].reset_index(drop=True)


def rolls_until(rolls: pd.DataFrame, bar: int, assets: pd.Index) -> pd.DataFrame:
    return rolls[(rolls["bar"] <= bar) & rolls["asset"].isin(assets)] if len(rolls) else rolls
