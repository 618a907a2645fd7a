"""Likelihoods with no data vector, alone and beside one."""

from contextlib import chdir

import numpy as np
import pytest
from scipy import stats

from sbi_sampler import SbiError, compare, infer, load, tension
from sbi_sampler.cli.main import main
from sbi_sampler.estimators.regression.hidden_vector import fit_hidden_vector
from tests.toys.hard_problems import PROBLEMS

RANGES = [(-3, 3), (-2, 9)]
PRIOR = dict(zip("ab", RANGES, strict=True))
SHAPES = {
    "thin banana": lambda a, b: -((a - 0.5) ** 2 + (40 * (b - a**2)) ** 2) / 2,
    "two modes": lambda a, b: np.logaddexp(
        -8 * ((a - 1.5) ** 2 + (b - 1) ** 2), -8 * ((a + 1.2) ** 2 + (b - 5) ** 2) - 0.7
    ),
    "counts": lambda a, b: stats.poisson.logpmf(3, np.exp(a)) + stats.t.logpdf(3 * (b - a - 3), 4),
    "against an edge": lambda a, b: 1e4 + 5 * a - (b - 2) ** 2,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_run_stops_by_itself_at_the_exact_posterior(shape, exact_samples, distance, width_error):
    posterior = infer(PRIOR, lambda theta, _: SHAPES[shape](*theta), None)
    exact = exact_samples(RANGES, lambda grid: SHAPES[shape](*grid.T))
    assert posterior.trusted and posterior.simulations < 300
    assert posterior.verdict.endswith("Not run: calibration, fit.")
    assert distance(posterior.samples, exact) < 0.04
    assert width_error(posterior.samples, exact) < 0.06


def test_a_posterior_far_narrower_than_its_prior(distance):
    problem = PROBLEMS["flat for most of its prior"]
    posterior = infer(problem.prior, lambda theta, _: problem.log_likelihood(theta), None)
    assert posterior.trusted
    assert distance(posterior.samples, problem.exact[0]) < 0.05
    assert posterior.evidence.log_z == pytest.approx(problem.exact[1], abs=0.15)


def test_lengths_alone_give_a_bent_chi2_at_new_points():
    def lengths(x):
        return np.sqrt(4 + (30 * (x[:, 0] - x[:, 1] ** 2)) ** 2 + np.sum((2 * x) ** 2, axis=1))

    x, new = np.split(np.random.default_rng(0).uniform(-1, 1, (400, 3)), [120])
    process = fit_hidden_vector(x, lengths(x), np.zeros(len(x)))
    errors = np.linalg.norm(process(new), axis=1) - lengths(new)
    assert np.median(np.abs(errors)) < 0.01
    assert np.median(np.abs(process.held_out_residuals)) < 0.01


def test_the_commands_take_scalar_runs(tmp_path):
    def run(name, centre, prior=PRIOR):
        def log_likelihood(theta, _):
            return stats.norm.logpdf(theta, [centre, 3], 0.3).sum()

        return infer(prior, log_likelihood, None, folder=name, samples=1000, report=name == "wide")

    with chdir(tmp_path):
        wide = run("wide", 0.0)
        assert wide.evidence.log_z == pytest.approx(-np.log(66), abs=0.05)
        assert np.array_equal(run("wide", 0.0).samples, wide.samples)
        assert load("wide").log_likelihood(wide.samples) == pytest.approx(wide.log_likelihood)
        assert (tmp_path / "wide/report.html").exists()
        run("narrow", 0.0, {"a": (-1.5, 1.5), "b": (-2, 9)})
        assert compare("narrow", "wide").log_bayes_factor == pytest.approx(np.log(2), abs=0.06)
        run("other", 0.6)
        found = tension("wide", "other", shared="a b", other_terms="keep", live_points=200)
        assert found.samples[:, 0].mean() == pytest.approx(0.3, abs=0.03)
        assert main(["infer", "wide", "--limit", "a", "0", "3", "-o", "cut.txt"]) == 0
        assert np.loadtxt("cut.txt")[:, 0].mean() == pytest.approx(0.24, abs=0.02)


@pytest.mark.parametrize("option", [{"method": "npe"}, {"mode": "amortised"}, {"parameters": "a"}])
def test_what_needs_a_vector_is_refused_before_any_simulation(option):
    with pytest.raises(SbiError, match="needs a data vector"):
        infer(PRIOR, lambda *_: pytest.fail("simulated"), None, **option)
