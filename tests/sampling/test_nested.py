import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

from benchmarks import nested_problems
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import Target
from sbi_sampler.sampling.nested import sampler as nested
from sbi_sampler.sampling.nested.sampler import nested_sample

LINE = Prior({"x": (0, 1)})


def on_line(log_likelihood, **options):
    """Every run here has one shape, so the steps compile once."""
    return nested_sample(Target(LINE, lambda x: log_likelihood(x[:, 0])), **options)


def assert_evidence(run, exact, most_error=0.007, most_quadrature_error=0.2):
    assert abs(run.log_z - exact) < 4 * run.log_z_error + 1e-9
    assert abs(run.quadrature_log_z - exact) < 4 * run.quadrature_log_z_error + 1e-9
    assert run.log_z_error < most_error
    assert run.quadrature_log_z_error < most_quadrature_error


@pytest.mark.parametrize(
    ("problem", "live_points"),
    [
        (nested_problems.gaussian(2), 100),
        (nested_problems.mixture(4), 300),
        (nested_problems.funnel(4), 200),
    ],
    ids=["gaussian", "mixture", "funnel"],
)
def test_stated_errors_match_the_scatter_of_twenty_seeds_from_one_compilation(problem, live_points):
    target = problem.target()
    runs = [nested_sample(target, live_points=live_points, seed=seed) for seed in range(20)]
    for estimate, most_error in (("log_z", 0.035), ("quadrature_log_z", 0.35)):
        misses = np.array([getattr(run, estimate) - problem.log_z for run in runs])
        errors = np.array([getattr(run, f"{estimate}_error") for run in runs])
        assert errors.max() < most_error
        assert 0.5 < np.sqrt(np.mean((misses / errors) ** 2)) < 1.6
        assert abs(misses.mean()) < 3.5 * errors.mean() / np.sqrt(20)
    assert all(run.log_z_error < run.quadrature_log_z_error / 3 for run in runs)

    from sbi_sampler.sampling.nested.loop import whole_program

    assert whole_program(target).experimental_get_tracing_count() == 1


def test_thirty_dimensions_take_several_calls_of_the_program():
    problem = nested_problems.gaussian(30)
    run = nested_sample(problem.target(), live_points=300, slices=45)
    assert len(run.theta) > 300 + 64 * 150
    assert_evidence(run, problem.log_z, most_error=0.02, most_quadrature_error=0.65)


def test_a_narrow_mode_keeps_its_weight():
    """It holds 2% of the volume for most of the run, and dies out without jumps between modes."""

    def log_likelihood(x):
        wide, narrow = stats.norm.logpdf(x, -3, 0.7), stats.norm.logpdf(x, 3, 0.38)
        return np.logaddexp(wide.sum(1), narrow.sum(1))

    target = Target(Prior(dict.fromkeys("abcdef", (-10, 10))), log_likelihood)
    for seed in range(2):
        run = nested_sample(target, slices=10, bridge_draws=0, seed=seed)
        assert np.exp(run.log_weights) @ (run.theta[:, 0] > 0) == pytest.approx(0.5, abs=0.07)


def test_a_numpy_likelihood_gives_its_posterior_and_a_seed_repeats_it():
    rows = []

    def log_likelihood(x):
        rows.append(len(x))
        return stats.norm.logpdf(x, 0.3, 0.01)

    run = on_line(log_likelihood)
    assert run.evaluations == sum(rows)
    assert_evidence(run, 0)
    weights, pulls = np.exp(run.log_weights), (run.theta[:, 0] - 0.3) / 0.01
    assert [weights.sum(), weights @ pulls, weights @ pulls**2] == pytest.approx([1, 0, 1], abs=0.1)
    assert run.log_likelihood == pytest.approx(log_likelihood(run.theta[:, 0]))
    assert np.array_equal(on_line(log_likelihood).theta, run.theta)
    assert on_line(log_likelihood, seed=1).log_z != run.log_z


@pytest.mark.parametrize(
    ("log_likelihood", "exact"),
    [
        (lambda x: 0 * x - 7, -7),
        (lambda x: np.where(x < 0.02, 0, -np.inf), np.log(0.02)),
        (lambda x: np.where(x < 0.9, np.nan, 30 * x), np.log((np.exp(30) - np.exp(27)) / 30)),
        (lambda x: np.where(x < 0.5, x, np.inf), np.log(np.expm1(0.5))),
        (lambda x: np.where(x < 0.95, 0, 4.0), np.log(0.95 + 0.05 * np.exp(4))),
        (lambda x: 3 * np.floor(5 * x), special.logsumexp(3 * np.arange(5)) - np.log(5)),
    ],
    ids=["constant", "top hat", "nan", "infinite", "plateau", "steps"],
)
def test_plateaus_and_holes(log_likelihood, exact):
    run = on_line(log_likelihood)
    assert_evidence(run, exact)
    assert np.isfinite(run.log_likelihood).all()
    assert run.to_anesthetic().logZ() == pytest.approx(run.quadrature_log_z, abs=0.03)


def test_anesthetic_agrees_on_the_error_and_gives_the_divergence():
    run = on_line(lambda x: stats.norm.logpdf(x, 0.5, 0.01), bridge_draws=0)
    samples = run.to_anesthetic()
    assert run.log_z == run.quadrature_log_z
    assert samples.logZ(500).std() == pytest.approx(run.log_z_error, rel=0.25)
    assert samples.D_KL() == pytest.approx(-stats.norm(0, 0.01).entropy(), abs=0.3)
    assert samples["x"].mean() == pytest.approx(0.5, abs=0.002)


def test_estimates_that_disagree_are_reported(caplog, monkeypatch):
    monkeypatch.setattr(nested, "sharpened_evidence", lambda *_: (5.0, 0.01))
    on_line(lambda x: -x)
    assert "disagree" in caplog.text


def test_a_run_that_goes_too_deep_is_refused(monkeypatch):
    monkeypatch.setattr(nested, "_MOST_GENERATIONS", 0)
    with pytest.raises(SbiError, match="not converged"):
        on_line(lambda x: -x)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (Target(LINE, None), {"live_points": 10}, "live_points"),
        (Target(LINE, None), {"live_points": 10**6}, "live_points"),
        (Target(LINE, None), {"slices": 2.5}, "slices"),
        (Target(LINE, None), {"bridge_draws": -1}, "bridge_draws"),
        (Target(LINE, None), {"seed": -1}, "seed"),
        (Target(LINE, None), {"device": "tpu"}, "device"),
        (Target(range(101), None), {}, "at most 100 parameters"),
        (Target(LINE, lambda x: x), {}, "one value for each row"),
        (Target(LINE, lambda x: np.nan * x[:, 0]), {}, "zero or undefined"),
        (Target(LINE, lambda x: np.sin(x[:, 0]), traceable=True), {}, "marked traceable"),
    ],
)
def test_bad_input_is_named(target, options, message):
    with pytest.raises(SbiError, match=message):
        nested_sample(target, **options)


def test_importing_does_not_load_tensorflow():
    code = "import sys, sbi_sampler.sampling.nested; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
