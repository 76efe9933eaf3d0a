"""CEEMDAN denoising against PyEMD, on one core. With BTFACTOR_DATA, also the Indonesian panel."""

import os
import time

import numpy as np
from PyEMD import CEEMDAN

import btfactor as bf
from benchmarks.timing import best_seconds, show
from btfactor.features import Denoised, denoised

WINDOWS = 5


def one_window(points: int) -> None:
    prices = np.exp(np.random.default_rng(0).normal(0, 0.1, (points, WINDOWS)).cumsum(axis=0))
    ours = best_seconds(lambda: denoised(prices), repeats=10) / WINDOWS

    def peer(modes: int) -> float:
        def work() -> None:
            for series in prices.T:
                first = CEEMDAN(trials=100, parallel=False, seed=0).ceemdan(series, max_imf=modes)[0]
                np.testing.assert_allclose(series - first, denoised(series), rtol=1e-7)

        return best_seconds(work, repeats=1, warm=False) / WINDOWS

    show(f"Denoise {points} months", ours, "PyEMD CEEMDAN", peer(-1))
    show(f"Denoise {points} months", ours, "PyEMD CEEMDAN, stopped after one mode", peer(1))


class OnlyDenoise(bf.Strategy):
    def features(self) -> list[bf.Feature]:
        return [Denoised()]

    def decide(self, view: bf.View) -> None:
        return None


def panel(folder: str) -> None:
    market = bf.read_market(folder, returns="idx/daily.parquet")
    windows = market.universe[market.clock.period_ends("monthly")].sum()
    began = time.perf_counter()
    bf.backtest(OnlyDenoise(), market, cache=False, jobs=1)
    print(
        f"| Denoise the Indonesian panel, {windows:,} windows | {time.perf_counter() - began:.3g} s | | | |"
    )


if __name__ == "__main__":
    for length in (60, 132):
        one_window(length)
    if data := os.environ.get("BTFACTOR_DATA"):
        panel(data)
