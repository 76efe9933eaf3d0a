"""Several strategies with capital weights, netted in one ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from btfactor.api.schedule import in_words
from btfactor.api.settings import Settings
from btfactor.api.strategy import Strategy
from btfactor.engine.account import Traded
from btfactor.engine.capital import by_risk
from btfactor.engine.trader import watches
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger import tables
from btfactor.ledger.checks import require_number
from btfactor.ledger.kernels.codes import ADJUST, HOLD, IDLE, REBALANCE, TRADE
from btfactor.ledger.kernels.open_orders import DUST
from btfactor.ledger.ledger import Ledger
from btfactor.results.diagnostics import Diagnostic

MOST_CAPITAL = 10
# How far the blend's holdings, and their total size, may stray from the sleeves', over their gross weight.
_STRAY = 0.05
_STRAY_IN_SIZE = 0.01
OWN_SETTINGS = ("rebalance", "walk_forward", "limits")


class Sleeve(NamedTuple):
    strategy: Strategy
    capital_weight: float
    own_settings: Mapping[str, Any] = {}

    def settings(self, shared: Settings) -> Settings:
        return replace(shared, **self.own_settings)


def _is_sleeve(given: Any) -> bool:
    if not isinstance(given, list | tuple) or len(given) not in (2, 3):
        return False
    return isinstance(given[0], Strategy) and all(isinstance(each, Mapping) for each in given[2:])


class Blend(Strategy):
    """`Blend([(Momentum(), 0.6), (Reversal(), 0.4)])` asks for the weighted sum of their weights.

    Each strategy has its own signals, fits, state and book. Only the sum is traded, under the run's limits.
    A rule that chooses trades plans within them too. The capital weights may add up to more or less than 1.
    A third item gives a strategy its own `rebalance`, `walk_forward` or `limits`:
    `(Reversal(), 0.4, {"rebalance": "daily"})`.
    With `by="risk"` the numbers are shares of risk. The capital weights then follow each month from the
    strategies' past returns, and keep the numbers' sum.
    """

    def __init__(
        self,
        sleeves: Sequence[tuple[Strategy, float] | tuple[Strategy, float, Mapping[str, Any]]],
        by: Literal["capital", "risk"] = "capital",
    ) -> None:
        if by not in ("capital", "risk"):
            raise InputError(f"Blend's `by` is {by!r}. Give 'capital' or 'risk'.")
        if not (isinstance(sleeves, list | tuple) and sleeves and all(map(_is_sleeve, sleeves))):
            raise InputError(f"Blend was given {sleeves!r}. Give a list of (strategy, capital weight) pairs.")
        self.sleeves = list(sleeves)
        self.by = by
        for name, sleeve in zip(self.names, self.parts, strict=True):
            require_number(sleeve.capital_weight, f"The {by} weight of {name}")
            for key in sleeve.own_settings.keys() - OWN_SETTINGS:
                raise InputError(f"{name} cannot have its own '{key}'. {did_you_mean(key, OWN_SETTINGS)}")
            try:
                sleeve.settings(Settings())
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        if not 0 < (total := sum(sleeve.capital_weight for sleeve in self.parts)) <= MOST_CAPITAL:
            raise InputError(
                f"The {by} weights add up to {total:g}. Give fractions, such as 0.6 and 0.4, whose sum is "
                f"above 0 and at most {MOST_CAPITAL}."
            )

    @property
    def parts(self) -> list[Sleeve]:
        return [Sleeve(*sleeve) for sleeve in self.sleeves]

    @property
    def names(self) -> list[str]:
        """The class of each sleeve, with its place in the list if there are several of that class."""
        names = [type(sleeve.strategy).__name__ for sleeve in self.parts]
        counts = Counter(names)
        return [name if counts[name] == 1 else f"{name} {place}" for place, name in enumerate(names, 1)]

    def settings_of(self, sleeve: Sleeve, shared: Settings) -> Settings:
        capital = sum(each.capital_weight for each in self.parts if "limits" not in each.own_settings) or 1.0
        return sleeve.settings(replace(shared, limits=shared.limits.per_unit(capital)))

    @property
    def learns(self) -> bool:
        return any(sleeve.strategy.learns for sleeve in self.parts)


def with_settings(strategy: Strategy, settings: Settings) -> list[tuple[Strategy, Settings]]:
    """The strategies of a blend, or else the strategy itself, each with the settings that it runs under."""
    if not isinstance(strategy, Blend):
        return [(strategy, settings)]
    return [pair for each in strategy.parts for pair in with_settings(each.strategy, each.settings(settings))]


def members(strategy: Strategy) -> list[Strategy]:
    """The strategies of a blend, or else the strategy itself."""
    return [member for member, _ in with_settings(strategy, Settings())]


def schedule_in_words(strategy: Strategy, settings: Settings) -> str:
    """What follows "Decided"."""
    schedules = [
        (in_words(own.rebalance) + (" with a watch on the bars between" if watches(member) else ""), member)
        for member, own in with_settings(strategy, settings)
    ]
    if len({words for words, _ in schedules}) == 1:
        return schedules[0][0]
    return " and ".join(f"{words} for {type(member).__name__}" for words, member in schedules)


class _Wish(NamedTuple):
    """What one sleeve wants on one bar."""

    kind: int
    weights: np.ndarray
    """Its targets, and for every other name its book once the orders that it keeps have filled."""
    firm: np.ndarray
    """Its book before this decision, without its open orders."""
    changed: np.ndarray
    """A mask of the names that it trades."""
    queue: tuple[Sequence[int], int | None] = ((), None)
    """Of its trades: the queue for its slots, and their number."""


def _wishes(
    sleeve: Ledger, again: Ledger, bars: np.ndarray, has_own_limits: bool, sold_off: bool
) -> Iterator[_Wish]:
    """The sleeve is run `again`, to learn its book on each of `bars`. It wants what its own limits leave."""
    market = sleeve.market
    decisions = sleeve.decisions
    nothing = np.zeros(len(market.assets))
    for bar in bars.tolist():
        if sleeve.ruined and bar >= sleeve.last:
            ever_asked = nothing > 0 if sold_off else (np.abs(decisions.targets) > 0).any(axis=0)
            yield _Wish(IDLE if sold_off else REBALANCE, nothing, nothing, ever_asked)
            sold_off = True
            continue
        again.open_bar(bar)
        row = decisions.rows[bar]
        kind = IDLE if row < 0 else decisions.kinds[row]
        firm, ordered, *_ = again.outlook()
        book = firm if kind == TRADE else ordered
        targets = np.full(len(book), np.nan) if kind in (IDLE, HOLD) else decisions.targets[row]
        if kind == HOLD:
            targets[~(market.member[bar] | market.is_factor)] = 0.0
        named = ~np.isnan(targets)
        changed = named if kind in (ADJUST, TRADE) else named & ((targets != 0) | (book != 0))
        wish = _Wish(kind, np.where(named, targets, book), firm, changed)
        if kind == TRADE:
            wish = wish._replace(queue=decisions.queue_of(row))
        if row >= 0:
            again.repeat(kind, decisions.targets[row], *wish.queue)
        if has_own_limits and row >= 0:
            allowed = again.outlook().ordered
            # A limit on active positions buys names that the strategy left out.
            wish = wish._replace(weights=allowed, changed=changed | (named & (allowed != 0)))
        yield wish


def _resized(wish: _Wish) -> _Wish:
    """The wish of a sleeve whose capital has changed, so that all of its names are traded."""
    kind = REBALANCE if wish.kind == HOLD else wish.kind
    return wish._replace(kind=kind, changed=wish.changed | (wish.weights != 0))


def _submit(ledger: Ledger, wishes: Sequence[_Wish], shares: Sequence[float], is_scaled: bool) -> None:
    """While any sleeve has nothing to say, only the others' names are traded, unless the sum `is_scaled`."""
    total = reduce(np.add, (share * wish.weights for share, wish in zip(shares, wishes, strict=True)))
    speaking = {wish.kind for wish in wishes if wish.kind != IDLE or wish.weights.any()}
    traded = np.any([wish.changed for wish in wishes], axis=0)
    if speaking == {HOLD}:
        ledger.hold()
    elif speaking <= {REBALANCE, HOLD} or (is_scaled and TRADE not in speaking and traded.any()):
        ledger.submit(total)
    elif TRADE in speaking:
        queue = wishes[0].queue if len(wishes) == 1 else ((), None)
        traded |= _strays(ledger, np.dot(shares, [wish.firm for wish in wishes]))
        ledger.trade(_trades(ledger, total, traded, [wish for wish in wishes if wish.kind != TRADE]), *queue)
    else:
        if REBALANCE in speaking:
            # What a limit left over from an earlier sale is in no sleeve's book, so none would name it.
            unwanted = ~np.any([wish.weights for wish in wishes], axis=0)
            known = ledger.market.known[ledger.bar]
            traded[:known] |= unwanted[:known]
        ledger.adjust(np.where(traded, total, np.nan))


def _strays(ledger: Ledger, theirs: np.ndarray) -> np.ndarray:
    """A mask of the names to bring back to the sleeves' sum, once the blend has strayed far from it.

    Trades leave most names alone, and the sleeves' equities grow apart, so nothing else would.
    """
    firm = ledger.outlook().firm
    ours = np.where(ledger.market.tradable[ledger.bar], firm, theirs)
    gross = np.abs(theirs).sum()
    in_size = max(abs(ours.sum() - theirs.sum()), abs(np.abs(ours).sum() - gross))
    is_far = np.abs(ours - theirs).sum() > _STRAY * gross or in_size > _STRAY_IN_SIZE * gross
    return (ours != theirs) & is_far


def _trades(ledger: Ledger, total: np.ndarray, traded: np.ndarray, others: Sequence[_Wish]) -> np.ndarray:
    """Targets toward `total`, which borrow no more than it does. The `others` did not choose trades."""
    firm, ordered, *_ = ledger.outlook()
    # These trades cancel all open orders, so those of the others are given again. What no sleeve holds goes.
    theirs = np.any([np.zeros(len(total)), *(wish.weights for wish in others)], axis=0)
    traded = traded | ((ordered != firm) & theirs) | ((firm != 0) & (total == 0))
    targets = np.where(traded, total, firm)
    # The names that are left alone have drifted from their capital weights, and may hold the cash.
    funded = ledger.market.funded
    purchases = np.maximum(targets - firm, 0.0) * (funded & (targets != 0))
    shortfall = targets[funded].sum() - max(total[funded].sum(), 1.0)
    if shortfall > DUST and purchases.any():
        targets -= purchases * min(shortfall / purchases.sum(), 1.0)
    return np.where(traded, targets, np.nan)


class Netting:
    """Gives the sum of the sleeves' targets to the blend's own `ledger`."""

    def __init__(
        self, blend: Blend, sleeves: Sequence[Ledger], ledger: Ledger, weighings: Mapping[int, list[float]]
    ) -> None:
        self.weighings = dict(weighings)
        """Of a blend by risk: its capital weights, by the bar on which they were set."""
        self._blend = blend
        self._sleeves = sleeves
        self._ledger = ledger
        self._followers = [sleeve.fork() for sleeve in sleeves]
        self._sold_off = [sleeve.ruined for sleeve in sleeves]
        # Only a whole book is levered to a volatility target, so some names alone would lose their leverage.
        is_same = len(sleeves) == 1 and sleeves[0].limits == ledger.limits
        self._is_scaled = bool(ledger.limits.volatility_target and ledger.limits_targets and not is_same)

    def submit(self, after: int, until: int) -> None:
        """For the bars after `after` and up to `until`, on which the sleeves have all had their turns."""
        ledger = self._ledger
        parts = self._blend.parts
        # A ruined sleeve is sold off on the bar of its ruin, or on the next if that was not yet known.
        sold_off, self._sold_off = self._sold_off, [own.ruined for own in self._sleeves]
        ruins = [
            max(own.last, after + 1)
            for own, sold in zip(self._sleeves, sold_off, strict=True)
            if own.ruined and not sold
        ]
        bars = reduce(np.union1d, [own.decisions.bars for own in self._sleeves], np.array(ruins, int))
        bars = bars[(bars > after) & (bars <= until)]
        streams = [
            _wishes(own, again, bars, "limits" in each.own_settings, sold)
            for own, again, each, sold in zip(self._sleeves, self._followers, parts, sold_off, strict=True)
        ]
        for bar, *wishes in zip(bars.tolist(), *streams, strict=True):
            ledger.open_bar(bar)
            if ledger.ruined:
                break
            before = self._shares
            if self._is_due(bar):
                budgets = np.array([each.capital_weight for each in parts], float)
                self.weighings[bar] = by_risk(self._sleeves, budgets, bar).tolist()
            wishes = wishes if self._shares == before else list(map(_resized, wishes))
            _submit(ledger, wishes, self._shares, self._is_scaled)

    @property
    def _shares(self) -> list[float]:
        """The capital weights in force."""
        stated = [each.capital_weight for each in self._blend.parts]
        return next(reversed(self.weighings.values()), stated)

    def _is_due(self, bar: int) -> bool:
        """A blend by risk weighs its sleeves at its first decision in each month."""
        if self._blend.by != "risk":
            return False
        dates = self._ledger.market.dates
        return not self.weighings or dates[max(self.weighings)].to_period("M") != dates[bar].to_period("M")

    def finish(self, sleeves: Sequence[Traded]) -> Traded:
        growth = {}
        diagnostics = []
        notes = []
        importance = defaultdict(list)
        for name, sleeve in zip(self._blend.names, sleeves, strict=True):
            own = sleeve.ledger
            if own.ruined:
                notes.append(
                    f"{name} was ruined on {own.market.dates[own.last]:%Y-%m-%d}, and holds nothing after."
                )
            growth[name] = tables.equity(own) / tables.units(own) / own.capital
            diagnostics += [replace(each, title=f"{name}: {each.title}") for each in sleeve.diagnostics]
            notes += sleeve.notes
            for key, table in sleeve.importance.items():
                importance[key].append(table.add_prefix(f"{name}: ", axis=0))
        ledger = self._ledger.finish()
        alone = pd.DataFrame(growth, ledger.market.dates).iloc[ledger.first : ledger.last + 1]
        note = "The growth of 1 in each strategy with all the capital, paying its own costs."
        fits = sorted({bar for sleeve in sleeves for bar in sleeve.fits if bar <= ledger.last})
        diagnostics.insert(0, Diagnostic("Each strategy alone", alone, "series", note, "Growth of 1"))
        if self.weighings:
            dates = ledger.market.dates[list(self.weighings)]
            weights = pd.DataFrame(list(self.weighings.values()), dates, self._blend.names)
            note = "Each strategy's capital, set from its past risk."
            diagnostics.insert(1, Diagnostic("Capital weights", weights, "series", note, "% of equity"))
        joined = {key: pd.concat(parts) for key, parts in importance.items()}
        return Traded(ledger, fits, diagnostics, list(dict.fromkeys(notes)), importance=joined)
