"""Faults in quotes: gaps, stale prices, splits, bad prints, twins, wrong caps and missing dividends."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from btfactor.data.health.caps import weighting_caps
from btfactor.data.market import Market
from btfactor.data.notes import Gravity, Note, Place
from btfactor.data.panels import first_bars, last_bars
from btfactor.words import counted, day

# A move is examined once it is this large, as a ratio. Monthly moves of 40% are ordinary.
_LARGE_MOVE = {"daily": 1.4, "weekly": 1.6, "monthly": 1.9}
_SPLITS = np.log([2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 40, 50, 100, 1000])
_NEAR_SPLIT = 0.04
_NEARBY_BARS = 60
_JUMP_MULTIPLE = 40
_SUSPECTS = {
    "bad prints": ("bad print", "undone on the next bar, as a bad print"),
    "splits": ("unadjusted split", "of a split's size, as a split not adjusted for"),
    "jumps": (
        "mis-adjusted spin-off",
        f"over {_JUMP_MULTIPLE} times the asset's usual one, as a mis-adjusted spin-off",
    ),
}
_TWIN_BARS = 10
_STALE_BARS = 5
_STILL_RATE_BARS = 15
# Few shares in London cost this many pounds, and most cost more than this many pence.
_DEAR_IN_POUNDS = 100
_ENOUGH_PRICES = 3
_LONGEST_CLOSURE_DAYS = {"daily": 14, "weekly": 15, "monthly": 45}


def wrong_values(topic: str, text: str, brief: str, places: list[Place], *fields: str) -> Note:
    """Values that look wrong, with a case for each of their places."""
    cases = [place.label for place in places]
    return Note(text, topic, cases, brief=brief, gravity=Gravity.ERROR, places=places, fields=fields)


def _minor(market: Market, topic: str, text: str, brief: str, found: np.ndarray, quotes: int) -> Note:
    """A fault on the bars in `found`, worst asset first. It bears on runs if in over 0.1% of `quotes`."""
    counts = found.sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    cases = [f"{market.assets[column]} ({counted(counts[column], 'bar')})" for column in order]
    firsts = market.dates[first_bars(found)[order]]
    spells = zip(market.assets[order], firsts, market.dates[last_bars(found)[order]], strict=True)
    places = [Place(asset, asset, first, last) for asset, first, last in spells]
    is_common = counts.sum() / quotes > 0.001
    return Note(text, topic, cases, is_common, brief=brief, gravity=Gravity.MINOR, places=places)


def gaps(market: Market) -> Iterator[Note]:
    first = first_bars(market.quoted)
    last = last_bars(market.quoted)
    bars = np.arange(len(market.dates))[:, None]
    missing = (bars > first) & (bars < last) & market.member & ~market.quoted & ~market.shut
    if holes := np.count_nonzero(missing):
        due = int(holes + np.count_nonzero(market.quoted & market.member))
        text = (
            f"Members have no quote on {counted(holes, 'bar')} inside their series ({holes / due:.2%} of "
            "all). Nothing is filled in, and they cannot be traded then."
        )
        yield _minor(market, "gaps", text, "Quotes are missing inside a series", missing, due)
    dates = market.dates
    if len(closed := np.flatnonzero((dates[1:] - dates[:-1]).days > _LONGEST_CLOSURE_DAYS[market.frequency])):
        periods = zip(dates[closed], dates[closed + 1], strict=True)
        places = [Place(f"{day(start)} to {day(end)}", None, start, end) for start, end in periods]
        text = (
            f"There is no bar at all in {counted(len(closed), 'long period')}. A run counts each as one bar."
        )
        yield wrong_values("gaps", text, "A long period has no bar", places)
    if market.frequency == "daily" and 0 < (weekend := dates.day_of_week >= 5).mean() < 0.02:
        text = f"Weekends hold {counted(weekend.sum(), 'bar')}. Check the dates."
        yield Note(text, "gaps", [day(date) for date in dates[weekend]], False)


def stale(market: Market) -> Iterator[Note]:
    quotes = int(np.count_nonzero(market.quoted & market.member))
    no_volume = market.quoted & market.member & ~market.tradable
    if untraded := np.count_nonzero(no_volume):
        text = (
            f"Volume is zero on {untraded:,} of the members' quotes ({untraded / quotes:.2%}). Those are "
            "stale, and cannot be traded."
        )
        yield _minor(
            market, "stale quotes", text, "Quotes without volume cannot be traded", no_volume, quotes
        )
    flat = (market.local_returns == 0) & market.member & market.tradable
    runs = flat.copy()
    runs[: _STALE_BARS - 1] = False
    for back in range(1, _STALE_BARS):
        runs[back:] &= flat[:-back]
    if unchanged := np.count_nonzero(runs):
        text = (
            f"The price has stood still for {_STALE_BARS} bars or more on "
            f"{counted(unchanged, 'tradable quote')}. If it was filled forward, risk is understated."
        )
        yield _minor(
            market, "stale quotes", text, "Prices that stand still may understate risk", runs, quotes
        )


def jumps(market: Market) -> Iterator[Note]:
    """Members' large moves that are undone at once, match a split's ratio, or dwarf the asset's others."""
    limit = _LARGE_MOVE[market.frequency]
    returns = market.local_returns
    bars, columns = np.nonzero(((returns > limit - 1) | (returns < 1 / limit - 1)) & market.member)
    offsets = np.arange(-_NEARBY_BARS, _NEARBY_BARS + 1)
    around = bars[:, None] + offsets
    nearby = np.log1p(np.maximum(returns[around.clip(0, len(returns) - 1), columns[:, None]], -0.9999))
    nearby[(around < 0) | (around >= len(returns))] = np.nan
    before, move, after = (nearby[:, _NEARBY_BARS + step] for step in (-1, 0, 1))
    # Zero returns are left out, or any move of a rarely traded name would seem extreme.
    others = np.where((np.abs(offsets) > 1) & (nearby != 0), np.abs(nearby), np.nan)
    count = np.count_nonzero(~np.isnan(others), axis=1)
    multiple = np.abs(move) * count / np.maximum(np.nansum(others, axis=1), 1e-12)
    unusual = (multiple > 8) | (count < 3)
    undone, undoing = (np.abs(move + other) < 0.1 * np.abs(move) for other in (after, before))
    split = np.abs(np.abs(move)[:, None] - _SPLITS).min(axis=1) < _NEAR_SPLIT
    # Nobody holds an asset over its first bar, and a future has no splits or spin-offs.
    alone = ~undone & ~undoing & (bars > first_bars(market.quoted)[columns]) & ~market.is_future[columns]
    huge = (multiple > _JUMP_MULTIPLE) & (count >= 20)
    suspects = {
        "bad prints": undone & unusual,
        "splits": alone & split & unusual,
        "jumps": alone & ~split & huge,
    }
    for topic, found in suspects.items():
        if found.any():
            places = []
            for row in np.flatnonzero(found)[np.argsort(-multiple[found], kind="stable")]:
                asset = market.assets[columns[row]]
                date = market.dates[bars[row]]
                label = f"{asset} {returns[bars[row], columns[row]]:+.0%} on {day(date)}"
                places.append(Place(label, asset, date, date))
            suspect, sign = _SUSPECTS[topic]
            text = f"Members make {counted(len(places), 'large move')} {sign} would be."
            yield wrong_values(topic, text, f"Possible {suspect}", places)


def twins(market: Market) -> Iterator[Note]:
    """Pairs of assets with the same returns for ten bars on end."""
    pairs: set[tuple[int, int]] = set()
    mix = np.sqrt(np.arange(2, 12))[:, None]
    for start in range(0, len(market.dates) - 9, max(len(market.dates) // 100, 10)):
        block = market.local_returns[start : start + 10].round(5)
        # Limit moves and price ticks repeat across assets, but not ten different ones in both directions.
        distinct = (np.diff(np.sort(np.abs(block), axis=0), axis=0) > 0).all(axis=0)
        varied = np.flatnonzero(distinct & (np.abs(np.sign(block).sum(axis=0)) <= 4))
        digests = (mix * block[:, varied]).sum(axis=0)
        _, first, kind = np.unique(digests, return_index=True, return_inverse=True)
        copies = varied[first[kind]] != varied
        pairs |= set(zip(varied[first[kind]][copies].tolist(), varied[copies].tolist(), strict=True))
    doubled = Counter[str]()
    places = []
    for pair in sorted(pairs):
        one, other = market.local_returns[:, pair].T
        same = (np.abs(one - other) < 1e-5) & (one != 0) & market.member[:, pair].all(axis=1)
        label = " and ".join(market.assets[list(pair)])
        doubled[label] = int(same.sum())
        if doubled[label] >= _TWIN_BARS:
            first, last = market.dates[same][[0, -1]]
            places += [Place(label, market.assets[column], first, last) for column in pair]
    if doubled:
        cases = [f"{pair}, on {counted(bars, 'bar')} as members" for pair, bars in doubled.most_common()]
        text = (
            f"Returns are identical in {counted(len(cases), 'pair')} of assets, as after a change of ticker."
        )
        brief = "Two members have the same returns"
        yield Note(text, "twins", cases, bool(places), brief=brief, gravity=Gravity.MINOR, places=places)


def caps(market: Market) -> Iterator[Note]:
    """The spells in which a member's market cap is not fit to be a weight."""
    given = market.panels.get("market_cap")
    if given is None or given.dtype == object:
        return
    fit = weighting_caps(market)
    doubted = (given > 0) & (given != fit) & market.member
    spells = []
    for column in np.flatnonzero(doubted.any(axis=0)):
        bars = np.flatnonzero(doubted[:, column])
        believed = np.cumsum(given[:, column] == fit[:, column])
        for spell in np.split(bars, np.flatnonzero(np.diff(believed[bars])) + 1):
            first, last = market.dates[spell[[0, -1]]]
            cap = given[spell[0], column]
            expected = fit[spell[0], column]
            size = f"{cap / expected:,.4g} times what its returns imply"
            if np.isnan(expected):
                size = "far above every other member's"
            label = f"{market.assets[column]} at {size}, {day(first)} to {day(last)}"
            # Any cap moves the weights of all the others, so the place is not the asset's alone.
            excess = abs(cap - np.nan_to_num(expected))
            spells.append((excess, Place(label, None, first, last)))
    if spells:
        places = [place for _, place in sorted(spells, key=lambda spell: -spell[0])]
        text = (
            f"Market caps jump far beyond their own returns in {counted(len(places), 'spell')}. Weights by "
            "cap leave such a jump out until it has lasted, but the market_cap field is as given."
        )
        yield wrong_values("market caps", text, "Doubtful market caps", places, "market_cap")


def dividends(market: Market) -> Iterator[Note]:
    """A total return beats the change in the raw close on each ex-dividend date."""
    close = market.panels.get("close")
    if close is None or close.dtype == object or market.first_prices is not None:
        return
    with np.errstate(divide="ignore", invalid="ignore"):
        extra = market.local_returns[1:] - (close[1:] / close[:-1] - 1)
    years = np.count_nonzero(~np.isnan(extra)) / market.clock.bars_per_year
    paid = np.count_nonzero((extra > 0.001) & (extra < 0.2))
    if years > 50 and paid < 0.1 * years:
        yield Note(
            f"Returns exceed the change in the close on only {counted(paid, 'bar')} in {years:,.0f} "
            "asset-years. Unless that close is adjusted, they leave out cash dividends.",
            "dividends",
            brief="Returns seem to leave out cash dividends",
            gravity=Gravity.BIAS,
        )


def currencies(market: Market) -> Iterator[Note]:
    """Prices in pounds that look like pence, and an exchange rate that jumps or was filled forward."""
    terms = market.instruments
    close = market.panels.get("close")
    in_pounds = ((terms["currency"] == "GBP") & (terms["multiplier"] == 1)).to_numpy() & market.funded
    if close is not None and close.dtype != object and in_pounds.sum() >= _ENOUGH_PRICES:
        usual = pd.DataFrame(close[:, in_pounds]).median().median()
        if usual > _DEAR_IN_POUNDS:
            text = (
                f"The typical close in GBP is {usual:,.0f}, which looks like pence. If it is, give those "
                "assets the currency GBX, or shares, lots and traded values are 100 times off."
            )
            yield wrong_values("currencies", text, "Prices in GBP look like pence", [])
    places = []
    jumps = []
    for code in terms["currency"][market.is_foreign].unique():
        own = (terms["currency"] == code).to_numpy()
        bars = np.flatnonzero(market.quoted[:, own].any(axis=1))
        moves = np.diff(np.log(market.panels["fx"][bars, own.argmax()]))
        for date in market.dates[bars[1:][np.abs(moves) > np.log(_LARGE_MOVE[market.frequency])]]:
            jumps.append(Place(f"{code} on {day(date)}", None, date, date))
        changes = np.flatnonzero(moves)
        # A peg never moved much, so only a rate that did so on most bars is expected to go on.
        if len(changes) > _STILL_RATE_BARS and len(changes) > 0.8 * (changes[-1] - changes[0]):
            lengths = np.diff(changes, append=len(bars) - 1)
            if lengths.max() > _STILL_RATE_BARS:
                start = changes[lengths.argmax()] + 1
                first, last = market.dates[bars[[start, start + lengths.max() - 1]]]
                places.append(Place(f"{code}, {day(first)} to {day(last)}", None, first, last))
    if places:
        text = (
            "An exchange rate stands still for weeks. If it was filled forward, returns and risk are wrong."
        )
        yield wrong_values("currencies", text, "An exchange rate stands still", places)
    if jumps:
        text = "An exchange rate jumps as a misprint, an inverted quote or a change of units would."
        yield wrong_values("currencies", text, "An exchange rate jumps", jumps)
