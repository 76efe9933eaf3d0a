"""A ledger's reason codes and exits as a table of events."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.ledger.breaches import after_fill
from btfactor.ledger.kernels import codes
from btfactor.ledger.ledger import Ledger


class _Group(NamedTuple):
    """Events of one kind and detail."""

    kind: str
    detail: str
    bars: np.ndarray
    assets: np.ndarray | str = ""
    """Their names, or that of a group."""
    values: np.ndarray | float = np.nan


def _names(ledger: Ledger, columns: np.ndarray) -> np.ndarray:
    return ledger.estimates.kept("names", lambda: ledger.market.assets.to_numpy(object))[columns]


def _exits(ledger: Ledger, first: int, last: int) -> Iterator[_Group]:
    values = ledger.book.exits[0]
    exits = ledger.market.exits
    for rows in np.flatnonzero((values != 0) & (exits.bars >= first) & (exits.bars <= last))[:, None]:
        row = rows[0]
        kind = "stale_exit"
        cause = "No quote for three months"
        if exits.declared[row]:
            kind = "delisting"
            cause = "Delisted"
        elif exits.settles[row]:
            kind = "reopening"
            cause = "Quoted again"
        action = "its write-off is settled" if exits.settles[row] else "closed"
        detail = f"{cause}; {action} at a return of {ledger.quotes.exit_returns[row]:.1%}"
        yield _Group(kind, detail, exits.bars[rows], _names(ledger, exits.assets[rows]), values[rows])


def _fills(ledger: Ledger, first: int, last: int) -> Iterator[_Group]:
    asset_codes = ledger.book.asset_codes[first : last + 1]
    book_codes = ledger.book.book_codes[first : last + 1]
    if not (asset_codes.any() or book_codes.any()):
        return
    bars, assets = np.divmod(np.flatnonzero(asset_codes != 0), asset_codes.shape[1])
    reasons = asset_codes[bars, assets]
    for bit, (kind, detail) in codes.ASSET_EVENTS.items():
        rows = np.flatnonzero(reasons & bit)
        yield _Group(kind, detail, first + bars[rows], _names(ledger, assets[rows]))
    exposures = zip(codes.EXPOSURE_BITS, ledger.limits.exposure_names, strict=False)
    for bit, (kind, detail) in (
        {bit: ("limit", name) for bit, name in exposures} | codes.BOOK_EVENTS
    ).items():
        yield _Group(kind, detail, first + np.flatnonzero(book_codes & bit))


def _past_limits(ledger: Ledger, first: int, last: int) -> Iterator[_Group]:
    for bar in (first + np.flatnonzero(ledger.book.book_codes[first : last + 1] & codes.PAST_LIMIT)).tolist():
        for kind, excess in after_fill(ledger, bar):
            yield _Group(kind, str(excess), np.array([bar]), excess.name, excess.value)


def _misses(ledger: Ledger, first: int, last: int) -> Iterator[_Group]:
    """Dated at their fills, like the ledger's own breaches."""
    plans = ledger.decisions.plans
    for bar in range(first, last + 1) if plans else ():
        if (plan := plans.get(bar - ledger.delay)) and plan.missed:
            detail, value = plan.missed
            yield _Group("target_missed", detail, np.array([bar]), "", value)


def events(ledger: Ledger, after: int | None = None, until: int | None = None) -> pd.DataFrame:
    """`date, kind, asset, value, detail` of the whole run, or between the decisions on two bars.

    `value` is the position that an exit closed or settled, before its exit return, or the value past a limit.
    """
    first = ledger.first if after is None else after
    last = ledger.last if until is None else until
    # Exits and fills at the open come before a bar's decision, and fills at the close after it.
    fills = (first + 1, last) if ledger.fill == "open" else (first, last - (until is not None))
    groups = [*_exits(ledger, first + 1, last), *_fills(ledger, *fills)]
    groups += [*_past_limits(ledger, *fills), *_misses(ledger, *fills)]
    if groups := [group for group in groups if len(group.bars)]:
        return _table(ledger, groups)
    # A watch asks on every bar, mostly in vain, and a copy takes a tenth of the time of a new table.
    nothing = [_Group("", "", np.empty(0, int))]
    return ledger.estimates.kept("no events", lambda: _table(ledger, nothing)).copy()


def _table(ledger: Ledger, groups: list[_Group]) -> pd.DataFrame:
    sizes = [len(group.bars) for group in groups]
    order = np.argsort(np.concatenate([group.bars for group in groups]), kind="stable")

    def numbers(name: str) -> np.ndarray:
        return np.concatenate([np.full(len(group.bars), getattr(group, name)) for group in groups])[order]

    def texts(name: str) -> pd.Index:
        return pd.Index([getattr(group, name) for group in groups])[
            np.arange(len(groups)).repeat(sizes)[order]
        ]

    return pd.DataFrame(
        {
            "date": ledger.market.dates[numbers("bars")],
            "kind": texts("kind"),
            "asset": pd.Index(numbers("assets"), dtype=str),
            "value": numbers("values"),
            "detail": texts("detail"),
        }
    )
