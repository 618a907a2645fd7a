"""Declared Gaussian noise, against exact posteriors."""

import numpy as np
import pytest
from scipy import special, stats

from sbi_sampler import infer

TIMES = np.linspace(0, 1, 30)

SHAPES = {
    "banana": (
        [(-3, 3), (-2, 9)],
        lambda a, b: np.stack([a, 5 * (b - a**2)], -1),
        (0.5, 0.3),
    ),
    "four modes": (
        [(-3, 3), (-3, 3)],
        lambda a, b: np.stack([3 * a**2, 4 * np.cos(b), a / 2], -1),
        (1.5, 1.2),
    ),
    "oscillation": (
        [(0.2, 3), (1, 25)],
        lambda a, b: a[..., None] * np.sin(b[..., None] * TIMES),
        (2.0, 11.0),
    ),
    "power law in a wide prior": (
        [(0.1, 10), (-3, 3)],
        lambda a, b: 3 * a[..., None] * (0.5 + 2 * TIMES) ** b[..., None],
        (1.0, -1.0),
    ),
    "corner of the prior": (
        [(0, 1), (0, 1)],
        lambda a, b: np.stack([20 * a + 5 * b, 10 * np.exp(b)], -1),
        (0.0, 1.0),
    ),
    "ignored parameter": (
        [(-1, 1), (3, 4)],
        lambda a, b: np.stack([10 * a, 0 * b + 7], -1),
        (0.2, 3),
    ),
    "one parameter": ([(0, 5)], lambda a: np.exp(a)[..., None], (2.0,)),
}


def named(ranges):
    return {f"p{index}": limits for index, limits in enumerate(ranges)}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_run_stops_by_itself_at_the_exact_posterior(shape, exact_samples, distance):
    ranges, model, truth = SHAPES[shape]
    data = model(*np.array(truth, float))
    posterior = infer(named(ranges), lambda t, _: model(*t), data, covariance=np.eye(len(data)))
    exact = exact_samples(ranges, lambda grid: -np.sum((model(*grid.T) - data) ** 2, axis=1) / 2)
    assert posterior.converged
    assert posterior.simulations < 400
    assert distance(posterior.samples, exact) < 0.035


def linear_problem(parameters, points, precision, seed=0):
    rng = np.random.default_rng(seed)
    design = precision * rng.standard_normal((points, parameters)) / np.sqrt(points)
    data = design @ rng.standard_normal(parameters) + rng.standard_normal(points)
    covariance = np.linalg.inv(design.T @ design + np.eye(parameters))
    exact = rng.multivariate_normal(covariance @ design.T @ data, covariance, 20_000)
    return {f"p{i}": stats.norm() for i in range(parameters)}, design, data, exact


@pytest.mark.parametrize("options", [{}, {"mode": "batch"}, {"compression": "fixed"}])
def test_a_posterior_a_thousand_times_narrower_than_the_prior(options, distance):
    prior, design, data, exact = linear_problem(5, 40, precision=1000)
    posterior = infer(prior, lambda t, _: design @ t, data, covariance=np.eye(40), **options)
    assert distance(posterior.samples, exact) < 0.035


def test_a_narrow_posterior_of_a_nonlinear_model(distance):
    prior, design, data, exact = linear_problem(4, 20, precision=300)
    posterior = infer(prior, lambda t, _: design @ np.sinh(t), data, covariance=np.eye(20))
    assert posterior.converged
    assert distance(np.sinh(posterior.samples), exact) < 0.035


def test_units_do_not_change_the_posterior(distance):
    ranges, model, truth = SHAPES["banana"]
    data, units = model(*np.array(truth)), np.array([2e-9, 1e6])
    plain = infer(named(ranges), lambda t, _: model(*t), data, covariance=np.eye(2))
    scaled = infer(
        named(np.array(ranges) * units[:, None]),
        lambda t, _: 1e-12 * model(*t / units),
        1e-12 * data,
        covariance=1e-24 * np.eye(2),
    )
    assert distance(scaled.samples / units, plain.samples) < 0.035


def test_the_learned_likelihood_is_that_of_the_whole_vector():
    prior, design, data, _ = linear_problem(3, 50, precision=5)
    posterior = infer(prior, lambda t, _: design @ t, data, covariance=np.eye(50))
    exact = stats.norm.logpdf(posterior.samples @ design.T - data).sum(axis=1)
    np.testing.assert_allclose(posterior.log_likelihood, exact, atol=1e-3)


FAILURES = {
    "a cut through the peak": lambda a, b: np.where(a + b / 2 < 0.2, 0.0, -np.inf),
    "a hole": lambda a, b: np.where((a - 0.8) ** 2 + b**2 > 0.7, 0.0, -np.inf),
    "a smooth chance": lambda a, b: special.log_expit(-1.5 * a),
    "random": lambda a, b: np.log(0.7) + 0 * a,
}


@pytest.mark.parametrize("kind", FAILURES)
def test_the_chance_of_failure_multiplies_the_likelihood(kind, exact_samples, distance):
    log_success, ranges = FAILURES[kind], [(-4, 4), (-4, 4)]

    def simulator(theta, rng):
        return theta if np.log(rng.random()) < log_success(*theta) else np.nan

    posterior = infer(named(ranges), simulator, [0, 0], covariance=np.eye(2), simulations=1000)
    exact = exact_samples(ranges, lambda grid: log_success(*grid.T) - np.sum(grid**2, axis=1) / 2)
    assert posterior.failures > 0
    assert np.mean(np.isinf(log_success(*posterior.samples.T))) < 0.015
    assert distance(posterior.samples, exact) < 0.045


def test_a_run_that_is_cut_short_says_what_to_do():
    ranges, model, truth = SHAPES["oscillation"]
    data = model(*np.array(truth))
    posterior = infer(
        named(ranges), lambda t, _: model(*t), data, covariance=np.eye(30), simulations=16
    )
    assert not posterior.converged
    assert "NOT CONVERGED" in posterior.verdict
    assert "simulations = 32" in posterior.verdict


@pytest.mark.parametrize("options", [{}, {"mode": "batch"}, {"compression": "fixed"}])
def test_the_budget_is_a_cap_on_every_call(options):
    prior, design, data, _ = linear_problem(3, 30, precision=5)
    calls = []

    def simulator(theta, _):
        calls.append(theta)
        return design @ theta

    posterior = infer(prior, simulator, data, covariance=np.eye(30), simulations=61, **options)
    assert len(calls) == posterior.simulations == 61
