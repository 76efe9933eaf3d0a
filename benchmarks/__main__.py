"""Run every benchmark, each in its own process."""

import pkgutil
import subprocess
import sys
from pathlib import Path

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name not in ("__main__", "scale_calls", "scale_files", "timing"):
        print(f"\n## {module.name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module.name}"], check=True)
