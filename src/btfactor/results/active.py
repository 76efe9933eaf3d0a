"""A run against its benchmark's weights, and against the risk model that chose its books.

Returns are decimal, and cover the bars that the metrics use. They are summed, not compounded.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.benchmark import benchmark_weights
from btfactor.ledger import tables
from btfactor.ledger.decisions import Plan
from btfactor.ledger.kernels import codes
from btfactor.results.attribution import Attribution, group_labels
from btfactor.results.metrics import measured_periods

# Active weights mean little for a book that is much further than this from fully invested.
_FUND_LEEWAY = 0.5
_FEWEST_BARS = 24
_SAME_SOURCE = r"^Component \d+$"


@dataclass(eq=False)
class Active:
    """The tables of one finished ledger. `bars` gives its totals with the benchmark's returns."""

    run: Attribution
    bars: Callable[[], pd.DataFrame]

    def __post_init__(self) -> None:
        self._ledger = ledger = self.run.ledger
        self._market = ledger.market
        self._year = ledger.market.clock.bars_per_year
        plans = ledger.decisions.plans.items()
        self._plans: dict[int, Plan] = {bar: plan for bar, plan in plans if bar + ledger.delay < ledger.last}
        self._tracks = any(plan.is_active for plan in self._plans.values())

    @cached_property
    def _periods(self) -> pd.DataFrame:
        return measured_periods(self.bars(), self._market.frequency, self._ledger.fill)

    @cached_property
    def _before(self) -> slice:
        """The close before each measured bar."""
        return slice(self.run.measured.start - 1, self._ledger.last)

    def _weights(self, bars: slice | np.ndarray) -> np.ndarray:
        equity = tables.equity(self._ledger)[bars, None]
        return tables.closing_positions(self.run.detailed())[bars] / np.where(equity > 0, equity, np.inf)

    def _carried(self) -> np.ndarray:
        """Measured bars x assets: the weights on which each return was earned."""
        return tables.closing_positions(self.run.detailed())[self._before] / self.run.bases[:, None]

    def active_share(self) -> pd.DataFrame:
        """By date: half the sum of the absolute active weights, cash included."""
        bars = self.run.measured
        active = self._weights(bars) - benchmark_weights(self._market)[bars]
        active = active[:, self._market.funded]
        share = (np.abs(active).sum(axis=1) + np.abs(active.sum(axis=1))) / 2
        return pd.DataFrame({"active_share": share}, self._market.dates[bars])

    def active_weights(self) -> pd.DataFrame:
        """Month ends x assets: the weights less the benchmark's. The last row is the run's last bar."""
        market = self._market
        bars = np.arange(self._ledger.last + 1)[self.run.measured]
        bars = bars[~market.dates[bars].to_period("M").duplicated(keep="last")]
        active = self._weights(bars) - benchmark_weights(market)[bars]
        table = pd.DataFrame(active, market.dates[bars], market.assets)
        return table.iloc[:, : market.known[self._ledger.last]].sort_index(axis=1)

    def _own_returns(self) -> np.ndarray:
        """Measured bars x assets, with those of delistings and write-offs."""
        market = self._market
        bars = self.run.measured
        returns = np.nan_to_num(market.returns[bars])
        rows = slice(*self._ledger.quotes.first_exit[[bars.start, bars.stop]])
        cells = market.exits.bars[rows] - bars.start, market.exits.assets[rows]
        returns[cells] += (1 + returns[cells]) * self._ledger.quotes.exit_returns[rows]
        return returns

    def group_attribution(self) -> pd.DataFrame:
        """Brinson and Fachler's split of the mean active return a year, for each grouping.

        A group's allocation is its active weight times its return over the benchmark's. Its selection is
        what the book's names earned beyond the benchmark's in that group. The rows without a weight follow.
        """
        market = self._market
        earned = np.zeros(market.returns.shape)
        for bars, _, profit in tables.earnings(self.run.detailed()):
            earned[bars] += profit
        earned = earned[self.run.measured] / self.run.bases[:, None]
        carried = self._carried()
        benchmark = benchmark_weights(market)[self._before]
        contributions = benchmark * self._own_returns()
        whole = contributions.sum(axis=1)
        unheld = self.run.other_returns()
        rest = {
            "Cash": unheld.pop("Interest") + (carried.sum(axis=1) - benchmark.sum(axis=1)) * whole,
            **unheld,
            # The benchmark's own cash, and the settling of its write-offs.
            "Other": whole - self._periods["benchmark"].to_numpy(),
        }
        others = pd.DataFrame(rest).mean().to_frame("total") * self._year
        groupings = {}
        for name, labels in group_labels(market).items():
            members = pd.get_dummies(labels, dtype=float)
            masks = members.to_numpy()
            ours = carried @ masks
            theirs = benchmark @ masks
            returns = np.tile(whole[:, None], masks.shape[1])
            np.divide(contributions @ masks, theirs, out=returns, where=theirs != 0)
            figures = {
                "weight": ours.mean(axis=0),
                "benchmark_weight": theirs.mean(axis=0),
                "allocation": ((ours - theirs) * (returns - whole[:, None])).mean(axis=0) * self._year,
                "selection": (earned @ masks - ours * returns).mean(axis=0) * self._year,
            }
            groups = pd.DataFrame(figures, members.columns)
            groups = groups[groups.any(axis=1)]
            groupings[name] = pd.concat([groups.assign(total=groups.allocation + groups.selection), others])
        return pd.concat(groupings, names=["grouping", "group"]).reset_index()

    def _judged(self) -> pd.Series:
        """The return whose risk the optimiser held: the active one, or else the book's own."""
        return self._periods["return"] - (self._periods["benchmark"] if self._tracks else 0.0)

    def forecast_risk(self) -> pd.DataFrame:
        """By date, per year: the `forecast` for the book held, and the `realised` over the last half year."""
        starts = self._market.dates[np.array(list(self._plans)) + self._ledger.delay + 1]
        forecast = pd.Series([plan.volatility for plan in self._plans.values()], starts)
        unhedged = self._judged() - self.run.other_returns().get("Hedging", 0.0)
        realised = unhedged.rolling(max(self._year // 2, _FEWEST_BARS), min_periods=_FEWEST_BARS).std()
        table = pd.DataFrame(
            {"forecast": forecast.reindex(realised.index, method="ffill"), "realised": realised}
        )
        return table.rename_axis(columns=None) * np.sqrt(self._year)

    @cached_property
    def _splits(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The factors' parts of risk and of return. They share the forecasts, which take the time."""
        market = self._market
        origin = self._before.start
        benchmark = benchmark_weights(market) if self._tracks else np.zeros((len(market.dates), 1))
        carried = self._carried() - benchmark[self._before]
        risks = {}
        returns = []
        for fill, until, risk in self._months():
            count = len(risk.specific)
            book = (self._weights(np.array([fill]))[0] - benchmark[fill])[:count]
            variances = risk.split_variance(book) * self._year
            risks[market.dates[fill]] = _by_source(variances.to_frame().T).iloc[0] / (
                variances.sum() ** 0.5 or 1.0
            )
            rows = slice(max(fill, origin) + 1, max(until, origin) + 1)
            books = carried[rows.start - origin - 1 : rows.stop - origin - 1, :count]
            parts = risk.earned_by_factors(books, market.returns[rows, :count])
            returns.append(_by_source(pd.DataFrame(parts, market.dates[rows], risk.factors)))
        by_date = pd.DataFrame(risks).T.rename_axis(market.dates.name).fillna(0.0)
        return by_date, pd.concat(returns).reindex(self._periods.index).fillna(0.0)

    def _months(self) -> Iterator[tuple[int, int, Any]]:
        """Of each month's first decision: its fill, that of the next month's, and its `RiskForecast`."""
        bars = np.array(list(self._plans))
        firsts = bars[~self._market.dates[bars].to_period("M").duplicated()]
        fills = [*(firsts + self._ledger.delay), self._ledger.last]
        for bar, (fill, until) in zip(firsts, pairwise(fills), strict=True):
            yield fill, until, self._plans[bar].risk()

    def risk_split(self) -> pd.DataFrame:
        """Each month's first fill x factors, then `Specific`: parts that sum to the forecast risk a year."""
        table = self._splits[0]
        return table[[*table.columns.drop("Specific"), "Specific"]]

    def return_split(self) -> pd.DataFrame:
        """Dates x factors, then `Selection`, `Interest` and `Costs`: parts that sum to the return judged."""
        factors = self._splits[1]
        others = self.run.other_returns()
        selection = self._judged() - factors.sum(axis=1) - sum(others.values())
        return factors.assign(Selection=selection, **others)

    def _is_fund(self) -> bool:
        ledger = self._ledger
        totals = ledger.book.totals[ledger.first : ledger.last]
        totals = totals[(totals[:, codes.LONG] > 0) & (totals[:, codes.EQUITY] > 0)]
        if not (isinstance(self._market.benchmark, str) and len(totals)):
            return False
        net = (totals[:, codes.LONG] + totals[:, codes.SHORT]) / totals[:, codes.EQUITY]
        return self._tracks or ledger.limits.active is not None or abs(net.mean() - 1) < _FUND_LEEWAY

    def builders(self) -> dict[str, Callable[[], pd.DataFrame]]:
        """The tables that this run has, by name."""
        builders: dict[str, Callable[[], pd.DataFrame]] = {}
        if self._is_fund():
            builders |= {"active_share": self.active_share, "active_weights": self.active_weights}
            if self._market.groups is not None and self._market.groups.shape[1]:
                builders["group_attribution"] = self.group_attribution
        if self._plans:
            name = "forecast_tracking_error" if self._tracks else "forecast_volatility"
            builders |= {
                name: self.forecast_risk,
                "risk_split": self.risk_split,
                "return_split": self.return_split,
            }
        return builders


def _by_source(parts: pd.DataFrame) -> pd.DataFrame:
    """Principal components are new each month, so they make one column."""
    names = parts.columns.str.replace(_SAME_SOURCE, "Components", regex=True)
    merged = pd.get_dummies(names, dtype=float)[names.unique()]
    return pd.DataFrame(parts.to_numpy() @ merged.to_numpy(), parts.index, merged.columns)
