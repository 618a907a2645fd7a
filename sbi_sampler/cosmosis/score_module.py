"""Score compression as a module, for any sampler."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.gaussian_like import GaussianLike, NamedVectors
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.cosmosis.pipeline.fingerprint import prior_labels
from sbi_sampler.cosmosis.pipeline.prepared import PlaceInPipeline
from sbi_sampler.cosmosis.pipeline.priors import pipeline_prior
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.runs.drive import drive
from sbi_sampler.simulation.compression import FORMS, NUISANCES, LinearSummary
from sbi_sampler.simulation.derivatives import DEFAULT_STEP, finite_differences
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import CompressionChoices, named_parameters
from sbi_sampler.simulation.records import (
    Executor,
    Outcome,
    Plan,
    Request,
    SerialExecutor,
    Simulator,
)
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import MATCHED


class ScoreModule:
    output_options = ("compression_file",)

    def __init__(self, options: DataBlock) -> None:
        self._options = chosen = read_options(
            options,
            name="xipm",
            output_name="",
            form="mle",
            parameters="",
            nuisance="harden",
            step=DEFAULT_STEP,
            compression_file="",
        )
        for name, choices in (("form", FORMS), ("nuisance", NUISANCES)):
            chosen[name] = chosen[name].lower()
            require_known(chosen[name], choices, f"a value of `{name}`")
        if not 0 < chosen["step"] <= 1:
            raise SbiError("`step` is in prior standard deviations, and must be between 0 and 1.")
        self.place, self.source = PlaceInPipeline(), NamedVectors(chosen["name"])
        self.output = NamedVectors(chosen["output_name"] or f"{self.source.name}_compressed")
        if self.output.name == self.source.name:
            raise SbiError("`output_name` must differ from `name`, so that the raw vector is kept.")
        self.file = Path(chosen["compression_file"] or self.place.default_file())
        pipeline = self.place.pipeline
        varied = [str(parameter) for parameter in pipeline.parameters if parameter.is_varied()]
        self._keep = named_parameters(chosen["parameters"], varied)
        if pipeline.options.get("runtime", "sampler", fallback="").split() == ["sbi"]:
            # Timing the modules would take derivatives that our sampler has no use for.
            pipeline.do_fast_slow = False

    def choices(self) -> CompressionChoices:
        fiducial, options = self.place.pipeline.start_vector().astype(float), self._options
        return CompressionChoices(fiducial, options["step"], self._keep, options["nuisance"])

    def execute(self, block: DataBlock) -> None:
        summary, covariance = self._compression
        for role in ("theory", "data", "simulation"):
            if block.has_value(*self.source.key(role)):
                block[self.output.key(role)] = summary(self.source.vector(block, role))
        block[self.output.key("covariance")] = covariance

    def prepare(self, executor: Executor | None = None) -> dict[str, Array]:
        """The compression's arrays. `executor` runs `TheoryRecipe(self.place.index)`."""
        pipeline = self.place.pipeline
        extra = {"the start values": pipeline.start_vector().tolist(), **prior_labels(pipeline)}
        executor = executor or SerialExecutor(TheoryRecipe(self.place.index)(pipeline))
        return self.place.prepared(self.file, lambda: self._differentiate(executor), extra)

    def run_earlier_modules(self, theta: Array) -> DataBlock:
        block = running.starting_block(self.place.pipeline, theta, 0)
        return running.run_all(self.place.earlier_modules, block)

    @functools.cached_property
    def _compression(self) -> tuple[LinearSummary, Array]:
        arrays = self.prepare()
        summary = LinearSummary(arrays["weights"], arrays["mean"], arrays["offset"])
        return summary, arrays["covariance"]

    def _differentiate(self, executor: Executor) -> dict[str, Any]:
        prior, choices = pipeline_prior(self.place.pipeline), self.choices()
        prior.require_inside(choices.fiducial, "The start value")
        try:
            block = self.run_earlier_modules(choices.fiducial)
        except running.ModuleFailure as failure:
            raise SbiError(f"Cannot compress at the start values: {failure}") from None
        mean = self.source.vector(block, "theory")
        noise = self.source.noise(block, len(mean))

        store, centre = Store.create(None, {}, {}), choices.fiducial
        campaign, attempts = Campaign(store, 0, 0), itertools.count()

        def evaluate(points: Array) -> Plan[Array]:
            vectors, moved = np.tile(mean, (len(points), 1)), (points != centre).any(axis=1)
            ran = yield from campaign.simulate(next(attempts), MATCHED, lambda: points[moved])
            vectors[moved] = [mean * np.nan if o.theory is None else o.theory for o in ran]
            return vectors

        plan = finite_differences(evaluate, prior, centre, noise.whiten, choices.step)
        found = drive(plan, store, executor)
        assert found
        compression = found.compression(noise, prior)
        summary = compression.summary(self._options["form"], choices.keep, choices.nuisance)
        return {
            "names": prior.names,
            "fiducial": choices.fiducial,
            "mean": mean,
            "jacobian": found.jacobian,
            "fisher": compression.fisher(),
            "weights": summary.weights,
            "offset": summary.offset,
            "covariance": _summary_covariance(summary, noise),
        }


def _summary_covariance(summary: LinearSummary, noise: GaussianNoise) -> Array:
    """Kept invertible when summaries repeat each other, or the data ignore a parameter."""
    root = summary.weights @ noise.colour(np.eye(noise.size)).T
    variances = np.sum(root**2, axis=1)
    return root @ root.T + np.diag(np.where(variances > 0, 1e-12 * variances, 1.0))


@dataclass(frozen=True)
class TheoryRecipe:
    """Makes the simulator of the vector that the compression module at `index` compresses."""

    index: int

    def __call__(self, pipeline: Any) -> Simulator:
        module = pipeline.modules[self.index].data

        def simulate(request: Request) -> Outcome:
            try:
                return Outcome(
                    module.source.vector(module.run_earlier_modules(request.theta), "theory")
                )
            except running.ModuleFailure as failure:
                return failure.outcome

        return simulate


def compressors_in(modules: Sequence[Any]) -> list[ScoreModule]:
    return [state for state in map(running.state_of, modules) if isinstance(state, ScoreModule)]


def without_compression(modules: Sequence[Any]) -> list[Any]:
    """The modules less ours that compress, and less our likelihood of their summaries."""
    outputs = {compressor.output.name for compressor in compressors_in(modules)}

    def is_dropped(state: Any) -> bool:
        return isinstance(state, ScoreModule) or (
            isinstance(state, GaussianLike) and state.vectors.name in outputs
        )

    return [module for module in modules if not is_dropped(running.state_of(module))]
