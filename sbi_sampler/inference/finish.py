"""What follows the last round: the chain's rows, the evidence and the checks."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.inference.checking.calibration import OBSERVATIONS
from sbi_sampler.inference.checking.diagnosis import Findings, diagnose
from sbi_sampler.inference.checking.gaps import lost_simulations, strained_likelihoods
from sbi_sampler.inference.checkpoint import Progress
from sbi_sampler.inference.completion import with_every_parameter
from sbi_sampler.inference.derived_columns import derived_columns
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.inference.whole_vector import whole_vector_estimate
from sbi_sampler.model.origin import Origin
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.evidence import Evidence, bridge_evidence
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations, varies

_MOST_SAVED_POINTS = 5000


def conclude(
    problem: Problem, settings: Settings, campaign: Campaign, progress: Progress
) -> Posterior:
    started, store, rounds = time.monotonic(), campaign.store, progress.history
    data = store.simulations(campaign.seen)
    *earlier, final = progress.estimates
    tested, unseen = _under_test(earlier, data.take(data.is_random))
    tested, final = with_every_parameter(tested, final, data, settings)
    rng = generator(settings.seed, "chain")
    draws = smc.independent_draws(final.target, final.posterior, settings.samples, rng)
    derived, errors = derived_columns(
        problem, data, final.focus.remoteness(data.theta), draws.theta
    )
    if len(draws.theta) > len(final.posterior.theta):
        final = replace(final, posterior=draws)

    rng = generator(settings.seed, "checks")
    whole = whole_vector_estimate(problem, final, data, store.attempts(), rng)
    own = None if final.model.success else final.learned.evidence
    evidence = own or run_evidence(whole or final, data, rng)
    findings = Findings(final, whole, data, tested, unseen, rounds[-1])
    diagnostics = diagnose(problem, findings, rng, is_amortised=settings.mode == "amortised")
    gaps = (
        *lost_simulations(store, final),
        *strained_likelihoods(problem.derived_names, data, final),
    )
    diagnostics = replace(diagnostics, checks=(*diagnostics.checks, *gaps))

    saved = data.take(slice(None, None, -(-len(data) // _MOST_SAVED_POINTS)))
    left = data.mismatch - final.learned.held_mismatch
    is_folded = problem.declared and problem.declared.is_folded
    origin = Origin(
        settings.method,
        settings.mode,
        problem.observation,
        saved.theta,
        problem.exact_log_likelihoods(saved),
        not (is_folded or varies(left, final.model.of_data(data.theta))),
        not diagnostics.failed,
        store.manifest["id"],
        other_terms=saved.other_terms,
        mismatch=saved.mismatch,
        log_determinant=problem.gaussian.log_determinant if problem.gaussian else None,
    )
    other = whole.model if whole and whole is not final else None
    return Posterior(
        model=replace(final.model, origin=origin, evidence=evidence, whole=other),
        samples=draws.theta,
        log_likelihood=draws.log_likelihood,
        peak=final.focus.peak,
        derived=derived,
        derived_errors=errors,
        rounds=rounds,
        failures=store.failures().total(),
        diagnostics=diagnostics,
        figures=final.learned.figures,
        closing_seconds=time.monotonic() - started,
        can_simulate=problem.can_simulate,
    )


def _under_test(
    earlier: Sequence[Estimate], designed: Simulations
) -> tuple[Estimate | None, Simulations]:
    """The latest estimate that enough simulations came after, and those simulations."""
    tested, unseen = None, np.zeros(len(designed), bool)
    for tested in reversed(earlier):
        unseen = ~np.isin(designed.indices, tested.indices)
        if unseen.sum() >= OBSERVATIONS:
            break
    return tested, designed.take(unseen)


def run_evidence(
    estimate: Estimate, data: Simulations, rng: np.random.Generator
) -> Evidence | None:
    """None if the method has learned no normalised likelihood."""
    learned = estimate.learned
    if learned.normalised_for is None:
        return None
    found = bridge_evidence(estimate.target, estimate.posterior, rng, learned.normalised_for)
    departures = estimate.member_departures()
    between_members = special.logsumexp(departures, axis=1).std() if len(departures) > 1 else 0.0
    errors = found.log_z_error, learned.log_error, estimate.model.correction.error, between_members
    # A density of noisy draws is normalised already, whatever constant the pipeline prefers.
    best = np.argmin(estimate.focus.remoteness(data.theta))
    surplus = 0.0 if learned.vector_model else float(data.mismatch[best])
    return replace(
        found,
        log_z=found.log_z - surplus,
        mean_log_like=found.mean_log_like - surplus,
        log_z_error=float(np.linalg.norm(errors)),
    )
