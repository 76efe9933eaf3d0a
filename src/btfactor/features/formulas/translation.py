"""From formulas' texts to one graph."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import NoReturn, TypeVar

from btfactor.data.restated import REMEDY, UNADJUSTED_CLOSE
from btfactor.errors import InputError, did_you_mean
from btfactor.features.formulas import cells
from btfactor.features.formulas.alpha158 import ALPHA158
from btfactor.features.formulas.calls import Call
from btfactor.features.formulas.characteristics import CHARACTERISTICS, DEFINITIONS
from btfactor.features.formulas.graph import Graph, Value
from btfactor.features.formulas.names import Namespace, UnknownName
from btfactor.features.formulas.operators import COMPARISONS, comparison_in_qlib
from btfactor.features.formulas.plan import ancestors
from btfactor.features.formulas.source import ADJUSTMENT, SERIES, PanelSource
from btfactor.features.formulas.syntax import THEN, Formula, MissingField

BUILT_IN = {"alpha158": ALPHA158}
MOST_FORMULAS = 2_000
MOST_CHARACTERS_IN_ALL = 250_000
MOST_TERMS = 50_000
MOST_HISTORY = 40_000
DEEPEST = 100
# The fields that are known to be neither per share nor a count of shares, nor a firm's total.
_WITHOUT_SHARES = {"return", "index", "universe", "traded_value"}

_ARITHMETIC: dict[type, Callable[[Value, Value], Value]] = {
    ast.Add: Value.__add__,
    ast.Sub: Value.__sub__,
    ast.Mult: Value.__mul__,
    ast.Div: Value.__truediv__,
    ast.Pow: cells.power,
}


Item = TypeVar("Item")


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
                    node,
                    f"This looks back {value.history:,} bars. Keep it to {MOST_HISTORY:,}.",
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

    def available(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """The values of those `nodes` whose fields the data has. There must be one."""
        found = []
        for node in nodes:
            try:
                found.append(self.value(node))
            except MissingField:
                if node is nodes[-1] and not found:
                    raise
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
                read = set(fields_behind(self.names.graph, [other], source)) & source.fields.keys()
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
            compare = COMPARISONS[type(sign).__name__]
            grouping = self.grouping(left)
            if grouping and compare in (cells.equal, cells.unequal):
                yield compare(self.names.graph.input(grouping), self._label(grouping, right))
            else:
                self._check_levels(node, self.value(left), self.value(right))
                build = comparison_in_qlib(compare) if self.formula.is_qlib else compare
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


def texts_of(formulas: Mapping[str, str] | str) -> Mapping[str, str]:
    """Formulas by name. A text is a built-in set, or else a formula and its name."""
    return BUILT_IN.get(formulas.lower(), {formulas: formulas}) if isinstance(formulas, str) else formulas


def parse(formulas: Mapping[str, str] | str) -> list[Formula]:
    """Check the syntax, which needs no data."""
    formulas = texts_of(formulas)
    if not isinstance(formulas, Mapping):
        raise InputError(f"The formulas are a {type(formulas).__name__}. Give {{name: text}}, or 'alpha158'.")
    if len(formulas) > MOST_FORMULAS:
        raise InputError(
            f"There are {len(formulas):,} formulas. Compute at most {MOST_FORMULAS:,} at a time."
        )
    for name, text in formulas.items():
        if not isinstance(name, str) or not isinstance(text, str):
            raise InputError(f"The formula {name!r} is {text!r}. Give its name and the formula as text.")
    if (length := sum(map(len, formulas.values()))) > MOST_CHARACTERS_IN_ALL:
        raise InputError(
            f"The formulas have {length:,} characters, over the limit of {MOST_CHARACTERS_IN_ALL:,}. "
            "Compute fewer at a time."
        )
    return [Formula(name, text) for name, text in formulas.items()]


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


def _translated(formulas: Mapping[str, str] | str, source: PanelSource) -> Namespace:
    return _added(parse(formulas), Namespace(Graph(source.shape[0]), source))


def _added(formulas: Iterable[Formula], names: Namespace) -> Namespace:
    for formula in formulas:
        try:
            names.formulas[formula.name] = Translator(formula, names).value(formula.tree)
        except MissingField as error:
            # Its traceback would keep every caller's frame, and so their panels, alive.
            names.lacking[formula.name] = error.with_traceback(None)
    return names


def _public(named: Mapping[str, Item]) -> dict[str, Item]:
    """A formula whose name starts with `_` only serves later ones, and needs its fields only if they do."""
    return {name: item for name, item in named.items() if not name.startswith("_")}


def translate(formulas: Mapping[str, str] | str, source: PanelSource) -> tuple[Graph, dict[str, Value]]:
    """The graph, and each formula's place in it."""
    names = _translated(formulas, source)
    for error in _public(names.lacking).values():
        raise error
    return names.graph, _public(names.formulas)


def lacking(formulas: Mapping[str, str] | str, source: PanelSource) -> dict[str, MissingField]:
    """The formulas that name something which `source` cannot give, each with its error."""
    return _public(_translated(formulas, source).lacking)


def fields_behind(graph: Graph, values: Iterable[Value], source: PanelSource) -> tuple[str, ...]:
    """The fields, groupings and series that the formulas read. They may also read the masks and the clock."""
    read = {graph.terms[node].operation for node in ancestors(graph.terms, values)}
    if ADJUSTMENT in read:
        read |= {"return", "close"}
    series = [name for name in source.series if SERIES + name in read]
    return (*(name for name in (*source.fields, *source.groups) if name in read), *series)
