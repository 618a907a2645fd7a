"""A sharper evidence from a finished nested run, by bridge sampling.

Whatever the proposal misses is supplied by the nested run, with that run's error.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.sampling.evidence import bridge, log_importance
from sbi_sampler.sampling.mixture import StudentMixture
from sbi_sampler.sampling.nested.weights import Quadrature
from sbi_sampler.sampling.tempering import effective_size, resample

_REFITS = 2


def sharpened_evidence(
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
        return points, log_importance(proposal, points, log_likelihood(points))

    weights = np.exp(quadrature.log_weights)
    log_c = quadrature.log_z + float(np.log(draws / effective_size(weights)))
    in_first = rng.permutation(len(weights)) % 2 == 0
    fresh, held_out = [], np.empty(len(weights))
    # A proposal flatters the points that it was fitted to, so each half is judged by the other's.
    for fitted in (in_first, ~in_first):
        seen = _equally_weighted(normal[fitted], quadrature.log_weights[fitted], rng)
        proposal = StudentMixture.fit(seen, rng)
        for _ in range(_REFITS):
            points, log_w = draw(proposal, draws // 8)
            seen = np.vstack([seen, _equally_weighted(points, -np.logaddexp(-log_w, -log_c), rng)])
            proposal = StudentMixture.fit(seen, rng)
        fresh.append(draw(proposal, draws // 4)[1])
        held_out[~fitted] = log_importance(proposal, normal[~fitted], values[~fitted])
    return bridge(np.concatenate(fresh), held_out, log_c, weights, quadrature.variance)


def _equally_weighted(points: Array, log_weights: Array, rng: np.random.Generator) -> Array:
    """As many equally weighted rows as the weights are worth."""
    if not np.isfinite(log_weights).any():
        return points[:0]
    shares = special.softmax(log_weights)
    return points[resample(shares, int(np.exp(stats.entropy(shares))) + 2)]
