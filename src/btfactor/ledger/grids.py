"""A cost, lot or price limit that varies, as its value on each bar for each asset."""

import numpy as np
import pandas as pd

from btfactor.data.market import Market
from btfactor.data.panels import positive, refuse
from btfactor.data.prices import numeric_field
from btfactor.data.restated import SPLIT_FIELDS
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.estimates import COSTLY, Estimate, Estimates
from btfactor.ledger.kernels.rolling import carry_forward
from btfactor.ledger.varying import Varying, cases, names_assets, refuse_shared_fees

# Given asset by asset, these are in each one's own currency. One figure for all is in the account's.
_FEES = ("costs.per_share", "costs.per_contract", "costs.minimum_commission")
_FOR_FUTURES = ("costs.per_contract", "costs.half_spread_points", "costs.financing_bps_per_year")


def _converted(estimates: Estimates, values: np.ndarray, rates: np.ndarray) -> Estimate:
    """Amounts in each asset's currency, converted first so that no rupiah stand in for dollars."""
    guessed = np.isnan(values)
    carry_forward(values)
    completed = estimates.completed_by_kind(values * rates, COSTLY)
    return completed._replace(guessed=completed.guessed | guessed & ~np.isnan(values))


def _named(estimates: Estimates, text: str, setting: str) -> np.ndarray:
    """A field, series or formula, bars x assets."""
    market = estimates.market
    if (text in market.fields and text.lower() not in SPLIT_FIELDS) or estimates.formula is None:
        return numeric_field(market, text, setting)
    try:
        return estimates.formula(market, text, True)
    except InputError as error:
        hint = did_you_mean(text, [*market.fields, *market.series]) if text.isidentifier() else error
        raise InputError(
            f"{setting} needs '{text}', which is no field or series of the data, nor a formula of them. "
            f"{hint}"
        ) from None


def meant_by(market: Market, setting: str) -> np.ndarray:
    """A mask of the assets that a number is for. Beside stocks, it is for futures only if it says so."""
    return ~market.is_future | (market.futures_only or setting in _FOR_FUTURES)


def _spread_out(estimates: Estimates, value: Varying, setting: str, lagged: bool = False) -> np.ndarray:
    """A setting on each bar for each asset; NaN where it is missing or negative.

    With `lagged`, data is that of the bar before. A rule's date is known ahead, and is never lagged.
    """
    market = estimates.market
    values = np.full(market.returns.shape, np.nan)
    for first, assets, case in cases(value, market, setting, meant_by(market, setting)):
        if not isinstance(case, str):
            values[first:, assets] = case
            continue
        data = _named(estimates, case, setting)
        # A quote with no spread is locked or crossed.
        data[data <= 0 if setting.startswith("costs.half_spread") else data < 0] = np.nan
        if lagged:
            data = np.concatenate([np.full_like(data[:1], np.nan), data[:-1]])
        np.copyto(values[first:], data[first:], where=assets)
    return values


def grid(estimates: Estimates, value: Varying, setting: str, lagged: bool) -> Estimate:
    """`_spread_out` without gaps, and with a single column if all assets have the same values.

    Fees and points are in the account's currency.
    """
    market = estimates.market

    def build() -> Estimate:
        given = _spread_out(estimates, value, setting, lagged)
        if setting in _FEES and market.is_foreign.any() and names_assets(value, market):
            refuse_shared_fees(value, market, setting, meant_by(market, setting))
            values, guessed, ready = _converted(estimates, given, market.panels["fx"])
        elif setting == "costs.half_spread_points":
            values, guessed, ready = _converted(estimates, given, market.point_values())
        else:
            values, guessed, ready = estimates.completed_by_kind(given, COSTLY)
        return Estimate(values[:, :1].copy() if (values == values[:, :1]).all() else values, guessed, ready)

    return estimates.kept((setting, repr(value), lagged), build)


def daily_moves(estimates: Estimates, value: Varying) -> np.ndarray:
    """Each name's price limit; NaN where it has none."""
    values = positive(_spread_out(estimates, value, "limits.daily_move"))
    table = pd.DataFrame(values, estimates.market.dates, estimates.market.assets, copy=False)
    refuse(values > 1, table, "limits.daily_move", "limit", "Give a fraction: 0.1 for 10%.")
    return values
