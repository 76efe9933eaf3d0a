"""The ratio that a sweep ranks and tests its variants by."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.errors import InputError
from btfactor.results.metrics import MEASURED_OVER, Ratio, beta_to
from btfactor.results.result import Result

# A Sharpe ratio includes the market's times their correlation. From this size up, that could pass for skill.
MARKET_CORRELATION = 0.3


def kept_returns(result: Result) -> pd.DataFrame:
    """A variant's measured returns. `market` is its benchmark's, or without one its universe's."""
    returns = result.measured[["return", "risk_free", "benchmark"]]
    market = (
        result.tables["universe"]["return"] if result.about["benchmark"] is None else returns["benchmark"]
    )
    return returns.assign(market=market)


def holds_market(returns: pd.DataFrame) -> bool:
    """Whether a variant moves with its market, or against it. Leverage makes no difference."""
    both = legs(returns, "appraisal_ratio")
    own, market = (both - both.mean(axis=0)).T
    return bool(abs(own @ market) > MARKET_CORRELATION * np.linalg.norm(own) * np.linalg.norm(market))


def chosen_ratio(given: Ratio | None, facts: Mapping[int, Mapping[Any, Any]]) -> Ratio:
    """By default, one that gives no credit for the market's return. `facts` are the Store's."""
    traded = {number: each for number, each in facts.items() if not is_idle(each)}
    unmatched = [number for number, each in traded.items() if each["metrics"]["tracking_error"] is None]
    if given == "information_ratio" and unmatched:
        raise InputError(
            f"sweep.rank_by is information_ratio, but variant {unmatched[0]} has no benchmark. "
            "Give the data one, or rank by appraisal_ratio or sharpe."
        )
    if given:
        return given
    if traded and not unmatched and all(each["tracks_benchmark"] for each in traded.values()):
        return "information_ratio"
    return "appraisal_ratio" if any(each["holds_market"] for each in traded.values()) else "sharpe"


def is_idle(facts: Mapping[Any, Any]) -> bool:
    return not facts["metrics"]["turnover"]


def excess_returns(returns: pd.DataFrame, ratio: Ratio) -> np.ndarray:
    """Those of a stored variant whose mean over their risk is `ratio`."""
    return hedged(legs(returns, ratio), returns.attrs.get("spills_over", False))


def legs(returns: pd.DataFrame, ratio: Ratio) -> np.ndarray:
    """Bars x 2: a stored variant's excess returns, and those that `ratio` hedges them with, or zeros.

    One that never traded has none, or it would win whenever its benchmark fell.
    """
    if is_idle(returns.attrs):
        return np.zeros((len(returns), 2))
    over = returns[MEASURED_OVER.get(ratio, "risk_free")].to_numpy()
    hedge = returns["market"].to_numpy() - over if ratio == "appraisal_ratio" else np.zeros(len(over))
    return np.column_stack([returns["return"].to_numpy() - over, hedge])


def hedged(both: np.ndarray, spills_over: bool) -> np.ndarray:
    """Of some rows of `legs`: the first less the second times its beta over those rows alone."""
    own, hedge = both.T
    return own - np.nan_to_num(beta_to(hedge, own, spills_over)) * hedge
