"""btfactor new and schema"""

import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from btfactor.cli.console import print_data, say
from btfactor.cli.options import option
from btfactor.errors import InputError, did_you_mean


def new_command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path("my_strategy"),
    built_in: Annotated[
        str | None, option("--from NAME", "Copy a built-in strategy's YAML files and README instead.")
    ] = None,
) -> None:
    """Write a working strategy and YAML to start from."""
    texts = _starter(folder) if built_in is None else _studies(built_in)
    if folder.is_file():
        raise InputError(f"{folder} is a file, and nothing was written. Give a folder.")
    for name in texts:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists, and nothing was written. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
        say(f"Wrote {folder / name}")
    if runnable := texts.keys() & {"config.yaml", "demo.yaml"}:
        say(f"Next: btfactor run {shlex.quote(str(folder / min(runnable)))}")


def _starter(folder: Path) -> dict[str, str]:
    from btfactor.workflow.config.document import to_yaml

    templates = files("btfactor.cli") / "templates"
    config = (templates / "config.yaml").read_text(encoding="utf-8")
    name = to_yaml({"name": folder.resolve().name})
    return {
        "strategy.py": (templates / "strategy.py").read_text(encoding="utf-8"),
        "config.yaml": re.sub(r"^name: .*\n", lambda _: name, config, count=1, flags=re.MULTILINE),
        "schema.json": shipped_schema(),
    }


def _studies(name: str) -> dict[str, str]:
    from btfactor.workflow.config.classes import built_in_folders

    folders = built_in_folders()
    if name not in folders:
        raise InputError(f"--from: there is no built-in strategy '{name}'. {did_you_mean(name, folders)}")
    paths = [*sorted(folders[name].glob("*.yaml")), *folders[name].glob("README.md")]
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


def shipped_schema() -> str:
    return (files("btfactor") / "schema.json").read_text(encoding="utf-8")


def schema_command() -> None:
    """Print the JSON Schema of the YAML, for editors."""
    print_data(shipped_schema())
