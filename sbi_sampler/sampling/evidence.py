"""The evidence from posterior samples, by bridge sampling (Meng & Wong 1996)."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.target import Target
from sbi_sampler.sampling.mixture import StudentMixture
from sbi_sampler.sampling.smc import Population

_PROPOSED = 8000


@dataclass(frozen=True)
class Evidence:
    """ln Z = <ln L> - D_KL. `of` is "data" for the whole vector's, and otherwise "summaries".

    `dimensionality` is twice the posterior variance of ln L (Handley & Lemos 2019).
    """

    log_z: float
    log_z_error: float
    mean_log_like: float
    dimensionality: float
    of: str

    @property
    def kl_divergence(self) -> float:
        return self.mean_log_like - self.log_z

    def __str__(self) -> str:
        return (
            f"ln Z = {self.log_z:.2f} +/- {self.log_z_error:.2f} for the {self.of}: <ln L> = "
            f"{self.mean_log_like:.2f}, less a KL divergence of {self.kl_divergence:.2f}; "
            f"dimensionality {self.dimensionality:.1f}"
        )


def bridge_evidence(
    target: Target, draws: Population, rng: np.random.Generator, of: str = "data"
) -> Evidence:
    """Half of the posterior `draws` shape a mixture, which is then held against the other half."""
    half = len(draws.normal) // 2
    mixture = StudentMixture.fit(draws.normal[:half], rng)

    def log_ratio(normal: Array, log_likelihood: Array) -> Array:
        values = log_likelihood + normal_log_prob(normal) - mixture.log_prob(normal)
        return np.where(np.isfinite(values), values, -np.inf)

    normal = mixture.sample(_PROPOSED, rng)
    proposed = log_ratio(normal, target.log_likelihood(target.prior.from_normal(normal)))
    sampled = log_ratio(draws.normal[half:], draws.log_likelihood[half:])
    odds = np.log(len(sampled) / len(proposed))

    def mistakes(log_z: float) -> tuple[Array, Array]:
        """The best bridge is a logistic regression that tells the two sets apart."""
        return special.expit(proposed - log_z + odds), special.expit(log_z - odds - sampled)

    log_z = optimize.brentq(
        lambda value: np.subtract(*map(np.sum, mistakes(value))),
        sampled.min() - 50,
        max(sampled.max(), proposed.max()) + 50,
    )
    variance = sum(terms.var() / terms.mean() ** 2 / len(terms) for terms in mistakes(log_z))
    like = draws.log_likelihood
    return Evidence(log_z, float(np.sqrt(variance)), float(like.mean()), float(2 * like.var()), of)
