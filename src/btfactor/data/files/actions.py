"""Raw prices, dividends and splits as a total-return series."""

import numpy as np
import pandas as pd

from btfactor.data.panels import refuse
from btfactor.data.series import checked_prices
from btfactor.errors import InputError

# Smaller ratios are stock dividends, which an ordinary day's move can hide.
_PLAIN_SPLIT = np.log(1.4)


def _since_start(events: pd.DataFrame, prices: pd.DataFrame, before: float) -> pd.DataFrame:
    """A running total on the dates of `prices`, so that an event between two quotes counts at the later."""
    return events.reindex(columns=prices.columns).reindex(prices.index, method="ffill").fillna(before)


def total_return_prices(
    prices: pd.DataFrame, dividends: pd.DataFrame | None, splits: pd.DataFrame | None, source: str
) -> pd.DataFrame:
    """The value of one share bought at each asset's first quote, with dividends reinvested at the close.

    All three are tidy panels. Events are dated on their ex-date. A split is new shares per old share, with 0,
    1 or nothing for none. A dividend is per share as of its own date.
    """
    checked_prices(prices, source)
    shares = pd.DataFrame(1.0, prices.index[:1], prices.columns)
    if splits is not None:
        refuse((splits < 0).to_numpy(), splits, source, "split ratio", "Give new shares per old share.")
        shares = splits.where(splits > 0, 1.0).cumprod()
    held = _since_start(shares, prices, 1.0)
    value = prices * held
    before = value.ffill().shift()
    growth = value / before
    _refuse_adjusted(growth, held / held.where(prices.notna()).ffill().shift(), source)
    if dividends is not None:
        refuse((dividends < 0).to_numpy(), dividends, source, "dividend", "Give the cash paid per share.")
        paid = (dividends.fillna(0.0) * _since_start(shares, dividends, 1.0)).cumsum()
        paid = _since_start(paid, prices, 0.0).where(prices.notna())
        growth += (paid - paid.ffill().shift()) / before
    return (growth.fillna(1.0).cumprod() * prices.bfill().iloc[0]).where(prices.notna())


def _refuse_adjusted(growth: pd.DataFrame, ratios: pd.DataFrame, source: str) -> None:
    """Stop if the splits make jumps instead of removing them."""
    ratio, adjusted = np.log(ratios.to_numpy()), np.log(growth.to_numpy())
    plain = (np.abs(ratio) > _PLAIN_SPLIT) & ~np.isnan(adjusted)
    worse = plain & (np.abs(adjusted) > np.abs(adjusted - ratio))
    if 2 * worse.sum() > plain.sum():
        row, column = np.argwhere(worse)[0]
        raise InputError(
            f"{source}: the split of {ratios.iat[row, column]:g} for {growth.columns[column]} on "
            f"{growth.index[row]:%Y-%m-%d} gives a return of {growth.iat[row, column] - 1:+.0%}. Give splits "
            "as new shares per old share. If the prices are split-adjusted already, list the column under "
            "`ignore:`."
        )
