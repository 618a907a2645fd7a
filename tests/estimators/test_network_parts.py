"""The parts of npe, nre and nje that need no training."""

import numpy as np
import pytest
from scipy import integrate, stats

from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.estimators.densities.networks import Pairs, Training
from sbi_sampler.estimators.densities.neural_posterior import Coordinates, fit_posterior
from sbi_sampler.estimators.densities.prior_test import follows_standard_normal
from sbi_sampler.estimators.flows.ensemble import member_log_probs
from sbi_sampler.estimators.flows.joint import StackedJoint
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.estimators.flows.posterior import StackedPosterior
from sbi_sampler.estimators.flows.ratio import StackedRatio
from sbi_sampler.estimators.regression.linear_fit import fit_linear
from sbi_sampler.estimators.residuals.independent_axes import (
    non_gaussian_axes,
    with_independent_axes,
)

FLOW = StackedMaf.random(2, 3, (2, 2), np.random.default_rng(0), shaped=True, hidden=8)
NETWORKS = {
    "posterior": StackedPosterior(FLOW),
    "ratio": StackedRatio(2, 3, 2, 8),
    "joint": StackedJoint(FLOW),
}


def log_probs(name, weights, x):
    if name == "posterior":
        x = np.c_[x, np.ones_like(x), np.zeros_like(x)]
    return member_log_probs(NETWORKS[name], weights, x, np.tile([0.5, -1, 0.3], (len(x), 1)))


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_starts_as_a_gaussian_and_keeps_its_integral(name):
    rng, axis = np.random.default_rng(0), np.linspace(-12, 12, 161)
    weights, x = NETWORKS[name].initial_weights(rng), rng.uniform(-2, 2, (50, 2))
    assert np.ptp(log_probs(name, weights, x) - normal_log_prob(x)) < 0.02

    moved = weights + 0.04 * rng.standard_normal(weights.shape).astype(np.float32)
    assert np.ptp(log_probs(name, moved, x) - normal_log_prob(x)) > 0.5
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    before, after = (
        integrate.trapezoid(np.exp(log_probs(name, w, grid)), axis=1) for w in (weights, moved)
    )
    np.testing.assert_allclose(after, before, rtol=0.01)


def test_independent_axes_find_rotated_skew_and_tails():
    rng = np.random.default_rng(0)
    x, rotation = rng.standard_normal((3000, 2)), stats.ortho_group.rvs(4, random_state=rng)
    noise = np.c_[rng.exponential(size=3000), rng.laplace(size=3000), rng.normal(size=(3000, 2))]
    draws = (x @ rng.standard_normal((2, 4)) + noise @ rotation)[:, None]
    fit = with_independent_axes(fit_linear(x, draws), x, draws)
    found = (rotation @ fit.whitening)[:, non_gaussian_axes(fit, x, draws)]
    assert found.shape == (4, 2)
    assert (np.abs(found[:2]) / np.linalg.norm(found, axis=0)).max(axis=1).min() > 0.98


@pytest.mark.parametrize("seed", range(5))
def test_a_small_crowd_of_points_is_told_from_the_prior(seed):
    rng = np.random.default_rng(seed)
    points, axes = rng.standard_normal((4000, 12)), stats.ortho_group.rvs(12, random_state=rng)
    assert follows_standard_normal(points @ axes.T, axes)
    assert not follows_standard_normal((points + 0.2 * np.eye(12)[7]) @ axes.T, axes)
    points[:120, :3] = 0.2 * points[:120, :3] + 0.3
    assert not follows_standard_normal(points @ axes.T, axes)


def test_traced_coordinates_reach_far_into_the_priors_tails():
    start_tensorflow("cpu")
    import tensorflow as tf

    prior = Prior({"a": stats.norm(), "b": stats.expon(), "c": (0, 1)})
    theta = np.array([[-40.0, 0.5, 0.01], [0.3, 90.0, 0.5], [12.0, 300.0, 0.99]])
    coordinates = Coordinates.around(prior, theta, np.zeros(3, bool))
    theta = np.vstack([theta, [[60.0, 900.0, 0.999999]]])  # beyond the limits
    program = tf.function(lambda rows: coordinates(rows), jit_compile=True, autograph=False)
    traced = program(tf.constant(theta))
    assert traced.numpy()[:, 0] == pytest.approx([-40, 0.3, 12, 13], abs=1e-3)
    assert traced.numpy() == pytest.approx(coordinates(theta), abs=1e-6)


def test_a_prior_with_a_faint_far_tail_is_not_taken_as_compact():
    rng = np.random.default_rng(0)
    faint = stats.rv_histogram(([1e-20, 1], [-50, 0, 1]), density=True).freeze()
    prior, theta = Prior({"flat": (0, 1), "faint": faint}), rng.random((100, 2))
    draws = theta[:, None] + 0.1 * rng.standard_normal((100, 1, 2))
    pairs = Pairs(theta, draws, np.arange(100), np.ones(100, bool))
    density = fit_posterior(prior, pairs, Training("cpu", rng, steps=0))
    assert density.coordinates.is_plain.tolist() == [True, False]
