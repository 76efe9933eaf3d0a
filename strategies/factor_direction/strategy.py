"""Choose a few factors, learn from them which stocks rise, and hold the likeliest against the least."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

import btfactor as bf
from btfactor import features, learn
from btfactor.strategies.factor_direction import diagnostics
from btfactor.strategies.factor_direction.classifier import Logistic, Network, rose

FEWEST_DATES = 12
PREFIX = "scaled_"


class DenoisedCharacteristics(features.Characteristics):
    """Characteristics whose momentum is measured on denoised prices."""

    @property  # type: ignore[misc]
    def inputs(self) -> tuple[str, ...]:
        return (*super().inputs, "denoised_index")

    def levels(self, view: bf.View) -> np.ndarray:
        return view.latest("denoised_index").T


class FactorDirection(bf.Strategy):
    """Ranks stocks by a network's probability that the next holding period's return is positive."""

    factors: Annotated[tuple[str, ...], Field(min_length=1)] = ("momentum", "value", "quality")
    """Characteristics, or families of them, to choose from. They are updated at month ends."""
    winsor: Annotated[float, Field(ge=0, lt=0.5)] = 0.01
    """The share of each factor's values that is clipped at each end."""
    neutralise: str | None = None
    """A grouping, such as "sector", whose means are subtracted from each factor."""
    selection: Literal["ic", "forward", "lasso", "all"] = "forward"
    """How each fit chooses its factors."""
    max_factors: Annotated[int, Field(ge=1)] = 5
    """The most factors that a selection keeps."""
    folds: Annotated[int, Field(ge=1, le=20)] = 3
    """Validation folds of the forward and LASSO selections, cut by time."""
    model: Literal["network", "logistic"] = "network"
    """What forecasts the probability of a rise."""
    hidden_layers: Annotated[int, Field(ge=1, le=7)] = 3
    """Sigmoid layers in the network."""
    width: Annotated[int, Field(ge=1, le=256)] = 8
    """Units in each hidden layer."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 400
    """Passes over the training window in each fit."""
    batch_size: Annotated[int | None, Field(ge=1)] = None
    """Samples in a training step; by default, all."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.01
    """Adam's step size."""
    device: str = "auto"
    """Where to train: "cpu", "cuda", "mps", or "auto" for a CUDA card if there is one."""
    denoise: bool = False
    """Measure momentum on CEEMDAN-denoised prices."""
    denoise_months: Annotated[int, Field(ge=13, le=1200)] = 60
    """Months in the trailing window that is denoised; fewer for a young stock."""
    denoise_trials: Annotated[int, Field(ge=1, le=1000)] = 100
    """Noise series in each decomposition."""
    chart_asset: str | None = None
    """The stock whose modes the tear sheet shows; by default a member with a full window."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of the scored stocks on each side."""
    long_only: bool = False
    """Hold no short side."""
    portfolio: bf.Portfolio | None = None
    """The rule that turns scores into weights, in place of the strategy's own."""

    portfolio_parameters = ("fraction", "long_only")

    def default_portfolio(self) -> bf.Portfolio:
        return bf.Quantiles(fraction=self.fraction, long_only=self.long_only)

    def features(self) -> list[bf.Feature]:
        kind = DenoisedCharacteristics if self.denoise else features.Characteristics
        factors = kind(names=self.factors, winsor=self.winsor, neutralise=self.neutralise, prefix=PREFIX)
        if not self.denoise:
            return [factors]
        return [features.Denoised(months=self.denoise_months, trials=self.denoise_trials), factors]

    def fit(self, view: bf.View) -> None:
        self.candidates = self._candidates(view)
        samples = self._samples(view)
        coefficients = learn.information_coefficients(samples.x, samples.y, samples.decided)
        self.chosen = self._select(samples, coefficients)
        x = samples.x[:, self.chosen]
        up = rose(samples.y)
        self.baseline = Logistic(x, up)
        self.classifier: Logistic | Network = self.baseline
        diagnostics.record_fit(view, samples, coefficients.set_axis(self.candidates), self.chosen)
        if self.model == "network" and self.chosen:
            self.classifier = Network(
                x,
                up,
                [self.width] * self.hidden_layers,
                view.seed,
                epochs=self.epochs,
                batch_size=self.batch_size or len(x),
                learning_rate=self.learning_rate,
                device=self.device,
            )
            view.record("Loss of the network", self.classifier.layers.losses, unit="Log loss")

    def forecast(self, view: bf.View) -> np.ndarray:
        x = np.column_stack([view.latest(PREFIX + name) for name in self.candidates])
        scored = view.universe & np.isfinite(x).any(axis=1)
        forecast = np.where(scored, self.classifier.probability(x[:, self.chosen]), np.nan)
        baseline = np.where(scored, self.baseline.probability(x[:, self.chosen]), np.nan)
        view.record(diagnostics.FORECAST, forecast, unit="% chance")
        view.record(diagnostics.BASELINE, baseline, unit="% chance")
        return forecast

    def probe(self, view: bf.View) -> bf.Probe:
        x = view.panel(*(PREFIX + name for name in self.candidates))
        scored = np.isfinite(x).any(axis=1)
        return bf.Probe(
            lambda rows: self.classifier.probability(rows[:, self.chosen]),
            x[scored],
            self.candidates,
            assets=scored,
        )

    def summarize(self, view: bf.View, records: Mapping[str, pd.DataFrame]) -> bf.Summary:
        tables = diagnostics.summarize(
            view, records, self.model, features.left_out(view.fields, self.factors)
        )
        if self.denoise:
            tables += diagnostics.mode_charts(
                view, self.chart_asset, self.denoise_months, self.denoise_trials
            )
        return tables

    def _candidates(self, view: bf.View) -> list[str]:
        if names := features.available(view.fields, self.factors):
            return names
        lacking = dict.fromkeys(
            column for columns in features.left_out(view.fields, self.factors).values() for column in columns
        )
        raise bf.InputError(
            f"The data gives none of the factors {', '.join(self.factors)}: it lacks {', '.join(lacking)}. "
            "Add those columns, or add momentum to the factors."
        )

    def _samples(self, view: bf.View) -> bf.Samples:
        samples = view.samples(*(PREFIX + name for name in self.candidates))
        samples = samples[np.isfinite(samples.x).any(axis=1)]
        up = rose(samples.y)
        dates = len(np.unique(samples.decided))
        if dates < FEWEST_DATES or up.all() or not up.any():
            raise bf.HistoryError(
                f"The training window has {dates} finished holding periods with a factor, in which stocks "
                f"rose {up.sum()} times of {len(up)}. It needs {FEWEST_DATES} periods, with rises and falls."
            )
        return samples

    def _select(self, samples: bf.Samples, coefficients: pd.DataFrame) -> list[int]:
        if self.selection == "all":
            # A factor that had no values in training would later enter through weights that never learned.
            return np.flatnonzero(np.nan_to_num(samples.x).any(axis=0)).tolist()
        if self.selection == "ic":
            return learn.select_by_ic(coefficients, self.max_factors)
        select = learn.select_forward if self.selection == "forward" else learn.select_by_lasso
        return select(samples.x, rose(samples.y), samples.splits(self.folds), self.max_factors)
