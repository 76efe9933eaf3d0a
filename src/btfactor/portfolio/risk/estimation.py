"""Factor covariance and specific risk from a window of returns.

Arrays are bars x assets unless said otherwise, and variances are per bar.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from btfactor.portfolio.risk.families import FAMILY_COLUMNS, corrected, find_families
from btfactor.portfolio.risk.regression import RiskRegression
from btfactor.portfolio.risk.spikes import lasting_excess, noise_range

# Per year, while no name has a return yet. Half of the variance is taken to be common.
ASSUMED_VOLATILITY = 0.5
# What is assumed of a name counts for as much as this many of its own returns.
_PRIOR_BARS = 10.0
# The share of members that are calmer than a name about which nothing is known.
UNKNOWN_RANK = 0.75
# In standard deviations. One takeover or bad print must make neither a factor nor years of risk.
_OUTLIER = 4.0
_OUTLIER_FOR_VARIANCE = 10.0
_POWER_STEPS = 3
# A sample variance is taken to be no more than this many standard errors below the true one.
_UNLUCKY = 3.0


@dataclass(frozen=True)
class Memory:
    """Half-lives in bars. Slow bars get longer ones, as an estimate needs enough returns."""

    correlation: float
    variance: float
    regime: float

    @classmethod
    def of(cls, half_life_years: float, bars_per_year: float) -> "Memory":
        variance = max(half_life_years * bars_per_year, 36 * half_life_years)
        return cls(3 * variance, variance, max(variance / 6, 9.0))

    @property
    def window(self) -> int:
        return round(4 * self.variance)


class RiskEstimate(NamedTuple):
    loadings: np.ndarray
    """Assets x K: exposures times a root of the factors' covariance. The first column is all that moves with
    the market. Any columns beyond those of `exposures` hold the correlations of a small universe."""
    specific: np.ndarray
    exposures: np.ndarray
    """Assets x K: to the named factors, then to the components."""
    families: np.ndarray
    """Per asset: the number of its family of near-copies, or NaN."""
    shared: np.ndarray
    """Assets x `FAMILY_COLUMNS`: loadings on the risk that only its family has."""


def decay(bars: int, half_life: float) -> np.ndarray:
    """Each bar's weight, which is 1 for the last."""
    return (0.5 ** (np.arange(bars - 1, -1, -1) / half_life)).astype(np.float32)


def _variances(values: np.ndarray, known: np.ndarray, weights: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each name's mean square, drawn toward that of a risky member as far as its history is short.

    The pull ends at the most that the name's own returns allow, so a bill among stocks stays a bill.
    """
    sums = weights @ (values * values)
    counts = weights @ known
    peers = members & (counts > 0)
    squares = np.maximum(sums / np.maximum(counts, 1e-6), 1e-14)
    # Wilson and Hilferty's quantile of a chi-square over its degrees of freedom.
    spread = 2 / 9 / np.maximum(counts, 1e-6)
    unlucky = np.maximum(1 - spread - _UNLUCKY * np.sqrt(spread), 1e-5) ** 3
    prior = np.minimum(np.quantile(squares[peers], UNKNOWN_RANK), squares / unlucky)
    doubt = _PRIOR_BARS * np.maximum(1 - counts / weights.sum(), 0.01) + max(_PRIOR_BARS - weights.sum(), 0)
    return ((sums + doubt * prior) / (counts + doubt)).astype(np.float32)


def _market(
    returns: np.ndarray, known: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The members' mean return, bars x 1, and each name's beta to it, assets x 1."""
    shares = members.astype(np.float32)
    market = returns @ shares / np.maximum(known @ shares, 1)
    variance = (weights @ market**2) / weights.sum() + 1e-20
    # Betas are drawn toward 1, or toward the most that a name calmer than the market can have.
    assumed = np.sqrt(np.minimum(_variances(returns, known, weights, members) / variance, 1))
    prior = _PRIOR_BARS * variance
    betas = ((weights * market) @ returns + prior * assumed) / ((weights * market**2) @ known + prior)
    return market[:, None], betas[:, None]


def unlike_members(returns: np.ndarray, known: np.ndarray, members: np.ndarray, factors: int) -> np.ndarray:
    """A mask of the names, such as bonds among stocks, that a market exposure of 1 would only add risk to.

    They have enough returns to fit their exposures to so many `factors`.
    """
    shares = members.astype(np.float32)
    market = returns @ shares / np.maximum(known @ shares, 1)
    added = market**2 @ known - 2 * market @ returns
    return (added > np.einsum("ti,ti->i", returns, returns) / 4) & (known.sum(axis=0) > 3 * factors)


def _named(
    returns: np.ndarray,
    known: np.ndarray,
    regression: RiskRegression,
    hedges: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The returns of today's factor portfolios on past bars, bars x K, and the exposures, assets x K."""
    portfolios = regression.portfolios.astype(np.float32)
    exposures = regression.exposures.astype(np.float32)
    shares = (regression.weights > 0).astype(np.float32)
    market = returns @ shares / np.maximum(known @ shares, 1)
    unknown = 1 - known
    factors = (returns + unknown * market[:, None]) @ portfolios
    # A missing return takes what the factors give it, and so pulls on none of them.
    factors = (returns + unknown * (factors @ exposures.T)) @ portfolios
    for hedge in np.flatnonzero(hedges):
        roots = np.sqrt(weights * known[:, hedge])
        exposures[hedge] = np.linalg.lstsq(factors * roots[:, None], returns[:, hedge] * roots, 1e-4)[0]
    return factors, exposures


def _components(
    scores: np.ndarray, known: np.ndarray, members: np.ndarray, weights: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The principal components of standardised returns that stand out from noise.

    Returns their series, bars x K; the loadings on them, assets x K; and the share of each one's variance
    that will still lie along those loadings on later bars.
    """
    shares = weights / weights.sum()
    sample = scores[:, members] * np.sqrt(shares)[:, None]
    bars, names = sample.shape
    size = min(most + 10, bars, names)
    basis = np.random.default_rng(0).standard_normal((bars, size), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(sample @ (sample.T @ basis))[0]
    projected = (basis.T @ sample).astype(float)
    values, turn = np.linalg.eigh(projected @ projected.T)
    values = values[::-1][:most]
    kept = _lasting_shares(values, float(np.vdot(sample, sample)), names, 1 / float(shares @ shares))
    turn = turn[:, ::-1][:, :most][:, kept > 0]
    series = (basis @ turn.astype(np.float32)) / np.sqrt(shares)[:, None]
    # A short history says little, so its loadings stay near zero.
    seen = (weights @ known + 5 * _PRIOR_BARS) / (weights.sum() + 5 * _PRIOR_BARS)
    return series, scores.T @ (series * shares[:, None]) / seen[:, None], kept[kept > 0]


def _lasting_shares(values: np.ndarray, total: float, names: int, bars: float) -> np.ndarray:
    """For falling sample eigenvalues: the share of each that is a real factor, in the sample's direction."""
    ratio = names / bars
    edge = noise_range(ratio)[1]
    noise = total / names
    for _ in range(5):
        large = values[: names // 2][values[: names // 2] > edge * noise]
        noise = (total - large.sum() + len(large) * (1 + ratio) * noise) / names
    shares = np.zeros(len(values))
    if noise > 0:
        real = np.flatnonzero(values[: names // 2] > edge * noise)
        shares[real] = lasting_excess(values[real] / noise, ratio) * noise / values[real]
    return shares


def _root(factors: np.ndarray, memory: Memory) -> np.ndarray:
    """A K x K root of the covariance, with slow correlations and faster variances."""
    slow = decay(len(factors), memory.correlation).astype(float)
    fast = decay(len(factors), memory.variance).astype(float)
    weighted = factors * np.sqrt(slow / slow.sum())[:, None]
    sizes = np.linalg.norm(weighted, axis=0)
    weighted /= np.where(sizes > 0, sizes, 1.0)
    # The triangle puts all that moves with the first factor, the market, in the first column.
    triangle = np.zeros((factors.shape[1], factors.shape[1]))
    triangle[: len(factors)] = np.linalg.qr(weighted, mode="r")
    triangle *= np.where(np.diag(triangle) < 0, -1.0, 1.0)[:, None]
    return triangle.T * np.sqrt(fast @ factors**2 / fast.sum())[:, None]


def estimate(
    returns: np.ndarray,
    known: np.ndarray,
    members: np.ndarray,
    hedges: np.ndarray,
    regression: RiskRegression | None,
    components: int,
    memory: Memory,
) -> RiskEstimate:
    """From `clean_returns`, on whose every bar some member has a return. Without a regression, the market is
    the only named factor. With one, the exposures of `hedges` are fitted to their returns."""
    slow = decay(len(returns), memory.correlation)
    fast = decay(len(returns), memory.variance)
    if regression is None:
        factors, exposures = _market(returns, known, members, slow)
    else:
        factors, exposures = _named(returns, known, regression, hedges, slow)
    residuals = (returns - factors @ exposures.T) * known
    bound = _OUTLIER_FOR_VARIANCE * np.sqrt(_variances(residuals, known, slow, members))
    np.clip(residuals, -bound, bound, out=residuals)
    specific = _variances(residuals, known, fast, members).astype(float)
    # A name's own return is part of the factors', and so is missing from its residual.
    if regression is None:
        leverage = members / max(members.sum(), 2)
    else:
        leverage = np.minimum((regression.portfolios * regression.exposures).sum(axis=1), 0.9)
    specific /= 1 - leverage
    loadings = exposures @ _root(factors, memory)
    most_columns = loadings.shape[1] + components

    if components:
        sizes = np.sqrt(_variances(residuals, known, slow, members))
        scores = np.clip(residuals / sizes, -_OUTLIER, _OUTLIER)
        series, slopes, kept = _components(scores, known, members, slow, components)
        common = slopes * sizes[:, None] * np.sqrt(kept * (fast @ series**2) / fast.sum())
        explained = (common**2).sum(axis=1)
        # The components only share out a name's variance, and leave some of it specific.
        room = np.minimum(0.95 * specific / np.maximum(explained, 1e-300), 1.0)
        common *= np.sqrt(room)[:, None]
        specific -= explained * room
        loadings = np.hstack([loadings, common])
        exposures = np.hstack([exposures, common])

    # The move that ends a halt took several bars, so it cannot be compared with the others' on that bar.
    aligned = known > 0
    aligned[1:] &= known[:-1] > 0
    # A handful of funds do not average out each other's own moves, so they are checked as a whole.
    names = np.flatnonzero(members & (fast @ aligned > fast.sum() / 2))
    if 1 < len(names) <= components:
        weights = fast * aligned[:, names].all(axis=1)
        free = most_columns - loadings.shape[1]
        if block := corrected(loadings[names], specific[names], returns[:, names], weights, free):
            common = np.zeros((len(specific), block.shared.shape[1]))
            loadings[names], common[names], specific[names] = block
            loadings = np.hstack([loadings, common])

    families = np.full(len(specific), np.nan)
    shared = np.zeros((len(specific), FAMILY_COLUMNS))
    for names in find_families(loadings, specific, returns, aligned, fast, members | hedges):
        weights = fast * aligned[:, names].all(axis=1)
        if block := corrected(loadings[names], specific[names], returns[:, names], weights, FAMILY_COLUMNS):
            loadings[names], shared[names, : block.shared.shape[1]], specific[names] = block
            families[names] = names[0]
    return RiskEstimate(loadings, specific, exposures, families, shared)
