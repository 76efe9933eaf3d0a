"""Run the timings, each group in its own process: python -m benchmarks [GROUP ...]

The other scripts here are studies, which print figures for the manual and time nothing.
"""

import subprocess
import sys
import time

GROUPS = (
    "engine",
    "frictions",
    "optimiser",
    "allocation",
    "formulas",
    "residuals",
    "factor_timing",
    "denoising",
    "sequences",
    "book",
    "reading",
    "factor_study",
    "report",
    "sweep",
    "qlib speed",
    "startup",
    "scale",
)

failed = []
for group in sys.argv[1:] or GROUPS:
    print(f"\n## {group}\n", flush=True)
    module, *arguments = group.split()
    began = time.perf_counter()
    if subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments]).returncode:
        failed.append(group)
    print(f"\nThe group took {time.perf_counter() - began:.0f} s.", flush=True)
if failed:
    sys.exit(f"These failed: {', '.join(failed)}.")
