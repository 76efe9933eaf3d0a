"""The rule that holds a fixed number of names, and swaps a few at a time."""

import numpy as np
import pandas as pd

from btfactor.api import memory
from btfactor.api.answers import Trades
from btfactor.api.portfolio import Portfolio
from btfactor.api.view import View
from btfactor.errors import InputError
from btfactor.ledger.checks import require_count
from btfactor.ledger.coefficients import NET_ROW
from btfactor.ledger.terms import Terms
from btfactor.portfolio.sizing import padded


class TopK(Portfolio):
    """A long-only rule that holds `hold` assets, swaps the worst few at each decision, and resizes none."""

    hold: int = 50
    """How many names to hold."""
    swap: int = 5
    """The most holdings that a decision sells, unless more than that have left the universe."""
    spend: float = 0.95
    """The share of the cash that a decision's purchases use. The rest covers costs and price moves."""

    def __init__(self, hold: int = hold, swap: int = swap, *, spend: float = spend) -> None:
        super().__init__(hold=hold, swap=swap, spend=spend)

    def check(self) -> None:
        require_count(self.hold, "hold", 1)
        require_count(self.swap, "swap", 0)
        if not 0 < self.spend <= 1:
            raise InputError(f"spend is {self.spend!r}. Give a share above 0, up to 1.")

    def weights(self, view: View, scores: np.ndarray) -> Trades:
        # What earlier decisions began: sales, and the part of each purchase that turnover had no room for.
        begun = memory.state(view, self)
        terms = view.terms
        stocks = ~view.is_factor
        trading = view.traded()
        leaving = trading & ~np.asarray(view.universe)
        held = np.where(stocks, terms.held, 0.0)
        # A sale that is due after this close may yet be blocked, so it is ordered until it is seen done.
        in_hand = (held != 0) | (stocks & (view.held != 0) & (view.delay > 1))
        selling = padded(begun.get("selling", []), len(scores)) > 0
        selling = in_hand & (selling | (terms.ordered <= 0) | leaving)
        wanted = np.maximum(terms.ordered, held) + padded(begun.get("owed", []), len(scores))
        wanted *= stocks & ~selling & terms.member
        kept = wanted > 0
        stuck = kept & (held > 0) & ~trading

        # Best first: a holding wins a tie, and those without a score come last.
        order = np.lexsort((~kept, np.where(np.isnan(scores), np.inf, -scores)))
        candidates = order[(~kept & ~in_hand & trading & np.isfinite(scores))[order]]
        leavers = (selling & leaving).sum()
        dropped = self._dropped(order, candidates, kept, stuck, max(self.swap - leavers, 0))
        if terms.turnover < np.inf:
            unfinished = np.abs(wanted - held) @ trading
            unfinished += min(self.hold - kept.sum(), len(candidates)) * self.spend / self.hold
            # A swap is begun only if there is room to finish it, or nothing else to do.
            affordable = (unfinished + 2 * np.cumsum(held[dropped]) <= terms.turnover).sum()
            dropped = dropped[: max(affordable, int(unfinished == 0))]
        selling[dropped] = in_hand[dropped]
        wanted[dropped] = 0.0
        # Slots that no name can fill keep their cash, since no holding is topped up later.
        slots = max(self.hold - int(np.count_nonzero(wanted)), 0)
        wanted[candidates[:slots]] = self._budget(terms, stocks, wanted.sum()) / max(slots, 1)

        queue = order[(wanted > np.maximum(held, 0.0))[order]]
        # An open purchase may have lost its cash, and the plan must not borrow for it.
        purchases = wanted[queue] - held[queue]
        cash = max(1.0, terms.exposures.lowest[NET_ROW]) - wanted.sum() + purchases.sum()
        wanted[queue] = held[queue] + purchases * (np.clip(cash / purchases.sum(), 0, 1) if len(queue) else 0)
        targets = self._within_turnover(wanted, held, queue, trading, terms.turnover)
        begun["selling"] = selling
        begun["owed"] = np.maximum(wanted - targets, 0.0)
        self._reasons = {
            "sold: left the universe": selling & leaving,
            "kept: cannot be sold now": stuck | (selling & ~trading),
            "sold": selling,
            "bought": targets > held,
            "kept": wanted > 0,
        }
        is_ordered = (targets != held) | (selling & (targets == 0))
        return Trades(targets, is_ordered, queue[is_ordered[queue]].tolist(), self.hold)

    def _dropped(
        self, order: np.ndarray, candidates: np.ndarray, kept: np.ndarray, stuck: np.ndarray, swap: int
    ) -> np.ndarray:
        """The holdings among the worst `swap`, once they are pooled with the best candidates. Worst first."""
        pooled = kept & ~stuck
        pooled[candidates[: max(swap + self.hold - kept.sum(), 0)]] = True
        pool = order[pooled[order]]
        worst = pool[max(self.hold - stuck.sum(), len(pool) - swap, 0) :]
        return worst[kept[worst]][::-1]

    def _budget(self, terms: Terms, stocks: np.ndarray, invested: float) -> float:
        """What new names may cost: `spend` of the cash, within the limits on the whole book."""
        hedges = terms.held[~stocks]
        net = invested + hedges.sum()
        least = terms.exposures.lowest[NET_ROW] - net
        most = min(terms.exposures.highest[NET_ROW] - net, terms.gross - invested - np.abs(hedges).sum())
        return max(min(max(self.spend * (1 - invested), least), most), 0.0)

    def _within_turnover(
        self, wanted: np.ndarray, held: np.ndarray, queue: np.ndarray, trading: np.ndarray, turnover: float
    ) -> np.ndarray:
        """This decision's targets. Sales go first, the smallest leading, and purchases share what is left."""
        targets = wanted.copy()
        if np.abs(wanted - held).sum() <= turnover:
            return targets
        sales = np.flatnonzero((wanted == 0) & (held > 0) & trading)
        sales = sales[held[sales].argsort(kind="stable")]
        targets[sales] = np.clip(np.cumsum(held[sales]) - turnover, 0.0, held[sales])
        # A purchase that waits, for a quote or for the slot of a blocked sale, takes no turnover now.
        free_slots = self.hold - np.count_nonzero(held) + len(sales)
        is_new = held[queue] == 0
        active = queue[trading[queue] & ~(is_new & (np.cumsum(is_new) > free_slots))]
        purchases = wanted[active] - held[active]
        if purchases.sum() > (left := max(turnover - held[sales].sum(), 0.0)):
            targets[active] = held[active] + purchases * (left / purchases.sum())
        return targets

    def explain(self, view: View) -> pd.DataFrame:
        why = np.select([*self._reasons.values()], [*self._reasons], "not chosen")
        return pd.DataFrame({"why": why}, view.assets)
