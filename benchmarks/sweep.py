"""200 monthly momentum variants against vectorbt.

With BTFACTOR_DATA it uses the S&P 500 set, and otherwise a synthetic market of the same size.
"""

import itertools
import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import btfactor as bf
from benchmarks.timing import best_seconds, show
from btfactor.workflow.config.load import load_config

DATA = os.environ.get("BTFACTOR_DATA")
SOURCE = (
    "{returns: sp500/daily.parquet, universe: sp500/members.csv}"
    if DATA
    else "{synthetic: {assets: 754, years: 17}}"
)
YAML = f"data: {SOURCE}\nstrategy: momentum\nstart: 2010-12-31\ndelay: 0\ncosts: {{trade_bps: 5}}\n"
GRID = {
    "strategy.lookback": list(range(63, 253, 21)),
    "strategy.skip": [0, 5, 10, 21],
    "strategy.fraction": [0.05, 0.1, 0.2, 0.3, 0.4],
}


def vectorbt_grid(config, market, engine, every):
    """Daily returns by variant number, for one variant in `every`.

    Each variant is one call, since all 200 in one would need 4 GB for each of vectorbt's arrays.
    """
    import vectorbt

    first = config.settings.span(market.clock)[0]
    bars = config.settings.decision_bars(market.clock)
    index = market.field("index")
    prices = market.frame("index").ffill().bfill().fillna(1.0).clip(lower=1e-9).iloc[first:]
    shared = {"group_by": True, "cash_sharing": True, "call_seq": "auto", "init_cash": 1e6, "engine": engine}
    returns = {}
    for number, (lookback, skip, fraction) in list(enumerate(itertools.product(*GRID.values()), 1))[::every]:
        weights = np.full(prices.shape, np.nan)
        for bar in bars:
            score = index[bar - skip] / index[bar - lookback] - 1
            weights[bar - first] = bf.long_short(score, fraction, where=market.universe[bar])
        book = vectorbt.Portfolio.from_orders(prices, weights, size_type="targetpercent", fees=5e-4, **shared)
        returns[number] = book.value().pct_change()
    return pd.DataFrame(returns)


def against_vectorbt(path):
    config = load_config(path, DATA)
    reading = best_seconds(config.market, repeats=1)
    market = config.market()
    trial = {
        engine: best_seconds(partial(vectorbt_grid, config, market, engine, every=200), repeats=1)
        for engine in ("rust", "numba")
    }
    # The whole grid takes vectorbt minutes. The stride is odd, so that it meets every value of each key.
    engine = min(trial, key=trial.get)
    began = time.perf_counter()
    theirs = vectorbt_grid(config, market, engine, every=11)
    seconds = reading + (time.perf_counter() - began) * 200 / theirs.shape[1]

    bf.sweep(path, {"seed": [0, 1]}, path.parent / "warm", data=DATA)  # compiles the kernels
    began = time.perf_counter()
    table = bf.sweep(path, GRID, path.parent / "out", data=DATA).table
    ours = time.perf_counter() - began
    # vectorbt trades through halts and knows no delistings, so the two agree closely but not exactly.
    gap = (table["sharpe"] - theirs.mean() / theirs.std() * 252**0.5).abs().max()
    assert gap < 0.05, gap
    work = f"200 momentum variants, {'S&P 500' if DATA else 'synthetic'}, files to table and page"
    show(work, ours, f"vectorbt ({engine}; {theirs.shape[1]} variants, scaled up)", seconds)
    print(f"Largest difference in Sharpe ratio: {gap:.3f}")


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "momentum.yaml")).write_text(YAML)
        against_vectorbt(path)


if __name__ == "__main__":
    main()
