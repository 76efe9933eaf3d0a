"""CEEMDAN denoising against PyEMD, on one core."""

import numpy as np
from PyEMD import CEEMDAN

from benchmarks.timing import best_seconds, show
from btfactor.features import denoised

MONTHS = 60
WINDOWS = 5


def main() -> None:
    prices = np.exp(np.random.default_rng(0).normal(0, 0.1, (MONTHS, WINDOWS)).cumsum(axis=0))
    ours = best_seconds(lambda: denoised(prices), repeats=10) / WINDOWS

    def peer() -> None:
        for series in prices.T:
            first = CEEMDAN(trials=100, parallel=False, seed=0).ceemdan(series, max_imf=1)[0]
            np.testing.assert_allclose(series - first, denoised(series), rtol=1e-7)

    theirs = best_seconds(peer, repeats=1, warm=False) / WINDOWS
    show(f"Denoise {MONTHS} months", ours, "PyEMD CEEMDAN, stopped after one mode", theirs)


if __name__ == "__main__":
    main()
