"""Result: what a run earned, held and traded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import pandas as pd

from btfactor.blocks import Caution
from btfactor.data.clock import BARS_PER_YEAR, Frequency
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.decisions import Fill
from btfactor.results import caveats
from btfactor.results.benchmark_names import built_label
from btfactor.results.curves import return_lines
from btfactor.results.diagnostics import Diagnostic
from btfactor.results.metrics import headline_metrics, measured_periods, money_weighted_return, periods
from btfactor.results.notebook import card, plot_growth
from btfactor.results.provenance import Provenance
from btfactor.signatures import documented
from btfactor.words import day

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LazyTables(Mapping[str, pd.DataFrame]):
    """Tables that are built when first read, so that a run costs no more than what is asked of it."""

    def __init__(self, builders: Mapping[str, Callable[[], pd.DataFrame]]) -> None:
        self._builders = builders
        self._built = dict[str, pd.DataFrame]()

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._built:
            self._built[name] = self._builders[name]()
        return self._built[name]

    def once(self, name: str) -> pd.DataFrame:
        """A table that is not kept, unless it has been read already."""
        return self._built[name] if name in self._built else self._builders[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._builders

    def __iter__(self) -> Iterator[str]:
        return iter(self._builders)

    def __len__(self) -> int:
        return len(self._builders)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@documented
class About(TypedDict):
    """The facts of a run, as JSON values. A folder from an earlier release may lack those not required."""

    frequency: Frequency
    """Of the bars: "daily", "weekly" or "monthly"."""
    bars_per_year: NotRequired[int]
    """The number that ratios and volatility are annualised by."""
    currency: NotRequired[str | None]
    """The account's, if it was named."""
    staggered: NotRequired[bool]
    """Whether the exchanges close at different hours."""
    capital: float
    """In currency."""
    delay: int
    """Bars from a decision to its fill."""
    fill: Fill
    """Whether orders fill at the "close" or the "open"."""
    rebalance: str | None
    """The schedule, in words. None for a replay."""
    benchmark: str | None
    """Its label."""
    synthetic: bool
    """Whether the market was simulated."""
    costs_configured: bool
    """Whether any cost was set."""
    stale_exit_return: float
    """The return assumed for a position that was written off with no final price."""
    ruined: bool
    """Whether the run lost all its equity, and so ended."""
    universe_ended: NotRequired[bool]
    """Whether the run stopped early, because its universe ended before the data."""
    frozen: NotRequired[dict[str, float]]
    """By asset, in currency: the positions that could not be traded at the end."""
    changed_by_limits: NotRequired[float]
    """The distance of the filled portfolios from the requested ones, over the gross weight of those."""
    self_financing: NotRequired[list[str]]
    """The assets that use no cash: futures and long-short factors."""
    has_futures: NotRequired[bool]
    """Whether the market has any."""
    traded_free: NotRequired[list[str]]
    """In a market with futures: the assets that paid no commission or spread, where others did."""
    fields_read: NotRequired[list[str] | None]
    """None if the strategy may have read any."""
    fits: list[str]
    """Their dates."""
    notes: list[str]
    """What was assumed or repaired in the data, or estimated in the run."""
    inputs: NotRequired[dict[str, Any]]
    """For a run from YAML: its configuration, and digests of its data and code."""


def fields_used(about: About) -> list[str] | None:
    """Those that the strategy or the benchmark read. None if it may be any."""
    fields = about.get("fields_read")
    if fields is not None and about["benchmark"] == built_label("cap_weight"):
        return [*fields, "market_cap"]
    return fields


@documented
@dataclass(eq=False, repr=False)
class Result:
    """One run."""

    name: str
    """Its title on pages and in comparisons."""
    about: About
    """The facts of the run, such as its frequency, delay and benchmark."""
    config: dict[str, Any]
    """The strategy's parameters and the run's settings, as JSON values."""
    tables: Mapping[str, pd.DataFrame]
    """Every table by name."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """What the strategy recorded and summarised."""
    provenance: Provenance = field(default_factory=Provenance)
    """The strategy's source and, from a run folder, its time, git commit, note and tags."""
    _find_folder: Callable[[], Path | None] | None = None

    @property
    def folder(self) -> Path | None:
        """Where it was loaded from or last saved, or `folder@TIME` once a later run has taken that place."""
        return self._find_folder() if self._find_folder else None

    @property
    def frequency(self) -> str:
        """Of the bars: "daily", "weekly" or "monthly"."""
        return self.about["frequency"]

    @property
    def bars_per_year(self) -> int:
        """Of the run's clock. A folder that does not record it was run at 252, 52 or 12."""
        return self.about.get("bars_per_year", BARS_PER_YEAR[self.frequency])

    @property
    def spills_over(self) -> bool:
        """Whether daily closes at different hours spread a move over two bars, which risk then counts."""
        return self.about.get("staggered", False) and self.frequency == "daily"

    @property
    def equity(self) -> pd.Series:
        """Currency at each close, after costs and flows, from the opening bar."""
        return self.tables["bars"]["equity"]

    @cached_property
    def periods(self) -> pd.DataFrame:
        """The bars after the opening one, with `return` and `gross_return`. The first has its costs."""
        return periods(self.tables["bars"], self.frequency)

    @property
    def returns(self) -> pd.Series:
        """Net, time-weighted returns. Without flows, they compound the starting capital to `equity`."""
        return self.periods["return"]

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The part of `periods` that metrics use: from the first fill on, without the warm-up in cash."""
        return measured_periods(self.tables["bars"], self.frequency, self.about["fill"])

    @property
    def opening(self) -> pd.Timestamp:
        """The close from which the first measured return is earned."""
        return self.equity.index[-len(self.measured) - 1]

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        """The headline figures by name, such as "sharpe", over `measured`. An undefined one is None."""
        return self.measure(self.measured) | {"money_weighted_return": money_weighted_return(self.measured)}

    def measure(self, periods: pd.DataFrame) -> dict[str, float | None]:
        """The `metrics` of a table like `measured`, such as a part of it, by this run's conventions."""
        return headline_metrics(periods, self.bars_per_year, self.spills_over)

    @property
    def weights(self) -> pd.DataFrame:
        """Dates x assets: positions over equity at each close."""
        return self.tables["weights"]

    @property
    def positions(self) -> pd.DataFrame:
        """Dates x assets, in currency."""
        return self.weights.mul(self.equity, axis=0)

    @property
    def requested(self) -> pd.DataFrame:
        """Decision dates x assets: what the strategy asked for."""
        return self.tables["requested"]

    @property
    def achieved(self) -> pd.DataFrame:
        """Decision dates x assets: what each fill left, over the equity on which limits are measured."""
        return self.tables["achieved"]

    @property
    def trades(self) -> pd.DataFrame:
        """`date, asset, amount, weight, cost`, one row per fill."""
        return self.tables["trades"]

    @property
    def events(self) -> pd.DataFrame:
        """`date, kind, asset, value, detail`: all that did not go as the strategy asked."""
        return self.tables["events"]

    @cached_property
    def cautions(self) -> list[Caution]:
        """What the run's own record says against its figures, each with a title."""
        bars = self.tables["bars"]
        first_decision = pd.Timestamp(self.about["fits"][0]) if self.about["fits"] else bars.index[0]
        cautions = list(caveats.idle_stretches(bars, first_decision))
        if self.about.get("universe_ended"):
            text = f"The universe has no member after {day(bars.index[-1])}, so the run ends there."
            cautions.append(Caution("Early end", text, f"on {day(bars.index[-1])}"))
        if self.about["delay"] == 0 and (self.about.get("staggered") or "currency_returns" in self.tables):
            cautions.append(caveats.in_general(caveats.FILLS_IN_THE_PAST))
        if (unfunded := self.about.get("self_financing")) is not None:
            unborrowed = self.positions.filter(unfunded).clip(upper=0).sum(axis=1) if unfunded else 0.0
            before = bars.assign(short=bars["short"] - unborrowed).shift().loc[self.measured.index]
            cautions += caveats.unset_costs(self.measured, before, self.config["costs"], self.measure)
        if free := self.about.get("traded_free"):
            cautions.append(caveats.traded_free(free))
        if deviation := self.about.get("changed_by_limits"):
            cautions += caveats.changed_by_limits(deviation, self.events)
        cautions += caveats.estimated_costs(self.events)
        if "drift" in self.tables:
            cautions += caveats.large_drift(self.tables["drift"], self.events)
        if self.config.get("initial", "cash") == "cash":
            limits = self.config["limits"]
            cautions += caveats.launch(self.measured, bars, limits, self.frequency, self.measure)
        return cautions

    @property
    def caveats(self) -> list[Caution]:
        """The `cautions`, with those of the settings and events: each once, and the worst first."""
        unpriced = caveats.unpriced_positions(self.events, self.equity, self.about)
        stale = caveats.stale_exits(unpriced, self.about, self.measured, self.measure)
        found = [*self.cautions, *caveats.past_bounds(self.events), *stale]
        return caveats.worst_first(found, self.about, self.measured, self.bars_per_year)

    @property
    def data_notes(self) -> list[str]:
        """How the data was read, and the flaws in it."""
        return [*self.about["notes"], *(self.tables["flaws"]["note"] if "flaws" in self.tables else ())]

    @property
    def notes(self) -> list[str]:
        """What to know before relying on the figures: the cautions, then the notes on the data."""
        return [*(caution.text for caution in self.cautions), *self.data_notes]

    def diagnostic(self, title: str) -> pd.DataFrame:
        """The table that the strategy recorded or summarised under `title`."""
        tables = {each.title: each.table for each in self.diagnostics}
        if title not in tables:
            raise InputError(f"{self.name} has no diagnostic '{title}'. {did_you_mean(title, tables)}")
        return tables[title]

    def to_pyfolio(self) -> tuple[pd.Series, pd.DataFrame, pd.DataFrame]:
        """Returns, positions and transactions for pyfolio, over the measured period.

        The ledger counts currency, not shares, so each transaction is its amount at a price of 1.
        """
        returns = self.measured["return"]
        positions = self.positions
        trades = self.trades
        positions = positions.loc[returns.index, positions.any()].rename(columns={"cash": "cash (asset)"})
        positions["cash"] = self.equity - positions.sum(axis=1)
        columns = {"amount": trades["amount"], "price": 1.0, "symbol": trades["asset"]}
        transactions = pd.DataFrame(columns).set_axis(pd.DatetimeIndex(trades["date"]))
        return returns.tz_localize("UTC"), positions.tz_localize("UTC"), transactions.tz_localize("UTC")

    def plot(self, log: bool | None = None) -> Axes:
        """Draw the growth of 1, net, gross and of the benchmark, above the drawdown, with matplotlib.

        `log` chooses a log scale; by default it is used when the highest value is over three times the
        lowest. Returns the upper axes, so `.figure.savefig(path)` saves the picture.
        """
        return plot_growth(self.name, self.about, return_lines(self.measured, self.about), self.opening, log)

    def __repr__(self) -> str:
        dates = self.equity.index
        sharpe = self.metrics["sharpe"]
        shown = "undefined" if sharpe is None else f"{sharpe:.2f}"
        return f"Result({self.name!r}, {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}, Sharpe {shown})"

    def _repr_html_(self) -> str:
        per_unit = self.equity / self.tables["bars"].get("units", 1.0)
        return card(self.name, self.about, self.metrics, per_unit, self.caveats)
