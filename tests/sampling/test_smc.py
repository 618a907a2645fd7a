import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import Target
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.conditional import conditional_draws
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


def test_a_power_law_in_many_dimensions_keeps_its_ends():
    """Each of 19 parameters is tied to the first, whose logarithm is then about a Gaussian."""
    prior = Prior({f"p{i}": (0.2, 5) for i in range(20)})

    def log_likelihood(theta):
        logs = np.log(theta)
        ties = np.sum((logs[:, 1:] + logs[:, :1]) ** 2, axis=1) / 0.004**2
        return -(ties + (logs[:, 0] / 0.15) ** 2) / 2 - logs.sum(axis=1)

    target, rng = Target(prior, log_likelihood), np.random.default_rng(0)
    cold = smc.cool(target, smc.draw_from_prior(target, 1500, rng), 1.0, rng)
    first = np.log(smc.independent_draws(target, cold, 2000, rng).theta[:, 0])
    assert stats.kstest(first / 0.15, "norm").statistic < 0.05


def test_fast_columns_are_drawn_again_along_a_bent_ridge():
    prior = Prior({"slow": (-3, 3), "fast": (-5, 12)})
    target = Target(prior, lambda t: -(t[:, 0] ** 2 + ((t[:, 1] - t[:, 0] ** 2) / 0.05) ** 2) / 2)
    rng = np.random.default_rng(0)
    population = smc.cool(target, smc.draw_from_prior(target, 1500, rng), 0.25, rng)
    start = np.repeat(population.theta[::100], 100, axis=0)
    rows = conditional_draws(target, population, start, np.array([1]), rng)
    assert np.array_equal(rows[:, 0], start[:, 0])
    assert stats.kstest((rows[:, 1] - rows[:, 0] ** 2) / 0.1, "norm").statistic < 0.05
