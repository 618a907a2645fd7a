"""The methods whose networks learn the whole dependence on the parameters: npe, nre and nje."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.density import Density
from sbi_sampler.estimators.densities.networks import Pairs, Training
from sbi_sampler.estimators.densities.neural_compressor import NeuralCompressor
from sbi_sampler.estimators.densities.neural_joint import JointDensity, fit_joint
from sbi_sampler.estimators.densities.neural_posterior import fit_posterior
from sbi_sampler.estimators.densities.neural_ratio import fit_ratio
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.learner import Focus, Learned, excess_loss, remoteness
from sbi_sampler.methods.schedule import choose_schedule
from sbi_sampler.methods.summaries.covariance import near_posterior
from sbi_sampler.methods.summaries.draws import noisy, summariser_for, with_a_draw
from sbi_sampler.methods.summaries.network import with_learned_summaries
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations

FITS: dict[str, Callable[[Prior, Pairs, Training], Any]] = {
    "npe": fit_posterior,
    "nre": fit_ratio,
    "nje": fit_joint,
}
_LEAST_STEPS, _STEPS_A_SIMULATION, _MOST_STEPS = 2000, 1.5, 30_000
_CANDIDATES, _MOST_TESTED = 32, 1024


class NetworkLearner:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._device, self._fit = problem, settings.device, FITS[settings.method]
        self._summariser = summariser_for(problem, settings)
        self.schedule = choose_schedule(
            problem, settings, differentiates=self._summariser.differentiates
        )
        self._compressor = NeuralCompressor(settings.device)

    def prepare(self, round_number: int, focus: Focus | None, campaign: Campaign) -> None:
        spare = self.schedule.least if round_number == 0 else 0
        self._summariser.prepare(round_number, focus, campaign, spare)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        problem = self._problem
        summaries = self._summariser(with_a_draw(problem, data), focus)
        if focus and not problem.noise_is_declared:
            far = focus.remoteness(summaries.data.theta)
            summaries = with_learned_summaries(summaries, self._compressor, problem.prior, far, rng)
        data = summaries.data
        near = near_posterior(problem, remoteness(focus, data.theta))
        pairs = Pairs(data.theta, noisy(problem, summaries.draws, rng), data.indices, near)
        # The first fit only has to find the posterior, which the linear start does.
        steps = int(np.clip(_STEPS_A_SIMULATION * len(data), _LEAST_STEPS, _MOST_STEPS))
        density = self._fit(problem.prior, pairs, Training(self._device, rng, steps * bool(focus)))
        likelihood, seed = summaries.likelihood(density, problem.observation), rng.integers(2**63)

        def surprise(fresh: Simulations) -> float:
            fresh = with_a_draw(problem, fresh.take(slice(_MOST_TESTED)))
            draws = likelihood.summary(fresh.draws[:, :1])
            draws = noisy(problem, draws, np.random.default_rng(seed))
            return _mistaken_identity(density, draws[:, 0], fresh.theta)

        loss = density.networks.validation_loss if focus else None
        if not isinstance(density, JointDensity):
            return Learned(likelihood, surprise, validation_loss=loss)
        return Learned(
            likelihood,
            surprise,
            validation_loss=loss,
            normalised_for=summaries.stand_for,
            log_error=_log_error(pairs),
        )


def _mistaken_identity(density: Density, summaries: Array, theta: Array) -> float:
    """Each simulation picks its parameters from a line-up. Is it wrong more often than it expects?

    This needs no normalisation, and holds wherever the parameters were drawn from.
    """
    count = len(theta)
    candidates = (np.arange(count) + np.arange(min(_CANDIDATES, count))[:, None]) % count
    logits = np.array([density.log_prob(summaries, theta[rows]) for rows in candidates])
    log_probs = special.log_softmax(np.nan_to_num(logits, nan=-1e30, neginf=-1e30), axis=0)
    return excess_loss(log_probs[0] - np.sum(np.exp(log_probs) * log_probs, axis=0), 0.0)


def _log_error(pairs: Pairs) -> float:
    """The error that the members share: each fitted number adds 1 / rows to its square."""
    (_, draws, size), parameters = pairs.draws.shape, pairs.theta.shape[1]
    return float(np.sqrt(size * (size + 3 * parameters + 4) / (pairs.near.sum() * draws)))
