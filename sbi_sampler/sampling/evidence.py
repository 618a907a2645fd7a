"""The evidence from posterior samples, by bridge sampling (Meng & Wong 1996)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.target import Target
from sbi_sampler.sampling.mixture import StudentMixture
from sbi_sampler.sampling.smc import Population

_PROPOSED = 8000
_BLOCK = 1024  # rows, which bounds the memory that a mixture takes


@dataclass(frozen=True)
class Evidence:
    """A Bayesian evidence, and its split ln Z = <ln L> - D_KL. Logarithms are natural.

    Attributes
    ----------
    log_z
        ln Z, where Z is a density of the data or summaries in their own units.
    log_z_error
        The standard error of `log_z`.
    mean_log_like
        <ln L>, the posterior mean of the log-likelihood.
    kl_divergence
        D_KL, the information gained from the prior to the posterior, in nats.
    dimensionality
        Twice the posterior variance of ln L (Handley & Lemos 2019), which counts the
        parameters that the data constrain.
    of
        ``"data"`` for the evidence of the whole vector, and otherwise ``"summaries"``.
        Evidences of different summaries cannot be compared.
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
    normal = mixture.sample(_PROPOSED, rng)
    values = target.log_likelihood(target.prior.from_normal(normal))
    proposed = log_importance(mixture, normal, values)
    sampled = log_importance(mixture, draws.normal[half:], draws.log_likelihood[half:])
    # The best bridge is a logistic regression that tells the two sets apart.
    log_c = optimize.brentq(
        lambda c: special.expit(proposed - c).sum() - special.expit(c - sampled).sum(),
        sampled.min() - 50,
        max(sampled.max(), proposed.max()) + 50,
    )
    like = draws.log_likelihood
    return Evidence(
        *bridge(proposed, sampled, log_c), float(like.mean()), float(2 * like.var()), of
    )


def log_importance(proposal: StudentMixture, normal: Array, log_likelihood: Array) -> Array:
    """ln w, where w = likelihood x prior / proposal, and the prior is a standard normal."""
    blocks = np.array_split(normal, 1 + len(normal) // _BLOCK)
    log_proposal = np.concatenate([proposal.log_prob(block) for block in blocks])
    values = log_likelihood + normal_log_prob(normal) - log_proposal
    return np.where(np.isfinite(values), values, -np.inf)


def _variance_of_mean(values: Array) -> float:
    return float(values.var() / values.size)


def bridge(
    proposed: Array,
    sampled: Array,
    log_c: float,
    weights: Array | None = None,
    variance_of_mean: Callable[[Array], float] = _variance_of_mean,
) -> tuple[float, float]:
    """ln Z and its error, from ln w at the proposal's draws and at the posterior's.

    With h = 1 / (1 + w / c), Z = <w h>_proposal / <h>_posterior for any c. Both terms are bounded,
    unlike plain importance weights. The last two arguments describe the posterior's draws, if they
    are weighted or not independent.
    """
    reached, covered = special.expit(proposed - log_c), special.expit(log_c - sampled)
    above, below = reached.mean(), np.average(covered, weights=weights)
    if not above * below > 0:
        return log_c, np.inf
    variance = _variance_of_mean(reached / above) + variance_of_mean(covered / below - 1)
    return float(log_c + np.log(above / below)), float(np.sqrt(variance))
