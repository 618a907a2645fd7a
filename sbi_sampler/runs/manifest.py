"""The inference problem that a store describes."""

from collections.abc import Sequence

from scipy import linalg

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.prior_records import prior_from_record
from sbi_sampler.core.priors import Prior
from sbi_sampler.runs.layout import Agreement, Layout, Speeds
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import (
    CompressionChoices,
    DeclaredNoise,
    Problem,
    ScalarLikelihood,
    SimulatedNoise,
)
from sbi_sampler.simulation.records import Request
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.student_t import StudentT
from sbi_sampler.simulation.table import PROBE

_CARRIED = "the difference is learned and added"


def stored_layout(store: Store) -> Layout:
    return Layout.from_json(store.manifest["layout"])


def stored_speeds(store: Store) -> Speeds:
    return Speeds(**store.manifest.get("speeds", {}))


def stored_covariances(store: Store) -> list[Array | None]:
    return [store.arrays.get(f"covariance_{i}") for i in range(len(stored_layout(store).parts))]


def stored_problem(store: Store, compression: CompressionChoices | None = None) -> Problem:
    derived = store.manifest["derived"]
    layout, prior = stored_layout(store), prior_from_record(store.manifest["prior"])
    known = [covariance for covariance in stored_covariances(store) if covariance is not None]
    chi2_columns = {
        derived.index(column): (points, factor)
        for part, points in zip(layout.parts, layout.slices, strict=True)
        for term in part.terms[:1]
        for column, factor in (
            (f"likelihoods--{term}_like", -0.5),
            (f"data_vector--{term}_chi2", 1.0),
        )
        if column in derived
    }
    tails = [
        StudentT(points, *item.student_t)
        for points, item in zip(layout.slices, stored_agreements(store), strict=True)
        if item and item.student_t
    ]
    varies = any(item.covariance_varies for item in stored_agreements(store) if item)
    is_known = known and len(known) == len(layout.parts)
    gaussian = GaussianNoise(linalg.block_diag(*known)) if is_known else None
    noise: DeclaredNoise | SimulatedNoise
    if not layout.parts:
        noise = ScalarLikelihood()
    elif gaussian and layout.is_declared and not (varies and layout.draws):
        law = DeclaredNoise(gaussian, tails, is_folded=varies)
        noise = SimulatedNoise(layout.draws, True, law) if layout.draws else law
    else:
        noise = SimulatedNoise(layout.draws, layout.has_theory, guess=gaussian)
    choices = compression or CompressionChoices(_fiducial(store, prior))
    observation, fast = store.arrays["observation"], stored_speeds(store).fast
    return Problem(prior, observation, choices, noise, derived, chi2_columns, fast=fast)


def describe(store: Store) -> list[str]:
    """What was found, whether it is the pipeline's likelihood, and how noise is drawn."""
    layout, modules, lines = stored_layout(store), store.manifest["modules"], []
    for part, agreement in zip(layout.parts, stored_agreements(store), strict=True):
        if agreement is None:
            noise = f"noise from module {modules[part.simulated_by]}"
        else:
            varying = ", which varies with the parameters" * agreement.covariance_varies
            noise = f"Gaussian noise from its {'inverse ' * bool(part.inverse_covariance)}"
            noise += f"covariance{varying}"
        first, *more = part.simulation or part.theory
        source = "/".join(first) + f" and {len(more)} more" * bool(more)
        lines.append(f"data vector {part.name}: {part.size} points in {source}, {noise}")
        if part.terms:
            lines.append(f"  {_against_likelihood(', '.join(part.terms), agreement)}")
    for term in layout.other_terms:
        lines.append(f"likelihood {term} has no data vector: its value is learned and added")
    if (speeds := stored_speeds(store)).fast:
        names, slow = list(store.manifest["prior"]), (modules[i] for i in speeds.slow_modules)
        lines.append(
            f"fast parameters, which skip {', '.join(slow)} and take {speeds.share:.0%} of the "
            f"time: {' '.join(names[column] for column in speeds.fast)}"
        )
    return [*lines, _draws(layout, modules)]


def _against_likelihood(terms: str, agreement: Agreement | None) -> str:
    if agreement is None:
        return f"the simulations take the place of likelihood {terms}"
    if agreement.points < 2:
        return f"too few first points worked to compare with likelihood {terms}; {_CARRIED}"
    where = f"at the first {agreement.points} points"
    if agreement.is_constant:
        return f"it reproduces likelihood {terms} up to a constant {where}"
    if agreement.student_t:
        power, scale = agreement.student_t
        form = f"-{power:.5g} ln(1 + chi2 / {scale:.5g}) / 2"
        return f"likelihood {terms} is the Student-t {form} {where}, and is used as such"
    return f"it differs from likelihood {terms} by up to {agreement.spread:.3g} {where}; {_CARRIED}"


def _draws(layout: Layout, modules: Sequence[str]) -> str:
    if not layout.parts:
        return "a data vector would need fewer simulations: if there is one, name its keys in [sbi]"
    if layout.draws == 0:
        return "the Gaussian is used as it is, so only the mean is learned"
    if layout.draws == 1:
        is_costly = layout.redraw_from is None and not layout.is_declared
        hint = " (if the last modules only add noise, name the first in [sbi] noise_module)"
        return f"each simulation gives one noisy draw{hint * is_costly}"
    how = "" if layout.redraw_from is None else f", rerunning from {modules[layout.redraw_from]}"
    return f"each simulation gives {layout.draws} noisy draws{how}"


def stored_agreements(store: Store) -> list[Agreement | None]:
    return [fields and Agreement(**fields) for fields in store.manifest["agreements"]]


def reference_request(store: Store) -> Request | None:
    """The start values or, if the pipeline failed there, the first point where it worked.

    It stays the same when an earlier point is retried, and works.
    """
    if not (probes := store.batches.get((0, PROBE))):
        return None
    later = [r for r in probes.requests if r.index >= store.manifest.get("reference", 0)]
    worked = (r for r in later if (o := store.outcomes.get(r.index)) and o.failure is None)
    return next(worked, probes.requests[0])


def _fiducial(store: Store, prior: Prior) -> Array:
    return request.theta if (request := reference_request(store)) else prior.mean
