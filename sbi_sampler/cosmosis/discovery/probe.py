"""Check a pipeline, learn what it simulates, and start a store with its first runs."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.prior_records import prior_to_record
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.discovery.first_runs import USUAL_RUNS, examine
from sbi_sampler.cosmosis.discovery.speeds import named_fast
from sbi_sampler.cosmosis.discovery.staleness import changes_at_set_up, held_by_modules
from sbi_sampler.cosmosis.gaussian_mock import mocks_in
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.pipeline.fingerprint import fingerprint, prior_labels, without_outputs
from sbi_sampler.cosmosis.pipeline.priors import pipeline_prior
from sbi_sampler.cosmosis.simulator import simulated_modules
from sbi_sampler.methods.choose import require_method
from sbi_sampler.methods.schedule import fewest_simulations, require_budget
from sbi_sampler.runs.cheap_run import cheap_simulations
from sbi_sampler.runs.fingerprint import Fingerprint
from sbi_sampler.runs.recheck import Ruler
from sbi_sampler.simulation.problem import named_parameters, require_supported_size
from sbi_sampler.simulation.records import Batch
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import PROBE

log = logging.getLogger(__name__)

EXTRA_OUTPUT = "[pipeline] extra_output"
_FAST_SLOW_RUNS = 2
_DECIDING = (
    "noise_module",
    "data",
    "theory",
    "covariance",
    "simulation",
    "replaces",
    "fast_parameters",
)


def checked_prior(pipeline: Any, settings: SamplerSettings) -> Prior:
    """The prior, after every check that needs no simulation."""
    require_method(settings)
    if pipeline.shortcut_module:
        raise SbiError(
            "[pipeline] shortcut freezes the first modules at whichever point a process runs "
            "first, so simulations would not repeat. Remove it, and fix those modules' parameters."
        )
    prior = pipeline_prior(pipeline)
    prior.require_inside(pipeline.start_vector(), "The start value")
    require_supported_size(len(prior), 0)
    named_parameters(settings.parameters, prior.names)
    named_fast(settings.fast_parameters, prior.names)
    if settings.cheap_run:
        cheap_simulations(prior, settings)
    overhead = _other_evaluations(pipeline) + USUAL_RUNS
    require_budget(settings, len(prior), overhead + fewest_simulations(len(prior)))
    modules = simulated_modules(pipeline)
    if not modules:
        raise SbiError("[pipeline] modules lists no module to simulate with.")
    if settings.noise_module:
        names = [module.name.lower() for module in modules]
        require_known(settings.noise_module, names, "a module, but [sbi] noise_module names it")
    if settings.device == "gpu":
        start_tensorflow(settings.device)
    return prior


def run_fingerprint(pipeline: Any, settings: SamplerSettings) -> Fingerprint:
    extra = {
        "[pipeline] likelihoods": pipeline.options.get("pipeline", "likelihoods", fallback=None),
        EXTRA_OUTPUT: pipeline.extra_saves,
        **prior_labels(pipeline),
        **settings.deciding_simulations(*_DECIDING),
    }
    for number, mock in enumerate(mocks_in(pipeline), 1):
        extra[f"the truth of mock {number}"] = mock.true_values()
    return fingerprint(pipeline, simulated_modules(pipeline), extra)


def start_store(
    pipeline: Any, prior: Prior, settings: SamplerSettings, folder: Path | None
) -> Store:
    before, spent = run_fingerprint(pipeline, settings), _other_evaluations(pipeline)
    held = held_by_modules(pipeline)
    truth = {name: value for mock in mocks_in(pipeline) for name, value in mock.truth().items()}
    try:
        findings = examine(pipeline, prior, settings, (settings.simulations or np.inf) - spent)
    except running.ModuleFailure as failure:  # a run that worked, but left something unusable
        raise SbiError(f"At the first points, {failure}.") from None
    recipe = findings.recipe
    manifest = {
        "prior": prior_to_record(prior),
        "modules": [module.name for module in simulated_modules(pipeline)],
        "derived": running.extra_output_names(pipeline),
        "layout": recipe.layout.to_json(),
        "agreements": [item and asdict(item) for item in findings.agreements],
        "inverse_factors": findings.inverse_factors,
        "held": [not changes_at_set_up(reader, held) for reader in recipe.readers()],
        "reference": next((i for i, o in enumerate(findings.outcomes) if o.failure is None), 0),
        "other_evaluations": spent,
        "truth": truth,
        "fingerprint": without_outputs(before, run_fingerprint(pipeline, settings)),
    }
    arrays = {f"covariance_{i}": c for i, c in enumerate(recipe.covariances) if c is not None}
    store = Store.create(None, manifest, {"observation": recipe.observation, **arrays})
    store.add_batch(Batch(0, PROBE, findings.requests))
    for request, outcome in zip(findings.requests, findings.outcomes, strict=True):
        store.add_outcome(request.index, outcome)
    if trial := findings.shortcut:
        if changed := Ruler(store).changes(trial.full, [trial.short]):
            log.info(
                f"every module is always run, since skipping the slow ones changes {changed[0]}"
            )
        else:
            store.manifest["speeds"] = asdict(trial.speeds)
    if folder:
        store.save(folder)
    return store


def _other_evaluations(pipeline: Any) -> int:
    """Runs that give no simulation: each mock observation, and CosmoSIS's timing for fast_slow."""
    is_split = pipeline.options.getboolean("pipeline", "fast_slow", fallback=False)
    return len(mocks_in(pipeline)) + _FAST_SLOW_RUNS * (is_split and pipeline.has_run)
