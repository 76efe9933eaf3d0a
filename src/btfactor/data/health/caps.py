"""Market caps that are fit to be weights.

A cap over the asset's total-return index moves only when shares are issued or bought back, or by error. On
its first day an error looks like an issue, so a large jump has to last before it is believed.
"""

from typing import NamedTuple

import numpy as np

from btfactor.compiled import kernel, part
from btfactor.data.clock import days
from btfactor.data.market import Market
from btfactor.errors import InputError

# Mergers and most issues change a cap by less than this ratio.
_JUMP = 4.0
# Ends of lock-ups have multiplied a Chinese float by 40. A slip in a unit is 100 times or more.
_GROSS_JUMP = 50.0
# A wrong count of shares usually stands until the next quarterly report, and at worst the next annual one.
_WAIT_DAYS = 120
_GROSS_WAIT_DAYS = 400
# A first cap is doubted if it is this many times that of any other member, and there are enough to tell.
_FIRST_MULTIPLE = 20.0
_FEWEST_PEERS = 4
# A market's rises are believed at once after this many have lasted, and as many for each that did not.
_LASTING_RISES = 3
_UNDONE = 2.0


class _Levels(NamedTuple):
    """Per asset. A level is a cap over the total-return index; NaN where there is none."""

    believed: np.ndarray
    cap: np.ndarray
    """The last cap that was believed."""
    born: np.ndarray
    """The day of the first cap."""
    doubted: np.ndarray
    doubted_since: np.ndarray
    former: np.ndarray
    """The level before the last jump that was believed. A return to it needs no wait."""
    rises: np.ndarray
    """For the whole market: the members' large rises that lasted, and those that were undone."""


def weighting_caps(market: Market) -> np.ndarray:
    """Bars x assets: `market_cap` as known at each close, without its gross errors. NaN where unknown.

    A cap that moves over four times beyond its own return is replaced by the last believed one, carried
    on by the returns, until it has lasted 120 days (400 if it moved over 50 times). A rise of up to 50
    times is believed at once in a market whose earlier ones have lasted. Every other cap is as given.
    """
    if market.panels["market_cap"].dtype == object:
        raise InputError("Weights by size need numbers, and the 'market_cap' field holds text. Convert it.")
    given = np.asarray(market.panels["market_cap"], float)
    caps = np.empty(given.shape)
    count = given.shape[1]
    levels = _Levels(*(np.full(count, np.nan) for _ in range(6)), np.zeros(2))  # type: ignore[call-arg]
    members = market.member & market.quoted
    _screen(given, market.returns, members, days(market.dates).astype(float), levels, caps)
    return caps


@part
def _apart(one: float, other: float) -> float:
    """The larger over the smaller; NaN if either is."""
    return one / other if one > other else other / one


@part
def _peers(given: np.ndarray, member: np.ndarray, asset: int) -> tuple[int, float, float]:
    """The count, the largest and the geometric mean of the other members' caps on one bar."""
    count = 0
    largest = 0.0
    logs = 0.0
    for other in range(len(given)):
        if other != asset and member[other] and 0 < given[other] < np.inf:
            count += 1
            largest = max(largest, given[other])
            logs += np.log(given[other])
    return count, largest, np.exp(logs / count) if count else np.nan


@part
def _dwarfs_its_peers(given: np.ndarray, member: np.ndarray, asset: int) -> bool:
    count = 0
    for other in range(len(given)):
        if other != asset and member[other] and 0 < given[other] < np.inf:
            if given[asset] <= _FIRST_MULTIPLE * given[other]:
                return False
            count += 1
    return count >= _FEWEST_PEERS


@part
def _judge(given: np.ndarray, member: np.ndarray, i: int, index: float, day: float, levels: _Levels) -> bool:
    """Whether to believe a cap that is the asset's first, or far from its believed level."""
    level = given[i] / index
    believed = levels.believed[i]
    if not _apart(level, levels.doubted[i]) <= _JUMP:
        levels.doubted_since[i] = day
    levels.doubted[i] = level
    lasted = day - levels.doubted_since[i]
    if np.isnan(believed):
        levels.born[i] = levels.doubted_since[i]
        return lasted >= _GROSS_WAIT_DAYS or not _dwarfs_its_peers(given, member, i)
    if _apart(level, levels.former[i]) <= _JUMP:
        levels.rises[1] += member[i] and level < believed
        levels.former[i] = np.nan
        return True
    # The start of a series has proved nothing, so it yields to a level that is more like its peers'.
    age = levels.doubted_since[i] - levels.born[i]
    if age < _WAIT_DAYS:
        _, largest, usual = _peers(given, member, i)
        carried = believed * index
        if _apart(given[i], usual) < _apart(carried, usual) and (lasted >= age or carried > _JUMP * largest):
            return True
    gross = _apart(level, believed) > _GROSS_JUMP
    rise = level > believed and not gross
    customary = rise and levels.rises[0] >= _LASTING_RISES * (1 + levels.rises[1])
    if customary or lasted >= (_GROSS_WAIT_DAYS if gross else _WAIT_DAYS):
        levels.rises[0] += member[i] and rise
        levels.former[i] = believed
        return True
    return False


@kernel
def _screen(
    given: np.ndarray,
    returns: np.ndarray,
    member: np.ndarray,
    dates: np.ndarray,
    levels: _Levels,
    caps: np.ndarray,
) -> None:
    believed, last_cap, _, doubted, _, _, rises = levels
    index = np.ones(given.shape[1])
    for t in range(given.shape[0]):
        for i in range(given.shape[1]):
            if returns[t, i] > -1:
                index[i] *= 1 + returns[t, i]
            cap = given[t, i]
            if not 0 < cap < np.inf:
                caps[t, i] = np.nan
                continue
            carried = believed[i] * index[i]
            # If the cap stood and the index jumped, the return is at fault, or the cap is only stale.
            stood = np.isnan(doubted[i]) and last_cap[i] / _JUMP <= cap <= last_cap[i] * _JUMP
            if stood or carried / _JUMP <= cap <= carried * _JUMP:
                # A rise that was only just doubted may drift back under the limit without being undone.
                if doubted[i] * index[i] > _UNDONE * cap:
                    rises[1] += member[t, i]
            elif not _judge(given[t], member[t], i, index[i], dates[t], levels):
                caps[t, i] = carried
                continue
            # A cap that is only repeated says nothing of the returns since it was first given.
            if cap != last_cap[i]:
                believed[i] = cap / index[i]
            last_cap[i] = cap
            doubted[i] = np.nan
            caps[t, i] = cap
