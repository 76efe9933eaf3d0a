"""Formulas as the fields of a run, against pandas."""

import pickle
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from formula_panels import assert_close, candle_market, on_market

import btfactor as bf
from btfactor.analysis.factors import scores
from btfactor.api.feed import Feed, Fields
from btfactor.data.notes import collecting
from btfactor.engine.jobs import Runner
from btfactor.features.formulas import store
from btfactor.strategies.formula import Formula

MARKET = candle_market(assets=30, years=2)
START = MARKET.dates[300]
TEXTS = {"week": "ts_sum(ret, 5)", "order": "rank(-week)"}
REVERSAL = Formula(formula="rank(-ts_sum(ret, 5))")
RETURNS = pd.DataFrame(MARKET.bridged("return"))
WEEK = RETURNS.rolling(5, min_periods=3).sum().where(MARKET.universe)
EXPECTED = {"week": WEEK.to_numpy(), "order": (-WEEK).rank(axis=1, pct=True).to_numpy()}


@pytest.fixture
def short_stretches(monkeypatch):
    monkeypatch.setattr(store, "STRETCH_VALUES", 400)


class Learner(bf.Strategy):
    cached = True

    def features(self):
        return [bf.Formulas({"week": "ts_sum(ret, 5)", "level": "log(close)"})]

    def fit(self, view):
        samples = view.samples("week", "level").complete()
        self.slopes = np.linalg.lstsq(samples.x.astype(float), samples.y)[0]
        view.record("slope", float(self.slopes[1]))

    def forecast(self, view):
        return np.column_stack([view.latest("week"), view.latest("level")]) @ self.slopes


def learned(market, **options):
    terms = {"rebalance": "weekly", "walk_forward": {"train": 200, "every": 100}}
    return bf.backtest(Learner(), market, **terms, **options)


@pytest.mark.parametrize("rebalance", ["monthly", "daily", 7])
def test_windows_and_bars_between_decisions_are_never_stale(rebalance, short_stretches):
    seen = []

    class Reader(bf.Strategy):
        def features(self):
            return [bf.Formulas(TEXTS)]

        def decide(self, view):
            seen.append((view.bar, view.latest("week"), view.window("order", 30)))

        watch = decide

    bf.backtest(Reader(), MARKET, start=START, end=MARKET.dates[400], rebalance=rebalance)
    assert [bar for bar, *_ in seen] == list(range(300, 401))
    for bar, week, order in seen:
        assert week.dtype == np.float32
        assert_close(week, EXPECTED["week"][bar, : len(week)])
        assert_close(order, EXPECTED["order"][bar - 29 : bar + 1, : len(week)])


@pytest.mark.parametrize("scaling", ["rank", "zscore"])
def test_scaling_spares_market_wide_formulas_and_what_later_formulas_read(scaling, short_stretches):
    texts = {"week": "ts_sum(ret, 5)", "level": "2 * delay(universe_mean(week), 1)"}
    seen = []

    class Reader(bf.Strategy):
        def features(self):
            return [bf.Formulas(texts, scaling=scaling), bf.Formulas({"later": "week"})]

        def decide(self, view):
            seen.append(view.panel("week", "level", "later", bars=np.arange(200, view.bar + 1)))

    bf.backtest(Reader(), MARKET, start=MARKET.dates[-2], rebalance="daily")
    week, level, later = np.moveaxis(seen[-1], 2, 0)
    raw = WEEK.iloc[200 : 200 + len(week)]
    zscores = raw.sub(raw.mean(axis=1), axis=0).div(raw.std(axis=1), axis=0)
    assert_close(week, (raw.rank(axis=1, pct=True) - 0.5 if scaling == "rank" else zscores).to_numpy())
    assert_close(np.nanmax(level, axis=1), 2 * WEEK.mean(axis=1).shift().loc[raw.index].to_numpy())
    assert_close(later, raw.to_numpy())


@pytest.mark.parametrize("seed", range(3))
def test_no_value_depends_on_the_order_of_reading(seed, short_stretches):
    random = np.random.default_rng(seed)
    texts = {f"f{n}": f"zscore(ts_mean(ret, {n + 1}))" for n in range(12)}
    whole = on_market(texts, MARKET)
    due = np.arange(3, 450, 5)
    values = pickle.loads(pickle.dumps(bf.Formulas(texts).over(Fields(MARKET), due)))
    for name in random.permutation(list(texts) * 2):
        bars = np.unique(random.choice(due if random.random() < 0.5 else 451, 3))
        np.testing.assert_array_equal(values.rows(name, bars, 20), whole[name][bars, :20])


def test_only_the_decisions_are_computed_and_few_are_kept(short_stretches, monkeypatch):
    computed = []
    compute = store.Store.values
    monkeypatch.setattr(store.Store, "values", lambda *args: computed.append(args) or compute(*args))
    bf.backtest(REVERSAL, MARKET, start=START, rebalance="weekly")
    bars = np.concatenate([bars for *_, bars in computed])
    assert len(set(bars)) == len(bars)
    assert set(bars) <= {300, *np.flatnonzero(MARKET.clock.period_ends("weekly"))}
    assert len(computed[0][0]._kept) == store.STRETCHES_KEPT < len(computed)


def test_a_long_pass_holds_one_stretch_at_a_time_and_leaves_none(short_stretches, monkeypatch):
    made = []
    compute = store.Store.values

    def values(*arguments):
        assert all(earlier() is None for earlier in made)
        stretch = compute(*arguments)
        made.append(weakref.ref(stretch.packed))
        return stretch

    monkeypatch.setattr(store.Store, "values", values)
    bars = np.arange(10, 400, 5)
    computed = bf.Formulas(TEXTS).over(Fields(MARKET), bars)
    Fields(MARKET, computed=dict.fromkeys(TEXTS, computed)).cells(list(TEXTS), bars, MARKET.universe[bars])
    assert len(made) > 3
    assert made[-1]() is None


def test_cells_are_float32_unless_another_field_is_among_them(short_stretches):
    bars = np.arange(10, 400, 5)
    computed = bf.Formulas(TEXTS).over(Fields(MARKET), bars)
    fields = Fields(MARKET, computed=dict.fromkeys(computed.names, computed))
    mask = MARKET.universe[bars, :25] & (np.random.default_rng(0).random((len(bars), 25)) < 0.7)
    expected = {**EXPECTED, "return": RETURNS.to_numpy()}
    for names, dtype in (["order", "week"], np.float32), (["week", "return", "order", "week"], float):
        x = fields.cells(names, bars, mask)
        assert x.dtype == dtype
        assert_close(x, np.column_stack([expected[name][bars, :25][mask] for name in names]))


def test_formulas_read_signals_and_features_and_are_read_by_them():
    seen = {}

    class Doubled(bf.Feature):
        inputs = ("one",)

        def compute(self, view):
            return {"two": 2 * view.latest("one")}

    class Chain(bf.Strategy):
        def signals(self, history):
            return {"given": history["return"].rolling(5, min_periods=3).sum()}

        def features(self):
            return [bf.Formulas({"one": "given"}), Doubled(), bf.Formulas({"three": "two + one"})]

        def decide(self, view):
            seen[view.bar] = view.latest("three"), np.where(view.universe, view.latest("given"), np.nan)

    bf.backtest(Chain(), MARKET, start=MARKET.dates[20], end=MARKET.dates[90])
    assert len(seen) > 2
    for three, given in seen.values():
        assert np.isfinite(three).any()
        assert_close(three, 3 * given)


def test_a_later_feature_is_recomputed_when_a_formula_or_its_data_changes(tmp_path):
    class Copy(bf.Feature):
        cached = True
        inputs = ("f",)

        def compute(self, view):
            return {"copy": view.latest("f")}

    class Copier(bf.Strategy):
        text: str

        def features(self):
            return [bf.Formulas({"f": self.text}), Copy()]

        def decide(self, view):
            np.testing.assert_array_equal(view.latest("copy"), view.latest("f"))

    market = MARKET.until(MARKET.dates[40])
    for text, field in ("volume", ""), ("-volume", ""), ("-volume", "volume"), ("high", ""), ("high", "high"):
        panels = {name: 2 * panel if name == field else panel for name, panel in market.panels.items()}
        bf.backtest(Copier(text=text), market.replace(panels=panels), cache=bf.Cache(tmp_path))


def test_appended_data_reuses_fits_and_changed_prices_do_not(tmp_path, monkeypatch):
    cache = bf.Cache(tmp_path)
    fitted = []
    samples = bf.View.samples
    monkeypatch.setattr(
        bf.View, "samples", lambda view, *names: fitted.append(view.bar) or samples(view, *names)
    )
    learned(MARKET.until(MARKET.dates[350]), cache=cache)
    result = learned(MARKET, cache=cache, end=MARKET.dates[450])
    assert fitted == [200, 300, 400]
    learned(MARKET.replace(panels={**MARKET.panels, "close": 2 * MARKET.panels["close"]}), cache=cache)
    assert fitted[3:5] == [200, 300]
    pd.testing.assert_series_equal(
        result.returns, learned(MARKET, cache=False, end=MARKET.dates[450]).returns
    )


def test_workers_fit_the_same_models():
    here, there = (learned(MARKET, cache=False, jobs=jobs).returns for jobs in (1, 2))
    assert here.std() > 0
    pd.testing.assert_series_equal(here, there)


def test_the_formula_strategy_trades_as_the_same_idea_in_numpy():
    class Reversal(bf.Strategy):
        def forecast(self, view):
            return EXPECTED["order"][view.bar, : len(view.assets)]

    ours, theirs = (
        bf.backtest(each, MARKET, start=START, rebalance="weekly") for each in (REVERSAL, Reversal())
    )
    assert ours.returns.std() > 0
    pd.testing.assert_series_equal(ours.returns, theirs.returns, check_names=False)


def test_a_built_in_set_leaves_out_what_the_data_lacks_and_says_so():
    class Alphas(bf.Strategy):
        def features(self):
            return [bf.Formulas("alpha158")]

        def forecast(self, view):
            assert set(self.features()[0].names) - set(view.fields) == {"VWAP0"}
            return view.latest("KMID")

    panels = {name: panel for name, panel in MARKET.panels.items() if name != "traded_value"}
    result = bf.backtest(Alphas(), MARKET.replace(panels=panels), start=MARKET.dates[-30])
    assert "Left out of alpha158, as the data has no vwap: VWAP0." in result.about["notes"]


def test_mistakes_are_refused_early():
    with pytest.raises(bf.InputError, match=r"Formula 'a', character 5: This '\(' has no"):
        bf.Formulas({"a": "rank(ret"})
    with pytest.raises(bf.InputError, match="no formula whose name"):
        bf.Formulas({"_a": "ret"})
    with pytest.raises(bf.InputError, match="Did you mean 'volume'"):
        bf.backtest(Formula(formula="volme"), MARKET)
    with pytest.raises(bf.InputError, match="gives a field 'formula', and there is one already"):
        bf.backtest(REVERSAL, MARKET.replace(panels={"formula": MARKET.returns}))


def test_the_runs_formulas_and_series_reach_a_fit_and_its_key(tmp_path):
    class Mean(bf.Strategy):
        cached = True

        def fit(self, view):
            view.record("fitted", float(np.nanmean(view.latest("f"))))

        def decide(self, view):
            return None

    prices = MARKET.frame("index").iloc[:40, :5]
    for text, level, expected in ("vix", 2.0, 2), ("vix", 3.0, 3), ("-vix", 3.0, -3):
        market = bf.Market.from_prices(prices, series={"vix": pd.Series(level, prices.index)})
        result = bf.backtest(
            Mean(), market, start=prices.index[20], formulas={"f": text}, cache=bf.Cache(tmp_path)
        )
        assert result.diagnostics[0].table.to_numpy().item() == expected


def test_yaml_alone_makes_a_run_that_can_be_explained_and_audited(tmp_path):
    path = tmp_path / "run.yaml"
    text = """data: {synthetic: {assets: 30, years: 1}}
formulas:
  week: ts_sum(ret, 5)
  relative: week - (benchmark / delay(benchmark, 5) - 1)
strategy: {class: formula, formula: rank(-relative)}
"""
    path.write_text(text)
    config = bf.load_config(path)
    market = config.market()
    result = config.backtest()
    pd.testing.assert_series_equal(result.returns, bf.backtest(REVERSAL, market).returns, check_names=False)
    assert "Formula: formula" in str(bf.explain(result, date=result.requested.index[-1]))
    assert bf.audit(path).passed
    path.write_text(text.replace("ret, 5)", "ret, 5"))
    with pytest.raises(bf.InputError, match=r"line 3.*Formula 'week', character 7"):
        bf.load_config(path)


def test_a_formula_names_characteristics_unless_the_data_has_its_own():
    expected = RETURNS.rolling(252, min_periods=126).std().where(MARKET.universe)
    assert_close(on_market({"f": "2 * volatility"}, MARKET)["f"], 2 * expected)
    own = MARKET.replace(panels={"volatility": np.ones(MARKET.returns.shape)})
    assert np.nanmin(on_market({"f": "volatility"}, own)["f"]) == 1
    with pytest.raises(
        bf.InputError, match="character 6: The characteristic roe needs the field 'net_income_ttm'"
    ):
        on_market({"f": "rank(roe)"}, MARKET)


def test_one_call_gives_a_formula_or_a_characteristic_as_a_table():
    table = bf.factor_table("rank(-ts_sum(ret, 5))", MARKET)
    assert table.index.equals(MARKET.dates)
    assert table.columns.equals(MARKET.assets)
    assert_close(table, EXPECTED["order"])
    size = bf.factor_table("size", MARKET, rebalance="monthly", start=START)
    assert len(size) == MARKET.dates[300:].to_period("M").nunique()
    caps = pd.DataFrame(MARKET.bridged("market_cap"), MARKET.dates).where(MARKET.universe)
    assert_close(size, np.log(caps.loc[size.index]), 1e-12)
    with pytest.raises(bf.InputError, match="is 12 factors"):
        bf.factor_table("momentum", MARKET)


def test_a_study_takes_formulas_wherever_it_takes_names(monkeypatch):
    monkeypatch.setattr(scores, "STRETCH_VALUES", 400)
    bars = np.arange(300, 400, 20)
    runner = Runner(bf.Settings(formulas=TEXTS), None, None)
    wanted = ["order", "size", "twice = 2 * week", "twice - week", "nan", "alpha158"]
    with collecting() as notes:
        found = scores.factor_scores(wanted, MARKET, None, bars, runner)
    assert list(found)[:5] == ["order", "size", "twice", "twice - week", "KMID"]
    assert len(found) == 4 + 158
    assert notes == ["Left out: nan has no value for a member on any date of the study."]
    assert_close(found["order"], EXPECTED["order"][bars])
    assert_close(found["twice - week"], EXPECTED["week"][bars])
    assert list(scores.factor_scores(None, MARKET, None, bars, runner)) == list(TEXTS)
    mixed = {"table": MARKET.frame("return"), "text": "ret"}
    assert list(scores.factor_scores(mixed, MARKET, None, bars, runner)) == list(mixed)


def test_a_formula_refuses_a_benchmark_that_has_ended():
    ended = np.where(np.arange(len(MARKET.dates)) < 400, 0.001, np.nan)
    fields = Fields(MARKET.replace(benchmark=ended))
    computed = bf.Formulas({"f": "close / benchmark"}).over(fields, np.arange(0))
    feed = Feed(replace(fields, computed={"f": computed}))
    assert np.isfinite(feed.window("f", 399, 1)).any()
    with pytest.raises(bf.InputError, match="benchmark series ends"):
        feed.window("f", 400, 1)
