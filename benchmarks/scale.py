"""Every command that reads data, on a small market, on usual ones, and on ones ten times their size.

python -m benchmarks.scale [COMMAND...]
"""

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
    "2,000 x 60 y monthly": (2000, 60, "monthly"),
    "20,000 x 60 y monthly": (20_000, 60, "monthly"),
}
EVERYTHING = (
    "--set rebalance={bars} --set capital=1e9 --set 'costs={{trade_bps: 5, half_spread_bps: 2, impact: 1}}' "
    "--set 'limits={{gross: 1, net: 0.05, groups: {{sector: 0.02}}, beta: 0.1, "
    "participation: 0.1, lot_size: 1}}'"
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
    "run factor_direction": "run run.yaml --out runs/direction --set strategy.class=factor_direction "
    "--set 'walk_forward={{train: {five_years}}}'",
    "run residual_sharpe": "run run.yaml --out runs/residual --set strategy.class=residual_sharpe "
    "--set rebalance={bars} --set strategy.epochs=5 --set strategy.correlation_bars={five_years_or_252} "
    "--set strategy.loading_bars=36 --set strategy.lookback=12",
}


def arguments(command: str, frequency: str) -> list[str]:
    year = 252 if frequency == "daily" else 12
    return shlex.split(
        command.format(bars=frequency, five_years=5 * year, five_years_or_252=min(5 * year, 252))
    )


def main(chosen: list[str]) -> None:
    cells: dict[str, list[str]] = {name: [] for name in COMMANDS if not chosen or name in chosen}
    with tempfile.TemporaryDirectory() as scratch:
        for number, (assets, years, frequency) in enumerate(MARKETS.values()):
            folder, cache = Path(scratch, "market"), Path(scratch, "cache")
            process(
                [sys.executable, "-m", "benchmarks.scale_files", folder, assets, years, frequency], Path()
            )
            for name, row in cells.items():
                # The first market's first pass compiles the kernels.
                for _ in range(1 if number else 2):
                    shutil.rmtree(cache, ignore_errors=True)
                    shutil.rmtree(folder / "runs" / "run-sweep", ignore_errors=True)
                    command = [*BTFACTOR, *arguments(COMMANDS[name], frequency)]
                    seconds, gigabytes = process(command, folder, BTFACTOR_CACHE=cache)
                row.append(f"{seconds:.1f} s, {gigabytes:.1f} GB")
            shutil.rmtree(folder)
    print(f"| Command | {' | '.join(MARKETS)} |\n|---|{'--:|' * len(MARKETS)}")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
