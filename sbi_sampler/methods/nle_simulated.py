"""The default method for noisy simulations: compress, learn the mean, then learn the scatter."""

import numpy as np

from sbi_sampler.estimators.densities.residual_likelihood import NoisySummaries, fit_residuals
from sbi_sampler.methods.focus import Focus, remoteness
from sbi_sampler.methods.learner import Learned, Learner
from sbi_sampler.methods.summaries.network import with_learned_summaries
from sbi_sampler.simulation.table import Simulations


class SimulatedLearner(Learner):
    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        prior, device = self.problem.prior, self.settings.device
        memory, kernel = focus.memory if focus else (None, None)
        summaries = self.summariser(data, focus, memory)
        summaries = with_learned_summaries(summaries, prior, focus, device, rng)
        data = summaries.data
        noisy = NoisySummaries(
            data.theta,
            summaries.draws,
            data.indices,
            remoteness(focus, data.theta),
            expect_white=summaries.is_white,
            known_mean=summaries.known_mean,
        )
        # Across a whole prior, flows would learn the mean's error.
        density = fit_residuals(prior, noisy, kernel, device, rng, allow_flows=focus is not None)
        likelihood = summaries.likelihood(density, self.problem.observation)
        return Learned(
            likelihood,
            (summaries.memory, density.process.kernel),
            expected_loss=density.validation_loss,
            validation_loss=density.validation_loss - likelihood.offset,
            normalised_for=summaries.stand_for,
            log_error=density.log_error,
        )
