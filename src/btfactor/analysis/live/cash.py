"""The real account's cash, and the money that was paid in or out."""

import numpy as np
import pandas as pd

from btfactor.analysis.live.positions import Positions
from btfactor.analysis.live.record import Placed

# Of equity: what fees, rounding and dividends that the data does not show may come to between two reports.
_SMALL = 1e-3


def listed(placed: Placed, *kinds: str) -> np.ndarray:
    """Per bar: the cash that the broker lists under those kinds."""
    rows = placed.fills[placed.fills["kind"].isin(kinds)]
    return placed.quotes.by_bar(rows, rows["amount"].fillna(0.0))


def _outside_trades(placed: Placed) -> np.ndarray:
    """Per bar: the cash from trades in assets that the data lacks, which lie outside the account."""
    rows = placed.fills[(placed.fills["kind"] == "trade") & (placed.fills["column"] < 0)]
    paid = rows["shares"] * rows["price"] + rows["commission"]
    return placed.quotes.by_bar(rows, -paid.fillna(0.0))


def cash_account(placed: Placed, account: Positions) -> pd.DataFrame:
    """By date: `cash`, `equity`, the `flow` paid in, its `inferred` part, and smaller `unlisted` changes.

    Cash follows the fills, and is the broker's wherever the broker reported it. A difference is a flow if
    it is more than dividends, interest and breaks could explain. It is never profit.
    """
    quotes = placed.quotes
    trades = account.trades
    values = account.values * quotes.funded
    bought = quotes.panel(trades, trades["value"])
    commissions = quotes.panel(trades, trades["commission"])
    # A position that needs no cash is settled on each bar.
    margin = account.carried * account.gains + account.traded * account.values
    margin = (margin - bought) * ~quotes.funded
    settled = -(account.moved * quotes.delisted + account.corrected) * values
    flows = listed(placed, "transfer") + _outside_trades(placed)
    paid = listed(placed, "dividend")
    on_the_day = flows + paid + listed(placed, "interest", "fee", "reinvestment", "split", "other")
    on_the_day += (margin - bought * quotes.funded - commissions).sum(axis=1)

    invested = (account.held * values).sum(axis=1)
    due = account.carried * (account.gains - np.diff(account.values, axis=0, prepend=account.values[:1]))
    due *= quotes.funded
    mornings = placed.mornings
    reports = mornings[mornings["from_broker"] & (mornings["bar"] > 0)].set_index("bar")["cash"].to_dict()
    bars_a_month = 31 / max(pd.Series(quotes.dates).diff().dt.days.mean(), 1)

    cash = np.empty(len(flows))
    inferred = np.zeros(len(flows))
    misfits = np.zeros(len(flows))
    balance = mornings.loc[mornings["bar"] == 0, "cash"].iloc[0]
    receivable = payable = 0.0
    since = 0
    for bar in range(len(cash)):
        balance += on_the_day[bar] + settled[bar].sum()
        receivable = max(receivable + due[bar].clip(min=0).sum() - max(paid[bar], 0), 0.0)
        payable = max(payable - due[bar].clip(max=0).sum() + min(paid[bar], 0), 0.0)
        if bar in reports:
            misfit = reports[bar] + (0.0 if placed.lag else on_the_day[bar]) - balance
            interest = abs(balance * quotes.risk_free[bar]) * max(bar - since, bars_a_month)
            slack = _SMALL * abs(balance + invested[bar]) + interest + np.abs(settled[bar]).sum()
            if not -payable - slack <= misfit <= receivable + slack:
                inferred[bar] = misfit
            elif misfit > 0:
                receivable = max(receivable - misfit, 0.0)
            else:
                payable = max(payable + misfit, 0.0)
            balance += misfit
            misfits[bar] = misfit
            since = bar
        cash[bar] = balance
    table = {"cash": cash, "equity": cash + invested, "flow": flows + inferred, "inferred": inferred}
    return pd.DataFrame(table, quotes.dates).assign(unlisted=misfits - inferred)
