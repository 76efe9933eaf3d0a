"""Gradient boosting on past returns: how a scikit-learn estimator plugs in."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import btfactor as bf
from btfactor.features import rank

__all__ = ["Boosting"]


class Boosting(bf.Strategy):
    """Boosted trees predict a stock's rank by next return from its ranks by past return over `spans` bars."""

    spans: tuple[int, ...] = (5, 21, 63, 252)
    """Bars in each of the past returns that the trees read."""
    trees: int = 50
    """Boosting rounds, each a tree of depth 3."""
    portfolio: bf.Portfolio | None = None
    """The rule that turns scores into weights, in place of the strategy's own."""

    def signals(self, history: bf.History) -> dict:
        index = history["index"]
        return {f"past_{n}": rank(index / index.shift(n), where=history.universe) for n in self.spans}

    def fit(self, view: bf.View) -> None:
        samples = view.samples(*(f"past_{n}" for n in self.spans)).complete()
        ranks = pd.Series(samples.y).groupby(samples.decided).rank(pct=True)
        # It would validate on random rows, which share their dates with the training rows. So it holds out
        # none and never stops, but still keeps its losses.
        stopping = {"early_stopping": True, "validation_fraction": None, "n_iter_no_change": self.trees + 1}
        trees = HistGradientBoostingRegressor(max_iter=self.trees, max_depth=3, **stopping)
        self.model = trees.set_params(random_state=view.seed).fit(samples.x, ranks)
        view.record("Loss", bf.Losses(list(-self.model.train_score_[1:])), unit="Half the squared error")

    def forecast(self, view: bf.View) -> np.ndarray:
        x = np.column_stack([view.latest(f"past_{n}") for n in self.spans])
        return np.where(np.isfinite(x).all(axis=1), self.model.predict(x), np.nan)

    def probe(self, view: bf.View) -> bf.Probe:
        names = [f"past_{n}" for n in self.spans]
        x = view.panel(*names)
        complete = np.isfinite(x).all(axis=1)
        return bf.Probe(self.model.predict, x[complete], names, assets=complete)
