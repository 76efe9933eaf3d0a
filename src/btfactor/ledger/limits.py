"""Limits, as users write them."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.checks import require_flag, require_number
from btfactor.ledger.kernels.codes import EXPOSURE_BITS
from btfactor.signatures import documented

Bound = float | tuple[float, float]
"""A bound on a number's size, or `(lowest, highest)`."""


def as_range(bound: Any, place: str) -> tuple[float, float]:
    """A checked `Bound` as its lowest and highest value; infinite for None."""
    if bound is None:
        return -math.inf, math.inf
    if isinstance(bound, tuple | list) and len(bound) == 2:
        require_number(bound[0], f"{place}[0]", -math.inf)
        require_number(bound[1], f"{place}[1]", bound[0])
        return float(bound[0]), float(bound[1])
    require_number(bound, place)
    return -float(bound), float(bound)


def _check_exposures(limits: "Limits | ActiveLimits", place: str) -> None:
    as_range(limits.beta, f"{place}.beta")
    for kind, example in (("groups", "{sector: 0.05}"), ("factors", "{SMB: 0.1}")):
        bounds = getattr(limits, kind)
        if not isinstance(bounds, Mapping | None):
            raise InputError(f"{place}.{kind} is {bounds!r}. Give a bound by name, as in {example}.")
        for name, bound in (bounds or {}).items():
            if kind == "groups" and isinstance(bound, Mapping):
                for label, own in bound.items():
                    as_range(own, f"{place}.groups.{name}.{label}")
            else:
                as_range(bound, f"{place}.{kind}.{name}")


def _divided(bound: Any, divisor: float) -> Any:
    if isinstance(bound, Mapping):
        return {name: _divided(each, divisor) for name, each in bound.items()}
    if isinstance(bound, tuple | list):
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


@documented
@dataclass(frozen=True, kw_only=True)
class ActiveLimits:
    """Bounds on active weights: the book's less the benchmark's, as both stand at the fill."""

    position: float | None = None
    """The size of any one active weight. It buys a large member that the strategy left out."""
    groups: Mapping[str, Bound | Mapping[str, Bound]] | None = None
    """The active weight of each group, by grouping: `{"sector": 0.02}`."""
    beta: Bound | None = None
    """The book's trailing beta to the benchmark, less that of the benchmark's own weights."""
    factors: Mapping[str, Bound] | None = None
    """As `limits.factors`, of the active weights."""

    def __post_init__(self) -> None:
        if self.position is not None:
            require_number(self.position, "limits.active.position")
        _check_exposures(self, "limits.active")


def _as_active(given: Any) -> ActiveLimits:
    if not isinstance(given, Mapping):
        raise InputError(f"limits.active is {given!r}. Give bounds by name, as in {{position: 0.02}}.")
    names = [field.name for field in dataclasses.fields(ActiveLimits)]
    for name in given:
        if name not in names:
            raise InputError(f"limits.active has no setting '{name}'. {did_you_mean(name, names)}")
    return ActiveLimits(**given)


@documented
@dataclass(frozen=True, kw_only=True)
class Limits:
    """Constraints on each trade and the portfolio it leaves, as fractions of equity before its costs.

    A `Bound` is a size, so that 0.05 means -0.05 to 0.05, or a pair `(lowest, highest)`.
    """

    gross: float | None = None
    """The sum of absolute weights."""
    net: Bound | None = None
    """The sum of weights: a bound on its size, or `(lowest, highest)`."""
    position: float | None = None
    """The size of any one weight."""
    turnover: float | None = None
    """The sum of absolute trades on one bar."""
    long_only: bool = False
    """No weight is below 0."""
    groups: Mapping[str, Bound | Mapping[str, Bound]] | None = None
    """The net weight of each group, by grouping: `{"sector": 0.05}` or `{"sector": {"Energy": 0.1}}`."""
    beta: Bound | None = None
    """The book's trailing beta to the benchmark."""
    factors: Mapping[str, Bound] | None = None
    """The book's trailing beta to a series under `factors`, or the sum of its weights times a field."""
    active: ActiveLimits | None = None
    """`position`, `groups`, `beta` and `factors`, measured against the benchmark's weights. A dict will
    do."""
    volatility_target: float | None = None
    """Annual volatility, as a decimal. The portfolio is scaled down to it, or up as far as `gross` allows."""
    no_short: tuple[str, ...] = ()
    """Names in which no short is opened or enlarged."""
    shortable_only: bool = False
    """Open or enlarge a short only where the `shortable` field is true."""
    participation: float | None = None
    """The largest fill, as a share of the bar's traded value or its trailing average, whichever is less."""
    daily_move: float | str | None = None
    """No purchase at or above this rise, and no sale at or below this fall. A decimal, or a field."""
    lot_size: float | None = None
    """In shares. Every fill is in whole lots, but one that closes a position."""
    minimum_trade: float | None = None
    """In currency. A smaller order is dropped, unless it closes a position."""

    def __post_init__(self) -> None:
        for name in ("gross", "position", "turnover", "minimum_trade"):
            if (value := getattr(self, name)) is not None:
                require_number(value, f"limits.{name}")
        for name in ("volatility_target", "participation", "lot_size"):
            if (value := getattr(self, name)) is not None:
                require_number(value, f"limits.{name}", 1e-9)
        if not isinstance(self.daily_move, str | None):
            require_number(self.daily_move, "limits.daily_move", 1e-9)
        for name, most in (("participation", 1), ("volatility_target", 2), ("daily_move", 1)):
            if isinstance(value := getattr(self, name), Real) and float(value) > most:
                raise InputError(f"limits.{name} is {value}. Give a fraction: 0.1 for 10%.")
        for name in ("long_only", "shortable_only"):
            require_flag(getattr(self, name), f"limits.{name}")
        if not isinstance(self.no_short, list | tuple):
            raise InputError(f"limits.no_short is {self.no_short!r}. Give a list of names.")
        object.__setattr__(self, "no_short", tuple(self.no_short))
        if not isinstance(self.active, ActiveLimits | None):
            object.__setattr__(self, "active", _as_active(self.active))
        _check_exposures(self, "limits")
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
        return as_range(self.net, "limits.net")

    def _by_prefix(self) -> "dict[str, Limits | ActiveLimits]":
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

    def per_unit(self, capital: float) -> "Limits":
        """For books that are held `capital` times over in all: if each keeps these, their sum keeps ours.

        The active limits stay as they are, since each book follows the benchmark on its own.
        """
        if math.isclose(capital, 1):
            return self
        sizes = ("gross", "net", "position", "turnover", "groups", "beta", "factors")
        return dataclasses.replace(self, **{name: _divided(getattr(self, name), capital) for name in sizes})

    def unrounded(self) -> "Limits":
        """The limits that shape the weights, without those that round the orders."""
        return dataclasses.replace(self, lot_size=None, minimum_trade=None)
