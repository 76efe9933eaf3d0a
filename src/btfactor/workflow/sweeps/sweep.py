"""Sweeps: many variants of one configuration, with the trials counted."""

import json
import shlex
import shutil
import tempfile
import warnings
import weakref
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btfactor.analysis.trials import SweepTables, Verdict, judge
from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.compute.cache import Cache
from btfactor.compute.parallel import on_cluster
from btfactor.compute.source_files import SourceFile, source_of
from btfactor.data.market import Market
from btfactor.errors import BtfactorError, InputError, keeping
from btfactor.plain import plain
from btfactor.report.page import Page, Paged
from btfactor.report.sweep_page import sweep_page
from btfactor.results.metrics import Ratio, sharpe_ratio
from btfactor.results.result import Result
from btfactor.signatures import suggesting
from btfactor.workflow.config.document import Document, Overrides, to_yaml
from btfactor.workflow.config.load import Config
from btfactor.workflow.config.objects import Setup, as_setup
from btfactor.workflow.config.schema import checked
from btfactor.workflow.config.space import Space
from btfactor.workflow.disk import claim
from btfactor.workflow.manifest import SWEEP_FORMAT, VARIANTS, Manifest, to_json, versions
from btfactor.workflow.runs.folders import save
from btfactor.workflow.runs.history import retire
from btfactor.workflow.runs.rerun import RerunWarning, same_metrics, then_and_now
from btfactor.workflow.sweeps.ratios import chosen_ratio, excess_returns
from btfactor.workflow.sweeps.record import begin, write_record
from btfactor.workflow.sweeps.selection import choose, stitch
from btfactor.workflow.sweeps.variants import SharedData, Variant, VariantStore, run_variants
from btfactor.writing import spreadsheet_csv, write_whole


@suggesting
def sweep(
    config: str | Path | Config | Strategy,
    vary: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    *,
    market: Market | None = None,
    settings: Settings | None = None,
    samples: int | None = None,
    select: Mapping[str, Any] | None = None,
    rank_by: Ratio | None = None,
    data: str | Path | None = None,
    overrides: Overrides | None = None,
    report: bool = True,
    jobs: int | None = None,
    cluster: str | None = None,
) -> "Sweep":
    """Run every variant of a YAML file, or of a strategy on `market` with `settings`.

    `vary` has values by dotted key, as in `{"strategy.lookback": [63, 126, 252]}`. `samples` tries that many
    variants at random. `select={"train": 756, "every": 252}` chooses among them walk-forward, counting bars.
    `rank_by` is "sharpe", "information_ratio" (the default for a fund that is run to a tracking error or to
    active limits) or "appraisal_ratio" (the default for other books that hold the market).
    Each replaces its key of the YAML's `sweep:` block. With a folder `out`, results are written there, a
    rerun resumes, and earlier sweeps into it count as trials. The other arguments are those of `run`.
    """
    setup = as_setup(config, market, data, overrides, settings)
    given = {"vary": vary, "samples": samples, "select": select, "rank_by": rank_by}
    given = {key: value for key, value in given.items() if value is not None}
    if isinstance(setup, Config):
        setup = setup.overridden({f"sweep.{key}": value for key, value in given.items()}, "the argument")
        if (space := setup.sweep) is None:
            raise InputError(
                f"{setup.path} has no sweep block. Add one, or --vary strategy.lookback=63,126,252."
            )
    else:
        space = checked(Space, given, Document({}, {(): "the arguments"}), ("sweep",))
    values = dict(enumerate(space.variants(), 1))
    folder = None if out is None else Path(out).expanduser()
    variants, errors, source = _prepare(setup, values)
    if folder is not None:
        claim(folder, SWEEP_FORMAT)
    with on_cluster(cluster), setup.importing(), Cache().for_one_command() as cache:
        result = Sweep(setup, values, folder)
        result._run(variants, errors, space, cache, jobs)
    if out is not None:
        with keeping(result, f"The variants are kept in {out}: mend that, and sweep again to resume."):
            result._write_folder(source, report)
    return result


def _prepare(
    setup: Setup, values: Mapping[int, dict[str, Any]]
) -> tuple[list[Variant], dict[int, str], list[SourceFile]]:
    """The variants that are valid, the errors of the others, and the code that the valid ones run."""
    variants = []
    errors = {}
    code = set[SourceFile]()
    if not isinstance(setup, Config):
        # A value may be another strategy, a portfolio rule or a function.
        varied = {id(value): value for own in values.values() for value in own.values()}
        code.update(source_of([setup.strategy, *varied.values()]))
    shared = dict[str, SharedData]()
    for number, own in values.items():
        try:
            one = setup.with_values(number, own)
            data = shared.setdefault(repr(one.data) if isinstance(one, Config) else "", SharedData(one))
            variants.append(Variant(number, one.strategy, one.settings, data))
            code.update(one.source() if isinstance(one, Config) else ())
        except InputError as error:
            errors[number] = str(error)
    if not variants:
        raise InputError(errors[1])
    return variants, errors, sorted(code)


class Sweep(SweepTables, Paged):
    __doc__ = SweepTables.__doc__

    def __init__(self, setup: Setup, values: Mapping[int, dict[str, Any]], folder: Path | None) -> None:
        self._setup = setup
        self._values = values
        self.name = setup.name
        self.keys = list(values[1])
        self.from_yaml = isinstance(setup, Config) and folder is not None
        self.folder = (folder or Path(tempfile.mkdtemp(prefix="btfactor-sweep-"))).absolute()
        if folder is None:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        begin(self.folder)
        self._store = VariantStore(self.folder / "variants")

    def _run(
        self, variants: list[Variant], invalid: dict[int, str], space: Space, cache: Cache, jobs: int | None
    ) -> None:
        identities = {variant.identity for variant in variants}
        earlier = self._store.identities() - identities
        errors = invalid | run_variants(variants, self._store, cache, jobs)
        self._finished = {variant.number: variant for variant in variants if variant.number not in errors}
        if not self._finished:
            raise BtfactorError(f"Every variant failed. The first:\n{errors[1]}")
        self.trials = len(self._store.identities() | identities) + len(invalid)
        self._tabulate(errors, earlier, space.rank_by)
        if space.select:
            finished = list(self._finished.values())
            with keeping(self, "The variants have finished, and a sweep into the same folder resumes."):
                self.choices = choose(finished, self._store, space.select, self.rank_by)
                self.walk_forward = stitch(
                    finished, self.choices, f"{self.name}, chosen walk-forward", cache, jobs
                )
        for variant in variants:
            vars(variant.data).pop("market", None)

    def _tabulate(self, errors: Mapping[int, str], earlier: set[str], rank_by: Ratio | None) -> None:
        rows = {}
        stored = {}
        solvent = []
        years: dict[str, int] = {}
        dates = None
        spills_over = False
        for number in self._finished:
            returns = self.returns(number)
            facts = returns.attrs
            stored[number] = {key: facts[key] for key in ("metrics", "tracks_benchmark", "holds_market")}
            own = returns.index
            rows[number] = facts["metrics"] | {"first_date": own[0], "last_date": own[-1]}
            rows[number]["ruined"] = facts["ruined"]
            spills_over |= facts["spills_over"]
            year = facts["bars_per_year"]
            years[facts["frequency"]] = min(year, years.get(facts["frequency"], year))
            # A ruined variant ends early, and would cut every other one short.
            if not facts["ruined"]:
                solvent.append(number)
                dates = own if dates is None else dates.intersection(own)
        self.rank_by = chosen_ratio(rank_by, stored)
        for number in solvent:
            # Without a benchmark, a run has no appraisal ratio of its own.
            if self.rank_by == "appraisal_ratio" and rows[number]["tracking_error"] is None:
                returns = self.returns(number)
                hedged = excess_returns(returns, self.rank_by)
                facts = returns.attrs
                rows[number][self.rank_by] = sharpe_ratio(
                    hedged, facts["bars_per_year"], facts["spills_over"]
                )
        if dates is None or len(years) > 1:
            reason = "Every variant was ruined." if dates is None else "The variants' bars differ in length."
            self.verdict = Verdict(pd.Series(dtype=float), pd.DatetimeIndex([]), untested=reason)
            common = dict.fromkeys(("common_sharpe", self.common_column), self.verdict.sharpe)
        else:
            frequency, year = years.popitem()
            rivals = partial(self._store.excess, earlier, frequency, self.rank_by)
            excess = partial(self._excess, self.rank_by)
            self.verdict = judge(excess, solvent, dates, year, self.trials, rivals, spills_over)
            common = {self.common_column: self.verdict.sharpe}
            if self.rank_by != "sharpe":
                over_cash = (self._excess("sharpe", number, dates) for number in solvent)
                ratios = [sharpe_ratio(each, year, spills_over) for each in over_cash]
                common["common_sharpe"] = pd.Series(ratios, solvent)
        varied = {key: _column([own[key] for own in self._values.values()]) for key in self.keys}
        self.table = (
            pd.DataFrame(varied)
            .set_axis(pd.Index(list(self._values), name="variant"))
            .assign(**common)
            .join(pd.DataFrame.from_dict(rows, orient="index").fillna(float("nan")).infer_objects())
            .assign(error=pd.Series(errors, dtype=object))
        )

    def _excess(self, ratio: Ratio, number: int, dates: pd.DatetimeIndex) -> np.ndarray:
        return excess_returns(self.returns(number).loc[dates], ratio)

    def _facts(self) -> Manifest:
        """What a rebuilt variant is checked against."""
        sharing = defaultdict(list)
        for number, variant in self._finished.items():
            sharing[variant.data].append(number)
        return {
            "versions": versions(),
            "metrics": list(self.returns(min(self._finished)).attrs["metrics"]),
            "inputs": [{"data": data.files, "variants": numbers} for data, numbers in sharing.items()],
        }

    def _write_folder(self, source: list[SourceFile], report: bool) -> None:
        texts = {VARIANTS: spreadsheet_csv(self.table)}
        if isinstance(self._setup, Config):
            texts["config.yaml"] = to_yaml(self._setup.portable())
        write_record(self.folder, texts, source, self._facts())
        summary = {
            "variants": len(self.table),
            "failed": int(self.table["error"].count()),
            "trials": self.trials,
            "rank_by": self.rank_by,
            "best": self.best,
            "deflated_sharpe": self.deflated and self.deflated.probability,
            "overfitting_probability": self.overfitting_probability,
            "walk_forward": self.walk_forward and self.walk_forward.metrics,
        }
        write_whole(self.folder / "summary.json", to_json(summary))
        if self.walk_forward:
            save(self.walk_forward, self.folder / "walk_forward", scratch=True, report=report)
        else:
            retire(self.folder / "walk_forward")
        if report:
            self.save(self.folder / "report.html")

    def returns(self, variant: int) -> pd.DataFrame:
        if variant not in self._finished:
            raise InputError(f"Variant {variant} failed or does not exist. See the sweep's table.")
        return self._store.read(self._finished[variant])

    def command(self, variant: int) -> str:
        if self.from_yaml:
            return shlex.join(["btfactor", "run", str(self.folder), "--variant", str(variant)])
        return f"sweep.open({variant})"

    def open(self, variant: int) -> Result:
        """One variant as a full run. It warns if the result has changed."""
        if variant not in self._values:
            raise InputError(f"There is no variant {variant}. Choose from 1 to {len(self._values)}.")
        result = self._setup.with_values(variant, self._values[variant]).backtest()
        swept = self.returns(variant).attrs["metrics"] if variant in self._finished else {}
        if not same_metrics(swept, result):
            warnings.warn(
                f"Variant {variant} DIFFERS from its row in the sweep: {then_and_now(swept, result)}. "
                "Its data or code has changed, or it draws a random number with no seed.",
                RerunWarning,
                stacklevel=2,
            )
        return result

    @cached_property
    def page(self) -> Page:
        return sweep_page(self)

    def __repr__(self) -> str:
        return f"Sweep({self.name!r}, {len(self.table)} variants, {self.trials} trials, best {self.best})"


def _column(values: list[Any]) -> pd.Series:
    """One key's values, a cell each. Beside a null, whole numbers stay whole."""
    cells = [json.dumps(value) if isinstance(value, dict | list) else value for value in plain(values)]
    return pd.Series(cells, dtype=object if None in cells else None)
