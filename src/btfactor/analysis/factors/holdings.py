"""The holding periods of a study: when they run, what they earned, and the dates that they go by."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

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


@dataclass(frozen=True, eq=False)
class Holdings:
    """A period runs from one rebalance to the next.

    due: the bars of the decisions, and then that on which the last one is sold.
    earned, ranks: by horizon, decisions x assets returns and their ranks. A longer horizon lacks the last
    decisions. ended: decisions x assets, the bar on which a holding of one period ended, or -1.
    """

    market: Market
    settings: Settings
    due: np.ndarray
    earned: dict[int, np.ndarray]
    ranks: dict[int, Ranks]
    ended: np.ndarray

    @classmethod
    def of(cls, market: Market, settings: Settings, horizons: Sequence[int] | None) -> Self:
        first, last = settings.span(market.clock)
        delay = settings.delay or 0
        # A run's opening stub is left out, so that every observation spans a whole period.
        due = first + np.flatnonzero(scheduled(settings.rebalance, market.clock, first)[first : last + 1])
        due = due[due + delay <= last]
        earned = {}
        rule = (delay, settings.stale_exit_return, last, settings.fill)
        for horizon in reversed(_checked_horizons(horizons, market, settings, len(due))):
            earned[horizon], ended = forward_returns(market, due[:-horizon], due[horizon:], *rule)
        ranks = {horizon: Ranks.of(ordered(returns)) for horizon, returns in earned.items()}
        return cls(market, settings, due, dict(sorted(earned.items())), ranks, ended)

    @property
    def bars(self) -> np.ndarray:
        """Of the decisions."""
        return self.due[:-1]

    @cached_property
    def members(self) -> np.ndarray:
        """Decisions x assets: the universe."""
        return self.market.universe[self.bars]

    @property
    def returns(self) -> np.ndarray:
        """Decisions x assets, over one period."""
        return self.earned[1]

    @property
    def fills(self) -> np.ndarray:
        """For each of `due`, the last close before its holding starts to earn."""
        return self.due + (self.settings.delay or 0) - (self.settings.fill == "open")

    @property
    def decided(self) -> pd.DatetimeIndex:
        return self.market.dates[self.bars]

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
            for late in (0, 1):
                on_ends = self.due[0] >= late and clock.period_ends(unit)[self.due - late].all()
                if (
                    on_ends
                    and (self.settings.delay or 0) + late < clock.bars_per_year / BARS_PER_YEAR[unit] / 2
                ):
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
