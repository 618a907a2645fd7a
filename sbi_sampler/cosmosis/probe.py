"""The first runs of a pipeline: learn what it simulates, and start a store with them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.runtime.pipeline import NO_LIKELIHOOD_NAMES

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.prior_records import prior_to_record
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.discovery import LIKELIHOODS, discover
from sbi_sampler.cosmosis.fingerprint import Fingerprint, fingerprint, prior_labels, without_outputs
from sbi_sampler.cosmosis.gaussian_mock import mocks_in
from sbi_sampler.cosmosis.layout import Layout
from sbi_sampler.cosmosis.noise_source import locate_noise
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.priors import pipeline_prior
from sbi_sampler.cosmosis.score_module import compressors_in
from sbi_sampler.cosmosis.simulator import SimulatorRecipe, simulated_modules
from sbi_sampler.cosmosis.trace import Trace
from sbi_sampler.estimators.flows.backend import start_tensorflow
from sbi_sampler.simulation.design import latin_hypercube
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.records import Batch, Outcome, Request
from sbi_sampler.simulation.store import Store
from sbi_sampler.workflow.campaign import PROBE, simulation_seed
from sbi_sampler.workflow.problem import require_supported_size
from sbi_sampler.workflow.schedule import fewest_simulations, require_budget

_MOST_ATTEMPTS = 20


def checked_prior(pipeline: Any, settings: SamplerSettings) -> Prior:
    """The prior, after every check that needs no simulation."""
    prior = pipeline_prior(pipeline)
    prior.require_inside(pipeline.start_vector(), "The start value")
    require_supported_size(len(prior), 0)
    require_budget(settings, len(prior), fewest_simulations(len(prior)))
    if not simulated_modules(pipeline):
        raise SbiError("[pipeline] modules lists no module to simulate with.")
    if settings.device == "gpu":
        start_tensorflow(settings.device)
    return prior


def run_fingerprint(pipeline: Any, settings: SamplerSettings) -> Fingerprint:
    extra = {
        "[pipeline] likelihoods": pipeline.options.get("pipeline", "likelihoods", fallback=None),
        "[pipeline] extra_output": pipeline.extra_saves,
        **prior_labels(pipeline),
        **settings.deciding_simulations(),
    }
    for number, mock in enumerate(mocks_in(pipeline), 1):
        extra[f"the truth of mock {number}"] = mock.true_values()
    return fingerprint(pipeline, simulated_modules(pipeline), extra)


def start_store(
    pipeline: Any, prior: Prior, settings: SamplerSettings, folder: Path | None
) -> Store:
    before = run_fingerprint(pipeline, settings)
    mocks = mocks_in(pipeline)
    truth = {
        n: v
        for m in mocks
        for n, v in zip(m.observation["names"], m.observation["values"], strict=True)
    }
    prober = _Prober(pipeline, settings)
    first = prober.first_success(prior)

    compressors = compressors_in(pipeline.modules)
    terms = _counted_terms(pipeline, first, {c.output.name for c in compressors})
    found = discover(first, terms, settings, {c.source.name for c in compressors})
    observation = np.concatenate([item.data for item in found])
    require_supported_size(len(prior), len(observation))
    for item in found:
        if item.covariance is not None:
            GaussianNoise(item.covariance, item.part.size, item.part.name)
    replaced = {term for item in found for term in item.part.terms}
    layout = Layout(
        tuple(item.part for item in found), tuple(t for t in terms if t not in replaced)
    )
    if not layout.is_declared:
        layout = locate_noise(layout, first, prober.repeat(), settings.noise_module)
    draws = settings.draws_per_simulation(
        len(observation), declared=layout.is_declared, free=layout.redraw_from is not None
    )
    layout = replace(layout, draws=draws)

    recipe = SimulatorRecipe(layout, observation, [item.covariance for item in found])
    outcomes = prober.outcomes(recipe)
    manifest = {
        "prior": prior_to_record(prior),
        "modules": [module.name for module in simulated_modules(pipeline)],
        "derived": running.extra_output_names(pipeline),
        "layout": layout.to_json(),
        "other_evaluations": len(mocks),
        "truth": {str(name): float(value) for name, value in truth.items() if np.isfinite(value)},
        "fingerprint": without_outputs(before, run_fingerprint(pipeline, settings)),
    }
    arrays = {f"covariance_{i}": c for i, c in enumerate(recipe.covariances) if c is not None}
    store = Store.create(folder, manifest, {"observation": observation, **arrays})
    store.add_batch(Batch(0, PROBE, prober.requests))
    for request, outcome in zip(prober.requests, outcomes, strict=True):
        store.add_outcome(request.index, outcome)
    return store


class _Prober:
    def __init__(self, pipeline: Any, settings: SamplerSettings) -> None:
        self._pipeline, self._seed = pipeline, settings.seed
        self._attempts = min(_MOST_ATTEMPTS, settings.simulations or _MOST_ATTEMPTS)
        self._modules = simulated_modules(pipeline)
        self.requests: list[Request] = []
        self._results: list[Trace | running.ModuleFailure] = []

    def first_success(self, prior: Prior) -> Trace:
        """At the start values or, if the pipeline fails there, elsewhere in the prior."""
        result = self._run(self._pipeline.start_vector().astype(float))
        if not isinstance(result, Trace):
            for theta in latin_hypercube(prior, _MOST_ATTEMPTS, generator(self._seed, PROBE)):
                if len(self.requests) < self._attempts and isinstance(
                    trace := self._run(theta), Trace
                ):
                    return trace
            raise SbiError(
                f"The pipeline failed at all of the first {len(self.requests)} points. "
                f"At the start values, {result}"
            ) from result.__cause__
        return result

    def repeat(self) -> Trace:
        """The last point again, with another seed."""
        for _ in range(_MOST_ATTEMPTS):
            if isinstance(result := self._run(self.requests[-1].theta), Trace):
                return result
        raise SbiError(f"The pipeline ran once and then kept failing at the same point: {result}")

    def outcomes(self, recipe: SimulatorRecipe) -> list[Outcome]:
        simulator = recipe(self._pipeline)
        return [
            replace(
                simulator.collect(request, (step.block for step in result.steps)),
                seconds=sum(step.seconds for step in result.steps),
            )
            if isinstance(result, Trace)
            else Outcome(failure=str(result))
            for request, result in zip(self.requests, self._results, strict=True)
        ]

    def _run(self, theta: Any) -> Trace | running.ModuleFailure:
        index = len(self.requests)
        self.requests.append(request := Request(index, theta, simulation_seed(self._seed, index)))
        block = running.starting_block(self._pipeline, theta, request.seed)
        try:
            self._results.append(Trace.record(self._modules, block))
        except running.ModuleFailure as failure:
            self._results.append(failure)
        return self._results[-1]


def _counted_terms(pipeline: Any, trace: Trace, compressed: set[str]) -> list[str]:
    """The likelihoods that any other sampler would add up."""
    written = [
        n.removesuffix("_like") for s, n in trace.written_keys() if s == LIKELIHOODS and n.endswith("_like")
    ]
    if pipeline.likelihood_names == NO_LIKELIHOOD_NAMES:
        return written
    terms = [name.lower() for name in pipeline.likelihood_names if name.lower() not in compressed]
    # A simulator has no likelihood to write, but a config may well list its name.
    simulated = {name.removesuffix("_simulation") for _, name in trace.written_keys()}
    for term in terms:
        require_known(term, [*written, *simulated & {term}], "a likelihood that a module writes")
    return [term for term in terms if term in written]
