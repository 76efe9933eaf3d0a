"""A window's statistics, merged from those of an older and a newer part.

A window of n bars takes about log2(n) merges, and windows share their parts: 60 bars are 30 and 30. Nothing
is ever taken out of a sum. So nothing drifts, an outlier leaves no trace once it has left the window, and a
constant has a deviation of exactly 0. The moments follow Chan, Golub and LeVeque (1979) and Pebay (2008).
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from btfactor.features.formulas.graph import BAR, Value
from btfactor.features.formulas.kernels.codes import Code


def _remembered(function: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(function)
    def remembered(first: Value, *others: Any) -> Value:
        key = (function, first, *others)
        if key not in first.graph.memo:
            first.graph.memo[key] = function(first, *others)
        return first.graph.memo[key]

    return remembered


def split(bars: int) -> tuple[int, int]:
    """The lengths of the older and the newer part. Most windows are whole weeks, so they split into those."""
    if bars % 2 == 0:
        return bars // 2, bars // 2
    newer = 5 if bars % 5 == 0 and bars > 5 else 1
    return bars - newer, newer


def _parts(statistic: Callable[..., Value], *arguments: Any, bars: int) -> tuple[Value, Value]:
    older, newer = split(bars)
    return statistic(*arguments, older).ago(newer), statistic(*arguments, newer)


def presence(x: Value) -> Value:
    """1 where there is a value, else 0. Terms with the same gaps get one node, and share their counts."""
    while True:
        operation, operands = x.term[:2]
        bound = operands[1].number if operation in (Code.MAXIMUM, Code.MINIMUM) else None
        if operation is not Code.ABS and (bound is None or math.isnan(bound)):
            return x.apply(Code.PRESENT)
        x = operands[0].ago(x.lag)


@_remembered
def joined(x: Value, join: Callable[[Value, Value], Value], bars: int) -> Value:
    """A statistic that `join(older, newer)` makes from the same statistic of the two parts."""
    return x if bars == 1 else join(*_parts(joined, x, join, bars=bars))


def total(x: Value, bars: int) -> Value:
    """The sum of values that have no gaps."""
    return joined(x, Value.__add__, bars)


@_remembered
def ramp(x: Value, bars: int) -> Value:
    """The sum with weights from 1 on the oldest bar to `bars` on the newest."""
    if bars == 1:
        return x
    older, newer = _parts(ramp, x, bars=bars)
    older_bars, newer_bars = split(bars)
    return older + newer + total(x, newer_bars) * older_bars


@_remembered
def faded(x: Value, keep: float, bars: int) -> Value:
    """The sum with each bar weighing `keep` times as much as the next."""
    if bars == 1:
        return x
    older, newer = _parts(faded, x, keep, bars=bars)
    return older * keep ** split(bars)[1] + newer


@_remembered
def highest(x: Value, bars: int) -> Value:
    if bars == 1:
        return x
    older, newer = _parts(highest, x, bars=bars)
    return older.apply(Code.HIGHER, newer, older, newer)


@_remembered
def bar_of_highest(x: Value, last_of_ties: bool, bars: int) -> Value:
    if bars == 1:
        return x.graph.input(BAR)
    older, newer = _parts(highest, x, bars=bars)
    older_bar, newer_bar = _parts(bar_of_highest, x, last_of_ties, bars=bars)
    if last_of_ties:
        return newer.apply(Code.HIGHER, older, newer_bar, older_bar)
    return older.apply(Code.HIGHER, newer, older_bar, newer_bar)


def _share(present: Value, bars: int) -> Value:
    """The newer part's share of the values."""
    older, newer = _parts(total, present, bars=bars)
    return older.apply(Code.SHARE, newer)


def _gap_weight(present: Value, bars: int) -> Value:
    return _parts(total, present, bars=bars)[0] * _share(present, bars)


@_remembered
def mean(x: Value, present: Value, bars: int) -> Value:
    """Over the bars marked `present`; 0 if there are none."""
    if bars == 1:
        return x.require(present, 1, 0.0)
    older, newer = _parts(mean, x, present, bars=bars)
    return older.apply(Code.BLEND, newer, _share(present, bars))


@_remembered
def comoment(x: Value, y: Value, present: Value, bars: int) -> Value:
    """The sum of products of distances from the two means."""
    if bars == 1:
        return x.graph.constant(0)
    older, newer = _parts(comoment, x, y, present, bars=bars)
    means = *_parts(mean, x, present, bars=bars), *_parts(mean, y, present, bars=bars)
    return older.apply(Code.COMOMENT, newer, *means, _gap_weight(present, bars))


@_remembered
def moment(x: Value, present: Value, power: int, bars: int) -> Value:
    """The sum of the third or fourth powers of distances from the mean."""
    if bars == 1:
        return x.graph.constant(0)
    older, newer = _parts(moment, x, present, power, bars=bars)
    older_mean, newer_mean = _parts(mean, x, present, bars=bars)
    older_squares, newer_squares = _parts(comoment, x, x, present, bars=bars)
    gap = newer_mean - older_mean
    p = _share(present, bars)
    q = p.affine(-1, 1)
    between = gap * gap * _gap_weight(present, bars)
    if power == 3:
        return older + newer + gap * (between * (q - p) + (q * newer_squares - p * older_squares) * 3)
    older_cubes, newer_cubes = _parts(moment, x, present, 3, bars=bars)
    squares = between * (q * q - p * q + p * p) + (q * q * newer_squares + p * p * older_squares) * 6
    return older + newer + gap * (gap * squares + (q * newer_cubes - p * older_cubes) * 4)
