"""Permutation importance out of sample: the IC that a model loses when an input or a family is scrambled."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from copy import deepcopy

import numpy as np
import pandas as pd

from btfactor.api.labels import forward_returns
from btfactor.api.probe import Probe
from btfactor.api.strategy import Strategy
from btfactor.api.view import Scope, View
from btfactor.compute.blame import blamed
from btfactor.compute.parallel import global_seed
from btfactor.engine.fitting import Model
from btfactor.engine.trader import Trader
from btfactor.errors import InputError, StrategyError
from btfactor.features import rank
from btfactor.features.formulas.characteristics import FAMILIES
from btfactor.features.ranking import FEWEST_ASSETS
from btfactor.ledger.checks import require_count
from btfactor.ledger.ledger import Ledger

# Small samples on many dates beat large ones on few, because an input's IC varies so much from date to date.
_SMALLEST_SAMPLE = 40
_MOST_DATES_A_YEAR = 63
_CELLS_PER_CALL = 2**21
_FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names}

Columns = tuple[int, ...]


def default_family(name: str) -> str:
    """A characteristic's own, MA for MA5, and night for night_size. A formula's text stands alone."""
    stem = re.split(r"[_\d]", name)[0] if name.isidentifier() else name
    return _FAMILY_OF.get(name, stem or name)


class Importance:
    """Probes a strategy on decisions whose labels do not overlap, and keeps one number per date and input.

    It reads labels that have not ended. So it works on its own copy of the model, which never trades.
    """

    def __init__(self, strategy: Strategy, ledger: Ledger, decisions: Collection[int]) -> None:
        self.notes: list[str] = []
        self._strategy = strategy
        self._ledger = ledger
        bars = sorted(decisions)
        self._following = dict(zip(bars, [*bars[1:], ledger.last + 1], strict=True))
        self._due = 0.0
        self._model: Model | None = None
        self._families: dict[str, str] = {}
        self._by_input: list[dict[str, float]] = []
        self._by_family: list[dict[str, float]] = []
        self._squares: list[tuple[float, float]] = []

    def measure(self, trader: Trader, bar: int) -> None:
        """On a decision, if one is due. A probe that fails costs the run only its importance."""
        view = View(Scope(trader.scope.feed, trader.scope.settings), bar)
        if bar < self._due or self.notes or not view.universe.any():
            return
        try:
            with global_seed(view.seed), blamed(f"{type(self._strategy).__name__}.probe", view.date):
                if trader.fitted is not self._model:
                    self._model = trader.fitted
                    self._copy = self._strategy.fresh()
                    vars(self._copy).update(deepcopy(trader.fitted))
                if (probe := self._copy.probe(view)) is not None:
                    self._measure(probe, view)
        except (InputError, StrategyError) as error:
            self.notes.append(f"The importance of the inputs is left out. {error}")

    def _measure(self, probe: Probe, view: View) -> None:
        assets = _checked_assets(probe, view)
        until = self._following[view.bar] if probe.horizon is None else view.bar + probe.horizon
        ledger = self._ledger
        rule = ledger.delay, ledger.stale_exit_return, ledger.last, ledger.fill
        bars = np.array([view.bar])
        earned, _ = forward_returns(ledger.market, bars, np.array([until]), *rule, estimates=ledger.estimates)
        labels = earned[0, assets]
        if np.isfinite(labels).sum() < (1 if probe.kind == "timing" else FEWEST_ASSETS):
            return
        inputs: dict[str, Columns] = defaultdict(tuple)
        families: dict[str, Columns] = defaultdict(tuple)
        for column in _scrambled_columns(probe):
            name = probe.names[column]
            self._families[name] = probe.families.get(name) or default_family(name)
            inputs[name] += (column,)
            families[self._families[name]] += (column,)
        scrambles = list(dict.fromkeys([(), *inputs.values(), *families.values()]))

        rows_per_bar = probe.rows_per_year / view.bars_per_year
        spacing = max(until - view.bar, view.bars_per_year // _MOST_DATES_A_YEAR)
        random = np.random.default_rng(view.seed)
        if probe.kind == "timing":
            rows = 1
            scores = _across_time(probe, scrambles, len(assets), random)
        else:
            sample = np.arange(len(assets))
            if probe.kind == "rows":
                affordable = max(int(rows_per_bar * spacing / len(scrambles)), _SMALLEST_SAMPLE)
                sample = random.permutation(np.flatnonzero(np.isfinite(labels)))[:affordable]
            rows = len(sample)
            scores = _across_assets(probe, scrambles, sample, random)
            labels = _ranked_labels(labels, probe.neutral)[sample]
        self._due = view.bar + max(spacing, rows * len(scrambles) / rows_per_bar)

        known = np.isfinite(labels) & np.isfinite(scores[0])
        if not known.any():
            return
        # A scramble that leaves an asset without a score must not earn the input any credit.
        scores = np.where(np.isfinite(scores), scores, scores[0])[:, known]
        labels = labels[known]
        if probe.kind != "timing":
            scores = rank(scores, where=True)
            scores -= scores.mean(axis=1, keepdims=True)
            labels -= labels.mean()
        lost = dict(zip(scrambles, (scores[0] - scores) @ labels / len(labels), strict=True))
        self._by_input.append({name: lost[columns] for name, columns in inputs.items()})
        self._by_family.append({name: lost[columns] for name, columns in families.items()})
        self._squares.append((np.mean(scores[0] ** 2), np.mean(labels**2)))

    def tables(self) -> dict[str, pd.DataFrame]:
        """By input and by family, the most important first. An input counts as 0 on a date without it."""
        if self.notes or not any(self._by_input):
            return {}
        # It turns a covariance into a correlation, which for a timing model runs over the dates.
        scale = math.sqrt(np.mean(self._squares, axis=0).prod()) or 1.0
        by_input = _means(pd.DataFrame(self._by_input).fillna(0.0) / scale).rename_axis("input")
        by_family = _means(pd.DataFrame(self._by_family).fillna(0.0) / scale).rename_axis("family")
        families = pd.Series(self._families)
        return {
            "importance": by_input.assign(family=families),
            "family_importance": by_family.assign(inputs=families.value_counts()),
        }


def _checked_assets(probe: Probe, view: View) -> np.ndarray:
    """The positions in `view.assets` of those that the probe scores."""
    if not isinstance(probe, Probe):
        raise InputError(f"It returned a {type(probe).__name__}. Return a bf.Probe, or None.")
    if probe.kind not in ("rows", "cross_section", "timing"):
        raise InputError(f"kind is {probe.kind!r}. Give 'rows', 'cross_section' or 'timing'.")
    require_count(probe.rows_per_year, "rows_per_year", 1, 10**9)
    if probe.horizon is not None:
        require_count(probe.horizon, "horizon", 1)
    assets = np.arange(len(view.assets))[view.universe if probe.assets is None else probe.assets]
    shape = np.shape(probe.x)
    if len(shape) < 2 or shape[-1] != len(probe.names):
        raise InputError(f"x has shape {shape}. Give one column for each of the {len(probe.names)} names.")
    if probe.kind != "timing" and shape[0] != len(assets):
        raise InputError(
            f"x has {shape[0]} rows, for {len(assets)} assets. Give a row for each member, as "
            "view.cross_section does, or name the rows in `assets`."
        )
    return assets


def _scrambled_columns(probe: Probe) -> list[int]:
    """Not a market-wide input's: another asset has the same value, so it would seem to be worth nothing."""
    x = np.asarray(probe.x).reshape(len(probe.x), -1, len(probe.names))
    highest = np.fmax.reduce(x)
    lowest = np.fmin.reduce(x)
    is_shared = (highest == lowest).any(axis=0) & ~(highest > lowest).any(axis=0)
    return np.flatnonzero(~is_shared | (probe.kind == "timing")).tolist()


def _across_assets(
    probe: Probe, scrambles: list[Columns], sample: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Scrambles x sample: the scores when each asset has those columns from another."""
    x = np.asarray(probe.x)
    own = x[sample]
    donors = x[random.permutation(len(x))[: len(sample)]]
    step = max(_CELLS_PER_CALL // own.size, 1) if probe.kind == "rows" else 1
    batches = (_mixed(own, donors, scrambles[start:][:step]) for start in range(0, len(scrambles), step))
    return np.concatenate([_scores(probe, batch, (len(batch),)) for batch in batches]).reshape(
        -1, len(sample)
    )


def _across_time(
    probe: Probe, scrambles: list[Columns], assets: int, random: np.random.Generator
) -> np.ndarray:
    """Scrambles x assets: the scores when those columns are from another date."""
    x = np.asarray(probe.x)
    return _scores(
        probe, _mixed(x[-1:], x[random.integers(len(x), size=1)], scrambles), (len(scrambles), assets)
    )


def _mixed(own: np.ndarray, donors: np.ndarray, scrambles: list[Columns]) -> np.ndarray:
    """A copy of `own` for each scramble, one after the other, with its columns from `donors`."""
    copies = np.repeat(own[None], len(scrambles), axis=0)
    for copy, columns in zip(copies, scrambles, strict=True):
        copy[..., list(columns)] = donors[..., list(columns)]
    return copies.reshape(-1, *own.shape[1:])


def _scores(probe: Probe, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    scores = np.asarray(probe.predict(x), float)
    if scores.shape != shape:
        raise InputError(f"predict gave shape {scores.shape} for {len(x)} rows. It must give {shape}.")
    return scores


def _ranked_labels(labels: np.ndarray, exposures: np.ndarray | None) -> np.ndarray:
    """Their ranks, less what the exposures explain. A missing exposure is 0."""
    ranks = rank(labels, where=True)
    if exposures is not None:
        known = np.isfinite(ranks)
        design = np.column_stack([np.ones(len(ranks)), np.nan_to_num(exposures)])
        ranks -= design @ np.linalg.lstsq(design[known], ranks[known])[0]
    return ranks


def _means(lost: pd.DataFrame) -> pd.DataFrame:
    """Of dates x names. No labels overlap, but a slow input's luck lasts, which widens its error."""
    from scipy.special import stdtrit

    mean = lost.mean()
    centred = lost - mean
    # Taking out the mean lowers an autocorrelation by 1 / dates.
    lasting = (centred * centred.shift()).sum() / (centred**2).sum() + 1 / len(lost)
    lasting = lasting.fillna(0.0).clip(0.0, 0.9)
    error = lost.sem() * ((1 + lasting) / (1 - lasting)) ** 0.5
    reach = stdtrit(len(lost) - 1, 0.975) * error
    columns = {"importance": mean, "standard_error": error, "low": mean - reach, "high": mean + reach}
    table = pd.DataFrame(columns).assign(dates=len(lost))
    return table.sort_values("importance", ascending=False, kind="stable")
