"""A run's events by their cause, and a few of each cause with their sizes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from btfactor.ledger.kernels.codes import EXIT_KINDS
from btfactor.results.caveats import bounds, excesses
from btfactor.results.result import Result

_GRAVEST_FIRST = ("limit_breach", "target_missed", "ruin", "stale_exit", "delisting", "reopening", "drift")


def by_cause(events: pd.DataFrame) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each kind and cause with its rows: the gravest kind first, and in it the worst or commonest cause."""
    # An exit, or a value past a limit, has its own figures, so only the cause before them is shared.
    has_value = events["value"].notna()
    causes = events["detail"].mask(has_value, events["detail"][has_value].replace("[;:].*", "", regex=True))
    groups = excesses(events[has_value]).reindex(events.index).groupby([events["kind"], causes])
    order = groups.agg(["max", "size"]).reset_index()
    order["rank"] = pd.Index(_GRAVEST_FIRST[::-1]).get_indexer(order["kind"])
    numbers = groups.ngroup().to_numpy()
    for row in order.sort_values(["rank", "max", "size"], ascending=False).itertuples():
        yield str(row.kind), str(row.detail), np.flatnonzero(numbers == row.Index)


def examples(result: Result, places: np.ndarray, count: int) -> pd.DataFrame:
    """Of the events at `places`, of one cause: the `count` largest if they have a `value`, or the latest.

    Beside `date` and `asset`, an exit has its `weight` and `outcome`, and a value past a limit its `value`,
    `bound` and `excess`. The others have the weights `held_before`, `asked_for` and `held_after`.
    """
    if result.events["value"].iloc[places].isna().all():
        return _asked_and_held(result, result.events.iloc[places[::-1][:count]])
    rows = result.events.iloc[places]
    if rows["kind"].iloc[0] in EXIT_KINDS:
        weights = rows["value"] / result.equity.shift().loc[rows["date"]].to_numpy()
        sized = rows[["date", "asset"]].assign(weight=weights, outcome=rows["detail"].str.partition("; ")[2])
        return sized.loc[weights.abs().nlargest(count).index]
    sized = rows[["date", "asset", "value"]].assign(bound=bounds(rows), excess=excesses(rows))
    return sized.sort_values("excess", ascending=False, kind="stable").head(count)


def _asked_and_held(result: Result, rows: pd.DataFrame) -> pd.DataFrame:
    """An event of the whole book takes the asset that was furthest from its request."""
    dates = result.equity.index
    bars = dates.get_indexer(rows["date"])
    decided = dates[np.maximum(bars - result.about["delay"], 0)]
    closing = result.weights.iloc[bars]
    before = result.weights.reindex(dates.to_series().shift().iloc[bars]).to_numpy()
    asked = result.requested.reindex(decided, method="ffill").reindex(columns=closing.columns).to_numpy()
    filled = result.achieved.reindex(decided, columns=closing.columns).to_numpy()
    held = np.where(np.isnan(filled), closing, filled)
    gaps = np.nan_to_num(np.abs(asked - held))
    furthest = np.where(gaps.any(axis=1), closing.columns[gaps.argmax(axis=1)], "")
    assets = rows["asset"].mask(rows["asset"] == "", furthest)
    cells = np.arange(len(rows)), closing.columns.get_indexer(assets)
    sizes = np.where(cells[1] >= 0, [before[cells], asked[cells], held[cells]], np.nan)
    return rows[["date"]].assign(asset=assets, held_before=sizes[0], asked_for=sizes[1], held_after=sizes[2])
