"""Workers give one core's result, wherever the user's code lives and however processes are started."""

import json
import os
import subprocess
import sys
import time

import joblib
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from projects import LEARNER, logged, project, write

import btfactor as bf
from btfactor.api.feed import Fields
from btfactor.compute import parallel

STRATEGY = """
import json, os
import numba, numpy as np
import btfactor as bf

@numba.njit
def centred(values):
    return values - values.mean()

class Mean(bf.Feature):
    schedule = "monthly"

    def compute(self, view):
        return {"mean": view.window("return", 20).mean(axis=0)}

class Learner(bf.Strategy):
    noise: float = 0.001

    def features(self):
        return [Mean()]

    def fit(self, view):
        view.record("process", os.getpid())
        self.score = centred(view.labels().mean().to_numpy()) + np.random.normal(0, self.noise, 10)

    def decide(self, view):
        return bf.long_short(self.score + view.latest("mean"), 0.3)

def outcome(jobs):
    market = bf.synthetic_market(assets=10, years=4, gaps=False)
    result = bf.backtest(Learner(), market, walk_forward={"train": 250, "every": 250}, jobs=jobs, cache=False)
    return result.equity.iloc[-1], os.getpid() in result.diagnostic("process").to_numpy()

def swept(jobs):
    bf.Cache().clear()
    return bf.sweep("sweep.yaml", {"strategy.noise": [0.001, 0.1]}, jobs=jobs).table["sharpe"].tolist()
"""
SWEEP = """
data: {synthetic: {assets: 10, years: 4, gaps: false}}
strategy: __main__:Learner
walk_forward: {train: 250}
"""
COMPARE = "print(json.dumps([outcome(1), outcome(2), swept(1), swept(2)]))"
SPAWNED = f"""
if __name__ == "__main__":
    import concurrent.futures, multiprocessing
    multiprocessing.set_start_method("spawn")
    {COMPARE}
    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        assert pool.submit(outcome, 1).result() == outcome(1)
"""


def check(printed):
    (serial, serial_here), (spread, spread_here), serial_sweep, spread_sweep = json.loads(printed)
    assert serial == spread
    assert serial_here and not spread_here
    assert serial_sweep == spread_sweep and len(set(serial_sweep)) == 2


def test_under_the_spawn_start_method(tmp_path):
    write(tmp_path / "sweep.yaml", SWEEP)
    script = write(tmp_path / "script.py", STRATEGY + SPAWNED)
    environment = os.environ | {"JOBLIB_START_METHOD": "spawn"}
    check(subprocess.check_output([sys.executable, script], cwd=tmp_path, env=environment))


def test_from_a_notebook(tmp_path):
    write(tmp_path / "sweep.yaml", SWEEP)
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in (STRATEGY, COMPARE)])
    nbclient.NotebookClient(book, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    check("".join(output.text for output in book.cells[1].outputs if output.name == "stdout"))


def test_a_callers_choice_of_threads_does_not_reach_our_tasks():
    # Seeds belong to the whole process, so tasks that shared one would disturb each other's draws.
    with joblib.parallel_config(backend="threading"):
        assert os.getpid() not in list(parallel.parallel_map(os.getpid, [()] * 3, jobs=2))


def test_a_task_does_not_change_while_the_event_loop_reads_its_data():
    """joblib packs later tasks in a thread of its own, and fails if a container grows meanwhile."""
    accounts = pd.DataFrame({"asset": ["S0000"], "period_end": "2024-03-31", "debt": 1.0})
    market = bf.synthetic_market(assets=3, years=1).replace(
        fundamentals=bf.Fundamentals(accounts, lag_months=1)
    )
    fields, cache = Fields(market), bf.Cache()
    recipes = [each.__reduce_ex__(4)[1:3] for each in (fields, cache, market.fundamentals)]
    before = repr(recipes)
    assert np.nansum(fields.rows("debt", np.array([250]), 3)) == 1
    cache.write("key", {}, b"value")
    assert repr(recipes) == before


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core")
def test_slow_tasks_move_to_workers_even_after_quick_first_ones(monkeypatch):
    def task(seconds):
        time.sleep(seconds)
        return os.getpid()

    monkeypatch.setattr(parallel, "_WORTH_WORKERS_SECONDS", 0.1)
    processes = list(parallel.parallel_map(task, [(0,), (0,), *[(0.05,)] * 8]))
    assert processes[0] == os.getpid() != processes[-1]


def test_workers_of_a_sweep_keep_the_fits_of_a_subclass_only_if_it_says_so(tmp_path):
    path = project(tmp_path, LEARNER.replace(":Learner", ":Child"))
    parent = (tmp_path / "learner.py").read_text()
    for body, entries in (("pass", 0), ("cached = True", 4 * 4)):
        write(tmp_path / "learner.py", f"{parent}\nclass Child(Learner):\n    {body}\n")
        before = len(logged(tmp_path, "fit")) if entries else 0
        bf.sweep(path, {"seed": range(4), "costs.trade_bps": [0, 10]}, jobs=2)
        assert len(logged(tmp_path, "fit")) - before == 4 * 4
        assert len(bf.Cache().entries()) == entries
    bf.run(path, jobs=1)
    assert len(bf.Cache().entries()) == 4 * 4
