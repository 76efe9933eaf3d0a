"""The two GRU recipes from files to report, with an empty cache. BTFACTOR_DATA names their folder."""

import os
import tempfile
from pathlib import Path

from benchmarks.qlib.__main__ import RECIPE, data
from benchmarks.timing import BTFACTOR, process

# The data has nine years after the first training window, and the index's weights only for the last eight.
TEN_FITS = ("start=2014-01-31", "walk_forward.every=218", "data.benchmark=cap_weight")
RUNS = {"qlib_gru": (), "csi500": TEN_FITS}


def main() -> None:
    for name, overrides in RUNS.items():
        command = [*BTFACTOR, "run", RECIPE.with_name(f"{name}.yaml"), "--data", data()]
        command += ["--out", Path("runs", name).absolute(), *(f"--set={each}" for each in overrides)]
        with tempfile.TemporaryDirectory() as folder:
            seconds, gigabytes = process(command, Path(folder), BTFACTOR_CACHE=Path(folder) / "cache")
        print(f"| {name}.yaml {' '.join(overrides)} | {seconds:.0f} s | {gigabytes:.2f} GB |", flush=True)


if __name__ == "__main__":
    if "BTFACTOR_DATA" in os.environ:
        main()
    else:
        print("Skipped: set BTFACTOR_DATA.")
