"""`method = linear` against analytic answers, and what the other methods refuse."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sbi_sampler import SbiError, infer
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.linear_posterior import LinearDensity
from sbi_sampler.estimators.regression.linear_fit import LinearFit
from sbi_sampler.estimators.residuals.linearity import non_linearity, skewness
from sbi_sampler.methods.choose import choose_learner
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import CompressionChoices, DeclaredNoise, Problem
from sbi_sampler.simulation.student_t import StudentT

SLOPES = np.random.default_rng(0).standard_normal((3, 40))
NORMAL = {name: stats.norm(1, 2) for name in "abc"}


def test_a_long_vector_with_a_normal_prior_has_the_conjugate_posterior_and_evidence():
    covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    marginal = stats.multivariate_normal(SLOPES.sum(axis=0), covariance + 4 * SLOPES.T @ SLOPES)
    data = marginal.rvs(random_state=1)
    posterior = infer(NORMAL, lambda t, _: t @ SLOPES, data, covariance=covariance, method="linear")

    weighted = SLOPES @ np.linalg.inv(covariance)
    spread = np.linalg.inv(weighted @ SLOPES.T + np.eye(3) / 4)
    rows = posterior.model.sample(size=20_000) - spread @ (weighted @ data + 1 / 4)
    white = rows @ np.linalg.cholesky(np.linalg.inv(spread))
    np.testing.assert_allclose(white.T @ white / len(white), np.eye(3), atol=0.04)
    assert posterior.evidence.log_z == pytest.approx(marginal.logpdf(data), abs=0.01)
    assert posterior.evidence.dimensionality == pytest.approx(3, abs=0.3)
    assert posterior.figures["non_linearity"] < 1e-6
    assert posterior.trusted


def test_a_curve_is_reported_and_covered_by_the_error_of_the_evidence():
    def curve(theta):
        return np.stack([5 * theta[..., 0], 2 * theta[..., 1] + 2 * theta[..., 1] ** 2], axis=-1)

    data, prior = np.array([0.3, 0.5]), {"a": (-2, 2), "b": (-2, 2)}
    posterior = infer(prior, lambda t, _: curve(t), data, covariance=np.eye(2), method="linear")
    grid = np.random.default_rng(0).uniform(-2, 2, (400_000, 2))
    log_z = np.log(stats.norm.pdf(curve(grid) - data).prod(axis=1).mean())
    assert posterior.figures["non_linearity"] > 0.5
    assert abs(posterior.evidence.log_z - log_z) < posterior.evidence.log_z_error
    assert not posterior.trusted


@pytest.mark.parametrize("marginal", [stats.uniform(0, 3), stats.expon(), stats.loguniform(0.1, 3)])
def test_direct_draws_follow_the_prior_times_the_gaussian(marginal):
    density = LinearDensity(Prior({"a": marginal}), LinearFit(np.zeros(1), np.eye(1), np.eye(1)))
    rng = np.random.default_rng(0)
    candidates = marginal.rvs(50_000, random_state=rng)
    likelihoods = stats.norm.pdf(candidates - 0.4)
    right = candidates[rng.random(len(candidates)) < likelihoods / stats.norm.pdf(0)]
    rows = density.draw(np.array([0.4]), 5000, rng)
    assert stats.ks_2samp(rows[:, 0], right).pvalue > 0.001

    weights = np.exp(density.weighted_draws(np.array([0.4]), 100_000, rng)[1])
    evidence = np.exp(density.envelope_log_evidence(np.array([0.4]))) * weights.mean()
    assert evidence == pytest.approx(likelihoods.mean(), rel=0.03)


@pytest.mark.parametrize("draws", [0, 1, 8])
@pytest.mark.parametrize("size", [0.0, 1.5])
def test_non_linearity_is_in_sigmas_of_the_noise(draws, size):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4000, 3))
    vectors = (x @ SLOPES[:, :4] + np.outer(size * x[:, 0] * x[:, 1], [0.6, 0.8, 0, 0]))[:, None]
    if draws:
        vectors = 7 * (vectors + rng.standard_normal((len(x), draws, 4)))
    assert non_linearity(x, vectors, is_noise_free=not draws) == pytest.approx(size, abs=0.13)


def test_skewness_is_that_of_the_one_skewed_axis():
    white = np.random.default_rng(0).standard_normal((1500, 3))
    assert skewness(white) < 0.2
    white[:, 0] = (stats.gamma(4).rvs(1500, random_state=0) - 4) / 2
    assert skewness(white) == pytest.approx(np.mean(white[:, 0] ** 3), abs=0.1)


def test_linear_loads_no_tensorflow():
    program = """if True:
        import sys, sbi_sampler
        simulator = lambda theta, rng: theta + rng.standard_normal(1)
        sbi_sampler.infer({"a": (-3, 3)}, simulator, [0.5], method="linear", simulations=200)
        sys.exit("tensorflow" in sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("method", ["npe", "nre", "nje", "linear"])
def test_a_student_t_likelihood_is_refused(method):
    choices, noise = CompressionChoices(np.ones(3)), GaussianNoise(np.eye(4))
    problem = Problem(Prior(NORMAL), np.zeros(4), choices, DeclaredNoise(noise))
    assert choose_learner(problem, Settings(method=method)).schedule.least
    with pytest.raises(SbiError, match="Student-t"):
        tails = [StudentT(slice(0, 4), 50.0, 49.0)]
        choose_learner(replace(problem, noise=DeclaredNoise(noise, tails)), Settings(method=method))


@pytest.mark.parametrize("is_declared", [True, False])
def test_an_amortised_model_fits_a_line_for_each_observation(is_declared, exact_samples, distance):
    def curve(theta):
        a, b = np.moveaxis(theta, -1, 0)
        return np.stack([20 * np.exp(a / 2), 12 * b + 2 * a**2], axis=-1)

    def simulator(theta, rng):
        return curve(theta) + rng.standard_normal(2) * (not is_declared)

    box, options = [(-2, 2)] * 2, {"method": "linear", "mode": "amortised", "simulations": 4000}
    prior, covariance = dict(zip("ab", box, strict=True)), np.eye(2) if is_declared else None
    model = infer(prior, simulator, curve(np.zeros(2)), covariance=covariance, **options).model
    for data in curve(np.array([[-1.0, 1.0], [0.2, 0.3], [1.5, -1.2]])):
        exact = exact_samples(box, lambda g, data=data: -np.sum((curve(g) - data) ** 2, axis=1) / 2)
        assert distance(model.sample(data, 3000), exact) < 0.1
