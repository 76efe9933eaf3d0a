"""Forecast a factor's next return from the last returns of the factors that lead it, and trade on that."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

import btfactor as bf
from btfactor.strategies.factor_timing import diagnostics
from btfactor.strategies.factor_timing.models import CrossMomentum, Network, Ridge, choose_drivers

FEWEST_LABELS = 24
UNFITTED = ("momentum", "buy_and_hold")


class Timed(bf.Portfolio):
    """Each factor is held on the side of its own score, whatever the others' are."""

    trade: Literal["sign", "scaled"] = "sign"
    """"sign": equal positions, 1 gross. "scaled": scores over volatility, 1 long and 1 short."""
    lookback: int = 1
    """Bars behind each score. From a year up, volatility is measured over ten years and not three."""

    def weights(self, view: bf.View, scores: np.ndarray) -> np.ndarray:
        if self.trade == "sign":
            return np.nan_to_num(np.sign(scores)) / max(np.isfinite(scores).sum(), 1)
        # Gupta and Kelly's: scores over annual volatility, capped at 2 in size.
        year = view.bars_per_year
        volatility = view.window("return", year * (3 if self.lookback < year else 10)).std(axis=0, ddof=1)
        annual = np.where(volatility > 0, volatility * np.sqrt(year), np.nan)
        scaled = np.nan_to_num(scores / annual).clip(-2, 2)
        long = scaled.clip(min=0)
        short = (-scaled).clip(min=0)
        return long / (long.sum() or 1) - short / (short.sum() or 1)


class FactorTiming(bf.Strategy):
    """Times one `target`, or every factor of the universe. Every `model` but "network" is a baseline."""

    target: str | None = None
    """The name of the factor to time; by default, every factor."""
    model: Literal["network", "ridge", "cross_momentum", "momentum", "buy_and_hold"] = "network"
    """What forecasts the next return. "ridge" regresses on the drivers, "cross_momentum" averages them, each
    with the sign of its correlation, and "momentum" is the factor's own last return."""
    trade: Literal["sign", "scaled"] = "sign"
    """"sign": equal positions, 1 gross. "scaled", after Gupta and Kelly: scores over three years' annual
    volatility (ten years' from a `lookback` of a year), capped at 2 in size, 1 long and 1 short."""
    lookback: Annotated[int, Field(ge=1)] = 1
    """Bars of returns that are summed into each input."""
    driver_fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """The share of factors taken as drivers, at each end of the ranking by correlation."""
    members: Annotated[int, Field(ge=1, le=1000)] = 50
    """Networks for each target. The forecast is their median."""
    epochs: Annotated[int, Field(ge=1)] = 100
    """Passes over the training window in each fit."""
    batch_size: Annotated[int, Field(ge=1)] = 32
    """Decision dates in a training step."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.001
    """Adam's step size."""
    ridge_penalty: Annotated[float, Field(gt=0)] = 1.0
    """Added to the diagonal of the drivers' correlation matrix."""
    device: str = "auto"
    """Where to train: "cpu", "cuda", "mps", or "auto" for a CUDA card if there is one."""
    portfolio: bf.Portfolio | None = None
    """The rule that turns scores into weights, in place of the strategy's own."""

    portfolio_parameters = ("trade",)

    def default_portfolio(self) -> bf.Portfolio:
        return Timed(trade=self.trade, lookback=self.lookback)

    def fit(self, view: bf.View) -> None:
        if self.target is not None:
            view.require_asset(self.target, "target")
        if self.model in UNFITTED:
            return
        x, y = self._training_data(view)
        columns, correlations = choose_drivers(x.to_numpy(), y.to_numpy(), self.driver_fraction)
        self.targets = view.assets.get_indexer(y.columns)
        self.drivers = view.assets.get_indexer(x.columns)[columns]
        self.forecaster = self._forecaster(x.to_numpy()[:, columns], y.to_numpy(), correlations, view)
        fit = pd.DataFrame({"labels": y.count(), "training mean": y.mean()})
        if isinstance(self.forecaster, Network):
            fit["share of members dead"] = self.forecaster.dead / self.members
            view.record("Mean loss of the networks", self.forecaster.losses, unit="Squared error of z-scores")
        view.record(diagnostics.FITS, fit)
        chosen = pd.DataFrame({"correlation": correlations.ravel()}, view.assets[self.drivers.ravel()])
        view.record(diagnostics.DRIVERS, chosen)

    def forecast(self, view: bf.View) -> np.ndarray:
        timed = view.universe if self.target is None else view.universe & (view.assets == self.target)
        score = np.where(timed, self._scores(view.window("return", self.lookback).sum(axis=0)), np.nan)
        if self.model in ("network", "ridge"):
            view.record(
                diagnostics.FORECAST, pd.Series(score, view.assets).dropna(), unit="% return a period"
            )
        return score

    def probe(self, view: bf.View) -> bf.Probe | None:
        if self.model in UNFITTED:
            return None
        drivers = np.unique(self.drivers)
        columns = np.searchsorted(drivers, self.drivers)
        past = view.frame("return", view.bar + 1).iloc[:, drivers].rolling(self.lookback).sum()
        return bf.Probe(
            lambda rows: self.forecaster.predict(rows[:, columns]),
            np.vstack([past.iloc[:-1].dropna(), past.iloc[-1]]),
            list(past.columns),
            assets=self.targets,
            kind="timing",
        )

    def summarize(self, view: bf.View, records: Mapping[str, pd.DataFrame]) -> bf.Summary:
        return diagnostics.summarize(view, records)

    def _training_data(self, view: bf.View) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Past returns of the possible drivers, and next returns of the targets, by decision date."""
        past = view.frame("return", view.train + self.lookback).rolling(self.lookback).sum().dropna(how="all")
        past, ahead = past.align(view.labels().loc[:, view.universe], join="inner")
        x = _complete(past)
        y = _complete(ahead if self.target is None else ahead.filter([self.target]))
        if len(ahead) < FEWEST_LABELS:
            raise bf.HistoryError(
                f"The training window has {len(ahead)} finished holding periods, and needs {FEWEST_LABELS}."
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
        return Network(
            x,
            y,
            members=self.members,
            seed=view.seed,
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            device=self.device,
        )

    def _scores(self, recent: np.ndarray) -> np.ndarray:
        """Per factor, from the last returns of them all."""
        if self.model in UNFITTED:
            return recent if self.model == "momentum" else np.ones(len(recent))
        scores = np.full(len(recent), np.nan)
        scores[self.targets] = self.forecaster.predict(recent[None, self.drivers])[0]
        return scores


def _complete(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that vary and have no gap. A missing return is never filled in."""
    return table.loc[:, table.notna().all() & (table.max() > table.min())]
