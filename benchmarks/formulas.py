"""Alpha158 beside KunQuant: python -m benchmarks.formulas

BTFACTOR_DATA names a folder with `csi300`; without it, a synthetic market of that size is used.
BTFACTOR_PEERS names a Python that has KunQuant, which also needs a C++ compiler; by default this one.
"""

import os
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


def main() -> None:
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


if __name__ == "__main__":
    main()
