"""The covariance that score compression weighs the data by."""

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.covariance import estimate_noise, linear_residuals
from sbi_sampler.estimators.gaussian_process import fit_gaussian_process
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.workflow.campaign import Simulations
from sbi_sampler.workflow.problem import Problem


def compression_noise(
    problem: Problem, data: Simulations, remoteness: Array
) -> tuple[GaussianNoise, Array]:
    """The declared covariance or an estimate, and the draws as if it had not been fitted to them."""
    size = len(problem.observation)
    plenty = len(data) * problem.draws >= 20 * size
    if problem.noise and (problem.noise_is_declared or not plenty):
        return problem.noise, data.draws
    if problem.has_theory:
        means = data.theory + (data.draws.mean(axis=1) - data.theory).mean(axis=0)
    elif problem.draws > 1:
        means = data.draws.mean(axis=1)
    else:
        x, vectors = problem.prior.standardise(data.theta), data.draws[:, 0]
        rough = GaussianNoise(estimate_noise(linear_residuals(x, vectors))[0])
        white = rough.whiten(vectors - vectors[0])
        process = fit_gaussian_process(x, white, remoteness, noisy=True)
        means = vectors - rough.colour(process.noise_residuals)
    covariance, residuals = estimate_noise((data.draws - means[:, None]).reshape(-1, size))
    return GaussianNoise(covariance), means[:, None] + residuals.reshape(data.draws.shape)
