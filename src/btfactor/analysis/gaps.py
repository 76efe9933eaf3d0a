"""Why two runs earned different returns over the same dates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from btfactor.analysis.performance import compound, cost_rates, opening_equity
from btfactor.data.panels import row_blocks
from btfactor.ledger.costs import KINDS
from btfactor.results.metrics import annual_return
from btfactor.results.result import Result
from btfactor.signatures import documented


@documented
@dataclass(frozen=True, eq=False)
class Gap:
    """Why the `first` run's compound annual net return differs from the `second`'s, in decimals.

    Three tables have each run's figure as `first` and `second`, their `gap`, and each row's `part` of the
    `annual` gap. The parts of each table add up to it.
    """

    first: str
    """The name of the run whose lead is explained."""
    second: str
    """The name of the run that it is set against."""
    annual: float
    """The first run's annual return less the second's."""
    by_year: pd.DataFrame
    """Each calendar year's net return, whose part is its gap over the number of years. Then `compounding`."""
    by_cost: pd.DataFrame
    """The annual return `before costs`, then after each one that was paid, as in `after spread`."""
    by_side: pd.DataFrame
    """The mean return a year of `long`, `short`, any `hedges` and `interest`. Then `compounding`, `costs`."""
    holdings: pd.DataFrame
    """Means over the common closes, for `first` and `second`: `gross` exposure, how much of it the other run
    holds too (`shared`) or on the `opposite` side, `overlap` (shared over gross), `names` and `shared_names`.
    """


@dataclass(eq=False)
class Earnings:
    """One run over a comparison's dates. `shared` is its table on the bars between the `cuts`."""

    name: str
    run: Result
    shared: pd.DataFrame
    cuts: pd.Index

    def _cut(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[(table.index > self.cuts[0]) & (table.index <= self.cuts[-1])]

    @cached_property
    def years(self) -> float:
        return float(self.shared["years"].sum())

    @cached_property
    def by_year(self) -> pd.Series:
        return compound(self.shared["return"], self.shared.index.year)

    @cached_property
    def by_cost(self) -> pd.Series:
        """The annual return before costs, and after each in turn."""
        bars = self._cut(self.run.measured)
        rates = cost_rates(bars)
        returns = bars["gross_return"]
        levels = {"before costs": annual_return(returns.to_numpy(), self.years)}
        for kind in KINDS:
            returns = returns - rates.get(kind.column.removeprefix("cost_"), 0.0)
            levels[f"after {kind.name}"] = annual_return(returns.to_numpy(), self.years)
        return pd.Series(levels)

    @cached_property
    def by_side(self) -> pd.Series:
        tables = self.run.tables
        hedges = tables["hedge_returns"].sum(axis=1) if "hedge_returns" in tables else 0.0
        interest = self.run.measured["interest"] / opening_equity(self.run)
        means = self._cut(tables["legs"].assign(hedges=hedges, interest=interest)).sum() / self.years
        gross, *_, net = self.by_cost
        return pd.concat([means, pd.Series({"compounding": gross - means.sum(), "costs": net - gross})])

    @cached_property
    def weights(self) -> pd.DataFrame:
        """At the close before each shared bar, or else at the run's last close before that."""
        weights = self.run.weights
        rows = weights.index.searchsorted(self.cuts[:-1], side="right") - 1
        if (np.diff(rows) == 1).all():
            return weights.iloc[rows[0] : rows[-1] + 1]  # A copy could be hundreds of megabytes.
        return weights.iloc[rows]

    @cached_property
    def size(self) -> np.ndarray:
        return _in_common(self.weights, self.weights)


def gap_between(first: Earnings, second: Earnings) -> Gap:
    def paired(one: pd.Series, other: pd.Series) -> pd.DataFrame:
        return pd.DataFrame({"first": one, "second": other, "gap": one - other, "part": one - other})

    costs = paired(first.by_cost, second.by_cost)
    annual = float(costs["gap"].iloc[-1])
    costs["part"] -= costs["gap"].shift(fill_value=0.0)
    was_paid = costs[["first", "second"]].diff().ne(0).any(axis=1)
    years = paired(first.by_year, second.by_year).rename(index=str).rename_axis(None)
    years["part"] /= first.years
    years.loc["compounding", "part"] = annual - years["part"].sum()
    sides = paired(first.by_side, second.by_side)
    is_used = sides.any(axis=1) | sides.index.isin(["long", "short"])
    holdings = _holdings(first, second)
    return Gap(first.name, second.name, annual, years, costs[was_paid], sides[is_used], holdings)


def _holdings(first: Earnings, second: Earnings) -> pd.DataFrame:
    shared, opposite, shared_names = _in_common(first.weights, second.weights)
    columns = {}
    for column, (gross, _, names) in {"first": first.size, "second": second.size}.items():
        overlap = shared / gross if gross else np.nan
        columns[column] = gross, shared, opposite, overlap, names, shared_names
    return pd.DataFrame(columns, ["gross", "shared", "opposite", "overlap", "names", "shared_names"])


def _in_common(one: pd.DataFrame, other: pd.DataFrame) -> np.ndarray:
    """Means by close: the weight that both hold on one side, on opposite sides, and the names on one."""
    assets = one.columns.intersection(other.columns)
    places = [table.columns.get_indexer(assets) for table in (one, other)]
    panels = [table.to_numpy().T for table in (one, other)]
    sums = np.zeros(3)
    for block in row_blocks((len(assets), len(one))):
        mine, theirs = (panel[place[block]] for panel, place in zip(panels, places, strict=True))
        smaller = np.minimum(np.abs(mine), np.abs(theirs))
        agreement = mine * theirs
        sums += (
            np.vdot(smaller, agreement > 0),
            np.vdot(smaller, agreement < 0),
            np.count_nonzero(agreement > 0),
        )
    return sums / len(one)
