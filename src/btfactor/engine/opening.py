"""The account on a run's opening bar."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from btfactor.api.funding import SIZES
from btfactor.api.settings import DEFAULT_CAPITAL, Settings, opening_bar
from btfactor.data.benchmark import benchmark_weights
from btfactor.data.market import Market
from btfactor.data.names import spelt_as
from btfactor.data.prices import has_prices, last_quotes, require_quoted_prices
from btfactor.errors import InputError, did_you_mean
from btfactor.words import day

# Beyond this, the weights are percentages, or the amounts are not those of this account.
_MOST_LEVERAGE = 10


def _refuse_unheld(names: pd.Index, market: Market, bar: int) -> None:
    exits = market.exits
    last_exits = np.full(len(market.assets), -1)
    np.maximum.at(last_exits, exits.assets[exits.bars <= bar], exits.bars[exits.bars <= bar])
    date = day(market.dates[bar])
    for name, column in zip(names, market.assets.get_indexer(names), strict=True):
        if column < 0:
            problem = f"is not in the data. {did_you_mean(name, market.assets)}"
        elif column >= market.known[bar]:
            problem = f"has had no price in the universe by {date}."
        elif last_exits[column] >= 0 and not (market.quoted[bar, column] and market.member[bar, column]):
            problem = (
                f"left the market on {day(market.dates[last_exits[column]])}, and has no price on {date}."
            )
        else:
            continue
        raise InputError(f"initial: {name} {problem} To open without it, count its value as cash.")


def _refuse_foreign_amounts(currencies: pd.Series, market: Market) -> None:
    stated = currencies.dropna()
    own = market.currency or next(iter(stated), None)
    for name, currency in stated[stated != own].items():
        raise InputError(f"initial: the amount of {name} is in {currency}. Give it in {own}, or give shares.")


def _share_values(shares: pd.Series, market: Market, bar: int) -> pd.Series:
    """In the account's currency, at each name's last price. NaN without one."""
    if shares.isna().all():
        return shares
    if has_prices(market):
        require_quoted_prices(market, "initial")
    return shares * (last_quotes(market, bar) * market.point_values(bar)).reindex(shares.index)


def valued(settings: Settings, market: Market) -> Settings:
    """With holdings as weights at the opening close, and the account's value as `capital`."""
    if not isinstance(settings.initial, Mapping):
        return settings
    bar = opening_bar(settings.start, market.clock)
    names = spelt_as(pd.Index(list(settings.initial), dtype=str), market.assets)
    rows = pd.DataFrame(list(settings.initial.values()), names, [*SIZES, "amount_currency"])
    table = rows[list(SIZES)].astype(float)
    is_cash = (names.str.lower() == "cash") & ~names.isin(market.assets)
    cash = table["amount"].fillna(table["shares"])[is_cash].sum(min_count=1)
    table = table[~is_cash & table.any(axis=1)]
    _refuse_unheld(table.index, market, bar)
    counted = _share_values(table["shares"], market, bar)
    _refuse_foreign_amounts(rows["amount_currency"].drop(counted.dropna().index), market)
    amounts = counted.fillna(table["amount"])
    for name in table.index[amounts.isna() & table["weight"].isna()]:
        raise InputError(f"initial: the data has no price for the shares of {name}. Give its `amount`.")
    funded = market.assets[market.funded].intersection(table.index)
    capital = settings.capital or DEFAULT_CAPITAL
    if not np.isnan(cash):
        if amounts.isna().any():
            raise InputError("initial has weights, and cash as an amount. Drop that row, and set capital.")
        capital = float(cash + amounts[funded].sum())
        if not capital > 0:
            raise InputError(f"initial is worth {capital:,.2f}. Check the signs of its shorts and its cash.")
        if settings.capital and not math.isclose(capital, settings.capital, rel_tol=1e-4):
            raise InputError(
                f"initial is worth {capital:,.2f} with its cash, and capital is {settings.capital:,.2f}. "
                "Drop either capital or the row of cash."
            )
    elif amounts.notna().any() and not (settings.capital and amounts[funded].sum() <= capital * (1 + 1e-4)):
        raise InputError(
            f"initial has {amounts[funded].sum():,.2f} in holdings, and does not say what the account is "
            "worth. Add a row named cash, with 0 if there is none."
        )
    weights = (amounts / capital).fillna(table["weight"])
    if (gross := weights[funded].abs().sum()) > _MOST_LEVERAGE:
        raise InputError(
            f"initial holds {gross:,.0f} times its value. Give weights as fractions: 0.6 for 60%."
        )
    return replace(settings, capital=capital, initial={name: {"weight": w} for name, w in weights.items()})


def opening_weights(settings: Settings, market: Market) -> np.ndarray | None:
    """Along the assets, of settings that are `valued`. None for cash."""
    if isinstance(settings.initial, Mapping):
        weights = pd.Series({name: row["weight"] for name, row in settings.initial.items()}, dtype=float)
        return weights.reindex(market.assets, fill_value=0.0).to_numpy()
    if settings.initial != "benchmark":
        return None
    bar = opening_bar(settings.start, market.clock)
    try:
        held = benchmark_weights(market)[bar]
    except InputError as error:
        raise InputError(f"initial is benchmark. {error}") from None
    if not held.any():
        raise InputError(
            f"initial is benchmark, which holds nothing on {day(market.dates[bar])}. Set a later start."
        )
    return held
