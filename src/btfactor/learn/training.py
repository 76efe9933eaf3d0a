"""The one torch training loop: seeded, on the best device."""

import copy
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from btfactor.compute.parallel import seed_torch, set_generator_states, torch_states
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.checks import require_count, require_number
from btfactor.results.diagnostics import Losses

Batches = Callable[[], Iterable[Sequence[Any]]]

_REPEATABLE_FLAGS = (
    (torch.backends.cudnn, "deterministic", True),
    (torch.backends.cudnn, "benchmark", False),
    # Deterministic mode would otherwise fill every new tensor with NaN, which is only an aid to debugging.
    (torch.utils.deterministic, "fill_uninitialized_memory", False),
)
_CUBLAS_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The device "cpu", "cuda", "cuda:N" or "mps". "auto" is a CUDA card if there is one, or else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    usable = ["cpu", *(f"cuda:{card}" for card in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        usable.append("mps:0")
    if str(name) not in usable and f"{name}:0" not in usable:
        raise InputError(f"device: '{name}' is not on this machine. Choose from: auto, {', '.join(usable)}.")
    return torch.device(name)


@contextmanager
def seeded(seed: int, device: str | torch.device = "cpu") -> Iterator[None]:
    """Make torch repeatable inside the block, on every device, and then restore its generators and settings.

    Build a model inside the block to seed its initial weights. Torch gets one thread, since the order of a
    sum depends on their number. It uses deterministic algorithms, and warns of an operation that has none.
    A CUDA `device` is started first, so that its generator can be restored exactly.
    """
    if torch.device(device).type == "cuda":
        torch.cuda.init()
    with ExitStack() as restore:
        restore.callback(set_generator_states, torch_states())
        seed_torch(seed)
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        # `use_deterministic_algorithms` sets the same mode, but imports torch's compiler in more versions.
        if not torch.are_deterministic_algorithms_enabled():
            restore.callback(torch.set_deterministic_debug_mode, "default")
            torch.set_deterministic_debug_mode("warn")
        for module, flag, value in _REPEATABLE_FLAGS:
            restore.callback(setattr, module, flag, getattr(module, flag))
            setattr(module, flag, value)
        if _CUBLAS_WORKSPACE not in os.environ:
            restore.callback(os.environ.pop, _CUBLAS_WORKSPACE, None)
            os.environ[_CUBLAS_WORKSPACE] = ":4096:8"
        yield


def shuffled(*arrays: np.ndarray | torch.Tensor, size: int) -> Batches:
    """Batches of `size` rows of every array, as float32, in a fresh random order each epoch."""
    lengths = {len(array) for array in arrays}
    if len(lengths) != 1 or min(lengths) == 0 or size < 1:
        raise InputError(
            f"Cannot cut arrays of {sorted(lengths)} rows into batches of {size}. "
            "Give arrays with the same number of rows, at least one, and a size of at least 1."
        )
    tensors = [as_tensor(array) for array in arrays]

    def epoch() -> Iterable[Sequence[torch.Tensor]]:
        order = torch.randperm(len(tensors[0]))
        reordered = [tensor.index_select(0, order.to(tensor.device)) for tensor in tensors]
        return zip(*(tensor.split(size) for tensor in reordered), strict=True)

    return epoch


def as_tensor(array: np.ndarray | torch.Tensor) -> torch.Tensor:
    """A float32 tensor. An array is copied, since a view's windows are read-only."""
    if isinstance(array, torch.Tensor):
        return array.float()
    return torch.from_numpy(np.array(array, dtype=np.float32, order="C"))


def train(
    model: torch.nn.Module,
    batches: Batches | Sequence[Sequence[Any]],
    loss: Callable[..., torch.Tensor],
    *,
    epochs: int,
    learning_rate: float = 1e-3,
    optimiser: Callable[..., torch.optim.Optimizer] | torch.optim.Optimizer | None = None,
    weight_decay: float | Mapping[str, float] = 0.0,
    clip: float | None = None,
    average: int = 1,
    seed: int = 0,
    device: str | torch.device = "auto",
    validation: Sequence[Any] | None = None,
    patience: int = 1,
    curves: Losses | None = None,
) -> np.ndarray:
    """Fit `model` in place, and return the mean loss of each epoch.

    batches: a list of tuples, or a function that gives them anew each epoch. Their tensors go to the device.
    loss: `loss(model, *batch)` returns a scalar.
    optimiser: Adam by default. Or a class, such as `torch.optim.SGD`, which is given the parameters and
        `lr=learning_rate`; or an optimiser that is already built.
    weight_decay: each step first shrinks the parameters by this times the learning rate, as AdamW does.
        A dict gives it for some parameters or layers only, by their names in the model.
    clip: the largest norm of a step's whole gradient.
    average: the weights that are validated and kept are an exponential mean over about this many steps.
        That takes out much of the noise of the last batches.
    seed: fixes dropout, and any shuffling done with torch.
    validation, patience: one more batch. Training stops once its loss has not fallen for `patience` epochs,
        and the weights and the losses returned are those up to its best epoch.
    curves: an empty `bf.Losses`, which gets both losses of every epoch, and the epoch that was kept.

    The model ends on the CPU, in evaluation mode, ready to trade or to be cached.
    """
    require_count(epochs, "epochs", 0)
    require_count(average, "average", 1)
    if clip is not None:
        require_number(clip, "clip", 1e-12)
    target = choose_device(device)
    _move(model, optimiser, target)
    model.train()
    model.zero_grad()
    step = _step(model, optimiser, learning_rate, weight_decay, clip)
    averaged = copy.deepcopy(model) if average > 1 else model
    follow = _follower(averaged, model, average) if average > 1 else lambda: None
    history = np.empty(epochs)
    lowest = math.inf
    kept = epochs
    best = None
    curves = curves or Losses()
    with seeded(seed, target), torch.enable_grad():
        for epoch in range(epochs):
            losses = []
            for batch in batches() if callable(batches) else batches:
                value = loss(model, *_moved(batch, target))
                value.backward()
                step()
                follow()
                losses.append(value.detach())
            if not losses:
                raise InputError(
                    f"Epoch {epoch + 1} has no batch to train on. Give the fit more history, "
                    "and have `batches` return a new iterable on every call."
                )
            history[epoch] = torch.stack(losses).mean().item()
            if not math.isfinite(history[epoch]):
                raise InputError(
                    f"The training loss is {history[epoch]} in epoch {epoch + 1}. "
                    f"Leave out rows with missing values, or lower the learning rate ({learning_rate:g})."
                )
            curves.training.append(float(history[epoch]))
            if averaged is not model:
                for copied, buffer in zip(averaged.buffers(), model.buffers(), strict=True):
                    copied.copy_(buffer.detach())
            if validation is not None:
                with torch.no_grad():
                    held_out = loss(averaged.eval(), *_moved(validation, target)).item()
                model.train()
                if not math.isfinite(held_out):
                    raise InputError(
                        f"The validation loss is {held_out}. Leave out rows with missing values."
                    )
                curves.validation.append(held_out)
                if held_out < lowest:
                    lowest = held_out
                    kept = epoch + 1
                    best = copy.deepcopy(averaged.state_dict())
                elif epoch + 1 - kept >= patience:
                    break
    model.load_state_dict(averaged.state_dict() if best is None else best)
    _move(model, optimiser, torch.device("cpu"))
    model.eval()
    curves.kept = kept
    return history[:kept]


def _follower(averaged: torch.nn.Module, model: torch.nn.Module, average: int) -> Callable[[], None]:
    """A function that moves the `averaged` weights toward the model's, after each of its steps."""
    parameters = list(zip(averaged.parameters(), model.parameters(), strict=True))
    steps = itertools.count(1)

    @torch.no_grad()
    def follow() -> None:
        # The first weights are random, so at first the mean is over the last third of the steps.
        share = max(1 / average, 3 / (next(steps) + 2))
        for mean, parameter in parameters:
            mean.lerp_(parameter, share)

    return follow


def _move(model: torch.nn.Module, optimiser: Any, device: torch.device) -> None:
    model.to(device)
    if isinstance(optimiser, torch.optim.Optimizer):
        optimiser.load_state_dict(optimiser.state_dict())  # which moves its state to its parameters


def _decays(model: torch.nn.Module, weight_decay: float | Mapping[str, float]) -> dict[torch.Tensor, float]:
    """The rate of each parameter that decays. A name covers all that lies under it."""
    named = dict(model.named_parameters())
    decays: dict[torch.Tensor, float] = {}
    for name, rate in weight_decay.items() if isinstance(weight_decay, Mapping) else [("", weight_decay)]:
        require_number(rate, "weight_decay")
        chosen = [each for key, each in named.items() if not name or f"{key}.".startswith(f"{name}.")]
        if name and not chosen:
            raise InputError(f"weight_decay: the model has no '{name}'. {did_you_mean(name, named)}")
        decays |= dict.fromkeys(chosen, rate)
    return {parameter: rate for parameter, rate in decays.items() if rate}


def _step(
    model: torch.nn.Module,
    optimiser: Any,
    learning_rate: float,
    weight_decay: float | Mapping[str, float],
    clip: float | None,
) -> Callable[[], None]:
    """A function that moves every parameter that has a gradient, and clears the gradients."""
    parameters = list(model.parameters())
    decays = _decays(model, weight_decay)
    if isinstance(optimiser, torch.optim.Optimizer):
        learning_rate = optimiser.defaults["lr"]
    elif optimiser is None or callable(optimiser):
        optimiser = (optimiser or _Adam)(parameters, lr=learning_rate)
    else:
        raise InputError(f"optimiser is {optimiser!r}. Give one of torch's, such as torch.optim.SGD.")

    @torch.no_grad()
    def step() -> None:
        if clip is not None:
            torch.nn.utils.clip_grad_norm_(parameters, clip)
        for parameter, rate in decays.items():
            if parameter.grad is not None:
                parameter.mul_(1 - learning_rate * rate)
        optimiser.step()
        for parameter in parameters:
            parameter.grad = None

    return step


def _moved(batch: Sequence[Any], device: torch.device) -> list[Any]:
    return [part.to(device) if torch.is_tensor(part) else part for part in batch]


class _Adam:
    """`torch.optim.Adam` with its default settings, through torch.optim's functional form.

    The class would import torch's compiler, which takes seconds in every worker process.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float) -> None:
        self.rate = lr
        self.parameters = list(parameters)
        self.has_complex = any(each.is_complex() for each in self.parameters)
        # The fused kernel walks memory in order, whatever the strides, so it would scramble a slice.
        self.fused = not self.has_complex and all(each.is_contiguous() for each in self.parameters)
        self.means = [torch.zeros_like(each) for each in self.parameters]
        self.squares = [torch.zeros_like(each) for each in self.parameters]
        self.steps = [
            torch.zeros((), device=each.device if self.fused else "cpu") for each in self.parameters
        ]

    def step(self) -> None:
        gradients = {
            place: each.grad.contiguous()
            for place, each in enumerate(self.parameters)
            if each.grad is not None
        }
        adam(
            params=[self.parameters[place] for place in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self.means[place] for place in gradients],
            exp_avg_sqs=[self.squares[place] for place in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self.steps[place] for place in gradients],
            fused=self.fused,
            has_complex=self.has_complex,
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
