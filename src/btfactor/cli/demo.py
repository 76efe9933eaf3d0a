"""btfactor demo"""

from collections import defaultdict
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
        typer.Argument(
            metavar="[NAME]...", help="Built-in strategies. Default: those on stocks.", show_default=False
        ),
    ] = None,
    out: Annotated[Path, option("--out DIR", "For the page and the run folders.")] = Path("runs/demo"),
    jobs: Jobs = None,
) -> None:
    """Compare the built-in strategies on one synthetic market."""
    import yaml

    from btfactor.workflow.config.classes import built_in_folders
    from btfactor.workflow.runs.run import run

    demos = {
        name: path for name, folder in built_in_folders().items() if (path := folder / "demo.yaml").exists()
    }
    for name in names or ():
        if name not in demos:
            raise InputError(f"There is no demo '{name}'. {did_you_mean(name, demos)}")
    markets = defaultdict(list)
    for name in dict.fromkeys(names or demos):
        markets[repr(yaml.safe_load(demos[name].read_bytes())["data"])].append(name)
    groups = sorted(markets.values(), key=len, reverse=True)
    say("The market is synthetic, with planted effects. The numbers say nothing about a real one.")
    for number, group in enumerate(groups if names else groups[:1], 1):
        results = {}
        for name in group:
            say(f"Running {name}")
            results[name] = run(demos[name], out / name, scratch=True, jobs=jobs)
        write_comparison(results, out / ("comparison.html" if number == 1 else f"comparison-{number}.html"))
    if not names:
        others = " ".join(name for group in groups[1:] for name in group)
        say(f"These trade other markets, and get a page for each: btfactor demo {others}")
