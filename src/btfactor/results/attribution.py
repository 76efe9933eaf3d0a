"""Where a run's return came from and went. These tables need the market, so they are made with the run.

Returns are decimal, and cover the bars that the metrics use.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from btfactor.compute.parallel import in_threads
from btfactor.data.currencies import major_unit
from btfactor.data.market import Market
from btfactor.data.panels import row_blocks
from btfactor.data.prices import has_volume
from btfactor.errors import InputError
from btfactor.ledger import tables
from btfactor.ledger.breaches import worst_drift
from btfactor.ledger.costs import KINDS, TRADING, Cost, Costs
from btfactor.ledger.futures import has_margins
from btfactor.ledger.ledger import Ledger
from btfactor.ledger.limits import Limits
from btfactor.ledger.varying import is_number
from btfactor.results.metrics import annual_return, is_ruined, measured_periods, sharpe_ratio

CAPITAL_MULTIPLES = (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)
# The capacity of a run that sets no impact would be endless, so its curve assumes this.
ASSUMED_IMPACT = 1.0
# The closes on which the books of the capacity curve are compared.
SAMPLED_BOOKS = 100
_ROUNDING_ERROR = 1e-14


def _free_steps(ledger: Ledger) -> Iterator[tuple[str, dict[str, Any]]]:
    """The terms of the paper portfolio, then what each step changes to reach `ledger` before costs."""
    # Even on paper, no order fills on one exchange before a close that it read on another.
    delay = min(ledger.delay, ledger.market.clock.least_delay(at_open=False))
    yield "paper", {"delay": delay, "fill": "close", "limits": Limits(), "costs": Costs(), "free_exits": True}
    yield "delay", {"delay": ledger.delay, "fill": ledger.fill}
    yield "limits", {"limits": ledger.limits.unrounded()}
    yield "rounding", {"limits": ledger.limits}


def _changes(levels: pd.DataFrame) -> pd.DataFrame:
    """A column per step as the first, each later one's change, and the last as `net`."""
    changes = levels.diff(axis=1)
    changes[levels.columns[0]] = levels.iloc[:, 0]
    return changes.assign(net=levels.iloc[:, -1]).rename_axis(columns="step")


def group_labels(market: Market) -> dict[str, pd.Series]:
    """By grouping: a label for every asset."""
    assert market.groups is not None
    others = np.where(market.is_factor, "Hedges", "Unlabelled")
    return {
        str(name): labels.astype(str).where(labels.notna(), others) for name, labels in market.groups.items()
    }


@dataclass(eq=False)
class Attribution:
    """The tables of one finished ledger."""

    ledger: Ledger

    @cached_property
    def _twin(self) -> tuple[Ledger, np.ndarray]:
        return self._finished_with_books(replace(self.ledger, detailed=True))

    def detailed(self) -> Ledger:
        """The ledger's twin that keeps each asset's record."""
        return self._twin[0]

    @cached_property
    def _periods(self) -> pd.DataFrame:
        return measured_periods(tables.totals(self.ledger), self.ledger.market.frequency, self.ledger.fill)

    @property
    def _origin(self) -> int:
        """The bar before the first measured one."""
        return self.ledger.last - len(self._periods)

    @property
    def measured(self) -> slice:
        return slice(self._origin + 1, self.ledger.last + 1)

    @cached_property
    def bases(self) -> np.ndarray:
        """The equity on which each measured bar's return is earned."""
        equity = tables.equity(self.ledger)
        bases = equity[self._origin : self.ledger.last].copy()
        bases[:1] = tables.trade_equity(self.ledger)[self._origin] or equity[self._origin]
        return bases

    def _returns(self, other: Ledger) -> np.ndarray:
        """Of a rerun, from the same start, so that a fill that comes sooner counts in the first bar."""
        equity = (tables.equity(other) / tables.units(other))[self.measured]
        opening = self.bases[:1] / tables.units(self.ledger)[self._origin]
        before = np.concatenate([opening * (other.capital / self.ledger.capital), equity[:-1]])
        return np.divide(equity, before, out=np.ones(len(equity)), where=before > 0) - 1

    def _performance(self, returns: np.ndarray) -> dict[str, float]:
        market = self.ledger.market
        excess = returns - market.risk_free[self.measured]
        sharpe = sharpe_ratio(excess, market.clock.bars_per_year, market.clock.spills_over)
        return {
            "annual_return": annual_return(returns, market.clock.bar_years[self.measured].sum()),
            "total_return": float(np.prod(1 + returns) - 1),
            "sharpe": np.nan if is_ruined(returns) else sharpe,
        }

    def _paid(self, kind: Cost) -> np.ndarray:
        """Per measured bar: what one cost took from the return."""
        ledger = self.ledger
        bars = tables.totals(ledger).iloc[self._origin - ledger.first :]
        paid = np.array(bars.get(kind.column, 0 * bars["equity"]))
        if kind in TRADING:
            units = tables.units(ledger)[self._origin : ledger.last + 1]
            if ledger.fill == "close":
                paid[1:] *= units[:-1] / units[1:]  # the money that has just come in bears its share
            paid[1:2] += paid[0]
        return paid[1:] / self.bases

    @cached_property
    def _levels(self) -> pd.DataFrame:
        """Dates x steps: the return of the same decisions with all steps so far.

        A cost's step is what the run paid. Paying also changes later positions, by a lot here and there, and
        what that earned is a step of its own.
        """
        ledger = self.ledger
        reruns = list[dict[str, Any]]()
        latest = {}
        terms = dict[str, Any]()
        for step, changes in _free_steps(ledger):
            if terms | changes != terms:
                terms = terms | changes
                reruns.append(terms)
            latest[step] = len(reruns) - 1
        exits_matter = ledger.stale_exit_return != 0 or np.nan_to_num(ledger.market.exits.returns).any()
        reruns += [{"free_exits": True}] if exits_matter else []
        returns = list(in_threads(lambda each: self._returns(ledger.rerun(is_notional=True, **each)), reruns))
        levels = {step: returns[number] for step, number in latest.items()}
        net = self._returns(ledger)
        paid = list(map(self._paid, KINDS))
        level = levels["rounding"]
        before_costs = (returns[-1] if exits_matter else net) + sum(paid)
        if np.abs(before_costs - level).max(initial=0.0) > _ROUNDING_ERROR:
            level = levels["interaction"] = before_costs
        for kind, cost in zip(KINDS, paid, strict=True):
            level = levels[kind.name] = level - cost
        levels["delistings"] = net if exits_matter else level
        return pd.DataFrame(levels, ledger.market.dates[self.measured])

    def bridge(self) -> pd.DataFrame:
        """By step: the paper portfolio's figures, the change that each friction makes, and the net ones."""
        levels = {step: self._performance(returns.to_numpy()) for step, returns in self._levels.items()}
        return _changes(pd.DataFrame(levels)).T

    def bridge_returns(self) -> pd.DataFrame:
        """Dates x steps: the bridge of each bar's return."""
        return _changes(self._levels).rename_axis(columns=None)

    def _finished_with_books(self, other: Ledger) -> tuple[Ledger, np.ndarray]:
        """A rerun, and its weights on a sample of closes. All of them would triple its memory."""
        books = []
        for bar in np.unique(np.linspace(self._origin, self.ledger.last, SAMPLED_BOOKS).astype(int)).tolist():
            other.close_bar(bar)
            books.append(other.held_before_costs())
        return other.finish(), np.array(books)

    def capacity(self) -> pd.DataFrame:
        """By starting capital: what the same targets earn, and how much of them can be held.

        `book_change` is the sum of absolute differences from the weights at the run's own capital, over the
        sum of those weights' sizes.
        """
        ledger = self.ledger
        rows = {}
        costs = replace(ledger.costs, impact=ledger.costs.impact or ASSUMED_IMPACT)
        impact = costs.impact if is_number(costs.impact) else np.nan

        def scaled(times: float) -> Ledger:
            flows = {bar: amount * times for bar, amount in ledger.flows.items()}
            return replace(ledger, capital=ledger.capital * times, costs=costs, flows=flows, is_notional=True)

        def finish(other: Ledger) -> tuple[Ledger, np.ndarray]:
            is_same = (other.capital, other.costs) == (ledger.capital, ledger.costs)
            return self._twin if is_same else self._finished_with_books(other)

        try:
            finished = list(in_threads(finish, map(scaled, CAPITAL_MULTIPLES)))
        except InputError:
            finished = []  # the run itself needed no volumes, and they begin after its first fill
        for other, books in finished:
            _, own = finished[CAPITAL_MULTIPLES.index(1.0)]
            change = np.abs(books - own).sum() / (np.abs(own).sum() or np.abs(books).sum() or 1.0)
            totals = tables.totals(other).reindex(ledger.market.dates[self.measured])
            totals = totals[totals["equity"] > 0]
            gross = ((totals["long"] - totals["short"]) / totals["equity"]).sum() / max(len(self.bases), 1)
            figures = self._performance(self._returns(other))
            rows[other.capital] = figures["annual_return"], figures["sharpe"], gross, impact, change
        columns = ["annual_return", "sharpe", "gross_exposure", "impact", "book_change"]
        return pd.DataFrame(list(rows.values()), pd.Index(rows, float, name="capital"), columns, float)

    @cached_property
    def _earnings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Over the previous equity: each bar's long and short profit, and each asset's total."""
        scale, long, short = np.zeros((3, self.ledger.last + 1))
        scale[self.measured] = 1 / self.bases
        by_asset = np.zeros(len(self.ledger.market.assets))
        for bars, positions, earned in tables.earnings(self.detailed()):
            long[bars] += (earned * (positions > 0)).sum(axis=1)
            short[bars] += (earned * (positions < 0)).sum(axis=1)
            by_asset += scale[bars] @ earned
        return (long * scale)[self.measured], (short * scale)[self.measured], by_asset

    def legs(self) -> pd.DataFrame:
        """Dates x `long`, `short`: each side's part of the return, before interest and costs."""
        long, short, _ = self._earnings
        return pd.DataFrame({"long": long, "short": short}, self.ledger.market.dates[self.measured])

    def hedge_returns(self) -> pd.DataFrame:
        """Dates x hedges: each one's part of the return, before its costs."""
        profits = tables.hedges(self.ledger, "profit").iloc[self.measured.start - self.ledger.first :]
        return profits.div(self.bases, axis=0)

    def other_returns(self) -> dict[str, pd.Series]:
        """By date: what no position earned."""
        hedges = {"Hedging": self.hedge_returns().sum(axis=1)} if self.ledger.hedges else {}
        costs = self._periods["return"] - self._periods["gross_return"]
        return hedges | {"Interest": self._periods["interest"] / self.bases, "Costs": costs}

    def group_profit(self) -> pd.DataFrame:
        """Each group's part of the mean return per year before interest and costs, and its mean weights."""
        market = self.ledger.market
        bars = max(len(self.bases), 1)
        held = tables.closing_positions(self.detailed())[self._origin : self.ledger.last]
        figures = {
            "annual_return": self._earnings[2] * market.clock.bars_per_year / bars,
            "net_weight": (1 / self.bases) @ held / bars,
            "gross_weight": sum(1 / self.bases[rows] @ np.abs(held[rows]) for rows in row_blocks(held.shape))
            / bars,
        }
        assets = pd.DataFrame(figures, market.assets)
        used = assets.any(axis=1)
        groupings = {
            name: assets[used].groupby(labels[used]).sum() for name, labels in group_labels(market).items()
        }
        return pd.concat(groupings, names=["grouping", "group"]).reset_index()

    @cached_property
    def _currency_earnings(self) -> tuple[np.ndarray, np.ndarray]:
        """What exchange rates made, over the previous equity: on each bar, and by each asset in all."""
        earned = tables.currency_earnings(self.detailed())[self.measured] / self.bases[:, None]
        return earned.sum(axis=1), earned.sum(axis=0)

    def currency_returns(self) -> pd.DataFrame:
        """Dates x `local`, `currency`, any `hedges`, `interest` and `costs`: the net return's parts."""
        long, short, _ = self._earnings
        currency, _ = self._currency_earnings
        parts = {"local": long + short - currency, "currency": currency, **self.other_returns()}
        return pd.DataFrame(parts).rename(columns={"Hedging": "hedges"}).rename(columns=str.lower)

    def currency_profit(self) -> pd.DataFrame:
        """By currency: the `local` and `currency` parts of the mean return per year, and the `net_weight`."""
        market = self.ledger.market
        year = market.clock.bars_per_year
        held = tables.closing_positions(self.detailed())[self._origin : self.ledger.last]
        _, currency = self._currency_earnings
        sums = {
            "local": (self._earnings[2] - currency) * year,
            "currency": currency * year,
            "net_weight": (1 / self.bases) @ held,
        }
        assets = pd.DataFrame(sums) / max(len(self.bases), 1)
        codes = [major_unit(code)[0] for code in market.instruments["currency"]]
        table = assets.groupby(pd.Index(codes, name="quoted_in")).sum()
        return table[table.any(axis=1)]

    def factor_returns(self, benchmark: np.ndarray) -> pd.DataFrame:
        """Dates x the series under `factors`; without any, the benchmark's return over the risk-free rate."""
        market = self.ledger.market
        bars = self.measured
        if not market.is_factor.any():
            return pd.DataFrame({"benchmark": (benchmark - market.risk_free)[bars]}, market.dates[bars])
        hedges = market.is_factor
        return pd.DataFrame(market.returns[bars, hedges], market.dates[bars], market.assets[hedges])

    def builders(self, benchmark: Callable[[], np.ndarray]) -> dict[str, Callable[[], pd.DataFrame]]:
        """The tables that the market has the data for, by name."""
        market = self.ledger.market
        builders = {"bridge": self.bridge, "bridge_returns": self.bridge_returns, "legs": self.legs}
        if self.ledger.coefficients.bounds is not None:
            builders["drift"] = lambda: worst_drift(self.detailed())
        if self.ledger.hedges:
            builders["hedge_returns"] = self.hedge_returns
        if has_margins(market):
            builders["margin"] = lambda: tables.margin(self.detailed())
        if market.is_foreign.any():
            builders |= {"currency_returns": self.currency_returns, "currency_profit": self.currency_profit}
        if has_volume(market):
            builders["capacity"] = self.capacity
        if market.groups is not None and market.groups.shape[1]:
            builders["group_profit"] = self.group_profit
        if market.is_factor.any() or market.benchmark is not None:
            builders["factor_returns"] = lambda: self.factor_returns(benchmark())
        return builders
