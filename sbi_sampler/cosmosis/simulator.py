"""A CosmoSIS pipeline as a simulator."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.gaussian_likelihood import GaussianLikelihood

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import derive_seed, generator
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.discovery import LIKELIHOODS
from sbi_sampler.cosmosis.layout import Layout, Part
from sbi_sampler.cosmosis.running import ModuleFailure, read_vector
from sbi_sampler.cosmosis.score_module import without_compression
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.records import Outcome, Request


@dataclass(frozen=True)
class SimulatorRecipe:
    """All that a worker needs beside its own copy of the pipeline."""

    layout: Layout
    observation: Array
    covariances: list[Array | None]

    def __call__(self, pipeline: Any) -> "PipelineSimulator":
        return PipelineSimulator(pipeline, self)


def simulated_modules(pipeline: Any) -> list[Any]:
    """The modules that lead to the raw vectors, set to expose them."""
    for module in pipeline.modules:
        state = getattr(module, "data", None)
        if isinstance(state, GaussianLikelihood) and getattr(state, "likelihood_only", False):
            state.likelihood_only = False
            if state.constant_covariance:
                state.chol = np.linalg.cholesky(state.cov)
    return without_compression(pipeline.modules)


class PipelineSimulator:
    def __init__(self, pipeline: Any, recipe: SimulatorRecipe) -> None:
        self._pipeline, self._layout = pipeline, recipe.layout
        self._modules = simulated_modules(pipeline)
        self._observations = [recipe.observation[points] for points in recipe.layout.slices]
        self._noises = [
            None if part.simulation else GaussianNoise(covariance, part.size, part.name)  # type: ignore[arg-type]
            for part, covariance in zip(recipe.layout.parts, recipe.covariances, strict=True)
        ]

    def __call__(self, request: Request) -> Outcome:
        started = time.perf_counter()
        block = running.starting_block(self._pipeline, request.theta, request.seed)
        outcome = self.collect(request, running.run_modules(self._modules, block))
        return replace(outcome, seconds=time.perf_counter() - started)

    def collect(self, request: Request, blocks: Iterable[DataBlock]) -> Outcome:
        """The outcome of a run, from its block after each module."""
        try:
            return self._collect(request, blocks).checked()
        except ModuleFailure as failure:
            return Outcome(failure=str(failure))

    def _collect(self, request: Request, blocks: Iterable[DataBlock]) -> Outcome:
        layout, start = self._layout, self._layout.redraw_from
        simulations: list[list[Array]] = [[] for _ in layout.parts]
        noiseless = None
        for index, block in enumerate(blocks):
            self._read_simulations(index, block, simulations)
            if index + 1 == start and layout.draws > 1:
                noiseless = block.clone()
        if start is not None:
            end = max(part.simulated_by for part in layout.parts) + 1
            for draw in range(1, layout.draws):
                seed = derive_seed(request.seed, "redraw", draw)
                copy = (
                    noiseless.clone()
                    if noiseless
                    else running.starting_block(self._pipeline, request.theta, seed)
                )
                running.reseed(copy, seed)
                for index, _ in enumerate(
                    running.run_modules(self._modules[start:end], copy), start
                ):
                    self._read_simulations(index, copy, simulations)

        rng = generator(request.seed, "declared noise")
        theories, draws, mismatch = [], [], 0.0
        for part, observation, noise, simulated in zip(
            layout.parts, self._observations, self._noises, simulations, strict=True
        ):
            # Some likelihoods move the data, not the theory, with their parameters.
            shift = _vector(block, part, [part.data]) - observation if part.data else 0.0
            theory = _vector(block, part, part.theory) - shift if part.theory else None
            theories.append(theory)
            if noise is None or theory is None:
                draws.append(np.array(simulated) - shift)
                continue
            local = self._local_noise(block, part, noise)
            draws.append(local.draw(theory, layout.draws, rng))
            if part.terms:
                gaussian = (
                    local.chi2(theory - observation) + local.log_determinant - noise.log_determinant
                )
                mismatch += _log_likelihood(block, part.terms) + float(gaussian) / 2
        return Outcome(
            theory=np.concatenate(theories) if layout.has_theory else None,  # type: ignore[arg-type]
            draws=np.hstack(draws) if layout.draws else None,
            derived=running.extra_outputs(self._pipeline, block),
            other_terms=_log_likelihood(block, layout.other_terms),
            mismatch=mismatch,
        )

    def _read_simulations(
        self, index: int, block: DataBlock, simulations: list[list[Array]]
    ) -> None:
        for part, rows in zip(self._layout.parts, simulations, strict=True):
            if part.simulation and part.simulated_by == index:
                rows.append(_vector(block, part, [part.simulation]))

    def _local_noise(self, block: DataBlock, part: Part, noise: GaussianNoise) -> GaussianNoise:
        """Draws follow a covariance that varies. Without draws, it is part of the mismatch."""
        if not (self._layout.draws and part.covariance):
            return noise
        return noise.updated(np.atleast_2d(block[part.covariance]))


def _vector(block: DataBlock, part: Part, keys: Any) -> Array:
    _require_written(block, keys)
    vector = read_vector(block, keys)
    if len(vector) != part.size:
        raise ModuleFailure(f"{'/'.join(keys[0])} has {len(vector)} points, not {part.size}")
    return vector


def _log_likelihood(block: DataBlock, terms: Iterable[str]) -> float:
    keys = [(LIKELIHOODS, f"{term}_like") for term in terms]
    _require_written(block, keys)
    return float(sum(block[key] for key in keys))


def _require_written(block: DataBlock, keys: Iterable[running.Key]) -> None:
    for key in keys:
        if not block.has_value(*key):
            raise ModuleFailure(f"no module wrote {'/'.join(key)}")
