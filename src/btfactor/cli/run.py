"""btfactor run, audit and cache"""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from btfactor.cli.console import say
from btfactor.cli.options import Cluster, ConfigPath, DataFolder, Jobs, NoReport, Overrides, TagList, option


def run_command(
    path: ConfigPath,
    out: Annotated[Path | None, option("--out DIR", "The run folder. Default: runs/NAME.")] = None,
    data: DataFolder = None,
    overrides: Overrides = None,
    note: Annotated[str | None, option("--note TEXT", "A note to save with the run.")] = None,
    tags: TagList = None,
    scratch: Annotated[bool, option("--scratch", "Let the next run replace this one.")] = False,
    variant: Annotated[int | None, option("--variant N", "Run this variant of the YAML's sweep.")] = None,
    no_report: NoReport = False,
    pyfolio: Annotated[bool, option("--pyfolio", "Also write pyfolio.html. Daily runs only.")] = False,
    no_cache: Annotated[bool, option("--no-cache", "Neither read nor store fits.")] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Run a backtest, or repeat a saved one, and write its run folder."""
    from btfactor.cli.metrics import print_run
    from btfactor.workflow.config.load import load_config
    from btfactor.workflow.disk import default_output
    from btfactor.workflow.manifest import run_manifest
    from btfactor.workflow.runs.rerun import RerunWarning, changes
    from btfactor.workflow.runs.run import run

    config = load_config(path, data, overrides)
    if variant is not None:
        # The overrides again, since they also win over the variant's own values.
        config = config.variant(variant).overridden([o for o in overrides or () if not o.startswith("sweep")])
    out = out or default_output(config.name)
    warnings.simplefilter("ignore", RerunWarning)  # the same is printed below
    result = run(
        config,
        out,
        note=note,
        tags=tags or (),
        scratch=scratch,
        report=not no_report,
        pyfolio=pyfolio,
        cache=not no_cache,
        jobs=jobs,
        cluster=cluster,
    )
    print_run(result)
    if config.saved:
        say(*changes(config.saved, config.document.values, result).sentences)
    if previous := run_manifest(out).get("previous"):
        say(f"Kept the earlier run as {(out.resolve() if out.is_symlink() else out).with_name(previous)}")
    say(f"Wrote {out}" + ("" if no_report else f". Open {out / 'report.html'}"))


def audit_command(
    config: ConfigPath,
    data: DataFolder = None,
    overrides: Overrides = None,
    cuts: Annotated[
        int | None,
        option("--cuts N", "Dates to cut the data at. Default: 6, or 3 with fits or features.", min=1),
    ] = None,
    all_fits: Annotated[bool, option("--all-fits", "Keep every refit, not just three.")] = False,
    jobs: Jobs = None,
) -> None:
    """Test a strategy and its data for look-ahead. Exits with 1 on a leak."""
    from btfactor.workflow.runs.audit import audit

    report = audit(config, data=data, overrides=overrides, cuts=cuts, all_fits=all_fits, jobs=jobs)
    say(report)
    if not report.passed:
        raise typer.Exit(1)


class Action(StrEnum):
    size = "size"
    clear = "clear"


def cache_command(action: Annotated[Action, typer.Argument(metavar="[size|clear]")] = Action.size) -> None:
    """Show the size of the cache of fits and features, or clear it."""
    from btfactor.compute.cache import Cache

    cache = Cache()
    content = f"{len(cache.entries()):,} entries, {cache.size() / 1e6:,.1f} MB, in {cache.folder}"
    if action is Action.clear:
        cache.clear()
    say(f"Cleared {content}" if action is Action.clear else content)
