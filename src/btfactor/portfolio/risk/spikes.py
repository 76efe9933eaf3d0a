"""What a sample's eigenvalues say of the true ones, when all but a few of those are 1 (Paul, 2007).

`ratio` is the number of names over that of bars.
"""

import numpy as np


def noise_range(ratio: float) -> tuple[float, float]:
    """The lowest and highest sample eigenvalue that noise alone gives."""
    return max(1 - np.sqrt(ratio), 0.0) ** 2, (1 + np.sqrt(ratio)) ** 2


def lasting_excess(values: np.ndarray, ratio: float) -> np.ndarray:
    """For sample eigenvalues outside `noise_range`: the later variance along each one's direction, less 1.

    A sample overstates its extreme eigenvalues and misses their directions. An optimiser would hedge the
    imagined part, and think the risk gone.
    """
    middle = values - 1 - ratio
    spikes = (middle + np.sign(middle) * np.sqrt(np.maximum(middle**2 - 4 * ratio, 0))) / 2
    aligned = (1 - ratio / spikes**2) / (1 + ratio / spikes)
    return spikes * aligned
