"""What a share or a contract is quoted at, what it is worth to the account, and how much of it trades."""

from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.currencies import major_unit
from btfactor.data.futures.bars import PRICE
from btfactor.data.market import Market
from btfactor.data.panels import last_bars, positive
from btfactor.data.restated import REMEDY
from btfactor.errors import InputError


def has_volume(market: Market) -> bool:
    """Whether the value traded on each bar can be known."""
    return "traded_value" in market.panels or ("volume" in market.panels and has_prices(market))


def has_prices(market: Market) -> bool:
    return "close" in market.panels or market.first_prices is not None


def require_quoted_prices(market: Market, use: str) -> None:
    if ("close" if "close" in market.panels else "prices") in market.restated:
        raise InputError(
            f"{use} counts shares at the prices that were quoted, and those of "
            f"{market.sources.get('prices', 'the data')} are restated for later splits. {REMEDY}"
        )


def numeric_field(market: Market, name: str, setting: str, rows: slice = slice(None)) -> np.ndarray:
    """A copy, with NaN for whatever is not finite."""
    if name not in market.fields:
        raise InputError(
            f"{setting} needs the field '{name}', and the data has none. Add a column of that name, or a "
            "file under `fields`."
        )
    values = market.field(name)[rows]
    if values.dtype == object:
        raise InputError(f"{setting} needs numbers, and the '{name}' field holds text. Convert it.")
    values = np.array(values, float, order="C")
    values[np.isinf(values)] = np.nan
    return values


def quoted_closes(market: Market, rows: slice) -> np.ndarray:
    """Prices as quoted: the `close` field, or else those that the market was made from."""
    if not has_prices(market):
        raise InputError(
            "Shares, lots and fills at the open need prices, and the data has only returns. Add a "
            "'close' field of unadjusted prices."
        )
    if "close" in market.panels:
        return positive(numeric_field(market, "close", "Counting shares", rows))
    closes = positive(market.first_prices * market.local_index[rows])
    if not market.is_future.any():
        return closes
    return np.where(market.is_future, market.panels[PRICE][rows], closes)


def share_values(market: Market, rows: slice) -> np.ndarray:
    """The value of one share or contract in the account's currency: price x multiplier x fx."""
    return quoted_closes(market, rows) * market.point_values(rows)


def last_quotes(market: Market, bar: int) -> pd.Series:
    """By asset: its last price by the close of `bar`, in its own currency. NaN without one."""
    if has_prices(market):
        closes = quoted_closes(market, slice(bar + 1))
    elif market.is_future.any():
        closes = market.panels[PRICE][: bar + 1]
    else:
        return pd.Series(np.nan, market.assets)
    latest = closes[last_bars(~np.isnan(closes)), np.arange(len(market.assets))]
    return pd.Series(latest, market.assets).where(market.funded | market.is_future)


def exchange_rates(market: Market, bars: int | np.ndarray) -> dict[str, Any]:
    """What one unit of each of the data's currencies is worth in the account's. Pence go by their pound."""
    rates: dict[str, Any] = {}
    codes = market.instruments["currency"].reset_index(drop=True)[market.is_foreign]
    for column, code in codes.drop_duplicates().items():
        major, size = major_unit(code)
        rates[major] = market.panels["fx"][bars, column] / size
    if market.currency is not None:
        major, size = major_unit(market.currency)
        rates[major] = 1 / size
    return rates


def traded_values(market: Market, rows: slice) -> np.ndarray:
    """In currency on each bar, NaN where it is unknown."""
    panels = market.panels
    setting = "costs.impact or limits.participation"
    if not ("volume" in panels and has_prices(market)):
        values = numeric_field(market, "traded_value", setting, rows)
    else:
        values = numeric_field(market, "volume", setting, rows) * share_values(market, rows)
        if "traded_value" in panels:
            given = numeric_field(market, "traded_value", setting, rows)
            values = np.where(np.isnan(given), values, given)
    values[values < 0] = np.nan
    return values
