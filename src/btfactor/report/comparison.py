"""The comparison of several runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

import pandas as pd

from btfactor.analysis.comparison import align, config_differences
from btfactor.analysis.inference import sharpe_estimate
from btfactor.analysis.performance import opening_date, rolling_ratios, underwater
from btfactor.analysis.significance import confidence_set, sharpe_differences
from btfactor.data.clock import BARS_PER_YEAR
from btfactor.engine.metrics import annual_return, headline_metrics
from btfactor.engine.result import Result
from btfactor.errors import InputError
from btfactor.report.caveats import SAME_CLOSE, caveats, flags
from btfactor.report.charts import GREY, heat_chart, line_chart
from btfactor.report.formats import METRICS, counted, interval, setting, span
from btfactor.report.page import Block, Bullets, Notice, Page, Row, Section, Text
from btfactor.report.sections import rolling_window
from btfactor.report.summary import growth_chart
from btfactor.report.tables import Table
from btfactor.report.tearsheet import require_result

MEASURED_OVER = {"sharpe": "risk_free", "information_ratio": "benchmark"}
SHOWN = (
    "gross_sharpe",
    "information_ratio",
    "annual_return",
    "annual_volatility",
    "max_drawdown",
    "turnover",
)
MOST_PAIRS, MOST_COLUMNS = 10, 12


def compare(results: Iterable[Result] | Mapping[str, Result]) -> "Comparison":
    """Compare runs over their common dates, at the coarsest frequency. A mapping gives them new names."""
    if isinstance(results, Result | str | Path):
        raise InputError("compare takes a list of results, as in bf.compare([a, b]).")
    runs = list(results.values() if isinstance(results, Mapping) else results)
    if not runs:
        raise InputError("There is nothing to compare. Give at least one result.")
    for result in runs:
        require_result(result)
    names = map(str, results) if isinstance(results, Mapping) else (result.name for result in runs)
    named: dict[str, Result] = {}
    for name, result in zip(names, runs, strict=True):
        choices = [name, *(f"{name} ({number})" for number in range(2, len(runs) + 1))]
        named[next(choice for choice in choices if choice not in named)] = result
    return Comparison(named)


class Comparison:
    """`table` is runs x metrics, and `returns` dates x runs, both over the common dates."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self.results, self._aligned = results, align(results)
        self.frequency, self.returns = self._aligned.frequency, self._aligned.column("return")
        metrics = {name: headline_metrics(run, self.frequency) for name, run in self._aligned.runs.items()}
        self.table = pd.DataFrame(metrics, dtype=float).T.rename_axis("run")

    @property
    def correlations(self) -> pd.DataFrame:
        return self.returns.corr()

    @property
    def differences(self) -> pd.DataFrame:
        """Settings x runs, for the settings that differ."""
        return config_differences(self.results)

    def pairs(self, metric: str = "sharpe") -> pd.DataFrame:
        """A bootstrap test of each pair's difference in `sharpe` or `information_ratio`."""
        return sharpe_differences(self._excess(metric), BARS_PER_YEAR[self.frequency])

    def confidence_set(self, metric: str = "sharpe") -> pd.Series:
        """A p-value by run. Those at or above 0.05 cannot be told from the best."""
        return confidence_set(self._excess(metric))

    @cached_property
    def page(self) -> Page:
        sections = [
            Section("Summary", [self._metrics(), *self._notices(), *self._charts()]),
            Section("Is the difference more than noise?", self._verdicts()),
            Section("Correlations", [self._correlations()]),
            Section("Configurations", [self._configurations(), self._notes()]),
        ]
        badges = list(dict.fromkeys(flag for result in self.results.values() for flag in flags(result)))
        subtitle = span(self._aligned.opening, self.returns.index[-1], self.frequency)
        title = counted(len(self.results), "run")
        if len(self.results) == 2:
            title = " against ".join(self.results)
        return Page(
            title, sections, subtitle, "Backtest comparison", [flag for flag in badges if flag != "Ruined"]
        )

    def save(self, path: str | Path) -> Path:
        """Write the page, and return the path."""
        return self.page.save(path)

    def _repr_html_(self) -> str:
        return self.page._repr_html_()

    def __repr__(self) -> str:
        return self.table[["sharpe", *SHOWN]].to_string(float_format="{:.3f}".format)

    def _excess(self, metric: str) -> pd.DataFrame:
        if metric not in MEASURED_OVER:
            raise InputError(f"metric is {metric!r}. Give 'sharpe' or 'information_ratio'.")
        return self.returns - self._aligned.column(MEASURED_OVER[metric])

    def _metrics(self) -> Table:
        table = (
            self.table[["sharpe", *SHOWN]]
            .dropna(axis=1, how="all")
            .rename(columns=lambda key: METRICS[key][0])
        )
        ranges = [
            interval(*sharpe_estimate(excess, BARS_PER_YEAR[self.frequency]).interval(), ".2f")
            + (f", {SAME_CLOSE}" if self.results[name].about["delay"] == 0 else "")
            for name, excess in self._excess("sharpe").items()
        ]
        table.insert(1, "95% interval", ranges)
        note = "Net of costs, over the common dates only. Click a heading to sort."
        return Table("", table.rename_axis("Run"), dict(METRICS.values()), note, sortable=True)

    def _who(self, names: list[str]) -> str:
        return "All runs" if len(names) == len(self.results) else ", ".join(names)

    def _notices(self) -> list[Block]:
        """Each caveat once, with the runs that it concerns."""
        concerned: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, result in self.results.items():
            for notice in caveats(result):
                concerned[notice.title][notice.text].append(name)
        notices = [
            Notice(title, "\n".join(f"{self._who(names)}: {text}" for text, names in texts.items()))
            for title, texts in concerned.items()
        ]
        return [*self._footing(), *notices]

    def _footing(self) -> list[Notice]:
        """The ways in which the runs were not alike to begin with."""
        year, first, last = BARS_PER_YEAR[self.frequency], self._aligned.opening, self.returns.index[-1]
        cut = [
            name
            for name, result in self.results.items()
            if opening_date(result) < first - pd.Timedelta(days=3) or result.equity.index[-1] > last
        ]
        merged = [
            name
            for name, result in self.results.items()
            if (result.measured.loc[first:last].index > first).sum() > len(self.returns)
        ]
        rates = [annual_return(run["risk_free"].to_numpy(), year) for run in self._aligned.runs.values()]
        notices = []
        if cut:
            text = f"{self._who(cut)}: cut to the dates that all share, so figures differ from the run's own."
            notices.append(Notice("Common dates", text))
        if merged:
            text = f"{self._who(merged)}: compounded to the {self.frequency} bars that all share, taken as {year} a year."
            notices.append(Notice("Common bars", text))
        if max(rates) - min(rates) > 0.001:
            text = f"They range from {min(rates):.1%} to {max(rates):.1%} a year. Each Sharpe ratio is over its own."
            notices.append(Notice("Different risk-free rates", text))
        if len(set(self._aligned.column("benchmark").dropna(axis=1))) and self._benchmark() is None:
            notices.append(Notice("Different benchmarks", "Each information ratio is against the run's own."))
        return notices

    def _benchmark(self) -> pd.Series | None:
        """The benchmark's returns, if the runs that have one agree on it."""
        given = self._aligned.column("benchmark").dropna(axis=1)
        if given.empty or (given.max(axis=1) - given.min(axis=1)).max() > 1e-6:
            return None
        return given.iloc[:, 0]

    def _charts(self) -> list[Block]:
        opening, lines, note, colours = self._aligned.opening, self.returns.copy(), "", {}
        if (benchmark := self._benchmark()) is not None and "Benchmark" not in lines:
            lines["Benchmark"], colours = benchmark, {"Benchmark": GREY}
            note = f"Benchmark: {self.results[str(benchmark.name)].about['benchmark']}."
        drawdown, rolling = line_chart("Drawdown", underwater(self.returns, opening), ".1%"), None
        if window := rolling_window(len(self.returns), self.frequency):
            year = BARS_PER_YEAR[self.frequency]
            ratios = {
                name: rolling_ratios(run, window, year)["sharpe"] for name, run in self._aligned.runs.items()
            }
            over = f"Over the last {window} {self.frequency} net returns."
            rolling = line_chart(
                "Rolling Sharpe ratio", pd.DataFrame(ratios).iloc[window - 1 :], ".2f", note=over
            )
        return [growth_chart(lines, opening, note, colours), Row([drawdown, rolling])]

    def _verdicts(self) -> list[Block]:
        if len(self.results) < 2:
            return []
        return [block for metric in MEASURED_OVER for block in self._verdict(metric)]

    def _verdict(self, metric: str) -> list[Block]:
        name = METRICS[metric][0]
        try:
            pairs, p_values = self.pairs(metric), self.confidence_set(metric).dropna()
        except InputError as error:
            return [Text(f"{name}: not tested. {error}")]
        ratios = self.table.loc[p_values.index, metric].sort_values(ascending=False, kind="stable")
        best, rivals = ratios.index[0], [run for run in ratios.index[1:] if p_values[run] >= 0.05]
        verdict = f"{name}: {best} is highest, " + (
            f"but at 95% confidence it cannot be told from {', '.join(rivals)}."
            if rivals
            else "and at 95% confidence its lead over every other run is more than noise."
        )
        members = pd.DataFrame({name: ratios, "p-value": p_values, "In the set": p_values >= 0.05}).loc[
            ratios.index
        ]
        shown = pairs if len(pairs) <= MOST_PAIRS else pairs[pairs["higher"] == best]
        gaps = pd.DataFrame(
            {
                "Pair": shown["higher"] + " over " + shown["lower"],
                "Gap": shown["difference"],
                "95% interval": [
                    interval(low, high, ".2f") for low, high in shown[["low", "high"]].to_numpy()
                ],
                "p-value": shown["adjusted_p_value"],
            }
        )
        formats = {name: ".2f", "Gap": ".2f", "p-value": ".3f"}
        inside = "The set holds the truly best run with 95% confidence. Runs not shown here are not counted."
        paired = f"A paired block bootstrap, adjusted for the {counted(len(pairs), 'pair')} tested."
        tables = [
            Table("Model confidence set", members.rename_axis("Run"), formats, inside),
            Table("Differences", gaps, formats, paired, index=False),
        ]
        return [Text(verdict), Row(tables)]

    def _correlations(self) -> Block | None:
        title = f"Of {self.frequency} net returns"
        if len(self.results) > MOST_COLUMNS:
            return heat_chart(title, self.correlations, ".2f")
        return Table(title, self.correlations, ".2f", centre=0) if len(self.results) > 1 else None

    def _configurations(self) -> Block:
        differences = self.differences.map(setting)
        if differences.empty:
            return Text("The runs have the same settings.")
        table = differences.T if len(differences) < len(self.results) else differences
        return Table("Settings that differ", table, note="A dash marks a setting that the run does not have.")

    def _notes(self) -> Bullets | None:
        concerned = defaultdict(list)
        for name, result in self.results.items():
            for note in result.about["notes"]:
                concerned[note].append(name)
        notes = [f"{self._who(names)}: {note}" for note, names in concerned.items()]
        return Bullets("Notes on the data", notes) if notes else None
