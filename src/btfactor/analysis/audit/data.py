"""Hindsight in the data itself, which removing the future cannot reveal."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from btfactor.analysis.audit.findings import Finding
from btfactor.analysis.audit.tables import held_marks, whole_sample_mark
from btfactor.analysis.inference import newey_west_mean
from btfactor.api.labels import forward_returns
from btfactor.api.settings import Settings
from btfactor.data.market import Market
from btfactor.features.ranking import Ranks, ordered, rank_correlation

FEWEST_EXITS_PER_YEAR = 0.002
SURVIVAL_RATIO = 3
SURVIVAL_P_VALUE = 1e-4
# The best published signals have a rank correlation with the next return of about 0.1.
SUSPECT_CORRELATION = 0.2
IMPOSSIBLE_CORRELATION = 0.5
CORRELATION_T = 6
SAMPLED_DATES = 60


def _gone(market: Market) -> np.ndarray:
    """Per asset: no member at the end, or without a quote in the last quarter.

    A list of members that stops before the prices do ends there: its end is no exit.
    """
    last = np.flatnonzero(market.member.any(axis=1))[-1]
    quarter = market.quoted[max(last + 1 - market.clock.bars_per_year // 4, 0) : last + 1]
    return ~(market.member[last] & quarter.any(axis=0))


def check_survivors(market: Market, first: int) -> Finding:
    """Whether the assets that were members from bar `first` on ever leave."""
    members = market.universe[first:].any(axis=0)
    left = int((members & _gone(market)).sum())
    years = (len(market.dates) - first) / market.clock.bars_per_year
    facts = f"{left:,} of {members.sum():,} members left in {years:.1f} years."
    if left >= FEWEST_EXITS_PER_YEAR * years * members.sum():
        return Finding("survivors", "pass", facts)
    advice = "A list drawn up afterwards leaves out the failures, and flatters whatever holds its names."
    return Finding("survivors", "warning", f"{facts} {advice}")


def _fields(market: Market, bars: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The user's fields on `bars`, NaN outside the universe."""
    universe = market.universe[bars]
    slow = market.fundamentals
    for name, values in market.panels.items():
        if name != "local_return":
            yield name, np.where(universe, values[bars], np.nan)
    if slow is not None:
        for name in slow.items:
            yield name, np.where(universe, slow.panel(name, market.dates[bars], market.assets), np.nan)


def check_coverage(market: Market, first: int, last: int) -> Finding:
    """Whether having a value in a field, whatever the value, tells which members will still be there."""
    bars = np.linspace(first, last, 5, endpoint=False).astype(int)
    gone = _gone(market)
    present = {name: pd.notna(values) for name, values in _fields(market, bars)}
    for name, groups in () if market.groups is None else market.groups.items():
        present[str(name)] = np.tile(groups.notna().to_numpy(), (len(bars), 1))
    found: dict[str, tuple[float, str]] = {}
    for name, rows in present.items():
        for bar, has in zip(bars, rows, strict=True):
            sides = gone[market.universe[bar] & has], gone[market.universe[bar] & ~has]
            if (p_value := _unequal_survival(*sides)) < found.get(name, (SURVIVAL_P_VALUE,))[0]:
                fact = (
                    f"Of the members on {market.dates[bar]:%Y-%m-%d}, {sides[0].mean():.0%} of those "
                    f"with '{name}' later left, and {sides[1].mean():.0%} of those without."
                )
                found[name] = p_value, fact
    if not found:
        return Finding("coverage", "pass", "No field's mere presence predicts survival.")
    detail = (
        f"Having a value predicts survival: {', '.join(found)}. {min(found.values())[1]} A strategy that "
        "reads such a field should keep to the covered names, and be compared with their equal weight."
    )
    return Finding("coverage", "warning", detail, fields=tuple(found))


def _unequal_survival(*sides: np.ndarray) -> float:
    """Fisher's p-value for two groups' exits, or 1 unless one group leaves several times as often."""
    if not all(map(len, sides)):
        return 1.0
    low, high = sorted(side.mean() for side in sides)
    if high <= SURVIVAL_RATIO * low:
        return 1.0
    from scipy.stats import fisher_exact

    return float(fisher_exact([[side.sum(), (~side).sum()] for side in sides]).pvalue)


def _foresight(market: Market, settings: Settings) -> Iterator[tuple[str, str, str, float]]:
    """The mean rank correlations that are beyond chance, each after its field, its form and its horizon."""
    decisions = settings.decision_bars(market.clock)
    rows = np.unique(np.linspace(0, len(decisions) - 2, min(SAMPLED_DATES, len(decisions) - 1)).astype(int))
    bars = decisions[rows]
    delay = settings.delay or 0
    outcomes = {
        "the next bar's return": forward_returns(market, bars, bars + 1, 0)[0],
        "the first return after the fill": forward_returns(market, bars, bars + 1, delay)[0],
        "the holding period's return": forward_returns(market, bars, decisions[rows + 1], delay)[0],
    }
    ranked = {horizon: Ranks.of(ordered(returns)) for horizon, returns in outcomes.items()}
    earlier = _fields(market, np.maximum(bars - 1, 0))
    for (name, now), (_, before) in zip(_fields(market, bars), earlier, strict=True):
        if now.dtype == object:
            continue
        # A price that is dated a bar early gives itself away by its change, not by its level.
        change = now / np.where(before > 0, before, np.nan)
        for form, values in ((f"'{name}'", now), (f"The change in '{name}'", change)):
            ranks = Ranks.of(ordered(values))
            for horizon, outcome in ranked.items():
                mean = newey_west_mean(rank_correlation(ranks, outcome, 0))
                # An exact copy of the future has no spread, and so no t.
                if abs(mean.t) > CORRELATION_T or mean.standard_error == 0:
                    yield name, form, horizon, mean.value


def _series_foresight(market: Market, settings: Settings) -> Iterator[tuple[str, str, str, float]]:
    """The same for the market-wide series, through time, against the members' average return."""
    if market.series.empty:
        return
    average = market.frame("return").where(market.universe).mean(axis=1)
    outcomes = {
        "the members' next return": average.shift(-1),
        "the members' first return after the fill": average.shift(-1 - (settings.delay or 0)),
    }
    for name, values in market.series.items():
        for form, given in ((f"'{name}'", values), (f"The change in '{name}'", values.diff())):
            for horizon, outcome in outcomes.items():
                pairs = pd.concat([given, outcome], axis=1).dropna()
                rank = pairs.corr("spearman").iat[0, 1]
                if abs(rank) * np.sqrt(len(pairs)) > CORRELATION_T:
                    yield name, form, horizon, rank


def check_foresight(
    market: Market, settings: Settings, reads: Callable[[str], bool], held: list[tuple[str, Any]]
) -> Finding:
    """Whether a field, or data `held` by the strategy, has the future in it.

    It is a leak if that is beyond doubt and the strategy `reads` the field.
    """
    found = {}
    strongest: dict[str, float] = {}
    for name, form, horizon, rank in (*_foresight(market, settings), *_series_foresight(market, settings)):
        if abs(rank) > strongest.get(name, SUSPECT_CORRELATION):
            strongest[name] = abs(rank)
            fact = f"{form} has a rank correlation of {rank:.2f} with {horizon}."
            found[name] = abs(rank) > IMPOSSIBLE_CORRELATION, fact
    for name, values in market.panels.items():
        if name not in found and values.dtype.kind == "f" and (mark := whole_sample_mark(values)):
            # A vendor's own caps can look like winsorising.
            found[name] = mark != "winsorised", f"'{name}' was {mark} on the whole sample."
    for name, fact in held_marks(held, market).items():
        found.setdefault(name, (False, f"The strategy holds '{name}', which {fact}."))
    if not found:
        return Finding("foresight", "pass", "No field foretells returns, or shows whole-sample statistics.")
    used = tuple(name for name, (certain, _) in found.items() if certain and reads(name))
    facts = " ".join(found[name][1] for name in used or found)
    advice = "Check that each value is made from the past alone, and dated when it became known."
    if used:
        return Finding("foresight", "leak", f"{facts} The decisions depend on it. {advice}", fields=used)
    return Finding("foresight", "warning", f"{facts} {advice}", fields=tuple(found))
