"""Values as a reader sees them."""

import math
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"


def show(value: Any, spec: str | None = None) -> str:
    """A number in the format `spec`, a date as ISO, a dash for what is missing, and the rest as text."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    if not isinstance(value, Real):
        return str(value)
    spec = spec or fitting_format([value])
    text = format(value, spec)
    if text == format(-0.0, spec):
        text = format(0.0, spec)
    return text.replace("-", MINUS)


def label(key: Any) -> str:
    """A row or column label. Numbers stay as written, so a year gets no thousands separator."""
    if isinstance(key, tuple):
        return " / ".join(map(label, key))
    return show(key) if isinstance(key, date) else str(key)


def fitting_format(values: Any) -> str:
    """One format that suits all these numbers: about three significant digits for the typical one."""
    sizes = np.abs(np.array([value for value in values if isinstance(value, Real)], dtype=float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if np.all(sizes == np.round(sizes)):
        return ",.0f"
    decimals = 2 - math.floor(math.log10(np.median(sizes)))
    return ".2e" if decimals > 6 else f",.{max(decimals, 0)}f"
