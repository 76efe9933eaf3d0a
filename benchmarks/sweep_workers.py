"""A fit-heavy sweep on two workers against one: local processes, and Dask workers on loopback."""

import os
import tempfile
import time
from pathlib import Path

import pandas as pd

import btfactor as bf
from benchmarks.timing import show

YAML = """
data: {synthetic: {assets: 200, years: 10}}
strategy: ./forest.py
walk_forward: {train: 1250, every: 500}
"""
CODE = """
from sklearn.ensemble import RandomForestRegressor
import numpy as np
import btfactor as bf

class Forest(bf.Strategy):
    trees: int = 120

    def fit(self, view):
        samples = view.samples("return", "index")
        self.model = RandomForestRegressor(self.trees, max_depth=8, random_state=0)
        self.model.fit(np.nan_to_num(samples.x), samples.y)

    def decide(self, view):
        x = np.nan_to_num(np.column_stack([view.latest("return"), view.latest("index")]))
        return bf.long_short(self.model.predict(x), where=view.universe)
"""
WORK = "8 variants of 3 random-forest fits"


def timed(path, **where):
    """Seconds and table, with workers that have already imported their libraries. No fit is cached."""
    bf.sweep(path, {"seed": range(4), "strategy.trees": [1]}, **where)
    began = time.perf_counter()
    table = bf.sweep(path, {"seed": range(8)}, **where).table
    seconds = time.perf_counter() - began
    bf.Cache().clear()
    return seconds, table


def on_dask(path, workers):
    from distributed import LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster:
        return timed(path, cluster=cluster.scheduler_address)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BTFACTOR_CACHE"] = str(Path(folder, "cache"))
        Path(folder, "forest.py").write_text(CODE)
        (path := Path(folder, "forest.yaml")).write_text(YAML)
        runs = [timed(path, jobs=1), timed(path, jobs=2), on_dask(path, 1), on_dask(path, 2)]
    for _, table in runs:
        pd.testing.assert_frame_equal(table, runs[0][1], check_exact=True)
    show(f"{WORK}, two processes", runs[1][0], "one process", runs[0][0])
    show(f"{WORK}, two Dask workers", runs[3][0], "one Dask worker", runs[2][0])


if __name__ == "__main__":
    main()
