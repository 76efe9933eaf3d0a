"""Checks of a call's single arguments. A class of settings declares its bounds instead."""

import math
from numbers import Integral, Real
from typing import Any

from btfactor.errors import InputError


def require_number(value: Any, place: str, lowest: float = 0.0) -> None:
    """Raise unless `value` is a finite number of at least `lowest`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not lowest <= float(value) < math.inf:
        floor = "" if lowest == -math.inf else f" of at least {lowest:g}"
        raise InputError(f"{place} is {value!r}. Give a finite number{floor}.")


def require_count(value: Any, place: str, lowest: int, highest: int = 10**6) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{place} is {value!r}. Give a whole number from {lowest} to {highest:,}.")
