"""The models. Each learns from rows x inputs, with NaN for a missing value, and scores such rows.

All but LightGBM need inputs of one size, and read a missing one as the training mean.
"""

import functools
import inspect
import sys
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from types import ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)
from threadpoolctl import ThreadpoolController

import btfactor as bf

# Ridge sums its moments in float64 over so many rows at a time.
_BLOCK_ROWS = 2**14
_STOPPING = {"early_stopping", "n_iter_no_change", "validation_fraction"}


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@dataclass(kw_only=True)
class Model:
    name: str
    weight: PositiveFloat = 1.0
    """Its share in an average of several."""
    patience: PositiveInt | None = None
    """Stop after this many rounds without a gain on the validation rows. None learns from all rows."""

    def __post_init__(self) -> None:
        self.losses = bf.Losses()

    def fit(self, training: Rows, validation: Rows | None, seed: int) -> None:
        raise NotImplementedError

    def predict(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass(kw_only=True)
class Ridge(Model):
    penalty: NonNegativeFloat = 0.1
    """Added to the diagonal of the inputs' correlation matrix, so it does not fade as rows are added."""
    patience: None = None

    def fit(self, training: Rows, validation: Rows | None, seed: int) -> None:
        self.standard = bf.Standardiser.of(training.x)
        y = training.y - training.y.mean()
        moments = self.penalty * np.eye(training.x.shape[1])
        covariances = np.zeros(len(moments))
        for first in range(0, len(y), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            x = self.standard(training.x[rows]).astype(float)
            moments += x.T @ x / len(y)
            covariances += x.T @ y[rows] / len(y)
        self.slopes = np.linalg.lstsq(moments, covariances)[0]

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.standard(x) @ self.slopes


@dataclass(kw_only=True)
class LightGBM(Model):
    trees: PositiveInt = 100
    """The most boosting rounds."""
    options: dict[str, Any] = field(default_factory=dict)
    """LightGBM's own parameters, by their main names."""

    def fit(self, training: Rows, validation: Rows | None, seed: int) -> None:
        lightgbm = _lightgbm()
        if self.patience and self.options.get("boosting") == "dart":
            raise bf.InputError("LightGBM cannot stop early with boosting: dart. Drop its `patience`.")
        # Column-wise and deterministic, the trees are the same on any number of threads.
        options: dict[str, Any] = {"objective": "regression", "deterministic": True}
        options["force_col_wise"] = not self.options.get("force_row_wise")
        options |= {"num_threads": 1, "verbosity": -1, "seed": seed % 2**31, **self.options}
        # LightGBM would ask OpenMP, which is held to one thread during a fit. Workers lower numba's count.
        if options["num_threads"] == 0:
            options["num_threads"] = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        # There each brings its own OpenMP runtime, and LightGBM's threads crash beside torch's.
        if sys.platform == "darwin" and "torch" in sys.modules:
            options["num_threads"] = 1
        data = lightgbm.Dataset(*training)
        history: dict[str, dict[str, list[float]]] = {}
        callbacks = [lightgbm.record_evaluation(history)]
        if self.patience:
            callbacks.append(lightgbm.early_stopping(self.patience, verbose=False))
        try:
            self.booster = lightgbm.train(
                options,
                data,
                self.trees,
                valid_sets=[data, data.create_valid(*validation)] if validation else [data],
                callbacks=callbacks,
            )
        except lightgbm.basic.LightGBMError as error:
            raise bf.InputError(
                f"models: LightGBM refuses {self.options}: {str(error).strip()} See its page on parameters."
            ) from None
        curves = {name: next(iter(by_metric.values())) for name, by_metric in history.items()}
        kept = self.booster.current_iteration()
        self.losses = bf.Losses(curves.get("training", []), curves.get("valid_1", []), kept)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.booster.predict(x, num_threads=1))


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except ImportError:
        raise bf.InputError('LightGBM is not installed. Run: pip install "btfactor[lightgbm]"') from None
    return lightgbm


def _by_main_names(settings: dict[str, Any]) -> dict[str, Any]:
    """LightGBM itself drops a key that it does not know, and an alias beside its main name."""
    ours = {"num_iterations": "trees", "early_stopping_round": "patience"}
    # Its library has the only list of its parameters, and this is the only way to it.
    aliases = _lightgbm().basic._ConfigAliases._get_all_param_aliases()
    main_names = {alias: ours.get(main, main) for main in aliases for alias in aliases[main]}
    main_names |= {name: name for name in ("trees", "patience", "weight")}
    written: dict[str, str] = {}
    for key in settings:
        if key not in main_names:
            close = get_close_matches(key, main_names, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else "See its page on parameters."
            raise bf.InputError(f"The model lightgbm has no setting '{key}'. {hint}")
        if (first := written.setdefault(main_names[key], key)) != key:
            raise bf.InputError(f"To the model lightgbm, '{first}' and '{key}' are one setting. Keep one.")
    return {main: settings[key] for main, key in written.items()}


@dataclass(kw_only=True)
class Network(Model):
    hidden: tuple[PositiveInt, ...] = (32, 16)
    members: PositiveInt = 4
    """Networks that differ in their first weights, and are averaged."""
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 1e-3
    device: str = "auto"

    def fit(self, training: Rows, validation: Rows | None, seed: int) -> None:
        from btfactor.learn import Ensemble

        self.standard = bf.Standardiser.of(training.x)
        x = self.standard(training.x)
        size = training.y.std() or 1.0
        self.network = Ensemble(x.shape[1], self.hidden, members=self.members, seed=seed)
        self.network.fit(
            x,
            training.y / size,
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            device=self.device,
            validation=(self.standard(validation.x), validation.y / size) if validation else None,
            patience=self.patience or 1,
        )
        self.losses = self.network.losses

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.network.predict(self.standard(x)).mean(axis=1)


@dataclass(kw_only=True)
class Recurrent(Model):
    """GRUs that read each stock's history in order. It learns from sequences, and not from rows."""

    units: PositiveInt = 32
    layers: PositiveInt = 1
    members: PositiveInt = 4
    """Networks that differ in their seed, and are averaged."""
    epochs: PositiveInt = 4
    warm_up: NonNegativeInt = 20
    """Bars that are read before a score counts."""
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    device: str = "auto"

    def learn(self, training: bf.Sequences, validation: bf.Sequences | None, seed: int) -> None:
        from btfactor.strategies.stock_selection.recurrent import fitted

        self.forecaster, self.losses = fitted(self, training, validation, seed)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """From stocks x bars x inputs, each read from a blank state."""
        return self.forecaster.of_windows(x)


@dataclass(kw_only=True)
class Estimator(Model):
    """A scikit-learn regressor, or a classifier of whether a label is above the median."""

    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        from sklearn.utils import all_estimators

        super().__post_init__()
        kinds = dict(all_estimators(["regressor", "classifier"]))
        if (kind := kinds.get(self.name.rpartition(".")[2])) is None:
            raise bf.InputError(
                f"There is no model '{self.name}'. Choose {', '.join(BUILT_IN)}, or the class of a "
                "scikit-learn regressor or classifier, such as ExtraTreesRegressor."
            )
        try:
            self.estimator = kind(**self.options)
        except TypeError as error:
            raise bf.InputError(f"models: {error}. See scikit-learn's page on {self.name}.") from None
        if self.patience and "X_val" not in inspect.signature(kind.fit).parameters:
            raise bf.InputError(f"{self.name} cannot stop early on given rows. Drop its `patience`.")
        if self.patience and (clash := self.options.keys() & {"early_stopping", "n_iter_no_change"}):
            raise bf.InputError(f"{self.name} has both `patience` and `{min(clash)}`. Keep only `patience`.")

    def fit(self, training: Rows, validation: Rows | None, seed: int) -> None:
        from sklearn.base import clone, is_classifier

        self.classifies = is_classifier(self.estimator)
        middle = np.median(training.y)
        # Left to itself, it would validate on random rows, which share their dates with the training rows.
        defaults: dict[str, Any] = {"random_state": seed, "early_stopping": False}
        held_out = {}
        boosts = "X_val" in inspect.signature(self.estimator.fit).parameters
        if validation:
            defaults |= {"early_stopping": True, "n_iter_no_change": self.patience or 1}
        elif boosts and _STOPPING.isdisjoint(self.options):
            # It keeps its losses only while it may stop early. This holds out no row, and never stops.
            never = self.estimator.max_iter + 1
            defaults |= {"early_stopping": True, "n_iter_no_change": never, "validation_fraction": None}
        accepted = self.estimator.get_params().keys() - self.options.keys()
        self.estimator.set_params(**{name: value for name, value in defaults.items() if name in accepted})
        self.standard = bf.Standardiser.of(training.x)
        x = self.standard(training.x)
        if validation:
            held_out["X_val"] = self.standard(validation.x)
            held_out["y_val"] = validation.y > middle if self.classifies else validation.y
        y = training.y > middle if self.classifies else training.y
        self.estimator.fit(x, y, **held_out)
        if boosts:
            # A score is minus the loss, and the first is that of no tree at all.
            scores = self.estimator.train_score_, self.estimator.validation_score_
            self.losses = bf.Losses(*((-each[1:]).tolist() for each in scores))
        else:  # as GradientBoostingRegressor and MLPRegressor name theirs
            fitted = vars(self.estimator)
            self.losses = bf.Losses(list(fitted.get("train_score_", fitted.get("loss_curve_", []))))
        if validation:
            # It keeps the trees that came after the best round.
            self.losses.kept = int(np.argmin(self.losses.validation)) + 1
            self.estimator = clone(self.estimator).set_params(max_iter=self.losses.kept, early_stopping=False)
            self.estimator.fit(x, y)

    def predict(self, x: np.ndarray) -> np.ndarray:
        x = self.standard(x)
        # One date is too little work to share, and threads that wait for a busy core make it far slower.
        with _thread_pools().limit(limits=1):
            if not self.classifies:
                return self.estimator.predict(x).ravel()
            if hasattr(self.estimator, "predict_proba"):
                return self.estimator.predict_proba(x)[:, -1]
            return self.estimator.decision_function(x)


_thread_pools = functools.cache(ThreadpoolController)


BUILT_IN: dict[str, type[Model]] = {
    "ridge": Ridge,
    "lightgbm": LightGBM,
    "network": Network,
    "gru": Recurrent,
}


def build(choice: str | dict[str, Any]) -> Model:
    """An unfitted model, from its name or from `{model: name, ...}` with its settings."""
    settings = {"model": choice} if isinstance(choice, str) else dict(choice)
    if not isinstance(name := settings.pop("model", None), str):
        raise bf.InputError(f"models has {choice}, which names no model. Add one, as in model: ridge.")
    kind = BUILT_IN.get(name, Estimator)
    if kind is LightGBM:
        settings = _by_main_names(settings)
    if kind in (Network, Recurrent) and sys.platform == "darwin":
        import torch  # noqa: F401  so that a LightGBM model that is fitted first already sees it
    own = [each.name for each in fields(kind) if each.name not in ("name", "options")]
    options = {key: settings.pop(key) for key in list(settings) if key not in own}
    if options and kind in (Ridge, Network, Recurrent):
        raise bf.InputError(f"The model {name} has no setting '{min(options)}'. It has {', '.join(own)}.")
    try:
        return TypeAdapter(kind).validate_python({"name": name, "options": options, **settings})
    except ValidationError as error:
        first = error.errors()[0]
        if isinstance(cause := first.get("ctx", {}).get("error"), bf.InputError):
            raise cause from None
        raise bf.InputError(f"{name}.{first['loc'][0]} is {first['input']!r}. {first['msg']}.") from None
