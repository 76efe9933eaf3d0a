"""Several runs on one footing: the same dates, at the coarsest frequency. Tests keep finer bars."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial, reduce
from math import comb
from typing import get_args

import numpy as np
import pandas as pd

from btfactor.analysis.differences import DATA_FILES, differing
from btfactor.analysis.gaps import Earnings, Gap, gap_between
from btfactor.analysis.inference import sharpe_estimate
from btfactor.analysis.naming import settings_of_result
from btfactor.analysis.performance import rolling_ratios
from btfactor.analysis.significance import LEVEL, confidence_set, tested_pairs
from btfactor.data.clock import DAY, Frequency, days, years_between
from btfactor.errors import InputError, did_you_mean
from btfactor.results.metrics import MEASURED_OVER, annual_return, headline_metrics, is_ruined
from btfactor.results.result import Result

_Likeness = Callable[[str, str], bool]
_FREQUENCIES = get_args(Frequency)
# Returns that differ by less than this are the same.
_ROUNDING = 1e-6
# One market's mean return differs between bar lengths, as it is rebalanced. This share of its variation may.
_REBALANCING = 0.2
# Or this share, between weeks and months, since a week counts in the month in which it ends.
_STRADDLING = 0.7


class ComparisonTables:
    """Runs over their common dates, net of costs. Returns are decimals.

    - `results` (dict): the runs as they were given, by name.
    - `table` (DataFrame): runs x metrics.
    - `returns` (DataFrame): dates x runs, the first earned from the close of `opening` (Timestamp).
    - `measured` (dict): by run, dates x return, gross return, benchmark, risk-free rate, turnover and years.
    - `frequency` (str), `bars_per_year` (int): of the shared dates.
    """

    def __init__(self, results: Mapping[str, Result]) -> None:
        self.results = results
        self.frequency: str = max((run.frequency for run in results.values()), key=_FREQUENCIES.index)
        coarsest = [run for run in results.values() if run.frequency == self.frequency]
        cuts = _shared_dates(results, coarsest)
        years = years_between(cuts, self.frequency)
        self._cuts = cuts
        self.opening: pd.Timestamp = cuts[0]
        self.bars_per_year = _bars_per_year(cuts, coarsest)
        self.measured = {key: _between(cuts, run.measured, years) for key, run in results.items()}
        self.returns = self.column("return")
        self._spills_over = {
            key: run.spills_over and self.frequency == "daily" for key, run in results.items()
        }
        metrics = {
            key: headline_metrics(run, self.bars_per_year, self._spills_over[key])
            for key, run in self.measured.items()
        }
        self.table: pd.DataFrame = pd.DataFrame(metrics, dtype=float).T.rename_axis("run")
        self._earnings = {key: Earnings(key, run, self.measured[key], cuts) for key, run in results.items()}

    def gap(self, first: str, second: str) -> Gap:
        """Why two runs' annual returns differ: by year, cost and side, and the holdings that they share."""
        for name in (first, second):
            if name not in self.results:
                raise InputError(f"The comparison has no run '{name}'. {did_you_mean(name, self.results)}")
        return gap_between(self._earnings[first], self._earnings[second])

    def _as_compared(self, name: str) -> Result:
        """The run, measured on the shared bars, so that its caveats start from the figures in `table`."""
        run = self.results[name]
        if run.measured.index.equals(self.returns.index):
            return run
        twin = replace(run)
        twin.measured = run.measured
        twin.measure = partial(self._measure, name)  # type: ignore[method-assign]
        return twin

    def _measure(self, name: str, periods: pd.DataFrame) -> dict[str, float | None]:
        """The metrics of a run's own `periods`, which may begin late, on the shared bars."""
        earlier = self._cuts[1:-1] < periods.index.min()
        cuts = self._cuts[earlier.sum() :]
        shared = _between(cuts, periods, years_between(cuts, self.frequency))
        return headline_metrics(shared, self.bars_per_year, self._spills_over[name])

    def column(self, name: str) -> pd.DataFrame:
        """Dates x runs: one column of `measured`."""
        return pd.DataFrame({run: table[name] for run, table in self.measured.items()})

    def excess(self, metric: str = "sharpe") -> pd.DataFrame:
        """Dates x runs: returns over the risk-free rate, or for `information_ratio` over the benchmark."""
        if metric not in MEASURED_OVER:
            raise InputError(f"metric is {metric!r}. Give 'sharpe' or 'information_ratio'.")
        return self.returns - self.column(MEASURED_OVER[metric])

    @property
    def correlations(self) -> pd.DataFrame:
        """Runs x runs, of `returns`."""
        return self.returns.corr()

    @property
    def differences(self) -> pd.DataFrame:
        """Settings x runs, for the settings on which the runs differ. None where one is not set."""
        settings = [settings_of_result(run) for run in self.results.values()]
        keys = differing(settings)
        rows = [[flat.get(key) for flat in settings] for key in keys]
        return pd.DataFrame(rows, keys, list(self.results), dtype=object)

    @property
    def benchmark(self) -> pd.Series | None:
        """The benchmark's returns, if the runs that have one agree on it."""
        groups = self.by_benchmark
        return self.column("benchmark")[groups[0][0]] if len(groups) == 1 else None

    @property
    def by_benchmark(self) -> list[list[str]]:
        """The names of the runs that have a benchmark, grouped by its returns."""
        return _grouped(list(self.column("benchmark").dropna(axis=1)), self._same_benchmark)

    @property
    def by_data(self) -> list[list[str]]:
        """The names of the runs, grouped by what their universes earned over the common dates."""
        # Coarser bars match loosely, and may fit several groups. So they come last, and choose by files.
        names = sorted(self.results, key=lambda name: _FREQUENCIES.index(self.results[name].frequency))
        groups = _grouped(names, self._same_data, self._same_source)
        place = list(self.results).index
        return sorted((sorted(group, key=place) for group in groups), key=lambda group: place(group[0]))

    def _same_source(self, one: str, other: str) -> bool:
        return _data_settings(self.results[one]) == _data_settings(self.results[other])

    def _same_benchmark(self, one: str, other: str) -> bool:
        shared = self._footing_of(one, other)
        gaps = shared.measured[one]["benchmark"] - shared.measured[other]["benchmark"]
        return np.allclose(shared._whole_periods(gaps), 0, atol=_ROUNDING)

    def _same_data(self, one: str, other: str) -> bool:
        runs = self.results[one], self.results[other]
        if not all("universe" in run.tables for run in runs):
            return self._same_source(one, other)
        universes = self._footing_of(one, other)._universes
        gaps = universes[one] - universes[other]
        frequencies = {run.frequency for run in runs}
        if len(frequencies) == 1:
            return np.allclose(gaps, 0, atol=_ROUNDING)
        allowed = _REBALANCING if "daily" in frequencies else _STRADDLING
        return not gaps.std() > allowed * universes[one].std()

    def _footing_of(self, one: str, other: str) -> "ComparisonTables":
        """Tables on whose dates the two runs' bars line up as well as they can."""
        alike = self.results[one].frequency == self.results[other].frequency
        return self if alike else self._among([one, other])

    @cached_property
    def _universes(self) -> pd.DataFrame:
        returns = {
            name: _compounded(self._cuts, run.tables["universe"]["return"])
            for name, run in self.results.items()
            if "universe" in run.tables
        }
        return self._whole_periods(pd.DataFrame(returns))

    def _whole_periods(self, returns: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
        """Without the first, which a run may enter at the open, or a last that a ruin cut short."""
        ruined = any(run.about["ruined"] for run in self.results.values())
        return returns.iloc[1 : -1 if ruined else None]

    @property
    def risk_free_rates(self) -> list[float]:
        """Each run's, compounded to a year."""
        return [
            annual_return(run["risk_free"].to_numpy(), run["years"].sum()) for run in self.measured.values()
        ]

    def sharpe_interval(self, name: str) -> tuple[float, float]:
        """The 95% interval of one run's annual Sharpe ratio."""
        run = self.measured[name]
        if is_ruined(run["return"]):
            return np.nan, np.nan
        excess = run["return"] - run["risk_free"]
        return sharpe_estimate(excess, self.bars_per_year, self._spills_over[name]).interval()

    def rolling_sharpe(self, window: int) -> pd.DataFrame:
        """Dates x runs: the annual Sharpe ratio over the last `window` bars."""
        year = self.bars_per_year
        ratios = {
            name: rolling_ratios(run, window, year, self._spills_over[name])["sharpe"]
            for name, run in self.measured.items()
        }
        return pd.DataFrame(ratios).iloc[window - 1 :]

    def _among(self, names: list[str]) -> "ComparisonTables":
        if names == list(self.results):
            return self
        return ComparisonTables({name: self.results[name] for name in names})

    def _rated(self, metric: str) -> list[str]:
        """The runs that have this ratio. A ruined one has none, or it could come out highest."""
        names = [name for name in self.excess(metric) if pd.notna(self.table.at[name, metric])]
        if len(names) < 2:
            raise InputError(f"A test needs two runs whose excess returns vary, and there are {len(names)}.")
        if metric == "information_ratio":
            groups = [", ".join(group) for group in self.by_benchmark if set(group) & set(names)]
            if len(groups) > 1:
                raise InputError(
                    f"Information ratios against different benchmarks are not ranked ({'; '.join(groups)}). "
                    "Compare the runs that share one."
                )
        return names

    def pairs(self, metric: str = "sharpe") -> pd.DataFrame:
        """A bootstrap test of each pair's difference in `sharpe` or `information_ratio`.

        A pair is tested at the coarser of its two frequencies, on the dates shared by all runs that are no
        coarser. `frequency` and `periods` say which, and `higher_ratio` and `lower_ratio` are over those.
        Pairs with too few periods are left out.
        """
        levels = {name: _FREQUENCIES.index(self.results[name].frequency) for name in self._rated(metric)}
        tests = []
        refusals = []
        for level in sorted(set(levels.values())):
            names = [name for name in levels if levels[name] <= level]
            coarsest = [name for name in names if levels[name] == level]
            share = (comb(len(names), 2) - comb(len(names) - len(coarsest), 2)) / comb(len(levels), 2)
            if not share:
                continue
            shared = self._among(names)
            spilling = [name for name in names if shared._spills_over[name]]
            try:
                test = tested_pairs(shared.excess(metric), shared.bars_per_year, coarsest, share, 0, spilling)
            except InputError as error:
                refusals.append(error)
                continue
            ratios = {f"{side}_ratio": test[side].map(shared.table[metric]) for side in ("higher", "lower")}
            tests.append(test.assign(**ratios, frequency=shared.frequency, periods=len(shared.returns)))
        if not tests:
            raise refusals[0]
        return pd.concat(tests, ignore_index=True)

    def confidence_set(self, metric: str = "sharpe", pairs: pd.DataFrame | None = None) -> pd.Series:
        """A p-value by run. Those from 0.05 up may be the best. `pairs` saves a bootstrap."""
        return confidence_set(self.excess(metric), pairs=self.pairs(metric) if pairs is None else pairs)

    def against_best(self, metric: str = "sharpe") -> pd.DataFrame:
        """By run, the best first: its `ratio` in `table`, its `gap` to the best, and `behind` at 95%.

        The other columns are those of its pair with the best, on that pair's own bars, and `p_value` allows
        for all pairs. A run that could not be tested has none.
        """
        return self._against_best(metric, list(self.results))

    def _against_best(self, metric: str, names: list[str]) -> pd.DataFrame:
        among = self._among(names)
        pairs = among.pairs(metric)
        ratios = self.table.loc[among._rated(metric), metric].sort_values(ascending=False, kind="stable")
        leads = pairs[pairs["higher"] == ratios.index[0]].set_index("lower")
        # On their own bars, the best can be the lower of a pair.
        trails = pairs[pairs["lower"] == ratios.index[0]].set_index("higher")
        trails = trails.assign(low=-trails["high"], high=-trails["low"])
        tests = pd.concat([leads, trails])[["low", "high", "adjusted_p_value", "frequency", "periods"]]
        table = pd.DataFrame({"ratio": ratios, "gap": ratios.iloc[0] - ratios.iloc[1:]}, ratios.index)
        table = table.join(tests.rename(columns={"adjusted_p_value": "p_value"}))
        return table.assign(behind=(table["p_value"] < LEVEL) & table.index.isin(leads.index)).rename_axis(
            "run"
        )


def _grouped(names: list[str], same: _Likeness, preferred: _Likeness = operator.eq) -> list[list[str]]:
    groups: list[list[str]] = []
    for name in names:
        if fitting := [group for group in groups if same(group[0], name)]:
            max(fitting, key=lambda group: preferred(group[0], name)).append(name)
        else:
            groups.append([name])
    return groups


def _data_settings(run: Result) -> dict[str, object]:
    """All that tells the data of a folder that has no `universe` table."""
    settings = settings_of_result(run)
    keys = [key for key in settings if key == DATA_FILES or key.startswith("data.synthetic")]
    return {"synthetic": run.about["synthetic"]} | {key: settings[key] for key in keys}


def _shared_dates(results: Mapping[str, Result], coarsest: list[Result]) -> pd.Index:
    """The dates of the coarsest runs that bound a whole period of every run."""
    frequency = coarsest[0].frequency
    cuts = reduce(pd.Index.intersection, (result.equity.index for result in coarsest))
    for result in results.values():
        cuts = _covered(cuts, result, frequency)
    if len(cuts) < 3:
        spans = "; ".join(
            f"{name}, {run.frequency} from {run.opening:%Y-%m-%d} to {run.equity.index[-1]:%Y-%m-%d}"
            for name, run in results.items()
        )
        raise InputError(
            f"The runs share fewer than two {frequency} periods ({spans}). Rerun them on the same dates."
        )
    return cuts


def _bars_per_year(cuts: pd.Index, results: list[Result]) -> int:
    """That of the run which loses the fewest bars, less the share that it loses."""
    bars, year = min((len(result.equity.loc[cuts[0] : cuts[-1]]), result.bars_per_year) for result in results)
    return max(round(year * (len(cuts) - 1) / (bars - 1)), 1)


def _covered(cuts: pd.Index, result: Result, frequency: str) -> pd.Index:
    """The cuts at which the run has a value."""
    cuts = cuts[cuts >= result.opening]
    last = result.equity.index[-1]
    if result.about["ruined"]:
        # Dropping its unfinished last period would hide the ruin.
        return cuts[: cuts.searchsorted(last) + 1]
    if result.frequency == frequency:
        return cuts[cuts <= last]
    # A run that ends on Friday the 30th has finished a month stamped on Saturday the 31st.
    return cuts[np.busday_count(days(last) + DAY, days(cuts) + DAY) <= 0]


def _between(cuts: pd.Index, measured: pd.DataFrame, years: np.ndarray) -> pd.DataFrame:
    returns = ("return", "gross_return", "benchmark", "risk_free")
    columns = {name: _compounded(cuts, measured[name]) for name in returns}
    turnover = _by_period(np.add, cuts, measured["turnover"])
    return pd.DataFrame(columns | {"turnover": turnover, "years": years}, cuts[1:])


def _compounded(cuts: pd.Index, returns: pd.Series) -> np.ndarray:
    """A period in which a run has no bar earns nothing: its move is booked on the next bar."""
    return _by_period(np.multiply, cuts, 1 + returns) - 1


def _by_period(operation: np.ufunc, cuts: pd.Index, values: pd.Series) -> np.ndarray:
    """The sum or product of the values after each cut, up to the next."""
    edges = values.index.to_numpy().searchsorted(cuts.to_numpy(), side="right")
    padded = np.append(values.to_numpy(float)[: edges[-1]], operation.identity)
    return np.where(np.diff(edges), operation.reduceat(padded, edges[:-1]), operation.identity)
