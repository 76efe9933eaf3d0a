"""What accuracy a leak fakes, on random walks that nothing can forecast.

    python -m btfactor.strategies.factor_direction.random_walks

It works on plain arrays, because a strategy's view cannot make these mistakes.
"""

import numpy as np
import pandas as pd

from btfactor import features
from btfactor.strategies.factor_direction.classifier import Network, rose, scores

TRAINING_SHARE = 0.75
WINDOW_MONTHS = 60


def study(
    walks: int = 300, months: int = 132, trials: int = 100, epochs: int = 400, seed: int = 0
) -> pd.DataFrame:
    """The scores of a three-layer network on momentum 1 to 12, by how its prices and its label were made."""
    prices = np.exp(np.random.default_rng(seed).normal(0, 0.1, (months, walks)).cumsum(axis=0))
    whole = features.denoised(prices, trials=trials)
    dates = np.arange(12, months - 1)
    windows = [prices[max(date + 1 - WINDOW_MONTHS, 0) : date + 1] for date in dates]
    inputs = {
        "raw": [_momentum(window) for window in windows],
        "point in time": [_momentum(features.denoised(window, trials=trials)) for window in windows],
        "whole history": [_momentum(whole[: date + 1]) for date in dates],
    }
    labels = {
        "next month, raw": prices[dates + 1] / prices[dates] - 1,
        "next month, denoised": whole[dates + 1] / whole[dates] - 1,
        "same month, raw": prices[dates] / prices[dates - 1] - 1,
    }
    cases = [
        ("raw", "next month, raw"),
        ("point in time", "next month, raw"),
        ("whole history", "next month, raw"),
        ("whole history", "next month, denoised"),
        ("raw", "same month, raw"),
    ]
    rows = [_out_of_sample(np.array(inputs[x]), rose(labels[y]), epochs, seed) for x, y in cases]
    return pd.DataFrame(rows, pd.MultiIndex.from_tuples(cases, names=["prices", "label"]))


def _momentum(levels: np.ndarray) -> np.ndarray:
    """Walks x 12 z-scores, from months x walks levels that end now."""
    momentum = levels[-1] / levels[-2:-14:-1] - 1
    return features.zscore(features.winsorise(momentum, where=True), where=True).T


def _out_of_sample(x: np.ndarray, up: np.ndarray, epochs: int, seed: int) -> pd.Series:
    """`x` is dates x walks x factors, and `up` dates x walks. The split is by time."""
    cut = int(TRAINING_SHARE * len(x))
    rose_then = up[:cut].ravel()
    training = {"epochs": epochs, "batch_size": len(rose_then), "learning_rate": 0.01}
    network = Network(np.concatenate(x[:cut]), rose_then, [8] * 3, seed, **training)
    return scores(up[cut:].ravel(), network.probability(np.concatenate(x[cut:])) > 0.5)


if __name__ == "__main__":
    print(study().to_string(float_format="{:.1%}".format))
