"""btfactor note"""

from typing import Annotated

import typer

from btfactor.cli.console import say
from btfactor.cli.options import RunFolder, TagList, option


def command(
    folder: RunFolder,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="The new note.", show_default=False)
    ] = None,
    tags: TagList = None,
    untag: Annotated[list[str] | None, option("--untag TAG", "Remove this tag. Repeatable.")] = None,
) -> None:
    """Show or change a saved run's note and tags."""
    from btfactor.workflow.manifest import run_manifest
    from btfactor.workflow.runs.notes import annotate

    if text is not None or tags or untag:
        annotate(folder, text, tags=tags or (), untag=untag or ())
    manifest = run_manifest(folder)
    say(f"Note: {manifest.get('note') or 'none'}", f"Tags: {', '.join(manifest.get('tags', ())) or 'none'}")
