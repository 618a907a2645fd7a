"""Check what was found against the pipeline's own likelihood, at the first points."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sbi_sampler.core.arrays import same
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis.discovery.noise_source import first_random_module
from sbi_sampler.cosmosis.discovery.trace import Trace
from sbi_sampler.cosmosis.running import ModuleFailure
from sbi_sampler.cosmosis.simulator import PartReader, SimulatorRecipe, sum_of_terms
from sbi_sampler.runs.layout import Agreement
from sbi_sampler.simulation.student_t import POINTS_TO_RECOGNISE, fit_student_t, log_student_t
from sbi_sampler.simulation.table import varies

# Between two runs at one point: chi2 per data point, and the change in a log-likelihood.
_MOST_JITTER = 0.01
_MOST_TERM_JITTER = 0.1


def agreement(reader: PartReader, traces: Sequence[Trace]) -> Agreement | None:
    """None for data that the user's module simulates."""
    if reader.part.simulation or reader.noise is None:
        return None
    rows, covariance_varies = [], False
    for trace in traces:
        with suppress(ModuleFailure):
            reading = reader.read(trace.steps[reader.part.read_after].block, with_covariance=True)
            assert reading.noise is not None
            covariance_varies |= not same(reading.noise.covariance, reader.noise.covariance)
            theirs = reader.log_likelihood(reading, trace.steps[-1].block)
            rows.append((theirs, reader.log_gaussian(reading)))
    pipelines, gaussians = np.reshape([row for row in rows if np.isfinite(row).all()], (-1, 2)).T
    if not len(pipelines):
        return Agreement(0, 0.0, False, covariance_varies)
    differences = pipelines - gaussians
    is_constant, student_t = not varies(differences, pipelines), None
    if not (is_constant or covariance_varies) and len(pipelines) >= POINTS_TO_RECOGNISE:
        power, scale = fit_student_t(-2 * gaussians, pipelines)
        left = pipelines - log_student_t(-2 * gaussians, power, scale)
        student_t = (power, scale) if power > 0 and not varies(left, pipelines) else None
    spread = float(np.ptp(differences))
    return Agreement(len(pipelines), spread, is_constant, covariance_varies, student_t)


def require_repeatable(recipe: SimulatorRecipe, first: Trace, second: Trace) -> None:
    """Only simulations may differ between two runs at one point. The rest is learned as exact."""

    def culprit() -> str:
        return first.steps[first_random_module(recipe.layout, first, second)].module.name

    terms = list(recipe.layout.other_terms)
    for reader in recipe.readers():
        part = reader.part
        a, b = (
            reader.read(trace.steps[part.read_after].block, with_covariance=False)
            for trace in (first, second)
        )
        if np.any(np.abs(b.shift) > 1e-6 * np.abs(reader.observation)):
            raise SbiError(
                f"The observation {part.name} differs between two runs at one point. "
                "A mock observation must be drawn once, with a fixed seed."
            )
        if part.simulation or reader.noise is None or a.theory is None or b.theory is None:
            continue
        terms += part.terms
        if reader.noise.chi2(a.theory - b.theory) > _MOST_JITTER * part.size:
            raise SbiError(
                f"The theory of {part.name} differs between two runs at one point, from module "
                f"{culprit()} on. If it is a noisy simulation, set [sbi] simulation = "
                f"{'/'.join(part.theory[0])}."
            )
    for term in terms:
        one, other = (sum_of_terms(trace.steps[-1].block, [term]) for trace in (first, second))
        if -np.inf in (one, other):
            continue
        is_of_data = term not in recipe.layout.other_terms  # so it shares its theory's jitter
        if abs(one - other) > _MOST_TERM_JITTER * (1 + is_of_data * 10 * np.sqrt(abs(one))):
            raise SbiError(
                f"Likelihood {term} differs between two runs at one point, so it cannot be "
                "learned. Make it repeatable, or leave it out of [pipeline] likelihoods."
            )
