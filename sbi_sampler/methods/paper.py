"""`method = paper`: the recipe of Lin et al. (2023), where the flows learn everything."""

import functools
import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.settings import Settings
from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.estimators.densities.flow_density import (
    FlowDensity,
    flow_conditions,
    others_as_normal,
)
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.learner import Focus, Learned, excess_loss
from sbi_sampler.methods.schedule import choose_schedule
from sbi_sampler.methods.summaries.scores import Summariser
from sbi_sampler.simulation.compression import LinearSummary, ScoreCompression
from sbi_sampler.simulation.problem import Problem, exact_log_likelihoods, named_parameters
from sbi_sampler.simulation.table import Simulations, corrections, varies

if TYPE_CHECKING:
    from sbi_sampler.estimators.flows.trainer import Trainer

log = logging.getLogger(__name__)

_DEPTHS = (3, 4, 5, 6, 7, 8)
_SAFETY_FACTOR = 2.0
_PRETRAINING_ROWS = 15_000
_PRETRAINING_SPREAD = 3.0  # in Fisher sigmas


_ALLOWED_DEPARTURE, _ALLOWED_SIGMAS = 0.05, 4.0


class PaperLearner:
    """The flows see the quasi maximum-likelihood estimates rotated so that their noise is white.

    They are conditional on the `parameters` setting alone, so each round draws the other parameters
    from their priors, and the simulations marginalise them.
    """

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._device = problem, settings.device
        is_fixed = settings.compression == "fixed"
        self._summariser = Summariser(problem, is_fixed=is_fixed, scores_only=True)
        self.schedule = choose_schedule(
            problem, settings, differentiates=self._summariser.differentiates
        )
        kept = named_parameters(settings.parameters, problem.prior.names)
        self._kept = np.array(kept) if kept and len(kept) < len(problem.prior) else None
        self._campaign: Campaign | None = None
        self._state: tuple[Trainer, Array, LinearSummary, Array] | None = None

    def prepare(self, round_number: int, focus: Focus | None, campaign: Campaign) -> None:
        self._campaign, spare = campaign, self.schedule.least if round_number == 0 else 0
        if focus and self._kept is not None:  # the peak is anywhere in the others
            peak = self._problem.prior.mean.copy()
            peak[self._kept] = focus.peak[self._kept]
            focus = replace(focus, peak=peak)
        self._summariser.prepare(round_number, focus, campaign, spare)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        prior, summaries = self._problem.prior, self._summariser(self._usable(data), focus)
        data, transform, draws = summaries.data, summaries.linear, summaries.draws[:, 0]
        kept = self._kept
        conditions = flow_conditions(prior, kept, data.theta)
        if self._state is None or len(self._state[2].weights) != draws.shape[1]:
            sizes = draws.shape[1], conditions.shape[1]
            trainer, weights = new_flows(*sizes, _DEPTHS, self._device, rng)
            scale = np.sqrt(draws.std(axis=0).clip(1))
            if compression := self._summariser.compression:
                theta, mock = fisher_draws(compression, transform, prior, rng, kept)
                groups = np.arange(len(theta))
                examples = Examples(mock / scale, flow_conditions(prior, kept, theta), groups)
                weights = trainer.train(
                    weights, examples, rng, learning_rate=2e-3, patience=4, most_steps=1500
                ).weights
        else:
            trainer, weights, earlier, scale = self._state
            transform, draws = _aligned(transform, draws, earlier(data.draws[:, 0]))

        examples = Examples(draws / scale, conditions, data.indices)
        flows = trainer.train(
            weights, examples, rng, learning_rate=1e-3, patience=8, shared_fold=True
        )
        self._state = trainer, flows.weights, transform, scale
        density = FlowDensity(prior, flows, scale, kept)
        loss = flows.validation_loss + np.log(scale).sum()

        def surprise(fresh: Simulations) -> float:
            return excess_loss(density.log_prob(transform(fresh.draws[:, 0]), fresh.theta), loss)

        summaries = replace(summaries, linear=transform, transform=transform)
        likelihood = summaries.likelihood(density, self._problem.observation)
        chance = self._loss_by_chance(data.take(np.isfinite(flows.held_out)), transform)
        return Learned(
            likelihood,
            surprise,
            validation_loss=loss - chance - likelihood.offset,
            normalised_for=summaries.stand_for,
        )

    def _usable(self, data: Simulations) -> Simulations:
        """The rows to learn from. If they cannot marginalise, all parameters become conditions."""
        if self._kept is None:
            return data
        assert self._campaign
        drawn = data.take(np.isin(data.indices, self._campaign.design_indices()))
        if reason := why_not_marginalise(self._problem, self._kept, drawn):
            log.info(f"The flows are conditional on every parameter, because {reason}.")
            self._kept = self._state = None
            return data
        return drawn

    def _loss_by_chance(self, held_out: Simulations, transform: LinearSummary) -> float:
        """What the validation rows' own noise adds to the loss. It is zero on average.

        Taking it from the reported loss removes most of its scatter between rounds and runs.
        """
        if not (self._problem.noise_is_declared and self._problem.has_theory):
            return 0.0
        white = transform(held_out.draws[:, 0]) - transform(held_out.theory)
        return float(np.mean(np.sum(white**2 - 1, axis=1)) / 2)


def new_flows(
    dimensions: int, conditions: int, depths: tuple[int, ...], device: str, rng: np.random.Generator
) -> tuple[Trainer, Array]:
    """Their trainer and initial weights. Runs with one seed and shape compile only once."""
    flow = StackedMaf.random(dimensions, conditions, depths, rng, shaped=False)
    orders = tuple(tuple(map(tuple, layer)) for layer in flow.orders)
    return _trainer(orders, conditions, flow.hidden, device), flow.initial_weights(rng)


@functools.lru_cache(maxsize=4)
def _trainer(orders: tuple, conditions: int, hidden: int, device: str) -> Trainer:
    name = start_tensorflow(device)
    from sbi_sampler.estimators.flows.trainer import Trainer

    layers = tuple(map(np.array, orders))
    members, dimensions = layers[0].shape
    return Trainer(StackedMaf(dimensions, conditions, members, layers, False, hidden), name)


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
    return LinearSummary(
        rotation.T @ transform.weights, transform.mean, offset
    ), draws @ rotation + offset


def why_not_marginalise(problem: Problem, kept: Array, data: Simulations) -> str | None:
    """None if a density of `data` given only the `kept` parameters is their marginal likelihood."""
    exact = exact_log_likelihoods(problem, data)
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
