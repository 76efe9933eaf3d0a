"""Which of a file's fills the journal does not have yet, and which of the journal's still count."""

from collections import defaultdict

import pandas as pd


def _contents(fills: pd.DataFrame, named: bool = True) -> list[tuple]:
    """What makes two rows the same where there is no id. An export may add the commission later."""
    numbers = fills[["shares", "price", "amount"]].astype(float).fillna(0.0).round(6)
    names = fills["asset"].fillna("") if named else [""] * len(fills)
    return list(zip(fills["date"], fills["kind"], names, *numbers.to_numpy().T.tolist(), strict=True))


def _ids(fills: pd.DataFrame) -> list[tuple | None]:
    """With the day and the kind, since some brokers' numbers start again each day, or on each list."""
    rows = zip(fills["id"], fills["date"], fills["kind"], strict=True)
    return [None if pd.isna(row[0]) else row for row in rows]


def new_fills(given: pd.DataFrame, kept: pd.DataFrame, assets: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of one file that are not among those `kept`, and those that have a kept id but differ.

    Each kept row stands for one given row. So overlapping exports add nothing, and two like rows in one file
    are two fills, unless they share an id. A name outside `assets` may be given again under its right one.
    A kept row that comes with another commission gives a new row of the kind `commission`.
    """
    kept = with_commissions(kept)
    given = given[~(given["id"].notna() & given.duplicated())]
    kept_contents = _contents(kept)
    kept_ids = _ids(kept)
    is_known = kept["asset"].isin(assets).tolist()
    by_id = defaultdict(list)
    for row, key in enumerate(kept_ids):
        by_id[key].append(row)
    contents = _contents(given)
    ids = _ids(given)
    twins: dict[int, int] = {}
    for alike in (True, False):
        for row, key in enumerate(ids):
            for twin in by_id[key] if key and row not in twins else ():
                if kept_contents[twin] == contents[row] or (not alike and is_known[twin]):
                    twins[row] = twin
                    by_id[key].remove(twin)
                    break
    changed = [row for row, twin in twins.items() if kept_contents[twin] != contents[row]]

    by_content = defaultdict(list)
    for row in sorted(set(range(len(kept))) - set(twins.values())):
        by_content[kept_contents[row]].append(row)
    fees = given["commission"].to_numpy()
    kept_fees = kept["commission"].to_numpy()
    for alike in (True, False):
        for row, key in enumerate(ids):
            for twin in () if row in twins else by_content[contents[row]]:
                if (key is None or kept_ids[twin] is None) and (fees[row] == kept_fees[twin] or not alike):
                    twins[row] = twin
                    by_content[contents[row]].remove(twin)
                    break
    # An export without commissions reads as zeros, and takes none away.
    charged = [row for row in twins if row not in changed and fees[row] not in (0, kept_fees[twins[row]])]
    places = [str(kept.index[twins[row]]) for row in charged]
    commissions = given.iloc[charged].assign(kind="commission", reference=places)
    new = given.iloc[[row for row in range(len(given)) if row not in twins]]
    return pd.concat([new, commissions]) if charged else new, given.iloc[changed]


def with_commissions(kept: pd.DataFrame) -> pd.DataFrame:
    """The journal's fills, with each row of the kind `commission` applied to the one that it refers to."""
    is_late = kept["kind"] == "commission"
    fills = kept[~is_late].copy()
    for row in kept[is_late].itertuples():
        fills.at[int(row.reference), "commission"] = row.commission
    return fills


def without_renamed(fills: pd.DataFrame, assets: pd.Index) -> pd.DataFrame:
    """Without the rows under a name outside `assets` that were also given under one of them."""
    is_known = fills["asset"].isin(assets)
    known = set(_contents(fills[is_known], named=False))
    has_twin = pd.Series([key in known for key in _contents(fills, named=False)], fills.index, bool)
    return fills[is_known | fills["asset"].isna() | ~has_twin]


def without_reversed(kept: pd.DataFrame) -> pd.DataFrame:
    """Without each trade that a later file reversed, and the row that did. One with an id is a real fill."""
    trades = kept[kept["kind"] == "trade"].round({"shares": 6, "price": 6})
    standing: dict[tuple, list] = defaultdict(list)
    gone = []
    for row in trades.itertuples():
        opposite = standing[row.date, row.asset, row.price, -row.shares]
        if opposite and opposite[0].time != row.time and pd.isna(row.id):
            gone += [opposite.pop(0).Index, row.Index]
        else:
            standing[row.date, row.asset, row.price, row.shares].append(row)
    return kept.drop(index=gone)
