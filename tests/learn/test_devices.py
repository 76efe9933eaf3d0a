"""Training on a GPU: on a simulated one everywhere, and on a real one where there is one."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from simulated_card import CARD, SimulatedCard

import btfactor as bf
from btfactor import learn
from btfactor.compute.parallel import generator_states, global_seed, set_generator_states
from btfactor.strategies.attention_factors import AttentionFactors
from btfactor.strategies.residual_sharpe import ResidualSharpe
from btfactor.strategies.stock_selection import StockSelection

REAL = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS")),
]


@pytest.fixture(params=["simulated", *REAL])
def card(request, monkeypatch):
    if request.param != "simulated":
        yield request.param
        return
    monkeypatch.setattr("btfactor.learn.training.choose_device", torch.device)
    with SimulatedCard():
        yield CARD.type


def test_tensors_are_shuffled_where_they_are(card):
    rows = torch.arange(10.0)
    with learn.seeded(0):
        expected = torch.cat([x for (x,) in learn.shuffled(rows, size=4)()])
    with learn.seeded(0):
        x, y = map(torch.cat, zip(*learn.shuffled(rows.to(card), -rows, size=4)(), strict=True))
    assert (x.device.type, y.device.type) == (card, "cpu")
    assert torch.equal(x.cpu(), expected) and torch.equal(y, -expected)


def test_an_ensemble_learns_the_same_on_a_card_and_ends_on_the_cpu(card):
    x = np.random.default_rng(0).normal(size=(40, 3))
    options = {"epochs": 2, "validation": (x[:9], x[:9, 0])}
    there, here = (learn.Ensemble(3, [4]).fit(x, x[:, 0], device=each, **options) for each in (card, "cpu"))
    assert all(each.is_cpu for each in there.parameters())
    assert there.predict(x) == pytest.approx(here.predict(x), abs=1e-4)
    assert there.to(card).predict(x) == pytest.approx(here.predict(x), abs=1e-4)


@pytest.mark.parametrize("device", REAL)
def test_a_built_optimisers_state_follows_the_model(device):
    model = torch.nn.Linear(2, 1)
    optimiser = torch.optim.Adagrad(model.parameters())  # which makes its state at once
    batches = [(torch.ones(3, 2),)]
    learn.train(model, batches, lambda model, x: model(x).sum(), epochs=1, optimiser=optimiser, device=device)
    assert torch.equal(optimiser.state[model.weight]["sum"], torch.full((1, 2), 9.0))


def small_run(strategy):
    market = bf.synthetic_market(8, 1, gaps=False, factors=True).replace(benchmark="equal_weight")
    terms = {"rebalance": "daily", "walk_forward": {"train": 20}, "costs": {"trade_bps": 5}}
    return bf.backtest(strategy, market, start=market.dates[-4], jobs=1, cache=False, **terms)


def test_a_book_answers_on_the_weights_device(card):
    class Compares(bf.Strategy):
        def fit(self, view):
            book = learn.Book(view)
            weights = (torch.rand(len(book), len(view.assets)) / 10).requires_grad_()
            for measure in book.excess_returns, book.sharpe, book.information_ratio, book.mean_variance:
                there, here = measure(weights.to(card)), measure(weights)
                assert there.device.type == card
                gradients = [torch.autograd.grad(each.sum(), weights)[0] for each in (there, here)]
                torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
            view.record("compared", 1)

        def decide(self, view):
            return None

    assert len(small_run(Compares()).diagnostic("compared"))


RESIDUALS = {"factors": 2, "correlation_bars": 70, "lookback": 6, "cost_aware": True}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (AttentionFactors, {"factors": 2, "lookback": 5, "characteristics": {"week": "ts_sum(ret, 5)"}}),
        (ResidualSharpe, RESIDUALS),
        (ResidualSharpe, RESIDUALS | {"network": "fourier", "trading_rate": 0.5}),
    ],
    ids=["attention", "transformer", "fourier"],
)
@pytest.mark.filterwarnings("error:.*deterministic")
def test_a_strategy_trades_the_same_after_training_on_a_card(card, kind, settings, monkeypatch):
    monkeypatch.setattr("btfactor.strategies.residual_sharpe.networks._compiles", lambda *_: False)
    there, here = (small_run(kind(**settings, epochs=2, dropout=0, device=each)) for each in (card, "cpu"))
    assert here.weights.abs().to_numpy().sum() > 1
    assert there.weights.to_numpy() == pytest.approx(here.weights.to_numpy(), abs=5e-3)


def test_a_gru_forecasts_the_same_after_training_on_a_card(card, monkeypatch):
    # The simulated card belongs to one thread.
    monkeypatch.setattr(bf, "in_threads", map)
    monkeypatch.setattr(learn, "choose_device", torch.device)
    gru = {"model": "gru", "units": 3, "members": 2, "epochs": 1, "warm_up": 1, "patience": 1}
    there, here = (
        small_run(StockSelection(inputs="ret", models=gru | {"device": each})).tables["forecast"]
        for each in (card, "cpu")
    )
    assert here.std(axis=1).min() > 1e-3
    assert there.to_numpy() == pytest.approx(here.to_numpy(), abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("device", REAL)
@pytest.mark.parametrize("block", [global_seed, learn.seeded])
def test_a_seed_reaches_the_card_and_the_callers_draws_go_on(block, device):
    def draws(seed):
        with block(seed):
            return torch.rand(4, device=device).tolist()

    torch.manual_seed(7)
    expected = [torch.rand(4, device=device).tolist() for _ in range(2)]
    torch.manual_seed(7)
    assert torch.rand(4, device=device).tolist() == expected[0]
    assert draws(1) == draws(1) != draws(2)
    assert torch.rand(4, device=device).tolist() == expected[1]


@pytest.mark.parametrize("device", REAL)
def test_a_recurrent_fit_repeats_its_bits(device):
    def fitted():
        with learn.seeded(0):
            model = torch.nn.GRU(4, 16, batch_first=True)
            batches = learn.shuffled(torch.randn(512, 30, 4), size=128)
        learn.train(model, batches, lambda model, x: torch.dropout(model(x)[0], 0.5, True).var(), **options)
        return torch.nn.utils.parameters_to_vector(model.parameters())

    options = {"epochs": 3, "device": device}
    assert torch.equal(fitted(), fitted())


@pytest.fixture
def cuda_draw(monkeypatch):
    """Torch's own CUDA code, which queues seeds until it starts, over a generator that is on the CPU."""
    generator = torch.Generator()
    replaced = {
        "_initialized": False,
        "_queued_calls": [],
        "_lazy_seed_tracker": type(torch.cuda._lazy_seed_tracker)(),
        "_cudart": object(),
        "default_generators": (generator,),
        "is_available": lambda: True,
        "device_count": lambda: 1,
    }
    for name, value in replaced.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.cuda.random, "device_count", lambda: 1)
    for name in "_cuda_init", "_cuda_getDeviceCount":
        monkeypatch.setattr(torch._C, name, lambda: 1, raising=False)

    def draw():
        torch.cuda.init()
        return torch.rand((), generator=generator).item()

    return draw


def draws_from(seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.rand((), generator=generator).item() for _ in range(2)]


@pytest.mark.parametrize("block", [global_seed, learn.seeded])
def test_a_seed_waits_for_cuda_to_start_and_the_callers_seed_is_put_back(block, cuda_draw):
    torch.manual_seed(7)
    with block(1):
        assert not torch.cuda.is_initialized()
        assert cuda_draw() == draws_from(1)[0]
    assert cuda_draw() == draws_from(7)[0]
    with block(2):
        assert cuda_draw() == draws_from(2)[0]
    assert cuda_draw() == draws_from(7)[1]


def test_a_saved_loop_goes_on_with_its_cuda_draws_in_a_new_process_or_without_a_card(cuda_draw, monkeypatch):
    with global_seed(1):
        cuda_draw()
        saved = generator_states()
    torch.cuda._initialized = False
    with global_seed(1):
        set_generator_states(saved)
        assert cuda_draw() == draws_from(1)[1]
    torch.cuda._initialized = False
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    set_generator_states(saved)
    assert not torch.cuda.is_initialized()


def test_a_seed_does_not_load_torch():
    program = (
        "import sys; from btfactor.compute.parallel import global_seed\n"
        "with global_seed(0): assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def repeatability():
    cudnn = torch.backends.cudnn
    workspace = os.environ.get("CUBLAS_WORKSPACE_CONFIG")
    return torch.get_deterministic_debug_mode(), cudnn.deterministic, cudnn.benchmark, workspace


def test_seeded_asks_for_deterministic_algorithms_and_restores_the_callers_settings(monkeypatch):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with pytest.raises(KeyError), learn.seeded(0):
        assert repeatability() == (1, True, False, ":4096:8")
        raise KeyError
    assert repeatability() == (0, False, True, None)


def test_seeded_keeps_a_callers_stricter_mode_and_own_workspace(monkeypatch, request):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    request.addfinalizer(lambda: torch.set_deterministic_debug_mode("default"))
    torch.set_deterministic_debug_mode("error")
    with learn.seeded(0):
        assert repeatability() == (2, True, False, ":16:8")
    assert repeatability() == (2, False, False, ":16:8")


def test_mps_is_used_where_it_is_present_and_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [learn.choose_device(name).type for name in ("mps", "mps:0", "auto")] == ["mps", "mps", "cpu"]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(bf.InputError, match="'mps' is not on this machine"):
        learn.choose_device("mps")
