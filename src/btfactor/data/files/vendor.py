"""Apply what a layout says about a vendor's numbers: units, derived columns and delisting flags."""

import re

import numpy as np
import pandas as pd

from btfactor.data.clock import period_numbers, typical_gap_days
from btfactor.data.vendors.layouts import PRICES, Layout, months_of_period
from btfactor.errors import InputError

DELISTING_DATES = ["last_traded", "delisting_paid"]
_FISCAL = ["fiscal_year", "fiscal_quarter"]
# CRSP's codes from 200 up are mergers, liquidations and drops; those below are still trading.
FIRST_DELISTING_CODE = 200
# CIZ's flags for a bar on which a security delists, by whether its return holds the delisting return.
_INCLUDED = ["Y", "A", "P", "V"]
_EXCLUDED = ["G", "M"]


def gap_days(frame: pd.DataFrame) -> float:
    """The typical days between a table's distinct dates."""
    return typical_gap_days(np.sort(frame["date"].unique()))


def _quarters(frame: pd.DataFrame, names: list[str], file: str) -> pd.DataFrame:
    """Year-to-date flows as each quarter's own; blank where the quarter before is absent."""
    if not set(_FISCAL) <= set(frame):
        raise InputError(
            f"{file}: its cash flows are year-to-date. Add the columns fyearq and fqtr, or drop them."
        )
    # A firm that moves its year end uses a fiscal quarter's number twice, so the month must fit too.
    keys = frame[["asset", *_FISCAL]].assign(month=period_numbers(frame["period_end"], "monthly"))
    following = keys.assign(fiscal_quarter=keys["fiscal_quarter"] + 1, month=keys["month"] + 3)
    before = following.join(frame[names]).dropna(subset=_FISCAL).drop_duplicates(list(keys))
    earlier = keys.merge(before, how="left", on=list(keys))[names].to_numpy()
    return frame[names] - np.where(frame[["fiscal_quarter"]] == 1, 0, earlier)


def _check_order(frame: pd.DataFrame, layout: Layout, file: str) -> None:
    """Stop unless the column in the close's place acts like a close. Other sites put the open there."""
    outside = (frame["close"] > frame["high"]) | (frame["close"] < frame["low"])
    moves = frame.sort_values("date").groupby("asset")[["close", "open"]].pct_change()
    fit = moves.assign(change=frame["change"]).corr(min_periods=3)["change"]
    if outside.mean() > 0.2 or fit["open"] > fit["close"]:
        raise InputError(
            f"{file}: its columns are not in {layout.name}'s order ({', '.join(layout.positions)}), and "
            "their names are not known. Name them with `columns: {date: ..., close: ...}`."
        )


def apply_layout(frame: pd.DataFrame, layout: Layout, file: str) -> pd.DataFrame:
    """Every column in our units, and the columns that follow from others. `frame` is used up."""
    if layout.positions and {"open", "high", "low", "change"} <= set(frame):
        _check_order(frame, layout, file)
        del frame["change"]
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
    if layout.year_to_date and "fiscal_quarter" in frame:
        # Around a change of year end, a quarter is listed under both the old fiscal year and the new.
        period = ["asset", "period_end"]
        again = frame.duplicated(period) & ~frame.duplicated([*period, "fiscal_quarter"])
        frame = frame[~again].reset_index(drop=True)
    if layout.public_next_day and "available_at" in frame:
        # A date on or before the period's end stays, to be recognised as a placeholder.
        frame.loc[frame["available_at"] > frame["period_end"], "available_at"] += pd.Timedelta(days=1)
    for name in set(_FISCAL) & set(frame) & layout.columns.keys():
        del frame[name]
    for name, parts in layout.sums.items():
        if name not in frame and set(parts) <= set(frame):
            frame[name] = frame[parts].sum(axis=1, min_count=1)
    for name, formula in layout.formulas.items():
        inputs = set(re.findall(r"\b\w+\b(?!\()", formula))
        is_numeric = all(each in frame and frame[each].dtype.kind == "f" for each in inputs)
        if is_numeric and (name in inputs or name not in frame):
            frame[name] = (
                frame[list(inputs)].eval(formula, engine="python").replace([np.inf, -np.inf], np.nan)
            )
    if "delisting_paid" in frame:
        _set_partial_months_apart(frame)
    if layout.period_months:
        frame["period_months"] = float(layout.period_months)
    return frame


def _set_partial_months_apart(frame: pd.DataFrame) -> None:
    """Where CRSP knows no delisting return, monthly files give the return up to the last trade in its place.

    It marks these by a payment dated no later than that trade. They become `partial_return`.
    """
    paid = frame.pop("delisting_paid")
    has_bars = "close" in frame or {"return", "delisting_return"} <= set(frame)
    # A table of delistings alone is dated by the last trade.
    last_traded = frame.pop("last_traded") if "last_traded" in frame else None if has_bars else frame["date"]
    name = "delisting_return" if has_bars or "delisting_return" in frame else "return"
    if name in frame and last_traded is not None and not (has_bars and gap_days(frame) < 20):
        frame["partial_return"] = frame[name].where(paid <= last_traded)
        frame[name] = frame[name].mask(paid <= last_traded)


def take_period_kinds(frame: pd.DataFrame, declared: int | None) -> None:
    """In place: where statements of several lengths stand together, give each row its `period_months`."""
    labels = frame.pop("period_kind").astype(object)
    months = labels.map({label: months_of_period(label) for label in labels.dropna().unique()})
    # One label alone settles nothing: some vendors call a year by its last quarter.
    if declared is None and "period_months" not in frame and months.nunique() > 1:
        frame["period_months"] = months.astype(float)


def delisting_rows(frame: pd.DataFrame) -> pd.Series:
    """The rows that record a delisting, by a flag, a code or a delisting return."""
    if "delisted" in frame:
        return frame["delisted"].isin(_INCLUDED + _EXCLUDED)
    nothing = pd.Series(np.nan, frame.index)
    codes = frame.get("delisting_code", nothing)
    returns = frame.get("delisting_return", nothing).fillna(frame.get("partial_return", nothing))
    return (codes >= FIRST_DELISTING_CODE) | (codes.isna() & returns.notna())


def take_delistings(frame: pd.DataFrame, value: str) -> pd.DataFrame | None:
    """Remove the delisting columns, and give `asset, date, return`, which comes on top of the bar's own."""
    columns = [name for name in ("delisted", "delisting_code", "delisting_return") if name in frame]
    if not columns:
        return None
    gone = delisting_rows(frame)
    returns = frame.get("delisting_return", np.nan)
    if "delisted" in frame and value not in PRICES:
        # The flagged bar's return holds the delisting return. It moves to the delisting, which is booked
        # whether or not the bar can be traded, and is not left behind to count twice.
        included = frame["delisted"].isin(_INCLUDED)
        returns = frame[value].where(included)
        frame[value] = frame[value].mask(included)
    table = frame[["asset", "date"]].assign(**{"return": returns})[gone]
    if "partial_return" in frame:
        table["partial_return"] = frame.pop("partial_return")
    for name in columns:
        del frame[name]
    return table
