"""The strategy: inputs and labels by date, a purged split, and the average of the models' scores."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

import btfactor as bf
from btfactor.features import rank, zscore
from btfactor.strategies.stock_selection.inputs import Inputs, formula_sets, shown_names
from btfactor.strategies.stock_selection.models import Model, Rows, build

Scaling = Literal["rank", "zscore", "raw"]
Choice = str | dict[str, Any]
NEUTRAL = "neutral to "


class StockSelection(bf.Strategy):
    """Learns which members will beat the others, and leaves the weights to `portfolio`."""

    inputs: Inputs = ("momentum", "trading")
    """Formulas, by name or not; "alpha158"; fields; characteristics and their families; or a list of any."""
    scaling: Scaling = "rank"
    """Of each input, across each date's members."""
    horizon: PositiveInt | Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | None = None
    """Bars that a label is held from its fill; by default until the next decision. Several are averaged."""
    label: Scaling = "rank"
    """What is done to the returns of each date and horizon."""
    plain_labels: bool = False
    """Learn price-to-price returns, as Qlib does, and not what an order earns through halts and locks."""
    neutral: tuple[str, ...] = ()
    """Formulas, such as `size`, that are no bet: each date's labels and scores are regressed on their
    ranks."""
    models: Choice | Annotated[tuple[Choice, ...], Field(min_length=1)] = "ridge"
    """ridge, lightgbm, network or a scikit-learn class; `{model: name, weight: 1, ...}`; or a list."""
    validation: Annotated[float, Field(gt=0, lt=1)] | PositiveInt | datetime.date = 0.2
    """The last stretch, on which models with a `patience` stop early: a share, bars, or its first date."""
    sample_every: PositiveInt = 1
    """Learn from every n-th decision only. Labels that overlap add more time than information."""
    portfolio: bf.Portfolio | None = None
    """The rule that turns scores into weights; by default long and short a tenth of the names."""

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        # Both raise now what would otherwise wait for the data.
        self.features()
        self._unfitted()

    def features(self) -> list[bf.Formulas]:
        neutral = {NEUTRAL + text: text for text in self.neutral}
        return formula_sets(self.inputs) + ([bf.Formulas(neutral, optional=True)] if neutral else [])

    def fit(self, view: bf.View) -> None:
        given = [name for each in self.features() for name in each.names if name in view.fields]
        self.names = [name for name in given if not name.startswith(NEUTRAL)]
        self.exposures = given[len(self.names) :]
        if not self.names:
            raise bf.InputError("The data has the fields for none of the inputs. Choose other inputs.")
        samples = self._samples(view)
        everything = Rows(samples.x, samples.y)
        self.fitted = self._unfitted()
        for model in self.fitted:
            if model.patience is None:
                model.fit(everything, None, view.seed)
            else:
                model.fit(*self._split(view, samples), view.seed)
        view.record(
            "Training rows", len(samples), unit="Rows", description="One row is one stock on one date."
        )
        for number, model in enumerate(self.fitted, 1):
            if model.losses.training:
                view.record(f"Loss of model {number}: {model.name}", model.losses)

    def forecast(self, view: bf.View) -> np.ndarray | None:
        members = view.universe
        if not members.any():
            return None
        x = _scaled(view.cross_section(*self.names), self.scaling)
        scores = np.full(len(members), np.nan)
        predictions = np.array([model.predict(x) for model in self.fitted], dtype=float)
        if len(self.fitted) > 1:  # a model must not count for more because it is shrunk less
            predictions = zscore(predictions, where=True)
        average = np.average(predictions, axis=0, weights=[model.weight for model in self.fitted])
        scores[members] = _residual(average, view.cross_section(*self.exposures))
        return scores

    def probe(self, view: bf.View) -> bf.Probe:
        x = _scaled(view.cross_section(*self.names), self.scaling)
        # As in `forecast`, each model counts by its weight over the spread of its scores.
        shares = [model.weight / (np.std(model.predict(x)) or np.inf) for model in self.fitted]
        return bf.Probe(
            lambda rows: np.dot(shares, [model.predict(rows) for model in self.fitted]),
            x,
            shown_names(self.names),
            horizon=max(self.horizon) if isinstance(self.horizon, tuple) else self.horizon,
            neutral=_scaled(view.cross_section(*self.exposures), "rank") if self.exposures else None,
        )

    def _unfitted(self) -> list[Model]:
        return [build(each) for each in (self.models if isinstance(self.models, tuple) else [self.models])]

    def _samples(self, view: bf.View) -> bf.Samples:
        """The rows whose longest label has ended, with `x` scaled and `y` the mean of the scaled labels."""
        horizons = sorted(self.horizon) if isinstance(self.horizon, tuple) else [self.horizon]
        samples = view.samples(
            *self.names,
            *self.exposures,
            horizon=horizons[-1],
            every=self.sample_every,
            plain=self.plain_labels,
        )
        if not len(samples):
            raise bf.HistoryError("No label has ended yet.")
        labels = [samples.y]
        for horizon in horizons[:-1]:
            table = view.labels(horizon, plain=self.plain_labels)
            rows = table.index.get_indexer(view.dates[samples.decided])
            labels.append(table.to_numpy()[rows, samples.assets])
        returns = np.column_stack(labels)
        y = np.empty(len(samples))
        x, exposures = np.hsplit(samples.x, [len(self.names)])
        for date in _dates(samples.decided):
            x[date] = _scaled(x[date], self.scaling)
            y[date] = _residual(np.nanmean(_scaled(returns[date], self.label), axis=1), exposures[date])
        return bf.Samples(x, y, samples.decided, samples.ended, samples.assets)

    def _split(self, view: bf.View, samples: bf.Samples) -> tuple[Rows, Rows]:
        """Training and validation rows. A label that runs into the validation stretch is in neither."""
        if isinstance(self.validation, datetime.date):
            first = int(view.dates.searchsorted(pd.Timestamp(self.validation)))
        elif self.validation < 1:
            first = view.bar - round(self.validation * (view.bar - samples.decided[0]))
        else:
            first = view.bar + 1 - int(self.validation)
        training = samples.ended <= first
        later = slice(int(np.searchsorted(samples.decided, first)), None)
        if not training.any() or later.start == len(samples):
            dates = view.dates[samples.decided[[0, -1]]]
            raise bf.InputError(
                f"validation is {self.validation}, but the labels run from {dates[0]:%Y-%m-%d} to "
                f"{dates[1]:%Y-%m-%d}. Choose a stretch that leaves some to train on and some to validate on."
            )
        # The purged rows move behind the others, in place, since a copy of the rest would double the memory.
        moved = slice(int(training.argmin()), later.start)
        order = np.argsort(~training[moved], kind="stable")
        for column in vars(samples).values():
            column[moved] = column[moved][order]
        kept = slice(int(training.sum()))
        return Rows(samples.x[kept], samples.y[kept]), Rows(samples.x[later], samples.y[later])


def _dates(decided: np.ndarray) -> Iterator[slice]:
    """The rows of each date."""
    starts = np.flatnonzero(np.diff(decided, prepend=-1))
    return map(slice, starts, [*starts[1:], len(decided)])


def _residual(y: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """What a constant and the ranks of one date's `exposures` leave of `y`. A missing rank is the middle."""
    if not exposures.size:
        return y
    x = np.column_stack([np.ones(len(y)), np.nan_to_num(_scaled(exposures, "rank"))])
    return y - x @ np.linalg.lstsq(x, y)[0]


def _scaled(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    """One date's assets x columns, each column on its own."""
    if scaling == "raw":
        return values
    scale = rank if scaling == "rank" else zscore
    return scale(values.T, where=True).T.astype(values.dtype)
