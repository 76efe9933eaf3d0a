"""The fused kernels against stock torch layers and against the plain torch form."""

import importlib.util
import sys

import numba
import numpy as np
import pytest
import torch
from scipy import stats
from stock_layers import StockLayers

from btfactor.learn import seeded
from btfactor.strategies.residual_sharpe import kernels, networks
from btfactor.strategies.residual_sharpe.lanes import LANES
from btfactor.strategies.residual_sharpe.networks import CnnTransformer, FourierNetwork

# Every size differs from the published one and from the others, so a swapped axis cannot pass.
ODD = {"lookback": 11, "filters": 6, "kernel_size": 3, "heads": 2, "hidden": 5, "previous": True}


@pytest.fixture(autouse=True)
def repeatable():
    with seeded(0):
        yield


def shaken(network):
    """Fresh biases are 0 and fresh gains 1, which would hide mistakes in them."""
    for parameter in network.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return network


def random_paths(count, lookback=30):
    return 0.01 * torch.randn(count, lookback).cumsum(1)


def assert_same(network, scores, expected):
    slopes = torch.randn(len(scores))
    torch.testing.assert_close(scores, expected, rtol=1e-4, atol=2e-5)
    gradients = [torch.autograd.grad(each @ slopes, network.parameters()) for each in (scores, expected)]
    for ours, theirs in zip(*gradients, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * theirs.abs().max().item())


def test_the_published_network_has_769_parameters():
    assert sum(each.numel() for each in CnnTransformer().parameters()) == 769


@pytest.mark.parametrize("count", [1, 8, 203])
@pytest.mark.parametrize("form", ["forward", "plain"])
def test_outputs_and_gradients_match_stock_layers(form, count, monkeypatch):
    monkeypatch.setattr(networks, "WINDOWS_PER_PART", 64)
    network, paths = shaken(CnnTransformer(dropout=0.0)), random_paths(count)
    scores = getattr(network, form)(network.prepare(paths), torch.zeros(count, 0))
    assert_same(network, scores, StockLayers(network)(paths))


def test_flat_paths_and_saturated_attention_match_stock_layers():
    network, paths = shaken(CnnTransformer(dropout=0.0)), random_paths(40)
    network.attention.in_proj_weight.data[:16] *= 6
    paths[:4] = 0
    scores = network(network.prepare(paths), torch.zeros(40, 0))
    torch.testing.assert_close(scores, StockLayers(network)(paths), rtol=1e-3, atol=1e-3)


def test_no_windows_give_no_scores():
    assert CnnTransformer()(torch.zeros(0, 30), torch.zeros(0, 0)).shape == (0,)


def draws(count, key, rate):
    cells = np.empty(count * LANES, np.float32)
    return cells, drawn(cells, count, key, rate)


@numba.njit
def drawn(cells, count, key, rate):
    return kernels.draw_dropout(cells, count, key, rate)


class Replay(torch.nn.Module):
    """Stands in for `nn.Dropout` with the masks that the kernel draws from `key`."""

    def __init__(self, network, windows, key):
        super().__init__()
        shapes = [shape for name, shape in network.state if name.endswith("kept")]
        self.masks = [[] for _ in shapes]
        for _ in range(0, windows, LANES):
            for masks, shape in zip(self.masks, shapes, strict=True):
                cells, key = draws(shape[0] * shape[1], key, network.drop.p)
                masks.append(torch.from_numpy(cells.reshape(*shape, LANES).T.copy()))

    def forward(self, values):
        return values * torch.cat(self.masks.pop(0))[: len(values)].reshape(values.shape)


@pytest.mark.parametrize(
    "build", [CnnTransformer, lambda: CnnTransformer(**ODD), lambda: FourierNetwork(11, previous=True)]
)
def test_with_dropout_the_kernel_matches_the_plain_form_on_the_same_masks(build):
    network = shaken(build())
    published = build is CnnTransformer
    inputs, previous = torch.randn(61, 30 if published else 11), torch.randn(61, 0 if published else 1)
    with seeded(5):
        key = torch.randint(1 << 32, (1,)).item()
    with seeded(5):
        scores = network(inputs, previous)
    network.drop = Replay(network, 61, key)
    assert_same(network, scores, network.plain(inputs, previous))


@pytest.mark.parametrize("rate", [0.1, 0.25, 0.6])
def test_dropout_draws_are_independent_with_the_stated_rate(rate):
    cells, key = draws(50_000, 2**32 - 1000, rate)
    error = 4 / np.sqrt(len(cells))
    assert np.unique(cells) == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    assert (cells == 0).mean() == pytest.approx(rate, abs=error / 2)
    for lag in 1, LANES, len(cells) // 2:
        assert abs(np.corrcoef(cells[lag:], cells[:-lag])[0, 1]) < 1.5 * error
    assert abs(np.corrcoef(cells, draws(50_000, key, rate)[0])[0, 1]) < error


def test_scores_under_dropout_are_distributed_as_those_of_stock_layers():
    network, paths = shaken(CnnTransformer()), random_paths(1).expand(4000, 30)
    with torch.no_grad():
        ours, theirs = network(network.prepare(paths), torch.zeros(4000, 0)), StockLayers(network)(paths)
    assert stats.ks_2samp(ours, theirs).pvalue > 0.01


def test_results_depend_on_the_seed_and_not_on_the_thread_count(monkeypatch):
    network, inputs = CnnTransformer(), torch.randn(20_000, 30)

    def step(seed, threads):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        with seeded(seed):
            scores = network(inputs, torch.zeros(len(inputs), 0))
        gradients = torch.autograd.grad(scores.square().sum(), network.parameters())
        return torch.cat([scores, *(each.flatten() for each in gradients)])

    assert torch.equal(step(1, threads=1), step(1, threads=3))
    assert not torch.equal(step(1, threads=1), step(2, threads=1))


@pytest.mark.parametrize("lookback", [30, 11])
def test_fourier_inputs_are_all_the_coefficients_that_are_not_always_zero(lookback):
    inputs = FourierNetwork(lookback).prepare(torch.eye(lookback)).numpy()
    assert inputs.shape == (lookback, lookback)
    assert np.linalg.matrix_rank(inputs) == lookback
    assert inputs[:, 1] == pytest.approx(np.cos(2 * np.pi * np.arange(lookback) / lookback), abs=1e-6)


@pytest.mark.parametrize(("steps", "previous"), [(31, 0), (29, 0), (30, 1)])
def test_inputs_of_another_shape_never_reach_the_kernel(steps, previous):
    with pytest.raises(ValueError, match="30 inputs and 0 previous"):
        CnnTransformer()(torch.zeros(8, steps), torch.zeros(8, previous))


@pytest.mark.parametrize("fault", ["import", "compile"])
def test_the_torch_form_runs_and_says_so_once_when_the_kernel_is_broken(fault, monkeypatch, capsys):
    if fault == "import":
        monkeypatch.setitem(sys.modules, f"{networks.__package__}.lanes", None)
    else:
        monkeypatch.setattr(kernels, "transformer_pass", numba.njit(lambda weights, *_: weights.absent))
    module = importlib.util.module_from_spec(networks.__spec__)  # a copy, with no memory of what compiles
    networks.__spec__.loader.exec_module(module)
    network = shaken(module.CnnTransformer(dropout=0.0))
    paths = random_paths(20)
    for _ in range(2):
        assert_same(network, network(network.prepare(paths), torch.zeros(20, 0)), StockLayers(network)(paths))
    assert capsys.readouterr().err.count("The slower torch form runs") == 1
