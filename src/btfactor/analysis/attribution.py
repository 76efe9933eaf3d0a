"""Costs, capacity and the factor regression. They need only a result, fresh or loaded."""

from dataclasses import dataclass

import pandas as pd

from btfactor.analysis.inference import Estimate, newey_west_regression
from btfactor.ledger.costs import KINDS
from btfactor.results.metrics import HOLDING_COSTS, is_ruined
from btfactor.results.result import Result

# Shares of the book. Up to the first it is the same book, and up to the second much the same.
SAME_BOOK = 0.001
SIMILAR_BOOK = 0.05


def cost_measures(result: Result) -> dict[str, float | None]:
    """The run's costs a year: as `paid`, as `gross_less_net` annual return, and summed over the `bridge`."""
    metrics = result.metrics
    gross = metrics["gross_annual_return"]
    net = metrics["annual_return"]
    steps = result.tables["bridge"]["annual_return"] if "bridge" in result.tables else None
    return {
        "paid": metrics["annual_cost"],
        "gross_less_net": None if gross is None or net is None else gross - net,
        "bridge": None if steps is None else -steps.filter([kind.name for kind in KINDS]).sum(),
    }


def other_books(curve: pd.DataFrame, capital: float) -> pd.Series:
    """By row of a capacity curve: whether it holds another book than the run does with its `capital`.

    A small change counts too, if it makes more capital seem to earn more.
    """
    returns = curve["annual_return"]
    own = curve.loc[capital]
    beats_less_capital = returns > returns.where(curve.index >= capital).cummin()
    trails_more_capital = (curve.index < capital) & (returns < own["annual_return"])
    out_of_order = beats_less_capital | trails_more_capital
    if "book_change" not in curve:  # a folder from an earlier release
        exposure = curve["gross_exposure"]
        return out_of_order | (
            (exposure - own["gross_exposure"]).abs() > SIMILAR_BOOK * own["gross_exposure"]
        )
    return (curve["book_change"] > SIMILAR_BOOK) | (out_of_order & (curve["book_change"] > SAME_BOOK))


def break_even(result: Result) -> dict[str, float | None]:
    """Costs in basis points of each amount traded; None without trades, or without a benchmark.

    At `cash` the mean return would equal the risk-free rate, and at `benchmark` the benchmark's. Both are
    negative if the run falls short before any trading cost. `paid` is what the run paid. Borrow and
    financing are held as they were.
    """
    bars = result.measured
    costs = bars.filter(like="cost_")
    trading_share = 1 - costs[list(HOLDING_COSTS)].sum(axis=1) / costs.sum(axis=1)
    paid = ((bars["gross_return"] - bars["return"]) * trading_share).fillna(0.0)
    # Turnover is over the equity at the fill, and a return is over that of the close before.
    traded = (bars["turnover"] * (1 + bars["return"] + paid)).sum()
    margins = {
        "cash": bars["return"] + paid - bars["risk_free"],
        "benchmark": bars["return"] + paid - bars["benchmark"],
        "paid": paid,
    }
    return {
        name: float(1e4 * margin.sum() / traded) if traded > 0 and margin.notna().all() else None
        for name, margin in margins.items()
    }


@dataclass(frozen=True, eq=False)
class FactorRegression:
    """`table` has `estimate`, `standard_error` and `t` for alpha, which is per year, and for each factor."""

    table: pd.DataFrame
    r_squared: float
    observations: int


def factor_regression(result: Result) -> FactorRegression | None:
    """Net returns over the risk-free rate on the series under `factors`, or else on the benchmark.

    Errors are Newey-West. None if the run has neither.
    """
    if "factor_returns" not in result.tables:
        return None
    bars = result.measured
    year = result.bars_per_year
    factors = result.tables["factor_returns"].reindex(bars.index).dropna(axis=1, how="all")
    fit = newey_west_regression(bars["return"] - bars["risk_free"], factors)
    alpha = Estimate(fit.intercept.value * year, fit.intercept.standard_error * year)
    if is_ruined(bars["return"]):
        alpha = Estimate()
    rows = [(term.value, term.standard_error, term.t) for term in (alpha, *fit.slopes)]
    table = pd.DataFrame(rows, ["alpha", *factors.columns], ["estimate", "standard_error", "t"])
    return FactorRegression(table, fit.r_squared, fit.observations)


def factor_shares(result: Result) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By source, then in total: mean `risk`, its `share` and `return` a year. And the returns summed by
    date."""
    returns = result.tables["return_split"]
    returns = returns.loc[:, returns.any() | (returns.columns == "Selection")]
    risk = result.tables["risk_split"].mean().rename({"Specific": "Selection"})
    shares = pd.DataFrame(
        {"risk": risk, "share": risk / risk.sum(), "return": returns.mean() * result.bars_per_year},
        returns.columns,
    )
    others = returns.filter(["Selection", "Hedging", "Interest", "Costs"])
    paths = others.assign(Factors=returns.drop(columns=others.columns).sum(axis=1))
    return pd.concat([shares, shares.sum().to_frame("Total").T]), paths.cumsum()
