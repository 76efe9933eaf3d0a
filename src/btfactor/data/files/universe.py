"""A universe file, in any of its forms, as spells or a mask."""

from dataclasses import replace

import numpy as np
import pandas as pd

from btfactor.data.clock import DAY, days
from btfactor.data.files.naming import LOG_OF_CHANGES
from btfactor.data.files.parsing.dates import STAMPS
from btfactor.data.files.table import TIMING, FileTable, timed_columns
from btfactor.data.notes import note
from btfactor.data.panels import pivot
from btfactor.data.vendors.layouts import key
from btfactor.errors import InputError


def _lists_only_changes(listed: pd.DataFrame) -> bool:
    """Whether members go unmentioned on the next date and none stays, as in no series of full lists."""
    was_member = listed.shift() > 0
    stays = (was_member & (listed > 0)).any(axis=None)
    unmentioned = (was_member & listed.isna()).any(axis=None)
    return len(listed) > 2 and bool(unmentioned) and not stays


def _ends_are_exclusive(table: FileTable, spells: pd.DataFrame) -> bool:
    """Whether names leave on the day that others join, as opposed to the session before it."""
    starts = days(spells["start"].dropna())
    ends = days(spells["end"].dropna())
    same_day = np.isin(ends, starts)
    next_day = np.isin(ends + DAY, starts) | np.isin(np.busday_offset(ends, 1, roll="backward"), starts)
    if same_day.sum() == next_day.sum():
        return table.layout.end == "exclusive"
    if same_day.sum() < next_day.sum():
        return False
    return table.layout.end == "exclusive" or bool(np.mean(same_day & ~next_day) > 0.5)


def _inclusive(table: FileTable, spells: pd.DataFrame) -> pd.DataFrame:
    """The spells, each ending on its last day as a member."""
    end = table.source.end
    if end is None and spells["end"].notna().any() and _ends_are_exclusive(table, spells):
        # Under our own name the end is inclusive by definition.
        if key(table.written["end"]) == "end":
            note(
                f"{table.label}: most spells end on the day that another starts, and both names are members "
                "on it. Set `end: exclusive` if `end` is the first day out."
            )
        else:
            end = "exclusive"
            note(
                f"{table.label}: '{table.written['end']}' is taken as the first day out. Set "
                "`end: inclusive` if it is the last day in."
            )
    if end != "exclusive":
        return spells
    return spells[spells["end"] != spells["start"]].assign(end=lambda rows: rows["end"] - DAY)


def universe_table(table: FileTable) -> pd.DataFrame:
    """Inclusive spells of `asset, start, end`, a dates x assets mask, or rows that say when known."""
    frame = table.frame
    if "members" in frame and "date" in frame:
        names = frame["members"].astype(object).str.findall(r"[^\s,;'\"\[\]]+")
        frame = frame.drop(columns="members").assign(asset=names).explode("asset")
    if "asset" not in frame:
        raise InputError(f"{table.label} has no asset column. Name it with `columns: {{asset: ...}}`.")
    if "date" in frame and "start" not in frame:
        flags = frame.columns.difference(["date", "asset", *TIMING])
        if len(flags) > 1 and "value" not in flags:
            raise InputError(f"{table.label}: which of {', '.join(flags)} marks a member? Set `column:`.")
        marks = 1.0 if flags.empty else frame["value" if "value" in flags else flags[0]]
        listed = pivot(frame[["date", "asset"]].assign(member=marks), table.label)["member"]
        if _lists_only_changes(listed):
            raise InputError(
                f"{table.label}: no member is listed as one on two dates running, so {LOG_OF_CHANGES} If the "
                "dates are those of joining, set `columns: {start: ...}`."
            )
        if "available_at" in frame:
            return timed_columns(replace(table, frame=frame.assign(value=marks)))["value"]
        listed = listed.fillna(0.0)
        if STAMPS["date"] in frame:
            # The time says whether a list came out after the close.
            stamps = frame.groupby("date")[STAMPS["date"]].max().reindex(listed.index)
            listed.index = pd.Index(stamps.fillna(stamps.index.to_series().astype(str)), name="date")
        return listed
    never = np.datetime64("NaT", "us")
    spells = frame[["asset"]].assign(start=frame.get("start", never), end=frame.get("end", never))
    return _inclusive(table, spells)
