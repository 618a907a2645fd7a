"""Posterior rows for a new observation, in few evaluations.

Mixtures follow the posterior as it cools, and every point that they have drawn is weighted against
all of them (adaptive multiple importance sampling, Cornuet et al. 2012). Where that is inefficient,
as in many dimensions, sequential Monte Carlo takes over.
"""

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.target import Target
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.mixture import StudentMixture
from sbi_sampler.sampling.tempering import effective_size, next_beta, resample

_MOST_STAGES = 30
_MOST_SIZE, _MOST_DIMENSIONS = 10_000, 24
_GROWTH = 0.25  # of the pool at a stage, once it is cold
_MOST_DRAWS_A_ROW = 60


def quick_draws(target: Target, size: int, rng: np.random.Generator) -> Array:
    """Equally weighted rows, worth at least `size` independent draws before they were picked.

    The few points that carry more than one row's weight are repeated.
    """
    is_small = size <= _MOST_SIZE and len(target.prior) <= _MOST_DIMENSIONS
    if is_small and (rows := _importance_draws(target, size, rng)) is not None:
        return rows
    population = smc.draw_from_prior(target, max(1000, 80 * len(target.prior)), rng)
    return smc.independent_draws(target, smc.cool(target, population, 1.0, rng), size, rng).theta


def _importance_draws(target: Target, size: int, rng: np.random.Generator) -> Array | None:
    dimensions, beta = len(target.prior), 0.0
    batch, enough = max(1000, 100 * dimensions), max(200, 20 * dimensions)
    points = fresh = rng.standard_normal((batch, dimensions))
    values, log_priors = np.empty(0), normal_log_prob(points)
    log_proposals = log_priors + np.log(batch)
    mixtures: list[tuple[StudentMixture, float]] = []
    for _ in range(_MOST_STAGES):
        values = np.r_[values, target.log_likelihood(target.prior.from_normal(fresh))]
        values = np.where(np.isfinite(values), values, -1e30)
        log_weights = log_priors - log_proposals + beta * values
        beta = float(next_beta(values, beta, 1.0, enough, log_weights=log_weights))
        weights = special.softmax(log_priors - log_proposals + beta * values)
        if beta == 1 and effective_size(weights) >= max(1.2 * size, 2 * enough):
            rows = rng.permutation(resample(weights, size, rng.random()))
            return target.prior.from_normal(points[rows])
        if len(points) > _MOST_DRAWS_A_ROW * max(size, batch):
            break

        weights = np.minimum(weights, 1 / enough)  # no single point may draw a component to itself
        chosen = resample(weights, int(1.5 * effective_size(weights)), rng.random())
        if len(np.unique(chosen)) < 2 * dimensions + 2:
            break
        mixture = StudentMixture.fit(points[chosen], rng)
        count = max(batch, round(_GROWTH * len(points)) * (beta == 1))
        fresh = mixture.sample(count, rng)
        at_fresh = normal_log_prob(fresh)
        terms = [at_fresh + np.log(batch), *(m.log_prob(fresh) + n for m, n in mixtures)]
        points, log_priors = np.vstack([points, fresh]), np.r_[log_priors, at_fresh]
        log_proposals = np.r_[log_proposals, special.logsumexp(terms, axis=0)]
        log_proposals = np.logaddexp(log_proposals, mixture.log_prob(points) + np.log(count))
        mixtures.append((mixture, np.log(count)))
    return None
