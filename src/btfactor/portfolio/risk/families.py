"""Risk that a few names share and no factor explains: two share classes, two funds on one index.

Returns are bars x assets from `clean_returns`, `weights` are the bars', and variances are per bar.
"""

from typing import NamedTuple

import numpy as np

from btfactor.portfolio.risk.spikes import lasting_excess, noise_range

# The most columns of loadings that one family adds.
FAMILY_COLUMNS = 10
# The solver's work is the names times the square of the columns. This allows 50 columns at 5,000 names.
_MOST_WORK = 5000 * 50**2
# Each name's closest peer is sought on so many bars. The closest such pairs are then judged on all bars.
_SEARCH_BARS = 40
_SEARCH_BLOCK = 128
_MOST_PAIRS = 500
# In Fisher's z: how far a pair's correlation must pass the model's, and by how many standard errors more.
_MISSED = 0.5
_STANDARD_ERRORS = 4.0
# Names this close are a family even if the model knows it, so that a correction moves them together.
_COPIES = 0.95
# In standard deviations.
_OUTLIER = 10.0
# Exact copies keep this share of their spread's variance, so that the best weights stay unique.
_LEAST_SHARE = 1e-6


class Block(NamedTuple):
    """Some names' covariance: `loadings @ loadings.T + shared @ shared.T + diag(specific)`."""

    loadings: np.ndarray
    shared: np.ndarray
    specific: np.ndarray


def corrected(
    loadings: np.ndarray,
    specific: np.ndarray,
    returns: np.ndarray,
    weights: np.ndarray,
    most_columns: int,
) -> Block | None:
    """A few names' model, corrected by their sample covariance; None if the two differ only by noise.

    Once the model is shown wrong, any portfolio takes the sample's risk if that is higher, and if it is
    lower by more than noise. `weights` are 0 on the bars that any of the names lacks.
    """
    count = len(specific)
    if np.count_nonzero(weights) <= count:
        return None
    shares = weights / weights.sum(dtype=float)
    variances = (loadings**2).sum(axis=1) + specific
    specific = np.maximum(specific, 1e-3 * _LEAST_SHARE * variances)
    root = np.linalg.cholesky(loadings @ loadings.T + np.diag(specific))
    # A wild bar is scaled as a whole, since clipping each name would open a spread between them.
    largest = np.abs(returns / np.sqrt(variances)).max(axis=1)
    scores = np.linalg.solve(root, returns.T) * np.sqrt(shares) * _OUTLIER / np.maximum(largest, _OUTLIER)
    values, directions = np.linalg.eigh(scores @ scores.T)
    ratio = count * float(shares @ shares)
    # Fat tails make a sample as noisy as a normal one of half its length.
    lowest, highest = noise_range(2 * ratio)
    calmer = np.maximum(values, 0) < lowest
    if not calmer.any() and values[-1] <= highest:
        return None
    later = np.maximum(values, 1)
    later[calmer] = np.maximum(1 + lasting_excess(values[calmer], ratio), _LEAST_SHARE)
    # A calmer portfolio loses factor risk too. A riskier one gains risk that the other names do not share.
    axes = root @ directions
    calming = (axes * np.sqrt(np.minimum(later, 1))) @ np.linalg.inv(axes)
    own = (calming * specific) @ calming.T + (axes * np.maximum(later - 1, 0)) @ axes.T
    return Block(calming @ loadings, *_split(own, most_columns))


def _split(covariance: np.ndarray, most_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns of loadings, and a diagonal in proportion to the variance that the others cannot hedge."""
    unhedged = 1 / np.diag(np.linalg.inv(covariance))
    sizes = np.sqrt(unhedged)[:, None]
    values, directions = np.linalg.eigh(covariance / sizes / sizes.T)
    columns = (sizes * directions * np.sqrt(values - values[0]))[:, :0:-1]
    return columns[:, :most_columns], values[0] * unhedged + (columns[:, most_columns:] ** 2).sum(axis=1)


def find_families(
    loadings: np.ndarray,
    specific: np.ndarray,
    returns: np.ndarray,
    known: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
) -> list[np.ndarray]:
    """Sets of `candidates`, as positions, that are near-copies, or far closer than the model says."""
    volatilities = np.sqrt((loadings**2).sum(axis=1) + specific)
    names = np.flatnonzero(candidates)
    names = names[np.argsort(-known[-_SEARCH_BARS:, names].sum(axis=0), kind="stable")]
    pairs = names[_closest_pairs(returns[-_SEARCH_BARS:, names])]
    followers, peers = pairs
    common = weights[:, None] * known[:, followers] * known[:, peers]
    # One wild bar that two names share must not make them a pair.
    scores = np.clip(returns[:, pairs] / volatilities[pairs].astype(np.float32), -_OUTLIER / 2, _OUTLIER / 2)
    sizes = np.sqrt(np.einsum("tp,tnp,tnp->np", common, scores, scores)).prod(axis=0)
    found = np.einsum("tp,tp,tp->p", common, scores[:, 0], scores[:, 1]) / np.maximum(sizes, 1e-20)
    modelled = (loadings[followers] * loadings[peers]).sum(axis=1) / volatilities[pairs].prod(axis=0)
    bars = common.sum(axis=0) ** 2 / np.maximum((common**2).sum(axis=0), 1e-20)
    doubt = _STANDARD_ERRORS / np.sqrt(np.maximum(bars - 3, 1e-6))
    missed = _fisher(np.abs(found)) - _fisher(np.sign(found) * modelled) - doubt
    linked = np.flatnonzero((missed > _MISSED) | (_fisher(np.abs(found)) - doubt > np.arctanh(_COPIES)))
    worst = linked[np.argsort(-missed[linked], kind="stable")][: int(np.sqrt(_MOST_WORK / len(specific)))]
    families = np.arange(len(specific))
    for follower, peer in pairs.T[worst]:
        families[families == families[follower]] = families[peer]
    return [np.flatnonzero(families == family) for family in np.unique(families[followers[worst]])]


def _fisher(correlations: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlations.astype(float), _LEAST_SHARE - 1, 1 - _LEAST_SHARE))


def _closest_pairs(returns: np.ndarray) -> np.ndarray:
    """2 x pairs: the columns that are most correlated with an earlier one, and that one."""
    units = returns / np.maximum(np.linalg.norm(returns, axis=0), 1e-20)
    rows = np.ascontiguousarray(units.T)
    count = len(rows)
    peers = np.zeros(count, int)
    for first in range(1, count, _SEARCH_BLOCK):
        followers = np.arange(first, min(first + _SEARCH_BLOCK, count))
        closeness = rows[followers] @ rows[: followers[-1]].T
        np.abs(closeness, out=closeness)
        closeness[:, first:] *= np.arange(first, followers[-1]) < followers[:, None]
        peers[followers] = closeness.argmax(axis=1)
    # A young name has zeros on the bars before it, which lower all of its correlations alike.
    squares = (units * units[:, peers]).sum(axis=0) ** 2 / np.maximum(np.count_nonzero(units, axis=0), 1)
    followers = 1 + np.argsort(-squares[1:], kind="stable")[:_MOST_PAIRS]
    return np.array([followers, peers[followers]])


def with_families(loadings: np.ndarray, families: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """`loadings`, and then each family's own columns, which are 0 for all other names.

    families: per asset, its family's number, or NaN.
    shared: assets x `FAMILY_COLUMNS`, the loadings on that family's columns.
    """
    names = np.flatnonzero(np.isfinite(families))
    rows, columns = np.nonzero(shared[names])
    rows = names[rows]
    distinct, places = np.unique(families[rows] * FAMILY_COLUMNS + columns, return_inverse=True)
    added = np.zeros((len(loadings), len(distinct)))
    added[rows, places] = shared[rows, columns]
    return np.hstack([loadings, added])
