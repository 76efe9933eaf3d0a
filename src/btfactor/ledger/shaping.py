"""Limits shape a trade: exposures give the nearest book, gross and volatility scale the book, and turnover
scales the trade.

Everything is in weights. A `box` holds each name's lowest and highest weight. They are equal for a name
that is pinned, because it cannot trade or must be sold.
"""

from typing import NamedTuple

import numpy as np

from btfactor.ledger import codes
from btfactor.ledger.compiled import part
from btfactor.ledger.projection import TOLERANCE, Exposures, measure, project

_SLACK = 100 * TOLERANCE


class Bounds(NamedTuple):
    """`Limits` as numbers, infinite where there is none, and arrays, empty where unused."""

    gross: float
    position: float
    turnover: float
    long_only: bool
    exposures: Exposures
    """Its last loadings change with the bar, and are taken from `loadings`."""
    loadings: np.ndarray
    """Factors x bars x assets."""
    volatility: float
    """Per bar."""
    history: np.ndarray
    """Assets x bars of returns without gaps. Volatility is measured on `window` of them."""
    window: int
    shortable: np.ndarray
    largest_fills: np.ndarray
    """Bars x assets, in currency."""


class _Risk(NamedTuple):
    """The limits on the whole book on one bar."""

    gross: float
    exposures: Exposures
    volatility: float
    history: np.ndarray
    start: int
    stop: int


@part
def _copy(values: np.ndarray, into: np.ndarray) -> np.ndarray:
    # A slice assignment takes numba seconds to compile.
    for i in range(len(values)):
        into[i] = values[i]
    return into


@part
def _distance(weights: np.ndarray, origin: np.ndarray) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += abs(weights[i] - origin[i])
    return total


@part
def _gross(weights: np.ndarray) -> float:
    total = 0.0
    for weight in weights:
        total += abs(weight)
    return total


@part
def _past_returns(weights: np.ndarray, risk: _Risk) -> np.ndarray:
    """What `weights` would have earned on each bar of the window; nothing without a volatility target."""
    earned, history, start = np.zeros(risk.stop - risk.start), risk.history, risk.start
    for i in range(len(history)):
        if weights[i] != 0:
            returns, weight = history[i, start:], weights[i]
            for t in range(len(earned)):
                earned[t] += weight * returns[t]
    return earned


@part
def _volatility(weights: np.ndarray, risk: _Risk) -> float:
    total = 0.0
    for earned in _past_returns(weights, risk):
        total += earned * earned
    return np.sqrt(total / max(risk.stop - risk.start, 1))


@part
def _is_safe(weights: np.ndarray, box: np.ndarray, risk: _Risk) -> bool:
    for i in range(len(weights)):
        if not box[0, i] - TOLERANCE <= weights[i] <= box[1, i] + TOLERANCE:
            return False
    values = measure(weights, risk.exposures)
    for k in range(len(values)):
        if not risk.exposures.lowest[k] - _SLACK <= values[k] <= risk.exposures.highest[k] + _SLACK:
            return False
    return _gross(weights) <= risk.gross + _SLACK and _volatility(weights, risk) <= risk.volatility + _SLACK


@part
def _pull_back(weights: np.ndarray, anchor: np.ndarray, origin: np.ndarray, budget: float) -> None:
    """Move `weights` straight toward `anchor` until they are within `budget` of `origin`, or reach it."""
    share = 1.0
    # The distance is convex and piecewise linear in the share, so Newton's steps from 1 end exactly.
    for _ in range(100):
        distance = slope = 0.0
        for i in range(len(weights)):
            gap = anchor[i] + share * (weights[i] - anchor[i]) - origin[i]
            distance += abs(gap)
            slope += np.sign(gap) * (weights[i] - anchor[i])
        if distance <= budget + TOLERANCE or share == 0:
            break
        share = max(share - (distance - budget) / slope, 0.0) if slope > 0 else 0.0
    for i in range(len(weights)):
        weights[i] = anchor[i] + share * (weights[i] - anchor[i])


@part
def _calm(weights: np.ndarray, anchor: np.ndarray, risk: _Risk) -> None:
    """Move `weights` straight toward `anchor` until their volatility is on target, or as low as it gets."""
    base, whole = _past_returns(anchor, risk), _past_returns(weights, risk)
    square, cross, excess = 0.0, 0.0, -len(base) * risk.volatility * risk.volatility
    for t in range(len(base)):
        square += (whole[t] - base[t]) * (whole[t] - base[t])
        cross += (whole[t] - base[t]) * base[t]
        excess += base[t] * base[t]
    if square > 0:
        share = min(max((np.sqrt(max(cross * cross - square * excess, 0.0)) - cross) / square, 0.0), 1.0)
        for i in range(len(weights)):
            weights[i] = anchor[i] + share * (weights[i] - anchor[i])


@part
def _make_safe(weights: np.ndarray, box: np.ndarray, risk: _Risk) -> int:
    code = project(weights, box, risk.exposures)
    too_large = _gross(weights) > risk.gross + TOLERANCE
    if too_large or _volatility(weights, risk) > risk.volatility + TOLERANCE:
        # Scaling toward the smallest allowed book, usually the empty one, keeps the other bounds.
        smallest = np.zeros(len(weights))
        project(smallest, box, risk.exposures)
        if too_large:
            _pull_back(weights, smallest, np.zeros(len(weights)), risk.gross)
            code |= codes.GROSS_BOUND
        if not too_large or _volatility(weights, risk) > risk.volatility + TOLERANCE:
            _calm(weights, smallest, risk)
            code |= codes.VOLATILITY_BOUND
    return code


@part
def _lever(weights: np.ndarray, box: np.ndarray, risk: _Risk) -> int:
    """Scale a calm book up. Exposures are met first, since a hedged book is calmer than the request."""
    code = project(weights, box, risk.exposures)
    volatility = _volatility(weights, risk)
    if not 0 < volatility < risk.volatility - TOLERANCE:
        return code
    wanted, allowed = risk.volatility / volatility, risk.gross / _gross(weights)
    for i in range(len(weights)):
        weights[i] *= max(min(wanted, allowed), 1.0)
    code |= codes.VOLATILITY_BOUND if allowed > 1 + TOLERANCE else 0
    return code | (codes.GROSS_BOUND if allowed < wanted else 0)


@part
def _fit(weights: np.ndarray, held: np.ndarray, boxes: np.ndarray, risk: _Risk, turnover: float) -> int:
    """Meet the risk limits within `boxes[0]`, then the turnover cap within `boxes[1]`."""
    code = _make_safe(weights, boxes[0], risk)
    if _distance(weights, held) > turnover + TOLERANCE:
        code |= codes.TURNOVER_BOUND
        scaled = _copy(weights, np.zeros(len(held)))
        _pull_back(scaled, held, held, turnover)
        if _is_safe(scaled, boxes[1], risk):
            _copy(scaled, weights)
        else:
            # Risk comes first: repair what is held, then spend what is left of the cap on the request.
            repaired = _copy(held, scaled)
            _make_safe(repaired, boxes[1], risk)
            _pull_back(weights, repaired, held, turnover)
            if _distance(weights, held) > turnover + _SLACK:
                code |= codes.TURNOVER_BREACHED
    return code


@part
def _risk_on(t: int, weights: np.ndarray, held: np.ndarray, bounds: Bounds) -> _Risk:
    """The limits of bar t, for the names that are wanted or held."""
    rows, loadings, lowest, highest, bits = bounds.exposures
    lowest, highest = _copy(lowest, np.zeros(len(bits))), _copy(highest, np.zeros(len(bits)))
    for factor in range(len(bounds.loadings)):
        # Loadings of at most 1 let one tolerance serve a beta and a market capitalisation.
        m, today, largest = len(rows) - len(bounds.loadings) + factor, bounds.loadings[factor, t], 1e-300
        for i in range(len(held)):
            loadings[m, i] = today[i] if weights[i] != 0 or held[i] != 0 else 0.0
            largest = max(largest, abs(loadings[m, i]))
        for i in range(len(held)):
            loadings[m, i] /= largest
        # No book reaches these clips, which keep the bounds of a factor without loadings finite.
        lowest[rows[m, 0]] = min(lowest[rows[m, 0]] / largest, 1e6)
        highest[rows[m, 0]] = max(highest[rows[m, 0]] / largest, -1e6)
    exposures = Exposures(rows, loadings, lowest, highest, bits)
    start, stop = (max(t + 1 - bounds.window, 1), t + 1) if len(bounds.history) else (0, 0)
    return _Risk(bounds.gross, exposures, bounds.volatility, bounds.history, start, stop)


@part
def _widened(risk: _Risk, held: np.ndarray) -> _Risk:
    """The same limits, moved out as far as `held` has drifted past them."""
    rows, loadings, lowest, highest, bits = risk.exposures
    below, above = measure(held, risk.exposures), np.zeros(len(bits))
    for k in range(len(bits)):
        below[k], above[k] = min(lowest[k], below[k]), max(highest[k], below[k])
    gross, volatility = max(risk.gross, _gross(held)), max(risk.volatility, _volatility(held, risk))
    exposures = Exposures(rows, loadings, below, above, bits)
    return _Risk(gross, exposures, volatility, risk.history, risk.start, risk.stop)


@part
def _name_bounds(
    t: int, weights: np.ndarray, held: np.ndarray, pinned: np.ndarray, bounds: Bounds, reasons: np.ndarray
) -> tuple[np.ndarray, int]:
    """Three boxes: for the request, for a book that the turnover cap leaves half-traded, and for any book."""
    boxes, code, shortable = np.zeros((3, 2, len(weights))), 0, bounds.shortable
    floor, ceiling = 0.0 if bounds.long_only else -bounds.position, bounds.position
    for i in range(len(weights)):
        lowest, weight = floor, weights[i]
        if len(shortable) and not shortable[t, i] and min(held[i], 0.0) > floor:
            lowest = min(held[i], 0.0)
            reasons[i] |= codes.NOT_SHORTABLE if weight < lowest - TOLERANCE else 0
        elif not pinned[i] and weight < floor - TOLERANCE:
            code |= codes.LONG_ONLY_BOUND if bounds.long_only else codes.POSITION_BOUND
        code |= codes.POSITION_BOUND if not pinned[i] and weight > ceiling + TOLERANCE else 0
        # No limit opens a position in a name that the strategy left at zero.
        fixed = (pinned[i] or weight == 0, pinned[i] or (weight == 0 and held[i] == 0), False)
        for kind in range(3):
            boxes[kind, 0, i], boxes[kind, 1, i] = (weight, weight) if fixed[kind] else (lowest, ceiling)
    return boxes, code


@part
def _cap(
    weights: np.ndarray, held: np.ndarray, boxes: np.ndarray, largest_fills: np.ndarray, equity: float
) -> None:
    """Narrow the boxes to what can be filled on this bar. A name that the limits took to zero stays there."""
    for i in range(len(weights)):
        room = largest_fills[i] / equity
        for kind in range(2):
            for side in range(2):
                bound = 0.0 if weights[i] == 0 and (kind == 0 or held[i] == 0) else boxes[kind, side, i]
                boxes[kind, side, i] = min(max(bound, held[i] - room), held[i] + room)


@part
def shape(
    t: int,
    weights: np.ndarray,
    pinned: np.ndarray,
    positions: np.ndarray,
    equity: float,
    bounds: Bounds,
    partial: bool,
    standing: np.ndarray,
    reasons: np.ndarray,
) -> int:
    """Turn requested `weights` into allowed ones, in place, and return the reason code. NaN is no order.

    A `partial` trade has orders for a few names only. It must not worsen a bound that the rest of the book
    has drifted past, but it is not bent to repair one. What the participation cap holds up is left
    `standing`, and so is what had to wait with it for the limits to hold.
    """
    count = len(weights)
    held = np.zeros(count)
    for i in range(count):
        held[i] = positions[i] / equity
        if np.isnan(weights[i]):
            weights[i], pinned[i] = held[i], True
    boxes, code = _name_bounds(t, weights, held, pinned, bounds, reasons)
    strict = _risk_on(t, weights, held, bounds)
    risk = _widened(strict, held) if partial else strict
    if len(bounds.history) and not partial:
        code |= _lever(weights, boxes[0], risk)
    code |= _fit(weights, held, boxes, risk, bounds.turnover)

    for i in range(count if len(bounds.largest_fills) else 0):
        if abs(weights[i] - held[i]) > bounds.largest_fills[t, i] / equity + TOLERANCE:
            code |= codes.PARTICIPATION_BOUND
            reasons[i] |= 0 if partial else codes.CAPPED
    if code & codes.PARTICIPATION_BOUND:
        goal = _copy(weights, np.zeros(count))
        _cap(weights, held, boxes, bounds.largest_fills[t], equity)
        code = code & ~codes.TURNOVER_BREACHED | _fit(weights, held, boxes, risk, bounds.turnover)
        for i in range(count):
            standing[i] = goal[i] if abs(weights[i] - goal[i]) > TOLERANCE else standing[i]

    code |= 0 if _is_safe(weights, boxes[2], strict) else codes.RISK_BREACHED
    for i in range(count):
        weights[i] = np.nan if weights[i] == held[i] else weights[i]
    return code
