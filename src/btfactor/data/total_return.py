"""The index of each asset's compounded returns."""

import numpy as np

from btfactor.compiled import kernel

# About 1e-12 of a level: more than decades of compounding lose, and far less than any tick.
_TIED_ULPS = 1 << 12
_ULPS_A_SLOT = 1 << 20


@kernel
def _grow(returns: np.ndarray, quoted: np.ndarray, index: np.ndarray) -> None:
    level = np.ones(returns.shape[1])
    for t in range(returns.shape[0]):
        for i in range(returns.shape[1]):
            level[i] *= 1.0 if np.isnan(returns[t, i]) else 1 + returns[t, i]
            index[t, i] = level[i] if quoted[t, i] else np.nan


@kernel
def _restore_ties(bits: np.ndarray, seen: np.ndarray) -> None:
    """In place: a level within rounding error of an earlier one of its asset becomes that one.

    `bits` are the levels as integers, which count the floats in order. `seen` is room for a hash table.
    """
    last_slot = len(seen) - 1
    for i in range(bits.shape[1]):
        seen[:] = 0
        for t in range(bits.shape[0]):
            level = bits[t, i]
            slot = 0
            for near in (level - _TIED_ULPS, level + _TIED_ULPS, level):
                slot = (near // _ULPS_A_SLOT) & last_slot
                while seen[slot] and abs(seen[slot] - level) > _TIED_ULPS:
                    slot = (slot + 1) & last_slot
                if seen[slot]:
                    level = seen[slot]
                    break
                if (level - _TIED_ULPS) // _ULPS_A_SLOT == (level + _TIED_ULPS) // _ULPS_A_SLOT:
                    break
            seen[slot] = level
            bits[t, i] = level


def total_return_index(returns: np.ndarray, quoted: np.ndarray) -> np.ndarray:
    """The value of 1 invested before each asset's first return; NaN on bars without a quote.

    A price that comes back to the same tick has exactly the same level.
    """
    index = np.empty(returns.shape)
    _grow(returns, quoted, index)
    _restore_ties(index.view(np.int64), np.empty(2 << len(index).bit_length(), np.int64))
    return index
