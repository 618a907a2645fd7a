import json

import numpy as np
import pytest
from scipy import special, stats

from sbi_sampler.core.prior_records import prior_from_record, prior_to_record, tabulated, truncated
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import derive_seed
from sbi_sampler.core.target import Target
from sbi_sampler.sampling import smc

MARGINALS = {
    "flat": stats.uniform(2e-9, 1e-9),
    "gaussian": stats.truncnorm(-1, 5, 3.0, 0.5),
    "exponential": stats.truncexpon(4, 0, 2),
    "log": stats.loguniform(1e-4, 10),
    "table": tabulated(np.arange(6.0), [0, 1, 3, 2, 0]),
}


def test_the_normal_table_is_the_inverse_cdf():
    prior, normal = Prior(MARGINALS), np.random.default_rng(0).standard_normal((2000, 5))
    error = prior.from_normal(normal) - prior.from_unit(special.ndtr(normal))
    assert np.abs(error / prior.std).max() < 1e-3


def test_no_normal_point_leaves_the_prior():
    prior = Prior(MARGINALS)
    theta = prior.from_normal(np.outer([-50, -8, 8, 50], np.ones(5)))
    assert np.all((prior.lower <= theta) & (theta <= prior.upper))


def test_standard_coordinates_have_unit_variance_and_straighten_a_log_prior():
    prior = Prior(MARGINALS)
    x = prior.standardise(prior.from_unit(np.random.default_rng(0).random((20_000, 5))))
    np.testing.assert_allclose(x.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(x.std(axis=0), 1, atol=0.03)
    assert abs(stats.skew(x[:, 3])) < 0.05
    assert np.isfinite(prior.standardise(-np.ones((1, 5)))).all()


def test_a_prior_survives_being_stored():
    prior, unit = Prior(MARGINALS), np.random.default_rng(0).random((500, 5))
    again = prior_from_record(json.loads(json.dumps(prior_to_record(prior))))
    assert again.names == prior.names
    assert np.abs((again.from_unit(unit) - prior.from_unit(unit)) / prior.std).max() < 2e-3


@pytest.mark.parametrize("name", MARGINALS)
def test_a_truncated_prior_keeps_its_shape(name):
    marginal = MARGINALS[name]
    cut = truncated(marginal, *marginal.ppf([0.2, 0.7]))
    np.testing.assert_allclose(cut.cdf(marginal.ppf([0.2, 0.3, 0.7])), [0, 0.2, 1], atol=1e-3)


def stored(marginal):
    return prior_from_record(json.loads(json.dumps(prior_to_record(Prior({"a": marginal})))))


GAUSSIANS = {
    "whole": stats.norm(1, scale=2),
    "cut": stats.truncnorm(-1e5, 1e5, 1, 2),
    "limited": truncated(stats.norm(loc=1, scale=2), -2e5, np.inf),
}


@pytest.mark.parametrize("name", GAUSSIANS)
def test_a_gaussian_has_no_wall(name):
    prior, normal = stored(GAUSSIANS[name]), np.c_[[-1e4, -300, -15, -7.5, 8.5, 50, 300, 1e4]]
    np.testing.assert_allclose((prior.from_normal(normal) - 1) / 2, normal, rtol=1e-4)
    np.testing.assert_allclose(prior.to_normal(1 + 2 * normal), normal, rtol=1e-4)


@pytest.mark.parametrize("marginal", [stats.expon(), truncated(stats.expon(), 0, 1e4)])
def test_an_exponential_has_no_wall(marginal):
    theta = np.c_[[15.0, 50, 300, 5000]]
    found = stored(marginal).from_normal(-special.ndtri_exp(-theta))
    np.testing.assert_allclose(found, theta, rtol=1e-5)


def test_a_far_end_of_a_gaussian_is_where_it_was_put():
    marginal, theta = stats.truncnorm(-3, 300), 300 - np.c_[[0.1, 0.01, 1e-3, 1e-5]]
    found = Prior({"a": marginal}).from_normal(-special.ndtri_exp(marginal.logsf(theta)))
    np.testing.assert_allclose(300 - found, 300 - theta, rtol=0.03)


def test_a_gaussian_can_be_limited_to_its_far_tail():
    cut = truncated(stats.truncnorm(-100, 100), 50, 60)
    assert stored(cut).from_normal(np.zeros((1, 1))) == pytest.approx(50 + np.log(2) / 50, abs=1e-4)


def test_a_table_keeps_its_far_tail():
    edges = np.linspace(-30, 30, 6001)
    prior = stored(tabulated(edges, stats.norm.pdf(edges[1:] - 0.005)))
    normal = np.c_[[-25, -9, 7.5, 9, 25]]
    np.testing.assert_allclose(prior.from_normal(normal), normal, atol=2e-3)


def test_the_map_is_monotone_inside_and_the_same_in_tensorflow():
    import tensorflow as tf

    prior = Prior(MARGINALS | GAUSSIANS | {"unit": (0, 1), "horns": stats.beta(0.5, 0.5)})
    normal = np.outer(np.sinh(np.linspace(-20, 20, 40_001)), np.ones(len(prior)))
    theta = prior.from_normal(normal)
    assert (np.diff(theta, axis=0) >= 0).all() and prior.contains(theta).all()
    assert np.isfinite(prior.to_normal(theta)).all()
    traced = tf.function(prior.from_normal, jit_compile=True)(tf.constant(normal))
    np.testing.assert_allclose(traced, theta, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("marginal", "measured", "mean", "sigma"),
    [
        (stats.norm(), 30, 15, 0.5**0.5),
        (stats.truncnorm(-200, 200), -100, -50, 0.5**0.5),
        (stats.truncexpon(1000), 301, 300, 1),
    ],
)
def test_smc_reaches_a_far_posterior(marginal, measured, mean, sigma):
    target = Target(Prior({"a": marginal}), lambda theta: -((theta[:, 0] - measured) ** 2) / 2)
    rng = np.random.default_rng(0)
    start = smc.cool(target, smc.draw_from_prior(target, 300, rng), 1.0, rng)
    theta = smc.independent_draws(target, start, 3000, rng).theta
    assert (theta.mean(), theta.std()) == pytest.approx((mean, sigma), abs=0.07 * sigma)


def test_a_gap_gets_no_rows():
    table = tabulated([0, 1, 1.0001, 2, 3, 4.5], [1, 0, 3, 0, 0.5])
    normal = np.linspace(-9, 9, 400_001)[:, None]
    for prior in (Prior({"a": table}), stored(table), stored(truncated(table, 0.5, 4))):
        theta = prior.from_normal(normal)
        assert not (((theta > 1) & (theta < 1.0001)) | ((theta > 2) & (theta < 3))).any()
        np.testing.assert_allclose(prior.marginals[0].cdf(theta), special.ndtr(normal), atol=1e-6)
    assert truncated(table, 2.1, 2.9) is None


def test_seeds_fit_a_datablock_and_differ():
    seeds = {derive_seed(seed, "simulation", index) for seed in range(20) for index in range(50)}
    assert len(seeds) == 1000
    assert max(seeds) < 2**31
