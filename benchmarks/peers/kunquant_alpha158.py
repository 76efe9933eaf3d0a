"""KunQuant's Alpha158 on the panels in a folder, timed once for each line of input. It needs no btfactor."""

import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.predefined.Alpha158 import AllData
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

FIELDS = ("open", "close", "high", "low", "volume", "amount")
LANES = 8
COMPILER = cfake.CppCompilerConfig()


def compile_into(kept: Path) -> None:
    with (builder := Builder()):
        data = AllData(**{name: Input(name) for name in FIELDS})
        prices = [("OPEN", data.open), ("HIGH", data.high), ("LOW", data.low), ("VWAP", data.vwap)]
        factors, names = data.build({"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {}})
        for factor, name in zip(factors, names, strict=True):
            Output(factor, name)
    assert len(names) == 158
    # Its own blocked layout, in float32, is its fastest. Converting to and from that is not timed.
    settings = KunCompilerConfig(input_layout="STs", output_layout="STs", blocking_len=LANES)
    functions = [("alpha158", Function(builder.ops), settings)]
    kept.mkdir(parents=True, exist_ok=True)
    cfake.compileit(functions, "peer", COMPILER, tempdir=str(kept), keep_files=True, load=False)


def main(folder: Path, compiled: Path, threads: int) -> None:
    kept = compiled / version("KunQuant")
    if not (path := kept / "peer" / f"peer.{COMPILER.dll_ext}").exists():
        compile_into(kept)
    library = KunRunner.Library.load(str(path))
    module = library.getModule("alpha158")
    print("ready", flush=True)

    panels = {name: np.load(folder / f"{name}.npy").astype(np.float32) for name in FIELDS}
    bars = len(panels["close"])
    blocked = {name: panel.reshape(bars, -1, LANES).swapaxes(0, 1).copy() for name, panel in panels.items()}
    executor = KunRunner.createMultiThreadExecutor(threads)
    for _ in sys.stdin:
        before = np.array([time.perf_counter(), time.process_time(), os.times().user])
        outputs = KunRunner.runGraph(executor, module, blocked, 0, bars)
        seconds = np.array([time.perf_counter(), time.process_time(), os.times().user]) - before
        del outputs
        print(*seconds, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
