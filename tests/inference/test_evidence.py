"""Evidences against closed forms."""

import numpy as np
import pytest
from scipy import stats

from sbi_sampler import infer
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import Target
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.evidence import bridge_evidence


def sampled_evidence(target, seed):
    rng = np.random.default_rng(seed)
    population = smc.cool(target, smc.draw_from_prior(target, 1500, rng), 1.0, rng)
    return bridge_evidence(target, population, rng), population


@pytest.mark.parametrize("size", [1, 12, 30])
def test_a_gaussian_and_its_occam_split(size):
    prior, width = Prior({f"p{i}": stats.norm() for i in range(size)}), 0.3
    target = Target(prior, lambda theta: stats.norm.logpdf(1.0, theta, width).sum(axis=1))
    found, population = sampled_evidence(target, 0)
    variance = 1 / (1 + width**-2)
    mean = variance / width**2
    assert found.log_z == pytest.approx(size * stats.norm.logpdf(1, 0, np.hypot(1, width)), abs=0.1)
    assert population.log_z == pytest.approx(found.log_z, abs=0.8)
    divergence = size * (variance + mean**2 - 1 - np.log(variance)) / 2
    assert found.kl_divergence == pytest.approx(divergence, rel=0.05)
    dimensionality = size * (variance**2 + 2 * variance * (1 - mean) ** 2) / width**4
    assert found.dimensionality == pytest.approx(dimensionality, rel=0.25)


def test_the_stated_error_matches_the_scatter_on_two_curved_modes():
    def log_likelihood(theta):
        a, b = theta.T
        return stats.norm.logpdf(np.abs(a), 1.5, 0.2) + stats.norm.logpdf(b, a**2, 0.1)

    target = Target(Prior({"a": (-3, 3), "b": (-2, 9)}), log_likelihood)
    found = [sampled_evidence(target, seed)[0] for seed in range(12)]
    pulls = np.array([(f.log_z - np.log(2 / 66)) / f.log_z_error for f in found])
    assert max(f.log_z_error for f in found) < 0.006
    assert abs(pulls.mean()) < 1.2
    assert 0.5 < pulls.std() < 1.7


class LinearProblem:
    """A Gaussian prior and a linear model, so that the data are one Gaussian."""

    def __init__(self, points, sigma=1e-9):
        rng = np.random.default_rng(1)
        self.design, self.sigma = 2 * sigma * rng.standard_normal((points, 3)), sigma
        self.prior = {name: stats.norm() for name in "abc"}
        self.data = self.simulate(np.array([0.5, -1, 0.2]), rng)
        self.covariance = sigma**2 * np.eye(points)

    def simulate(self, theta, rng):
        return self.design @ theta + self.sigma * rng.standard_normal(len(self.design))

    def log_z(self, weights=None):
        weights = np.eye(len(self.data)) if weights is None else weights
        total = weights @ (self.covariance + self.design @ self.design.T) @ weights.T
        return stats.multivariate_normal(cov=total).logpdf(weights @ self.data)


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "fixed"}, {"noise_draws": 1, "simulations": 300}, {"parameters": "a"}],
)
def test_declared_noise_gives_the_whole_vectors_evidence_however_it_is_compressed(options):
    problem = LinearProblem(40)
    arguments = problem.prior, lambda theta, _: problem.design @ theta, problem.data
    evidence = infer(*arguments, covariance=problem.covariance, samples=1000, **options).evidence
    assert evidence.of == "data"
    assert evidence.log_z == pytest.approx(problem.log_z(), abs=0.05)


def test_a_short_black_box_gives_the_evidence_of_its_data_in_their_own_units():
    problem = LinearProblem(5)
    evidence = infer(problem.prior, problem.simulate, problem.data, simulations=1500).evidence
    assert evidence.of == "data"
    assert abs(evidence.log_z - problem.log_z()) < 2.5 * evidence.log_z_error < 0.6


def test_a_long_black_box_gives_the_evidence_of_its_vector_in_the_frame_that_it_chose():
    problem = LinearProblem(40)
    posterior = infer(problem.prior, problem.simulate, problem.data, simulations=1500)
    evidence, frame = posterior.evidence, posterior.model.likelihood.summary
    exact = problem.log_z() - frame.log_jacobian(problem.data)
    assert evidence.of == "summaries"
    assert abs(evidence.log_z - exact) < 2.5 * evidence.log_z_error < 1


def test_a_compressed_black_box_gives_the_evidence_of_its_summaries(monkeypatch):
    monkeypatch.setattr("sbi_sampler.methods.nle_simulated.LONGEST_WHOLE", 0)
    problem = LinearProblem(40)
    posterior = infer(problem.prior, problem.simulate, problem.data, simulations=1500)
    evidence, exact = posterior.evidence, problem.log_z(posterior.model.likelihood.summary.weights)
    assert evidence.of == "summaries"
    assert abs(evidence.log_z - exact) < 2.5 * evidence.log_z_error < 0.6


def test_the_error_grows_with_that_of_the_learned_likelihood():
    def run(simulations):
        return infer(
            {"a": (-2, 2), "b": (-2, 2), "c": (-2, 2)},
            lambda t, _: 4 * np.array([np.sin(2 * t[0]) + t[1], t[1] * t[2], np.exp(t[2] / 2)]),
            [3.0, 1.0, 5.0],
            covariance=np.eye(3),
            simulations=simulations,
            samples=1000,
        ).evidence

    rough, fine = run(24), run(200)
    assert fine.log_z_error < 0.03
    assert rough.log_z_error > 5 * fine.log_z_error
    assert abs(rough.log_z - fine.log_z) < min(3 * rough.log_z_error, 0.3)
    assert rough.log_z_error < 0.7
