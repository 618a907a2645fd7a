"""`method = paper` with `parameters`, where the simulations marginalise the others."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sbi_sampler import infer, load
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.flow_density import others_as_normal
from sbi_sampler.methods.paper import why_not_marginalise
from sbi_sampler.simulation.problem import CompressionChoices, Problem, SimulatedNoise
from sbi_sampler.simulation.table import Simulations
from tests.paper.linear_module import COVARIANCE, DATA, PRECISION, SLOPES, exact_posterior, theory

MIXED = Prior({"a": (0, 1), "b": stats.norm(3, 2), "c": (-5, 5)})
KEPT = np.array([0])


@pytest.mark.long
def test_every_column_is_the_posterior_given_the_kept_scores(tmp_path):
    points = []

    def simulate(theta, _):
        points.append(theta)
        return theory(theta)

    options = {"method": "paper", "parameters": "b", "nuisance": "truncate", "device": "cpu"}
    prior = dict.fromkeys("abc", stats.norm())
    posterior = infer(prior, simulate, DATA, covariance=COVARIANCE, simulations=2000, **options)
    assert np.cov(np.array(points[-900:])[:, [0, 2]].T) == pytest.approx(np.eye(2), abs=0.15)

    mean, covariance = exact_posterior(SLOPES[1:2] @ PRECISION)
    white = (posterior.samples - mean) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    assert white.mean(axis=0) == pytest.approx(0, abs=0.2)
    assert np.linalg.svd(white, compute_uv=False) / np.sqrt(len(white)) == pytest.approx(1, abs=0.2)
    assert [check.name for check in posterior.diagnostics.failed] in ([], ["convergence"])

    log_z = stats.multivariate_normal(cov=COVARIANCE + SLOPES.T @ SLOPES).logpdf(DATA)
    assert posterior.evidence.log_z == pytest.approx(log_z, abs=0.1)

    import tensorflow as tf

    posterior.model.save(tmp_path / "model.npz")
    traced = tf.function(load(tmp_path / "model.npz").log_likelihood, autograph=False)
    values = traced(tf.constant(posterior.samples[:50])).numpy()
    assert values == pytest.approx(posterior.log_likelihood[:50], abs=1e-3)


def test_the_others_become_standard_normal():
    normal = np.random.default_rng(0).standard_normal((500, 3))
    found = others_as_normal(MIXED, KEPT, MIXED.from_normal(normal))
    assert found == pytest.approx(normal[:, 1:], abs=0.01)


def test_only_simulations_from_the_others_priors_can_marginalise_them():
    normal, nothing = np.random.default_rng(0).standard_normal((2000, 3)), np.zeros(2000)
    problem = Problem(MIXED, np.zeros(1), CompressionChoices(MIXED.mean), SimulatedNoise(1))
    data = Simulations(np.arange(2000), *[nothing] * 7)

    def reason(rows, **changes):
        moved = replace(data, theta=MIXED.from_normal(rows), **changes)
        return why_not_marginalise(problem, KEPT, moved)

    assert reason(normal * [0.1, 1, 1] + [1, 0, 0]) is None
    tilted = normal @ np.array([[1, 0.4, 0], [0, 0.9, 0], [0, 0, 1]])
    for rows in (normal + np.array([0, 0.3, 0]), normal * [1, 1, 0.7], tilted):
        assert "do not follow their priors" in reason(rows)
    assert "not simulated" in reason(normal, other_terms=-(normal[:, 1] ** 2))
