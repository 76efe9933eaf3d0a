"""The scores that a strategy gave, and what became of them, as tables of its result."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pandas as pd

from btfactor.api.labels import forward_returns
from btfactor.compute.parallel import in_threads
from btfactor.ledger import tables
from btfactor.ledger.kernels.codes import ADJUST, EQUITY, REBALANCE
from btfactor.ledger.ledger import Ledger

QUANTILES = 5
DECAY_PERIODS = 12
# Ranked at a time. All at once, the ranks of a wide market would set the peak memory.
_BLOCK_DATES = 256


def forecast_tables(
    forecasts: Mapping[int, np.ndarray], ledger: Ledger, detailed: Callable[[], Ledger]
) -> dict[str, Callable[[], pd.DataFrame]]:
    """By name; none if there was no forecast."""
    market = ledger.market
    bars = np.array(list(forecasts), int)

    def forecast() -> pd.DataFrame:
        known = market.known[ledger.last]
        scores = _scores(forecasts, bars, len(market.assets))[:, :known]
        return pd.DataFrame(scores, market.dates[bars], market.assets[:known], copy=False).sort_index(axis=1)

    judged = cache(lambda: _judged(bars, forecasts, detailed()))
    builders = {
        "forecast": forecast,
        "forecast_ic": lambda: judged()[0],
        "forecast_decay": lambda: judged()[1],
        "forecast_quantiles": lambda: judged()[2],
    }
    return builders if forecasts else {}


def _scores(forecasts: Mapping[int, np.ndarray], bars: np.ndarray, assets: int) -> np.ndarray:
    values = np.full((len(bars), assets), np.nan)
    for row, bar in zip(values, bars.tolist(), strict=True):
        row[: len(forecasts[bar])] = forecasts[bar]
    return values


def _judged(
    bars: np.ndarray, forecasts: Mapping[int, np.ndarray], ledger: Ledger
) -> tuple[pd.DataFrame, ...]:
    """ICs and transfer by date, the ICs' decay, and quantile returns. A period ends at the next forecast."""
    from btfactor.features import ranking  # its kernels take a while to load, and most runs never ask
    from btfactor.features.quantiles import quantile_means

    market = ledger.market
    until = np.append(bars[1:], ledger.last + 1)
    rule = ledger.delay, ledger.stale_exit_return, ledger.last, ledger.fill
    returns = forward_returns(market, bars, until, *rule)[0]
    lags = range(min(DECAY_PERIODS, len(bars)))

    def judge(first: int) -> list[np.ndarray]:
        """For a block of dates: quantile returns, both transfers, then both kinds of IC at each lag."""
        block = bars[first : first + _BLOCK_DATES]
        by_score = ranking.ordered(_scores(forecasts, block, len(market.assets)))
        by_return = ranking.ordered(returns[first : first + _BLOCK_DATES + DECAY_PERIODS])
        ranks = ranking.percentiles(by_score)
        both_ranks = ranking.Ranks.of(by_score), ranking.Ranks.of(by_return)
        later = [by_return.values[lag : lag + len(block)] for lag in lags]
        return [
            quantile_means(by_score, later[0], QUANTILES),
            ranking.pearson(ranks, _filled(block, ledger)),
            ranking.pearson(ranks, _requested(block, ledger)),
            *(ranking.rank_correlation(*both_ranks, min(lag, len(by_return.values))) for lag in lags),
            *(ranking.pearson(by_score.values[: len(each)], each) for each in later),
        ]

    blocks = in_threads(judge, range(0, len(bars), _BLOCK_DATES))
    means, transfer, requested, *by_lag = map(np.concatenate, zip(*blocks, strict=True))
    ics = by_lag[: len(lags)]
    plain_ics = by_lag[len(lags) :]
    by_date = {"ic": ics[0], "plain_ic": plain_ics[0], "transfer": transfer, "transfer_requested": requested}
    decay = pd.DataFrame(
        {
            "ic": [pd.Series(each).mean() for each in ics],
            "plain_ic": [pd.Series(each).mean() for each in plain_ics],
        }
    ).rename_axis("periods_later")
    dates = market.dates[bars]
    quantiles = pd.DataFrame(means, dates, [f"Q{number + 1}" for number in range(QUANTILES)])
    return pd.DataFrame(by_date, dates), decay, quantiles


def _filled(bars: np.ndarray, ledger: Ledger) -> np.ndarray:
    """The positions just after the fill that is due from each bar; NaN if the run ends first."""
    fills = bars + ledger.delay
    positions = tables.after_fills(ledger, np.minimum(fills, ledger.last))
    positions[fills > ledger.last] = np.nan
    return positions


def _requested(bars: np.ndarray, ledger: Ledger) -> np.ndarray:
    """The weights asked for on each bar, with those that an adjustment kept; NaN for any other answer."""
    decisions = ledger.decisions
    rows = decisions.rows[bars]
    weights = decisions.all_targets[rows]
    kinds = decisions.all_kinds[rows]
    adjusted = kinds == ADJUST
    equity = ledger.book.totals[np.minimum(bars[adjusted] + ledger.delay, ledger.last), EQUITY]
    kept = _filled(bars[adjusted], ledger) / np.where(equity > 0, equity, np.nan)[:, None]
    weights[adjusted] = np.where(np.isnan(weights[adjusted]), kept, weights[adjusted])
    weights[(rows < 0) | ~np.isin(kinds, (REBALANCE, ADJUST))] = np.nan
    return weights
