"""The comparison of several runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import combinations
from pathlib import Path

import pandas as pd

from btfactor.analysis.comparison import ComparisonTables
from btfactor.analysis.naming import distinct_names
from btfactor.blocks import Caution, Line, Names
from btfactor.errors import InputError
from btfactor.report.caveats import SAME_CLOSE, caveats
from btfactor.report.charts import GREY, heat_chart, line_chart
from btfactor.report.formats import NET_ANNUALISED, bases, folder_label, interval, setting, show, span
from btfactor.report.page import Block, Bullets, Choice, Page, Paged, Row, Section
from btfactor.report.tables import Table
from btfactor.report.tearsheet.record import data_notes
from btfactor.report.tearsheet.sections import rolling_window
from btfactor.report.tearsheet.sheet import require_result
from btfactor.report.tearsheet.summary import growth_chart
from btfactor.report.verdicts import MOST_NAMES, gap_blocks, reasons, verdict, verdict_table
from btfactor.results.caveats import IN_GENERAL, SYNTHETIC, rank
from btfactor.results.curves import underwater
from btfactor.results.metrics import HEADLINE, METRICS
from btfactor.results.provenance import REPORT
from btfactor.results.result import Result
from btfactor.words import counted, printable

SHOWN = ("gross_sharpe", *HEADLINE[1:])
MOST_COLUMNS = 12
# Up to this many runs, the page explains every pair. Beyond, it explains each run against the first.
MOST_PAIRED = 8


def compare(results: Iterable[Result] | Mapping[str, Result]) -> "Comparison":
    """Compare `results` over their common dates, at the coarsest frequency. A mapping gives new names."""
    if isinstance(results, Result | str | Path):
        raise InputError("compare takes a list of results, as in bf.compare([a, b]).")
    runs = list(results.values() if isinstance(results, Mapping) else results)
    if not runs:
        raise InputError("There is nothing to compare. Give at least one result.")
    for result in runs:
        require_result(result)
    names = map(str, results) if isinstance(results, Mapping) else distinct_names(runs)
    named: dict[str, Result] = {}
    for name, result in zip(names, runs, strict=True):
        choices = [name, *(f"{name} ({number})" for number in range(2, len(runs) + 1))]
        named[next(choice for choice in choices if choice not in named)] = result
    return Comparison(named)


class Comparison(ComparisonTables, Paged):
    __doc__ = ComparisonTables.__doc__

    @property
    def verdicts(self) -> list[str]:
        """In a sentence for each ratio, whether the best run's lead is more than noise."""
        return [str(sentence) for sentence, _ in self._tests]

    @property
    def reasons(self) -> str:
        """In a few sentences, why the two runs with the highest Sharpe ratios earned different returns."""
        return str(reasons(self.gap(*self._pairs[0]))) if self._pairs else ""

    @cached_property
    def _pairs(self) -> list[tuple[str, str]]:
        ranked = self.table["sharpe"].sort_values(ascending=False, kind="stable").index
        pairs = list(combinations(ranked, 2))
        return pairs if len(ranked) <= MOST_PAIRED else pairs[: len(ranked) - 1]

    @cached_property
    def _gaps(self) -> Choice | None:
        first, last = self._cuts[[0, -1]]
        part_years = {str(last.year): f"to {show(last)}", str(first.year): f"from {show(first)}"}
        annual = self.table["annual_return"]
        options = {pair: gap_blocks(self.gap(*pair), annual, part_years) for pair in self._pairs}
        otherwise = "No two runs in view are explained here. Show more, or compare those that you want alone."
        return Choice("Explain", options, otherwise) if options else None

    @property
    def page(self) -> Page:
        """With the runs' folders as they are now."""
        folders = {name: folder for name, run in self.results.items() if (folder := run.folder)}
        links = {name: folder / REPORT for name, folder in folders.items() if (folder / REPORT).is_file()}
        places = {
            name: folder_label(folder) + ("" if name in links else " (no report)")
            for name, folder in folders.items()
        }
        sections = [
            Section("Verdict", [sentence for sentence, _ in self._tests]),
            Section("Summary", [self._metrics(places), *self.notices(), *self._charts()]),
            Section("Why they differ", [self._gaps]),
            Section("Is the difference more than noise?", [table for _, table in self._tests]),
            Section("Correlations", [self._correlations()]),
            Section("Configurations", [self._configurations(), self._notes()]),
        ]
        badges = [SYNTHETIC] if any(result.about["synthetic"] for result in self.results.values()) else []
        subtitle = span(self.opening, self.returns.index[-1], self.frequency)
        title = counted(len(self.results), "run")
        if len(self.results) == 2:
            title = " against ".join(self.results)
        return Page(
            title, sections, subtitle, "Backtest comparison", badges, links=links, script="comparison"
        )

    def __repr__(self) -> str:
        return printable(self.table[["sharpe", *SHOWN]].to_string(float_format="{:.3f}".format), keep="\n")

    def _metrics(self, places: Mapping[str, str]) -> Table:
        table = self.table[["sharpe", *SHOWN]].rename(columns=lambda key: METRICS[key][0])
        ranges = pd.Series({name: interval(*self.sharpe_interval(name), ".2f") for name in self.results})
        table.insert(1, "95% interval", ranges.where(self.table["sharpe"].notna(), ""))
        flags = {name: SAME_CLOSE for name, result in self.results.items() if result.about["delay"] == 0}
        note = (
            "Over the common dates only. Choose a heading to sort; an interval sorts by its lower end. "
            "Choose a name above a chart to hide that run on the whole page."
        )
        units = bases(self.frequency) | {"95% interval": "of this run alone"}
        units |= {name: places.get(name, "not saved") for name in self.results if places}
        return Table(
            "",
            table.rename_axis("Run"),
            dict(METRICS.values()),
            note,
            sortable=True,
            units=units,
            flags=flags,
            row_series=list(self.results),
            role="runs",
        )

    def _about(self, names: list[str], text: str) -> Line:
        """A statement, followed by the runs that it concerns unless that is all of them."""
        others = [name for name in self.results if name not in names]
        if not others:
            return Line([text], names)
        if len(names) > max(len(others), MOST_NAMES):
            return Line([text, Line([" [all but ", Names(others), "]"], others)], names)
        return Line([text, " [", Names(names), "]"], names)

    def notices(self) -> list[Caution]:
        """Each caveat once, with the runs that it concerns."""
        return list(self._notices)

    @cached_property
    def _notices(self) -> list[Caution]:
        concerned: dict[str, dict[str, Caution]] = defaultdict(dict)
        for name in self.results:
            for notice in caveats(self._as_compared(name)):
                concerned[notice.title][name] = notice
        return [
            *self._footing(),
            *(self._said_once(title, concerned[title]) for title in sorted(concerned, key=rank)),
        ]

    def _said_once(self, title: str, by_run: Mapping[str, Caution]) -> Caution:
        """Where the runs' figures differ, they follow on a line each."""
        names = list(by_run)
        lines = [self._about(names, by_run[names[0]].text)]
        if len({notice.text for notice in by_run.values()}) > 1:
            sharing = defaultdict(list)
            for name, notice in by_run.items():
                sharing[notice.figures or notice.text.removesuffix(".")].append(name)
            general = IN_GENERAL.get(title, "")
            sharing.pop(general.removesuffix("."), None)
            lines = [Line([general], names)]
            lines += [Line([Names(runs), f": {figures}."], runs) for figures, runs in sharing.items()]
        return _caution(title, *lines)

    def _footing(self) -> Iterator[Caution]:
        """The ways in which the runs were not alike to begin with."""
        year = self.bars_per_year
        cut = []
        merged = []
        currencies = defaultdict(list)
        for name, result in self.results.items():
            dates = result.measured.index
            shared = int(((dates > self.opening) & (dates <= self.returns.index[-1])).sum())
            if shared < len(dates):
                cut.append(name)
            if shared > len(self.returns):
                merged.append(name)
            if currency := result.about.get("currency"):
                currencies[currency].append(name)
        if len(groups := self.by_data) > 1:
            text = (
                "The runs' universes earned different returns, so a gap may come from the data, and not the "
                "strategy. These go together:"
            )
            yield _caution("Different data", _in_groups(text, groups))
        if len(currencies) > 1:
            text = f"Each run's returns are in its own account's currency ({', '.join(currencies)}):"
            yield _caution("Different currencies", _in_groups(text, list(currencies.values())))
        if cut:
            text = "Cut to the dates that all share, so figures differ from the tear sheets."
            yield _caution("Common dates", self._about(cut, text))
        if cut and len(self.returns) < year:
            text = f"Annual figures are scaled up from {counted(len(self.returns), 'shared return')}."
            yield Caution("Under a year in common", text)
        if merged:
            text = (
                f"Compounded to shared {self.frequency} bars, of which there are {year} a year. "
                "A fall between two of them is not seen, so drawdowns can look shallower. "
                "The tests keep each pair's own bars."
            )
            yield _caution("Common bars", self._about(merged, text))
        rates = self.risk_free_rates
        if max(rates) - min(rates) > 0.001:
            yield Caution(
                "Different risk-free rates",
                f"They range from {min(rates):.1%} to {max(rates):.1%} a year. Each Sharpe ratio is over "
                "its run's own, which favours the lowest.",
            )
        if len(groups := self.by_benchmark) > 1:
            text = "Each information ratio is against its run's own, and is ranked only within its group:"
            yield _caution("Different benchmarks", _in_groups(text, groups))

    def _charts(self) -> list[Block]:
        lines = self.returns.copy()
        note = ""
        colours = {}
        if (benchmark := self.benchmark) is not None and "Benchmark" not in lines:
            lines["Benchmark"] = benchmark
            colours = {"Benchmark": GREY}
            note = f"Benchmark: {self.results[str(benchmark.name)].about['benchmark']}."
        drawdown = line_chart(
            "Drawdown",
            underwater(self.returns, self.opening),
            ".1%",
            y_title="Net fall from the peak",
            note=f"At {self.frequency} closes.",
            linked=True,
        )
        rolling = None
        if window := rolling_window(len(self.returns), self.frequency, self.bars_per_year):
            over = f"Over the last {window} {self.frequency} net returns."
            rolling = line_chart(
                "Rolling Sharpe ratio",
                self.rolling_sharpe(window),
                ".2f",
                note=over,
                y_title=f"Sharpe ratio, {NET_ANNUALISED}",
                linked=True,
            )
        return [growth_chart(lines, self.opening, note, colours, linked=True), Row([drawdown, rolling])]

    @cached_property
    def _tests(self) -> list[tuple[Line, Table | None]]:
        """A sentence and its table: for Sharpe ratios, and for the information ratios of each benchmark."""
        contests = [("sharpe", METRICS["sharpe"][0], list(self.results))]
        groups = self.by_benchmark
        for group in groups:
            against = f" ({self.results[group[0]].about['benchmark']})" if len(groups) > 1 else ""
            contests.append(("information_ratio", METRICS["information_ratio"][0] + against, group))
        by_data = self.by_data
        tests: list[tuple[Line, Table | None]] = []
        for metric, title, names in contests:
            if len(names) < 2 or (metric != "sharpe" and self.table.loc[names, metric].count() < 2):
                continue
            try:
                ranked = self._against_best(metric, names)
            except InputError as error:
                tests.append((Line([f"{title}: not tested. {error}"]), None))
            else:
                tests.append((verdict(title, ranked, by_data), verdict_table(title, ranked)))
        return tests

    def _correlations(self) -> Block | None:
        title = f"Of {self.frequency} net returns"
        names = list(self.results)
        if len(names) < 2:
            return None
        if len(names) > MOST_COLUMNS:
            titles = {"x_title": "Same order", "y_title": "Run", "unit": "Correlation"}
            chart = heat_chart(title, self.correlations, ".2f", linked=True, **titles)
            # Long names on both axes would leave no room for the map.
            chart.figure["layout"]["xaxis"]["showticklabels"] = False
            return chart
        return Table(title, self.correlations, ".2f", centre=0, row_series=names, column_series=names)

    def _configurations(self) -> Block:
        differences = self.differences.map(setting)
        if differences.empty:
            return "The runs have the same settings."
        title = "Settings that differ"
        note = "A dash marks a setting that the run does not have."
        names = list(self.results)
        if len(differences) < len(names):
            return Table(title, differences.T, note=note, row_series=names, role="settings")
        return Table(title, differences, note=note, column_series=names, role="settings")

    def _notes(self) -> Bullets | None:
        concerned = defaultdict(list)
        for name, result in self.results.items():
            for note in result.data_notes:
                concerned[note].append(name)
        return data_notes([self._about(names, note) for note, names in concerned.items()])


def _caution(title: str, *lines: Line) -> Caution:
    return Caution(title, "\n".join(map(str, lines)), lines=lines)


def _in_groups(text: str, groups: list[list[str]]) -> Line:
    return Line([text, *(Line([" [", Names(group), "]"], group) for group in groups)], groups=groups)
