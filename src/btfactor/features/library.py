"""The characteristics of the stocks in a view: momentum, value, quality and trading."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache, partial
from typing import Literal

import numpy as np
import pandas as pd

from btfactor.api.feature import Feature
from btfactor.api.feed import Fields
from btfactor.api.internals import latest_computed
from btfactor.api.view import View
from btfactor.data.clock import Clock, Schedule, days
from btfactor.data.panels import positive
from btfactor.errors import InputError, did_you_mean
from btfactor.features import cross_section
from btfactor.features.formulas.characteristics import CHARACTERISTICS, DEFINITIONS, FAMILIES, MOMENTUM
from btfactor.features.formulas.graph import Graph, Value
from btfactor.features.formulas.kernels.panels import last_values
from btfactor.features.formulas.names import Namespace
from btfactor.features.formulas.source import PanelSource, bars_months_ago
from btfactor.features.formulas.store import Store
from btfactor.features.formulas.translation import built_in

Names = str | Iterable[str] | None
# Only fields that are spelt as in the definitions count.
_WORDS = frozenset(re.findall(r"\w+", " ".join(DEFINITIONS.values()))).difference(DEFINITIONS)


def expand(names: Names = None) -> list[str]:
    """The names of the characteristics in `names`, with each family spelt out. `None` is all of them."""
    expanded: list[str] = []
    for name in FAMILIES if names is None else [names] if isinstance(names, str) else names:
        if name not in FAMILIES and name not in CHARACTERISTICS:
            raise InputError(
                f"'{name}' is no characteristic. {did_you_mean(name, [*FAMILIES, *CHARACTERISTICS])}"
            )
        expanded += FAMILIES.get(name, [name])
    return list(dict.fromkeys(expanded))


def left_out(fields: Collection[str], names: Names = None) -> dict[str, list[str]]:
    """The characteristics among `names` that these `fields` cannot give, each with the columns it lacks."""
    absent = {name: _absent(name, _WORDS.intersection(fields)) for name in expand(names)}
    return {name: columns for name, columns in absent.items() if columns}


def available(fields: Collection[str], names: Names = None) -> list[str]:
    """The characteristics among `names` that can be computed from data with these `fields`."""
    given = _translated(_WORDS.intersection(fields)).formulas
    return [name for name in expand(names) if name in given]


def inputs(names: Names = None) -> tuple[str, ...]:
    """Every field that these characteristics may read, for a Feature's `inputs`."""
    found = _translated(_WORDS)
    values = [found.formulas[name] for name in expand(names)]
    return tuple(sorted(found.source.fields_behind(found.graph, values)))


@lru_cache(maxsize=64)
def _translated(fields: frozenset[str]) -> Namespace:
    """The characteristics for data that has these fields and no values."""
    clock = Clock.of(days(pd.date_range("2000-01-31", periods=3, freq="ME")), "monthly")
    source = PanelSource((3, 0), dict.fromkeys(fields, np.empty((3, 0))), clock=clock)
    return built_in(source, Graph(3))


def _absent(name: str, fields: frozenset[str]) -> list[str]:
    """The columns that the data lacks for a characteristic, by the last route to each of its parts."""
    absent = list[str]()
    while error := _translated(fields.union(absent)).lacking.get(name):
        absent.append(error.field)
    return list(dict.fromkeys(field.removesuffix("_year_ago").removesuffix("_ttm") for field in absent))


class CharacteristicStore(Store):
    """Characteristics in float64, computed a calendar year at a time, as a feature's chunks go."""

    dtype = np.float64

    def __init__(self, names: Iterable[str], fields: Fields, due: np.ndarray, scaling: str = "raw") -> None:
        texts = {name: CHARACTERISTICS[name] for name in names}
        super().__init__(texts, fields.only(_WORDS.intersection(fields.names)), due, scaling)

    def _translate(self, texts: Mapping[str, str]) -> tuple[Graph, dict[str, Value]]:
        found = built_in(self._source, Graph(self._source.shape[0]))
        return found.graph, {name: found.formulas[name] for name in texts}

    def _stretch_numbers(self, bars: np.ndarray, formulas: int) -> np.ndarray:
        return self._market.dates.year.to_numpy()[bars]


def _monthly_store(names: Iterable[str], fields: Fields) -> CharacteristicStore:
    return CharacteristicStore(names, fields, np.flatnonzero(fields.market.clock.period_ends("monthly")))


def characteristics(view: View, names: Names = None, *, levels: np.ndarray | None = None) -> pd.DataFrame:
    """Assets x characteristics at this close, unscaled, and NaN outside the universe.

    Those whose inputs the data lacks have no column; `left_out` names them. `levels` (13 or more x assets)
    takes the place of `monthly_index(view, 12)` as the prices that momentum is measured on.
    """
    chosen = available(view.fields, names)
    values = np.empty((len(chosen), len(view.assets)))
    computed = [name for name in chosen if levels is None or name not in MOMENTUM]
    if computed:
        values[np.isin(chosen, computed)] = latest_computed(
            view, tuple(computed), partial(_monthly_store, computed)
        )
    for row, name in enumerate(chosen):
        if levels is not None and name in MOMENTUM:
            months, skipped = MOMENTUM[name]
            values[row] = levels[-1 - skipped] / positive(levels[-1 - months]) - 1
    return pd.DataFrame(np.where(view.universe & np.isfinite(values), values, np.nan).T, view.assets, chosen)


def monthly_index(view: View, months: int) -> np.ndarray:
    """The total-return index now and 1 to `months` calendar months ago: months + 1 x assets, oldest first.

    From a month's last bar these are month ends; from any other, the same day of each month. Each value is
    the month's last level up to then, and NaN if the name was silent throughout.
    """
    bars = bars_months_ago(view.clock, view.bar, np.arange(months + 1, -1, -1))
    levels = np.empty((months + 1, len(view.assets)))
    rows = bars - bars[0]
    last_values(view.window("index", int(rows[-1]) + 1), rows[:-1], rows[1:], levels)
    return levels


class Characteristics(Feature):
    """One field per characteristic that the data can give, named `prefix` + its name.

    Inside each date's universe, values are winsorised, then measured from the mean of their `neutralise`
    group (such as "sector") if one is named, then scaled. They hold until the next bar of `schedule`.
    """

    names: tuple[str, ...] | str | None = None
    """Characteristics, or the families momentum, value, quality and trading. `None` is all of them."""
    winsor: float = 0.01
    """The share of each tail that is pulled in to its quantile."""
    neutralise: str | None = None
    """A grouping, such as "sector", whose means are then subtracted."""
    scale: Literal["zscore", "rank", "raw"] = "zscore"
    """Applied last. A rank is over the count, less 0.5."""
    schedule: Schedule | None = "monthly"
    """Compute on each such period's last bar, and carry the values forward. `None` is every bar."""
    prefix: str = ""
    """Put before each field's name."""

    @property  # type: ignore[misc]
    def inputs(self) -> tuple[str, ...]:
        return inputs(self.names)

    def compute(self, view: View) -> Mapping[str, np.ndarray]:
        table = self.scaled(characteristics(view, self.names, levels=self.levels(view)), view)
        return {self.prefix + name: values.to_numpy() for name, values in table.items()}

    def levels(self, view: View) -> np.ndarray | None:
        """A subclass may give the prices that momentum is measured on, as `characteristics` takes them."""
        return None

    def scaled(self, table: pd.DataFrame, view: View) -> pd.DataFrame:
        """An assets x characteristics `table` after this feature's winsorising, neutralising and scaling."""
        universe = view.universe
        values = cross_section.winsorise(table.to_numpy().T, self.winsor, where=universe)
        if self.neutralise is not None:
            groups = cross_section.grouping(view.groups, self.neutralise)
            values = cross_section.neutralise(values, groups, where=universe)
        if self.scale != "raw":
            scale = cross_section.zscore if self.scale == "zscore" else cross_section.rank
            values = scale(values, where=universe)
        return pd.DataFrame(values.T, table.index, table.columns)
