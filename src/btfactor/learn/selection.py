"""Choosing a model's inputs: by information coefficient, by forward selection or by LASSO.

`x` is samples x factors, already standardised, with NaN where a value is missing. The models read a missing
value as 0, the average. Each method returns column numbers, best first: at most `limit`, maybe none.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.preprocessing import PolynomialFeatures

from btfactor.errors import InputError
from btfactor.features.cross_section import correlation, side_returns

# Training rows and validation rows, cut by time: stocks share each month's shock, so a cut by row leaks.
Splits = Sequence[tuple[np.ndarray, np.ndarray]]


def information_coefficients(x: np.ndarray, returns: np.ndarray, dates: np.ndarray) -> pd.DataFrame:
    """One row a factor: the mean of its correlations with `returns`, date by date, and mean / sd of those.

    The columns are `ic`, `icir`, `rank_ic` and `rank_icir`, then the means `long_side` and `short_side` of
    `features.side_returns`. Subtracting a risk-free rate would change none.
    """
    rows = pd.Series(returns).groupby(np.asarray(dates)).indices.values()
    pairs = [(x[row].T, np.broadcast_to(returns[row], x[row].T.shape)) for row in rows]
    table = {}
    for name, ranked in {"ic": False, "rank_ic": True}.items():
        by_date = pd.DataFrame([correlation(*pair, rank=ranked) for pair in pairs])
        table[name] = by_date.mean()
        table[f"{name}ir"] = by_date.mean() / by_date.std()
    sides = [side_returns(*pair) for pair in pairs]
    table["long_side"] = pd.DataFrame([long for long, _ in sides]).mean()
    table["short_side"] = pd.DataFrame([short for _, short in sides]).mean()
    return pd.DataFrame(table)


def select_by_ic(coefficients: pd.DataFrame, limit: int) -> list[int]:
    """The `limit` rows of `information_coefficients` whose mean rank IC is furthest from zero."""
    strength = coefficients["rank_ic"].abs().reset_index(drop=True).dropna()
    return strength.nlargest(limit).index.tolist()


def select_forward(x: np.ndarray, up: np.ndarray, splits: Splits, limit: int) -> list[int]:
    """Take the best single factor, then add whichever most lowers the validation error, while one does.

    The wrapped model is least squares on the factors, their squares and their products, and the error is
    the Brier score of the true/false label `up`. A linear model would drop the curved effects that a network
    is there to learn.
    """
    splits = _usable(splits, up)
    x = np.nan_to_num(x)
    up = np.asarray(up, dtype=float)

    def error(columns: list[int]) -> float:
        terms = PolynomialFeatures(2, include_bias=False).fit_transform(x[:, columns])
        misses = [
            up[test] - Ridge().fit(terms[train], up[train]).predict(terms[test]).clip(0, 1)
            for train, test in splits
        ]
        return float(np.mean(np.concatenate(misses) ** 2))

    chosen: list[int] = []
    unused = np.flatnonzero(np.ptp(x, axis=0) > 0).tolist()
    best = np.inf
    while unused and len(chosen) < limit:
        lowest, column = min((error([*chosen, new]), new) for new in unused)
        if lowest >= best:
            break
        best = lowest
        chosen.append(column)
        unused.remove(column)
    return chosen


def select_by_lasso(x: np.ndarray, up: np.ndarray, splits: Splits, limit: int) -> list[int]:
    """The factors, at most `limit`, that an L1-penalised logistic regression of `up` keeps.

    The penalty is the one with the lowest validation log loss, from the one that keeps nothing to 1% of it.
    """
    splits = _usable(splits, up)
    x = np.nan_to_num(x)
    up = np.asarray(up, dtype=bool)
    keeps_nothing = np.abs(x.T @ (up - up.mean())).max() / len(x)
    if keeps_nothing == 0:
        return []

    def forecast(train: np.ndarray, test: np.ndarray, penalty: float) -> np.ndarray:
        intercept, slopes = logistic_lasso(x[train], up[train], penalty)
        return expit(intercept + x[test] @ slopes)

    def loss(forecasts: list[np.ndarray]) -> float:
        return log_loss(np.concatenate([up[test] for _, test in splits]), np.hstack(forecasts), labels=[0, 1])

    lowest, penalty = min(
        (loss([forecast(train, test, each) for train, test in splits]), each)
        for each in keeps_nothing * np.geomspace(1, 0.01, 8)[1:]
    )
    if lowest >= loss([np.full(len(test), up[train].mean()) for train, test in splits]):
        return []
    sizes = pd.Series(np.abs(logistic_lasso(x, up, penalty)[1]))
    return sizes[sizes > 0].nlargest(limit).index.tolist()


def logistic_lasso(x: np.ndarray, up: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
    """The intercept and slopes with the lowest mean log loss plus `penalty` times the slopes' summed size."""
    signs = np.where(up, 1.0, -1.0)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        """Each slope is a positive part less a negative one, which makes the penalty smooth."""
        plus, minus = point[1:].reshape(2, -1)
        likelihoods = log_expit(signs * (point[0] + x @ (plus - minus)))
        misses = signs * np.expm1(likelihoods) / len(x)
        pull = misses @ x
        gradient = np.concatenate([[misses.sum()], penalty + pull, penalty - pull])
        return penalty * point[1:].sum() - likelihoods.mean(), gradient

    # scikit-learn's SAGA visits the samples at random, which is slow once they outgrow the processor's cache.
    bounds = [(None, None)] + [(0, None)] * (2 * x.shape[1])
    options = {"ftol": 0, "gtol": 1e-8}
    best = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).x
    plus, minus = best[1:].reshape(2, -1)
    return best[0], plus - minus


def _usable(splits: Splits, up: np.ndarray) -> Splits:
    usable = [(train, test) for train, test in splits if len(test) and len(np.unique(up[train])) == 2]
    if not usable:
        raise InputError(
            f"Feature selection: none of the {len(splits)} folds of these {len(up)} samples has both rises "
            "and falls to learn from. Give the fit more history."
        )
    return usable
