"""Caveats and events, and the figures that a tear sheet must not blur."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_runs import block, blocks, holding, lines, random_returns, text

import btfactor as bf
from btfactor.analysis.performance import largest_weights
from btfactor.cli.metrics import print_run
from btfactor.data.notes import Gravity, Note
from btfactor.report.caveats import caveats
from btfactor.report.tearsheet.record import events_section
from btfactor.results.caveats import Unpriced, stale_exits
from btfactor.strategies.momentum import Momentum


def with_a_stale_exit(weight, held=0.6, **terms):
    returns = random_returns("monthly", 60)
    returns.iloc[20:, 1] = np.nan
    return holding(returns, {"A": held, "B": np.where(np.arange(60) < 22, weight, 0.0)}, **terms)


def titles(run):
    return [caution.title for caution in caveats(run)]


def test_the_page_the_terminal_and_the_notebook_say_each_thing_once(capsys):
    run = with_a_stale_exit(0.4, held=np.resize([0.6, 0.1], 60))
    print_run(run)
    assert titles(run) == ["Same-close fills", "No costs", "Stale exits", "Notes on the data"]
    for shown in (text(bf.tear_sheet(run)), capsys.readouterr().out, run._repr_html_()):
        for said in ("No costs were configured", "costs.trade_bps", "1 position had no quote"):
            assert shown.count(said) == 1
        assert "Unset costs" not in shown


def test_an_estimated_cost_is_told_once():
    returns = random_returns(periods=30)
    fees = (returns * 0 + 5).mask(returns > 0.01)
    run = holding(returns, {"A": 0.5, "B": 0.3}, {"fields": {"fee": fees}}, costs={"trade_bps": "fee"})
    assert "Estimated costs" in titles(run)
    assert text(bf.tear_sheet(run)).count("lacked a cost") == 1


@pytest.mark.parametrize(
    ("weight", "assumed", "told"), [(0.4, 0, True), (1e-4, 0, False), (0.4, -0.3, False)]
)
def test_a_caveat_that_changes_nothing_is_left_out_but_its_event_is_not(weight, assumed, told):
    run = with_a_stale_exit(weight, stale_exit_return=assumed)
    assert ("Stale exits" in titles(run)) == told
    assert "Stale exit" in events_section(run).blocks[0].frame["Event"].tolist()


@pytest.mark.parametrize(
    ("sharpe", "years", "change", "told"),
    [(5, 5, 0.02, False), (5, 5, 0.1, True), (0.5, 5, 0.02, True), (5, 50, 0.02, True)],
)
def test_a_change_is_judged_against_its_figure_and_its_noise(sharpe, years, change, told):
    noise = np.resize([0.01, -0.01], 12 * years)
    returns = pd.DataFrame({"A": np.append(0, noise + 0.01 * sharpe / 12**0.5)})
    run = holding(returns.set_axis(pd.date_range("1970-12-31", periods=len(returns), freq="ME")))
    losses = pd.Series(0.01 * change / 12**0.5, run.measured.index)
    caveat = list(stale_exits(Unpriced(1, 0, losses), run.about, run.measured, run.measure))
    assert bool(caveat) == told


def test_a_small_cost_that_moves_only_the_information_ratio_is_told():
    returns = random_returns(periods=2000)
    market = bf.Market.from_returns(returns, benchmark=(1 + returns["A"]).cumprod())
    weights = pd.DataFrame({"A": 0.99, "B": 0.01}, returns.index[:1])
    run = bf.replay(weights, market)
    active = run.measured["return"] - run.measured["benchmark"]
    paid = active - 0.001 * (active.index == active.index[0])
    ratios = [f"{each.mean() / each.std() * run.bars_per_year**0.5:.2f}" for each in (paid, active)]
    assert dict(caveats(run))["No costs"].endswith(
        f"bps, the information ratio would be {ratios[0]} instead of {ratios[1]}."
    )


def test_a_run_without_trades_has_no_caveat_on_trading():
    assert titles(holding(random_returns(), {"A": 0.0})) == ["No trades", "Notes on the data"]


def test_a_bias_in_the_data_stands_with_the_caveats():
    bias = Note("At length.", brief="Only survivors", gravity=Gravity.BIAS)
    run = holding(random_returns(periods=30), market={"notes": ["Read as percent.", bias]})
    assert dict(caveats(run))["Notes on the data"] == "Only survivors."


def test_a_loaded_run_names_the_biases_that_were_found_in_its_data(tmp_path):
    run = holding(random_returns("monthly", 60, [f"S{number}" for number in range(40)]))
    loaded = bf.load(bf.save(run, tmp_path / "run", report=False))
    for each in run, loaded:
        assert dict(caveats(each))["Notes on the data"].startswith("No asset ever stops")
    notices = dict(bf.compare({"many": loaded, "few": holding(random_returns("monthly", 60))}).notices())
    general, own = notices["Notes on the data"].splitlines()
    assert general.startswith("Read them") and own.startswith("many: No asset ever stops")


def test_many_events_are_cut_to_the_largest_and_the_rest_are_pointed_to():
    run = holding(random_returns())
    values = np.random.default_rng(0).permutation(np.linspace(0.11, 0.2, 20_000))
    details = [f"limits.position: A is at {value:.4g}, above 0.1" for value in values]
    events = {"date": run.equity.index[5], "kind": "limit_breach", "asset": "A", "value": values}
    run = replace(run, tables={**run.tables, "events": pd.DataFrame(events | {"detail": details})})

    [detail] = events_section(run).blocks[0].details.values()

    [listing] = detail.listings
    assert len(listing.rows) == 25 and listing.rows[0][1:] == ("A", "0.2", "0.1", "0.1")
    assert "of 20,000" in listing.note and "events.parquet" in listing.note


@pytest.mark.parametrize("delay", [0, 2])
def test_a_blocked_order_shows_what_was_asked_for_and_held(delay):
    returns = random_returns(periods=20) * 0
    returns.iloc[10 + delay, 0] = np.nan
    weights = pd.DataFrame({"A": [0.2, 0.5, 0.7]}, returns.index[[0, 10, 11]])
    run = bf.replay(weights, bf.Market.from_returns(returns), delay=delay)
    [detail] = events_section(run).blocks[0].details.values()
    assert detail.listings[0].rows == [
        (f"{returns.index[10 + delay]:%Y-%m-%d}", "A", "20.00%", "50.00%", "20.00%")
    ]


def test_names_that_tie_for_the_last_place_make_one_bar():
    weights = pd.Series([0.3, 0.2, 0.1, 0.05, 0.0, -0.02, *[-0.01] * 185, -0.001]).rename(str)
    shown = {"0": 0.3, "1": 0.2, "2": 0.1, "each of 185 names": -0.01, "5": -0.02}
    assert list(largest_weights(weights, 6).items()) == list(shown.items())
    assert largest_weights(weights.iloc[6:9], 6).index.tolist() == ["8", "7", "6"]
    assert largest_weights(weights * 0, 6).empty


def test_the_drawdown_tile_has_its_dates():
    returns = pd.DataFrame({"A": [0, 0.1, -0.2, -0.1, 0.2, 0.2]}, pd.bdate_range("2021-03-01", periods=6))
    assert "2021-03-02 to 2021-03-04 recovered 2021-03-08" in text(bf.tear_sheet(holding(returns)))
    assert "2021-03-02 to 2021-03-04 not recovered" in text(bf.tear_sheet(holding(returns.iloc[:5])))


def test_an_exposure_that_flips_is_drawn_as_means_and_a_steady_one_is_not():
    returns = random_returns("monthly", 121)
    flipping = bf.tear_sheet(holding(returns, {"A": np.resize([-1.0, 1.0, 1.0], 121)}))
    means = lines(flipping, "Exposure, mean of each quarter")
    assert means["Net"].tolist() == pytest.approx([1 / 3] * 40, abs=1e-5)
    assert blocks(flipping, "Positions held, mean of each quarter")
    assert len(lines(bf.tear_sheet(holding(returns)), "Exposure")) == 120


def test_a_funds_page_uses_one_word_for_one_thing():
    strategy = Momentum(lookback=60, skip=0, portfolio=bf.Optimal(tracking_error=0.1))
    run = bf.backtest(strategy, bf.synthetic_market(60, 1), limits={"long_only": True, "net": [1, 1]})
    page = bf.tear_sheet(run)
    sources = block(page, "Risk and return by factor").frame.index
    assert {"Specific", "Statistical factors"} <= set(sources) and "Selection" not in sources
    assert {"Selection", "Components"} <= set(run.tables["return_split"])
    assert {word.lower() for word in re.findall(r"(\w+) [Pp]eriods?\b", text(page))} == {"holding"}
