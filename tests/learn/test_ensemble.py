import numpy as np
import pytest
import torch

from btfactor.errors import InputError
from btfactor.learn import Ensemble, as_tensor, shuffled, train

STOCK = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU, "sigmoid": torch.nn.Sigmoid}


def stock_member(ensemble, member):
    """One member rebuilt from torch's own layers."""
    layers = []
    for weight, bias, name in zip(
        ensemble.weights, ensemble.biases, [*ensemble.activations, ""], strict=True
    ):
        linear = torch.nn.Linear(weight.shape[2], weight.shape[1])
        linear.load_state_dict({"weight": weight[member], "bias": bias[member, :, 0]})
        layers += [linear, STOCK[name]()] if name else [linear]
    return torch.nn.Sequential(*layers)


@pytest.mark.parametrize(
    ("loss", "stock_loss"), [("squared", torch.nn.MSELoss()), ("logistic", torch.nn.BCEWithLogitsLoss())]
)
def test_each_member_learns_what_it_would_learn_alone(loss, stock_loss):
    x = np.random.default_rng(0).normal(size=(70, 5))
    y = x[:, 0] > 0
    ensemble = Ensemble(5, [16, 8, 4], ["tanh", "relu", "sigmoid"], members=3, seed=2)
    alone = [stock_member(ensemble, member) for member in range(3)]
    together = ensemble.fit(x, y, epochs=10, loss=loss).predict(x)
    for member, model in enumerate(alone):
        train(model, shuffled(x, y, size=32), lambda m, x, y: stock_loss(m(x)[:, 0], y), epochs=10, seed=2)
        np.testing.assert_allclose(together[:, member], model(as_tensor(x)).detach()[:, 0], atol=1e-4)
    assert np.ptp(together, axis=1).min() > 0


def test_each_task_learns_what_it_would_learn_alone():
    random = np.random.default_rng(1)
    x, y = random.normal(size=(70, 3, 5)), random.normal(size=(70, 3))
    together = Ensemble(5, [8, 4], members=4, tasks=3).fit(x, y, epochs=10).predict(x)
    for task in range(3):
        alone = Ensemble(5, [8, 4], members=4).fit(x[:, task], y[:, task], epochs=10)
        np.testing.assert_allclose(together[:, task], alone.predict(x[:, task]), atol=1e-4)


def test_seven_sigmoid_layers_learn_a_product():
    x = np.random.default_rng(2).normal(size=(1500, 2))
    y = x[:, 0] * x[:, 1] > 0
    model = Ensemble(2, [16] * 7, "sigmoid", members=2)
    model.fit(x[:1000], y[:1000], epochs=40, batch_size=100, learning_rate=0.003, loss="logistic")
    assert ((model.predict(x[1000:]) > 0) == y[1000:, None]).mean(axis=0).min() > 0.9


def test_a_member_whose_relu_layer_never_fires_is_dead():
    model = Ensemble(3, [8, 4], members=3)
    with torch.no_grad():
        model.biases[1][1] = -100
    assert model.dead(np.random.default_rng(3).normal(size=(37, 3))).tolist() == [False, True, False]


def test_bad_shapes_and_names_are_refused():
    with pytest.raises(InputError, match="Did you mean 'sigmoid'"):
        Ensemble(3, [2], "sigmod")
    with pytest.raises(InputError, match="one for each layer"):
        Ensemble(3, [2, 2], ["relu"])
    with pytest.raises(InputError, match="0 members"):
        Ensemble(3, [2], members=0)
    with pytest.raises(InputError, match="one label for each sample"):
        Ensemble(3, [2]).fit(np.ones((5, 3)), np.ones((5, 1)), epochs=1)
