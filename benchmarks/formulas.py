"""Alpha158 beside KunQuant, and at scale: python -m benchmarks.formulas

BTFACTOR_DATA names a folder with `csi300`; without it, a synthetic market of that size is used.
BTFACTOR_PEERS names a Python that has KunQuant, which also needs a C++ compiler; by default this one.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np

import btfactor as bf
from benchmarks.timing import show
from btfactor.api.feed import Fields
from btfactor.features.formulas import PanelSource, evaluate

PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = os.environ.get("BTFACTOR_PEERS", sys.executable)
ASSETS = 672
ALPHA158 = bf.Formulas("alpha158")
ROUNDS = 2
REPEATS = 3
CLOCKS = ("elapsed", "processor time", "processor time without the system's")


def csi300() -> bf.Market:
    folder = Path(os.environ["BTFACTOR_DATA"]) / "csi300"
    return bf.read_market(returns=folder / "daily.parquet", universe=folder / "members.csv")


def invented(assets: int, years: int) -> bf.Market:
    market = bf.synthetic_market(assets=assets, years=years, gaps=False)
    close = market.panels["close"]
    opening = close * np.random.default_rng(0).uniform(0.98, 1.02, close.shape)
    candles = {"open": opening, "high": np.fmax(opening, close) * 1.01, "low": np.fmin(opening, close) * 0.99}
    return market.replace(panels={**market.panels, **candles})


def seconds(work: Callable[[], object]) -> np.ndarray:
    """The time by each of `CLOCKS`, with the result still held."""
    began = np.array([time.perf_counter(), time.process_time(), os.times().user])
    result = work()
    spent = np.array([time.perf_counter(), time.process_time(), os.times().user]) - began
    del result
    return spent


def beside_kunquant() -> None:
    market = csi300() if "BTFACTOR_DATA" in os.environ else invented(ASSETS, 14)
    everywhere = np.ones_like(market.universe)

    def ours(keep: np.ndarray) -> np.ndarray:
        # A new source each time, so that parsing and adjusting the prices are timed too.
        return seconds(
            lambda: evaluate("alpha158", PanelSource.of(Fields(market)), market.universe, keep=keep)
        )

    fields = {name: f"${name}" for name in ("open", "close", "high", "low", "volume", "amount")}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in evaluate(fields, PanelSource.of(Fields(market)), everywhere).items():
            np.save(Path(folder) / name, values[:, :ASSETS])
        command = [PEER_PYTHON, PEERS / "kunquant_alpha158.py", folder, str(numba.config.NUMBA_NUM_THREADS)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            if not (compiled := peer.stdout.readline()):
                sys.exit("KunQuant did not start. Set BTFACTOR_PEERS to a Python that has it.")
            print(f"KunQuant compiled its formulas in {float(compiled):.0f} s, which is not counted.")

            def theirs() -> np.ndarray:
                print(file=peer.stdin, flush=True)
                return np.array(peer.stdout.readline().split(), float)

            # On a virtual machine, memory that was not just in use can cost seconds a gigabyte to touch.
            # So each side runs several times in a row, and the best counts.
            sides = theirs, lambda: ours(everywhere), lambda: ours(market.universe)
            times = [[[side() for _ in range(REPEATS)] for side in sides] for _ in range(ROUNDS)]
    print(f"Alpha158 on {market}")
    for clock, (kunquant, every_cell, members) in zip(CLOCKS, np.min(times, axis=(0, 2)).T, strict=True):
        show(f"Every cell, {clock}", every_cell, "KunQuant", kunquant)
        show(f"Members only, {clock}", members, "KunQuant, every cell", kunquant)


class Ridge(bf.Strategy):
    """A linear model on all of Alpha158, from sums over a few rows at a time."""

    cached = True

    def features(self) -> list[bf.Feature]:
        return [ALPHA158]

    def fit(self, view: bf.View) -> None:
        self.names = [name for name in ALPHA158.names if name in view.fields]
        samples = view.samples(*self.names)
        squares = np.eye(len(self.names))
        products = np.zeros(len(self.names))
        for first in range(0, len(samples), 20_000):
            x = np.nan_to_num(samples.x[first : first + 20_000]).clip(-5, 5)
            squares += x.T @ x
            products += samples.y[first : first + 20_000] @ x
        self.slopes = np.linalg.solve(squares, products)

    def forecast(self, view: bf.View) -> np.ndarray:
        return self.slopes @ np.nan_to_num([view.latest(name) for name in self.names]).clip(-5, 5)


def at_scale() -> None:
    """One fit on 24 years, which is the most that a model can ask for at once, and a year of trading."""
    market = invented(5000, 25)
    start = market.dates[-market.clock.bars_per_year]
    with tempfile.TemporaryDirectory() as folder:
        wall, processor, own = seconds(
            lambda: bf.backtest(Ridge(), market, start=start, rebalance="weekly", cache=bf.Cache(folder))
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"A weekly model of Alpha158 on {market}, {market.universe.mean():.0%} members: {wall:.1f} s "
        f"({processor:.1f} s of processor time, {own:.1f} s without the system's), "
        f"and {peak:.1f} GB at the peak with the market."
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("beside_kunquant", "at_scale"):
        {"beside_kunquant": beside_kunquant, "at_scale": at_scale}[part]()
