"""RiskModel: a feature that estimates risk each month, and brings it up to date on any bar."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from btfactor.api.feature import Feature
from btfactor.api.feed import described
from btfactor.api.internals import maker_of
from btfactor.api.view import View
from btfactor.data.assembly.fields import VOLUME_FIELDS
from btfactor.data.currencies import SYNCHRONISED
from btfactor.errors import InputError, did_you_mean
from btfactor.features import cross_section, library
from btfactor.portfolio.risk.estimation import (
    ASSUMED_VOLATILITY,
    UNKNOWN_RANK,
    Memory,
    RiskEstimate,
    estimate,
    unlike_members,
)
from btfactor.portfolio.risk.families import with_families
from btfactor.portfolio.risk.forecast import RiskForecast
from btfactor.portfolio.risk.history import clean_returns
from btfactor.portfolio.risk.regime import rescale, surprises
from btfactor.portfolio.risk.regression import RiskRegression

# None of these needs a market cap or an account, which vendors often have for survivors only.
STYLES = ("beta", "momentum_12_2", "momentum_1", "residual_volatility", "liquidity")
# The fields in which a model keeps its estimate, after its prefix.
RISK_FIELDS = ("loadings", "specific", "weight", "bar", "exposures", "factors", "family", "shared")
_FEWEST_BARS = 3


class RiskModel(Feature):
    """Exposures, factor covariance and specific risk, as known on each date. Read it with `forecast(view)`.

    It is estimated at each month's end. On the bars between, its level of risk follows the latest returns,
    and a new name is taken for a risky one of its sector.
    """

    model: Literal["statistical", "fundamental"] = "statistical"
    """From returns alone; or the market, `sectors` and `styles`."""
    sectors: str | None = None
    """Fundamental: a column of the data's `groups`. By default `sector`, if there is one."""
    styles: tuple[str, ...] | None = None
    """Fundamental: characteristics or families from the library. By default, those of price and volume."""
    exposures: tuple[str, ...] = ()
    """Your own fields, each a factor beside the market. They are used as they are; a gap takes the mean."""
    components: Annotated[int, Field(ge=0, le=200)] = 30
    """The most principal components of what the named factors leave. Those like noise are dropped."""
    half_life_years: Annotated[float, Field(ge=0.05, le=10)] = 0.5
    """The half-life of variances, on daily and weekly bars. That of correlations is three times as long."""
    most_sectors: Annotated[int, Field(ge=1, le=200)] = 32
    """The most sectors allowed. Room is reserved, since a later asset may bring a new one."""
    prefix: str = "risk_"
    """Starts the names of the feature's fields. Two models in one strategy need different prefixes."""

    schedule = "monthly"

    @property  # type: ignore[misc]
    def inputs(self) -> tuple[str, ...]:
        styles = library.inputs(self._styles) if self._styles else ()
        return ("return", "local_return", SYNCHRONISED, "index", *VOLUME_FIELDS, *styles, *self.exposures)

    @property
    def _styles(self) -> list[str]:
        if self.model == "statistical":
            if self.styles or self.sectors:
                raise InputError(
                    "RiskModel has `styles` or `sectors`, and is statistical. Add model: fundamental."
                )
            return []
        return library.expand(STYLES if self.styles is None else self.styles)

    @property
    def _is_named(self) -> bool:
        return self.model == "fundamental" or bool(self.exposures)

    def _memory(self, view: View) -> Memory:
        return Memory.of(self.half_life_years, view.bars_per_year)

    def _sectors(self, view: View) -> tuple[np.ndarray, list[str]]:
        """Each asset's sector, or -1 if there are none, and their names in order of entry."""
        groups = view.groups if self.model == "fundamental" else {}
        column = self.sectors or "sector"
        if column not in groups:
            if self.sectors:
                hint = did_you_mean(column, groups)
                raise InputError(f"RiskModel.sectors is '{column}', which the data's groups lack. {hint}")
            return np.full(len(view.assets), -1), []
        numbers, names = pd.factorize(groups[column], use_na_sentinel=False)
        if len(names) > self.most_sectors:
            raise InputError(
                f"RiskModel: '{column}' has {len(names)} groups. Raise most_sectors to hold them."
            )
        return numbers, ["No sector" if pd.isna(name) else str(name) for name in names]

    def _named_exposures(self, view: View) -> np.ndarray:
        """Assets x (market, styles, own exposures, `most_sectors` sectors)."""
        universe = view.universe
        columns = [np.ones((len(universe), 1))]
        if styles := self._styles:
            if self.styles and (absent := library.left_out(view.fields, styles)):
                name, fields = next(iter(absent.items()))
                raise InputError(
                    f"RiskModel's style {name} needs {', '.join(fields)}. Add that, or leave it out."
                )
            values = library.characteristics(view, styles).reindex(columns=styles).to_numpy(float).T
            values = cross_section.zscore(
                cross_section.winsorise(values, 0.025, where=universe), where=universe
            )
            columns.append(np.nan_to_num(values).T)
        for name in self.exposures:
            values = view.latest(name)
            if values.ndim != 1 or values.dtype == object:
                raise InputError(
                    f"RiskModel.exposures: '{name}' is not one number per asset. Give such fields."
                )
            present = values[universe & np.isfinite(values)]
            columns.append(
                np.where(np.isfinite(values), values, present.mean() if len(present) else 0.0)[:, None]
            )
        if self.model == "fundamental":
            columns.append(self._sectors(view)[0][:, None] == np.arange(self.most_sectors))
        return np.hstack(columns)

    def compute(self, view: View) -> Mapping[str, np.ndarray]:
        memory = self._memory(view)
        returns, known = clean_returns(view, min(memory.window, view.bar + 1))
        counts = known.sum(axis=0)
        members = _covered(view) & (counts > 0)
        if not members.any():
            members = counts > 0
        first = 1 + len(self._styles) + len(self.exposures)
        named = self._named_exposures(view) if self._is_named else np.ones((len(members), 1))
        used = np.flatnonzero(named.any(axis=0))
        quoted = known @ members.astype(np.float32) > 0
        if quoted.sum() < _FEWEST_BARS:
            return {self.prefix + "bar": np.full(len(members), np.nan, np.float32)}
        if not quoted.all():
            returns = returns[quoted]
            known = known[quoted]
        # Calm names say more about the factors. A name with few returns says little.
        squares = np.einsum("ti,ti->i", returns, returns) / np.maximum(counts, 1)
        weights = members * counts / (squares + np.median(squares[members]) + 1e-12)
        hedges = view.is_factor
        regression = None
        if self._is_named:
            hedges = hedges | (members & unlike_members(returns, known, members, len(used)))
            weights[hedges & ~view.is_factor] = 0.0
            regression = RiskRegression(
                named[:, used], weights, slice(np.searchsorted(used, first), len(used))
            )
        found = estimate(returns, known, members, hedges, regression, self.components, memory)
        recent = slice(-round(5 * memory.regime), None)
        whole = with_families(found.loadings, found.families, found.shared)
        of_market, of_rest = surprises(
            whole, found.specific, returns[recent], known[recent], weights > 0, memory.regime
        )
        rescale(found.loadings, found.specific, of_market, of_rest)
        found.shared[:] *= np.sqrt(of_rest)
        return self._fields(view, found, weights, used, named.shape[1])

    def _fields(
        self, view: View, found: RiskEstimate, weights: np.ndarray, used: np.ndarray, named: int
    ) -> dict[str, np.ndarray]:
        """A field keeps its width, so columns that are not needed yet are zero."""
        loadings, exposures = np.zeros((2, len(weights), named + self.components), np.float32)
        loadings[:, : found.loadings.shape[1]] = found.loadings
        fields = {
            "loadings": loadings,
            "specific": found.specific,
            "factors": np.full(len(weights), found.exposures.shape[1], np.float32),
            "family": found.families,
            "shared": found.shared.astype(np.float32),
            "weight": weights,
            "bar": np.full(len(weights), view.bar, np.float32),
        }
        if self._is_named:
            components = named + np.arange(found.exposures.shape[1] - len(used))
            exposures[:, np.concatenate([used, components])] = found.exposures
            fields["exposures"] = exposures
        return {self.prefix + name: values for name, values in fields.items()}

    def forecast(self, view: View) -> RiskForecast:
        """The risk of every asset on the next bar, from returns up to this close."""
        field = self.prefix + "bar"
        if (maker := maker_of(view, field)) != described(self):
            other = f", in place of {maker} or with another prefix" if maker else ""
            raise InputError(
                f"This RiskModel is not among the strategy's features. Return it from `features`{other}."
            )
        bars = view.latest(field)
        count = int(np.isfinite(bars).sum())
        if count == 0:
            return _assumed(view)
        loadings = view.latest(self.prefix + "loadings")
        loadings = loadings[:, : np.flatnonzero(loadings[:count].any(axis=0)).max(initial=0) + 1].astype(
            float
        )
        specific = view.latest(self.prefix + "specific").copy()
        weights = np.nan_to_num(view.latest(self.prefix + "weight"))
        exposures = np.array(view.latest(self.prefix + "exposures")) if self._is_named else None
        members = weights > 0
        families = view.latest(self.prefix + "family")
        loadings = with_families(loadings, families, view.latest(self.prefix + "shared"))
        if count < len(bars):
            sectors = self._sectors(view)[0]
            apart = loadings[members] - loadings[members].mean(axis=0)
            specific[count:] = np.quantile(specific[members] + (apart**2).sum(axis=1), UNKNOWN_RANK)
            for entrant in range(count, len(bars)):
                peers = members & (sectors == sectors[entrant])
                for values in [loadings] if exposures is None else [loadings, exposures]:
                    values[entrant] = values[peers if peers.any() else members].mean(axis=0)
        if age := view.bar - int(bars[0]):
            returns, known = clean_returns(view, age)
            levels = surprises(loadings, specific, returns, known, members, self._memory(view).regime)
            rescale(loadings, specific, *levels)
        factors = int(view.latest(self.prefix + "factors")[0])
        # Not the view: whoever keeps the forecast would keep the whole market.
        sector_names = self._sectors(view)[1] if self.model == "fundamental" else []
        describe = partial(self._describe, sector_names, loadings[:, :factors], exposures, weights)
        return RiskForecast(loadings, specific, describe)

    def _describe(
        self, sectors: list[str], loadings: np.ndarray, exposures: np.ndarray | None, weights: np.ndarray
    ) -> tuple[list[str], RiskRegression]:
        names = ["Market", *self._styles, *self.exposures]
        first = len(names)
        if self.model == "fundamental":
            names += sectors + [""] * (self.most_sectors - len(sectors))
        last = len(names)
        names += [f"Component {number + 1}" for number in range(self.components)]
        if exposures is None:
            exposures = loadings.copy()
            exposures[:, 0] /= exposures[weights > 0, 0].mean() or 1.0
        used = np.flatnonzero(exposures.any(axis=0))
        groups = slice(*np.searchsorted(used, [first, last]))
        return [names[column] for column in used], RiskRegression(
            exposures[:, used].astype(float), weights, groups
        )


def _covered(view: View) -> np.ndarray:
    """The universe, and the benchmark's other names: an excluded industry's risk is in no other returns."""
    outside = view.traded() & ~view.universe & ~view.is_factor
    if outside.any():
        with suppress(InputError):  # the benchmark may have no weights
            return view.universe | (outside & (view.benchmark_weights > 0))
    return view.universe


def _assumed(view: View) -> RiskForecast:
    """Before the first estimate."""
    ones = np.ones((len(view.assets), 1))
    variance = ASSUMED_VOLATILITY**2 / view.bars_per_year / 2
    regression = RiskRegression(ones, view.universe.astype(float), slice(0))
    return RiskForecast(ones * np.sqrt(variance), ones[:, 0] * variance, lambda: (["Market"], regression))
