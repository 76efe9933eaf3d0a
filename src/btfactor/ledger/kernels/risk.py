"""Limits on exposures, volatility and margin, bar by bar.

Each function takes None for a run without them.
"""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import part
from btfactor.ledger.kernels.solver.exposures import Exposures, measure


class RiskLimits(NamedTuple):
    """For all bars. An array is empty, and a bound infinite, where unused."""

    exposures: Exposures
    """Its last loadings change with the bar, and are taken from `loadings`."""
    loadings: np.ndarray
    """Factors x bars x assets."""
    is_active: np.ndarray
    """Per limit: whether it is measured against `benchmark`, which is bars x assets."""
    benchmark: np.ndarray
    volatility: float
    """Per bar."""
    history: np.ndarray
    """Assets x bars of returns without gaps. Volatility is measured on `window` of them."""
    window: int
    margin: float
    margin_rates: np.ndarray
    """Bars x assets: the margin on a position, over its size."""


class Risk(NamedTuple):
    """For one bar, whose window of `history` is `start:stop`. Only `history` has more assets than `names`."""

    names: np.ndarray
    exposures: Exposures
    volatility: float
    history: np.ndarray
    start: int
    stop: int
    margin: float
    margin_rates: np.ndarray


@part
def risk_on(
    t: int,
    known: int,
    names: np.ndarray,
    weights: np.ndarray,
    held: np.ndarray,
    limits: RiskLimits | None,
) -> Risk | None:
    """The limits of bar t, on the estimates of bar `known`, for the names that are wanted or held."""
    if limits is None:
        return None
    all_rows, all_loadings, lowest, highest, bits = limits.exposures
    rows = np.empty((len(all_rows), len(names)), np.uint32)
    loadings = np.empty((len(all_rows), len(names)))
    lowest = lowest.copy()
    highest = highest.copy()
    benchmark = limits.benchmark
    first_factor = len(rows) - len(limits.loadings)
    for m in range(len(rows)):
        today = all_loadings[m] if m < first_factor else limits.loadings[m - first_factor, known]
        for i in range(len(names)):
            rows[m, i] = all_rows[m, names[i]]
            loadings[m, i] = today[names[i]]
        for i in range(len(today) if limits.is_active[m] else 0):
            lowest[all_rows[m, i]] += today[i] * benchmark[known, i]
            highest[all_rows[m, i]] += today[i] * benchmark[known, i]
    for m in range(first_factor, len(rows)):
        # Loadings of at most 1 let one tolerance serve a beta and a market capitalisation.
        largest = 1e-300
        for i in range(len(held)):
            loadings[m, i] = loadings[m, i] if weights[i] != 0 or held[i] != 0 else 0.0
            largest = max(largest, abs(loadings[m, i]))
        for i in range(len(held)):
            loadings[m, i] /= largest
        # No book reaches these clips, which keep the bounds of a factor without loadings finite.
        lowest[all_rows[m, 0]] = min(lowest[all_rows[m, 0]] / largest, 1e6)
        highest[all_rows[m, 0]] = max(highest[all_rows[m, 0]] / largest, -1e6)
    start, stop = (max(known + 1 - limits.window, 1), known + 1) if len(limits.history) else (0, 0)
    exposures = Exposures(rows, loadings, lowest, highest, bits)
    margin_rates = np.empty(len(names) if len(limits.margin_rates) else 0)
    for i in range(len(margin_rates)):
        margin_rates[i] = limits.margin_rates[t, names[i]]
    return Risk(names, exposures, limits.volatility, limits.history, start, stop, limits.margin, margin_rates)


@part
def _past_returns(weights: np.ndarray, risk: Risk) -> np.ndarray:
    """What `weights` would have earned on each bar of the window; nothing without a volatility target."""
    earned = np.zeros(risk.stop - risk.start)
    history = risk.history
    start = risk.start
    for i in range(len(weights) if len(history) else 0):
        if weights[i] != 0:
            returns = history[risk.names[i], start:]
            weight = weights[i]
            for t in range(len(earned)):
                earned[t] += weight * returns[t]
    return earned


@part
def share_of_target(weights: np.ndarray, risk: Risk | None) -> float:
    """The volatility of `weights` over its target; 0 without one."""
    if risk is None:
        return 0.0
    total = 0.0
    for earned in _past_returns(weights, risk):
        total += earned * earned
    return np.sqrt(total / max(risk.stop - risk.start, 1)) / risk.volatility


@part
def share_of_margin(weights: np.ndarray, risk: Risk | None) -> float:
    """The margin on `weights` over its limit; 0 without one."""
    if risk is None:
        return 0.0
    total = 0.0
    for i in range(len(risk.margin_rates)):
        total += abs(weights[i]) * risk.margin_rates[i]
    return total / risk.margin


@part
def widened(risk: Risk | None, held: np.ndarray) -> Risk | None:
    """The same limits, moved out as far as `held` has drifted past them."""
    if risk is None:
        return None
    rows, loadings, lowest, highest, bits = risk.exposures
    below = measure(held, risk.exposures)
    above = np.zeros(len(bits))
    for k in range(len(bits)):
        below[k], above[k] = min(lowest[k], below[k]), max(highest[k], below[k])
    volatility = risk.volatility * max(share_of_target(held, risk), 1.0)
    margin = risk.margin * max(share_of_margin(held, risk), 1.0)
    exposures = Exposures(rows, loadings, below, above, bits)
    return Risk(
        risk.names, exposures, volatility, risk.history, risk.start, risk.stop, margin, risk.margin_rates
    )


@part
def cap_spending(risk: Risk | None, most: float) -> None:
    """Bound the weight of the assets that use cash, which is the first row of the exposures."""
    if risk is None:
        return
    risk.exposures.highest[0] = most


@part
def is_met(weights: np.ndarray, risk: Risk | None, slack: float) -> bool:
    if risk is None:
        return True
    values = measure(weights, risk.exposures)
    for k in range(len(values)):
        if not risk.exposures.lowest[k] - slack <= values[k] <= risk.exposures.highest[k] + slack:
            return False
    return max(share_of_target(weights, risk), share_of_margin(weights, risk)) <= 1 + slack


@part
def exposures_of(risk: Risk | None) -> Exposures | None:
    if risk is None:
        return None
    return risk.exposures


@part
def has_target(risk: Risk | None) -> bool:
    if risk is None:
        return False
    return len(risk.history) > 0


@part
def calm(weights: np.ndarray, anchor: np.ndarray, risk: Risk | None) -> None:
    """Move `weights` straight toward `anchor` until their volatility is on target, or as low as it gets."""
    if risk is None:
        return
    base = _past_returns(anchor, risk)
    whole = _past_returns(weights, risk)
    square = 0.0
    cross = 0.0
    excess = -len(base) * risk.volatility * risk.volatility
    for t in range(len(base)):
        square += (whole[t] - base[t]) * (whole[t] - base[t])
        cross += (whole[t] - base[t]) * base[t]
        excess += base[t] * base[t]
    if square > 0:
        share = min(max((np.sqrt(max(cross * cross - square * excess, 0.0)) - cross) / square, 0.0), 1.0)
        for i in range(len(weights)):
            weights[i] = anchor[i] + share * (weights[i] - anchor[i])
