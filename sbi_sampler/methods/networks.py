"""The methods whose networks learn the whole dependence on the parameters: npe, nre and nje."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.networks import Pairs, Training
from sbi_sampler.estimators.densities.neural_joint import JointDensity, fit_joint
from sbi_sampler.estimators.densities.neural_posterior import fit_posterior
from sbi_sampler.estimators.densities.neural_ratio import fit_ratio
from sbi_sampler.estimators.lineup import LineUp
from sbi_sampler.methods.focus import Focus, remoteness
from sbi_sampler.methods.learner import Learned, Learner, excess_loss, fitting_error
from sbi_sampler.methods.schedule import Schedule, usual_schedule
from sbi_sampler.methods.summaries.covariance import near_posterior
from sbi_sampler.methods.summaries.draws import noisy, with_a_draw
from sbi_sampler.methods.summaries.network import with_learned_summaries
from sbi_sampler.simulation.table import Simulations

_LEAST_STEPS, _STEPS_A_SIMULATION, _MOST_STEPS = 2000, 1.5, 30_000
_MOST_TESTED = 1024


class NetworkLearner(Learner):
    fit_density: Callable[[Prior, Pairs, Training], Any]

    def choose_schedule(self) -> Schedule:
        return usual_schedule(self.problem, self.summariser.reserve, has_networks=True)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        problem, device = self.problem, self.settings.device
        memory = focus.memory if focus else None
        summaries = self.summariser(with_a_draw(problem, data), focus, memory)
        if not problem.declared:
            summaries = with_learned_summaries(summaries, problem.prior, focus, device, rng)
        data = summaries.data
        near = near_posterior(problem, remoteness(focus, data.theta))
        pairs = Pairs(data.theta, noisy(problem, summaries.draws, rng), data.indices, near)
        # The first fit only has to find the posterior, which the linear start does.
        steps = int(np.clip(_STEPS_A_SIMULATION * len(data), _LEAST_STEPS, _MOST_STEPS))
        density = self.fit_density(problem.prior, pairs, Training(device, rng, steps * bool(focus)))
        _, draws, size = pairs.draws.shape
        is_normalised = isinstance(density, JointDensity)
        return Learned(
            summaries.likelihood(density, problem.observation),
            summaries.memory,
            validation_loss=density.networks.validation_loss if focus else None,
            normalised_for=summaries.stand_for if is_normalised else None,
            log_error=fitting_error(size, len(problem.prior), near.sum() * draws),
        )

    def surprise(self, learned: Learned, fresh: Simulations, rng: np.random.Generator) -> float:
        fresh = with_a_draw(self.problem, fresh.take(slice(_MOST_TESTED)))
        draws = noisy(self.problem, learned.likelihood.summary(fresh.draws[:, :1]), rng)
        line_up = LineUp.of(learned.likelihood.density, draws[:, 0], fresh.theta)
        return excess_loss(-line_up.surprises, 0.0)


class PosteriorLearner(NetworkLearner):
    fit_density = staticmethod(fit_posterior)


class RatioLearner(NetworkLearner):
    fit_density = staticmethod(fit_ratio)


class JointLearner(NetworkLearner):
    fit_density = staticmethod(fit_joint)
