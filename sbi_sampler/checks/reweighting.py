"""Posterior draws, reweighted from the learned likelihood to the exact one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from sbi_sampler.checks.check import Check
from sbi_sampler.core.arrays import Array
from sbi_sampler.sampling.tempering import effective_size

NAME = "verify"
_MOST_SHIFT, _CHANCE_SIGMAS = 0.15, 3.0


@dataclass(frozen=True)
class Reweighted:
    """The n draws at which `verify` ran the real pipeline.

    Attributes
    ----------
    samples, derived
        Their parameters, of shape (n, d), and the pipeline's own extra outputs.
    log_likelihood, learned
        The pipeline's ln L at each, which is -inf where it failed, and the model's.
    weights, effective_size
        They sum to one and give the exact posterior, as that many independent draws would.
    log_z, log_z_error
        The exact likelihood's ln Z. `learned_log_z` and `learned_log_z_error` are the model's.
    """

    samples: Array
    derived: Array
    log_likelihood: Array
    learned: Array
    learned_log_z: float
    learned_log_z_error: float

    @cached_property
    def weights(self) -> Array:
        return special.softmax(self.log_likelihood - self.learned)

    @property
    def effective_size(self) -> float:
        has_weight = np.isfinite(self.log_likelihood).any()
        return float(effective_size(self.weights)) if has_weight else 0.0

    @property
    def log_z(self) -> float:
        ratio = special.logsumexp(self.log_likelihood - self.learned) - np.log(len(self.learned))
        return float(self.learned_log_z + ratio)

    @property
    def log_z_error(self) -> float:
        variance = max(1 / self.effective_size - 1 / len(self.learned), 0.0)
        return float(np.sqrt(self.learned_log_z_error**2 + variance))

    def check(self, names: Sequence[str], least_share: float) -> Check:
        count = len(self.samples)
        if count < 2 or not self.effective_size:
            return Check(NAME, False, "the pipeline worked at hardly any draws from the posterior")
        standard = (self.samples - self.samples.mean(axis=0)) / self.samples.std(axis=0)
        shifts, share = self.weights @ standard, self.effective_size / count
        moved = int(np.abs(shifts).argmax())
        by_chance = _CHANCE_SIGMAS * np.linalg.norm(self.weights - 1 / count)
        return Check(
            NAME,
            bool(share > least_share and abs(shifts[moved]) < _MOST_SHIFT + by_chance),
            f"reweighting {count} draws to the pipeline's likelihood keeps {share:.0%} of them, "
            f"and moves a mean by at most {abs(shifts[moved]):.2f} sigma ({names[moved]})",
        )
