"""A day's orders, and the files that they are written to."""

from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal, cast, get_args

import numpy as np
import pandas as pd

from btfactor.blocks import notebook_html
from btfactor.errors import InputError
from btfactor.report.excerpts import events_table, excerpt, largest_first
from btfactor.words import counted
from btfactor.workflow.orders.basket import BASKET_HEADER, basket_csv
from btfactor.workflow.orders.table import COLUMNS
from btfactor.writing import spreadsheet_csv, write_whole

Format = Literal["csv", "ibkr"]


def require_format(format: str) -> Format:
    if format not in get_args(Format):
        raise InputError(f"format is {format!r}. Give {' or '.join(get_args(Format))}.")
    return cast(Format, format)


def _count(number: float) -> object:
    """Brokers read 100 and 0.00001, but not always 100.0 or 1e-05."""
    return None if np.isnan(number) else Decimal(np.format_float_positional(number, trim="-"))


@dataclass(frozen=True, eq=False)
class Orders:
    """The next orders for an account.

    - `table`: a row per order, with `date, asset, side, shares, lots, price, amount, estimated_cost` and
      `weight_after`. Amounts and costs are currency. Shares, lots and amounts are negative for a sale.
      With futures it also has their `contract`, and counts those as shares. A roll is two orders.
    - `events`: the limits that bound, and the names that cannot be traded as asked.
    - `rebalance`: whether a decision, or an answer of `watch`, is due. If not, only standing orders fill.
    - `equity`: the account's value at the last close, in currency, without holdings that the data lacks.
    - `notes`: what to know before sending them.
    - `fill`: whether they are for the `"close"` or the `"open"`.
    - `symbols`: the broker's symbol for each asset that it names otherwise.
    - `currency`: the account's, if it is known.
    """

    table: pd.DataFrame
    events: pd.DataFrame
    rebalance: bool
    equity: float
    notes: list[str]
    fill: str = "close"
    symbols: dict[str, str] = field(default_factory=dict)
    currency: str | None = None

    @property
    def summary(self) -> str:
        """Their number, amount and cost, in words."""
        table = self.table
        return (
            f"{counted(len(table), 'order')} for {table['amount'].abs().sum():,.0f}, at an estimated cost of "
            f"{table['estimated_cost'].sum():,.2f}. Equity at the last close was {self.equity:,.0f}."
        )

    def _repr_html_(self) -> str:
        largest = excerpt("Orders, the largest first", largest_first(self.table, "amount"), "table")
        return notebook_html([self.summary, *self.notes, largest, events_table(self.events)])

    def to_csv(self, format: Format = "csv") -> str:
        """The table, with the broker's `symbol` if it has others. `"ibkr"` is Interactive Brokers' basket."""
        if require_format(format) == "ibkr":
            return basket_csv(self.table, self.fill, self.symbols, self.currency)
        # A future's tick may be 0.0000005, or 1/256.
        places = 8 if "contract" in self.table else 6
        table = self.table.round({"amount": 2, "estimated_cost": 2, "price": places, "weight_after": 6})
        for name in ("shares", "lots"):
            table[name] = pd.Series(map(_count, table[name]), table.index, object)
        if self.symbols:
            table["symbol"] = [self.symbols.get(asset, asset) for asset in table["asset"]]
        return spreadsheet_csv(table, index=False)

    def save(self, path: str | Path, format: Format = "csv") -> None:
        """Write `to_csv(format)` whole. It replaces earlier orders, and no other file."""
        path = Path(path).expanduser()
        headers = ",".join(COLUMNS).encode(), BASKET_HEADER.encode()
        if path.exists() and not (path.is_file() and path.read_bytes().startswith(headers)):
            raise InputError(f"{path} exists and is not a file of orders. Choose another --out.")
        write_whole(path, self.to_csv(format))
