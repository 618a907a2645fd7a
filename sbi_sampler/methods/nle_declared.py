"""The default method when the noise is a declared Gaussian.

Unlimited redraws would teach the flows the Gaussian that they start from, so only the mean is
learned. A summary then costs no accuracy, so beside the scores at the peak every direction in which
the model moves is kept, and the likelihood is that of the whole vector.

While the model is poor, its own error counts as further noise. The posterior then narrows only in
the directions that the model knows, each round lands where the next model needs points, and a
posterior of any width is reached in a few rounds.
"""

from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.declared import GaussianDensity, StudentDensity
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.regression.vector_model import VectorModel, fit_vector_model
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.learner import BLURRED, Learned, Learner
from sbi_sampler.methods.modes import UNEXPLORED, ModeSearch
from sbi_sampler.methods.schedule import Schedule, leniency, with_fast_rows
from sbi_sampler.methods.summaries.derivatives import modelled_compression
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import (
    FARTHEST_TESTED,
    TWINS,
    Attempts,
    Simulations,
    corrections,
    error_at_posterior,
    nearest_other,
    nearest_rows,
)

_TOLERATED_ERROR = 0.25  # in the log-likelihood of fresh simulations within the posterior
_LEAST_BLUR = 0.5  # the model's variance in its worst direction, in units of the noise's
_BLUR_SHARE = 0.15  # of that variance. The rounds' tempering widens the blur further.
_UNSEEN_ERROR = 0.1  # of the mean variance. Few points hide the error in some directions.
_TWINS = 5
# Fewer points within the posterior could all miss a jump in the theory, or misplace one.
_LEAST_WITHIN, _LEAST_AT_A_CREASE = 30, 160
_LEAST_IF_ROUGH = 160  # to average the jitter away


@dataclass(frozen=True)
class _Memory:
    """The `model` of the whole vector, any `projection` in use, and the best misfit so far.

    `has_stalled` says that a round has left `log_error`, the error of ln L, about as large.
    """

    model: VectorModel
    projection: Array | None
    least_misfit: float
    log_error: float
    has_stalled: bool
    is_blurred: bool


class DeclaredLearner(Learner):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        assert problem.declared
        self._law, self._noise = problem.declared, problem.declared.gaussian
        self._reach = FARTHEST_TESTED * (len(problem.prior) + 4)  # in ln L

    def choose_schedule(self) -> Schedule:
        return with_fast_rows(super().choose_schedule(), self.problem, self.settings)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        prior, whole = self.problem.prior, self._noise.whiten(data.theory)
        earlier = focus.memory.model if focus else None
        scores, projection = self._scores(focus)
        vectors, observation = whole, self._noise.whiten(self.problem.observation)
        if projection is not None:
            vectors, observation = whole @ projection.T, projection @ observation
        misfits = np.sum((vectors - observation) ** 2, axis=1) / 2 - corrections(data)
        # No point near the posterior may be let go of, or the model could put rows where it lies.
        remoteness = (misfits - misfits.min() - self._reach).clip(0)
        remoteness *= self.settings.mode != "amortised"
        model = kept = fit_vector_model(
            prior,
            data.theta,
            vectors,
            remoteness,
            earlier,
            scores,
            runs=data.indices,
            may_crease=bool(focus and focus.memory.has_stalled),
        )
        if projection is not None and not self.summariser.derivatives:
            kept = fit_vector_model(prior, data.theta, whole, remoteness, earlier)  # for the slopes

        nearest = nearest_rows(misfits, len(prior))
        errors = model.process.held_out_residuals[nearest]
        left_out = (vectors[nearest] - observation) @ model.directions.T - errors
        log_error = 1.25 * float(np.abs(np.sum(errors * (left_out + errors / 2), axis=1)).mean())
        blur = (
            _blur(errors, model.process.nonlinear_axes) if self.settings.mode == "active" else None
        )
        has_stalled = blur is None and log_error > max(
            _TOLERATED_ERROR / 2, 0.6 * focus.memory.log_error if focus else np.inf
        )
        roughness = self._roughness(model, data, vectors - observation, observation)
        if roughness > _TOLERATED_ERROR / 2:  # the fit averages it away
            excess = max(log_error**2 - 2 * roughness**2, 0.0)
            smooth_error = float(np.sqrt(excess + roughness**2 / len(nearest)))
        else:
            smooth_error, roughness = log_error, 0.0
        is_whole, within = projection is None, len(np.unique(data.indices[remoteness == 0]))
        least = (_LEAST_IF_ROUGH if roughness else _LEAST_WITHIN) * (not self.settings.simulations)
        least = _LEAST_AT_A_CREASE if model.process.kernel.creases else least
        return Learned(
            self._likelihood(model, observation, projection, blur),
            _Memory(
                kept, projection, float(misfits.min()), log_error, has_stalled, blur is not None
            ),
            held_mismatch=self._law.excess(vectors - observation) if is_whole else 0.0,
            normalised_for="data" if is_whole else None,
            log_error=smooth_error,
            vector_model=model if is_whole else None,
            is_covered=self.settings.mode != "active" or within >= least,
            figures={"roughness": roughness} if roughness else {},
        )

    def surprise(self, learned: Learned, fresh: Simulations, rng: np.random.Generator) -> float:
        white, memory = self._noise.whiten(fresh.theory - self.problem.observation), learned.memory
        excess = self._law.excess(white) if memory.projection is None else 0.0
        white = white if memory.projection is None else white @ memory.projection.T
        halves = np.sum(white**2, axis=1) / 2
        errors = halves - excess + learned.likelihood(fresh.theta)
        # A point counts if either the pipeline or the model puts it near the posterior.
        depths = halves - errors.clip(0) - corrections(fresh) - memory.least_misfit
        allowed = np.hypot(
            _TOLERATED_ERROR * leniency(len(self.problem.prior)),
            1.4 * learned.figures.get("roughness", 0.0),
        )
        return error_at_posterior(errors, depths, len(self.problem.prior)) / allowed

    def doubt(
        self,
        learned: Learned,
        data: Simulations,
        attempts: Attempts,
        posterior: Array,
        rng: np.random.Generator,
    ) -> tuple[str, Array]:
        leads, is_urgent = posterior[:0], False
        if self.settings.mode == "active" and learned.vector_model:
            model, observation = learned.vector_model, self._noise.whiten(self.problem.observation)
            local = replace(model, centre=model.centre - observation)
            search = ModeSearch(self.problem.prior, data, attempts, posterior)
            residuals = self._noise.whiten(data.theory) - observation
            leads, is_urgent = search.with_vectors(local, residuals, rng)
        if learned.memory.is_blurred:
            return BLURRED, leads
        return UNEXPLORED * is_urgent, leads

    def parents_of_twins(self, learned: Learned, data: Simulations) -> Array:
        """Once, when more points have stopped helping, the pipeline's roughness is measured."""
        is_due = learned.memory.has_stalled and np.sum(data.purpose == TWINS) < _TWINS
        return data.theta[np.argsort(-learned.likelihood(data.theta))[: _TWINS * is_due]]

    def _roughness(
        self, model: VectorModel, data: Simulations, residuals: Array, observation: Array
    ) -> float:
        """The scatter of ln L that no smooth model can follow, from points and their twins."""
        twins = np.flatnonzero(data.purpose == TWINS)
        if len(twins) < 3:
            return 0.0
        parents = nearest_other(data.theta, data.purpose == TWINS, data.theta[twins])
        expected = model(data.theta[twins]) - model(data.theta[parents])
        jitter = residuals[twins] - residuals[parents] - expected
        return float(np.sqrt(np.median(np.sum((jitter * residuals[twins]) ** 2, axis=1)) / 2))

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
        self, model: VectorModel, observation: Array, projection: Array | None, blur: Array | None
    ) -> Likelihood:
        """`observation` is whitened and, like the `model`, within any `projection`."""
        problem, noise = self.problem, self._noise
        if self._law.tails and projection is None and blur is None:
            whitening = noise.weights_for(np.eye(noise.size))
            summary = LinearSummary(whitening, problem.observation, observation)
            return Likelihood(summary, StudentDensity(model, self._law.tails), observation)
        rows = model.directions if projection is None else model.directions @ projection
        offset, process = observation - model.centre, model.process
        inside = model.directions @ offset
        outside = float(inside @ inside - offset @ offset) / 2
        if blur is not None:
            rows, inside, process = blur.T @ rows, inside @ blur, process.times(blur)
        summary = LinearSummary(noise.weights_for(rows), problem.observation, inside)
        return Likelihood(summary, GaussianDensity(problem.prior, process), inside, outside)


def _blur(errors: Array, axes: Array) -> Array | None:
    """Columns that whiten the noise and the model's `errors` together. None if those are small."""
    variances = np.mean((errors @ axes) ** 2, axis=0)
    if variances.max() < _LEAST_BLUR:
        return None
    return axes / np.sqrt(1 + _BLUR_SHARE * (variances + _UNSEEN_ERROR * variances.mean()))
