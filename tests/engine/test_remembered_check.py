import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.compute import spill
from btfactor.errors import LeakError

DATES = pd.bdate_range("2021-01-04", periods=150)
RETURNS = pd.DataFrame(np.random.default_rng(0).normal(0, 0.02, (150, 5)), DATES, list("ABCDE"))


def market(returns=RETURNS, size=1.0, level=1.0, unread=1.0):
    fields = {"size": RETURNS * 0 + size, "unread": RETURNS * 0 + unread}
    return bf.Market.from_returns(returns, fields=fields, series={"level": pd.Series(level, DATES)})


class Trend(bf.Strategy):
    lag: int = 0
    file: str | None = None

    def signals(self, history):
        print("pass")
        lag = self.lag if self.file is None else int(pd.read_csv(self.file).iat[0, 0])
        trend = history["return"].rolling(5).mean().shift(lag) * history["size"]
        return {"trend": trend.mul(history.series("level"), axis=0), "sign": np.sign(trend)}

    def decide(self, view):
        return np.nan_to_num(view.latest("trend") + view.window("sign", 3)[0] / 10)


@pytest.fixture
def passes(capsys):
    def count(strategy, data, **terms):
        bf.backtest(strategy, data, **terms)
        return capsys.readouterr().out.count("pass")

    return count


def test_a_repeat_run_makes_only_the_first_cut_and_gives_the_same_result(capsys):
    first = bf.backtest(Trend(), market())
    assert capsys.readouterr().out.count("pass") > 3
    again = bf.backtest(Trend(), market(unread=2.0), costs={"trade_bps": 0})
    assert capsys.readouterr().out.count("pass") == 2
    pd.testing.assert_frame_equal(again.weights, first.weights, check_exact=True)
    assert again.notes == first.notes


@pytest.mark.parametrize(
    ("strategy", "data", "terms"),
    [
        (Trend(lag=1), {}, {}),
        (Trend(), {"returns": RETURNS * 1.01}, {}),
        (Trend(), {"size": 2.0}, {}),
        (Trend(), {"level": 2.0}, {}),
        (Trend(), {}, {"start": "2021-03-01"}),
        (Trend(), {}, {"end": "2021-06-01"}),
        (Trend(), {}, {"cache": False}),
    ],
)
def test_any_change_is_checked_again_and_then_remembered(passes, strategy, data, terms):
    passes(Trend(), market())
    assert passes(strategy, market(**data), **terms) > 3
    assert (passes(strategy, market(**data), **terms) == 2) == terms.get("cache", True)


def test_a_leak_is_refused_every_time_also_when_a_file_brings_it(tmp_path):
    (file := tmp_path / "lag.csv").write_text("lag\n0\n")
    bf.backtest(Trend(file=str(file)), market())
    file.write_text("lag\n-1\n")
    for _ in range(2):
        with pytest.raises(LeakError):
            bf.backtest(Trend(file=str(file)), market())


class Hidden(bf.Strategy):
    def signals(self, history):
        return {"x": history["return"].shift(getattr(np, "hidden_lag", 0))}

    def decide(self, view):
        return np.nan_to_num(view.latest("x"))


def test_a_change_that_no_key_can_see_is_caught_by_the_values(monkeypatch):
    bf.backtest(Hidden(), market())
    monkeypatch.setattr(np, "hidden_lag", -1, raising=False)
    with pytest.raises(LeakError):
        bf.backtest(Hidden(), market())


@pytest.mark.parametrize("limit", [0, 7000])
def test_signals_on_disk_give_the_same_run_and_the_same_leaks(limit, monkeypatch):
    expected = bf.backtest(Trend(), market(), cache=False).weights
    monkeypatch.setattr(spill, "IN_MEMORY_BYTES", limit)
    for _ in range(2):
        pd.testing.assert_frame_equal(bf.backtest(Trend(), market()).weights, expected, check_exact=True)
    with pytest.raises(LeakError):
        bf.backtest(Trend(lag=-1), market())


def test_signals_stay_in_memory_if_there_is_no_disk(monkeypatch, tmp_path):
    expected = bf.backtest(Trend(), market(), cache=False).weights
    monkeypatch.setattr(spill, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    pd.testing.assert_frame_equal(bf.backtest(Trend(), market()).weights, expected)
