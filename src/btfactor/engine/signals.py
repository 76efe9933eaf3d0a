"""Whole-history signals, checked for look-ahead once for the same code and data."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.compute.cache import Cache
from btfactor.compute.contents import Contents, digest_of
from btfactor.compute.declared import work_key
from btfactor.compute.spill import Spill
from btfactor.data.market import Market
from btfactor.engine.lookahead import check_cuts, opening_tables
from btfactor.engine.outside import named_files, outside_sources
from btfactor.engine.passes import Passes
from btfactor.engine.visible import array_digest, series_digests
from btfactor.errors import LeakError

# Fields that an exchange or a broker reports, as against those that somebody worked out.
_QUOTED_FIELDS = {
    "open",
    "high",
    "low",
    "close",
    "adj_close",
    "volume",
    "traded_value",
    "market_cap",
    "shares",
}
_QUOTED_FIELDS |= {"bid", "ask", "half_spread", "borrow_bps_per_year", "shortable", "dividend", "split"}


class Signals(NamedTuple):
    values: dict[str, np.ndarray]
    """By name, bars x assets."""
    notes: list[str]
    series_read: set[str]


class _Whole:
    """The pass on the whole history, up to bar `last`."""

    def __init__(self, passes: Passes, last: int, signals: Spill, digested: bool, on_copy: bool) -> None:
        self.notes: list[str] = []
        self.dates: dict[str, pd.Index] = {}
        self.digests: list[str] = []
        for name, values, dates in passes.aligned(passes.tables(last, on_copy), last, {}, self.notes):
            signals.add(name, values)
            self.dates[name] = dates
            if digested:
                self.digests.append(digest_of(name, array_digest(values)))


class _Verdict:
    """The cache's record that this code passed the check on this data, and of the values that it gave.

    It spares a run the cuts only if the run's own pass gives the very same values.
    """

    def __init__(self, cache: Cache, code: Contents, passes: Passes, first: int, last: int) -> None:
        self.cache = cache
        self.passes = passes
        self.last = last
        market = passes.market
        history = passes.history(last)
        self.key = digest_of(
            "signals",
            work_key(code),
            first,
            passes.settings.seed,
            history.fields,
            history.frequency,
            history.groups.to_csv(),  # with the assets' names
            Contents(market.clock.calendar[: last + 2], market.known[: last + 1]).digest,
            array_digest(market.risk_free[: last + 1]),
            self._data(["return", "universe"], []),
        )

    def _data(self, fields: Iterable[str], series: Iterable[str]) -> str:
        passes = self.passes
        history = passes.history(self.last)
        panels = [array_digest(history[name].to_numpy()) for name in fields]
        wide = series_digests(passes.market, series, self.last, passes.settings.stale_exit_return)
        return digest_of(panels, sorted(wide.items()))

    def find(self) -> dict[str, Any] | None:
        """The record, if the other fields and series that were read are the same too."""
        record = self.cache.header(self.key)
        same = record and self._data(record["fields"], record["series"]) == record["data"]
        return record if same else None

    def keep(self, digests: list[str] | None, notes: list[str]) -> None:
        """Store it. Without `digests`, the values do not repeat, and every run is checked."""
        passes = self.passes
        fields = sorted(passes.fields_read.keys() - {"return", "universe"})
        record = {
            "fields": fields,
            "series": sorted(passes.series_read),
            "data": self._data(fields, passes.series_read),
            "digests": digests,
            "notes": notes,
        }
        with suppress(OSError):  # the next run is checked again
            self.cache.write(self.key, record)


def _unreached(strategy: Strategy, market: Market) -> list[str]:
    """Notes on the data that no cut reaches: what the strategy holds or opens, and the market's signals."""
    remedy = "A statistic of the whole sample in there would go unseen. `btfactor audit` finds some kinds."
    contents = Contents(strategy, tables=False)
    held = {name for name, _ in contents.data}
    if type(strategy).signals is not Strategy.signals:
        held |= outside_sources(contents)
    given = [name for name in market.panels if name.lower() not in _QUOTED_FIELDS]
    given += list(market.series)
    notes = []
    if held:
        notes.append(
            f"{type(strategy).__name__} uses data from outside the market, which was not checked for "
            f"look-ahead: {', '.join(sorted(held)[:8])}. {remedy}"
        )
    if given and not market.synthetic:
        notes.append(
            f"Tables that came with the market were not checked for look-ahead: "
            f"{', '.join(given[:8])}. {remedy}"
        )
    return notes


def _checked(
    passes: Passes, first: int, last: int, verdict: _Verdict | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The signals and their notes. The values that are traded always come from the user's own code."""
    record = verdict.find() if verdict else None
    notes = []
    if record and record["digests"] is not None:
        with closing(Spill()) as signals:
            whole = _Whole(passes, last, signals, digested=True, on_copy=False)
            if whole.digests == record["digests"]:
                return signals.arrays(), whole.notes + record["notes"]
        if passes.use_outside_data:
            record = None  # that data has changed
        else:
            notes.append(
                f"{passes.owner} gave other values than in an earlier run of the same source on the same "
                "data. If it keeps anything between its calls, the check for look-ahead cannot see that."
            )
    existing = named_files(passes.copies.contents)
    opening = opening_tables(passes, first, last)
    written = {file for file in named_files(passes.copies.contents).items() if file[0] not in existing}
    # A memo left in the user's own code by a refused run would carry the next one through the check.
    on_copy = passes.keep_state
    with closing(Spill()) as signals:
        whole = _Whole(passes, last, signals, verdict is not None, on_copy)
        if kept := written & named_files(passes.copies.contents).items():
            raise LeakError(
                f"{passes.owner} wrote {min(kept)[0]} from another span of history and kept it, so it can "
                "look ahead. Delete the file and compute from `history` each time, or, if it does not come "
                "from `history`, write it before the run."
            )
        unreached = check_cuts(passes, signals, whole.dates, opening, first, last)
        if verdict:
            verdict.keep(None if record else whole.digests, unreached)
        notes = whole.notes + unreached + notes
        if not on_copy:
            return signals.arrays(), notes
    with closing(Spill()) as signals:
        _Whole(passes, last, signals, digested=False, on_copy=False)
        return signals.arrays(), notes


def checked_signals(
    strategy: Strategy, market: Market, settings: Settings, first: int, last: int, cache: Cache | None
) -> Signals:
    """The strategy's signals up to bar `last`. Raises `LeakError` if one needs data after its own date.

    The notes tell of the data that the check cannot reach.
    """
    if type(strategy).signals is Strategy.signals:
        return Signals({}, _unreached(strategy, market), set())
    passes = Passes(strategy, market, settings)
    verdict = None
    if cache and not (code := Contents(strategy, for_jobs=True)).unpicklable:
        verdict = _Verdict(cache, code, passes, first, last)
    values, notes = _checked(passes, first, last, verdict)
    if problem := passes.copies.problem:
        notes.append(
            f"{passes.owner} could not be copied ({problem}), so the check for look-ahead cannot see a value "
            "that it keeps between its calls."
        )
    return Signals(values, notes + _unreached(strategy, market), passes.series_read)
