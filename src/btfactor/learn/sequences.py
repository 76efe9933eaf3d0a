"""Running a torch model along each asset's history: in training, for a `Book`, and from bar to bar.

The model is called as `model(x, state)`, and returns `(scores, state)`. `x` is bars x assets x fields, and
the scores are bars x assets. A score may depend only on its own asset's rows up to its own. The state is
None at first, and then a tensor or a tuple of them, with assets on the second axis, as in torch's recurrent
layers. A model without a state returns None for it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from btfactor.api.sequences import Sequences
from btfactor.api.view import View
from btfactor.errors import InputError
from btfactor.learn.training import Batches, as_tensor, seeded
from btfactor.ledger.checks import require_count

_VALIDATION_LENGTH = 125


def _read(sequences: Sequences, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps x stretches: the rows that stretches of `by_asset` read, and which of them count.

    Each begins with as much of its warm-up as its asset has. A short one repeats its last row at the end,
    where that can change no earlier score.
    """
    order = sequences.by_asset
    before = np.maximum(starts - np.arange(1, sequences.warm_up + 1)[:, None], -1)
    own = (before >= 0) & (sequences.assets[order[before]] == sequences.assets[order[starts]])
    firsts = starts - own.sum(axis=0)
    places = firsts + np.arange((stops - firsts).max())[:, None]
    return order[np.minimum(places, stops - 1)], (places >= starts) & (places < stops)


def _cut(sequences: Sequences, wanted: np.ndarray, length: int, shifts: np.ndarray) -> np.ndarray:
    """2 x stretches: the starts and stops in `by_asset` of the `wanted` rows, in stretches up to `length`."""
    places = np.flatnonzero(wanted[sequences.by_asset])
    assets = sequences.assets[sequences.by_asset[places]]
    entries = np.diff(assets, prepend=-1) != 0
    ages = places - np.maximum.accumulate(np.where(entries, places, 0))
    firsts = np.flatnonzero(entries | (np.diff((ages + shifts[assets]) // length, prepend=0) != 0))
    return np.array([places[firsts], places[np.append(firsts[1:], len(places)) - 1] + 1])


def stretches(sequences: Sequences, *, length: int = 60, size: int = 64, seed: int | None = None) -> Batches:
    """Batches `(x, y)` of `size` stretches of up to `length` rows, each after its warm-up, for `train`.

    Each epoch cuts the histories afresh, and has every label once. `y` is bars x stretches, and NaN where
    nothing is to be learned. Without a `seed`, the cuts follow that of `train`.
    """
    require_count(length, "length", 1)
    require_count(size, "size", 1)
    generator = None if seed is None else np.random.default_rng(seed)

    def epoch() -> Iterator[tuple[Tensor, Tensor]]:
        random = generator or np.random.default_rng(torch.randint(2**31, ()).item())  # type: ignore[arg-type]
        shifts = random.integers(length, size=sequences.width)
        cuts = _cut(sequences, np.isfinite(sequences.y), length, shifts)
        for part in np.array_split(random.permutation(cuts, axis=1), -(-cuts.shape[1] // size), axis=1):
            rows, counted = _read(sequences, *part)
            x = torch.from_numpy(sequences.x.take(rows, axis=0))
            yield x, as_tensor(np.where(counted, sequences.y[rows], np.nan))

    return epoch


def whole_batch(sequences: Sequences) -> tuple[Tensor, Tensor]:
    """All labels in one batch of `stretches`, always cut alike: the `validation` of `train`."""
    return next(iter(stretches(sequences, length=_VALIDATION_LENGTH, size=len(sequences), seed=0)()))


def _called(model: torch.nn.Module, x: Tensor, state: Any) -> tuple[Tensor, Any]:
    answer = model(x, state)
    if not (isinstance(answer, tuple) and len(answer) == 2 and np.shape(answer[0]) == x.shape[:2]):
        given = np.shape(answer[0] if isinstance(answer, tuple) else answer)
        raise InputError(
            f"A sequence model must return (scores, state), with scores of {len(x)} bars x {x.shape[1]} "
            f"assets. {type(model).__name__} gave a {type(answer).__name__} with shape {tuple(given)}."
        )
    return answer


def squared_error(model: torch.nn.Module, x: Tensor, y: Tensor) -> Tensor:
    """The mean over the labels of one batch of `stretches`: a loss for `train`."""
    labelled = y.isfinite()
    return ((_called(model, x, None)[0] - y.nan_to_num()) * labelled).square().sum() / labelled.sum()


def sequence_scores(model: torch.nn.Module, sequences: Sequences, bars: Sequence[int] | np.ndarray) -> Tensor:
    """`bars` x assets, such as a `Book`'s, with gradients. The scores are 0 outside the universe."""
    bars = np.asarray(bars)
    wanted = np.isin(sequences.bars, bars)
    if (np.diff(bars) <= 0).any() or not wanted.any():
        raise InputError("sequence_scores needs increasing bars of the training window, such as `book.bars`.")
    rows, counted = _read(sequences, *_cut(sequences, wanted, len(sequences), np.zeros(sequences.width, int)))
    device = next(model.parameters()).device
    scores, _ = _called(model, torch.from_numpy(sequences.x.take(rows, axis=0)).to(device), None)
    counted &= wanted[rows]
    cells = np.searchsorted(bars, sequences.bars[rows[counted]]), sequences.assets[rows[counted]]
    panel = scores.new_zeros(len(bars), sequences.width)
    panel[cells] = scores[torch.from_numpy(counted)]
    return panel


class Forecaster:
    """A trained model at work: `forecaster(view)` gives its scores now, NaN outside the universe.

    It reads each bar once, also those between decisions, and carries every asset's state to the next. At
    first it reads the warm-up. A model without a state reads the warm-up again for every score.
    """

    def __init__(self, model: torch.nn.Module, sequences: Sequences) -> None:
        self.model = model.cpu().eval()
        self.fields = sequences.fields
        self.standardiser = sequences.standardiser
        self.warm_up = sequences.warm_up
        state = _probed(self.model, sequences.x.shape[1])
        self._is_recurrent = state is not None
        self._is_tuple = isinstance(state, tuple)
        if state is None:
            state = torch.zeros(self.warm_up + 1, 0, sequences.x.shape[1])
        self._memory = [part[:, :0] for part in (state if self._is_tuple else [state])]
        """The parts of every asset's state or, if the model has none, its last rows."""
        self._rows = np.zeros(0, int)
        """How many each asset has read."""
        self._scores = np.zeros(0)
        self._bar: int | None = None

    def __call__(self, view: View) -> np.ndarray:
        first = max(view.bar - self.warm_up, 0) if self._bar is None else self._bar + 1
        if first > view.bar + 1:
            raise InputError("This Forecaster has read later bars than the view's. Make a new one in `fit`.")
        if first <= view.bar:
            self._admit(len(view.assets) - len(self._rows))
            bars = np.arange(first, view.bar + 1)
            panel = view.panel(*self.fields, bars=bars)
            with seeded(0), torch.no_grad():
                for x, members in zip(panel, view.window("universe", len(bars)), strict=True):
                    self._step(as_tensor(self.standardiser(x[members])), np.flatnonzero(members))
            self._bar = view.bar
        return self._scores.copy()

    def of_windows(self, x: np.ndarray) -> np.ndarray:
        """The last score of each of assets x bars x fields, read from a blank state, as for a `bf.Probe`."""
        with seeded(0), torch.no_grad():
            return _called(self.model, as_tensor(self.standardiser(x)).swapaxes(0, 1), None)[0][-1].numpy()

    def _admit(self, entrants: int) -> None:
        if entrants:
            self._rows = np.pad(self._rows, (0, entrants))
            for place, part in enumerate(self._memory):
                blank = part.new_zeros(len(part), entrants, *part.shape[2:])
                self._memory[place] = torch.cat([part, blank], dim=1)

    def _step(self, x: Tensor, members: np.ndarray) -> None:
        """Read one bar's members x columns."""
        self._scores = np.full(len(self._rows), np.nan)
        is_new = self._rows[members] == 0
        # Only the model knows the state from which a history starts.
        for group in is_new, ~is_new:
            if group.any():
                read = self._carried if self._is_recurrent else self._windowed
                self._scores[members[group]] = read(x[group], members[group]).numpy()
        self._rows[members] += 1

    def _carried(self, x: Tensor, assets: np.ndarray) -> Tensor:
        state: Any = None
        if self._rows[assets[0]]:
            state = tuple(part[:, assets] for part in self._memory)
            state = state if self._is_tuple else state[0]
        scores, state = _called(self.model, x[None], state)
        for kept, part in zip(self._memory, state if self._is_tuple else [state], strict=True):
            kept[:, assets] = part
        return scores[0]

    def _windowed(self, x: Tensor, assets: np.ndarray) -> Tensor:
        windows = self._memory[0][:, assets]
        is_full = self._rows[assets] > self.warm_up
        windows[:, is_full] = windows[:, is_full].roll(-1, 0)
        latest = np.minimum(self._rows[assets], self.warm_up), np.arange(len(assets))
        windows[latest] = x
        self._memory[0][:, assets] = windows
        return _called(self.model, windows, None)[0][latest]


def _probed(model: torch.nn.Module, columns: int) -> Any:
    """The model's state after some random rows. Raises unless it keeps to each asset's own past."""
    with seeded(0), torch.no_grad():
        x = torch.randn(4, 3, columns)
        scores, state = _called(model, x.clone(), None)
        changed = x.clone()
        changed[-1, 1] += 1
        moved = ~torch.isclose(_called(model, changed, None)[0], scores, atol=1e-6, equal_nan=True)
    moved[-1, 1] = False
    name = type(model).__name__
    if moved.any():
        raise InputError(
            f"{name}'s score changes with a later bar or another asset, so it has learned from rows that a "
            "forecast lacks. Read bars x assets x fields in one direction: no batch_first, and a causal mask."
        )
    if state is None:
        return None
    with seeded(0), torch.no_grad():
        carried = _called(model, x[:1], None)[1]
        shapes = _shapes(carried)
        if shapes != _shapes(state) or any(shape[1:2] != (3,) for shape in shapes):
            raise InputError(
                f"{name}'s state must be a tensor or a tuple of them, with assets on the second axis, and "
                "must not grow with the bars."
            )
        resumed = _called(model, x[1:], carried)[0]
    if not torch.allclose(resumed, scores[1:], rtol=1e-3, atol=1e-5, equal_nan=True):
        raise InputError(
            f"{name} gives other scores when it goes on from its state, so it would not forecast as it "
            "trained. Pass the state to every layer that reads earlier bars, or return None for it."
        )
    return state


def _shapes(state: Any) -> list[tuple[int, ...]]:
    parts = state if isinstance(state, tuple) else [state]
    return [part.shape if torch.is_tensor(part) else () for part in parts]
