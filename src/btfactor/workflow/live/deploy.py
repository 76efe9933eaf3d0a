"""From a saved run to a live account."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

from btfactor.engine.loop import Course, loop_until
from btfactor.errors import InputError
from btfactor.ledger import tables
from btfactor.plain import plain
from btfactor.results.result import Result
from btfactor.signatures import suggesting
from btfactor.words import day
from btfactor.workflow.config.document import Overrides
from btfactor.workflow.live.decisions import Models, record_models
from btfactor.workflow.live.folder import LiveAccount
from btfactor.workflow.live.journal import RUN, Journal, open_journal
from btfactor.workflow.live.morning import record_morning
from btfactor.workflow.runs.folders import peek, save
from btfactor.writing import beside


def _open_account(folder: Path, journal: Journal, name: str) -> None:
    """Run the backtest again up to the bar before its last, on which the first morning can then decide."""
    account = LiveAccount(folder, journal)
    market = account.market
    saved = account.backtest.equity
    bar = market.clock.bar_on_or_before(saved.index[-2])
    with account.config.importing():
        loop = loop_until(account.config.strategy, market, account.settings, Course(bar))
        models = Models(loop)
        loop.advance(bar)
        state = loop.state()
    loop.ledger.close_bar(bar)
    equity = tables.equity(loop.ledger)[bar]
    if not math.isclose(equity, saved.iloc[-2], rel_tol=1e-6):
        raise InputError(
            f"{name} had an equity of {saved.iloc[-2]:,.2f} on {day(saved.index[-2])}, and now comes to "
            f"{equity:,.2f}. Its data, settings or libraries have changed. Run it again, and deploy that."
        )
    account.seen.record(0, bar)
    record_models(journal, 0, market.dates[bar], models.new_hashes())
    flags = dict.fromkeys(("is_real", "is_forced", "is_due"), False)
    time = record_morning(
        journal, morning=0, date=market.dates[bar], equity=equity, cash=loop.ledger.cash, **flags
    )
    account.save_checkpoint(time, state)


@suggesting
def deploy(
    run: str | Path | Result,
    folder: str | Path,
    *,
    data: str | Path | None = None,
    overrides: Overrides | None = None,
) -> Path:
    """Make a live account in a new `folder`, with the code, settings, fitted models and state of a run.

    The run must have been made from YAML, since the account reads its data files again each morning. Their
    paths start from the folder `data`, if that is given. `overrides` may set keys that leave the run's result
    as it is, such as `data.calendar`. `bf.orders(folder, holdings)` then gives each day's orders.
    """
    folder = Path(folder).expanduser()
    result = run if isinstance(run, Result) else peek(run)
    if "inputs" not in result.about:
        raise InputError(
            f"{result.name} was run from Python, so it names no files to read each morning. Run it from YAML."
        )
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and an account is never written over. Choose a new folder.")
    new = beside(folder.resolve(), "partial")
    try:
        if isinstance(run, Result):
            save(replace(run), new / RUN)  # A copy, so that the run keeps its own folder.
        else:
            shutil.copytree(Path(run).expanduser(), new / RUN)
        with open_journal(new, new=True) as journal:
            data_folder = data and str(Path(data).expanduser().resolve())
            keys = json.dumps(plain(overrides or {}))
            journal.add("account", name=result.name, data_folder=data_folder, overrides=keys)
            _open_account(new, journal, result.name)
        new.replace(folder)
    finally:
        shutil.rmtree(new, ignore_errors=True)
    return folder
