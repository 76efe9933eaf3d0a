"""Company accounts as they were known on each date."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.compiled import kernel
from btfactor.data.clock import days
from btfactor.data.fundamentals import splits
from btfactor.data.fundamentals.accounts import KEYS, UNKNOWN_MONTHS, checked_accounts, months_after
from btfactor.data.fundamentals.trailing import replay
from btfactor.data.notes import Note, collecting
from btfactor.data.panels import as_names
from btfactor.errors import InputError, did_you_mean
from btfactor.words import first_few

# Levels at a period's end. A sum of these over twelve months means nothing, so none is offered.
BALANCES = {
    "book_equity", "cash", "current_assets", "current_liabilities", "current_ratio", "debt",
    "fixed_assets", "shares", "split_index", "total_assets", "total_liabilities", "working_capital",
}  # fmt: skip
_NO_AMOUNTS = {"current_ratio", "net_shares_issued", "shares", "split_index"}
_AMOUNTS = (BALANCES - _NO_AMOUNTS) | {
    "capex", "ebit", "ebitda", "enterprise_value", "free_cash_flow", "gross_profit", "invested_capital",
    "net_income", "non_halal_income", "operating_cash_flow", "revenue",
}  # fmt: skip
# One integer sorts by asset and then by day. Its stride is far more days than any two dates are apart.
STRIDE = 1 << 32
# Looked up at a time, where the whole panel is not needed.
_BLOCK_DATES = 128


class _Steps(NamedTuple):
    """One field of every asset: each value holds from the day `since` to the day `until`, inclusive."""

    since: np.ndarray
    until: np.ndarray
    value: np.ndarray
    starts: np.ndarray
    """The steps of asset i are `starts[i]:starts[i + 1]`."""
    latest: np.ndarray
    """Per asset: the step that was last looked up, where the next search begins."""


@kernel
def _look_up(steps: _Steps, dates: np.ndarray, codes: np.ndarray, panel: np.ndarray) -> None:
    since, until, value, starts, latest = steps
    # Per column, the next day on which its value may change. Until then the row above serves, which spares
    # a wide market one read from far apart in memory for every cell.
    changes = np.empty(len(codes), np.int64)
    for t in range(len(dates)):
        day = dates[t]
        onward = t > 0 and dates[t - 1] <= dates[t]
        for i in range(len(codes)):
            if onward and day < changes[i]:
                panel[t, i] = panel[t - 1, i]
                continue
            code = codes[i]
            panel[t, i] = np.nan
            changes[i] = STRIDE
            if code >= 0 and starts[code] < starts[code + 1]:
                step = latest[code]
                while step + 1 < starts[code + 1] and since[step + 1] <= day:
                    step += 1
                while step > starts[code] and since[step] > day:
                    step -= 1
                latest[code] = step
                if day < since[step]:
                    changes[i] = since[step]
                    continue
                if step + 1 < starts[code + 1]:
                    changes[i] = since[step + 1]
                if day <= until[step]:
                    panel[t, i] = value[step]
                    changes[i] = min(changes[i], until[step] + 1)


class Fundamentals:
    """Reported figures, each with the period it covers and the date it became public.

    `table` has the columns `asset`, `period_end`, optionally `available_at` and `period_months`, and one
    numeric column per item. A restatement is a later row for the same period; a blank cell changes nothing.
    An item `x` gives the fields `x` (the latest period), `x_ttm` (trailing twelve months), `x_year_ago` and
    `x_ttm_year_ago` (the same, one fiscal year earlier, with the restatements known by the date).

    lag_months: how long after its period's end a row with no `available_at` became public.
    max_age_months: how long after its period's end a value is dropped.
    period_months: the span of each row's flows: 3, 6, 9 or 12. Default: what their spacing says.
    amounts: which items that btfactor does not know are money, and so converted for a foreign firm.
    source: the table's name in messages.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        lag_months: int | None = None,
        max_age_months: int = 18,
        period_months: int | None = None,
        amounts: Sequence[str] | None = None,
        source: str = "fundamentals",
    ) -> None:
        _check_months(source, lag_months, max_age_months)
        self.source = source
        self.max_age_months = max_age_months
        with collecting() as notes:
            self.table = checked_accounts(table, lag_months, period_months, source)
        self.rates: pd.DataFrame | None = None
        """Dates x currencies: the account's currency for one unit of each, if a firm reports in another."""
        self.currencies = pd.Series(dtype=object)
        """By firm: its column of `rates`."""
        self._index()
        for name in amounts or ():
            if name not in self.items:
                raise InputError(
                    f"{source}: '{name}', under amounts, is no item. {did_you_mean(name, self.items)}"
                )
        self.amounts = None if amounts is None else frozenset(amounts)
        self._spans_known = bool((self.table["period_months"] != UNKNOWN_MONTHS).any())
        self.notes = [Note(note, fields=self.names) for note in notes]

    def __repr__(self) -> str:
        return f"Fundamentals({len(self.table):,} rows, {len(self.assets):,} assets, {len(self.items)} items)"

    def __getstate__(self) -> dict[str, Any]:
        # Copies, since the event loop may add a field while another thread packs a worker's task.
        return vars(self) | {"_steps": self._steps.copy()}

    @property
    def names(self) -> tuple[str, ...]:
        """Every field that `panel` can give."""
        return tuple(self._fields)

    def panel(self, name: str, dates: Iterable[object], assets: Iterable[Hashable]) -> np.ndarray:
        """The field as known at each date's close: dates x assets, NaN where unknown or too old."""
        return self.by_code(name, dates, self.codes(assets))

    def codes(self, assets: Iterable[Hashable]) -> np.ndarray:
        """Each asset's number here, or -1."""
        return self.assets.get_indexer(as_names(assets))

    def by_code(self, name: str, dates: Iterable[object], codes: np.ndarray) -> np.ndarray:
        """`panel` for assets that were looked up once with `codes`."""
        if name not in self._fields:
            raise InputError(f"{self.source} has no field '{name}'. {did_you_mean(name, self.names)}")
        if name not in self._steps:
            self._steps[name] = self._replay(*self._fields[name])
        steps = self._steps[name]
        numbers = _days(pd.DatetimeIndex(dates))
        _look_up(steps, numbers, codes, panel := np.empty((len(numbers), len(codes))))
        item = self._fields[name][0]
        if self.rates is not None and (item.removesuffix("_ttm") in _AMOUNTS or item in (self.amounts or ())):
            rows = (np.searchsorted(_days(self.rates.index), numbers, side="right") - 1).clip(min=0)
            panel *= self.rates.to_numpy()[np.ix_(rows, self._rate_columns[codes])]
        return panel

    def converted(self, rates: pd.DataFrame, currencies: pd.Series) -> "Fundamentals":
        """With amounts in the account's currency. `rates` are dates x assets, for the assets' `currencies`.

        Every figure of a date, last year's too, is at that date's rate, as the market cap is. So no ratio
        between them depends on the currency.
        """
        unknown = [item for item in self.items if item.removesuffix("_ttm") not in _AMOUNTS | _NO_AMOUNTS]
        if unknown and self.amounts is None:
            raise InputError(
                f"{self.source}: some firms report in another currency than the account's, and it is not "
                f"known which of {first_few(unknown)} are money. List those under `amounts`, or give [] for "
                "none."
            )
        other = copy(self)
        firsts = currencies.drop_duplicates()
        # The rate of a date before any price is seen by no strategy, and cancels in a screen's ratio.
        other.rates = rates[firsts.index].set_axis(firsts.tolist(), axis=1).bfill().fillna(1.0)
        other.currencies = currencies
        other._index()
        return other

    def covered(self, dates: Iterable[object], assets: Iterable[Hashable]) -> np.ndarray:
        """Dates x assets: whether any item is known and not too old."""
        index = pd.DatetimeIndex(dates)
        codes = self.codes(assets)
        known = np.zeros((len(index), len(codes)), bool)
        for item in self.items:
            for first in range(0, len(index), _BLOCK_DATES):
                rows = slice(first, first + _BLOCK_DATES)
                known[rows] |= np.isfinite(self.by_code(item, index[rows], codes))
        return known

    def until(self, date: object) -> "Fundamentals":
        """The rows that were public at the close of `date`."""
        cut = self.with_table(self.table[self.table["available_at"] <= pd.Timestamp(date)])
        cut.rates = None if self.rates is None else self.rates.loc[: pd.Timestamp(date)]
        return cut

    def with_table(self, table: pd.DataFrame) -> "Fundamentals":
        """A copy holding `table`: rows of `self.table` in their order, whose figures may differ."""
        other = copy(self)
        other.table = table.reset_index(drop=True)
        other._index()
        return other

    def with_splits(
        self, dates: pd.DatetimeIndex, assets: pd.Index, returns: np.ndarray, panels: Mapping[str, np.ndarray]
    ) -> "Fundamentals":
        """With a `split_index` from a market's bars x assets arrays, if it lacks one and they can tell."""
        if "shares" not in self.items or splits.SPLIT_INDEX in self.items:
            return self
        index = splits.from_market(self.table, dates, assets, returns, panels)
        return self if index is None else self.with_table(self.table.assign(**{splits.SPLIT_INDEX: index}))

    def _index(self) -> None:
        self.items: tuple[str, ...] = tuple(self.table.columns.drop(KEYS))
        self._fields = _fields(self.items)
        self._codes, self.assets = pd.factorize(self.table["asset"], sort=True)
        self._steps: dict[str, _Steps] = {}
        vars(self).pop("_days", None)
        if self.rates is not None:
            # The last is for a code of -1.
            self._rate_columns = np.append(
                self.rates.columns.get_indexer(self.currencies.reindex(self.assets)), 0
            )

    @cached_property
    def _days(self) -> np.ndarray:
        """Each row's period end, publication and expiry, as day numbers."""
        ends = self.table["period_end"]
        return np.stack(
            [_days(ends), _days(self.table["available_at"]), _days(months_after(ends, self.max_age_months))]
        )

    def _replay(self, item: str, trailing: bool, year_ago: bool) -> _Steps:
        given = self.table[item].notna().to_numpy()
        if trailing:
            if not self._spans_known:
                raise InputError(
                    f"{self.source}: the spacing of period_end does not show how long a period is, so {item} "
                    "has no trailing twelve months. Set period_months (3 for quarters, 12 for years), or add "
                    "a period_months column if it differs by row."
                )
            given = given & (self.table["period_months"].to_numpy() != UNKNOWN_MONTHS)
        codes = self._codes[given]
        ends, since, expiry = self._days[:, given]
        months = self.table["period_months"].to_numpy()[given]
        offset = codes * STRIDE
        keys = offset + ends
        _, first, period = np.unique(keys * 16 + (12 - months), return_index=True, return_inverse=True)
        oldest = offset + since - 31 * (self.max_age_months + 1)
        figures = self.table[item].to_numpy()[given]
        value, anchor = replay(keys[first], months[first], period, figures, oldest, trailing, year_ago)
        until = np.where(anchor < 0, since, expiry[first][anchor])
        starts = np.searchsorted(codes, np.arange(len(self.assets) + 1))
        return _Steps(since.astype(np.int32), until.astype(np.int32), value, starts, starts[:-1].copy())


def _fields(items: tuple[str, ...]) -> dict[str, tuple[str, bool, bool]]:
    """By field: its item, whether it is for twelve months, and whether it is of the year before."""
    return {
        item + ("_ttm" if trailing else "") + ("_year_ago" if year_ago else ""): (item, trailing, year_ago)
        for item in items
        for trailing in ([False] if item in BALANCES or item.endswith("_ttm") else [False, True])
        for year_ago in (False, True)
    } | {item: (item, False, False) for item in items}


def _check_months(source: str, lag_months: int | None, max_age_months: int) -> None:
    lag = 1 if lag_months is None else lag_months
    for name, months in (("lag_months", lag), ("max_age_months", max_age_months)):
        if isinstance(months, bool) or not isinstance(months, int | np.integer) or not 1 <= months <= 1200:
            raise InputError(f"{source}: {name} is {months!r}. Give a whole number from 1 to 1200.")
    if lag_months is not None and lag_months >= max_age_months:
        raise InputError(
            f"{source}: with lag_months {lag_months} and max_age_months {max_age_months}, a figure is too "
            "old by the time it is known. Raise max_age_months."
        )


def _days(dates: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    return days(dates).astype(np.int64)
