"""btfactor deploy, orders and reconcile"""

from pathlib import Path
from typing import Annotated, Any

import typer

from btfactor.blocks import Listing
from btfactor.cli.console import print_data, say
from btfactor.cli.options import ConfigPath, DataFolder, Overrides, RunFolder, option
from btfactor.errors import InputError
from btfactor.words import and_more, for_console

SymbolsFile = Annotated[
    Path | None, option("--symbols FILE", "The broker's symbols or ISINs, and our assets.", exists=True)
]
FileSettings = Annotated[
    list[str] | None,
    option("--file-setting 'KEY: VALUE'", "How to read the broker's file: 'table: 2'. Repeatable."),
]
# By whether the alarm rings, and whether a break is open.
_EXIT_CODES = {(False, False): 0, (True, False): 3, (False, True): 4, (True, True): 5}


def deploy_command(
    run: RunFolder,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder for the account.")],
    data: DataFolder = None,
    overrides: Overrides = None,
) -> None:
    """Freeze a run as a live account."""
    from btfactor.workflow.live.deploy import deploy

    deploy(run, folder, data=data, overrides=overrides)
    say(f"Deployed {run} to {folder}. Each morning: btfactor orders {folder} --holdings FILE")


def orders_command(
    path: ConfigPath,
    holdings: Annotated[
        Path | None,
        option("--holdings FILE", "The broker's positions, or assets and their shares.", exists=True),
    ] = None,
    date: Annotated[str | None, option("--date DATE", "Act as of this day's close. Default: now.")] = None,
    cash: Annotated[float | None, option("--cash AMOUNT", "In place of the holdings' cash.")] = None,
    equity: Annotated[
        float | None, option("--equity AMOUNT", "The account's value, in place of cash.")
    ] = None,
    rebalance: Annotated[bool, option("--rebalance", "Decide now, whatever the schedule.")] = False,
    replace: Annotated[bool, option("--replace", "Drop a live account's orders of this day.")] = False,
    out: Annotated[Path | None, option("--out FILE", "The CSV to write. Default: print it.")] = None,
    format: Annotated[str, option("--format NAME", "csv, or ibkr for Interactive Brokers' basket.")] = "csv",
    max_order: Annotated[float | None, option("--max-order AMOUNT", "Stop at a larger order.")] = None,
    max_turnover: Annotated[
        float | None, option("--max-turnover FRACTION", "Stop if more of the equity is traded: 0.5.")
    ] = None,
    symbols: SymbolsFile = None,
    settings: FileSettings = None,
    decimal: Annotated[
        str | None, option("--decimal MARK", "The holdings' decimal mark, if unclear.")
    ] = None,
    data: DataFolder = None,
    overrides: Overrides = None,
) -> None:
    """Give the next orders for an account, as CSV."""
    from btfactor.workflow.live.orders import orders
    from btfactor.workflow.orders.output import require_format

    chosen = require_format(format)
    found = orders(
        path,
        holdings,
        date=date,
        cash=cash,
        equity=equity,
        rebalance=rebalance,
        replace=replace,
        symbols=symbols,
        decimal=decimal,
        file_settings=_file_settings(settings),
        max_order=max_order,
        max_turnover=max_turnover,
        data=data,
        overrides=overrides,
    )
    if out is None:
        print_data(found.to_csv(chosen))
    else:
        found.save(out, chosen)
    lines = list(found.notes)
    for (kind, detail), rows in found.events.groupby(["kind", "detail"], sort=False):
        names = and_more([name for name in rows["asset"] if name])
        if kind == "limit":
            lines.append(f"Limit that bound: {detail}.")
        else:
            lines.append(f"{detail}: {names}." if names else f"{detail}.")
    lines.append(found.summary + (f" Wrote {out}" if out else ""))
    # Standard output is kept for the CSV.
    say(*lines, error=True)


def reconcile_command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A live account.", show_default=False)],
    fills: Annotated[
        list[Path] | None,
        option("--fills FILE", "Trades, or the broker's export. Repeatable. Each is kept.", exists=True),
    ] = None,
    holdings: Annotated[
        Path | None, option("--holdings FILE", "The broker's positions after those fills.", exists=True)
    ] = None,
    symbols: SymbolsFile = None,
    settings: FileSettings = None,
    out: Annotated[
        Path | None, option("--out PATH", "The page. Default: FOLDER/reconciliation.html.")
    ] = None,
    decimal: Annotated[str | None, option("--decimal MARK", "The files' decimal mark, if unclear.")] = None,
    data: DataFolder = None,
) -> None:
    """Check a live account against its fills. Exits with 3 on an alarm, 4 on a break, and 5 on both."""
    from btfactor.report.formats import show
    from btfactor.report.reconciliation_page import PART_NAMES
    from btfactor.workflow.live.reconcile import page_of, reconcile

    found = reconcile(
        folder,
        fills,
        holdings=holdings,
        symbols=symbols,
        out=out,
        decimal=decimal,
        file_settings=_file_settings(settings),
        data=data,
    )
    rows = [
        (PART_NAMES[part], show(amount, ",.2f"), show(rate, ".3%"))
        for part, amount, rate in found.shortfall.itertuples()
    ]
    say(for_console(found.verdict), Listing(["", "Amount", "Return"], rows), *found.findings, *found.notes)
    say(f"Open {page_of(folder, out)}")
    raise typer.Exit(_EXIT_CODES[found.alarm, found.broken])


def _file_settings(given: list[str] | None) -> dict[str, Any]:
    """The values of --file-setting as one mapping. Each is a line of YAML, as messages write it."""
    import yaml

    settings: dict[str, Any] = {}
    for text in given or ():
        try:
            # Text stays text, so that the account 0123 is not a number in base 8.
            values = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            values = None
        if not isinstance(values, dict):
            raise InputError(
                f"--file-setting is '{text}'. Write it as in 'table: 2' or 'columns: {{asset: Code}}'."
            )
        for name, value in values.items():
            if isinstance(value, dict) and isinstance(settings.get(name), dict):
                value = settings[name] | value
            settings[name] = int(value) if name == "header" and str(value).isdecimal() else value
    return settings
