import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import Target
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.peak import find_peak


def sample(target, size, seed=0):
    rng = np.random.default_rng(seed)
    population = smc.cool(target, smc.draw_from_prior(target, 1500, rng), 1.0, rng)
    return smc.independent_draws(target, population, size, rng)


def box(dimensions):
    return Prior({str(index): (-10, 10) for index in range(dimensions)})


@pytest.mark.parametrize("dimensions", [1, 12])
def test_a_correlated_gaussian_and_its_peak(dimensions):
    covariance = 0.01 * 0.9 ** np.abs(np.subtract.outer(*[np.arange(dimensions)] * 2))
    density = stats.multivariate_normal(np.ones(dimensions), covariance)
    target = Target(box(dimensions), lambda theta: density.logpdf(theta).reshape(-1))
    draws = sample(target, 5000)
    chi2 = 2 * (density.logpdf(density.mean) - draws.log_likelihood)
    assert stats.kstest(chi2, stats.chi2(dimensions).cdf).statistic < 0.025
    assert len(np.unique(draws.theta, axis=0)) > 4990
    np.testing.assert_allclose(find_peak(target, draws.theta, draws.log_likelihood), 1, atol=0.01)


def test_separate_modes_get_their_weights():
    def log_likelihood(theta):
        wide, narrow = stats.norm(-4, 0.6).logpdf(theta), stats.norm(5, 0.3).logpdf(theta)
        return np.logaddexp(np.log(0.25) + wide.sum(axis=1), np.log(0.75) + narrow.sum(axis=1))

    assert np.mean(sample(Target(box(3), log_likelihood), 5000).theta[:, 0] > 0) == pytest.approx(
        0.75, abs=0.02
    )


def test_means_scatter_as_those_of_independent_rows():
    def banana(theta):
        return -(theta[:, 0] ** 2) / 2 - (theta[:, 1] - theta[:, 0] ** 2 / 2) ** 2 / 0.2

    means = [sample(Target(box(2), banana), 4000, seed).theta[:, 0].mean() for seed in range(25)]
    assert stats.chi2(25).sf(4000 * np.sum(np.square(means))) > 0.005
