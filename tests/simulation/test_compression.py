import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.simulation.compression import ScoreCompression
from sbi_sampler.simulation.derivatives import finite_differences
from sbi_sampler.simulation.noise import GaussianNoise


def linear_model(seed, prior_std=1e6):
    rng = np.random.default_rng(seed)
    covariance = stats.wishart(40, np.eye(20) / 40).rvs(random_state=rng)
    fiducial, mean, jacobian = rng.normal(size=4), rng.normal(size=20), rng.normal(size=(4, 20))
    model = ScoreCompression(
        fiducial, mean, jacobian, GaussianNoise(covariance), np.full(4, prior_std)
    )
    return model, jacobian @ np.linalg.inv(covariance), rng.normal(size=20)


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_equations(seed):
    model, weighted, data = linear_model(seed, prior_std=0.3)
    fisher, score = weighted @ model.jacobian.T, weighted @ (data - model.mean)
    with_prior = fisher + np.eye(4) / 0.3**2
    np.testing.assert_allclose(model.fisher(with_prior=False), fisher)
    np.testing.assert_allclose(model.parameter_covariance(), np.linalg.inv(with_prior))
    np.testing.assert_allclose(model.summary("score")(data), score)
    np.testing.assert_allclose(
        model.summary("mle")(data), model.fiducial + np.linalg.solve(with_prior, score)
    )


@pytest.mark.parametrize("seed", range(5))
def test_moped_is_white_and_loses_no_information(seed):
    model, _, _ = linear_model(seed)
    weights = model.summary("moped").weights
    response = weights @ model.jacobian.T
    np.testing.assert_allclose(weights @ model.noise.covariance @ weights.T, np.eye(4), atol=1e-10)
    np.testing.assert_allclose(response.T @ response, model.fisher(with_prior=False))


@pytest.mark.parametrize("keep", [[0], [2, 0], [1, 3], [3, 2, 1]])
def test_hardened_summaries_ignore_nuisances_wherever_they_stand(keep):
    model, _, data = linear_model(0)
    others = [index for index in range(4) if index not in keep]
    for form in ("score", "mle", "moped"):
        weights = model.summary(form, keep).weights
        np.testing.assert_allclose(weights @ model.jacobian[others].T, 0, atol=1e-8)
    np.testing.assert_allclose(model.summary("mle", keep)(data), model.summary("mle")(data)[keep])
    truncated = model.summary("score", keep, "truncate")(data)
    np.testing.assert_allclose(truncated, model.summary("score")(data)[keep])


def test_a_singular_fisher_matrix_in_extreme_units():
    row, units = np.random.default_rng(0).normal(size=20), np.array([2e-9, 1.0, 1e5])
    jacobian = 1e-10 * np.array([row, row, 0 * row]) / units[:, None]
    model = ScoreCompression(
        units, np.zeros(20), jacobian, GaussianNoise(1e-20 * np.eye(20)), units
    )
    assert len(model.summary("moped").weights) == 1
    share = row @ row / (2 * row @ row + 1)  # the prior splits the signal between the twins
    np.testing.assert_allclose(model.summary("mle")(1e-10 * row) / units, [1 + share, 1 + share, 1])


PRIOR = Prior({"a": (0, 1), "b": (1, 3)})


def differentiate(function, point, **options):
    def evaluate(points):
        yield points
        assert np.all((PRIOR.lower <= points) & (points <= PRIOR.upper))
        return np.column_stack(function(*points.T))

    def whole_plan():
        found.append(
            (
                yield from finite_differences(
                    evaluate, PRIOR, np.array(point), lambda v: v, **options
                )
            )
        )

    found = []
    calls = list(whole_plan())
    return found[0], calls


@pytest.mark.parametrize("point", [(0.5, 2.0), (0.0, 3.0), (1.0, 1.0)])
def test_derivatives_in_one_batch_also_at_the_priors_edge(point):
    found, calls = differentiate(lambda a, b: (np.exp(a) * b, np.log(b)), point)
    a, b = point
    np.testing.assert_allclose(found.jacobian, [[np.exp(a) * b, 0], [np.exp(a), 1 / b]], atol=1e-3)
    assert [len(points) for points in calls] == [5]


def test_a_step_that_is_too_long_is_shortened():
    found, calls = differentiate(lambda a, b: (np.exp(40 * (a - 0.5)), b), (0.5, 2.0))
    assert found.jacobian[0, 0] == pytest.approx(40, rel=0.005)
    assert [len(points) for points in calls] == [5, 2]


def test_a_step_that_is_lost_in_jitter_is_lengthened():
    found, _ = differentiate(lambda a, b: (a + 0.003 * np.sin(1e4 * a), b), (0.5, 2.0))
    assert found.jacobian[0, 0] == pytest.approx(1, rel=0.05)


def test_a_failure_beside_the_fiducial_point_names_the_parameter():
    with pytest.raises(SbiError, match="fiducial value of b"):
        differentiate(lambda a, b: (a, np.where(b > 2, np.nan, b)), (0.5, 2.0))
