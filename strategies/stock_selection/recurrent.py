"""The networks of `model: gru`, and their training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

import btfactor as bf
from btfactor import learn

if TYPE_CHECKING:
    from btfactor.strategies.stock_selection.models import Recurrent

_LENGTH = 60
_MOST_STRETCHES = 64
# A small market gets smaller batches, so that an epoch still has this many steps.
_FEWEST_STEPS = 50


class Member(torch.nn.Module):
    def __init__(self, inputs: int, units: int, layers: int) -> None:
        super().__init__()
        self.gru = learn.GRU(inputs, units, layers)
        self.head = torch.nn.Sequential(
            torch.nn.Linear(units, units), torch.nn.ReLU(), torch.nn.Linear(units, 1)
        )

    def forward(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        units, state = self.gru(x, state)
        return self.head(units)[..., 0], state


class Average(torch.nn.ModuleList):
    """The members' mean score. Its state is a tuple of theirs."""

    def forward(self, x: Tensor, states: tuple[Tensor, ...] | None) -> tuple[Tensor, tuple[Tensor, ...]]:
        answers = [member(x, state) for member, state in zip(self, states or [None] * len(self), strict=True)]
        scores, later = zip(*answers, strict=True)
        return torch.stack(scores).mean(dim=0), later


def fitted(
    model: Recurrent, training: bf.Sequences, validation: bf.Sequences | None, seed: int
) -> tuple[learn.Forecaster, bf.Losses]:
    """The average of the trained members, and the losses of the first. Each stops early on its own."""
    stretches = np.isfinite(training.y).sum() / _LENGTH
    size = int(np.clip(stretches / _FEWEST_STEPS, 1, _MOST_STRETCHES))
    held_out = learn.whole_batch(validation) if validation else None

    def train(member: Member, own_seed: int) -> bf.Losses:
        losses = bf.Losses()
        learn.train(
            member,
            learn.stretches(training, length=_LENGTH, size=size, seed=own_seed),
            learn.squared_error,
            epochs=model.epochs,
            learning_rate=model.learning_rate,
            weight_decay=model.weight_decay,
            average=max(round(stretches / size), 1),  # an epoch
            device=model.device,
            validation=held_out,
            patience=model.patience or 1,
            curves=losses,
        )
        return losses

    # Threads share torch's generator and settings. So all are set here, and training draws no torch number.
    with learn.seeded(seed, learn.choose_device(model.device)):
        members = [Member(training.x.shape[1], model.units, model.layers) for _ in range(model.members)]
        losses = list(bf.in_threads(train, members, range(seed, seed + model.members)))
    return learn.Forecaster(Average(members), training), losses[0]
