"""Choose the summaries of noisy simulations, anew at each round's peak."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.densities.density import Density, Likelihood, Summary
from sbi_sampler.estimators.densities.extended_summary import Discarded
from sbi_sampler.estimators.regression.long_mean import fit_long_mean, unseen_by_slopes
from sbi_sampler.estimators.regression.vector_model import (
    VectorModel,
    fit_vector_model,
    principal_directions,
)
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.focus import Focus, remoteness
from sbi_sampler.methods.summaries.covariance import compression_noise, near_posterior
from sbi_sampler.methods.summaries.derivatives import modelled_compression, simulated_derivatives
from sbi_sampler.simulation.compression import LinearSummary, ScoreCompression
from sbi_sampler.simulation.derivatives import Derivatives, evaluations_needed
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Plan
from sbi_sampler.simulation.table import MATCHED, Simulations

log = logging.getLogger(__name__)

_LONGEST_UNCOMPRESSED = 24
_ROUNDS_WITH_DERIVATIVES = (0, 1, 3)
# Scores miss the model's curvature. A fixed number more catch it without recompiling the flows.
_FURTHER_DIRECTIONS = 3


@dataclass(frozen=True)
class SummaryMemory:
    """Where the last scores were taken, and the model of the theory that gave them."""

    point: Array | None = None
    model: VectorModel | None = None


@dataclass(frozen=True)
class Summaries:
    """`draws` are the summaries of `data`, the simulations to learn from.

    `transform` gives the summaries of any vectors, of which `linear` gives the first. `known_mean`
    is a guess at the mean of those. `discarded` gives the part of a vector that they leave out.
    `compression` is the linear model behind any scores.
    """

    linear: LinearSummary
    transform: Summary
    data: Simulations
    draws: Array
    is_white: bool
    known_mean: BatchFunction | None = None
    discarded: Discarded | None = None
    compression: ScoreCompression | None = None
    memory: SummaryMemory = SummaryMemory()

    @property
    def stand_for(self) -> str:
        """The "data" if nothing is lost, so that a density of them is one of the whole vector."""
        rows, points = self.linear.weights.shape
        return "data" if rows == points == self.draws.shape[-1] else "summaries"

    def likelihood(self, density: Density, observation: Array) -> Likelihood:
        jacobian = np.linalg.slogdet(self.linear.weights)[1] if self.stand_for == "data" else 0.0
        return Likelihood(self.transform, density, self.transform(observation), float(jacobian))


class Summariser:
    """With `scores_only`, or when `is_fixed`, derivatives are simulated and nothing is added."""

    def __init__(self, problem: Problem, *, is_fixed: bool, scores_only: bool = False) -> None:
        self._problem, self._noise, self._is_fixed = problem, problem.simulated, is_fixed
        self.scores_only = scores_only or is_fixed or bool(problem.compression.keep)
        is_long = len(problem.observation) > max(_LONGEST_UNCOMPRESSED, len(problem.prior))
        is_wanted = is_long or (self.scores_only and self._noise.with_theory)
        self.compresses = is_wanted and not problem.compression.is_done
        self._differentiates = (
            self.compresses
            and problem.can_simulate
            and (scores_only or is_fixed or not self._noise.with_theory)
        )
        self.reserve = (evaluations_needed(problem.prior) + 2) * self._differentiates
        self.derivatives: Derivatives | None = None
        self.jacobians: list[Array] = []
        self.holds_its_point = False

    def plan(
        self, round_number: int, focus: Focus | None, campaign: Campaign, spare: int
    ) -> Plan[None]:
        """Simulate derivatives at the start, and again once the peak is known and has settled."""
        problem, is_due = self._problem, round_number in _ROUNDS_WITH_DERIVATIVES
        # The posterior from some parameters' scores would never settle while their point moved.
        self.holds_its_point = bool(problem.compression.keep) and not is_due
        if not (self._differentiates and is_due) or (self._is_fixed and round_number):
            return
        point = focus.peak if focus else problem.compression.fiducial
        if round_number == 0 and not (
            self._noise.with_theory or (yield from _seed_fixes_noise(campaign, point))
        ):
            log.info("Runs with one seed do not give derivatives here, so a mean model does.")
            self._differentiates = False
            return
        try:
            found = yield from simulated_derivatives(problem, campaign, round_number, point, spare)
        except SbiError as error:
            if self.derivatives is None:
                raise
            log.warning(f"Keeping the earlier compression. {error}")
            return
        self.derivatives = found or self.derivatives
        self.jacobians += [found.jacobian] if found else []

    def __call__(
        self, data: Simulations, focus: Focus | None, memory: SummaryMemory | None
    ) -> Summaries:
        problem, far = self._problem, remoteness(focus, data.theta)
        is_white = bool(problem.declared)
        if not self.compresses:
            linear = self._whole_vector(data)
            known = self._theory_model(data, linear, far)
            return Summaries(linear, linear, data, linear(data.draws), is_white, known)

        noise, draws = compression_noise(problem, data, far)
        point, model = focus.peak if focus else problem.compression.fiducial, None
        if self.holds_its_point and memory and memory.point is not None:
            point = memory.point
        if self.derivatives:
            compression = self.derivatives.compression(noise, problem.prior)
        elif data.theory.size:
            white, start = noise.whiten(data.theory), memory.model if memory else None
            model = fit_vector_model(problem.prior, data.theta, white, far, start)
            compression = modelled_compression(model, problem.prior, point, noise)
        else:
            mean, draws = self._noisy_mean(data, draws, noise, far)
            compression = modelled_compression(mean, problem.prior, point, noise)
        linear, point = self._scores(compression, data, far), compression.fiducial
        known = self._theory_model(data, linear, far)
        if known is None and data.theory.size:
            known = compression.linear_prediction(linear)
        elif known is None and self.derivatives:  # they are exact, but their mean is a noisy draw
            near = far <= np.median(far)
            slope = (data.theta[near] - point) @ compression.jacobian
            centred = replace(compression, mean=np.mean(draws[near, 0] - slope, axis=0))
            known = centred.linear_prediction(linear)
        discarded = None if self.scores_only else Discarded.by(linear, noise)
        memory = SummaryMemory(point, model)
        return Summaries(
            linear, linear, data, linear(draws), is_white, known, discarded, compression, memory
        )

    def _scores(
        self, compression: ScoreCompression, data: Simulations, far: Array
    ) -> LinearSummary:
        problem, noise = self._problem, compression.noise
        if self.scores_only or not data.theory.size:
            choices = problem.compression
            return compression.summary("moped", choices.keep, choices.nuisance)
        scores = compression.directions()
        further = len(problem.prior) + _FURTHER_DIRECTIONS - len(scores)
        white = noise.whiten(data.theory)
        _, directions = principal_directions(white, far, len(problem.prior), scores, 1e-9, further)
        return LinearSummary(noise.weights_for(directions), compression.mean)

    def _whole_vector(self, data: Simulations) -> LinearSummary:
        """Every point, in units near its noise, less any that repeat others or never change."""
        problem, size = self._problem, len(self._problem.observation)
        if law := problem.declared:
            return LinearSummary(law.gaussian.weights_for(np.eye(size)), problem.observation)
        rows = data.draws.reshape(-1, size)
        varies = np.ptp(rows, axis=0) > 1e-12 * np.abs(rows).max(axis=0)
        if not varies.any():
            raise SbiError("Every simulation gives the same data vector.")
        weights = np.eye(size)[varies] / rows.std(axis=0)[varies, None]
        _, spreads, axes = np.linalg.svd(
            (rows - rows.mean(axis=0)) @ weights.T, full_matrices=False
        )
        if not (independent := spreads > 1e-10 * spreads[0]).all():
            weights = axes[independent] @ weights
        return LinearSummary(weights, rows.mean(axis=0))

    def _theory_model(
        self, data: Simulations, transform: LinearSummary, far: Array
    ) -> BatchFunction | None:
        """With one draw for each point, the learner must not see the noise-free vectors."""
        if not data.theory.size or self._noise.count == 1:
            return None
        return fit_vector_model(self._problem.prior, data.theta, transform(data.theory), far)

    def _noisy_mean(
        self, data: Simulations, draws: Array, noise: GaussianNoise, far: Array
    ) -> tuple[BatchFunction, Array]:
        """A model of the whitened mean, and the `draws` as if its slopes had never seen them."""
        prior, near = self._problem.prior, near_posterior(self._problem, far)
        x, white = prior.standardise(data.theta[near]), noise.whiten(data.draws[near].mean(axis=1))
        model, _ = fit_long_mean(x, white, far[near])
        draws = draws.copy()
        draws[near] = noise.colour(unseen_by_slopes(x, white, noise.whiten(draws[near])))
        return lambda theta: model(prior.standardise(theta)), draws


def _seed_fixes_noise(campaign: Campaign, point: Array) -> Plan[bool]:
    first, second = yield from campaign.simulate(
        0, f"{MATCHED} repeat", lambda: np.array([point, point])
    )
    if first.draws is None or second.draws is None:
        return False
    vector = first.draws[0]
    has_counts = np.mean((vector % 1 == 0) & (np.abs(vector) < 1e9)) > 0.1  # they only jump
    return not has_counts and np.allclose(vector, second.draws[0], rtol=1e-8, atol=0)
