"""The distribution that held-out simulations were drawn from, which calibration takes as its prior.

Rounds draw from the prior times powers of a learned likelihood. The shares of those powers are
fitted to the points, and the fit is tested, so that points of any other origin are recognised.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import second_moment, symmetric_power
from sbi_sampler.core.target import BatchFunction, Target
from sbi_sampler.sampling.smc import Population

_LEAST_SHARE = 0.03
_LEAST_P = 1e-3
_MOST_TESTED = 300  # well below the number of particles, which are not quite independent


@dataclass(frozen=True)
class DesignDensity:
    """`particles` follow it, in the space where the prior is a standard normal."""

    target: Target
    log_success: BatchFunction
    betas: Array
    log_scales: Array
    particles: Array

    def log_ratio(self, theta: Array) -> Array:
        """The logarithm of its density over the prior's."""
        if not self.betas.any():
            return self.log_success(theta)
        terms = _powers(self.betas, self.target.log_likelihood(theta)) + self.log_scales[:, None]
        return np.logaddexp.reduce(terms, axis=0) + self.log_success(theta)


def fit_design_density(
    target: Target,
    log_success: BatchFunction,
    ladder: Sequence[Population],
    theta: Array,
    rng: np.random.Generator,
) -> DesignDensity | None:
    """None if the successful simulations at `theta` are no mixture of the `ladder`'s steps."""
    chances = [np.exp(log_success(step.theta)) + 1e-300 for step in ladder]
    betas = np.array([step.beta for step in ladder])
    log_norms = np.array([step.log_z for step in ladder]) + np.log([c.mean() for c in chances])
    levels = target.log_likelihood(theta)
    terms, shares = _powers(betas, levels) - log_norms[:, None], np.ones(len(ladder))
    for _ in range(100):
        shares = special.softmax(terms + np.log(shares + 1e-300)[:, None], axis=0).mean(axis=1)
    used = shares > _LEAST_SHARE

    weights = np.concatenate([s * c / c.sum() for s, c in zip(shares * used, chances, strict=True)])
    normal, values = (
        np.concatenate([getattr(step, name) for step in ladder])
        for name in ("normal", "log_likelihood")
    )
    # The simulations were picked from these very particles, and must not be handed their answers.
    weights[np.isin(np.concatenate([step.theta[:, 0] for step in ladder]), theta[:, 0])] *= 1e-9
    rows = rng.choice(len(weights), len(weights), p=weights / weights.sum())
    tested = slice(_MOST_TESTED)
    points = target.prior.to_normal(theta[tested])
    if not _are_alike(normal[rows], values[rows], points, levels[tested]):
        return None
    log_scales = np.log(shares[used]) - log_norms[used]
    return DesignDensity(target, log_success, betas[used], log_scales, normal[rows])


def _powers(betas: Array, log_likelihood: Array) -> Array:
    return betas[:, None] * np.nan_to_num(log_likelihood, nan=-1e30, neginf=-1e30)


def _are_alike(particles: Array, values: Array, points: Array, levels: Array) -> bool:
    whitening = symmetric_power(second_moment(particles - particles.mean(axis=0)), -0.5)
    expected, found = np.c_[particles @ whitening, values], np.c_[points @ whitening, levels]
    p_values = stats.ks_2samp(expected, found, method="asymp").pvalue
    return bool(p_values.min() * len(p_values) > _LEAST_P)
