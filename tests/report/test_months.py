import numpy as np
import pytest
from full_market import COSTS, LIMITS, full_market
from report_runs import block, holding, random_returns

import btfactor as bf
from btfactor.analysis.performance import monthly_contributions
from btfactor.strategies.reversal import Reversal


def compounded(run):
    returns = run.measured["return"]
    return (1 + returns).groupby([returns.index.year, returns.index.month]).prod() - 1


def added_up(run):
    parts = monthly_contributions(run)
    return parts.assets.sum(axis=1) + parts.interest + parts.costs


@pytest.mark.parametrize("timing", [{"delay": 0}, {"delay": 2}, {"fill": "open"}])
def test_the_parts_of_a_month_add_up_to_its_return_under_every_friction(timing):
    terms = {"start": "2023-07-31", "rebalance": "weekly", "capital": 1e8, "stale_exit_return": -0.3}
    run = bf.backtest(Reversal(fraction=0.3), full_market(), costs=COSTS, limits=LIMITS, **terms, **timing)
    np.testing.assert_allclose(added_up(run), compounded(run), atol=1e-12)


@pytest.mark.parametrize("frequency", ["daily", "weekly", "monthly"])
def test_they_add_up_in_the_month_of_a_ruin(frequency):
    returns = random_returns(frequency, 60)
    returns.iloc[40, 0] = -0.7
    run = holding(returns, {"A": 2.0, "B": -0.5}, {"risk_free": 0.03}, costs={"trade_bps": 30})
    assert run.about["ruined"]
    np.testing.assert_allclose(added_up(run), compounded(run), atol=1e-12)


def test_a_month_lists_the_largest_names_and_sums_the_others():
    names = [f"S{number}" for number in range(1, 16)]
    returns = random_returns("monthly", 4, names) * 0
    returns.iloc[2] = np.arange(1, 16) / 100
    weights = dict.fromkeys(names, 0.1) | {"S1": -0.5}

    table = block(bf.tear_sheet(holding(returns, weights)), "Net return by month")

    title, (totals, winners, losers), *_ = table.details[2020, "Feb"]
    assert title == "February 2020: 11.40% net"
    assert totals.rows[:2] == [("Winners (14)", "11.90%"), ("Losers (1)", "\N{MINUS SIGN}0.50%")]
    assert [winners.rows[0], winners.rows[-1]] == [
        ("S15", "10.00%", "1.50%"),
        ("4 others", "40.00%", "1.40%"),
    ]
    assert losers.rows == [("S1", "\N{MINUS SIGN}50.00%", "\N{MINUS SIGN}0.50%")]
