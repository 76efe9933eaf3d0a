"""The Python calls that no command times alone.

python -m benchmarks.scale_calls ASSETS YEARS FREQUENCY OUT
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import btfactor as bf
from benchmarks.scale_files import accounts
from btfactor import features, learn
from btfactor.strategies.momentum import Momentum
from btfactor.strategies.reversal import Reversal


class Calm(bf.Strategy):
    def signals(self, history):
        return {"calm": -history["return"].rolling(24).std()}

    def decide(self, view):
        return bf.long_short(view.latest("calm"), where=view.universe)


def write_wide(table: pd.DataFrame, path: Path) -> None:
    columns = {name: pa.array(values, from_pandas=True) for name, values in table.round(4).clip(1e-4).items()}
    pyarrow.csv.write_csv(pa.table({"date": table.index.date, **columns}), path)


def select_inputs(assets: int, timed: Callable[..., Any]) -> None:
    """Among 10 factors over 60 dates, of which two predict a little."""
    random = np.random.default_rng(0)
    dates = np.arange(60).repeat(assets)
    x = random.normal(size=(len(dates), 10))
    returns = 0.05 * (x[:, 0] - x[:, 1]) + random.normal(size=len(dates))
    splits = [(np.flatnonzero(dates < 45), np.flatnonzero(dates >= 45))]
    timed("learn.information_coefficients", learn.information_coefficients, x, returns, dates)
    for select in (learn.select_forward, learn.select_by_lasso):
        timed(f"learn.{select.__name__}", select, x, returns > 0, splits, 2)


def measure(assets: int, years: int, frequency: str, folder: Path) -> dict[str, float]:
    seconds = {}

    def timed(name: str, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        value = call(*arguments, **options)
        seconds[name] = time.perf_counter() - began
        return value

    market = timed("synthetic_market", bf.synthetic_market, assets, years, frequency)
    timed("synthetic_factors", bf.synthetic_factors, assets, years)
    timed("Market.from_prices", bf.Market.from_prices, market.frame("close"))
    timed("Market.from_returns", bf.Market.from_returns, market.frame("return"))
    write_wide(market.frame("close"), folder / "prices.csv")
    timed("read_market, a wide CSV", bf.read_market, prices=folder / "prices.csv")
    known = market.replace(fundamentals=timed("Fundamentals", bf.Fundamentals, accounts(market)))
    timed("Screens.apply", bf.Screens(has_fundamentals=True).apply, known)
    timed("Sharia.apply", bf.Sharia(max_non_halal_to_revenue=None).apply, known)
    del known
    for step in (features.winsorise, features.zscore, features.rank):
        timed(f"features.{step.__name__}", step, market.returns, where=market.universe)
    timed(
        "features.neutralise",
        features.neutralise,
        market.returns,
        market.groups["sector"],
        where=market.universe,
    )
    timed(
        "features.correlation of ranks", features.correlation, market.returns[1:], market.returns[:-1], True
    )
    timed("features.denoised, 60 bars", features.denoised, market.field("index")[-60:])
    select_inputs(assets, timed)

    costs = bf.Costs(trade_bps=5)
    result = timed("backtest with signals", bf.backtest, Calm(), market, costs=costs)
    del result
    timed(
        "backtest of a Blend",
        bf.backtest,
        bf.Blend([(Momentum(), 0.5), (Reversal(), 0.5)]),
        market,
        costs=costs,
    )
    result = timed("backtest, every bar", bf.backtest, Momentum(), market, rebalance=frequency, costs=costs)
    timed("replay, every bar", bf.replay, result.requested, market, costs=costs)
    timed("tear_sheet", lambda run: bf.tear_sheet(run).html, result)
    timed("save", bf.save, result, folder / "run", report=False)
    del market, result
    timed("load", bf.load, folder / "run")
    timed("read_weights", bf.read_weights, folder / "run" / "requested.parquet")
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(20, 3, sys.argv[3], Path(scratch))  # imports, and loads the kernels
        figures = measure(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], Path(scratch))
    Path(sys.argv[4]).write_text(json.dumps(figures))
