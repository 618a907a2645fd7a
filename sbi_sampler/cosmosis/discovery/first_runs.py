"""The first runs of a pipeline, which show what it simulates. They count as simulations."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.discovery.agreement import agreement, require_repeatable
from sbi_sampler.cosmosis.discovery.noise_source import locate_noise, repeats_noise
from sbi_sampler.cosmosis.discovery.search import discover
from sbi_sampler.cosmosis.discovery.speeds import find_speeds
from sbi_sampler.cosmosis.discovery.trace import Trace
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.pipeline.covariances import (
    factor_in_inverse,
    held_gaussian,
    read_matrices,
)
from sbi_sampler.cosmosis.pipeline.shortcut import Shortcut
from sbi_sampler.cosmosis.score_module import compressors_in
from sbi_sampler.cosmosis.simulator import (
    PipelineSimulator,
    SimulatorRecipe,
    simulated_modules,
    sum_of_terms,
)
from sbi_sampler.execution.campaign import simulation_seed
from sbi_sampler.methods.scalar import require_no_vector_needed
from sbi_sampler.runs.layout import Agreement, Layout, Part, Speeds
from sbi_sampler.simulation.design import latin_hypercube
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import require_supported_size
from sbi_sampler.simulation.records import Outcome, Request
from sbi_sampler.simulation.student_t import POINTS_TO_RECOGNISE
from sbi_sampler.simulation.table import PROBE

# The start values twice, and two points from the prior.
USUAL_RUNS = 4
_COMPARED_POINTS = 3
_SPARE_POINTS = 19
_MOST_RUNS = 30
_SHORTCUT_TRIES = 3


@dataclass(frozen=True)
class Findings:
    """`agreements` and `inverse_factors` have an entry for each part."""

    recipe: SimulatorRecipe
    agreements: list[Agreement | None]
    inverse_factors: list[float]
    requests: list[Request]
    outcomes: list[Outcome]
    shortcut: Trial | None


@dataclass(frozen=True)
class Trial:
    """One point's outcome from a `full` run, and from one that skipped the slow modules."""

    speeds: Speeds
    full: Outcome
    short: Outcome


def examine(pipeline: Any, prior: Prior, settings: SamplerSettings, budget: float) -> Findings:
    runs = _Runs(pipeline, prior, settings.seed, int(min(_MOST_RUNS, budget)))
    first = runs.first_success()

    compressors = compressors_in(pipeline.modules)
    terms = _counted_terms(pipeline, first, {c.output.name for c in compressors})
    found = discover(first, terms, settings, {c.source.name for c in compressors})
    observation = np.concatenate([np.empty(0), *(item.data for item in found)])
    require_supported_size(len(prior), len(observation))
    if not found:
        require_no_vector_needed(settings)
    explained = {term for item in found for term in item.part.terms}
    layout = Layout(tuple(f.part for f in found), tuple(t for t in terms if t not in explained))

    second = runs.repeat()
    while _may_match_by_chance(layout, first, second) and runs.can_go_on:
        second = runs.repeat()
    recipe = SimulatorRecipe(layout, observation, [item.covariance for item in found])
    require_repeatable(recipe, first, second)
    layout = locate_noise(layout, first, second, settings.noise_module)
    draws = settings.draws_per_simulation(
        len(observation), declared=layout.is_declared, free=layout.redraw_from is not None
    )
    recipe = replace(recipe, layout=replace(layout, draws=draws))

    agreements = _compare(recipe, recipe(pipeline), runs, first)
    is_subset = settings.parameters or any(c.choices().keep for c in compressors)
    is_compressed = is_subset or settings.compression == "fixed" or settings.method != "nle"
    for part, item in zip(layout.parts, agreements, strict=True):
        if item and item.student_t and (draws or is_compressed):
            raise SbiError(
                f"Likelihood {', '.join(part.terms)} is a Student-t, which cannot be combined with "
                "noisy draws, compression to scores or another `method`. Use its Gaussian form, or "
                "the defaults."
            )
    factors = [factor_in_inverse(_declared(item.part, first), item.covariance) for item in found]
    keys = [(p.section.lower(), p.name.lower()) for p in pipeline.varied_params]
    speeds = None if draws else find_speeds(runs.traces, keys, settings.fast_parameters)
    trial = runs.try_shortcut(speeds, recipe(pipeline)) if speeds else None
    return Findings(recipe, agreements, factors, runs.requests, runs.outcomes, trial)


def _declared(part: Part, trace: Trace) -> Array | None:
    """The covariance that a likelihood shows, whatever inverse it uses."""
    step = trace.steps[part.read_after]
    if part.simulation or part.data:
        return None if part.simulation else read_matrices(step.block, part.covariance)
    return held[1] if (held := held_gaussian(step.module)) else None


def _compare(
    recipe: SimulatorRecipe, simulator: PipelineSimulator, runs: _Runs, first: Trace
) -> list[Agreement | None]:
    """Run further points until each declared Gaussian has been held against its likelihood."""
    traces, readers, elsewhere = [first], recipe.readers(), runs.elsewhere()

    def is_open(item: Agreement) -> bool:
        return item.points < (_COMPARED_POINTS if item.is_constant else POINTS_TO_RECOGNISE)

    while True:
        runs.collect(simulator)  # now, since redraws use what a module remembers of its last run
        agreements = [agreement(reader, traces) for reader in readers]
        if not (
            any(is_open(item) for item in agreements if item) and (trace := next(elsewhere, None))
        ):
            runs.collect(simulator)
            return agreements
        traces.append(trace)


class _Runs:
    def __init__(self, pipeline: Any, prior: Prior, seed: int, most: int) -> None:
        self._pipeline, self._seed, self._most = pipeline, seed, most
        self._modules = simulated_modules(pipeline)
        self._spare = iter(latin_hypercube(prior, _SPARE_POINTS, generator(seed, PROBE)))
        self._results: list[Trace | running.ModuleFailure] = []
        self.requests: list[Request] = []
        self.outcomes: list[Outcome] = []

    @property
    def can_go_on(self) -> bool:
        return len(self.requests) < self._most

    @property
    def traces(self) -> list[Trace]:
        return [result for result in self._results if isinstance(result, Trace)]

    def first_success(self) -> Trace:
        """At the start values or, if the pipeline fails there, elsewhere in the prior.

        A module that gives a likelihood of zero may not write its vectors, so that is avoided too.
        """
        result = self._run(self._pipeline.start_vector().astype(float))
        if isinstance(result, Trace) and not self._is_ruled_out(result):
            return result
        for module in self._modules:  # a covariance of the wrong size would fail everywhere
            if held := held_gaussian(module):
                GaussianNoise(held[1], len(held[0]), f"module {module.name}")
        latest = result
        for latest in self.elsewhere():
            if not self._is_ruled_out(latest):
                break
        if isinstance(latest, Trace):
            return latest
        assert not isinstance(result, Trace)
        raise SbiError(
            f"The pipeline failed at all of the first {len(self.requests)} points. "
            f"At the start values, {result}"
        ) from result.__cause__

    def repeat(self) -> Trace:
        """The last point that worked again, with another seed."""
        last = max(i for i, result in enumerate(self._results) if isinstance(result, Trace))
        while self.can_go_on:
            if isinstance(result := self._run(self.requests[last].theta), Trace):
                return result
        raise SbiError(f"The pipeline worked only once in its first {len(self.requests)} runs.")

    def elsewhere(self) -> Iterator[Trace]:
        while self.can_go_on and (theta := next(self._spare, None)) is not None:
            if isinstance(result := self._run(theta), Trace):
                yield result

    def collect(self, simulator: PipelineSimulator) -> None:
        """Turn the runs since the last call into outcomes."""
        done = len(self.outcomes)
        for request, result in zip(self.requests[done:], self._results[done:], strict=True):
            if isinstance(result, Trace):
                outcome = simulator.collect(request, result.blocks)
                self.outcomes.append(replace(outcome, seconds=outcome.seconds + result.seconds))
            else:
                self.outcomes.append(result.outcome)

    def try_shortcut(self, speeds: Speeds, simulator: PipelineSimulator) -> Trial | None:
        """Run other fast values in full, then go back to a known point by the shortcut."""
        pairs = zip(self.requests, self.outcomes, strict=True)
        known, fast = next(((r, o) for r, o in pairs if o.failure is None), None), [*speeds.fast]
        for other in itertools.islice(self._spare, _SHORTCUT_TRIES):
            if known is None or not self.can_go_on:
                break
            theta = known[0].theta.copy()
            theta[fast] = (theta[fast] + other[fast]) / 2
            trace = self._run(theta)
            self.collect(simulator)
            if isinstance(trace, Trace):
                shortcut = Shortcut(self._modules, speeds.slow_modules)
                for place, stand_in in shortcut.stand_ins.items():
                    step = trace.steps[place]
                    stand_in.remember(trace.blocks[place], step.block, step.accesses)
                return Trial(speeds, known[1], simulator.run(known[0], shortcut.modules))
        return None

    def _is_ruled_out(self, trace: Trace) -> bool:
        block = trace.steps[-1].block
        for name in trace.names_ending(running.DATA_SECTION, "_data"):
            data = np.asarray(block[running.vector_key(name, "data")])
            if data.dtype.kind == "f" and not np.isfinite(data).all():
                return False  # no other point would do better, and the search names the fault
        terms = trace.names_ending(running.LIKELIHOODS, "_like")
        listed = self._pipeline.options.get("pipeline", "likelihoods", fallback=" ".join(terms))
        counted = {*terms} & {*listed.lower().split()}
        return sum_of_terms(block, counted) == -np.inf

    def _run(self, theta: Array) -> Trace | running.ModuleFailure:
        index = len(self.requests)
        self.requests.append(request := Request(index, theta, simulation_seed(self._seed, index)))
        block = running.starting_block(self._pipeline, theta, request.seed)
        try:
            self._results.append(Trace.record(self._modules, block))
        except running.ModuleFailure as failure:
            self._results.append(failure)
        return self._results[-1]


def _may_match_by_chance(layout: Layout, first: Trace, second: Trace) -> bool:
    """Two draws of a few counts can be equal although their noise is fresh."""
    return any(
        repeats_noise(part, first, second)
        and not (
            running.read_vector(first.steps[part.simulated_by].block, part.simulation) % 1
        ).any()
        for part in layout.simulated
    )


def _counted_terms(pipeline: Any, trace: Trace, compressed: Collection[str]) -> Sequence[str]:
    """The likelihoods that any other sampler would add up."""
    written = trace.names_ending(running.LIKELIHOODS, "_like")
    listed = pipeline.options.get("pipeline", "likelihoods", fallback=None)
    if listed is None:
        return written
    terms = [name for name in listed.lower().split() if name not in compressed]
    # A simulator has no likelihood to write, but a config may well list its name.
    simulated = trace.names_ending(running.DATA_SECTION, "_simulation")
    for term in terms:
        if term not in simulated:
            require_known(term, written, "a likelihood that a module writes")
    if len(set(terms)) < len(terms):
        raise SbiError("[pipeline] likelihoods lists a name twice.")
    return [term for term in terms if term in written]
