"""Densities whose noise is known, so that only their mean is learned."""

from collections.abc import Sequence
from dataclasses import dataclass

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess
from sbi_sampler.estimators.regression.vector_model import VectorModel
from sbi_sampler.simulation.student_t import StudentT, excess_over_gaussian


@dataclass(frozen=True)
class GaussianDensity:
    """Summaries with unit noise about the `process`, as -chi2 / 2."""

    prior: Prior
    process: GaussianProcess

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        residuals = self.process(self.prior.standardise(theta)) - summaries
        return -namespace_of(theta).sum(residuals * residuals, 1) / 2


@dataclass(frozen=True)
class FlatDensity:
    """Of no summaries at all."""

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        return namespace_of(theta).zeros_like(theta[:, 0])


@dataclass(frozen=True)
class StudentDensity:
    """The summaries are the whole whitened vector, as each part's tails depend on all its chi2."""

    model: VectorModel
    terms: Sequence[StudentT]

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        residuals = self.model(theta) - summaries
        chi2 = namespace_of(theta).sum(residuals * residuals, 1)
        return excess_over_gaussian(self.terms, residuals) - chi2 / 2
