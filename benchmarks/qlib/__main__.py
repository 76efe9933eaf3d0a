"""Qlib's CSI300 benchmark beside pyqlib: python -m benchmarks.qlib [speed] [same_scores] [what_is_left]

BTFACTOR_DATA names a folder with `csi300`, and BTFACTOR_PEERS a Python with pyqlib and pandas below 2.3.
Both sides use the cores that this process may, so `taskset -c 0` compares them on one.
pyqlib takes minutes, so its results are kept in runs/pyqlib. `speed` always runs it again.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import btfactor as bf
from benchmarks.qlib.dropout import DIFFERENCES, daily_returns
from benchmarks.qlib.store import write_store
from benchmarks.timing import BTFACTOR, process

ROOT = Path(__file__).parents[2]
RECIPE = ROOT / "strategies" / "stock_selection" / "qlib.yaml"
PEER = Path("runs/pyqlib").absolute()
QLIB_DAYS_PER_YEAR = 238
TICK = 0.01
DIVIDEND_YIELD = 0.025
"""Roughly that of the index. `cap_weight` has the real dividends, but not the index's own weights."""


def data() -> Path:
    return Path(os.environ["BTFACTOR_DATA"]).absolute()


def measured(command: Sequence[object], folder: Path, **environment: object) -> dict[str, float]:
    before = os.times()
    elapsed, gigabytes = process(command, folder, **environment)
    after = os.times()
    user = after.children_user - before.children_user
    system = after.children_system - before.children_system
    return {"elapsed s": elapsed, "processor s": user + system, "of which system": system, "GB": gigabytes}


def pyqlib() -> Path:
    """The folder of pyqlib's results. Writing the data in its format is not timed."""
    if not (PEER / "usage.json").exists():
        if "BTFACTOR_PEERS" not in os.environ:
            sys.exit("Set BTFACTOR_PEERS to a Python that has pyqlib.")
        shutil.rmtree(PEER, ignore_errors=True)
        write_store(data() / "csi300", PEER / "store")
        script = ROOT / "benchmarks" / "peers" / "qlib_workflow.py"
        usage = measured([os.environ["BTFACTOR_PEERS"], script, PEER], PEER)
        (PEER / "usage.json").write_text(json.dumps(usage))
    return PEER


def speed() -> None:
    """From files to report with an empty cache, and then with another portfolio rule."""
    (PEER / "usage.json").unlink(missing_ok=True)
    rows = {"pyqlib": json.loads((pyqlib() / "usage.json").read_text())}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = [*BTFACTOR, "run", RECIPE, "--data", data()]
        other = "strategy.portfolio={rule: quantiles, fraction: 0.2, long_only: true, buffer: 0.3}"
        # Kernels are compiled once for an installation, so a short run does that first.
        brief = ["start=2006-06-01", "end=2006-08-01", "walk_forward.train=60", "strategy.validation=10"]
        brief.append("data.benchmark=equal_weight")
        process([*run, "--no-cache", *(f"--set={each}" for each in brief)], folder)
        rows["btfactor"] = measured(run, folder, BTFACTOR_CACHE=folder / "cache")
        rows["another rule"] = measured([*run, "--set", other], folder, BTFACTOR_CACHE=folder / "cache")
    table = pd.DataFrame(rows).T
    table.loc["pyqlib over btfactor"] = table.loc["pyqlib"] / table.loc["btfactor"]
    print(table.round(2).to_string())


class Given(bf.Strategy):
    """Forecasts that were made already."""

    def forecast(self, view: bf.View) -> np.ndarray:
        return view.latest("score")


def traded(config: Any, market: bf.Market, scores: pd.DataFrame, **changes: Any) -> bf.Result:
    """The recipe's portfolio rule and terms, on given scores."""
    panel = scores.reindex(index=market.dates, columns=market.assets).to_numpy()
    market = market.replace(panels={**market.panels, "score": panel})
    terms = vars(config.settings) | {"walk_forward": None} | changes
    return bf.backtest(Given(portfolio=config.strategy.portfolio), market, **terms)


def excess(returns: pd.Series, benchmark: pd.Series) -> dict[str, float]:
    """In Qlib's way: the mean daily difference, over a year of 238 days."""
    active = returns - benchmark.loc[returns.index]
    ratio = active.mean() / active.std() * QLIB_DAYS_PER_YEAR**0.5
    return {"% a year": 100 * QLIB_DAYS_PER_YEAR * active.mean(), "information ratio": ratio}


def same_scores() -> None:
    """Our `top_k` on pyqlib's scores, and the steps from pyqlib's daily returns to ours."""
    config = bf.load_config(RECIPE, data())
    market = config.market()
    scores = pd.read_parquet(pyqlib() / "scores.parquet")
    # On its first day pyqlib has no score yet, and holds cash.
    report = pd.read_parquet(pyqlib() / "report.parquet").iloc[1:]
    paths = {
        "pyqlib": report["return"] - report["cost"],
        "plain loop, Qlib's rules": daily_returns(market, scores, ()),
    }
    for count, difference in enumerate(DIFFERENCES.values(), 1):
        paths[f"+ {difference}"] = daily_returns(market, scores, list(DIFFERENCES)[:count])
    paths["btfactor"] = traded(config, market, scores).returns
    table = pd.DataFrame(paths).loc[report.index]
    rows = pd.DataFrame({name: excess(returns, report["bench"]) for name, returns in table.items()}).T
    rows["bp a day from the row above"] = 1e4 * table.diff(axis=1).std()
    rows["bp a day from pyqlib"] = 1e4 * table.sub(table["pyqlib"], axis=0).std()
    rows["correlation with pyqlib"] = table.corrwith(table["pyqlib"])
    print(rows.round(4).to_string())


def what_is_left() -> None:
    """Our repeat's excess return, as the benchmark gains its dividends and trading its real costs."""
    config = bf.load_config(RECIPE, data())
    market = config.market()
    result = config.backtest(market)
    scores = result.tables["forecast"]
    close = market.frame("index").where(market.frame("volume") > 0)
    label = (close.shift(-2) / close.shift(-1) - 1).loc[scores.index]
    print(
        f"IC {scores.corrwith(label, axis=1).mean():.4f}, rank IC "
        f"{result.tables['forecast_ic']['ic'].mean():.4f}"
    )

    rows = {"over the price index": excess(result.returns, result.periods["benchmark"])}
    rows[f"over that index with {DIVIDEND_YIELD:.1%} a year added"] = excess(
        result.returns, result.periods["benchmark"] + DIVIDEND_YIELD / market.clock.bars_per_year
    )
    market = config.overridden(["data.benchmark=cap_weight"]).market()
    # No quote can be narrower than one tick, so this is the least that crossing the spread costs.
    market = market.replace(panels={**market.panels, "half_spread": TICK / 2 / market.panels["close"]})
    # Qlib's 15 bp on a sale are a commission of 5 and the stamp tax of 10, so the tax adds nothing.
    taxed = bf.Costs(trade_bps=5, sales_tax_bps=10, minimum_commission=5)
    spreads = replace(taxed, quoted_spreads=True)
    steps: dict[str, dict[str, Any]] = {
        "over cap_weight, with dividends": {"costs": taxed},
        "+ half a tick": {"costs": spreads},
        "+ impact at 100 million": {"costs": replace(spreads, impact=1)},
        "+ impact at a billion": {"costs": replace(spreads, impact=1), "capital": 1e9},
    }
    for name, terms in steps.items():
        run = traded(config, market, scores, **terms)
        rows[name] = excess(run.returns, run.periods["benchmark"])
        rows[name]["cost, bp of trades"] = 1e4 * run.trades["cost"].sum() / run.trades["amount"].abs().sum()
        rows[name]["turnover a year"] = QLIB_DAYS_PER_YEAR * run.periods["turnover"].mean()
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, same_scores, what_is_left)}
    chosen = sys.argv[1:] or parts
    if "BTFACTOR_DATA" not in os.environ or ("speed" in chosen and "BTFACTOR_PEERS" not in os.environ):
        print("Skipped: set BTFACTOR_DATA and BTFACTOR_PEERS.")
    else:
        for part in chosen:
            parts[part]()
