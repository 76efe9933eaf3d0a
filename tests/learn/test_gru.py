import pytest

torch = pytest.importorskip("torch")

from btfactor import learn  # noqa: E402


@pytest.mark.parametrize(("layers", "size"), [(1, 1.0), (3, 1.0), (2, 300.0)])
def test_values_and_gradients_are_those_of_torchs_own_gru(layers, size):
    with learn.seeded(layers):
        ours = learn.GRU(5, 7, layers)
        x, state = size * torch.randn(11, 3, 5), torch.randn(layers, 3, 7)
        pulls = torch.randn(11, 3, 7), torch.randn(layers, 3, 7)
    theirs = torch.nn.GRU(5, 7, layers)
    theirs.load_state_dict(ours.state_dict())
    found = []
    for model in ours, theirs:
        given = x.clone().requires_grad_(), state.clone().requires_grad_()
        outputs = model(*given)
        grads = torch.autograd.grad(outputs, [*given, *model.parameters()], pulls)
        found.append([*outputs, *grads])
    for value, expected in zip(*found, strict=True):
        torch.testing.assert_close(value, expected, atol=2e-5 * size, rtol=1e-4)


def test_without_gradients_in_float64_and_for_one_bar_it_gives_the_same():
    model = learn.GRU(2, 4)
    x = torch.randn(6, 3, 2)
    expected = model(x)[0].detach()
    with torch.no_grad():
        torch.testing.assert_close(model(x)[0], expected)
        torch.testing.assert_close(model(x[:1])[0], expected[:1])
        torch.testing.assert_close(model.double()(x.double())[0].float(), expected)


def test_a_wrong_width_is_torchs_error():
    with pytest.raises(RuntimeError, match="Expected 2, got 3"):
        learn.GRU(2, 4)(torch.zeros(6, 1, 3))
