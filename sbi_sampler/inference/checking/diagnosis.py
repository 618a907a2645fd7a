"""The checks that end every run. They spend no simulations.

The last round's points test the model from before that round, which never saw them. The final model
has learned from more, and the test of convergence bounds how far it has moved since.
"""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.checks import calibration, exact_check, goodness_of_fit
from sbi_sampler.checks.calibration import Calibration
from sbi_sampler.checks.check import Check, best_constrained
from sbi_sampler.checks.exact_check import ExactCheck
from sbi_sampler.checks.goodness_of_fit import GoodnessOfFit
from sbi_sampler.core.arrays import Array
from sbi_sampler.inference.checking.calibration import OBSERVATIONS, calibrate
from sbi_sampler.inference.checking.fit import declared_fit, simulated_fit
from sbi_sampler.inference.checking.information import kept_information
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.inference.posterior import Diagnostics, Round
from sbi_sampler.simulation.problem import Problem, ScalarLikelihood
from sbi_sampler.simulation.table import Simulations

_MOST_DISAGREEMENT = 1.5
_LEAST_HELD_OUT = 8
_MOST_CALIBRATED = 16  # parameters, where the pipeline's own likelihood is learned whole
_NO_VECTOR = "the pipeline gives no data vector"
_ROUNDING, _LEAST_FORGIVEN = 0.1, 1.0  # in ln L


@dataclass(frozen=True)
class Findings:
    """`tested` is an estimate before the `final` one, and `fresh` are points that it never saw.

    `whole` is the estimate from whole noise-free vectors, if the noise is a declared Gaussian.
    """

    final: Estimate
    whole: Estimate | None
    data: Simulations
    tested: Estimate | None
    fresh: Simulations
    last_round: Round


def diagnose(
    problem: Problem, run: Findings, rng: np.random.Generator, *, is_amortised: bool
) -> Diagnostics:
    names = problem.prior.names
    departures = run.final.member_departures()
    disagreement = float(np.median(departures.std(axis=1))) if len(departures) > 1 else None
    exact, why_no_exact = _exact(problem, run)
    settled = _convergence(run.last_round, disagreement)
    last = exact.check(names) if exact else Check(exact_check.NAME, None, why_no_exact)
    if isinstance(problem.noise, ScalarLikelihood):
        skipped = (Check(m.NAME, None, _NO_VECTOR) for m in (calibration, goodness_of_fit))
        return Diagnostics((settled, *skipped, last), None, None, exact, None)
    calibrated, why_not = _calibration(problem, run, rng, is_amortised)
    fit = _fit(problem, run, rng)
    checks = (
        settled,
        calibrated.check(names) if calibrated else Check(calibration.NAME, None, why_not),
        _fit_check(problem, run, fit),
        last,
        *kept_information(problem, run.tested, run.data, run.fresh),
    )
    return Diagnostics(checks, calibrated, fit, exact, disagreement)


def _convergence(last: Round, disagreement: float | None) -> Check:
    if last.fault:
        return Check("convergence", False, last.fault)
    finding = f"the last round moved the posterior by {last.movement:.2f}, and was predicted"
    if disagreement is None:
        return Check("convergence", True, finding)
    members = f"the ensemble's members differ by {disagreement:.2f} in log-likelihood"
    if disagreement > _MOST_DISAGREEMENT:
        return Check("convergence", False, members)
    return Check("convergence", True, f"{finding}; {members}")


def _calibration(
    problem: Problem, run: Findings, rng: np.random.Generator, is_amortised: bool
) -> tuple[Calibration | None, str]:
    if run.whole is run.final and len(problem.prior) > _MOST_CALIBRATED and not is_amortised:
        return None, "the exact check tests more, and mock posteriors of this size are costly"
    if run.tested and run.whole and not is_amortised:
        fresh = _modelled_simulations(problem, run.tested, run.whole, rng)
    elif run.tested and len(run.fresh) >= _LEAST_HELD_OUT:
        fresh = run.fresh
    else:
        return None, "too few simulations were held out"
    found = calibrate(problem, run.tested, fresh, rng, everywhere=is_amortised)
    return found, "the held-out simulations follow neither the prior nor this run's proposals"


def _modelled_simulations(
    problem: Problem, tested: Estimate, whole: Estimate, rng: np.random.Generator
) -> Simulations:
    """Points of a known distribution, wherever the real ones lay, with the last model's theory."""
    proposal = [step for step in tested.proposals if not step.doubts_edge][-1]
    theta, vector_model = proposal.draw(2 * OBSERVATIONS, rng), whole.learned.vector_model
    chances = np.exp(tested.model.log_success(theta))
    theta = theta[rng.random(len(theta)) * chances.max() < chances][:OBSERVATIONS]
    assert problem.gaussian and vector_model
    theory, zeros = problem.gaussian.colour(vector_model(theta)), np.zeros(len(theta))
    return Simulations(np.arange(len(theta)), theta, theory, *[zeros] * 5)


def _fit(problem: Problem, run: Findings, rng: np.random.Generator) -> GoodnessOfFit | None:
    if run.whole:
        return declared_fit(problem, run.whole, rng)
    return simulated_fit(problem, run.final, run.data, rng)


def _fit_check(problem: Problem, run: Findings, fit: GoodnessOfFit | None) -> Check:
    if fit is None:
        return Check(goodness_of_fit.NAME, None, "there are too few simulations")
    if not (check := fit.check()).passed and _forgives_residuals(problem, run):
        reason = "the pipeline's likelihood allows residuals that its covariance does not"
        return Check(goodness_of_fit.NAME, None, reason)
    return check


def _forgives_residuals(problem: Problem, run: Findings) -> bool:
    """Whether the likelihood at the best point is above its Gaussian, and not by a normalisation.

    So it is when a chi2 marginalises an offset that the vectors still hold.
    """
    if not (run.whole and problem.declared) or problem.declared.tails:
        return False
    noise, best = problem.declared.gaussian, np.argmin(run.whole.focus.remoteness(run.data.theta))
    constants = np.array([0, 1, 1]) * noise.log_determinant + [0, 0, noise.size * np.log(2 * np.pi)]
    excess = run.data.mismatch[best] + constants / 2
    return bool(np.abs(excess).min() > _ROUNDING and excess.max() > _LEAST_FORGIVEN)


def _exact(problem: Problem, run: Findings) -> tuple[ExactCheck | None, str]:
    if run.whole is None:
        return None, "the pipeline has no likelihood that describes its noise"
    if problem.compression.keep:
        return None, "the posterior is that of some parameters' scores, not of the whole vector"
    learned = true = np.empty(0)
    if run.tested and len(run.fresh):
        exact = problem.exact_log_likelihoods(run.fresh)
        assert exact is not None
        values = run.tested.model.of_data(run.fresh.theta)
        # A point counts if either posterior claims it, so a region that one misses is seen.
        inside = (values > _edge(run.tested)) | (exact > _edge(run.whole))
        learned, true = values[inside], exact[inside]
    if run.whole is run.final:
        return ExactCheck(
            learned, true, roughness=run.final.learned.figures.get("roughness", 0.0)
        ), ""
    ours, right = (each.posterior.theta / problem.prior.std for each in (run.final, run.whole))
    columns = np.c_[np.eye(right.shape[1]), best_constrained(np.atleast_2d(np.cov(right.T)))]
    ours, right = ours @ columns, right @ columns
    shifts = (ours.mean(axis=0) - right.mean(axis=0)) / right.std(axis=0)
    return ExactCheck(learned, true, shifts, ours.std(axis=0) / right.std(axis=0)), ""


def _edge(estimate: Estimate) -> Array:
    return np.quantile(estimate.posterior.log_likelihood, 0.02)
