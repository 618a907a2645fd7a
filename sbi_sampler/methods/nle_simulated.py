"""The default method for noisy simulations: compress, learn the mean, then learn the scatter."""

import numpy as np

from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.neural_compressor import NeuralCompressor
from sbi_sampler.estimators.densities.residual_likelihood import NoisySummaries, ResidualLearner
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.learner import Focus, Learned, excess_loss, remoteness
from sbi_sampler.methods.schedule import choose_schedule
from sbi_sampler.methods.summaries.network import with_learned_summaries
from sbi_sampler.methods.summaries.scores import Summariser
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations


class NoisyLearner:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem = problem
        self._summariser = Summariser(problem, is_fixed=settings.compression == "fixed")
        self.schedule = choose_schedule(
            problem, settings, differentiates=self._summariser.differentiates
        )
        self._residuals = ResidualLearner(problem.prior, settings.device)
        self._network = NeuralCompressor(settings.device)

    def prepare(self, round_number: int, focus: Focus | None, campaign: Campaign) -> None:
        spare = self.schedule.least if round_number == 0 else 0
        self._summariser.prepare(round_number, focus, campaign, spare)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        summaries = self._summariser(data, focus)
        if focus:
            far = focus.remoteness(summaries.data.theta)
            summaries = with_learned_summaries(
                summaries, self._network, self._problem.prior, far, rng
            )
        data = summaries.data
        density = self._residuals.fit(
            NoisySummaries(
                data.theta,
                summaries.draws,
                data.indices,
                remoteness(focus, data.theta),
                expect_white=summaries.is_white,
                known_mean=summaries.known_mean,
            ),
            rng,
            # Across a whole prior, flows would learn the mean's error.
            allow_flows=focus is not None,
        )

        def surprise(fresh: Simulations) -> float:
            log_probs = density.log_prob(summaries.transform(fresh.draws[:, 0]), fresh.theta)
            return excess_loss(log_probs, density.validation_loss)

        likelihood = summaries.likelihood(density, self._problem.observation)
        return Learned(
            likelihood,
            surprise,
            validation_loss=density.validation_loss - likelihood.offset,
            normalised_for=summaries.stand_for,
            log_error=density.log_error,
        )
