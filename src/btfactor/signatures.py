"""Public calls and classes that explain themselves."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from functools import cache, wraps
from inspect import Parameter
from itertools import pairwise
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from btfactor.errors import InputError, did_you_mean

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


def suggesting(function: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Answer an unknown keyword with the closest one, where Python would raise a bare TypeError."""
    names = inspect.signature(function).parameters

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Outcome:
        for name, value in list(keywords.items()):
            if name not in names:
                raise InputError(f"{function.__name__} has no setting '{name}'. {did_you_mean(name, names)}")
            if value is None and names[name].default is None:
                del keywords[name]  # so that it stays the default where the call forwards it
        return function(*arguments, **keywords)

    return checked


def taking(keywords: type, model: type) -> Callable[[Function], Function]:
    """Spell out a call's `**keywords` for `help()` and notebooks, and suggest the closest to a wrong one.

    `keywords` lists them, as type checkers need. Their defaults and descriptions are those of `model`.
    """

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[:-1]
        described = _own_field_texts(model)
        lines = [inspect.cleandoc(function.__doc__ or ""), ""]
        for name, hint in get_type_hints(keywords).items():
            default = getattr(model, name, None)
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint))
            lines.append(f"{name}: {described.get(name, '')}".replace("\n", "\n    "))
        function.__signature__ = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join(lines)
        return suggesting(function)

    return decorate


def taking_fields(
    model: Callable[Arguments, Any],
) -> Callable[[Callable[..., Outcome]], Callable[Concatenate[Any, Any, Arguments], Outcome]]:
    """`taking`, for a call whose two arguments are followed by the fields of `model`."""
    return taking(model, model)  # type: ignore[arg-type]


def taking_table_and_fields(
    model: Callable[Arguments, Any],
) -> Callable[[Callable[..., Outcome]], Callable[Concatenate[Any, Arguments], Outcome]]:
    """The same with one argument. On Python 3.14, jedi completes neither kind in a class method."""
    return taking(model, model)  # type: ignore[arg-type]


def field_docs(cls: type) -> Iterator[tuple[str, str]]:
    """Each field of a class as it is declared, with the string written under it."""
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except (OSError, TypeError, SyntaxError):  # a class without a source file
        return
    for field, after in pairwise([*getattr(definition, "body", ()), None]):
        if isinstance(field, ast.AnnAssign) and not ast.unparse(field.target).startswith("_"):
            text = getattr(after.value, "value", "") if isinstance(after, ast.Expr) else ""
            yield ast.unparse(field), inspect.cleandoc(str(text))


def field_texts(cls: type) -> dict[str, str]:
    """By name: the string under each field of a class or of its bases."""
    # pydantic's base has none, and its long source would be read at every start.
    bases = [base for base in reversed(cls.__mro__) if base.__module__ != "pydantic.main"]
    fields = (field for base in bases for field in field_docs(base))
    return {line.partition(":")[0]: text for line, text in fields if text}


# Several of our calls take one model's fields, and reading its source is slow.
_own_field_texts = cache(field_texts)


class _FieldsInDoc:
    """A class's docstring, followed by its fields'. The source is read only when help is asked for."""

    def __init__(self, summary: str | None) -> None:
        self._summary = inspect.cleandoc(summary or "")

    def __get__(self, instance: Any, owner: type) -> str:
        fields = (f"{line}\n{textwrap.indent(text, '    ')}".rstrip() for line, text in field_docs(owner))
        return "\n".join([self._summary, "", *fields]).strip()


def documented(cls: Class) -> Class:
    """Show the strings under a class's fields in `help()`, as editors already do."""
    cls.__doc__ = _FieldsInDoc(cls.__doc__)  # type: ignore[assignment]
    return cls
