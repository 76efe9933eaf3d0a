"""A ledger's hedges. They are held beside its book, out of reach of its limits, and share only its cash."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from btfactor.data.currencies import major_unit
from btfactor.data.market import Market
from btfactor.errors import InputError, did_you_mean
from btfactor.ledger.coefficients import Coefficients
from btfactor.ledger.estimates import Estimates
from btfactor.ledger.hedge import FORWARD, Hedge
from btfactor.ledger.kernels import codes
from btfactor.ledger.kernels.state import Books
from btfactor.words import day

# Longer than any run of holidays.
_LONGEST_SILENCE = pd.Timedelta(days=14)
# Short rates that are typically above this are in percent.
_HIGHEST_USUAL_RATE = 0.3
_WIDEST_GAP = 0.06
# A real account's hedge that is further than this from ours has missed an order, and is reset.
_SAME_HEDGE = 0.1
_DUST = 1e-12


def hedged_market(market: Market, hedge: Hedge | None) -> Market:
    """`market` without the hedge's future in its universe. The assets keep their order."""
    if hedge is None or hedge.beta is None:
        return market
    if hedge.beta not in (choices := market.assets[market.is_future | market.is_factor]):
        raise InputError(
            f"hedge.beta is '{hedge.beta}', which is neither a future nor a series under `factors`. "
            + (did_you_mean(hedge.beta, choices) if len(choices) else "Add one to the data.")
        )
    is_other = market.assets != hedge.beta
    if not market.member[:, ~is_other].any():
        return market
    if not market.member[:, is_other].any():
        raise InputError(
            f"hedge.beta is {hedge.beta}, and the universe has nothing else. Add assets to hedge."
        )
    entries = np.searchsorted(market.known, np.arange(len(market.assets)), side="right")
    return market.replace(member=market.member & is_other, entered=pd.Series(entries, market.assets))


def _short_rates(market: Market, hedge: Hedge, code: str) -> np.ndarray:
    """Decimal a year, as known at each close. NaN where there is none."""
    if code in hedge.rates or code not in market.series:
        return np.full(len(market.dates), hedge.rates.get(code, np.nan))
    series = market.series.filter(regex="^[A-Z]{3}$").abs()
    typicals = series.where(series > 0).median()
    # Rates near zero in percent pass for high ones in decimals, but not beside the risk-free rate.
    earned = np.nanmedian(np.abs(market.risk_free)) * market.clock.bars_per_year
    is_apart = typicals.get(market.currency, 0.0) > earned + _WIDEST_GAP
    if is_apart or typicals.median() > _HIGHEST_USUAL_RATE:
        typical = typicals[market.currency] if is_apart else typicals.median()
        raise InputError(
            f"The short rates under `series` are typically {typical:.3g}, which is {typical:.0%} a year. "
            "Set `unit: percent` on their file, or divide them by 100. If they are right, give `risk_free`."
        )
    return market.series[code].to_numpy()


class Forward(NamedTuple):
    """On one currency. Arrays run along the bars."""

    currency: str
    share: float
    assets: np.ndarray
    """A mask of those that are paid for in it. A future has no value to lose with its currency."""
    moves: np.ndarray
    """Of the exchange rate."""
    returns: np.ndarray
    """Of a purchase: the move, and its short rate less the account's. NaN where one of those is missing."""


def _forwards(market: Market, hedge: Hedge) -> list[Forward]:
    if not hedge.currencies:
        return []
    home = major_unit(market.currency or "")[0]
    currencies = np.array([major_unit(code or home)[0] for code in market.instruments["currency"]])
    foreign = sorted(set(currencies[market.funded].tolist()) - {home})
    shares = hedge.currencies
    shares = shares if isinstance(shares, dict) else dict.fromkeys(foreign, shares)
    if not market.truncated and not foreign:
        raise InputError(
            "hedge.currencies is set, and no asset is paid for in a foreign currency. Remove it."
        )
    for code in sorted(set() if market.truncated else shares.keys() - foreign):
        raise InputError(
            f"hedge.currencies: '{code}' is no asset's foreign one. {did_you_mean(code, foreign)}"
        )
    forwards = []
    for code in filter(shares.get, foreign):
        assets = (currencies == code) & market.funded
        rates = market.panels["fx"][:, assets.argmax()]
        moves = np.nan_to_num(np.append(0.0, rates[1:] / rates[:-1] - 1))
        gaps = _short_rates(market, hedge, code) - _short_rates(market, hedge, home)
        returns = moves + np.append(0.0, gaps[:-1]) * market.clock.bar_years
        forwards.append(Forward(code, shares[code], assets, moves, returns))
    return forwards


def _betas(estimates: Estimates, column: int, forwards: list[Forward]) -> tuple[np.ndarray, np.ndarray, int]:
    """To the asset in `column`: bars x assets, bars x `forwards`, and the first bar that has any."""
    market = estimates.market
    factor = market.returns[:, column]
    of_assets, _, ready = estimates.betas(factor)
    moves = np.empty((len(factor), len(forwards)))
    for place, forward in enumerate(forwards):
        moves[:, place] = market.synchronised(forward.moves)
    return of_assets, np.nan_to_num(estimates.slopes(moves, factor)), ready


class Hedges:
    """The beta's hedge, if there is one, and then the forwards. All amounts are in the account's currency.

    `held` has their notional values, and `record` the layers `position`, `profit`, `amount` and `cost`, each
    bars x hedges. The fills of the beta's hedge are in the ledger's own record instead.
    """

    def __init__(
        self, hedge: Hedge, terms: Coefficients, book: Books, is_notional: bool, sized_ahead: bool
    ) -> None:
        estimates = terms.inputs.estimates
        market = estimates.market
        self._hedge = hedge
        self._market = market
        self._book = book
        self._coefficients = terms
        self._refuses_early = not is_notional
        self._sized_ahead = sized_ahead
        self._forwards = forwards = estimates.kept("forwards", lambda: _forwards(market, hedge))
        self.names = [forward.currency + FORWARD for forward in forwards]
        self.forwards = slice(int(hedge.beta is not None), None)
        self.column = None if hedge.beta is None else market.assets.get_indexer([hedge.beta]).item()
        returns = [forward.returns for forward in forwards]
        moves = [forward.moves for forward in forwards]
        if (column := self.column) is not None:
            if terms.limits.margin and market.is_future[column]:
                raise InputError("limits.margin would cut the hedge, which no limit may. Remove one of them.")
            self.names.insert(0, market.assets[column])
            returns.insert(0, np.nan_to_num(market.returns[:, column]))
            moves.insert(0, market.notional_moves[:, column])
            self._betas = estimates.kept("hedge", lambda: _betas(estimates, column, forwards))
        shape = len(self.names), len(market.dates)
        self._returns = np.reshape(returns, shape).T
        self._growth = 1 + np.reshape(moves, shape).T
        self._opens_month = np.diff(market.dates.month, prepend=0) != 0
        self.held = np.zeros(len(self.names))
        self.is_due = np.ones(len(self.names), bool)
        self.record = {name: np.zeros(shape[::-1]) for name in ("position", "profit", "amount", "cost")}

    def state(self) -> dict[str, tuple[float, bool]]:
        return dict(zip(self.names, zip(self.held.tolist(), self.is_due.tolist(), strict=True), strict=True))

    def restore(self, state: Mapping[str, tuple[float, bool]]) -> None:
        for place, name in enumerate(self.names):
            self.held[place], self.is_due[place] = state.get(name, (0.0, False))

    def take_over(self, positions: np.ndarray, multiple: float) -> np.ndarray:
        """Those of an account, `multiple` times ours, without its hedge of the beta, which is then held here.

        Its forwards are taken to cover as much of its holdings as ours do.
        """
        ours = self._book.positions
        for place, forward in enumerate(self._forwards, self.forwards.start):
            exposure = ours[forward.assets].sum()
            self.held[place] *= positions[forward.assets].sum() / exposure if exposure else 0.0
        if self.column is None:
            return positions
        positions = positions.copy()
        listed = positions[self.column] - ours[self.column] * multiple
        self.is_due[0] |= not np.isclose(listed, self.held[0] * multiple, rtol=_SAME_HEDGE)
        self.held[0] = listed
        positions[self.column] -= listed
        return positions

    def earn(self, bar: int) -> None:
        """Work out the bar's profits before the kernel opens it, since they count toward ruin."""
        profits = np.where(self.held != 0, self.held * self._returns[bar], 0.0)
        if np.isnan(total := profits.sum()):
            self._refuse_missing_rate(bar - 1, self.names[np.isnan(profits).argmax()].removesuffix(FORWARD))
        self.held *= self._growth[bar]
        self.record["profit"][bar] = profits
        self._book.hedge_profit[0] = total

    def settle(self, bar: int) -> None:
        """Book those profits in cash."""
        for column in codes.PROFIT, codes.CASH, codes.EQUITY:
            self._book.totals[bar, column] += self._book.hedge_profit[0]

    def _refuse_missing_rate(self, bar: int, code: str) -> None:
        market = self._market
        if not np.isnan(_short_rates(market, self._hedge, code)[bar]):
            code = major_unit(market.currency or "")[0]
        raise InputError(
            f"hedge.currencies needs the short rate of {code} on {day(market.dates[bar])}, and has none. "
            f"Give a series named {code} under `data.series`, or a constant: `hedge.rates: {{{code}: 0.02}}`."
        )

    def trade(self, bar: int, is_decided: bool) -> None:
        """At the close, after the book's own fills: reset what is due, and roll."""
        now = self._book.totals[bar]
        now[codes.TRADE_EQUITY] = now[codes.TRADE_EQUITY] or now[codes.EQUITY]
        if is_decided or now[codes.TURNOVER] > 0 or self._opens_month[bar]:
            self.is_due[:] = True
        for place, forward in enumerate(self._forwards, self.forwards.start):
            if self.is_due[place]:
                self._reset_forward(bar, place, forward)
        if self.column is not None:
            self._trade_instrument(bar, self.column)
        self.record["position"][bar] = self.held

    def _pay(self, bar: int, kind: int, cost: float) -> None:
        now = self._book.totals[bar]
        now[codes.COMMISSION + kind] += cost
        now[[codes.CASH, codes.EQUITY]] -= cost
        self._book.memo[codes.COSTS] += cost

    def _as_known(self, bar: int, place: int) -> tuple[np.ndarray, np.ndarray]:
        """The book's positions and the hedges, as the order for the hedge in `place` knows them.

        One that is sized ahead knows no move of the bar but its own, which scales them all.
        """
        book = self._book
        if not (self._sized_ahead and bar and book.totals[bar - 1, codes.EQUITY] > 0):
            return book.positions, self.held
        growth = self._coefficients.inputs.growth(to_close=True)[bar]
        own = growth[self.column] if place < self.forwards.start else self._growth[bar, place]
        return book.positions * own / growth, self.held * own / self._growth[bar]

    def _reset_forward(self, bar: int, place: int, forward: Forward) -> None:
        """Forwards run to the next month's first close, where the old one is settled and a new one sold."""
        positions, _ = self._as_known(bar, place)
        # A running sum gives the same bits however many later entrants follow.
        target = -forward.share * np.cumsum(positions * forward.assets)[-1]
        amount = target - self.held[place]
        amount = amount if abs(amount) > _DUST * abs(target) else 0.0
        cost = self._coefficients.forward_rate * abs(target if self._opens_month[bar] else amount)
        self._pay(bar, 0, cost)
        self.held[place] = target
        self.is_due[place] = False
        self.record["amount"][bar, place] = amount
        self.record["cost"][bar, place] = cost

    def _target(self, bar: int, column: int) -> float:
        """Against the beta of the book and its forwards, as estimated at the close before."""
        market = self._market
        positions, held = self._as_known(bar, 0)
        of_assets, of_forwards, ready = self._betas
        if bar <= ready:
            if self._refuses_early and positions.any():
                date = day(market.dates[ready + 1]) if ready + 1 < len(market.dates) else "a later date"
                raise InputError(
                    f"hedge.beta needs more data on {self.names[0]} for betas on {day(market.dates[bar])}. "
                    f"Set start to {date}, or add earlier data."
                )
            return 0.0
        exposures = np.append(positions * of_assets[bar - 1], held[1:] * of_forwards[bar - 1])
        target = -np.cumsum(exposures)[-1]
        terms = self._coefficients
        if market.is_future[column] and terms.is_whole[column]:
            value = terms.inputs.contract_values()[bar, column]
            target = np.round(target / value) * value
        return float(target)

    def _refuse_silence(self, bar: int, column: int) -> None:
        market = self._market
        since = market.clock.bar_on_or_before(market.dates[bar] - _LONGEST_SILENCE)
        if self._book.positions.any() and not market.tradable[max(since, 0) : bar, column].any():
            raise InputError(
                f"hedge.beta: {self.names[0]} has no price in the two weeks to {day(market.dates[bar])}. Add "
                "its prices, or move start or end."
            )

    def _fill(self, bar: int, column: int, amount: float, price: float = 1.0) -> np.ndarray:
        """Pay for it, and return the costs by kind."""
        if self._refuses_early and bar < self._coefficients.inputs.ready:
            self._coefficients.inputs.refuse_fill(bar)
        costs = self._coefficients.fill_costs(bar, column, amount, price)
        for kind, cost in enumerate(costs):
            self._pay(bar, kind, cost)
        return costs

    def _trade_instrument(self, bar: int, column: int) -> None:
        """It waits for its exchange to open. At a roll, an order only changes how many are bought."""
        book = self._book
        before = self.held[0]
        if not self._market.tradable[bar, column]:
            self._refuse_silence(bar, column)
        elif self.is_due[0]:
            target = self._target(bar, column)
            self.held[0] = target if abs(target - before) > _DUST * abs(target) else before
            self.is_due[0] = False
        amount = self.held[0] - before
        rolls = self._coefficients.rolls
        for row in range(*rolls.first[bar : bar + 2]) if before and len(rolls.first) else ():
            if rolls.assets[row] == column:
                for leg, size in enumerate((-before, self.held[0] if rolls.at_close[row] else before)):
                    costs = self._fill(bar, column, size, rolls.prices[row, leg])
                    book.rolls[row, leg] = size, book.totals[bar, codes.TRADE_EQUITY], *costs
                amount = 0.0 if rolls.at_close[row] else amount
        if amount:
            costs = self._fill(bar, column, amount)
            if book.detail.size:
                book.detail[codes.AMOUNT, bar, column] += amount
                book.detail[codes.PAID :, bar, column] += costs[: len(book.detail) - codes.PAID]
