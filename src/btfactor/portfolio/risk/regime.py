"""How far the latest returns say that a model's level of risk is off."""

import numpy as np

from btfactor.compiled import kernel

# A name's squared return counts for at most this many times its variance.
_OUTLIER = 100.0
# A name with less than this share of its variance apart from the market is that market.
_LEAST_REST = 1e-5


def rescale(loadings: np.ndarray, specific: np.ndarray, of_market: float, of_rest: float) -> None:
    """Scale the market's variance, and all other variance, in place by their `surprises`."""
    loadings[:, 0] *= np.sqrt(of_market)
    loadings[:, 1:] *= np.sqrt(of_rest)
    specific *= of_rest


def surprises(
    loadings: np.ndarray,
    specific: np.ndarray,
    returns: np.ndarray,
    known: np.ndarray,
    members: np.ndarray,
    half_life: float,
) -> tuple[float, float]:
    """The market's variance and all other variance, as the latest `clean_returns` show, over the model's.

    The model as it is stands for all earlier bars.
    """
    # Each bar has its own market, of the members that traded: among a few funds, one halt changes its risk.
    shares = np.multiply(known, members, dtype=float)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    covariances = shares @ loadings @ loadings.T + shares * specific
    variances = np.einsum("ik,ik->i", loadings, loadings) + specific
    return _surprises(returns, shares, covariances, variances, 0.5 ** (1 / half_life))


@kernel
def _surprises(
    returns: np.ndarray, shares: np.ndarray, covariances: np.ndarray, variances: np.ndarray, keep: float
) -> tuple[float, float]:
    """Moving averages of squared return over variance: of the market, and of the members' residuals.

    `shares` are each bar's market, and `covariances` the names' with it; both are bars x assets.
    """
    of_market = 1.0
    of_rest = 1.0
    for t in range(len(returns)):
        market = 0.0
        variance = 0.0
        for i in range(len(variances)):
            market += shares[t, i] * returns[t, i]
            variance += shares[t, i] * covariances[t, i]
        if variance == 0:
            continue
        surprise = market * market / variance
        total = 0.0
        for i in range(len(variances)):
            beta = covariances[t, i] / variance
            rest = variances[i] - beta * covariances[t, i]
            is_apart = rest > _LEAST_REST * variances[i]
            square = (returns[t, i] - beta * market) ** 2 / rest if is_apart else surprise
            total += shares[t, i] * min(square, _OUTLIER)
        of_market += (1 - keep) * (surprise - of_market)
        of_rest += (1 - keep) * (total - of_rest)
    return of_market, of_rest
