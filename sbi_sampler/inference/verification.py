"""Run the real pipeline at draws from the posterior, and reweight them to its own likelihood."""

from dataclasses import replace

import numpy as np

from sbi_sampler.checks.reweighting import Reweighted
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import digest, generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.inference.checkpoint import Progress
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.sampling.evidence import bridge_evidence
from sbi_sampler.simulation.problem import Problem, ScalarLikelihood
from sbi_sampler.simulation.records import Outcome, Plan
from sbi_sampler.simulation.table import VERIFY

# Of the samples that stay effective. A method that compresses is not meant to be exact in detail.
_LEAST_SHARE, _LEAST_SHARE_IF_COMPRESSED = 0.7, 0.2


def require_verifiable(problem: Problem, settings: Settings) -> None:
    for is_unfit, reason in (
        (not problem.can_simulate, "it needs a simulator to run"),
        (not problem.declared, "the noise is simulated, so there is no exact likelihood"),
        (problem.compression.keep, "`parameters` gives up information on purpose"),
    ):
        if settings.verify and is_unfit:
            raise SbiError(f"`verify` cannot be used here: {reason}.")


def verified(
    problem: Problem,
    settings: Settings,
    campaign: Campaign,
    progress: Progress,
    posterior: Posterior,
) -> Plan[Posterior]:
    theta, final = posterior.samples[: settings.verify], progress.estimates[-1]
    purpose = f"{VERIFY} {digest(theta.astype(np.float32).tobytes())[:12]}"
    outcomes = yield from campaign.simulate(progress.number, purpose, lambda: theta)

    def exact(outcome: Outcome) -> float:
        if outcome.theory is None:
            return -np.inf
        assert problem.gaussian
        chi2 = problem.gaussian.chi2(outcome.theory - problem.observation)
        return float(outcome.other_terms + outcome.mismatch - chi2 / 2)

    ran = np.flatnonzero([not outcome.lost for outcome in outcomes])
    missing = np.full(len(problem.derived_names), np.nan)
    learned = bridge_evidence(final.target, final.posterior, generator(settings.seed, VERIFY))
    result = Reweighted(
        theta[ran],
        np.array([missing if o.failure else o.derived for o in outcomes])[ran],
        np.array(list(map(exact, outcomes)))[ran],
        posterior.log_likelihood[ran],
        learned.log_z,
        learned.log_z_error,
    )
    is_whole = final.learned.vector_model or isinstance(problem.noise, ScalarLikelihood)
    least = _LEAST_SHARE if is_whole else _LEAST_SHARE_IF_COMPRESSED
    # Jitter and random failures cost weight, however right the posterior is.
    least *= np.exp(-(posterior.figures.get("roughness", 0.0) ** 2))
    least *= np.exp(posterior.model.log_success(theta)).mean()
    checks = (*posterior.diagnostics.checks, result.check(problem.prior.names, float(least)))
    diagnostics = replace(posterior.diagnostics, checks=checks)
    origin = replace(posterior.model.origin, is_trusted=not diagnostics.failed)
    return replace(
        posterior,
        model=replace(posterior.model, origin=origin),
        diagnostics=diagnostics,
        verified=result if result.effective_size else None,
    )
