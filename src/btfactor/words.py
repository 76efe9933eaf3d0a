"""Small pieces of messages."""

from datetime import date
from typing import SupportsInt


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def day(value: date) -> str:
    return f"{value:%Y-%m-%d}"
