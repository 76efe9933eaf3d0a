"""Models of whether a stock will rise, and the scores of their calls."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from btfactor import learn

# A price that goes away and comes back compounds to a rounding error of either sign, which is no rise.
FLAT = 1e-5


def rose(returns: Any) -> Any:
    return returns > FLAT


class Logistic:
    """The linear baseline. `x` is samples x factors, with NaN read as 0; with no factor, the base rate."""

    def __init__(self, x: np.ndarray, up: np.ndarray) -> None:
        from sklearn.linear_model import LogisticRegression

        self.slopes = np.empty(0)
        self.intercept = float(logit(up.mean()))
        if x.shape[1]:
            model = LogisticRegression(max_iter=1000).fit(np.nan_to_num(x), up)
            self.slopes = model.coef_[0]
            self.intercept = float(model.intercept_[0])

    def probability(self, x: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose rounding varies by row and would rank equal stocks apart.
        return expit((np.nan_to_num(x) * self.slopes).sum(axis=1) + self.intercept)


class Network:
    """Sigmoid hidden layers and a sigmoid output, trained by Adam on the log loss."""

    def __init__(self, x: np.ndarray, up: np.ndarray, hidden: list[int], seed: int, **training: Any) -> None:
        self.layers = learn.Ensemble(x.shape[1], hidden, "sigmoid", seed=seed)
        self.layers.fit(np.nan_to_num(x), up, loss="logistic", **training)

    def probability(self, x: np.ndarray) -> np.ndarray:
        # Each distinct row once, for the same reason. np.unique over rows is slow on large universes.
        x = np.nan_to_num(x)
        order = np.lexsort(x.T[::-1])
        rows = x[order]
        is_new = np.r_[True, np.diff(rows, axis=0).any(axis=1)]
        distinct = expit(self.layers.predict(rows[is_new])[:, 0])
        chances = np.empty(len(x), distinct.dtype)
        chances[order] = distinct[is_new.cumsum() - 1]
        return chances


def scores(up: np.ndarray, called_up: np.ndarray) -> pd.Series:
    """Accuracy, precision, recall and F-score of true/false calls. A score with nothing to count is NaN."""
    from sklearn.metrics import precision_recall_fscore_support

    precision, recall, f_score, _ = precision_recall_fscore_support(
        up, called_up, average="binary", zero_division=np.nan
    )
    accuracy = np.mean(up == called_up)
    return pd.Series({"accuracy": accuracy, "precision": precision, "recall": recall, "f_score": f_score})
