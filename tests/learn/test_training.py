import copy
import subprocess
import sys

import numpy as np
import pytest
import torch

from btfactor import Losses
from btfactor.errors import InputError
from btfactor.learn import choose_device, seeded, shuffled, train


def squared(model, x, y):
    return (model(x)[:, 0] - y).square().mean()


def network(dropout=0.0):
    with seeded(1):
        layers = [torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Dropout(dropout), torch.nn.Linear(8, 1)]
        return torch.nn.Sequential(*layers)


def flat(model):
    return torch.cat([each.detach().flatten() for each in model.parameters()])


@pytest.fixture
def rows():
    x = np.random.default_rng(0).normal(size=(50, 3))
    return x, x[:, 0] - x[:, 1] * x[:, 2]


LAYOUTS = {
    "plain": lambda weight: weight,
    "transposed": lambda weight: weight.T.contiguous().T,
    "first columns": lambda weight: weight.repeat(1, 2)[:, :3],
    "first rows of a transpose": lambda weight: weight.repeat(2, 1).T.contiguous().T[:8],
    "every other row": lambda weight: weight.repeat_interleave(2, dim=0)[::2],
    "last rows": lambda weight: weight.repeat(2, 1)[8:],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_steps_match_torchs_own_adam_however_a_parameter_lies_in_memory(rows, layout):
    batches = list(shuffled(*rows, size=16)())
    ours = network()
    theirs = copy.deepcopy(ours)
    ours[0].weight = torch.nn.Parameter(LAYOUTS[layout](ours[0].weight.detach()))
    history = train(ours, lambda: batches, squared, epochs=20, learning_rate=0.01)

    optimiser, losses = torch.optim.Adam(theirs.parameters(), lr=0.01), []
    for batch in batches * 20:
        optimiser.zero_grad()
        loss = squared(theirs, *batch)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    torch.testing.assert_close(flat(ours), flat(theirs))
    np.testing.assert_allclose(history, np.reshape(losses, (20, -1)).mean(axis=1), rtol=1e-4)


def test_a_parameter_that_joins_late_takes_adams_first_step():
    model = torch.nn.ParameterList([torch.zeros(()), torch.zeros(())])
    train(
        model, lambda: [(0,)] * 50 + [(1,)], lambda model, used: 3 * model[used], epochs=1, learning_rate=0.1
    )
    assert model[1].item() == pytest.approx(-0.1)


def test_the_seed_fixes_shuffling_and_dropout_and_nothing_else(rows):
    def fitted(seed):
        model = network(dropout=0.5)
        train(model, shuffled(*rows, size=16), squared, epochs=3, seed=seed)
        assert not model.training
        return flat(model)

    before = torch.get_rng_state(), torch.get_num_threads()
    assert torch.equal(fitted(4), fitted(4))
    assert not torch.equal(fitted(4), fitted(5))
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]


def test_each_epoch_holds_every_row_once_with_its_label():
    batches = shuffled(np.arange(10), -np.arange(10), size=4)
    with seeded(0):
        epochs = [[torch.cat(parts) for parts in zip(*batches(), strict=True)] for _ in range(2)]
    for x, y in epochs:
        assert sorted(x.tolist()) == list(range(10)) and torch.equal(x, -y)
    assert not torch.equal(epochs[0][0], epochs[1][0])


def test_frozen_parameters_stay_put(rows):
    model = network()
    model[0].requires_grad_(False)
    train(model, shuffled(*rows, size=16), squared, epochs=1)
    assert torch.equal(flat(model[0]), flat(network()[0]))
    assert not torch.equal(flat(model[3]), flat(network()[3]))


def test_bad_input_is_named(rows):
    x, y = rows
    with pytest.raises(InputError, match="loss is nan in epoch 1"):
        train(network(), shuffled(x, np.where(y > 1, np.nan, y), size=16), squared, epochs=2)
    spent = shuffled(x, y, size=16)()
    with pytest.raises(InputError, match="Epoch 2 has no batch"):
        train(network(), lambda: spent, squared, epochs=2)
    with pytest.raises(InputError, match=r"\[49, 50\] rows"):
        shuffled(x, y[1:], size=16)
    with pytest.raises(InputError, match="'gpu' is not on this machine"):
        choose_device("gpu")


def test_torch_loads_late_and_training_does_not_load_its_compiler():
    """Later versions of torch load it whenever deterministic algorithms are set."""
    program = (
        "import sys, numpy, btfactor.learn as learn; assert 'torch' not in sys.modules; "
        "import torch; torch.set_deterministic_debug_mode('default'); had = 'torch._dynamo' in sys.modules; "
        "learn.Ensemble(2, [2]).fit(numpy.ones((4, 2)), numpy.ones(4), epochs=1); "
        "assert had or 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_early_stopping_keeps_the_best_epoch():
    def fit(epochs, **stopping):
        model = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(model.weight)
        batch = torch.ones(1, 1), torch.full((1, 1), 100.0)
        losses = train(
            model,
            lambda: [batch],
            lambda model, x, y: (model(x) - y).square().mean(),
            epochs=epochs,
            learning_rate=0.1,
            **stopping,
        )
        return model.weight.item(), len(losses)

    # Adam walks 0.1 a step toward 100, and passes the validation rows' 0.5 on the fifth.
    assert fit(50, validation=(torch.ones(1, 1), torch.full((1, 1), 0.5)), patience=3) == fit(5)
    curves = Losses()
    fit(50, validation=(torch.ones(1, 1), torch.full((1, 1), 0.5)), patience=3, curves=curves)
    assert (len(curves.training), len(curves.validation), curves.kept) == (8, 8, 5)
    assert curves.validation == pytest.approx((0.1 * np.arange(1, 9) - 0.5) ** 2, abs=1e-3)


def _line():
    with seeded(0):
        return torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Linear(2, 1)), torch.randn(20, 3)


def _error(model, x):
    return (model(x) - 5).square().mean()


def _weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        (lambda _: {"weight_decay": 0.5}, lambda m: torch.optim.AdamW(m.parameters(), 0.1, weight_decay=0.5)),
        (
            lambda _: {"weight_decay": {"1": 0.5}},
            lambda m: torch.optim.AdamW(
                [{"params": m[0].parameters(), "weight_decay": 0}, {"params": m[1].parameters()}],
                0.1,
                weight_decay=0.5,
            ),
        ),
        (lambda _: {"optimiser": torch.optim.RMSprop}, lambda m: torch.optim.RMSprop(m.parameters(), 0.1)),
        (
            lambda m: {"optimiser": torch.optim.SGD(m.parameters(), 0.01, momentum=0.9)},
            lambda m: torch.optim.SGD(m.parameters(), 0.01, momentum=0.9),
        ),
    ],
    ids=["decay", "decay of a layer", "a class", "an optimiser"],
)
def test_optimisers_and_weight_decay_match_a_plain_loop(options, peer):
    ours, x = _line()
    theirs, _ = _line()
    train(ours, [(x,)], _error, epochs=5, learning_rate=0.1, **options(ours))
    optimiser = peer(theirs)
    for _ in range(5):
        optimiser.zero_grad()
        _error(theirs, x).backward()
        optimiser.step()
    assert _weights(ours) == pytest.approx(_weights(theirs), abs=1e-5)


def test_clipping_bounds_the_step():
    model, x = _line()
    before = _weights(model)
    train(model, [(x,)], _error, epochs=1, learning_rate=1, optimiser=torch.optim.SGD, clip=0.25)
    assert np.linalg.norm(_weights(model) - before) == pytest.approx(0.25, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_decay": {"1.wieght": 0.1}}, "Did you mean '1.weight'"),
        ({"weight_decay": -1}, "weight_decay is -1"),
        ({"optimiser": "sgd"}, "such as torch.optim.SGD"),
        ({"clip": 0}, "clip is 0"),
    ],
)
def test_bad_training_options_are_refused(options, message):
    model, x = _line()
    with pytest.raises(InputError, match=message):
        train(model, [(x,)], _error, epochs=1, **options)


def test_averaged_weights_are_an_exponential_mean_and_buffers_are_the_latest():
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    model.register_buffer("steps", torch.zeros(()))

    def loss(model):
        model.steps = model.steps + 1
        return -model.weight.sum()

    train(model, [()] * 100, loss, epochs=2, optimiser=torch.optim.SGD, learning_rate=1, average=10)
    # The weight rises by 1 a step, and an exponential mean over 10 steps lags 9 behind.
    assert (model.weight.item(), model.steps.item()) == pytest.approx((191, 200))
