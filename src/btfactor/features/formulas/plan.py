"""From a graph to tapes of instructions, with the steps across assets between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from btfactor.features.formulas.graph import Graph, Term, Value, ancestors
from btfactor.features.formulas.kernels.codes import LANES, OPERANDS, Code

# Each step across assets holds whole panels, so formulas that have many are run a few at a time.
_STEPS_IN_A_BATCH = 8


class Tape(NamedTuple):
    lines: np.ndarray
    """Per instruction: the code, the earlier bars to give, and the result's and operands' registers."""
    lags: np.ndarray
    numbers: np.ndarray
    registers: int
    steps: list[int]
    """The nodes that are computed across assets once the tape has saved their operands."""

    def laid_out(self, earlier: int, height: int) -> np.ndarray:
        """The instructions for registers of `height` rows, of which the first `earlier` are history."""
        first_rows = earlier - self.lines[:, 1:2]
        cells = (self.lines[:, 2:] * height + first_rows - self.lags) * LANES
        return np.hstack([self.lines[:, :1], first_rows, cells])


class Batch:
    """How to compute some formulas, given as {row of the output: value}."""

    def __init__(self, graph: Graph, outputs: Mapping[int, Value]) -> None:
        self.terms = terms = graph.terms
        nodes = ancestors(terms, outputs.values())
        self.inputs = [node for node in nodes if isinstance(terms[node].operation, str)]
        self.steps = [node for node in nodes if callable(terms[node].operation)]
        self.reach = _reach(terms, nodes, outputs.values())
        """Per node: how many bars before the first wanted one it must have."""
        self.earlier = max(self.reach.values())
        self.panels = {Value(graph, node): slot for slot, node in enumerate(self.inputs + self.steps)}
        self.loaded = {value.node: slot for value, slot in self.panels.items()}

        depth: dict[int, int] = {}
        for node in nodes:
            below = max((depth[each.node] for each in terms[node].operands), default=0)
            depth[node] = below + callable(terms[node].operation)
        self.tapes = []
        for level in range(max(depth.values()) + 1):
            steps = [node for node in self.steps if depth[node] == level + 1]
            emitted = [(row, value) for row, value in outputs.items() if depth[value.node] == level]
            sinks = [(Term(Code.EMIT, (value,), (row,)), 0) for row, value in emitted] + self._saves(steps)
            self.tapes.append(self._tape(sinks, steps))

    def _saves(self, steps: list[int]) -> list[tuple[Term, int]]:
        saves = []
        for value in dict.fromkeys(each for node in steps for each in self.terms[node].operands):
            if value not in self.panels:
                self.panels[value] = len(self.panels)
                saves.append(
                    (Term(Code.SAVE, (value,), (self.panels[value],)), self.reach[value.node] - value.lag)
                )
        return saves

    def _tape(self, sinks: list[tuple[Term, int]], steps: list[int]) -> Tape:
        """A result leaves as soon as it is known, and its register is reused while still in the cache."""
        leaving = defaultdict(list)
        for sink, reach in sinks:
            leaving[sink.operands[0].node].append((-1, sink, reach))
        program = []
        for node in ancestors(self.terms, (sink.operands[0] for sink, _ in sinks), self.loaded):
            term = Term(Code.LOAD, (), (self.loaded[node],)) if node in self.loaded else self.terms[node]
            program += [(node, term, self.reach[node]), *leaving[node]]
        last_use = {each.node: step for step, (_, term, _) in enumerate(program) for each in term.operands}

        lines = np.zeros((len(program), 3 + OPERANDS), np.int64)
        lags = np.zeros((len(program), 1 + OPERANDS), np.int64)
        numbers = np.zeros((len(program), 2))
        held: dict[int, int] = {}
        free: list[int] = []
        for step, (node, term, reach) in enumerate(program):
            if node >= 0:
                held[node] = free.pop() if free else len(held)
            assert isinstance(term.operation, Code)
            line = [term.operation, reach, held.get(node, 0), *(held[each.node] for each in term.operands)]
            lines[step, : len(line)] = line
            lags[step, 1 : 1 + len(term.operands)] = [each.lag for each in term.operands]
            numbers[step, : len(term.numbers)] = term.numbers
            free += [held.pop(each) for each in {x.node for x in term.operands} if last_use[each] == step]
        return Tape(lines, lags, numbers, len(held) + len(free), steps)


def _reach(terms: Sequence[Term], nodes: list[int], outputs: Iterable[Value]) -> dict[int, int]:
    reach = dict.fromkeys(nodes, 0)
    for value in outputs:
        reach[value.node] = max(reach[value.node], value.lag)
    for node in reversed(nodes):
        for each in terms[node].operands:
            reach[each.node] = max(reach[each.node], reach[node] + terms[node].looks_back + each.lag)
    return reach


def batches(graph: Graph, values: Sequence[Value]) -> Iterator[Batch]:
    """All formulas that need no other asset form one batch. The rest follow in their order."""
    steps_behind: list[frozenset[int]] = []
    for node, term in enumerate(graph.terms):
        own = frozenset([node] if callable(term.operation) else [])
        steps_behind.append(own.union(*(steps_behind[each.node] for each in term.operands)))
    if alone := {row: value for row, value in enumerate(values) if not steps_behind[value.node]}:
        yield Batch(graph, alone)
    outputs: dict[int, Value] = {}
    steps: frozenset[int] = frozenset()
    for row, value in enumerate(values):
        if needed := steps_behind[value.node]:
            if outputs and not needed <= steps and len(steps | needed) > _STEPS_IN_A_BATCH:
                yield Batch(graph, outputs)
                outputs = {}
                steps = frozenset()
            outputs[row] = value
            steps |= needed
    if outputs:
        yield Batch(graph, outputs)
