"""Print docs/api.md, the API reference, from the docstrings of the public names. `make api` runs this.

griffe reads the signatures from the source, so the page is the same with every version of Python and pandas.
"""

import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin

import griffe

import btfactor as bf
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
    "Ensemble": "forward",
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


class AsDeclared(griffe.Extension):
    """The fields are those of the class's body, whatever `__init__` assigns."""

    def on_function_node(self, *, node: Any, **others: Any) -> None:
        if node.name == "__init__":
            node.body.clear()


ROOT = Path(__file__).parents[1]
LOADER = griffe.GriffeLoader(search_paths=[ROOT / "src", ROOT], extensions=griffe.Extensions(AsDeclared()))
PACKAGE = LOADER.load("btfactor", try_relative_path=False)
PACKAGE.set_member("strategies", LOADER.load("strategies", try_relative_path=False))


def find(path: str) -> Any:
    """What a dotted path names, in the module that defines it."""
    found = LOADER.modules_collection[path]
    return found.final_target if found.is_alias else found


def text(thing: griffe.Object) -> str:
    return thing.docstring.value if thing.docstring else ""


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


def hint(annotation: Any) -> str:
    """A type without pydantic's constraints."""
    if isinstance(annotation, griffe.ExprSubscript) and str(annotation.left) == "Annotated":
        return hint(annotation.slice.elements[0])
    if isinstance(annotation, griffe.ExprBinOp):
        return f"{hint(annotation.left)} | {hint(annotation.right)}"
    return re.sub(r"\w+", lambda word: ALIASES.get(word[0], word[0]), str(annotation))


def default(value: Any) -> str:
    if isinstance(value, griffe.ExprCall) and value.canonical_name.lower() == "field":
        keywords = {each.name: each.value for each in value.arguments if isinstance(each, griffe.ExprKeyword)}
        if "default_factory" in keywords:
            return f"{keywords['default_factory']}()"
        first = value.arguments[0]
        value = keywords.get("default") if isinstance(first, griffe.ExprKeyword) else first
    return str(value or "")


def parameters(function: griffe.Function) -> Iterator[griffe.Parameter]:
    """With the keywords that `taking` spells out in place of `**keywords`."""
    taken = [each.value for each in function.decorators if str(each.value).startswith("taking")]
    for each in function.parameters:
        if taken and each.kind is griffe.ParameterKind.var_keyword:
            shown = inspect.signature(resolve_name(function.path)).parameters
            for name, field in declared(find(taken[0].arguments[0].canonical_path)).items():
                value = repr(shown[name].default)
                kind = griffe.ParameterKind.keyword_only
                yield griffe.Parameter(name, annotation=field.annotation, kind=kind, default=value)
        elif each.name not in ("self", "cls"):
            yield each


def signature(name: str, function: griffe.Function) -> str:
    """On one line if it fits, or else with a line for each parameter."""
    listed: list[str] = []
    for each in parameters(function):
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value, "")
        if each.kind is griffe.ParameterKind.keyword_only and not any(one[0] == "*" for one in listed):
            listed.append("*")
        annotation = f": {hint(each.annotation)}" if each.annotation else ""
        value = f" = {default(each.default)}" if each.default and not stars else ""
        listed.append(f"{stars}{each.name}{annotation}{value}")
    returns = f" -> {hint(function.returns)}" if function.returns and function.name != "__init__" else ""
    if len(line := f"{name}({', '.join(listed)}){returns}") <= WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in listed), f"){returns}"])


def function_entry(name: str, function: griffe.Function) -> list[str]:
    # `taking` adds to the docstring as the module is imported.
    return [block(signature(name, function)), markdown(inspect.getdoc(resolve_name(function.path)) or "")]


def bases(cls: griffe.Class) -> list[griffe.Class]:
    """`cls` and its ancestors in btfactor, oldest first, without the machinery for parameters."""
    return [base for base in (*reversed(cls.mro()), cls) if base.name != "Parameterised"]


def shown_members(cls: griffe.Class, owners: list[griffe.Class]) -> list[Any]:
    hidden = INTERNAL.get(cls.name, "").split()
    found = (member for owner in owners for member in owner.members.values())
    return [each for each in found if not each.name.startswith("_") and each.name not in hidden]


def declared(cls: griffe.Class) -> dict[str, griffe.Attribute]:
    """The annotated attributes. What a subclass does not say again is inherited."""
    found: dict[str, griffe.Attribute] = {}
    for each in shown_members(cls, bases(cls)):
        if "instance-attribute" not in each.labels:  # a property, a method or a class variable
            found.pop(each.name, None)
        elif each.annotation or each.name in found:
            before = found.get(each.name, each)
            each.annotation = each.annotation or before.annotation
            each.docstring = each.docstring or before.docstring
            found[each.name] = each
    return found


def field_type(field: griffe.Attribute) -> str:
    """A strategy's `Literal` is spelt out, since its user must know the words."""
    named = vars(resolve_name(field.module.path)).get(str(field.annotation))
    if field.path.startswith(BUILT_IN_PACKAGE) and get_origin(named) is Literal:
        return f"Literal{list(get_args(named))}"
    return hint(field.annotation)


def members(cls: griffe.Class) -> Iterator[str]:
    """The properties, then the methods. An override with no docstring is left to the class that has one."""
    own = [base for base in bases(cls) if base is cls or base.name not in bf.__all__]
    inherited = {name for base in cls.mro() if base not in own for name in base.members}
    latest = {each.name: each for each in shown_members(cls, own)}
    found = [each for name, each in latest.items() if each.docstring or name not in inherited]
    properties = [each for each in found if "property" in each.labels]
    rows = [[code(each.name), code(hint(each.annotation)), text(each)] for each in properties]
    yield from table(["Property", "Type", "Meaning"], rows)
    for each in found:
        if each.is_function:
            yield from function_entry(f"{cls.name}.{each.name}", each)


def class_entry(name: str, cls: griffe.Class) -> Iterator[str]:
    is_constructed = name not in NOT_CONSTRUCTED
    fields = declared(cls).values() if is_constructed else []
    if is_constructed and "__init__" in cls.members and not fields:
        yield block(signature(name, cls["__init__"]))
    yield markdown(next(filter(None, map(text, reversed(bases(cls)))), ""))
    rows = [[code(one.name), code(field_type(one)), code(default(one.value)), text(one)] for one in fields]
    yield from table(["Field", "Type", "Default", "Meaning"], rows)
    if not cls.path.startswith(BUILT_IN_PACKAGE):
        yield from members(cls)


def entry(module: str, name: str) -> Iterator[str]:
    """The description of a class, a function or a type alias."""
    thing = find(f"{module}.{name}")
    if thing.is_class:
        yield from class_entry(name, thing)
    elif thing.is_function:
        yield from function_entry(name, thing)
    else:
        yield block(f"{name} = {thing.value}")
        yield markdown(text(thing))


def section_of(module: str) -> str:
    starts = {start: title for title, each in SECTIONS.items() for start in each if module.startswith(start)}
    return starts[max(starts, key=len)]


def built_ins() -> Iterator[tuple[str, str, str]]:
    """Each class that a shipped strategy offers, headed by the name that a YAML gives it."""
    for folder in sorted(built_in_folders()):
        module = f"{BUILT_IN_PACKAGE}.{folder}"
        main = Classes(Path()).find(folder).__name__
        yield folder, module, main
        for name in resolve_name(module).__all__:
            if name != main:
                yield f"{folder}:{name}", module, name


def sections() -> dict[str, list[tuple[str, str, str]]]:
    """By title, each entry's heading, module and name."""
    found: dict[str, list[tuple[str, str, str]]] = {title: [] for title in SECTIONS}
    for name in sorted(bf.__all__, key=str.lower):
        home = PACKAGE.imports[name].removeprefix("btfactor.")
        found[section_of(home)].append((f"bf.{name}", "btfactor", name))
    found["Built-in strategies"] = list(built_ins())
    found["Returned objects"] = [
        (name, f"btfactor.{module}", name) for module, names in RETURNED.items() for name in names.split()
    ]
    for short, names in MODULES.items():
        module = f"btfactor.{short}"
        shown = names.split() if names else sorted(resolve_name(module).__all__, key=str.lower)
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
