"""The returns that a risk model learns from."""

import numpy as np

from btfactor.api.view import View
from btfactor.compiled import kernel
from btfactor.data.assembly.fields import VOLUME_FIELDS
from btfactor.data.currencies import SYNCHRONISED

# A stale price still moves by this much when a vendor rounds its adjustments.
_ROUNDING = 1e-6


def clean_returns(view: View, bars: int, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
    """The last `bars` x assets returns, 0 where unknown, and a mask that is 1 where they are known.

    A stale quote is unknown, or a halted name would look riskless. It has no volume, or is one of a run of
    unchanged prices. The move that ends a halt or a gap took several bars, and is scaled to one. Where
    exchanges close at different hours, the returns are synchronised.
    """
    returns = own = np.array(risk_returns(view, bars), float)
    if "local_return" in view.fields or SYNCHRONISED in view.fields:
        own = np.array(
            view.window("local_return" if "local_return" in view.fields else "return", bars), float
        )
    halted = np.zeros(returns.shape, bool)
    for name in VOLUME_FIELDS:
        if name in view.fields:
            halted |= view.window(name, bars) == 0
    clean, known = np.zeros((2, *returns.shape), dtype)
    _clean(returns, own, halted, clean, known)
    return clean, known


def risk_returns(view: View, bars: int) -> np.ndarray:
    """The last `bars` x assets returns, as they would be if all exchanges closed together."""
    return view.window(SYNCHRONISED if SYNCHRONISED in view.fields else "return", bars)


@kernel
def _clean(
    returns: np.ndarray, own: np.ndarray, halted: np.ndarray, clean: np.ndarray, known: np.ndarray
) -> None:
    """A quote is judged by its `own` currency's return, since the currency moves while it is stale."""
    bars, assets = returns.shape
    waited = np.zeros(assets)
    carried = np.zeros(assets)
    is_listed = np.zeros(assets, np.bool_)
    for t in range(bars):
        for i in range(assets):
            move = returns[t, i]
            if not np.isfinite(move + own[t, i]):
                waited[i] += is_listed[i]
                continue
            is_listed[i] = True
            is_flat = abs(own[t, i]) < _ROUNDING and (
                (t > 0 and abs(own[t - 1, i]) < _ROUNDING)
                or (t + 1 < bars and abs(own[t + 1, i]) < _ROUNDING)
            )
            if halted[t, i] or is_flat:
                waited[i] += 1
                carried[i] += move
                continue
            clean[t, i] = (carried[i] + move) / np.sqrt(waited[i] + 1) if waited[i] else move
            known[t, i] = 1.0
            waited[i] = 0.0
            carried[i] = 0.0
