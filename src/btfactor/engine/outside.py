"""Signs that a strategy has data from outside the market, where no cut for look-ahead can reach it."""

import os
import re

from btfactor.compute.contents import Contents
from btfactor.compute.declared import declared_files

_READER = re.compile(
    r"read(_\w+|lines|er)?|scan_\w+|load|loadtxt|genfromtxt|fromfile|DictReader|connect|urlopen"
)
_WRITER = re.compile(r"dump|save\w*|to_(pickle|csv|parquet|json)|tofile|write(_\w+)?")


def _readers(contents: Contents) -> set[str]:
    return set(filter(_READER.fullmatch, contents.names))


def passes_files(contents: Contents) -> bool:
    """Whether its code both writes and reads files, as when `fit` saves a model for `decide`."""
    return bool(_readers(contents)) and any(map(_WRITER.fullmatch, contents.names))


def named_files(contents: Contents) -> dict[str, int]:
    """If its code calls a reader, the files that its strings name, each with the time of its last change."""
    texts = contents.texts if _readers(contents) else ()
    return {text: os.stat(text).st_mtime_ns for text in texts if os.path.isfile(text)}


def outside_sources(contents: Contents) -> set[str]:
    """The files that it declares or names, or else the readers that it calls, such as `read_csv`."""
    return {*map(str, declared_files(contents)), *named_files(contents)} or _readers(contents)
