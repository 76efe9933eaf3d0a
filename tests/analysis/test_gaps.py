from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawn_runs import HEDGED_SEED, draw
from report_runs import holding, random_returns, text

import btfactor as bf

# Two years: A gains 1% a month, and B loses 2% a month and then gains 3%.
MONTHS = pd.date_range("2019-12-31", periods=25, freq="ME")
STEADY = pd.DataFrame({"A": 0.01, "B": [0.0, *[-0.02] * 12, *[0.03] * 12], "C": 0.0}, MONTHS)


def gap_of(first, second):
    return bf.compare({"one": first, "other": second}).gap("one", "other")


def assert_adds_up(comparison, first, second):
    gap = comparison.gap(first, second)
    metrics = comparison.table.loc[[first, second]]
    assert gap.annual == pytest.approx(-metrics["annual_return"].diff().iloc[1], abs=1e-10)
    for table in (gap.by_year, gap.by_cost, gap.by_side):
        assert table["part"].sum(skipna=False) == pytest.approx(gap.annual, abs=1e-10)
    assert gap.by_cost.iloc[0, :2].tolist() == pytest.approx(metrics["gross_annual_return"].tolist())
    assert ((1 + gap.by_year.iloc[:-1, :2]).prod() - 1).tolist() == pytest.approx(
        metrics["total_return"].tolist()
    )
    # Compounding is what is left, so the sides are held to the run's own gross returns too.
    dates = comparison.returns.index
    for column, name in {"first": first, "second": second}.items():
        bars = comparison.results[name].measured
        gross = bars["gross_return"][(bars.index > comparison.opening) & (bars.index <= dates[-1])]
        sides = gap.by_side[column].drop(["compounding", "costs"], errors="ignore")
        assert sides.sum() * comparison.measured[name]["years"].sum() == pytest.approx(gross.sum(), abs=1e-9)
    return gap


def test_years_and_sides_of_a_worked_example():
    gap = gap_of(holding(STEADY, {"A": 1.0, "B": -0.5}), holding(STEADY, {"A": 1.0}))

    years = [1.02**12 - 1.01**12, 0.995**12 - 1.01**12]
    annual = (1.02 * 0.995) ** 6 - 1.01**12
    assert gap.annual == pytest.approx(annual, rel=2e-3)
    assert gap.by_year["gap"].dropna().to_dict() == pytest.approx({"2020": years[0], "2021": years[1]})
    assert gap.by_year["part"].iloc[:2].tolist() == pytest.approx([each / 2 for each in years], rel=2e-3)
    assert list(gap.by_side.index) == ["long", "short", "compounding"]
    assert gap.by_side.loc["long"].tolist() == pytest.approx([0.12, 0.12, 0, 0], abs=2e-4)
    assert gap.by_side.loc["short"].tolist() == pytest.approx([-0.03, 0, -0.03, -0.03], abs=2e-4)
    assert list(gap.by_cost.index) == ["before costs"]


def test_each_cost_of_a_worked_example():
    flat = STEADY * 0
    # The only large trade is the first: 150% of equity at 1%. The short pays 2% a year on half of equity.
    dear = holding(flat, {"A": 1.0, "B": -0.5}, costs={"trade_bps": 100, "borrow_bps_per_year": 200})
    gap = gap_of(dear, holding(flat, {"A": 1.0}, costs={"trade_bps": 20}))

    costs = gap.by_cost
    assert list(costs.index) == ["before costs", "after commission", "after borrow"]
    assert costs["first"].tolist() == pytest.approx([0, -0.0075, -0.0175], abs=4e-4)
    assert costs["second"].tolist() == pytest.approx([0, -0.001, -0.001], abs=1e-5)
    assert costs["part"].tolist() == pytest.approx([0, -0.0065, -0.01], abs=4e-4)
    assert gap.by_side.at["costs", "part"] == pytest.approx(gap.annual)


def test_holdings_are_matched_by_name_and_side():
    other_market = STEADY.assign(D=0.0)[["D", "C", "B", "A"]]
    one = holding(STEADY, {"A": 0.6, "B": 0.4, "C": -0.2})
    other = holding(other_market, {"A": 0.3, "B": -0.1, "C": np.repeat([-0.5, 0.0], [12, 13]), "D": 0.35})

    holdings = gap_of(one, other).holdings

    shared = 0.3 + 0.2 / 2
    assert holdings["first"].tolist() == pytest.approx([1.2, shared, 0.1, shared / 1.2, 3, 1.5])
    assert holdings["second"].tolist() == pytest.approx([1.0, shared, 0.1, shared, 3.5, 1.5])


def test_a_run_against_itself_and_against_cash():
    run = holding(STEADY, {"A": 0.5, "B": -0.5})
    comparison = bf.compare({"run": run, "twin": run, "idle": holding(STEADY, {"A": 0.0})})
    same = comparison.gap("run", "twin")
    assert same.annual == 0 and same.holdings.loc["overlap"].tolist() == [1, 1]
    assert comparison.gap("run", "idle").holdings.loc["overlap"].fillna(-1).tolist() == [0, -1]
    assert "nan" not in text(comparison.page).replace("financing", "")
    with pytest.raises(bf.InputError, match="Did you mean 'twin'"):
        comparison.gap("run", "twni")


def test_only_the_common_dates_count_when_bars_differ():
    returns = random_returns(periods=500)
    before_july = returns.index < "2020-06-30"
    weights = {"A": np.where(before_july, 0.0, 0.8), "B": np.where(before_july, -1.0, 0.0)}
    daily = holding(returns, weights, {"risk_free": 0.03}, costs={"trade_bps": 30})
    months = (1 + returns).resample("ME").prod() - 1
    comparison = bf.compare({"daily": daily, "monthly": holding(months, start="2020-06-30")})

    gap = assert_adds_up(comparison, "daily", "monthly")

    assert gap.by_side.at["short", "first"] == 0
    assert gap.holdings.loc["overlap"].tolist() == pytest.approx([1, 0.8], abs=1e-3)


def test_a_ruin_adds_up():
    returns = random_returns(periods=300)
    returns.iloc[280, 1] = -0.7
    geared = holding(returns, {"B": 2.0}, costs={"trade_bps": 10})
    comparison = bf.compare({"geared": geared, "safe": holding(returns)})
    assert assert_adds_up(comparison, "geared", "safe").by_cost["first"].iloc[-1] == -1
    assert comparison.verdicts[0].startswith("Sharpe ratio: not tested")


@pytest.mark.parametrize("seed", [72, HEDGED_SEED, HEDGED_SEED + 1])
def test_any_run_adds_up(seed):
    """Between them, they have currencies, futures, hedges, blends, flows, holdings and fills at the open."""
    drawn = draw(seed)
    comparison = bf.compare({"drawn": drawn.run(), "plain": drawn.changed(costs={}, flows=None).run()})
    gap = assert_adds_up(comparison, "drawn", "plain")
    assert ("hedges" in gap.by_side.index) == (seed >= HEDGED_SEED)


@pytest.mark.parametrize("name", ["format_1", "format_1_with_source"])
def test_a_released_folder_adds_up(name):
    old = bf.load(Path(__file__).parents[1] / "workflow" / name)
    new = holding(pd.DataFrame(0.01, old.equity.index, old.weights.columns))
    assert_adds_up(bf.compare({"old": old, "new": new}), "old", "new")
