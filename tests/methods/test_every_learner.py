"""One harness for every method, against exact posteriors.

All its problems have two parameters and three data points, so each network compiles once.
"""

import functools
import itertools
import shutil
from unittest import mock

import numpy as np
import pytest
from scipy import stats

from sbi_sampler import infer, load
from sbi_sampler.inference import rounds
from sbi_sampler.methods.choose import LEARNERS

METHODS = list(LEARNERS)
# The paper's flows learn everything from one noisy draw each, so they need more.
BUDGETS = dict.fromkeys(METHODS, 1000) | {"paper": 3000}
REANALYSING = [method for method in METHODS if method != "paper"]
BOX = [(-2, 2), (-2, 2)]
PRIOR = {"a": BOX[0], "b": BOX[1]}
TRUTHS = np.array([[0.4, -0.3], [-1.5, 1.0], [1.9, -1.9], [1.2, 1.7]])
NOISE = np.array([0.5, -0.2, 0.3])


def mean(theta, bend):
    a, b = np.moveaxis(theta, -1, 0)
    return np.stack([3 * a + b, 2 * b + bend * a**2, a - b], axis=-1)


def bend_for(method):
    """Only `linear` is spared a curve that its Gaussian cannot follow."""
    return 0.0 if method == "linear" else 1.5


@pytest.fixture
def exact(exact_samples):
    def draw(data, bend):
        return exact_samples(BOX, lambda g: -np.sum((mean(g, bend) - data) ** 2, axis=1) / 2)

    return draw


@functools.cache
def amortised(method):
    bend = bend_for(method)
    data = mean(TRUTHS[0], bend) + NOISE
    options = {"method": method, "mode": "amortised", "simulations": 1000, "samples": 500}
    return infer(PRIOR, lambda t, rng: mean(t, bend), data, covariance=np.eye(3), **options)


def long_with_networks(methods):
    quick = ("nle", "linear")
    return [pytest.param(m, marks=[] if m in quick else pytest.mark.long) for m in methods]


@pytest.mark.parametrize("method", long_with_networks(METHODS))
def test_rounds_find_a_posterior_that_the_prior_cuts(
    method, exact, distance, width_error, tmp_path
):
    bend = bend_for(method)
    data = mean(np.array([1.7, -1.9]), bend) + NOISE

    budget, calls = BUDGETS[method], itertools.count(1)

    def simulator(theta, rng):
        if next(calls) == budget - 10:  # as a kill would leave it
            shutil.copytree(tmp_path / "run", tmp_path / "killed")
        return mean(theta, bend) + rng.standard_normal(3)

    def run(name):
        options = {"method": method, "simulations": budget, "samples": 3000, "report": False}
        with mock.patch.object(rounds, "learn_posterior", wraps=rounds.learn_posterior) as fits:
            return infer(PRIOR, simulator, data, folder=tmp_path / name, **options), fits.call_count

    posterior, _ = run("run")
    for name, rounds_to_learn in (("killed", 1), ("run", 0)):
        resumed, fits = run(name)
        assert (fits, resumed.verdict) == (rounds_to_learn, posterior.verdict)
        np.testing.assert_array_equal(resumed.samples, posterior.samples)

    right = exact(data, bend)
    assert len(posterior.rounds) > 2
    assert np.abs(posterior.samples).max() <= 2
    assert np.mean(right[:, 1] < -1.9) > 0.1  # the posterior is piled against this edge
    assert distance(posterior.samples, right) < 0.08
    assert width_error(posterior.samples, right) < 0.12

    if method in ("npe", "nre"):
        assert posterior.evidence is None
    else:
        grid = np.random.default_rng(0).uniform(-2, 2, (400_000, 2))
        log_z = np.log(stats.norm.pdf(mean(grid, bend) - data).prod(axis=1).mean())
        assert posterior.evidence.of == "data"
        assert abs(posterior.evidence.log_z - log_z) < 3 * posterior.evidence.log_z_error < 1.5


@pytest.mark.parametrize("method", REANALYSING)
def test_stored_simulations_from_an_unknown_proposal(method, exact, distance, width_error):
    bend, rng = bend_for(method), np.random.default_rng(1)
    data = mean(TRUTHS[0], bend) + NOISE
    crowd = rng.normal([0.8, 0.1], 0.45, (500, 2)).clip(-2, 2)
    theta = np.vstack([rng.uniform(-2, 2, (100, 2)), crowd])
    stored = theta, mean(theta, bend)
    posterior = infer(PRIOR, stored, data, covariance=np.eye(3), method=method, samples=3000)

    right = exact(data, bend)
    density = 0.2 / 16 + stats.norm.pdf(right, [0.8, 0.1], 0.45).prod(axis=1)
    uncorrected = rng.choice(right, 3000, p=density / density.sum())
    assert distance(posterior.samples, right) < 0.06 < 0.15 < distance(uncorrected, right)
    assert width_error(posterior.samples, right) < 0.1


@pytest.mark.parametrize("method", long_with_networks(REANALYSING))
def test_an_amortised_model_answers_across_the_prior(method, exact, distance, width_error):
    model, bend = amortised(method).model, bend_for(method)
    for data in mean(TRUTHS, bend) + NOISE:
        rows = model.sample(data, 3000)
        assert rows.shape == (3000, 2)
        assert np.abs(rows).max() <= 2
        assert distance(rows, exact(data, bend)) < 0.08
        assert width_error(rows, exact(data, bend)) < 0.12


@pytest.mark.parametrize("method", REANALYSING)
def test_a_model_is_the_same_when_loaded_and_when_traced(method, tmp_path):
    import tensorflow as tf

    model = amortised(method).model
    model.save(tmp_path / "model.npz")
    loaded, theta = load(tmp_path / "model.npz"), model.sample(size=100)
    np.testing.assert_array_equal(loaded.sample(size=100), theta)
    traced = tf.function(loaded.log_likelihood, autograph=False)(tf.constant(theta))
    np.testing.assert_allclose(traced, model.log_likelihood(theta), atol=1e-3)
