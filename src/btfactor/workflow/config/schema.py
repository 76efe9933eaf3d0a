"""The keys of a YAML configuration, and the line of each fault."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, FiniteFloat, Tag, ValidationError

from btfactor.analysis.factors.options import StudyOptions
from btfactor.api.settings import Settings
from btfactor.data.files.spec import DataSpec
from btfactor.errors import InputError
from btfactor.validation import Key, adapter, closest_key, faults, keys_under
from btfactor.workflow.config.document import Document
from btfactor.workflow.config.space import Space

_MOST_FAULTS = 5


class Entry(BaseModel):
    """A built-in name, ./file.py:Class or package.module:Class. Other keys are the class's parameters."""

    model_config = ConfigDict(extra="allow", defer_build=True)
    name: str = Field(alias="class")


class Sleeve(Entry):
    """One strategy of a blend, with its share of the capital or else of the risk."""

    capital_weight: FiniteFloat | None = None
    risk_weight: FiniteFloat | None = None


@dataclass(frozen=True, kw_only=True)
class StudyBlock(StudyOptions):
    """What `btfactor factor` measures. The keys are the keywords of `bf.factor_study`."""

    factors: str | list[str] | dict[str, str] | None = None
    """Names, families or formulas; or formulas by name. Default: your signals, else every characteristic."""


@dataclass(frozen=True, kw_only=True)
class Configuration(Settings):
    """A btfactor run."""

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
    study: StudyBlock | None = None


def checked(model: type, values: Mapping[str, Any], document: Document, at: Key = ()) -> Any:
    """`values`, which `document` holds under `at`, as an instance of `model`."""
    try:
        instance = adapter(model).validate_python(values)
    except ValidationError as error:
        messages = faults(error, model, values, at, _suggestion)
        lines = [f"{document.place(key)}: {message}" for key, message in messages.items()]
        raise InputError("\n".join(lines[:_MOST_FAULTS])) from None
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
    elif isinstance(written, list) and isinstance(read, list | tuple):
        for number, (value, inner) in enumerate(zip(written, read, strict=False)):
            yield from _flags_read_as_numbers(value, inner, (*key, str(number)))


def _suggestion(model: type, key: Key) -> str:
    """The closest key at this level or, for one that is wrongly indented, the block that has it."""
    top = keys_under(Configuration)
    homes = {name: f"under {block}" for block in top for name in keys_under(top[block])}
    homes |= dict.fromkeys(top, "at the top level")
    suggestion = closest_key(model, key)
    if key[-1] in homes and not suggestion.startswith("Did you mean"):
        return f"It belongs {homes[key[-1]]}: check the indentation."
    if model is Configuration and len(key) == 1 and not suggestion.startswith("Did you mean"):
        return f"{suggestion} A strategy's parameter belongs under strategy, as strategy.{key[0]}."
    if not keys_under(model, key[:-1]) and model is not Configuration:
        return f"The class has no parameters. Declare one with its type, as in `{key[-1]}: float = 1`."
    return suggestion
