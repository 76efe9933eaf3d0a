"""Many small networks of one shape, trained as one batched model."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch.nn import functional

from btfactor.errors import InputError, did_you_mean
from btfactor.learn.training import as_tensor, seeded, shuffled, train
from btfactor.results.diagnostics import Losses

ACTIVATIONS = {"tanh": torch.tanh_, "relu": torch.relu_, "sigmoid": torch.sigmoid_}
LOSSES: dict[str, Callable[..., torch.Tensor]] = {
    "squared": functional.mse_loss,
    "logistic": functional.binary_cross_entropy_with_logits,
}


class Ensemble(torch.nn.Module):
    """`members` dense networks that differ only in their initial weights, each with one linear output.

    `hidden` holds the widths of the hidden layers, and `activations` one name for all of them or one each.
    Inputs are samples x inputs, and outputs samples x members. With `tasks`, that many independent problems
    are learned at once: inputs are samples x tasks x inputs, and outputs samples x tasks x members.
    Every task starts from the same weights, so it learns the same alone as in company.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        activations: str | Sequence[str] = "relu",
        *,
        members: int = 1,
        tasks: int = 1,
        seed: int = 0,
    ) -> None:
        super().__init__()
        names = [activations] * len(hidden) if isinstance(activations, str) else list(activations)
        if len(names) != len(hidden):
            raise InputError(
                f"activations: {names} for {len(hidden)} hidden layers. Give one for each layer."
            )
        for name in names:
            _require_known("activations", name, list(ACTIVATIONS))
        if min(inputs, members, tasks, *hidden) < 1:
            raise InputError(
                f"An ensemble cannot have {inputs} inputs, hidden widths {list(hidden)}, {members} members "
                f"and {tasks} tasks. Make each at least 1."
            )
        self.activations = names
        self.members = members
        self.tasks = tasks
        self.seed = seed
        self.epochs = 0
        self.weights = torch.nn.ParameterList()
        self.biases = torch.nn.ParameterList()
        with seeded(seed):
            for (fan_in, width), fed_by in zip(pairwise([inputs, *hidden, 1]), [None, *names], strict=True):
                weight, bias = _initial_layer(members, fan_in, width, fed_by)
                self.weights.append(weight.repeat(tasks, 1, 1))
                self.biases.append(bias.repeat(tasks, 1, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # Each layer's output is (tasks * members) x width x samples: samples last, so that they vectorise.
        layers = zip(self.weights.parameters(), self.biases.parameters(), strict=True)
        weight, bias = next(layers)
        # A task's members read the same inputs, so their first layers are one wide matrix product.
        signal = torch.baddbmm(
            bias.view(self.tasks, -1, 1),
            weight.view(self.tasks, -1, weight.shape[-1]),
            x.reshape(len(x), self.tasks, weight.shape[-1]).permute(1, 2, 0),
        )
        for name, (weight, bias) in zip(self.activations, layers, strict=True):
            signal = ACTIVATIONS[name](signal).view(len(weight), -1, len(x))
            signal = torch.baddbmm(bias, weight, signal)
        return signal.view(*x.shape[1:-1], self.members, len(x)).movedim(-1, 0)

    def fit(
        self,
        x: np.ndarray,
        y: np.ndarray,
        *,
        epochs: int,
        batch_size: int = 32,
        learning_rate: float = 1e-3,
        loss: str = "squared",
        device: str = "auto",
        validation: tuple[np.ndarray, np.ndarray] | None = None,
        patience: int = 1,
    ) -> Self:
        """Train on `y` (samples, or samples x tasks). With the "logistic" loss, `y` is 0 or 1.

        With a `validation` x and y, all members stop together as `train` does. `epochs` holds how many count.
        `losses` has the curves, summed over members and tasks, for `view.record`.
        """
        _require_known("loss", loss, list(LOSSES))
        if np.shape(y) != np.shape(x)[:-1]:
            raise InputError(
                f"y has shape {np.shape(y)}, but x {np.shape(x)}. Give one label for each sample."
            )

        def total(model: Ensemble, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            # Summed over members, so that each one gets the gradient it would get alone.
            output = model(x)
            return LOSSES[loss](output, y.unsqueeze(-1).expand_as(output), reduction="sum") / len(y)

        self.losses = Losses()
        losses = train(
            self,
            shuffled(x, y, size=batch_size),
            total,
            epochs=epochs,
            learning_rate=learning_rate,
            seed=self.seed,
            device=device,
            validation=validation and [as_tensor(each) for each in validation],
            patience=patience,
            curves=self.losses,
        )
        self.epochs = len(losses)
        return self

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        """Every member's output, in the last axis. After a "logistic" fit these are log-odds."""
        return self(as_tensor(x).to(self.weights[0].device)).cpu().double().numpy()

    def dead(self, x: np.ndarray) -> np.ndarray:
        """Which members give one output for all of `x`, as they do once a narrow ReLU layer has died."""
        return np.ptp(self.predict(x), axis=0) == 0


def _initial_layer(members: int, fan_in: int, width: int, fed_by: str | None) -> tuple[torch.Tensor, ...]:
    """Glorot-uniform weights (members x width x fan_in) and their biases (members x width x 1)."""
    weight = torch.empty(members, width, fan_in).uniform_(-1, 1) * math.sqrt(6 / (fan_in + width))
    if fed_by != "sigmoid":
        return weight, torch.zeros(members, width, 1)
    # A sigmoid has slope 1/4 and mean 1/2. Undoing both keeps the signal alive through seven of them.
    return 4 * weight, -2 * weight.sum(-1, keepdim=True)


def _require_known(setting: str, name: str, choices: list[str]) -> None:
    if name not in choices:
        raise InputError(f"{setting}: '{name}' is unknown. {did_you_mean(name, choices)}")
