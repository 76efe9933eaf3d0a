"""A factor study on one page."""

from functools import cached_property

import pandas as pd

from btfactor.analysis.factors.measures import FEWEST_SEPARATE_PERIODS
from btfactor.analysis.factors.multiple_testing import LEVEL
from btfactor.analysis.factors.study import SUSPECT_RANK_IC, FactorTables
from btfactor.api.schedule import in_words
from btfactor.blocks import Caution, those_that_hold
from btfactor.report.caveats import SAME_CLOSE, SYNTHETIC
from btfactor.report.charts import bar_chart, line_chart
from btfactor.report.factor_tables import (
    alpha_tables,
    correlation_table,
    double_sort_tables,
    regression_table,
)
from btfactor.report.formats import P_VALUE, show
from btfactor.report.page import Block, Bullets, Page, Paged, Row, Section
from btfactor.report.tables import Table
from btfactor.words import counted

COLUMNS = {
    "rank_ic": ("Rank IC", ".3f"),
    "rank_ic_t": ("Rank IC t", ".1f"),
    "rank_icir": ("Rank ICIR", ".2f"),
    "positive_share": ("Above 0", ".0%"),
    "ic": ("IC", ".3f"),
    "ic_t": ("IC t", ".1f"),
    "icir": ("ICIR", ".2f"),
    "spread": ("Spread", ".2%"),
    "spread_t": ("Spread t", ".1f"),
    "long_side": ("Long", ".2%"),
    "long_side_t": ("Long t", ".1f"),
    "short_side": ("Short", ".2%"),
    "short_side_t": ("Short t", ".1f"),
    "adjusted_p": ("Adjusted p", P_VALUE),
    "turnover": ("Turnover", ".2f"),
    "coverage": ("Coverage", ".0%"),
    "periods": ("Periods", ",.0f"),
}
HEADLINE = ("spread", "adjusted_p", "long_side", "short_side", "ic", "rank_ic", "turnover", "coverage")
RETURNS = ("spread", "long_side", "short_side")
MOST_LINES = 6
MOST_ROWS = 12
MOST_NAMED = 3


class FactorStudy(FactorTables, Paged):
    __doc__ = FactorTables.__doc__

    @cached_property
    def page(self) -> Page:
        sections = [
            Section("Verdict", [self.verdict, *self.notices, self._headline(), self._rules()]),
            Section("Quantiles", self._quantiles()),
            Section("Alphas", alpha_tables(self, self.shown)),
            Section(
                "Double sorts", double_sort_tables(self, self._charted, self.period, self._return_format)
            ),
            Section("Fama-MacBeth", [regression_table(self, self.period)]),
            Section("Information coefficient", self._information()),
            Section("Correlations", [correlation_table(self, self.shown)]),
            Section("Turnover and coverage", self._upkeep()),
            Section("All factors", [self._everything(), self._statistics()]),
        ]
        return Page(self.name, sections, self.subtitle, "Factor study", [SYNTHETIC] * self.about["synthetic"])

    @property
    def subtitle(self) -> str:
        first, last = self.coverage.index[[0, -1]]
        return (
            f"{counted(len(self.coverage), 'decision')}, {in_words(self.about['rebalance'])}, from "
            f"{show(first)} to {show(last)}, on an average of {self.about['members']:,.0f} names"
        )

    @property
    def verdict(self) -> str:
        """The best factors, and whether any survives the count of those tried."""
        tried = len(self.summary)
        best = self.summary.loc[self.ranking[0]]
        if pd.isna(best["adjusted_p"]):
            return (
                f"There is no verdict: no factor has a spread in {FEWEST_SEPARATE_PERIODS} periods or more."
            )
        figures = (
            f"{show(best['spread'], self._return_format)} a {self.period} before costs "
            f"(t {show(best['spread_t'], '.1f')}, {'adjusted ' * (tried > 1)}p "
            f"{show(best['adjusted_p'], P_VALUE)})"
        )
        if tried == 1:
            finding = "is" if self.survivors else "is not"
            return f"The spread of {best.name} {finding} beyond luck at the {LEVEL:.0%} level: {figures}."
        count = len(self.survivors)
        named = ", ".join(self.survivors[:MOST_NAMED]) + f" and {count - MOST_NAMED} more" * (
            count > MOST_NAMED
        )
        return (
            f"{count or 'None'} of the {tried} factors {'survive' if count > 1 else 'survives'} the count of "
            f"those tried, at the {LEVEL:.0%} level{f': {named}' * bool(count)}. The best is {best.name}, "
            f"whose top quantile less its bottom earned {figures}."
        )

    @cached_property
    def shown(self) -> list[str]:
        """The factors that get a row in every table, the best first."""
        return self.ranking[:MOST_ROWS]

    @property
    def notices(self) -> list[Caution]:
        """What a reader must know before trusting the figures."""
        suspected = (
            f"A mean rank IC beyond {SUSPECT_RANK_IC} usually means that a score contains the return "
            f"it is meant to predict. Check the dates of: {', '.join(self.suspects)}."
        )
        same_close = "Returns start at the very close that gave the score. Real orders fill later."
        return those_that_hold(
            (self.suspects, "Suspected look-ahead", suspected),
            (self.about["delay"] == 0, SAME_CLOSE.capitalize(), same_close),
        )

    @property
    def _return_format(self) -> str:
        return ".3%" if self.about["periods_per_year"] > 100 else ".2%"

    @property
    def formats(self) -> dict[str, str]:
        """By column of `summary`."""
        return {key: spec for key, (_, spec) in COLUMNS.items()} | dict.fromkeys(RETURNS, self._return_format)

    @property
    def _charted(self) -> list[str]:
        return self.shown[:MOST_LINES]

    def _lines(self, title: str, lines: pd.DataFrame, spec: str, note: str, y_title: str) -> Block:
        if len(self._charted) < len(self.summary):
            note += f" The best {MOST_LINES} factors, chosen with hindsight."
        return line_chart(title, lines[self._charted], spec, note=note, y_title=y_title, linked=True)

    def _figures(self, title: str, table: pd.DataFrame, note: str) -> Table:
        formats = {COLUMNS[key][0]: spec for key, spec in self.formats.items()}
        units = {COLUMNS[key][0]: f"a {self.period}, before costs" for key in RETURNS}
        units["Turnover"] = f"a {self.period}"
        units |= dict.fromkeys(("ICIR", "Rank ICIR"), "not annualised")
        return Table(
            title,
            table.rename(columns=lambda key: COLUMNS[key][0]),
            formats,
            note,
            sortable=True,
            units=units,
            row_series=list(table.index),
        )

    def _headline(self) -> Table:
        note = (
            f"Means over holdings of one {self.period}, before costs. Spread is the top quantile's return "
            "less the bottom's. Long is the top's less the mean of all names, and Short is that mean less "
            "the bottom's. IC is the correlation of score and return. A rank IC can be high while nothing is "
            "earned. Adjusted p is the chance that luck gives so large a spread to any factor of "
            "this study, allowing for how alike they are. It does not count those tried elsewhere."
        )
        title = ""
        if len(self.shown) < len(self.summary):
            title = f"The best {len(self.shown)} of {len(self.summary)}"
            note += (
                " The tables below show these, which were chosen with hindsight. All are listed at the end."
            )
        return self._figures(title, self.summary.loc[self.shown, list(HEADLINE)], note)

    def _everything(self) -> Table:
        note = (
            "IC is the Pearson correlation of score and return across names, and ICIR its mean over its "
            "standard deviation."
        )
        return self._figures("", self.summary.loc[self.ranking, list(COLUMNS)], note)

    def _rules(self) -> Bullets:
        about = self.about
        text = (
            f"Members are scored at the close, {in_words(about['rebalance'])}, and bought at the "
            f"{about['fill']} "
            "after a delay of "
            f"{counted(about['delay'], about['frequency'] + ' bar')}. A blocked order waits. A delisting "
            f"ends a holding at its declared return, or else at {show(about['stale_exit_return'], '.0%')}."
        )
        if about["neutralise"]:
            text += f" Scores are winsorised and measured from the mean of their {about['neutralise']}."
        text += (
            " Quantiles are value-weighted."
            if about["weighting"] == "value"
            else " Quantiles are equal-weighted."
        )
        if about["breakpoints"]:
            text += f" Their cuts come from these names only: {about['breakpoints']}."
        return Bullets("Notes", [text, *self.notes])

    def _information(self) -> list[Block]:
        note = (
            f"Holdings that overlap widen the errors. A dash for t means under {FEWEST_SEPARATE_PERIODS} "
            "separate holdings."
        )
        horizons = []
        for key, title in (("rank_ic", "Rank IC"), ("ic", "Pearson IC")):
            cells = self.by_horizon[key].map(show, spec=".3f") + self.by_horizon[f"{key}_t"].map(
                lambda t: f" ({show(t, '.1f')})"
            )
            table = cells.unstack().loc[self.shown].rename(columns=lambda h: counted(h, self.period))
            horizons.append(
                Table(
                    f"{title} (t) by holding",
                    table.rename_axis(columns=None),
                    note=note,
                    row_series=self.shown,
                )
            )
        sums: list[Block | None] = []
        decays = []
        for name, by_date, decay in ("rank IC", self.rank_ic, self.decay), ("IC", self.ic, self.plain_decay):
            running = by_date.xs(1, axis=1, level="horizon").cumsum()
            steady = "A steady slope is a steady factor."
            sums.append(self._lines(f"Running sum of the {name}", running, ".2f", steady, f"Sum of {name}s"))
            note = f"The mean {name} with the return of the first, second, ... {self.period} after the score."
            decays.append(
                Table(
                    f"Decay of the {name}",
                    decay.loc[self.shown],
                    ".3f",
                    note,
                    centre=0,
                    row_series=self.shown,
                )
            )
        return [Row(sums), *decays, *horizons]

    def _quantiles(self) -> list[Block]:
        means = self.quantile_means.loc[self.shown]
        title = f"Mean return per {self.period}, over the mean of all quantiles"
        note = (
            f"{self.about['weighting'].capitalize()} weights, before costs. Quantile 1 has the lowest scores."
        )
        spec = self._return_format
        return [
            self._lines(
                "Running sum of the spread",
                self.spread.cumsum(),
                ".0%",
                "Before costs.",
                "Summed return, top less bottom",
            ),
            bar_chart(
                title,
                means.iloc[0],
                spec,
                note=note,
                x_title="Quantile",
                y_title=f"Mean return a {self.period}",
            )
            if len(means) == 1
            else Table(title, means, spec, note, centre=0, row_series=self.shown),
        ]

    def _upkeep(self) -> list[Block]:
        names = {"turnover": "Turnover", "autocorrelation": "Rank autocorrelation"}
        table = self.summary.loc[self.shown, list(names)].rename(columns=names)
        table["Break-even cost, bp"] = self.break_even_bps
        note = (
            f"Turnover is trades over equity per {self.period}, for a book 0.5 long the top quantile and "
            "0.5 short the bottom. The break-even cost per trade uses up that book's mean return, held "
            "whichever way round paid."
        )
        formats = dict(zip(table, (".2f", ".2f", ",.0f"), strict=True))
        year = max(round(self.about["periods_per_year"]), 1)
        turnover = self.turnover[self._charted].rolling(year, min_periods=1).mean()
        charts = [
            self._lines(
                "Turnover",
                turnover,
                ".2f",
                "The mean over the last year." if year > 1 else "",
                f"Traded over equity, a {self.period}",
            ),
            self._lines(
                "Coverage",
                self.coverage,
                ".0%",
                "The share of the universe that has a score.",
                "% of the universe",
            ),
        ]
        return [Row(charts), Table("", table, formats, note, sortable=True, row_series=self.shown)]

    def _statistics(self) -> Table:
        table = self.statistics.loc[self.shown].map(show).rename(columns=lambda key: key.replace("_", " "))
        return Table(
            "Descriptive statistics",
            table,
            note="Raw scores of all members on all dates.",
            row_series=self.shown,
        )


factor_study = FactorStudy.measure
