"""The standard tables of a factor study, for its page. Each is left out if the study lacks it."""

import pandas as pd

from btfactor.analysis.factors.study import FactorTables
from btfactor.report.formats import P_VALUE, show
from btfactor.report.page import Block
from btfactor.report.tables import Table


def alpha_tables(study: FactorTables, factors: list[str]) -> list[Block]:
    if study.alphas.empty:
        return []
    rows = {}
    for factor in factors:
        fits = study.alphas.loc[factor]
        rows[factor] = {
            str(label).capitalize(): f"{show(fit['alpha'], '.1%')} ({show(fit['alpha_t'], '.1f')})"
            for label, fit in fits.iterrows()
        }
    spreads = study.alphas.xs("spread", level="quantile").loc[factors]
    betas = spreads.filter(regex="^beta_").rename(columns=lambda name: name.removeprefix("beta_"))
    over = "calendar months" if study.about["monthly_alphas"] else "the holding periods"
    note = (
        f"Returns over the risk-free rate, regressed on {', '.join(betas)} over {over}. Errors are "
        "Newey-West's, and these t do not allow for the count of factors."
    )
    alphas = pd.DataFrame(rows).T
    units = dict.fromkeys(alphas, "alpha a year")
    loadings = betas.assign(**{"R²": spreads["r_squared"], "Periods": spreads["periods"]})
    return [
        Table("Alpha a year (t), by quantile", alphas, note=note, units=units, row_series=factors),
        Table(
            "Betas of the spread",
            loadings,
            dict.fromkeys(loadings, ".2f") | {"Periods": ",.0f"},
            row_series=factors,
        ),
    ]


def double_sort_tables(study: FactorTables, factors: list[str], period: str, spec: str) -> list[Block]:
    if study.double_sort.empty:
        return []
    control = study.about["control"]
    how = f"within each group of {control}" if study.about["dependent"] else "independently"
    means = study.double_sort_means
    tables: list[Block] = []
    for factor in factors:
        periods = means.loc[factor, "periods"].iloc[0]
        table = (
            means.loc[factor]
            .drop(columns="periods")
            .rename(index={"mean": "Mean"}, columns={"spread": "Spread"})
        )
        fewest = study.double_sort_names[factor].mean().min()
        note = (
            f"Mean return per {period}. Rows are {control} and columns {factor}, cut {how}; 1 is lowest. "
            f"The thinnest cell has {fewest:,.1f} names on average."
        )
        if periods < len(study.double_sort):
            note += (
                f" Only {periods:,.0f} of the {len(study.double_sort):,} periods count, as the rest have an "
                "empty cell. Fewer groups, or a dependent sort, would keep more."
            )
        formats = dict.fromkeys(table, spec) | {"t": ".1f"}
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


def regression_table(study: FactorTables, period: str) -> Table | None:
    if study.fama_macbeth.empty:
        return None
    fit = study.about["fama_macbeth"]
    names = {"slope": "Slope", "error": "Error", "p_value": "p", "periods": "Periods"}
    formats = {"Slope": ".3g", "Error": ".3g", "t": ".1f", "p": P_VALUE, "Periods": ",.0f"}
    note = (
        f"A slope is the return per {period} for one unit of the score, with the others held fixed. Errors "
        f"are Newey-West's. The mean regression has {fit['names']:,.0f} names and an R² of "
        f"{show(fit['r_squared'], '.1%')}."
    )
    return Table(
        "", study.fama_macbeth.rename(columns=names), formats, note, row_series=list(study.fama_macbeth.index)
    )


def correlation_table(study: FactorTables, factors: list[str]) -> Table | None:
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
