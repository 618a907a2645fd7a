"""Hold a pipeline against what its store holds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.pipeline.covariances import held_gaussian, noise_in_use
from sbi_sampler.cosmosis.simulator import PartReader, SimulatorRecipe, simulated_modules
from sbi_sampler.runs.manifest import reference_request
from sbi_sampler.runs.recheck import changed_results
from sbi_sampler.runs.redaction import Redaction
from sbi_sampler.simulation.records import Outcome, Request, SerialExecutor
from sbi_sampler.simulation.store import Store

type Held = Sequence[tuple[Array, Array, Array | None] | None]

_ROUNDING = 1e-6
_SIGMAS = 0.01
_OF_A_COVARIANCE = 1e-4


def held_by_modules(pipeline: Any) -> Held:
    return [held_gaussian(module) for module in simulated_modules(pipeline)]


def changes_at_set_up(reader: PartReader, held: Held) -> list[str]:
    """How the data that a module has loaded differ from the stored ones. Nothing is run."""
    part = reader.part
    if not (found := held[part.read_after]) or len(found[0]) != part.size:
        return [f"the observation {part.name}"]
    try:
        covariance = noise_in_use(*found[1:], part.size, part.name).covariance
    except SbiError:
        return [f"the covariance of {part.name}"]
    return list(_changed_data(reader, found[0] - reader.observation, covariance))


def changes_when_run(
    pipeline: Any, store: Store, recipe: SimulatorRecipe, redaction: Redaction
) -> list[str]:
    """The data are read where they were first found, as some move with the parameters."""
    simulator, readers, changed = recipe(pipeline), recipe.readers(), {}
    reference, modules = reference_request(store), simulated_modules(pipeline)

    def watched(block: DataBlock, is_reference: bool) -> Iterator[DataBlock]:
        yield block
        for index, _ in enumerate(running.run_modules(modules, block)):
            for reader in (r for r in readers if is_reference and r.part.read_after == index):
                changed.update(dict.fromkeys(_changes_in(block, reader, pipeline)))
            yield block

    def simulate(request: Request) -> Outcome:
        block = running.starting_block(pipeline, request.theta, request.seed)
        is_reference = reference is not None and np.array_equal(request.theta, reference.theta)
        return redaction(simulator.collect(request, watched(block, is_reference)))

    results = changed_results(store, SerialExecutor(simulate))
    return list(changed) or results


def _changes_in(block: DataBlock, reader: PartReader, pipeline: Any) -> Iterator[str]:
    if not reader.part.data:
        yield from changes_at_set_up(reader, held_by_modules(pipeline))
        return
    with suppress(running.ModuleFailure):  # the outcome then says so
        reading = reader.read(block, with_covariance=True)
        yield from _changed_data(reader, reading.shift, reading.noise and reading.noise.covariance)


def _changed_data(reader: PartReader, shift: Array | float, covariance: Any) -> Iterator[str]:
    noise, name = reader.noise, reader.part.name
    is_rounding = np.all(np.abs(shift) <= _ROUNDING * np.abs(reader.observation))
    if not (is_rounding or (noise and noise.chi2(np.asarray(shift)) < _SIGMAS**2)):
        yield f"the observation {name}"
    if noise and not reader.part.simulation:
        sigmas = np.sqrt(np.diag(noise.covariance))
        if not (
            np.abs(covariance - noise.covariance) / sigmas / sigmas[:, None] < _OF_A_COVARIANCE
        ).all():
            yield f"the covariance of {name}"
