"""The settings on which runs differ, and those in a few words. No numerical library is loaded."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

CODE = "code"
DATA_FILES = "data_files"
_CLASS = "strategy.class"
_LONGEST_VALUE = 40

Flat = dict[str, Any]


def flatten(config: Any, prefix: str = "") -> Flat:
    """Nested settings by dotted key, such as `costs.trade_bps`. Those that are not set are left out."""
    if isinstance(config, list) and any(isinstance(item, Mapping) for item in config):
        config = dict(enumerate(config))
    if not isinstance(config, Mapping):
        return {} if config is None else {prefix.removesuffix("."): config}
    if config.get("class") == "Blend" and "sleeves" in config:
        config = _blend_as_written(**config)
    flat = {}
    for key, value in config.items():
        if isinstance(value, str | int | float):
            flat[f"{prefix}{key}"] = value
        elif value is not None:
            flat |= flatten(value, f"{prefix}{key}.")
    return flat


def _blend_as_written(sleeves: Sequence[Any], by: str = "capital", **others: Any) -> Flat:
    """With the keys of the YAML, such as `0.lookback`, in place of a list of (strategy, weight, settings)."""
    for place, (strategy, weight, *own) in enumerate(sleeves):
        others[str(place)] = {**strategy, f"{by}_weight": weight, **dict(*own)}
    return others


def settings_of(config: Mapping[str, Any], about: Mapping[str, Any], code: Iterable[str]) -> Flat:
    """All that may tell a run from another, with short digests of its data files and of its `code`."""
    roles = (about.get("inputs") or {}).get("data", {})
    facts = {
        "name": None,
        "frequency": about["frequency"],
        "benchmark": about["benchmark"],
        CODE: _short_digest(code),
        DATA_FILES: _short_digest(digest for files in roles.values() for digest in files.values()),
    }
    return flatten({"initial": "cash", **config, **facts})


def _short_digest(digests: Iterable[str]) -> str | None:
    text = "".join(sorted(digests))
    return hashlib.sha256(text.encode()).hexdigest()[:7] if text else None


def differing(runs: Sequence[Flat]) -> list[str]:
    """The keys whose values differ. A digest is among them only where other keys do not account for it."""
    keys = {key for key in set().union(*runs) if any(run.get(key) != runs[0].get(key) for run in runs)}
    # A folder from an earlier release lacks the costs that came later, and paid none.
    keys = {key for key in keys if not key.startswith("costs.") or any(run.get(key) for run in runs)}
    causes = {
        CODE: [key for key in keys if key.endswith((".class", ".rule"))],
        DATA_FILES: [key for key in keys if key.startswith("data.")],
    }
    for digest, explaining in causes.items():
        versions = defaultdict(set)
        for run in runs:
            if digest in run:
                versions[repr([run.get(key) for key in explaining])].add(run[digest])
        if all(len(each) == 1 for each in versions.values()):
            keys.discard(digest)
    return sorted(keys, key=lambda key: (key != _CLASS, key in causes, key))


def in_words(runs: Sequence[Flat], keys: Sequence[str]) -> list[str]:
    """For each run, those of `keys` that it sets, as in "lookback=63 trade_bps=10"."""
    words: list[list[str]] = [[] for _ in runs]
    for key in keys:
        texts = {number: as_written(run[key]) for number, run in enumerate(runs) if key in run}
        shared = len(os.path.commonprefix(list(texts.values())))  # noqa: RUF071 (they are not paths)
        short = _short_key(key, keys)
        for number, text in texts.items():
            words[number].append(f"{short}={_excerpt(text, shared)}")
    return [" ".join(each) for each in words]


def in_words_by_class(runs: Sequence[Flat], keys: Sequence[str]) -> dict[str, str]:
    """By each run's `folder`: its class, and those of `keys` that differ among the runs of that class."""
    classes = defaultdict(list)
    for run in runs:
        classes[str(run.get(_CLASS))].append(run)
    texts: dict[str, str] = {}
    for group in classes.values():
        own = [
            key for key in keys if key == _CLASS or any(run.get(key) != group[0].get(key) for run in group)
        ]
        texts |= zip((run["folder"] for run in group), in_words(group, own), strict=True)
    return texts


def as_written(value: Any) -> str:
    """A setting as it would be written in YAML, unrounded."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_written, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")


def _excerpt(text: str, shared: int) -> str:
    """A long value is shown from shortly before the place where it parts from the others."""
    start = max(min(shared - _LONGEST_VALUE // 2, len(text) - _LONGEST_VALUE), 0)
    end = start + _LONGEST_VALUE
    return ("..." if start > 0 else "") + text[start:end] + ("..." if end < len(text) else "")


def _short_key(key: str, keys: Collection[str]) -> str:
    """Its shortest ending that no other key has."""
    parts = key.split(".")
    for start in range(len(parts) - 1, 0, -1):
        ending = ".".join(parts[start:])
        if not ending.isdigit() and sum(f".{other}".endswith(f".{ending}") for other in keys) == 1:
            return ending
    return key
