"""A run's performance, broken down by time, asset and cost. All of it covers `result.measured`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btfactor.results.result import Result

_MOST_JUMPS = 40


def compound(returns: Any, by: Any) -> Any:
    """A Series or DataFrame of returns, compounded within groups. A column of NaN stays NaN."""
    return (1 + returns).groupby(by).prod(min_count=1) - 1


def worst_drawdowns(depths: pd.Series, count: int = 5) -> pd.DataFrame:
    """`depth, peak, trough, recovery, days` of the deepest spells in one column of `underwater`.

    A spell that is still open has no recovery, and its calendar days run to the last date.
    """
    spells = depths.groupby((depths >= 0).cumsum())
    troughs = spells.min()
    rows = []
    for number, depth in troughs[troughs < 0].nsmallest(count).items():
        spell = spells.get_group(number)
        peak = spell.index[0]
        later = depths.index[depths.index > spell.index[-1]]
        end = later[0] if len(later) else spell.index[-1]
        rows.append((depth, peak, spell.idxmin(), end if len(later) else pd.NaT, (end - peak).days))
    return pd.DataFrame(rows, columns=["depth", "peak", "trough", "recovery", "days"])


def rolling_ratios(
    measured: pd.DataFrame, window: int, bars_per_year: int, spills_over: bool = False
) -> pd.DataFrame:
    """`sharpe` and `beta` over the last `window` bars, as the headline metrics define them."""
    excess = measured["return"] - measured["risk_free"]
    market = measured["benchmark"] - measured["risk_free"]
    risk = excess.rolling(window).std()
    market_variance = market.rolling(window).std() ** 2
    covariance = excess.rolling(window).cov(market)
    if spills_over:
        risk = np.sqrt(risk**2 + _spilt(excess, excess, window).clip(lower=0))
        spilt = _spilt(market, market, window)
        is_usable = spilt > -market_variance / 2
        covariance += _spilt(excess, market, window) * is_usable
        market_variance += spilt * is_usable
    # Running sums leave rounding behind in a window where nothing moves, and a ratio of it would be huge.
    sharpe = excess.rolling(window).mean() / risk.where(risk > 1e-8) * np.sqrt(bars_per_year)
    return pd.DataFrame(
        {"sharpe": sharpe, "beta": covariance / market_variance.where(market_variance > 1e-16)}
    )


def _spilt(one: pd.Series, other: pd.Series, window: int) -> pd.Series:
    """Over the last `window` bars: the covariance of each series with the other's next bar, summed."""
    return one.rolling(window - 1).cov(other.shift()) + other.rolling(window - 1).cov(one.shift())


def cost_rates(measured: pd.DataFrame) -> pd.DataFrame:
    """Dates x the kinds of cost that were paid, as returns that add up to gross minus net."""
    costs = measured.filter(regex="^cost_").rename(columns=lambda name: name.removeprefix("cost_"))
    shares = costs.div(costs.sum(axis=1), axis=0).fillna(0.0)
    return shares.mul(measured["gross_return"] - measured["return"], axis=0).loc[:, costs.any()]


def opening_equity(result: Result) -> pd.Series:
    """The equity on which each measured return is earned. The first is before the costs of the first fill."""
    dates = result.measured.index
    equity = result.equity.shift().loc[dates]
    first_costs = result.measured.iloc[0] - result.tables["bars"].loc[dates[0]]
    equity.iloc[0] += first_costs.filter(regex="^cost_").sum()
    return equity


def _measured_rows(result: Result, name: str) -> pd.DataFrame:
    """Of a table by date and asset. A slice, since a copy could be hundreds of megabytes."""
    return result.tables[name].iloc[-len(result.measured) :]


def contributions(result: Result) -> pd.Series:
    """By asset, best first: profit before costs over the equity that earned it, summed over the bars."""
    profit = _measured_rows(result, "profit")
    shares = pd.Series(1 / opening_equity(result).to_numpy() @ profit.to_numpy(), profit.columns)
    return shares[shares != 0].sort_values(ascending=False)


class MonthlyContributions(NamedTuple):
    """By (year, month), over the equity at the start of the month. They add up to its net return."""

    assets: pd.DataFrame
    """Months x assets: profit before costs."""
    interest: pd.Series
    costs: pd.Series
    """Negative."""
    weights: pd.DataFrame
    """Months x assets: the mean of the weights at the closes before the month's bars."""


def monthly_contributions(result: Result) -> MonthlyContributions:
    measured = result.measured
    months = pd.MultiIndex.from_arrays([measured.index.year, measured.index.month])
    starts = np.flatnonzero(~months.duplicated())
    lengths = np.diff(starts, append=len(measured))
    # What each return adds to its month's, and the same for one unit of currency. No flow changes either.
    grown = (1 + measured["return"]).shift(fill_value=1.0).cumprod().to_numpy()
    grown = grown / grown[starts].repeat(lengths)
    per_currency = grown / opening_equity(result).to_numpy()

    def summed(table: pd.DataFrame, scale: np.ndarray) -> pd.DataFrame:
        values = table.to_numpy()
        sums = [
            scale[start : start + n] @ values[start : start + n]
            for start, n in zip(starts, lengths, strict=True)
        ]
        return pd.DataFrame(np.array(sums), months[starts], table.columns)

    return MonthlyContributions(
        assets=summed(_measured_rows(result, "profit"), per_currency),
        interest=summed(measured[["interest"]], per_currency)["interest"],
        costs=-summed(cost_rates(measured), grown).sum(axis=1),
        weights=summed(result.weights.iloc[-len(measured) - 1 : -1], 1 / lengths.repeat(lengths)),
    )


def largest_weights(weights: pd.Series, count: int) -> pd.Series:
    """The largest on each side of zero, in order. Names that tie for a side's last place make one entry."""
    sides = [weights[weights > 0].sort_values(ascending=False), weights[weights < 0].sort_values()]
    room = count // 2 if all(map(len, sides)) else count
    for at, side in enumerate(sides):
        if len(side) > room and np.count_nonzero(weights) > count:
            is_tied = np.isclose(side, side.iloc[room - 1], rtol=1e-4, atol=0)
            tie = pd.Series({f"each of {is_tied.sum():,} names": side.iloc[room - 1]})
            sides[at] = pd.concat([side.head(is_tied.argmax()), tie]) if is_tied[room] else side.head(room)
    return pd.concat([sides[0], sides[1].iloc[::-1]])


def without_stripes(lines: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Lines by date that can be drawn, and the "month", "quarter" or "year" that they are means of, if any.

    A line that often jumps by half the chart's height would fill it with ink.
    """
    jumps = lines.diff().abs() >= lines.abs().max(axis=None) / 2
    if jumps.sum().max() <= _MOST_JUMPS or not lines.any(axis=None):
        return lines, ""
    for name in ("month", "quarter", "year"):
        means = lines.resample(f"{name[0].upper()}E").mean()
        if len(means) <= _MOST_JUMPS:
            break
    return means.set_axis(means.index.where(means.index < lines.index[-1], lines.index[-1])), name
