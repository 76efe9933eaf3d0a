"""The batched ensemble against a loop of torch fits."""

import numpy as np
import torch
from torch import nn

from benchmarks.timing import best_seconds, show
from btfactor.learn import Ensemble, seeded, shuffled
from btfactor.strategies.factor_timing.models import ACTIVATIONS, HIDDEN

MEMBERS = 50
MONTHS = 240
DRIVERS = 32
EPOCHS = 100


def stock_fit(x: np.ndarray, y: np.ndarray) -> None:
    """One member, from torch's own layers and optimiser, on one thread like ours."""
    with seeded(0):
        layers = [nn.Linear(DRIVERS, 16), nn.Tanh(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 4), nn.ReLU()]
        model = nn.Sequential(*layers, nn.Linear(4, 2), nn.ReLU(), nn.Linear(2, 1))
        optimiser = torch.optim.Adam(model.parameters())
        batches = shuffled(x, y[:, None], size=32)
        for _ in range(EPOCHS):
            for inputs, labels in batches():
                optimiser.zero_grad()
                nn.functional.mse_loss(model(inputs), labels).backward()
                optimiser.step()


def main() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(MONTHS, DRIVERS))
    y = random.normal(size=MONTHS)
    ours = best_seconds(
        lambda: Ensemble(DRIVERS, HIDDEN, ACTIVATIONS, members=MEMBERS).fit(x, y, epochs=EPOCHS)
    )
    one = best_seconds(lambda: stock_fit(x, y))
    show("Fit 50 timing networks", ours, "50 x the best time of one torch fit", MEMBERS * one)


if __name__ == "__main__":
    main()
