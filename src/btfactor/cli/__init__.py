"""The btfactor command. Its modules import the library inside their functions, so that help is quick."""

import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from btfactor.cli import check, compare, demo, explain, factor, fetch, live, new, run, runs, sweep
from btfactor.cli.console import progress_bars, say
from btfactor.errors import BtfactorError, UnfinishedError
from btfactor.words import printable

# In the order that help lists them.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.command,
    "new": new.new_command,
    "check": check.command,
    "run": run.run_command,
    "runs": runs.runs_command,
    "note": runs.note_command,
    "compare": compare.command,
    "audit": run.audit_command,
    "factor": factor.command,
    "sweep": sweep.command,
    "explain": explain.command,
    "deploy": live.deploy_command,
    "orders": live.orders_command,
    "reconcile": live.reconcile_command,
    "fetch": fetch.command,
    "cache": run.cache_command,
    "schema": new.schema_command,
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"btfactor {version('btfactor')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A point-in-time backtester. Start with `btfactor demo`, then `btfactor new`."""


def _app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, command in COMMANDS.items():
        app.command(name)(command)
    return app


def program() -> None:
    """`main` as a process of its own."""
    # Most objects are the libraries' own and live to the end. Searching them for garbage, as they load and
    # again at exit, takes a fifth of a short run.
    gc.set_threshold(100_000)
    sys.excepthook = lambda *fault: say("".join(traceback.format_exception(*fault)).rstrip(), error=True)
    plain = warnings.formatwarning
    warnings.formatwarning = lambda *warning, **line: printable(plain(*warning, **line), keep="\n\t")
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 on success, 1 on an error, 2 on wrong usage, 130 when interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the console lacks letters for
    try:
        with progress_bars():
            _app()(arguments, prog_name="btfactor")
    except (BtfactorError, OSError, MemoryError) as error:
        if isinstance(error, UnfinishedError):
            from btfactor.cli.metrics import print_finished

            print_finished(error.result)
        if os.environ.get("BTFACTOR_TRACEBACK"):
            raise
        say(f"Error: {str(error) or 'out of memory.'}", error=True)
        sys.exit(1)
