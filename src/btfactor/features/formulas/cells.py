"""Operators on single cells. True is 1, false is 0, and what cannot be known is missing."""

import math
from collections.abc import Callable
from functools import reduce

from btfactor.features.formulas.graph import Value
from btfactor.features.formulas.kernels.codes import Code


def _instruction(code: Code) -> Callable[..., Value]:
    return lambda x, *others: x.apply(code, *others)


absolute = _instruction(Code.ABS)
sqrt = _instruction(Code.SQRT)
log = _instruction(Code.LOG)
exp = _instruction(Code.EXP)
floor = _instruction(Code.FLOOR)
maximum = _instruction(Code.MAXIMUM)
minimum = _instruction(Code.MINIMUM)
less = _instruction(Code.LESS)
equal = _instruction(Code.EQUAL)
where = _instruction(Code.WHERE)


def sign(x: Value) -> Value:
    zero = x.graph.constant(0)
    return less(zero, x) - less(x, zero)


def power(x: Value, y: Value) -> Value:
    if y.number == 2:
        return x * x
    return sqrt(x) if y.number == 0.5 else x.apply(Code.POWER, y)


def signed_power(x: Value, y: Value) -> Value:
    return sign(x) * power(absolute(x), y)


def clip(x: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(x, low), high)


def positive(x: Value) -> Value:
    return x.require(x, math.ulp(0.0))


def greater(x: Value, y: Value) -> Value:
    return less(y, x)


def at_most(x: Value, y: Value) -> Value:
    return less(y, x).affine(-1, 1)


def at_least(x: Value, y: Value) -> Value:
    return less(x, y).affine(-1, 1)


def unequal(x: Value, y: Value) -> Value:
    return equal(x, y).affine(-1, 1)


def negation(x: Value) -> Value:
    return x.apply(Code.EQUAL, 0)


def both(x: Value, y: Value) -> Value:
    return x.apply(Code.AND, y).dated()


def either(x: Value, y: Value) -> Value:
    return negation(both(negation(x), negation(y)))


def is_missing(x: Value) -> Value:
    return x.apply(Code.PRESENT).affine(-1, 1).dated()


def coalesce(x: Value, *others: Value) -> Value:
    return reduce(lambda best, other: best.apply(Code.COALESCE, other), others, x).dated()
