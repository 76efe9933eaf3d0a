"""The strategy: its inputs, its training on the ledger's net Sharpe ratio, and its decision."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

import btfactor as bf
from btfactor import learn
from btfactor.features import Residuals

from .inputs import PRICE_AND_VOLUME, Inputs, read_inputs
from .model import Arbitrage, Attention, Given, LongConvolution


class AttentionFactors(bf.Strategy):
    """Trades the residuals of factors that are learned together with the trading rule, after costs."""

    factor_model: Literal["attention", "pca"] = "attention"
    """"pca" is the baseline: rolling principal components, with the same convolution."""
    factors: Annotated[int, Field(ge=1, le=50)] = 30
    """The number of factors."""
    characteristics: Annotated[dict[str, str], Field(min_length=1)] | None = None
    """Formulas by name, which are ranked on each bar. By default, the price and volume ones in the data."""
    lookback: Annotated[int, Field(ge=2, le=500)] = 30
    """Bars of residuals in the convolution."""
    channels: Annotated[int, Field(ge=1, le=256)] = 32
    """Filters in the convolution."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.1
    """The share of channels that is dropped in training."""
    variance_weight: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 100.0
    """Training maximises the net Sharpe ratio plus this times the share of variance that factors explain."""
    cost_multiple: Annotated[float, Field(ge=0, le=100)] = 1.0
    """Training pays this many times the run's trading costs, apart from quoted spreads."""
    members: Annotated[int, Field(ge=1, le=100)] = 1
    """Models that are trained from different seeds. Their books are averaged."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 30
    """Passes over the training window in each fit."""
    batch_size: Annotated[int, Field(ge=2)] = 126
    """Consecutive decisions in a training step, each with all its stocks."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.003
    """Adam's step size."""
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.05
    """On the convolution's filters."""
    device: str = "auto"
    """Where to train: "cpu", "cuda", "mps", or "auto" for a CUDA card if there is one."""

    def features(self) -> Sequence[bf.Feature]:
        if self.factor_model == "pca":
            # The usual 60 bars are too few for a regression on 30 factors.
            return [Residuals(factor_model="pca", factors=self.factors, loading_bars=252)]
        return [bf.Formulas(self._ranks(), optional=self.characteristics is None)]

    def fit(self, view: bf.View) -> None:
        book = learn.Book(view, costs=view.costs.times(self.cost_multiple))
        book = book[int(np.searchsorted(book.bars, self.lookback)) :]
        batches = []
        for part in book.parts(self.batch_size):
            inputs = self._inputs(view, part.bars[0], part.bars[-1])
            if len(inputs.assets):
                batches.append((part, *inputs))
        if not batches:
            raise bf.HistoryError("The training window has no factor model. PCA needs a year of history.")
        trained = [self._trained(batches, view.seed + member) for member in range(self.members)]
        self.models = [model for model, _ in trained]
        view.record(
            "Mean loss of the models", bf.Losses(list(np.mean([losses for _, losses in trained], axis=0)))
        )

        with torch.no_grad():
            measures = [_measures(model, *batch) for model in self.models for batch in batches]
        sharpe, explained = np.mean(measures, axis=0)
        view.record("Sharpe ratio in training", sharpe, unit="annualised, net of the training costs")
        view.record("Variance explained by the factors in training", explained, unit="%")

    @torch.no_grad()
    def decide(self, view: bf.View) -> np.ndarray:
        assets, *inputs = self._inputs(view, view.bar, view.bar)
        weights = torch.zeros(len(view.assets))
        for model in self.models if len(assets) else ():
            books, _ = model(*inputs)
            weights[assets] += books[-1]
        return learn.scale_to_gross(weights).numpy()

    def probe(self, view: bf.View) -> bf.Probe | None:
        """The characteristics, which shape the factors. The baseline has none."""
        if self.factor_model == "pca":
            return None
        assets, x, members, excess = self._inputs(view, view.bar, view.bar)

        @torch.no_grad()
        def weights(by_asset: np.ndarray) -> np.ndarray:
            by_bar = torch.from_numpy(by_asset).transpose(0, 1)
            return np.sum([model(by_bar, members, excess)[0][-1].numpy() for model in self.models], axis=0)

        names = [name.removeprefix("ranked_") for name in self._ranks() if name in view.fields]
        return bf.Probe(
            weights, x.transpose(0, 1).numpy(), names, assets=assets.numpy(), kind="cross_section"
        )

    def _ranks(self) -> dict[str, str]:
        formulas = self.characteristics or PRICE_AND_VOLUME
        return {f"ranked_{name}": f"rank({text}) - 0.5" for name, text in formulas.items()}

    def _inputs(self, view: bf.View, first: int, last: int) -> Inputs:
        """For the decisions from bar `first` to `last`."""
        fields = ["residual_loadings", "residual_portfolios"]
        if self.factor_model == "attention":
            fields = [name for name in self._ranks() if name in view.fields]
        return read_inputs(view, fields, first - self.lookback, last)

    def _trained(self, batches: list[tuple[Any, ...]], seed: int) -> tuple[Arbitrage, np.ndarray]:
        characteristics = Inputs(*batches[0][1:]).x.shape[-1]
        with learn.seeded(seed):
            factor_model = Given() if self.factor_model == "pca" else Attention(characteristics, self.factors)
            model = Arbitrage(factor_model, LongConvolution(self.lookback, self.channels, self.dropout))
        losses = learn.train(
            model,
            batches,
            self._loss,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            weight_decay={"convolution.filters": self.weight_decay},
            seed=seed,
            device=self.device,
        )
        return model, losses

    def _loss(self, *arguments: Any) -> Tensor:
        sharpe, explained = _measures(*arguments)
        return -(sharpe + self.variance_weight * explained)


def _measures(model: Arbitrage, book: learn.Book, assets: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
    """A batch's net Sharpe ratio, and the share of its variance that the factors explain."""
    weights, explained = model(*inputs)
    return book.sharpe(weights[book.bars - book.bars[0]], assets), explained
