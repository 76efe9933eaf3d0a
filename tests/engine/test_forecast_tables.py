"""What a result says of its forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_runs import blocks

import btfactor as bf
from btfactor.analysis.inference import newey_west_mean
from btfactor.cli import main

NOISE = np.random.default_rng(0).normal(size=(2, 200, 50))
SCORES = pd.DataFrame(NOISE[0], pd.bdate_range("2020-01-01", periods=200), [f"A{n:02}" for n in range(50)])


def market(effect):
    """A score predicts the return of the second bar after it, and no other."""
    returns = 0.01 * (NOISE[1] + effect * SCORES.shift(2).fillna(0))
    return bf.Market.from_prices((1 + returns).cumprod())


class Given(bf.Strategy):
    def forecast(self, view):
        return SCORES.loc[view.date]


class Stopped(Given):
    def watch(self, view):
        return bf.adjust(0, where=["A07"]) if view.date == SCORES.index[30] else None


@pytest.mark.parametrize(
    ("effect", "delay", "peak"), [(0.3, 1, 0), (0.3, 0, 1), (0.3, 2, None), (0, 1, None)]
)
def test_a_planted_effect_shows_where_the_delay_puts_it(effect, delay, peak):
    tables = bf.backtest(Given(), market(effect), rebalance="daily", delay=delay).tables
    expected = [0.27 * (lag == peak) for lag in range(12)]
    np.testing.assert_allclose(tables["forecast_decay"]["ic"], expected, atol=0.035)
    assert (abs(newey_west_mean(tables["forecast_ic"]["ic"]).t) > 3) == (peak == 0)
    if peak == 0:
        # The means of a normal's fifths.
        fifths = 0.003 * np.array([-1.4, -0.53, 0, 0.53, 1.4])
        np.testing.assert_allclose(tables["forecast_quantiles"].mean(), fifths, atol=6e-4)


def test_ic_and_transfer_agree_with_pandas_and_are_saved(tmp_path):
    data = market(0.3)
    result = bf.backtest(Given(), data, rebalance="weekly", limits=bf.Limits(turnover=0.3))
    found = bf.load(bf.save(result, tmp_path / "run")).tables["forecast_ic"]
    filled = pd.DataFrame(data.bridged("index"), data.dates, data.assets).shift(-1).loc[found.index]
    scores = SCORES.loc[found.index]
    ahead = filled.shift(-1) / filled
    np.testing.assert_allclose(found["ic"], scores.rank(axis=1).corrwith(ahead.rank(axis=1), axis=1))
    np.testing.assert_allclose(found["plain_ic"], scores.corrwith(ahead, axis=1))
    transfer = scores.rank(axis=1).corrwith(result.achieved, axis=1).reindex(found.index)
    np.testing.assert_allclose(found["transfer"], transfer)
    assert found["transfer"].mean() < 0.5
    np.testing.assert_allclose(found["transfer_requested"], 0.70, atol=0.005)
    assert "Decay of the IC" in (tmp_path / "run/report.html").read_text()


def test_the_tear_sheet_shows_which_side_earned():
    """The ten lowest scores lose 1% a bar, and no others differ. The mean loses 0.2%."""
    lowest = SCORES.rank(axis=1).le(10).shift(1, fill_value=False)
    data = bf.Market.from_prices((1 - 0.01 * lowest).cumprod())
    result = bf.backtest(Given(), data, rebalance="daily", delay=0)
    tiles = {
        tile.label: tile.value
        for each in blocks(bf.tear_sheet(result))
        for tile in getattr(each, "tiles", ())
    }
    assert [tiles[name] for name in ("Long side", "Short side")] == ["0.20%", "0.80%"]
    # A normal score's correlation with being outside its lowest fifth.
    assert float(tiles["Plain IC"]) == pytest.approx(0.70, abs=0.01)


def test_a_folder_with_only_the_rank_ic_still_has_a_tear_sheet():
    result = bf.backtest(Given(), market(0.3), rebalance="weekly")
    older = {name: result.tables[name].drop(columns="plain_ic") for name in ("forecast_ic", "forecast_decay")}
    html = bf.tear_sheet(replace(result, tables={**result.tables, **older})).html
    assert "Rank IC" in html and "Plain IC" not in html


def test_explain_gives_scores_and_tells_an_adjustment_from_a_rebalance(tmp_path, capsys):
    data = market(0)
    result = bf.backtest(Stopped(), data, rebalance="monthly")
    month = bf.explain(result, "2020-02-03", rerun=False)
    assert (month.kind, month.until) == ("rebalance", pd.Timestamp("2020-03-02"))
    assert month.signals["Stopped: rank of 50"].idxmin() == SCORES.loc["2020-01-31"].idxmax()
    assert "1 later adjustment" in month.notes[0]
    stop = bf.explain(result, SCORES.index[30], strategy=Stopped(), market=data)
    assert (stop.kind, stop.notes) == ("adjustment", [])
    assert stop.assets["requested"].dropna().to_dict() == {"A07": 0}
    assert stop.signals["Stopped: score on 2020-01-31"].tolist() == SCORES.loc["2020-01-31"].tolist()
    with pytest.raises(SystemExit):
        main(["explain", str(bf.save(result, tmp_path / "run", report=False)), "--date", "2020-02-12"])
    assert "that it adjusted" in capsys.readouterr().out


def test_explain_shows_a_rule_s_reasons_in_a_blend():
    data = market(0)
    blend = bf.Blend([(Given(portfolio=bf.TopK(5, 1)), 0.5, {"rebalance": "daily"}), (Stopped(), 0.5)])
    result = bf.backtest(blend, data, rebalance="monthly")
    found = bf.explain(result, "2020-02-20", strategy=blend, market=data)
    why = found.signals["Given: why"]
    assert why.value_counts().to_dict() == {"not chosen": 44, "kept": 4, "bought": 1, "sold": 1}
    assert set(found.assets["requested"].dropna().index) == set(why.index[why.isin(["bought", "sold"])])
    assert "Stopped: score on 2020-01-31" in found.signals
    assert "Decay of the IC" not in bf.tear_sheet(result)._repr_html_()


def test_the_tables_are_the_same_however_the_dates_are_split(monkeypatch):
    def tables():
        result = bf.backtest(Given(), market(0.3), rebalance="weekly")
        return [result.tables[f"forecast_{name}"] for name in ("ic", "decay", "quantiles")]

    whole = tables()
    monkeypatch.setattr("btfactor.engine.forecasts._BLOCK_DATES", 7)
    for split, expected in zip(tables(), whole, strict=True):
        pd.testing.assert_frame_equal(split, expected, check_exact=True)
