"""The CSI500 fund with further costs, and hedged with its index: python -m benchmarks.csi500

BTFACTOR_DATA names a folder with `csi500`. The models are fitted once, and every row trades their scores.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

import btfactor as bf
from benchmarks.qlib.__main__ import RECIPE, TICK, data, traded
from btfactor.analysis.inference import sharpe_estimate

PERIODS = {"2017-2018": slice("2017", "2018"), "2019-2022": slice("2019", "2022")}


def figures(run: bf.Result, over: str) -> dict[tuple[str, str], float]:
    found = {}
    for name, years in PERIODS.items():
        periods = run.measured.loc[years]
        excess = periods["return"] - periods[over]
        ratio = sharpe_estimate(excess, run.bars_per_year)
        found[name, "% a year"] = 100 * run.bars_per_year * excess.mean()
        found[name, "ratio"] = ratio.value
        found[name, "low"], found[name, "high"] = ratio.interval()
        found[name, "turnover"] = run.bars_per_year * periods["turnover"].mean()
    return found


def main() -> None:
    config = bf.load_config(RECIPE.with_name("csi500.yaml"), data())
    market = config.market()
    fund = config.backtest(market)
    print(fund.tables["family_importance"].round(4).to_string())
    scores = fund.tables["forecast"]
    rows = {"as shipped": figures(fund, "benchmark")}
    # No quote can be narrower than one tick, so this is the least that crossing the spread costs.
    spread = replace(config.settings.costs, half_spread_bps=f"{1e4 * TICK / 2} / close")
    impact = replace(spread, impact=1)
    rows["+ half a tick"] = figures(traded(config, market, scores, costs=spread), "benchmark")
    rows["+ impact"] = figures(traded(config, market, scores, costs=impact), "benchmark")
    with tempfile.TemporaryDirectory() as folder:
        index = pd.read_csv(data() / "csi500" / "index.csv", index_col="date")["close"]
        index.pct_change().dropna().rename("CSI500").to_csv(path := Path(folder) / "index.csv")
        market = config.overridden([f"data.factors={path}"]).market()
    for name, costs in {"hedged": config.settings.costs, "hedged, with both": impact}.items():
        run = traded(config, market, scores, costs=costs, hedge=bf.Hedge(beta="CSI500"))
        rows[name] = figures(run, "risk_free")
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
