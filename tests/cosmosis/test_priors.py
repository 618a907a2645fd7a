"""Every kind of CosmoSIS prior, against CosmoSIS's own density."""

import numpy as np
import pytest
from scipy import integrate, stats

from sbi_sampler.runs.manifest import stored_problem
from tests.toys.toy_modules import chi2, model
from tests.toys.toy_project import Project, assert_posterior

KINDS = [
    "uniform 0.5 5",
    "gaussian 0.3 0.4",
    "normal 2.5 0.2",
    "exponential 0.4",
    "oneoverx 0.2 10",
    "tabulated table.txt",
]


@pytest.fixture(autouse=True)
def table(folder_with_spaces):
    knots = np.array([0.0, 0.1, 0.2, 0.5, 0.6, 1.0, 1.5, 2.0])
    np.savetxt("table.txt", np.column_stack([knots, [0, 0, 1, 5, 1, 0.2, 3, 1]]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_stored_prior_is_cosmosiss(kind):
    found = Project("Theory Gaussian", {"a": "0.1 1 2"}, {"a": kind}).examine()
    prior, x = stored_problem(found.store).prior, np.linspace(0.1, 2, 3801)
    with np.errstate(divide="ignore"):
        density = np.exp([found.pipeline.prior([value]) for value in x])
    cdf = integrate.cumulative_trapezoid(density, x, initial=0)
    unit = np.linspace(0.01, 0.99, 50)
    quantiles = prior.from_unit(unit[:, None])
    assert np.allclose(np.interp(quantiles[:, 0], x, cdf / cdf[-1]), unit, atol=1e-3)
    exact = np.log(np.interp(quantiles[:, 0], x, density / cdf[-1]))
    assert np.allclose(prior.log_prob(quantiles), exact, atol=0.03)


def test_priors_shape_the_posterior_and_fill_their_column():
    values = {"a": "-inf 0.2 inf", "b": "-1 0.3 2"}
    project = Project("Theory Gaussian", values, {"a": "gaussian 0.2 0.2", "b": "exponential 0.2"})
    chain, pipeline = project.run(), project.pipeline()

    def exact(a, b):
        log_prior = stats.norm.logpdf(a, 0.2, 0.2) + stats.expon.logpdf(b, scale=0.2)
        return log_prior - np.log(2) * (np.abs(b) < 1e-9) - chi2(model(a, b)) / 2

    assert_posterior(chain, exact)
    rows = np.column_stack([chain["p--a"], chain["p--b"]])[:20]
    assert np.allclose(chain["prior"][:20], [pipeline.prior(row) for row in rows])
