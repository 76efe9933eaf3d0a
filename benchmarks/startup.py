"""Whole processes: help, a small warm backtest beside a bare pandas and numba process, and a first run.

The first run is the README's example. `python -m benchmarks.startup demo` times the demo's instead.
"""

import compileall
import re
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import BTFACTOR, process

ROOT = Path(__file__).resolve().parents[1]
FILES = {
    "bare.py": """
import numba, numpy, pandas

@numba.njit(cache=True)
def first(values):
    return values[0]

first(numpy.ones(3))
""",
    "backtest.py": """
import pandas, btfactor as bf

class Momentum(bf.Strategy):
    lookback: int = 252

    def decide(self, view):
        index = view.window("index", self.lookback + 1)
        return bf.long_short(index[-1] / index[0], where=view.universe)

market = bf.Market.from_prices(pandas.read_csv("prices.csv", index_col=0, parse_dates=True))
bf.backtest(Momentum(lookback=126), market, costs=bf.Costs(trade_bps=5), limits=bf.Limits(gross=1)).metrics
""",
    "small.yaml": """
data: {prices: prices.csv}
strategy: {class: momentum, lookback: 126}
costs: {trade_bps: 5}
limits: {gross: 1}
""",
    "fund.yaml": re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0],
}
WARM = {
    "pandas and one cached numba function": [sys.executable, "bare.py"],
    "`bf.backtest`": [sys.executable, "backtest.py"],
    "`btfactor run`": [*BTFACTOR, "run", "small.yaml"],
    "`btfactor --help`": [*BTFACTOR, "--help"],
}
ROUNDS = 8


def warm(folder: Path) -> None:
    """The commands take turns, so that a slow spell of the machine falls on all alike."""
    times = [[process(command, folder)[0] for command in WARM.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*times[1:], strict=True)]
    for name, seconds in zip(WARM, medians, strict=True):
        print(f"| {name} | {seconds:.2f} s | {seconds / medians[0]:.2f}x |", flush=True)


def first_and_later(folder: Path, *arguments: str) -> None:
    """With no kernel compiled yet, and then again. Neither run finds a fit in the cache."""
    with tempfile.TemporaryDirectory() as caches:
        first, later = (
            process(
                [*BTFACTOR, *arguments], folder, NUMBA_CACHE_DIR=caches, BTFACTOR_CACHE=Path(caches, name)
            )[0]
            for name in ("first", "later")
        )
    name = " ".join(arguments)
    print(f"| `{name}` | {first:.1f} s | {later:.1f} s |", flush=True)


def main() -> None:
    for sources in ("src", "strategies"):
        compileall.compile_dir(ROOT / sources, quiet=1)  # as pip does on installing
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in FILES.items():
            (folder / name).write_text(text)
        steps = np.random.default_rng(0).normal(0, 0.01, (1260, 30))
        prices = pd.DataFrame(50 * np.exp(steps.cumsum(axis=0)), pd.bdate_range("2020-01-01", periods=1260))
        prices.add_prefix("S").round(4).to_csv(folder / "prices.csv", index_label="date")
        if sys.argv[1:] == ["demo"]:
            first_and_later(folder, "demo")
        else:
            warm(folder)
            print()
            first_and_later(folder, "run", "fund.yaml")


if __name__ == "__main__":
    main()
