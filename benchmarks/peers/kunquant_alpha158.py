"""KunQuant's Alpha158 on the panels in a folder, timed once for each line of input. It needs no btfactor."""

import os
import sys
import time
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


def main(folder: Path, threads: int) -> None:
    began = time.perf_counter()
    with (builder := Builder()):
        data = AllData(**{name: Input(name) for name in FIELDS})
        prices = [("OPEN", data.open), ("HIGH", data.high), ("LOW", data.low), ("VWAP", data.vwap)]
        factors, names = data.build({"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {}})
        for factor, name in zip(factors, names, strict=True):
            Output(factor, name)
    assert len(names) == 158
    # Its own blocked layout, in float32, is its fastest. Converting to and from that is not timed.
    settings = KunCompilerConfig(input_layout="STs", output_layout="STs", blocking_len=LANES)
    library = cfake.compileit(
        [("alpha158", Function(builder.ops), settings)], "peer", cfake.CppCompilerConfig()
    )
    module = library.getModule("alpha158")
    print(time.perf_counter() - began, flush=True)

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
    main(Path(sys.argv[1]), int(sys.argv[2]))
