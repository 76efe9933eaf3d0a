"""torch's GRU with a compiled pass for the CPU, where torch runs a dozen small operations a step.

The kernels keep each step as units x sequences, so that a gate is one long vector. Inputs and states end
with a row of ones, and weights with a column of biases.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from btfactor.compiled import kernel, reordering

_ONE = np.float32(1)
_HALF = np.float32(0.5)
# Lambert's continued fraction for tanh, cut after 11 terms, as polynomials in the square.
_NUMERATOR = tuple(np.array([1, 2145, 675675, 64324260, 1964187225, 13749310575], np.float32))
_DENOMINATOR = tuple(np.array([66, 45045, 7567560, 413513100, 6547290750, 13749310575], np.float32))
_SATURATED = np.float32(7.5)


@reordering
def _tanh(x: np.float32) -> np.float32:
    """Within 1e-6, and unlike the C library's it vectorises."""
    x = min(max(x, -_SATURATED), _SATURATED)
    square = x * x
    above = _NUMERATOR[0]
    below = _DENOMINATOR[0]
    for power in range(1, 6):
        above = above * square + _NUMERATOR[power]
        below = below * square + _DENOMINATOR[power]
    return x * above / below


@kernel
def _forward(
    inputs: np.ndarray, of_input: np.ndarray, of_state: np.ndarray, states: np.ndarray, gates: np.ndarray
) -> None:
    """Fill `states` after the first. `gates` keeps each step's four vectors, if it has room for them."""
    units = len(of_state) // 3
    size = units * inputs.shape[2]
    given = np.empty((3 * units, inputs.shape[2]), np.float32)
    flat = given.ravel()
    for step in range(len(inputs)):
        saved = gates[step % len(gates)]
        np.dot(of_input, inputs[step], given)
        np.dot(of_state, states[step], saved[: 3 * units])
        both = saved.ravel()
        for i in range(2 * size):
            both[i] = _HALF + _HALF * _tanh(_HALF * (both[i] + flat[i]))
        reset, update, recalled, new = both.reshape(4, size)
        offered = flat[2 * size :]
        before = states[step].ravel()
        after = states[step + 1].ravel()
        for i in range(size):
            new[i] = _tanh(offered[i] + reset[i] * recalled[i])
        for i in range(size):
            after[i] = new[i] + update[i] * (before[i] - new[i])


@kernel
def _backward(
    inputs: np.ndarray,
    of_input: np.ndarray,
    of_state: np.ndarray,
    states: np.ndarray,
    gates: np.ndarray,
    grad_states: np.ndarray,
    grads: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Add to `grads`: those of the inputs, unless that is empty, of both weights and of the first state."""
    grad_inputs, grad_of_input, grad_of_state, grad_state = grads
    units = len(of_state) // 3
    size = units * inputs.shape[2]
    # By the sums inside the reset, update and new gates, and in `by_state` by what the new gate recalled.
    by_input = np.empty((3 * units, inputs.shape[2]), np.float32)
    by_state = np.empty_like(by_input)
    by_reset, by_update, by_new = by_input.reshape(3, size)
    carried = grad_state.ravel()
    for step in range(len(inputs) - 1, -1, -1):
        reset, update, recalled, new = gates[step].reshape(4, size)
        before = states[step].ravel()
        direct = grad_states[step].ravel()
        for i in range(size):
            carried[i] += direct[i]
        for i in range(size):
            by_new[i] = carried[i] * (_ONE - update[i]) * (_ONE - new[i] * new[i])
            by_update[i] = carried[i] * (before[i] - new[i]) * update[i] * (_ONE - update[i])
        shared = by_state.ravel()
        by_recalled = shared[2 * size :]
        for i in range(size):
            by_recalled[i] = by_new[i] * reset[i]
            by_reset[i] = by_recalled[i] * recalled[i] * (_ONE - reset[i])
        _copy(by_input.ravel()[: 2 * size], shared)
        _add(np.dot(by_input, inputs[step].T), grad_of_input)
        _add(np.dot(by_state, states[step].T), grad_of_state)
        if len(grad_inputs):
            np.dot(of_input.T, by_input, grad_inputs[step])
        through_gates = np.dot(of_state.T, by_state).ravel()
        for i in range(size):
            carried[i] = carried[i] * update[i] + through_gates[i]


@reordering
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@reordering
def _add(source: np.ndarray, target: np.ndarray) -> None:
    terms = source.ravel()
    sums = target.ravel()
    for i in range(len(terms)):
        sums[i] += terms[i]


def _with_ones(values: Tensor, steps: int) -> np.ndarray:
    """Steps x (columns + 1) x sequences, of which `values` (steps x sequences x columns) fill the first."""
    laid_out = torch.empty(steps, values.shape[2] + 1, values.shape[1], dtype=torch.float32)
    laid_out[: len(values), :-1] = values.mT
    laid_out[:, -1] = 1
    return laid_out.numpy()


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, state: Tensor, of_input: Tensor, of_state: Tensor) -> Tensor:
        steps, sequences, _ = x.shape
        states = _with_ones(state[None], steps + 1)
        kept = steps if any(context.needs_input_grad) else 1
        gates = np.empty((kept, 4 * state.shape[1], sequences), np.float32)
        context.arrays = _with_ones(x, steps), of_input.numpy(), of_state.numpy(), states, gates
        _forward(*context.arrays)
        # A copy, since the next layer may write to what it is given.
        return torch.from_numpy(states[1:, :-1].copy()).mT

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, of_input, of_state, states, _ = context.arrays
        wanted = inputs if context.needs_input_grad[0] else inputs[:0]
        grads = tuple(np.zeros_like(each) for each in (wanted, of_input, of_state, states[0, :-1]))
        _backward(*context.arrays, grad[0].mT.contiguous().numpy(), grads)
        by_inputs, by_of_input, by_of_state, by_state = map(torch.from_numpy, grads)
        return by_inputs[:, :-1].mT if len(wanted) else None, by_state.T, by_of_input, by_of_state


class GRU(torch.nn.GRU):
    """`torch.nn.GRU`, with the same weights and values, that trains about twice as fast on a CPU.

    It reads bars x assets x inputs in one direction, and has no dropout. On a GPU it is torch's own.
    """

    def __init__(self, inputs: int, units: int, layers: int = 1) -> None:
        super().__init__(inputs, units, layers)

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """The last layer's units on every bar, and the state after the last: layers x assets x units."""
        is_single = x.dtype == self.weight_ih_l0.dtype == torch.float32
        if not (x.is_cpu and is_single and x.ndim == 3 and x.numel() and len(x) > 1):
            return super().forward(x, state)
        if state is None:
            state = x.new_zeros(self.num_layers, x.shape[1], self.hidden_size)
        self.check_forward_args(x, state, None)
        last = []
        for layer, (of_input, of_state, input_bias, state_bias) in enumerate(self.all_weights):
            weights = torch.column_stack([of_input, input_bias]), torch.column_stack([of_state, state_bias])
            x = _Layer.apply(x, state[layer], *weights)
            last.append(x[-1])
        return x, torch.stack(last)
