"""The default method for noisy simulations: compress, learn the mean, then learn the scatter."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.neural_compressor import NeuralCompressor
from sbi_sampler.estimators.residual_likelihood import NoisySummaries, ResidualLearner
from sbi_sampler.workflow.campaign import Campaign, Simulations
from sbi_sampler.workflow.learned_summaries import with_learned_summaries
from sbi_sampler.workflow.learner import Focus, Learned, excess_loss, remoteness
from sbi_sampler.workflow.problem import Problem
from sbi_sampler.workflow.schedule import choose_schedule
from sbi_sampler.workflow.settings import Settings
from sbi_sampler.workflow.summaries import Summariser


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
        data, observed = summaries.data, summaries.transform(self._problem.observation)

        def departure(values: Array, theta: Array) -> Array:
            return values - summaries.known_mean(theta)[:, None] if summaries.known_mean else values

        likelihood = self._residuals.fit(
            NoisySummaries(
                data.theta,
                departure(summaries.draws, data.theta),
                data.indices,
                remoteness(focus, data.theta),
                expect_white=summaries.is_white,
                expect_zero=summaries.known_mean is not None,
            ),
            rng,
            # Across a whole prior, flows would learn the mean's error.
            allow_flows=focus is not None,
        )

        def log_prob(values: Array, theta: Array) -> Array:
            rows = np.broadcast_to(values, (len(theta), len(observed)))
            return likelihood.log_prob(departure(rows[:, None], theta)[:, 0], theta)

        def surprise(fresh: Simulations) -> float:
            log_probs = log_prob(summaries.transform(fresh.draws[:, 0]), fresh.theta)
            return excess_loss(log_probs, likelihood.validation_loss)

        return Learned(
            lambda theta: log_prob(observed, theta),
            surprise,
            validation_loss=likelihood.validation_loss,
        )
