"""Risk and sizing on a generated market with one factor and three closing hours, for docs/global.md."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import btfactor as bf
from btfactor.ledger.estimates import Estimates

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from global_markets import staggered_market

START = "2013-01-01"


class Everything(bf.Strategy):
    def features(self):
        return [bf.RiskModel()]

    def decide(self, view):
        weights = view.universe / view.universe.sum()
        spread = view.assets.str.startswith("JP") / 8 - view.assets.str.startswith("US") / 8
        risks = bf.RiskModel().forecast(view).volatility(np.array([weights, spread]))
        view.record("risk", dict(zip(["whole", "spread"], risks, strict=True)))
        return weights


def figures(market):
    year = np.sqrt(market.clock.bars_per_year)
    result = bf.backtest(Everything(), market, start=START, cache=False, jobs=1)
    forecast = np.sqrt((result.diagnostic("risk") ** 2).mean()) * year
    limits = {"volatility_target": 0.08, "gross": 3}
    targeted = np.log1p(bf.replay(result.requested, market, start=START, limits=limits).returns)
    new_york = market.frame("return").filter(like="US").mean(axis=1).fillna(0.0).to_numpy()
    betas = Estimates(market.replace(benchmark=new_york), lambda data: data.benchmark).loadings(None).values
    return {
        "reported volatility": result.metrics["annual_volatility"],
        "risk model, all stocks": forecast["whole"],
        "risk model, Tokyo less New York": forecast["spread"],
        "volatility over months, for a target of 8%": targeted.rolling(21).sum().std() / np.sqrt(21) * year,
        "Tokyo's beta to New York": betas[300:, market.assets.str.startswith("JP")].mean(),
    }


def gain_from_nothing(market, leverage):
    """A year, of half in Tokyo and half in New York, rebalanced daily.

    It is what each trade earns on its next bar, which is nothing if the trade knew no later price.
    """
    result = bf.replay(pd.DataFrame(leverage / 2, market.dates, ["US0", "JP0"]), market, delay=1)
    trades = result.trades.pivot(index="date", columns="asset", values="weight").iloc[1:]
    return (trades * market.frame("return").shift(-1)).sum(axis=1).mean() * market.clock.bars_per_year


def sizing():
    rows = []
    for seed in range(20):
        market = staggered_market(seed, each=1, bars=2500, own=0.0)
        plain = market.replace(clock=replace(market.clock, staggered=False))
        markets = {"at the close before": market, "at the fill": plain}
        rows.append(
            {(key, size): gain_from_nothing(markets[key], size) for key in markets for size in (1, 3)}
        )
    print("Percent a year, by where orders are sized and by leverage")
    print((100 * pd.DataFrame(rows)).agg(["mean", "sem"]).T.round(3))


def main():
    rows = {}
    for seed in range(5):
        market = staggered_market(seed, bars=2500)
        rows["allowed for", seed] = figures(market)
        rows["plain", seed] = figures(market.replace(clock=replace(market.clock, staggered=False)))
    table = pd.DataFrame(rows).T.groupby(level=0).mean().T
    whole = 0.01 * np.sqrt(261 * (1 + 1 / 24))
    table["true"] = [whole, whole, 0.01 * np.sqrt(261 * 2 / 8), 0.08, 1 / (1 + 1 / 8)]
    print(table.round(3))


if __name__ == "__main__":
    main()
    sizing()
