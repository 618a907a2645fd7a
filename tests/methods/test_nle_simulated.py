"""Noise that is known only through simulations, against exact posteriors."""

import numpy as np
import pytest
from scipy import stats

from sbi_sampler import infer

BOX = [(-2, 2), (-2, 2)]
PRIOR = {"a": BOX[0], "b": BOX[1]}


def curve(theta):
    a, b = np.moveaxis(theta, -1, 0)
    return np.stack([3 * a + b, 2 * b + a**2, a - b], axis=-1)


def test_gaussian_noise_with_a_constant_and_a_repeated_column(exact_samples, distance, width_error):
    def padded(vector):
        return 1e-12 * np.r_[vector, 4.0, vector[0] - vector[1]]

    data = curve(np.array([0.4, -0.3])) + np.array([0.5, -0.2, 0.3])
    posterior = infer(
        PRIOR,
        lambda t, rng: padded(curve(t) + rng.standard_normal(3)),
        padded(data),
        simulations=2000,
    )
    exact = exact_samples(BOX, lambda grid: -np.sum((curve(grid) - data) ** 2, axis=1) / 2)
    assert distance(posterior.samples, exact) < 0.06
    assert width_error(posterior.samples, exact) < 0.12


def test_flows_learn_skewed_noise_that_grows_with_a_parameter(exact_samples, distance, width_error):
    noise, data = stats.lognorm(0.7), curve(np.array([0.4, -0.3])) + np.array([0.6, 1.9, 0.8])

    def simulator(theta, rng):
        return curve(theta) + np.exp(theta[0] / 2) * noise.rvs(3, random_state=rng)

    def log_likelihood(density, grid):
        scale = np.exp(grid[:, :1] / 2)
        return np.sum(density.logpdf((data - curve(grid)) / scale) - np.log(scale), axis=1)

    posterior = infer(PRIOR, simulator, data, simulations=3000)
    exact = exact_samples(BOX, lambda grid: log_likelihood(noise, grid))
    gaussian = exact_samples(
        BOX, lambda g: log_likelihood(stats.norm(noise.mean(), noise.std()), g)
    )
    assert distance(posterior.samples, exact) < 0.07 < 0.14 < distance(gaussian, exact)
    assert width_error(posterior.samples, exact) < 0.12


@pytest.mark.parametrize("uses_seed", [True, False])
def test_a_long_vector_with_no_covariance_or_theory(
    uses_seed, exact_samples, distance, width_error
):
    position = np.linspace(0, 1, 60)
    shapes = np.array([np.sin(3 * position), position**2]) * 3
    covariance = 0.6 ** np.abs(np.subtract.outer(np.arange(60), np.arange(60)))
    factor, private = np.linalg.cholesky(covariance), np.random.default_rng(5)

    def simulator(theta, rng):
        return theta @ shapes + factor @ (rng if uses_seed else private).standard_normal(60)

    data = simulator(np.array([0.5, -0.5]), np.random.default_rng(1))
    weighted = shapes @ np.linalg.inv(covariance)
    exact = exact_samples(
        BOX, lambda g: g @ weighted @ data - np.sum(g @ weighted @ shapes.T * g, axis=1) / 2
    )
    posterior = infer(PRIOR, simulator, data, simulations=4000)
    assert distance(posterior.samples, exact) < 0.1
    assert width_error(posterior.samples, exact) < 0.12


def test_a_network_finds_a_parameter_that_only_changes_the_scatter(
    exact_samples, distance, width_error
):
    def simulator(theta, rng):
        return theta[0] + np.exp(theta[1] / 2) * rng.standard_normal(80)

    def log_likelihood(grid):
        squares = data.var() + (data.mean() - grid[:, 0]) ** 2
        return -40 * (squares * np.exp(-grid[:, 1]) + grid[:, 1])

    data = simulator(np.array([0.3, 0.5]), np.random.default_rng(2))
    posterior = infer(PRIOR, simulator, data, simulations=3000)
    exact = exact_samples(BOX, log_likelihood)
    assert distance(posterior.samples, exact) < 0.1
    assert width_error(posterior.samples, exact) < 0.12


def test_the_papers_recipe(exact_samples, distance, width_error):
    mixing = np.random.default_rng(0).standard_normal((3, 30)) / 4
    data = curve(np.array([0.4, -0.3])) @ mixing
    posterior = infer(
        PRIOR,
        lambda theta, _: curve(theta) @ mixing,
        data,
        covariance=np.eye(30),
        method="paper",
        simulations=3000,
    )
    exact = exact_samples(BOX, lambda grid: -np.sum((curve(grid) @ mixing - data) ** 2, 1) / 2)
    assert posterior.simulations == 3000
    assert distance(posterior.samples, exact) < 0.07
    assert width_error(posterior.samples, exact) < 0.12


def test_one_draw_hides_the_noise_free_vector_from_the_learner():
    options = {"covariance": np.eye(3), "simulations": 200}
    exact, noisy = (
        infer(PRIOR, lambda theta, _: curve(theta), np.zeros(3), **options, **draws)
        for draws in ({}, {"noise_draws": 1})
    )

    def error(posterior):
        return np.std(posterior.log_likelihood + np.sum(curve(posterior.samples) ** 2, axis=1) / 2)

    assert error(exact) < 0.002 < 0.02 < error(noisy) < 0.5
