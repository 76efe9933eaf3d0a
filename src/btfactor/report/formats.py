"""Values as a reader sees them."""

import math
from datetime import date
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btfactor.analysis.differences import as_written
from btfactor.results.metrics import METRICS
from btfactor.words import MINUS, MISSING, printable

NET_ANNUALISED = "net, annualised"
# A format of our own: three decimals, and never a zero.
P_VALUE = "p-value"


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
    if spec == P_VALUE:
        return "<0.001" if value < 0.001 else format(value, ".3f")
    spec = spec or fitting_format([value]) or ""
    text = format(value, spec)
    if text == format(-0.0, spec):
        text = format(0.0, spec)
    return text.replace("-", MINUS)


def label(key: Any) -> str:
    """A row or column label. Numbers stay as written, so a year gets no thousands separator."""
    if isinstance(key, tuple):
        return " / ".join(map(label, key))
    return show(key) if isinstance(key, date) else str(key)


def folder_label(folder: Path) -> str:
    """As it would be given to a command: from the current folder, if it is inside that."""
    return printable(str(folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder))


def interval(low: float, high: float, spec: str) -> str:
    return f"{show(low, spec)} to {show(high, spec)}" if math.isfinite(high - low) else MISSING


def span(first: date, last: date, frequency: str) -> str:
    years = (last - first).days / 365.25
    return f"{show(first)} to {show(last)} \N{MIDDLE DOT} {years:.1f} years of {frequency} returns"


def bases(frequency: str) -> dict[str, str]:
    """By a metric's name: what it is measured on, for the small print beside it."""
    ratios = ("sharpe", "information_ratio", "sortino", "calmar", "appraisal_ratio")
    by_key = dict.fromkeys(ratios, NET_ANNUALISED) | {
        "gross_sharpe": "before costs, annualised",
        "annual_return": "net, compound",
        "max_drawdown": f"net, at {frequency} closes",
        "turnover": "buys plus sells",
    }
    return {METRICS[key][0]: basis for key, basis in by_key.items()}


def words(name: str) -> str:
    """An identifier of ours as a heading: `stale_exit` becomes `Stale exit`."""
    return name.replace("_", " ").capitalize()


def setting(value: Any) -> str:
    """A setting as it would be written in YAML, unrounded."""
    return MISSING if value is None else as_written(value)


def fitting_format(values: Any) -> str | None:
    """One format for these numbers, with three significant digits; None if their sizes are too unlike."""
    sizes = _sizes(values)
    if np.all(sizes == np.round(sizes)):
        # A small whole number may be a year.
        return ",.0f" if np.any(sizes >= 10_000) else ".0f"
    if sizes.max() > 100 * sizes.min():
        return None
    decimals = 2 - math.floor(math.log10(np.median(sizes)))
    return ".2e" if decimals > 6 else f",.{max(decimals, 0)}f"


def percent_format(values: Any) -> str:
    """One percentage format for these decimals, with about three significant digits in the typical one."""
    sizes = _sizes(values)
    decimals = -math.floor(math.log10(np.median(sizes))) if sizes.size else 0
    return f",.{min(max(decimals, 0), 6)}%"


def _sizes(values: Any) -> np.ndarray:
    """Of the numbers among `values` that are finite and not zero."""
    sizes = np.abs(np.array([value for value in values if isinstance(value, Real)], dtype=float))
    return sizes[np.isfinite(sizes) & (sizes > 0)]
