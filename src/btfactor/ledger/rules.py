"""Costs and limits, as users write them."""

import dataclasses
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from btfactor.errors import InputError


def require_number(value: Any, place: str, lowest: float = 0.0) -> None:
    """Raise unless `value` is a finite number of at least `lowest`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not lowest <= float(value) < math.inf:
        floor = "" if lowest == -math.inf else f" of at least {lowest:g}"
        raise InputError(f"{place} is {value!r}. Give a finite number{floor}.")


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What trading and holding cost. Nothing is charged unless it is set."""

    trade_bps: float = 0.0
    """On the value of every purchase and sale."""
    buy_bps: float | None = None
    """In place of `trade_bps`, on purchases."""
    sell_bps: float | None = None
    """In place of `trade_bps`, on sales, short sales included."""
    borrow_bps_per_year: float = 0.0
    """On the value of short positions at the previous close. Self-financing assets pay none."""
    financing_bps_per_year: float = 0.0
    """On negative cash, on top of the risk-free rate."""

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if value is not None:
                require_number(value, f"costs.{name}")

    @property
    def configured(self) -> bool:
        return any(dataclasses.astuple(self))


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on each trade and the book it leaves, as fractions of the equity before its costs."""

    gross: float | None = None
    """The sum of absolute weights."""
    net: float | tuple[float, float] | None = None
    """The sum of weights: a bound on its size, or `(lowest, highest)`."""
    position: float | None = None
    """The size of any one weight."""
    turnover: float | None = None
    """The sum of absolute trades on one bar."""
    long_only: bool = False

    def __post_init__(self) -> None:
        for name in ("gross", "position", "turnover"):
            if (value := getattr(self, name)) is not None:
                require_number(value, f"limits.{name}")
        if isinstance(self.net, tuple | list) and len(self.net) == 2:
            require_number(self.net[0], "limits.net[0]", -math.inf)
            require_number(self.net[1], "limits.net[1]", self.net[0])
        elif self.net is not None:
            require_number(self.net, "limits.net")
        lowest, highest = self.net_range
        if self.gross is not None and max(lowest, -highest) > self.gross:
            raise InputError(
                f"limits.net is {self.net}, which limits.gross {self.gross} rules out. Widen one."
            )
        if self.long_only and highest < 0:
            raise InputError(f"limits.net is {self.net}, which limits.long_only rules out. Drop one.")

    @property
    def net_range(self) -> tuple[float, float]:
        if self.net is None:
            return -math.inf, math.inf
        if isinstance(self.net, tuple | list):
            return float(self.net[0]), float(self.net[1])
        return -float(self.net), float(self.net)
