"""A factor study on one page."""

from typing import Any

import pandas as pd

from btfactor.analysis.factors.measures import FEWEST_SEPARATE_PERIODS
from btfactor.analysis.factors.study import SUSPECT_RANK_IC, FactorTables
from btfactor.analysis.significance import LEVEL
from btfactor.api.schedule import in_words
from btfactor.blocks import Caution
from btfactor.report.caveats import SAME_CLOSE
from btfactor.report.charts import bar_chart, line_chart
from btfactor.report.formats import P_VALUE, show
from btfactor.report.page import Block, Bullets, Page, Row, Section
from btfactor.report.tables import Formats, Table
from btfactor.results.caveats import SYNTHETIC
from btfactor.words import and_more, counted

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


def factor_page(study: FactorTables) -> Page:
    sections = [
        Section("Verdict", [verdict(study), *notices(study), _headline(study), _rules(study)]),
        Section("Quantiles", _quantiles(study)),
        Section("Alphas", _alphas(study)),
        Section("Double sorts", _double_sorts(study)),
        Section("Fama-MacBeth", _regression(study)),
        Section("Information coefficient", _information(study)),
        Section("Correlations", [_correlations(study, _shown(study))]),
        Section("Turnover and coverage", _upkeep(study)),
        Section("All factors", [_everything(study), _statistics(study)]),
    ]
    badges = [SYNTHETIC] if study.about["synthetic"] else []
    return Page(study.name, sections, subtitle(study), "Factor study", badges)


def subtitle(study: FactorTables) -> str:
    first, last = study.coverage.index[[0, -1]]
    return (
        f"{counted(len(study.coverage), 'decision')}, {in_words(study.about['rebalance'])}, from "
        f"{show(first)} to {show(last)}, on an average of {study.about['members']:,.0f} names"
    )


def verdict(study: FactorTables) -> str:
    tried = len(study.summary)
    best = study.summary.loc[study.ranking[0]]
    if pd.isna(best["adjusted_p"]):
        return f"There is no verdict: no factor has a spread in {FEWEST_SEPARATE_PERIODS} periods or more."
    figures = (
        f"{show(best['spread'], _return_format(study))} a {study.period} before costs "
        f"(t {show(best['spread_t'], '.1f')}, {'adjusted p' if tried > 1 else 'p'} "
        f"{show(best['adjusted_p'], P_VALUE)})"
    )
    if tried == 1:
        finding = "is" if study.survivors else "is not"
        return f"The spread of {best.name} {finding} beyond luck at the {LEVEL:.0%} level: {figures}."
    count = len(study.survivors)
    named = f": {and_more(study.survivors, MOST_NAMED)}" if count else ""
    return (
        f"{count or 'None'} of the {tried} factors {'survive' if count > 1 else 'survives'} the count of "
        f"those tried, at the {LEVEL:.0%} level{named}. The best is {best.name}, "
        f"whose top quantile less its bottom earned {figures}."
    )


def _shown(study: FactorTables) -> list[str]:
    """The factors that get a row in every table, the best first."""
    return study.ranking[:MOST_ROWS]


def notices(study: FactorTables) -> list[Caution]:
    found = []
    if study.suspects:
        text = (
            f"A mean rank IC beyond {SUSPECT_RANK_IC} usually means that a score contains the return "
            f"it is meant to predict. Check the dates of: {', '.join(study.suspects)}."
        )
        found.append(Caution("Suspected look-ahead", text))
    if study.about["delay"] == 0:
        text = "Returns start at the very close that gave the score. Real orders fill later."
        found.append(Caution(SAME_CLOSE.capitalize(), text))
    return found


def _return_format(study: FactorTables) -> str:
    return ".3%" if study.about["periods_per_year"] > 100 else ".2%"


def column_formats(study: FactorTables) -> dict[str, str]:
    """By column of `summary`."""
    return {key: spec for key, (_, spec) in COLUMNS.items()} | dict.fromkeys(RETURNS, _return_format(study))


def _charted(study: FactorTables) -> list[str]:
    return _shown(study)[:MOST_LINES]


def _lines(study: FactorTables, title: str, lines: pd.DataFrame, spec: str, note: str, y_title: str) -> Block:
    if len(_charted(study)) < len(study.summary):
        note += f" The best {MOST_LINES} factors, chosen with hindsight."
    return line_chart(title, lines[_charted(study)], spec, note=note, y_title=y_title, linked=True)


def _by_factor(title: str, table: pd.DataFrame, formats: Formats, note: str = "", **options: Any) -> Table:
    """A row for each factor, which can be sorted, and is hidden with its line."""
    return Table(title, table, formats, note, sortable=True, row_series=list(table.index), **options)


def _figures(study: FactorTables, title: str, table: pd.DataFrame, note: str) -> Table:
    formats = {COLUMNS[key][0]: spec for key, spec in column_formats(study).items()}
    units = {COLUMNS[key][0]: f"a {study.period}, before costs" for key in RETURNS}
    units["Turnover"] = f"a {study.period}"
    units |= dict.fromkeys(("ICIR", "Rank ICIR"), "not annualised")
    return _by_factor(title, table.rename(columns=lambda key: COLUMNS[key][0]), formats, note, units=units)


def _headline(study: FactorTables) -> Table:
    note = (
        f"Means over holdings of one {study.period}, before costs. Spread is the top quantile's return "
        "less the bottom's. Long is the top's less the mean of all names, and Short is that mean less "
        "the bottom's. IC is the correlation of score and return. A rank IC can be high while nothing is "
        "earned. Adjusted p is the chance that luck gives so large a spread to any factor of "
        "this study, allowing for how alike they are. It does not count those tried elsewhere."
    )
    title = ""
    if len(_shown(study)) < len(study.summary):
        title = f"The best {len(_shown(study))} of {len(study.summary)}"
        note += " The tables below show these, which were chosen with hindsight. All are listed at the end."
    return _figures(study, title, study.summary.loc[_shown(study), list(HEADLINE)], note)


def _everything(study: FactorTables) -> Table:
    note = (
        "IC is the Pearson correlation of score and return across names, and ICIR its mean over its "
        "standard deviation."
    )
    return _figures(study, "", study.summary.loc[study.ranking, list(COLUMNS)], note)


def _rules(study: FactorTables) -> Bullets:
    about = study.about
    text = (
        f"Members are scored at the close, {in_words(about['rebalance'])}, and bought at the "
        f"{about['fill']} after a delay of {counted(about['delay'], about['frequency'] + ' bar')}. "
        "A blocked order waits. A delisting ends a holding at its declared return, or else at "
        f"{show(about['stale_exit_return'], '.0%')}."
    )
    if about["neutralise"]:
        text += f" Scores are winsorised and measured from the mean of their {about['neutralise']}."
    text += f" Quantiles are {about['weighting']}-weighted."
    if about["breakpoints"]:
        text += f" Their cuts come from these names only: {about['breakpoints']}."
    return Bullets("Notes", [text, *study.notes])


def _with_t(study: FactorTables, table: pd.DataFrame, key: str, spec: str) -> pd.DataFrame:
    """The factors shown x the second level of the table's index: a figure, with its t in brackets."""
    cells = table[key].map(show, spec=spec) + " (" + table[f"{key}_t"].map(show, spec=".1f") + ")"
    return pd.DataFrame({factor: cells[factor] for factor in _shown(study)}).T


def _information(study: FactorTables) -> list[Block]:
    note = (
        f"Holdings that overlap widen the errors. A dash for t means under {FEWEST_SEPARATE_PERIODS} "
        "separate holdings."
    )
    horizons = []
    for key, title in (("rank_ic", "Rank IC"), ("ic", "Pearson IC")):
        table = _with_t(study, study.by_horizon, key, ".3f")
        table.columns = [counted(horizon, study.period) for horizon in table]
        horizons.append(_by_factor(f"{title} (t) by holding", table.rename_axis("factor"), None, note))
    sums: list[Block | None] = []
    decays = []
    for name, by_date, decay in ("rank IC", study.rank_ic, study.decay), ("IC", study.ic, study.plain_decay):
        running = by_date.xs(1, axis=1, level="horizon").cumsum()
        steady = "A steady slope is a steady factor."
        sums.append(_lines(study, f"Running sum of the {name}", running, ".2f", steady, f"Sum of {name}s"))
        note = f"The mean {name} with the return of the first, second, ... {study.period} after the score."
        decays.append(_by_factor(f"Decay of the {name}", decay.loc[_shown(study)], ".3f", note, centre=0))
    return [Row(sums), *decays, *horizons]


def _quantiles(study: FactorTables) -> list[Block]:
    means = study.quantile_means.loc[_shown(study)]
    title = f"Mean return per {study.period}, over the mean of all quantiles"
    note = f"{study.about['weighting'].capitalize()} weights, before costs. Quantile 1 has the lowest scores."
    spec = _return_format(study)
    return [
        _lines(
            study,
            "Running sum of the spread",
            study.spread.cumsum(),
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
            y_title=f"Mean return a {study.period}",
        )
        if len(means) == 1
        else Table(title, means, spec, note, centre=0, row_series=_shown(study)),
    ]


def _upkeep(study: FactorTables) -> list[Block]:
    names = {"turnover": "Turnover", "autocorrelation": "Rank autocorrelation"}
    table = study.summary.loc[_shown(study), list(names)].rename(columns=names)
    table["Break-even cost, bp"] = study.break_even_bps
    note = (
        f"Turnover is trades over equity per {study.period}, for a book 0.5 long the top quantile and "
        "0.5 short the bottom. The break-even cost per trade uses up that book's mean return, held "
        "whichever way round paid."
    )
    formats = dict(zip(table, (".2f", ".2f", ",.0f"), strict=True))
    year = max(round(study.about["periods_per_year"]), 1)
    turnover = study.turnover[_charted(study)].rolling(year, min_periods=1).mean()
    charts = [
        _lines(
            study,
            "Turnover",
            turnover,
            ".2f",
            "The mean over the last year." if year > 1 else "",
            f"Traded over equity, a {study.period}",
        ),
        _lines(
            study,
            "Coverage",
            study.coverage,
            ".0%",
            "The share of the universe that has a score.",
            "% of the universe",
        ),
    ]
    return [Row(charts), _by_factor("", table, formats, note)]


def _statistics(study: FactorTables) -> Table:
    table = study.statistics.loc[_shown(study)].map(show).rename(columns=lambda key: key.replace("_", " "))
    return Table(
        "Descriptive statistics",
        table,
        note="Raw scores of all members on all dates.",
        row_series=_shown(study),
    )


def _alphas(study: FactorTables) -> list[Block]:
    if study.alphas.empty:
        return []
    spreads = study.alphas.xs("spread", level="quantile").loc[_shown(study)]
    betas = spreads.filter(regex="^beta_").rename(columns=lambda name: name.removeprefix("beta_"))
    over = "calendar months" if study.about["monthly_alphas"] else "the holding periods"
    note = (
        f"Returns over the risk-free rate, regressed on {', '.join(betas)} over {over}. Errors are "
        "Newey-West's, and these t do not allow for the count of factors."
    )
    alphas = _with_t(study, study.alphas, "alpha", ".1%")
    alphas.columns = [str(quantile).capitalize() for quantile in alphas]
    units = dict.fromkeys(alphas, "alpha a year")
    count = "Months" if study.about["monthly_alphas"] else "Periods"
    loadings = betas.assign(**{"R²": spreads["r_squared"], count: spreads["periods"]})
    return [
        _by_factor("Alpha a year (t), by quantile", alphas, None, note, units=units),
        _by_factor("Betas of the spread", loadings, dict.fromkeys(loadings, ".2f") | {count: ",.0f"}),
    ]


def _double_sorts(study: FactorTables) -> list[Block]:
    if study.double_sort.empty:
        return []
    control = study.about["control"]
    how = f"within each group of {control}" if study.about["dependent"] else "independently"
    means = study.double_sort_means
    tables: list[Block] = []
    for factor in _charted(study):
        periods = means.loc[factor, "periods"].iloc[0]
        table = (
            means.loc[factor]
            .drop(columns="periods")
            .rename(index={"mean": "Mean"}, columns={"spread": "Spread"})
        )
        fewest = study.double_sort_names[factor].mean().min()
        note = (
            f"Mean return per {study.period}. Rows are {control} and columns {factor}, cut {how}; 1 is "
            f"lowest. The thinnest cell has {fewest:,.1f} names on average."
        )
        if periods < len(study.double_sort):
            note += (
                f" Only {periods:,.0f} of the {len(study.double_sort):,} periods count, as the rest have an "
                "empty cell. Fewer groups, or a dependent sort, would keep more."
            )
        formats = dict.fromkeys(table, _return_format(study)) | {"t": ".1f"}
        tables.append(
            Table(
                f"{factor} by {control}",
                table.rename_axis(index=control, columns="quantile"),
                formats,
                note,
                totals=["Mean"],
                row_series=[factor] * len(table),
            )
        )
    return tables


def _regression(study: FactorTables) -> list[Block]:
    table = study.fama_macbeth
    if table.empty:
        return []
    fit = study.about["fama_macbeth"]
    names = {"slope": "Slope", "error": "Error", "p_value": "p", "adjusted_p": "Adjusted p"}
    formats = {"Slope": ".3g", "Error": ".3g", "t": ".1f", "p": P_VALUE, "Adjusted p": P_VALUE}
    note = (
        f"A slope is the return per {study.period} for one unit of the score, with the others held fixed. "
        f"Errors are Newey-West's, and adjusted p is Holm's. The mean regression has {fit['names']:,.0f} "
        f"names and an R² of {show(fit['r_squared'], '.1%')}."
    )
    shown = table.rename(columns=names | {"periods": "Periods"})
    return [_slopes_verdict(study), _by_factor("", shown, formats, note)]


def _slopes_verdict(study: FactorTables) -> str:
    slopes = study.fama_macbeth.iloc[1:].sort_values("t", key=abs, ascending=False)
    if not slopes["adjusted_p"].count():
        return "There are too few periods to test the slopes."
    kept = slopes[slopes["adjusted_p"] <= LEVEL]
    named = and_more([f"{name} (t {show(t, '.1f')})" for name, t in kept["t"].items()])
    text = (
        f"With the others held fixed, and allowing for their number, {len(kept) or 'none'} of the "
        f"{counted(len(slopes), 'slope')} {'survive' if len(kept) > 1 else 'survives'} at the {LEVEL:.0%} "
        f"level{f': {named}' if named else ''}."
    )
    if lost := [name for name in study.survivors if name in slopes.index.difference(kept.index)]:
        text += f" These survive on their own spread, but not here: {and_more(lost)}."
    return text


def _correlations(study: FactorTables, factors: list[str]) -> Table | None:
    if len(factors) < 2:
        return None
    table = study.correlations.loc[factors, factors]
    # A formula is too long to head a column.
    table.index = [f"{number}. {name}" for number, name in enumerate(factors, 1)]
    table.columns = range(1, len(factors) + 1)
    note = (
        "The correlation of two factors' ranks across names: the mean of "
        f"{study.about['correlation_dates']:,} dates."
    )
    return Table("", table, ".2f", note, centre=0, row_series=factors, column_series=factors)
