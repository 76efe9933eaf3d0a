"""The keys of a YAML configuration, and pydantic's complaints retold with their lines."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    Tag,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from btfactor.analysis.factors.options import StudyOptions
from btfactor.api.schedule import Rebalance, checked_schedule
from btfactor.api.settings import Settings, WalkForward
from btfactor.data.clock import SCHEDULES
from btfactor.data.files.spec import DataSpec
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.limits import Limits
from btfactor.workflow.config.document import Document, Key
from btfactor.workflow.config.space import Space

_MOST_FAULTS = 5
_SCHEDULE_FORMS = [
    {"type": "string", "examples": [*SCHEDULES, "2 weeks", "month start"]},
    {"type": "integer", "minimum": 1},
    {"type": "array", "items": {"type": "string"}, "minItems": 1},
]
# pydantic would read `true` and 2.5 as some branch of the union, and complain once for each of the others.
Schedule = Annotated[Rebalance, PlainValidator(checked_schedule), WithJsonSchema({"anyOf": _SCHEDULE_FORMS})]


class Entry(BaseModel):
    """A built-in name, ./file.py:Class or package.module:Class. Other keys are the class's parameters."""

    model_config = ConfigDict(extra="allow", defer_build=True)
    name: str = Field(alias="class")


class Sleeve(Entry):
    """One strategy of a blend, with its share of the capital."""

    capital_weight: float = Field(allow_inf_nan=False)


class OwnSettings(BaseModel):
    """What one strategy of a blend may set for itself, in place of the run's."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    rebalance: Schedule | None = None
    walk_forward: WalkForward | None = None
    limits: Limits | None = None


@dataclass(frozen=True, kw_only=True)
class Configuration(Settings):
    """A btfactor run."""

    __pydantic_config__ = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    rebalance: Schedule = Settings.rebalance
    name: str | None = None
    data: DataSpec
    data_folder: str | None = None
    strategy: (
        Annotated[
            Annotated[Entry, Tag("[one]")] | Annotated[list[Sleeve], Field(min_length=1), Tag("[blend]")],
            Discriminator(lambda value: "[blend]" if isinstance(value, list) else "[one]"),
        ]
        | None
    ) = None
    sweep: Space | None = None
    study: StudyOptions | None = None


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def checked(model: type, values: Mapping[str, Any], document: Document, at: Key = ()) -> Any:
    """`values`, which `document` holds under `at`, as an instance of `model`."""
    try:
        instance = (
            model.model_validate(values)
            if issubclass(model, BaseModel)
            else _adapter(model).validate_python(values)
        )
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and a union complains once for each branch.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] == "missing")
        messages: dict[Key, str] = {}
        for fault in faults[: 10 * _MOST_FAULTS]:
            key, message = _retold(fault, model, values, at)
            messages.setdefault(key, f"{document.place(key)}: {message}")
        raise InputError("\n".join(list(messages.values())[:_MOST_FAULTS])) from None
    for key in _flags_read_as_numbers(values, instance, at):
        raise InputError(f"{document.place(key)}: {'.'.join(key)} is true or false. Give a number.")
    return instance


def _flags_read_as_numbers(written: Any, read: Any, key: Key) -> Iterator[Key]:
    """pydantic would take `true` for 1, as readily as it takes `yes` for true."""
    if isinstance(written, bool) and type(read) in (int, float):
        yield key
    elif isinstance(written, Mapping):
        for name, value in written.items():
            inner = read.get(name) if isinstance(read, Mapping) else getattr(read, name, None)
            yield from _flags_read_as_numbers(value, inner, (*key, name))


def _retold(fault: Any, model: type, values: Any, at: Key) -> tuple[Key, str]:
    """The key that a fault concerns, and its message."""
    key: Key = ()
    for step in fault["loc"]:
        if isinstance(values, Mapping) and type(step) is int and "path" not in values:
            step = list(values)[step]  # sources by name are checked as a list
        # Steps that lead nowhere name the branches of unions.
        leads = (
            step in values if isinstance(values, Mapping) else isinstance(values, list) and type(step) is int
        )
        if leads:
            key = (*key, str(step))
            values = values[step]
    kind = fault["type"]
    full = (*at, *key)
    name = ".".join(full)
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        where = f" under {'.'.join(full[:-1])}" if len(full) > 1 else ""
        return full, f"unknown key '{key[-1]}'{where}. {_suggestion(model, key)}"
    if kind == "missing":
        return full, f"{name or 'the file'} has no '{fault['loc'][-1]}'. Add it."
    if kind == "value_error":
        message = str(fault["ctx"]["error"])
        # Settings check themselves, and begin their messages with the key.
        named = tuple(re.split(r"[^\w.]", message)[0].split("."))
        if key and named[: len(key)] == key and at:
            return (*at, *named), f"{'.'.join(at)}.{message}"
        return (named, message) if named[: len(full)] == full else (full, f"{name}: {message}")
    problem = fault["msg"].replace("Input should be", "Give")
    if kind in ("float_parsing", "int_parsing"):
        problem = "Give a plain number, such as 1000000 or 0.05, with no commas, units or percent sign."
    if kind in ("tuple_type", "list_type"):
        problem = "Give a list, in square brackets."
    if kind in ("model_type", "dataclass_type", "dict_type"):
        problem = f"Give indented keys below it. {did_you_mean('', _keys(model, key))}".removesuffix(
            " There is nothing to choose from."
        )
    return full, f"{name} is {_brief(fault['input'])}. {problem.rstrip('.')}."


def _brief(value: Any) -> str:
    text = "empty" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _keys(hint: Any, key: Key) -> dict[str, Any]:
    """The type of each key that may be written under `key`, in a value of type `hint`."""
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in hint.model_fields.items()}
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
        fields = get_type_hints(hint)
    else:
        return {name: inner for part in get_args(hint) for name, inner in _keys(part, key).items()}
    # A step that is no field is a position in a list, or a name of the user's.
    return (_keys(fields[key[0]], key[1:]) if key[0] in fields else _keys(hint, key[1:])) if key else fields


def _suggestion(model: type, key: Key) -> str:
    """The closest key at this level or, for one that is wrongly indented, the block that has it."""
    top = _keys(Configuration, ())
    homes = {name: f"under {block}" for block in top for name in _keys(top[block], ())}
    homes |= dict.fromkeys(top, "at the top level")
    suggestion = did_you_mean(key[-1], _keys(model, key[:-1]))
    if key[-1] in homes and not suggestion.startswith("Did you mean"):
        return f"It belongs {homes[key[-1]]}: check the indentation."
    if model is Configuration and len(key) == 1 and not suggestion.startswith("Did you mean"):
        return f"{suggestion} A strategy's parameter belongs under strategy, as strategy.{key[0]}."
    if not _keys(model, key[:-1]) and model is not Configuration:
        return f"The class has no parameters. Declare one with its type, as in `{key[-1]}: float = 1`."
    return suggestion
