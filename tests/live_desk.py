"""A small desk: a vendor whose file grows by a bar a day, a backtest on all of it, and a live account."""

from pathlib import Path

import exchange_calendars
import numpy as np
import pandas as pd
import yaml

import btfactor as bf
from btfactor.workflow.live.folder import LiveAccount
from btfactor.workflow.live.journal import open_journal

DEPLOYED = 130
"""The last bar of the run that is deployed."""

CODE = """
import numpy as np

import btfactor as bf


class Trend(bf.Strategy):
    def forecast(self, view):
        return np.nansum(view.window("return", 10), axis=0)


class Stopped(bf.Strategy):
    def decide(self, view):
        self.entry = view.latest("index").copy()
        return bf.long_only(np.nansum(view.window("return", 10), axis=0), 0.5)

    def watch(self, view):
        fallen = view.latest("index")[: len(self.entry)] < 0.97 * self.entry
        stopped = np.flatnonzero(fallen & (view.weights[: len(fallen)] > 0))
        return bf.adjust(dict.fromkeys(view.assets[stopped], 0.0))


class Equal(bf.Strategy):
    def decide(self, view):
        return view.universe / view.universe.sum()


class Learner(bf.Strategy):
    warm_start = True
    slope = 0.0

    def fit(self, view):
        samples = view.samples("return")
        known = np.isfinite(samples.x[:, 0])
        self.slope = 0.5 * self.slope + np.polyfit(samples.x[known, 0], samples.y[known], 1)[0]

    def decide(self, view):
        scores = np.nan_to_num(self.slope * view.latest("return"))
        scores += np.random.normal(0, 1e-5, len(view.assets))
        return np.where(view.universe, 0.05 + 10 * scores, 0.0)
"""

_OPTIMISER = {"class": "./mine.py:Trend", "portfolio": {"rule": "optimal", "volatility": 0.08, "ic": 0.1}}
_STOP = {"class": "./mine.py:Stopped"}
STRATEGIES = {
    "optimiser": {"strategy": _OPTIMISER, "rebalance": "daily", "limits": {"long_only": True, "gross": 1}},
    "top k": {
        "strategy": {"class": "./mine.py:Trend", "portfolio": {"rule": "top_k", "hold": 4, "swap": 1}},
        "rebalance": "daily",
        "limits": {"lot_size": 10},
    },
    "stop": {"strategy": _STOP, "rebalance": "monthly"},
    "blend": {
        "strategy": [_OPTIMISER | {"capital_weight": 0.5}, _STOP | {"capital_weight": 0.5, "rebalance": 7}],
        "rebalance": 3,
        "limits": {"long_only": True, "gross": 1},
    },
    "learner": {"strategy": {"class": "./mine.py:Learner"}, "rebalance": 2, "walk_forward": {"every": 12}},
    "gru": {
        "strategy": {
            "class": "stock_selection",
            "inputs": "ret",
            "models": {"model": "gru", "units": 4, "members": 1, "epochs": 1, "warm_up": 3},
            "half_life": 2,
            "portfolio": {"rule": "optimal", "volatility": 0.08},
        },
        "rebalance": "daily",
        "walk_forward": {"every": 33},
    },
}


class Desk:
    """One name joins the universe after the deployment, with its history, and one is halted for a while."""

    def __init__(self, folder, strategy, /, days=12, **settings):
        self.folder = Path(folder)
        self.account = self.folder / "live"
        random = np.random.default_rng(4)
        sessions = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2023-12-29").sessions
        self.dates = sessions[: DEPLOYED + days + 1]
        moves = random.normal(0.0003, 0.015, (len(sessions), 12))[: len(self.dates)]
        self.prices = pd.DataFrame(50 * np.cumprod(1 + moves, axis=0), self.dates, list("ABCDEFGHIJKL"))
        self.prices.iloc[DEPLOYED + 2 : DEPLOYED + 6, 3] = np.nan
        members = pd.DataFrame({"asset": self.prices.columns, "start": self.dates[0], "end": None})
        members.loc[1, "start"] = sessions[DEPLOYED + 4]
        members.to_csv(self.folder / "members.csv", index=False)
        (self.folder / "mine.py").write_text(CODE)
        data = {"prices": "prices.parquet", "universe": "members.csv", "calendar": "XNYS"}
        values = {"data": data, "start": f"{self.dates[100]:%Y-%m-%d}", "costs": {"trade_bps": 5}}
        self.config = self.folder / "config.yaml"
        self.config.write_text(yaml.safe_dump(values | STRATEGIES[strategy] | settings))
        self.publish(len(self.dates) - 1)
        self.backtest = bf.run(self.config)
        self.publish(DEPLOYED)
        bf.run(self.config, self.folder / "run", report=False)
        bf.deploy(self.folder / "run", self.account)

    def publish(self, bar):
        self.prices.iloc[: bar + 1].rename_axis("date").to_parquet(self.folder / "prices.parquet")

    def perfect_holdings(self, bar):
        """What a broker would report who had made the backtest's very fills."""
        date = self.dates[bar]
        equity = self.backtest.equity[date]
        amounts = self.backtest.weights.loc[date] * equity
        shares = (amounts / self.prices.ffill().loc[date]).round(6)
        return pd.concat(
            [shares[shares.abs() > 0], pd.Series({"cash": round(equity - amounts.sum(), 2)})]
        ).to_frame("shares")

    def morning(self, bar, holdings="perfect", **options):
        self.publish(bar)
        holdings = self.perfect_holdings(bar) if isinstance(holdings, str) else holdings
        return bf.orders(self.account, holdings, date=self.dates[bar], **options)

    def table(self, name):
        with open_journal(self.account) as journal:
            return journal.standing(name)

    def state(self):
        with open_journal(self.account) as journal:
            account = LiveAccount(self.account, journal)
            return account.checkpoint(account.mornings()["time"].iloc[-1])
