"""Every command and call that works on data, on a small market, usual ones, and ones ten times the size."""

import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import BTFACTOR, process

MARKETS = {
    "50 x 6 y daily": (50, 6, "daily"),
    "500 x 25 y daily": (500, 25, "daily"),
    "5,000 x 25 y daily": (5000, 25, "daily"),
}
EVERYTHING = (
    "--set rebalance=daily --set capital=1e9 --set 'costs={trade_bps: 5, half_spread_bps: 2, impact: 1}' "
    "--set 'limits={gross: 1, net: 0.05, groups: {sector: 0.02}, beta: 0.1, "
    "participation: 0.1, lot_size: 1}'"
)
COMMANDS = {
    "check": "check run.yaml",
    "run": "run run.yaml --out runs/plain",
    "run, every bar, all frictions": f"run run.yaml --out runs/everything {EVERYTHING}",
    "compare": "compare runs/plain runs/everything",
    "explain": "explain runs/plain --date 2024-03-15",
    "orders": "orders run.yaml --holdings holdings.csv --date 2024-11-29",
    "factor": "factor run.yaml",
    "sweep, 12 variants": "sweep run.yaml --vary strategy.fraction=0.1,0.2,0.3 "
    "--vary costs.trade_bps=1,2,5,10",
    "audit": "audit run.yaml",
    "run, a GRU trained on a year and traded for two": "run run.yaml --out runs/gru --set start=2022-12-31 "
    "--set rebalance=daily --set 'walk_forward={train: 252}' "
    "--set 'strategy={class: stock_selection, inputs: [ret, trading], models: {model: gru, members: 2}}'",
    "deploy": "deploy runs/plain live",
}


def measure(assets: int, years: int, frequency: str, folder: Path) -> dict[str, str]:
    process([sys.executable, "-m", "benchmarks.scale_files", folder, assets, years, frequency], Path())
    cells = {}
    for number, (name, command) in enumerate(COMMANDS.items()):
        line = [*BTFACTOR, *shlex.split(command)]
        seconds, gigabytes = process(line, folder, BTFACTOR_CACHE=folder / f"cache-{number}")
        cells[name] = f"{seconds:.1f} s, {gigabytes:.1f} GB"
        shutil.rmtree(folder / f"cache-{number}", ignore_errors=True)
    calls = [sys.executable, "-m", "benchmarks.scale_calls", assets, years, frequency, folder / "calls.json"]
    _, gigabytes = process(calls, Path())
    cells |= {
        name: f"{seconds:.2f} s" for name, seconds in json.loads((folder / "calls.json").read_text()).items()
    }
    return cells | {"those calls in one process": f"{gigabytes:.1f} GB"}


def main() -> None:
    markets = list(MARKETS.values())
    columns = []
    # The first pass, which is not shown, compiles the kernels.
    for market in (markets[0], *markets):
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(measure(*market, Path(scratch)))
    print(f"| Work | {' | '.join(MARKETS)} |\n|---|{'--:|' * len(MARKETS)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column.get(name, '') for column in columns[1:])} |")


if __name__ == "__main__":
    main()
