"""The default method when the noise is a declared Gaussian.

Unlimited redraws would teach the flows the Gaussian that they start from, so only the mean is
learned. A summary then costs no accuracy, so beside the scores at the peak every direction in which
the model moves is kept, and the likelihood is that of the whole vector.
"""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.declared import GaussianDensity, StudentDensity
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.regression.vector_model import VectorModel, fit_vector_model
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.learner import Focus, Learned
from sbi_sampler.methods.schedule import choose_schedule
from sbi_sampler.methods.summaries.derivatives import (
    holds_compression,
    modelled_compression,
    simulated_derivatives,
)
from sbi_sampler.simulation.compression import LinearSummary, ScoreCompression
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.student_t import excess_over_gaussian
from sbi_sampler.simulation.table import Simulations, corrections, nearest_rows

_TOLERATED_ERROR = 0.25  # in the log-likelihood of fresh simulations within the posterior
_LEAST_TESTED, _FARTHEST_TESTED = 12, 3.0


class GaussianLearner:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        assert problem.noise is not None
        self._problem, self._noise = problem, problem.noise
        self._is_fixed = settings.compression == "fixed"
        self._is_local = settings.mode != "amortised"
        self._observation = self._noise.whiten(problem.observation)
        self._model: VectorModel | None = None
        self._compression: ScoreCompression | None = None
        self.schedule = choose_schedule(problem, settings, differentiates=self._is_fixed)

    def prepare(self, round_number: int, focus: Focus | None, campaign: Campaign) -> None:
        prior, point = self._problem.prior, self._problem.compression.fiducial
        if self._is_fixed and round_number == 0:
            found = simulated_derivatives(self._problem, campaign, 0, point, self.schedule.least)
            assert found is not None
            self._compression = ScoreCompression(
                point, found.mean, found.jacobian, self._noise, prior.std
            )
        elif focus and self._model and not self._is_fixed:
            if self._compression and holds_compression(self._problem, round_number):
                return
            self._compression = modelled_compression(self._model, prior, focus.peak, self._noise)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        prior, vectors = self._problem.prior, self._noise.whiten(data.theory)
        observation, scores = self._observation, None
        projection = self._projection()
        if projection is not None:
            vectors, observation = vectors @ projection.T, projection @ observation
        elif self._compression:
            scores = self._compression.directions()

        def misfit(white: Array, simulations: Simulations) -> Array:
            return np.sum((white - observation) ** 2, axis=1) / 2 - corrections(simulations)

        misfits = misfit(vectors, data)
        remoteness = (misfits - misfits.min()) * self._is_local
        model = fit_vector_model(prior, data.theta, vectors, remoteness, self._model, scores)
        if projection is None:
            self._model = model
        elif not self._is_fixed:  # the next derivatives need the whole vector
            whole = self._noise.whiten(data.theory)
            self._model = fit_vector_model(prior, data.theta, whole, remoteness, self._model)

        student_ts = self._problem.student_ts if projection is None else ()
        likelihood = self._likelihood(model, observation, projection)

        def excess(white: Array) -> Array | float:
            return excess_over_gaussian(student_ts, white - observation) if student_ts else 0.0

        def surprise(fresh: Simulations) -> float:
            white = self._noise.whiten(fresh.theory)
            actual = misfit(white if projection is None else white @ projection.T, fresh)
            errors = actual + corrections(fresh) - excess(white) + likelihood(fresh.theta)
            return (
                _error_at_posterior(errors, actual - misfits.min(), len(prior)) / _TOLERATED_ERROR
            )

        nearest = nearest_rows(misfits, len(prior))
        errors = model.process.held_out_residuals[nearest]
        left_out = (vectors[nearest] - observation) @ model.directions.T - errors
        log_errors = np.sum(errors * (left_out + errors / 2), axis=1)
        return Learned(
            likelihood,
            surprise,
            float(np.median(np.sum(errors**2, axis=1))),
            held_mismatch=excess(vectors),
            normalised_for="data" if projection is None else None,
            log_error=float(np.sqrt(np.mean(log_errors**2))),
            vector_model=model if projection is None else None,
        )

    def _likelihood(
        self, model: VectorModel, observation: Array, projection: Array | None
    ) -> Likelihood:
        """`observation` is whitened and, like the `model`, within any `projection`."""
        problem, noise = self._problem, self._noise
        if problem.student_ts and projection is None:
            whitening = noise.weights_for(np.eye(noise.size))
            summary = LinearSummary(whitening, problem.observation, observation)
            return Likelihood(summary, StudentDensity(model, problem.student_ts), observation)
        rows = model.directions if projection is None else model.directions @ projection
        offset = observation - model.centre
        inside = model.directions @ offset
        return Likelihood(
            LinearSummary(noise.weights_for(rows), problem.observation, inside),
            GaussianDensity(problem.prior, model.process),
            inside,
            float(inside @ inside - offset @ offset) / 2,
        )

    def _projection(self) -> Array | None:
        """Orthonormal rows in whitened space, if only the scores are to be used."""
        choices = self._problem.compression
        if self._compression is None or not (self._is_fixed or choices.keep):
            return None
        summary = self._compression.summary("moped", choices.keep, choices.nuisance)
        return summary.weights @ self._noise.colour(np.eye(self._noise.size)).T


def _error_at_posterior(errors: Array, depths: Array, parameters: int) -> float:
    """The scatter of `errors` among the better half of some points, `depths` below the best fit.

    A hypercube has few points near the posterior, so its nearest stand in. An error of the mean
    counts in proportion to the residual, so theirs are scaled down to the posterior's.
    """
    reaches = (depths / (parameters + 4)).clip(1)
    count = max(np.sum(reaches < _FARTHEST_TESTED), _LEAST_TESTED)
    tested = np.argsort(depths)[: min(count, (len(depths) + 1) // 2)]
    return float(np.std(errors[tested] / np.sqrt(reaches[tested])))
