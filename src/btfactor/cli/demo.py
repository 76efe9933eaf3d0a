"""btfactor demo"""

from pathlib import Path
from typing import Annotated

import typer

from btfactor.cli.compare import write_comparison
from btfactor.cli.console import say
from btfactor.cli.options import Jobs, option
from btfactor.errors import InputError, did_you_mean


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Built-in strategies. Default: all.", show_default=False),
    ] = None,
    out: Annotated[Path, option("--out DIR", "For the page and the run folders.")] = Path("runs/demo"),
    jobs: Jobs = None,
) -> None:
    """Compare the built-in strategies on synthetic data."""
    from btfactor.workflow.config.classes import built_in_folders
    from btfactor.workflow.runs.run import run

    demos = {
        name: path for name, folder in built_in_folders().items() if (path := folder / "demo.yaml").exists()
    }
    for name in names or ():
        if name not in demos:
            raise InputError(f"There is no demo '{name}'. {did_you_mean(name, demos)}")
    say("The markets are synthetic, with planted effects. The numbers say nothing about a real one.")
    results = {}
    for name in names or demos:
        say(f"Running {name}")
        results[name] = run(demos[name], out / name, scratch=True, jobs=jobs)
    write_comparison(results, out / "comparison.html")
