"""Features as fields. Windowed ones are computed ahead of the event loop, in calendar chunks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from btfactor.api.arrays import unmasked
from btfactor.api.feature import Feature, OnDemand
from btfactor.api.feed import Fields, Sampled, described
from btfactor.api.schedule import scheduled
from btfactor.api.view import Scope, View
from btfactor.compute.blame import blamed
from btfactor.compute.parallel import global_seed
from btfactor.data.clock import period_numbers
from btfactor.data.notes import collecting
from btfactor.engine.jobs import Job, Runner
from btfactor.errors import InputError
from btfactor.progress import track


def _place(
    panels: dict[str, np.ndarray], name: str, values: np.ndarray, rows: slice, shape: tuple[int, int]
) -> None:
    """Write rows x assets [x K] `values` into a panel of `shape` that is NaN until it is written."""
    if name not in panels:
        panels[name] = np.full(
            shape + values.shape[2:], np.nan, np.float32 if values.dtype == np.float32 else float
        )
    if values.shape[2:] != panels[name].shape[2:]:
        raise InputError(f"The feature '{name}' changes its number of values per asset. Keep it the same.")
    panels[name][rows, : values.shape[1]] = values


def _compute_chunk(scope: Scope, feature: Feature, bars: list[int]) -> dict[str, np.ndarray]:
    feature = feature.fresh()
    known = scope.feed.known
    panels = dict[str, np.ndarray]()
    with global_seed(bars[0]):
        for row, bar in enumerate(bars):
            view = View(scope, bar)
            with blamed(f"{type(feature).__name__}.compute", view.date):
                outputs = feature.compute(view)
                if not isinstance(outputs, Mapping):
                    raise InputError(f"It returned a {type(outputs).__name__}. Return {{name: array}}.")
                for name, output in outputs.items():
                    values = output.reindex(view.assets) if hasattr(output, "reindex") else output
                    values = unmasked(values, np.nan) if np.ma.isMaskedArray(values) else np.asarray(values)
                    if values.shape[:1] != (known[bar],):
                        raise InputError(
                            f"'{name}' has shape {values.shape}. Give {known[bar]} rows, one per asset."
                        )
                    _place(panels, name, values[None], slice(row, row + 1), (len(bars), known[bars[-1]]))
    return panels


def _windowed(feature: Feature, fields: Fields, last: int, runner: Runner) -> Fields:
    market = fields.market
    due = market.clock.period_ends(feature.schedule or market.frequency) & (market.known > 0)
    bars = np.flatnonzero(due[: last + 1])
    # A run that ends before the feature is due must have its fields too, as the start of a longer run does.
    # Only computing it shows their names and shapes.
    for_names_only = not len(bars) and market.known[last] > 0
    if for_names_only:
        bars = np.array([last])
        runner = replace(runner, records=[])
    periods = period_numbers(market.dates[bars], feature.chunk) if feature.chunk else np.zeros(len(bars))
    chunks = np.split(bars, np.flatnonzero(np.diff(periods)) + 1) if len(bars) else []
    jobs = [Job(int(chunk[-1]), None, (chunk.tolist(),)) for chunk in chunks]
    outputs = runner.run(_compute_chunk, feature, jobs, fields.only(feature.inputs))
    panels = dict[str, np.ndarray]()
    done = 0
    for chunk, output in zip(chunks, track(outputs, type(feature).__name__, len(jobs)), strict=True):
        for name, values in output.items():
            fields.require_new(name, type(feature).__name__)
            _place(panels, name, values, slice(done, done + len(chunk)), (len(bars), market.known[last]))
        done += len(chunk)
    if for_names_only:
        panels = {name: np.full_like(values, np.nan) for name, values in panels.items()}
    sampled = {name: Sampled(bars, values, described(feature)) for name, values in panels.items()}
    return replace(fields, features={**fields.features, **sampled})


def _on_demand(feature: OnDemand, fields: Fields, read: slice, runner: Runner) -> Fields:
    clock = fields.market.clock
    first = runner.settings.span(clock)[0]
    # Fits also read the decisions that came before the run's start.
    due = np.union1d(np.flatnonzero(scheduled(runner.settings.rebalance, clock, first)), [first])
    with collecting() as notes:
        computed = feature.over(fields, due[(due >= read.start) & (due < read.stop)])
    runner.notes += notes
    for name in computed.names:
        fields.require_new(name, type(feature).__name__)
    return replace(fields, computed={**fields.computed, **dict.fromkeys(computed.names, computed)})


def with_features(features: Sequence[Feature], fields: Fields, read: slice, runner: Runner) -> Fields:
    """`fields` and the outputs of `features`, the run's own formulas first, up to the end of the bars `read`.

    Earlier bars than those can be read too, but may be slower.
    """
    if runner.settings.formulas and not fields.computed:
        from btfactor.features.formulas.feature import Formulas  # few runs need to load the engine

        features = [Formulas(runner.settings.formulas), *features]
    for feature in features:
        if isinstance(feature, OnDemand):
            fields = _on_demand(feature, fields, read, runner)
        else:
            fields = _windowed(feature, fields, read.stop - 1, runner)
    return fields
