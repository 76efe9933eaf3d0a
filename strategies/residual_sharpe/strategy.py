"""Trade factor residuals with a network that is trained on the Sharpe ratio of the hedged book."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

import btfactor as bf
from btfactor.analysis.inference import sharpe_estimate
from btfactor.features import hedged
from btfactor.learn import Book, TradingRate, as_tensor, scale_to_gross, seeded, train

from .networks import CnnTransformer, FourierNetwork
from .summary import TRAINING
from .trader import ResidualTrader, scored_paths
from .training import Policy, Simulation, TrainingData, Windows, network_input


class ResidualSharpe(ResidualTrader):
    """The CNN-Transformer, or the Fourier baseline. The defaults are the published values."""

    network: Literal["cnn_transformer", "fourier"] = "cnn_transformer"
    """What scores a window of residuals. "fourier" feeds its Fourier coefficients to three ReLU layers."""
    # The kernel is compiled for these sizes, and compiling takes longer the larger they are.
    filters: Annotated[int, Field(ge=2, le=32)] = 8
    """Channels in each convolution."""
    kernel_size: Annotated[int, Field(ge=1, le=8)] = 2
    """Bars that each convolution spans."""
    heads: Annotated[int, Field(ge=1)] = 4
    """Attention heads; a divisor of `filters`."""
    hidden: Annotated[int, Field(ge=4, le=64)] = 16
    """Units in the first dense layer. The next two of "fourier" have a half and a quarter as many."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    """The share of units that is dropped in training."""

    objective: Literal["sharpe", "mean_variance"] = "sharpe"
    """What training maximises, of the hedged book's returns."""
    risk_aversion: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0
    """"mean_variance" maximises the mean return less this times its variance."""
    cost_aware: bool = False
    """Charge the run's costs in the loss, and show the network each residual's previous weight."""
    cost_free_epochs: Annotated[int, Field(ge=0, le=100_000)] = 0
    """With `cost_aware`: epochs without costs, before the `epochs` with them."""
    trading_rate: Annotated[float, Field(ge=0.01, lt=1)] | None = None
    """Learn how far to move toward each new score, from this share. It replaces the previous weight."""
    members: Annotated[int, Field(ge=1, le=100)] = 1
    """Networks that are trained from different seeds. Their books are averaged."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 100
    """Passes over the training window in each fit."""
    batch_size: Annotated[int, Field(ge=2)] = 125
    """Consecutive decisions in a training step, each with all its stocks."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 1e-3
    """Adam's step size."""
    warm_start: bool = False
    """Start each fit from the last one's weights. Fits then run one after another."""
    device: str = "auto"
    """Where to train: "cpu", "cuda", "mps", or "auto" for a CUDA card if there is one."""

    _policies: tuple[Policy, ...] = ()
    _traded = torch.zeros(0, 2, 0)
    """Members x 2 x assets: the last decision's scores, and what the network is told of them."""

    def fit(self, view: bf.View) -> None:
        if self.cost_aware and not view.costs.configured:
            raise bf.InputError("cost_aware is true, but the run has no costs. Set costs.trade_bps.")
        if self.cost_free_epochs and not self.cost_aware:
            raise bf.InputError("cost_free_epochs come before training with costs. Set cost_aware: true.")
        data = TrainingData(view, self.lookback)
        free = data.usable(Book(view, costs=bf.Costs()))
        stages = [(free, self.epochs)]
        if self.cost_aware:
            stages = [(free, self.cost_free_epochs), (data.usable(Book(view)), self.epochs)]
        policies = []
        sharpes = []
        losses: list[list[float]] = [[] for _ in range(self.members)]
        for member in range(self.members):
            seed = view.seed + member
            with seeded(seed):
                policy = self._policies[member] if self._policies else self._build()
            simulation = Simulation(view.train + 1, len(view.assets), self.leverage)
            for book, epochs in stages:
                if epochs:
                    batches = self._batches(data, book, policy)
                    losses[member].extend(self._train(policy, simulation, batches, epochs, seed))
            with torch.no_grad(), seeded(seed):
                returns = [
                    part.excess_returns(simulation.weights(policy, part.rows, Windows(*windows)))
                    for part, *windows in self._batches(data, free, policy)
                ]
            policies.append(policy)
            sharpes.append(sharpe_estimate(torch.cat(returns).numpy(), view.bars_per_year).value)
        self._policies = tuple(policies)
        view.record(TRAINING, np.mean(sharpes) if None not in sharpes else None)
        view.record("Mean loss of the networks", bf.Losses(list(np.mean(losses, axis=0))))

    def _batches(self, data: TrainingData, book: Book, policy: Policy) -> list[tuple[Any, ...]]:
        warm_up = None if self.trading_rate is None else math.ceil(4 / self.trading_rate)
        return [(part, *data.windows(part, policy.network)) for part in book.parts(self.batch_size, warm_up)]

    def _train(
        self, policy: Policy, simulation: Simulation, batches: list[tuple[Any, ...]], epochs: int, seed: int
    ) -> np.ndarray:
        def loss(policy: Policy, part: Book, *windows: Tensor) -> Tensor:
            weights = simulation.weights(policy, part.rows, Windows(*windows))
            if self.objective == "sharpe":
                return -part.sharpe(weights)
            return -part.mean_variance(weights, risk_aversion=self.risk_aversion)

        return train(
            policy,
            batches,
            loss,
            epochs=epochs,
            learning_rate=self.learning_rate,
            seed=seed,
            device=self.device,
        )

    @torch.no_grad()
    def score(self, view: bf.View, paths: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """The mean of the members' residual weights."""
        last = torch.zeros(len(self._policies), 2, len(scored))
        last[: len(self._traded), :, : self._traded.shape[-1]] = self._traded
        self._traded = torch.zeros_like(last)
        if not self._policies or not len(paths):
            return np.zeros(len(paths))
        inputs = self._policies[0].network.prepare(as_tensor(paths))
        for policy, (before, previous), (scores, told) in zip(
            self._policies, last, self._traded, strict=True
        ):
            fresh = policy.network(inputs, previous[scored, None][:, : policy.network.extra])
            if policy.rate is not None:
                fresh = before[scored].lerp(scale_to_gross(fresh), policy.rate.rate)
            scores[scored] = fresh
            told[:] = network_input(scores, as_tensor(hedged(view, scores.numpy())))
        return self._traded[:, 1, scored].mean(0).numpy()

    def probe(self, view: bf.View) -> bf.Probe:
        """The residuals by their age, as the networks score them with nothing held."""

        @torch.no_grad()
        def scores(rows: np.ndarray) -> np.ndarray:
            first = self._policies[0].network
            inputs = first.prepare(as_tensor(rows.cumsum(axis=1))), torch.zeros(len(rows), first.extra)
            return np.sum([scale_to_gross(each.network(*inputs)).numpy() for each in self._policies], axis=0)

        windows = view.window("residual", self.lookback).T
        loadings = view.latest("residual_loadings")
        scored, _ = scored_paths(windows, loadings)
        names = [_age(lag, self.lookback) for lag in range(self.lookback, 0, -1)]
        return bf.Probe(scores, windows[scored], names, assets=scored, neutral=loadings[scored])

    def _build(self) -> Policy:
        rate = None if self.trading_rate is None else TradingRate(self.trading_rate)
        previous = self.cost_aware and rate is None
        if self.network == "fourier":
            return Policy(FourierNetwork(self.lookback, self.hidden, self.dropout, previous), rate)
        if self.filters % self.heads:
            raise bf.InputError(f"{self.heads} heads cannot share {self.filters} filters. Choose a divisor.")
        sizes = self.lookback, self.filters, self.kernel_size, self.heads, self.hidden
        return Policy(CnnTransformer(*sizes, self.dropout, previous), rate)


def _age(lag: int, lookback: int) -> str:
    """The name of a lag's group: 1, 2, 3 to 4, 5 to 8, and so on. Lag 1 is the latest residual."""
    end = 2 ** (lag - 1).bit_length()
    first = end // 2 + 1
    last = min(end, lookback)
    return f"lag {first}" if first == last else f"lags {first} to {last}"
