"""btfactor compare"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from btfactor.cli.console import aligned_lines, say
from btfactor.cli.options import option
from btfactor.words import for_console

if TYPE_CHECKING:
    from btfactor.results.result import Result


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.", show_default=False)],
    out: Annotated[Path, option("--out PATH", "An .html file, or a folder for comparison.html.")] = Path(
        "runs/comparison.html"
    ),
) -> None:
    """Compare runs over their common dates."""
    from btfactor.analysis.naming import distinct_names
    from btfactor.workflow.manifest import SWEEP_FORMAT, read_manifest
    from btfactor.workflow.runs.folders import peek

    # `runs/*` also matches the pages and sweeps that were written there.
    folders = [folder for folder in dict.fromkeys(folders) if folder.suffix != ".html" or folder.is_dir()]
    sweeps = [folder for folder in folders if read_manifest(folder, SWEEP_FORMAT)]
    if len(sweeps) < len(folders):
        for folder in sweeps:
            folders.remove(folder)
            say(f"Left out {folder}, which is a sweep.")
    results = [peek(folder, diagnostics=False) for folder in folders]
    names = distinct_names(results)
    counts = Counter(names)
    names = [name if counts[name] == 1 else f"{name} ({at})" for name, at in zip(names, folders, strict=True)]
    if len({result.name for result in results}) < len(results):
        say(*aligned_lines({"Run": names, "Folder": list(map(str, folders))}))
    write_comparison(dict(zip(names, results, strict=True)), out)


def write_comparison(results: "dict[str, Result]", out: Path) -> None:
    """Save the page, and print its table."""
    from btfactor.cli.metrics import print_runs
    from btfactor.report.comparison_page import compare
    from btfactor.workflow.disk import page_path

    path = page_path(out, "comparison.html")
    comparison = compare(results)
    dates = comparison.returns.index
    say(f"{len(dates):,} common {comparison.frequency} returns, {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}")
    say(*comparison.verdicts)
    print_runs("Run", comparison.table.to_dict("index"))
    say(for_console(comparison.reasons), *comparison.notices())
    say(f"Open {comparison.save(path)}")
