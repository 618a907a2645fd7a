"""Tight, rough and cut posteriors, and those with several modes, with no option set."""

import numpy as np
import pytest
from scipy import stats

from sbi_sampler import infer
from tests.toys.hard_problems import PROBLEMS


def solve(problem, **options):
    def simulator(theta, _):
        return problem.theory(theta)[0]

    return infer(problem.prior, simulator, problem.data, covariance=problem.covariance, **options)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_run_stops_by_itself_at_the_exact_posterior(name, distance, width_error):
    problem = PROBLEMS[name]
    posterior, (exact, log_z) = solve(problem), problem.exact
    assert posterior.trusted
    assert posterior.simulations < (800 if posterior.failures else 400)
    assert distance(posterior.samples, exact) < 0.05
    assert width_error(posterior.samples, exact) < 0.08
    assert np.mean(np.isinf(problem.log_likelihood(posterior.samples))) < 0.03
    constant = len(problem.data) * stats.norm.logpdf(0, scale=problem.sigma)
    evidence = posterior.evidence
    assert evidence.log_z_error < 0.3
    assert abs(evidence.log_z - constant - log_z) < 0.08 + 3 * evidence.log_z_error


def test_the_roughness_is_measured():
    problem = PROBLEMS["strong jitter"]
    theta = problem.exact[0]
    true = np.std(problem.log_likelihood(theta + 1e-4) - problem.log_likelihood(theta)) / 2**0.5
    assert solve(problem).figures["roughness"] == pytest.approx(true, rel=0.4)


def test_no_round_is_smaller_than_round_size():
    posterior = solve(PROBLEMS["far out in its prior"], round_size=48)
    assert posterior.trusted
    assert np.diff([0, *(past.simulations for past in posterior.rounds)]).min() >= 48
