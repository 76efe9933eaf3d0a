"""A run's events by their cause, and a few of each cause with their sizes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from btfactor.ledger.kernels.codes import EXIT_KINDS
from btfactor.results.caveats import bounds
from btfactor.results.result import Result

_GRAVEST_FIRST = ("limit_breach", "target_missed", "ruin", "stale_exit", "delisting", "reopening", "drift")


def by_cause(events: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each kind and cause with its events: the gravest kind first, and in it the worst or commonest cause."""
    # An exit, or a value past a limit, has its own figures, so only the cause before them is shared.
    valued = events[events["value"].notna()]
    causes = events["detail"].mask(
        events["value"].notna(), valued["detail"].replace("[;:].*", "", regex=True)
    )
    excesses = (valued["value"] - bounds(valued)).abs().reindex(events.index, fill_value=0.0).fillna(0.0)
    groups = events.assign(cause=causes, excess=excesses).groupby(["kind", "cause"])
    order = groups["excess"].agg(["max", "size"]).reset_index()
    order["rank"] = pd.Index(_GRAVEST_FIRST[::-1]).get_indexer(order["kind"])
    for row in order.sort_values(["rank", "max", "size"], ascending=False).itertuples():
        yield str(row.kind), str(row.cause), groups.get_group((row.kind, row.cause))


def examples(result: Result, rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """Of the events of one cause: the `count` largest if they have a `value`, and otherwise the latest.

    Beside `date` and `asset`, an exit has its `weight` and `outcome`, and a value past a limit its `value`,
    `bound` and `excess`. The others have the weights `asked_for` and `held`.
    """
    if rows["kind"].iloc[0] in EXIT_KINDS:
        weights = rows["value"] / result.equity.shift().loc[rows["date"]].to_numpy()
        sized = rows[["date", "asset"]].assign(weight=weights, outcome=rows["detail"].str.partition("; ")[2])
        return sized.loc[weights.abs().nlargest(count).index]
    if rows["value"].notna().any():
        worst = rows.nlargest(count, "excess")
        return worst[["date", "asset", "value"]].assign(bound=bounds(worst), excess=worst["excess"])
    return _asked_and_held(result, rows.tail(count).iloc[::-1])


def _asked_and_held(result: Result, rows: pd.DataFrame) -> pd.DataFrame:
    """An event of the whole book takes the asset that was furthest from its request."""
    dates = result.equity.index
    decided = dates[np.maximum(dates.get_indexer(rows["date"]) - result.about["delay"], 0)]
    closing = result.weights.loc[rows["date"]]
    asked = result.requested.reindex(decided, method="ffill").reindex(columns=closing.columns).to_numpy()
    filled = result.achieved.reindex(decided, columns=closing.columns).to_numpy()
    held = np.where(np.isnan(filled), closing, filled)
    gaps = np.nan_to_num(np.abs(asked - held))
    furthest = np.where(gaps.any(axis=1), closing.columns[gaps.argmax(axis=1)], "")
    assets = rows["asset"].mask(rows["asset"] == "", furthest)
    cells = np.arange(len(rows)), closing.columns.get_indexer(assets)
    sizes = np.where(cells[1] >= 0, [asked[cells], held[cells]], np.nan)
    return rows[["date"]].assign(asset=assets, asked_for=sizes[0], held=sizes[1])
