"""The importance of a model's inputs, against planted effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem, spearmanr

import btfactor as bf
from btfactor.engine.importance import default_family
from btfactor.engine.loop import Course, loop_until

TERMS = {"rebalance": "daily", "delay": 0, "cache": False, "jobs": 1}


def planted(seed=0, names=60, bars=400, ic=0.3, noises=2, keep=0.0):
    """`signal` foretells the next return, and `noise_N` nothing. Each keeps `keep` of itself a bar."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((noises + 1, bars, names))
    for bar in range(1, bars):
        values[:, bar] = keep * values[:, bar - 1] + np.sqrt(1 - keep**2) * values[:, bar]
    returns = random.standard_normal((bars, names))
    returns[1:] += ic * values[0, :-1]
    dates = pd.bdate_range("2015-01-01", periods=bars)
    assets = [f"A{number:03d}" for number in range(names)]
    labels = ["signal", *(f"noise_{number}" for number in range(noises))]
    fields = {name: pd.DataFrame(each, dates, assets) for name, each in zip(labels, values, strict=True)}
    return bf.Market.from_returns(pd.DataFrame(0.01 * returns, dates, assets), fields=fields)


class Sum(bf.Strategy):
    """The sum of its fields. `options` go to its probe."""

    fields: tuple[str, ...] = ("signal", "noise_0", "noise_1")
    options: dict = {}  # noqa: RUF012

    def predict(self, x):
        return x.sum(axis=-1)

    def forecast(self, view):
        return self.predict(view.panel(*self.fields))

    def probe(self, view):
        given = {"predict": self.predict, "x": view.cross_section(*self.fields), "names": self.fields}
        return bf.Probe(**given | self.options)


def run(strategy, market=None, **terms):
    return bf.backtest(strategy, market or planted(), **TERMS | terms)


@pytest.mark.parametrize("options", [{}, {"kind": "cross_section"}, {"rows_per_year": 10_000}])
def test_the_only_useful_input_is_worth_the_models_whole_rank_ic(options):
    result = run(Sum(options=options))
    table = result.tables["importance"]
    assert table.index[0] == "signal"
    missed = table.loc["signal", "importance"] - result.tables["forecast_ic"]["ic"].mean()
    assert abs(missed) < 3 * table.loc["signal", "standard_error"]
    assert table.loc["signal", "low"] > 0.1 > 2 * table["importance"].iloc[1:].abs().max()
    assert table["family"].to_dict() == {"signal": "signal", "noise_0": "noise", "noise_1": "noise"}
    assert result.tables["family_importance"]["inputs"].to_dict() == {"signal": 1, "noise": 2}


def test_it_is_the_mean_loss_of_spearmans_correlation_with_the_return_after_the_delay():
    market = planted(bars=60)
    seen = {}

    class Watched(Sum):
        def probe(self, view):
            calls = seen.setdefault(view.bar, [])
            predict = lambda x: calls.append(x.sum(axis=1)) or calls[-1]  # noqa: E731
            return bf.Probe(predict, view.cross_section(*self.fields), self.fields, kind="cross_section")

    found = run(Watched(), market, delay=1).tables["importance"].loc["signal"]
    lost = [
        spearmanr(calls[0], market.returns[bar + 2])[0] - spearmanr(calls[1], market.returns[bar + 2])[0]
        for bar, calls in seen.items()
        if calls
    ]
    assert found["dates"] == len(lost) > 10
    assert found["importance"] == pytest.approx(np.mean(lost))
    assert 0.999 < found["standard_error"] / sem(lost) < 1.5


def test_the_interval_of_a_lasting_noise_covers_zero_though_daily_labels_overlap():
    covered = []
    fields = ("signal", *(f"noise_{number}" for number in range(100)))

    class Idle(Sum):
        def forecast(self, view):
            return None

    for seed in range(3):
        market = planted(seed, names=30, noises=100, keep=0.98)
        options = {"horizon": 20, "rows_per_year": 10**5}
        table = run(Idle(fields=fields, options=options), market).tables["importance"].drop("signal")
        covered += list((table["low"] < 0) & (table["high"] > 0))
    assert 0.92 < np.mean(covered) < 0.98


def test_copies_of_an_input_are_small_alone_and_large_as_a_family():
    class Median(Sum):
        def predict(self, x):
            return np.median(x, axis=-1)

    options = {"names": ["a", "b", "c"], "families": dict.fromkeys("abc", "copies")}
    tables = run(Median(fields=("signal",) * 3, options=options)).tables
    assert tables["importance"]["importance"].tolist() == [0, 0, 0]
    assert tables["family_importance"].loc["copies", "low"] > 0.2


def test_a_noise_that_a_model_has_learned_by_heart_gets_no_credit():
    from sklearn.tree import DecisionTreeRegressor

    class Overfitted(Sum):
        def fit(self, view):
            samples = view.samples(*self.fields)
            self.tree = DecisionTreeRegressor(random_state=0).fit(samples.x, samples.y)
            view.record("In training", dict(zip(self.fields, self.tree.feature_importances_, strict=True)))

        def predict(self, x):
            return self.tree.predict(x)

    result = run(Overfitted(), planted(ic=0.5), walk_forward={"train": 50, "every": 100})
    table = result.tables["importance"]
    assert result.diagnostic("In training")["noise_0"].min() > 0.2
    assert table.loc["noise_0", "low"] < 0 < table.loc["noise_0", "high"] < table.loc["signal", "low"]


def test_an_inputs_whole_history_is_scrambled_for_a_sequence_model():
    class Sequence(Sum):
        def probe(self, view):
            x = np.stack([view.window(name, 5).T for name in self.fields], axis=-1)
            return bf.Probe(lambda rows: rows.sum(axis=(1, 2)), x, self.fields)

    result = run(Sequence(), planted(keep=0.95), start="2015-02-01")
    signal = result.tables["importance"].loc["signal"]
    assert signal["importance"] == pytest.approx(result.tables["forecast_ic"]["ic"].mean(), abs=0.04)


def test_a_market_wide_input_is_left_out_since_no_scramble_changes_it():
    formulas = {"level": "universe_mean(signal)", "unknown": "log(-abs(signal))"}
    terms = {"market": planted(bars=30), "formulas": formulas}

    class Filled(Sum):
        def predict(self, x):
            return np.nansum(x, axis=-1)

    table = run(Filled(fields=("signal", *formulas)), **terms).tables["importance"]
    assert table.index.tolist() == ["signal", "unknown"]
    assert "importance" not in run(Sum(fields=("level",)), **terms).tables


def test_a_timing_models_input_is_worth_its_correlation_over_time():
    class Timing(Sum):
        def probe(self, view):
            x = view.panel(*self.fields, bars=np.arange(view.bar + 1))[:, 0]
            predict = lambda rows: rows.sum(axis=1, keepdims=True)  # noqa: E731
            return bf.Probe(predict, x, self.fields, assets=np.array([0]), kind="timing")

    table = run(Timing(), planted(names=3, bars=1200, ic=1.0)).tables["importance"]
    assert 0.2 < table.loc["signal", "low"] < 1 / np.sqrt(3 * 2) < table.loc["signal", "high"]
    assert table.loc["noise_0", "low"] < 0 < table.loc["noise_0", "high"]


def test_an_exposure_that_is_no_bet_gets_no_credit():
    class Neutral(Sum):
        def probe(self, view):
            x = view.cross_section(*self.fields)
            return bf.Probe(self.predict, x, self.fields, neutral=x[:, :1])

    assert abs(run(Neutral()).tables["importance"].loc["signal", "importance"]) < 0.04


def test_the_rows_that_are_scored_keep_to_their_budget():
    rows = []

    class Counted(Sum):
        def predict(self, x):
            rows.append(len(x))
            return x.sum(axis=-1)

        def forecast(self, view):
            return None

    run(Counted(options={"rows_per_year": 5000}), planted(names=200, bars=504))
    assert 8000 < sum(rows) < 10_300


class Meddling(Sum):
    def fit(self, view):
        self.slopes = np.ones(3)

    def forecast(self, view):
        return view.panel(*self.fields) @ self.slopes + np.random.normal(size=len(view.assets))

    def probe(self, view):
        self.slopes *= np.random.normal(size=3)
        view.record("Probed", 1)
        return super().probe(view)


def test_a_probe_changes_no_forecast_no_record_and_no_live_state():
    market = planted(bars=80)
    probed, plain = (
        run(Meddling(), market, walk_forward={"train": 20}, importance=each) for each in (True, False)
    )
    assert "importance" in probed.tables and "importance" not in plain.tables
    pd.testing.assert_frame_equal(probed.tables["forecast"], plain.tables["forecast"], check_exact=True)
    assert not probed.diagnostics
    settings = bf.Settings(rebalance="daily", delay=0, walk_forward={"train": 20})
    states = []
    for importance in (True, False):
        loop = loop_until(Meddling(), market, settings, Course(70, (), False, 1, importance))
        loop.advance(70)
        states.append(len(pickle.dumps(loop.state())))
    assert states[0] == states[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": ["one"]}, "one column for each of the 1 names"),
        ({"assets": np.arange(5)}, "x has 60 rows, for 5 assets"),
        ({"predict": np.abs}, "predict gave shape"),
        ({"predict": lambda x: 1 / 0}, "ZeroDivisionError"),
        ({"kind": "time"}, "kind is 'time'"),
        ({"horizon": 0}, "horizon"),
    ],
)
def test_a_faulty_probe_is_explained_and_the_run_is_kept(options, words):
    result = run(Sum(options=options), planted(bars=30))
    (note,) = (each for each in result.notes if "importance" in each)
    assert "Sum.probe" in note and "2015-01-01" in note and words in note
    assert "importance" not in result.tables and len(result.trades)


def test_a_blend_keeps_each_strategys_own_through_saving_and_shows_them(tmp_path):
    class Fitted(Sum):
        def fit(self, view):
            view.record("Loss", bf.Losses([3, 2, 1], [3, 2.5, 2.75], kept=2))

    market = planted(bars=120)
    walk = {"walk_forward": {"train": 20, "every": 50}}
    blend = run(bf.Blend([(Sum(), 0.5), (Fitted(fields=("noise_0",)), 0.5)]), market, **walk)
    loaded = bf.load(bf.save(blend, tmp_path / "run", report=False))
    table = loaded.tables["importance"]
    alone = run(Sum(), market).tables["importance"]
    pd.testing.assert_frame_equal(table.iloc[:3], alone.add_prefix("Sum: ", axis=0))
    assert table.index[3:].tolist() == ["Fitted: noise_0"]
    losses = loaded.diagnostic("Fitted: Loss")
    assert losses.loc[losses["kept"], "validation"].tolist() == [2.5, 2.5]
    (section,) = (each for each in bf.tear_sheet(loaded).sections if each.title == "Model")
    inputs, families, curves = (chart for row in section.blocks[1:] for chart in row.blocks)
    assert inputs.figure["data"][0]["y"][0] == families.figure["data"][0]["y"][0] == "Sum: signal"
    assert curves.figure["data"][1]["y"] == [3, 2.5, 2.75, None, 3, 2.5, 2.75]
    assert np.flatnonzero(curves.figure["data"][1]["marker"]["size"]).tolist() == [1, 5]


def test_families_follow_from_names():
    names = [
        "MA5",
        "MA60",
        "MAX5",
        "night_size",
        "roe",
        "momentum_3",
        "momentum_12_2",
        "ts_sum(ret, 5)",
        "3m",
    ]
    families = ["MA", "MA", "MAX", "night", "quality", "momentum", "trading", "ts_sum(ret, 5)", "3m"]
    assert list(map(default_family, names)) == families
