"""Limits, as users write them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field

from btfactor.errors import InputError
from btfactor.ledger.kernels.codes import EXPOSURE_BITS
from btfactor.ledger.varying import VaryingFraction, VaryingPositive, VaryingSize
from btfactor.validation import AS_FRACTION, Fraction, Label, Number, Positive, Size, remedy, settings_under


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("The lowest is above the highest.")
    return pair


Bound = Annotated[
    Size | Annotated[tuple[Number, Number], AfterValidator(_rising)],
    remedy("Give a size of 0 or more, or two finite numbers with the lowest first, as in [-0.1, 0.2]."),
]
_BY_NAME = remedy("Give a bound by name, as in {sector: 0.05} or {SMB: 0.1}.", inside=False)


def as_range(bound: Bound | None) -> tuple[float, float]:
    """The lowest and the highest value; infinite for None."""
    if bound is None:
        return -math.inf, math.inf
    lowest, highest = bound if isinstance(bound, tuple) else (-float(bound), bound)
    return float(lowest), float(highest)


def _divided(bound: Any, divisor: float) -> Any:
    if isinstance(bound, Mapping):
        return {name: _divided(each, divisor) for name, each in bound.items()}
    if isinstance(bound, tuple):
        return tuple(each / divisor for each in bound)
    return None if bound is None else bound / divisor


class ExposureLimit(NamedTuple):
    """One limit on a grouping or a factor."""

    key: str
    """Under `limits`, as in "active.groups.sector"."""
    name: str | None
    """Of the grouping or factor; None for the benchmark."""
    bounds: Any
    is_active: bool


@settings_under("limits", "active")
@dataclass(frozen=True, kw_only=True)
class ActiveLimits:
    """Bounds on active weights: the book's less the benchmark's, as both stand when orders are sized."""

    position: Size | None = None
    """The size of any one active weight. It buys a large member that the strategy left out."""
    groups: Annotated[Mapping[Label, Bound | Mapping[Label, Bound]], _BY_NAME] | None = None
    """The active weight of each group, by grouping: `{"sector": 0.02}`."""
    beta: Bound | None = None
    """The book's trailing beta to the benchmark, less that of the benchmark's own weights."""
    factors: Annotated[Mapping[Label, Bound], _BY_NAME] | None = None
    """As `limits.factors`, of the active weights."""


@settings_under("limits")
@dataclass(frozen=True, kw_only=True)
class Limits:
    """Constraints on each trade and the portfolio it leaves, as fractions of equity before its costs.

    A `Bound` is a size, so that 0.05 means -0.05 to 0.05, or a pair `(lowest, highest)`. The last three
    limits may differ by asset and date, as `Costs` may.
    """

    gross: Size | None = None
    """The sum of absolute weights."""
    net: Bound | None = None
    """The sum of weights: a bound on its size, or `(lowest, highest)`."""
    position: Size | None = None
    """The size of any one weight."""
    turnover: Size | None = None
    """The sum of absolute trades on one bar."""
    long_only: bool = False
    """No weight is below 0."""
    groups: Annotated[Mapping[Label, Bound | Mapping[Label, Bound]], _BY_NAME] | None = None
    """The net weight of each group, by grouping: `{"sector": 0.05}` or `{"sector": {"Energy": 0.1}}`."""
    beta: Bound | None = None
    """The book's trailing beta to the benchmark."""
    factors: Annotated[Mapping[Label, Bound], _BY_NAME] | None = None
    """The book's trailing beta to a series under `factors`, or the sum of its weights times a field."""
    active: ActiveLimits | None = None
    """`position`, `groups`, `beta` and `factors`, measured against the benchmark's weights. A dict will
    do."""
    volatility_target: Annotated[Positive, Field(le=2), AS_FRACTION] | None = None
    """Annual volatility, as a decimal. The portfolio is scaled down to it, or up as far as `gross` allows."""
    margin: Positive | None = None
    """The margin on all futures, from the instruments' `margin`. They are scaled down to it."""
    whole_contracts: bool | None = None
    """Hold futures in the nearest whole number of contracts. Default: those that have a `multiplier`."""
    no_short: tuple[Label, ...] = ()
    """Names in which no short is opened or enlarged."""
    shortable_only: bool = False
    """Open or enlarge a short only where the `shortable` field is true."""
    participation: Fraction | None = None
    """The largest fill, as a share of the bar's traded value or its trailing average, whichever is less."""
    daily_move: VaryingFraction | None = None
    """No purchase at or above this rise, and no sale at or below this fall, as a decimal."""
    lot_size: VaryingPositive | None = None
    """In shares. Every fill is in whole lots, but one that closes a position."""
    minimum_trade: VaryingSize | None = None
    """In currency. A smaller order is dropped, unless it closes a position."""

    def __post_init__(self) -> None:
        if (count := len(self.exposure_names)) > len(EXPOSURE_BITS):
            raise InputError(
                f"limits names {count} groupings and factors. Keep {len(EXPOSURE_BITS)} at most."
            )
        lowest, highest = self.net_range
        if self.gross is not None and max(lowest, -highest) > self.gross:
            raise InputError(
                f"limits.net is {self.net}, which limits.gross {self.gross} rules out. Widen one."
            )
        if self.long_only and highest < 0:
            raise InputError(f"limits.net is {self.net}, which limits.long_only rules out. Drop one.")
        if self.volatility_target is not None and self.gross is None:
            raise InputError(
                "limits.volatility_target would lever a calm book without end. Set limits.gross as well."
            )

    @property
    def net_range(self) -> tuple[float, float]:
        return as_range(self.net)

    def _by_prefix(self) -> dict[str, Limits | ActiveLimits]:
        return {"": self, "active.": self.active or ActiveLimits()}

    @property
    def group_limits(self) -> list[ExposureLimit]:
        return [
            ExposureLimit(f"{prefix}groups.{name}", name, bounds, bool(prefix))
            for prefix, limits in self._by_prefix().items()
            for name, bounds in (limits.groups or {}).items()
        ]

    @property
    def factor_limits(self) -> list[ExposureLimit]:
        found = []
        for prefix, limits in self._by_prefix().items():
            if limits.beta is not None:
                found.append(ExposureLimit(f"{prefix}beta", None, limits.beta, bool(prefix)))
            for name, bound in (limits.factors or {}).items():
                found.append(ExposureLimit(f"{prefix}factors.{name}", name, bound, bool(prefix)))
        return found

    @property
    def exposure_names(self) -> list[str]:
        """The limits on groupings, beta and factors, in the order of `codes.EXPOSURE_BITS`."""
        return [limit.key for limit in (*self.group_limits, *self.factor_limits)]

    def per_unit(self, capital: float) -> Limits:
        """For books that are held `capital` times over in all: if each keeps these, their sum keeps ours.

        The active limits stay as they are, since each book follows the benchmark on its own.
        """
        if math.isclose(capital, 1):
            return self
        sizes = ("gross", "net", "position", "turnover", "groups", "beta", "factors", "margin")
        return dataclasses.replace(self, **{name: _divided(getattr(self, name), capital) for name in sizes})

    def unrounded(self) -> Limits:
        """The limits that shape the weights, without those that round the orders."""
        return dataclasses.replace(self, lot_size=None, minimum_trade=None, whole_contracts=None)
