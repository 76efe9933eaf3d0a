"""Forecast a factor's next return from the last returns of the factors that lead it, and trade on that."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

import btfactor as bf
from btfactor.errors import did_you_mean
from btfactor.strategies.factor_timing import diagnostics
from btfactor.strategies.factor_timing.models import CrossMomentum, Network, Ridge, choose_drivers

FEWEST_LABELS = 24


class FactorTiming(bf.Strategy):
    """Times one `target`, or every factor of the universe. Every `model` but "network" is a baseline."""

    target: str | None = None
    model: Literal["network", "ridge", "cross_momentum", "momentum", "buy_and_hold"] = "network"
    trade: Literal["sign", "scaled"] = "sign"
    lookback: int = Field(1, ge=1, description="Bars of returns that are summed into each input.")
    driver_fraction: float = Field(0.1, gt=0, le=0.5, description="The share of factors at each end.")
    members: int = Field(50, ge=1, le=1000)
    epochs: int = Field(100, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: float = Field(0.001, gt=0)
    ridge_penalty: float = Field(1.0, gt=0)
    device: str = "auto"

    def fit(self, view: bf.View) -> None:
        if self.target is not None and self.target not in view.assets:
            raise bf.InputError(f"target is '{self.target}'. {did_you_mean(self.target, view.assets)}")
        if self.model in ("momentum", "buy_and_hold"):
            return
        x, y = self._training_data(view)
        columns, correlations = choose_drivers(x.to_numpy(), y.to_numpy(), self.driver_fraction)
        self.targets, self.drivers = (
            view.assets.get_indexer(y.columns),
            view.assets.get_indexer(x.columns)[columns],
        )
        self.forecaster = self._forecaster(x.to_numpy()[:, columns], y.to_numpy(), correlations, view)
        dead = self.forecaster.dead / self.members if isinstance(self.forecaster, Network) else None
        diagnostics.record_fit(view, y, self.drivers, correlations, dead)

    def _training_data(self, view: bf.View) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Past returns of the possible drivers, and next returns of the targets, by decision date."""
        past = view.frame("return", view.train + self.lookback).rolling(self.lookback).sum().dropna(how="all")
        past, ahead = past.align(view.labels().loc[:, view.universe], join="inner")
        x = _complete(past)
        y = _complete(ahead if self.target is None else ahead.filter([self.target]))
        if len(ahead) < FEWEST_LABELS:
            raise bf.InputError(
                f"The training window has {len(ahead)} finished holding periods, and {FEWEST_LABELS} are "
                "needed. Set a later start, or a longer walk_forward.train."
            )
        if x.empty or y.empty:
            raise bf.InputError(
                f"{self.target or 'Every factor'} has a gap or is constant between {ahead.index[0]:%Y-%m-%d} "
                "and now. Set a later start, or a shorter walk_forward.train."
            )
        return x, y

    def _forecaster(
        self, x: np.ndarray, y: np.ndarray, correlations: np.ndarray, view: bf.View
    ) -> Network | Ridge | CrossMomentum:
        if self.model == "cross_momentum":
            return CrossMomentum(correlations)
        if self.model == "ridge":
            return Ridge(x, y, penalty=self.ridge_penalty)
        training = {name: getattr(self, name) for name in ("epochs", "batch_size", "learning_rate", "device")}
        return Network(x, y, members=self.members, seed=view.seed, **training)

    def decide(self, view: bf.View) -> np.ndarray:
        recent = view.window("return", self.lookback).sum(axis=0)
        if self.model in ("momentum", "buy_and_hold"):
            score = recent if self.model == "momentum" else np.ones(len(recent))
        else:
            score = np.full(len(recent), np.nan)
            score[self.targets] = self.forecaster.predict(recent[None, self.drivers])[0]
        timed = view.universe if self.target is None else view.universe & (view.assets == self.target)
        score = np.where(timed, score, np.nan)
        if self.model in ("network", "ridge"):
            view.record(diagnostics.FORECAST, pd.Series(score, view.assets).dropna())
        return by_sign(score) if self.trade == "sign" else gupta_kelly(score, view, self.lookback)

    def summarize(self, view: bf.View, records: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
        return diagnostics.summarize(view, records)


def _complete(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that vary and have no gap. A missing return is never filled in."""
    return table.loc[:, table.notna().all() & (table.max() > table.min())]


def by_sign(score: np.ndarray) -> np.ndarray:
    """Equal positions with the sign of each score, 1 gross."""
    return np.nan_to_num(np.sign(score)) / max(np.isfinite(score).sum(), 1)


def gupta_kelly(score: np.ndarray, view: bf.View, lookback: int) -> np.ndarray:
    """Scores over annual volatility, capped at 2 in size, as a long and a short leg of 1 each."""
    year = view.bars_per_year
    volatility = view.window("return", year * (3 if lookback < year else 10)).std(axis=0, ddof=1)
    scaled = np.nan_to_num(score / np.where(volatility > 0, volatility * np.sqrt(year), np.nan)).clip(-2, 2)
    long, short = scaled.clip(min=0), (-scaled).clip(min=0)
    return long / (long.sum() or 1) - short / (short.sum() or 1)
