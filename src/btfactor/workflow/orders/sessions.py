"""Which bar is today's, whether the data has it, and a stand-in for the bar that is yet to come."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btfactor.data.assembly.fields import VOLUME_FIELDS
from btfactor.data.clock import DAY, as_date, as_dates, days
from btfactor.data.exchanges import exchange
from btfactor.data.market import Market
from btfactor.data.panels import last_bars
from btfactor.errors import InputError

_SESSIONS_TO_NOTICE = 20


def now() -> pd.Timestamp:
    """The local time, with its zone."""
    return pd.Timestamp(pd.Timestamp.now().to_pydatetime().astimezone())


def _has_closed(session: pd.Timestamp, market: Market) -> bool:
    calendar = market.clock.exchange
    if calendar is None or market.frequency != "daily":
        return bool(session < as_date(now(), "today"))
    day = np.datetime64(session, "D")
    known = exchange(calendar, day, day)
    if not known.first <= day <= known.last:
        raise InputError(
            f"The holidays of {calendar} are recorded only up to {known.last}, so the next session is not "
            "known. Upgrade exchange-calendars."
        )
    return bool(known.closes[known.sessions == day][0] < now())


def refuse_open_session(market: Market, bar: int) -> None:
    """Some vendors give the day's bar while it is still trading."""
    date = market.dates[bar]
    if market.frequency == "daily" and market.clock.exchange and not _has_closed(date, market):
        raise InputError(
            f"The data has a bar for {date:%Y-%m-%d}, whose session has not closed. A live account would "
            "keep it for good. Take it out of the data, or ask after the close."
        )


def _refuse_partial_update(market: Market) -> None:
    """Each exchange's last session must have quotes for half of the names that were quoted before it."""
    calendars = market.instruments["calendar"].fillna("")
    for calendar in calendars.unique():
        own = (calendars == calendar).to_numpy()
        # A file that has stopped must be refused on later mornings too, while the others go on.
        sessions = np.flatnonzero(~market.shut[:, own.argmax()])[-2 if own.all() else -_SESSIONS_TO_NOTICE :]
        quotes = (market.quoted[sessions] & market.member[-1] & own).sum(axis=1)
        if len(quotes) and 2 * quotes[-1] < quotes.max():
            where = f" on {calendar}" if calendar and not own.all() else ""
            raise InputError(
                f"The data is stale for most names{where}: {quotes[-1]} have a quote on "
                f"{market.dates[sessions[-1]]:%Y-%m-%d}, against {quotes.max()} before. Update the rest."
            )


def current_bar(market: Market, date: Any = None) -> tuple[int, bool]:
    """The last bar as of the close of `date`, by default as of now, and whether trading has since moved on.

    It has when `date` lies well inside the period after a weekly or monthly bar. Stale data is refused.
    """
    clock = market.clock
    day = as_date(now() if date is None else date, "date")
    following = pd.Timestamp(clock.calendar[len(clock)])
    last = len(clock) - 1
    if _has_closed(following, market) if date is None else following <= day:
        raise InputError(
            f"The data is stale: it ends on {market.dates[-1]:%Y-%m-%d}, and lacks the close of "
            f"{following:%Y-%m-%d}. Update it, or give --date for a day that it covers."
        )
    # A month whose last day is a Sunday is over on the Friday.
    weekend = day if market.frequency == "daily" else np.busday_offset(days(day) + DAY, 0, "forward") - DAY
    if (bar := clock.bar_on_or_before(weekend)) < 0:
        raise InputError(f"The data begins on {market.dates[0]:%Y-%m-%d}, after {day:%Y-%m-%d}. Move --date.")
    if bar == last:
        _refuse_partial_update(market)
    if bar == last and market.frequency == "daily" and clock.exchange is None and not market.synthetic:
        raise InputError(
            "Without the exchange's holidays, the next session and the end of a period are guesses. Set "
            "data.calendar, or the market's calendar=, to its code, such as XNYS or XIDX. With several "
            "exchanges, give each asset's under `instruments`."
        )
    weekdays_since = int(np.busday_count(days(market.dates[bar]) + DAY, days(day)))
    return bar, market.frequency != "daily" and weekdays_since > 0


def with_next_bar(market: Market) -> Market:
    """`market` and one more bar, on which no price moves and volume is unknown.

    A name whose exchange was shut on the last bar is as it was on its last session.
    """
    sessions = last_bars(~market.shut).clip(min=0), np.arange(len(market.assets))

    def extended(values: np.ndarray, known: bool = True) -> np.ndarray:
        return np.concatenate([values, values[-1:] if known else np.full(values[-1:].shape, np.nan)])

    def extended_panel(name: str, values: np.ndarray) -> np.ndarray:
        if name in (*VOLUME_FIELDS, "open", "local_return"):
            return extended(values, known=False)
        return np.vstack([values, np.where(pd.isna(values[-1]), values[sessions], values[-1])])

    clock = market.clock
    dates = as_dates(clock.calendar[: len(clock) + 1])
    benchmark = market.benchmark
    return market.replace(
        clock=replace(clock, dates=dates),
        returns=extended(market.returns, known=False),
        quoted=np.vstack([market.quoted, market.quoted[sessions]]),
        member=extended(market.member),
        risk_free=np.append(np.nan_to_num(market.risk_free), 0.0),
        benchmark=extended(benchmark, known=False) if isinstance(benchmark, np.ndarray) else benchmark,
        series=market.series.reindex(dates, method="ffill") if market.series.shape[1] else market.series,
        panels={name: extended_panel(name, values) for name, values in market.panels.items()},
    )
