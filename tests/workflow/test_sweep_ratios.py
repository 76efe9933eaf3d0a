"""A fund's variants are ranked and tested against its benchmark."""

import json

import numpy as np
import pandas as pd
import pytest
from global_markets import staggered_market
from report_runs import text

import btfactor as bf
from btfactor.strategies.equal_weight import EqualWeight

FUND = bf.Settings(rebalance="daily", delay=0, limits=bf.Limits(active={"position": 1}))
PLAIN = bf.Settings(rebalance="daily", delay=0)


class Hold(bf.Strategy):
    asset: str = "index"

    def decide(self, view):
        return {self.asset: 1.0} if self.asset else {}


def returns_of(drift):
    """`calm` has half the index's risk and so the best Sharpe ratio. `skilled` steadily beats the index."""
    noise = np.random.default_rng(0).normal(size=(600, 6))
    noise[1:] -= noise[1:].mean(axis=0)
    index = drift + 0.01 * noise[:, 0]
    columns = {"index": index, "calm": drift + 0.005 * noise[:, 0]}
    columns["skilled"] = index + 0.0002 + 0.001 * noise[:, 1]
    columns |= {f"luck{number}": index + 0.001 * noise[:, number] for number in range(2, 6)}
    return pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=600))


def swept(returns, assets, settings=FUND, **options):
    weights = pd.DataFrame({"index": 1.0}, returns.index)
    market = bf.Market.from_returns(returns, benchmark={"weights": weights})
    return bf.sweep(Hold(), {"strategy.asset": assets}, market=market, settings=settings, jobs=1, **options)


def ratios(excess):
    return (excess.mean() / excess.std() * 261**0.5).tolist()


def test_a_fund_is_ranked_and_chosen_by_its_information_ratio(tmp_path):
    returns = returns_of(0.001)
    assets = ["calm", "skilled"]
    select = {"train": 300, "every": 100}
    sweep = swept(returns, assets, out=tmp_path, select=select)

    held = returns[assets].iloc[1:]
    active = held.sub(returns["index"].iloc[1:], axis=0)
    assert sweep.table["common_information_ratio"].tolist() == pytest.approx(ratios(active))
    assert sweep.table["common_sharpe"].tolist() == pytest.approx(ratios(held))
    assert (sweep.best, sweep.deflated.best, set(sweep.choices["variant"])) == (2, 2, {2})
    assert f"Variant 2 has the best information ratio, {ratios(active)[1]:.2f}" in text(sweep.page)
    assert json.loads((tmp_path / "summary.json").read_text())["rank_by"] == "information_ratio"

    by_sharpe = swept(returns, assets, rank_by="sharpe", select=select)
    assert (by_sharpe.best, set(by_sharpe.choices["variant"])) == (1, {1})


def test_the_markets_premium_does_not_make_a_fund_significant():
    returns = returns_of(0.002)
    assets = ["luck2", "luck3", "luck4", "luck5"]
    over_cash = swept(returns, assets, PLAIN, rank_by="sharpe")
    assert over_cash.deflated.significant and "Tested against cash" in text(over_cash.page)
    for sweep in (swept(returns, assets), swept(returns, assets, PLAIN)):
        assert not sweep.deflated.significant and "Tested against cash" not in text(sweep.page)


class Picks(bf.Strategy):
    """Random long positions, but for `always`."""

    draw: int = 0
    size: float = 1.0
    always: str = ""

    def decide(self, view):
        weights = np.random.default_rng([self.draw, view.bar]).dirichlet(np.ones(len(view.assets)))
        return self.size * (weights + (view.assets == self.always) / 2)


@pytest.mark.parametrize("benchmark", ["equal_weight", None])
@pytest.mark.parametrize(
    ("size", "drift"), [(1, 0.002), (0.2, 0.002), (2, 0.002), (0.5, -0.002), (-1, -0.002)]
)
def test_random_picks_get_no_credit_for_the_market(size, drift, benchmark):
    random = np.random.default_rng(0)
    values = drift + 0.01 * random.normal(size=(700, 1)) + 0.01 * random.normal(size=(700, 8))
    returns = pd.DataFrame(values, pd.bdate_range("2020-01-01", periods=700), list("ABCDEFGH"))
    returns["A"] += np.sign(size) * 0.002
    market = bf.Market.from_returns(returns, benchmark=benchmark)

    def sweep(**given):
        return bf.sweep(Picks(size=size, **given), {"strategy.draw": [0, 1, 2]}, market=market, jobs=1)

    luck = sweep()
    assert luck.table["sharpe"].abs().min() > 1.5
    assert (luck.rank_by, luck.deflated.significant) == ("appraisal_ratio", False)
    assert luck.ranking.to_dict() == pytest.approx(luck.table["appraisal_ratio"].to_dict())
    assert "Tested against the market" in text(luck.page)
    assert sweep(always="A").deflated.significant


def test_a_book_that_ignores_the_market_is_ranked_by_its_sharpe_ratio():
    returns = returns_of(0.001)
    returns["apart"] = returns["luck2"] - returns["index"]
    assert swept(returns, ["apart", ""], PLAIN).rank_by == "sharpe"


def test_a_choice_hedges_the_beta_of_its_own_window():
    returns = returns_of(0.001)
    returns.iloc[400:, 2] *= 3
    choices = swept(returns, ["skilled", "luck2"], PLAIN, select={"train": 300, "every": 100}).choices
    window = returns.loc[: choices.index[0]].tail(300)
    beta = np.polyfit(window["index"], window["skilled"], 1)[0]
    expected = ratios((window["skilled"] - beta * window["index"]).to_frame())
    assert choices.iloc[0].tolist() == pytest.approx([1, *expected])


def test_a_tracking_error_makes_a_fund():
    market = bf.synthetic_market(15, 3)
    vary = {"strategy.portfolio": [bf.Optimal(tracking_error=size) for size in (0.02, 0.04)]}

    class Low(bf.Strategy):
        def forecast(self, view):
            return -view.latest("return")

    assert bf.sweep(Low(), vary, market=market, jobs=1).rank_by == "information_ratio"


def test_cash_does_not_win_a_falling_market():
    sweep = swept(
        returns_of(-0.003),
        ["", "luck2", "luck3"],
        PLAIN,
        rank_by="information_ratio",
        select={"train": 300, "every": 100},
    )
    assert sweep.table.at[1, "information_ratio"] > 3
    assert 1 not in {*sweep.ranking.index, *sweep.choices["variant"]}


def test_earlier_trials_count_as_if_they_were_in_this_sweep(tmp_path):
    returns = returns_of(0.001)
    swept(returns, ["skilled", "luck2"], out=tmp_path, report=False)
    second = swept(returns, ["luck3", "luck4"], out=tmp_path, report=False)
    # The best of four unrelated normal draws is 1.029 on average.
    assert second.deflated.hurdle == pytest.approx(1.029 * (261 / 599) ** 0.5, rel=0.05)


def test_an_information_ratio_needs_a_benchmark():
    market = bf.Market.from_returns(returns_of(0.0))
    with pytest.raises(bf.InputError, match="variant 1 has no benchmark"):
        bf.sweep(Hold(), {"strategy.asset": ["calm"]}, market=market, rank_by="information_ratio", jobs=1)


@pytest.mark.parametrize("ratio", ["sharpe", "appraisal_ratio"])
def test_where_exchanges_close_apart_a_variant_is_ranked_by_its_own_runs_ratio(ratio):
    market = staggered_market(3, each=2, bars=500).replace(benchmark="equal_weight")
    assets = list(market.assets[[0, -1]])
    swept = bf.sweep(Hold(), {"strategy.asset": assets}, market=market, rank_by=ratio, jobs=1)
    own = [bf.backtest(Hold(asset=asset), market).metrics[ratio] for asset in assets]
    assert swept.table[f"common_{ratio}"].tolist() == pytest.approx(own)
    assert swept.deflated.sharpe == pytest.approx(max(own))


def test_a_global_books_ratio_in_a_sweep_includes_the_next_days_risk():
    swept = bf.sweep(EqualWeight(), {"seed": [1, 2]}, market=staggered_market(3, each=2, bars=500), jobs=1)
    returns = swept.returns(1)
    excess = returns["return"] - returns["risk_free"]
    variance = excess.var() + 2 * excess.cov(excess.shift())
    assert variance > 1.1 * excess.var()
    assert swept.table.at[1, "common_sharpe"] == pytest.approx(
        excess.mean() * (252 / variance) ** 0.5, rel=0.03
    )
