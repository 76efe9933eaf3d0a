"""Headline metrics. Compound figures go by calendar time, ratios by bars a year. An undefined one is None."""

from typing import Literal

import numpy as np
import pandas as pd

from btfactor.data.clock import years_between
from btfactor.ledger.costs import HOLDING

# A standard deviation below this is the rounding of a constant series.
_NO_RISK = 1e-13
_VOID_AFTER_RUIN = ("sharpe", "gross_sharpe", "sortino", "information_ratio", "alpha", "appraisal_ratio")
HOLDING_COSTS = tuple(kind.column for kind in HOLDING)

# The name and number format of each headline metric.
METRICS = {
    "sharpe": ("Sharpe ratio", ".2f"),
    "gross_sharpe": ("Gross Sharpe", ".2f"),
    "information_ratio": ("Information ratio", ".2f"),
    "annual_return": ("Annual return", ",.1%"),
    "total_return": ("Total return", ",.1%"),
    "annual_volatility": ("Annual volatility", ".1%"),
    "max_drawdown": ("Max drawdown", ".1%"),
    "turnover": ("Annual turnover", ",.0%"),
    "sortino": ("Sortino ratio", ".2f"),
    "calmar": ("Calmar ratio", ".2f"),
    "appraisal_ratio": ("Alpha over residual risk", ".2f"),
    "alpha": ("Annual alpha", ".1%"),
    "beta": ("Beta", ".2f"),
    "tracking_error": ("Tracking error", ".1%"),
}
HEADLINE = ("sharpe", "information_ratio", "annual_return", "annual_volatility", "max_drawdown", "turnover")

Ratio = Literal["sharpe", "information_ratio", "appraisal_ratio"]
# The column of a run's periods that each plain ratio's excess return is over.
MEASURED_OVER = {"sharpe": "risk_free", "information_ratio": "benchmark"}


def periods(bars: pd.DataFrame, frequency: str, origin: int = 0) -> pd.DataFrame:
    """A ledger's bars after row `origin`, with their returns and calendar `years`.

    The origin's own trades count in the first. Returns are time-weighted.
    """
    table = bars.iloc[origin + 1 :].copy()
    costs = [name for name in bars if name.startswith("cost_")]
    trading = [name for name in costs if name not in HOLDING_COSTS]
    before = bars["equity"].to_numpy()[origin:-1].copy()
    if len(table):
        opening = bars.iloc[origin]
        table.loc[table.index[0], ["turnover", *trading]] += opening[["turnover", *trading]]
        before[0] += opening[trading].sum()
    table.insert(0, "return", table["equity"] / before - 1)
    table.insert(1, "gross_return", table["return"] + table[costs].sum(axis=1) / before)
    if "units" in bars:
        # A flow buys units, and the costs of the fills that follow it fall on the new units too.
        units = bars["units"].to_numpy()[origin:]
        table["return"] = table["equity"] / before * (units[:-1] / units[1:]) - 1
        table["gross_return"] = (table["profit"] + table["interest"]) / before
    table["years"] = years_between(bars.index[origin:], frequency)
    return table


def opens_invested(bars: pd.DataFrame) -> bool:
    """Whether there are holdings at the opening close: `initial` ones, or those of a fill without delay."""
    return bool(bars["long"].iloc[0] > bars["short"].iloc[0])


def measured_periods(bars: pd.DataFrame, frequency: str, fill: str) -> pd.DataFrame:
    """`periods` from the first fill on, so that no benchmark earns while the book waits in cash."""
    if opens_invested(bars):
        return periods(bars, frequency)
    fills = np.flatnonzero(bars["turnover"].to_numpy())
    at_open = fill == "open" and len(fills) > 0
    origin = fills[0] - at_open if len(fills) else 0
    table = periods(bars, frequency, max(min(origin, len(bars) - 2), 0))
    if at_open and "benchmark" in table and table["benchmark"].notna().all():
        # The book missed the first overnight return, and the benchmark has no open to start from.
        table.loc[table.index[0], "benchmark"] = table["gross_return"].iloc[0]
    return table


def _spilt(one: np.ndarray, other: np.ndarray) -> float:
    """The covariance of each series with the other's next bar, summed."""
    one = one - one.mean()
    other = other - other.mean()
    return float(one[1:] @ other[:-1] + one[:-1] @ other[1:]) / (len(one) - 1)


def _deviation(returns: np.ndarray, spills_over: bool = False) -> float:
    """With `spills_over`, it counts a move that goes on in the next bar, and never one that is undone."""
    if len(returns) < 2:
        return np.nan
    deviation = float(np.std(returns, ddof=1))
    return float(np.sqrt(deviation**2 + max(_spilt(returns, returns), 0.0))) if spills_over else deviation


def spill_multiple(returns: np.ndarray) -> float:
    """How many times larger their risk is with what spills into the next bar. At least 1."""
    plain = _deviation(returns)
    return max(_deviation(returns, True) / plain, 1.0) if plain > 0 else 1.0


def beta_to(market: np.ndarray, excess: np.ndarray, spills_over: bool) -> float:
    """NaN unless the market's excess returns vary."""
    if not (len(market) > 2 and _deviation(market) > _NO_RISK):
        return np.nan
    covariance = np.cov(excess, market)[0, 1]
    variance = np.var(market, ddof=1)
    # Dimson's beta. A short sample can leave it no variance to divide by.
    if spills_over and _spilt(market, market) > -variance / 2:
        covariance += _spilt(excess, market)
        variance += _spilt(market, market)
    return float(covariance / variance)


def sharpe_ratio(excess: np.ndarray, bars_per_year: float, spills_over: bool = False) -> float:
    """Mean over sample standard deviation, annualised; NaN without variation.

    `spills_over` is for daily closes at different hours, which spread one move over two bars.
    """
    deviation = _deviation(excess, spills_over)
    return float(np.mean(excess) / deviation * np.sqrt(bars_per_year)) if deviation > _NO_RISK else np.nan


def is_ruined(returns: np.ndarray | pd.Series) -> bool:
    """If so, alpha and ratios to risk are void: large gains and a total loss can have a positive mean."""
    return bool((returns <= -1).any())


def annual_return(returns: np.ndarray, years: float) -> float:
    """The compound annual rate of returns that span so many calendar `years`; -1 after ruin."""
    return float(max(np.prod(1 + returns), 0.0) ** (1 / years) - 1) if len(returns) else np.nan


def money_weighted_return(measured: pd.DataFrame) -> float | None:
    """The compound annual rate at which the opening value and each flow grow to the closing value."""
    equity = measured["equity"].to_numpy()
    years = measured["years"].to_numpy()
    if "flow" not in measured or not measured["flow"].any() or equity[-1] <= 0:
        rate = annual_return(measured["return"].to_numpy(), years.sum())
        return rate if np.isfinite(rate) else None
    first = measured.iloc[0]
    opening = first["equity"] - first["flow"] - first["profit"] - first["interest"]
    opening += first.filter(regex="^cost_").sum()
    amounts = np.array([opening, *measured["flow"]])
    invested_for = years.sum() - np.concatenate([[0.0], years.cumsum()])
    # Bisect the log of the rate, within bounds that keep every power finite.
    high = 600 / max(years.sum(), 1.0)
    low = -high
    for _ in range(100):
        middle = (low + high) / 2
        if amounts @ np.exp(middle * invested_for) > equity[-1]:
            high = middle
        else:
            low = middle
    return float(np.expm1(low))


def drawdowns(returns: np.ndarray) -> np.ndarray:
    """The fall from the highest value so far, starting capital included, as a negative fraction."""
    wealth = np.cumprod(1 + returns)
    return wealth / np.maximum.accumulate(np.maximum(wealth, 1.0)) - 1


def _against_benchmark(
    returns: np.ndarray, benchmark: np.ndarray, risk_free: np.ndarray, year: int, spills_over: bool
) -> dict[str, float]:
    excess = returns - risk_free
    market = benchmark - risk_free
    beta = beta_to(market, excess, spills_over)
    residual = excess - beta * market
    return {
        "information_ratio": sharpe_ratio(returns - benchmark, year, spills_over),
        "tracking_error": _deviation(returns - benchmark, spills_over) * np.sqrt(year),
        "beta": beta,
        "alpha": np.mean(residual) * year if len(residual) else np.nan,
        "appraisal_ratio": sharpe_ratio(residual, year, spills_over),
    }


def headline_metrics(
    measured: pd.DataFrame, bars_per_year: int, spills_over: bool = False
) -> dict[str, float | None]:
    """Metrics of a table with `return`, `gross_return`, `risk_free`, `benchmark`, `turnover` and `years`."""
    names = ("return", "gross_return", "risk_free", "benchmark", "turnover")
    returns, gross, risk_free, benchmark, turnover = (measured[name].to_numpy(float) for name in names)
    with np.errstate(all="ignore"):
        excess = returns - risk_free
        years = measured["years"].sum()
        downside = np.sqrt(np.sum(np.minimum(excess, 0) ** 2) / len(excess) * bars_per_year)
        if spills_over:
            downside *= spill_multiple(excess)
        growth = annual_return(returns, years)
        deepest = drawdowns(returns).min(initial=0.0)
        metrics = {
            "sharpe": sharpe_ratio(excess, bars_per_year, spills_over),
            "gross_sharpe": sharpe_ratio(gross - risk_free, bars_per_year, spills_over),
            "annual_return": growth,
            "gross_annual_return": annual_return(gross, years),
            "total_return": np.prod(1 + returns) - 1,
            "annual_volatility": _deviation(returns, spills_over) * np.sqrt(bars_per_year),
            "max_drawdown": deepest,
            "sortino": excess.mean() * bars_per_year / downside if downside > _NO_RISK else np.nan,
            "calmar": growth / -deepest,
            "turnover": turnover.sum() / years,
            "annual_cost": (gross - returns).sum() / years,
            **_against_benchmark(returns, benchmark, risk_free, bars_per_year, spills_over),
            "benchmark_annual_return": annual_return(benchmark, years),
        }
    if is_ruined(returns):
        metrics |= dict.fromkeys(_VOID_AFTER_RUIN, np.nan)
    return {name: float(value) if np.isfinite(value) else None for name, value in metrics.items()}
