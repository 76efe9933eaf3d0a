"""Raw prices, dividends and splits as a total-return series."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from btfactor.data.notes import note
from btfactor.data.panels import checked_prices, refuse
from btfactor.data.vendors.layouts import ACTIONS, CHANGE, PREVIOUS_CLOSE
from btfactor.errors import InputError

# Smaller ratios are stock dividends, which an ordinary day's move can hide.
_PLAIN_SPLIT = np.log(1.4)
# How many standard errors apart raw and adjusted prices must be before their ex-dates are judged.
_PLAIN_DIVIDENDS = 5
_ROUNDING = 1e-5


def _since_start(events: pd.DataFrame, prices: pd.DataFrame, before: float) -> pd.DataFrame:
    """A running total on the dates of `prices`, so that an event between two quotes counts at the later."""
    return events.reindex(columns=prices.columns).reindex(prices.index, method="ffill").fillna(before)


def adjusted_prices(
    prices: pd.DataFrame, columns: Mapping[str, pd.DataFrame], source: str, known_raw: bool
) -> pd.DataFrame:
    """Raw prices with the dividends and splits in `columns`, or those that their changes show."""
    if columns.keys() & ACTIONS:
        return _from_actions(prices, columns, source, known_raw)
    if PREVIOUS_CLOSE in columns or (CHANGE in columns and (columns[CHANGE].dtypes == "float64").all()):
        return _from_previous_close(prices, columns, source)
    return prices


def _from_actions(
    prices: pd.DataFrame, columns: Mapping[str, pd.DataFrame], source: str, known_raw: bool
) -> pd.DataFrame:
    """The value of one share bought at each asset's first quote, with dividends reinvested at the close.

    All are tidy panels. Events are dated on their ex-date. A split is new shares per old share, with 0,
    1 or nothing for none. A dividend is per share as of its own date. Unless they are `known_raw`, prices
    that plainly hold the dividends already are refused.
    """
    checked_prices(prices, source)
    shares = pd.DataFrame(1.0, prices.index[:1], prices.columns)
    if (splits := columns.get("split_ratio")) is not None:
        refuse((splits < 0).to_numpy(), splits, source, "split ratio", "Give new shares per old share.")
        shares = splits.where(splits > 0, 1.0).cumprod()
    held = _since_start(shares, prices, 1.0)
    value = prices * held
    before = value.ffill().shift()
    growth = value / before
    _refuse_adjusted(growth, held / held.where(prices.notna()).ffill().shift(), source)
    if (dividends := columns.get("dividend")) is not None:
        refuse((dividends < 0).to_numpy(), dividends, source, "dividend", "Give the cash paid per share.")
        paid = (dividends.fillna(0.0) * _since_start(shares, dividends, 1.0)).cumsum()
        paid = _since_start(paid, prices, 0.0).where(prices.notna())
        yields = (paid - paid.ffill().shift()) / before
        if not known_raw:
            _refuse_dividends_twice(growth - 1, yields, source)
        growth += yields
    return (growth.fillna(1.0).cumprod() * prices.bfill().iloc[0]).where(prices.notna())


def _refuse_dividends_twice(moves: pd.DataFrame, yields: pd.DataFrame, source: str) -> None:
    """Stop if prices do not fall on their ex-dates, where the dividends are large enough for that to show."""
    rows, columns = np.nonzero(yields.to_numpy() > 0)
    if not len(rows):
        return
    payers, payer = np.unique(columns, return_inverse=True)
    # The median absolute move as a standard deviation. A money fund's price has none.
    noise = 1.48 * moves.iloc[:, payers].mask(yields.iloc[:, payers] > 0).abs().median().to_numpy()[payer]
    noise = np.where(noise > 0, noise, np.nan)
    due = yields.to_numpy()[rows, columns] / noise
    # Clipped, so that news on one ex-date does not decide.
    fall = np.clip(-moves.to_numpy()[rows, columns] / noise, -3, due + 3)
    # Assets move together, so those of one date count as one observation.
    sums = pd.DataFrame({"due": due * due, "fall": fall * due}).groupby(rows).mean().sum()
    if sums["due"] > _PLAIN_DIVIDENDS**2 and sums["fall"] < 0.3 * sums["due"]:
        largest = np.nanargmax(due)
        row = rows[largest]
        column = columns[largest]
        raise InputError(
            f"{source}: the prices do not fall on their ex-dates ({moves.columns[column]} pays "
            f"{yields.iat[row, column]:.1%} on {moves.index[row]:%Y-%m-%d} and moves "
            f"{moves.iat[row, column]:+.1%}), so dividends would count twice. Set `adjusted: true` if the "
            "prices hold them already, or `adjusted: false` if they are raw."
        )


def _implied_closes(prices: pd.DataFrame, changes: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """The closes that changes in currency, percent or decimals start from, and their relative rounding."""
    places = next((n for n in range(7) if np.allclose(changes.round(n), changes, 1e-6, 0, equal_nan=True)), 7)
    readings = [(prices / (1 + changes / unit), 10.0**-places / unit) for unit in (100, 1)]
    readings.append((prices - changes, 0))
    before = prices.ffill().shift()
    return min(readings, key=lambda reading: np.nansum((reading[0] / before - 1).abs().clip(upper=0.01)))


def _from_previous_close(
    prices: pd.DataFrame, columns: Mapping[str, pd.DataFrame], source: str
) -> pd.DataFrame:
    """Total-return prices from raw closes and each bar's previous close, as restated on an ex-date."""
    checked_prices(prices, source)
    given = columns.get(PREVIOUS_CLOSE)
    name = "change" if given is None else "previous close"
    references, rounding = _implied_closes(prices, columns[CHANGE]) if given is None else (given, 0)
    factors = (prices.ffill().shift() / references.where(references > 0)).where(prices.notna())
    restated = (factors - 1).abs() > _ROUNDING + rounding
    count = int(restated.to_numpy().sum())
    if count == 0:
        return prices
    # A dividend lowers the previous close, and a split calms the move. Other misfits are rounding, missing
    # rows, or a raw change beside an adjusted close.
    wilder = np.log(prices / references.abs()).abs() > np.log(prices).ffill().diff().abs()
    strays = restated & (factors < 1).where(np.log(factors).abs() < _PLAIN_SPLIT, wilder)
    # Events are rare. In weekly rows taken from a daily table, the previous close is not the previous row's.
    if count > max(0.2 * factors.count().sum(), 1) or (given is None and strays.sum(axis=None) > count / 4):
        note(f"{source}: its {name} disagrees with its closes on {count:,} bar(s), and is not used.")
        return prices
    note(
        f"{source}: on {count:,} bar(s) its {name} disagrees with the close before. These are taken as "
        f"ex-dates, and the return is from the {name}. If rows are missing, `ignore:` that column."
    )
    return prices * factors.where(restated, 1.0).cumprod()


def _refuse_adjusted(growth: pd.DataFrame, ratios: pd.DataFrame, source: str) -> None:
    """Stop if the splits make jumps instead of removing them."""
    ratio = np.log(ratios.to_numpy())
    adjusted = np.log(growth.to_numpy())
    plain = (np.abs(ratio) > _PLAIN_SPLIT) & ~np.isnan(adjusted)
    worse = plain & (np.abs(adjusted) > np.abs(adjusted - ratio))
    if 2 * worse.sum() > plain.sum():
        row, column = np.argwhere(worse)[0]
        raise InputError(
            f"{source}: the split of {ratios.iat[row, column]:g} for {growth.columns[column]} on "
            f"{growth.index[row]:%Y-%m-%d} gives a return of {growth.iat[row, column] - 1:+.0%}. Give splits "
            "as new shares per old share. If the prices are split-adjusted already, list the column under "
            "`ignore:`, or set `adjusted: true` if they hold the dividends too."
        )
