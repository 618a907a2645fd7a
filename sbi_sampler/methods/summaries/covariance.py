"""The covariance that score compression weighs the data by."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import linear_residuals
from sbi_sampler.estimators.regression.long_mean import fit_long_mean
from sbi_sampler.estimators.residuals.noise_covariance import estimate_noise
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations

_NEAR = 24.0  # a drop in log-likelihood of about seven sigma


def compression_noise(
    problem: Problem, data: Simulations, remoteness: Array
) -> tuple[GaussianNoise, Array]:
    """The declared covariance or an estimate, and the draws as if it had never seen them."""
    _, count, size = data.draws.shape
    if problem.gaussian and (problem.declared or len(data) * count < 20 * size):
        return problem.gaussian, data.draws
    used = np.ones(len(data), bool)
    if data.theory.size:
        means = data.theory + (data.draws.mean(axis=1) - data.theory).mean(axis=0)
    elif count > 1:
        means = data.draws.mean(axis=1)
    else:
        used = near_posterior(problem, remoteness)
        x, vectors = problem.prior.standardise(data.theta[used]), data.draws[used, 0]
        rough = GaussianNoise(estimate_noise(linear_residuals(x, vectors))[0])
        _, white = fit_long_mean(x, rough.whiten(vectors), remoteness[used])
        means = vectors - rough.colour(white)
    residuals = data.draws[used] - means[:, None]
    covariance, unseen = estimate_noise(residuals.reshape(-1, size))
    draws = data.draws.copy()
    draws[used] = means[:, None] + unseen.reshape(residuals.shape)
    return GaussianNoise(covariance), draws


def near_posterior(problem: Problem, remoteness: Array) -> Array:
    """Farther out a mean model is poor, and its error would pass for noise."""
    return remoteness <= max(np.median(remoteness), 2 * len(problem.prior), _NEAR)
