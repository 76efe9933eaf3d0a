"""Formulas as one graph, in which equal terms are one node and so are computed once."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from btfactor.features.formulas.kernels.codes import Code

BAR = "<bar>"
"""The input that numbers the bars."""

_FOLDED: dict[Code, Callable[..., Any]] = {
    Code.ADD: np.add,
    Code.SUBTRACT: np.subtract,
    Code.MULTIPLY: np.multiply,
    Code.DIVIDE: np.divide,
    Code.POWER: np.power,
    Code.MAXIMUM: np.maximum,
    Code.MINIMUM: np.minimum,
    Code.ABS: np.abs,
    Code.SQRT: np.sqrt,
    Code.LOG: np.log,
    Code.EXP: np.exp,
    Code.FLOOR: np.floor,
}


class Term(NamedTuple):
    operation: Code | str | Callable[..., np.ndarray]
    """An instruction, the name of an input, or a function of whole panels."""
    operands: tuple[Value, ...] = ()
    numbers: tuple[float, ...] = ()
    looks_back: int = 0
    """Earlier bars of its operands that it reads."""


class Graph:
    """Terms in an order in which each comes after its operands."""

    def __init__(self, bars: int) -> None:
        self.all_bars = 1 << bars.bit_length()
        """A window over all of history. More data would double it, which changes no bit of any merge."""
        self.terms: list[Term] = []
        self.history: list[int] = []
        """Per term: how many earlier bars of the inputs it depends on."""
        self.memo: dict[Hashable, Value] = {}
        self._nodes: dict[Term, int] = {}

    def add(self, term: Term) -> Value:
        if term not in self._nodes:
            self._nodes[term] = len(self.terms)
            self.terms.append(term)
            self.history.append(term.looks_back + max((each.history for each in term.operands), default=0))
        return Value(self, self._nodes[term])

    def input(self, name: str) -> Value:
        return self.add(Term(name))

    def constant(self, number: float) -> Value:
        return self.add(Term(Code.CONSTANT, (), (float(number) if math.isfinite(number) else math.nan,)))


@dataclass(frozen=True, slots=True)
class Value:
    """A node's bars x assets values, `lag` bars ago. A lag costs nothing: it is an offset into the node."""

    graph: Graph
    node: int
    lag: int = 0

    @property
    def term(self) -> Term:
        return self.graph.terms[self.node]

    @property
    def history(self) -> int:
        return self.graph.history[self.node] + self.lag

    @property
    def number(self) -> float | None:
        """The value, if it is a constant."""
        return self.term.numbers[0] if self.term.operation is Code.CONSTANT else None

    def ago(self, bars: int) -> Value:
        return Value(self.graph, self.node, self.lag + bars)

    def apply(self, code: Code, *others: Value | float, numbers: tuple[float, ...] = ()) -> Value:
        operands = (
            self,
            *(each if isinstance(each, Value) else self.graph.constant(each) for each in others),
        )
        if code in _FOLDED and all(each.number is not None for each in operands):
            with np.errstate(all="ignore"):
                return self.graph.constant(_FOLDED[code](*(each.number for each in operands)))
        return self.graph.add(Term(code, operands, numbers))

    def affine(self, scale: float, shift: float = 0.0) -> Value:
        if self.number is not None:
            return self.graph.constant(self.number * scale + shift)
        return self if (scale, shift) == (1, 0) else self.apply(Code.AFFINE, numbers=(scale, shift))

    def require(self, other: Value, least: float, otherwise: float = math.nan) -> Value:
        """These values where `other` is at least `least`."""
        return self.apply(Code.REQUIRE, other, numbers=(least, otherwise))

    def dated(self) -> Value:
        """The same, but missing before the first bar, where a constant or a filled gap is not."""
        return self.require(self.graph.input(BAR), 0)

    def __add__(self, other: Value | float) -> Value:
        if (number := _number(other)) is not None:
            return self.affine(1.0, number)
        assert isinstance(other, Value)
        return self.apply(Code.ADD, other) if self.number is None else other + self

    def __sub__(self, other: Value | float) -> Value:
        if (number := _number(other)) is not None:
            return self.affine(1.0, -number)
        assert isinstance(other, Value)
        return self.apply(Code.SUBTRACT, other) if self.number is None else other.affine(-1.0, self.number)

    def __mul__(self, other: Value | float) -> Value:
        if (number := _number(other)) is not None:
            return self.affine(number)
        assert isinstance(other, Value)
        return self.apply(Code.MULTIPLY, other) if self.number is None else other * self

    def __truediv__(self, other: Value | float) -> Value:
        return self.apply(Code.DIVIDE, other)

    def __neg__(self) -> Value:
        return self.affine(-1.0)


def _number(value: Value | float) -> float | None:
    return value.number if isinstance(value, Value) else float(value)


def ancestors(terms: Sequence[Term], values: Iterable[Value], given: Container[int] = ()) -> list[int]:
    """The nodes behind `values`, operands first. What lies behind the `given` nodes is left out."""
    found: set[int] = set()
    waiting = [value.node for value in values]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            if node not in given:
                waiting += [each.node for each in terms[node].operands]
    return sorted(found)
