"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(usage: str, text: str, **checks: Any) -> Any:
    """An option as its line of help reads: `option("--out DIR", "The run folder.")`."""
    names, _, value = usage.partition(" ")
    return typer.Option(*names.split("/"), metavar=value or None, help=text, **checks)


ConfigPath = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="A YAML configuration, or a run folder.", show_default=False)
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.", show_default=False)]
TagList = Annotated[list[str] | None, option("--tag TAG", "Give the run this tag. Repeatable.")]
DataFolder = Annotated[
    Path | None, option("--data DIR", "The folder that data paths start from. Default: the YAML's.")
]
Overrides = Annotated[
    list[str] | None, option("--set KEY=VALUE", "Override a YAML key: costs.trade_bps=10. Repeatable.")
]
NoReport = Annotated[bool, option("--no-report", "Write no report.html.")]
Jobs = Annotated[int | None, option("--jobs N", "Worker processes. Default: one per core.", min=1)]
Cluster = Annotated[str | None, option("--cluster ADDRESS", "Send parallel work to this Dask scheduler.")]
