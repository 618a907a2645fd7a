import json

import numpy as np
import pytest
from scipy import special, stats

from sbi_sampler.core.prior_records import prior_from_record, prior_to_record, tabulated, truncated
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import derive_seed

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


def test_seeds_fit_a_datablock_and_differ():
    seeds = {derive_seed(seed, "simulation", index) for seed in range(20) for index in range(50)}
    assert len(seeds) == 1000
    assert max(seeds) < 2**31
