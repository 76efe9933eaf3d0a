"""Hedge: the setting that users write."""

import re
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from btfactor.errors import InputError
from btfactor.validation import Number, remedy, settings_under

FORWARD = " forward"
"""Follows its currency in a forward's name, as in "EUR forward"."""

Share = Annotated[Number, Field(ge=0, le=1)]
Rate = Annotated[Number, Field(gt=-0.2, lt=1), remedy("Give a decimal rate a year: 0.02 for 2%.")]


def is_forward(name: str) -> bool:
    return re.fullmatch(f"[A-Z]{{3}}{FORWARD}", name) is not None


@settings_under("hedge")
@dataclass(frozen=True, kw_only=True)
class Hedge:
    """What is sold against the book. The strategy does not see it, and no limit on the book applies to it.

    Hedges are reset at each close at which a decision is due or the book has traded, and at each month's
    first. They are sized on what the book then holds.
    """

    beta: str | None = None
    """The future, or the series under `factors`, to sell against the book's beta to it. A future leaves the
    universe."""
    currencies: Annotated[
        Share | dict[str, Share] | None,
        remedy("Give a share from 0 to 1, or one by currency, as in {JPY: 0.5}."),
    ] = None
    """The share of the holdings in each foreign currency to sell forward: one for all, or by currency."""
    rates: dict[str, Rate] = field(default_factory=dict)
    """Constant short rates by currency, decimal a year. Any other needs a series named by its code."""

    def __post_init__(self) -> None:
        if self.beta is None and self.currencies is None:
            raise InputError("hedge hedges nothing. Give `beta`, or `currencies: 1`, or remove it.")
        if self.rates and self.currencies is None:
            raise InputError(
                "hedge.rates are for forwards, and there are none. Set hedge.currencies, or drop them."
            )
