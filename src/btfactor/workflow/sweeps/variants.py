"""Running a sweep's variants, each once, and keeping their returns on disk."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import cpu_count

from btfactor.api.feature import Feature
from btfactor.api.portfolio import Portfolio
from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.compute.cache import Cache
from btfactor.compute.code import Sent
from btfactor.compute.contents import Contents, digest_of
from btfactor.compute.declared import is_declared, work_key
from btfactor.compute.parallel import Shared, current_cluster, parallel_map, send_by_value
from btfactor.data.market import Market
from btfactor.engine.backtest import backtest
from btfactor.engine.blend import members
from btfactor.errors import BtfactorError
from btfactor.plain import plain
from btfactor.progress import showing, track
from btfactor.report.caveats import brief_notes, caveats
from btfactor.results.metrics import Ratio
from btfactor.workflow.config.load import Config
from btfactor.workflow.config.objects import Setup
from btfactor.workflow.sweeps.ratios import excess_returns, holds_market, kept_returns
from btfactor.writing import write_whole


@dataclass(eq=False)
class SharedData:
    """The data of the variants that have the same `data:` block, or the same market. `setup` is one's."""

    setup: Setup

    @cached_property
    def identity(self) -> object:
        """What tells it from other data. Files may be updated, but a market has only its content to go by."""
        if isinstance(self.setup, Config):
            return self.setup.data.model_dump(exclude_defaults=True)
        return Contents(self.market.returns, self.market.member, dict(self.market.panels)).digest

    @cached_property
    def files(self) -> dict[str, dict[str, str]]:
        """The SHA-256 of each data file, by role and path."""
        return self.setup.data_digests() if isinstance(self.setup, Config) else {}

    @cached_property
    def digest(self) -> str:
        """Of all its content. Paths count, since a file's or a folder's name may be that of an asset."""
        if isinstance(self.setup, Config):
            return digest_of(self.files)
        content = Contents(self.market)
        return uuid4().hex if content.unpicklable else content.digest

    @cached_property
    def market(self) -> Market:
        return self.setup.market()


@dataclass(eq=False)
class Variant:
    """One trial. `identity` tells it from other trials, whatever its number or the age of the data."""

    number: int
    strategy: Strategy
    settings: Settings
    data: SharedData

    @cached_property
    def contents(self) -> Contents:
        contents = Contents(*members(self.strategy), self.strategy)
        send_by_value(contents.code.modules)
        return contents

    def parts(self) -> tuple[list[Any], list[Feature]]:
        """Its strategies with their portfolio rules, and the features of both."""
        owners: list[Any] = [part.fresh() for part in members(self.strategy)]
        owners += [value for part in owners for value in vars(part).values() if isinstance(value, Portfolio)]
        return owners, [feature for owner in owners for feature in owner.features()]

    @cached_property
    def inputs(self) -> str | None:
        """Of all that its result depends on. None unless all its classes declare that."""
        with suppress(Exception):  # the variant's own run reports it
            owners, features = self.parts()
            rules = [rule for owner in owners if callable(rule := vars(owner).get("portfolio"))]
            if all(map(is_declared, [*owners, *rules, *features])) and not self.contents.unpicklable:
                keys = work_key(self.contents), work_key(Contents(*owners, *features))
                return digest_of(keys, self.data.digest)
        return None

    @cached_property
    def identity(self) -> str:
        # Of the live code, not its source: editing a comment reruns a variant, but is no new trial.
        return digest_of(self.contents.digest, plain(self.settings), self.data.identity)[:32]


class VariantStore:
    """A folder with each finished variant's measured returns. Its metrics are in the table's `attrs`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def identities(self) -> set[str]:
        return {path.stem for path in self.folder.glob("*.parquet")}

    def read(self, variant: Variant) -> pd.DataFrame:
        return pd.read_parquet(self.folder / f"{variant.identity}.parquet")

    def excess(
        self, identities: set[str], frequency: str, ratio: Ratio, dates: pd.DatetimeIndex
    ) -> Iterator[np.ndarray]:
        """The excess returns on `dates` of each of these trials that has such bars and was not ruined.

        The others count as trials all the same, as do damaged files and those without the market's returns.
        """
        for identity in sorted(identities):
            try:
                table = pd.read_parquet(self.folder / f"{identity}.parquet")
            except (OSError, pa.ArrowException):
                continue
            comparable = table.attrs.get("frequency") == frequency and "market" in table
            if comparable and not table.attrs["ruined"] and dates.isin(table.index).all():
                yield excess_returns(table.loc[dates], ratio)

    def has(self, variant: Variant) -> bool:
        """Whether it is there, undamaged, declared, and from today's data, code and files."""
        with suppress(OSError, pa.ArrowException):
            return variant.inputs is not None and self.read(variant).attrs.get("inputs") == variant.inputs
        return False

    def write(self, variant: Variant, returns: pd.DataFrame) -> None:
        returns.attrs["inputs"] = variant.inputs
        write_whole(self.folder / f"{variant.identity}.parquet", returns.to_parquet(use_dictionary=False))


def _attempt(
    strategy: Strategy,
    settings: Settings,
    market: Shared[Market],
    cache: Cache,
    sent: Sent,
    *,
    jobs: int | None,
) -> pd.DataFrame | str:
    """What the store keeps of a backtest, or why it failed."""
    try:
        with sent.in_use():
            result = backtest(
                strategy, market.value, cache=cache, jobs=jobs, importance=False, **vars(settings)
            )
        returns = kept_returns(result)
        returns.attrs = {
            "metrics": result.metrics,
            "frequency": result.frequency,
            "ruined": result.about["ruined"],
            "spills_over": result.spills_over,
            "tracks_benchmark": "forecast_tracking_error" in result.tables or bool(settings.limits.active),
            "synthetic": result.about["synthetic"],
            "notes": result.data_notes,
            "brief_notes": brief_notes(result),
            "bars_per_year": result.bars_per_year,
            "caveats": [[notice.title, notice.text] for notice in caveats(result)],
        }
        returns.attrs["holds_market"] = holds_market(returns)
    except Exception as error:
        return str(error) if isinstance(error, BtfactorError) else f"{type(error).__name__}: {error}"
    return returns


def _attempt_quietly(*task: Any) -> pd.DataFrame | str:
    with showing(None):
        return _attempt(*task, jobs=1)


def _features(variant: Variant) -> str | None:
    """A digest of the features of the strategy and its rule, if it has any."""
    with suppress(Exception):  # the variant's own run reports it
        if features := variant.parts()[1]:
            return Contents(*features).digest
    return None


def _fits(variant: Variant) -> str | None:
    """What the variants that can share their fits have in common."""
    terms = dataclasses.replace(variant.settings, costs={}, limits={}, capital=1)  # type: ignore[arg-type]
    learners = [part for part in members(variant.strategy) if part.learns]
    own_settings = [part.own_settings for part in getattr(variant.strategy, "parts", ())]
    return f"{Contents(*learners, for_jobs=True).digest} {own_settings} {terms}" if learners else None


def _waves(variants: Sequence[Variant]) -> Iterator[tuple[list[Variant], bool]]:
    """Groups to run in turn, and whether they fill the cache. Side by side, sharers would both compute."""
    waiting = list(variants)
    done = list[Variant]()
    shared: Callable[[Variant], str | None]
    for shared in (_features, _fits):
        seen = {None, *map(shared, done)}
        first = []
        for variant in waiting:
            if (key := shared(variant)) not in seen:
                seen.add(key)
                first.append(variant)
        done += first
        waiting = sorted(set(waiting) - set(first), key=lambda variant: variant.number)
        yield first, True
    yield waiting, False


def _splits(variant: Variant) -> bool:
    """Whether one backtest has work for several cores."""
    independent = any(part.learns and not part.warm_start for part in members(variant.strategy))
    refits = independent and variant.settings.walk_forward.every
    return bool(refits or _features(variant))


def _outcomes(
    variants: Sequence[Variant], market: Market, cache: Cache, jobs: int | None
) -> Iterator[tuple[Variant, pd.DataFrame | str]]:
    shared = Shared(market)
    cluster = current_cluster.get()
    portable = all(variant.contents.portable for variant in variants)
    workers = cluster.size if cluster else jobs or cpu_count()
    for wave, heavy in list(_waves(variants)):
        tasks = [(each.strategy, each.settings, shared, cache, each.contents.code.as_sent()) for each in wave]
        if heavy and len(wave) < workers and all(map(_splits, wave)):
            # Too few variants to fill the workers, so they get the fits and features instead.
            yield from zip(wave, (_attempt(*task, jobs=jobs) for task in tasks), strict=True)
            continue
        if cluster:
            cluster.share(cache)
        outcomes = parallel_map(_attempt_quietly, tasks, workers if heavy else jobs, portable)
        yield from zip(wave, outcomes, strict=True)


def run_variants(
    variants: Sequence[Variant], store: VariantStore, cache: Cache, jobs: int | None
) -> dict[int, str]:
    """Run and store the variants that `store` lacks. Return the errors of those that fail, by number."""
    pending: dict[SharedData, list[Variant]] = {}
    for variant in variants:
        if not store.has(variant):
            pending.setdefault(variant.data, []).append(variant)

    def outcomes() -> Iterator[tuple[Variant, pd.DataFrame | str]]:
        for data, group in pending.items():
            try:
                # The digest comes first, so that a file changed meanwhile is seen as changed next time.
                _ = data.digest
                market = data.market
            except BtfactorError as error:
                yield from ((variant, str(error)) for variant in group)
                continue
            yield from _outcomes(group, market, cache, jobs)
            if len(pending) > 1:
                del data.market

    errors = {}
    try:
        for variant, outcome in track(outcomes(), "Variants", sum(map(len, pending.values()))):
            if isinstance(outcome, str):
                errors[variant.number] = outcome
            else:
                store.write(variant, outcome)
    except BrokenExecutor as error:
        raise BtfactorError(
            "A worker process died, most likely for want of memory. Finished variants are kept: "
            "rerun with fewer --jobs to resume."
        ) from error
    return errors
