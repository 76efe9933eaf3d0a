"""Compiling: how often, by whom, and what the user sees of it."""

import os
import subprocess
import sys

import numba
import pytest

import btfactor as bf
from btfactor import precompile
from btfactor.compiled import sharing
from btfactor.ledger.kernels.step import advance

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

KERNELS = """
from btfactor.compiled import kernel, part

@part
def double(x):
    return 2 * x

@part
def quadruple(x):
    return double(double(x))

@kernel
def answer(x):
    return quadruple(x) + 2
"""
PRELUDE = """
import sys
from numba.core import event
from btfactor.progress import showing
from own import answer

def display(items, label, total):
    for item in items:
        print(label, item, "of", total, flush=True)
        yield item

def run():
    with showing(display):
        print(answer(10), "compiled" if answer.stats.cache_misses else "loaded", flush=True)
"""
STALLING = """
class Stall(event.Listener):
    def on_start(self, compiling):
        pass

    def on_end(self, compiling):
        if compiling.data["dispatcher"] is answer:
            print("stalled", flush=True)
            sys.stdin.read()

event.register("numba:compile", Stall())
"""
STEPS = [f"Compiling own {step} of 3\n" for step in range(3)]


@pytest.fixture
def start(tmp_path):
    """Starts programs that share one kernel and one empty cache."""
    (tmp_path / "own.py").write_text(KERNELS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    started = []

    def start(code):
        command = [sys.executable, "-c", code]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def lines(process, count):
    return [process.stdout.readline() for _ in range(count)]


@pytest.mark.parametrize("killed", [False, True])
def test_a_process_waits_for_a_kernel_that_another_compiles_and_takes_over_if_that_dies(start, killed):
    first = start(f"{PRELUDE}{STALLING}run()")
    assert lines(first, 4) == [*STEPS, "stalled\n"]
    second = start(f"{PRELUDE}run()")
    assert lines(second, 3) == STEPS
    if killed:
        first.kill()
    first.stdin.close()
    output, errors = second.communicate()
    assert output.endswith("42 compiled\n" if killed else "42 loaded\n")
    assert errors.startswith("Compiling") and errors.count("\n") == 1


def test_a_helper_ends_when_the_process_that_started_it_is_killed(start):
    # The helper inherits the pipe of the output, which therefore ends only when both have.
    parent = start(
        "import subprocess, sys\n"
        "code = 'import time; from btfactor import precompile; '\n"
        "code += 'precompile.JOBS = [lambda: print(1, flush=True), lambda: time.sleep(120), print]; '\n"
        "code += 'precompile.main(0, 1)'\n"
        "helper = subprocess.Popen([sys.executable, '-c', code], stdin=subprocess.PIPE)\n"
        "sys.stdin.read()"
    )
    assert lines(parent, 1) == ["1\n"]
    parent.kill()
    assert parent.stdout.read() == ""


def test_the_helpers_compile_the_only_two_variants_of_the_ledger(monkeypatch):
    variants = set()
    compile_ = advance.compile
    monkeypatch.setattr(advance, "compile", lambda types: variants.add(types) or compile_(types))
    for job in precompile.JOBS:
        job()
    assert len(variants) == 2
    market = bf.synthetic_market(10, 1)
    weights = market.frame("return").iloc[-3:].fillna(0)
    for costs in bf.Costs(trade_bps=1), bf.Costs(half_spread_bps=1):
        for limits in bf.Limits(), bf.Limits(gross=1), bf.Limits(net=0), bf.Limits(lot_size=1):
            bf.replay(weights, market, costs=costs, limits=limits)
    assert len(variants) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="It counts Linux's page faults.")
def test_deep_calls_of_a_compilation_do_not_take_new_memory_each_time():
    import resource

    def descend(depth):
        return depth and descend(depth - 1)

    class Kernel:
        def compile(self, signature):
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            for _ in range(500):
                descend(400)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    assert sharing._compile(Kernel(), ()) < 100
