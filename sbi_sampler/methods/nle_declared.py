"""The default method when the noise is a declared Gaussian.

Unlimited redraws would teach the flows the Gaussian that they start from, so only the mean is
learned. A summary then costs no accuracy, so beside the scores at the peak every direction in which
the model moves is kept, and the likelihood is that of the whole vector.
"""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.declared import GaussianDensity, StudentDensity
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.regression.vector_model import VectorModel, fit_vector_model
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.learner import Learned, Learner
from sbi_sampler.methods.summaries.derivatives import (
    modelled_compression,
)
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations, corrections, nearest_rows

_TOLERATED_ERROR = 0.25  # in the log-likelihood of fresh simulations within the posterior
_LEAST_TESTED, _FARTHEST_TESTED = 12, 3.0


@dataclass(frozen=True)
class _Memory:
    """The `model` of the whole vector, any `projection` in use, and the best misfit so far."""

    model: VectorModel
    projection: Array | None
    least_misfit: float


class DeclaredLearner(Learner):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        assert problem.declared
        self._law, self._noise = problem.declared, problem.declared.gaussian

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        prior, whole = self.problem.prior, self._noise.whiten(data.theory)
        earlier = focus.memory.model if focus else None
        scores, projection = self._scores(focus)
        vectors, observation = whole, self._noise.whiten(self.problem.observation)
        if projection is not None:
            vectors, observation = whole @ projection.T, projection @ observation
        misfits = np.sum((vectors - observation) ** 2, axis=1) / 2 - corrections(data)
        remoteness = (misfits - misfits.min()) * (self.settings.mode != "amortised")
        model = kept = fit_vector_model(prior, data.theta, vectors, remoteness, earlier, scores)
        if projection is not None and not self.summariser.derivatives:
            kept = fit_vector_model(prior, data.theta, whole, remoteness, earlier)  # for the slopes

        nearest = nearest_rows(misfits, len(prior))
        errors = model.process.held_out_residuals[nearest]
        left_out = (vectors[nearest] - observation) @ model.directions.T - errors
        log_errors = np.sum(errors * (left_out + errors / 2), axis=1)
        is_whole = projection is None
        return Learned(
            self._likelihood(model, observation, projection),
            _Memory(kept, projection, float(misfits.min())),
            float(np.median(np.sum(errors**2, axis=1))),
            held_mismatch=self._law.excess(vectors - observation) if is_whole else 0.0,
            normalised_for="data" if is_whole else None,
            log_error=float(np.sqrt(np.mean(log_errors**2))),
            vector_model=model if is_whole else None,
        )

    def surprise(self, learned: Learned, fresh: Simulations, rng: np.random.Generator) -> float:
        white, memory = self._noise.whiten(fresh.theory - self.problem.observation), learned.memory
        excess = self._law.excess(white) if memory.projection is None else 0.0
        white = white if memory.projection is None else white @ memory.projection.T
        halves = np.sum(white**2, axis=1) / 2
        errors = halves - excess + learned.likelihood(fresh.theta)
        depths = halves - corrections(fresh) - memory.least_misfit
        return _error_at_posterior(errors, depths, len(self.problem.prior)) / _TOLERATED_ERROR

    def _scores(self, focus: Focus | None) -> tuple[Array | None, Array | None]:
        """Orthonormal rows in whitened space: to lead the others, or else to be the only ones."""
        prior, choices, noise = self.problem.prior, self.problem.compression, self._noise
        if found := self.summariser.derivatives:
            compression = found.compression(noise, prior)
        elif focus is None:
            return None, None
        elif self.summariser.holds_its_point and focus.memory.projection is not None:
            return None, focus.memory.projection
        else:
            compression = modelled_compression(focus.memory.model, prior, focus.peak, noise)
        if not (found or choices.keep):
            return compression.directions(), None
        summary = compression.summary("moped", choices.keep, choices.nuisance)
        return None, summary.weights @ noise.colour(np.eye(noise.size)).T

    def _likelihood(
        self, model: VectorModel, observation: Array, projection: Array | None
    ) -> Likelihood:
        """`observation` is whitened and, like the `model`, within any `projection`."""
        problem, noise = self.problem, self._noise
        if self._law.tails and projection is None:
            whitening = noise.weights_for(np.eye(noise.size))
            summary = LinearSummary(whitening, problem.observation, observation)
            return Likelihood(summary, StudentDensity(model, self._law.tails), observation)
        rows = model.directions if projection is None else model.directions @ projection
        offset = observation - model.centre
        inside = model.directions @ offset
        return Likelihood(
            LinearSummary(noise.weights_for(rows), problem.observation, inside),
            GaussianDensity(problem.prior, model.process),
            inside,
            float(inside @ inside - offset @ offset) / 2,
        )


def _error_at_posterior(errors: Array, depths: Array, parameters: int) -> float:
    """The scatter of `errors` among the better half of some points, `depths` below the best fit.

    A hypercube has few points near the posterior, so its nearest stand in. An error of the mean
    counts in proportion to the residual, so theirs are scaled down to the posterior's.
    """
    reaches = (depths / (parameters + 4)).clip(1)
    count = max(np.sum(reaches < _FARTHEST_TESTED), _LEAST_TESTED)
    tested = np.argsort(depths)[: min(count, (len(depths) + 1) // 2)]
    return float(np.std(errors[tested] / np.sqrt(reaches[tested])))
