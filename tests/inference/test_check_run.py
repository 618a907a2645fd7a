"""Each check of a whole run passes when it should, and fails when it should."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from sbi_sampler import infer
from sbi_sampler.inference import rounds

POSITION = np.linspace(0, 1, 100)
SHAPES = 2 * np.random.default_rng(0).standard_normal((4, 100)) / np.arange(1, 5)[:, None]
PRIOR = dict.fromkeys("abcd", (-3, 3))
SIGMA = np.sqrt(np.diag(np.linalg.inv(SHAPES @ SHAPES.T)))


def mean(theta):
    return (theta + 0.05 * theta**2) @ SHAPES


def observed(seed):
    rng = np.random.default_rng(seed)
    return mean(rng.uniform(-1, 1, 4)) + rng.standard_normal(100)


def declared(data, **options):
    return infer(PRIOR, lambda t, _: mean(t), data, covariance=np.eye(100), samples=500, **options)


def black_box(data, **options):
    return infer(PRIOR, lambda t, rng: mean(t) + rng.standard_normal(100), data, **options)


def failed(posterior):
    return {check.name for check in posterior.diagnostics.failed}


@pytest.mark.long
def test_at_most_one_of_twenty_healthy_runs_is_flagged():
    runs = [declared(observed(seed), seed=seed) for seed in range(20)]
    assert sum(not run.trusted for run in runs) <= 1
    assert (
        sum(run.verdict.endswith("Checks passed: calibration, fit, exact.") for run in runs) >= 17
    )
    p_values = np.array([run.diagnostics.fit.discarded_p for run in runs])
    assert 0.3 < p_values.mean() < 0.8


def test_the_checks_spend_no_simulations():
    calls = []
    posterior = infer(
        PRIOR,
        lambda t, _: calls.append(t) or mean(t),
        observed(0),
        covariance=np.eye(100),
        simulations=90,
    )
    assert len(calls) == posterior.simulations == 90


@dataclass(frozen=True)
class Spoiled:
    density: object
    power: float
    shift: np.ndarray

    def log_prob(self, summaries, theta):
        return self.power * self.density.log_prob(summaries, theta - self.shift)


@pytest.fixture
def spoil(monkeypatch):
    """Plant a fault in every round's likelihood, where the test of convergence cannot see it."""

    def plant(width=1.0, shift=0.0):
        choose = rounds.choose_learner

        def spoiled_learner(problem, settings):
            learner = choose(problem, settings)
            fit = learner.fit

            def spoiled_fit(*arguments):
                learned = fit(*arguments)
                density = Spoiled(learned.likelihood.density, width**-2, shift * SIGMA)
                return replace(learned, likelihood=replace(learned.likelihood, density=density))

            learner.fit, learner.surprise = spoiled_fit, lambda *_: 0.0
            return learner

        monkeypatch.setattr(rounds, "choose_learner", spoiled_learner)

    return plant


FAULTS = [{"width": 0.8}, {"shift": np.array([0, 0.5, 0, 0])}]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_spoiled_gaussian_run_fails_the_exact_check(spoil, fault):
    spoil(**fault)
    posterior = declared(observed(0), simulations=400)
    assert posterior.converged
    assert "exact" in failed(posterior)
    assert posterior.verdict.startswith("NOT TRUSTED after 400 simulations")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.long
def test_a_spoiled_run_on_noisy_draws_is_held_against_the_whole_vector(spoil, fault):
    spoil(**fault)
    posterior = declared(observed(0), simulations=1500, noise_draws=1)
    assert "exact" in failed(posterior)
    exact = posterior.diagnostics.exact
    assert exact.widths[:4].mean() == pytest.approx(fault.get("width", 1), abs=0.06)
    np.testing.assert_allclose(exact.shifts[:4], fault.get("shift", 0), atol=0.2)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_spoiled_black_box_fails_calibration(spoil, fault):
    spoil(**fault)
    assert "calibration" in failed(black_box(observed(0), simulations=3000))


@pytest.mark.parametrize("mode", ["active", pytest.param("batch", marks=pytest.mark.long)])
def test_a_healthy_black_box_is_calibrated_and_fits(mode):
    posterior = black_box(observed(0), simulations=3000, mode=mode)
    outcomes = {check.name: check.passed for check in posterior.diagnostics.checks[1:]}
    assert outcomes == {"calibration": True, "fit": True, "exact": None, "information": True}


@pytest.mark.parametrize("run", [declared, black_box])
def test_an_additive_systematic_is_found_in_what_compression_discards(run):
    data = observed(0) + 0.8 * (POSITION < 0.5)  # it adds only 2.3 sigma to the whole chi2
    posterior = run(data, simulations=100 if run is declared else 3000)
    assert "fit" in failed(posterior)
    assert "unlike the simulations in the part that compression discards" in posterior.verdict
    assert posterior.diagnostics.fit.summaries_p > 0.01


@pytest.mark.parametrize("covariance", [np.eye(2), None])
def test_data_beyond_the_priors_reach_are_found_in_the_summaries(covariance):
    def simulator(theta, rng):
        return 10 * theta + (covariance is None) * rng.standard_normal(2)

    prior, options = {"a": (0, 1), "b": (0, 1)}, {"simulations": 600 if covariance is None else 60}
    posterior = infer(prior, simulator, [5.0, 15.0], covariance=covariance, **options)
    assert "unlike the simulations in its summaries" in posterior.verdict


def test_an_undertrained_run_is_flagged():
    posterior = black_box(observed(0), simulations=150)
    assert "convergence" in failed(posterior)
    assert not posterior.trusted


def test_a_run_carries_on_after_a_check_that_more_simulations_can_mend(monkeypatch):
    healthy, conclude, ends = declared(observed(0)), rounds.conclude, []

    def failing_at_first(*arguments):
        ends.append(posterior := conclude(*arguments))
        *checks, exact = posterior.diagnostics.checks
        checks = [*checks, replace(exact, passed=len(ends) > 1)]
        return replace(posterior, diagnostics=replace(posterior.diagnostics, checks=checks))

    monkeypatch.setattr(rounds, "conclude", failing_at_first)
    posterior = declared(observed(0))
    assert posterior.trusted
    assert [end.simulations for end in ends] == [healthy.simulations, 2 * healthy.simulations]


def test_a_poor_fit_ends_the_run_since_no_simulation_could_mend_it():
    posterior = declared(observed(0) + 0.8 * (POSITION < 0.5))
    assert failed(posterior) == {"fit"}
    assert posterior.simulations < 150
