"""A universe file, in any of its forms, as spells or a mask."""

import numpy as np
import pandas as pd

from btfactor.data.files.naming import LOG_OF_CHANGES
from btfactor.data.files.reader import Table
from btfactor.data.panels import pivot
from btfactor.errors import InputError


def _lists_only_changes(listed: pd.DataFrame) -> bool:
    """Whether members go unmentioned on the next date and none stays, as in no series of full lists."""
    was_member = listed.shift() > 0
    stays = (was_member & (listed > 0)).any(axis=None)
    unmentioned = (was_member & listed.isna()).any(axis=None)
    return len(listed) > 2 and bool(unmentioned) and not stays


def universe_table(table: Table) -> pd.DataFrame:
    """Spells of `asset, start, end`, or a dates x assets mask."""
    frame = table.frame
    if "members" in frame and "date" in frame:
        names = frame["members"].astype(object).str.findall(r"[^\s,;'\"\[\]]+")
        frame = frame[["date"]].assign(asset=names).explode("asset")
    if "asset" not in frame:
        raise InputError(
            f"{table.label} has no asset column. Say which it is, with `columns: {{asset: ...}}`."
        )
    if "date" in frame and "start" not in frame:
        flags = frame.columns.difference(["date", "asset"])
        if len(flags) > 1 and "value" not in flags:
            raise InputError(f"{table.label}: which of {', '.join(flags)} marks a member? Set `column:`.")
        marks = 1.0 if flags.empty else frame["value" if "value" in flags else flags[0]]
        listed = pivot(frame[["date", "asset"]].assign(member=marks), table.label)["member"]
        if _lists_only_changes(listed):
            raise InputError(
                f"{table.label}: no member is listed as one on two dates running, so {LOG_OF_CHANGES} If the "
                "dates are those of joining, set `columns: {start: ...}`."
            )
        return listed.fillna(0.0)
    never = np.datetime64("NaT", "us")
    return frame[["asset"]].assign(start=frame.get("start", never), end=frame.get("end", never))
