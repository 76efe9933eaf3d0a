"""Orders as the file that Interactive Brokers' BasketTrader imports."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.currencies import major_unit
from btfactor.data.files.statements.symbols import is_isin
from btfactor.errors import InputError
from btfactor.ledger.hedge import is_forward

BASKET_HEADER = "Action,Quantity,Symbol,SecType"
"""How every basket begins."""
_SYMBOL = re.compile(r"\w[\w .&/-]*")


def _quantity(order: Mapping[Any, Any]) -> int:
    """A basket has whole shares. Of a position that closes, the fraction stays behind."""
    shares = abs(order["shares"])
    if math.isnan(shares):
        raise InputError(
            f"A basket counts shares, and the order of {order['asset']} has only an amount. Give the data a "
            "`close` field."
        )
    if shares % 1 and order["weight_after"] != 0:
        raise InputError(
            f"A basket has whole shares, and the order of {order['asset']} is for {shares:.10g}. Set "
            "limits.lot_size to 1 in the run, or write the plain CSV."
        )
    return int(shares)


def _symbol(asset: str, symbols: Mapping[str, str], is_future: bool) -> str:
    """A future goes by its root. Neither the code of one contract, such as ESH4, nor an ISIN will do."""
    symbol = symbols.get(asset, asset)
    if is_isin(symbol) or (is_future and re.fullmatch(r"\w+[FGHJKMNQUVXZ]\d\d?", symbol)):
        symbol = asset
    if is_isin(symbol) or not _SYMBOL.fullmatch(symbol):
        raise InputError(f"A basket cannot name '{symbol}'. Give the broker's symbol for it, with --symbols.")
    return symbol


def basket_csv(table: pd.DataFrame, fill: str, symbols: Mapping[str, str], currency: str | None) -> str:
    """Market orders for the `fill`. `currency` is that of the assets for which `table` names none."""
    orders = table.loc[[not is_forward(asset) for asset in table["asset"]]]
    labels = orders.reindex(columns=["contract", "currency"]).astype(object).fillna("")
    is_future = labels["contract"] != ""
    assets = zip(orders["asset"], is_future, strict=True)
    currencies = [own or currency or "" for own in labels["currency"]]
    if not all(currencies):
        raise InputError("A basket names each order's currency, and the data has none. Set data.currency.")
    columns = {
        "Action": [side.upper() for side in orders["side"]],
        "Quantity": [_quantity(order) for order in orders.to_dict("records")],
        "Symbol": [_symbol(asset, symbols, future) for asset, future in assets],
        "SecType": np.where(is_future, "FUT", "STK"),
        "LastTradingDayOrContractMonth": [month.replace("-", "") for month in labels["contract"]],
        "Exchange": "SMART",
        "Currency": [major_unit(code)[0] for code in currencies],
        # Futures have no opening auction, and a market order waits for their next session.
        "TimeInForce": "DAY" if fill == "close" else np.where(is_future, "DAY", "OPG"),
        "OrderType": "MOC" if fill == "close" else "MKT",
        # It comes back as the order reference of each fill of that day's orders.
        "BasketTag": [f"bt{pd.Timestamp(date):%Y%m%d}" for date in orders["date"]],
    }
    if not is_future.any():
        del columns["LastTradingDayOrContractMonth"]
    basket = pd.DataFrame(columns)
    return basket[basket["Quantity"] > 0].to_csv(index=False, lineterminator="\n")
