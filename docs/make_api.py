"""Print docs/api.md, the API reference, from the docstrings of the public names. `make api` runs this.

Signatures are read from the source, so the page is the same with every version of Python and pandas.
"""

import ast
import copy
import importlib
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import btfactor as bf
from btfactor.api.settings import ReplayKeywords
from btfactor.parameters import Parameterised
from btfactor.workflow.config.classes import BUILT_IN_PACKAGE, Classes, built_in_folders

INTRODUCTION = """\
# API reference

This page is generated from the docstrings, which `help()` also shows. To update it, run `make api`.

`bf` is `import btfactor as bf`. Returns and rates are decimals, and weights are fractions of equity. A *bar*
is one day, week or month of data. The *book* is the portfolio, and a *name* is an asset.
"""
# A name of `bf` goes in the section that has the longest match for its module.
SECTIONS = {
    "Data": ["data"],
    "Strategies": ["api", "features", "engine.blend"],
    "Portfolio construction": ["portfolio", "api.portfolio"],
    "Backtests": ["engine", "ledger", "api.settings"],
    "Results and reports": ["results", "report"],
    "Research workflow": ["workflow", "analysis"],
    "Utilities and errors": [""],
}
# The other modules that are offered to users, with the names to show. None is the module's `__all__`.
MODULES = {
    "features": None,
    "learn": None,
    "analysis.inference": "sharpe_estimate newey_west_mean newey_west_regression Estimate Regression",
    "analysis.significance": (
        "sharpe_differences confidence_set deflated_sharpe overfitting_probability DeflatedSharpe"
    ),
    "analysis.forecasts": "out_of_sample_r2 squared_error_gap clark_west",
    "analysis.attribution": "break_even factor_regression FactorRegression",
    "compiled": "kernel",
}
# Classes that users receive from a call, and never import.
RETURNED = {
    "analysis.audit.findings": "Audit Finding",
    "analysis.gaps": "Gap",
    "workflow.runs.explain": "Explanation",
    "workflow.orders.output": "Orders",
    "workflow.live.reconcile": "Reconciliation",
    "portfolio.risk.forecast": "RiskForecast",
}
# Members that only btfactor's own modules use.
INTERNAL = {
    "Blend": "parts names learns",
    "Cache": "for_one_command forget path has opened header read write write_file",
    "Costs": "commission_bps configured",
    "Comparison": "page column",
    "FactorStudy": "page",
    "Formulas": "over",
    "Fundamentals": "codes by_code with_table with_splits",
    "Limits": "net_range group_limits factor_limits exposure_names unrounded",
    "Market": "known exits bridged",
    "Optimal": "changed",
    "Portfolio": "identity",
    "Reconciliation": "page of",
    "RiskForecast": "describe earned_by_factors",
    "Settings": "on span decision_bars",
    "Strategy": "learns fresh",
    "Sweep": "page dates_differ common_column",
    "WalkForward": "windows",
}
# Classes that users never construct, and whose docstrings describe their attributes.
NOT_CONSTRUCTED = {"Comparison", "Explanation", "FactorStudy", "Market", "Orders", "Sweep", "View"}
# Types that add only checks to a plain one.
ALIASES = {"Label": "str", "StrictStr": "str", "CheckedSchedule": "Rebalance", "Bars": "int", "Whole": "int"}
ALIASES |= dict.fromkeys(["Number", "Size", "Positive", "Fraction", "FiniteFloat"], "float")
ALIASES |= {"PositiveInt": "int", "Spans": "tuple[int, ...]"}
WIDTH = 100
# A docstring's line on some arguments, as in "start, end: the run opens ...".
ARGUMENTS = re.compile(r"([a-z_]\w*(?:, [a-z_]\w*)*): (.*)")


@cache
def statements(module: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(importlib.import_module(module))).body


def definition(thing: Any) -> Any:
    """The `class` or `def` statement of a class, function or class method."""
    thing = inspect.unwrap(thing)
    body = statements(thing.__module__)
    for name in thing.__qualname__.split("."):
        node: Any = [each for each in body if getattr(each, "name", None) == name][-1]
        body = node.body
    return node


def declared(cls: type) -> dict[str, ast.expr]:
    """The type of each field of a class, and of its bases in the same module."""
    node = definition(cls)
    module = vars(inspect.getmodule(cls))
    parents = [module[base.id] for base in node.bases if base.id != "TypedDict"]
    own = {each.target.id: each.annotation for each in node.body if isinstance(each, ast.AnnAssign)}
    return {name: kind for parent in parents for name, kind in declared(parent).items()} | own


def spelt_out(owner: Any, node: ast.FunctionDef) -> ast.FunctionDef:
    """A function of a class or module, with the keywords and descriptions that `taking` gives it."""
    taken = [each for each in node.decorator_list if ast.unparse(each).startswith("taking")]
    if not taken:
        return node
    function = getattr(owner, node.name)
    shown = inspect.signature(function).parameters
    node = copy.deepcopy(node)
    node.args.kwarg = None
    for name, kind in declared(getattr(inspect.getmodule(function), taken[0].args[0].id)).items():
        node.args.kwonlyargs.append(ast.arg(name, kind))
        node.args.kw_defaults.append(ast.Constant(shown[name].default))
    node.body[0] = ast.Expr(ast.Constant(function.__doc__))
    return node


def with_strings(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str]]:
    """Each statement, and the string written under it."""
    for node, after in pairwise([*body, None]):
        text = getattr(after.value, "value", "") if isinstance(after, ast.Expr) else ""
        yield node, inspect.cleandoc(str(text))


def markdown(docstring: str) -> str:
    """Lines on arguments become a list, and an indented paragraph becomes code."""
    paragraphs = []
    for paragraph in docstring.split("\n\n"):
        if paragraph.startswith("    "):
            paragraphs.append(block(textwrap.dedent(paragraph)))
            continue
        lines = paragraph.splitlines()
        if lines and ARGUMENTS.fullmatch(lines[0]):
            lines = [list_item(line) for line in lines]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def list_item(line: str) -> str:
    if found := ARGUMENTS.fullmatch(line):
        names = ", ".join(f"`{name}`" for name in found[1].split(", "))
        return f"- {names}: {found[2]}"
    return f"  {line.strip()}"


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def block(text: str) -> str:
    return f"```text\n{text}\n```"


def table(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    """Without its empty columns, and nothing if it has no rows."""
    if rows:
        columns = [[title, "---", *cells] for title, *cells in zip(header, *rows, strict=True) if any(cells)]
        yield "\n".join(
            "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"
            for cells in zip(*columns, strict=True)
        )


def hint(annotation: ast.expr) -> str:
    """A type without pydantic's constraints."""
    if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value) == "Annotated":
        return hint(annotation.slice.elts[0])
    if isinstance(annotation, ast.BinOp):
        return f"{hint(annotation.left)} | {hint(annotation.right)}"
    text = annotation.value if isinstance(getattr(annotation, "value", 0), str) else ast.unparse(annotation)
    return re.sub(r"\w+", lambda word: ALIASES.get(word[0], word[0]), text)


def default(value: ast.expr | None) -> str:
    if isinstance(value, ast.Call) and ast.unparse(value.func).lower().endswith("field"):
        keywords = {each.arg: ast.unparse(each.value) for each in value.keywords}
        if "default_factory" in keywords:
            return f"{keywords['default_factory']}()"
        return ast.unparse(value.args[0]) if value.args else keywords.get("default", "")
    return ast.unparse(value) if value else ""


def parameters(function: ast.FunctionDef) -> list[str]:
    def spelt(argument: ast.arg, value: ast.expr | None = None, stars: str = "") -> str:
        annotation = f": {hint(argument.annotation)}" if argument.annotation else ""
        return f"{stars}{argument.arg}{annotation}" + (f" = {default(value)}" if value else "")

    given = function.args
    positional = given.posonlyargs + given.args
    values = [None] * (len(positional) - len(given.defaults)) + given.defaults
    found = list(map(spelt, positional, values))
    if given.vararg or given.kwonlyargs:
        found.append(spelt(given.vararg, stars="*") if given.vararg else "*")
    found += map(spelt, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        found.append(spelt(given.kwarg, stars="**"))
    return [each for each in found if each not in ("self", "cls")]


def signature(name: str, function: ast.FunctionDef) -> str:
    """On one line if it fits, or else with a line for each parameter."""
    returns = f" -> {hint(function.returns)}" if function.returns and function.name != "__init__" else ""
    listed = parameters(function)
    if len(line := f"{name}({', '.join(listed)}){returns}") <= WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in listed), f"){returns}"])


def bases(cls: type) -> list[type]:
    """`cls` and its ancestors in btfactor, oldest first, without the machinery for parameters."""
    parents = [ReplayKeywords] if cls is bf.SettingsKeywords else []  # not in its __mro__
    ours = [base for base in (*parents, *reversed(cls.__mro__)) if base.__module__.startswith("btfactor.")]
    return [base for base in ours if base is not Parameterised]


def is_shown(owner: type, name: str) -> bool:
    return not name.startswith("_") and name not in INTERNAL.get(owner.__name__, "").split()


def choices(cls: type, annotation: ast.expr) -> ast.expr:
    """The `Literal` that a strategy's annotation names, since its user must know the words. Else itself."""
    named = vars(inspect.getmodule(cls)).get(ast.unparse(annotation))
    if cls.__module__.startswith(BUILT_IN_PACKAGE) and get_origin(named) is Literal:
        return ast.Constant(f"Literal{list(get_args(named))}")
    return annotation


def fields(cls: type) -> Iterator[str]:
    """A table of the annotated attributes, inherited ones included."""
    found: dict[str, dict[str, str]] = {}
    for base in bases(cls):
        for node, text in with_strings(definition(base).body):
            if isinstance(node, ast.AnnAssign) and is_shown(cls, name := ast.unparse(node.target)):
                meaning = text or found.get(name, {}).get("meaning", "")
                found[name] = {
                    "type": hint(choices(base, node.annotation)),
                    "default": default(node.value),
                    "meaning": meaning,
                }
            elif isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in found:
                found[name]["default"] = default(node.value)
            elif isinstance(node, ast.FunctionDef):  # a property in place of a parameter
                found.pop(node.name, None)
    rows = [
        [code(name), code(each["type"]), code(each["default"]), each["meaning"]]
        for name, each in found.items()
        if not each["type"].startswith("ClassVar")
    ]
    yield from table(["Field", "Type", "Default", "Meaning"], rows)


def members(cls: type) -> Iterator[str]:
    """The properties, then the methods. An override with no docstring is left to the class that has one."""
    own = [base for base in bases(cls) if base is cls or base.__name__ not in bf.__all__]
    inherited = {name for base in cls.__mro__ if base not in own for name in vars(base)}
    functions = {
        node.name: spelt_out(base, node)
        for base in own
        for node in definition(base).body
        if isinstance(node, ast.FunctionDef) and is_shown(cls, node.name)
    }
    properties = []
    methods = []
    for name, node in functions.items():
        text = ast.get_docstring(node) or ""
        if name in inherited and not text:
            continue
        if any(ast.unparse(each).endswith("property") for each in node.decorator_list):
            properties.append([code(name), code(hint(node.returns)), text])
        else:
            methods += [block(signature(f"{cls.__name__}.{name}", node)), markdown(text)]
    yield from table(["Property", "Type", "Meaning"], properties)
    yield from methods


def class_entry(name: str, cls: type) -> Iterator[str]:
    node = definition(cls)
    is_constructed = name not in NOT_CONSTRUCTED
    attributes = list(fields(cls)) if is_constructed else []
    constructors = [each for each in node.body if getattr(each, "name", None) == "__init__"]
    if is_constructed and constructors and not attributes:
        yield block(signature(name, constructors[0]))
    docstrings = (ast.get_docstring(definition(base)) for base in reversed(bases(cls)))
    yield markdown(next(filter(None, docstrings), ""))
    yield from attributes
    if not cls.__module__.startswith(BUILT_IN_PACKAGE):
        yield from members(cls)


def entry(module: str, name: str) -> Iterator[str]:
    """The description of a class, a function or a type alias."""
    thing = getattr(importlib.import_module(module), name)
    if inspect.isclass(thing):
        yield from class_entry(name, thing)
    elif inspect.isroutine(thing):
        node = spelt_out(inspect.getmodule(thing), definition(thing))
        yield block(signature(name, node))
        yield markdown(ast.get_docstring(node) or "")
    else:
        for node, text in with_strings(statements(module)):
            if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == name:
                yield block(f"{name} = {default(node.value)}")
                yield markdown(text)


def section_of(module: str) -> str:
    starts = {start: title for title, each in SECTIONS.items() for start in each if module.startswith(start)}
    return starts[max(starts, key=len)]


def built_ins() -> Iterator[tuple[str, str, str]]:
    """Each class that a shipped strategy offers, headed by the name that a YAML gives it."""
    for folder in sorted(built_in_folders()):
        module = f"{BUILT_IN_PACKAGE}.{folder}"
        main = Classes(Path()).find(folder).__name__
        yield folder, module, main
        for name in importlib.import_module(module).__all__:
            if name != main:
                yield f"{folder}:{name}", module, name


def sections() -> dict[str, list[tuple[str, str, str]]]:
    """By title, each entry's heading, module and name."""
    found: dict[str, list[tuple[str, str, str]]] = {title: [] for title in SECTIONS}
    stub = ast.parse(Path(bf.__file__).with_suffix(".pyi").read_text()).body
    homes = {
        each.name: node.module for node in stub if isinstance(node, ast.ImportFrom) for each in node.names
    }
    for name in sorted(homes, key=str.lower):
        found[section_of(homes[name])].append((f"bf.{name}", f"btfactor.{homes[name]}", name))
    found["Built-in strategies"] = list(built_ins())
    found["Returned objects"] = [
        (name, f"btfactor.{module}", name) for module, names in RETURNED.items() for name in names.split()
    ]
    for short, names in MODULES.items():
        module = f"btfactor.{short}"
        shown = names.split() if names else sorted(importlib.import_module(module).__all__, key=str.lower)
        found[module] = [(f"{short.rpartition('.')[2]}.{name}", module, name) for name in shown]
    return found


def page() -> str:
    found = sections()
    seen: Counter[str] = Counter()

    def link(heading: str, text: str) -> str:
        """Headings that differ only in case, as `Sweep` and `sweep` do, get numbered anchors."""
        anchor = re.sub(r"[.:]", "", heading.lower()).replace(" ", "-")
        suffix = f"-{seen[anchor]}" if seen[anchor] else ""
        seen[anchor] += 1
        return f"[{text}](#{anchor}{suffix})"

    contents = [
        [link(title, title), ", ".join(link(each, code(each.split(".")[-1])) for each, _, _ in entries)]
        for title, entries in found.items()
    ]
    parts = [INTRODUCTION.strip(), *table(["Section", "Names"], contents)]
    for title, entries in found.items():
        parts.append(f"## {title}")
        for heading, module, name in entries:
            parts += [f"### {heading}", *entry(module, name)]
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    print(page())
