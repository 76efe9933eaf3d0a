import numpy as np
import pandas as pd
import pytest

import btfactor as bf

torch = pytest.importorskip("torch")

from btfactor import learn  # noqa: E402

BARS = 90
FIT = 60


def ragged(seed=0):
    """S0 lists late, S1 is halted for long, S2 is delisted, and S5 lists after the fit."""
    dates = pd.bdate_range("2020-01-01", periods=BARS)
    returns = pd.DataFrame(np.random.default_rng(seed).normal(0, 0.02, (BARS, 6)), dates).add_prefix("S")
    returns.iloc[:25, 0] = np.nan
    returns.iloc[30:38, 1] = np.nan
    returns.iloc[70:77, 1] = np.nan
    returns.iloc[45:, 2] = np.nan
    returns.iloc[:66, 5] = np.nan
    keys = pd.DataFrame(np.arange(6.0 * BARS).reshape(BARS, 6), dates, returns.columns)
    return bf.Market.from_returns(returns, fields={"key": keys})


def in_fit(function, market=None, **settings):
    found = []

    class Probe(bf.Strategy):
        def fit(self, view):
            found.append(function(view))

        def decide(self, view):
            return None

    market = market or ragged()
    bf.backtest(Probe(), market, start=market.dates[FIT], cache=False, **{"rebalance": "daily", **settings})
    return found[0]


class Gru(torch.nn.Module):
    def __init__(self, inputs=2, layer=learn.GRU):
        super().__init__()
        self.layer = layer(inputs, 8)
        self.head = torch.nn.Linear(8, 1)

    def forward(self, x, state):
        units, state = self.layer(x, state)
        return self.head(units)[..., 0], state


class Convolution(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv1d(2, 1, 5)

    def forward(self, x, state):
        return self.layer(torch.nn.functional.pad(x.permute(1, 2, 0), (4, 0)))[:, 0].T, None


MODELS = {"gru": Gru, "lstm": lambda: Gru(layer=torch.nn.LSTM), "convolution": Convolution}


@pytest.mark.parametrize("rebalance", ["daily", "weekly"])
@pytest.mark.parametrize("beyond", [None, ["return"]])
def test_the_labels_are_those_of_samples(rebalance, beyond):
    label = {"horizon": 3, "beyond": beyond}
    sequences, samples = in_fit(
        lambda view: (view.sequences("key", **label), view.samples("key", **label)), rebalance=rebalance
    )
    labelled = np.isfinite(sequences.y)
    assert 0 < labelled.sum() < len(sequences)
    np.testing.assert_array_equal(sequences.y[labelled], samples.y)
    np.testing.assert_array_equal(sequences.ended[labelled], samples.ended)
    np.testing.assert_allclose(sequences.x[labelled], sequences.standardiser(samples.x), atol=1e-6)


@pytest.mark.parametrize(("length", "size", "warm_up"), [(1, 500, 0), (7, 3, 4), (200, 2, 30)])
def test_an_epoch_has_every_label_once_after_its_own_assets_earlier_rows(length, size, warm_up):
    sequences = in_fit(
        lambda view: view.sequences("key", horizon=2, warm_up=warm_up), walk_forward={"train": 50}
    )
    row_of = {key: row for row, key in enumerate(sequences.x[:, 0].tolist())}
    seen = []
    for x, y in learn.stretches(sequences, length=length, size=size, seed=1)():
        assert x.shape[1] <= size
        for keys, labels in zip(x[..., 0].T.tolist(), y.T.numpy(), strict=True):
            rows = np.array([row_of[key] for key in keys])
            steps = np.flatnonzero(np.isfinite(labels))
            history = np.flatnonzero(sequences.assets == sequences.assets[rows[0]])
            first = np.searchsorted(history, rows[0])
            assert rows[: steps[-1] + 1].tolist() == history[first:][: steps[-1] + 1].tolist()
            assert steps[0] == warm_up or first == 0
            np.testing.assert_allclose(labels[steps], sequences.y[rows[steps]], rtol=1e-6)
            seen += rows[steps].tolist()
    assert sorted(seen) == np.flatnonzero(np.isfinite(sequences.y)).tolist()


def test_no_training_label_runs_into_the_validation_stretch():
    sequences = in_fit(lambda view: view.sequences("key", horizon=5))
    training, held_out = sequences.split(bar=34)
    assert training.x is held_out.x
    assert sequences.ended[np.isfinite(training.y)].max() == 34
    assert sequences.bars[np.isfinite(held_out.y)].min() == 34
    assert learn.whole_batch(held_out)[1].isfinite().sum() == np.isfinite(held_out.y).sum()
    with pytest.raises(bf.InputError, match="leaves some to train on"):
        sequences.split(bar=59)


class Untrained(bf.Strategy):
    kind: str = "gru"

    def fit(self, view):
        self.forecaster = learn.Forecaster(built(self.kind), view.sequences("return", "key", warm_up=4))

    def forecast(self, view):
        first = self.forecaster(view)
        np.testing.assert_array_equal(self.forecaster(view), first)
        return first


def built(kind):
    with learn.seeded(0):
        return MODELS[kind]()


@pytest.mark.parametrize("rebalance", ["daily", "weekly"])
@pytest.mark.parametrize("kind", MODELS)
def test_forecasts_from_bar_to_bar_equal_one_pass_along_each_history(kind, rebalance):
    market = ragged()
    result = bf.backtest(Untrained(kind=kind), market, start=market.dates[FIT], rebalance=rebalance)
    standardiser = in_fit(lambda view: view.sequences("return", "key", warm_up=4).standardiser)
    forecasts = result.tables["forecast"]
    assert forecasts["S5"].notna().any()
    for column, name in enumerate(market.assets):
        bars = FIT - 4 + np.flatnonzero(market.universe[FIT - 4 :, column])
        if len(bars):
            x = np.column_stack([market.bridged(field)[bars, column] for field in ("return", "key")])
            scores = built(kind)(learn.as_tensor(standardiser(x))[:, None], None)[0][:, 0].detach()
            expected = pd.Series(scores.numpy(), market.dates[bars]).reindex(forecasts.index)
            np.testing.assert_allclose(forecasts[name], expected, atol=1e-5)


def test_scores_for_a_book_lie_along_its_bars_and_assets():
    def found(view):
        sequences = view.sequences("return", "key", warm_up=4)
        bars = np.array([20, 27, 35, 41, 59])
        return sequences, bars, learn.sequence_scores(built("convolution"), sequences, bars)

    sequences, bars, scores = in_fit(found)
    expected = np.zeros(scores.shape)
    for asset in np.unique(sequences.assets):
        rows = sequences.assets == asset
        own = built("convolution")(torch.tensor(sequences.x[rows])[:, None], None)[0][:, 0].detach().numpy()
        expected[:, asset] = pd.Series(own, sequences.bars[rows]).reindex(bars, fill_value=0)
    assert 0 < (expected == 0).sum() < 8
    np.testing.assert_allclose(scores.detach(), expected, atol=1e-6)


def forgetting(layer):
    return lambda x, state: layer(x)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda *sizes: torch.nn.GRU(*sizes, batch_first=True), "later bar or another asset"),
        (lambda inputs, units: torch.nn.GRU(inputs, units // 2, bidirectional=True), "later bar"),
        (lambda inputs, units: lambda x, state: (x.repeat(1, 1, 4), x[-1]), "second axis"),
        (lambda inputs, units: lambda x, state: (x.repeat(1, 1, 4)[-1], None), "4 bars x 3 assets"),
        (lambda inputs, units: lambda x, state: (x.repeat(1, 1, 4), x), "must not grow"),
        (lambda *sizes: forgetting(torch.nn.GRU(*sizes)), "other scores when it goes on from its state"),
    ],
)
def test_a_model_that_could_not_forecast_as_it_trained_is_refused(layer, message):
    sequences = in_fit(lambda view: view.sequences("return", "key"))
    with pytest.raises(bf.InputError, match=message):
        learn.Forecaster(Gru(layer=layer), sequences)


class Trained(bf.Strategy):
    through_book: bool = False

    def fit(self, view):
        sequences = view.sequences("return", horizon=1, beyond=[], warm_up=6)
        model = Gru(1)

        def net_sharpe(model, book):
            return -book.sharpe(learn.scale_to_gross(learn.sequence_scores(model, sequences, book.bars)))

        if self.through_book:
            batches = [(part,) for part in learn.Book(view).parts(50)]
            learn.train(model, batches, net_sharpe, epochs=6, learning_rate=0.03)
        else:
            batches = learn.stretches(sequences, length=20, size=32)
            learn.train(model, batches, learn.squared_error, epochs=3, learning_rate=0.03)
        self.forecaster = learn.Forecaster(model, sequences)

    def forecast(self, view):
        return self.forecaster(view)


def echoing(echo):
    """A return comes back three bars later, which only a model with a memory can see."""
    returns = np.random.default_rng(1).normal(0, 0.02, (400, 40))
    for bar in range(3, len(returns)):
        returns[bar] += echo * returns[bar - 3]
    return bf.Market.from_returns(
        pd.DataFrame(returns, pd.bdate_range("2020-01-01", periods=400)).add_prefix("S")
    )


@pytest.mark.parametrize("through_book", [False, True])
def test_it_learns_an_echo_and_earns_nothing_without_one(through_book):
    terms = {"rebalance": "daily", "walk_forward": {"train": 280}}
    with_echo, without = (
        bf.backtest(Trained(through_book=through_book), echoing(echo), **terms).metrics["sharpe"]
        for echo in (0.3, 0)
    )
    assert with_echo > 10
    assert abs(without) < 3 * np.sqrt(252 / 120)


def test_cutting_the_data_changes_no_earlier_forecast():
    market = ragged()
    terms = {"start": market.dates[40], "rebalance": "daily", "walk_forward": {"every": 20}}
    whole = bf.backtest(Trained(), market, **terms).tables["forecast"]
    for last in 52, 73:
        cut = bf.backtest(Trained(), market.until(market.dates[last]), **terms).tables["forecast"]
        pd.testing.assert_frame_equal(cut, whole.loc[cut.index, cut.columns], check_exact=True)
