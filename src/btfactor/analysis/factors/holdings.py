"""The holding periods of a study: when they run, what they earned, and the dates that they go by."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from btfactor.api.labels import forward_returns
from btfactor.api.schedule import decisions_per_year, in_words, scheduled
from btfactor.api.settings import Settings
from btfactor.data.clock import BARS_PER_YEAR, as_dates, days, month_ends
from btfactor.data.market import Market
from btfactor.errors import InputError
from btfactor.features.ranking import Ranks, ordered

# By the fewest periods a year: days, weeks, months, quarters and years.
HORIZONS = {150: (1, 5, 21), 20: (1, 4, 13), 8: (1, 3, 6, 12), 2: (1, 2, 4), 0: (1,)}
MOST_HORIZONS = 50


class Holdings:
    """A period runs from one rebalance to the next.

    due: the bars of the decisions, and then that on which the last one is sold. bars: those of the decisions.
    fills: for each of `due`, the last close before its holding starts to earn.
    members, returns: decisions x assets, the universe and what it earned over one period.
    earned, ranks: by horizon, decisions x assets returns and their ranks. A longer horizon lacks the last
    decisions. ended: decisions x assets, the bar on which a holding of one period ended, or -1.
    """

    def __init__(self, market: Market, settings: Settings, horizons: Sequence[int] | None) -> None:
        self.market = market
        self.settings = settings
        first, last = settings.span(market.clock)
        delay = settings.delay or 0
        # A run's opening stub is left out, so that every observation spans a whole period.
        due = first + np.flatnonzero(scheduled(settings.rebalance, market.clock, first)[first : last + 1])
        self.due = due = due[due + delay <= last]
        self.bars = due[:-1]
        self.fills = due + delay - (settings.fill == "open")
        self.members = market.universe[self.bars]
        earned = {}
        rule = (delay, settings.stale_exit_return, last, settings.fill)
        for horizon in reversed(_checked_horizons(horizons, market, settings, len(due))):
            earned[horizon], self.ended = forward_returns(market, due[:-horizon], due[horizon:], *rule)
        self.earned = dict(sorted(earned.items()))
        self.ranks = {horizon: Ranks.of(ordered(returns)) for horizon, returns in earned.items()}
        self.returns = earned[1]

    @property
    def period_ends(self) -> pd.DatetimeIndex:
        """The date of each holding's return: that of its sale, or the end of the week or month just before.

        A month that is bought and sold a day late is still that month, which is dated by its last calendar
        day, as in a monthly file of factors.
        """
        clock = self.market.clock
        for unit in ("monthly", "weekly"):
            if unit == clock.frequency or isinstance(self.settings.rebalance, int):
                break
            half = clock.bars_per_year / BARS_PER_YEAR[unit] / 2
            for late in (0, 1):
                on_ends = self.due[0] >= late and clock.period_ends(unit)[self.due - late].all()
                if on_ends and (self.settings.delay or 0) + late < half:
                    ends = days(clock.dates[self.due[1:] - late])
                    return as_dates(month_ends(ends) if unit == "monthly" else ends)
        return clock.dates[self.fills[1:]]


def _checked_horizons(
    horizons: Sequence[int] | None, market: Market, settings: Settings, dates: int
) -> list[int]:
    if dates < 2:
        raise InputError(
            f"No whole holding period, decided {in_words(settings.rebalance)}, lies between start and end. "
            "Widen them, or rebalance more often."
        )
    if horizons is None:
        per_year = decisions_per_year(settings.rebalance, market.clock)
        usual = next(usual for fewest, usual in HORIZONS.items() if per_year >= fewest)
        return [horizon for horizon in usual if horizon < dates]
    asked = np.ravel(horizons).tolist()
    if len(asked) > MOST_HORIZONS or not all(isinstance(each, int) and 0 < each < dates for each in asked):
        raise InputError(
            f"horizons is {horizons!r}. Give up to {MOST_HORIZONS} whole numbers of rebalance periods, "
            f"from 1 to {dates - 1}."
        )
    return sorted({1, *asked})
