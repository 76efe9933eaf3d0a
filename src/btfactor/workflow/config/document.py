"""YAML text as plain values that remember where they were written."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from btfactor.errors import InputError
from btfactor.plain import plain
from btfactor.validation import Key

MAX_BYTES = 200_000
MAX_VALUES = 20_000
MAX_DEPTH = 20

Overrides = Mapping[str, Any] | Iterable[str]

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 reads the tickers ON, NO and 0700 as true, false and 448, and 1e-3 as text. These rules do not.
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?([0-9][0-9_]*\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?[0-9]+[eE][-+]?[0-9]+|[-+]?\.inf",
    "merge": r"<<",
}


class _Dumper(yaml.SafeDumper):
    """Quotes any text that our rules, or YAML 1.1's, would read as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


class _Reader(yaml.SafeLoader):
    """Reads one document, within the limits, into dicts, lists and scalars."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def __init__(self, text: bytes | str, source: str, numbered: bool) -> None:
        super().__init__(text)
        self.source = source
        self.numbered = numbered
        self.places: dict[Key, str] = {}
        self.depth = self.parsed = self.expanded = self.characters = 0

    def place(self, mark: Any) -> str:
        return f"{self.source}, line {mark.line + 1}" if self.numbered else self.source

    def check_size(self, mark: Any, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"{self.place(mark)}: nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if values > MAX_VALUES or self.characters > MAX_BYTES:
            raise InputError(
                f"{self.place(mark)}: more than {MAX_VALUES:,} values or {MAX_BYTES:,} characters, counting "
                "each use of an alias. Keep data in data files."
            )

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.parsed += 1
        self.check_size(self.peek_event().start_mark, self.depth, self.parsed)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def value(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        """The node with its aliases copied out, which is where a bomb or a cycle meets the limits."""
        self.expanded += 1
        self.characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        self.check_size(node.start_mark, depth, self.expanded)
        kind = node.tag.removeprefix(_TAG)
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self.mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            self.places |= {(*key, str(n)): self.place(item.start_mark) for n, item in enumerate(node.value)}
            return [self.value(item, (*key, str(n)), depth + 1) for n, item in enumerate(node.value)]
        if kind == "str" or (kind in _PLAIN_SCALARS and re.fullmatch(_PLAIN_SCALARS[kind], str(node.value))):
            return self.construct_object(node)
        raise InputError(f"{self.place(node.start_mark)}: the tag {node.tag} is not supported. Remove it.")

    def mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, item in node.value:
            if name.tag == _TAG + "merge":
                merged = self.value(item, key, depth)
                for part in reversed(merged if isinstance(merged, list) else [merged]):
                    if not isinstance(part, dict):
                        raise InputError(f"{self.place(name.start_mark)}: << takes a mapping, not {part!r}.")
                    values |= part
        lines: dict[str, int] = {}
        for name, item in node.value:
            place = self.place(name.start_mark)
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be a plain word, as in 'delay: 1'.")
            if name.value in lines:
                raise InputError(
                    f"{place}: '{name.value}' is already set on line {lines[name.value]}. Keep one."
                )
            lines[name.value] = name.start_mark.line + 1
            if name.tag != _TAG + "merge":
                self.characters += len(name.value)
                self.places[*key, name.value] = place
                values[name.value] = self.value(item, (*key, name.value), depth)
        return values


for _kind, _pattern in _PLAIN_SCALARS.items():
    for _resolver in (_Reader, _Dumper):
        _resolver.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_pattern})\Z"), None)


def parse(text: bytes | str, source: str, numbered: bool = False) -> tuple[Any, dict[Key, str]]:
    """The value in `text`, and the place of each key in it. `numbered` adds line numbers to `source`."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: larger than {MAX_BYTES:,} bytes. Is this a data file, not a YAML?")
    try:
        reader = _Reader(text, source, numbered)
        node = reader.get_single_node()
        return None if node is None else reader.value(node, ()), reader.places
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, [error.context, error.problem]))
        remedy = "Check the indentation and quotes."
        if "'\\t'" in problem:
            remedy = "Indent with spaces, not tabs."
        elif "\N{NO-BREAK SPACE}" in reader.buffer:
            remedy = "The text has no-break spaces, as copied from a web page. Retype them."
        raise InputError(f"{reader.place(error.problem_mark)}: not valid YAML: {problem}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{source}: not UTF-8 text (position {error.position}: {error.reason}). Save it as UTF-8."
        ) from None


def to_yaml(values: Mapping[str, Any]) -> str:
    """Text that `parse` reads back as `values`."""
    return yaml.dump(dict(values), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def split_assignment(text: str, option: str) -> tuple[str, str]:
    """The two sides of a command line's KEY=VALUE."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{option} {text}: write KEY=VALUE, as in {option} costs.trade_bps=10.")
    return key.strip(), value


@dataclass(frozen=True)
class Document:
    """A YAML mapping. `places` says where each key was set: a file and line, or an override."""

    values: dict[str, Any]
    places: dict[Key, str]

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(
                f"{path}: {error.strerror}. Give a YAML file; `btfactor new` writes one."
            ) from None
        values, places = parse(text, str(path), numbered=True)
        if not isinstance(values, dict):
            raise InputError(f"{path}: expected keys such as 'data:' and 'strategy:'. See `btfactor new`.")
        return cls(values, {(): str(path)} | places)

    def place(self, key: Key) -> str:
        """Where `key`, or else the nearest key above it, was set."""
        return next(self.places[key[:n]] for n in range(len(key), -1, -1) if key[:n] in self.places)

    @contextmanager
    def blaming(self, key: Key) -> Iterator[None]:
        """Begin an InputError of the block with the place of `key`."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.place(key)}: {error}") from error.__cause__

    def overridden(self, overrides: Overrides, label: str = "--set") -> "Document":
        """A copy with dotted keys set, from a mapping or from "KEY=VALUE" texts. A number indexes a list."""
        if isinstance(overrides, Mapping):
            changes = list(plain(overrides).items())
        else:
            texts = [overrides] if isinstance(overrides, str) else overrides
            pairs = [split_assignment(text, label) for text in texts]
            changes = [(name, _override(text, f"{label} {name}")) for name, text in pairs]
        values = copy.deepcopy(self.values)
        places = self.places
        for name, value in changes:
            key = tuple(name.split("."))
            place = f"{label} {name}"
            if len(key) > MAX_DEPTH:
                raise InputError(f"{place}: nested more than {MAX_DEPTH} levels deep.")
            values = _assigned(values, key, value, place)
            kept = {other: where for other, where in places.items() if other[: len(key)] != key}
            places = {key[: n + 1]: place for n in range(len(key))} | kept
        return Document(values, places)


def _override(text: str, place: str) -> Any:
    """No YAML value begins with these marks, so a text such as %y%m%d or a comma stands for itself."""
    return text if text.startswith(("%", ",", "@", "`")) else parse(text, place)[0]


def _assigned(holder: Any, key: Key, value: Any, place: str) -> Any:
    if not key:
        return value
    if holder is None or isinstance(holder, dict):
        holder = holder or {}
        return holder | {key[0]: _assigned(holder.get(key[0]), key[1:], value, place)}
    if not isinstance(holder, list):
        raise InputError(
            f"{place}: {holder!r} is a single value, with no '{key[0]}' inside it. Set it whole."
        )
    if key[0] not in map(str, range(len(holder))):
        raise InputError(f"{place}: '{key[0]}' is not a position in a list of {len(holder)}. Count from 0.")
    holder[int(key[0])] = _assigned(holder[int(key[0])], key[1:], value, place)
    return holder
