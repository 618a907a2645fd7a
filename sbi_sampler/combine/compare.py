"""Compare the evidences of finished runs, once they are known to be of the same thing."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sbi_sampler.combine.bayes_factors import Comparison
from sbi_sampler.combine.common_summaries import CommonSummaries, StoredRun
from sbi_sampler.combine.normalisation import gaussian_surplus, surplus_of
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.settings import Settings
from sbi_sampler.model.other_terms import same_other_terms
from sbi_sampler.runs.fingerprint import changes
from sbi_sampler.runs.manifest import stored_problem
from sbi_sampler.runs.named_run import NamedRun, RunLike, named_runs
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import PROBE

log = logging.getLogger(__name__)

_ROUNDING = 1e-6
_SAME_CONSTANT = 0.01
_OF_MODULES = ("the list of modules", "the code of module ", "source file ", "[")
_SAMPLES = 3000


def compare(
    *runs: RunLike, prior_odds: Sequence[float] | None = None, seed: int = 0, device: str = "auto"
) -> Comparison:
    """Compare models of one observation by their evidences.

    Parameters
    ----------
    *runs
        Two or more finished runs, each the path of a chain or a .sbi folder, a `Model` or a
        `Posterior`. Unless all have the evidence of the whole data vector, their stored
        simulations are needed, to learn the evidence of common summaries.
    prior_odds
        A positive weight for each run, which need not sum to one. By default they are equal.
    seed
        Fixes any training on common summaries.
    device
        Where that training runs: "auto", "cpu" or "gpu".

    Returns
    -------
    Comparison
        Evidences, Bayes factors and probabilities, in the order of `runs`. Print it for a
        table.

    Raises
    ------
    SbiError
        If the runs are not of the same data, or their evidences cannot be made comparable.
    """
    if len(runs) < 2:
        raise SbiError("A comparison needs two runs or more.")
    odds, settings = _odds(prior_odds, len(runs)), Settings(seed=seed, device=device)
    first, *others = named = named_runs(runs)
    for other in others:
        _require_same_observation(first, other)
        _require_same_other_terms(first, other)
    doubts = [doubt for run in named for doubt in run.doubts]
    if all(run.model.evidence and run.evidence.of == "data" for run in named):
        evidences, notes = _in_one_normalisation(named)
    else:
        evidences, notes, more = _of_common_summaries(named, replace(settings, samples=_SAMPLES))
        doubts += more
    return Comparison([run.label for run in named], evidences, odds, notes, doubts)


def _odds(given: Any, count: int) -> Array:
    try:
        odds = np.ones(count) if given is None else np.asarray_chkfinite(given, float)
        if odds.shape == (count,) and (odds > 0).all():
            return odds
    except TypeError, ValueError:
        pass
    raise SbiError(f"The prior odds must be {count} numbers above 0, one for each run.")


def _require_same_observation(first: NamedRun, second: NamedRun) -> None:
    one, other = first.model.origin.observation, second.model.origin.observation
    if len(one) != len(other):
        cause = f"they have {len(one)} and {len(other)} points, so their data or cuts differ"
    elif differing := np.flatnonzero(~np.isclose(one, other, _ROUNDING, 0)).tolist():
        cause = f"{len(differing)} of {len(one)} points differ, the first at index {differing[0]}"
    else:
        return
    raise SbiError(f"{first.label} and {second.label} are not of one observation: {cause}.")


def _require_same_other_terms(first: NamedRun, second: NamedRun) -> None:
    if not (_same_modules(first, second) or same_other_terms(first.model, second.model)):
        raise SbiError(
            f"{first.label} and {second.label} differ in their likelihood terms that have no data "
            "vector, so their evidences are not of the same data. Give both the same terms, and "
            "put a prior that only one has in its priors file."
        )


def _same_modules(first: NamedRun, second: NamedRun) -> bool:
    """Whether they ran the same code with the same options, whatever their values and priors."""
    store_id = first.model.origin.store_id
    if store_id and store_id == second.model.origin.store_id:
        return True
    if not (first.fingerprint and second.fingerprint):
        return False
    one, other = (
        {label: d for label, d in run.fingerprint.items() if label.startswith(_OF_MODULES)}
        for run in (first, second)
    )
    terms = [run.manifest["layout"]["other_terms"] for run in (first, second)]
    return not changes(one, other) and terms[0] == terms[1]


def _in_one_normalisation(runs: Sequence[NamedRun]) -> tuple[list[Evidence], list[str]]:
    evidences, surpluses = [run.evidence for run in runs], list(map(_surplus, runs))
    known = [surplus for surplus in surpluses if surplus is not None]
    if len(known) < len(runs):
        if not all(_same_likelihood(runs[0], run) for run in runs[1:]):
            raise _no_density(runs[surpluses.index(None)])
        return evidences, []
    if np.ptp(known) < _SAME_CONSTANT:
        return evidences, []
    shifted = [
        replace(own, log_z=own.log_z - surplus, mean_log_like=own.mean_log_like - surplus)
        for own, surplus in zip(evidences, known, strict=True)
    ]
    return shifted, [
        "The pipelines normalise their likelihoods differently, so each ln Z here is that of a "
        "normalised density, and not the chain's."
    ]


def _surplus(run: NamedRun) -> float | None:
    """A store also knows it for a Gaussian whose covariance varies, if that has its determinant."""
    if (surplus := surplus_of(run.model)) is not None or run.store_folder is None:
        return surplus
    store = Store.open(run.store_folder)
    agreements = [item for item in store.manifest["agreements"] if item]
    is_gaussian = all(item["is_constant"] for item in agreements)
    law = stored_problem(store).declared
    if not (is_gaussian and law and law.is_folded):
        return None
    # The stored covariance is that of the first point that worked.
    probes = (store.outcomes.get(request.index) for request in store.batches[0, PROBE].requests)
    constant = next((probe.mismatch for probe in probes if probe and probe.failure is None), None)
    return None if constant is None else gaussian_surplus(run.model, constant)


def _same_likelihood(first: NamedRun, second: NamedRun) -> bool:
    one, other = first.model.origin, second.model.origin
    if one.exact is None or other.exact is None or not _same_modules(first, second):
        return False
    return abs((one.log_determinant or 0.0) - (other.log_determinant or 0.0)) < _SAME_CONSTANT


def _no_density(run: NamedRun) -> SbiError:
    return SbiError(
        f"The likelihood of {run.label} is not a known density of its data, so it cannot be "
        "brought to the normalisation of the others. It can be compared only with runs that have "
        "a store and the same modules, options and covariance."
    )


def _of_common_summaries(
    runs: Sequence[NamedRun], settings: Settings
) -> tuple[list[Evidence], list[str], list[str]]:
    common = CommonSummaries(list(map(stored_run, runs)), settings)
    log.info(f"learning each run again on {len(common)} summaries that are common to all")
    evidences, doubts = [], []
    for run, posterior in zip(runs, common.posteriors(), strict=True):
        evidences.append(NamedRun.of(posterior).evidence)
        if findings := "; ".join(check.finding for check in posterior.diagnostics.failed):
            doubts.append(f"{run.label} failed its checks on these summaries: {findings}.")
    note = f"Each ln Z is of {len(common)} common summaries, and not of the whole vector."
    return evidences, [note], doubts


def stored_run(run: NamedRun) -> StoredRun:
    if run.store_folder is None:
        raise SbiError(
            "These runs have no evidences of the whole vector, so they must be learned again on "
            f"common summaries, but {run.label} has no store. Name the runs that made the "
            "simulations, or compress the data to the same 24 points or fewer for all of them."
        )
    store = Store.open(run.store_folder)
    problem = stored_problem(store)
    if surplus_of(run.model) is None or (problem.declared and problem.declared.tails):
        raise _no_density(run)
    return StoredRun(run.label, run.model, problem, store)
