"""The strategy: inputs and labels by date, a purged split, and the average of the models' scores."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveInt

import btfactor as bf
from btfactor.features import rank, zscore
from btfactor.strategies.stock_selection.inputs import Inputs, Scaling, formula_sets, shown_names
from btfactor.strategies.stock_selection.models import Model, Recurrent, Rows, build

Choice = str | dict[str, Any]
NEUTRAL = "neutral to "
BEYOND = "beyond "
RISK_FACTORS = "label_risk_loadings"
USUAL_EXPOSURES = ("beta", "volatility")
# A year's, to measure the inputs' importance. A window takes as long as dozens of rows.
_PROBED_WINDOWS = 25_000


class StockSelection(bf.Strategy):
    """Learns which members will beat the others, and leaves the weights to `portfolio`."""

    inputs: Inputs = ("momentum", "trading")
    """Formulas, by name or not; "alpha158"; fields; characteristics and their families; or a list of any."""
    scaling: Scaling = "rank"
    """Of each input, across each date's members. A market-wide one is not scaled, and has no importance."""
    horizon: PositiveInt | Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | None = None
    """Bars that a label is held from its fill; by default until the next decision. Several are averaged."""
    label: Literal["residual", "rank", "zscore", "raw"] = "residual"
    """What is learned of each date's returns. The residual is that `beyond` some exposures, over
    volatility."""
    beyond: tuple[str, ...] | Literal["risk"] | None = None
    """Those exposures: formulas, or "risk" for the fundamental risk model's factors. By default, beta and
    volatility."""
    plain_labels: bool = False
    """Learn price-to-price returns, as Qlib does, and not what an order earns through halts and locks."""
    neutral: tuple[str, ...] = ()
    """Formulas, such as `size`, that are no bet: each date's labels and scores are regressed on their
    ranks."""
    models: Choice | Annotated[tuple[Choice, ...], Field(min_length=1)] = "ridge"
    """ridge, lightgbm, network, gru or a scikit-learn class; `{model: name, weight: 1, ...}`; or a list."""
    validation: Annotated[float, Field(gt=0, lt=1)] | PositiveInt | datetime.date = 0.2
    """The last stretch, on which models with a `patience` stop early: a share, bars, or its first date."""
    sample_every: PositiveInt = 1
    """Learn from every n-th decision only, since labels that overlap add little. A GRU reads them all."""
    half_life: NonNegativeFloat = 0
    """Each score is an exponential mean of the stock's scores so far, with this half-life in decisions."""
    portfolio: bf.Portfolio | None = None
    """The rule that turns scores into weights; by default long and short a tenth of the names."""

    _unkeyed = ("half_life",)

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        if self.beyond is not None and self.label != "residual":
            raise bf.InputError(f"label is {self.label}, which ignores `beyond`. Write label: residual.")
        # Both raise now what would otherwise wait for the data.
        self.features()
        self._unfitted()
        self._sums: np.ndarray | None = None
        """Of each stock's discounted scores, and of the discounts."""

    @property
    def fit_jobs(self) -> int | None:  # type: ignore[override]
        """A GRU's members train in threads. Each further process would hold all of its inputs again."""
        return 1 if any(isinstance(model, Recurrent) for model in self._unfitted()) else None

    def features(self) -> list[bf.Feature]:
        features: list[bf.Feature] = [*formula_sets(self.inputs, self.scaling)]
        if self.neutral:
            neutral = {NEUTRAL + text: text for text in self.neutral}
            features.append(bf.Formulas(neutral, optional=True, scaling="rank"))
        if self.beyond == "risk":
            features.append(bf.RiskModel(model="fundamental", prefix=RISK_FACTORS.removesuffix("loadings")))
        elif self.label == "residual" and self.beyond != ():
            texts = USUAL_EXPOSURES if self.beyond is None else self.beyond
            features.append(bf.Formulas({BEYOND + text: text for text in texts}, optional=True))
        return features

    def fit(self, view: bf.View) -> None:
        given = [name for each in formula_sets(self.inputs, self.scaling) for name in each.names]
        self.names = [name for name in given if name in view.fields]
        if not self.names:
            raise bf.InputError("The data has the fields for none of the inputs. Choose other inputs.")
        self.exposures = [name for name in view.fields if name.startswith(NEUTRAL)]
        self.risks = [name for name in view.fields if name.startswith(BEYOND) or name == RISK_FACTORS]
        self.fitted = self._unfitted()
        rows = [self._fit_rows(view), self._fit_sequences(view)]
        view.record("Training rows", max(rows), unit="Rows", description="One row is one stock on one date.")
        for number, model in enumerate(self.fitted, 1):
            if model.losses.training:
                view.record(f"Loss of model {number}: {model.name}", model.losses)

    def forecast(self, view: bf.View) -> np.ndarray | None:
        members = view.universe
        if not members.any():
            return None
        x = view.cross_section(*self.names)
        predictions = np.array(
            [
                model.forecaster(view)[members] if isinstance(model, Recurrent) else model.predict(x)
                for model in self.fitted
            ],
            dtype=float,
        )
        if len(self.fitted) > 1:  # a model must not count for more because it is shrunk less
            predictions = zscore(predictions, where=True)
        average = np.average(predictions, axis=0, weights=[model.weight for model in self.fitted])
        scores = np.full(len(members), np.nan)
        scores[members] = _residual(average, view.cross_section(*self.exposures))
        return self._smoothed(zscore(scores, where=members)) if self.half_life else scores

    def _smoothed(self, scores: np.ndarray) -> np.ndarray:
        scored = np.isfinite(scores)
        sums = np.array([np.nan_to_num(scores), scored])
        if self._sums is not None:
            sums[:, : self._sums.shape[1]] += 0.5 ** (1 / self.half_life) * self._sums
        self._sums = sums
        return np.divide(sums[0], sums[1], out=np.full(len(scores), np.nan), where=scored)

    def probe(self, view: bf.View) -> bf.Probe | None:
        earlier = max(model.warm_up if isinstance(model, Recurrent) else 0 for model in self.fitted)
        bars = np.arange(max(view.bar - earlier, 0), view.bar + 1)
        x = view.panel(*self.names, bars=bars)[:, view.universe].swapaxes(0, 1)
        # To scramble a market-wide input across stocks would change nothing, and call it useless.
        market = np.fmax.reduce(x)
        own = ((np.fmin.reduce(x) < market) | np.isnan(market)).any(axis=0)
        if not own.any():
            return None
        x = x[..., own]

        def each(scrambled: np.ndarray) -> list[np.ndarray]:
            windows = np.repeat(market[None], len(scrambled), axis=0)
            windows[..., own] = scrambled
            return [
                model.predict(windows if isinstance(model, Recurrent) else windows[:, -1])
                for model in self.fitted
            ]

        # As in `forecast`, each model counts by its weight over the spread of its scores.
        spreads = [np.std(scores) or np.inf for scores in each(x)]
        shares = np.divide([model.weight for model in self.fitted], spreads)
        exposures = view.cross_section(*self.exposures, *self.risks)
        return bf.Probe(
            lambda windows: np.dot(shares, each(windows)),
            x,
            list(compress(shown_names(self.names), own)),
            horizon=self._horizons[-1],
            neutral=_scaled(exposures, "rank") if exposures.size else None,
            rows_per_year=_PROBED_WINDOWS if earlier else bf.Probe.rows_per_year,
        )

    def _unfitted(self) -> list[Model]:
        return [build(each) for each in (self.models if isinstance(self.models, tuple) else [self.models])]

    @property
    def _horizons(self) -> Sequence[int | None]:
        return sorted(self.horizon) if isinstance(self.horizon, tuple) else [self.horizon]

    def _fit_rows(self, view: bf.View) -> int:
        """Fit the models that learn from rows, and count those."""
        models = [model for model in self.fitted if not isinstance(model, Recurrent)]
        if not models:
            return 0
        samples = self._samples(view, self.names, self.sample_every)
        for model in models:
            if model.patience is None:
                model.fit(Rows(samples.x, samples.y), None, view.seed)
            else:
                model.fit(*_split(samples, self._first_validated(view, samples)), view.seed)
        return len(samples)

    def _fit_sequences(self, view: bf.View) -> int:
        """Fit the models that learn from sequences, and count their labels."""
        models = [model for model in self.fitted if isinstance(model, Recurrent)]
        if not models:
            return 0
        labels = self._samples(view, [], 1)
        table = np.full((view.bar + 1, len(view.assets)), np.nan, np.float32)
        table[labels.decided, labels.assets] = labels.y / (labels.y.std() or 1.0)
        for model in models:
            sequences = view.sequences(
                *self.names, horizon=self._horizons[-1], plain=self.plain_labels, warm_up=model.warm_up
            )
            sequences = replace(sequences, y=table[sequences.bars, sequences.assets])
            if model.patience is None:
                model.learn(sequences, None, view.seed)
            else:
                model.learn(*sequences.split(bar=self._first_validated(view, labels)), view.seed)
        return len(labels)

    def _samples(self, view: bf.View, names: list[str], every: int) -> bf.Samples:
        """The rows whose longest label has ended, with `y` the mean of the scaled labels."""
        *shorter, longest = self._horizons
        beyond = self.risks if self.label == "residual" else None
        samples = view.samples(
            *names, *self.exposures, horizon=longest, every=every, plain=self.plain_labels, beyond=beyond
        )
        if not len(samples):
            raise bf.HistoryError("No label has ended yet.")
        labels = [samples.y]
        for horizon in shorter:
            table = view.labels(horizon, plain=self.plain_labels, beyond=beyond)
            rows = table.index.get_indexer(view.dates[samples.decided])
            labels.append(table.to_numpy()[rows, samples.assets])
        returns = np.column_stack(labels)
        y = np.empty(len(samples))
        x, exposures = np.hsplit(samples.x, [len(names)])
        for date in _dates(samples.decided):
            y[date] = _residual(np.nanmean(_scaled(returns[date], self.label), axis=1), exposures[date])
        return bf.Samples(x, y, samples.decided, samples.ended, samples.assets)

    def _first_validated(self, view: bf.View, samples: bf.Samples) -> int:
        """The bar on which the validation stretch begins."""
        if isinstance(self.validation, datetime.date):
            first = int(view.dates.searchsorted(pd.Timestamp(self.validation)))
        elif self.validation < 1:
            first = view.bar - round(self.validation * (view.bar - samples.decided[0]))
        else:
            first = view.bar + 1 - int(self.validation)
        if not samples.ended.min() <= first <= samples.decided.max():
            dates = view.dates[[samples.decided.min(), samples.decided.max()]]
            raise bf.InputError(
                f"validation is {self.validation}, but the labels run from {dates[0]:%Y-%m-%d} to "
                f"{dates[1]:%Y-%m-%d}. Choose a stretch that leaves some to train on and some to validate on."
            )
        return first


def _split(samples: bf.Samples, first: int) -> tuple[Rows, Rows]:
    """Training rows, and validation rows from bar `first`. A label that runs into those is in neither."""
    training = samples.ended <= first
    later = slice(int(np.searchsorted(samples.decided, first)), None)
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
    """What a constant and one date's ranked `exposures` leave of `y`. A missing rank is the middle."""
    if not exposures.size:
        return y
    if np.ptp(y) == 0:  # or the rounding errors would be traded
        return np.zeros_like(y)
    x = np.column_stack([np.ones(len(y)), np.nan_to_num(exposures)])
    return y - x @ np.linalg.lstsq(x, y)[0]


def _scaled(values: np.ndarray, scaling: str) -> np.ndarray:
    """One date's assets x columns, each column on its own."""
    if scaling not in ("rank", "zscore"):
        return values
    scale = rank if scaling == "rank" else zscore
    return scale(values.T, where=True).T.astype(values.dtype)
