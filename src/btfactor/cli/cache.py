"""btfactor cache"""

from enum import StrEnum
from typing import Annotated

import typer

from btfactor.cli.console import say


class Action(StrEnum):
    size = "size"
    clear = "clear"


def command(action: Annotated[Action, typer.Argument(metavar="[size|clear]")] = Action.size) -> None:
    """Show the size of the cache of fits and features, or clear it."""
    from btfactor.compute.cache import Cache

    cache = Cache()
    content = f"{len(cache.entries()):,} entries, {cache.size() / 1e6:,.1f} MB, in {cache.folder}"
    if action is Action.clear:
        cache.clear()
    say(f"Cleared {content}" if action is Action.clear else content)
