"""Apply what a layout says about a vendor's numbers: units, derived columns and delisting flags."""

import re

import numpy as np
import pandas as pd

from btfactor.data.clock import typical_gap_days
from btfactor.data.files.layouts import Layout
from btfactor.errors import InputError

_FISCAL = ["fiscal_year", "fiscal_quarter"]
# CRSP's codes from 200 up are mergers, liquidations and drops; those below are still trading.
_FIRST_DELISTING_CODE = 200


def gap_days(frame: pd.DataFrame) -> float:
    """The typical days between a table's distinct dates."""
    return typical_gap_days(np.sort(frame["date"].unique()))


def _quarters(frame: pd.DataFrame, names: list[str], file: str) -> pd.DataFrame:
    """Year-to-date flows as each quarter's own; blank where the quarter before is absent."""
    if not set(_FISCAL) <= set(frame):
        raise InputError(
            f"{file}: its cash flows are year-to-date. Add the columns fyearq and fqtr, or drop them."
        )
    keys = ["asset", *_FISCAL]
    before = (
        frame[[*keys, *names]]
        .drop_duplicates(keys)
        .assign(fiscal_quarter=lambda rows: rows["fiscal_quarter"] + 1)
    )
    earlier = frame[keys].merge(before, how="left", on=keys)[names].to_numpy()
    return frame[names] - np.where(frame[["fiscal_quarter"]] == 1, 0, earlier)


def apply_layout(frame: pd.DataFrame, layout: Layout, file: str) -> None:
    """In place: every column in our units, and the columns that follow from others."""
    scale = dict(layout.scale)
    if factor := scale.pop("*", None):
        scale = dict.fromkeys(layout.columns.keys() - set(_FISCAL), factor) | scale
    if layout.monthly_scale and "date" in frame and gap_days(frame) > 20:
        scale |= layout.monthly_scale
    for name, factor in scale.items():
        if name in frame and frame[name].dtype.kind == "f":
            frame[name] *= factor
    if cumulative := [name for name in layout.year_to_date if name in frame]:
        frame[cumulative] = _quarters(frame, cumulative, file)
    for name in set(_FISCAL) & set(frame) & layout.columns.keys():
        del frame[name]
    for name, parts in layout.sums.items():
        if name not in frame and set(parts) <= set(frame):
            frame[name] = frame[parts].sum(axis=1, min_count=1)
    for name, formula in layout.formulas.items():
        inputs = set(re.findall(r"\b\w+\b(?!\()", formula))
        if inputs <= set(frame) and (name in inputs or name not in frame):
            frame[name] = (
                frame[list(inputs)].eval(formula, engine="python").replace([np.inf, -np.inf], np.nan)
            )
    if layout.period_months:
        frame["period_months"] = float(layout.period_months)


def take_delistings(frame: pd.DataFrame, value: str) -> tuple[pd.DataFrame | None, list[str]]:
    """Remove a table's delisting columns, and give `asset, date, return` on top of each bar's own return."""
    notes, returns = [], None
    if "delisted" in frame:
        # The flagged bar's return holds the delisting return. It moves to the delisting, which is booked
        # whether or not the bar can be traded, and is not left behind to count twice.
        flags = frame.pop("delisted")
        gone = flags.notna() & ~flags.isin(["N", "n"])
        returns = frame[value].where(gone)
        frame[value] = frame[value].mask(gone)
    elif "delisting_return" in frame:
        returns = frame.pop("delisting_return")
        gone = (
            frame["delisting_code"] >= _FIRST_DELISTING_CODE if "delisting_code" in frame else returns.notna()
        )
        gone |= returns.notna() & frame.get("delisting_code", returns * np.nan).isna()
    if "delisting_code" in frame:
        del frame["delisting_code"]
    if returns is None or not gone.any():
        return None, []
    table = frame.loc[gone, ["asset", "date"]].assign(**{"return": returns[gone]}).drop_duplicates()
    if unknown := int(table["return"].isna().sum()):
        notes.append(
            f"{unknown:,} delistings have no delisting return, and the missing ones tend to be losses."
        )
    return table, notes
