"""A fit's training data, in batches of consecutive decisions, and the book that a network holds on them."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

import btfactor as bf
from btfactor.features import stock_weights
from btfactor.learn import Book, TradingRate, as_tensor, scale_to_gross

from .networks import Network
from .trader import scored_paths


class Windows(NamedTuple):
    """What a network sees on some consecutive decisions."""

    inputs: Tensor
    """Windows x lookback, ready for the network."""
    cells: Tensor
    """Where each window lies in the flattened decisions x assets."""
    loadings: Tensor
    portfolios: Tensor
    """Both are decisions x assets x K."""


class TrainingData:
    """The residuals and the factor model behind each decision of a fit."""

    def __init__(self, view: bf.View, lookback: int) -> None:
        span = view.train + 1
        self._first = view.bar - view.train
        self._windows = sliding_window_view(view.window("residual", span + lookback - 1), lookback, axis=0)
        self._loadings = view.window("residual_loadings", span)
        self._portfolios = view.window("residual_portfolios", span)
        self._prepared: dict[tuple[int, int], Windows] = {}

    def usable(self, book: Book) -> Book:
        """The book from its first decision that can score a stock."""
        for start, row in enumerate(book.bars[:-2] - self._first):
            if scored_paths(self._windows[row], self._loadings[row])[0].any():
                return book[start:]
        raise bf.HistoryError(
            f"Too few decisions in the training window have {self._windows.shape[-1]} bars of residuals "
            "behind them. The factor model needs history first (PCA a year, IPCA two) and more stocks than "
            "factors."
        )

    def windows(self, book: Book, network: Network) -> Windows:
        """They are prepared once, since a fit's members and stages all have the same kind of network."""
        key = book.bars[0], len(book)
        if key not in self._prepared:
            self._prepared[key] = self._prepare(book.bars - self._first, network)
        return self._prepared[key]

    def _prepare(self, rows: np.ndarray, network: Network) -> Windows:
        scored, paths = scored_paths(self._windows[rows], self._loadings[rows])
        # With assets innermost in memory, the products with these run several times faster.
        model = (as_tensor(np.nan_to_num(each[rows]).mT).mT for each in (self._loadings, self._portfolios))
        return Windows(network.prepare(as_tensor(paths)), torch.from_numpy(np.flatnonzero(scored)), *model)


class Policy(nn.Module):
    """A network, and the rate at which its scores are followed."""

    def __init__(self, network: Network, rate: TradingRate | None) -> None:
        super().__init__()
        self.network = network
        self.rate = rate


class Simulation:
    """Runs a policy over the batches, and keeps the previous weights that the next epoch needs."""

    def __init__(self, decisions: int, assets: int, leverage: float) -> None:
        self.leverage = leverage
        self.previous = torch.zeros(decisions + 1, assets)
        """Row d: the residual weights at decision d - 1, as last computed, so no day waits for another."""

    def weights(self, policy: Policy, rows: slice, windows: Windows) -> Tensor:
        """Decisions x assets, for these `rows` of the fit's book."""
        inputs, cells, loadings, portfolios = windows
        previous = inputs[:, :0]
        if policy.network.extra:
            previous = self.previous[rows].to(inputs.device).flatten().gather(0, cells)[:, None]
        # `put`, and so the gradient of `take`, has no deterministic form on a GPU.
        shape = loadings.shape[:2]
        empty = loadings.new_zeros(shape.numel())
        scores = empty.scatter(0, cells, policy.network(inputs, previous)).view(shape)
        if policy.rate is not None:
            followed = policy.rate(scale_to_gross(scores)).flatten()
            scores = empty.scatter(0, cells, followed.gather(0, cells)).view(shape)
        positions = stock_weights(scores, loadings, portfolios)
        if policy.network.extra:
            self.previous[rows.start + 1 : rows.stop + 1] = network_input(scores.detach(), positions.detach())
        return scale_to_gross(positions, self.leverage)


def network_input(scores: Tensor, positions: Tensor) -> Tensor:
    """Each residual's weight in a book of gross weight 1, times their number, which brings it near 1."""
    size = positions.abs().sum(-1, keepdim=True).clamp_min(1e-12)
    return scores / size * (scores != 0).sum(-1, keepdim=True)
