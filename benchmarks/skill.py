"""How well `bf.Optimal` learns what its scores are worth, on planted signals.

    python benchmarks/skill.py [--seeds 3] [--names 150] [--ic IC] [CASE ...]

For each case and book, it prints each year's costs, and its planted return after costs, in percent. That is
the return without its noise, so a few seeds are enough. `--ic true` gives the rule the planted IC.
"""

import argparse
import time

import numpy as np
import pandas as pd

import btfactor as bf

YEAR = 260
WARM_UP = 130
# By name: the IC in each year, the signal's life in bars, and the signal's effect, whose slope is 1.
CASES = {
    "dies": ([0.04, 0, 0, 0.04], 10, np.positive),
    "short_side": ([0.04] * 3, 10, lambda signal: 2 * np.minimum(signal, 0)),
    "worst_tenth": ([0.04] * 3, 10, lambda signal: (signal < -1.28) / -0.176),
    "weak_slow": ([0.01] * 3, 60, np.positive),
    "weak": ([0.01] * 3, 10, np.positive),
    "middling": ([0.02] * 3, 10, np.positive),
    "strong_fast": ([0.05] * 3, 3, np.positive),
}
BOOKS = {
    "long-only": ({"tracking_error": 0.04}, {"long_only": True}),
    "long/short": ({"volatility": 0.04}, {"net": 0}),
}


class Follow(bf.Strategy):
    def forecast(self, view):
        return view.latest("signal")


def planted(case: str, names: int, seed: int) -> tuple[bf.Market, pd.DataFrame]:
    """A market, and the part of its returns that the signal foretold."""
    ics, life, effect = CASES[case]
    ic = np.r_[np.zeros(WARM_UP), np.repeat(ics, YEAR)]
    random = np.random.default_rng(seed)
    keep = 1 - 1 / life
    signal = random.standard_normal((len(ic), names))
    for bar in range(1, len(ic)):
        signal[bar] = keep * signal[bar - 1] + np.sqrt(1 - keep**2) * signal[bar]
    volatility = random.uniform(0.01, 0.025, names)
    foretold = ic[:, None] * volatility * np.roll(effect(signal), 1, axis=0)
    returns = foretold + volatility * random.standard_normal(signal.shape)
    returns += random.normal(0, 0.006, (len(ic), 4))[:, np.arange(names) % 4]
    returns += np.outer(random.normal(0.0002, 0.01, len(ic)), random.normal(1, 0.3, names))
    dates = pd.bdate_range("2015-01-01", periods=len(ic))
    assets = [f"A{number:04d}" for number in range(names)]
    returns, signal, foretold = (pd.DataFrame(each, dates, assets) for each in (returns, signal, foretold))
    return bf.Market.from_returns(returns, fields={"signal": signal}, benchmark="equal_weight"), foretold


def by_year(case: str, book: str, names: int, seed: int, ic: str | None) -> np.ndarray:
    """2 x years: the costs, and the planted return after them."""
    market, foretold = planted(case, names, seed)
    aim, limits = BOOKS[book]
    ics, life, _ = CASES[case]
    given = ics[0] * (1 - 1 / life) if ic == "true" else ic and float(ic)
    result = bf.backtest(
        Follow(portfolio=bf.Optimal(**aim, ic=given)),
        market,
        start=market.dates[WARM_UP - 1],
        rebalance="daily",
        delay=1,
        costs={"trade_bps": 10},
        limits=limits,
        cache=False,
        jobs=1,
    )
    held = result.weights.reindex_like(foretold).fillna(0)
    active = held - 1 / names if book == "long-only" else held
    earned = (active.shift() * foretold).sum(axis=1).to_numpy()[WARM_UP:]
    traded = result.trades["amount"].abs().groupby(result.trades["date"]).sum() / result.equity
    costs = 1e-3 * traded.reindex(market.dates).fillna(0).to_numpy()[WARM_UP:]
    return 100 * np.array([costs, earned - costs]).reshape(2, -1, YEAR).sum(axis=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--names", type=int, default=150)
    parser.add_argument("--books", nargs="*", default=list(BOOKS))
    parser.add_argument("--ic")
    options = parser.parse_args()
    np.set_printoptions(precision=2, suppress=True)
    for case in options.cases:
        for book in options.books:
            began = time.process_time()
            runs = [by_year(case, book, options.names, seed, options.ic) for seed in range(options.seeds)]
            costs, net = np.mean(runs, axis=0)
            seconds = (time.process_time() - began) / options.seeds
            print(f"{case:12} {book:11} costs {costs}  net {net}  mean {net.mean():.2f}  {seconds:.1f} s")


if __name__ == "__main__":
    main()
