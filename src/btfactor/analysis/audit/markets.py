"""Altered copies of a market: one whose future is scrambled, and one in which nothing can be predicted."""

import numpy as np
import pandas as pd

from btfactor.compute.parallel import in_threads
from btfactor.data.futures.bars import PRICE
from btfactor.data.market import Market
from btfactor.data.panels import positive, row_blocks
from btfactor.data.total_return import total_return_index

PRICE_FIELDS = ("open", "high", "low", "close", "vwap", "market_cap", PRICE)
# A gain of more than 100% has no mirror image, so moves are capped short of it in both directions.
LARGEST_MOVE = 0.9
# A wide market's cells are shuffled in runs of a few neighbours, which is far quicker than one by one. Each
# bar still gets at least this many runs, from anywhere in the future.
_RUNS_A_BAR = 256


def no_signal(market: Market, seed: int = 0) -> Market:
    """The same market with each bar's returns multiplied by one coin toss, +1 or -1.

    Listings, gaps, membership, volatility and correlation stay as they were. The toss is independent of all
    that came before and of every field, so any portfolio's next return is as likely to be x as -x. That
    holds for a long-only one too, as cash and delistings earn nothing here. Prices follow the new returns.
    """
    signs = _generator(seed, 0).choice([-1.0, 1.0], (len(market.dates), 1))
    returns = signs * market.returns.clip(-LARGEST_MOVE, LARGEST_MOVE)
    real = market.field("index")
    scale = total_return_index(returns, market.quoted) / np.where(real > 0, real, np.nan)
    panels = dict(market.panels)
    benchmark = market.benchmark
    for name in panels.keys() & PRICE_FIELDS:
        panels[name] = panels[name] * np.nan_to_num(scale, nan=1.0)
    if "fx" in panels:
        panels |= _mirrored_currencies(market, signs, returns)
    if {"open", "close"} <= panels.keys():
        # The move from the open is part of the bar's return, so it is mirrored with it.
        intraday = panels["close"] / np.where(panels["open"] > 0, panels["open"], np.nan) - 1
        panels["open"] = panels["close"] / (1 + signs * intraday.clip(-LARGEST_MOVE, LARGEST_MOVE))
    return market.replace(
        returns=returns,
        panels=panels,
        risk_free=np.zeros(len(market.dates)),
        benchmark=signs[:, 0] * benchmark if isinstance(benchmark, np.ndarray) else benchmark,
        delistings=None if market.delistings is None else market.delistings.assign(**{"return": 0.0}),
        synthetic=True,
    )


def _mirrored_currencies(market: Market, signs: np.ndarray, returns: np.ndarray) -> dict[str, np.ndarray]:
    """The panels that follow the mirrored local returns, and the rates that turn those into `returns`."""

    def scale(mirrored: np.ndarray, real: np.ndarray) -> np.ndarray:
        always = np.ones(real.shape, bool)
        ratios = total_return_index(mirrored, always) / positive(total_return_index(real, always))
        return np.nan_to_num(ratios, nan=1.0)

    local = signs * market.local_returns.clip(-LARGEST_MOVE, LARGEST_MOVE)
    own = scale(local, market.local_returns)
    prices = (market.panels.keys() & PRICE_FIELDS) - {"market_cap"}
    panels = {name: market.panels[name] * own for name in prices}
    return panels | {"local_return": local, "fx": market.panels["fx"] * scale(returns, market.returns) / own}


def parts(market: Market) -> list[str]:
    """What `scrambled` can scramble on its own."""
    optional = {"benchmark": market.benchmark, "fundamentals": market.fundamentals}
    given = [name for name, table in optional.items() if table is not None]
    return ["return", *market.panels, *market.series, "risk_free", *given]


def _alike(market: Market) -> list[np.ndarray]:
    """Masks of the assets whose prices, rates and fees can stand for each other's. A future is by itself."""
    labels = market.instruments["currency"].fillna("").mask(market.is_future, market.assets.to_series())
    return [(labels == label).to_numpy() for label in labels.unique()]


def scrambled(market: Market, bar: int, seed: int = 0, only: str | None = None) -> Market:
    """The market as it was up to `bar`, with everything later (or `only` one of its `parts`) shuffled."""
    random = _generator(seed, bar + 2)
    later = slice(bar + 1, None)
    chosen = parts(market) if only is None else [only]
    # One order for all fields keeps a cell's open, close and volume together, and every gap in its place.
    moved = np.isfinite(market.returns[later])
    cells = [(each & alike).ravel() for alike in _alike(market) for each in (moved, ~moved)]
    order = _shuffled_within(random, *cells, runs=_RUNS_A_BAR * len(moved)).reshape(moved.shape)

    def shuffle_in_time(name: str, values: np.ndarray) -> np.ndarray:
        mixed = values.copy()
        if name in chosen:
            mixed[later] = values[later][_shuffled_within(random, np.isfinite(values[later]))]
        return mixed

    risk_free = shuffle_in_time("risk_free", market.risk_free)
    fundamentals = market.fundamentals
    if fundamentals is not None and "fundamentals" in chosen:
        table = fundamentals.table
        unknown = table["available_at"].to_numpy() > market.dates[bar]
        rows = _shuffled_within(random, unknown)
        figures = {item: table[item].to_numpy()[rows] for item in fundamentals.items}
        fundamentals = fundamentals.with_table(table.assign(**figures))
    shuffled = market
    if only is None:
        shuffled, donors = _swap_fates(market, bar, random)
        for block in row_blocks(order.shape):
            order[block] = order[block].take(donors, axis=1)

    def shuffle(name: str, values: np.ndarray) -> np.ndarray:
        if name not in chosen:
            return values
        mixed = np.empty(values.shape, values.dtype)
        values[: bar + 1].take(columns, axis=1, out=mixed[: bar + 1], mode="wrap")
        values[later].take(order, out=mixed[later], mode="wrap")
        return mixed

    columns = market.assets.get_indexer(shuffled.assets)
    returns, *panels = in_threads(
        shuffle, ["return", *market.panels], [market.returns, *market.panels.values()]
    )
    series = {name: shuffle_in_time(name, market.series[name].to_numpy()) for name in market.series}
    benchmark = market.benchmark
    held = market.benchmark_rows
    return shuffled.replace(
        returns=returns,
        panels=dict(zip(market.panels, panels, strict=True)),
        risk_free=risk_free,
        fundamentals=fundamentals,
        series=pd.DataFrame(series, market.series.index),
        benchmark=shuffle_in_time("benchmark", benchmark) if isinstance(benchmark, np.ndarray) else benchmark,
        benchmark_rows=_reweighted(held, bar, random) if held is not None and "benchmark" in chosen else held,
    )


def _reweighted(rows: pd.DataFrame, bar: int, random: np.random.Generator) -> pd.DataFrame:
    """A benchmark's rows, with the weights of those known after `bar` dealt out again among its names."""
    weights = rows.to_numpy(copy=True)
    for row in np.flatnonzero(rows.index.get_level_values("bar") > bar):
        weights[row] = weights[row, _shuffled_within(random, weights[row] > 0)]
    return pd.DataFrame(weights, rows.index, rows.columns)


def _swap_fates(market: Market, bar: int, random: np.random.Generator) -> tuple[Market, np.ndarray]:
    """Give each current member another one's exit, and each later entrant another one's listing.

    The new market has yet to get its returns and panels. Each of its assets has a donor's column in `market`.
    """
    entrants = (np.arange(len(market.assets)) >= market.known[bar]) & market.member[bar + 1 :].any(axis=0)
    peers = [each & alike for alike in _alike(market) for each in (market.universe[bar], entrants)]
    donors = _shuffled_within(random, *peers)

    def swap(mask: np.ndarray) -> np.ndarray:
        return np.concatenate([mask[: bar + 1], mask[bar + 1 :].take(donors, axis=1)])

    delistings = market.delistings
    if delistings is not None:
        heirs = market.assets[np.argsort(donors)[market.assets.get_indexer(delistings.index)]]
        delistings = delistings.set_axis(delistings.index.where(delistings["bar"] <= bar, heirs))
    quoted = swap(market.quoted)
    swapped = market.replace(
        returns=quoted, panels={}, quoted=quoted, member=swap(market.member), delistings=delistings
    )
    return swapped, donors[market.assets.get_indexer(swapped.assets)]


def _shuffled_within(random: np.random.Generator, *masks: np.ndarray, runs: int = 0) -> np.ndarray:
    """Positions that shuffle the entries of each mask among themselves, and leave the others in place.

    With `runs`, neighbours move together, as far as that leaves each mask so many pieces.
    """
    order = np.arange(len(masks[0]))
    for mask in masks:
        places = np.flatnonzero(mask)
        length = max(len(places) // runs, 1) if runs else 1
        pieces = places[len(places) % length :].reshape(-1, length)
        order[places[: pieces.size]] = pieces.take(random.permutation(len(pieces)), axis=0).ravel()
        order[places[pieces.size :]] = places[: len(places) % length]
    return order


def _generator(seed: int, stream: int) -> np.random.Generator:
    # A stream of its own, or the tosses could repeat the draws that made a synthetic market.
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0xA0D17, stream)))
