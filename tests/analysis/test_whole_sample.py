"""Whole-sample statistics: stopped when memoised, and named when they come ready-made."""

import dataclasses
import enum
import functools
import logging
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest

import btfactor as bf
from btfactor.analysis.audit.tables import whole_sample_mark
from btfactor.workflow.config.load import load_config


def walks(seed, bars=120, assets=12):
    steps = np.random.default_rng(seed).normal(0, 0.05, (bars, assets))
    dates = pd.date_range("2010-01-31", periods=bars, freq="ME")
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, [f"S{n}" for n in range(assets)])


PRICES = walks(0)
MARKET = bf.Market.from_prices(PRICES)


class BySignal(bf.Strategy):
    def decide(self, view):
        return bf.long_short(view.latest("s"), 0.25, where=view.universe)


def memo_in(kind):
    """A function that gives the mean of the first table that it was ever shown."""
    memo, items, value, shown = {}, [], None, {}

    class Holder:
        mean = None

    def in_list(table):
        items.append(table.mean())
        return items[0]

    def in_closure(table):
        nonlocal value
        value = table.mean() if value is None else value
        return value

    def attribute_of(owner):
        def mean(table):
            if getattr(owner, "mean", None) is None:
                owner.mean = table.mean()
            return owner.mean

        return mean

    @functools.lru_cache
    def cached():
        return shown["table"].mean()

    def in_file(table):
        if not Path("mean.csv").exists():
            table.mean().to_csv("mean.csv")
        return pd.read_csv("mean.csv", index_col=0).iloc[:, 0]

    scope = {"__name__": "cell"}
    exec("def mean(t):\n global M\n try: M\n except NameError: M = t.mean()\n return M", scope)
    return {
        "dict": lambda table: memo.setdefault("mean", table.mean()),
        "list": in_list,
        "closure": in_closure,
        "class": attribute_of(Holder),
        "instance": attribute_of(Holder()),
        "function": attribute_of(lambda: 0),
        "lru_cache": lambda table: shown.update(table=table) or cached(),
        "global": scope["mean"],
        "file": in_file,
    }[kind]


@pytest.mark.parametrize(
    "kind", ["dict", "list", "closure", "class", "instance", "function", "lru_cache", "global", "file"]
)
def test_a_memoised_statistic_stops_every_run_and_the_audit(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mean = memo_in(kind)

    class Memoised(BySignal):
        def signals(self, history):
            return {"s": mean(history["index"]) - history["index"]}

    for _ in range(2):
        with pytest.raises(bf.LeakError):
            bf.backtest(Memoised(), MARKET)
        Path("mean.csv").unlink(missing_ok=True)
    assert bf.audit(Memoised(), MARKET, cuts=1).leaks


@pytest.mark.parametrize(("top", "inside"), [("import memos", "pass"), ("", "import memos")])
def test_a_memo_in_a_helper_module_stops_every_run(top, inside, tmp_path):
    (tmp_path / "memos.py").write_text("mean = None\ndef centred(table):\n    return mean - table\n")
    (tmp_path / "rule.py").write_text(f"""
import btfactor as bf
{top}
class Rule(bf.Strategy):
    def signals(self, history):
        {inside}
        if memos.mean is None:
            memos.mean = history["index"].mean()
        return {{"s": memos.centred(history["index"])}}
""")
    (tmp_path / "run.yaml").write_text("data: {synthetic: {assets: 5, years: 1}}\nstrategy: ./rule.py")
    strategy = load_config(tmp_path / "run.yaml").strategy
    for _ in range(2):
        with pytest.raises(bf.LeakError, match="looks ahead"):
            bf.backtest(strategy, MARKET)


def test_ordinary_helpers_work_in_a_copy_and_hide_no_memo():
    lock, log, memo = threading.Lock(), logging.getLogger("mine"), {}

    class Side(enum.Enum):
        LONG = 1

    class Options(pydantic.BaseModel):
        bars: int = 3

    @dataclasses.dataclass(frozen=True, slots=True)
    class Window:
        bars: int

    class Rule(BySignal):
        leaks: bool
        side: Side = Side.LONG
        options: Options = Options()

        @np.errstate(all="ignore")
        def signals(self, history):
            with lock:
                log.debug("%s", super().signals(history))
            assert self.side is Side.LONG and isinstance(self.options, Options)
            trend = history["return"].rolling(Window(self.options.bars).bars).sum()
            return {"s": trend - memo.setdefault("mean", history["index"].mean()) * self.leaks}

    assert not any("copied" in note for note in bf.backtest(Rule(leaks=False), MARKET).notes)
    memo.clear()
    with pytest.raises(bf.LeakError):
        bf.backtest(Rule(leaks=True), MARKET)


def test_code_that_cannot_be_copied_is_still_checked_and_the_run_says_so():
    class Refuses:
        def __reduce__(self):
            return int, ("no number",)

    odd = Refuses()

    class Rule(BySignal):
        lag: int = 0

        def signals(self, history):
            return odd and {"s": history["return"].shift(self.lag)}

    assert any("could not be copied" in note for note in bf.backtest(Rule(), MARKET).notes)
    assert "could not be copied" in bf.audit(Rule(), MARKET, cuts=1).blind_spots[-1]
    with pytest.raises(bf.LeakError):
        bf.backtest(Rule(lag=-1), MARKET)


def test_an_honest_memo_changes_nothing():
    class Trend(BySignal):
        def signals(self, history):
            return {"s": history["return"].rolling(3).sum()}

    memo = {}

    class Memoised(Trend):
        def signals(self, history):
            return memo.setdefault("trend", super().signals(history))

    assert bf.backtest(Memoised(), MARKET).equity.equals(bf.backtest(Trend(), MARKET).equity)


def test_the_audit_sees_a_memo_that_only_decide_uses():
    memo = {}

    class Memoised(bf.Strategy):
        def signals(self, history):
            memo.setdefault("mean", history["index"].mean())
            return {}

        def decide(self, view):
            return bf.long_short(memo["mean"] - view.latest("index"), 0.25)

    assert bf.audit(Memoised(), MARKET, cuts=1).findings["future removed"].verdict == "leak"
    pd.testing.assert_series_equal(memo["mean"], MARKET.frame("index").mean())


def unchecked(result):
    return " ".join(note for note in result.notes if "not checked" in note)


def test_a_statistic_in_a_global_is_named_by_the_run_and_the_audit():
    centre = PRICES.mean()

    class Global(BySignal):
        def signals(self, history):
            return {"s": centre - 100 * history["index"]}

    assert "look-ahead: centre." in unchecked(bf.backtest(Global(), MARKET))
    finding = bf.audit(Global(), MARKET, cuts=1).findings["foresight"]
    assert "'centre', which is the whole sample's mean of 'price'" in finding.detail


def test_a_table_given_to_the_market_is_named_by_the_run_and_the_audit():
    market = bf.Market.from_prices(PRICES, signals={"s": (PRICES.mean() - PRICES) / PRICES.std()})
    assert "look-ahead: s." in unchecked(bf.backtest(BySignal(), market))
    assert bf.audit(BySignal(), market, cuts=1).findings["foresight"].verdict == "leak"


def test_plain_parameters_and_quotes_get_no_note():
    class Plain(bf.Strategy):
        share: float = 1 / 3

        def decide(self, view):
            return bf.long_short(view.latest("return") / 3.141592653589793, self.share)

    assert not unchecked(bf.backtest(Plain(), bf.Market.from_prices(PRICES, fields={"volume": PRICES})))


def across(table):
    return table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0)


HINDSIGHT = {
    "z-score": lambda t: (t - t.mean()) / t.std(),
    "rounded z-score": lambda t: ((t - t.mean()) / t.std()).round(4),
    "demeaned": lambda t: t - t.mean(),
    "scaled": lambda t: t / t.std(ddof=0),
    "scaled to a volatility": lambda t: 0.1 * t / t.std(),
    "over its mean": lambda t: t / t.mean(),
    "robust": lambda t: (t - t.median()) / (t.quantile(0.75) - t.quantile(0.25)),
    "min-max": lambda t: (t - t.min()) / (t.max() - t.min()),
    "negated min-max": lambda t: (t.min() - t) / (t.max() - t.min()),
    "over its peak": lambda t: t / t.max(),
    "ranked": lambda t: -t.rank(pct=True),
    "winsorised": lambda t: t.clip(t.quantile(0.05), t.quantile(0.95), axis=1),
    "pooled z-score": lambda t: (t - t.stack().mean()) / t.stack().std(),
    "pooled min-max": lambda t: (t - t.stack().min()) / (t.stack().max() - t.stack().min()),
    "pooled rank": lambda t: t.stack().rank().unstack(),
    "pooled winsorising": lambda t: t.clip(*t.stack().quantile([0.02, 0.98])),
    "one series": lambda t: (t.S0 - t.S0.mean()).to_frame(),
    "carried": lambda t: (t - t.mean()).resample("D").ffill(),
}
HONEST = {
    "prices": lambda t: t,
    "from 1": lambda t: t / t.iloc[0],
    "rounded returns": lambda t: t.pct_change().round(3),
    "across assets": across,
    "change in a z-score": lambda t: across(t.pct_change()).diff(),
    "ranks across assets": lambda t: t.pct_change().rank(axis=1, pct=True),
    "min-max across assets": lambda t: t.sub(t.min(axis=1), axis=0).div(np.ptp(t, axis=1), axis=0),
    "winsorised across assets": lambda t: t.clip(t.quantile(0.1, axis=1), t.quantile(0.9, axis=1), axis=0),
    "fixed bounds": lambda t: t.pct_change().clip(-0.08, 0.08),
    "expanding z-score": lambda t: (t - t.expanding().mean()) / t.expanding().std(),
    "expanding rank": lambda t: t.expanding().rank(pct=True),
    "rolling min-max": lambda t: (t - t.rolling(24).min()) / (t.rolling(24).max() - t.rolling(24).min()),
    "drawdown": lambda t: t / t.cummax(),
    "rolling high": lambda t: t.rolling(3).max(),
    "rolling median": lambda t: t.rolling(5).median(),
    "sign": lambda t: np.sign(t.diff()),
    "age": lambda t: t.notna().cumsum().astype(float),
    "empty": lambda t: t * np.nan,
}


@pytest.mark.parametrize("name", HINDSIGHT)
def test_a_table_made_on_the_whole_sample_shows_it(name):
    assert all(whole_sample_mark(HINDSIGHT[name](walks(seed)).to_numpy()) for seed in range(3))


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_table_shows_nothing(name):
    shapes = [(40, 3), (60, 1), (120, 12), (500, 40)]
    tables = [HONEST[name](walks(seed, *shape)) for seed in range(4) for shape in shapes]
    assert {whole_sample_mark(table.to_numpy()) for table in tables} == {None}


@pytest.mark.parametrize("tied_from", [0, 0.52])
def test_pooled_ranks_show_even_if_nearly_half_are_tied(tied_from):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 40))).stack()
    low, high = values.quantile([tied_from, tied_from + 0.46])
    ranks = values.mask(values.between(low, high), low).rank().unstack()
    assert whole_sample_mark(ranks.to_numpy()) == "ranked"
