"""Small projects on disk, as a user would lay them out: prices, a strategy, a helper and a YAML."""

from textwrap import dedent

import numpy as np
import pandas as pd

MOMENTUM = """
data: {prices: prices.csv}
strategy: {class: momentum, lookback: 40, skip: 2, fraction: 0.25}
start: 2020-06-30
costs: {trade_bps: 10}
"""

LEARNER = """
data: {prices: prices.csv}
strategy: {class: ./learner.py:Learner, log: LOG}
walk_forward: {train: 200, every: 150}
costs: {trade_bps: 10}
"""

_LEARNER_CODE = """
import os
import time

import numpy as np
from scoring import centred

import btfactor as bf


def note(log, kind):
    with open(log, "a") as file:
        print(kind, os.getpid(), file=file)


class Trend(bf.Feature):
    cached = True
    log: str
    schedule, chunk = "monthly", None

    def compute(self, view):
        if not hasattr(self, "began"):
            self.began = note(self.log, "feature")
        return {"trend": np.nansum(view.window("return", 20), axis=0)}


class Learner(bf.Strategy):
    cached = True
    log: str
    pause: float = 0.0
    with_feature: bool = False

    def features(self):
        return [Trend(log=self.log)] if self.with_feature else []

    def fit(self, view):
        note(self.log, "fit")
        time.sleep(self.pause)
        self.scores = centred(view.labels().mean().to_numpy()) + np.random.normal(0, 0.01, len(view.assets))

    def decide(self, view):
        return bf.long_short(self.scores, 0.25)
"""

SIZED = """
from pathlib import Path

from sizing import SIZE

import btfactor as bf


class Rule(bf.Strategy):
    scale: float = 1.0

    def decide(self, view):
        import trading

        view.latest("return")
        return {Path(__file__).with_name("asset.txt").read_text(): trading.SIDE * SIZE * self.scale}
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def random_prices(seed=0, days=750, assets=8):
    steps = np.random.default_rng(seed).normal(0, 0.01, (days, assets))
    dates = pd.bdate_range("2020-01-01", periods=days, name="date")
    return pd.DataFrame(50 * np.exp(steps.cumsum(axis=0)), dates, [f"S{n}" for n in range(assets)]).round(4)


def project(folder, text=MOMENTUM, prices=None):
    """Write the files, and return the YAML's path."""
    write(folder / "learner.py", _LEARNER_CODE)
    write(folder / "scoring.py", "def centred(values):\n    return values - values.mean()\n")
    (random_prices() if prices is None else prices).to_csv(folder / "prices.csv")
    return write(folder / "study.yaml", text.replace("LOG", f"'{folder.parent / 'work.log'}'"))


def sized(folder):
    """A project that holds 0.5 of S0, as told by a helper, a helper that it imports late, and a text file."""
    for name, text in {"rule.py": SIZED, "sizing.py": "SIZE = 0.5", "trading.py": "SIDE = 1"}.items():
        write(folder / name, text)
    write(folder / "asset.txt", "S0")
    return project(folder, "data: {prices: prices.csv}\nstrategy: ./rule.py\nstart: 2022-06-30")


def logged(folder, kind):
    """The process of each fit or feature pass that the project's learner has begun."""
    log = folder.parent / "work.log"
    lines = log.read_text().splitlines() if log.exists() else []
    return [int(line.split()[1]) for line in lines if line.startswith(kind)]
