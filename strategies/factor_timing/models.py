"""Forecasts of each target from its own drivers: dates x targets x drivers in, dates x targets out."""

import math
from typing import Any

import numpy as np

import btfactor as bf
from btfactor import learn

HIDDEN = (16, 8, 4, 2)
ACTIVATIONS = ("tanh", "relu", "relu", "relu")
# Enough to spread torch's cost per call, and few enough for one step to stay in the processor's cache.
TARGETS_PER_BATCH = 16


def zscores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def choose_drivers(past: np.ndarray, ahead: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns of `past` in the bottom and top `fraction` by correlation with each column of `ahead`.

    Both are dates x factors. Returns the columns and their correlations, each targets x drivers.
    """
    correlations = zscores(ahead).T @ zscores(past) / len(past)
    order = np.argsort(correlations, axis=1, kind="stable")
    count = math.ceil(round(fraction * past.shape[1], 9))
    drivers = order if 2 * count >= past.shape[1] else np.hstack([order[:, :count], order[:, -count:]])
    return drivers, np.take_along_axis(correlations, drivers, axis=1)


class Standardised:
    """A model that works in the z-scores of its training data."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x_mean = x.mean(axis=0)
        self.x_sd = x.std(axis=0)
        self.y_mean = y.mean(axis=0)
        self.y_sd = y.std(axis=0)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.y_mean + self.y_sd * self._predict((x - self.x_mean) / self.x_sd)

    def _predict(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Network(Standardised):
    """The median of `members` 16-8-4-2-1 networks. `dead` counts, by target, those that ended up constant."""

    def __init__(self, x: np.ndarray, y: np.ndarray, *, members: int, seed: int, **training: Any) -> None:
        super().__init__(x, y)
        self.ensembles = []
        dead = []
        for inputs, labels in zip(_batches(zscores(x)), _batches(zscores(y)), strict=True):
            _, tasks, drivers = inputs.shape
            ensemble = learn.Ensemble(drivers, HIDDEN, ACTIVATIONS, members=members, tasks=tasks, seed=seed)
            self.ensembles.append(ensemble.fit(inputs, labels, **training))
            dead.append(ensemble.dead(inputs).sum(axis=-1))
        self.dead = np.concatenate(dead)
        total = np.sum([ensemble.losses.training for ensemble in self.ensembles], axis=0)
        self.losses = bf.Losses(list(total / (members * y.shape[1])))

    def _predict(self, z: np.ndarray) -> np.ndarray:
        outputs = [ensemble.predict(part) for ensemble, part in zip(self.ensembles, _batches(z), strict=True)]
        return np.median(np.concatenate(outputs, axis=1), axis=-1)


class Ridge(Standardised):
    """Least squares with `penalty` added to the diagonal of the drivers' correlation matrix."""

    def __init__(self, x: np.ndarray, y: np.ndarray, *, penalty: float) -> None:
        super().__init__(x, y)
        z = zscores(x).transpose(1, 2, 0)
        shrunk = z @ z.mT / len(x) + penalty * np.eye(x.shape[2])
        self.slopes = np.linalg.solve(shrunk, z @ zscores(y).T[..., None] / len(x))[..., 0]

    def _predict(self, z: np.ndarray) -> np.ndarray:
        return (z * self.slopes).sum(axis=-1)


class CrossMomentum:
    """The drivers' mean return, each with the sign of its correlation. It is a score, not a forecast."""

    def __init__(self, correlations: np.ndarray) -> None:
        self.signs = np.sign(correlations)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (x * self.signs).mean(axis=-1)


def _batches(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, math.ceil(values.shape[1] / TARGETS_PER_BATCH), axis=1)
