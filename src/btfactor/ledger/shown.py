"""The weights that a strategy is shown. Handing one back asks for no change, and so is no order."""

import numpy as np

from btfactor.ledger.ledger import Ledger


class Shown:
    """What one strategy has been shown of its account on the latest bar."""

    def __init__(self) -> None:
        self._bar = -1
        self._weights: dict[str, np.ndarray] = {}

    def weights(self, ledger: Ledger) -> np.ndarray:
        return self._show("weights", ledger, ledger.outlook().ordered)

    def firm_weights(self, ledger: Ledger) -> np.ndarray:
        return self._show("firm", ledger, ledger.outlook().firm)

    def held(self, ledger: Ledger) -> np.ndarray:
        return self._show("held", ledger, ledger.held())

    def _show(self, name: str, ledger: Ledger, weights: np.ndarray) -> np.ndarray:
        # A target that has just been filled for free is held to the last bit. Asking for it again must still
        # trade the drift, so such a weight is shown one bit smaller, and can be told from the target.
        decisions = ledger.decisions
        recent = decisions.targets[max(decisions.count - ledger.delay, 0) :]
        weights = np.where((recent == weights).any(axis=0), np.nextafter(weights, 0), weights)
        if ledger.bar > self._bar:
            self._bar = ledger.bar
            self._weights = {}
        if ledger.bar == self._bar:
            self._weights[name] = weights
        return weights.copy()

    def changes(self, ledger: Ledger, asked: np.ndarray) -> np.ndarray | None:
        """`asked` along all assets, with NaN where it hands back what was shown. None if it keeps no holding.

        A name that has left the universe is still sold. Weights that leave out an order cancel it.
        """
        if ledger.bar != self._bar:
            return None
        market = ledger.market
        asked = np.concatenate([asked, np.zeros(len(market.assets) - len(asked))])
        if not any(((asked == weights) & (asked != 0)).any() for weights in self._weights.values()):
            return None
        outlook = ledger.outlook()
        if outlook.released:
            return None
        unchanged = {"weights": True, "firm": outlook.firm == outlook.ordered, "held": outlook.settled}
        kept = np.zeros(len(asked), bool)
        for name, weights in self._weights.items():
            kept |= (asked == weights) & unchanged[name]
        if not ledger.delay and ledger.decisions.count:
            kept &= (asked != ledger.decisions.targets[-1]) | (asked == 0)  # a target that is given again
        kept &= market.member[ledger.bar] | market.is_factor | (asked == 0)
        return np.where(kept, np.nan, asked) if (kept & (asked != 0)).any() else None
