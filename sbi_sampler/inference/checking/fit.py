"""A run's goodness of fit, from its declared Gaussian or from its own noisy simulations."""

import numpy as np

from sbi_sampler.checks.goodness_of_fit import (
    GoodnessOfFit,
    Residuals,
    discarded_p_value,
    regressed,
)
from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.pointwise.frames import Frame
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.methods.summaries.derivatives import modelled_compression
from sbi_sampler.simulation.compression import orthonormal_rows
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations

_POSTERIOR_POINTS, _MOCKS = 300, 2000


def declared_fit(problem: Problem, whole: Estimate, rng: np.random.Generator) -> GoodnessOfFit:
    """The summaries are the scores at the peak."""
    law, model = problem.declared, whole.learned.vector_model
    assert law and model
    noise = law.gaussian
    predictions = model(rng.permutation(whole.posterior.theta)[:_POSTERIOR_POINTS])
    mocks = law.white_draws(_MOCKS, rng)
    residuals = Residuals(mocks, noise.whiten(problem.observation) - predictions)
    scores = modelled_compression(model, problem.prior, whole.focus.peak, noise).directions()
    return GoodnessOfFit(
        *_along_and_across(residuals, scores, noise),
        problem.observation,
        noise.colour(predictions.mean(axis=0)),
        np.sqrt(np.diag(noise.covariance)),
    )


def simulated_fit(
    problem: Problem, estimate: Estimate, data: Simulations, rng: np.random.Generator
) -> GoodnessOfFit | None:
    """The mocks are the simulations nearest the posterior. None if they are too few."""
    likelihood, observation, prior = estimate.model.likelihood, problem.observation, problem.prior
    count = min(len(data) // 2, _MOCKS)
    each = min(data.draws.shape[1], max(_MOCKS // max(count, 1), 1))
    is_whole = isinstance(likelihood.summary, Frame)
    size = len(prior) if is_whole else len(likelihood.observed)
    if count * each < 4 * (len(prior) + size) or count < 2 * len(prior) + 8:
        return None
    near = data.take(rng.permutation(np.argsort(estimate.focus.remoteness(data.theta))[:count]))
    # Alternate rows are fitted and tested, so a simulation's draws must all fall on one side.
    count -= count % 2
    vectors = near.draws[:count, :each].transpose(1, 0, 2).reshape(-1, len(observation))
    x = np.tile(prior.standardise(near.theta[:count]), (each, 1))
    at = prior.standardise(rng.permutation(estimate.posterior.theta)[:_POSTERIOR_POINTS])
    residuals, noise, prediction = regressed(x, vectors, at, observation)
    sigma = np.sqrt(np.diag(noise.covariance))
    if is_whole:
        slopes = np.linalg.lstsq(x[::2] - x[::2].mean(axis=0), vectors[::2])[0]
        p_values = _along_and_across(residuals, orthonormal_rows(noise.whiten(slopes)), noise)
        return GoodnessOfFit(*p_values, observation, prediction, sigma)

    summaries, observed = likelihood.summary(vectors), np.tile(likelihood.observed, (len(at), 1))
    summaries_p = regressed(x, summaries, at, likelihood.observed)[0].p_value()
    discarded_p = None
    if estimate.learned.normalised_for != "data" and summaries.shape[1] < len(observation):
        rest, its_noise, _ = regressed(
            np.c_[x, summaries], vectors, np.c_[at, observed], observation
        )
        discarded_p = discarded_p_value(rest, np.empty((0, len(observation))), its_noise)
    return GoodnessOfFit(summaries_p, discarded_p, observation, prediction, sigma)


def _along_and_across(
    residuals: Residuals, scores: Array, noise: GaussianNoise
) -> tuple[float, float | None]:
    rest = discarded_p_value(residuals, scores, noise) if len(scores) < noise.size else None
    return residuals.along(scores).p_value(), rest
