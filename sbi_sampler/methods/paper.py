"""`method = paper`: the recipe of Lin et al. (2023), where the flows learn everything."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.flow_density import (
    FlowDensity,
    flow_conditions,
    others_as_normal,
)
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.trainers import new_flows, trainer_for
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.learner import Learned, Learner, fitting_error
from sbi_sampler.methods.schedule import Schedule
from sbi_sampler.methods.summaries.scores import SummaryMemory
from sbi_sampler.simulation.compression import LinearSummary, ScoreCompression
from sbi_sampler.simulation.problem import Problem, named_parameters
from sbi_sampler.simulation.records import Plan
from sbi_sampler.simulation.table import Simulations, corrections, varies

log = logging.getLogger(__name__)

_DEPTHS = (3, 4, 5, 6, 7, 8)
_SAFETY_FACTOR = 2.0
_PRETRAINING_ROWS = 15_000
_PRETRAINING_SPREAD = 3.0  # in Fisher sigmas


_ALLOWED_DEPARTURE, _ALLOWED_SIGMAS = 0.05, 4.0


@dataclass(frozen=True)
class _Memory:
    summaries: SummaryMemory
    transform: LinearSummary
    density: FlowDensity


class PaperLearner(Learner):
    """The flows see the quasi maximum-likelihood estimates rotated so that their noise is white.

    They are conditional on the `parameters` setting alone, so each round draws the other parameters
    from their priors, and the simulations marginalise them.
    """

    wants_only_scores = True

    def choose_schedule(self) -> Schedule:
        least, reserve = max(100, 10 * len(self.problem.prior)), self.summariser.reserve
        return Schedule(
            least, 2000, 1000, 0.0, 24_000, 11_000, 0.2, reserve, ((0.5, 1.0),), most_change=3.0
        )

    def plan(self, round_number: int, focus: Focus | None, campaign: Campaign) -> Plan[None]:
        if focus and (kept := self._kept(focus)) is not None:  # the peak is anywhere in the others
            peak = self.problem.prior.mean.copy()
            peak[kept] = focus.peak[kept]
            focus = replace(focus, peak=peak)
        yield from super().plan(round_number, focus, campaign)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        prior, kept, memory = self.problem.prior, self._kept(focus), focus and focus.memory
        if kept is not None:
            if reason := why_not_marginalise(self.problem, kept, data.take(data.is_random)):
                log.info(f"The flows are conditional on every parameter, because {reason}.")
                kept = memory = None
            else:
                data = data.take(data.is_random)
        summaries = self.summariser(data, focus, focus.memory.summaries if focus else None)
        data, transform, draws = summaries.data, summaries.linear, summaries.draws[:, 0]
        conditions = flow_conditions(prior, kept, data.theta)
        if memory and len(memory.transform.weights) == draws.shape[1]:
            flows, scale = memory.density.flows, memory.density.scale
            trainer, weights = trainer_for(flows.network, self.settings.device), flows.weights
            transform, draws = _aligned(transform, draws, memory.transform(data.draws[:, 0]))
        else:
            sizes = draws.shape[1], conditions.shape[1]
            trainer, weights = new_flows(*sizes, _DEPTHS, self.settings.device, rng)
            scale = np.sqrt(draws.std(axis=0).clip(1))
            if compression := summaries.compression:
                theta, mock = fisher_draws(compression, transform, prior, rng, kept)
                groups = np.arange(len(theta))
                examples = Examples(mock / scale, flow_conditions(prior, kept, theta), groups)
                weights = trainer.train(
                    weights, examples, rng, learning_rate=2e-3, patience=4, most_steps=1500
                ).weights

        examples = Examples(draws / scale, conditions, data.indices)
        flows = trainer.train(
            weights, examples, rng, learning_rate=1e-3, patience=8, shared_fold=True
        )
        density = FlowDensity(prior, flows, scale, kept)
        loss = flows.validation_loss + np.log(scale).sum()
        summaries = replace(summaries, linear=transform, transform=transform)
        likelihood = summaries.likelihood(density, self.problem.observation)
        chance = self._loss_by_chance(data.take(np.isfinite(flows.held_out)), transform)
        return Learned(
            likelihood,
            _Memory(summaries.memory, transform, density),
            expected_loss=loss,
            validation_loss=loss - chance - likelihood.offset,
            normalised_for=summaries.stand_for,
            log_error=fitting_error(draws.shape[1], conditions.shape[1], len(draws)),
        )

    def _kept(self, focus: Focus | None) -> Array | None:
        """The parameters that the flows are conditional on, unless that is all of them."""
        if focus:
            return focus.memory.density.kept
        kept = named_parameters(self.settings.parameters, self.problem.prior.names)
        return np.array(kept) if kept and len(kept) < len(self.problem.prior) else None

    def _loss_by_chance(self, held_out: Simulations, transform: LinearSummary) -> float:
        """What the validation rows' own noise adds to the loss. It is zero on average.

        Taking it from the reported loss removes most of its scatter between rounds and runs.
        """
        if not self.problem.declared:
            return 0.0
        white = transform(held_out.draws[:, 0]) - transform(held_out.theory)
        return float(np.mean(np.sum(white**2 - 1, axis=1)) / 2)


def fisher_draws(
    compression: ScoreCompression,
    transform: LinearSummary,
    prior: Prior,
    rng: np.random.Generator,
    kept: Array | None = None,
) -> tuple[Array, Array]:
    """Parameters around the fiducial point, and summaries from a widened Fisher Gaussian.

    Any parameters that are not `kept` come from their priors.
    """
    scales = np.outer(prior.std, prior.std)
    factor = np.linalg.cholesky(compression.parameter_covariance() / scales) * prior.std[:, None]
    normal = rng.standard_normal((_PRETRAINING_ROWS, len(prior)))
    normal *= rng.uniform(1, _PRETRAINING_SPREAD, (_PRETRAINING_ROWS, 1))
    bounds = prior.from_normal(np.array([[-4.0], [4.0]]) * np.ones(len(prior)))
    theta = np.clip(compression.fiducial + normal @ factor.T, *bounds)
    if kept is not None:
        is_kept = np.isin(np.arange(len(prior)), kept)
        theta = np.where(is_kept, theta, prior.from_normal(rng.standard_normal(theta.shape)))
    mean = compression.linear_prediction(transform)(theta)
    return theta, mean + np.sqrt(_SAFETY_FACTOR) * rng.standard_normal(mean.shape)


def _aligned(transform: LinearSummary, draws: Array, earlier: Array) -> tuple[LinearSummary, Array]:
    """Turn and shift new summaries to resemble the earlier ones, so that training can carry on."""
    left, _, right = np.linalg.svd((draws - draws.mean(axis=0)).T @ earlier)
    rotation = left @ right
    offset = (earlier - draws @ rotation).mean(axis=0)
    turned = LinearSummary(rotation.T @ transform.weights, transform.mean, offset)
    return turned, draws @ rotation + offset


def why_not_marginalise(problem: Problem, kept: Array, data: Simulations) -> str | None:
    """None if a density of `data` given only the `kept` parameters is their marginal likelihood."""
    exact = problem.exact_log_likelihoods(data)
    levels = np.zeros(len(data)) if exact is None else exact
    if varies(corrections(data), levels):
        return "the likelihood has terms that are not simulated"
    if not _others_follow_their_priors(problem.prior, kept, data.theta):
        return "the parameters that are not inferred do not follow their priors in the simulations"
    return None


def _others_follow_their_priors(prior: Prior, kept: Array, theta: Array) -> bool:
    """They do not where the pipeline fails, or in stored rounds that inferred other parameters."""
    others, x = others_as_normal(prior, kept, theta), theta[:, kept]
    x = np.c_[np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)]
    moments = np.c_[others.T @ x, others.T @ others / 2] / len(x)
    expected = np.c_[np.zeros((others.shape[1], x.shape[1])), np.eye(others.shape[1]) / 2]
    allowed = _ALLOWED_DEPARTURE + _ALLOWED_SIGMAS / np.sqrt(len(x))
    return bool(np.abs(moments - expected).max() < allowed)
