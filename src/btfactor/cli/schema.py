"""btfactor schema"""

from importlib.resources import files

from btfactor.cli.console import print_data


def shipped_schema() -> str:
    return (files("btfactor") / "schema.json").read_text(encoding="utf-8")


def command() -> None:
    """Print the JSON Schema of the YAML, for editors."""
    print_data(shipped_schema())
