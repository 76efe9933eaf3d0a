"""Our whole tear sheet against pyfolio's returns sheet, each written to a file.

The run is monthly momentum on 500 assets x 10 years of daily bars, read from its folder.
"""

import contextlib
import io
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import btfactor as bf
from benchmarks.timing import best_seconds, show
from btfactor.strategies.momentum import Momentum


def ours(folder: Path) -> None:
    bf.tear_sheet(bf.load(folder)).save(folder.parent / "ours.html")


def theirs(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        import matplotlib.pyplot as plt
        import pyfolio

        bars = bf.load(folder).measured.tz_localize("UTC")
        figure = pyfolio.create_returns_tear_sheet(
            bars["return"], benchmark_rets=bars["benchmark"], return_fig=True
        )
        figure.savefig(folder.parent / "theirs.png")
        plt.close(figure)


def main() -> None:
    os.environ["MPLBACKEND"] = "Agg"
    market = bf.synthetic_market(assets=500, years=10)
    result = bf.backtest(Momentum(lookback=252), market, costs=bf.Costs(trade_bps=5))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        bf.save(result, folder)
        our_time, their_time = (best_seconds(partial(work, folder)) for work in (ours, theirs))
    show("tear sheet, 500 x 2520", our_time, "pyfolio's returns sheet", their_time)


if __name__ == "__main__":
    main()
