"""The settings `initial` and `flows`. Files and tables become plain values, which a saved run then holds."""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd
from pydantic import PlainValidator, WithJsonSchema

from btfactor.api.schedule import checked_schedule, scheduled
from btfactor.data.clock import Clock, as_date
from btfactor.data.panels import as_names
from btfactor.errors import InputError
from btfactor.ledger.checks import require_number
from btfactor.words import day

Initial: TypeAlias = str | PathLike[str] | pd.DataFrame | Mapping[str, Mapping[str, Any]]
Flows: TypeAlias = str | PathLike[str] | pd.Series | pd.DataFrame | Mapping[Any, Any] | None

NAMED_OPENINGS = ("cash", "benchmark")
SIZES = ("shares", "amount", "weight")
_HOLDINGS_REMEDY = (
    "Give cash, benchmark, a holdings file, or shares, amount or weight by asset, as in "
    "{AAPL: {shares: 100}, cash: {amount: 5000}}."
)


def checked_initial(given: Any) -> Initial:
    """One of `NAMED_OPENINGS`, or by asset its shares, amount or weight, and the amount's currency."""
    if given is None or (isinstance(given, str) and given in NAMED_OPENINGS):
        return given or "cash"
    if isinstance(given, str | PathLike):
        from btfactor.data.files.load import read_holdings  # few runs need to load the readers

        try:
            given = read_holdings(given)
        except InputError as error:
            raise InputError(f"initial is not cash or benchmark, so it is read as a file. {error}") from None
    if isinstance(given, pd.DataFrame):
        table = given.set_index("asset") if "asset" in given else given
        for name in table.index[table.index.duplicated()]:
            raise InputError(f"initial: {name} has two rows. Add them up.")
        given = {name: row.dropna().to_dict() for name, row in table.iterrows()}
    if not isinstance(given, Mapping):
        raise InputError(f"initial is a {type(given).__name__}. {_HOLDINGS_REMEDY}")
    holdings = dict[str, dict[str, Any]]()
    for name, row in zip(as_names(list(given)), given.values(), strict=True):
        if not isinstance(row, Mapping) or row.keys().isdisjoint(SIZES):
            raise InputError(f"initial: {name} has {row!r}. {_HOLDINGS_REMEDY}")
        known = [key for key in SIZES if key in row]
        for key in known:
            require_number(row[key], f"initial: the {key} of {name}", -math.inf)
        holdings[name] = {key: float(row[key]) for key in known}
        # As in a file, a lone currency is also that of the amount.
        if currency := row.get("amount_currency", row.get("currency") if "amount" in row else None):
            holdings[name]["amount_currency"] = str(currency)
    return holdings


def checked_flows(given: Any) -> Flows:
    """Amounts by sorted date, or a schedule under `every` with its `amount`."""
    if given is None:
        return None
    if isinstance(given, str | PathLike):
        from btfactor.data.files.load import read_flows

        given = read_flows(given)
    if isinstance(given, pd.DataFrame) and "amount" in given:
        if "currency" in map(str.lower, map(str, given.columns)):
            raise InputError(
                "flows has a currency column. Give amounts in the account's currency, without it."
            )
        given = (given.set_index("date") if "date" in given else given)["amount"]
    if not isinstance(given, Mapping | pd.Series) or (
        ("every" in given or "amount" in given) and set(given.keys()) != {"every", "amount"}
    ):
        raise InputError(
            "flows must be amounts by date, a file or table of `date` and `amount`, or a schedule such as "
            "{every: monthly, amount: 1000}."
        )
    if "every" in given:
        require_number(given["amount"], "flows.amount", -math.inf)
        return {"every": checked_schedule(given["every"], "flows.every"), "amount": float(given["amount"])}
    amounts = dict[str, float]()
    for key, amount in given.items():
        date = day(as_date(key, "flows"))
        require_number(amount, f"flows: the amount on {date}", -math.inf)
        amounts[date] = amounts.get(date, 0.0) + float(amount)
    return dict(sorted(amounts.items())) or None


_TEXT_OR_KEYS = [{"type": "string"}, {"type": "object"}, {"type": "null"}]
CheckedInitial = Annotated[Initial, PlainValidator(checked_initial), WithJsonSchema({"anyOf": _TEXT_OR_KEYS})]
CheckedFlows = Annotated[Flows, PlainValidator(checked_flows), WithJsonSchema({"anyOf": _TEXT_OR_KEYS})]


def flows_by_bar(flows: Any, clock: Clock, first: int) -> dict[int, float]:
    """Checked `flows`, for a run that opens on bar `first`. A date between bars goes to the next."""
    if flows is None:
        return {}
    amounts = np.zeros(len(clock) + 1)
    if "every" in flows:
        amounts[first + 1 : -1] = flows["amount"] * scheduled(flows["every"], clock, first)[first + 1 :]
    else:
        dates = pd.DatetimeIndex(list(flows))
        if dates[0] < clock.dates[first]:
            raise InputError(
                f"flows has an amount on {day(dates[0])}, and the run opens on {day(clock.dates[first])}. "
                "Count it in capital instead, or set an earlier start."
            )
        np.add.at(amounts, clock.dates.searchsorted(dates), list(flows.values()))
    return {bar: float(amounts[bar]) for bar in np.flatnonzero(amounts[:-1]).tolist()}


def flows_after(flows: Any, date: str) -> Flows:
    """Checked `flows`, for a run that opens later than the one they were given for."""
    if flows is None or "every" in flows:
        return flows
    return {key: amount for key, amount in flows.items() if key > date}
