"""The public door to orders, those of a live account or those after a backtest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from btfactor.api.settings import Date, Settings
from btfactor.api.strategy import Strategy
from btfactor.data.files.statements.symbols import Symbols
from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.signatures import suggesting
from btfactor.workflow.config.document import Overrides
from btfactor.workflow.config.load import Config
from btfactor.workflow.config.objects import as_setup
from btfactor.workflow.live.journal import is_live
from btfactor.workflow.live.morning import live_orders
from btfactor.workflow.orders.fills import after_backtest
from btfactor.workflow.orders.holdings import Request
from btfactor.workflow.orders.output import Orders


@suggesting
def orders(
    config: str | Path | Config | Strategy,
    holdings: str | Path | pd.DataFrame | None = None,
    *,
    market: Market | None = None,
    settings: Settings | None = None,
    date: Date | None = None,
    cash: float | None = None,
    equity: float | None = None,
    rebalance: bool = False,
    replace: bool = False,
    symbols: Symbols | None = None,
    decimal: str | None = None,
    file_settings: Mapping[str, Any] | None = None,
    max_order: float | None = None,
    max_turnover: float | None = None,
    data: str | Path | None = None,
    overrides: Overrides | None = None,
) -> Orders:
    """The orders that follow the close of `date`, by default the latest, for an account with `holdings`.

    `config` is a live account's folder, which takes only the new bars. It gives each day's orders once, and
    repeats them unless told to `replace` them. Without `holdings`, it trades on paper. Otherwise a backtest
    is run, without its `end`: of a YAML file or a run folder, with `data` and `overrides` as in `run`, or of
    a strategy, with `market` and `settings`.

    `holdings` is a broker's export, or has shares, amount or weight by asset. The rest of the account is its
    cash, or else `cash` or `equity`, in currency. `symbols`, `decimal` and the keywords in `file_settings`
    are as in `read_holdings`. `rebalance` decides now, whatever the schedule. An order over `max_order`, in
    currency, or purchases and sales of over `max_turnover` of the equity, are an error.

    Orders fill on the next bar, or with a delay of 0 at that close. If the data has the bar, they are sized
    on it, as the backtest's are.
    """
    if rebalance not in (True, False):
        raise InputError(f"rebalance is {rebalance!r}. Give True to decide now. A schedule goes in settings.")
    options = {"decimal": decimal, **(file_settings or {})}
    request = Request(holdings, date, cash, equity, rebalance, options, symbols, max_order, max_turnover)
    if isinstance(config, str | Path) and is_live(folder := Path(config).expanduser()):
        if market is not None or settings is not None or overrides:
            raise InputError(f"{folder} is a live account, whose settings are frozen. Deploy another run.")
        return live_orders(folder, request, data, replace)
    if holdings is None or replace:
        raise InputError(
            "Only a live account keeps its holdings and past orders. Give --holdings, without --replace, or "
            "make an account with `btfactor deploy`."
        )
    return after_backtest(as_setup(config, market, data, overrides, settings), request)
