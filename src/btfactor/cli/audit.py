"""btfactor audit"""

from typing import Annotated

import typer

from btfactor.cli.console import say
from btfactor.cli.options import ConfigPath, DataFolder, Jobs, Overrides, option


def command(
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
