"""A sharper evidence from a finished nested run, by bridge sampling.

With w = likelihood x prior / proposal and h = 1 / (1 + w / c), Z = <w h>_proposal / <h>_posterior.
Both terms are bounded, unlike plain importance weights, and whatever the proposal misses is
supplied by the nested run, with that run's error.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.sampling.mixture import StudentMixture
from sbi_sampler.sampling.nested.weights import Quadrature

_REFITS = 2


def bridge_evidence(
    log_likelihood: Callable[[Array], Array],
    normal: Array,
    values: Array,
    quadrature: Quadrature,
    draws: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """ln Z and its error. `normal` holds the run's points, and `values` their log-likelihoods."""

    def draw(proposal: StudentMixture, size: int) -> tuple[Array, Array]:
        points = proposal.sample(size, rng)
        return points, log_likelihood(points) + _log_ratio(proposal, points)

    weights = np.exp(quadrature.log_weights)
    log_c = quadrature.log_z + np.log(draws * np.sum(weights**2))
    in_first = rng.permutation(len(weights)) % 2 == 0
    fresh, held_out = [], np.empty(len(weights))
    # A proposal flatters the points that it was fitted to, so each half is judged by the other's.
    for fitted in (in_first, ~in_first):
        seen = _resample(normal[fitted], quadrature.log_weights[fitted], rng)
        proposal = StudentMixture.fit(seen, rng)
        for _ in range(_REFITS):
            points, log_w = draw(proposal, draws // 8)
            seen = np.vstack([seen, _resample(points, -np.logaddexp(-log_w, -log_c), rng)])
            proposal = StudentMixture.fit(seen, rng)
        fresh.append(special.expit(draw(proposal, draws // 4)[1] - log_c))
        log_w = values[~fitted] + _log_ratio(proposal, normal[~fitted])
        held_out[~fitted] = special.expit(log_c - log_w)

    reached, covered = np.mean(fresh), weights @ held_out
    if not reached * covered > 0:
        return quadrature.log_z, np.inf
    variance = np.var(np.divide(fresh, reached)) / np.size(fresh)
    variance += quadrature.variance(held_out / covered - 1)
    return float(log_c + np.log(reached / covered)), float(np.sqrt(variance))


def _resample(points: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """As many equally weighted rows as the weights are worth."""
    if not np.isfinite(log_weights).any():
        return points[:0]
    shares = special.softmax(log_weights)
    size = int(np.exp(stats.entropy(shares))) + 2
    return points[np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size)]


def _log_ratio(proposal: StudentMixture, points: Array) -> Array:
    """Of the standard normal prior to the proposal."""
    dimensions = points.shape[1]
    log_prior = -(np.sum(points**2, axis=1) + dimensions * np.log(2 * np.pi)) / 2
    blocks = np.array_split(points, 1 + len(points) // 1024)
    return log_prior - np.concatenate([proposal.log_prob(block) for block in blocks])
