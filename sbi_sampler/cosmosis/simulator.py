"""A CosmoSIS pipeline as a simulator."""

import itertools
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.gaussian_likelihood import GaussianLikelihood

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.pipeline.covariances import noise_in_use, read_matrices
from sbi_sampler.cosmosis.pipeline.redraws import Redrawer
from sbi_sampler.cosmosis.pipeline.shortcut import Shortcut
from sbi_sampler.cosmosis.running import ModuleFailure, read_vector
from sbi_sampler.cosmosis.score_module import without_compression
from sbi_sampler.runs.layout import Layout, Part
from sbi_sampler.runs.manifest import (
    stored_agreements,
    stored_covariances,
    stored_layout,
    stored_speeds,
)
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.records import Outcome, Request, is_log_zero
from sbi_sampler.simulation.store import Store


@dataclass(frozen=True)
class SimulatorRecipe:
    """All that a worker needs beside its own copy of the pipeline.

    `fixed` lists the parts whose covariance need not be read in every run. `columns` is how many
    of the extra outputs the store has.
    """

    layout: Layout
    observation: Array
    covariances: list[Array | None]
    fixed: tuple[Part, ...] = ()
    columns: int | None = None
    slow_modules: Sequence[int] = ()

    def __call__(self, pipeline: Any) -> PipelineSimulator:
        return PipelineSimulator(pipeline, self)

    def readers(self) -> list[PartReader]:
        pieces = zip(self.layout.parts, self.layout.slices, self.covariances, strict=True)
        return [PartReader(part, self.observation[points], c) for part, points, c in pieces]


def simulated_modules(pipeline: Any) -> list[Any]:
    """The modules that lead to the raw vectors, set to expose them."""
    for module in pipeline.modules:
        state = running.state_of(module)
        if isinstance(state, GaussianLikelihood) and getattr(state, "likelihood_only", False):
            if state.constant_covariance and state.cov is not None:
                size = len(state.cov)
                state.chol = GaussianNoise(state.cov, size, module.name).colour(np.eye(size)).T
            state.likelihood_only = False
    return without_compression(pipeline.modules)


@dataclass(frozen=True)
class Reading:
    """One data set in one run. `shift` is how far the run moved the data from the observation."""

    shift: Array | float
    theory: Array | None
    noise: GaussianNoise | None


class PartReader:
    def __init__(self, part: Part, observation: Array, covariance: Array | None) -> None:
        self.part, self.observation = part, observation
        self.noise = None if covariance is None else GaussianNoise(covariance, part.size, part.name)
        self._latest: tuple[list[Array | None], GaussianNoise] | None = None

    def read(self, block: DataBlock, *, with_covariance: bool) -> Reading:
        part, noise = self.part, self.noise
        # Some likelihoods move the data, not the theory, with their parameters.
        shift = read_vector(block, part.data, part.size) - self.observation if part.data else 0.0
        theory = read_vector(block, part.theory, part.size) - shift if part.theory else None
        if with_covariance and (part.covariance or part.inverse_covariance) and not part.simulation:
            noise = self._local_noise(block)
        return Reading(shift, theory, noise)

    def under_stored_noise(self, reading: Reading) -> Reading:
        """The theory that is as far from the data, in the stored noise, as this is in its own.

        The mean model then learns a covariance that varies, but for its determinant. As a
        correction to the stored Gaussian it would cancel most of that, and leave false modes.
        """
        assert reading.noise is not None and self.noise is not None and reading.theory is not None
        if reading.noise is self.noise or np.array_equal(
            reading.noise.covariance, self.noise.covariance
        ):
            return reading
        white = reading.noise.whiten(reading.theory - self.observation)
        return replace(
            reading, theory=self.observation + self.noise.colour(white), noise=self.noise
        )

    def log_gaussian(self, reading: Reading) -> float:
        """-chi2 / 2, and the change in normalisation if the noise is not the stored one."""
        noise = reading.noise
        assert noise is not None and self.noise is not None and reading.theory is not None
        chi2 = noise.chi2(reading.theory - self.observation)
        return -float(chi2 + noise.log_determinant - self.noise.log_determinant) / 2

    def log_likelihood(self, reading: Reading, last_block: DataBlock) -> float:
        """The pipeline's own or, if it has none, that of the covariance at this point."""
        gaussian = self.log_gaussian(reading)
        value = sum(_terms(last_block, self.part.terms)) if self.part.terms else gaussian
        if is_log_zero(value) or is_log_zero(value - gaussian):
            # No value is a penalty if the chi2 accounts for it.
            return gaussian if math.isclose(value, gaussian, rel_tol=0.01) else -np.inf
        return value

    def _local_noise(self, block: DataBlock) -> GaussianNoise:
        part = self.part
        matrices = [read_matrices(block, k) for k in (part.covariance, part.inverse_covariance)]
        if self._latest is None or not all(map(_equal, matrices, self._latest[0], strict=False)):
            covariance, inverse = matrices
            try:
                self._latest = matrices, noise_in_use(covariance, inverse, part.size, part.name)
            except SbiError as error:  # it was sound at the start values, so this point is at fault
                raise ModuleFailure(str(error).rstrip(".")) from None
        return self._latest[1]


class PipelineSimulator:
    def __init__(self, pipeline: Any, recipe: SimulatorRecipe) -> None:
        self._pipeline, self._layout = pipeline, recipe.layout
        self._modules, self._readers = simulated_modules(pipeline), recipe.readers()
        self._fixed, self._columns, self._slow = recipe.fixed, recipe.columns, recipe.slow_modules
        is_redrawn = self._layout.redraw_from is not None and self._layout.draws > 1
        self._redrawer = Redrawer(self._modules, self._layout) if is_redrawn else None

    def __call__(self, request: Request) -> Outcome:
        if request.fast is None:
            return self.run(request, self._modules)
        shortcut = Shortcut(self._modules, self._slow)
        first = self.run(request, shortcut.modules)
        fast = [
            (theta, self.run(replace(request, theta=theta), shortcut.modules))
            for theta in request.fast
            if shortcut.is_open
        ]
        return replace(first, fast=fast, seconds=first.seconds + sum(o.seconds for _, o in fast))

    def run(self, request: Request, modules: Sequence[Any]) -> Outcome:
        block = running.starting_block(self._pipeline, request.theta, request.seed)
        blocks = itertools.chain([block], running.run_modules(modules, block))
        return self.collect(request, blocks)

    def collect(self, request: Request, blocks: Iterable[DataBlock]) -> Outcome:
        """The outcome of a run, from its block before the first module and after each."""
        started = time.perf_counter()
        try:
            outcome = self._collect(request, blocks).checked()
        except ModuleFailure as failure:
            outcome = failure.outcome
        return replace(outcome, seconds=time.perf_counter() - started)

    def _collect(self, request: Request, blocks: Iterable[DataBlock]) -> Outcome:
        layout, redrawer = self._layout, self._redrawer
        readings: dict[Part, Reading] = {}
        simulations: dict[Part, Array] = {}
        for index, block in enumerate(blocks, -1):
            for reader in self._readers:
                part = reader.part
                if part.read_after == index:
                    # If a "fixed" one varies after all, the pipeline's likelihood shows it.
                    needs_covariance = bool(
                        layout.draws or not part.terms or part not in self._fixed
                    )
                    readings[part] = reader.read(block, with_covariance=needs_covariance)
                if part.simulation and part.simulated_by == index:
                    simulations[part] = read_vector(block, part.simulation, part.size)
            if redrawer and index == redrawer.keep_after:
                kept = block.clone()
        if redrawer:
            first = [simulations[part] for part in layout.simulated]
            rows = redrawer.fill(first, kept, layout.draws, request.seed)
            simulations = dict(zip(layout.simulated, rows, strict=True))

        rng = generator(request.seed, "declared noise")
        draws, mismatch = [], 0.0
        for reader in self._readers:
            reading = readings[reader.part]
            if reader.part.simulation:
                draws.append(np.atleast_2d(simulations[reader.part]) - reading.shift)
                continue
            log_likelihood = reader.log_likelihood(reading, block)
            if not layout.draws:
                reading = readings[reader.part] = reader.under_stored_noise(reading)
            assert reading.noise is not None and reading.theory is not None
            draws.append(reading.noise.draw(reading.theory, layout.draws, rng))
            mismatch += log_likelihood - reader.log_gaussian(reading)
        theories = [t for part in layout.parts if (t := readings[part].theory) is not None]
        return Outcome(
            theory=np.concatenate([np.empty(0), *theories]) if layout.has_theory else None,
            draws=np.hstack(draws) if layout.draws else None,
            derived=running.extra_outputs(self._pipeline, block)[: self._columns],
            other_terms=sum_of_terms(block, layout.other_terms),
            mismatch=mismatch,
        )


def sum_of_terms(block: DataBlock, terms: Iterable[str]) -> float:
    """The log-likelihoods `terms` in `block`, added up. A huge penalty in any gives -inf."""
    values = _terms(block, terms)
    return -np.inf if any(map(is_log_zero, values)) else float(sum(values))


def _terms(block: DataBlock, terms: Iterable[str]) -> list[float]:
    keys = [running.like_key(term) for term in terms]
    return read_vector(block, keys).tolist() if keys else []


def _equal(a: Array | None, b: Array | None) -> bool:
    return a is b or (a is not None and b is not None and np.array_equal(a, b))


def stored_recipe(store: Store) -> SimulatorRecipe:
    layout, covariances = stored_layout(store), stored_covariances(store)
    compared = zip(layout.parts, stored_agreements(store), strict=True)
    fixed = tuple(part for part, item in compared if item and not item.covariance_varies)
    columns, slow = len(store.manifest["derived"]), stored_speeds(store).slow_modules
    return SimulatorRecipe(layout, store.arrays["observation"], covariances, fixed, columns, slow)
