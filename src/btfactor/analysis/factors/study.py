"""How well factors predicted returns, under the universe, delay and delisting rule of a backtest."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from btfactor.analysis.factors import inputs
from btfactor.analysis.factors.alphas import COLUMNS as ALPHA_COLUMNS
from btfactor.analysis.factors.alphas import FactorModel
from btfactor.analysis.factors.correlations import member_ranks, rank_correlations, sampled_rows
from btfactor.analysis.factors.fama_macbeth import mean_slopes, period_slopes
from btfactor.analysis.factors.holdings import Holdings
from btfactor.analysis.factors.measures import describe, measures, overlap_aware_mean
from btfactor.analysis.factors.options import StudyOptions
from btfactor.analysis.factors.scores import Factors, factor_scores
from btfactor.analysis.factors.sorts import Sort, double_sort, fractions, sort_weights
from btfactor.analysis.significance import LEVEL, adjusted_p_values
from btfactor.api.schedule import decisions_per_year
from btfactor.api.settings import Settings, settings_among
from btfactor.api.strategy import Strategy
from btfactor.compute.cache import Cache
from btfactor.compute.parallel import in_threads
from btfactor.data.health.findings import flaws
from btfactor.data.market import Market
from btfactor.data.notes import collecting, note
from btfactor.engine.account import run_settings
from btfactor.engine.jobs import Runner
from btfactor.features import cross_section
from btfactor.features.ranking import ordered
from btfactor.ledger.checks import require_count
from btfactor.progress import track
from btfactor.words import printable

SUSPECT_RANK_IC = 0.2
_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month", "quarterly": "quarter", "yearly": "year"}


@dataclass(frozen=True, eq=False, repr=False)
class FactorTables:
    """How well factors predicted. A period runs from one rebalance to the next. Returns are before costs.

    - `name`, `about`, `notes`: the title, the rules that were applied, and what a reader should know.
    - `summary`: factors x headline figures. `adjusted_p` is the spread's, allowing for all factors tried.
      `spread` is a period's, and is the sum of `long_side` (the top quantile over the mean of all sorted
      names) and `short_side` (that mean over the bottom). `annual_spread` is a year's, not compounded.
    - `by_horizon`: (factor, horizon) x the mean of each IC, with its standard error and t.
    - `decay`, `plain_decay`: factors x k, the mean rank IC and IC with the return of the k-th period alone.
    - `alphas`: (factor, quantile or "spread") x the `alpha` a year on the market's `factors`, and the betas.
    - `fama_macbeth`: terms x the mean slope per period, with its Newey-West error, t and `adjusted_p`.
    - `correlations`: factors x factors, the mean correlation of their ranks across names.
    - `statistics`: factors x descriptive statistics of the raw scores, pooled over dates.

    By the date of the score:

    - `ic`, `rank_ic`: dates x (factor, horizon), Pearson's and Spearman's correlation of score and return.
    - `turnover`: dates x factors, absolute trades over equity, 0.5 long the top and 0.5 short the bottom.
    - `coverage`: dates x factors, the share of the universe that has a score.

    By the end of the period in which the return was earned, as decimals:

    - `quantile_returns`: dates x (factor, quantile). Quantile 1 scores lowest.
    - `spread`: dates x factors, the top quantile's return less the bottom's.
    - `double_sort`, `double_sort_names`: dates x (factor, control, quantile), returns and counts of names.
    - `slopes`: dates x terms, each period's Fama-MacBeth coefficients.

    A table that was not asked for, or that the data cannot give, is empty.
    """

    name: str
    about: dict[str, Any]
    notes: list[str]
    summary: pd.DataFrame
    by_horizon: pd.DataFrame
    ic: pd.DataFrame
    rank_ic: pd.DataFrame
    decay: pd.DataFrame
    plain_decay: pd.DataFrame
    quantile_returns: pd.DataFrame
    spread: pd.DataFrame
    turnover: pd.DataFrame
    coverage: pd.DataFrame
    statistics: pd.DataFrame
    alphas: pd.DataFrame
    double_sort: pd.DataFrame
    double_sort_names: pd.DataFrame
    fama_macbeth: pd.DataFrame
    slopes: pd.DataFrame
    correlations: pd.DataFrame

    @property
    def suspects(self) -> list[str]:
        """The factors that predict so well that they may hold the return itself."""
        striking = (self.summary["rank_ic"].abs() > SUSPECT_RANK_IC) & ~(self.summary["rank_ic_t"].abs() < 3)
        return list(self.summary.index[striking])

    @property
    def ranking(self) -> list[str]:
        """All the factors, from the strongest evidence of a spread of either sign to the weakest."""
        keys = pd.DataFrame({"p": self.summary["adjusted_p"], "t": -self.summary["spread_t"].abs()})
        return list(keys.sort_values(["p", "t"]).index)

    @property
    def survivors(self) -> list[str]:
        """The factors whose spread is beyond luck at 5%, allowing for all those tried. The best is first."""
        return [name for name in self.ranking if self.summary.loc[name, "adjusted_p"] <= LEVEL]

    @property
    def quantile_means(self) -> pd.DataFrame:
        """Factors x quantiles: the mean return per period, over the mean of all quantiles."""
        means = self.quantile_returns.mean().unstack().loc[self.summary.index]
        return means.sub(means.mean(axis=1), axis=0)

    @property
    def double_sort_means(self) -> pd.DataFrame:
        """(Factor, control's group or "mean") x each quantile's mean return a period, `spread` and its `t`.

        All are over the same `periods`: those in which no cell is empty, but for one that always is.
        """
        rows = {}
        for factor in self.double_sort.columns.unique(0):
            cells = self.double_sort[factor]
            cells = cells.loc[cells.dropna(axis=1, how="all").dropna().index]
            groups = {group: cells[group] for group in cells.columns.unique(0)}
            groups["mean"] = sum(groups.values()) / len(groups)
            for group, returns in groups.items():
                spread = overlap_aware_mean((returns.iloc[:, -1] - returns.iloc[:, 0]).to_numpy(), 1)
                figures = {"spread": spread.value, "t": spread.t, "periods": len(returns)}
                rows[factor, group] = {**returns.mean(), **figures}
        return pd.DataFrame(rows).T.rename_axis(["factor", "control"]) if rows else pd.DataFrame()

    @property
    def break_even_bps(self) -> pd.Series:
        """By factor: the cost per trade that uses up the mean return of the book behind `turnover`."""
        return 1e4 * self.summary["spread"].abs() / 2 / self.summary["turnover"].replace(0, np.nan)

    @property
    def period(self) -> str:
        """What a period is called, such as "month"."""
        return _PERIODS.get(self.about["rebalance"], "period")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by name. Those of mean returns gain a last column, `unit`."""
        found = {key: value for key, value in vars(self).items() if isinstance(value, pd.DataFrame)}
        found["double_sort_means"] = self.double_sort_means
        a_period = f"returns a {self.period}"
        units = {
            "summary": f"spread, sides and turnover a {self.period}",
            "alphas": "alpha a year",
            "double_sort_means": a_period,
            "fama_macbeth": a_period,
        }
        return found | {name: found[name].assign(unit=unit) for name, unit in units.items()}

    def __repr__(self) -> str:
        title = f"Factor study: {self.name}. Spread and sides are a {self.period}."
        return printable(f"{title}\n{self.summary.round(3)}", keep="\n")


@dataclass(frozen=True, kw_only=True)
class Study(Settings, StudyOptions):
    """The keywords of `bf.factor_study`."""

    strategy: Strategy | None = None
    """Its signals and features can be named as factors."""
    name: str = "factors"
    """The title."""


def measure(factors: Factors | Strategy, market: Market, study: Study) -> FactorTables:
    with collecting() as notes:
        return replace(_measure(factors, market, study), notes=notes)


def _measure(factors: Factors | Strategy, market: Market, study: Study) -> FactorTables:
    strategy = study.strategy
    if isinstance(factors, Strategy):
        strategy = factors
        factors = None
    terms = run_settings(market, settings_among(vars(study)))
    cuts = fractions(study.quantiles, "quantiles")
    control_cuts = inputs.control_cuts(study.control, study.control_quantiles, study.dependent, cuts)
    if study.lags is not None:
        require_count(study.lags, "lags", 0)
    groups = None if study.neutralise is None else cross_section.grouping(market.groups, study.neutralise)
    holdings = Holdings(market, terms, study.horizons)
    members = holdings.members
    runner = Runner(terms, Cache(), None)
    scored = partial(factor_scores, market=market, strategy=strategy, bars=holdings.bars, runner=runner)

    def neutralised(values: np.ndarray) -> np.ndarray:
        if groups is None:
            return values
        return cross_section.neutralise(cross_section.winsorise(values, where=True), groups, where=True)

    weights = sort_weights(market, holdings.bars, study.weighting)
    setters = inputs.setters(study.breakpoints, holdings, scored)
    sort = Sort(cuts, weights, setters, shared=study.breakpoints is None and np.ndim(study.quantiles) == 0)
    outer = None if study.control is None else ordered(inputs.one_score("control", study.control, scored))
    scores = scored(factors)
    ends = holdings.period_ends
    slopes = pd.DataFrame()
    fits = pd.DataFrame()
    if study.fama_macbeth is not False:
        regressors = inputs.regressors(study.fama_macbeth, scores, scored)
        panels = {key: neutralised(regressors[key]) for key in regressors}
        slopes, fits = period_slopes(panels, holdings.returns, ends)
    model = FactorModel.of(holdings)
    if model is not None and model.returns.empty:
        note("There are no alphas, as the series under `factors` cover no period of the study.")
        model = None
    sampled = sampled_rows(members, len(scores))
    labels = range(1, sort.count + 1)

    def measured(factor: str) -> dict[str, Any]:
        score = ordered(neutralised(values := scores[factor]))
        means, turnover = sort.returns(score, holdings.returns)
        spread = means[:, -1] - means[:, 0]
        over_mean = means - sort.mean_return(score, holdings.returns)[:, None]
        part = measures(score, holdings, over_mean, turnover)
        part["statistics"] = describe(values)
        part["quantile_returns"] = pd.DataFrame(means, ends, labels)
        part["spread"] = pd.Series(spread, ends)
        if len(scores) > 1:
            part["ranks"] = member_ranks(score, members, sampled)
        if model is not None:
            part["alphas"] = model.alphas(sort, score, means, study.lags).T
        if outer is not None:
            cells = pd.MultiIndex.from_product([range(1, len(control_cuts) + 2), labels])
            tables = double_sort(sort, score, outer, control_cuts, study.dependent, holdings.returns)
            for key, table in zip(("double_sort", "double_sort_names"), tables, strict=True):
                part[key] = pd.DataFrame(table.reshape(len(ends), -1), ends, cells)
        return part

    parts = dict(zip(scores, track(in_threads(measured, scores), "Measuring", len(scores)), strict=True))

    def across(table: str, *levels: str) -> pd.DataFrame:
        found = {key: part[table] for key, part in parts.items() if table in part}
        return pd.concat(found, axis=1, names=["factor", *levels]) if found else pd.DataFrame()

    summary = across("summary").T.rename_axis("factor")
    per_year = decisions_per_year(terms.rebalance, market.clock)
    summary["annual_spread"] = summary["spread"] * per_year
    spread = across("spread")
    summary["adjusted_p"] = adjusted_p_values(spread, terms.seed).where(summary["spread_t"].notna())
    correlations = pd.DataFrame(1.0, summary.index, summary.index)
    if len(parts) > 1:
        correlations = rank_correlations({key: parts[key]["ranks"] for key in parts}, members, sampled)
    about = {
        "frequency": market.frequency,
        "rebalance": terms.rebalance,
        "periods_per_year": per_year,
        "fill": terms.fill,
        "delay": terms.delay,
        "stale_exit_return": terms.stale_exit_return,
        "quantiles": study.quantiles,
        "weighting": study.weighting,
        "breakpoints": inputs.in_words(study.breakpoints),
        "neutralise": study.neutralise,
        "control": inputs.in_words(study.control),
        "dependent": study.dependent,
        "monthly_alphas": market.monthly_factors is not None,
        "fama_macbeth": fits.mean().to_dict(),
        "correlation_dates": len(sampled),
        "members": float(members.sum(axis=1).mean()),
        "synthetic": market.synthetic,
    }
    alphas = pd.DataFrame(columns=ALPHA_COLUMNS) if model is None else across("alphas", "quantile").T
    inputs.note_left_out(holdings, sort)
    note(*runner.notes, *market.notes, *flaws(market))
    return FactorTables(
        name=study.name,
        about=about,
        notes=[],
        summary=summary,
        by_horizon=across("by_horizon", "horizon").T,
        ic=across("ic", "horizon"),
        rank_ic=across("rank_ic", "horizon"),
        decay=across("decay").T.rename_axis("factor"),
        plain_decay=across("plain_decay").T.rename_axis("factor"),
        quantile_returns=across("quantile_returns", "quantile"),
        spread=spread,
        turnover=across("turnover"),
        coverage=across("coverage"),
        statistics=across("statistics").T.rename_axis("factor"),
        alphas=alphas.rename_axis(columns="alpha a year"),
        double_sort=across("double_sort", "control", "quantile"),
        double_sort_names=across("double_sort_names", "control", "quantile"),
        fama_macbeth=mean_slopes(slopes, study.lags),
        slopes=slopes,
        correlations=correlations,
    )
