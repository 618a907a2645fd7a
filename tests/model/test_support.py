"""A likelihood that is multiplied with others must not invent probability."""

import numpy as np
import pytest
from scipy import special

from sbi_sampler import infer
from sbi_sampler.core.target import Target
from sbi_sampler.model.support import SupportedLikelihood
from sbi_sampler.sampling import smc

SIGMA = 0.15
PRIOR = dict.fromkeys("abcde", (-2, 2))


def curved(theta, rng=None):
    return np.sinh(1.2 * theta) + 0.3 * np.roll(theta, 1, axis=-1) ** 2


def exact(theta):
    return -np.sum(curved(theta) ** 2 / SIGMA**2 + np.log(2 * np.pi * SIGMA**2), axis=1) / 2


@pytest.fixture(scope="module")
def run():
    return infer(PRIOR, curved, np.zeros(5), covariance=SIGMA**2 * np.eye(5), samples=4000)


@pytest.fixture(scope="module")
def supported(run):
    return SupportedLikelihood(run.model)


def test_the_runs_own_posterior_is_untouched(run, supported):
    values, strain = supported.with_strain(run.samples)
    assert np.mean(strain > 1) < 0.002
    assert np.allclose(values[strain <= 1], run.log_likelihood[strain <= 1])


def test_it_is_zero_outside_the_trained_prior(supported):
    values, strain = supported.with_strain(np.array([[2.01, 0, 0, 0, 0], [0, np.nan, 0, 0, 0]]))
    assert (values == -np.inf).all() and (strain > 1).all()


def test_a_pull_into_the_tails_finds_no_invented_probability(run, supported):
    rng = np.random.default_rng(0)
    theta = rng.uniform(-1.5, 1.5, (4000, 5))
    bare, lowered = run.model.log_likelihood(theta) - exact(theta), supported(theta) - exact(theta)
    assert np.mean(bare > 3) > 0.1 and np.mean(lowered > 3) < 0.01

    pulled = theta[np.argmax(bare)] + 0.02 * rng.standard_normal((2000, 5))
    truth = special.logsumexp(exact(pulled))
    assert special.logsumexp(run.model.log_likelihood(pulled)) > truth + 10
    assert special.logsumexp(supported(pulled)) < truth + 1
    assert (supported.with_strain(pulled)[1] > 1).all()


def test_the_stated_error_matches_the_real_one(run, supported):
    rng, target = np.random.default_rng(0), Target(run.model.prior, exact)
    theta = smc.cool(target, smc.draw_from_prior(target, 1000, rng), 0.2, rng).theta
    pulls = (run.model.log_likelihood(theta) - exact(theta)) / supported.support.error(theta)
    assert 0.3 < np.sqrt(np.mean(pulls**2)) < 2


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_plane_is_not_trusted_beyond_its_simulations(is_declared):
    """Past 0.8 the model could do anything, and the bare likelihood cannot know."""
    rng = np.random.default_rng(0)
    theta = rng.uniform(-0.8, 0.8, (40 if is_declared else 400, 2))
    vectors = theta if is_declared else theta + SIGMA * rng.standard_normal(theta.shape)
    covariance = SIGMA**2 * np.eye(2) if is_declared else None
    run = infer({"a": (-4, 4), "b": (-4, 4)}, (theta, vectors), [0, 0], covariance=covariance)
    supported = SupportedLikelihood(run.model)
    assert np.mean(supported.with_strain(run.samples)[1] > 1) < 0.002

    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    for direction in np.column_stack([np.cos(angles), np.sin(angles)]):
        ray = np.outer(np.linspace(0.3, 3.9, 37), direction)
        values, strain = supported.with_strain(ray)
        assert strain[0] < 1 and (strain[15:] > 1).all()
        assert values[22] < run.model.log_likelihood(ray)[22] - 20
        assert (np.diff(values) < 0).all()  # so a walker finds its way in
