import numpy as np
import pandas as pd
import pytest

import btfactor as bf


def priced(assets=40, bars=200):
    """Returns with a large payoff to the field `style`, and volatilities that differ fivefold."""
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2020-01-01", periods=bars)
    style = np.linspace(-1, 1, assets)
    noise = random.normal(size=(bars, assets)) * random.permutation(np.linspace(0.01, 0.05, assets))
    returns = pd.DataFrame(noise + random.normal(0.01, 0.01, (bars, 1)) * style, dates).add_prefix("S")
    return returns, 0 * returns + style


def labels(returns, fields, features=(), **label):
    found = []

    class Labelled(bf.Strategy):
        def features(self):
            return features

        def fit(self, view):
            found.append(view.labels(**label))

        def decide(self, view):
            return None

    market = bf.Market.from_returns(returns, fields=fields)
    bf.backtest(Labelled(), market, start=returns.index[-2], rebalance="daily", cache=False)
    return found[0]


def test_it_is_the_residual_of_a_weighted_regression_over_the_volatility_known_at_the_decision():
    from sklearn.linear_model import LinearRegression

    returns, style = priced()
    found = labels(returns, {"style": style}, horizon=4, beyond=["style"])
    for bar in 70, 150:
        earned = (1 + returns.iloc[bar + 2 : bar + 6]).prod() - 1
        risk = returns.iloc[bar - 62 : bar + 1].std() * np.sqrt(4)
        x = style.iloc[[bar]].T
        fit = LinearRegression().fit(x.to_numpy(), earned, sample_weight=risk**-2)
        expected = (earned - fit.predict(x.to_numpy())) / risk
        np.testing.assert_allclose(found.loc[returns.index[bar], returns.columns], expected, atol=1e-9)


@pytest.mark.parametrize("beyond", ["style", "risk_loadings"])
def test_a_factors_premium_is_in_the_return_and_not_in_the_label(beyond):
    returns, style = priced()

    def slope(**label):
        table = labels(returns, {"style": style}, [bf.RiskModel(exposures=("style",))], **label).iloc[60:]
        return table.corrwith(style, axis=1).mean()

    assert slope() > 0.12
    assert abs(slope(beyond=beyond)) < 0.03


def test_a_jump_a_stale_price_a_new_name_and_a_missing_exposure_give_ordinary_labels():
    returns, style = priced()
    returns.iloc[100, 0] = 3.0
    returns.iloc[:150, 1] = 0.0
    returns.iloc[:120, 2] = np.nan
    style.iloc[:, 3] = np.nan
    found = labels(returns, {"style": style}, beyond=["style"])
    assert found.loc[returns.index[98], "S0"] == 5
    assert found.iloc[125:190].notna().all(axis=None)
    assert found.iloc[125:190].std().between(0.1, 2.5).all()


@pytest.mark.parametrize("unknown_bars", [0, 60])
def test_more_exposures_than_assets_are_refused_even_if_early_dates_lack_them(unknown_bars):
    returns, style = priced(assets=3)
    style.iloc[:unknown_bars] = np.nan
    with pytest.raises(bf.BtfactorError, match=r"more assets than exposures .* have 3 or fewer"):
        labels(returns, {"style": style}, beyond=["style", "return"])


def test_too_little_history_for_a_volatility_is_told_apart():
    returns, _ = priced(bars=14)
    with pytest.raises(bf.BtfactorError, match=r"measure a volatility\. Set a later start"):
        labels(returns, {}, beyond=[])
