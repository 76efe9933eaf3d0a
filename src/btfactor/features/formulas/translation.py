"""From formulas' texts to one graph."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, reduce
from typing import Any, NoReturn

import numpy as np

from btfactor.data.clock import Clock
from btfactor.data.restated import REMEDY, UNADJUSTED_CLOSE
from btfactor.errors import did_you_mean
from btfactor.features.formulas import across, cells, operators
from btfactor.features.formulas.characteristics import CHARACTERISTICS, DEFINITIONS
from btfactor.features.formulas.graph import Graph, Term, Value
from btfactor.features.formulas.names import Namespace, UnknownName
from btfactor.features.formulas.operators import ALIASES, OURS, QLIB, Operator, step
from btfactor.features.formulas.source import PanelSource, bars_months_ago
from btfactor.features.formulas.syntax import THEN, Formula, MissingField, parse, public
from btfactor.features.formulas.windows import Window
from btfactor.words import counted

MOST_TERMS = 50_000
MOST_HISTORY = 40_000
DEEPEST = 100
LONGEST_WINDOW = 10_000
MOST_REGRESSORS = 30
# The fields that are known to be neither per share nor a count of shares, nor a firm's total.
_WITHOUT_SHARES = {"return", "index", "universe", "traded_value"}

_ARITHMETIC: dict[type, Callable[[Value, Value], Value]] = {
    ast.Add: Value.__add__,
    ast.Sub: Value.__sub__,
    ast.Mult: Value.__mul__,
    ast.Div: Value.__truediv__,
    ast.Pow: cells.power,
}
# The functions that need more than their arguments' values. Each is a method of `Call`.
_SPECIAL = ("neutralise", "raw", "first_available", "months", "months_ago")


class Translator:
    """Adds one formula to the graph of `names`."""

    def __init__(self, formula: Formula, names: Namespace) -> None:
        self.formula = formula
        self.names = names
        self._depth = 0
        self._values: dict[ast.expr, Value] = {}

    def value(self, node: ast.expr) -> Value:
        if node not in self._values:
            if self._depth >= DEEPEST:
                self.formula.fail(node, f"It is nested over {DEEPEST} deep. Split it into several formulas.")
            self._depth += 1
            try:
                self._values[node] = value = self._translate(node)
            finally:
                self._depth -= 1
            if value.history > MOST_HISTORY:
                self.formula.fail(
                    node, f"This looks back {value.history:,} bars. Keep it to {MOST_HISTORY:,}."
                )
            if len(self.names.graph.terms) > MOST_TERMS:
                self.formula.fail(
                    node, f"The formulas take over {MOST_TERMS:,} steps. Compute fewer at a time."
                )
        return self._values[node]

    def named(self, node: ast.Name, look_up: Callable[[str], Value]) -> Value:
        try:
            return look_up(self._name(node))
        except UnknownName as error:
            problem, field = error.args
        name = self._name(node)
        if name in CHARACTERISTICS and look_up != self.names.raw and self.names.source.clock is not None:
            self.names.built_in = self.names.built_in or built_in(self.names.source, self.names.graph)
            if name in self.names.built_in.formulas:
                return self.names.built_in.formulas[name]
            field = self.names.built_in.lacking[name].field
            problem = f"The characteristic {name} needs the field '{field}'. Add that to the data."
        raise MissingField(self.formula.message(node, problem), field)

    def grouping(self, node: ast.expr) -> str | None:
        """The source's grouping that `node` names, if it names one."""
        if not isinstance(node, ast.Name) or node.id != "name":
            return None
        found = self.names.grouping(name := self._name(node))
        marked = self.formula.word(node).lower().startswith("indclass.")
        if marked and not found and name not in self.names.source.fields:
            hint = did_you_mean(name, self.names.source.groups)
            problem = f"The data's groups have no column '{name}'. {hint}"
            raise MissingField(self.formula.message(node, problem), name)
        return found

    def refuse_level(self, node: ast.expr) -> NoReturn:
        problem = (
            "This needs the true level of a price or a volume, and the data's are restated for later splits. "
            f"Their ratios and traded_value can be used as they are. {REMEDY}"
        )
        raise MissingField(self.formula.message(node, problem), UNADJUSTED_CLOSE)

    def _check_levels(self, node: ast.expr, left: Value, right: Value) -> None:
        """Stop where a price or volume without a level meets other data, as in eps / close."""
        source = self.names.source
        for level, other in (left, right), (right, left):
            if level.node in self.names.rebased:
                read = set(source.fields_behind(self.names.graph, [other])) & source.fields.keys()
                is_screen = isinstance(node, ast.Compare) and bool(other.number)
                if is_screen or read - source.restated - _WITHOUT_SHARES:
                    self.refuse_level(node)

    def _name(self, node: ast.Name) -> str:
        word = self.formula.word(node)
        if word.startswith("`"):
            return word[1:-1]
        return word.partition(".")[2] if word.lower().startswith("indclass.") else word.removeprefix("$")

    def _translate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=float(number)):
                return self.names.graph.constant(number)
            case ast.Name(id="text"):
                self.formula.fail(node, 'Quoted text is only for a group, as in sector == "Energy".')
            case ast.Name():
                if grouping := self.grouping(node):
                    self.formula.fail(
                        node,
                        f'{grouping} is a grouping. Write neutralise(x, {grouping}) or {grouping} == "A".',
                    )
                marked = self.formula.word(node).startswith("$")
                return self.named(node, self.names.in_qlib if marked else self.names.value)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.value(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return -self.value(node.operand)
            case ast.UnaryOp():
                return cells.negation(self.value(node.operand))
            case ast.BoolOp():
                join = cells.both if isinstance(node.op, ast.And) else cells.either
                return reduce(join, map(self.value, node.values))
            case ast.Compare():
                return reduce(cells.both, self._comparisons(node))
            case ast.IfExp(test=ast.Call(func=ast.Name(id=marker), args=[then], keywords=[])) if (
                marker == THEN
            ):
                return cells.where(self.value(node.body), self.value(then), self.value(node.orelse))
            case ast.IfExp():
                return cells.where(self.value(node.test), self.value(node.body), self.value(node.orelse))
            case ast.Call(func=ast.Name(id="name")):
                return Call(self, node).value()
        self.formula.fail(node, "This is not a value. Look here for a missing operator or a stray comma.")

    def _arithmetic(self, node: ast.BinOp) -> Value:
        # A long sum is a deep tree, though it is not nested as anybody sees it.
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.value(chain[-1].left)
        for link in reversed(chain):
            self._check_levels(link, value, self.value(link.right))
            value = _ARITHMETIC[type(link.op)](value, self.value(link.right))
        return value

    def _comparisons(self, node: ast.Compare) -> Iterator[Value]:
        for left, sign, right in zip(
            [node.left, *node.comparators], node.ops, node.comparators, strict=False
        ):
            compare = operators.COMPARISONS[type(sign).__name__]
            grouping = self.grouping(left)
            if grouping and compare in (cells.equal, cells.unequal):
                yield compare(self.names.graph.input(grouping), self._label(grouping, right))
            else:
                self._check_levels(node, self.value(left), self.value(right))
                build = operators.comparison_in_qlib(compare) if self.formula.is_qlib else compare
                yield build(self.value(left), self.value(right))

    def _label(self, grouping: str, node: ast.expr) -> Value:
        quoted = isinstance(node, ast.Name) and node.id == "text"
        if not quoted and not isinstance(node, ast.Constant):
            self.formula.fail(node, f'Put the group\'s name in quotes, as in {grouping} == "Energy".')
        label = self.formula.word(node)[1:-1] if quoted else self.formula.word(node)
        labels = [str(each).removesuffix(".0") for each in self.names.source.grouping(grouping).labels]
        if label not in labels and not self.names.source.truncated:
            self.formula.fail(node, f"No asset's {grouping} is '{label}'. {did_you_mean(label, labels)}")
        return self.names.graph.constant(labels.index(label) if label in labels else -1)


class Call:
    """A function call in a formula: which operator it means, and whether its arguments fit."""

    def __init__(self, translator: Translator, node: ast.Call) -> None:
        self.translator = translator
        self.formula = translator.formula
        self.source = translator.names.source
        self.graph = translator.names.graph
        self.node = node
        self.name = self.formula.word(node.func)

    def value(self) -> Value:
        name = ALIASES.get(self.name.lower(), self.name.lower())
        count = len(self.node.args)
        if self.name in QLIB and not (self.name == "Rank" and count == 1):
            return self._bound(QLIB[self.name])
        if name == "rank" and count == 2:
            self._fail(
                "rank(x) compares assets, and takes no window. For a rank in time, use ts_rank(x, window)."
            )
        if name in OURS:
            return self._bound(OURS[name])
        if name in ("min", "max"):
            self._refuse_window_or_bound(name)
            return self._bound(OURS[f"{name}imum"])
        if name not in _SPECIAL:
            hint = operators.hint_for(name, [*ALIASES, *OURS, *_SPECIAL])
            self._fail(f"There is no function '{self.name}'. {hint}")
        self._fewest_bars(allowed=False)
        return getattr(self, name)()

    def _refuse_window_or_bound(self, name: str) -> None:
        """min(x, 3) is over three bars in WorldQuant's 101 alphas, and a cap of 3 nearly everywhere else."""
        match [self.translator.value(node).number for node in self.node.args]:
            case [None, float(number)] if number >= 2:
                self._fail(
                    f"{self.name}(x, {number:g}) is ambiguous. Write {name}imum(x, {number:g}) to compare "
                    f"with that number, or ts_{name}(x, {number:g}) for a window of bars."
                )

    def _fail(self, problem: str, place: ast.expr | ast.keyword | None = None) -> NoReturn:
        self.formula.fail(place or self.node, problem)

    def _expect(self, parameters: str, least: int, most: float) -> None:
        if not least <= (count := len(self.node.args)) <= most:
            given = counted(count, "argument")
            self._fail(f"{self.name} is given {given}. Write {self.name}({parameters}).")

    def _bound(self, operator: Operator) -> Value:
        kinds = operator.parameters.split(", ")
        required = sum(not kind.startswith("[") and kind != "others" for kind in kinds)
        self._expect(operator.parameters, required, math.inf if "others" in kinds else len(kinds))
        fewest = self._fewest_bars(allowed="window" in kinds)
        over_time = not {"window", "bars", "lag", "span"}.isdisjoint(kinds)
        nodes = list(self.node.args)
        arguments: list[Any] = []
        for kind in kinds:
            if kind.startswith("[") and len(self.node.args) == required:
                arguments.append(None)
            elif kind == "others":
                arguments += map(self.translator.value, nodes)
            elif kind in ("window", "bars"):
                arguments.append(self._window(nodes.pop(0), fewest, operator.is_qlib))
            elif kind == "lag":
                arguments.append(self._lag(nodes.pop(0), operator.is_qlib))
            elif kind == "labels":
                arguments.append(self._labels(nodes.pop(0)))
            elif kind == "share":
                arguments.append(self._number(nodes.pop(0), "quantile", 0, 1))
            elif kind == "[tail]":
                arguments.append(self._number(nodes.pop(0), "share of each tail", 0, 0.499))
            elif kind == "span":
                arguments.append(self._number(nodes.pop(0), "span", 0.001, LONGEST_WINDOW))
            else:
                value = self.translator.value(nodes.pop(0))
                arguments.append(value.dated() if over_time and value.number is not None else value)
        result = operator.build(*arguments)
        if operator.build in operators.IN_UNITS_OF_X:
            return self.translator.names.in_units_of(arguments[0], result)
        return result

    def _number(self, node: ast.expr, what: str, least: float, most: float) -> float:
        number = self.translator.value(node).number
        if number is None:
            self._fail(f"The {what} of {self.name} must be a plain number. Give one.", node)
        if number < 0 and what in ("lag", "window", "number of months"):
            self._fail(f"A {what} of {number:g} would read the future. Count backwards from today.", node)
        if not least <= number <= most:
            self._fail(f"The {what} of {self.name} is {number:g}. Give {least:g} to {most:,g}.", node)
        return number

    def _fewest_bars(self, allowed: bool) -> ast.expr | None:
        for place, keyword in enumerate(self.node.keywords):
            word = self.formula.word(keyword)
            if word == "min_bars" and not allowed:
                self._fail(f"{self.name} has no least number of bars. Leave out min_bars.", keyword)
            if place or word != "min_bars":
                hint = "Only min_bars is given by name, once." if allowed else "Give its arguments in order."
                self._fail(f"{self.name} does not take '{word}' here. {hint}", keyword)
        return self.node.keywords[0].value if self.node.keywords else None

    def _window(self, node: ast.expr, fewest: ast.expr | None, is_qlib: bool) -> Window:
        if is_qlib and self.name != "WMA" and self.translator.value(node).number == 0:
            bars = self.graph.all_bars
        else:
            bars = int(self._number(node, "window", 1, LONGEST_WINDOW))
        if fewest is not None:
            return Window(bars, max(math.ceil(self._number(fewest, "min_bars", 0, bars)), 1))
        return Window(bars, 1 if is_qlib else (bars + 1) // 2)

    def _lag(self, node: ast.expr, is_qlib: bool) -> int:
        lag = int(self._number(node, "lag", 0, LONGEST_WINDOW))
        if is_qlib and lag == 0:
            self._fail("To Qlib a lag of 0 means the first bar that was loaded. Give 1 or more.", node)
        return lag

    def neutralise(self) -> Value:
        self._expect("x, a grouping or formulas", 1, MOST_REGRESSORS + 1)
        x, *others = self.node.args
        groupings = [node for node in others if self.translator.grouping(node)]
        if len(groupings) > 1:
            self._fail(f"{self.name} takes one grouping. Keep the finer one.", groupings[1])
        regressors = [self.translator.value(node) for node in others if node not in groupings]
        if not groupings:
            return step(across.neutralise, self.translator.value(x), *regressors)
        return step(
            across.neutralise_groups, self.translator.value(x), self._labels(groupings[0]), *regressors
        )

    def _labels(self, node: ast.expr) -> Value:
        grouping = self.translator.grouping(node)
        return self.graph.input(grouping) if grouping else self.translator.value(node)

    def raw(self) -> Value:
        self._expect("field", 1, 1)
        if not isinstance(field := self.node.args[0], ast.Name):
            self._fail("raw takes the name of a field. Write raw(close).", field)
        value = self.translator.named(field, self.translator.names.raw)
        if value.term.operation in self.source.restated:
            self.translator.refuse_level(self.node)
        return value

    def first_available(self) -> Value:
        """Of the arguments whose fields the data has. There must be one."""
        self._expect("x, others", 2, math.inf)
        found = []
        for node in self.node.args:
            try:
                found.append(self.translator.value(node))
            except MissingField:
                if node is self.node.args[-1] and not found:
                    raise
        return cells.coalesce(*found)

    def months(self) -> Value:
        self._expect("number", 1, 1)
        clock, months = self._months(self.node.args[0])
        return self.graph.constant(max(round(months * clock.bars_per_year / 12), 1))

    def months_ago(self) -> Value:
        self._expect("x, number", 2, 2)
        clock, months = self._months(self.node.args[1])
        bars = np.arange(self.source.shape[0])
        looks_back = np.max(bars - bars_months_ago(clock, bars, int(months) + 1))
        x = self.translator.value(self.node.args[0])
        return self.graph.add(Term(across.months_ago, (x,), (int(months),), int(looks_back)))

    def _months(self, node: ast.expr) -> tuple[Clock, float]:
        if self.source.clock is None:
            self._fail(f"{self.name} needs dates. Give the source a clock, or count in bars.")
        return self.source.clock, self._number(node, "number of months", 0, 480)


@cache
def _definitions() -> list[Formula]:
    return parse(DEFINITIONS)


def built_in(source: PanelSource, graph: Graph) -> Namespace:
    """The characteristics. They read only fields, whatever else the user has given those names to.

    None needs the level of a price or a volume.
    """
    return _added(
        _definitions(), Namespace(graph, replace(source, groups={}, series={}, restated=frozenset()))
    )


def _added(formulas: Iterable[Formula], names: Namespace) -> Namespace:
    for formula in formulas:
        try:
            names.formulas[formula.name] = Translator(formula, names).value(formula.tree)
        except MissingField as error:
            # Its traceback would keep every caller's frame, and so their panels, alive.
            names.lacking[formula.name] = error.with_traceback(None)
    return names


def translate(formulas: Mapping[str, str] | str, source: PanelSource) -> tuple[Graph, dict[str, Value]]:
    """The graph, and each formula's place in it."""
    names = _added(parse(formulas), Namespace(Graph(source.shape[0]), source))
    for name in public(names.lacking):
        raise names.lacking[name]
    return names.graph, {name: names.formulas[name] for name in public(names.formulas)}


def lacking(formulas: Mapping[str, str] | str, source: PanelSource) -> dict[str, MissingField]:
    """The formulas that name something which `source` cannot give, each with its error."""
    names = _added(parse(formulas), Namespace(Graph(source.shape[0]), source))
    return {name: names.lacking[name] for name in public(names.lacking)}
