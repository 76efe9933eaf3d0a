"""The risk model against planted covariances, plain regressions and what real books went on to do."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from risk_books import SIGNALS, optimised_risk, random_bias, watch

import btfactor as bf
from btfactor.portfolio.risk.model import RiskModel

MODELS = {"statistical": RiskModel(), "fundamental": RiskModel(model="fundamental")}
DATES = pd.bdate_range("2018-01-01", periods=600)
NAMES = [f"A{number:03d}" for number in range(100)]
LAST = DATES[-3]


def planted(seed=0):
    """Returns with a market and one more factor, the loadings on that, and the true covariance."""
    random = np.random.default_rng(seed)
    loadings = np.column_stack([random.normal(1, 0.2, 100) * 0.01, random.normal(0, 0.008, 100)])
    own = random.uniform(0.008, 0.02, 100)
    returns = random.standard_normal((600, 2)) @ loadings.T + own * random.standard_normal((600, 100))
    return pd.DataFrame(returns, DATES, NAMES), loadings[:, 1], loadings @ loadings.T + np.diag(own**2)


def forecasts(market, model, **terms):
    seen = {}
    watch(market, model, lambda view, forecast: seen.update({view.date: forecast}), **terms)
    return seen


def volatilities(forecast):
    return forecast.volatility(np.eye(len(forecast.specific)))


def test_a_planted_factor_is_found_and_noise_is_not():
    returns, second, covariance = planted()
    forecast = forecasts(bf.Market.from_returns(returns), RiskModel(), start=LAST)[LAST]
    assert forecast.factors[:2] == ["Market", "Component 1"] and len(forecast.factors) <= 4
    assert abs(np.corrcoef(forecast.exposures[:, 1], second)[0, 1]) > 0.97
    ours = forecast.loadings @ forecast.loadings.T + np.diag(forecast.specific)
    for book in second, np.ones(100), np.linalg.solve(ours, np.ones(100)):
        assert forecast.volatility(book) == pytest.approx(np.sqrt(book @ covariance @ book), rel=0.2)


def test_own_exposures_give_the_factor_returns_of_a_weighted_regression():
    returns, second, covariance = planted()
    field = pd.DataFrame(np.tile(second * 1e9, (600, 1)), DATES, NAMES)
    market = bf.Market.from_returns(returns, fields={"oil": field})
    forecast = forecasts(market, RiskModel(exposures=("oil",), components=0), start=LAST)[LAST]
    assert forecast.factors == ["Market", "oil"]
    assert forecast.volatility(second) == pytest.approx(np.sqrt(second @ covariance @ second), rel=0.2)
    later = returns.iloc[-2].to_numpy().copy()
    later[:7] = np.nan
    fit = sm.WLS(later, sm.add_constant(second), forecast.describe()[1].weights, missing="drop").fit()
    assert forecast.factor_returns(later) * [1, 1e9] == pytest.approx(fit.params, rel=1e-5)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(("frequency", "years"), [("daily", 3), ("weekly", 10), ("monthly", 25)])
def test_the_bias_statistic_is_near_one_with_gaps_and_listings_on_any_bars(model, frequency, years):
    market = bf.synthetic_market(80, years, frequency, momentum=0, reversal=0)
    biases = random_bias(market, model, start=market.dates[len(market.dates) // 5])
    assert biases == pytest.approx(dict.fromkeys(biases, 1.0), abs=0.1)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_asset_has_risk_from_the_first_bar_and_each_split_adds_up(model):
    market = bf.synthetic_market(60, 2, factors=True)
    random = np.random.default_rng(0)

    def look(view, forecast):
        assert np.isfinite(forecast.loadings).all() and (forecast.specific > 0).all()
        assert volatilities(forecast)[~view.is_factor].min() > 0.003
        if view.bar % 25 == 24:
            weights = random.standard_normal(len(view.assets))
            parts = forecast.split_variance(weights)
            assert parts.sum() == pytest.approx(forecast.volatility(weights) ** 2)
            if view.bar > 100:
                assert parts["Specific"] == pytest.approx(weights**2 @ forecast.specific, rel=0.05)
            returns = market.returns[view.bar + 1, : len(weights)]
            assert forecast.split_return(weights, returns).sum() == pytest.approx(
                np.nansum(weights * returns)
            )

    watch(market, model, look)


def test_a_sectors_move_is_put_down_to_that_sector():
    market = bf.synthetic_market(80, 2, gaps=False)
    date = market.dates[-3]
    forecast = forecasts(market, RiskModel(model="fundamental", components=0), start=date)[date]
    inside = (market.groups["sector"] == "Sector C").to_numpy()
    parts = forecast.split_return(inside / inside.sum(), 0.01 + 0.05 * inside)
    assert parts["Market"] + parts["Sector C"] == pytest.approx(0.06, abs=1e-7)
    assert 0.04 < parts["Sector C"] < 0.05


@pytest.mark.parametrize("has_volume", [True, False])
def test_a_halted_name_does_not_look_riskless(has_volume):
    returns = planted()[0]
    free = volatilities(forecasts(bf.Market.from_returns(returns), RiskModel(), start=LAST)[LAST])
    volume = pd.DataFrame(1.0, DATES, NAMES)
    for name, since in enumerate([300, 1]):
        returns.iloc[since:, name] = 1e-7 * has_volume
        volume.iloc[since:, name] = 0.0
    market = bf.Market.from_returns(returns, fields={"volume": volume} if has_volume else {})
    halted = volatilities(forecasts(market, RiskModel(), start=LAST)[LAST])
    assert halted[0] == pytest.approx(free[0], rel=0.25)
    assert halted[1] > 0.9 * np.median(free)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_name_listed_since_the_estimate_is_a_risky_one_of_its_sector(model):
    returns = planted()[0]
    returns.iloc[:-4, -1] = np.nan
    market = bf.Market.from_returns(returns, groups=pd.Series(["Oil", "Banks"] * 50, NAMES))
    forecast = forecasts(market, model, start=LAST)[LAST]
    assert forecast.specific[-1] > np.median(forecast.specific)
    assert forecast.exposures[-1, 0] == pytest.approx(1, abs=0.1)
    if model.model == "fundamental":
        assert forecast.exposures[-1, forecast.factors.index("Banks")] == 1


def test_risk_follows_a_storm_before_the_next_estimate():
    returns = planted()[0]
    storm = DATES[DATES.to_period("M") == "2020-03"][:15]
    returns.loc[storm] *= 4
    seen = forecasts(bf.Market.from_returns(returns), RiskModel(), start="2020-02-27")
    before = seen[pd.Timestamp("2020-02-28")]
    assert (volatilities(seen[storm[-1]]) > 2 * volatilities(before)).all()


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_later_data_changes_no_forecast(model):
    market = bf.synthetic_market(50, 2, seed=3)
    whole = forecasts(market, model, rebalance="weekly")
    cut = forecasts(market.until(market.dates[290]), model, rebalance="weekly")
    assert len(cut) > 50
    for date in list(cut)[:-1]:
        np.testing.assert_array_equal(cut[date].loadings, whole[date].loadings)
        np.testing.assert_array_equal(cut[date].specific, whole[date].specific)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("names", [1, 2, 5])
def test_a_handful_of_names_keep_their_own_volatility(model, names):
    returns, _, covariance = planted()
    forecast = forecasts(bf.Market.from_returns(returns.iloc[:, :names]), model, start=LAST)[LAST]
    assert volatilities(forecast) == pytest.approx(np.sqrt(np.diag(covariance))[:names], rel=0.3)


def test_calibration_meets_a_target_that_a_factor_unknown_to_the_model_would_break():
    returns, second, _ = planted()
    arguments = bf.Market.from_returns(returns), RiskModel(components=0), {"hidden": lambda view: second}
    terms = {"start": DATES[100], "rebalance": "weekly"}
    assert optimised_risk(*arguments, calibrated=False, **terms)["hidden", "neutral"] > 2
    assert optimised_risk(*arguments, **terms)["hidden", "neutral"] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"styles": ("beta",)}, "Add model: fundamental"),
        ({"model": "fundamental", "sectors": "sectr"}, "sector"),
        ({"model": "fundamental", "styles": ("roe",)}, "roe needs"),
        ({"model": "fundamental", "most_sectors": 3}, "Raise most_sectors"),
        ({"exposures": ("oil",)}, "no field 'oil'"),
    ],
)
def test_settings_that_the_data_cannot_serve_are_refused(settings, message):
    with pytest.raises(bf.BtfactorError, match=message):
        forecasts(bf.synthetic_market(20, 1), RiskModel(**settings))


@pytest.fixture(scope="module", params=["sp500", "csi300"])
def real_market(request, real_data):
    folder = real_data / request.param
    return bf.read_market(returns=folder / "daily.parquet", universe=folder / "members.csv").until(
        "2016-12-31"
    )


def test_the_bias_statistic_on_real_markets(real_market):
    biases = random_bias(real_market, RiskModel(), start="2010-01-01")
    assert biases == pytest.approx(dict.fromkeys(biases, 1.0), abs=0.1)


def test_optimised_books_on_real_markets_realise_their_target(real_market):
    ratios = optimised_risk(real_market, RiskModel(), SIGNALS, start="2010-01-01", rebalance="monthly")
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1.0), abs=0.2)


def stocks(names, seed=0):
    """Returns with one common factor, and a source of further noise."""
    random = np.random.default_rng(seed)
    values = 0.01 * random.standard_normal((600, 1)) + 0.015 * random.standard_normal((600, names))
    table = pd.DataFrame(values, DATES, [f"A{number:03d}" for number in range(names)])
    return table, lambda size: size * random.standard_normal(600)


def over_true_risk(returns, model, books, truth=None, **data):
    """Each book's forecast volatility over the standard deviation of its returns in `truth`."""
    market = bf.Market.from_returns(returns, **data)
    weights = pd.DataFrame(books, columns=market.assets).astype(float).fillna(0.0)
    earned = (returns if truth is None else truth)[market.assets] @ weights.T
    return forecasts(market, model, start=LAST)[LAST].volatility(weights.to_numpy()) / earned.std().to_numpy()


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("names", [1, 6, 150])
def test_near_copies_hedge_each_other_and_do_not_diversify(model, names):
    returns, noise = stocks(names)
    first = returns["A000"]
    returns = returns.assign(B=first + noise(5e-4), C=first + noise(1e-4), SHORT=noise(3e-4) - 2 * first)
    books = [{"A000": 1, "B": -1}, {"A000": 1, "C": -1}, {"B": 2, "SHORT": 1}, {"A000": 1, "B": 1, "C": 1}]
    assert over_true_risk(returns, model, books) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("names", [6, 150])
@pytest.mark.parametrize("missing", [slice(-80), slice(-120, -90)], ids=["young", "halted"])
def test_a_share_class_with_part_of_the_history_is_matched_and_spoils_no_other(names, missing):
    truth, noise = stocks(names)
    truth = truth.assign(B=truth["A000"] + noise(2e-4), C=truth["A000"] + noise(5e-4))
    returns = truth.copy()
    returns.iloc[missing, -1] = np.nan
    books = [{"A000": 1, "B": -1}, {"A000": 1, "C": -1}, {"C": 1}]
    assert over_true_risk(returns, RiskModel(), books, truth) == pytest.approx(1, abs=0.3)


def test_many_pairs_each_get_a_column_and_unrelated_names_get_none():
    returns, noise = stocks(200)
    alone = forecasts(bf.Market.from_returns(returns), RiskModel(), start=LAST)[LAST]
    assert alone.loadings.shape[1] == len(alone.factors)
    copies = pd.DataFrame({f"B{name}": returns[name] + noise(5e-4) for name in NAMES[:60]})
    books = [{name: 1, f"B{name}": -1} for name in NAMES[:60]]
    assert over_true_risk(returns.join(copies), RiskModel(), books) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("names", [2, 150])
def test_bills_and_bonds_keep_their_own_risk_among_stocks(model, names):
    truth, noise = stocks(names)
    rates = noise(1)
    truth = truth.assign(SHORT=0.003 * rates + noise(5e-4), LONG=0.008 * rates + noise(0.002))
    truth = truth.assign(BILL=noise(2e-4), NEW_BILL=noise(3e-5))
    returns = truth.copy()
    returns.iloc[:-90, -1] = np.nan
    books = [{"BILL": 1}, {"NEW_BILL": 1}, {"SHORT": 1}, {"SHORT": 8, "LONG": -3}, {"A000": 0.3, "LONG": 0.7}]
    assert over_true_risk(returns, model, books, truth) == pytest.approx(1, abs=0.25)


def test_a_halt_of_one_of_two_funds_is_not_taken_for_a_storm():
    truth, noise = stocks(1)
    truth["BILL"] = noise(2e-4)
    returns = truth.copy()
    returns.iloc[-30:, -1] = 0.0
    ratios = over_true_risk(returns, RiskModel(), [{"A000": 1}, {"BILL": 1}], truth)
    assert ratios == pytest.approx(1, abs=0.3)


def test_a_stale_price_with_rounding_errors_does_not_pass_for_a_bill():
    truth, noise = stocks(20)
    returns = truth.assign(A000=noise(1e-7))
    assert over_true_risk(returns, RiskModel(), [{"A000": 1}], truth) > 0.8


def test_a_name_listed_among_a_few_close_funds_is_risky():
    truth, noise = stocks(3)
    truth = truth.assign(**{f"B{name}": truth[name] + noise(5e-4) for name in truth}, NEW=noise(0.018))
    returns = truth.copy()
    returns.iloc[:-4, -1] = np.nan
    assert over_true_risk(returns, RiskModel(), [{"NEW": 1}], truth) > 0.7


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_an_industry_that_only_the_benchmark_holds_moves_together(model):
    returns, noise = stocks(100)
    returns[NAMES[:20]] += noise(0.012)[:, None]
    active = dict.fromkeys(NAMES[:20], -0.01) | dict.fromkeys(NAMES[20:], 0.0025)
    data = {
        "universe": NAMES[20:],
        "benchmark": pd.DataFrame(0.01, DATES[1:2], NAMES),
        "groups": pd.Series(["Banks"] * 20 + ["Oil", "Food"] * 40, NAMES),
    }
    assert over_true_risk(returns, model, [active], **data) == pytest.approx(1, abs=0.15)


def test_later_data_changes_no_forecast_for_near_copies():
    returns, noise = stocks(40)
    returns["B"] = (returns["A000"] + noise(5e-4)).iloc[200:]
    market = bf.Market.from_returns(returns)
    date = DATES[330]
    whole = forecasts(market, RiskModel(), start=date, rebalance="monthly")[date]
    cut = forecasts(market.until(DATES[333]), RiskModel(), start=date)[date]
    assert whole.loadings.shape[1] > len(whole.factors)
    np.testing.assert_array_equal(cut.loadings, whole.loadings)


def book_biases(market, books, start):
    """The bias statistic of each book, over the bars on which all of its names are in the universe."""
    weights = pd.DataFrame(books, columns=market.assets).astype(float).fillna(0.0).to_numpy()
    scores = []

    def look(view, forecast):
        if view.bar + 1 < len(market.dates):
            earned = weights @ np.nan_to_num(market.returns[view.bar + 1])
            risks = forecast.volatility(weights[:, : len(view.assets)])
            is_out = weights[:, ~market.universe[view.bar]].any(axis=1)
            scores.append(earned / np.where(is_out, np.nan, risks))

    watch(market, RiskModel(), look, start=start)
    return np.nanstd(scores, axis=0)


def test_real_funds_from_bills_to_stocks(real_data):
    market = bf.read_market(prices=real_data / "etfs/adj_close.csv").until("2016-12-31")
    books = [{"BIL": 1}, {"SHY": 1}, {"SPY": 0.6, "TLT": 0.4}, {"TLT": 1, "IEF": -2}]
    assert book_biases(market, books, "2008-06-01") == pytest.approx(1, abs=0.25)


def test_real_share_classes(real_data):
    folder = real_data / "sp500"
    market = bf.read_market(returns=folder / "daily.parquet", universe=folder / "members.csv")
    books = [{"GOOG": 1, "GOOGL": -1}, {"NWS": 1, "NWSA": -1}]
    assert book_biases(market.until("2016-12-31"), books, "2015-01-01") == pytest.approx(1, abs=0.25)
