"""Independent points, each with a distribution of its own that moves with the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.pointwise.marginals import Marginal
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess

_CHUNK = 30_000  # numbers, which keeps the work in cache


@dataclass(frozen=True)
class Section:
    """The `marginal` of some `columns`, whose surfaces are the sum of the `processes`."""

    columns: Array
    marginal: Marginal
    processes: Sequence[GaussianProcess]

    def surfaces(self, x: Tensor) -> Tensor:
        return sum(process(x) for process in self.processes)


@dataclass(frozen=True)
class PointwiseDensity:
    """`model_variance` is the expected square of the error that fitting leaves in its logarithm."""

    prior: Prior
    sections: Sequence[Section]
    model_variance: float

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        step = max(_CHUNK // summaries.shape[1], 64)
        if not isinstance(theta, np.ndarray) or len(theta) <= step:
            return self._log_prob(summaries, theta)
        chunks = (slice(start, start + step) for start in range(0, len(theta), step))
        is_shared = len(summaries) == 1
        return np.concatenate(
            [self._log_prob(summaries if is_shared else summaries[c], theta[c]) for c in chunks]
        )

    def _log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        xp, x = namespace_of(theta), self.prior.standardise(theta)
        return sum(
            xp.sum(section.marginal(summaries[:, section.columns], section.surfaces(x)), 1)
            for section in self.sections
        )
