"""The user's contracts and rolls, checked and sorted. A contract is its month, as 12 * year + month."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.panels import as_names, with_columns
from btfactor.data.stamps import to_days
from btfactor.errors import InputError

_MONTH = re.compile(r"((?:19|20|21)\d\d)[-/]?(0[1-9]|1[0-2])(?:[-/]?\d\d(?:[ T]00:00:00)?)?(?:\.0)?")
# Only a close is filled at, and a day's range would not be that of the contract held overnight.
_UNUSED_COLUMNS = ("open", "high", "low")
# As beside a stock's prices: they would hide a built-in field, or have a level that reveals later rolls.
_NOT_FIELDS = ("return", "index", "universe", "adj_close")


class Rows(NamedTuple):
    """A long table, sorted by root, date and contract."""

    names: pd.Index
    """Of the roots, sorted."""
    roots: np.ndarray
    """Positions in `names`."""
    dates: np.ndarray
    months: np.ndarray
    values: dict[str, np.ndarray]

    def place(self, row: int) -> str:
        return f"{self.names[self.roots[row]]} {contract_name(contract_numbers(self.months[row]))}"


def contract_numbers(months: Any) -> Any:
    """As in 202403, which is how a Market has them."""
    year, earlier = np.divmod(months - 1, 12)
    return 100 * year + earlier + 1


def contract_name(number: float) -> str:
    """2024-03 for 202403."""
    return f"{int(number) // 100}-{int(number) % 100:02d}"


def contract_names(numbers: np.ndarray) -> pd.Index:
    """The same for each, and "" for NaN."""
    distinct, places = np.unique(numbers, return_inverse=True)
    return pd.Index(["" if np.isnan(each) else contract_name(each) for each in distinct], dtype=str)[places]


def contract_month(label: Any, source: str) -> int:
    if not (found := _MONTH.fullmatch(str(label).strip())):
        raise InputError(f"{source}: the contract '{label}' is no month. Write it as in 2024-03 or 202403.")
    return 12 * int(found[1]) + int(found[2])


def _sorted_rows(table: pd.DataFrame, numbers: list[str], source: str) -> Rows:
    if table.empty:
        raise InputError(f"{source} has no rows. Fill it in, or leave it out.")
    codes = {}
    labels = {}
    for name in ("date", "asset", "contract"):
        codes[name], labels[name] = pd.factorize(table[name])
        if (blank := codes[name] < 0).any():
            raise InputError(f"{source}: row {blank.argmax() + 1} has no {name}. Fill it in or remove it.")
    by_name, names = pd.factorize(as_names(np.asarray(labels["asset"])), sort=True)
    roots = by_name[codes["asset"]]
    dates = to_days(labels["date"], source)[codes["date"]]
    distinct = [contract_month(label, source) for label in labels["contract"]]
    months = np.array(distinct, np.int64)[codes["contract"]]
    order = np.argsort(contract_days(root_days(roots, dates), months), kind="stable")
    values = {name: table[name].to_numpy(float, na_value=np.nan)[order] for name in numbers}
    return Rows(as_names(names), roots[order], dates[order], months[order], values)


def root_days(roots: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """One integer for each pair, which sorts by root and then by date."""
    return (roots.astype(np.int64) << 20) + dates.astype(np.int64) + (1 << 19)


def contract_days(days: np.ndarray, months: np.ndarray) -> np.ndarray:
    """The same for `root_days` and contracts."""
    return (days << 16) + months


def contract_rows(table: pd.DataFrame, source: str) -> Rows:
    """The rows that have a close. Their other columns of numbers are kept."""
    table = with_columns(table, ("date", "asset", "contract", "close"), source)
    closes = pd.to_numeric(table["close"], errors="coerce")
    if (bad := (table["close"].notna() & ~np.isfinite(closes.astype(float))).to_numpy()).any():
        raise InputError(
            f"{source}: row {bad.argmax() + 1} has a close of {table['close'].iloc[bad.argmax()]}. Give a "
            "finite number, or leave it empty for no quote."
        )
    table = table.assign(close=closes).dropna(subset="close")
    if table.empty:
        raise InputError(f"{source}: no row has a close. Check the table.")
    others = table.drop(
        columns=["date", "asset", "contract", *_UNUSED_COLUMNS, *_NOT_FIELDS], errors="ignore"
    )
    rows = _sorted_rows(table, list(others.select_dtypes("number")), source)
    closes = rows.values["close"]
    repeats = (np.diff(root_days(rows.roots, rows.dates)) == 0) & (np.diff(rows.months) == 0)
    if (conflicts := repeats & (np.diff(closes) != 0)).any():
        row = int(conflicts.argmax())
        raise InputError(
            f"{source}: {rows.place(row)} has two prices on {rows.dates[row]} ({closes[row]:g} and "
            f"{closes[row + 1]:g}). Keep one."
        )
    kept = np.append(True, ~repeats)
    values = {name: column[kept] for name, column in rows.values.items()}
    return Rows(rows.names, rows.roots[kept], rows.dates[kept], rows.months[kept], values)


def roll_rows(table: pd.DataFrame, source: str) -> Rows:
    rows = _sorted_rows(with_columns(table, ("date", "asset", "contract"), source), [], source)
    if (conflicts := (np.diff(root_days(rows.roots, rows.dates)) == 0) & (np.diff(rows.months) != 0)).any():
        row = int(conflicts.argmax())
        raise InputError(
            f"{source}: {rows.place(row)} and {rows.place(row + 1)} are both held from "
            f"{rows.dates[row]}. Keep one."
        )
    return rows
