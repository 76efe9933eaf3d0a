"""The standard tables, against plain pandas, statsmodels, linearmodels and planted effects."""

import numpy as np
import pandas as pd
import pytest

import btfactor as bf
from btfactor.analysis.factors import correlations
from btfactor.analysis.factors.fama_macbeth import mean_slopes
from btfactor.analysis.significance import adjusted_p_values

study = bf.factor_study
MONTHS = pd.date_range("2010-01-31", periods=40, freq="ME")
DAYS = pd.bdate_range("2018-01-01", "2020-12-31")
NAMES = [f"A{number:02d}" for number in range(60)]
EXCHANGE = pd.Series(np.resize(["NYSE", "NASDAQ", "AMEX"], 60), NAMES, name="exchange")


def noise(seed, dates=MONTHS, gaps=0.0):
    random = np.random.default_rng(seed)
    values = pd.DataFrame(random.normal(size=(len(dates), len(NAMES))), dates, NAMES)
    return values.mask(random.random(values.shape) < gaps)


RETURNS = 0.05 * noise(0)
CAPS = np.exp(0.2 * noise(1) + np.linspace(0, 3, 60)).mask(noise(2) > 2)
FIELDS = {"market_cap": CAPS, "a": noise(3, gaps=0.1), "b": (noise(3) + noise(4, gaps=0.1)).round(1)}
MARKET = bf.Market.from_returns(RETURNS, fields=FIELDS, groups=EXCHANGE)


def long_table(weighting="equal"):
    """A row for each name and month of return, with what was known a month before."""
    table = pd.DataFrame({name: values.shift(1).stack() for name, values in FIELDS.items()})
    table["return"] = RETURNS.stack()
    table["weight"] = table["market_cap"] if weighting == "value" else 1.0
    table["nyse"] = table.index.get_level_values(1).map(EXCHANGE) == "NYSE"
    return table.rename_axis(["date", "asset"]).dropna(subset="weight").reset_index()


def cut(table, score, shares, within, setters):
    def quantile(part):
        cuts = part.loc[setters[part.index], score].quantile(shares).to_numpy()
        return 1 + (part[score].to_numpy()[:, None] > cuts + 1e-12).sum(axis=1)

    return pd.concat([pd.Series(quantile(part), part.index) for _, part in table.groupby(within)])


def weighted_means(table, keys):
    sums = (
        table.assign(earned=table["return"] * table["weight"])
        .groupby(["date", *keys])[["earned", "weight"]]
        .sum()
    )
    return (sums["earned"] / sums["weight"]).unstack(keys).sort_index(axis=1)


@pytest.mark.parametrize("weighting", ["equal", "value"])
@pytest.mark.parametrize("breakpoints", [{"exchange": "NYSE"}, (RETURNS < 9) & (EXCHANGE == "NYSE"), None])
def test_a_sort_on_breakpoints_is_that_of_pandas(weighting, breakpoints):
    table = long_table(weighting).dropna(subset="b")
    table["quantile"] = cut(table, "b", [0.3, 0.7], "date", table["nyse"] | (breakpoints is None))
    expected = weighted_means(table, ["quantile"])
    ours = study("b", MARKET, quantiles=[0.3, 0.7], weighting=weighting, breakpoints=breakpoints)
    assert ours.quantile_returns.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(ours.quantile_returns, expected, atol=1e-12)


def test_value_weighted_quantiles_and_their_turnover_are_what_the_ledger_books():
    caps = CAPS.ffill().bfill()
    signal = noise(5)
    market = bf.Market.from_returns(RETURNS, fields={"market_cap": caps})

    class Follower(bf.Strategy):
        def decide(self, view):
            quantile = pd.qcut(signal.loc[view.date], 5, labels=False)
            top = caps.loc[view.date] * (quantile == 4)
            bottom = caps.loc[view.date] * (quantile == 0)
            return (top / top.sum() - bottom / bottom.sum()) / 2

    ours = study(signal, market, weighting="value")
    run = bf.backtest(Follower(), market)
    np.testing.assert_allclose(
        ours.spread["signal"] / 2, run.equity.pct_change()[ours.spread.index], atol=1e-12
    )
    traded = run.trades["weight"].abs().groupby(run.trades["date"]).sum()
    np.testing.assert_allclose(ours.turnover["signal"][1:], traded[ours.turnover.index[1:]], atol=1e-12)


def test_a_slip_in_a_caps_unit_does_not_take_over_its_quantile():
    caps = (1 + RETURNS).cumprod()
    wrong = caps.copy()
    wrong.iloc[20, 0] *= 1000
    right, slipped = (
        study(noise(5), bf.Market.from_returns(RETURNS, fields={"market_cap": each}), weighting="value")
        for each in (caps, wrong)
    )
    pd.testing.assert_frame_equal(right.quantile_returns, slipped.quantile_returns)


@pytest.mark.parametrize("dependent", [False, True])
def test_a_double_sort_is_that_of_pandas(dependent):
    table = long_table("value").dropna(subset=["a", "b"])
    table["control"] = cut(table, "a", [0.5], "date", table["nyse"])
    table["quantile"] = cut(
        table, "b", [0.3, 0.7], ["date", "control"] if dependent else "date", table["nyse"]
    )
    options = {"weighting": "value", "breakpoints": {"exchange": "NYSE"}, "dependent": dependent}
    ours = study("b", MARKET, quantiles=[0.3, 0.7], control="a", control_quantiles=2, **options)
    np.testing.assert_allclose(
        ours.double_sort["b"], weighted_means(table, ["control", "quantile"]), atol=1e-12
    )
    assert ours.double_sort_names.sum(axis=1).tolist() == table.groupby("date").size().tolist()


def test_a_double_sorts_rows_and_columns_add_up_though_cells_are_sometimes_empty():
    ours = bf.factor_study("b", MARKET, quantiles=3, control="a")
    cells = ours.double_sort["b"]
    full = cells.dropna()
    assert 8 < len(full) < len(cells)

    means = ours.double_sort_means.loc["b"]

    np.testing.assert_allclose(means.iloc[:3, :3], full.mean().unstack())
    figures = means[[1, 2, 3, "spread"]]
    np.testing.assert_allclose(figures.loc["mean"], figures.drop("mean").mean())
    np.testing.assert_allclose(means["spread"], means[3] - means[1])
    assert f"Only {len(full)} of the {len(cells)} periods count" in ours.page.html


@pytest.mark.parametrize("weighting", ["equal", "value"])
def test_the_sides_are_measured_from_the_mean_of_all_sorted_names(weighting):
    table = long_table(weighting).dropna(subset="b")
    table["quantile"] = cut(table, "b", [0.1, 0.7], "date", table["weight"] > 0)
    quantiles = weighted_means(table, ["quantile"])
    mean = weighted_means(table.assign(all=0), ["all"])[0]
    ours = study("b", MARKET, quantiles=[0.1, 0.7], weighting=weighting).summary.loc["b"]
    assert ours["long_side"] == pytest.approx((quantiles[3] - mean).mean())
    assert ours["short_side"] == pytest.approx((mean - quantiles[1]).mean())


def test_a_rank_ic_that_earns_nothing_is_shown_up():
    """Calm names beat the median name, as the wild ones are skewed. All have the same mean."""
    wildness = np.linspace(0.2, 1, 60)
    returns = 0.01 * (np.exp(wildness * noise(0, DAYS) - wildness**2 / 2) - 1)
    calm = pd.DataFrame([-wildness] * len(DAYS), DAYS, NAMES)
    ours = study(calm, bf.Market.from_returns(returns), rebalance="daily").summary.iloc[0]
    assert ours["rank_ic_t"] > 20
    assert ours["ic"] < ours["rank_ic"] / 3
    assert ours[["long_side_t", "short_side_t"]].abs().max() < 2.5


def test_the_plain_decay_is_that_of_pandas():
    expected = [noise(5).corrwith(RETURNS.shift(-later), axis=1).mean() for later in range(1, 13)]
    np.testing.assert_allclose(study(noise(5), MARKET).plain_decay.iloc[0], expected)


def test_an_annual_alpha_and_a_monthly_spread_say_so():
    factors = 0.03 * noise(8).iloc[:, :1].set_axis(["Mkt-RF"], axis=1)
    ours = study(noise(5), bf.Market.from_returns(RETURNS, factors=factors))
    assert set(ours.tables["alphas"]["unit"]) == {"alpha a year"}
    assert ours.tables["summary"]["unit"].item() == "spread, sides and turnover a month"
    assert ours.summary["annual_spread"].item() == pytest.approx(12 * ours.spread["signal"].mean())


def test_a_control_takes_away_what_a_factor_only_borrows():
    true = noise(6)
    market = bf.Market.from_returns(RETURNS + 0.01 * true.shift(1).fillna(0))
    factors = {"true": true, "proxy": true + 1.5 * noise(7)}
    ours = study(
        factors, market, control=true, quantiles=2, control_quantiles=10, dependent=True, fama_macbeth=True
    )
    assert ours.summary.loc["proxy", "spread_t"] > 3
    assert abs(ours.double_sort_means.loc[("proxy", "mean"), "t"]) < 2.5
    assert ours.fama_macbeth.loc["true", "slope"] == pytest.approx(0.01, abs=0.003)
    assert abs(ours.fama_macbeth.loc["proxy", "t"]) < 2.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lags", [0, 3, None])
def test_fama_macbeth_agrees_with_linearmodels(lags):
    from linearmodels import FamaMacBeth

    table = long_table().dropna().set_index(["asset", "date"]).assign(intercept=1.0)
    terms = ["intercept", "a", "b", "market_cap"]
    theirs = FamaMacBeth(table["return"], table[terms]).fit("kernel", bandwidth=3 if lags is None else lags)
    ours = study("a", MARKET, fama_macbeth=terms[1:], lags=lags)
    np.testing.assert_allclose(ours.fama_macbeth["slope"], theirs.params, rtol=1e-9)
    np.testing.assert_allclose(ours.fama_macbeth["error"], theirs.std_errors, rtol=1e-9)
    np.testing.assert_allclose(ours.slopes, theirs.all_params.loc[ours.slopes.index], atol=1e-12)


def test_collinear_regressors_are_refused():
    with pytest.raises(bf.InputError, match="mix of the others"):
        study({"one": noise(1), "two": 2 * noise(1)}, MARKET, fama_macbeth=True)


def test_correlations_are_the_mean_of_spearmans(monkeypatch):
    factors = {"one": noise(1), "two": (noise(1) + noise(2)).round(), "flat": 0 * noise(1)}
    expected = factors["one"].corrwith(factors["two"], axis=1, method="spearman")[:-1]
    ours = study(factors, MARKET).correlations
    assert ours.loc["one", "two"] == pytest.approx(expected.mean(), abs=1e-5)
    assert ours.loc["two", "two"] == pytest.approx(1)
    assert ours["flat"].isna().all()
    monkeypatch.setattr(correlations, "_MOST_RANKS", 1)
    monkeypatch.setattr(correlations, "_FEWEST_DATES", 2)
    ends = study(factors, MARKET).correlations.loc["one", "two"]
    assert ends == pytest.approx(expected.iloc[[0, -1]].mean(), abs=1e-5)


def test_alphas_agree_with_statsmodels():
    import statsmodels.api as sm

    factors = 0.03 * noise(8).iloc[:, :2].set_axis(["Mkt-RF", "SMB"], axis=1)
    cash = pd.Series(np.linspace(0.001, 0.004, 40), MONTHS)
    ours = study(noise(5), bf.Market.from_returns(RETURNS, factors=factors, risk_free=cash), lags=2)
    # The tables join the factors by date alone.
    joined = factors.join([ours.quantile_returns["signal"], ours.spread], how="inner")
    for label, excess in (2, joined[2] - cash[joined.index]), ("spread", joined["signal"]):
        model = sm.OLS(excess, sm.add_constant(joined[list(factors)]))
        fit = model.fit(cov_type="HAC", cov_kwds={"maxlags": 2, "use_correction": True})
        row = ours.alphas.loc["signal", label] if label == "spread" else ours.alphas.iloc[label - 1]
        expected = [12 * fit.params["const"], fit.tvalues["const"], fit.params["SMB"]]
        assert row[["alpha", "alpha_t", "beta_SMB"]].tolist() == pytest.approx(expected)


def two_kinds_of_stock(monthly):
    """Half of the names are a factor, and the rest are cash that earns 1 bp a day."""
    daily = 0.01 * noise(9, DAYS).iloc[:, 0]
    score = pd.DataFrame([np.arange(60) >= 30] * len(DAYS), DAYS, NAMES).astype(float)
    returns = score.mul(daily, axis=0) + (1 - score) * 1e-4
    factor = (1 + daily).resample("ME").prod() - 1 if monthly else daily
    return score, bf.Market.from_returns(returns, factors=factor.to_frame("MKT"))


@pytest.mark.parametrize("monthly", [True, False])
@pytest.mark.parametrize(
    "rebalance", ["daily", "weekly", "monthly", "month start", "2 weeks", 7, "quarterly"]
)
def test_a_quantile_that_is_the_factor_has_no_alpha_on_any_schedule(monthly, rebalance):
    score, market = two_kinds_of_stock(monthly)
    alphas = study(score, market, quantiles=2, rebalance=rebalance, delay=2).alphas.loc["signal"]
    assert alphas.loc[2, ["alpha", "beta_MKT", "r_squared"]].tolist() == pytest.approx([0, 1, 1], abs=1e-9)
    assert alphas.loc[1, "alpha"] == pytest.approx(261e-4, rel=0.03)


def test_monthly_factors_on_daily_bars_are_no_assets_and_never_early(tmp_path):
    _, market = two_kinds_of_stock(monthly=True)
    assert "MKT" not in market.assets
    assert market.until("2019-06-27").monthly_factors.index[-1] == pd.Timestamp("2019-05-31")
    market.frame("return").to_csv(tmp_path / "returns.csv")
    market.frame("return").iloc[:, -1].rename("Mom").to_csv(tmp_path / "daily.csv")
    market.monthly_factors.to_period("M").to_timestamp().to_csv(tmp_path / "monthly.csv")
    read = bf.read_market(tmp_path, returns="returns.csv", factors=["monthly.csv", "daily.csv"])
    pd.testing.assert_frame_equal(read.monthly_factors, market.monthly_factors, check_names=False)
    assert read.assets[read.is_factor].tolist() == ["Mom"]


@pytest.mark.parametrize(
    ("terms", "decided", "earned"),
    [
        ({"rebalance": "monthly"}, "2018-02-28", "2018-03-31"),
        ({"rebalance": "month start"}, "2018-03-01", "2018-03-31"),
        ({"rebalance": "monthly", "delay": 15}, "2018-02-28", "2018-04-20"),
        ({"rebalance": "quarterly"}, "2018-03-30", "2018-06-30"),
        ({"rebalance": "2 weeks"}, "2018-02-16", "2018-03-02"),
        ({"rebalance": "daily"}, "2018-02-09", "2018-02-13"),
        ({"rebalance": 3, "delay": 0}, "2018-02-09", "2018-02-14"),
        ({"rebalance": ["2018-03-07", "2018-05-09", "2018-06-05"]}, "2018-03-07", "2018-05-10"),
    ],
)
def test_scores_go_by_their_date_and_returns_by_their_periods_end(terms, decided, earned):
    market = bf.Market.from_returns(0.01 * noise(0, DAYS[:200]))
    ours = study(noise(1, DAYS[:200]), market, start="2018-02-09", **terms)
    assert ours.rank_ic.index[0] == pd.Timestamp(decided)
    assert ours.spread.index[0] == pd.Timestamp(earned)


@pytest.mark.parametrize("shared", [0.0, 0.9])
def test_luck_survives_one_time_in_twenty_however_alike_the_factors(shared, monkeypatch):
    monkeypatch.setattr("btfactor.analysis.significance.RESAMPLES", 199)
    random = np.random.default_rng(0)
    alarms = 0
    for seed in range(600):
        returns = shared * random.standard_t(4, (120, 1)) + (1 - shared) * random.standard_t(4, (120, 30))
        alarms += adjusted_p_values(pd.DataFrame(returns), seed).min() <= 0.05
    assert 0.025 < alarms / 600 < 0.07


def test_a_planted_factor_survives_and_its_copies_cost_nothing():
    true = noise(6)
    market = bf.Market.from_returns(RETURNS + 0.01 * true.shift(1).fillna(0))
    ours = study({"short": -true} | {f"noise {seed}": noise(seed) for seed in range(10, 20)}, market)
    assert ours.survivors == ["short"]
    spread = ours.spread.iloc[:, 1]
    copies = adjusted_p_values(pd.concat([spread] * 50, axis=1, ignore_index=True), 0)
    assert (copies == adjusted_p_values(spread.to_frame(), 0).item()).all()


@pytest.mark.parametrize("end", ["2018-01-20", "2018-02-20"])
def test_a_study_without_a_whole_month_has_no_alphas_on_monthly_factors(end):
    score, market = two_kinds_of_stock(monthly=True)
    ours = study(score, market, quantiles=2, rebalance="daily", end=end)
    assert ours.alphas.empty
    assert any("no alphas" in note for note in ours.notes)


def test_slopes_are_adjusted_for_their_number_as_by_statsmodels():
    from statsmodels.stats.multitest import multipletests

    slopes = pd.DataFrame(np.random.default_rng(1).normal(np.linspace(0.4, 0, 11), size=(120, 11)))
    table = mean_slopes(slopes, None)
    theirs = multipletests(table["p_value"].iloc[1:], method="holm")[1]
    np.testing.assert_allclose(table["adjusted_p"], [np.nan, *theirs])
