"""CPU seconds to compare saved runs of 500 assets x 10 years, and to write a page of 1,000 runs."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import btfactor as bf
from btfactor.strategies.momentum import Momentum


def show(name: str, work: Callable[[], object]) -> None:
    start = sum(os.times()[:4])
    work()
    print(f"| {name} | {sum(os.times()[:4]) - start:.2f} s |", flush=True)


def command(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "btfactor", *arguments], check=True, capture_output=True)


def compare(results: list[bf.Result], page: Path) -> None:
    bf.compare(results).save(page)


def main(top: Path) -> None:
    folders = [top / "large" / str(lookback) for lookback in range(60, 260, 10)]
    market = bf.synthetic_market(assets=500, years=10)
    for folder in folders:
        if not folder.exists():
            result = bf.backtest(Momentum(lookback=int(folder.name)), market, costs=bf.Costs(trade_bps=5))
            bf.save(result, folder, report=False)
    page = top / "page.html"
    compare([bf.load(folder) for folder in folders[:2]], page)
    for count in (2, 20):
        show(f"bf.compare, {count} runs", partial(compare, list(map(bf.load, folders[:count])), page))
        show(f"btfactor compare, {count} runs", partial(command, "compare", *folders[:count], "--out", page))
    for number in range(1000):
        if not (copy := top / "many" / str(number)).exists():
            shutil.copytree(folders[number % len(folders)], copy, copy_function=os.link)
    show("btfactor runs, 1,000 runs", partial(command, "runs", top / "many"))
    show("the same as a page", partial(command, "runs", top / "many", "--out", page))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
