"""An epoch of Qlib's GRU, on as many labels as its training years have: along histories, and over windows."""

import numpy as np
import torch

import btfactor as bf
from benchmarks.timing import best_seconds, show
from btfactor import learn
from btfactor.api.feed import Feed, Fields
from btfactor.api.view import Scope, View
from btfactor.compute.parallel import one_thread

FIELDS = 6
WINDOW = 60
BATCH = 800
TIMED_BATCHES = 8


class Net(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.gru = layer(FIELDS, 64, 2)
        self.head = torch.nn.Linear(64, 1)

    def forward(self, x, state=None):
        units, state = self.gru(x, state)
        return self.head(units)[..., 0], state


def last_error(model, x, y):
    return (model.head(model.gru(x)[0][-1])[:, 0] - y).square().mean()


def main():
    market = bf.synthetic_market(assets=300, years=7)
    settings = bf.Settings(rebalance="daily", delay=1)
    view = View(Scope(Feed(Fields(market)), settings), len(market.dates) - 1)
    sequences = view.sequences(*["return"] * FIELDS, horizon=1, beyond=[])
    labels = np.isfinite(sequences.y).sum()

    def epoch(layer, batches, loss):
        return lambda: learn.train(Net(layer), batches, loss, epochs=1, device="cpu")

    # The windows are ready in memory, and every batch of them takes as long as another.
    windows = [(torch.randn(WINDOW, BATCH, FIELDS), torch.randn(BATCH)) for _ in range(TIMED_BATCHES)]
    with one_thread():
        ours = best_seconds(epoch(learn.GRU, learn.stretches(sequences), learn.squared_error), 2)
        along = best_seconds(epoch(torch.nn.GRU, learn.stretches(sequences), learn.squared_error), 1, False)
        stock = best_seconds(epoch(torch.nn.GRU, windows, last_error), 2) * labels / BATCH / TIMED_BATCHES
    work = f"An epoch of a 2 x 64 GRU on {labels:,} labels, one core"
    show(work, ours, f"torch over {WINDOW}-day windows; {TIMED_BATCHES} batches, scaled up", stock)
    show("", ours, "torch's GRU on our stretches", along)


if __name__ == "__main__":
    main()
