"""Exchange rates, quoted either way or crossed, as they were known at each close."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.assembly.timing import Stamped, known_panel
from btfactor.data.clock import DAY, Clock, days
from btfactor.data.currencies import major_unit
from btfactor.data.notes import Gravity, Note, Place, note
from btfactor.data.panels import numbers, refuse
from btfactor.errors import InputError
from btfactor.words import counted, day, first_few

# Longer than any holiday on which an exchange trades and a central bank fixes no rate.
_OLDEST_RATE = 7 * DAY
# Of a future only each bar's profit is converted, so an old rate misses no gain or loss on its value.
_OLDEST_RATE_OF_FUTURES = 35 * DAY
# Two sources may fix a rate at different hours, but do not lie this far apart on so many dates in a row.
_WIDEST_GAP = 1.05
_DATES_APART = 5
_PAIR = re.compile(r"([A-Z]{3})[ /._-]?([A-Z]{3})(?:=X| CURNCY)?")


class Pair(NamedTuple):
    """One unit of `base` costs `rates` of `quote`. They are indexed by the day on which each was known."""

    base: str
    quote: str
    rates: pd.Series

    @property
    def name(self) -> str:
        """Of its column."""
        return str(self.rates.name)


def currency_pairs(given: Any, clock: Clock, source: str, stamped: Stamped | None) -> list[Pair]:
    """The columns of a wide or long table of rates, or the Series of a mapping."""
    if given is None:
        return []
    if isinstance(given, Mapping) and all(isinstance(each, pd.Series) for each in given.values()):
        given = pd.DataFrame(given)
    panel = known_panel(given, clock, source, stamped)
    values = numbers(panel, source)
    refuse((values <= 0) | np.isinf(values), panel, source, "rate", "Give a positive number, or none.")
    pairs = []
    for name, column in zip(panel.columns, values.T, strict=True):
        match = _PAIR.fullmatch(name.upper())
        if match is None:
            raise InputError(
                f"{source}: '{name}' is no pair of currencies. Name it as EURUSD, for dollars for one euro. "
                "If each column is a currency for one euro, as the ECB's are, set `per: EUR` on the file, or "
                "give table.add_prefix('EUR')."
            )
        pairs.append(Pair(match[1], match[2], pd.Series(column, panel.index, name=name).dropna()))
    return [pair for pair in pairs if len(pair.rates)]


def _routes(pairs: list[Pair], account: str) -> dict[str, list[tuple[Pair, bool]]]:
    """By currency: the fewest pairs that lead from it to `account`, and whether each is quoted that way."""
    routes: dict[str, list[tuple[Pair, bool]]] = {account: []}
    reached = [account]
    for known in reached:
        for pair in pairs:
            other = {pair.quote: pair.base, pair.base: pair.quote}.get(known)
            if other is not None and other not in routes:
                routes[other] = [(pair, other == pair.base), *routes[known]]
                reached.append(other)
    return routes


def _refuse_contradiction(
    pair: Pair, routes: Mapping[str, list[tuple[Pair, bool]]], used: Collection[str], source: str
) -> None:
    """Compare `pair` with the other pairs that link its currencies, if any of those is `used`."""
    powers = Counter[str]()
    rates = {}
    for code, sign in (pair.base, 1), (pair.quote, -1):
        for leg, is_direct in routes.get(code, []):
            powers[leg.name] += sign if is_direct else -sign
            rates[leg.name] = leg.rates
    others = [name for name, power in powers.items() if power]
    if not any(name in used for name in others):
        return
    implied = math.prod(rates[name] ** powers[name] for name in others)
    ratios = (pair.rates / implied).dropna()
    is_apart = (ratios > _WIDEST_GAP) | (ratios < 1 / _WIDEST_GAP)
    lasts = is_apart.rolling(min(_DATES_APART, len(ratios))).min() == 1
    if lasts.any():
        date = lasts.idxmax()
        raise InputError(
            f"{source}: {pair.name} is {pair.rates[date]:.6g} on {day(date)}, but is "
            f"{pair.rates[date] / ratios[date]:.6g} going by {' and '.join(others)}. EURUSD means dollars "
            "for one euro. Rename a column that is quoted the other way, or remove the wrong one."
        )


def _on_bars(
    pair: Pair, clock: Clock, quoted: np.ndarray, assets: pd.Index, roots: pd.Index, source: str
) -> tuple[np.ndarray, np.ndarray]:
    """The latest rate at each close, and where only futures use an old one.

    It must be recent wherever one of `assets` is `quoted`.
    """
    dates = days(pair.rates.index)
    rows = np.searchsorted(clock.locate(dates), np.arange(len(clock)), side="right") - 1
    ages = days(clock.dates) - dates[rows]
    is_old = ((rows < 0) | (ages > _OLDEST_RATE)) & quoted.any(axis=1)
    is_usable = (rows >= 0) & (ages <= _OLDEST_RATE_OF_FUTURES) & ~quoted[:, ~assets.isin(roots)].any(axis=1)
    if (lacking := is_old & ~is_usable).any():
        bar = lacking.argmax()
        fault = (
            f"begins on {dates[0]}" if rows[bar] < 0 else f"is stale, with no rate since {dates[rows[bar]]}"
        )
        raise InputError(
            f"{source}: {pair.name} {fault}, and {assets[quoted[bar].argmax()]} needs it on "
            f"{clock.dates[bar]:%Y-%m-%d}. Add the rates, or leave out the prices of those dates."
        )
    return np.where(rows < 0, np.nan, pair.rates.to_numpy()[rows]), is_old


def _note_old_rates(old: Mapping[str, np.ndarray], clock: Clock, source: str) -> None:
    """`old` has, by pair, a mask of the bars."""
    spells = {name: clock.dates[bars] for name, bars in old.items() if bars.any()}
    places = [
        Place(f"{name} from {day(dates[0])}", None, dates[0], dates[-1]) for name, dates in spells.items()
    ]
    if places:
        count = np.any(list(old.values()), axis=0).sum()
        text = (
            f"{source}: a rate is over a week old on {counted(count, 'bar')} "
            f"({first_few([place.label for place in places])}). The futures' profits are converted at the "
            "last rate."
        )
        note(Note(text, brief="An exchange rate is over a week old", gravity=Gravity.MINOR, places=places))


def asset_rates(
    pairs: list[Pair],
    currencies: pd.Series,
    account: str,
    clock: Clock,
    quoted: np.ndarray,
    roots: pd.Index,
    source: str,
) -> np.ndarray:
    """Bars x assets: the `account`'s currency for one unit of each asset's. `roots` are the futures."""
    target, target_size = major_unit(account)
    routes = _routes(pairs, target)
    rates = np.empty(quoted.shape)
    old: dict[str, np.ndarray] = {}
    for code in currencies.unique():
        own = (currencies == code).to_numpy()
        major, size = major_unit(code)
        if major not in routes:
            found = f"It has {first_few([pair.name for pair in pairs], 8)}. " if pairs else ""
            raise InputError(
                f"{source}: no rate leads from {major}, the currency of {currencies.index[own][0]}, to the "
                f"account's {target}. {found}Give `fx` a column {major}{target} or {target}{major}."
            )
        rate = np.full(len(clock), size / target_size)
        for pair, is_direct in routes[major]:
            leg, is_old = _on_bars(pair, clock, quoted[:, own], currencies.index[own], roots, source)
            old[pair.name] = is_old | old.get(pair.name, False)
            rate = rate * leg if is_direct else rate / leg
        rates[:, own] = rate[:, None]
    for pair in pairs:
        _refuse_contradiction(pair, routes, old.keys(), source)
    _note_old_rates(old, clock, source)
    return rates
