"""From a YAML file or a saved run to a result and a run folder."""

import warnings
from dataclasses import replace
from pathlib import Path

from btfactor.compute.parallel import on_cluster
from btfactor.errors import InputError
from btfactor.results.provenance import Commit
from btfactor.results.result import Result
from btfactor.signatures import suggesting
from btfactor.words import printable
from btfactor.workflow.config.document import Overrides
from btfactor.workflow.config.load import Config, load_config
from btfactor.workflow.runs.git import commit_of
from btfactor.workflow.runs.notes import Tags, checked_note, checked_tags
from btfactor.workflow.runs.rerun import RerunWarning, changed_code, changes


@suggesting
def run(
    config: str | Path | Config,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    overrides: Overrides | None = None,
    note: str | None = None,
    tags: Tags = (),
    scratch: bool = False,
    report: bool = True,
    pyfolio: bool = False,
    cache: bool = True,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Result:
    """Run a YAML configuration, or repeat a run folder. Only with `out` is a run folder written.

    Data paths start from the folder `data`, by default the YAML's. `overrides` sets dotted keys, as in
    `{"costs.trade_bps": 10}`. `cluster` is the address of a Dask scheduler for the fits and features.
    `note`, `tags`, `scratch`, `report` and `pyfolio` are as in `save`, and `cache` and `jobs` as in
    `backtest`. A run folder is repeated with the code that it holds, and a warning tells if its data or its
    result has changed.
    """
    config = load_config(config, data, overrides)
    # Whatever can be refused is refused before the long work.
    note = checked_note(note)
    tags = tuple(checked_tags(tags))
    if out is not None:
        from btfactor.workflow.runs.folders import claim_for_run, write_run

        claim_for_run(Path(out).expanduser())
    config.strategy  # noqa: B018
    git = None if out is None else _commit(config)
    market = config.market()
    if pyfolio and market.frequency != "daily":
        raise InputError(f"pyfolio misreads {market.frequency} returns as daily ones. Leave out --pyfolio.")
    with on_cluster(cluster):
        result = config.backtest(market, cache=cache, jobs=jobs)
    result.provenance = replace(result.provenance, git=git, note=note, tags=tags)
    if out is not None:
        write_run(result, result.provenance, Path(out).expanduser(), scratch, report, pyfolio)
    if config.saved and (found := changes(config.saved, config.document.values, result)).unasked:
        warnings.warn(printable(" ".join(found.sentences)), RerunWarning, stacklevel=3)
    return result


def _commit(config: Config) -> Commit | None:
    """A saved run's code belongs to the commit that it was saved with."""
    saved = config.saved
    if saved and saved.manifest.get("git") and not changed_code(saved, config.source()):
        return saved.manifest["git"]
    return commit_of(config.source(), None if saved else config.path)
