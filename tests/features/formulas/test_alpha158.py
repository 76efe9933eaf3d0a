"""Alpha158 against its definitions in pandas, one stock at a time from its first quote, as in Qlib."""

import numpy as np
import pandas as pd
import pytest
from formula_panels import assert_close

from btfactor.features.formulas import PanelSource, evaluate

BARS = 200
TINY = 1e-12


def stock(seed):
    random = np.random.default_rng(seed)
    close = (10 * np.exp(random.normal(0, 0.02, BARS).cumsum())).round(1)
    opening = (close * random.uniform(0.98, 1.02, BARS)).round(1)
    table = pd.DataFrame({"open": opening, "close": close, "volume": random.integers(1, 50, BARS) * 100.0})
    table["high"] = np.maximum(opening, close) + random.integers(0, 3, BARS) / 10
    table["low"] = np.minimum(opening, close) - random.integers(0, 3, BARS) / 10
    table.loc[100:112, ["open", "high", "low", "close"]] = 9.5
    table["vwap"] = (table["high"] + table["low"]) / 2
    table[random.random(BARS) < 0.04] = np.nan
    table.loc[140 : 140 + 6 * seed] = np.nan
    return table[30 * seed :]


def in_pandas(table):
    o, h, low, c, v = (table[name] for name in ("open", "high", "low", "close", "volume"))
    candles = {
        "KMID": c - o,
        "KUP": h - np.maximum(o, c),
        "KLOW": np.minimum(o, c) - low,
        "KSFT": 2 * c - h - low,
    }
    found = {"KLEN": (h - low) / o}
    for name, size in candles.items():
        found |= {name: size / o, f"{name}2": size / (h - low + TINY)}
    found |= {f"{name.upper()}0": table[name] / c for name in ("open", "high", "low", "vwap")}
    for d in (5, 10, 20, 30, 60):
        found |= {f"{name}{d}": values for name, values in families(h, low, c, v, d).items()}
    return found


def families(h, low, c, v, d):
    def last(x):
        return x.rolling(d, min_periods=1)

    def correlation(x, y):
        return last(x).corr(y).where((last(x + 0 * y).std() > 2e-5) & (last(y + 0 * x).std() > 2e-5))

    time = c * 0 + np.arange(len(c))
    slope = last(c).cov(time) / last(time).var()
    highest = last(h).apply(np.nanargmax, raw=True) + 1
    lowest = last(low).apply(np.nanargmin, raw=True) + 1
    rises = last(c > c.shift()).mean()
    falls = last(c < c.shift()).mean()
    flow = (c / c.shift() - 1).abs() * v
    found = {
        "ROC": c.shift(d) / c,
        "MA": last(c).mean() / c,
        "STD": last(c).std() / c,
        "BETA": slope / c,
        "RESI": (c - last(c).mean() - slope * (time - last(time).mean())) / c,
        "RSQR": correlation(c, time) ** 2,
        "MAX": last(h).max() / c,
        "MIN": last(low).min() / c,
        "QTLU": last(c).quantile(0.8) / c,
        "QTLD": last(c).quantile(0.2) / c,
        "RANK": last(c).rank(pct=True),
        "RSV": (c - last(low).min()) / (last(h).max() - last(low).min() + TINY),
        "IMAX": highest / d,
        "IMIN": lowest / d,
        "IMXD": (highest - lowest) / d,
        "CORR": correlation(c, np.log(v + 1)),
        "CORD": correlation(c / c.shift(), np.log(v / v.shift() + 1)),
        "CNTP": rises,
        "CNTN": falls,
        "CNTD": rises - falls,
        "VMA": last(v).mean() / (v + TINY),
        "VSTD": last(v).std() / (v + TINY),
        "WVMA": last(flow).apply(lambda w: pd.Series(w).std(), raw=True) / (last(flow).mean() + TINY),
    }
    for prefix, change in ("SUM", c.diff()), ("VSUM", v.diff()):
        moved = last(change.abs()).sum() + TINY
        found[f"{prefix}P"] = last(change.clip(lower=0)).sum() / moved
        found[f"{prefix}N"] = last((-change).clip(lower=0)).sum() / moved
        found[f"{prefix}D"] = found[f"{prefix}P"] - found[f"{prefix}N"]
    return found


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_alpha158_agrees_with_pandas():
    stocks = [stock(seed) for seed in range(3)]
    fields = {name: pd.concat([each[name] for each in stocks], axis=1).to_numpy() for name in stocks[0]}
    quoted = np.arange(BARS)[:, None] >= [each.index[0] for each in stocks]
    found = evaluate("alpha158", PanelSource(quoted.shape, fields, quoted=quoted), quoted)
    assert len(found) == 158
    for asset, table in enumerate(stocks):
        expected = in_pandas(table)
        assert expected.keys() == found.keys()
        for name, values in expected.items():
            assert_close(found[name][table.index, asset], values, 2e-6, name)
