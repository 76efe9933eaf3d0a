"""Small pieces of messages."""

from datetime import date
from typing import SupportsInt
from unicodedata import category

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def day(value: date) -> str:
    return f"{value:%Y-%m-%d}"


def for_console(text: str) -> str:
    """The same in characters that any console can print and any program can read."""
    return "n/a" if text == MISSING else text.replace(MINUS, "-")


def printable(text: str, keep: str = "") -> str:
    """The text with the characters that would steer a terminal spelt out, but for those to `keep`."""
    if text.isprintable():
        return text
    return "".join(
        mark if mark.isprintable() or mark in keep or category(mark) == "Zs" else ascii(mark)[1:-1]
        for mark in text
    )
