"""Invented panels for the tests of formulas."""

import numpy as np
import pandas as pd

import btfactor as bf
from btfactor.api.feed import Fields
from btfactor.features.formulas import PanelSource, evaluate


def awkward(seed, bars=300, assets=37):
    """Noise with gaps, ties, constant runs, a constant asset, a late listing and an asset with no values."""
    random = np.random.default_rng(seed)
    values = random.normal(1, 2, (bars, assets))
    values[:, ::3] = values[:, ::3].round()
    values[40:75, 1::4] = 0.1
    values[:, 2] = 7.3
    values[random.random(values.shape) < 0.08] = np.nan
    values[120:150, 4] = np.nan
    values[:200, 5] = np.nan
    values[:, 6] = np.nan
    return pd.DataFrame(values)


def computed(text, universe=None, groups=None, **fields):
    arrays = {name: np.asarray(values) for name, values in fields.items()}
    shape = arrays["x"].shape
    universe = np.ones(shape, bool) if universe is None else np.asarray(universe)
    return evaluate({"f": text}, PanelSource(shape, arrays, groups or {}), universe)["f"]


def on_market(formulas, market, bars=None, **options):
    return evaluate(formulas, PanelSource.of(Fields(market)), market.universe, bars, **options)


def assert_close(found, expected, tolerance=1e-6, name=""):
    expected = np.asarray(expected, float)
    expected = np.where(np.isfinite(expected), expected, np.nan)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)


def candle_market(assets=40, years=2, seed=0):
    """A market with entrants, exits and halts, and prices in whole cents so that there are ties."""
    market = bf.synthetic_market(assets=assets, years=years, seed=seed)
    random = np.random.default_rng(seed)
    close = market.panels["close"]
    opening = (close * random.uniform(0.98, 1.02, close.shape)).round(2)
    high = (np.maximum(opening, close) * random.uniform(1, 1.02, close.shape)).round(1) + 0.1
    low = (np.minimum(opening, close) * random.uniform(0.98, 1, close.shape)).round(2)
    value = market.panels["volume"] * (high + low) / 2
    return market.replace(
        panels={**market.panels, "open": opening, "high": high, "low": low, "traded_value": value}
    )
