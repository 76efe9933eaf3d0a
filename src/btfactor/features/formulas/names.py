"""What a name in a formula stands for: a field as it is, or one adjusted or derived from others."""

import re
from collections.abc import Callable

from btfactor.data.restated import SPLIT_FIELDS
from btfactor.errors import did_you_mean
from btfactor.features.formulas import cells, windows
from btfactor.features.formulas.characteristics import CHARACTERISTICS
from btfactor.features.formulas.graph import Graph, Value
from btfactor.features.formulas.source import ADJUSTMENT, POINT_VALUE, SERIES, TRADED, PanelSource
from btfactor.features.formulas.syntax import MissingField

_ALIASES = {
    "ret": "return",
    "returns": "return",
    "change": "return",
    "cap": "market_cap",
    "amount": "traded_value",
}
_AVERAGE_VOLUME = re.compile(r"adv([1-9][0-9]{0,3})")


class UnknownName(Exception):
    """A name that the data cannot give. Its arguments are the problem and the field."""


class Namespace:
    def __init__(self, graph: Graph, source: PanelSource) -> None:
        self.graph = graph
        self.source = source
        self.formulas: dict[str, Value] = {}
        self.lacking: dict[str, MissingField] = {}
        self.built_in: Namespace | None = None
        """The characteristics, once a formula has named one."""
        self.rebased: set[int] = set()
        """The nodes that are restated prices or volumes, or their averages, and so have no true level."""

    def value(self, name: str) -> Value:
        """An earlier formula comes first, then a series, then a field, in its own letter case or any."""
        if name in self.formulas:
            return self.formulas[name]
        if name in self.lacking:
            raise MissingField(str(self.lacking[name]), self.lacking[name].field)
        if name in self.source.series:
            return self.graph.input(SERIES + name)
        spellings = {each.lower(): each for each in self.source.fields}
        known = name if name in self.source.fields else spellings.get(name.lower(), name.lower())
        if known not in self.source.fields:
            known = _ALIASES.get(known, known)
        elif known.lower() in _DERIVED and self._has(known.lower()):
            # A market keeps `Close` beside `close`.
            known = known.lower()
        if known in _DERIVED or known in self.source.fields:
            value = _DERIVED[known](self) if known in _DERIVED else self.graph.input(known)
            if self.source.restated and known in SPLIT_FIELDS:
                self.rebased.add(value.node)
            return value
        if average := _AVERAGE_VOLUME.fullmatch(known):
            bars = int(average[1])
            volume = self.value("volume")
            return self.in_units_of(volume, windows.mean(volume, windows.Window(bars, (bars + 1) // 2)))
        if known == "factor" and self._has("close"):
            return self.graph.input(ADJUSTMENT)
        if known == "nan":
            return self.graph.constant(float("nan"))
        if known in _ALIASES.values():
            raise UnknownName(f"The data has no field '{known}'. Add that column.", known)
        source = self.source
        choices = [*self.formulas, "ret", *source.fields, *source.series, *source.groups, "close", "vwap"]
        choices += CHARACTERISTICS
        raise UnknownName(
            f"There is no field or earlier formula '{name}'. {did_you_mean(name, choices)}", name
        )

    def in_qlib(self, name: str) -> Value:
        """What `$name` is. Qlib has no bar for a day without trading, even if it is a single one."""
        of_bars = _ALIASES.get(name.lower(), name.lower()) in ("close", "volume", "traded_value", "return")
        value = self.value(name)
        return self.in_units_of(value, self._if_traded(value)) if of_bars else value

    def in_units_of(self, x: Value, result: Value) -> Value:
        """`result`, which has no true level if `x` has none."""
        if x.node in self.rebased:
            self.rebased.add(result.node)
        return result

    def raw(self, name: str) -> Value:
        if name not in self.source.fields:
            raise UnknownName(
                f"The data has no field '{name}'. {did_you_mean(name, self.source.fields)}", name
            )
        return self.graph.input(name)

    def grouping(self, name: str) -> str | None:
        """The source's grouping of that name, if it is one."""
        if name in self.formulas or name in self.source.fields or name in self.source.series:
            return None
        return {each.lower(): each for each in self.source.groups}.get(name.lower())

    def _has(self, *names: str) -> bool:
        return all(name in self.source.fields for name in names)

    def _if_traded(self, value: Value) -> Value:
        return value.require(self.graph.input(TRADED), 1)

    def _adjusted(self, price: Value) -> Value:
        return cells.positive(price) * self.graph.input(ADJUSTMENT)

    def _in_account_currency(self, value: Value) -> Value:
        return value if self.source.point_values is None else value * self.graph.input(POINT_VALUE)

    def _close(self) -> Value:
        return self._adjusted(self.raw("index" if self._has("index") and not self._has("close") else "close"))

    def _price(self, name: str) -> Value:
        if not self._has(name):
            raise UnknownName(f"The data has no field '{name}'. Add that column.", name)
        if self._has("return") and not self._has("close"):
            raise UnknownName(
                f"'{name}' cannot be adjusted without a field 'close'. Add the raw close.", "close"
            )
        return self._if_traded(self._adjusted(self.raw(name)))

    def _vwap(self) -> Value:
        if self._has("vwap"):
            return self._price("vwap")
        if not self._has("traded_value", "volume", "close"):
            raise UnknownName(
                "vwap needs a field 'vwap', or 'traded_value', 'volume' and 'close'. Add them.", "vwap"
            )
        return self._adjusted(self.raw("traded_value") / self._in_account_currency(self.raw("volume")))

    def _volume(self) -> Value:
        if self._has("traded_value") and not self._has("volume", "close"):
            # Without a close, that is the index, which is in the account's currency already.
            close = self._in_account_currency(self._close()) if self._has("close") else self._close()
            return self.raw("traded_value") / close
        return self.raw("volume") / self.graph.input(ADJUSTMENT)

    def _traded_value(self) -> Value:
        if self._has("volume", "close") and not self._has("traded_value"):
            return self._in_account_currency(self.raw("volume") * self.raw("close"))
        return self.raw("traded_value")


# Bound methods would make a namespace refer to itself, and keep its source's panels long after their run.
_DERIVED: dict[str, Callable[[Namespace], Value]] = {
    "close": Namespace._close,
    "open": lambda names: names._price("open"),
    "high": lambda names: names._price("high"),
    "low": lambda names: names._price("low"),
    "vwap": Namespace._vwap,
    "volume": Namespace._volume,
    "traded_value": Namespace._traded_value,
}
