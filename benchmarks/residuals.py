"""The residual network's training step against stock torch layers, and rolling PCA against `eigh`."""

import numba
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import btfactor as bf
from benchmarks.book import book_of
from benchmarks.timing import best_seconds, show
from btfactor.features.residuals.models import pca_portfolios, regress
from btfactor.strategies.residual_sharpe.networks import CnnTransformer
from btfactor.strategies.residual_sharpe.training import Policy, Simulation, Windows
from tests.stock_layers import StockLayers

# Half of a published batch, since the stock layers need gigabytes for their attention matrices.
DAYS = 64
STOCKS = 500


class Stock(StockLayers):
    extra = 0

    def forward(self, paths, previous):
        return super().forward(paths)


class Plain(CnnTransformer):
    forward = CnnTransformer.plain


def step_seconds(network, repeats):
    """Scores, the map to stocks, the Sharpe loss, gradients and Adam, with dropout."""
    paths = 0.01 * torch.randn(DAYS * STOCKS, 30).cumsum(1)
    inputs = paths if isinstance(network, Stock) else network.prepare(paths)
    loadings, portfolios = torch.randn(2, DAYS, 5, STOCKS).mT / STOCKS**0.5
    windows = Windows(inputs, torch.arange(DAYS * STOCKS), loadings, portfolios)
    book = book_of(bf.synthetic_market(STOCKS, years=1, gaps=False), DAYS)
    simulation = Simulation(DAYS, STOCKS, leverage=1.0)
    policy = Policy(network, None)
    adam = torch.optim.Adam(network.parameters(), fused=True)

    def step():
        adam.zero_grad()
        (-book.sharpe(simulation.weights(policy, book.rows, windows))).backward()
        adam.step()

    return best_seconds(step, repeats)


def training_steps():
    cores = numba.config.NUMBA_NUM_THREADS
    torch.set_num_threads(1)  # as in `train`, where the kernel alone uses more
    ours = step_seconds(CnnTransformer(), repeats=20)
    torch.set_num_threads(cores)
    work = f"Training step, {DAYS * STOCKS:,} windows, {cores} core(s)"
    show(work, ours, "stock torch layers", step_seconds(Stock(CnnTransformer()), repeats=2))
    show(work, ours, "last-query form in torch", step_seconds(Plain(), repeats=3))


def rolling_pca(days=60):
    returns = bf.synthetic_market(STOCKS, years=2, gaps=False).returns[1:]

    def dense(window, count):
        return np.linalg.eigh(np.corrcoef(window.T))[1][:, -count:] / window.std(axis=0)[:, None]

    def roll(portfolios):
        for day in range(days):
            window = returns[day : day + 252]
            regress(window[-60:], window[-60:] @ portfolios(window, 5))

    with threadpool_limits(1):
        ours = best_seconds(lambda: roll(pca_portfolios))
        theirs = best_seconds(lambda: roll(dense))
    show(f"Rolling PCA, {STOCKS} stocks, {days} days, 1 core", ours, "numpy.linalg.eigh", theirs)


if __name__ == "__main__":
    rolling_pca()
    training_steps()
