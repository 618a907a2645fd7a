import tracemalloc

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from sbi_sampler.core.priors import Prior
from sbi_sampler.simulation.design import closest_distance, latin_hypercube, maximin_hypercube


@pytest.mark.parametrize("size", [1, 2, 37])
def test_each_stratum_holds_one_point_at_its_centre(size):
    prior = Prior({"flat": (2, 5), "gaussian": stats.norm(1, 3)})
    theta = latin_hypercube(prior, size, np.random.default_rng(0))
    for marginal, column in zip(prior.marginals, theta.T, strict=True):
        np.testing.assert_allclose(np.sort(marginal.cdf(column)), (np.arange(size) + 0.5) / size)


@pytest.mark.parametrize("size", [50, 900])
def test_the_closest_distance_is_exact(size):
    points = np.random.default_rng(size).random((size, 4))
    assert closest_distance(points) == pytest.approx(pdist(points).min())


def test_points_are_farther_apart_than_in_most_hypercubes():
    rng, centres = np.random.default_rng(0), (np.arange(60) + 0.5) / 60
    plain = [pdist(rng.permuted(np.tile(centres, (5, 1)), axis=1).T).min() for _ in range(100)]
    assert pdist(maximin_hypercube(5, 60, rng)).min() > np.quantile(plain, 0.9)


def test_a_large_hypercube_needs_little_memory():
    tracemalloc.start()
    cube = maximin_hypercube(12, 24_000, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cube.shape == (24_000, 12)
    assert peak < 50e6
