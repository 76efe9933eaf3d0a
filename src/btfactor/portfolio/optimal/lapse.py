"""Closing the bets whose forecast is gone."""

import numpy as np

from btfactor.api.view import View
from btfactor.ledger.terms import Terms
from btfactor.portfolio.sizing import padded

# A forecast may miss a few bars without losing its position.
_GRACE_YEARS = 0.05
# Stands in where closing is free, since a bet may also stay for the turnover or the cash that closing takes.
_USUAL_COST = 1e-3


class Bets:
    """The active weights that were chosen for a forecast.

    Under a ceiling that does not bind, risk is free, so nothing else would ever pay for closing one.
    """

    def __init__(self) -> None:
        self._sides = np.zeros(0)
        self._bars = np.zeros(0)
        """Per name: the last bar on which it had a forecast."""

    def charges(self, view: View, terms: Terms, has_forecast: np.ndarray, active: np.ndarray) -> np.ndarray:
        """Per name: what is taken off its expected return over a trade's payback time. It is 0 but for a bet
        without a forecast, where it grows with the silence, and soon outweighs the cost of closing."""
        count = len(active)
        self._bars = np.where(has_forecast, view.bar, padded(self._bars, count))
        self._sides = padded(self._sides, count)
        self._sides[self._sides * active <= 0] = 0.0
        closing = np.where(active > 0, terms.costs.sell, terms.costs.buy)
        closing = closing + 1.5 * terms.costs.impact * np.sqrt(np.abs(active))
        closing[closing == 0] = _USUAL_COST
        return self._sides * closing * (view.bar - self._bars) / (_GRACE_YEARS * view.bars_per_year)

    def record(self, has_forecast: np.ndarray, active: np.ndarray) -> None:
        """Note the active weights that were chosen, after `charges`."""
        self._sides = np.where(has_forecast | (self._sides * active > 0), np.sign(active), 0.0)
