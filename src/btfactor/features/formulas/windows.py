"""Time-series operators. A window ends today and skips missing values, which keep their place in time."""

import math
from typing import NamedTuple

from btfactor.features.formulas import cells, merging
from btfactor.features.formulas.graph import BAR, Term, Value
from btfactor.features.formulas.kernels.codes import Code

# Where an exponential average stops: older bars could not move a float32.
_NEGLIGIBLE_WEIGHT = 1e-10


class Window(NamedTuple):
    bars: int
    fewest: int
    """With fewer values than this, the result is missing."""


def _count(x: Value, window: Window) -> Value:
    return merging.total(merging.presence(x), window.bars)


def _enough(result: Value, x: Value, window: Window) -> Value:
    return result.require(_count(x, window), window.fewest)


def _filled(x: Value, neutral: float = 0.0) -> Value:
    return x.require(merging.presence(x), 1, neutral)


def _scan(code: Code, window: Window, *operands: Value, share: float = 0.0) -> Value:
    return operands[0].graph.add(Term(code, operands, (window.bars, share), window.bars - 1))


def _is_condition(x: Value) -> bool:
    while x.term.operation in (Code.COALESCE, Code.REQUIRE, Code.AFFINE):
        x = x.term.operands[0]
    return x.term.operation in (Code.LESS, Code.EQUAL, Code.AND, Code.PRESENT)


def delta(x: Value, lag: int) -> Value:
    return x - x.ago(lag)


def count(x: Value, window: Window) -> Value:
    return _count(x, window).dated()


def backfill(x: Value, window: Window) -> Value:
    return merging.joined(x, lambda older, newer: newer.apply(Code.COALESCE, older), window.bars)


def total(x: Value, window: Window) -> Value:
    return _enough(merging.total(_filled(x), window.bars), x, window)


def whole_total(x: Value, window: Window) -> Value:
    """The sum with each gap counted at the mean. WorldQuant's alphas write a mean as `sum(x, 8) / 8`."""
    return total(x, window) * (x.graph.constant(window.bars) / _count(x, window))


def product(x: Value, window: Window) -> Value:
    return _enough(merging.joined(_filled(x, 1.0), Value.__mul__, window.bars), x, window)


def mean(x: Value, window: Window) -> Value:
    if _is_condition(x):
        # Whole numbers add up exactly, so equal shares tie whatever the order of their bars.
        return total(x, window) / _count(x, window)
    return _enough(merging.mean(x, merging.presence(x), window.bars), x, window)


def variance(x: Value, window: Window) -> Value:
    squares = merging.comoment(x, x, merging.presence(x), window.bars)
    return _enough(squares / (_count(x, window) - 1), x, window)


def deviation(x: Value, window: Window) -> Value:
    return cells.sqrt(variance(x, window))


def zscore(x: Value, window: Window) -> Value:
    return (x - mean(x, window)) / deviation(x, window)


def mean_deviation(x: Value, window: Window) -> Value:
    return _enough(_scan(Code.DEVIATION, window, x, mean(x, window)) / _count(x, window), x, window)


def skew(x: Value, window: Window) -> Value:
    n = _count(x, window)
    cubes = merging.moment(x, merging.presence(x), 3, window.bars)
    return cubes / (variance(x, window) * deviation(x, window)) * n / ((n - 1) * (n - 2))


def kurtosis(x: Value, window: Window) -> Value:
    n = _count(x, window)
    spread = variance(x, window)
    fourths = merging.moment(x, merging.presence(x), 4, window.bars) / (spread * spread)
    return (fourths * n * (n + 1) / (n - 1) - (n - 1) * (n - 1) * 3) / ((n - 2) * (n - 3))


def highest(x: Value, window: Window) -> Value:
    found = merging.highest(x, window.bars)
    return found if window.fewest == 1 else _enough(found, x, window)


def lowest(x: Value, window: Window) -> Value:
    return -highest(-x, window)


def place_of_highest(x: Value, window: Window) -> Value:
    place = merging.bar_of_highest(x, False, window.bars) - x.graph.input(BAR) + window.bars
    return place.require(highest(x, window), -math.inf)


def place_of_lowest(x: Value, window: Window) -> Value:
    return place_of_highest(-x, window)


def bars_since_highest(x: Value, window: Window) -> Value:
    age = x.graph.input(BAR) - merging.bar_of_highest(x, True, window.bars)
    return age.require(highest(x, window), -math.inf)


def bars_since_lowest(x: Value, window: Window) -> Value:
    return bars_since_highest(-x, window)


def rank(x: Value, window: Window) -> Value:
    return _enough((_scan(Code.RANK, window, x) + 0.5) / _count(x, window), x, window)


def quantile(x: Value, window: Window, share: float) -> Value:
    found = _scan(Code.QUANTILE, window, x, _count(x, window), share=share)
    return found if window.fewest == 1 else _enough(found, x, window)


def median(x: Value, window: Window) -> Value:
    return quantile(x, window, 0.5)


def linear_decay(x: Value, window: Window) -> Value:
    weights = merging.ramp(merging.presence(x), window.bars)
    return _enough(merging.ramp(_filled(x), window.bars) / weights, x, window)


def exponential_mean(x: Value, keep: float) -> Value:
    """Each bar weighs `keep` times as much as the next."""
    needed = math.log(_NEGLIGIBLE_WEIGHT) / math.log(keep) if keep > _NEGLIGIBLE_WEIGHT else 1
    bars = min(1 << math.ceil(math.log2(needed)), x.graph.all_bars)
    return merging.faded(_filled(x), keep, bars) / merging.faded(merging.presence(x), keep, bars)


def exponential_decay(x: Value, window: Window) -> Value:
    return _enough(exponential_mean(x, 1 - 2 / (window.bars + 1)), x, window)


class Pair:
    """The regression of `y` on `x`, or on time, over a window's bars that have both."""

    def __init__(self, y: Value, x: Value | None, window: Window) -> None:
        self.y = y
        self.x = y.graph.input(BAR) if x is None else x
        self.window = window
        self.present = merging.presence(y) if x is None else merging.presence(y) * merging.presence(x)
        self.count = merging.total(self.present, window.bars)

    def products(self, first: Value, second: Value) -> Value:
        return merging.comoment(first, second, self.present, self.window.bars)

    def _enough(self, result: Value) -> Value:
        return result.require(self.count, max(self.window.fewest, 2))

    def covariance(self) -> Value:
        return self._enough(self.products(self.y, self.x) / (self.count - 1))

    def correlation(self) -> Value:
        spread = cells.sqrt(self.products(self.y, self.y) * self.products(self.x, self.x))
        # A perfect fit must come out at exactly 1, or a later rank would sort its rounding errors.
        found = self.products(self.y, self.x) / spread * (1 + 1e-13)
        return self._enough(found.apply(Code.MAXIMUM, -1).apply(Code.MINIMUM, 1))

    def slope(self) -> Value:
        return self._enough(self.products(self.y, self.x) / self.products(self.x, self.x))

    def rsquare(self) -> Value:
        return self.correlation() * self.correlation()

    def residual(self) -> Value:
        y, x = (each - merging.mean(each, self.present, self.window.bars) for each in (self.y, self.x))
        return y - self.slope() * x
