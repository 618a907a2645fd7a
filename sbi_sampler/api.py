"""Inference from Python, with no CosmoSIS pipeline."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator, global_state_kept, seed_global_state
from sbi_sampler.core.settings import Settings
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.inference.rounds import run_rounds
from sbi_sampler.runs.drive import analyse_existing
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import CompressionChoices, Problem
from sbi_sampler.simulation.records import Outcome, Request, SerialExecutor
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import PROBE

type SimulatorFunction = Callable[[Array, np.random.Generator], Any]


def infer(
    prior: Prior | Mapping[str, Any],
    simulator: SimulatorFunction | tuple[Any, Any],
    observation: Any,
    *,
    covariance: Any = None,
    **options: Any,
) -> Posterior:
    """The posterior of the parameters of `prior`, given `observation`.

    `simulator` is a function `(theta, rng) -> vector`, or a pair of arrays `(theta, vectors)` with
    one existing simulation a row. With a `covariance` the vectors are noise-free and the noise is
    Gaussian; without, they include the noise. A vector with a NaN marks a point where the model
    fails. `options` are those of the `[sbi]` section.
    """
    prior = prior if isinstance(prior, Prior) else Prior(prior)
    settings = Settings.from_options(options)
    observation = np.asarray(observation, float).ravel()
    noise = None if covariance is None else GaussianNoise(covariance, len(observation))
    declared = noise is not None
    problem = Problem(
        prior,
        observation,
        CompressionChoices(prior.from_unit(np.full((1, len(prior)), 0.5))[0]),
        settings.draws_per_simulation(len(observation), declared=declared, free=False),
        has_theory=declared,
        noise=noise,
        noise_is_declared=declared,
    )
    if callable(simulator):
        executor = SerialExecutor(_FunctionSimulator(problem, simulator))
        store = Store.create(None, {}, {})
        with global_state_kept():
            if not declared:
                _require_fresh_noise(problem, Campaign(store, executor, settings.seed, 2))
            return run_rounds(problem, settings, store, executor)

    theta, vectors = (np.asarray(array, float) for array in simulator)
    if len(theta) != len(vectors) or theta.size != len(theta) * len(prior):
        raise SbiError(
            f"Existing simulations need one row each and {len(prior)} parameter columns, but the "
            f"arrays have shapes {theta.shape} and {vectors.shape}."
        )
    if not np.isfinite(theta).all():
        raise SbiError("The parameters of the existing simulations hold a NaN or an infinity.")
    rng = generator(settings.seed, "declared noise")
    outcomes = [_outcome(problem, vector, rng) for vector in vectors]
    return analyse_existing(problem, settings, theta.reshape(len(theta), -1), outcomes)


def _require_fresh_noise(problem: Problem, campaign: Campaign) -> None:
    points = np.tile(problem.compression.fiducial, (2, 1))
    first, second = (outcome.draws for outcome in campaign.simulate(0, PROBE, lambda: points))
    if first is not None and second is not None and np.array_equal(first, second):
        raise SbiError(
            "The simulator gave the same noise twice. Draw it from the `rng` argument, or pass "
            "`covariance` if the vectors are noise-free."
        )


@dataclass(frozen=True)
class _FunctionSimulator:
    problem: Problem
    function: SimulatorFunction

    def __call__(self, request: Request) -> Outcome:
        started, rng = time.perf_counter(), np.random.default_rng(request.seed)
        seed_global_state(request.seed)
        outcome = _outcome(self.problem, self.function(request.theta.copy(), rng), rng)
        return replace(outcome, seconds=time.perf_counter() - started)


def _outcome(problem: Problem, vector: Any, rng: np.random.Generator) -> Outcome:
    vector = np.array(vector, float).ravel()
    if len(vector) != len(problem.observation):
        if np.isnan(vector).all() and len(vector):
            return Outcome(failure="the data vector is not finite")
        raise SbiError(
            f"A simulation has {len(vector)} points, but the observation has "
            f"{len(problem.observation)}."
        )
    if problem.noise is None:
        return Outcome(draws=vector[None]).checked()
    draws = problem.noise.draw(vector, problem.draws, rng) if problem.draws else None
    normalisation = -(problem.noise.log_determinant + len(vector) * np.log(2 * np.pi)) / 2
    return Outcome(vector, draws, mismatch=normalisation).checked()
